import { AccessDenied, TofucryptError } from "../../core/errors.ts";
import type { CallPolicy } from "../calls.ts";
import { CredentialsRejected, networkFault, PassingFault, serviceError, statusFault } from "../faults.ts";

/** One request, as messages name it. */
export interface Action {
  /** Such as "kms:Decrypt". */
  readonly permission: string;
  /** Such as "the key alias/states". */
  readonly resource: string;
  /** The bucket that the resource is in, if it is in one. */
  readonly place?: string;
  readonly bytes?: CallPolicy["bytes"];
  /** Words the errors that only this service has, by their name or HTTP status. */
  explain?(name: string, status: number): TofucryptError | undefined;
}

interface SdkError {
  readonly name?: unknown;
  readonly $response?: { readonly headers?: Readonly<Record<string, string>> };
  readonly $metadata?: { readonly httpStatusCode?: number; readonly clockSkewCorrected?: boolean };
}

const THROTTLED = /Throttl|^(TooManyRequests|RequestLimitExceeded|ProvisionedThroughputExceeded|SlowDown)/;
const PASSING = /^(RequestTimeout|IDPCommunicationError)/;
const EXPIRED = /^(ExpiredToken|TokenRefreshRequired)/;
const UNKNOWN_KEYS = /^(UnrecognizedClient|Invalid(ClientTokenId|AccessKeyId|Signature|Token)|SignatureDoesNotMatch)/;

/** Words an error of any AWS client from its name, code and status. Its text may quote the request, and is dropped. */
export function awsFault(service: string, action: Action, error: unknown): TofucryptError {
  if (error instanceof TofucryptError) return error;
  const { name: given, $metadata: { httpStatusCode: status = 0, clockSkewCorrected } = {} } = (error ?? {}) as SdkError;
  const name = typeof given === "string" && /^[A-Za-z.]{1,64}$/.test(given) ? given : "Unknown";
  const { permission, resource } = action;

  const known = action.explain?.(name, status) ?? networkFault(service, error);
  if (known) return known;
  if (clockSkewCorrected) return new PassingFault(`${service} refused the request's date`, "set this machine's clock");
  const retryAfter = (error as SdkError | undefined)?.$response?.headers?.["retry-after"];
  const passing = statusFault(service, THROTTLED.test(name) ? 429 : PASSING.test(name) ? 408 : status, retryAfter);
  if (passing) return passing;
  if (EXPIRED.test(name)) return new CredentialsRejected("the AWS credentials have expired", "sign in again");
  if (UNKNOWN_KEYS.test(name)) {
    const hint = "check the access key, its secret and the session token, and that the region is enabled";
    return new CredentialsRejected(`${service} does not accept the credentials (${name})`, hint);
  }
  if (name.startsWith("AccessDenied") || status === 403) {
    const hint = `the caller needs ${permission} on it; check its policy and the caller's`;
    return new AccessDenied(`access denied to ${resource}`, hint, resource);
  }
  return serviceError(
    `${permission} on ${resource} failed (${name}${status ? `, HTTP ${status}` : ""})`,
    `check the arguments, and that the endpoint is that of ${service}`,
  );
}
