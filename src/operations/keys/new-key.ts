import type { BlockChange, NewVariable } from "../../config/block-change.ts";
import { ALIAS } from "../../config/encryption-block.ts";
import { PLAINTEXT } from "../../config/key-ring.ts";
import { hclLiteral } from "../../config/literal.ts";
import { holdsSecret, isSecretName } from "../../config/secret-text.ts";
import type { Argument } from "../../core/arguments.ts";
import { type TofucryptError, usageError } from "../../core/errors.ts";
import type { Plugins } from "../../core/plugins.ts";
import { type Expression, parseExpression, references } from "../../hcl/index.ts";
import { blockText } from "../../hcl/syntax/editor.ts";

// The text of a new key, for `key add` and `init`. It holds no secret.

export const GROUP = "group";
export const GROUP_FILE = "keys.hcl";
export const GROUP_PASSPHRASE = "STATE_PASSPHRASE";

export interface KeyRequest {
  /** The key provider's name, or "plaintext". */
  readonly name: string;
  /** Its type, or "group" for a key group. Leave it out to give an existing key to the readers that lack it. */
  readonly keyProvider?: string | undefined;
  /** Its arguments, each as `--set` takes it. A key group has one, `file`. */
  readonly set?: Readonly<Record<string, string>> | undefined;
  /** For OpenTofu before 1.11, which has no ephemeral variables. */
  readonly compat?: boolean | undefined;
  /** For a key group whose file does not exist yet: age public keys. */
  readonly recipients?: readonly string[] | undefined;
  /** A glob on states of another repository. The key is theirs, and only their readers here get it. */
  readonly readersOf?: string | undefined;
}

export interface NewKey {
  readonly name: string;
  readonly type: string;
  /** As HCL. A key group's command is missing, since that depends on where the block is. */
  readonly values: Readonly<Record<string, string>>;
  /** Those that the values refer to. */
  readonly variables: readonly NewVariable[];
  /** From the working folder. */
  readonly groupFile: string | undefined;
}

/** The required arguments that have an obvious value. */
const OBVIOUS: Readonly<Record<string, Readonly<Record<string, string>>>> = {
  aws_kms: { key_spec: "AES_256" },
  gcp_kms: { key_length: "32" },
  azure_vault: { key_length: "32" },
};

const REFERENCE = String.raw`(?:var|local)(?:\.[A-Za-z_][\w-]*|\["[\w-]+"\]|\[\d+\])+`;

const TYPES = {
  string: "string",
  integer: "number",
  boolean: "bool",
  strings: "list(string)",
  "string-map": "map(string)",
};

export function checkName(name: string): void {
  // The name is not repeated, since it may be a secret in the wrong place.
  if (typeof name !== "string" || !/^[A-Za-z_][\w-]{0,63}$/.test(name))
    throw usageError(
      "invalid key name",
      "begin with a letter, and use up to 64 letters, digits, underscores and hyphens",
    );
}

/** Undefined for a request that names an existing key. */
export async function newKey(request: KeyRequest, plugins: Plugins): Promise<NewKey | undefined> {
  const { name, keyProvider: type, set = {}, compat, recipients } = request;
  if (recipients && type !== GROUP) throw usageError("--recipient is for a key group", "add --key-provider group");
  if (name === PLAINTEXT && type)
    throw usageError("the name plaintext stands for no encryption", "choose another name");
  if (!type && Object.keys(set).length > 0)
    throw usageError("--set needs --key-provider", "give the key provider's type");
  if (!type) return undefined;
  if (compat && (type === GROUP || type === "azure_vault"))
    throw usageError(`--compat does not apply to ${type === GROUP ? "a key group" : type}`, "leave --compat out");
  if (type === GROUP) {
    const { file = GROUP_FILE, ...others } = set;
    if (!file || Object.keys(others).length > 0)
      throw usageError("a key group takes only --set file=PATH", "its members and their arguments go in that file");
    return { name, type: "external", values: {}, variables: [], groupFile: file };
  }
  const plugin = await plugins.keyProviders.get(type)?.();
  if (!plugin)
    throw usageError("unknown key provider", `use one of ${[...plugins.keyProviders.keys(), GROUP].join(", ")}`);
  const schema = new Map(Object.entries({ ...plugin.arguments, [ALIAS]: { type: "string" } as Argument }));
  const passphrase = `var.${name === "main" ? "state" : name.replaceAll("-", "_")}_passphrase`;
  const given = { ...(type === "pbkdf2" && { passphrase }), ...set };
  for (const [argument, value] of Object.entries(OBVIOUS[type] ?? {}))
    Object.assign(given, { [argument]: set[argument] ?? value });
  const missing = [...schema].find(([argument, { required }]) => required && !Object.hasOwn(given, argument))?.[0];
  if (missing) throw usageError(`${type} needs the argument ${missing}`, `add --set ${missing}=VALUE`);

  const values: Record<string, string> = {};
  const variables: NewVariable[] = [];
  for (const [argument, text] of Object.entries(given)) {
    const declared = schema.get(argument);
    if (!declared || declared.block) {
      const names = [...schema].flatMap(([known, { block }]) => (block ? [] : known));
      throw usageError(`--set: ${type} takes no argument of that name`, `it takes ${names.join(", ")}`);
    }
    values[argument] = expressionFor(argument, text, declared);
    for (const { root, path } of references(parsed(argument, values[argument]))) {
      if (root !== "var" || !path[0]) continue;
      const description = `The ${argument} of the key "${name}".`;
      const variable = variableFor(path[0].name, description, argument, declared, compat);
      variables.push(text === `var.${path[0].name}` ? variable : { ...variable, type: "any" });
    }
  }
  return { name, type, values, variables, groupFile: undefined };
}

