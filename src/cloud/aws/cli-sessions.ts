import { configError } from "../../core/errors.ts";
import { commandLine } from "../../core/printable.ts";
import { withTemporaryFile } from "../../core/temporary-file.ts";
import { atMost } from "../../core/turns.ts";
import { serviceError } from "../faults.ts";
import { clientConfig } from "./connection.ts";
import type { Profile } from "./profiles.ts";
import type { Credentials } from "./settings.ts";
import type { SignIn } from "./sts.ts";

// The sessions that `aws sso login` and `aws login` leave in the AWS CLI's caches. The SDK reads and renews them.

interface SdkProfile {
  readonly profile: string;
  readonly filepath: string;
  readonly configFilepath: string;
  readonly ignoreCache: true;
}

/** Renewing a login uses up its refresh token, so the next one must see the cache that this one wrote. */
const inTurn = atMost(1);

export async function fromSso(
  { profiles, requestHandler }: SignIn,
  name: string,
  profile: Profile,
): Promise<Credentials> {
  const { fromSSO } = await import("@aws-sdk/credential-provider-sso");
  const { sso_session: ssoSession, sso_account_id: ssoAccountId, sso_role_name: ssoRoleName } = profile;
  const portal = ssoSession ? profiles.sections.get(`sso-session ${ssoSession}`) : profile;
  const { sso_start_url: ssoStartUrl, sso_region: ssoRegion } = portal ?? {};
  if (!ssoAccountId || !ssoRoleName || !ssoStartUrl || !ssoRegion) {
    throw configError(
      `the AWS profile ${name} lacks some of its SSO settings`,
      "it needs sso_account_id and sso_role_name, and sso_start_url and sso_region in itself or its [sso-session]",
    );
  }
  const clientConfig = { requestHandler, defaultsMode: "standard" as const };
  const settings = { ssoSession, ssoAccountId, ssoRoleName, ssoStartUrl, ssoRegion, clientConfig };
  // The dot is the SDK's own spelling of the heading, and the only one in which the name may have a space.
  const session = [`[sso-session.${ssoSession}]`, `sso_start_url = ${ssoStartUrl}`, `sso_region = ${ssoRegion}`];
  return withSdkProfile([`sso_session = ${ssoSession}`, ...session], (file) =>
    fromSSO({ ...file, ...settings })().catch(signedOut("IAM Identity Center", name, "sso", "login")),
  );
}

export async function fromLogin(signIn: SignIn, name: string, profile: Profile): Promise<Credentials> {
  const { fromLoginCredentials } = await import("@aws-sdk/credential-provider-login");
  const config = { ...clientConfig(signIn, "SIGNIN"), region: profile.region || signIn.settings.region };
  return withSdkProfile([`login_session = ${profile.login_session}`], (file) =>
    inTurn(() => fromLoginCredentials({ ...file, clientConfig: config })()).catch(
      signedOut("the AWS login session", name, "login"),
    ),
  );
}

/** The SDK takes a session's name only from a file, and would misread the user's. So it gets a file of ours. */
function withSdkProfile<T>(lines: string[], use: (file: SdkProfile) => Promise<T>): Promise<T> {
  return withTemporaryFile(["[default]", ...lines].join("\n"), (path) =>
    use({ profile: "default", filepath: path, configFilepath: path, ignoreCache: true }),
  );
}

function signedOut(source: string, profile: string, ...command: string[]): () => never {
  return () => {
    const hint = `run \`${commandLine("aws", ...command, "--profile", profile)}\`; if that is done, check the network`;
    throw serviceError(`no credentials from ${source} for the profile ${profile}`, hint);
  };
}
