import { AWS_ARGUMENTS } from "../../cloud/aws/arguments.ts";
import type { Values } from "../../core/arguments.ts";

const STRING = { type: "string" } as const;
const BOOLEAN = { type: "boolean" } as const;

/** What `assume_role` has replaced. */
export const LEGACY_ROLE = {
  role_arn: STRING,
  session_name: STRING,
  external_id: STRING,
  assume_role_duration_seconds: { type: "integer" },
  assume_role_policy: STRING,
  assume_role_policy_arns: { type: "strings" },
  assume_role_tags: { type: "string-map" },
  assume_role_transitive_tag_keys: { type: "strings" },
} as const;

export const ARGUMENTS = {
  bucket: { type: "string", required: true },
  key: { type: "string", required: true },
  workspace_key_prefix: STRING,
  use_lockfile: BOOLEAN,
  dynamodb_table: STRING,
  encrypt: BOOLEAN,
  kms_key_id: STRING,
  sse_customer_key: STRING,
  acl: STRING,
  state_tags: { type: "string-map" },
  lock_tags: { type: "string-map" },
  // We never call IAM, so any endpoint for it will do.
  endpoints: { type: { s3: STRING, dynamodb: STRING, sts: STRING, iam: STRING } },
  use_path_style: BOOLEAN,
  skip_s3_checksum: BOOLEAN,
  // We keep no list of regions to validate against.
  skip_region_validation: BOOLEAN,
  ...AWS_ARGUMENTS,

  endpoint: STRING,
  dynamodb_endpoint: STRING,
  sts_endpoint: STRING,
  iam_endpoint: STRING,
  force_path_style: BOOLEAN,
  shared_credentials_file: STRING,
  // OpenTofu 1.6 and 1.7 only.
  use_legacy_workflow: BOOLEAN,
  ...LEGACY_ROLE,
} as const;

/** A URL gives no `key`, and its bucket separately. */
export type S3Values = Partial<Values<typeof ARGUMENTS>>;
