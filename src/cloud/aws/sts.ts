import type { AssumeRoleRequest, AssumeRoleResponse, STS } from "@aws-sdk/client-sts";
import { parseDuration } from "../../core/duration.ts";
import { configError, type TofucryptError } from "../../core/errors.ts";
import { readSettingFile } from "../credential-file.ts";
import { serviceError } from "../faults.ts";
import type { Role, WebIdentity } from "./arguments.ts";
import { type Connection, clientConfig } from "./connection.ts";
import { type Action, awsFault } from "./errors.ts";
import type { Credentials } from "./settings.ts";

/** One attempt to sign in. */
export interface SignIn extends Connection {
  readonly signal: AbortSignal;
}

export async function assumeRole(signIn: SignIn, source: Credentials, role: Role): Promise<Credentials> {
  const tags = Object.entries(role.tags ?? {}).map(([Key, Value]) => ({ Key, Value }));
  const request = {
    ...sessionOf(role),
    ExternalId: role.external_id || undefined,
    Tags: unlessEmpty(tags),
    TransitiveTagKeys: unlessEmpty(role.transitive_tag_keys),
  };
  const permission = tags.length > 0 ? "sts:AssumeRole and sts:TagSession" : "sts:AssumeRole";
  const action = { permission, resource: `the role ${role.role_arn}` };
  return issued(await ask(signIn, source, action, (sts) => sts.assumeRole(request, { abortSignal: signIn.signal })));
}

/** The file is read each time, since its token is renewed while we run. */
export async function assumeWebIdentity(signIn: SignIn, role: WebIdentity): Promise<Credentials> {
  const token =
    role.web_identity_token ||
    (await readSettingFile(signIn.context, "web_identity_token_file", role.web_identity_token_file ?? ""));
  const request = { ...sessionOf(role), WebIdentityToken: token };
  const action: Action = {
    permission: "sts:AssumeRoleWithWebIdentity",
    resource: `the role ${role.role_arn}`,
    explain: (name) =>
      /^(InvalidIdentityToken|IDPRejectedClaim|ExpiredToken)/.test(name)
        ? serviceError(`AWS STS refused the web identity token (${name})`, "check its issuer, audience and expiry")
        : undefined,
  };
  const options = { abortSignal: signIn.signal };
  return issued(await ask(signIn, undefined, action, (sts) => sts.assumeRoleWithWebIdentity(request, options)));
}

/** Asks whose credentials these are, but only if the settings care. */
export async function checkAccount(signIn: SignIn, credentials: Credentials): Promise<void> {
  const { allowed, forbidden } = signIn.settings.accounts;
  if (allowed.length === 0 && forbidden.length === 0) return;
  const action = { permission: "sts:GetCallerIdentity", resource: "the account" };
  const options = { abortSignal: signIn.signal };
  const { Account: account } = await ask(signIn, credentials, action, (sts) => sts.getCallerIdentity({}, options));
  if (!account) throw incomplete("account");
  if (allowed.length > 0 ? allowed.includes(account) : !forbidden.includes(account)) return;
  const rule = allowed.length > 0 ? "not among allowed_account_ids" : "among forbidden_account_ids";
  throw configError(`the AWS account ${account} is ${rule}`, "sign in to another account");
}

async function ask<T>(
  signIn: SignIn,
  credentials: Credentials | undefined,
  action: Action,
  send: (sts: STS) => Promise<T>,
): Promise<T> {
  const { STS } = await import("@aws-sdk/client-sts");
  const { region, endpoint } = signIn.settings.sts;
  const sts = new STS({
    ...clientConfig(signIn, "STS", endpoint),
    region,
    credentials: credentials && { ...credentials },
    useGlobalEndpoint: false,
  });
  return send(sts).catch((error) => Promise.reject(awsFault("AWS STS", action, error)));
}

function sessionOf(role: Role | WebIdentity): AssumeRoleRequest {
  const duration = parseDuration(role.duration ?? "");
  return {
    RoleArn: role.role_arn,
    RoleSessionName: role.session_name || `tofucrypt-${Date.now()}`,
    DurationSeconds: duration && Math.floor(duration / 1000),
    Policy: role.policy?.trim() || undefined,
    PolicyArns: unlessEmpty(role.policy_arns)?.map((arn) => ({ arn })),
  };
}

function unlessEmpty<T>(list: T[] | undefined): T[] | undefined {
  return list?.length ? list : undefined;
}

function issued({ Credentials: given }: Pick<AssumeRoleResponse, "Credentials">): Credentials {
  if (!given?.AccessKeyId || !given.SecretAccessKey) throw incomplete("credentials");
  return {
    accessKeyId: given.AccessKeyId,
    secretAccessKey: given.SecretAccessKey,
    sessionToken: given.SessionToken,
    expiration: given.Expiration,
  };
}

function incomplete(missing: string): TofucryptError {
  return serviceError(`the reply of AWS STS holds no ${missing}`, "check the endpoint for STS");
}
