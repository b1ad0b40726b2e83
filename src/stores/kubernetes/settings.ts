import { delimiter } from "node:path";
import type { Values } from "../../core/arguments.ts";
import { configError } from "../../core/errors.ts";
import type { Environment } from "../../core/plugins.ts";

export const ARGUMENTS = {
  secret_suffix: { type: "string", required: true },
  namespace: { type: "string" },
  labels: { type: "string-map" },
  in_cluster_config: { type: "boolean" },
  /** OpenTofu accepts it, and never reads it. */
  load_config_file: { type: "boolean" },
  config_path: { type: "string" },
  config_paths: { type: "strings" },
  config_context: { type: "string" },
  config_context_auth_info: { type: "string" },
  config_context_cluster: { type: "string" },
  host: { type: "string" },
  insecure: { type: "boolean" },
  cluster_ca_certificate: { type: "string" },
  client_certificate: { type: "string" },
  client_key: { type: "string" },
  token: { type: "string" },
  username: { type: "string" },
  password: { type: "string" },
  exec: {
    block: true,
    type: {
      api_version: { type: "string", required: true },
      command: { type: "string", required: true },
      args: { type: "strings", nullable: true },
      env: { type: "string-map", nullable: true },
    },
  },
} as const;

export type Settings = Values<typeof ARGUMENTS>;

const VARIABLES = {
  namespace: "KUBE_NAMESPACE",
  in_cluster_config: "KUBE_IN_CLUSTER_CONFIG",
  config_path: "KUBE_CONFIG_PATH",
  config_context: "KUBE_CTX",
  config_context_auth_info: "KUBE_CTX_AUTH_INFO",
  config_context_cluster: "KUBE_CTX_CLUSTER",
  host: "KUBE_HOST",
  insecure: "KUBE_INSECURE",
  cluster_ca_certificate: "KUBE_CLUSTER_CA_CERT_DATA",
  client_certificate: "KUBE_CLIENT_CERT_DATA",
  client_key: "KUBE_CLIENT_KEY_DATA",
  token: "KUBE_TOKEN",
  username: "KUBE_USER",
  password: "KUBE_PASSWORD",
} as const;

/** The block's arguments, and the environment's for those that the block leaves out. */
export function readSettings(values: Settings, env: Environment): Settings {
  const settings: Record<string, unknown> = { ...values };
  for (const [name, variable] of Object.entries(VARIABLES)) {
    const text = env[variable];
    const isSwitch = ARGUMENTS[name as keyof typeof VARIABLES].type === "boolean";
    if (text) settings[name] ??= isSwitch ? readSwitch(variable, text) : text;
  }
  if (!values.config_paths?.length) settings.config_paths = env.KUBE_CONFIG_PATHS?.split(delimiter);
  return settings as Settings;
}

function readSwitch(variable: string, text: string): boolean {
  if (/^(1|t|true|0|f|false)$/i.test(text)) return /^[1t]/i.test(text);
  throw configError(`${variable} is neither true nor false`, "set it to true or false, or unset it");
}
