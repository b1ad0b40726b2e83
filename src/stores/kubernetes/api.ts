import { routeTo } from "../../cloud/breaker.ts";
import { callService, retrying, type ServiceCall } from "../../cloud/calls.ts";
import { statusFault } from "../../cloud/faults.ts";
import { send } from "../../cloud/http.ts";
import { AccessDenied } from "../../core/errors.ts";
import { decodeJson, encodeJson, isRecord } from "../../core/json.ts";
import type { Call, PluginContext } from "../../core/plugins.ts";
import type { Route } from "../../core/store.ts";
import type { Connection } from "./cluster.ts";
import { notKubernetes, Outdated, type Resource, rejection, type Verb } from "./errors.ts";
import type { Labels } from "./names.ts";
import { type Session, sessions } from "./sign-in.ts";

const SERVICE = "Kubernetes";
const METHODS = { get: "GET", list: "GET", create: "POST", update: "PUT" } as const;
const METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const PAGE = "200";
const MAX_REPLY_BYTES = 64 * 2 ** 20;

export interface Metadata {
  readonly name: string;
  /** Absent until the object is stored. */
  readonly resourceVersion?: string;
  readonly labels?: Labels;
  readonly annotations?: Readonly<Record<string, string>> | undefined;
}

/** It has further fields, which a write must send back. */
export interface ApiObject {
  readonly metadata: Metadata;
}

interface Page {
  readonly metadata: { readonly continue?: string };
  readonly items: readonly ApiObject[] | null;
}

interface Request {
  readonly verb: Verb;
  readonly resource: Resource;
  /** What follows the collection's path. */
  readonly rest: string;
  readonly body?: Uint8Array;
}

/** The objects of one namespace. */
export class Api {
  readonly route: Route;
  readonly #connection: Connection;
  readonly #namespace: string;
  readonly #context: PluginContext;

  constructor(connection: Connection, namespace: string, context: PluginContext) {
    this.#connection = connection;
    this.#namespace = namespace;
    this.#context = context;
    this.route = routeTo(namespace, connection);
  }

  /** Undefined when there is no such object. */
  get<T extends ApiObject>(resource: Resource, name: string, call: Call): Promise<T | undefined> {
    return this.#call<T>({ verb: "get", resource, rest: `/${name}` }, call).catch((error: unknown) => {
      if (error instanceof Outdated && error.isMissing) return undefined;
      throw error;
    });
  }

  /** Creates an object that has no `resourceVersion`, and replaces one that has. Throws Outdated if it lost a race. */
  put<T extends ApiObject>(resource: Resource, object: T, call: ServiceCall): Promise<T> {
    const { name, resourceVersion } = object.metadata;
    const [verb, rest] = resourceVersion ? (["update", `/${name}`] as const) : (["create", ""] as const);
    return this.#call({ verb, resource, rest, body: encodeJson(object) }, call);
  }

  /** Without the objects' content. */
  async *list(resource: Resource, call: Call): AsyncIterable<Metadata> {
    let next = "";
    do {
      const rest = `?${new URLSearchParams({ limit: PAGE, continue: next })}`;
      const page = await this.#call<Page>({ verb: "list", resource, rest }, call);
      for (const { metadata } of page.items ?? []) yield metadata;
      next = page.metadata.continue ?? "";
    } while (next);
  }

  /** A namespace that does not exist answers like an empty one. Only a role that may get the namespace can tell. */
  async checkNamespace(call: Call): Promise<void> {
    await this.get("namespaces", this.#namespace, call).catch((error: unknown) => {
      if (!(error instanceof AccessDenied)) throw error;
    });
  }

  #call<T>(request: Request, call: ServiceCall): Promise<T> {
    const { verb, resource, body } = request;
    const signIn = sessions(this.#connection, this.#context);
    const policy = {
      ...retrying(this.#context, SERVICE, { server: this.#connection.cluster.server }),
      bytes: () => body?.length ?? 0,
      route: this.route,
      signInFirst: signIn,
      renew: signIn.forget,
    };
    return callService(policy, call, async (signal) => {
      const session = await signIn();
      const { status, json } = await this.#send(request, session, signal);
      if (status !== 200 && status !== 201)
        throw rejection({ verb, resource, namespace: this.#namespace, isAnonymous: session.isAnonymous }, status, json);
      if (isRecord(json) && isRecord(json.metadata) && json.metadata.resourceVersion) return json as T;
      throw notKubernetes(status);
    });
  }

  async #send(request: Request, session: Session, signal: AbortSignal): Promise<{ status: number; json: unknown }> {
    const { verb, resource, rest, body } = request;
    const group = resource === "leases" ? "apis/coordination.k8s.io/v1" : "api/v1";
    const collection = resource === "namespaces" ? resource : `namespaces/${this.#namespace}/${resource}`;
    const url = new URL(`${this.#connection.cluster.server}/${group}/${collection}${rest}`);
    const reply = await send({
      service: `${SERVICE} at ${url.host}`,
      agent: session.agent,
      method: METHODS[verb],
      url,
      headers: {
        ...session.headers,
        "user-agent": "tofucrypt",
        accept: verb === "list" ? METADATA_ONLY : "application/json",
        ...(body && { "content-type": "application/json" }),
      },
      body,
      signal,
      limit: MAX_REPLY_BYTES,
    });
    const fault = statusFault(SERVICE, reply.status, reply.headers["retry-after"]);
    if (fault) throw fault;
    return { status: reply.status, json: decodeJson(reply.body) };
  }
}
