import { configError, hasCode } from "../../core/errors.ts";
import { MAX_CONFIG_BYTES } from "../../core/limits.ts";
import type { PluginContext } from "../../core/plugins.ts";
import { ProgramMissing, runProgram } from "../../core/subprocess.ts";
import { membersOf } from "./pipeline.ts";
import { accessToken, Unusable, type Way } from "./way.ts";

/** Some of these words come from a server, and on Windows `az` is a batch file. */
const PLAIN_WORD = /^\w[\w .:/-]*$/;

/** Not the SDK's credential, which would run `az` with process.env and could not be interrupted. */
export const azureCli: Way = async ({ context, settings, resource, serviceTenant, signal }) => {
  if (!settings.use_cli) return undefined;
  const tenant = settings.tenant_id || serviceTenant;
  // az takes only one of the two, and a subscription implies its tenant.
  const whose = settings.subscription_id ? { subscription: settings.subscription_id } : tenant ? { tenant } : {};
  const flags = Object.entries({ output: "json", resource, ...whose }).flatMap(([name, value]) => {
    if (PLAIN_WORD.test(value)) return [`--${name}`, value];
    throw configError(`the ${name} has characters that cannot be passed to az`, "check tenant_id and subscription_id");
  });

  const { accessToken: token, expires_on } = await account("get-access-token", flags, context, signal);
  if (typeof token !== "string") throw new Unusable("az printed no token");
  return accessToken(token, expires_on);
};

/** The subscription that `az` has selected, if it is there and signed in. */
export async function cliSubscription(context: PluginContext, signal: AbortSignal): Promise<string | undefined> {
  const shown = await account("show", ["--output", "json"], context, signal).catch(() => undefined);
  return typeof shown?.id === "string" ? shown.id : undefined;
}

async function account(
  verb: string,
  flags: string[],
  { folder, env, timeoutMs }: PluginContext,
  signal: AbortSignal,
): Promise<Record<string, unknown>> {
  const command = ["az", "account", verb, ...flags];
  const program = { name: "az", command, folder, env, timeoutMs, maxOutputBytes: MAX_CONFIG_BYTES };
  try {
    return membersOf((await runProgram(program, new Uint8Array(), { signal })).stdout);
  } catch (error) {
    if (!hasCode(error, "service")) throw error;
    if (error instanceof ProgramMissing) throw new Unusable("az is not on the PATH");
    // What az says is searched, and never shown.
    if (/az login/.test(error.details.join())) throw new Unusable("az is not signed in, or its sign-in has expired");
    throw new Unusable("`az account get-access-token` failed; run it by hand to see why");
  }
}
