import { once } from "../../core/memo.ts";
import type { PluginContext } from "../../core/plugins.ts";
import type { Route } from "../../core/store.ts";
import { routeTo, variablesLike } from "../breaker.ts";
import { callService, retrying, type ServiceCall } from "../calls.ts";
import { sharedSignIn } from "../shared-sign-in.ts";
import { type ClientConfig, type Connection, clientConfig, openConnection } from "./connection.ts";
import { findCredentials } from "./credentials.ts";
import { type Action, awsFault } from "./errors.ts";
import { allowingPrompt, mayPrompt } from "./process.ts";
import { readProfiles } from "./profiles.ts";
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
  const { connection, credentials, renew } = context.shared(
    `aws ${JSON.stringify(settings)}`,
    () => newSession(context, settings),
    (session) => session.close(),
  );
  const client = context.shared(`aws ${JSON.stringify([id, endpoint, variant, settings])}`, () =>
    kept(async () => service.connect({ ...clientConfig(await connection(), id, endpoint), credentials })),
  );
  const policy = retrying(context, name, { max: settings.maxRetries, server: endpoint ?? settings.region });
  const caller = once(() => awsRoute(context, settings, id, endpoint).caller);
  const signInFirst = async (): Promise<unknown> => mayPrompt(await connection()) && credentials();
  return (action, call, send) => {
    const route = { caller: caller(), place: action.place ?? action.resource };
    return callService({ ...policy, bytes: action.bytes, route, signInFirst, renew }, call, async (abortSignal) => {
      const connected = await client();
      return send(connected, { abortSignal }).catch((error) => Promise.reject(awsFault(name, action, error)));
    });
  };
}

export function awsRoute(
  { env }: PluginContext,
  settings: AwsSettings,
  id: string,
  endpoint?: string,
  place = "",
): Route {
  return routeTo(place, id, endpoint, settings, variablesLike(/^AWS_/, env));
}

interface Session {
  connection(): Promise<Connection>;
  credentials(): Promise<Credentials>;
  renew(began: number): void;
  close(): void;
}

/** Several calls may wait for one sign-in, so it heeds the end of the run and not the signal of any of them. */
function newSession(context: PluginContext, settings: AwsSettings): Session {
  const run = new AbortController();
  const connection = kept(() => openConnection(context, settings));
  const policy = { service: "signing in to AWS", timeoutMs: Math.floor(context.timeoutMs * SIGN_IN_SHARE) };
  let hasSignedIn = false;
  const current = sharedSignIn(
    policy.timeoutMs,
    async () => {
      // Another program may have put new keys in the shared files since.
      const opened = {
        ...(await connection()),
        ...(hasSignedIn && { profiles: await readProfiles(settings, context) }),
      };
      hasSignedIn = true;
      return allowingPrompt(opened, policy.timeoutMs, (timeoutMs) =>
        callService({ ...policy, timeoutMs }, run, (signal) => findCredentials({ ...opened, signal })),
      );
    },
    ({ expiration }) => expiration !== undefined && expiration.getTime() - Date.now() < RENEW_BEFORE_MS,
  );
  // The SDK writes on the credentials that it is given. Without `memoized` it would keep them after we have renewed them.
  const credentials = Object.assign(async () => ({ ...(await current()) }), { memoized: true });
  return { connection, credentials, renew: current.forget, close: () => run.abort() };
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
