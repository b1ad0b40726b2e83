import type { Arguments, Values } from "./arguments.ts";
import type { Primitives } from "./primitives/contract.ts";
import type { Secret } from "./secret.ts";

// `core` has what every other folder may use: errors, limits, findings, secrets and the cryptographic primitives. It also
// has the two contracts. This file is the one for key providers and methods, and `store.ts` the one for backends.

export type Environment = Readonly<Record<string, string | undefined>>;

export interface Call {
  readonly signal?: AbortSignal | undefined;
}

export interface KeyCall extends Call {
  /** The key of the provider named by `chain`, for the same direction. */
  readonly upstream?: Secret | undefined;
  /** The file is being judged, so a key group asks all its members and not only until one answers. */
  readonly everyMember?: boolean | undefined;
  /** The passphrases of the run's old keys, which a key group tries on a member whose own does not open its entry. */
  readonly oldPassphrases?: (() => Promise<readonly Secret[]>) | undefined;
}

export interface GroupCheck {
  readonly members: readonly { readonly name: string; readonly type: string; readonly recipient?: string }[];
  /** The names of the members that wrapped and unwrapped a key on their own. */
  readonly proven: readonly string[];
  readonly warnings: readonly string[];
  /** Why each member that was not tried was not. */
  readonly unchecked: readonly string[];
}

/** What a file's metadata asks of a provider that derives its key. */
export interface Demand {
  readonly keyLength: number;
  /** The iterations, times the key's blocks. Zero if the configuration itself asks for as many. */
  readonly extraIterations: number;
  /** The most `extraIterations` that all entries of one file may add up to. */
  readonly limit: number;
}

export interface KeyProvider {
  /** A key to encrypt one file with, and what to store beside that file to get the key back. */
  createKey(call: KeyCall): Promise<{ key: Secret; meta?: Uint8Array }>;
  /**
   * The key that `meta` stands for, or undefined when it is not this provider's file. It never creates a key.
   * The secret's origin, if it has one, names the key in reports.
   * Throws "wrong-key" when a service denies that the metadata is this key's, and "service" when it cannot tell.
   */
  recoverKey(meta: Uint8Array | undefined, call: KeyCall): Promise<Secret | undefined>;
  /** The length of the keys that it creates, where that is known without creating one. */
  readonly keyLength?: number | undefined;
  /** What `recoverKey` would do with `meta`, where that is known beforehand. It does none of that work. */
  demand?(meta: Uint8Array): Demand | undefined;
  /** How `meta` falls short of the configured strength, if it does. */
  weakness?(meta: Uint8Array): string | undefined;
  /** For a key group: checks each member's arguments, and with `keys` its key too. */
  checkMembers?(call: Call & { readonly keys?: boolean | undefined }): Promise<GroupCheck>;
  /** For a key group: its members' passphrases, so that no output shows them. */
  passphrases?(): Promise<Secret[]>;
  /** For a key group: the names of the members that a new key would leave out. */
  skippedMembers?(): Promise<string[]>;
  /** For a key group: the names of the former members whose files it still opens. */
  retiredMembers?(): Promise<readonly string[]>;
}

export interface Method {
  /** Leaves `plaintext` as it is. The caller may overwrite the result. */
  encrypt(plaintext: Uint8Array, key: Secret | undefined, call: Call): Promise<Uint8Array>;
  /** Throws "wrong-key" unless the ciphertext is authentic. It may overwrite `ciphertext`, to spare a copy. */
  decrypt(ciphertext: Uint8Array, key: Secret | undefined, call: Call): Promise<Uint8Array>;
}

export interface PluginContext {
  /** Where relative paths start and programs run. */
  readonly folder: string;
  readonly env: Environment;
  readonly primitives: Primitives;
  /** The most PBKDF2 iterations that a file may demand, where the user raised the limit. */
  readonly maxIterations?: number | undefined;
  /** The oldest key version that counts as current: a number, or a version's ID. */
  readonly minKeyVersion?: string | undefined;
  /** The age identities that the user gave for this run, one on a line. */
  readonly recoveryKey?: Secret | undefined;
  /** Reads those that the environment names. It may have been set long ago, so they count only where nothing else can. */
  readonly standbyRecoveryKey?: (() => Promise<Secret | undefined>) | undefined;
  /** The time limit for one call to a service, retries included. */
  readonly timeoutMs: number;
  /** One value per `name` for the whole run, such as a client. `close` runs when the run ends. */
  shared<T>(name: string, make: () => T, close?: (value: T) => unknown): T;
  /** The same, but also shared by deployments with other environments. So it must hold no credential and no key. */
  sharedByAll?<T>(name: string, make: () => T): T;
}

interface PluginType<A extends Arguments, Instance> {
  readonly arguments: A;
  /** The argument that takes another provider's keys. The engine resolves it, so it is not among `arguments`. */
  readonly keys?: {
    readonly name: string;
    readonly required?: boolean;
    /** Why a key of this many bytes will not do, if it will not. */
    refuse?(length: number): string | undefined;
  };
  /** Checks the arguments, throwing "config". It contacts nothing, so that `check` can call it. */
  create(values: Values<A>, context: PluginContext & { readonly hasKeys: boolean }): Instance;
}

export type KeyProviderType<A extends Arguments = Arguments> = PluginType<A, KeyProvider>;
export type MethodType<A extends Arguments = Arguments> = PluginType<A, Method>;

/** Plug-ins by their type name, each loaded on first use. */
export interface Plugins {
  readonly keyProviders: ReadonlyMap<string, () => Promise<KeyProviderType>>;
  readonly methods: ReadonlyMap<string, () => Promise<MethodType>>;
}
