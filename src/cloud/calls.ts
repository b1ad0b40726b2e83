import { setTimeout as sleep } from "node:timers/promises";
import { TofucryptError } from "../core/errors.ts";
import type { Call } from "../core/plugins.ts";
import { systemCode } from "../core/system-error.ts";

// Time limits, retries and network faults, the same for every service.

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 5000;
/** The slowest link that a transfer is waited for on. */
const BYTES_PER_SECOND = 100_000;

/** A failure that may be gone on the next try: throttling, a server error, a dropped connection. */
export class PassingFault extends TofucryptError {
  constructor(message: string, hint: string) {
    super("service", message, { hint });
  }
}

/** A passing fault that leaves open whether the service did what was asked, or still will. */
export class Unanswered extends PassingFault {}

/** We stopped waiting. The service may still do what was asked. */
export class TimedOut extends TofucryptError {
  constructor(service: string, timeoutMs: number) {
    super("service", `${service} timed out: no answer within ${timeoutMs / 1000} s`, {
      hint: "check the network and the endpoint, or allow more time with --timeout",
    });
  }
}

export interface ServiceCall extends Call {
  /** Hears of each try that may yet take effect, even if a later try succeeds. */
  readonly onUnanswered?: ((cause: Unanswered | TimedOut) => void) | undefined;
}

export function serviceError(message: string, hint: string): TofucryptError {
  return new TofucryptError("service", message, { hint });
}

export interface CallPolicy {
  /** As messages name it, such as "AWS KMS". */
  readonly service: string;
  /** For the whole call: signing in, every try, and the pauses between them. */
  readonly timeoutMs: number;
  /** How often a PassingFault is tried again. None where the SDK retries by itself. */
  readonly retries?: number;
  /** How much the call carries, which adds to its time. It may grow while a reply of unknown size comes in. */
  readonly bytes?: (() => number) | undefined;
}

/** The time limit for a call that carries `bytes`. */
export function transferTimeout(timeoutMs: number, bytes: number): number {
  return Math.min(timeoutMs + 1000 * Math.floor(bytes / BYTES_PER_SECOND), 2 ** 31 - 1);
}

/** Runs `attempt` under the policy. It ends on time even if `attempt` ignores its signal. */
export async function callService<T>(
  { service, timeoutMs, retries = 0, bytes = () => 0 }: CallPolicy,
  { signal: outer, onUnanswered }: ServiceCall,
  attempt: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  outer?.throwIfAborted();
  const controller = new AbortController();
  const { signal } = controller;
  let lastFault: PassingFault | undefined;
  let isTrying = false;
  const ended = new Promise<never>((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
  const interrupt = (): void => controller.abort(outer?.reason);
  let timer = setTimeout(expire, timeoutMs, timeoutMs);
  outer?.addEventListener("abort", interrupt);

  function expire(spentMs: number): void {
    const limit = transferTimeout(timeoutMs, bytes());
    if (limit > spentMs) {
      timer = setTimeout(expire, limit - spentMs, limit);
      return;
    }
    const timedOut = new TimedOut(service, spentMs);
    if (isTrying) onUnanswered?.(timedOut);
    controller.abort(lastFault ?? timedOut);
  }

  async function tries(): Promise<T> {
    for (let retry = 0; ; retry++) {
      try {
        isTrying = true;
        return await attempt(signal);
      } catch (error) {
        isTrying = false;
        if (error instanceof Unanswered && !signal.aborted) onUnanswered?.(error);
        if (!(error instanceof PassingFault) || retry >= retries) throw error;
        lastFault = error;
      }
      const longest = Math.min(FIRST_PAUSE_MS * 2 ** retry, LONGEST_PAUSE_MS);
      await sleep(longest * (0.5 + Math.random() / 2), undefined, { signal });
    }
  }

  try {
    return await Promise.race([ended, tries()]);
  } finally {
    clearTimeout(timer);
    outer?.removeEventListener("abort", interrupt);
  }
}

const UNREACHABLE: ReadonlyMap<string, string> = new Map([
  ["ECONNREFUSED", "the connection was refused"],
  ["ECONNRESET", "the connection was cut"],
  ["ECONNABORTED", "the connection was cut"],
  ["EPIPE", "the connection was cut"],
  ["ETIMEDOUT", "the connection timed out"],
  ["ENETUNREACH", "there is no route to it"],
  ["EHOSTUNREACH", "there is no route to it"],
  ["ENOTFOUND", "its name does not resolve"],
  ["EAI_AGAIN", "its name does not resolve"],
]);

const AFTER_SENDING = ["ECONNRESET", "ECONNABORTED", "EPIPE", "ETIMEDOUT"];

/** For `networkFault`. The status is in the code, since that is all that some libraries keep of an agent's error. */
export function tunnelRefused(status: number): Error {
  return Object.assign(new Error("the proxy opened no tunnel"), { code: `PROXY_${status}` });
}

/** Words a failure of the network or of TLS, from the code alone. Undefined for any other error. */
export function networkFault(service: string, error: unknown): TofucryptError | undefined {
  const code = systemCode(error) ?? "";
  const cause = UNREACHABLE.get(code);
  const Fault = AFTER_SENDING.includes(code) ? Unanswered : PassingFault;
  if (cause) return new Fault(`${service} is unreachable: ${cause}`, "check the network, the proxy and the endpoint");
  const [, status] = /^PROXY_(\w+)$/.exec(code) ?? [];
  if (status) {
    const message = `${service} is unreachable: the proxy refused to connect to it (HTTP ${status})`;
    const hint = "check the host's name, HTTPS_PROXY with its user and password, and NO_PROXY";
    return statusFault(service, Number(status)) ? new PassingFault(message, hint) : serviceError(message, hint);
  }
  if (/CERT|SELF_SIGNED|UNABLE_TO_|^ERR_(TLS|SSL)_|^EPROTO$/.test(code)) {
    return new TofucryptError("service", `${service} is unreachable: TLS failed (${code})`, {
      hint: "if a private authority signed its certificate, name that authority's file in SSL_CERT_FILE",
    });
  }
  const inner = (error as { cause?: unknown } | null)?.cause;
  return inner && inner !== error ? networkFault(service, inner) : undefined;
}

/** Words the statuses that are worth another try. Undefined for any other. */
export function statusFault(service: string, status: number): PassingFault | undefined {
  if (status === 429)
    return new PassingFault(`${service} is throttling requests`, "try again, with a lower --concurrency");
  if (status !== 408 && (status < 500 || status === 501)) return undefined;
  // A gateway may have passed the request on before it gave up.
  return new Unanswered(`${service} is unavailable (HTTP ${status})`, "try again later");
}
