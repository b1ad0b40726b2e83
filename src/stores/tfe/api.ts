import { agentFor } from "../../cloud/agent.ts";
import { routeTo, variablesLike } from "../../cloud/breaker.ts";
import { callService, retrying } from "../../cloud/calls.ts";
import { CredentialsRejected, serviceError, statusFault } from "../../cloud/faults.ts";
import { type HttpReply, type HttpRequest, send } from "../../cloud/http.ts";
import { type SharedSignIn, sharedSignIn } from "../../cloud/shared-sign-in.ts";
import { AccessDenied, type TofucryptError } from "../../core/errors.ts";
import { decodeJson, isRecord } from "../../core/json.ts";
import { MAX_STORED_BYTES } from "../../core/limits.ts";
import type { Call, PluginContext } from "../../core/plugins.ts";
import type { Route } from "../../core/store.ts";
import { readCliConfig } from "./cli-config.ts";
import { tokenFor } from "./token.ts";

const SERVICE_IDS = ["tfe.v2", "tfe.v2.1", "state.v2"];
const MAX_REDIRECTS = 5;

/** An item of the JSON:API. */
export interface Resource {
  readonly id: string;
  readonly attributes: Readonly<Record<string, unknown>>;
  readonly relationships?: Readonly<Record<string, { readonly data?: { readonly id: string } | null } | undefined>>;
}

interface Access {
  readonly root: URL;
  readonly token: string;
}

/** One host's API. It sends only GET, so it changes nothing, and the token goes to the API's own origin alone. */
export class Api {
  readonly host: string;
  readonly route: Route;
  readonly #context: PluginContext;
  readonly #access: SharedSignIn<Access>;

  constructor(host: string, token: string | undefined, context: PluginContext) {
    this.host = host;
    this.route = routeTo("", host, token, variablesLike(/^TF_(TOKEN_|CLI_CONFIG_FILE)/, context.env));
    this.#context = context;
    this.#access = context.shared(`tfe ${JSON.stringify([host, token])}`, () =>
      sharedSignIn(context.timeoutMs, () => this.#signIn(token)),
    );
  }

  /** Undefined where the server answers 404, as it also does for what the token may not see. */
  async one(path: string, call: Call): Promise<Resource | undefined> {
    const reply = await this.#ask(path, call);
    return reply && this.#resource(this.#json(reply).data);
  }

  /** Every page of a listing. `subject` is what a 404 says is missing. */
  async all(path: string, query: Record<string, string>, subject: string, call: Call): Promise<Resource[]> {
    const found: Resource[] = [];
    for (let page = 1; ; page++) {
      const paged = new URLSearchParams({ ...query, "page[size]": "100", "page[number]": String(page) });
      const reply = await this.#ask(`${path}?${paged}`, call);
      if (!reply) throw this.notFound(subject);
      const { data, meta } = this.#json(reply);
      if (!Array.isArray(data)) throw this.#strange();
      found.push(...data.map((item) => this.#resource(item)));
      if (data.length === 0 || !(isRecord(meta) && isRecord(meta.pagination) && meta.pagination["next-page"]))
        return found;
    }
  }

  async download({ attributes }: Resource, call: Call): Promise<Uint8Array> {
    const address = attributes["hosted-state-download-url"];
    const reply = typeof address === "string" && address !== "" && (await this.#ask(address, call));
    if (!reply) throw this.denied();
    return reply.body;
  }

  notFound(subject: string): TofucryptError {
    return serviceError(
      `${subject} was not found on ${this.host}, or the token may not see it`,
      "check organization and workspaces, and that the token's team has access to the workspace",
    );
  }

  denied(): TofucryptError {
    return new AccessDenied(
      `${this.host} denied access to the state`,
      'the token needs the permission "Read state versions" on the workspace',
    );
  }

  async #signIn(given: string | undefined): Promise<Access> {
    const config = await readCliConfig(this.#context, this.host);
    const token = given || (await tokenFor(this.host, config, this.#context));
    const home = new URL(`https://${this.host}/.well-known/terraform.json`);
    const policy = { service: this.host, timeoutMs: this.#context.timeoutMs };
    const services =
      config.services ?? decodeJson((await callService(policy, {}, (signal) => this.#get(home, { signal }))).body);
    const address = isRecord(services) && SERVICE_IDS.map((id) => services[id]).find(Boolean);
    const root = typeof address === "string" && URL.parse(address.replace(/\/?$/, "/"), home.href);
    if (!root || !/^https?:$/.test(root.protocol)) throw this.#strange();
    if (config.services || root.origin === home.origin) return { root, token };
    throw serviceError(
      `${this.host} says that its API is at ${root.host}, and the token is not for that host`,
      "if you trust that host, name its API in a host block of OpenTofu's CLI configuration",
    );
  }

  #ask(address: string, call: Call): Promise<HttpReply | undefined> {
    let size = 0;
    const onProgress = (bytes: number): void => {
      size = bytes;
    };
    const policy = {
      ...retrying(this.#context, this.host),
      bytes: () => size,
      route: this.route,
      signInFirst: this.#access,
      renew: this.#access.forget,
    };
    return callService(policy, call, async (signal) => {
      const access = await this.#access();
      const reply = await this.#get(this.#next(address, access.root), { signal, onProgress }, access);
      if (reply.status === 200) return reply;
      if (reply.status === 404) return undefined;
      if (reply.status === 403) throw this.denied();
      if (reply.status !== 401) throw this.#strange(` (HTTP ${reply.status})`);
      const hint = `it may have expired; run \`tofu login ${this.host}\``;
      throw new CredentialsRejected(`${this.host} did not accept the token`, hint);
    });
  }

  /** One try, which follows redirects. */
  async #get(first: URL, watch: Pick<HttpRequest, "signal" | "onProgress">, access?: Access): Promise<HttpReply> {
    const request = { ...watch, service: this.host, agent: agentFor(this.#context), limit: MAX_STORED_BYTES };
    for (let [url, redirects] = [first, 0]; redirects <= MAX_REDIRECTS; redirects++) {
      const signed = url.origin === access?.root.origin && { authorization: `Bearer ${access.token}` };
      const reply = await send({ ...request, method: "GET", url, headers: { "user-agent": "tofucrypt", ...signed } });
      const { location, "retry-after": retryAfter } = reply.headers;
      const fault = statusFault(this.host, reply.status, retryAfter);
      if (fault) throw fault;
      if (!location || reply.status < 300 || reply.status >= 400) return reply;
      url = this.#next(location, url);
    }
    throw this.#strange(" (too many redirects)");
  }

  #next(address: string, from: URL): URL {
    const url = URL.parse(address, from.href);
    if (url && [from.protocol, "https:"].includes(url.protocol)) return url;
    throw serviceError(`${this.host} pointed to an address without TLS`, "check the server's own address settings");
  }

  #json({ body }: HttpReply): Record<string, unknown> {
    const json = decodeJson(body);
    if (!isRecord(json)) throw this.#strange();
    return json;
  }

  #resource(item: unknown): Resource {
    if (!isRecord(item) || typeof item.id !== "string" || !isRecord(item.attributes)) throw this.#strange();
    return item as unknown as Resource;
  }

  #strange(how = ""): TofucryptError {
    return serviceError(
      `${this.host} does not answer as the HCP Terraform API does${how}`,
      "check hostname and the proxy",
    );
  }
}
