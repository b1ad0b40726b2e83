import { type ClientRequest, Agent as HttpAgent } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import type { Socket } from "node:net";
import type { ConnectionOptions } from "node:tls";
import { Agent, type AgentConnectOpts } from "agent-base";
import { HttpProxyAgent } from "http-proxy-agent";
import { HttpsProxyAgent } from "https-proxy-agent";
import { configError } from "../core/errors.ts";
import { memo, once } from "../core/memo.ts";
import type { Environment, PluginContext } from "../core/plugins.ts";
import { tunnelRefused } from "./faults.ts";
import { type ProxySettings, proxyFor } from "./proxy.ts";
import { trustedRoots, trusting } from "./trust.ts";

export interface NetworkSettings extends ProxySettings {
  /** PEM. These replace the usual authorities. */
  readonly ca?: readonly string[] | undefined;
  /** A client certificate and its key, as PEM. */
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
  readonly servername?: string | undefined;
  /** Do not verify the server's certificate. */
  readonly insecure?: boolean | undefined;
  /** A Unix socket that takes every request, whatever its host. */
  readonly socketPath?: string | undefined;
  /** For a client whose requests name no protocol. Without it, agent-base takes several stack traces for each. */
  readonly protocol?: "http:" | "https:" | undefined;
}

/** Node gives up on each of a host's addresses but the last after 250 ms, which is less than a slow link needs. */
export const PATIENT_CONNECT = { autoSelectFamilyAttemptTimeout: 2000 } as const;

/** One agent for both http and https, kept for the whole run, that picks the proxy and trust as OpenTofu would. */
export function agentFor(
  { env, shared }: Pick<PluginContext, "env" | "shared">,
  settings: NetworkSettings = {},
): HttpAgent {
  return shared(
    `agent ${JSON.stringify(settings)}`,
    () => new RoutingAgent(env, settings),
    (agent) => agent.destroy(),
  );
}

class RoutingAgent extends Agent {
  readonly #env: Environment;
  readonly #settings: NetworkSettings;
  readonly #routes = new Map<string, HttpAgent>();
  /** Parsing some hundred authorities takes tens of milliseconds, so it waits for the first TLS connection. */
  readonly #tls: () => ConnectionOptions;

  constructor(env: Environment, settings: NetworkSettings) {
    super({ keepAlive: true });
    this.#env = env;
    this.#settings = settings;
    this.#tls = once(() => tlsOptions(env, settings));
  }

  override isSecureEndpoint(options?: Parameters<Agent["isSecureEndpoint"]>[0]): boolean {
    const { protocol } = this.#settings;
    return protocol ? protocol === "https:" : super.isSecureEndpoint(options);
  }

  override connect(request: ClientRequest, options: AgentConnectOpts): HttpAgent {
    // `networkFault` needs to know this, and an SDK passes on only the error.
    request.prependOnceListener("error", (error) => Object.assign(error, { reusedSocket: request.reusedSocket }));
    const { secureEndpoint: secure, host = "localhost", port } = options;
    const url = new URL(`${secure ? "https" : "http"}://${host.includes(":") ? `[${host}]` : host}:${port}`);
    const { socketPath, ca = [] } = this.#settings;
    const proxy = socketPath ? undefined : proxyFor(url, this.#env, this.#settings);
    // The chosen agent is handed these same options.
    if (secure) Object.assign(options, this.#tls());
    return memo(this.#routes, `${secure} ${proxy}`, () => {
      const common = { keepAlive: true, ...PATIENT_CONNECT };
      if (!proxy) return new (secure ? HttpsAgent : HttpAgent)({ ...common, ...(socketPath && { socketPath }) });
      // Left out, `rejectUnauthorized` would follow NODE_TLS_REJECT_UNAUTHORIZED, which OpenTofu ignores.
      const trust = proxy.protocol === "https:" && {
        secureContext: trusting([...trustedRoots(this.#env), ...ca]),
        rejectUnauthorized: true,
      };
      return new (secure ? TunnelAgent : HttpProxyAgent)(proxy, { ...common, ...trust });
    });
  }

  override destroy(): void {
    for (const agent of this.#routes.values()) agent.destroy();
  }
}

/** Where a proxy opens no tunnel, the library passes its answer off as the server's, with no TLS to vouch for it. */
class TunnelAgent extends HttpsProxyAgent<string> {
  override async connect(request: ClientRequest, options: AgentConnectOpts): Promise<Socket> {
    let status = 0;
    request.once("proxyConnect", ({ statusCode }: { statusCode: number }) => {
      status = statusCode;
    });
    const socket = await super.connect(request, options);
    if (status === 200) return socket;
    socket.destroy();
    throw tunnelRefused(status);
  }
}

function tlsOptions(env: Environment, { ca, cert, key, servername, insecure }: NetworkSettings): ConnectionOptions {
  try {
    const secureContext = trusting(ca ?? trustedRoots(env), { cert, key });
    return { secureContext, rejectUnauthorized: !insecure, ...(servername && { servername }) };
  } catch {
    throw configError(
      "the client certificate or its key cannot be loaded",
      "both must be PEM, belong together, and the key must not be encrypted",
    );
  }
}
