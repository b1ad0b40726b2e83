import { memo } from "../core/memo.ts";
import type { TargetName } from "../core/settings.ts";
import { type Attribute, type Body, references } from "../hcl/index.ts";
import { type DeclaredPlugin, type DeclaredTarget, mergeEncryption } from "./encryption-block.ts";

// An `encryption` block as a list of named keys, read from its text alone. No variable need be set.

/** The name of every `unencrypted` method, and of what a target with no block does. */
export const PLAINTEXT = "plaintext";

/** A method, with the key providers that feed it. */
export interface RingKey {
  /** Its key provider's name. With no provider or several, the method's own name. */
  readonly name: string;
  /** The method's address. */
  readonly method: string;
  readonly declared: DeclaredPlugin;
  /** Nearest first. */
  readonly providers: readonly DeclaredPlugin[];
  /** The names under which they store their metadata. */
  readonly metaKeys: readonly string[];
}

export interface KeyRing {
  /** By their methods' addresses, in the order of their declarations. */
  readonly keys: ReadonlyMap<string, RingKey>;
  readonly plugins: ReadonlyMap<string, DeclaredPlugin>;
  /** The addresses of each target's primary method and fallbacks. */
  readonly chains: ReadonlyMap<TargetName, readonly string[]>;
  /** The targets that are `enforced`. */
  readonly enforced: readonly TargetName[];
  /** The first target whose method is missing, or is chosen by an expression. */
  readonly computed: DeclaredTarget | undefined;
}

export function ringOf(bodies: readonly Pick<Body, "content">[]): KeyRing {
  const { plugins, targets } = mergeEncryption(bodies);
  const feeding = (plugin: DeclaredPlugin): DeclaredPlugin[] =>
    addressesIn(argumentOf(plugin, plugin.kind === "method" ? "keys" : "chain")).flatMap((at) => plugins.get(at) ?? []);
  const keys = new Map<string, RingKey>();
  for (const [method, declared] of plugins) {
    if (declared.kind !== "method") continue;
    const nearest = feeding(declared);
    const all = new Set(nearest);
    for (const provider of all) for (const next of feeding(provider)) all.add(next);
    const name = declared.type === "unencrypted" ? PLAINTEXT : ((nearest.length === 1 && nearest[0]) || declared).name;
    keys.set(method, { name, method, declared, providers: [...all], metaKeys: Array.from(all, metaKeyOf) });
  }
  const chains = new Map<TargetName, string[]>();
  let computed: DeclaredTarget | undefined;
  for (const [name, target] of targets) {
    for (let level: DeclaredTarget | undefined = target; level; level = level.fallback) {
      const addresses = addressesIn(level.method);
      if (addresses.length !== 1 || level.method?.expression.kind === "conditional") computed ??= level;
      memo(chains, name, () => []).push(...addresses);
    }
  }
  const enforced = [...targets].flatMap(([name, target]) => (target.enforced ? name : []));
  return { keys, plugins, chains, enforced, computed };
}

export function addressOf({ kind, type, name }: DeclaredPlugin): string {
  return `${kind}.${type}.${name}`;
}

export function metaKeyOf(provider: DeclaredPlugin): string {
  return provider.alias || addressOf(provider);
}

/** An override's argument wins. */
export function argumentOf({ bodies }: DeclaredPlugin, name: string): Attribute | undefined {
  return bodies
    .map((body) => body.content({ attributes: [name], partial: true }).attributes.get(name))
    .findLast(Boolean);
}

/** The methods and key providers that an argument names, also in quotes. */
function addressesIn(attribute: Attribute | undefined): string[] {
  if (!attribute) return [];
  const { expression } = attribute;
  const quoted = expression.kind === "string" || expression.kind === "json-string" ? expression.text : "";
  if (/^(method|key_provider)\.[\w-]+\.[\w-]+$/.test(quoted)) return [quoted];
  const named = references(expression).flatMap(({ root, path: [type, name] }) =>
    (root === "method" || root === "key_provider") && type && name ? `${root}.${type.name}.${name.name}` : [],
  );
  return [...new Set(named)];
}
