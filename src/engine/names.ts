import type { Metadata, PluginBlock } from "../core/settings.ts";
import { storedProviders } from "../format/inspect.ts";
import { isProvider, type Node, type ProviderNode, providersOf } from "./setup.ts";

// OpenTofu finds a file's key by its provider's name. Whoever has the key but not the module does not know that name,
// and matches providers by type. The file then chooses only which of its entries a configured provider is shown.

/** From a provider's name in the configuration to its name in a file. */
export type Names = ReadonlyMap<string, string>;

/** OpenTofu 1.9 lists every configured provider in a file. The limit keeps a crafted file from wasting our time. */
const MAX_MATCHES = 16;

/** Every way to pair a chain's providers with distinct entries of the same type. The pairing by name is left out. */
export function namesByType(method: Node<unknown, unknown>, meta: Metadata): Names[] {
  const stored = storedProviders(meta);
  let matches: Names[] = [new Map()];
  for (const { block } of providersOf(method, "decryption")) {
    const entries = stored.filter(({ type }) => type === block.type).slice(0, MAX_MATCHES);
    // A provider may store nothing.
    if (entries.length === 0) continue;
    const extended = (names: Names): Names[] =>
      entries.flatMap(({ name }) =>
        [...names.values()].includes(name) ? [] : new Map(names).set(block.metaKey, name),
      );
    matches = matches.flatMap(extended).slice(0, MAX_MATCHES);
  }
  return matches.filter((names) => [...names].some(([own, name]) => own !== name));
}

/** The same chain, with its providers' metadata under other names. */
export function underNames<N extends Node<PluginBlock, unknown>>(node: N, names: Names): N {
  const renamed = (source: ProviderNode): ProviderNode => ({
    ...underNames(source, names),
    block: { ...source.block, metaKey: names.get(source.block.metaKey) ?? source.block.metaKey },
  });
  if (!node.keys) return node;
  const { encryption, decryption } = node.keys;
  const keys = {
    encryption: isProvider(encryption) ? renamed(encryption) : encryption,
    decryption: isProvider(decryption) ? renamed(decryption) : decryption,
  };
  return { ...node, keys };
}
