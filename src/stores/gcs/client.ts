import { randomUUID } from "node:crypto";
import type { Bucket } from "@google-cloud/storage";
import { agentFor } from "../../cloud/agent.ts";
import { callService, type ServiceCall } from "../../cloud/calls.ts";
import { googleSignIn } from "../../cloud/google/sign-in.ts";
import { send } from "../../cloud/http.ts";
import { toUtf8 } from "../../core/bytes.ts";
import { decodeJson, isRecord } from "../../core/json.ts";
import { MAX_STORED_BYTES } from "../../core/limits.ts";
import { importOptional } from "../../core/optional.ts";
import type { PluginContext } from "../../core/plugins.ts";
import { readStream } from "../../core/read-file.ts";
import { replyFailure, SERVICE, strangeReply } from "./errors.ts";
import type { Settings } from "./settings.ts";

// The SDK words the requests, and we carry them. Its own transport takes its proxy from process.env, accepts no
// authorities, and cannot be aborted.

const SCOPES = ["https://www.googleapis.com/auth/devstorage.read_write"];
/** Enough to outlast the limit of one write a second to the same name. */
const RETRIES = 5;

/** Runs `work` with retries, and with time for a transfer of `bytes`. So `work` must be safe to repeat. */
export type Client = <T>(call: ServiceCall, work: (bucket: Bucket) => Promise<T>, bytes?: number) => Promise<T>;

interface SdkRequest {
  readonly uri: string;
  readonly method?: string;
  readonly qs?: Readonly<Record<string, unknown>>;
  readonly headers?: Readonly<Record<string, string>>;
  readonly multipart?: readonly [{ body: string }, { "Content-Type": string; body: AsyncIterable<Uint8Array> }];
}

export function storageClient({ bucket, endpoint, signIn: identity }: Settings, context: PluginContext): Client {
  const signIn = googleSignIn(context, identity, SCOPES);

  async function exchange(request: SdkRequest, signal: AbortSignal): Promise<[body: unknown, reply: unknown]> {
    const { uri, method = "GET", qs = {}, multipart } = request;
    const url = new URL(uri);
    for (const [name, value] of Object.entries(qs)) if (value !== undefined) url.searchParams.set(name, String(value));
    const upload = multipart && (await joinParts(multipart));
    const headers = { ...request.headers, ...(await signIn()), ...(upload && { "content-type": upload.type }) };
    const route = { service: SERVICE, agent: agentFor(context), signal, limit: MAX_STORED_BYTES };
    const reply = await send({ ...route, method, url, headers, body: upload?.body });
    if (reply.status >= 300) throw replyFailure(bucket, reply);
    if (qs.alt === "media" || method === "DELETE") return [{}, reply];
    const json = decodeJson(reply.body);
    // Some other server's answer must not pass for an empty listing.
    if (!isRecord(json) || !String(json.kind).startsWith("storage#")) throw strangeReply();
    return [json, json];
  }

  return async (call, work, bytes = 0) => {
    const { Storage } = await importOptional("@google-cloud/storage", () => import("@google-cloud/storage"));
    const policy = { service: SERVICE, timeoutMs: context.timeoutMs, bytes: () => bytes, retries: RETRIES };
    return callService(policy, call, (signal) => {
      const storage = Object.assign(new Storage({ retryOptions: { autoRetry: false } }), {
        apiEndpoint: endpoint.origin,
        baseUrl: endpoint.href,
        makeAuthenticatedRequest(request: SdkRequest, done: (error: unknown, ...results: unknown[]) => void): void {
          exchange(request, signal).then((results) => done(null, ...results), done);
        },
      });
      return work(storage.bucket(bucket));
    });
  };
}

async function joinParts([facts, content]: NonNullable<SdkRequest["multipart"]>): Promise<{
  type: string;
  body: Uint8Array;
}> {
  const boundary = randomUUID();
  const opening = (type: string): string => `--${boundary}\r\nContent-Type: ${type}\r\n\r\n`;
  const body = Buffer.concat([
    toUtf8(`${opening("application/json")}${facts.body}\r\n${opening(content["Content-Type"])}`),
    await readStream(content.body, MAX_STORED_BYTES),
    toUtf8(`\r\n--${boundary}--`),
  ]);
  return { type: `multipart/related; boundary=${boundary}`, body };
}
