import { CredentialsRejected, statusFault } from "../../cloud/faults.ts";
import type { HttpReply } from "../../cloud/http.ts";
import { fromUtf8 } from "../../core/bytes.ts";
import { AccessDenied, TofucryptError } from "../../core/errors.ts";
import { decodeJson } from "../../core/json.ts";

export const SERVICE = "Cloud Storage";

/** The service answered, and did not do what was asked. */
export class Rejection extends TofucryptError {
  readonly status: number;

  constructor(status: number, message: string, hint: string) {
    super("service", message, { hint });
    this.status = status;
  }
}

/** For `catch`: a rejection with one of these statuses becomes undefined. */
export function unless(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (!(error instanceof Rejection && statuses.includes(error.status))) throw error;
  };
}

/** Words a reply that is no success. Its text is searched, and never shown. */
export function replyFailure(bucket: string, { status, headers, body }: HttpReply): TofucryptError {
  return statusFault(SERVICE, status, headers["retry-after"]) ?? rejection(bucket, status, fromUtf8(body));
}

function rejection(bucket: string, status: number, text: string): TofucryptError {
  const rejected = (message: string, hint: string): Rejection => new Rejection(status, message, hint);
  const json = decodeJson(text) as { error?: { errors?: { reason?: unknown }[] } } | undefined;
  const given = json?.error?.errors?.[0]?.reason;
  const reason = typeof given === "string" && /^[A-Za-z]{1,60}$/.test(given) ? given : `HTTP ${status}`;
  if (status === 401) {
    return new CredentialsRejected(
      `${SERVICE} did not accept the credentials`,
      "they may be expired or revoked: renew them",
    );
  }
  if (status === 404) {
    return rejected(
      `the bucket ${bucket} does not exist`,
      "check its name, and storage_custom_endpoint if that is set",
    );
  }
  if (/^(retentionPolicyNotMet|objectUnderActiveHold)$/.test(reason) || /under active [\w-]+ hold/i.test(text)) {
    return rejected(
      "a hold or a retention period forbids changing it",
      "release the hold, or wait for the period to end",
    );
  }
  if (/Cloud KMS/.test(text)) {
    return rejected(
      `${SERVICE} cannot use the Cloud KMS key (${reason})`,
      "the key must be enabled, and the bucket's service agent needs roles/cloudkms.cryptoKeyEncrypterDecrypter on it",
    );
  }
  if (status === 403) {
    const permission = /\bstorage\.objects\.[a-z]{1,10}\b/.exec(text)?.[0];
    return new AccessDenied(
      `access denied to the bucket ${bucket} (${permission ?? reason})`,
      "check who is signed in; roles/storage.objectUser on the bucket is enough",
    );
  }
  return rejected(`${SERVICE} refused the request (${reason})`, "check the backend's arguments and the endpoint");
}

export function strangeReply(): TofucryptError {
  return new TofucryptError("service", `the reply is not one of ${SERVICE}`, {
    hint: "check the proxy, and that storage_custom_endpoint ends in /storage/v1/",
  });
}
