import { configError } from "../../core/errors.ts";
import type { Environment } from "../../core/plugins.ts";
import { fromLogin, fromSso } from "./cli-sessions.ts";
import { fromProcess } from "./process.ts";
import { type Profile, profileNamed } from "./profiles.ts";
import type { Credentials } from "./settings.ts";
import { fromContainer, fromInstance } from "./sources.ts";
import { assumeRole, assumeWebIdentity, checkAccount, type SignIn } from "./sts.ts";

// The order is that of OpenTofu and the Go SDK. The JavaScript SDK's own chain has another (there, AWS_PROFILE beats
// keys in the environment), and so would act as someone else.

export async function findCredentials(signIn: SignIn): Promise<Credentials> {
  const { role } = signIn.settings;
  const source = await sourceCredentials(signIn);
  const credentials = role ? await assumeRole(signIn, source, role) : source;
  await checkAccount(signIn, credentials);
  return credentials;
}

async function sourceCredentials(signIn: SignIn): Promise<Credentials> {
  const { settings, profiles, context } = signIn;
  if (settings.keys) return settings.keys;
  if (settings.webIdentity) return assumeWebIdentity(signIn, settings.webIdentity);
  if (!settings.profile || (settings.legacyWorkflow && environmentKeys(context.env))) {
    const keys = environmentKeys(context.env);
    if (keys) return keys;
    const {
      AWS_WEB_IDENTITY_TOKEN_FILE: file,
      AWS_ROLE_ARN: role_arn,
      AWS_ROLE_SESSION_NAME: session_name,
    } = context.env;
    if (file && !role_arn) throw configError("AWS_WEB_IDENTITY_TOKEN_FILE is set without AWS_ROLE_ARN", "set both");
    if (file && role_arn) return assumeWebIdentity(signIn, { role_arn, session_name, web_identity_token_file: file });
  }
  return fromProfile(signIn, profiles.name, profiles.current, []);
}

/** `visited` holds the profiles that led here through source_profile. */
async function fromProfile(signIn: SignIn, name: string, profile: Profile, visited: string[]): Promise<Credentials> {
  const { role_arn, role_session_name: session_name, web_identity_token_file, source_profile, external_id } = profile;
  const keys = keysOf(profile.aws_access_key_id, profile.aws_secret_access_key, profile.aws_session_token);
  const refuse = (problem: string, hint: string): Error => configError(`the AWS profile ${name} ${problem}`, hint);

  if (!keys && (profile.aws_access_key_id || profile.aws_secret_access_key)) {
    throw refuse("has only one of aws_access_key_id and aws_secret_access_key", "set both, in the same file");
  }
  if (visited.includes(name)) {
    if (keys) return keys;
    throw refuse("is its own source_profile, and has no keys", "break the loop");
  }
  if (!role_arn && (source_profile || profile.credential_source || web_identity_token_file)) {
    throw refuse("names a source for a role, but no role_arn", "add role_arn");
  }
  if (role_arn && profile.mfa_serial) {
    const hint = "have the AWS CLI sign in: `aws configure export-credentials --format env`";
    throw refuse("has mfa_serial, which OpenTofu refuses too", hint);
  }

  let source: Credentials;
  if (source_profile && !(keys && visited.length > 0)) {
    const next = profileNamed(signIn.profiles.sections, source_profile);
    source = await fromProfile(signIn, source_profile, next, [...visited, name]);
  } else if (keys) source = keys;
  else if (profile.credential_source) source = await namedSource(signIn, profile.credential_source);
  else if (role_arn && web_identity_token_file) {
    return assumeWebIdentity(signIn, { role_arn, session_name, web_identity_token_file });
  } else if (profile.sso_session || profile.sso_start_url) source = await fromSso(signIn, name, profile);
  else if (profile.login_session) source = await fromLogin(signIn, name, profile);
  else if (profile.credential_process) source = await fromProcess(signIn, name, profile.credential_process);
  else if (visited.length > 0) throw refuse("is a source_profile, but has no credentials", "give it some");
  else source = await (inContainer(signIn.context.env) ? fromContainer(signIn) : fromInstance(signIn));

  const duration = profile.duration_seconds && `${profile.duration_seconds}s`;
  return role_arn ? assumeRole(signIn, source, { role_arn, session_name, external_id, duration }) : source;
}

async function namedSource(signIn: SignIn, source: string): Promise<Credentials> {
  const { env } = signIn.context;
  if (source === "Ec2InstanceMetadata") return fromInstance(signIn);
  if (source === "EcsContainer" && inContainer(env)) return fromContainer(signIn);
  const keys = source === "Environment" && environmentKeys(env);
  if (keys) return keys;
  throw configError(
    "no credentials from the AWS profile's credential_source",
    "it must be Environment, EcsContainer or Ec2InstanceMetadata, with the variables that it needs",
  );
}

function inContainer(env: Environment): boolean {
  return Boolean(env.AWS_CONTAINER_CREDENTIALS_RELATIVE_URI || env.AWS_CONTAINER_CREDENTIALS_FULL_URI);
}

function environmentKeys(env: Environment): Credentials | undefined {
  const id = env.AWS_ACCESS_KEY_ID || env.AWS_ACCESS_KEY;
  return keysOf(id, env.AWS_SECRET_ACCESS_KEY || env.AWS_SECRET_KEY, env.AWS_SESSION_TOKEN);
}

function keysOf(accessKeyId?: string, secretAccessKey?: string, token?: string): Credentials | undefined {
  return accessKeyId && secretAccessKey
    ? { accessKeyId, secretAccessKey, sessionToken: token || undefined }
    : undefined;
}
