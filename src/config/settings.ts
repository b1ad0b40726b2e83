import type { Arguments } from "../core/arguments.ts";
import { memo } from "../core/memo.ts";
import { Secret } from "../core/secret.ts";
import {
  type Decoded,
  isUnencrypted,
  joinTraits,
  type Keys,
  type PluginBlock,
  type ProviderBlock,
  type Settings,
  type Target,
  type TargetName,
  type Traits,
} from "../core/settings.ts";
import { type Attribute, calls, errorAt, objectOf, references, stringOf, type Value, where } from "../hcl/index.ts";
import { readArguments } from "./block-arguments.ts";
import { plainArgument } from "./decode.ts";
import { ALIAS, type DeclaredPlugin, type DeclaredTarget, type EncryptionBlock } from "./encryption-block.ts";
import type { Evaluated, Scope } from "./scope.ts";

const DIRECTIONS = ["encryption_key", "decryption_key"] as const;
/** Functions that pass a provider on without looking into its keys. */
const CHOOSERS = ["try", "can", "lookup", "element", "coalesce", "merge", "one", "sensitive", "nonsensitive"];
type Direction = (typeof DIRECTIONS)[number];

/**
 * An `encryption` block, evaluated on demand. While an expression is evaluated, a method or a key stands for itself
 * by its address, so choosing among them works as in OpenTofu and yet no key is made.
 */
export class BlockSettings implements Settings {
  readonly providers: ProviderBlock[] = [];
  readonly methods: PluginBlock[] = [];
  readonly targetNames: readonly TargetName[];
  readonly absent: boolean;
  readonly #block: EncryptionBlock;
  readonly #scope: Scope;
  readonly #targets = new Map<DeclaredTarget, Promise<Target>>();

  constructor(block: EncryptionBlock, scope: Scope) {
    this.#block = block;
    this.#scope = scope;
    this.absent = block.absent;
    this.targetNames = [...block.targets.keys()];
    for (const [address, plugin] of block.plugins) {
      const decode: PluginBlock["decode"] = (schema, keysArgument) => this.#decode(plugin, schema, keysArgument);
      const common = { address, type: plugin.type, where: where(plugin.at), decode };
      if (plugin.kind === "method") this.methods.push(common);
      else this.providers.push({ ...common, metaKey: plugin.alias || address });
    }
  }

  sawWorkspace(): boolean {
    return this.#scope.sawWorkspace;
  }

  async target(name: TargetName): Promise<Target | undefined> {
    const { targets } = this.#block;
    const declared = targets.get(name) ?? (name.startsWith("remote:") ? targets.get("remote:") : undefined);
    return declared && memo(this.#targets, declared, () => this.#resolveTarget(name, declared));
  }

  async #resolveTarget(name: TargetName, declared: DeclaredTarget): Promise<Target> {
    const methods: PluginBlock[] = [];
    const traits: Traits[] = [];
    for (let level: DeclaredTarget | undefined = declared; level; level = level.fallback) {
      if (!level.method) {
        throw errorAt(level.at, `the ${name} target lacks a method`, "set method here, or in TF_ENCRYPTION");
      }
      const evaluated = await this.#evaluateAmong("method", level.method, stringOf);
      const method = this.methods.find(({ address }) => address === textOf(evaluated.value));
      if (!method) throw this.#undeclared("method", level.method, textOf(evaluated.value));
      if (declared.enforced && isUnencrypted(method)) {
        const hint = "remove one of the two; `tofucrypt migrate --from-plaintext` needs no unencrypted fallback";
        throw errorAt(level.method.at, `${name} is enforced with unencrypted method ${method.address}`, hint);
      }
      methods.push(method);
      traits.push(evaluated);
    }
    return { enforced: declared.enforced, methods: methods as [PluginBlock], ...joinTraits(...traits) };
  }

