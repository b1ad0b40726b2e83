import { decodeBase64, encodeBase64 } from "../../core/base64.ts";
import { AccessDenied, hasCode, outageOf } from "../../core/errors.ts";
import type { Call } from "../../core/plugins.ts";
import { runOf } from "../../core/run-locks.ts";
import type { LockCall, LockHolder, Orphans } from "../../core/store.ts";
import {
  changedMeanwhile,
  Locked,
  lockId,
  newLockInfo,
  noSuchLock,
  OUR_OPERATION,
  readLockInfo,
  stuckLock,
} from "../lock-info.ts";
import { type HeldLock, watchLock } from "../lock-requests.ts";
import type { Blobs, Facts } from "./blobs.ts";
import { CHANGED, isRejection, NO_BLOB, NOT_OUR_LEASE, Rejection, unless } from "./errors.ts";

// The lock is an endless lease on the state's blob. Azure never tells a lease's ID, so the blob's metadata does.

const INFO = "terraformlockid";
const ENDLESS = -1;
const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;
/** With the blob's ETag, the ID of a lease that the metadata does not name. It is void once the holder writes. */
const NAMELESS = "lease-";

export interface Lease extends HeldLock {
  readonly id: string;
}

/** Undefined where there is no blob to lease, and none is to be created. */
export async function takeLease(blobs: Blobs, name: string, call: LockCall): Promise<Lease | undefined> {
  const exists = await blobs.facts({ name }, call);
  if (!exists && !call.create) return undefined;
  // From here no request is aborted, or we would never learn whether it had made a lease.
  const created = !exists && (await createEmpty(blobs, name));
  const { run, onRequest, place = [blobs.url(name)] } = call;
  const id = lockId(run, blobs.url(name));
  const held = await watchLock(id, { place, onRequest }, async (requests) => {
    const release = async (): Promise<void> => {
      await endLease(blobs, name, id, created).catch((error: unknown) => {
        throw stuckLock(id, place, error);
      });
      // With our info in place, a lease that is granted late can be lifted by its ID.
      if (requests.inDoubt) await writeInfo(blobs, name, id, false).catch(() => {});
    };
    try {
      // Asking again for the same ID succeeds, so a lost reply does no harm.
      await blobs.on({ name }, requests, (blob) => blob.getBlobLeaseClient(id).acquireLease(ENDLESS));
    } catch (error) {
      const isCauseKnown = error instanceof Rejection || error instanceof AccessDenied || outageOf(error);
      if (requests.inDoubt || !isCauseKnown) await release();
      if (!isRejection(error, /^Lease/, NO_BLOB)) throw error;
      throw new Locked((await holderOf(blobs, name, call)) ?? {}, place);
    }
    try {
      await writeInfo(blobs, name, id, true);
      call.signal?.throwIfAborted();
    } catch (error) {
      await release();
      throw error;
    }
    return release;
  });
  return { id, ...held };
}

/** Without our lease, the service refuses this if anybody holds one. */
async function writeInfo(blobs: Blobs, name: string, id: string, isLeased: boolean): Promise<void> {
  const facts = await blobs.facts({ name }, {});
  if (!facts) throw changedMeanwhile();
  const metadata = { ...facts.metadata, [INFO]: encodeBase64(newLockInfo(blobs.url(name), id).bytes) };
  const options = { ...blobs.encryptionOf(facts), conditions: isLeased ? { leaseId: id } : { ifMatch: facts.etag } };
  await blobs.on({ name }, {}, (blob) => blob.setMetadata(metadata, options));
}

/** False if somebody else was faster. */
async function createEmpty(blobs: Blobs, name: string): Promise<boolean> {
  const options = {
    ...blobs.encryptionOf(undefined),
    blobHTTPHeaders: { blobContentType: "application/json" },
    conditions: { ifNoneMatch: "*" },
  };
  return Boolean(
    await blobs.on({ name }, {}, (blob) => blob.upload(Buffer.alloc(0), 0, options)).catch(unless(CHANGED)),
  );
}

/** The lease goes first and its info second, so that a lease which stays behind can still be lifted by its ID. */
async function endLease(blobs: Blobs, name: string, id: string, created: boolean): Promise<void> {
  await blobs
    .on({ name }, {}, (blob) => blob.getBlobLeaseClient(id).releaseLease())
    .catch(unless(NOT_OUR_LEASE, NO_BLOB));
  try {
    const facts = await blobs.facts({ name }, {});
    if (!facts || infoIn(facts).id !== id) return;
    // The service refuses both of these once there is a new holder.
    const conditions = { ifMatch: facts.etag };
    const { [INFO]: _, ...others } = facts.metadata ?? {};
    if (created && facts.contentLength === 0) await blobs.on({ name }, {}, (blob) => blob.delete({ conditions }));
    else await blobs.on({ name }, {}, (blob) => blob.setMetadata(others, { ...blobs.encryptionOf(facts), conditions }));
  } catch (error) {
    // Info without a lease holds nobody off, and the next holder replaces it.
    if (!hasCode(error, "service")) throw error;
  }
}

function infoIn({ metadata }: Facts): LockHolder {
  return readLockInfo(decodeBase64(metadata?.[INFO] ?? ""));
}

async function holderOf(blobs: Blobs, name: string, call: Call, sought?: string): Promise<LockHolder | undefined> {
  const facts = await blobs.facts({ name }, call);
  if (facts?.leaseStatus !== "locked") return undefined;
  const run = runOf(sought);
  // The info may be an earlier holder's. A run that was killed before it wrote its own is known by its lease's ID.
  const ofSoughtRun: LockHolder = run ? { id: lockId(run, blobs.url(name)), run, operation: OUR_OPERATION } : {};
  for (const holder of [infoIn(facts), ofSoughtRun]) {
    const { id = "" } = holder;
    if (UUID.test(id) && (await blobs.facts({ name }, call, id).catch(unless(NOT_OUR_LEASE)))) return holder;
  }
  return { id: NAMELESS + facts.etag.replaceAll('"', "") };
}

export function orphans(blobs: Blobs): Orphans {
  return {
    async holders(name, call, sought) {
      const holder = await holderOf(blobs, name, call, sought);
      return holder ? [holder] : [];
    },
    async lift(name, id, call) {
      if ((await holderOf(blobs, name, call, id))?.id !== id) throw noSuchLock();
      if (!id.startsWith(NAMELESS)) return endLease(blobs, name, id, false);
      const conditions = { ifMatch: `"${id.slice(NAMELESS.length)}"` };
      const breaking = blobs.on({ name }, call, (blob) => blob.getBlobLeaseClient().breakLease(0, { conditions }));
      if (!(await breaking.catch(unless(CHANGED, NOT_OUR_LEASE)))) throw noSuchLock();
    },
  };
}
