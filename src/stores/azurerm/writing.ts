import type { BlockBlobUploadOptions } from "@azure/storage-blob";
import { TofucryptError } from "../../core/errors.ts";
import type { LockedState } from "../../core/store.ts";
import { archiveOf } from "../archive.ts";
import { changedMeanwhile } from "../lock-info.ts";
import { verifiedWrite } from "../verified-write.ts";
import type { Blobs, Facts } from "./blobs.ts";
import { CHANGED, isRejection, NOT_OUR_LEASE } from "./errors.ts";
import type { Lease } from "./lock.ts";

/** The time of our last write, as metadata. A lock is metadata too, so every plan moves the blob's own time. */
export const WRITTEN = "tofucryptwritten";

/** Each write is conditional on the ETag that was last read. Without a lease, it fails where another has one. */
export function writable(blobs: Blobs, name: string, lease: Lease | undefined): LockedState {
  let seen: string | undefined;

  async function read(): Promise<Uint8Array | undefined> {
    const stored = await blobs.read({ name }, {});
    seen = stored?.etag;
    return stored?.bytes;
  }

  async function replace(bytes: Uint8Array): Promise<void> {
    const before = seen;
    const facts = await blobs.facts({ name }, {}, lease?.id).catch(lostRace);
    // The blob that a lock has just created need not have been read.
    const over = before ?? (facts?.contentLength === 0 ? facts.etag : undefined);
    const conditions = { leaseId: lease?.id, ...(over ? { ifMatch: over } : { ifNoneMatch: "*" }) };
    const options = { ...(facts ? await keptOf(blobs, name, facts) : await forNew(blobs, name)), conditions };
    if (blobs.settings.snapshot && lease && facts?.contentLength) {
      const snapshot = { ...blobs.encryptionOf(facts), conditions };
      await blobs.on({ name }, {}, (blob) => blob.createSnapshot(snapshot)).catch(lostRace);
    }
    const body = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    const write = (): Promise<unknown> =>
      blobs.on({ name }, {}, (blob) => blob.upload(body, body.length, options), body.length).catch(lostRace);
    await verifiedWrite(bytes, write, read).catch((error: unknown) => {
      // What the reading back saw is no ground for another write.
      seen = before;
      throw error;
    });
  }

  return { read, replace, release: async () => lease?.release() };
}

function lostRace(error: unknown): never {
  if (isRejection(error, NOT_OUR_LEASE)) {
    throw new TofucryptError("conflict", "our lease on it was lost, so it was left as it is now", {
      hint: "someone broke the lease or removed the lock. Run the command again when they have finished",
    });
  }
  throw isRejection(error, CHANGED) ? changedMeanwhile() : error;
}

/** An upload resets whatever it does not repeat. The metadata includes the lock's info. */
async function keptOf(blobs: Blobs, name: string, facts: Facts): Promise<BlockBlobUploadOptions> {
  const own = blobs.encryptionOf(facts);
  return {
    ...(own.customerProvidedKey ? own : { encryptionScope: blobs.settings.scope ?? own.encryptionScope }),
    metadata: { ...facts.metadata, [WRITTEN]: new Date().toISOString() },
    tags: facts.tagCount ? (await blobs.on({ name }, {}, (blob) => blob.getTags())).tags : undefined,
    tier: facts.accessTierInferred ? undefined : facts.accessTier,
    blobHTTPHeaders: {
      blobContentType: facts.contentType,
      blobCacheControl: facts.cacheControl,
      blobContentDisposition: facts.contentDisposition,
      blobContentLanguage: facts.contentLanguage,
    },
  };
}

/** An archive copy is encrypted on the server as is configured, or else as its state is. */
async function forNew(blobs: Blobs, name: string): Promise<BlockBlobUploadOptions> {
  const state = !blobs.settings.customerKey && !blobs.settings.scope && archiveOf(name);
  const model = state ? await blobs.facts({ name: state }, {}) : undefined;
  return { ...blobs.encryptionOf(model), blobHTTPHeaders: { blobContentType: "application/json" } };
}
