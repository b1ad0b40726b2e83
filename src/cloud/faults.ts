import { TofucryptError } from "../core/errors.ts";
import { systemCode } from "../core/system-error.ts";

// What can go wrong with a request, in the same words for every service. The class decides how it is retried.

/** A fault of a service or a credential, which other states will meet too. A batch gives up when it repeats. */
export class SharedFault extends TofucryptError {
  constructor(message: string, hint: string) {
    super("service", message, { hint, outage: { reason: message } });
  }
}

/** It may be gone on the next try, but a wrong setting is as likely. It is tried a few times. */
export class PassingFault extends SharedFault {}

/** The service does not know the credentials, or no longer. It is tried once more if they can be renewed. */
export class CredentialsRejected extends SharedFault {}

/** The service is there and cannot serve now. It is tried until the time limit. */
export class Unavailable extends PassingFault {
  /** How long the service asked us to wait. */
  readonly waitMs: number;

  constructor(message: string, hint: string, waitMs = 0) {
    super(message, hint);
    this.waitMs = waitMs;
  }
}

/** The service wants fewer requests. */
export class Throttled extends Unavailable {
  constructor(service: string, waitMs = 0) {
    const asks = waitMs > 0 ? `, and asks to wait ${Math.ceil(waitMs / 1000)} s` : "";
    super(
      `${service} is throttling requests${asks}`,
      "try again, with a longer --timeout or a lower --concurrency",
      waitMs,
    );
  }
}

/** The service may have done what was asked, or may still do it. */
export class Unanswered extends Unavailable {}

/** The server closed a kept-alive connection just as we reused it. One more try follows, even with retries turned off. */
export class StaleConnection extends Unanswered {}

/** We stopped waiting. The service may still do what was asked. */
export class TimedOut extends SharedFault {
  constructor(service: string, timeoutMs: number) {
    super(
      `${service} timed out: no answer within ${timeoutMs / 1000} s`,
      "check the network and the endpoint, or allow more time with --timeout",
    );
  }
}

export function serviceError(message: string, hint: string): TofucryptError {
  return new TofucryptError("service", message, { hint });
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
  if (cause) {
    const Cut = (error as { reusedSocket?: boolean }).reusedSocket ? StaleConnection : Unanswered;
    const Fault = AFTER_SENDING.includes(code) ? Cut : PassingFault;
    return new Fault(`${service} is unreachable: ${cause}`, "check the network, the proxy and the endpoint");
  }
  const [, status] = /^PROXY_(\w+)$/.exec(code) ?? [];
  if (status) {
    const message = `${service} is unreachable: the proxy refused to connect to it (HTTP ${status})`;
    const hint = "check the host's name, HTTPS_PROXY with its user and password, and NO_PROXY";
    return statusFault(service, Number(status)) ? new PassingFault(message, hint) : new SharedFault(message, hint);
  }
  const isHandshake = /CERT|SELF_SIGNED|UNABLE_TO_/.test(code);
  if (isHandshake || /^ERR_(TLS|SSL)_|^EPROTO$/.test(code)) {
    const message = `${service} is unreachable: TLS failed (${code})`;
    const hint = "if a private authority signed its certificate, name that authority's file in SSL_CERT_FILE";
    // TLS can also fail after a request has arrived, and a lock's request must then be followed up.
    return isHandshake ? new SharedFault(message, hint) : serviceError(message, hint);
  }
  const inner = (error as { cause?: unknown } | null)?.cause;
  return inner && inner !== error ? networkFault(service, inner) : undefined;
}

/** Words the statuses that are worth another try. Undefined for any other. `retryAfter` is the reply's header. */
export function statusFault(service: string, status: number, retryAfter?: string | null): Unavailable | undefined {
  if (status === 429) return new Throttled(service, waitOf(retryAfter));
  if (status !== 408 && (status < 500 || status === 501)) return undefined;
  // A gateway may have passed the request on before it gave up.
  return new Unanswered(`${service} is unavailable (HTTP ${status})`, "try again later", waitOf(retryAfter));
}

/** Retry-After holds seconds or a date. */
function waitOf(retryAfter: string | null | undefined): number {
  const text = retryAfter ?? "";
  const ms = /^\d+(\.\d+)?$/.test(text) ? 1000 * Number(text) : Date.parse(text) - Date.now();
  return Number.isNaN(ms) ? 0 : Math.max(ms, 0);
}
