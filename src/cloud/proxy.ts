import { BlockList, isIP } from "node:net";
import { configError } from "../core/errors.ts";
import type { Environment } from "../core/plugins.ts";

/** Each replaces the environment variable of its name. An empty proxy means none. */
export interface ProxySettings {
  readonly httpProxy?: string | undefined;
  readonly httpsProxy?: string | undefined;
  readonly noProxy?: string | undefined;
  /** Takes every request, also to loopback, and replaces all of the above. */
  readonly onlyProxy?: string | undefined;
}

/** The proxy that OpenTofu would use for `url`. As in Go, loopback never goes through one. */
export function proxyFor(url: URL, env: Environment, settings: ProxySettings = {}): URL | undefined {
  if (settings.onlyProxy) return proxyUrl(settings.onlyProxy);
  const secure = url.protocol === "https:";
  const proxy = secure
    ? (settings.httpsProxy ?? (env.HTTPS_PROXY || env.https_proxy))
    : (settings.httpProxy ?? (env.HTTP_PROXY || env.http_proxy));
  const host = url.hostname.replace(/^\[|\]$/g, "");
  const port = url.port || (secure ? "443" : "80");
  const exceptions = `localhost,127.0.0.0/8,::1,${settings.noProxy || env.NO_PROXY || env.no_proxy || ""}`;
  if (!proxy || exceptions.split(",").some((entry) => covers(entry.trim().toLowerCase(), host, port))) return undefined;
  return proxyUrl(proxy);
}

function proxyUrl(proxy: string): URL {
  const address = proxy.includes("://") ? proxy : `http://${proxy}`;
  if (/^https?:/.test(address) && URL.canParse(address)) return new URL(address);
  throw configError(
    "the proxy's address is not an http:// or https:// URL",
    "check HTTPS_PROXY and HTTP_PROXY; SOCKS proxies are not supported",
  );
}

/** An entry is `*`, a network, or an address or domain with an optional port. A leading dot means subdomains only. */
function covers(entry: string, host: string, port: string): boolean {
  if (entry === "*") return true;
  const [network = "", bits] = entry.split("/");
  if (bits !== undefined) {
    const family = isIP(network) === 6 ? "ipv6" : "ipv4";
    if (!isIP(network) || !/^\d+$/.test(bits) || Number(bits) > (family === "ipv6" ? 128 : 32)) return false;
    const list = new BlockList();
    list.addSubnet(network, Number(bits), family);
    return isIP(host) === isIP(network) && list.check(host, family);
  }
  const [, name = "", onlyPort = port] = isIP(entry)
    ? [entry, entry]
    : (/^\[?\*?(.*?)\]?(?::(\d+))?$/.exec(entry) ?? []);
  if (name === "" || onlyPort !== port) return false;
  return host === name || (!isIP(host) && host.endsWith(name.startsWith(".") ? name : `.${name}`));
}
