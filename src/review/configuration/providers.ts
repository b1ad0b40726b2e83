import { constantString } from "../../config/decode.ts";
import type { ModuleFile } from "../../config/module.ts";
import { memo } from "../../core/memo.ts";
import { bareWord, type Expression, references } from "../../hcl/index.ts";
import type { Document, Fields } from "../json.ts";
import { argumentOf, blocksIn, byName, type Declared, itemsOf, textArgument, unquoted } from "./sources.ts";
import { versionConstraint } from "./versions.ts";

// Which configuration of which provider each resource uses: the `provider_config` of a plan's JSON.

const BUILT_IN = "terraform.io/builtin/terraform";

/** The providers that one module requires and configures. */
export class ModuleProviders {
  /** Its `provider` blocks, by "NAME" or "NAME.ALIAS". */
  readonly blocks: ReadonlyMap<string, Declared>;
  /** By local name, the provider's address and the aliases that the module expects to be given. */
  readonly required: Map<string, { address: string; aliases: string[] }> = new Map();
  /** By address, the version constraints of each provider that the module needs. */
  readonly needed: Map<string, string[]> = new Map();
  readonly #withHost: (source: string) => string;

  /** `withHost` completes an address such as "hashicorp/aws". */
  constructor(files: readonly ModuleFile[], withHost: (source: string) => string) {
    this.#withHost = withHost;
    const settings = blocksIn(blocksIn(files, "terraform", 0), "required_providers", 0);
    for (const [name, attribute] of new Map(settings.flatMap(({ body }) => [...body.attributes()]))) {
      const { expression, at } = attribute;
      const entries = "entries" in expression ? expression.entries : [];
      const textOf = (node: Expression): string => constantString({ name, at, expression: node });
      const entry = (wanted: string): Expression | undefined =>
        entries.find(({ key }) => (bareWord(key) ?? textOf(key)) === wanted)?.value;
      const [source, version] = [entry("source"), "entries" in expression ? entry("version") : expression];
      const address = source ? this.#address(textOf(source)) : this.addressOf(name);
      this.required.set(name, { address, aliases: itemsOf(entry("configuration_aliases")).map(configurationName) });
      this.need(name, version && textOf(version));
    }
    this.blocks = byName(blocksIn(files, "provider", 1), (block) =>
      [block.labels[0], textArgument([block], "alias") ?? []].flat().join("."),
    );
    for (const [name, blocks] of this.blocks) this.need(name, textArgument(blocks, "version"));
  }

  /** `name` is a local name, with or without an alias. */
  addressOf(name: string): string {
    const [local = ""] = name.split(".");
    return this.required.get(local)?.address ?? (local === "terraform" ? BUILT_IN : this.#address(local));
  }

  need(name: string, constraint?: string): void {
    memo(this.needed, this.addressOf(name), () => []).push(...(constraint ? [constraint] : []));
  }

  /** The name of the configuration that a resource or an import of this type uses. */
  usedBy(blocks: Declared, type: string): string {
    const chosen = argumentOf(blocks, "provider");
    const name = chosen ? configurationName(chosen.expression) : (type.split("_")[0] as string);
    this.need(name);
    return name;
  }

  #address(source: string): string {
    const parts = source.toLowerCase().split("/");
    return parts.length > 2 ? parts.join("/") : this.#withHost(["hashicorp", ...parts].slice(-2).join("/"));
  }
}

/** "aws" or "aws.west", without the key of an instance. */
export function configurationName(expression: Expression): string {
  const [{ root = "", path: [alias] = [] } = {}] = references(unquoted(expression));
  return alias && !alias.indexed ? `${root}.${alias.name}` : root;
}

interface Entry {
  readonly fields: Fields & { readonly full_name: string };
  /** The key of the configuration that it inherits or is given, in a module further up. */
  readonly source?: string | undefined;
}

/** The provider configurations of all modules. A module is added before those that it calls. */
export class ProviderConfigurations {
  readonly #entries = new Map<string, Entry>();

  /** `passed` maps the module's names to its caller's. A root module has the address "", and no caller. */
  add(
    providers: ModuleProviders,
    { address, caller, passed }: { address: string; caller: string | undefined; passed: ReadonlyMap<string, string> },
    expressionsOf: (name: string, blocks: Declared) => Document | undefined,
  ): void {
    const entry = (name: string, full_name: string, from: string | undefined, more?: Fields): Entry => ({
      fields: { name, full_name, module_address: address || undefined, ...more },
      source: from === undefined || caller === undefined ? undefined : this.#sourceOf(keyOf(caller, from), full_name),
    });
    const limits = (name: string): Fields => ({
      version_constraint: versionConstraint(providers.needed.get(providers.addressOf(name)) ?? []),
    });
    const add = (name: string, made: Entry): Entry => memo(this.#entries, keyOf(address, name), () => made);

    // Of two entries with one key, the first stays.
    for (const [name, blocks] of providers.blocks) {
      const [local = "", alias] = name.split(".");
      add(
        name,
        entry(local, providers.addressOf(name), undefined, {
          alias,
          ...limits(name),
          expressions: expressionsOf(name, blocks),
        }),
      );
    }
    for (const [name, from] of passed) add(name, entry(name, providers.addressOf(name), from));
    for (const [name, { address: provider, aliases }] of providers.required) {
      for (const alias of aliases) add(alias, entry(name, provider, undefined, limits(name)));
      add(name, entry(name, provider, name, limits(name)));
    }
    for (const provider of providers.needed.keys()) {
      const type = provider.split("/").at(-1) as string;
      add(type, entry(type, provider, type));
    }
  }

  /** The `provider_config_key` of a resource that uses this name in the module at `address`. */
  keyFor(address: string, name: string): string {
    return this.#entries.get(keyOf(address, name))?.source ?? keyOf(address, name);
  }

  /** Those that are not merely another's. */
  own(): Map<string, Document> {
    return new Map([...this.#entries].flatMap(([key, { fields, source }]) => (source ? [] : [[key, fields]])));
  }

  #sourceOf(key: string, provider: string): string | undefined {
    const entry = this.#entries.get(key);
    return entry?.fields.full_name === provider ? (entry.source ?? key) : undefined;
  }
}

function keyOf(module: string, name: string): string {
  return module === "" ? name : `${module}:${name}`;
}
