import type { PluginContext } from "../../core/plugins.ts";
import { routeTo, variablesLike } from "../breaker.ts";
import type { CallPolicy } from "../calls.ts";
import { renewingOnce, sharedSignIn } from "../shared-sign-in.ts";
import { type SignInSettings, signInSettings } from "./settings.ts";
import { signInFailure } from "./sign-in-errors.ts";

/**
 * The headers that sign a request: a bearer token, renewed as needed, and the project to bill if there is one.
 * Call it within `callService`, which limits its time and retries it.
 */
export interface SignIn {
  (): Promise<Record<string, string>>;
  /** For the policy of a call to `place`. */
  policy(service: string, place: string): Pick<CallPolicy, "route" | "renew">;
}

/** Signs in as OpenTofu does. Nothing is read, loaded or contacted before the first call. */
export function googleSignIn(context: PluginContext, block: SignInSettings, scopes: readonly string[]): SignIn {
  const { env } = context;
  const settings = signInSettings(block, env);
  return context.shared(`google sign-in ${JSON.stringify([settings, scopes])}`, () => {
    let client: { getRequestHeaders(): Promise<Headers> } | undefined;

    async function signIn(): ReturnType<SignIn> {
      // A damaged installation must not be reported as bad credentials.
      const { authClient } = await import("./credentials.ts");
      try {
        client ??= await authClient(context, settings, scopes);
        const headers = await client.getRequestHeaders();
        if (env.GOOGLE_CLOUD_QUOTA_PROJECT) headers.set("x-goog-user-project", env.GOOGLE_CLOUD_QUOTA_PROJECT);
        return Object.fromEntries(headers);
      } catch (error) {
        client = undefined;
        throw signInFailure(error);
      }
    }

    const renew = renewingOnce(() => {
      client = undefined;
    });
    const identity = [settings, variablesLike(/^(GOOGLE|GCE|CLOUDSDK)_/, env)];
    // The client keeps its token and knows when to renew it, so every call asks it.
    return Object.assign(
      sharedSignIn(context.timeoutMs, signIn, () => true),
      {
        policy: (service: string, place: string) => ({ route: routeTo(place, service, identity), renew }),
      },
    );
  });
}
