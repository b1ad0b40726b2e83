import { fromUtf8 } from "../../core/bytes.ts";
import { configError, type TofucryptError } from "../../core/errors.ts";
import { decodeJson, readFields } from "../../core/json.ts";
import type { Environment } from "../../core/plugins.ts";
import { agentFor } from "../agent.ts";
import { readSettingFile } from "../credential-file.ts";
import { serviceError, statusFault } from "../faults.ts";
import { type HttpReply, send } from "../http.ts";
import type { Profile } from "./profiles.ts";
import { type AwsSettings, type Credentials, endpointUrl, flag } from "./settings.ts";
import type { SignIn } from "./sts.ts";

// Credentials that the machine hands out. The SDK's provider for an instance takes its settings from `process.env`
// alone, and the one for a container refuses replies that OpenTofu accepts.

const INSTANCE = "the EC2 metadata service";
const ROLES_PATH = "meta-data/iam/security-credentials/";
/** Away from EC2 nothing answers, and that should not take long to find out. */
const INSTANCE_PATIENCE_MS = 1000;
const CONTAINER = "the container's credentials endpoint";
const CONTAINER_HOSTS = /^(localhost|127(\.\d+){3}|169\.254\.170\.23?|\[::1\]|\[fd00:ec2::23\])$/;
const NO_PROXY = { httpProxy: "", httpsProxy: "" };

/** ECS, and EKS Pod Identity. */
export async function fromContainer({ context, signal }: SignIn): Promise<Credentials> {
  const { AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE: file, AWS_CONTAINER_AUTHORIZATION_TOKEN: given } = context.env;
  const url = containerEndpoint(context.env);
  const token = file ? await readSettingFile(context, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", file) : given;
  const headers: Record<string, string> = token ? { authorization: token } : {};
  const agent = agentFor(context, NO_PROXY);
  const { status, body } = await send({ service: CONTAINER, agent, method: "GET", url, headers, signal });
  const credentials = status === 200 && readCredentials(fromUtf8(body));
  if (credentials) return credentials;
  throw (
    statusFault(CONTAINER, status) ??
    serviceError(`no credentials from ${CONTAINER} (HTTP ${status})`, "check the AWS_CONTAINER_* variables")
  );
}

/** Without TLS, the token goes only to this machine or to the agent of ECS or EKS. */
export function containerEndpoint(env: Environment): URL {
  const { AWS_CONTAINER_CREDENTIALS_RELATIVE_URI: relative, AWS_CONTAINER_CREDENTIALS_FULL_URI: full = "" } = env;
  const address = relative ? `http://169.254.170.2${relative}` : full;
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (url?.protocol === "https:" || (url?.protocol === "http:" && CONTAINER_HOSTS.test(url.hostname))) return url;
  throw configError(
    `unsuitable AWS_CONTAINER_CREDENTIALS_${relative ? "RELATIVE" : "FULL"}_URI`,
    "it must lead to an https:// URL, to this machine, or to the agent of ECS or EKS",
  );
}

/** The last resort, so its failure is that of the whole search. */
export async function fromInstance({ context, settings, profiles, signal }: SignIn): Promise<Credentials> {
  if (settings.metadata.disabled)
    throw noCredentials("is off, by skip_metadata_api_check or AWS_EC2_METADATA_DISABLED");
  const base = instanceEndpoint(settings, profiles.current);
  const agent = agentFor(context, NO_PROXY);

  async function ask(method: string, path: string, headers: Record<string, string>): Promise<string | undefined> {
    signal.throwIfAborted();
    const request = { service: INSTANCE, agent, method, url: new URL(`/latest/${path}`, base), headers };
    const reply: HttpReply | undefined = await send({
      ...request,
      signal: AbortSignal.timeout(INSTANCE_PATIENCE_MS),
    }).catch(() => undefined);
    const fault = reply && statusFault(INSTANCE, reply.status, reply.headers["retry-after"]);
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

/** A process, a container and an instance reply alike, but for the name of the token. */
export function readCredentials(text: string): Credentials | undefined {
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
