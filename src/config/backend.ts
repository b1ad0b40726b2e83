import type { Argument, Arguments } from "../core/arguments.ts";
import { configError } from "../core/errors.ts";
import { givenPath, type NamedPath } from "../core/given-path.ts";
import { isRecord } from "../core/json.ts";
import { memo } from "../core/memo.ts";
import { type Block, evaluate, parseExpression, stringOf, where } from "../hcl/index.ts";
import { type Settings, sameSetting } from "./backend-hash.ts";
import { readArguments } from "./block-arguments.ts";
import { plainArgument } from "./decode.ts";
import type { InputFiles } from "./input-files.ts";
import { acceptedSettings, type SavedBackend } from "./saved-backend.ts";
import type { Scope } from "./scope.ts";

/** A `--backend-config`: one argument, or a file of them. Later ones win. */
export type BackendFlag = { readonly name: string; readonly text: string } | NamedPath;

export function backendFlag(folder: string, given: string): BackendFlag {
  const [, name, text = ""] = /^([^=]*)=(.*)$/s.exec(given) ?? [];
  return name === undefined ? givenPath(folder, given, "--backend-config") : { name, text };
}

/** `cloud` for a `cloud` block, and `local` where there is no block. */
export function backendType(block: Block | undefined): string {
  return block ? (block.labels[0] ?? block.type) : "local";
}

export interface FlagSource {
  readonly flags: readonly BackendFlag[];
  readonly scope: Scope;
  readonly files: InputFiles;
}

export interface BackendArguments {
  readonly values: Settings;
  /** For each argument that the block alone does not fix, what chose it, such as "var.env". */
  readonly chosenBy: ReadonlyMap<string, Choice>;
}

interface Choice {
  readonly input: string;
  /** Those that the block computes it from. */
  readonly variables: readonly string[];
  /** Only an earlier `init` gave it. */
  readonly isSaved?: boolean;
}

/** A backend's arguments: the block's, under those that `init` saved while they count, under the flags. */
export async function backendArguments(
  source: FlagSource & { block: Block; folder: string; saved: SavedBackend | undefined },
  schema: Arguments,
): Promise<BackendArguments> {
  const { block: declared, folder, saved, scope } = source;
  const { at, body } = declared;
  const { values: block, byArgument } = await readArguments({ at, bodies: [body] }, partial(schema), scope);
  const flags = await flagArguments(source, schema);
  const configured = { type: backendType(declared), where: where(at), folder, schema, block, flags };
  const values = { ...block, ...(saved && acceptedSettings(saved, configured)), ...flags };

  const missing = Object.keys(schema).find((name) => schema[name]?.required && values[name] === undefined);
  if (missing) {
    const hint = `run \`tofu init\`, or pass --backend-config ${missing}=...`;
    throw configError(`${where(at)}: the backend lacks ${missing}`, hint);
  }
  const chosenBy = new Map<string, Choice>();
  for (const name of Object.keys(values)) {
    const variables = byArgument.get(name)?.variables ?? [];
    if (variables.length > 0)
      chosenBy.set(name, { input: variables.map((variable) => `var.${variable}`).join(" and "), variables });
    else if (!sameSetting(values[name], block[name]))
      chosenBy.set(name, {
        input: name in flags ? "--backend-config" : "`tofu init -backend-config`",
        isSaved: !(name in flags),
        variables,
      });
  }
  return { values, chosenBy };
}

export async function flagArguments({ flags, scope, files }: FlagSource, declared: Arguments): Promise<Settings> {
  const schema = partial(declared);
  const values: Record<string, unknown> = {};
  for (const flag of flags) {
    if ("path" in flag) {
      const body = await files.body(flag);
      Object.assign(values, (await readArguments({ at: body.at, bodies: [body] }, schema, scope)).values);
      continue;
    }
    const { name, text } = flag;
    const argument = Object.hasOwn(schema, name) ? schema[name] : undefined;
    if (!argument) {
      // A base64 secret that is given alone parses as a name.
      const shown = /^[a-z][a-z0-9_]{0,40}$/.test(name) && /[^=]/.test(text) ? ` ${name}` : " of that name";
      throw configError(
        `--backend-config: this backend has no argument${shown}`,
        "give NAME=VALUE, or a file of arguments",
      );
    }
    const source = { name: `--backend-config ${name}`, text };
    const single = ["string", "integer", "boolean"].includes(argument.type as string);
    const value = single ? stringOf(text) : evaluate(parseExpression(source));
    values[name] = plainArgument({ name, at: { source, offset: 0 } }, value, argument);
  }
  return values;
}

const partials = new WeakMap<Arguments, Arguments>();

/** Any source may leave any argument out, or set it to null. */
function partial(schema: Arguments): Arguments {
  const relaxed = (argument: Argument): Argument => ({ ...argument, required: false, nullable: true });
  return memo(partials, schema, () =>
    Object.fromEntries(Object.entries(schema).map(([name, argument]) => [name, relaxed(argument)])),
  );
}

const CREDENTIAL =
  /(^|_)(secret|password|token|credentials)$|^(secret_key|access_key|sse_customer_key|encryption_key|customer_provided_key|client_key|client_certificate|client_private_key_pem|http_auth)$/;
const CARRIES_CREDENTIAL = /:\/\/[^/\s]*:[^/\s]*@|\bpassword\s*=/i;

/** Whether a backend's setting holds a credential. */
export function isCredential(name: string, value: string): boolean {
  if (value === "" || (name === "credentials" && !value.includes("{"))) return false;
  return CREDENTIAL.test(name) || /^authorization$/i.test(name) || CARRIES_CREDENTIAL.test(value);
}

/** Those of a backend's settings that hold a credential. */
export function credentialsIn(settings: unknown): [name: string, value: string][] {
  return Object.entries(isRecord(settings) ? settings : {}).flatMap(([name, value]): [string, string][] => {
    // Some backends keep a nested block as a list of one.
    const inner = Array.isArray(value) ? value[0] : value;
    if (isRecord(inner)) return credentialsIn(inner).map(([setting, text]) => [`${name}.${setting}`, text]);
    return typeof value === "string" && isCredential(name, value) ? [[name, value]] : [];
  });
}
