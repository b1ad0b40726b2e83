import { CredentialsRejected } from "../../cloud/faults.ts";
import type { HttpReply } from "../../cloud/http.ts";
import { AccessDenied, TofucryptError } from "../../core/errors.ts";
import type { Settings } from "./settings.ts";

export const SERVICE = "Blob Storage";

/** The service answered, and did not do what was asked. */
export class Rejection extends TofucryptError {
  /** Azure's error code, or else the status. */
  readonly reason: string;

  constructor(reason: string, message: string, hint: string) {
    super("service", message, { hint });
    this.reason = reason;
  }
}

export const NO_BLOB = /^BlobNotFound$/;
export const CHANGED = /^(ConditionNotMet|BlobAlreadyExists|BlobNotFound|LeaseIdMissing)$/;
export const NOT_OUR_LEASE = /^Lease(IdMismatch|NotPresent|Lost)/;
export const IMMUTABLE = /^BlobImmutable/;

export function isRejection(error: unknown, ...reasons: RegExp[]): error is Rejection {
  return error instanceof Rejection && reasons.some((reason) => reason.test(error.reason));
}

/** For `catch`: a rejection for one of these reasons becomes undefined. */
export function unless(...reasons: RegExp[]): (error: unknown) => undefined {
  return (error) => {
    if (!isRejection(error, ...reasons)) throw error;
  };
}

/** Words a reply that is no success. Its body is never shown, since it can repeat a signature. */
export function rejection({ account, container }: Settings, url: URL, { status, headers }: HttpReply): TofucryptError {
  const code = String(headers["x-ms-error-code"] ?? "");
  const reason = /^[A-Za-z]{1,60}$/.test(code) ? code : `HTTP ${status}`;
  const rejected = (message: string, hint: string): Rejection => new Rejection(reason, message, hint);
  if (reason === "ContainerNotFound")
    return rejected(
      `the container ${container} does not exist in ${account}`,
      "check container_name and storage_account_name",
    );
  if (/CustomerSpecifiedEncryption/.test(reason)) {
    return rejected(
      `${SERVICE} keeps it under a customer-provided key or an encryption scope that was not given (${reason})`,
      "check customer_provided_key or ARM_CUSTOMER_PROVIDED_KEY, and encryption_scope",
    );
  }
  if (IMMUTABLE.test(reason))
    return rejected(
      "a legal hold or an immutability policy forbids changing it",
      "clear the hold, or wait for the period to end",
    );
  if (reason === "BlobArchived") return rejected("it is in the archive tier", "rehydrate it to an online tier first");
  if (reason === "KeyBasedAuthenticationNotPermitted")
    return rejected(
      `access denied: ${account} does not allow access keys`,
      "set use_azuread_auth = true, or ARM_USE_AZUREAD",
    );
  if (status === 401 || reason === "AuthenticationFailed") {
    return new CredentialsRejected(
      `access denied: ${account} did not accept the credentials (${reason})`,
      "check the access key, the SAS token's expiry or the tenant, and this machine's clock",
    );
  }
  if (status === 403 && url.searchParams.get("comp") === "tags") {
    return new AccessDenied(
      `access denied to its index tags, which a rewrite must keep (${reason})`,
      "that needs the role Storage Blob Data Owner, or t among a SAS token's permissions",
    );
  }
  if (status === 403) {
    return new AccessDenied(
      `access denied to the container ${container} (${reason})`,
      "check the credentials and the account's firewall; it needs Storage Blob Data Contributor or a SAS token with racwdl, and for deleting versions Storage Blob Data Owner or x",
    );
  }
  return rejected(`${SERVICE} refused the request (${reason})`, "check the backend's arguments and the proxy");
}

export function strangeReply(): TofucryptError {
  return new TofucryptError("service", `the reply is not one of ${SERVICE}`, {
    hint: "check the proxy, and environment or metadata_host",
  });
}
