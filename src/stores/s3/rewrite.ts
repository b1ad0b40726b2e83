import type { LockedState } from "../../core/store.ts";
import { changedMeanwhile } from "../lock-info.ts";
import { verifiedWrite } from "../verified-write.ts";
import { attachedTo, firstAccepted, stateAttributes } from "./attributes.ts";
import type { Bucket, PutOptions } from "./bucket.ts";
import { spellingsOf } from "./conditions.ts";
import { isRefusal, tolerate } from "./refusals.ts";
import { digestOf, type Table } from "./table.ts";

const UNCONDITIONAL = "this S3 service refused a conditional write, so the state was compared just before instead";
const MISMATCH = "the digest in the lock table did not match the state that was replaced";
const NO_DIGEST =
  "the new digest could not be put in the lock table; tofu works without it, and sets it at its next write";

/** Reads and replaces one object. The caller holds whatever lock it has. */
export function rewriter(
  bucket: Bucket,
  table: Table | undefined,
  key: string,
  notes: Set<string>,
): Pick<LockedState, "read" | "replace"> {
  /** What the last read found. */
  let seen: { exists: boolean; etag: string | undefined; digest: string | undefined } | undefined;

  async function read(): Promise<Uint8Array | undefined> {
    const found = await bucket.get(key, {});
    seen = { exists: found !== undefined, etag: found?.etag, digest: table && found && digestOf(found.bytes) };
    return found?.bytes;
  }

  async function replace(bytes: Uint8Array): Promise<void> {
    if (!seen) await read();
    const before = seen;
    const [old, attached] = await Promise.all([
      bucket.head(key, {}),
      before?.exists ? attachedTo(bucket, key, notes) : undefined,
    ]);
    // This is the only guard on a service that ignores conditions.
    if ((old !== undefined) !== before?.exists || old?.ETag !== before.etag) throw changedMeanwhile();
    const choices = await stateAttributes(bucket, key, old && { ...old, ...attached }, notes);
    const put = async (): Promise<void> => {
      await firstAccepted(choices, notes, (attributes) => putIfUnchanged(bytes, attributes, before));
    };

    // OpenTofu accepts a missing digest, and stops at a wrong one. So there is none while the outcome is open, and
    // none after a failure, when a request that we gave up on could still arrive.
    const digest = await table?.dropDigest(key);
    try {
      await verifiedWrite(bytes, put, read);
    } catch (error) {
      seen = before;
      throw error;
    }
    if (digest && digest !== before.digest) notes.add(MISMATCH);
    await table?.setDigest(key, digestOf(bytes)).catch(() => notes.add(NO_DIGEST));
  }

  async function putIfUnchanged(
    bytes: Uint8Array,
    attributes: PutOptions,
    { exists, etag }: { exists: boolean; etag: string | undefined },
  ): Promise<void> {
    const conditions = exists ? spellingsOf(etag).map((IfMatch) => ({ IfMatch })) : [{ IfNoneMatch: "*" }];
    for (const condition of conditions) {
      try {
        return await bucket.put(key, bytes, { ...attributes, ...condition });
      } catch (error) {
        tolerate("unmet", "absent", "unsupported")(error);
        // Some services do not implement the condition, and some fail an If-Match that holds.
        const isUnsupported = isRefusal(error, "unsupported");
        if (!(isUnsupported || exists) || (await bucket.head(key, {}))?.ETag !== etag) throw changedMeanwhile();
        if (isUnsupported) break;
      }
    }
    await bucket.put(key, bytes, attributes);
    notes.add(UNCONDITIONAL);
  }

  return { read, replace };
}
