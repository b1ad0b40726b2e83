import { awsRoute } from "../../cloud/aws/client.ts";
import type { PluginContext } from "../../core/plugins.ts";
import { type ListCall, type Listed, type Store, withOrphans } from "../../core/store.ts";
import { archiveOf } from "../archive.ts";
import { Bucket } from "./bucket.ts";
import { historyOf } from "./history.ts";
import { lockFile } from "./lock-file.ts";
import { orphansOf, takeLocks } from "./locks.ts";
import { rewriter } from "./rewrite.ts";
import type { S3Settings } from "./settings.ts";
import { digestOf, openTable } from "./table.ts";

const UNLISTED = "any archive copies of it were left out, for lack of s3:ListBucket on its key";

/** A state's name is its object key. A backend and a URL differ only in what they `list`. */
export function openStore(
  settings: S3Settings,
  context: PluginContext,
  list: (bucket: Bucket, call: ListCall) => AsyncIterable<Listed>,
): Store {
  const bucket = new Bucket(settings, context);
  const table = settings.table ? openTable(settings.table, settings, context) : undefined;
  // In OpenTofu's order, so that two runs never hold one each.
  const kinds = [...(settings.lockFile ? [lockFile(bucket)] : []), ...(table ? [table.lock] : [])];

  const listingNotes = (name: string): string[] => (bucket.unlisted.has(name) ? [UNLISTED] : []);

  return {
    list: (call) => list(bucket, call),
    label: (name) => bucket.label(name),
    read: async (name, call) => (await bucket.get(name, call))?.bytes,
    readHead: async (name, length, call) => (await bucket.get(name, call, { length }))?.bytes.subarray(0, length),
    modified: async (name, call) => (await bucket.head(name, call))?.LastModified,

    async lock(name, { signal, place, run, onRequest }) {
      const notes = new Set(listingNotes(name));
      const isCopy = archiveOf(name) !== undefined;
      const release =
        isCopy || kinds.length === 0
          ? async () => {}
          : await takeLocks(bucket, kinds, name, { signal, place, run, onRequest, notes });
      return {
        ...rewriter(bucket, isCopy ? undefined : table, name, notes),
        release,
        get notes() {
          return [...notes];
        },
      };
    },

    rehearseLock: async (name) => listingNotes(name),
    lacksLock: kinds.length === 0,
    ...(table && {
      async digestMatches(name, bytes, call) {
        const digest = archiveOf(name) ? undefined : await table.digest(name, call);
        return !digest || digest === digestOf(bytes);
      },
    }),
    history: historyOf(bucket),
    ...withOrphans(orphansOf(kinds)),
    route: awsRoute(context, settings.aws, "S3", settings.endpoint, settings.bucket),
  };
}
