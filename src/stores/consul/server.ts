import { configError } from "../../core/errors.ts";

/** One key-value store. Two states with the same key are the same only if all of this is. */
export interface Server {
  /** The agent, with the path at which a reverse proxy serves it. */
  readonly url: URL;
  readonly socketPath?: string | undefined;
  /** The datacenter, namespace and partition, as every request names them. */
  readonly scope: Readonly<Partial<Record<"dc" | "ns" | "partition", string | undefined>>>;
}

/** As in Consul's own client, `http://` in the address does not turn off the TLS that `scheme` asks for. */
export function parseAddress(address: string, scheme: string): Omit<Server, "scope"> {
  if (scheme !== "http" && scheme !== "https") throw configError("scheme is neither http nor https", "set one of them");
  const [, written = "http", rest = address] = /^(\w+):\/\/(.*)$/s.exec(address) ?? [];
  if (written === "unix" && rest) return { url: new URL(`${scheme}://localhost`), socketPath: rest };
  const text = `${written === "http" ? scheme : written}://${rest}`;
  if (/^https?:\/\/[^/@?#][^@?#]*$/.test(text) && URL.canParse(text)) return { url: new URL(text) };
  throw configError(
    "address is not the address of a Consul agent",
    "write HOST:PORT, https://HOST:PORT or unix://PATH, also in CONSUL_HTTP_ADDR. A password belongs in http_auth",
  );
}

/** How labels name it, such as `consul.example.com:8501,dc=eu`. */
export function serverName({ url, socketPath, scope }: Server): string {
  const port = url.port || (url.protocol === "https:" ? "443" : "80");
  const details = Object.entries({ socket: socketPath, prefix: url.pathname.replace(/\/$/, ""), ...scope })
    .flatMap(([name, value]) => (value ? `${name}=${encodeURIComponent(value)}` : []))
    .sort();
  return [`${url.hostname}:${port}`, ...details].join(",");
}

export function labelOf(name: string, key: string): string {
  return `consul://${name}/${key}`;
}
