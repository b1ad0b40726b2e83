// The text of a new encryption configuration. It holds no secret.

interface Variable {
  readonly name: string;
  readonly description: string;
  readonly secret?: boolean;
  readonly type?: string;
}

export const GROUP_FILE = "keys.hcl";
export const GROUP_PASSPHRASE = "STATE_PASSPHRASE";

/** Each argument is HCL, or a variable that supplies it. */
const PROVIDERS = {
  pbkdf2: { passphrase: { name: "state_passphrase", description: "At least 16 characters.", secret: true } },
  aws_kms: {
    kms_key_id: {
      name: "state_kms_key_id",
      description: "The ID, ARN or alias of a symmetric KMS key. AWS_REGION names its region.",
    },
    key_spec: '"AES_256"',
  },
  gcp_kms: {
    kms_encryption_key: { name: "state_kms_key", description: "projects/P/locations/L/keyRings/R/cryptoKeys/K" },
    key_length: "32",
  },
  azure_vault: {
    vault_uri: { name: "state_vault_uri", description: "The address of the key vault." },
    vault_key_name: { name: "state_vault_key_name", description: "The name of an RSA key in it." },
    key_length: "32",
  },
  openbao: {
    key_name: {
      name: "state_key_name",
      description: "A key of the transit engine. BAO_ADDR and BAO_TOKEN give access.",
    },
  },
  external: {
    command: {
      name: "state_key_command",
      description: "The program that supplies keys, and its arguments.",
      type: "list(string)",
    },
  },
  group: { command: `["tofucrypt", "key-group", "${GROUP_FILE}"]` },
} as const satisfies Record<string, Record<string, string | Variable>>;

export type TemplateProvider = keyof typeof PROVIDERS;
export const TEMPLATE_PROVIDERS = Object.keys(PROVIDERS) as TemplateProvider[];

/** Without it, a terraform_remote_state data source fails as soon as the state that it reads is encrypted. */
const READERS = `# For terraform_remote_state. If a state that this module reads has another key_provider block, copy that
# block here with its name unchanged, and add a remote_state_data_source with a method that uses it.
# Remove the fallback once every state that this module reads is encrypted.
method "unencrypted" "not_yet_migrated" {}

remote_state_data_sources {
  default {
    method = method.aes_gcm.main

    fallback {
      method = method.unencrypted.not_yet_migrated
    }
  }
}`;

/** An `ephemeral` variable stays out of saved plans, and needs OpenTofu 1.11. */
export function encryptionTemplate(
  provider: TemplateProvider,
  ephemeral: boolean,
  readsStates: boolean,
): { text: string; variables: string[] } {
  const given: [string, string | Variable][] = Object.entries(PROVIDERS[provider]);
  const variables = given.flatMap(([, value]) => (typeof value === "string" ? [] : [value]));
  const declarations = variables.map(({ name, description, secret, type = "string" }) =>
    block(`variable "${name}"`, {
      description: JSON.stringify(description),
      type,
      ...(secret && { sensitive: "true" }),
      ...(secret && ephemeral && { ephemeral: "true" }),
    }),
  );
  const values = given.map(([name, value]) => [name, typeof value === "string" ? value : `var.${value.name}`]);
  const type = provider === "group" ? "external" : provider;
  const parts = [
    block(`key_provider "${type}" "main"`, Object.fromEntries(values)),
    block('method "aes_gcm" "main"', { keys: `key_provider.${type}.main` }),
    ...["state", "plan"].map((target) => block(target, { method: "method.aes_gcm.main", enforced: "true" })),
    ...(readsStates ? [READERS] : []),
  ];
  const text = [...declarations, nest("terraform", nest("encryption", parts.join("\n\n")))].join("\n\n");
  return { text: `${text}\n`, variables: variables.map(({ name }) => name) };
}

/** A key group with a passphrase, and the other usual members as comments. */
export function groupTemplate(recipients: readonly string[]): string {
  const commented = (text: string): string => text.replace(/^/gm, "# ");
  const recovery = (age: string, i: number): string =>
    block(`recovery "officer${i > 0 ? i + 1 : ""}"`, { age: `"${age}"` });
  const parts = [
    "# Any one of these members opens the state. After a change here, run `tofucrypt migrate`.",
    block('key_provider "pbkdf2" "ci"', { passphrase: `env("${GROUP_PASSPHRASE}")` }),
    commented(block('key_provider "aws_kms" "main"', { kms_key_id: '"alias/states"', key_spec: '"AES_256"' })),
    ...(recipients.length > 0
      ? recipients.map(recovery)
      : [
          commented(
            `Make a key with \`age-keygen\`, keep it offline, and put its public key here.\n${recovery("age1...", 0)}`,
          ),
        ]),
  ];
  return `${parts.join("\n\n")}\n`;
}

/** Aligned as `tofu fmt` aligns it. */
export function block(header: string, attributes: Record<string, string>): string {
  const width = Math.max(...Object.keys(attributes).map((name) => name.length));
  return nest(
    header,
    Object.entries(attributes)
      .map(([name, value]) => `${name.padEnd(width)} = ${value}`)
      .join("\n"),
  );
}

function nest(header: string, body: string): string {
  return `${header} {\n${body.replace(/^(?=.)/gm, "  ")}\n}`;
}
