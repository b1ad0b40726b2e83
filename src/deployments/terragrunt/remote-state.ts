import { hclLiteral } from "../../config/literal.ts";
import { isRecord } from "../../core/json.ts";

// A unit's remote_state, as the blocks that Terragrunt makes of it.

type Json = Readonly<Record<string, unknown>>;

/** The settings that Terragrunt uses to create a bucket, and keeps from `tofu`. */
const TERRAGRUNT_ONLY: Readonly<Record<string, RegExp>> = {
  s3: /^(skip_(accesslogging_)?bucket_|accesslogging_|bucket_sse_)|^(s3_bucket_tags|dynamodb_table_tags|disable_bucket_update|enable_lock_table_ssencryption|disable_aws_client_checksums)$/,
  gcs: /^skip_bucket_|^(project|location|gcs_bucket_labels|enable_bucket_policy_only)$/,
  azurerm:
    /^account_|^skip_\w+_creation$|^(location|access_tier|tags|skip_versioning|enable_soft_delete|soft_delete_retention_days|allow_blob_public_access|msi_resource_id)$/,
};

/** The backend's arguments, as the text of a `-backend-config` file. */
export function backendSettings({ backend, config }: Json): string {
  const own = Object.entries(isRecord(config) ? config : {}).filter(
    ([name]) => !TERRAGRUNT_ONLY[String(backend)]?.test(name),
  );
  return attributes(
    Object.fromEntries(
      own.map(([name, value]) => [backend === "s3" && name === "lock_table" ? "dynamodb_table" : name, value]),
    ),
  );
}

export function backendBlock(type: string, settings = "", more = ""): string {
  return `terraform {\nbackend ${hclLiteral(type)} {\n${settings}}\n${more}}\n`;
}

/** `encryption` names one key provider, which then serves states and plans, with no fallback. */
export function remoteStateFile(remoteState: Json): string {
  const { key_provider: type, ...given }: Json = isRecord(remoteState.encryption) ? remoteState.encryption : {};
  const values = Object.fromEntries(
    Object.entries(given).filter(([, value]) => value !== "" && value !== 0 && value !== null),
  );
  const encryption = `encryption {
key_provider ${hclLiteral(type)} "default" {\n${attributes(values)}}
method "aes_gcm" "default" { keys = key_provider[${hclLiteral(type)}].default }
state { method = method.aes_gcm.default }
plan { method = method.aes_gcm.default }
}\n`;
  return backendBlock(String(remoteState.backend), backendSettings(remoteState), type ? encryption : "");
}

function attributes(values: Json): string {
  return Object.entries(values)
    .map(([name, value]) => `${name.replace(/[^\w-]/g, "_")} = ${hclLiteral(value)}\n`)
    .join("");
}
