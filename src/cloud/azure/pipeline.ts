import type { PipelineOptions, PipelineRequest, PipelineResponse } from "@azure/core-rest-pipeline";
import { toUtf8 } from "../../core/bytes.ts";
import { configError } from "../../core/errors.ts";
import { decodeJson, isRecord } from "../../core/json.ts";
import { importOptional } from "../../core/optional.ts";
import type { PluginContext } from "../../core/plugins.ts";
import { agentFor } from "../agent.ts";
import { statusFault } from "../faults.ts";
import { type HttpReply, type HttpRequest, send } from "../http.ts";

// Every request to Azure, the SDKs' own too, leaves through `exchange`, so proxies, trust and faults are the same for all.

export type AzureRequest = Omit<HttpRequest, "agent">;
export type Exchange = (request: AzureRequest) => Promise<HttpReply>;

/** Throttling and outages are thrown as PassingFault; any other status is the caller's to word. */
export async function exchange(context: PluginContext, request: AzureRequest): Promise<HttpReply> {
  const service = `${request.service} at ${request.url.host}`;
  const reply = await send({ ...request, service, agent: agentFor(context) });
  const fault = statusFault(service, reply.status, reply.headers["retry-after"]);
  if (fault) throw fault;
  return reply;
}

/** Options for an SDK client whose bodies are text. It neither retries, which callService does, nor follows redirects. */
export async function pipelineOptions(
  service: string,
  through: Exchange,
): Promise<PipelineOptions & { httpClient: { sendRequest: (request: PipelineRequest) => Promise<PipelineResponse> } }> {
  const sdk = await importOptional("@azure/core-rest-pipeline", () => import("@azure/core-rest-pipeline"));

  async function sendRequest(request: PipelineRequest): Promise<PipelineResponse> {
    const reply = await through({
      service,
      method: request.method,
      url: new URL(request.url),
      headers: { ...request.headers.toJSON(), "accept-encoding": "identity" },
      body: typeof request.body === "string" ? toUtf8(request.body) : undefined,
      signal: request.abortSignal as AbortSignal | undefined,
    });
    const headers = Object.fromEntries(Object.entries(reply.headers).map(([name, value]) => [name, String(value)]));
    const bodyAsText = Buffer.from(reply.body).toString();
    return { request, status: reply.status, headers: sdk.createHttpHeaders(headers), bodyAsText };
  }

  return {
    httpClient: { sendRequest },
    retryOptions: { maxRetries: 0 },
    redirectOptions: { maxRetries: 0 },
    // Never contacted. Without it the SDK parses the process's HTTPS_PROXY, and throws on one that has no scheme.
    proxyOptions: { host: "http://localhost", port: 1 },
  };
}

/** The members of a JSON object, and none for anything else. */
export function membersOf(json: Uint8Array | string): Record<string, unknown> {
  const value = decodeJson(json);
  return isRecord(value) ? value : {};
}

export function endpointUrl(setting: string, address: string): URL {
  if (/^https?:\/\//.test(address) && URL.canParse(address)) return new URL(address);
  throw configError(`${setting} is not an http:// or https:// URL`, "give the whole address");
}
