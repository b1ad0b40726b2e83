import { unescape as percentDecoded } from "node:querystring";
import { type TofucryptError, usageError } from "../../core/errors.ts";
import type { Environment } from "../../core/plugins.ts";
import { isReachable } from "./names.ts";
import { type Server, serverName } from "./server.ts";
import { type Given, readServer } from "./settings.ts";

const FORM = /^consul:\/\/([\w.-]+|\[[\da-f:.]+\])(?::(\d+))?((?:,(?:dc|ns|partition|prefix|socket)=[^,/]+)*)\/(.+)$/is;
const CREDENTIALS = /^CONSUL_(HTTP_(TOKEN|TOKEN_FILE|AUTH)|CLIENT_(CERT|KEY))$/;

/** A label taken apart. It does not say whether the server has TLS. The key is taken as it stands. */
export function parseLabel(label: string): { server: Server; key: string } {
  const [, host, port = "8500", details = "", key = ""] = FORM.exec(label) ?? [];
  const pairs = Array.from(details.matchAll(/,(\w+)=([^,]+)/g), ([, name, value = ""]) => [
    name,
    percentDecoded(value),
  ]);
  const { socket, prefix = "", ...scope } = Object.fromEntries(pairs) as Record<string, string>;
  const origin = `http://${host}:${port}`;
  if (host && isReachable(key) && URL.canParse(origin))
    return { server: { url: Object.assign(new URL(origin), { pathname: prefix }), socketPath: socket, scope }, key };
  throw usageError(
    "this consul:// URL names no state",
    "write consul://HOST:PORT/KEY, or consul://HOST:PORT,dc=DATACENTER/KEY. A token does not belong in it",
  );
}

/** How to reach the server of a URL. The variables hold credentials for their own server, so no other gets them. */
export function reach(wanted: Server, values: Given, env: Environment): { server: Server; env: Environment } {
  const { url, socketPath, scope } = wanted;
  const configured = { ...readServer(values, env), scope };
  if (values.datacenter && values.datacenter !== scope.dc) throw contradicts("datacenter");
  if (serverName(configured) === serverName(wanted)) return { server: configured, env };
  if (values.address) throw contradicts("address");
  const address = socketPath ? `unix://${socketPath}` : `${url.hostname}:${url.port || 80}${url.pathname}`;
  const scheme = values.scheme || configured.url.protocol.slice(0, -1);
  return {
    server: { ...readServer({ address, scheme }, env), scope },
    env: Object.fromEntries(Object.entries(env).filter(([name]) => !CREDENTIALS.test(name))),
  };
}

function contradicts(setting: string): TofucryptError {
  return usageError(
    `--backend-config ${setting} is not that of the URL`,
    "leave it out, or make both the same, as in consul://HOST:PORT,dc=DATACENTER/KEY",
  );
}
