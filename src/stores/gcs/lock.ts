import { sameBytes } from "../../core/bytes.ts";
import { AccessDenied, refusal, TofucryptError } from "../../core/errors.ts";
import type { Call } from "../../core/plugins.ts";
import type { LockHolder, Orphans } from "../../core/store.ts";
import { lockedBy, newLockInfo, readLockInfo, stuckLock } from "../lock-info.ts";
import { Rejection } from "./errors.ts";
import { lockName } from "./names.ts";
import type { Objects, Stored } from "./objects.ts";

// The lock is an object that only one writer can create. Its ID is its generation, not the ID written in it.

/** Resolves to the function that releases the lock. */
export async function takeLock(objects: Objects, state: string, { signal }: Call): Promise<() => Promise<void>> {
  signal?.throwIfAborted();
  // The request is not aborted, or we would never learn whether it had made a lock.
  const id = await createLock(objects, state);
  const release = (): Promise<void> =>
    objects.deleteLive(lockName(state), id, {}).catch((error: unknown) => {
      throw stuckLock(id, objects.url(state), error);
    });
  if (signal?.aborted) await release();
  signal?.throwIfAborted();
  return release;
}

async function createLock(objects: Objects, state: string): Promise<string> {
  const name = lockName(state);
  const { bytes } = newLockInfo(objects.url(name));
  try {
    return (await objects.write(name, bytes, { over: "0", metadata: { contentType: "application/json" } })).generation;
  } catch (error) {
    const isTaken = error instanceof Rejection && error.status === 412;
    if (!(error instanceof TofucryptError) || error.code !== "service") throw error;
    if (error instanceof AccessDenied || (error instanceof Rejection && !isTaken)) throw error;
    // After a lost reply, the lock in the way is our own.
    const lock = await objects.read(name, {}).catch(() => {
      const details = [`we could not tell whether ${objects.url(name)} was created; if so, the next run gives its ID`];
      throw new TofucryptError("service", error.message, { details, hint: error.hint });
    });
    if (lock && sameBytes(lock.bytes, bytes)) return lock.facts.generation;
    throw lock || isTaken ? lockedBy(lock ? holderOf(lock) : {}, objects.url(state)) : error;
  }
}

export function orphans(objects: Objects): Orphans {
  return {
    async holders(state, call) {
      const lock = await objects.read(lockName(state), call);
      return lock ? [holderOf(lock)] : [];
    },
    async lift(state, id, call) {
      const lock = await objects.facts(lockName(state), call);
      if (lock?.generation !== id) {
        throw refusal("it has no lock with this ID", "the ID is the number that the message about the lock gave");
      }
      await objects.deleteLive(lock.name, id, call);
    },
  };
}

function holderOf({ facts, bytes }: Stored): LockHolder {
  return { created: facts.timeCreated, ...readLockInfo(bytes), id: facts.generation };
}
