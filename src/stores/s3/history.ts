import type { HeadObjectOutput } from "@aws-sdk/client-s3";
import { serviceError } from "../../cloud/faults.ts";
import { refusal } from "../../core/errors.ts";
import type { Call } from "../../core/plugins.ts";
import type { History, Version } from "../../core/store.ts";
import { archiveOf, archivePrefix } from "../archive.ts";
import { type Bucket, isReplicated } from "./bucket.ts";
import { listObjects, versionPages } from "./listing.ts";

/** The ID of what was written while versioning was off or suspended. */
const NULL_VERSION = "null";
/** S3 never replicates the deletion of a version. */
const REPLICA = "a replica in another bucket, until you scrub that bucket too";

export function historyOf(bucket: Bucket): History {
  return {
    async versions(name, call) {
      const versions: Version[] = [];
      for await (const version of versionsOf(bucket, name, call)) versions.push(version);
      const head = versions.length === 0 ? await bucket.head(name, call) : undefined;
      if (!head) return versions;
      // A service without versioning lists none, not even the current one.
      if (!head.VersionId || head.VersionId === NULL_VERSION) {
        return [{ id: NULL_VERSION, time: head.LastModified, current: true }];
      }
      // SeaweedFS does this when the lock's versions fill a page. "No old versions" would be a false all-clear.
      throw serviceError(
        "the service left its versions out of the listing",
        `delete the old versions of ${name}.tflock, which crowd them out, and try again`,
      );
    },

    readVersion: async (name, version, call, length) => (await bucket.get(name, call, { version, length }))?.bytes,

    async outOfReach(name, call) {
      const isCopied = bucket.replicated.get(name) ?? isReplicated((await bucket.head(name, call)) ?? {});
      return isCopied ? { kind: "replica", text: REPLICA } : undefined;
    },

    async deleteVersion(Key, VersionId, call) {
      const live = (await bucket.head(Key, call))?.VersionId;
      const newest = live ? { id: live, current: true } : await newestVersion(bucket, Key, call);
      // Without an ID, or where there are no versions, the request would delete the state itself.
      if (!VersionId || !newest || (newest.current && newest.id === VersionId)) {
        throw refusal("the current version is never deleted", "choose an earlier one");
      }
      const head = await bucket.head(Key, call, VersionId);
      if (!head) return undefined;
      return (
        objectLock(head) ??
        bucket.send("s3:DeleteObjectVersion", Key, call, async (s3, options) => {
          try {
            await s3.deleteObject({ Bucket: bucket.name, Key, VersionId }, options);
            return isReplicated(head) ? REPLICA : undefined;
          } catch (error) {
            // A role that may not see retention learns of it only here, and only from the text.
            if (error instanceof Error && /object lock|WORM/i.test(error.message)) return "object lock";
            throw error;
          }
        })
      );
    },

    async archives(name, call) {
      const names: string[] = [];
      for await (const copy of listObjects(bucket, archivePrefix(name), { signal: call.signal })) {
        if (archiveOf(copy.name) === name) names.push(copy.name);
      }
      return names;
    },
  };
}

/** It is not current if the object has been deleted. */
export async function newestVersion(bucket: Bucket, key: string, call: Call): Promise<Version | undefined> {
  for await (const version of versionsOf(bucket, key, call)) return version;
  return undefined;
}

/** Delete markers hold nothing, and are left out. Behind one, no version is current. */
async function* versionsOf(bucket: Bucket, key: string, call: Call): AsyncGenerator<Version> {
  for await (const { Versions = [], DeleteMarkers = [] } of versionPages(bucket, key, call)) {
    yield* Versions.filter(({ Key }) => Key === key)
      .map(({ VersionId, LastModified: time, IsLatest = false }) => ({
        id: VersionId || NULL_VERSION,
        time,
        current: IsLatest,
      }))
      .sort((a, b) => Number(b.current) - Number(a.current));
    // The key sorts before all others that begin with it, such as its lock with a version for every run.
    if ([...Versions, ...DeleteMarkers].some(({ Key }) => Key !== key)) return;
  }
}

/** Governance mode could be bypassed, but that is for whoever set it to decide. */
function objectLock(head: HeadObjectOutput): string | undefined {
  const { ObjectLockLegalHoldStatus: hold, ObjectLockMode: mode, ObjectLockRetainUntilDate: until } = head;
  if (hold === "ON") return "object lock (a legal hold)";
  if (!mode || !until || until.getTime() <= Date.now()) return undefined;
  return `object lock (${mode === "GOVERNANCE" ? "governance" : "compliance"} mode, until ${until.toISOString()})`;
}
