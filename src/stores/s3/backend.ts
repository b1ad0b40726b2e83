import { posix } from "node:path";
import { AccessDenied, configError, usageError } from "../../core/errors.ts";
import { type BackendType, type ListCall, type Listed, type Store, surroundingsIn } from "../../core/store.ts";
import { archiveOf } from "../archive.ts";
import { ARGUMENTS, type S3Values } from "./arguments.ts";
import type { Bucket } from "./bucket.ts";
import { listObjects, withCopies, workspacesIn } from "./listing.ts";
import { LOCK_SUFFIX } from "./lock-file.ts";
import { s3Settings } from "./settings.ts";
import { openStore } from "./store.ts";

export const s3: BackendType<typeof ARGUMENTS> = {
  arguments: ARGUMENTS,

  create(values, context) {
    const { bucket: name, key } = values;
    if (name === "") throw configError("bucket is empty", "name the bucket");
    if (/^$|^\/|\/$/.test(key)) throw configError("key is empty, or starts or ends with /", "give the object's key");
    const folder = workspaceFolder(values);
    const stateOf = (workspace: string): string => (workspace === "default" ? key : posix.join(folder, workspace, key));

    async function* list(bucket: Bucket, call: ListCall): AsyncGenerator<Listed> {
      try {
        for await (const listed of withCopies(bucket, key, call)) yield { ...listed, workspace: "default" };
        for (const [workspace, states] of await workspacesIn(bucket, folder, call)) {
          const state = stateOf(workspace);
          if (state !== key) for (const listed of states.get(state) ?? []) yield { ...listed, workspace };
        }
      } catch (error) {
        // OpenTofu goes on with the default workspace. For us that would leave the others under a retired key.
        if (!(error instanceof AccessDenied)) throw error;
        throw new AccessDenied(error.message, `${error.hint}. Or name each state by its URL: ${bucket.label(key)}`);
      }
    }
    const settings = s3Settings(name, { ...values, encrypt: values.encrypt ?? false }, context);
    const store = openStore(settings, context, list);
    const label = store.label("");
    // A run lists a bucket once, however many root modules use it, so this store is made only then.
    const whole = (): Store =>
      openStore(settings, context, (bucket, call) => candidates(listObjects(bucket, "", call), values));
    return { ...store, stateOf, surroundings: { label, list: (call) => surroundingsIn(label, whole()).list(call) } };
  },

  parseUrl(url) {
    // As for the AWS CLI, the key is taken as it is written, without percent-decoding.
    const [, name, path = ""] = /^s3:\/\/([\w.-]+)(?:\/(.*))?$/is.exec(url) ?? [];
    if (!name || path.endsWith(LOCK_SUFFIX)) {
      throw usageError(
        name ? "this URL names a lock" : "this is not a valid s3:// URL",
        "write s3://BUCKET/KEY for a state, or s3://BUCKET/PREFIX/ for all below a prefix",
      );
    }
    const key = path === "" || path.endsWith("/") ? undefined : path;
    const implied = { use_lockfile: true };

    return {
      label: `s3://${name}/${path}`,
      name: key,
      workspace: (values) => key && workspaceOf(key, values),
      implied,
      lockTable: "dynamodb_table",
      open(values, context) {
        workspaceFolder(values);
        return openStore(s3Settings(name, { ...values, ...implied }, context), context, (bucket, call) =>
          candidates(key ? withCopies(bucket, key, call) : listObjects(bucket, path, call), values),
        );
      },
    };
  },
};

/** The objects that may be states: all but locks and folders. */
async function* candidates(objects: AsyncIterable<Listed>, values: S3Values): AsyncGenerator<Listed> {
  for await (const listed of objects)
    if (!listed.name.endsWith(LOCK_SUFFIX) && !listed.name.endsWith("/"))
      yield { ...listed, workspace: workspaceOf(listed.name, values) };
}

/** What the keys of all workspaces but the default begin with: nothing, or a path that ends in a slash. */
function workspaceFolder({ workspace_key_prefix: prefix = "env:" }: S3Values): string {
  if (/^\/|\/$/.test(prefix)) throw configError("workspace_key_prefix starts or ends with /", "remove the slash");
  return posix.normalize(`${prefix || "."}/`).replace(/^\.\/$/, "");
}

/** Undefined where the key does not tell: without a prefix, any folder might be a workspace. */
function workspaceOf(name: string, values: S3Values): string | undefined {
  const [state, folder] = [archiveOf(name) ?? name, workspaceFolder(values)];
  const [, workspace, rest] = (state.startsWith(folder) && /^([^/]+)\/(.+)$/s.exec(state.slice(folder.length))) || [];
  if (!workspace || state === values.key) return "default";
  return folder || rest === values.key ? workspace : undefined;
}
