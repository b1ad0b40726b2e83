import type { ServiceCall } from "../cloud/calls.ts";
import { TimedOut } from "../cloud/faults.ts";
import type { LockCall } from "../core/store.ts";
import { lateLock, lateLockNote, type Place } from "./lock-info.ts";

// A request for a lock that got no answer can be granted at any later time, even after a retry has taken the lock and
// we have released it. Nothing can call such a request back, so the user is told how to lift what it may leave.

export interface HeldLock {
  release(): Promise<void>;
  readonly notes: readonly string[];
}

/** Counts the requests for one lock that may still be granted. Pass it as the call of each. */
export class LockRequests implements ServiceCall {
  #open = 0;
  #timedOut = false;

  readonly onUnanswered = (cause: unknown): void => {
    this.#open++;
    this.#timedOut ||= cause instanceof TimedOut;
  };

  /** The lock turned out to be ours though no request succeeded, so one of them has been granted. */
  landed(): void {
    this.#open = Math.max(0, this.#open - 1);
  }

  get inDoubt(): boolean {
    return this.#open > 0;
  }

  /** A request that timed out is likely to be still on its way. After a cut connection that is rare. */
  get isLikely(): boolean {
    return this.inDoubt && this.#timedOut;
  }
}

/**
 * Takes a lock with `take`, which resolves to what releases it. A request that may still be granted is reported: in
 * the error if `take` fails, by `release` if the request timed out, and in a note otherwise.
 */
export async function watchLock(
  id: string,
  { place, onRequest }: Pick<LockCall, "onRequest"> & { readonly place: Place },
  take: (requests: LockRequests) => Promise<() => Promise<void>>,
): Promise<HeldLock> {
  const requests = new LockRequests();
  onRequest?.(id);
  const release = await take(requests).catch((error: unknown) => {
    throw requests.inDoubt ? lateLock(id, place, error) : error;
  });
  return {
    notes: requests.inDoubt && !requests.isLikely ? [lateLockNote(id, place)] : [],
    async release() {
      await release();
      if (requests.isLikely) throw lateLock(id, place);
    },
  };
}
