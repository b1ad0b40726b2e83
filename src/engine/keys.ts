import { encodeBase64 } from "../core/base64.ts";
import { about, TofucryptError } from "../core/errors.ts";
import { checkIterations } from "../core/limits.ts";
import { memo } from "../core/memo.ts";
import type { Call, Demand, KeyCall } from "../core/plugins.ts";
import type { KeyOrigin, Secret } from "../core/secret.ts";
import type { Metadata, PluginBlock, ProviderBlock } from "../core/settings.ts";
import { type KeyFacts, keyFacts } from "./key-name.ts";
import {
  blockError,
  type Described,
  isProvider,
  type MethodNode,
  type Node,
  type ProviderNode,
  providersOf,
} from "./setup.ts";

type Consumer = Node<PluginBlock, unknown>;

/** The file holds nothing from which this provider could recover a key, as after a rename. */
export class NoKey extends TofucryptError {
  readonly provider: Described<ProviderBlock>;

  constructor(provider: Described<ProviderBlock>, meta: Metadata) {
    const { address, metaKey } = provider;
    const name = metaKey === address ? address : `${address} under its alias "${metaKey}"`;
    super(
      "wrong-key",
      meta.has(metaKey) ? `${name} gives no decryption key for this file` : `the file has no metadata for ${name}`,
    );
    this.provider = provider;
  }
}

/** Makes the key that `consumer` encrypts with, adding to `meta` what each provider in its chain needs later. */
export async function createKey(
  consumer: Consumer,
  meta: Map<string, Uint8Array>,
  call: Call,
): Promise<Secret | undefined> {
  const source = consumer.keys?.encryption;
  if (!isProvider(source)) return source;
  const { address, metaKey } = source.block;
  const upstream = await createKey(source, meta, call);
  const created = await source.instance.createKey({ ...call, upstream }).catch(rethrowAbout(address));
  if (created.meta && meta.has(metaKey)) {
    const hint = "give each its own encrypted_metadata_alias";
    throw blockError(source.block, "another provider in its chain stores metadata under the same name", hint);
  }
  if (created.meta) meta.set(metaKey, created.meta);
  const reason = consumer.refuse(created.key.length);
  if (reason) throw blockError(source.block, `its key has ${created.key.length} bytes, but ${reason}`, "change it");
  return created.key;
}

/**
 * Recovers the keys of one file, asking a provider once however many methods it feeds.
 *
 * Metadata is not authenticated, so whoever can write the file decides how long we work. All its entries therefore
 * share one limit. An entry counts once, however many passphrases are tried on it: the user chose their number.
 */
export class FileKeys {
  readonly call: KeyCall;
  readonly #keys = new Map<ProviderNode, Map<string | undefined, Promise<Secret | undefined>>>();
  readonly #origins = new Map<ProviderNode, KeyOrigin | undefined>();
  readonly #counted = new Set<string>();
  #spent = { iterations: 0 };

  constructor(call: KeyCall) {
    this.call = call;
  }

  /** For a passphrase that the user did not give. It counts each entry again, against the same limit. */
  forGuess(): FileKeys {
    const guess = new FileKeys(this.call);
    guess.#spent = this.#spent;
    return guess;
  }

  /** The key that `consumer` decrypts with; undefined only when it takes none. */
  async key(consumer: Consumer, meta: Metadata): Promise<Secret | undefined> {
    this.#admit(consumer, meta);
    return this.#recover(consumer, meta);
  }

  /** Call it once `key` has given the method's key. */
  factsOf(method: MethodNode): KeyFacts {
    return keyFacts(method, (provider) => this.#origins.get(provider));
  }

  /** Checks the key lengths and the cost of a whole chain, before any of it is derived. */
  #admit(consumer: Consumer, meta: Metadata): void {
    const chain = providersOf(consumer, "decryption");
    const demands = chain.flatMap((source, position) => {
      const demand = demandOf(source, meta);
      if (!demand) return [];
      checkLength(chain[position - 1] ?? consumer, source, demand.keyLength);
      return [{ ...demand, entry: source.block.metaKey }];
    });
    const uncounted = demands.filter(({ entry, extraIterations }) => extraIterations > 0 && !this.#counted.has(entry));
    const total = uncounted.reduce((sum, { extraIterations }) => sum + extraIterations, this.#spent.iterations);
    for (const { limit } of uncounted) checkIterations(total, limit);
    for (const { entry } of uncounted) this.#counted.add(entry);
    this.#spent.iterations = total;
  }

  async #recover(consumer: Consumer, meta: Metadata): Promise<Secret | undefined> {
    if (!consumer.keys) return undefined;
    const source = consumer.keys.decryption;
    if (!source) throw new TofucryptError("wrong-key", "its keys have no decryption_key");
    if (!isProvider(source)) return source;

    const { address, metaKey } = source.block;
    const upstream = await this.#recover(source, meta);
    const stored = meta.get(metaKey);
    const key = await memo(
      memo(this.#keys, source, () => new Map()),
      stored && encodeBase64(stored),
      () => source.instance.recoverKey(stored, { ...this.call, upstream }).catch(rethrowAbout(address)),
    );
    if (!key) throw new NoKey(source.block, meta);
    checkLength(consumer, source, key.length);
    this.#origins.set(source, key.origin);
    return key;
  }
}

function demandOf({ block, instance }: ProviderNode, meta: Metadata): Demand | undefined {
  const stored = meta.get(block.metaKey);
  try {
    return stored && instance.demand?.(stored);
  } catch (error) {
    throw about(block.address, error);
  }
}

function checkLength(consumer: Consumer, { block }: ProviderNode, length: number): void {
  const reason = consumer.refuse(length);
  if (reason) throw new TofucryptError("wrong-key", `${block.address} gives a key of ${length} bytes, but ${reason}`);
}

export function rethrowAbout(subject: string): (error: unknown) => never {
  return (error) => {
    throw about(subject, error);
  };
}
