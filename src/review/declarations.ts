import { constantBoolean } from "../config/decode.ts";
import { moduleOfFiles } from "../config/folder.ts";
import type { Module } from "../config/module.ts";
import { Variables } from "../config/variables.ts";
import { hasCode } from "../core/errors.ts";
import { checkCount, checkSize, MAX_CONFIG_BYTES } from "../core/limits.ts";
import { planEntries } from "../format/plan-archive.ts";
import { planEntry } from "../format/plan-entry.ts";
import { ROOT_MODULE } from "../format/plan-file.ts";
import { type Attribute, type Block, type Body, references, type Value } from "../hcl/index.ts";
import { type Data, numberOf } from "./data.ts";

// What the configuration inside a plan says about its variables.

export interface Declaration {
  readonly sensitive: boolean;
  /** The `encryption` block uses it. "secret" means in an argument such as a passphrase or a token. */
  readonly keyRole: "secret" | "setting" | undefined;
  /** A plan does not store a default among its variables. */
  readonly fallback: Data | undefined;
}

/** Each is looked up in the archive's directory. */
const MAX_FILES = 2000;
const SECRET_ARGUMENT = /pass|secret|token|credential|command|^(access_)?key$/;

/**
 * The root module's variables by name, or undefined if its files cannot be read.
 * `encryption` are the parts of the block that are not in the module, such as TF_ENCRYPTION.
 */
export async function readDeclarations(
  archive: Uint8Array,
  encryption: readonly Body[],
): Promise<ReadonlyMap<string, Declaration> | undefined> {
  try {
    const module = await rootModule(archive);
    const attributes = [...module.encryption, ...encryption].flatMap((body) => body.everyAttribute());
    const settings = variablesIn(attributes, module);
    const secrets = variablesIn(
      attributes.filter(({ name }) => SECRET_ARGUMENT.test(name)),
      module,
    );
    const defaults = new Variables(new Map());
    const declarations = new Map<string, Declaration>();
    for (const [name, blocks] of module.variables) {
      const hasDefault = setting(blocks, "default") !== undefined && !isOn(blocks, "ephemeral");
      declarations.set(name, {
        sensitive: isOn(blocks, "sensitive"),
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

function rootModule(archive: Uint8Array): Promise<Module> {
  const entries = planEntries(archive).filter((entry) => entry.startsWith(ROOT_MODULE));
  checkCount("configuration files", entries.length, MAX_FILES);
  let size = 0;
  return moduleOfFiles(
    entries.map((entry) => entry.slice(ROOT_MODULE.length)),
    async (name) => {
      const bytes = planEntry(archive, ROOT_MODULE + name) as Uint8Array;
      size += bytes.length;
      checkSize("its configuration", size, MAX_CONFIG_BYTES);
      return { label: name, bytes };
    },
  );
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

/** An override's setting comes before the declaration's. */
function setting(blocks: readonly Block[], name: string): Attribute | undefined {
  return blocks
    .map(({ body }) => body.content({ attributes: [name], partial: true }).attributes.get(name))
    .findLast(Boolean);
}

function isOn(blocks: readonly Block[], name: string): boolean {
  const attribute = setting(blocks, name);
  return attribute !== undefined && constantBoolean(attribute);
}

function dataOf(value: Value): Data {
  if (value.kind === "null") return null;
  if (value.kind === "number") return numberOf(value.value.toString());
  if ("items" in value) return value.items.map(dataOf);
  return "entries" in value ? new Map(Array.from(value.entries, ([key, item]) => [key, dataOf(item)])) : value.value;
}
