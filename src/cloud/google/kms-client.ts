import { KeyManagementServiceClient } from "@google-cloud/kms/build/src/v1/key_management_service_client.js";
import * as grpc from "@grpc/grpc-js";
import { PassThroughClient } from "google-auth-library";
import type { Environment } from "../../core/plugins.ts";
import { trustedRoots, trusting } from "../trust.ts";
import { grpcRoute } from "./grpc-route.ts";
import { GOOGLE_DOMAIN } from "./settings.ts";

// Two parts of the SDK that it does not document are used here: the client's own file, since the package's index loads
// three more services, and `innerApiCalls`. key-providers/gcp-kms.test.ts fails if an upgrade changes either.

type ClientOptions = ConstructorParameters<typeof KeyManagementServiceClient>[0];

export interface KmsRequest {
  readonly method: "encrypt" | "decrypt";
  readonly message: { readonly name: string };
  readonly headers: Readonly<Record<string, string>>;
  readonly signal: AbortSignal;
}

export interface KmsClient {
  /** One try. It rejects with the SDK's own error. */
  send(request: KmsRequest): Promise<unknown>;
  close(): Promise<void>;
}

/** The SDK over gRPC, like OpenTofu. Each request brings its own token, so the SDK never looks for credentials. */
export function kmsClient(env: Environment, timeoutMs: number): KmsClient {
  const client = new KeyManagementServiceClient({
    ...grpcRoute(`cloudkms.${GOOGLE_DOMAIN}`, env),
    grpc,
    fallback: false,
    universeDomain: GOOGLE_DOMAIN,
    authClient: new PassThroughClient(),
    sslCreds: grpc.credentials.createFromSecureContext(trusting(trustedRoots(env))),
    "grpc.use_local_subchannel_pool": 1,
    // Calls fail at once while the channel waits to reconnect, so it must not wait longer than our retries do.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 500,
  } as ClientOptions);

  return {
    async send({ method, message, headers, signal }) {
      await client.initialize();
      signal.throwIfAborted();
      const routing = { "x-goog-request-params": `name=${encodeURIComponent(message.name)}` };
      const options = { retry: null, timeout: timeoutMs, otherArgs: { headers: { ...headers, ...routing } } };
      // The client's encrypt() and decrypt() cannot be cancelled, and print the data key under GOOGLE_SDK_NODE_LOGGING.
      const running: Promise<unknown[]> & { cancel(): void } = client.innerApiCalls[method]?.(message, options);
      const cancel = (): void => running.cancel();
      signal.addEventListener("abort", cancel);
      const [reply] = await running.finally(() => signal.removeEventListener("abort", cancel));
      return reply;
    },
    close: () => client.close(),
  };
}
