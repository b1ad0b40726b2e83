import { setTimeout as sleep } from "node:timers/promises";
import { outageOf } from "../core/errors.ts";
import type { Call, PluginContext } from "../core/plugins.ts";
import type { Route } from "../core/store.ts";
import { breakerOf } from "./breaker.ts";
import { CredentialsRejected, PassingFault, StaleConnection, TimedOut, Unanswered, Unavailable } from "./faults.ts";
import { Pace, traffic } from "./pace.ts";

// Time limits and retries, the same for every service.

const FEW_RETRIES = 4;
const FIRST_PAUSE_MS = 80;
const LONGEST_PAUSE_MS = 4000;
/** After an interrupt, a silent service gets only this long for each call that is left, such as a lock's release. */
const LAST_CHANCE_MS = 3000;
/** The slowest link that a transfer is waited for on. */
const BYTES_PER_SECOND = 100_000;

export interface ServiceCall extends Call {
  /** Hears of each try that may yet take effect, even if a later try succeeds. */
  readonly onUnanswered?: ((cause: Unanswered | TimedOut) => void) | undefined;
}

/** What the user has configured. */
export interface RetrySettings {
  /** The most retries, whatever the fault. */
  readonly max?: number | undefined;
  readonly firstPauseMs?: number | undefined;
  readonly longestPauseMs?: number | undefined;
}

export interface CallPolicy {
  /** As messages name it, such as "AWS KMS". */
  readonly service: string;
  /** For the whole call: signing in, every try, and the pauses between them. */
  readonly timeoutMs: number;
  /** Without it there is one try. */
  readonly retry?: (RetrySettings & { readonly pace: Pace }) | undefined;
  /** How much the call carries, which adds to its time. It may grow while a reply of unknown size comes in. */
  readonly bytes?: (() => number) | undefined;
  /** With it, a batch gives up on a service that keeps failing. */
  readonly route?: Route | undefined;
  /** Runs before the time limit starts, for a sign-in with a limit of its own, such as a program that may prompt. */
  readonly signInFirst?: (() => Promise<unknown>) | undefined;
  /** Forgets the credentials, so that the next try signs in again. It gets the rejected try's `performance.now()`. */
  readonly renew?: ((began: number) => void) | undefined;
}

/** The policy that retries. All calls of a run to one `service`, or to one `server` of it, share their pace. */
export function retrying(
  context: Pick<PluginContext, "timeoutMs" | "shared" | "sharedByAll">,
  service: string,
  { server = "", ...settings }: RetrySettings & { readonly server?: string | undefined } = {},
): CallPolicy {
  const pace = (context.sharedByAll ?? context.shared)(`pace ${service} ${server}`, () => new Pace());
  return { service, timeoutMs: context.timeoutMs, retry: { ...settings, pace } };
}

/** Runs `attempt` under the policy. It ends on time even if `attempt` ignores its signal. */
export function callService<T>(
  policy: CallPolicy,
  call: ServiceCall,
  attempt: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const breaker = breakerOf(call.signal);
  const pace = policy.retry?.pace;
  if (breaker && pace) pace.batch = call.signal;
  async function run(): Promise<T> {
    if (policy.signInFirst) await signInAhead(policy.signInFirst, call);
    const timeoutMs = pace?.isGivenUp ? Math.min(policy.timeoutMs, LAST_CHANCE_MS) : policy.timeoutMs;
    return withRetries({ ...policy, timeoutMs }, call, attempt);
  }
  if (!breaker || !policy.route) return run();
  // A refusal shows that the service is up, so the breaker counts it as a success.
  return breaker.run(policy.route, run, (end) => (end.status === "rejected" && outageOf(end.reason)) || "success");
}

/** An abort ends only the wait, since other calls may share the sign-in. A passing fault is left to the retries. */
function signInAhead(signIn: () => Promise<unknown>, { signal }: Call): Promise<unknown> {
  signal?.throwIfAborted();
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal?.reason);
    signal?.addEventListener("abort", abort);
    signIn()
      .then(resolve, (error: unknown) => (error instanceof PassingFault ? resolve(undefined) : reject(error)))
      .finally(() => signal?.removeEventListener("abort", abort));
  });
}

