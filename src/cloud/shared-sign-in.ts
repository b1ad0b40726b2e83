import { TimedOut } from "./faults.ts";

/** A caller that joins within this share of the time limit has had its full wait when the sign-in times out. */
const TOGETHER = 0.1;

/**
 * One `signIn` at a time, for all callers. Its result is kept until it is stale, and a failure is not kept.
 * A caller that joined late is not failed by the time limit of an earlier one: it signs in again.
 */
export function sharedSignIn<T>(
  timeoutMs: number,
  signIn: () => Promise<T>,
  isStale: (value: T) => boolean = () => false,
): () => Promise<T> {
  let value: T | undefined;
  let pending: { readonly result: Promise<T>; readonly began: number } | undefined;

  function join(): Promise<T> {
    pending ??= {
      began: performance.now(),
      result: signIn().finally(() => {
        pending = undefined;
      }),
    };
    return pending.result;
  }

  return async () => {
    if (value !== undefined && !isStale(value)) return value;
    const isLate = pending !== undefined && performance.now() - pending.began > TOGETHER * timeoutMs;
    const result: T = await join().catch((error: unknown) => {
      if (isLate && error instanceof TimedOut) return join();
      throw error;
    });
    value = result;
    return result;
  };
}
