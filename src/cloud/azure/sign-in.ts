import type { AccessToken, TokenCredential } from "@azure/identity";
import { TofucryptError } from "../../core/errors.ts";
import { memo } from "../../core/memo.ts";
import type { PluginContext } from "../../core/plugins.ts";
import { callService } from "../calls.ts";
import { type SharedSignIn, sharedSignIn } from "../shared-sign-in.ts";
import type { SignInSettings } from "./arguments.ts";
import { azureCli } from "./cli.ts";
import { cloudFinder } from "./clouds.ts";
import { azureDevOps, certificate, oidc, secret, workloadIdentity } from "./entra.ts";
import { managedIdentity } from "./managed-identity.ts";
import { type Exchange, exchange } from "./pipeline.ts";
import { type SignIn, Unusable, type Way } from "./way.ts";

/** In OpenTofu's order. */
const WAYS: Readonly<Record<string, Way>> = {
  "client certificate": certificate,
  "client secret": secret,
  "Azure DevOps": azureDevOps,
  OIDC: oidc,
  "managed identity": managedIdentity,
  "workload identity": workloadIdentity,
  "Azure CLI": azureCli,
};
const RENEW_BEFORE_MS = 2 * 60_000;

export type AzureCredential = TokenCredential & Pick<SharedSignIn<unknown>, "forget">;

/**
 * The run's credential for these settings, for any of Azure's SDKs. It contacts and loads nothing until it is asked
 * for a token. It keeps tokens but no failures, and leaves a PassingFault to its caller's retries.
 */
export function azureCredential(context: PluginContext, settings: SignInSettings): AzureCredential {
  const findCloud = cloudFinder(settings);
  // Callers share a sign-in, so the end of the run stops it, and not one caller's signal.
  const { signal: runEnded } = context.shared(
    "azure sign-ins",
    () => new AbortController(),
    (controller) => controller.abort(),
  );
  const tokens = context.shared(
    `azure tokens ${JSON.stringify(settings)}`,
    () => new Map<string, SharedSignIn<AccessToken>>(),
  );

  const signIn = (resource: string, serviceTenant: string | undefined): Promise<AccessToken> =>
    callService(
      { service: "signing in to Azure", timeoutMs: context.timeoutMs },
      { signal: runEnded },
      async (signal) => {
        const through: Exchange = (request) => exchange(context, { ...request, signal });
        return firstWay({
          context,
          settings,
          cloud: await findCloud(through),
          resource,
          serviceTenant,
          through,
          signal,
        });
      },
    );

  return {
    async getToken(scopes, { tenantId } = {}) {
      const resource = String(scopes).replace(/\/\.default$/, "");
      const token = memo(tokens, `${tenantId} ${resource}`, () =>
        sharedSignIn(
          context.timeoutMs,
          () => signIn(resource, tenantId),
          ({ expiresOnTimestamp }) => expiresOnTimestamp < Date.now() + RENEW_BEFORE_MS,
        ),
      );
      return token();
    },
    forget(began) {
      for (const token of tokens.values()) token.forget(began);
    },
  };
}

async function firstWay(signIn: SignIn): Promise<AccessToken> {
  const details: string[] = [];
  for (const [name, way] of Object.entries(WAYS)) {
    try {
      const token = await way(signIn);
      if (token) return token;
    } catch (error) {
      if (!(error instanceof Unusable)) throw error;
      details.push(`${name}: ${error.message}`);
    }
  }
  throw new TofucryptError("service", "no credentials for Azure", {
    details,
    hint: "run `az login`, set ARM_TENANT_ID, ARM_CLIENT_ID and ARM_CLIENT_SECRET, or set use_oidc or use_msi in the block",
  });
}
