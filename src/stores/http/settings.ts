import type { NetworkSettings } from "../../cloud/agent.ts";
import type { RetrySettings } from "../../cloud/calls.ts";
import { certificatesIn } from "../../cloud/trust.ts";
import type { Values } from "../../core/arguments.ts";
import { configError } from "../../core/errors.ts";
import type { Environment } from "../../core/plugins.ts";
import { labelOf, parseAddress } from "./address.ts";

export const ARGUMENTS = {
  address: { type: "string" },
  update_method: { type: "string" },
  lock_address: { type: "string" },
  lock_method: { type: "string" },
  unlock_address: { type: "string" },
  unlock_method: { type: "string" },
  username: { type: "string" },
  password: { type: "string" },
  headers: { type: "string-map" },
  skip_cert_verification: { type: "boolean" },
  client_ca_certificate_pem: { type: "string" },
  client_certificate_pem: { type: "string" },
  client_private_key_pem: { type: "string" },
  retry_max: { type: "integer" },
  retry_wait_min: { type: "integer" },
  retry_wait_max: { type: "integer" },
} as const;

type Given = Values<typeof ARGUMENTS>;
type Name = Exclude<keyof Given, "headers" | "skip_cert_verification">;

export interface Endpoint {
  readonly method: string;
  readonly url: URL;
}

export interface HttpSettings {
  readonly state: Endpoint;
  readonly lock: Endpoint | undefined;
  readonly unlock: Endpoint | undefined;
  /** With lower-case names, the basic authentication among them. */
  readonly headers: Readonly<Record<string, string>>;
  readonly network: NetworkSettings;
  readonly retry: RetrySettings;
  /** The variables that were passed over, since they are for another state. */
  readonly withheld: readonly string[];
}

/** `source` says where the address comes from: a root module's backend, or a URL on the command line. */
export function readSettings(values: Given, env: Environment, source: "backend" | "url"): HttpSettings {
  const url = address("address", values.address ?? env.TF_HTTP_ADDRESS);
  if (!url) throw configError("it lacks address", "set TF_HTTP_ADDRESS, or pass --backend-config address=...");
  const withheld: string[] = [];

  function setting(name: Name): string | undefined {
    const variable = `TF_HTTP_${name.toUpperCase()}`;
    if (values[name] !== undefined || !env[variable]) return values[name]?.toString() || undefined;
    if (url && variableApplies(name, url, parseAddress(env.TF_HTTP_ADDRESS), source)) return env[variable];
    withheld.push(variable);
    return undefined;
  }
  function method(name: Name, usual: string): string {
    const given = setting(name) ?? usual;
    if (/^[A-Za-z_-]+$/.test(given)) return given;
    throw configError(`${name} is not an HTTP method`, `write one word, such as ${usual}`);
  }
  function endpoint(kind: "lock" | "unlock"): Endpoint | undefined {
    const at = address(`${kind}_address`, setting(`${kind}_address`));
    return at && { url: at, method: method(`${kind}_method`, kind.toUpperCase()) };
  }
  function count(name: Name, unit: number): number | undefined {
    const given = setting(name);
    if (given === undefined) return undefined;
    if (/^\d{1,6}$/.test(given)) return unit * Number(given);
    throw configError(`${name} is not a whole number from 0 to 999999`, `check it, and TF_HTTP_${name.toUpperCase()}`);
  }

  return {
    state: { url, method: method("update_method", "POST") },
    lock: endpoint("lock"),
    unlock: endpoint("unlock"),
    headers: readHeaders(values.headers ?? {}, setting("username"), setting("password")),
    network: { ...readTls(setting), insecure: values.skip_cert_verification },
    retry: {
      max: count("retry_max", 1),
      firstPauseMs: count("retry_wait_min", 1000),
      longestPauseMs: count("retry_wait_max", 1000),
    },
    withheld,
  };
}

/**
 * The variables are for the state at TF_HTTP_ADDRESS, while one run may visit many. A URL gets them only if it is that
 * state. A backend also gets them when they name no state, and all but the lock addresses when it is on that server.
 */
function variableApplies(name: Name, state: URL, theirs: URL | undefined, source: "backend" | "url"): boolean {
  if (name.startsWith("retry_") || (theirs && labelOf(theirs) === labelOf(state))) return true;
  return source === "backend" && (!theirs || (theirs.origin === state.origin && !name.endsWith("lock_address")));
}

function address(name: string, text: string | undefined): URL | undefined {
  const url = parseAddress(text);
  if (url || !text) return url;
  throw configError(`${name} is not an http:// or https:// URL`, "percent-encode any / ? # or @ in a password");
}

function readHeaders(given: Record<string, string>, username?: string, password = ""): Record<string, string> {
  const headers = new Map<string, string>();
  for (const [written, value] of Object.entries(given)) {
    const name = written.toLowerCase();
    if (!/^[\w-]+$/.test(name)) throw configError("headers has an invalid name", "use letters, digits, - and _");
    if (!/^[\t -~]+$/.test(value) || value.trim() === "")
      throw configError(`headers: ${written} has an invalid value`, "it must be one line of ASCII, and not empty");
    if (name === "content-type" || name === "content-md5")
      throw configError(`headers: ${written} is reserved`, "remove it");
    if (name === "authorization" && username)
      throw configError(`headers: ${written} cannot be set with username`, "remove one; check TF_HTTP_USERNAME too");
    // Go takes these from the request itself, whatever the headers say.
    if (!["host", "content-length", "transfer-encoding"].includes(name)) headers.set(name, value);
  }
  if (username) headers.set("authorization", basic(Buffer.from(`${username}:${password}`)));
  return Object.fromEntries(headers);
}

export function basic(credentials: Buffer): string {
  return `Basic ${credentials.toString("base64")}`;
}

function readTls(setting: (name: Name) => string | undefined): NetworkSettings {
  const [cert, key] = [setting("client_certificate_pem"), setting("client_private_key_pem")];
  if (!cert !== !key)
    throw configError("client_certificate_pem and client_private_key_pem go together", "set both, or neither");
  const authorities = setting("client_ca_certificate_pem");
  const ca = authorities === undefined ? undefined : certificatesIn(authorities);
  if (ca?.length === 0)
    throw configError("client_ca_certificate_pem holds no certificate", "give the PEM text itself, not a path");
  return { ca, cert, key };
}
