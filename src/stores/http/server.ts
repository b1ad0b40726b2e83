import { createHash } from "node:crypto";
import { posix } from "node:path";
import { unescape as percentDecoded } from "node:querystring";
import { agentFor } from "../../cloud/agent.ts";
import { routeTo } from "../../cloud/breaker.ts";
import { callService, retrying, type ServiceCall } from "../../cloud/calls.ts";
import { CredentialsRejected, serviceError, statusFault } from "../../cloud/faults.ts";
import { type HttpReply, send } from "../../cloud/http.ts";
import { fromUtf8 } from "../../core/bytes.ts";
import { AccessDenied, type TofucryptError } from "../../core/errors.ts";
import { MAX_STORED_BYTES } from "../../core/limits.ts";
import type { PluginContext } from "../../core/plugins.ts";
import type { Route } from "../../core/store.ts";
import { basic, type Endpoint, type HttpSettings } from "./settings.ts";

const SERVICE = "the state server";
const MAX_REDIRECTS = 10;

/** Requests to a state server. No message quotes a reply or an address, since either may hold a secret. */
export class Server {
  readonly settings: HttpSettings;
  readonly route: Route;
  readonly #context: PluginContext;
  /** The largest body so far, which every request is given time for. */
  #size = 0;

  constructor(settings: HttpSettings, context: PluginContext) {
    this.settings = settings;
    this.#context = context;
    const { origin, pathname, username, password } = settings.state.url;
    // On GitLab, the states of one project lie side by side.
    this.route = routeTo(posix.dirname(pathname), origin, username, password, settings.headers, settings.network);
  }

  /**
   * Runs `attempt` under the retry settings, or only `once`. Its requests get the signal. It has time to carry the
   * state twice, since an upload begins with a download.
   */
  call<T>(call: ServiceCall, attempt: (signal: AbortSignal) => Promise<T>, once = false): Promise<T> {
    const { retry, state } = this.settings;
    const policy = retrying(this.#context, SERVICE, { ...retry, ...(once && { max: 0 }), server: state.url.host });
    return callService({ ...policy, bytes: () => 2 * this.#size, route: this.route }, call, attempt);
  }

  /** One try. It throws for the replies that mean the same to every request. */
  async request(endpoint: Endpoint, body: Uint8Array | undefined, signal: AbortSignal): Promise<HttpReply> {
    this.#noteSize(body?.length ?? 0);
    const reply = await this.#follow(endpoint, body, signal);
    if (reply.status === 401 || reply.status === 403) throw this.#denied(reply.status);
    if (reply.status < 300 && isPage(reply.body)) {
      throw serviceError(
        `${SERVICE} answered with a web page (HTTP ${reply.status})`,
        "check the address; a sign-in page or a proxy may be in the way",
      );
    }
    const fault = statusFault(SERVICE, reply.status, reply.headers["retry-after"]);
    if (fault) throw fault;
    return reply;
  }

  /** Once a redirect has left the origin, the request goes on without credentials, headers and client certificate. */
  async #follow(
    { method, url: first }: Endpoint,
    body: Uint8Array | undefined,
    signal: AbortSignal,
  ): Promise<HttpReply> {
    const { headers, network } = this.settings;
    const own = { ...credentialsIn(first), ...headers, ...(body && describing(body)) };
    let [url, isHome] = [first, true];
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const reply = await send({
        service: SERVICE,
        agent: agentFor(this.#context, isHome ? network : { ca: network.ca, insecure: network.insecure }),
        method,
        url: Object.assign(new URL(url), { username: "", password: "" }),
        headers: { "user-agent": "tofucrypt", ...(isHome && own) },
        body,
        signal,
        limit: MAX_STORED_BYTES,
        onProgress: (bytes) => this.#noteSize(bytes),
      });
      const {
        status,
        headers: { location },
      } = reply;
      if (![301, 302, 303, 307, 308].includes(status) || !location) {
        // Another host's "not found" says nothing of the state.
        if (isHome || status === 200 || statusFault(SERVICE, status)) return reply;
        throw badRedirect(`to another host, which gets no credentials and answered HTTP ${status}`);
      }
      const next = URL.canParse(location, url.href) ? new URL(location, url) : undefined;
      if (!next || ![url.protocol, "https:"].includes(next.protocol)) throw badRedirect("to an address without TLS");
      isHome &&= next.origin === first.origin;
      if (body && !isHome) throw badRedirect("to another host");
      // These would turn it into a GET, whose success would pass for a lock or a write.
      if (body && status < 307) throw badRedirect(`with HTTP ${status}, which drops its body`);
      url = next;
    }
    throw badRedirect(`more than ${MAX_REDIRECTS} times`);
  }

  #noteSize(bytes: number): void {
    this.#size = Math.max(this.#size, bytes);
  }

  #denied(status: number): TofucryptError {
    const { withheld } = this.settings;
    const message = `${SERVICE} denied access (HTTP ${status})`;
    const hint =
      withheld.length > 0
        ? `${withheld.join(", ")} went unused; set TF_HTTP_ADDRESS to this state's address if they are for it`
        : "check username and password; on GitLab, writing and locking need the Maintainer role and the api scope";
    return status === 403 ? new AccessDenied(message, hint) : new CredentialsRejected(message, hint);
  }
}

export function unexpected(what: string, { status }: HttpReply, settings: string): TofucryptError {
  return serviceError(`${SERVICE} answered ${what} with HTTP ${status}`, `check ${settings}`);
}

function badRedirect(how: string): TofucryptError {
  return serviceError(`${SERVICE} redirected the request ${how}`, "configure the address that it redirects to");
}

/** By the body, since some frameworks call every reply text/html. */
function isPage(body: Uint8Array): boolean {
  return /^\s*<|^[^{"]*<(!doctype|html|head|body)\b/i.test(fromUtf8(body.subarray(0, 1024)));
}

function credentialsIn({ username, password }: URL): Record<string, string> {
  return username || password ? { authorization: basic(Buffer.from(percentDecoded(`${username}:${password}`))) } : {};
}

function describing(body: Uint8Array): Record<string, string> {
  return { "content-type": "application/json", "content-md5": createHash("md5").update(body).digest("base64") };
}
