import { buildModule, type Module } from "../config/module.ts";
import { Variables } from "../config/variables.ts";
import { hasCode } from "../core/errors.ts";
import { type Attribute, type Body, references } from "../hcl/index.ts";
import { argumentOf, isOn, sourcesIn } from "./configuration/sources.ts";
import { dataOf } from "./configuration/values.ts";
import type { Data } from "./data.ts";

// What the configuration inside a plan says about its variables.

export interface Declaration {
  readonly sensitive: boolean;
  /** The `encryption` block uses it in a passphrase or a token ("secret"), or where it may be one ("setting"). */
  readonly keyRole: "secret" | "setting" | undefined;
  /** A plan does not store a default among its variables. */
  readonly fallback: Data | undefined;
}

const SECRET_ARGUMENT = /pass|secret|token|credential|command|^(access_)?key$/;
/** These say where a key is or what it is like. Policies read such variables as the region. */
const PUBLIC_ARGUMENT =
  /^(region|profile|kms_key_id|kms_encryption_key|key_(spec|name|length)|vault_(uri|key_name)|iterations|encrypted_metadata_alias)$/;

/**
 * The root module's variables by name, or undefined if its files cannot be read.
 * `encryption` are the parts of the block that are not in the module, such as TF_ENCRYPTION.
 */
export async function readDeclarations(
  archive: Uint8Array,
  encryption: readonly Body[],
): Promise<ReadonlyMap<string, Declaration> | undefined> {
  try {
    const module = buildModule(await sourcesIn(archive)([]));
    const attributes = [...module.encryption, ...encryption].flatMap((body) => body.everyAttribute());
    const settings = variablesIn(
      attributes.filter(({ name }) => !PUBLIC_ARGUMENT.test(name)),
      module,
    );
    const secrets = variablesIn(
      attributes.filter(({ name }) => SECRET_ARGUMENT.test(name)),
      module,
    );
    const defaults = new Variables(new Map());
    const declarations = new Map<string, Declaration>();
    for (const [name, blocks] of module.variables) {
      const hasDefault = argumentOf(blocks, "default") !== undefined;
      declarations.set(name, {
        sensitive: isOn(blocks, "sensitive") || isOn(blocks, "ephemeral"),
        keyRole: secrets.has(name) ? "secret" : settings.has(name) ? "setting" : undefined,
        fallback: hasDefault ? dataOf(await defaults.value(name, blocks)) : undefined,
      });
    }
    return declarations;
  } catch (error) {
    if (hasCode(error, "config", "limit")) return undefined;
    throw error;
  }
}

/** The variables that the attributes use, directly or through locals. */
function variablesIn(attributes: readonly Attribute[], { locals }: Module): Set<string> {
  const [names, reached] = [new Set<string>(), new Set(attributes)];
  for (const { expression } of reached) {
    for (const { root, path } of references(expression)) {
      const local = root === "local" ? locals.get(path[0]?.name ?? "") : undefined;
      if (local) reached.add(local);
      if (root === "var" && path[0]) names.add(path[0].name);
    }
  }
  return names;
}
