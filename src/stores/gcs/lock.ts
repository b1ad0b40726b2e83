import { sameBytes } from "../../core/bytes.ts";
import { AccessDenied, hasCode } from "../../core/errors.ts";
import type { LockCall, LockHolder, Orphans } from "../../core/store.ts";
import {
  Locked,
  lockId,
  newLockInfo,
  noSuchLock,
  OUR_OPERATION,
  type Place,
  readLockInfo,
  stuckLock,
} from "../lock-info.ts";
import { type HeldLock, type LockRequests, watchLock } from "../lock-requests.ts";
import { Rejection } from "./errors.ts";
import { lockName } from "./names.ts";
import type { Objects, Stored } from "./objects.ts";

// The lock is an object that only one writer can create. Its ID is its generation, not the ID written in it. But a
// lock that lands late has no generation when we report it, so ours can be lifted by either.

export async function takeLock(objects: Objects, state: string, call: LockCall): Promise<HeldLock> {
  const { signal, run, onRequest, place = [objects.url(state)] } = call;
  signal?.throwIfAborted();
  const info = newLockInfo(objects.url(lockName(state)), lockId(run));
  return watchLock(info.id, { place, onRequest }, async (requests) => {
    // The request is not aborted, or we would never learn whether it had made a lock.
    const id = await createLock(objects, state, info.bytes, requests, place);
    const release = (): Promise<void> =>
      objects.deleteLive(lockName(state), id, {}).catch((error: unknown) => {
        throw stuckLock(id, place, error);
      });
    if (signal?.aborted) await release();
    signal?.throwIfAborted();
    return release;
  });
}

async function createLock(
  objects: Objects,
  state: string,
  bytes: Uint8Array,
  requests: LockRequests,
  place: Place,
): Promise<string> {
  const name = lockName(state);
  const upload = { over: "0", metadata: { contentType: "application/json" } };
  try {
    return (await objects.write(name, bytes, upload, requests)).generation;
  } catch (error) {
    const isTaken = error instanceof Rejection && error.status === 412;
    if (!hasCode(error, "service") || (error.outage && !requests.inDoubt)) throw error;
    if (error instanceof AccessDenied || (error instanceof Rejection && !isTaken)) throw error;
    // After a lost reply, the lock in the way is our own.
    const lock = await objects.read(name, {}).catch(() => {
      throw isTaken ? new Locked({}) : error;
    });
    if (!lock || !sameBytes(lock.bytes, bytes))
      throw lock || isTaken ? new Locked(lock ? holderOf(lock) : {}, place) : error;
    requests.landed();
    return lock.facts.generation;
  }
}

export function orphans(objects: Objects): Orphans {
  return {
    async holders(state, call) {
      const lock = await objects.read(lockName(state), call);
      return lock ? [holderOf(lock)] : [];
    },
    async lift(state, id, call) {
      const lock = await objects.read(lockName(state), call);
      const holder = lock && holderOf(lock);
      if (!lock || ![holder?.id, holder?.alias].includes(id)) throw noSuchLock();
      await objects.deleteLive(lock.facts.name, lock.facts.generation, call);
    },
  };
}

function holderOf({ facts, bytes }: Stored): LockHolder {
  const info = readLockInfo(bytes);
  const alias = info.operation === OUR_OPERATION ? info.id : undefined;
  return { created: facts.timeCreated, ...info, id: facts.generation, alias };
}
