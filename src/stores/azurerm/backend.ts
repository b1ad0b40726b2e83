import { configError, usageError } from "../../core/errors.ts";
import { type BackendType, surroundingsIn } from "../../core/store.ts";
import { archiveOf } from "../archive.ts";
import { Blobs } from "./blobs.ts";
import { ACCOUNT_NAME, CONTAINER_NAME, isOnlyDots, likelyWorkspace, stateName, workspaceOf } from "./names.ts";
import { ARGUMENTS, readSettings } from "./settings.ts";
import { blobStore } from "./store.ts";

/** Azure Blob Storage. A state's name is its blob's. */
export const azurerm: BackendType<typeof ARGUMENTS> = {
  arguments: ARGUMENTS,

  create(values, context) {
    const { key } = values;
    if (!key || isOnlyDots(key)) throw configError("key is not a blob's name", "give a name such as terraform.tfstate");
    const blobs = new Blobs(readSettings(values, context), context);
    return {
      ...blobStore(blobs, { prefix: key, workspaceOf: (name) => workspaceOf(key, name) }),
      stateOf: (workspace) => stateName(key, workspace),
      surroundings: surroundingsIn(blobs.url(""), blobStore(blobs, { prefix: "", workspaceOf: likelyWorkspace })),
    };
  },

  parseUrl(url) {
    // The blob's name is taken as it stands, without percent-decoding. A query would be a SAS token.
    const [, account = "", container = "", path = ""] = /^az:\/\/([^/]*)\/([^/]*)\/?([^?]*)$/i.exec(url) ?? [];
    if (!ACCOUNT_NAME.test(account) || !CONTAINER_NAME.test(container) || isOnlyDots(path)) {
      throw usageError(
        "this az:// URL names no state and no prefix",
        "write az://ACCOUNT/CONTAINER/BLOB, or end it in / for all that lies below; a SAS token goes in ARM_SAS_TOKEN",
      );
    }
    const name = path === "" || path.endsWith("/") ? undefined : path;
    const isWanted = (other: string): boolean => !name || other === name || archiveOf(other) === name;
    return {
      label: `az://${account}/${container}/${path}`,
      name,
      workspace: () => name && likelyWorkspace(name),
      open(values, context) {
        const settings = readSettings({ ...values, storage_account_name: account, container_name: container }, context);
        // A URL tells no resource group, without which the account's key cannot be fetched.
        const blobs = new Blobs({ ...settings, useEntra: settings.useEntra || !settings.resourceGroup }, context);
        return blobStore(blobs, {
          prefix: path,
          workspaceOf: (other) => (isWanted(other) ? likelyWorkspace(other) : undefined),
        });
      },
    };
  },
};
