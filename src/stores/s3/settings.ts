import type { Role } from "../../cloud/aws/arguments.ts";
import { type AwsSettings, awsSettings, endpointUrl } from "../../cloud/aws/settings.ts";
import { decodeBase64 } from "../../core/base64.ts";
import { configError } from "../../core/errors.ts";
import type { Environment, PluginContext } from "../../core/plugins.ts";
import { LEGACY_ROLE, type S3Values } from "./arguments.ts";

export type Tags = Readonly<Record<string, string>>;

/** The arguments, checked, with the legacy ones and the environment folded in. */
export interface S3Settings {
  readonly aws: AwsSettings;
  readonly bucket: string;
  readonly endpoint: string | undefined;
  readonly pathStyle: boolean;
  readonly checksums: boolean;
  readonly lockFile: boolean;
  readonly table: string | undefined;
  readonly tableEndpoint: string | undefined;
  /** Without it, OpenTofu uses neither of the two keys below. Undefined for a URL that does not say. */
  readonly encrypt: boolean | undefined;
  readonly kmsKey: string | undefined;
  /** In base64. */
  readonly customerKey: string | undefined;
  readonly acl: string | undefined;
  readonly stateTags: Tags;
  readonly lockTags: Tags;
}

const LEGACY_ENDPOINTS = {
  s3: "endpoint",
  dynamodb: "dynamodb_endpoint",
  sts: "sts_endpoint",
  iam: "iam_endpoint",
} as const;

/** Throws "config". It reads no file and contacts nothing. */
export function s3Settings(bucket: string, values: S3Values, context: PluginContext): S3Settings {
  const { env } = context;
  refuseConflicts(values);
  // As in OpenTofu, the variable beats the legacy argument, and not the present one.
  const credentialsFile = env.AWS_SHARED_CREDENTIALS_FILE || values.shared_credentials_file;
  const aws = awsSettings(
    {
      ...values,
      assume_role: values.assume_role ?? legacyRole(values),
      shared_credentials_files: values.shared_credentials_files ?? (credentialsFile ? [credentialsFile] : []),
      endpoints: { sts: endpointOf("sts", values, env) },
    },
    context,
  );
  const table = values.dynamodb_table || undefined;
  const endpoint = endpointOf("s3", values, env);
  const tableEndpoint = table && endpointOf("dynamodb", values, env);
  if ((endpoint || tableEndpoint) && (aws.fips || aws.dualStack)) {
    const setting = aws.fips ? "use_fips_endpoint" : "use_dualstack_endpoint";
    throw configError(`${setting} cannot be used with a custom endpoint`, "unset one of the two");
  }
  return {
    aws,
    bucket,
    endpoint,
    pathStyle: values.use_path_style ?? values.force_path_style ?? false,
    checksums: !values.skip_s3_checksum,
    lockFile: values.use_lockfile ?? false,
    table,
    tableEndpoint,
    encrypt: values.encrypt,
    kmsKey: values.kms_key_id || undefined,
    customerKey: customerKey(values, env),
    acl: values.acl || undefined,
    stateTags: values.state_tags ?? {},
    lockTags: values.lock_tags ?? {},
  };
}

function refuseConflicts(values: S3Values): void {
  const refuse = (legacy: keyof S3Values, name: string, value: unknown): void => {
    if (values[legacy] === undefined || value === undefined) return;
    throw configError(`${legacy} and ${name} are both set`, `keep ${name}, which has replaced the other`);
  };
  refuse("force_path_style", "use_path_style", values.use_path_style);
  refuse("shared_credentials_file", "shared_credentials_files", values.shared_credentials_files);
  for (const legacy of namesOf(LEGACY_ROLE)) refuse(legacy, "assume_role", values.assume_role);
  for (const service of namesOf(LEGACY_ENDPOINTS)) {
    refuse(LEGACY_ENDPOINTS[service], `endpoints.${service}`, values.endpoints?.[service]);
  }
}

function namesOf<T extends object>(record: T): (keyof T)[] {
  return Object.keys(record) as (keyof T)[];
}

function endpointOf(service: keyof typeof LEGACY_ENDPOINTS, values: S3Values, env: Environment): string | undefined {
  const [legacy, id] = [LEGACY_ENDPOINTS[service], service.toUpperCase()];
  const sources = [
    [`endpoints.${service}`, values.endpoints?.[service]],
    [legacy, values[legacy]],
    [`AWS_ENDPOINT_URL_${id}`, env[`AWS_ENDPOINT_URL_${id}`]],
    [`AWS_${id}_ENDPOINT`, env[`AWS_${id}_ENDPOINT`]],
  ] as const;
  const source = sources.find(([, text]) => text);
  return source && endpointUrl(source[0], source[1]);
}

function legacyRole(values: S3Values): Role | undefined {
  const { role_arn, session_name, external_id, assume_role_duration_seconds: seconds } = values;
  if (role_arn === undefined) return undefined;
  return {
    role_arn,
    session_name,
    external_id,
    duration: seconds ? `${seconds}s` : undefined,
    policy: values.assume_role_policy,
    policy_arns: values.assume_role_policy_arns,
    tags: values.assume_role_tags,
    transitive_tag_keys: values.assume_role_transitive_tag_keys,
  };
}

function customerKey(values: S3Values, env: Environment): string | undefined {
  const setting = values.sse_customer_key ? "sse_customer_key" : "AWS_SSE_CUSTOMER_KEY";
  const key = values.sse_customer_key || env.AWS_SSE_CUSTOMER_KEY;
  if (!key) return undefined;
  if (values.kms_key_id) throw configError(`kms_key_id and ${setting} are both set`, "keep one of them");
  if (key.length === 44 && decodeBase64(key)?.length === 32) return key;
  throw configError(`${setting} is not a 256-bit key`, "give 32 bytes in base64, which is 44 characters");
}
