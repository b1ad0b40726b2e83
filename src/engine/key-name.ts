import type { GroupFacts, KeyOrigin } from "../core/secret.ts";
import { type MethodNode, type ProviderNode, providersOf } from "./setup.ts";

/** Which key protects a file. It is safe to publish: nothing in it is computed from a key or a passphrase. */
export interface KeyName {
  /** The type of the provider at the start of the chain, or of a method that has no provider. */
  readonly type: string;
  /** The service's name for the key, such as an ARN. Where no service holds the key, the block's address. */
  readonly id: string;
  readonly version: string | null;
}

/** What the recovery of one file's key showed of that key. */
export interface KeyFacts {
  readonly keyName: KeyName;
  /** The service opened the file with another key than the block names. */
  readonly usedForeignKey: boolean;
  /** The key's version is below the run's minimum. Undefined when there is no minimum, or nothing to compare it with. */
  readonly isOutdated: boolean | undefined;
  readonly group?: GroupFacts | undefined;
}

/** In a chain, each provider derives its key from the next, so the last one's key is the one that protects the file. */
export function keyFacts(method: MethodNode, originOf: (provider: ProviderNode) => KeyOrigin | undefined): KeyFacts {
  const root = providersOf(method, "decryption").at(-1);
  const { type, address } = (root ?? method).block;
  const { id = address, version = null, isForeign = false, isOutdated, group } = (root && originOf(root)) ?? {};
  if (group) {
    const compared = group.keys.flatMap((key) => key.isOutdated ?? []);
    const outdated = compared.length > 0 ? compared.includes(true) : undefined;
    return { keyName: { type: "key-group", id: address, version }, usedForeignKey: false, isOutdated: outdated, group };
  }
  return { keyName: { type, id, version }, usedForeignKey: isForeign, isOutdated };
}
