import { userInfo } from "node:os";
import { resolve } from "node:path";
import { parseDuration } from "../../core/duration.ts";
import { configError } from "../../core/errors.ts";
import type { PluginContext } from "../../core/plugins.ts";
import type { NetworkSettings } from "../agent.ts";
import { settingPath } from "../credential-file.ts";
import type { AwsValues, Role, WebIdentity } from "./arguments.ts";

type Place = Pick<PluginContext, "folder" | "env">;

const MINUTE_MS = 60_000;

export interface Credentials {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string | undefined;
  readonly expiration?: Date | undefined;
}

/** A block's arguments, checked and completed from the environment. Paths are absolute, so equal settings can share. */
export interface AwsSettings {
  readonly region: string;
  readonly keys: Credentials | undefined;
  /** Only the argument, which beats keys in the environment. AWS_PROFILE does not. */
  readonly profile: string | undefined;
  /** Keys in the environment beat even the argument `profile`. */
  readonly legacyWorkflow: boolean;
  readonly configFiles: readonly string[];
  readonly credentialsFiles: readonly string[];
  readonly role: Role | undefined;
  readonly webIdentity: WebIdentity | undefined;
  readonly sts: { readonly region: string; readonly endpoint: string | undefined };
  readonly accounts: { readonly allowed: readonly string[]; readonly forbidden: readonly string[] };
  readonly metadata: { readonly disabled: boolean; readonly endpoint?: string; readonly mode?: string };
  /** After the first try. Undefined where the block does not say. */
  readonly maxRetries: number | undefined;
  readonly retryMode: string | undefined;
  readonly fips: boolean | undefined;
  readonly dualStack: boolean | undefined;
  readonly caBundle: string | undefined;
  readonly network: NetworkSettings;
}

/** Throws "config". It reads no file and contacts nothing. */
export function awsSettings(values: AwsValues, place: Place): AwsSettings {
  const { env } = place;
  const region = values.region || env.AWS_REGION || env.AWS_DEFAULT_REGION;
  if (!region) throw configError("no region is set", "set region, AWS_REGION or AWS_DEFAULT_REGION");
  const { allowed_account_ids: allowed = [], forbidden_account_ids: forbidden = [] } = values;
  if (allowed.length > 0 && forbidden.length > 0) {
    throw configError("allowed_account_ids and forbidden_account_ids are both set", "keep one of them");
  }
  // Despite its name, OpenTofu counts the first try among max_retries.
  const maxRetries = values.max_retries ? values.max_retries - 1 : undefined;
  if (maxRetries !== undefined && maxRetries < 0)
    throw configError("max_retries is negative", "use 1 to try only once");
  const retryMode = values.retry_mode || env.AWS_RETRY_MODE || undefined;
  if (retryMode && !["standard", "adaptive"].includes(retryMode)) {
    throw configError("unsuitable retry_mode or AWS_RETRY_MODE", 'use "standard" or "adaptive"');
  }
  const files = (name: string, listed: string[] | undefined, variable: string | undefined): string[] => {
    if (listed?.length) return listed.map((path) => awsPath(place, path));
    return [variable ? awsPath(place, variable) : resolve(place.folder, awsHome(place), ".aws", name)];
  };
  const caBundle = values.custom_ca_bundle || env.AWS_CA_BUNDLE;

  return {
    region: checkRegion("region", region),
    keys: staticKeys(values),
    profile: values.profile || undefined,
    legacyWorkflow: values.use_legacy_workflow ?? false,
    configFiles: files("config", values.shared_config_files, env.AWS_SHARED_CONFIG_FILE || env.AWS_CONFIG_FILE),
    credentialsFiles: files("credentials", values.shared_credentials_files, env.AWS_SHARED_CREDENTIALS_FILE),
    role: values.assume_role && checkRole("assume_role", values.assume_role),
    webIdentity: webIdentity(values, place),
    sts: {
      region: checkRegion("sts_region", values.sts_region || region),
      endpoint: endpointUrl("endpoints.sts or AWS_ENDPOINT_URL_STS", values.endpoints?.sts || env.AWS_ENDPOINT_URL_STS),
    },
    accounts: { allowed, forbidden },
    metadata: metadata(values, place),
    maxRetries,
    retryMode,
    fips: values.use_fips_endpoint || flag(env.AWS_USE_FIPS_ENDPOINT),
    dualStack: values.use_dualstack_endpoint || flag(env.AWS_USE_DUALSTACK_ENDPOINT),
    caBundle: caBundle ? awsPath(place, caBundle) : undefined,
    network: {
      httpProxy: values.http_proxy,
      httpsProxy: values.https_proxy,
      noProxy: values.no_proxy,
      insecure: values.insecure,
    },
  };
}

