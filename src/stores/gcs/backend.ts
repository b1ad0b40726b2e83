import { usageError } from "../../core/errors.ts";
import { type BackendType, surroundingsIn } from "../../core/store.ts";
import { isLock, stateName, workspaceOf } from "./names.ts";
import { Objects } from "./objects.ts";
import { ARGUMENTS, BUCKET_NAME, folderOf, readSettings } from "./settings.ts";
import { gcsStore } from "./store.ts";

/** Google Cloud Storage. A state's name is its object's. */
export const gcs: BackendType<typeof ARGUMENTS> = {
  arguments: ARGUMENTS,

  create(values, context) {
    const prefix = folderOf(values.prefix);
    const objects = new Objects(readSettings(values, context), context);
    return {
      ...gcsStore(objects, { prefix, isState: (name) => workspaceOf(name) !== undefined }),
      stateOf: (workspace) => stateName(prefix, workspace),
      surroundings: surroundingsIn(objects.url(""), gcsStore(objects, { prefix: "" })),
    };
  },

  parseUrl(url) {
    // As for gcloud, the object's name is taken as it stands, without percent-decoding.
    const [, bucket = "", path = ""] = /^gs:\/\/([^/]*)\/?(.*)$/i.exec(url) ?? [];
    if (!BUCKET_NAME.test(bucket) || isLock(path) || /^\.\.?$/.test(path)) {
      throw usageError(
        "this gs:// URL names no state and no prefix",
        "write gs://BUCKET/PREFIX/WORKSPACE.tfstate, or end it in / for all that lies below",
      );
    }
    const name = path === "" || path.endsWith("/") ? undefined : path;
    return {
      label: `gs://${bucket}/${path}`,
      name,
      workspace: () => name && workspaceOf(name),
      open(values, context) {
        const objects = new Objects(readSettings({ ...values, bucket }, context), context);
        return gcsStore(objects, name ? { prefix: name, isState: (other) => other === name } : { prefix: path });
      },
    };
  },
};
