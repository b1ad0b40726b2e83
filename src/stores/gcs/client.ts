import { agentFor } from "../../cloud/agent.ts";
import { type CallPolicy, callService, retrying, type ServiceCall } from "../../cloud/calls.ts";
import { googleSignIn } from "../../cloud/google/sign-in.ts";
import { type HttpReply, send } from "../../cloud/http.ts";
import { MAX_STORED_BYTES } from "../../core/limits.ts";
import type { PluginContext } from "../../core/plugins.ts";
import { replyFailure, SERVICE } from "./errors.ts";
import type { Settings } from "./settings.ts";

// Cloud Storage's JSON API. Google's SDK takes its proxy from process.env, accepts no authorities, and cannot be aborted.

const SCOPES = ["https://www.googleapis.com/auth/devstorage.read_write"];

export interface Request {
  readonly method: "GET" | "POST" | "DELETE";
  /** Without it, the request is about the bucket's objects. */
  readonly object?: string;
  readonly query: Readonly<Record<string, string | number | boolean | undefined>>;
  readonly headers?: Readonly<Record<string, string>>;
  /** Makes it an upload. */
  readonly body?: Uint8Array;
  /** The size of a download, which adds to its time. */
  readonly size?: number;
}

/** Sends a request, with retries. `take` gets each successful reply, and may throw a PassingFault to ask again. */
export interface Client extends Pick<CallPolicy, "route"> {
  <T>(request: Request, call: ServiceCall, take: (reply: HttpReply) => T): Promise<T>;
}

export function storageClient({ bucket, endpoint, signIn: identity }: Settings, context: PluginContext): Client {
  const signIn = googleSignIn(context, identity, SCOPES);
  const access = signIn.policy(endpoint.href, bucket);

  const client: Client = ({ method, object, query, headers, body, size = body?.length ?? 0 }, call, take) => {
    const root = body ? `${endpoint.origin}/upload/storage/v1` : endpoint.href.replace(/\/$/, "");
    const url = new URL(`${root}/b/${bucket}/o${object === undefined ? "" : `/${encodeURIComponent(object)}`}`);
    for (const [name, value] of Object.entries(query))
      if (value !== undefined) url.searchParams.set(name, String(value));
    const policy = { ...retrying(context, SERVICE, { server: bucket }), ...access, bytes: () => size };
    return callService(policy, call, async (signal) => {
      const route = { service: SERVICE, agent: agentFor(context), signal, limit: MAX_STORED_BYTES };
      const reply = await send({ ...route, method, url, headers: { ...headers, ...(await signIn()) }, body });
      if (reply.status >= 300) throw replyFailure(bucket, reply);
      return take(reply);
    });
  };
  return Object.assign(client, { route: access.route });
}