/** A switch in the environment or a profile. Undefined when it is not set. */
export function flag(text: string | undefined): boolean | undefined {
  return text ? text.toLowerCase() === "true" : undefined;
}

/** A bare host name means https. */
export function endpointUrl(setting: string, text: string | undefined): string | undefined {
  if (!text) return undefined;
  const url = text.includes("://") ? text : `https://${text}`;
  if (/^https?:\/\//.test(url) && URL.canParse(url)) return url;
  throw configError(`${setting} is not an http:// or https:// URL`, "correct the address");
}

/** The folder that holds `.aws`. On Windows, HOME counts only for a `~` that the user wrote. */
export function awsHome({ env }: Pick<Place, "env">, platform = process.platform): string {
  try {
    return (platform === "win32" ? env.USERPROFILE : env.HOME) || userInfo().homedir;
  } catch {
    // A container may run as a user that the system does not know.
    return "";
  }
}

/** OpenTofu expands `$NAME` and `${NAME}` in these paths, as well as `~`. */
function awsPath(place: Place, path: string): string {
  const variable = (_: string, braced?: string, bare?: string): string => place.env[braced ?? bare ?? ""] ?? "";
  return settingPath(place, path.replace(/\$(?:\{(\w+)\}|(\w+))/g, variable));
}

/** The region becomes part of a host name. */
function checkRegion(setting: string, region: string): string {
  if (/^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/i.test(region)) return region;
  throw configError(`${setting} is not the name of a region`, "write it like eu-west-1");
}

function staticKeys({ access_key, secret_key, token }: AwsValues): Credentials | undefined {
  if (access_key && secret_key) {
    return { accessKeyId: access_key, secretAccessKey: secret_key, sessionToken: token || undefined };
  }
  if (!access_key && !secret_key && !token) return undefined;
  throw configError("static credentials need both access_key and secret_key", "set both, or neither and no token");
}

function checkRole<R extends Role | WebIdentity>(setting: string, role: R): R {
  if (!role.role_arn) throw configError(`${setting} has no role_arn`, "name the role to assume");
  const duration = role.duration ? (parseDuration(role.duration) ?? 0) : undefined;
  if (duration !== undefined && (duration < 15 * MINUTE_MS || duration > 720 * MINUTE_MS)) {
    throw configError(`unsuitable duration in ${setting}`, 'use "15m" to "12h"');
  }
  if (role.policy_arns?.some((arn) => !/^arn:([^:]*:){4}policy\//.test(arn))) {
    throw configError(`unsuitable policy_arns in ${setting}`, "write each like arn:aws:iam::123456789012:policy/name");
  }
  return role;
}

function webIdentity({ assume_role_with_web_identity: given }: AwsValues, place: Place): WebIdentity | undefined {
  if (!given) return undefined;
  const { env } = place;
  const token = given.web_identity_token || env.AWS_WEB_IDENTITY_TOKEN;
  const file = given.web_identity_token_file || env.AWS_WEB_IDENTITY_TOKEN_FILE;
  if ((given.web_identity_token && given.web_identity_token_file) || (!token && !file)) {
    throw configError(
      "assume_role_with_web_identity needs one of web_identity_token and web_identity_token_file",
      "set exactly one, or AWS_WEB_IDENTITY_TOKEN_FILE",
    );
  }
  return checkRole("assume_role_with_web_identity", {
    ...given,
    role_arn: given.role_arn || env.AWS_ROLE_ARN || "",
    session_name: given.session_name || env.AWS_ROLE_SESSION_NAME,
    web_identity_token: token,
    web_identity_token_file: file && awsPath(place, file),
  });
}

function metadata(values: AwsValues, { env }: Place): AwsSettings["metadata"] {
  const mode = values.ec2_metadata_service_endpoint_mode || env.AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE;
  if (mode && !/^ipv[46]$/i.test(mode)) {
    throw configError("unsuitable ec2_metadata_service_endpoint_mode", 'use "IPv4" or "IPv6"');
  }
  const address = values.ec2_metadata_service_endpoint || env.AWS_EC2_METADATA_SERVICE_ENDPOINT || env.AWS_METADATA_URL;
  return {
    // As the s3 backend has it. OpenTofu's key provider reads this argument the wrong way round.
    disabled: values.skip_metadata_api_check ?? flag(env.AWS_EC2_METADATA_DISABLED) ?? false,
    endpoint: endpointUrl("ec2_metadata_service_endpoint", address),
    mode,
  };
}
