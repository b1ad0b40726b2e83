import { TofucryptError } from "../../core/errors.ts";
import type { Environment } from "../../core/plugins.ts";
import { redact } from "../../core/redact.ts";
import { CredentialsRejected, PassingFault, SharedFault, serviceError, Throttled, Unavailable } from "../faults.ts";

export const KMS = "Google Cloud KMS";

/** gRPC's status codes, in the order of their numbers. */
const STATUSES = `OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS PERMISSION_DENIED
  RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED INTERNAL UNAVAILABLE DATA_LOSS
  UNAUTHENTICATED`.split(/\s+/);
const PASSING = ["CANCELLED", "UNKNOWN", "DEADLINE_EXCEEDED", "ABORTED", "INTERNAL", "UNAVAILABLE"];

export interface FailedCall {
  readonly method: "encrypt" | "decrypt";
  readonly key: string;
  readonly env: Environment;
  readonly secrets: readonly string[];
}

export function corrupted(): PassingFault {
  return new PassingFault(
    `the exchange with ${KMS} was damaged on the way: a CRC32C checksum is wrong or missing`,
    "try again; if it persists, check the proxy and this machine's memory",
  );
}

export function kmsFailure(error: unknown, { method, key, env, secrets }: FailedCall): TofucryptError {
  const { code, details, reason } = (error ?? {}) as { code?: unknown; details?: unknown; reason?: unknown };
  const status = (typeof code === "number" && STATUSES[code]) || "no status";
  const said = typeof details === "string" ? details : "";

  if (PASSING.includes(status)) return outage(status, said);
  if (status === "RESOURCE_EXHAUSTED") return new Throttled(KMS);
  if (status === "UNAUTHENTICATED") {
    return new CredentialsRejected(
      `${KMS} refused the credentials`,
      "they may have expired or been revoked; renew them",
    );
  }
  // A disabled API, a closed billing account and a service perimeter have this status too, each with its own reason.
  if (status === "PERMISSION_DENIED" && (!reason || reason === "IAM_PERMISSION_DENIED")) {
    const verb = method === "encrypt" ? "Encrypt" : "Decrypt";
    return serviceError(
      `access denied to the key ${key}`,
      `it must exist, and the caller needs cloudkms.cryptoKeyVersions.useTo${verb} on it (roles/cloudkms.cryptoKey${verb}er)`,
    );
  }
  if (status === "NOT_FOUND")
    return serviceError(`the key ${key} was not found, or is deleted`, "check kms_encryption_key");
  if (status === "FAILED_PRECONDITION" && /DISABLED|DESTROY/.test(said)) {
    const version = `the ${method === "encrypt" ? "primary" : "needed"} version of the key ${key}`;
    return /DESTROY/.test(said)
      ? serviceError(
          `${version} is deleted, or scheduled for destruction`,
          "restore and enable it while that is possible",
        )
      : serviceError(`${version} is disabled`, "enable it with `gcloud kms keys versions enable`");
  }
  if (status === "INVALID_ARGUMENT" && /checksum/i.test(said)) return corrupted();
  if (status === "INVALID_ARGUMENT" && /^Decryption failed/i.test(said)) {
    return new TofucryptError("wrong-key", `wrong key or additional data: the key ${key} did not wrap this data key`, {
      hint: "kms_encryption_key and additional_authenticated_data must be those that the file was written with",
    });
  }
  const shown = redact(said, env, secrets).replace(/\s+/g, " ").slice(0, 300);
  return serviceError(
    `${KMS} refused to ${method} with the key ${key} (${status}${shown && `: ${shown}`})`,
    "check the project, and that kms_encryption_key is a symmetric key: projects/P/locations/L/keyRings/R/cryptoKeys/K",
  );
}

/** grpc-js reports its own failures to connect as the service's, and tells them apart only in its text. */
function outage(status: string, said: string): TofucryptError {
  if (!/^(No connection established|Name resolution failed)/.test(said)) {
    return new Unavailable(`${KMS} is unavailable (${status})`, "try again later");
  }
  if (/certificate|CERT|SSL routines/.test(said)) {
    return new SharedFault(
      `${KMS} is unreachable: TLS failed`,
      "if a private authority signed its certificate, name that authority's file in SSL_CERT_FILE",
    );
  }
  const cause = said.startsWith("Name") ? "its name or the proxy's does not resolve" : "no connection could be made";
  return new PassingFault(`${KMS} is unreachable: ${cause}`, "check the network and HTTPS_PROXY");
}
