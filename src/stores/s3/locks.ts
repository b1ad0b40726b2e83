import { hasCode, outageOf } from "../../core/errors.ts";
import type { Call } from "../../core/plugins.ts";
import type { LockCall, LockHolder, Orphans } from "../../core/store.ts";
import { Locked, lockId, newLockInfo, noSuchLock, type Place, stuckLock } from "../lock-info.ts";
import { type LockRequests, watchLock } from "../lock-requests.ts";
import type { Bucket } from "./bucket.ts";
import { isRefusal } from "./refusals.ts";

/** One of the two locks that a backend can have. */
export interface LockKind {
  /** It takes no signal, since a request that was abandoned could still be granted. */
  take(state: string, info: Uint8Array, requests: LockRequests, notes: Set<string>, place: Place): Promise<void>;
  /** `remove` deletes the lock that was found, and not a later one. */
  find(state: string, call: Call): Promise<{ holder: LockHolder; remove(): Promise<void> } | undefined>;
}

/** Takes all of `kinds` in their order or none of them, and resolves to what releases them. */
export async function takeLocks(
  bucket: Bucket,
  kinds: readonly LockKind[],
  state: string,
  { signal, notes, run, onRequest, place = [bucket.label(state)] }: LockCall & { notes: Set<string> },
): Promise<() => Promise<void>> {
  const { id, bytes } = newLockInfo(`${bucket.name}/${state}`, lockId(run));
  const taken: LockKind[] = [];
  const release = async (): Promise<void> => {
    await removeAll(taken, state, id, {}).catch((error: unknown) => Promise.reject(stuckLock(id, place, error)));
  };

  /** After a lost reply, the retry is refused because of our own lock. So whose lock is there decides. */
  async function settle(kind: LockKind, requests: LockRequests, error: unknown): Promise<void> {
    if (hasCode(error, "locked", "config") || (outageOf(error) && !requests.inDoubt)) throw error;
    const found = await kind.find(state, {}).catch(() => {
      throw isRefusal(error, "unmet") ? new Locked({}) : error;
    });
    if (found?.holder.id === id) return requests.landed();
    throw found || isRefusal(error, "unmet") ? new Locked(found?.holder ?? {}, place) : error;
  }

  const held = await watchLock(id, { place, onRequest }, async (requests) => {
    try {
      for (const kind of kinds) {
        signal?.throwIfAborted();
        await kind.take(state, bytes, requests, notes, place).catch((error: unknown) => settle(kind, requests, error));
        taken.push(kind);
      }
      signal?.throwIfAborted();
    } catch (error) {
      await release();
      throw error;
    }
    return release;
  });
  for (const note of held.notes) notes.add(note);
  return held.release;
}

export function orphansOf(kinds: readonly LockKind[]): Orphans {
  return {
    async holders(state, call) {
      const found = await Promise.all(kinds.map((kind) => kind.find(state, call)));
      // One run holds both locks under one ID.
      return [...new Map(found.flatMap((lock) => (lock ? [[lock.holder.id, lock.holder] as const] : []))).values()];
    },

    async lift(state, id, call) {
      if (await removeAll(kinds, state, id, call)) return;
      throw noSuchLock();
    },
  };
}

/** Whether there was any with this ID. A failure with one kind does not keep the other in place. */
async function removeAll(kinds: readonly LockKind[], state: string, id: string, call: Call): Promise<boolean> {
  const failures: unknown[] = [];
  let removed = false;
  for (const kind of kinds) {
    try {
      const found = await kind.find(state, call);
      if (found?.holder.id !== id) continue;
      await found.remove();
      removed = true;
    } catch (error) {
      failures.push(error);
    }
  }
  if (failures.length > 0) throw failures[0];
  return removed;
}