/** A variable that supplies one argument of a key provider. */
export function variableFor(
  name: string,
  description: string,
  argument: string,
  declared: Argument | undefined,
  compat: boolean | undefined,
): NewVariable {
  const isSensitive = isSecretName(argument);
  const type = TYPES[declared?.type as keyof typeof TYPES] ?? "any";
  return { name, description, type, isSensitive, isEphemeral: isSensitive && !compat };
}

/** Adds a key provider and its method to a change, and returns the method's address. */
export function declareKey(
  change: BlockChange,
  { type, name, values }: Pick<NewKey, "type" | "name" | "values">,
  method = `method.aes_gcm.${name}`,
): string {
  change.added.set(`key_provider.${type}.${name}`, values).set(method, { keys: `key_provider.${type}.${name}` });
  return method;
}

/** `file` is an expression. */
export function groupCommand(file: string): Record<string, string> {
  return { command: `["tofucrypt", "key-group", ${file}]` };
}

/** A key group with a passphrase, and the other usual members as comments. */
export async function groupText(given: readonly string[] | undefined): Promise<string> {
  const recipients = await (await import("../../groups/age.ts")).checkedRecipients(given);
  const commented = (text: string): string => text.replace(/^/gm, "# ");
  const recovery = (age: string, i: number): string =>
    blockText(`recovery "officer${i > 0 ? i + 1 : ""}"`, { age: `"${age}"` });
  const advice = "Make a key with `age-keygen`, keep it offline, and put its public key here.";
  const parts = [
    "# Any one of these members opens the state. After a change here, run `tofucrypt migrate`.",
    blockText('key_provider "pbkdf2" "ci"', { passphrase: `env("${GROUP_PASSPHRASE}")` }),
    commented(blockText('key_provider "aws_kms" "main"', { kms_key_id: '"alias/states"', key_spec: '"AES_256"' })),
    ...(recipients.length > 0 ? recipients.map(recovery) : [commented(`${advice}\n${recovery("age1...", 0)}`)]),
  ];
  return `${parts.join("\n\n")}\n`;
}

function expressionFor(argument: string, text: string, { type }: Argument): string {
  if (typeof text !== "string" || text === "")
    throw usageError(`--set ${argument} has no value`, "check the shell variable that should fill it");
  if (/^(var|local)\./.test(text)) {
    if (new RegExp(`^${REFERENCE}$`).test(text)) return text;
    throw usageError(`--set ${argument} is not a valid reference`, "write it as var.NAME or local.NAME");
  }
  const expression = type === "string" ? templateFor(text) : text.trim();
  if (holdsSecret(argument, expression))
    throw usageError(`--set ${argument} would write a secret into the configuration`, `use --set ${argument}=var.NAME`);
  const kinds = { integer: "number", boolean: "keyword", strings: "tuple", bytes: "tuple" };
  // A comment or a line end would change what follows it in the file.
  const isAlone = parsed(argument, `[${expression}]`).kind === "tuple" && !/[\r\n]/.test(expression);
  if (
    isAlone &&
    (type === "string" || parsed(argument, expression).kind === (kinds[type as keyof typeof kinds] ?? "object"))
  )
    return expression;
  throw unsuitable(argument);
}

/** Only a plain reference, as in `alias/${var.environment}`, is interpolated. All else stays text. */
function templateFor(text: string): string {
  const parts = text.split(new RegExp(`(\\$\\{${REFERENCE}\\})`));
  // A $ just before an interpolation would escape it.
  const literal = (part: string): string =>
    hclLiteral(part)
      .slice(1, -1)
      .replace(/\$$/, parts.length > 1 ? "\\u0024" : "$$");
  return `"${parts.map((part, i) => (i % 2 ? part : literal(part))).join("")}"`;
}

function parsed(argument: string, text: string): Expression {
  try {
    return parseExpression({ name: argument, text });
  } catch {
    throw unsuitable(argument);
  }
}

function unsuitable(argument: string): TofucryptError {
  return usageError(
    `unsuitable value for --set ${argument}`,
    'write it on one line as in HCL: 32, true, ["a", "b"] or { a = "b" }',
  );
}
