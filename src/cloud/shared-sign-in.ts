import { hasCode } from "../core/errors.ts";
import { TimedOut } from "./faults.ts";

/** A caller that joins within this share of the time limit has had its full wait when the sign-in times out. */
const TOGETHER = 0.1;

export interface SharedSignIn<T> {
  (): Promise<T>;
  /** Drops the result, which a service has rejected. See `renewingOnce`. */
  forget(began: number): void;
}

/**
 * One `signIn` at a time, for all callers. Its result is kept until it is stale, and a failure is not kept.
 * A caller that joined late is not failed by the time limit of an earlier one: it signs in again.
 */
export function sharedSignIn<T>(
  timeoutMs: number,
  signIn: () => Promise<T>,
  isStale: (value: T) => boolean = () => false,
): SharedSignIn<T> {
  let kept: { readonly value: T } | undefined;
  let pending: { readonly result: Promise<T>; readonly began: number } | undefined;

  async function attempt(): Promise<T> {
    try {
      const value = await signIn();
      kept = { value };
      return value;
    } catch (error) {
      // Every state that needs these credentials will fail in the same way.
      if (hasCode(error, "service")) Object.assign(error, { outage: { reason: error.message } });
      throw error;
    }
  }

  function join(): Promise<T> {
    pending ??= {
      began: performance.now(),
      result: attempt().finally(() => {
        pending = undefined;
      }),
    };
    return pending.result;
  }

  async function current(): Promise<T> {
    if (kept && !isStale(kept.value)) return kept.value;
    const isLate = pending !== undefined && performance.now() - pending.began > TOGETHER * timeoutMs;
    return join().catch((error: unknown) => {
      if (isLate && error instanceof TimedOut) return join();
      throw error;
    });
  }

  const forget = renewingOnce(() => {
    kept = undefined;
  });
  return Object.assign(current, { forget });
}

/**
 * Makes a policy's `renew`, which is told when the rejected request began. A request that began before the last
 * renewal does not cause another, so requests that fail together sign in again only once.
 */
export function renewingOnce(forget: () => void): (began: number) => void {
  let renewedAt = 0;
  return (began) => {
    if (began < renewedAt) return;
    renewedAt = performance.now();
    forget();
  };
}