  async #decode(plugin: DeclaredPlugin, schema: Arguments, keysArgument: string | undefined): Promise<Decoded> {
    const reserved = [...(keysArgument ? [keysArgument] : []), ...(plugin.kind === "key_provider" ? [ALIAS] : [])];
    const { values, attributes, ...traits } = await readArguments({ ...plugin, reserved }, schema, this.#scope);
    const attribute = attributes.get(keysArgument ?? "");
    if (!attribute) return { values, ...traits };

    const providers = references(attribute.expression).filter(({ root }) => root === "key_provider");
    const allowed = providers.every(({ path }) => path.length <= 2) ? CHOOSERS : [];
    const computes =
      providers.length > 0 && calls(attribute.expression, "key_provider").find((name) => !allowed.includes(name));
    if (computes) {
      const hint = "choose the key provider with a conditional or an index";
      throw errorAt(attribute.at, `${computes}() on a key provider's keys is not supported`, hint);
    }
    const evaluated = await this.#evaluateAmong("key_provider", attribute, standInKeys);
    return {
      values,
      keys: this.#keys(attribute, evaluated.value),
      byArgument: new Map([
        ...traits.byArgument,
        [attribute.name, { ...joinTraits(evaluated), source: attribute.at.source.name }],
      ]),
      ...joinTraits(traits, evaluated),
    };
  }

  #keys(attribute: Attribute, given: Value): Keys<ProviderBlock> | undefined {
    // A plain string names a provider too (files-tofu-json).
    const value = given.kind === "string" ? standInKeys(given.value) : given;
    if (value.kind === "null") return undefined;
    const entries = value.kind === "object" || value.kind === "map" ? value.entries : undefined;

    const [encryption, decryption] = DIRECTIONS.map((direction) => {
      const key = entries?.get(direction);
      if (key?.kind === "string") return this.#provider(attribute, key.value, direction);
      const bytes = key && (plainArgument(attribute, key, { type: "bytes" }) as Uint8Array | undefined);
      return bytes?.length ? new Secret(bytes) : undefined;
    });
    if (!encryption) throw errorAt(attribute.at, `${attribute.name} has no encryption_key`, KEYS_HINT);
    return { encryption, decryption };
  }

  #provider(attribute: Attribute, standIn: string, direction: Direction): ProviderBlock {
    const provider = this.providers.find(({ address }) => standIn === `${address}.${direction}`);
    if (provider) return provider;
    if (standIn.endsWith(`.${direction}`)) {
      throw this.#undeclared("key_provider", attribute, standIn.slice(0, -direction.length - 1));
    }
    throw errorAt(attribute.at, `unsuitable value for ${direction}`, KEYS_HINT);
  }

  /** Evaluates with `root.TYPE.NAME` defined for every declared block of that kind. */
  #evaluateAmong(
    root: DeclaredPlugin["kind"],
    attribute: Attribute,
    standIn: (address: string) => Value,
  ): Promise<Evaluated> {
    for (const reference of references(attribute.expression)) {
      const [type, name] = reference.path;
      if (reference.root !== root || !type || !name) continue;
      const address = `${root}.${type.name}.${name.name}`;
      if (!this.#block.plugins.has(address)) throw this.#undeclared(root, attribute, address);
    }
    const byType = new Map<string, [string, Value][]>();
    for (const [address, { kind, type, name }] of this.#block.plugins) {
      if (kind === root) memo(byType, type, () => []).push([name, standIn(address)]);
    }
    const tree = objectOf(Array.from(byType, ([type, entries]) => [type, objectOf(entries)] as const));
    return this.#scope.evaluate(attribute.expression, new Map([[root, tree]]));
  }

  /** Only what has the form of an address is quoted. */
  #undeclared(kind: DeclaredPlugin["kind"], { at, name }: Attribute, address = ""): Error {
    const declared = (kind === "method" ? this.methods : this.providers).map((block) => block.address);
    const what = kind.replace("_", " ");
    const isAddress = new RegExp(`^${kind}\\.[\\w-]+\\.[\\w-]+$`).test(address);
    return errorAt(
      at,
      isAddress ? `undeclared ${what} ${address}` : `${name} must name a ${what}`,
      declared.length > 0 ? `declared are ${declared.join(", ")}` : `declare one with a ${kind} block`,
    );
  }
}

const KEYS_HINT = "name a key provider, or give an object with encryption_key and decryption_key as lists of bytes";

function standInKeys(address: string): Value {
  return objectOf(DIRECTIONS.map((direction) => [direction, stringOf(`${address}.${direction}`)]));
}

function textOf(value: Value): string | undefined {
  return value.kind === "string" ? value.value : undefined;
}
