import { applyChange, noChange } from "../../config/block-change.ts";
import type { Plugins } from "../../core/plugins.ts";
import { declareKey, GROUP, GROUP_FILE, groupCommand, type NewKey, newKey } from "../keys/new-key.ts";

// The text of a new encryption configuration. It holds no secret.

/** Each required argument with no obvious value comes from a variable: its name, and what it holds. */
const PROVIDERS = {
  pbkdf2: { passphrase: ["state_passphrase", "At least 16 characters."] },
  aws_kms: {
    kms_key_id: ["state_kms_key_id", "The ID, ARN or alias of a symmetric KMS key. AWS_REGION names its region."],
  },
  gcp_kms: { kms_encryption_key: ["state_kms_key", "projects/P/locations/L/keyRings/R/cryptoKeys/K"] },
  azure_vault: {
    vault_uri: ["state_vault_uri", "The address of the key vault."],
    vault_key_name: ["state_vault_key_name", "The name of an RSA key in it."],
  },
  openbao: { key_name: ["state_key_name", "A key of the transit engine. BAO_ADDR and BAO_TOKEN give access."] },
  external: { command: ["state_key_command", "The program that supplies keys, and its arguments."] },
  group: {},
} as const;

export type TemplateProvider = keyof typeof PROVIDERS;
export const TEMPLATE_PROVIDERS = Object.keys(PROVIDERS) as TemplateProvider[];

/** The block that `key add`, `key use` and `key remove plaintext` would leave, for a module that can pause for the change. */
export async function encryptionTemplate(
  { provider, compat }: { readonly provider: TemplateProvider; readonly compat: boolean | undefined },
  readsStates: boolean,
  plugins: Plugins,
): Promise<{ text: string; variables: string[] }> {
  const given = Object.entries<readonly [string, string]>(PROVIDERS[provider]);
  const set = Object.fromEntries(given.map(([argument, [name]]) => [argument, `var.${name}`]));
  const key = (await newKey({ name: "main", keyProvider: provider, set, compat }, plugins)) as NewKey;
  const descriptions = new Map(given.map(([, variable]) => variable));
  const change = { ...noChange(), enforced: true };
  for (const variable of key.variables)
    change.variables.set(variable.name, { ...variable, description: descriptions.get(variable.name) as string });
  const method = declareKey(change, provider === GROUP ? { ...key, values: groupCommand(`"${GROUP_FILE}"`) } : key);
  change.chains.set("state", [method]).set("plan", [method]);
  if (readsStates) {
    // Without this, a terraform_remote_state data source fails as soon as the state that it reads is encrypted.
    change.added.set("method.unencrypted.plaintext", {});
    change.chains.set("remote:", [method, "method.unencrypted.plaintext"]);
  }
  return { text: applyChange({ name: "encryption.tofu", text: "" }, change), variables: [...change.variables.keys()] };
}
