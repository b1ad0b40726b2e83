import { CredentialsRejected, networkFault, PassingFault, SharedFault, Unavailable } from "../../cloud/faults.ts";
import { AccessDenied, TofucryptError } from "../../core/errors.ts";
import { systemCode } from "../../core/system-error.ts";

export const SERVICE = "PostgreSQL";

const NO_TABLE = [
  "says the table of states does not exist",
  "check schema_name and table_name; `tofu init` creates it",
] as const;

/** By SQLSTATE. The server's own text is never shown, since it may quote a value. */
const REFUSALS = new Map<string, readonly [cause: string, hint: string]>([
  ["3F000", NO_TABLE],
  ["42P01", NO_TABLE],
  ["3D000", ["says the database does not exist", "check the connection string"]],
  ["42704", ["does not know a parameter of the connection string", "check the spelling of each"]],
  ["53100", ["has run out of disk space", "free some space on the server, and run the command again"]],
  ["25006", ["is read-only", "connect to the primary server"]],
]);

export function lacksTls(error: unknown): boolean {
  return error instanceof Error && error.message === "The server does not support SSL connections";
}

export function worded(error: unknown): TofucryptError {
  if (error instanceof TofucryptError) return error;
  const code = systemCode(error) ?? "";
  const text = error instanceof Error ? error.message : "";
  if (code === "42501") {
    const hint = "the role needs USAGE on the schema, and SELECT and UPDATE on the table";
    return new AccessDenied(`${SERVICE} denied access`, hint);
  }
  if (code === "28000" || code === "28P01") {
    const hint = "check the user, the password, sslmode and the server's pg_hba.conf";
    return new CredentialsRejected(`${SERVICE} denied the sign-in`, hint);
  }
  const known = REFUSALS.get(code);
  if (known) return failure(...known);
  if (lacksTls(error))
    return new SharedFault(
      `${SERVICE} offers no TLS`,
      "as for OpenTofu, sslmode is require unless you set it to disable",
    );
  if (/^(08|57P0|53300|40)/.test(code))
    return new Unavailable(`${SERVICE} is unavailable (SQLSTATE ${code})`, "try again, with a lower --concurrency");
  if (/terminated|not queryable/i.test(text) && !code)
    return new Unavailable(`${SERVICE} is unreachable: the connection was cut`, "check the network and the server");
  if (text === "timeout expired")
    return new SharedFault(`${SERVICE} timed out while connecting`, "check the host, or raise connect_timeout");
  const fault = networkFault(SERVICE, error);
  if (!fault) return failure(`failed (${/^\w+$/.test(code) ? code : "no reason given"})`, "see the server's log");
  if (fault instanceof PassingFault) return fault;
  return new SharedFault(fault.message, "check sslmode, and name the authority in sslrootcert");
}

export function failure(cause: string, hint: string): TofucryptError {
  return new TofucryptError("service", `${SERVICE} ${cause}`, { hint });
}
