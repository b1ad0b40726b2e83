import { type Agent, request as httpRequest, type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import { request as httpsRequest } from "node:https";
import { TofucryptError } from "../core/errors.ts";
import { checkSize } from "../core/limits.ts";
import { readStream } from "../core/read-file.ts";
import { systemCode } from "../core/system-error.ts";
import { networkFault } from "./faults.ts";

export interface HttpRequest {
  /** As messages name it. */
  readonly service: string;
  readonly agent: Agent;
  readonly method: string;
  readonly url: URL;
  readonly headers: Readonly<Record<string, string>>;
  readonly body?: Uint8Array | undefined;
  readonly signal?: AbortSignal | undefined;
  /** The most bytes to accept in the reply; 1 MiB by default. */
  readonly limit?: number;
  /** Hears how much of the reply has come so far. */
  readonly onProgress?: (bytes: number) => void;
}

export interface HttpReply {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly body: Uint8Array;
}

/** One exchange, with no redirect and no retry. Not `fetch`, which on Node 20 takes no proxy, authority or certificate. */
export async function send(request: HttpRequest): Promise<HttpReply> {
  const { service, agent, method, url, body, signal, onProgress, limit = 2 ** 20 } = request;
  const headers = { ...request.headers, ...(body && { "content-length": String(body.length) }) };
  try {
    const reply = await new Promise<IncomingMessage>((resolve, reject) => {
      const start = url.protocol === "https:" ? httpsRequest : httpRequest;
      start(url, { agent, method, headers, signal }, resolve).on("error", reject).end(body);
    });
    const announced = method === "HEAD" ? 0 : Number(reply.headers["content-length"] ?? 0);
    if (announced > limit) reply.destroy();
    checkSize(`the reply of ${service}`, announced, limit);
    const content = await readStream(onProgress ? counted(reply, onProgress) : reply, limit);
    return { status: reply.statusCode ?? 0, headers: reply.headers, body: content };
  } catch (error) {
    signal?.throwIfAborted();
    if (error instanceof TofucryptError) throw error;
    throw (
      networkFault(service, error) ??
      new TofucryptError("service", `the request to ${service} failed (${systemCode(error) ?? "no reason given"})`, {
        hint: "check the address, and that no token or header holds a line break",
      })
    );
  }
}

async function* counted(chunks: AsyncIterable<Uint8Array>, report: (bytes: number) => void): AsyncIterable<Uint8Array> {
  let bytes = 0;
  for await (const chunk of chunks) {
    bytes += chunk.length;
    report(bytes);
    yield chunk;
  }
}
