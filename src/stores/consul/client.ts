import { agentFor } from "../../cloud/agent.ts";
import { routeTo, variablesLike } from "../../cloud/breaker.ts";
import { callService, retrying } from "../../cloud/calls.ts";
import { type HttpReply, send } from "../../cloud/http.ts";
import { type SharedSignIn, sharedSignIn } from "../../cloud/shared-sign-in.ts";
import { encodeBase64 } from "../../core/base64.ts";
import { toUtf8 } from "../../core/bytes.ts";
import { decodeJson, isRecord, readFields } from "../../core/json.ts";
import { MAX_STORED_BYTES } from "../../core/limits.ts";
import type { Call, PluginContext } from "../../core/plugins.ts";
import type { Route } from "../../core/store.ts";
import { denied, failure, notConsul, SERVICE } from "./errors.ts";
import { labelOf, type Server, serverName } from "./server.ts";
import { type Access, type Given, readAccess } from "./settings.ts";

const SESSION_PERMISSION = "session:write on the agent's node";
const ENTRY = { key: "string", value: "bytes", modifyindex: "integer", session: "string" } as const;

export interface Entry {
  readonly key: string;
  readonly value: Uint8Array;
  /** Its ModifyIndex, which grows with each change. */
  readonly revision: number;
  /** The session that holds it as a lock. */
  readonly session: string | undefined;
}

/** One step of a transaction, in Consul's own words. */
export interface Operation {
  readonly Verb: "get" | "cas" | "lock" | "delete-tree" | "check-index" | "check-not-exists" | "check-session";
  readonly Key: string;
  readonly Value?: Uint8Array;
  readonly Index?: number;
  readonly Session?: string;
  /** Digits, since the number may be too large for JavaScript. */
  readonly Flags?: string;
}

interface Request {
  readonly method: "GET" | "PUT";
  readonly path: string;
  readonly query?: readonly string[];
  readonly body?: Uint8Array | undefined;
  /** What the token needs for it. */
  readonly permission: string;
  /** Whether a reply other than 200 is an answer too. */
  readonly accepts?: (reply: HttpReply) => boolean;
}

/** The few calls of Consul's HTTP API that a state needs. Each is safe to repeat. */
export class Client {
  readonly route: Route;
  readonly #server: Server;
  readonly #access: SharedSignIn<Access>;
  readonly #context: PluginContext;

  constructor(server: Server, values: Given, context: PluginContext) {
    this.#server = server;
    this.#access = sharedSignIn(context.timeoutMs, () => readAccess(values, context));
    const { access_token, http_auth, cert_file } = values;
    this.route = routeTo("", server, access_token, http_auth, cert_file, variablesLike(/^CONSUL_/, context.env));
    this.#context = context;
  }

