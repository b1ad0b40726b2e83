import { Readable } from "node:stream";
import type {
  BlobServiceClient,
  BlockBlobClient,
  HttpOperationResponse,
  StoragePipelineOptions,
  WebResource,
} from "@azure/storage-blob";
import { agentFor } from "../../cloud/agent.ts";
import { azureCredential } from "../../cloud/azure/sign-in.ts";
import { callService, retrying, type ServiceCall } from "../../cloud/calls.ts";
import { statusFault } from "../../cloud/faults.ts";
import { send } from "../../cloud/http.ts";
import { fromUtf8 } from "../../core/bytes.ts";
import { TofucryptError } from "../../core/errors.ts";
import { MAX_STORED_BYTES } from "../../core/limits.ts";
import { importOptional } from "../../core/optional.ts";
import type { PluginContext } from "../../core/plugins.ts";
import { accessFinder, routeOf } from "./access.ts";
import { rejection, SERVICE, strangeReply } from "./errors.ts";
import { pathOf } from "./names.ts";
import type { Settings } from "./settings.ts";

// The SDK words and signs the requests, and we carry them. Its own transport takes its proxy from process.env.

/** Runs `work` with retries, and with time for a transfer of `bytes`. So `work` must be safe to repeat. */
export type Client = <T>(
  call: ServiceCall,
  work: (account: BlobServiceClient, blob: (name: string) => BlockBlobClient) => Promise<T>,
  bytes?: number,
) => Promise<T>;

export function storageClient(settings: Settings, context: PluginContext): Client {
  const findAccess = accessFinder(settings, context);

  /** A token may have been revoked, and an account's key that we fetched may have been rotated. */
  function renew(began: number): void {
    azureCredential(context, settings.signIn).forget(began);
    findAccess.forget(began);
  }

  async function carry(request: WebResource, signal: AbortSignal): Promise<HttpOperationResponse> {
    const url = new URL(request.url);
    const service = `${SERVICE} at ${url.host}`;
    const route = { service, agent: agentFor(context), signal, limit: MAX_STORED_BYTES };
    const body = request.body ?? (request.method === "PUT" ? new Uint8Array() : undefined);
    const reply = await send({ ...route, method: request.method, url, headers: request.headers.toJson(), body });
    const { status, headers } = reply;
    if (status >= 300) throw statusFault(service, status, headers["retry-after"]) ?? rejection(settings, url, reply);
    // Some other server's page must not pass for a state, or for a write that was done.
    if (!headers["x-ms-request-id"]) throw strangeReply();
    const content = request.streamResponseStatusCodes?.has(status)
      ? { readableStreamBody: Readable.from([reply.body]) }
      : { bodyAsText: fromUtf8(reply.body) };
    // The SDK exports no constructor for its headers, so the request's are copied and refilled.
    const replied = request.headers.clone();
    for (const name of replied.headerNames()) replied.remove(name);
    for (const [name, value] of Object.entries(headers)) replied.set(name, String(value));
    return { request, status, headers: replied, ...content };
  }

  return async (call, work, bytes = 0) => {
    const sdk = await importOptional("@azure/storage-blob", () => import("@azure/storage-blob"));
    const policy = retrying({ ...context, timeoutMs: settings.timeoutMs }, SERVICE, { server: settings.account });
    return callService({ ...policy, bytes: () => bytes, route: routeOf(settings), renew }, call, async (signal) => {
      const { origin, key, sasToken, tokens } = await findAccess();
      const options: StoragePipelineOptions = {
        httpClient: { sendRequest: (request) => carry(request, signal) },
        retryOptions: { maxTries: 1 },
        // Never contacted. Without it the SDK parses the process's HTTPS_PROXY, and throws on one that has no scheme.
        proxyOptions: { host: "http://localhost", port: 1 },
      };
      try {
        const credential = key ? new sdk.StorageSharedKeyCredential(settings.account, key) : tokens;
        const pipeline = sdk.newPipeline(credential, options);
        const at = (path: string): string => `${origin}/${path}${sasToken ? `?${sasToken}` : ""}`;
        const blob = (name: string): BlockBlobClient =>
          new sdk.BlockBlobClient(at(`${settings.container}/${pathOf(name)}`), pipeline);
        return await work(new sdk.BlobServiceClient(at(""), pipeline), blob);
      } catch (error) {
        // The SDK's own errors hold the request, and so the credentials.
        throw error instanceof TofucryptError ? error : strangeReply();
      }
    });
  };
}
