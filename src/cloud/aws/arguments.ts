import type { Values } from "../../core/arguments.ts";

const SESSION = {
  duration: { type: "string" },
  policy: { type: "string" },
  policy_arns: { type: "strings" },
  session_name: { type: "string" },
} as const;

const ASSUME_ROLE = {
  ...SESSION,
  role_arn: { type: "string", required: true },
  external_id: { type: "string" },
  tags: { type: "string-map" },
  transitive_tag_keys: { type: "strings" },
} as const;

const WEB_IDENTITY = {
  ...SESSION,
  role_arn: { type: "string" },
  web_identity_token: { type: "string" },
  web_identity_token_file: { type: "string" },
} as const;

/** What the aws_kms key provider and the s3 backend have in common. Each declares its own `endpoints`. */
export const AWS_ARGUMENTS = {
  region: { type: "string" },
  access_key: { type: "string" },
  secret_key: { type: "string" },
  token: { type: "string" },
  profile: { type: "string" },
  shared_config_files: { type: "strings" },
  shared_credentials_files: { type: "strings" },
  assume_role: { type: ASSUME_ROLE },
  assume_role_with_web_identity: { type: WEB_IDENTITY },
  sts_region: { type: "string" },
  allowed_account_ids: { type: "strings" },
  forbidden_account_ids: { type: "strings" },
  skip_metadata_api_check: { type: "boolean", nullable: true },
  ec2_metadata_service_endpoint: { type: "string" },
  ec2_metadata_service_endpoint_mode: { type: "string" },
  max_retries: { type: "integer" },
  retry_mode: { type: "string" },
  use_fips_endpoint: { type: "boolean" },
  use_dualstack_endpoint: { type: "boolean" },
  http_proxy: { type: "string", nullable: true },
  https_proxy: { type: "string", nullable: true },
  no_proxy: { type: "string" },
  custom_ca_bundle: { type: "string" },
  insecure: { type: "boolean" },
  // These two switch off calls that we never make.
  skip_credentials_validation: { type: "boolean" },
  skip_requesting_account_id: { type: "boolean" },
} as const;

export type AwsValues = Values<typeof AWS_ARGUMENTS> & {
  readonly endpoints?: { readonly sts?: string };
  readonly use_legacy_workflow?: boolean;
};
export type Role = Values<typeof ASSUME_ROLE>;
export type WebIdentity = Values<typeof WEB_IDENTITY> & { readonly role_arn: string };
