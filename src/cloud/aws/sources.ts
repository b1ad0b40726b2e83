import { exec } from "node:child_process";
import { promisify } from "node:util";
import { fromUtf8 } from "../../core/bytes.ts";
import type { TofucryptError } from "../../core/errors.ts";
import { decodeJson, readFields } from "../../core/json.ts";
import { agentFor } from "../agent.ts";
import { PassingFault, serviceError, statusFault } from "../faults.ts";
import { type HttpReply, send } from "../http.ts";
import type { Profile } from "./profiles.ts";
import { type AwsSettings, type Credentials, endpointUrl, flag } from "./settings.ts";
import type { SignIn } from "./sts.ts";

// Credentials that something else hands out. The SDK's providers serve where they can be told what to use;
// those for a process and for an instance take their settings from `process.env` alone.

const INSTANCE = "the EC2 metadata service";
const ROLES_PATH = "meta-data/iam/security-credentials/";
/** Away from EC2 nothing answers, and that should not take long to find out. */
const INSTANCE_PATIENCE_MS = 1000;
const CONTAINER_PATIENCE_MS = 5000;

export async function fromProcess({ context, signal }: SignIn, name: string, command: string): Promise<Credentials> {
  const running = promisify(exec)(command, { cwd: context.folder, env: context.env, signal, killSignal: "SIGKILL" });
  running.child.stdin?.end();
  const credentials = await running.then(
    ({ stdout }) => readCredentials(stdout),
    () => undefined,
  );
  if (credentials) return credentials;
  throw serviceError(`no credentials from the credential_process of the profile ${name}`, "run it by hand to see why");
}

export async function fromSso({ profiles, agent }: SignIn, name: string): Promise<Credentials> {
  const { fromSSO } = await import("@aws-sdk/credential-provider-sso");
  const file = profiles.origins.get(name);
  const clientConfig = { requestHandler: { httpAgent: agent, httpsAgent: agent }, defaultsMode: "standard" as const };
  return fromSSO({ profile: name, configFilepath: file, filepath: file, ignoreCache: true, clientConfig })().catch(
    () => {
      const hint = `run \`aws sso login --profile ${name}\`; if that is done, check the network`;
      throw serviceError(`no credentials from IAM Identity Center for the profile ${name}`, hint);
    },
  );
}

/** ECS, and EKS Pod Identity. */
export async function fromContainer({ context: { env } }: SignIn): Promise<Credentials> {
  const { fromHttp } = await import("@aws-sdk/credential-provider-http");
  const relative = env.AWS_CONTAINER_CREDENTIALS_RELATIVE_URI ?? "";
  const tokenFile = env.AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE ?? "";
  try {
    // Only one of each pair is passed, since the SDK prints a warning about both.
    return await fromHttp({
      awsContainerCredentialsRelativeUri: relative,
      awsContainerCredentialsFullUri: relative ? "" : (env.AWS_CONTAINER_CREDENTIALS_FULL_URI ?? ""),
      awsContainerAuthorizationTokenFile: tokenFile,
      awsContainerAuthorizationToken: tokenFile ? "" : (env.AWS_CONTAINER_AUTHORIZATION_TOKEN ?? ""),
      maxRetries: 0,
      timeout: CONTAINER_PATIENCE_MS,
    })();
  } catch {
    throw new PassingFault("no credentials from the container's endpoint", "check the AWS_CONTAINER_* variables");
  }
}

/** The last resort, so its failure is that of the whole search. */
export async function fromInstance({ context, settings, profiles, signal }: SignIn): Promise<Credentials> {
  if (settings.metadata.disabled)
    throw noCredentials("is off, by skip_metadata_api_check or AWS_EC2_METADATA_DISABLED");
  const base = instanceEndpoint(settings, profiles.current);
  const agent = agentFor(context, { httpProxy: "", httpsProxy: "" });

  async function ask(method: string, path: string, headers: Record<string, string>): Promise<string | undefined> {
    signal.throwIfAborted();
    const request = { service: INSTANCE, agent, method, url: new URL(`/latest/${path}`, base), headers };
    const reply: HttpReply | undefined = await send({
      ...request,
      signal: AbortSignal.timeout(INSTANCE_PATIENCE_MS),
    }).catch(() => undefined);
    const fault = reply && statusFault(INSTANCE, reply.status);
    if (fault) throw fault;
    return reply?.status === 200 ? fromUtf8(reply.body).trim() : undefined;
  }

  const token = await ask("PUT", "api/token", { "x-aws-ec2-metadata-token-ttl-seconds": "300" });
  const needsToken = flag(context.env.AWS_EC2_METADATA_V1_DISABLED || profiles.current.ec2_metadata_v1_disabled);
  const headers: Record<string, string> = token ? { "x-aws-ec2-metadata-token": token } : {};
  const role = (token || !needsToken) && (await ask("GET", ROLES_PATH, headers))?.split("\n")[0];
  const credentials = role && readCredentials((await ask("GET", ROLES_PATH + role, headers)) ?? "");
  if (!credentials) throw noCredentials("gave none");
  return credentials;
}

export function instanceEndpoint({ metadata }: AwsSettings, profile: Profile): string {
  const mode = metadata.mode || profile.ec2_metadata_service_endpoint_mode;
  return (
    metadata.endpoint ??
    endpointUrl("the profile's ec2_metadata_service_endpoint", profile.ec2_metadata_service_endpoint) ??
    (mode?.toLowerCase() === "ipv6" ? "http://[fd00:ec2::254]" : "http://169.254.169.254")
  );
}

function noCredentials(instance: string): TofucryptError {
  return serviceError(
    `no credentials for AWS in the block, the environment or the profile, and ${INSTANCE} ${instance}`,
    "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
  );
}

/** A process and an instance reply alike, but for the name of the token. */
function readCredentials(text: string): Credentials | undefined {
  const { accesskeyid, secretaccesskey, sessiontoken, token, expiration } =
    readFields(decodeJson(text), {
      accesskeyid: "string",
      secretaccesskey: "string",
      sessiontoken: "string",
      token: "string",
      expiration: "string",
    }) ?? {};
  if (!accesskeyid || !secretaccesskey) return undefined;
  return {
    accessKeyId: accesskeyid,
    secretAccessKey: secretaccesskey,
    sessionToken: sessiontoken || token,
    expiration: expiration ? new Date(expiration) : undefined,
  };
}
