import { toUtf8 } from "../core/bytes.ts";
import { about, configError, type TofucryptError } from "../core/errors.ts";
import { memo } from "../core/memo.ts";
import type { KeyProvider, KeyProviderType, Method, MethodType, PluginContext, Plugins } from "../core/plugins.ts";
import { Secret } from "../core/secret.ts";
import {
  type ArgumentTraits,
  joinTraits,
  type Keys,
  type PluginBlock,
  type ProviderBlock,
  type Traits,
} from "../core/settings.ts";

export type Described<Block> = Omit<Block, "decode">;

/** A block that is evaluated and checked, with the providers that feed it. Nothing has been contacted yet. */
export interface Node<Block, Instance> extends Traits {
  /** It lacks `decode`, which would keep the whole configuration in memory. */
  readonly block: Described<Block>;
  readonly instance: Instance;
  readonly keys: Keys<ProviderNode> | undefined;
  /** For a `pbkdf2` provider that has one. */
  readonly passphrase: Secret | undefined;
  /** The arguments that decide which files it opens, with their values and the variables that went into them. */
  readonly decisive: readonly ({ readonly name: string; readonly value: unknown } & ArgumentTraits)[];
  /** Why it takes no key of this length, if it does not. */
  refuse(length: number): string | undefined;
}
export type ProviderNode = Node<ProviderBlock, KeyProvider>;
export type MethodNode = Node<PluginBlock, Method>;

/** Turns blocks into plug-in instances, each once and only when it is reached. */
export class Setup {
  readonly #plugins: Plugins;
  readonly #context: PluginContext;
  readonly #methods = new Map<PluginBlock, Promise<MethodNode>>();
  /** Holds finished nodes only: two callers that awaited each other's promises in a cycle would hang. */
  readonly #providers = new Map<ProviderBlock, ProviderNode>();

  constructor(plugins: Plugins, context: PluginContext) {
    this.#plugins = plugins;
    this.#context = context;
  }

  method(block: PluginBlock): Promise<MethodNode> {
    return memo(this.#methods, block, async () => {
      const type = await load(this.#plugins.methods, block, "method");
      return this.#build(block, type, []) as Promise<MethodNode>;
    });
  }

  async provider(block: ProviderBlock, downstream: readonly ProviderBlock[] = []): Promise<ProviderNode> {
    const known = this.#providers.get(block);
    if (known) return known;
    const path = [...downstream, block];
    if (downstream.includes(block)) {
      const cycle = path.map(({ address }) => address).join(" -> ");
      throw blockError(
        block,
        `key provider cycle: ${cycle}`,
        "the last key provider in a chain must have its own key or passphrase",
      );
    }
    const type = await load(this.#plugins.keyProviders, block, "key provider");
    const node = (await this.#build(block, type, path)) as ProviderNode;
    return memo(this.#providers, block, () => node);
  }

  async #build(
    block: PluginBlock,
    type: KeyProviderType | MethodType,
    path: readonly ProviderBlock[],
  ): Promise<Node<PluginBlock, KeyProvider | Method>> {
    const { decode: _, ...described } = block;
    const decoded = await block.decode(type.arguments, type.keys?.name);
    if (type.keys?.required && !decoded.keys) {
      throw blockError(block, `${type.keys.name} is not set`, `add ${type.keys.name} = key_provider.TYPE.NAME`);
    }
    const refuse = type.keys?.refuse ?? takesAnyLength;
    const resolve = async (source: ProviderBlock | Secret): Promise<ProviderNode | Secret> => {
      const resolved = source instanceof Secret ? source : await this.provider(source, path);
      const length = resolved instanceof Secret ? resolved.length : resolved.instance.keyLength;
      const reason = length === undefined ? undefined : refuse(length);
      if (reason) throw blockError(block, `its key has ${length} bytes, but ${reason}`, "change the key's length");
      return resolved;
    };
    const keys = decoded.keys && {
      encryption: await resolve(decoded.keys.encryption),
      decryption: decoded.keys.decryption && (await resolve(decoded.keys.decryption)),
    };
    const upstream = [keys?.encryption, keys?.decryption].filter(isProvider);
    try {
      const instance = type.create(decoded.values, { ...this.#context, hasKeys: keys !== undefined });
      const text = block.type === "pbkdf2" && decoded.values.passphrase;
      const passphrase = text ? new Secret(toUtf8(text as string)) : undefined;
      const decisive = [...new Set([...Object.keys(decoded.values), ...(decoded.byArgument?.keys() ?? [])])]
        .filter((name) => !type.arguments[name]?.tuning)
        .map((name) => ({ name, value: decoded.values[name], ...decoded.byArgument?.get(name) }));
      return { block: described, instance, keys, passphrase, decisive, refuse, ...joinTraits(decoded, ...upstream) };
    } catch (error) {
      throw about(subject(block), error);
    }
  }
}

function takesAnyLength(): undefined {}

export function isProvider(source: ProviderNode | Secret | undefined): source is ProviderNode {
  return source !== undefined && !(source instanceof Secret);
}

/** The providers that feed a node in one direction, nearest first. */
export function providersOf(node: Node<unknown, unknown>, direction: keyof Keys<unknown>): ProviderNode[] {
  const source = node.keys?.[direction];
  return isProvider(source) ? [source, ...providersOf(source, direction)] : [];
}

/** The same chain, with `secret` in place of the passphrase at its start. */
export function fedWith<N extends Node<PluginBlock, unknown>>(node: N, secret: Secret): N {
  const source = node.keys?.decryption;
  return { ...node, keys: { encryption: secret, decryption: isProvider(source) ? fedWith(source, secret) : secret } };
}

function load<T>(types: ReadonlyMap<string, () => Promise<T>>, block: PluginBlock, what: string): Promise<T> {
  const loader = types.get(block.type);
  if (!loader) throw blockError(block, `unknown ${what} type`, `the types are ${[...types.keys()].join(", ")}`);
  return loader();
}

function subject({ where, address }: Described<PluginBlock>): string {
  return where ? `${where}: ${address}` : address;
}

export function blockError(block: Described<PluginBlock>, message: string, hint: string): TofucryptError {
  return configError(`${subject(block)}: ${message}`, hint);
}