  label(key: string): string {
    return labelOf(serverName(this.#server), key);
  }

  async get(key: string, call: Call): Promise<Entry | undefined> {
    return itemsOf(await this.#read(key, [], call)).map(entryOf)[0];
  }

  /** All entries below a prefix, as they were at one moment. */
  async entries(prefix: string, call: Call): Promise<Entry[]> {
    return itemsOf(await this.#read(prefix, ["recurse"], call)).map(entryOf);
  }

  /** Consul leaves out the keys that the token may not read. Only releases from 1.11 on say that they did. */
  async keys(prefix: string, call: Call): Promise<{ keys: string[]; isFiltered: boolean }> {
    const reply = await this.#read(prefix, ["keys"], call);
    const isFiltered = reply.headers["x-consul-results-filtered-by-acls"] === "true";
    return { keys: itemsOf(reply).map(String), isFiltered };
  }

  async put(key: string, body: Uint8Array): Promise<void> {
    const reply = await this.#send({ method: "PUT", path: kvPath(key), body, permission: onKey("write", key) }, {});
    if (decodeJson(reply.body) !== true) throw notConsul(reply.status);
  }

  /** Does all or nothing. Resolves to the first operation that failed, if one did. */
  async transact(operations: readonly Operation[], call: Call): Promise<Operation | undefined> {
    const steps = operations.map(({ Value, ...rest }) => ({ KV: { ...rest, Value: Value && encodeBase64(Value) } }));
    const body = toUtf8(JSON.stringify(steps).replace(/"Flags":"(\d+)"/g, '"Flags":$1'));
    const permission = onKey("write", operations.at(-1)?.Key ?? "");
    const accepts = ({ status }: HttpReply): boolean => status === 409;
    const reply = await this.#send({ method: "PUT", path: "txn", body, permission, accepts }, call);
    const outcome = decodeJson(reply.body);
    if (reply.status === 200 && isRecord(outcome) && "Results" in outcome) return undefined;
    const [error] = isRecord(outcome) && Array.isArray(outcome.Errors) ? outcome.Errors : [];
    const { opindex = -1, what = "" } = readFields(error, { opindex: "integer", what: "string" }) ?? {};
    const failed = operations[opindex];
    if (!failed) throw notConsul(reply.status);
    if (what.startsWith("Permission denied")) throw denied(onKey("write", failed.Key));
    return failed;
  }

  async createSession(settings: Readonly<Record<string, string>>, call: Call): Promise<string> {
    const reply = await this.#session("create", call, toUtf8(JSON.stringify(settings)));
    const { id } = readFields(decodeJson(reply.body), { id: "string" }) ?? {};
    if (!id) throw notConsul(reply.status);
    return id;
  }

  async renewSession(id: string, call: Call): Promise<void> {
    await this.#session(`renew/${encodeURIComponent(id)}`, call);
  }

  async destroySession(id: string, call: Call): Promise<void> {
    await this.#session(`destroy/${encodeURIComponent(id)}`, call);
  }

  #session(action: string, call: Call, body?: Uint8Array): Promise<HttpReply> {
    return this.#send({ method: "PUT", path: `session/${action}`, body, permission: SESSION_PERMISSION }, call);
  }

  #read(key: string, query: readonly string[], call: Call): Promise<HttpReply> {
    const permission = onKey(query.length > 0 ? "list" : "read", key);
    // Another server's 404 says nothing of the key.
    const accepts = ({ status, headers }: HttpReply): boolean => status === 404 && "x-consul-index" in headers;
    return this.#send({ method: "GET", path: kvPath(key), query: [...query, "consistent"], permission, accepts }, call);
  }

  async #send({ method, path, query = [], body, permission, accepts }: Request, call: Call): Promise<HttpReply> {
    const { url: base, socketPath, scope } = this.#server;
    const url = new URL(`${base.href.replace(/\/$/, "")}/v1/${path}?${query.join("&")}`);
    for (const [name, value] of Object.entries(scope)) if (value) url.searchParams.set(name, value);
    let received = 0;
    const onProgress = (bytes: number): void => {
      received = bytes;
    };
    const policy = retrying(this.#context, SERVICE, { server: serverName(this.#server) });
    const bytes = (): number => received + (body?.length ?? 0);
    return callService({ ...policy, bytes, route: this.route, renew: this.#access.forget }, call, async (signal) => {
      const { headers, network } = await this.#access();
      const agent = agentFor(this.#context, { ...network, socketPath });
      const request = { service: SERVICE, agent, method, url, headers, body, signal, onProgress };
      const reply = await send({ ...request, limit: MAX_STORED_BYTES });
      if (reply.status === 200 || accepts?.(reply)) return reply;
      throw failure(reply, permission);
    });
  }
}

function kvPath(key: string): string {
  return `kv/${key.split("/").map(encodeURIComponent).join("/")}`;
}

function onKey(verb: "read" | "list" | "write", key: string): string {
  return `key:${verb} on ${JSON.stringify(key)}`;
}

function itemsOf({ status, body }: HttpReply): unknown[] {
  const items = status === 404 ? [] : decodeJson(body);
  if (!Array.isArray(items)) throw notConsul(status);
  return items;
}

function entryOf(item: unknown): Entry {
  const { key, value = new Uint8Array(), modifyindex, session } = readFields(item, ENTRY) ?? {};
  if (key === undefined || modifyindex === undefined) throw notConsul(200);
  return { key, value, revision: modifyindex, session };
}