async function withRetries<T>(
  policy: CallPolicy,
  { signal: outer, onUnanswered }: ServiceCall,
  attempt: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  outer?.throwIfAborted();
  const { service, timeoutMs, retry } = policy;
  const start = performance.now();
  const controller = new AbortController();
  const { signal } = controller;
  let lastFault: PassingFault | undefined;
  let isTrying = false;
  const ended = new Promise<never>((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
  const interrupt = (): void => controller.abort(outer?.reason);
  let timer = setTimeout(expire, timeoutMs, timeoutMs);
  outer?.addEventListener("abort", interrupt);

  function setTrying(now: boolean): void {
    if (retry) traffic.underWay += Number(now) - Number(isTrying);
    isTrying = now;
  }

  function expire(spentMs: number): void {
    const limit = timeLimit(policy);
    if (limit > spentMs) {
      timer = setTimeout(expire, limit - spentMs, limit);
      return;
    }
    const timedOut = new TimedOut(service, spentMs);
    if (isTrying) onUnanswered?.(timedOut);
    retry?.pace.timedOut(start);
    controller.abort(lastFault ?? timedOut);
  }

  async function tries(): Promise<T> {
    let { renew } = policy;
    let mayReconnect = true;
    for (let retries = 0; ; ) {
      await retry?.pace.turn(start + timeoutMs / 2, signal);
      signal.throwIfAborted();
      const began = performance.now();
      try {
        setTrying(true);
        const result = await attempt(signal);
        retry?.pace.answered();
        return result;
      } catch (error) {
        setTrying(false);
        if (signal.aborted) throw error;
        if (error instanceof Unanswered) onUnanswered?.(error);
        if (error instanceof StaleConnection && retry && mayReconnect) {
          mayReconnect = false;
          continue;
        }
        if (error instanceof Unavailable) retry?.pace.failed(error, began);
        else if (!(error instanceof PassingFault)) retry?.pace.answered();
        if (error instanceof CredentialsRejected && renew) {
          renew(began);
          renew = undefined;
          continue;
        }
        const pause = error instanceof PassingFault ? pauseAfter(error, retries++, start, policy) : undefined;
        if (pause === undefined) throw error;
        lastFault = error as PassingFault;
        if (error instanceof Unavailable) retry?.pace.hold(error.waitMs);
        await sleep(pause, undefined, { signal });
      }
    }
  }

  try {
    return await Promise.race([ended, tries()]);
  } finally {
    setTrying(false);
    clearTimeout(timer);
    outer?.removeEventListener("abort", interrupt);
  }
}

function timeLimit({ timeoutMs, bytes = () => 0 }: CallPolicy): number {
  return Math.min(timeoutMs + 1000 * Math.floor(bytes() / BYTES_PER_SECOND), 2 ** 31 - 1);
}

/** How long to wait before the next try of a call that began at `start`. Undefined if there is to be none. */
function pauseAfter(fault: PassingFault, retries: number, start: number, policy: CallPolicy): number | undefined {
  if (!policy.retry) return undefined;
  const { pace, max, firstPauseMs = FIRST_PAUSE_MS, longestPauseMs = LONGEST_PAUSE_MS } = policy.retry;
  const [now, limit] = [performance.now(), timeLimit(policy)];
  // Once a service has been down for a whole time limit, the rest of a batch does not wait for it again.
  const isPatient = fault instanceof Unavailable && now - (pace.failingSince ?? now) < limit;
  if (retries >= (max ?? (isPatient ? Number.POSITIVE_INFINITY : FEW_RETRIES))) return undefined;

  // The last try comes while there is still time for its answer.
  const left = start + 0.9 * limit - now;
  const asked = fault instanceof Unavailable ? fault.waitMs : 0;
  // A pause of zero would flood the service until the time limit.
  const least = retries < FEW_RETRIES ? 0 : FIRST_PAUSE_MS;
  const grown = Math.max(Math.min(firstPauseMs * 2 ** Math.min(retries, 30), longestPauseMs), least);
  const backoff = grown * (1 + Math.random() / 4);
  return asked < left ? Math.max(asked, Math.min(backoff, left + 1)) : undefined;
}
