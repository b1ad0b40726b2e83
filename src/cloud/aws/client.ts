import type { Call, PluginContext } from "../../core/plugins.ts";
import { callService, retrying, type ServiceCall } from "../calls.ts";
import { PassingFault } from "../faults.ts";
import { sharedSignIn } from "../shared-sign-in.ts";
import { type ClientConfig, type Connection, clientConfig, openConnection } from "./connection.ts";
import { findCredentials } from "./credentials.ts";
import { type Action, awsFault } from "./errors.ts";
import { allowingPrompt, mayPrompt } from "./process.ts";
import type { AwsSettings, Credentials } from "./settings.ts";

const RENEW_BEFORE_MS = 60_000;
/** A hanging sign-in gives up a little before the call that waits for it, so that the message blames the right one. */
const SIGN_IN_SHARE = 0.9;

export interface AwsService<Client> {
  /** As messages name it, such as "AWS KMS". */
  readonly name: string;
  /** As AWS_ENDPOINT_URL_* spells it. */
  readonly id: string;
  /** From the block, through `endpointUrl`. */
  readonly endpoint?: string | undefined;
  /** Whatever else `connect` puts in the client. Clients are shared only where this is equal too. */
  readonly variant?: unknown;
  /** Loads the SDK and makes the client. */
  connect(config: ClientConfig & { readonly credentials: () => Promise<Credentials> }): Promise<Client>;
}

/** Runs `send` within the time limit, again after a passing fault, and words whatever it throws. */
export type AwsRequest<Client> = <T>(
  action: Action,
  call: ServiceCall,
  send: (client: Client, options: { abortSignal: AbortSignal }) => Promise<T>,
) => Promise<T>;

/** Nothing is loaded or contacted before the first request. Equal settings share a client, and a sign-in, for the run. */
export function awsClient<Client>(
  context: PluginContext,
  settings: AwsSettings,
  service: AwsService<Client>,
): AwsRequest<Client> {
  const { name, id, endpoint, variant } = service;
  const { connection, credentials } = context.shared(
    `aws ${JSON.stringify(settings)}`,
    () => newSession(context, settings),
    (session) => session.close(),
  );
  const client = context.shared(`aws ${JSON.stringify([id, endpoint, variant, settings])}`, () =>
    kept(async () => service.connect({ ...clientConfig(await connection(), id, endpoint), credentials })),
  );
  const policy = retrying(context, name, { max: settings.maxRetries, server: endpoint ?? settings.region });
  return async (action, call, send) => {
    if (mayPrompt(await unlessAborted(connection, call))) await signInAhead(credentials, call);
    return callService({ ...policy, bytes: action.bytes }, call, async (abortSignal) => {
      const connected = await client();
      return send(connected, { abortSignal }).catch((error) => Promise.reject(awsFault(name, action, error)));
    });
  };
}

/** The time that a user takes to answer a prompt is not the service's. A passing fault is left to the call's retries. */
async function signInAhead(credentials: Session["credentials"], call: Call): Promise<void> {
  await unlessAborted(credentials, call).catch((error: unknown) => {
    if (!(error instanceof PassingFault)) throw error;
  });
}

/** Only the wait ends, since other calls may want the result. */
function unlessAborted<T>(start: () => Promise<T>, { signal }: Call): Promise<T> {
  signal?.throwIfAborted();
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal?.reason);
    signal?.addEventListener("abort", abort);
    start()
      .then(resolve, reject)
      .finally(() => signal?.removeEventListener("abort", abort));
  });
}

interface Session {
  connection(): Promise<Connection>;
  credentials(): Promise<Credentials>;
  close(): void;
}

/** Several calls may wait for one sign-in, so it heeds the end of the run and not the signal of any of them. */
function newSession(context: PluginContext, settings: AwsSettings): Session {
  const run = new AbortController();
  const connection = kept(() => openConnection(context, settings));
  const policy = { service: "signing in to AWS", timeoutMs: Math.floor(context.timeoutMs * SIGN_IN_SHARE) };
  const credentials = sharedSignIn(
    policy.timeoutMs,
    async () => {
      const opened = await connection();
      return allowingPrompt(opened, policy.timeoutMs, (timeoutMs) =>
        callService({ ...policy, timeoutMs }, run, (signal) => findCredentials({ ...opened, signal })),
      );
    },
    ({ expiration }) => expiration !== undefined && expiration.getTime() - Date.now() < RENEW_BEFORE_MS,
  );
  // The SDK writes on the credentials that it is given.
  return { connection, credentials: async () => ({ ...(await credentials()) }), close: () => run.abort() };
}

/** The result of `make` is kept, and a failure is not. */
function kept<T>(make: () => Promise<T>): () => Promise<T> {
  let made: Promise<T> | undefined;
  return () => {
    made ??= make().catch((error: unknown) => {
      made = undefined;
      throw error;
    });
    return made;
  };
}
