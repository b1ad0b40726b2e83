import { CredentialsRejected, serviceError, statusFault } from "../../cloud/faults.ts";
import type { HttpReply } from "../../cloud/http.ts";
import { fromUtf8 } from "../../core/bytes.ts";
import { AccessDenied, TofucryptError } from "../../core/errors.ts";

// No message quotes a reply, which may hold a token or a value.

export const SERVICE = "Consul";
const TOKEN_SOURCES =
  "the token comes from access_token, CONSUL_HTTP_TOKEN_FILE or CONSUL_HTTP_TOKEN. " +
  "A consul:// URL gets those variables only if it is on the server that CONSUL_HTTP_ADDR names";

export class TooLarge extends TofucryptError {
  constructor() {
    super("service", `${SERVICE} refused a value as too large (HTTP 413)`, {
      hint: "chunks are 512 KiB, as OpenTofu's are; check kv_max_value_size, and the body limit of any proxy",
    });
  }
}

/** `permission` is what the request needs, such as `key:read on "app"`. */
export function denied(permission: string): AccessDenied {
  return new AccessDenied(
    `${SERVICE} denied access: the token lacks ${permission}`,
    `docs/backends.md#consul has the policy; ${TOKEN_SOURCES}`,
  );
}

/** Words a reply that its request cannot use. */
export function failure({ status, headers, body }: HttpReply, permission: string): TofucryptError {
  const text = fromUtf8(body.subarray(0, 1024));
  // Where an agent passes on a server's refusal, some releases answer 500.
  if (text.includes("ACL not found"))
    return new CredentialsRejected(
      `${SERVICE} does not know the token: it is wrong, expired or deleted`,
      TOKEN_SOURCES,
    );
  if (status === 403 || text.includes("Permission denied")) return denied(permission);
  if (text.includes("No path to datacenter"))
    return serviceError("the datacenter was not found", "check datacenter against `consul catalog datacenters`");
  if (status === 401)
    return new CredentialsRejected(`${SERVICE} denied the sign-in (HTTP 401)`, "check http_auth, or CONSUL_HTTP_AUTH");
  if (status === 413) return new TooLarge();
  return statusFault(SERVICE, status, headers["retry-after"]) ?? notConsul(status);
}

export function notConsul(status: number): TofucryptError {
  return serviceError(
    `${SERVICE}'s API was not found at this address (HTTP ${status})`,
    "check address and scheme; a proxy or a sign-in page may be in the way",
  );
}
