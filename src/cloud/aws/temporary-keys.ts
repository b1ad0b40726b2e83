import { existsSync } from "node:fs";
import type { Call, Environment, PluginContext } from "../../core/plugins.ts";
import { callService, retrying } from "../calls.ts";
import { openConnection } from "./connection.ts";
import { findCredentials } from "./credentials.ts";
import { allowingPrompt } from "./process.ts";
import { awsSettings } from "./settings.ts";

export interface RoleToAssume {
  readonly arn: string;
  readonly sessionName: string;
  /** Zero for the service's default. */
  readonly seconds: number;
  /** A web identity token or its file, or empty. */
  readonly token: string;
  /** For STS, where the environment names none. */
  readonly region: string | undefined;
}

/** The environment variables with which a program acts as the role. Each role is assumed once per run. */
export function temporaryKeys(context: PluginContext, role: RoleToAssume, call: Call): Promise<Environment> {
  return context.shared(`aws role ${JSON.stringify(role)}`, async () => {
    const { env } = context;
    const { arn: role_arn, sessionName: session_name, seconds, token } = role;
    const session = { role_arn, session_name, duration: seconds ? `${seconds}s` : undefined };
    const identity = existsSync(token) ? { web_identity_token_file: token } : { web_identity_token: token };
    const region = env.AWS_REGION || env.AWS_DEFAULT_REGION || role.region || "us-east-1";
    const how = token ? { assume_role_with_web_identity: { ...session, ...identity } } : { assume_role: session };
    const settings = awsSettings({ region, ...how }, context);
    const connection = await openConnection(context, settings);
    const policy = retrying(context, "signing in to AWS", { max: settings.maxRetries });
    const keys = await allowingPrompt(connection, context.timeoutMs, (timeoutMs) =>
      callService({ ...policy, timeoutMs }, call, (signal) => findCredentials({ ...connection, signal })),
    );
    return {
      AWS_ACCESS_KEY_ID: keys.accessKeyId,
      AWS_SECRET_ACCESS_KEY: keys.secretAccessKey,
      AWS_SESSION_TOKEN: keys.sessionToken,
    };
  });
}
