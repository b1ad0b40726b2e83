import { primitives } from "#primitives";
import { passphraseSettings } from "../config/passphrase.ts";
import { textSettings } from "../config/text.ts";
import type { Environment, Plugins } from "../core/plugins.ts";
import { Runtime } from "../core/runtime.ts";
import type { Settings } from "../core/settings.ts";
import { Engine } from "../engine/engine.ts";
import { recognise } from "../format/recognise.ts";
import { checkArgument, checkedBytes, checkOptions } from "./checks.ts";
import type { CallOptions, ConfigOptions, DecryptOptions, PassphraseOptions, PluginOptions } from "./options.ts";

// The part of the library that needs no disk, and so runs in browsers too.

export interface Encryption {
  /**
   * The exact plaintext of a state or plan, once its tag is checked. Plaintext input passes only where OpenTofu would
   * let it. `file` is not changed.
   * Throws a TofucryptError: "wrong-key" if no method opens it, "malformed" or "limit" for a damaged or hostile file,
   * "malformed" for an archive copy unless `archiveCopy` is set,
   * "refused" for plaintext that is not allowed, "service" if a key service fails, and "config" or "missing-variable".
   */
  decrypt(file: Uint8Array, options?: DecryptOptions): Promise<Decrypted>;
  /**
   * An envelope under the primary method and a fresh key. It has been decrypted and compared before it is returned.
   * `plaintext` is not changed.
   * Throws a TofucryptError: "malformed" for what is neither a state nor a plan, "refused" for what is encrypted
   * already, "service" if a key service fails, and "config" or "missing-variable".
   */
  encrypt(plaintext: Uint8Array, options?: CallOptions): Promise<Uint8Array>;
  /** Closes the connections to key services and forgets derived keys. */
  close(): Promise<void>;
}

export interface Decrypted {
  readonly plaintext: Uint8Array;
  readonly kind: "state" | "plan";
  /** Such as `method.aes_gcm.main`. Null for plaintext whose target has no block. */
  readonly method: string | null;
  /** The file is not stored as the primary method would store it. */
  readonly usedFallback: boolean;
}

/** What differs between Node and a browser. */
export interface Platform {
  readonly plugins: Plugins;
  readonly env: Environment;
  readonly folder: string;
}

export async function fromConfig(platform: Platform, text: string, options: ConfigOptions): Promise<Encryption> {
  checkOptions(options);
  checkArgument(typeof text === "string", "the configuration must be a string");
  return onSettings(platform, textSettings(text, options.variables ?? {}, options.workspace ?? "default"), options);
}

export async function fromPassphrase(
  platform: Platform,
  passphrase: string,
  options: PassphraseOptions,
): Promise<Encryption> {
  checkOptions(options);
  checkArgument(typeof passphrase === "string", "the passphrase must be a string");
  return onSettings(platform, passphraseSettings(passphrase, options.keyName), options);
}

function onSettings(platform: Platform, settings: Settings, options: PluginOptions): Encryption {
  const { env = platform.env, maxIterations, timeoutMs } = options;
  const runtime = new Runtime({
    plugins: withOwnPlugins(platform.plugins, options),
    primitives,
    env,
    maxIterations,
    timeoutMs,
  });
  return encryptionOn(new Engine(runtime, platform.folder, settings), () => runtime.close());
}

export function encryptionOn(engine: Engine, close: () => Promise<void>): Encryption {
  return {
    async decrypt(file, options = {}) {
      const found = recognise(checked(file, options));
      const call = { ...options, copies: options.archiveCopy ? "states" : undefined } as const;
      const { plaintext, method = null, usedFallback } = await engine.open(found, call);
      options.signal?.throwIfAborted();
      return { plaintext: plaintext.bytes, kind: plaintext.kind, method, usedFallback };
    },
    async encrypt(plaintext, options = {}) {
      const envelope = await engine.encrypt(recognise(checked(plaintext, options)), options);
      options.signal?.throwIfAborted();
      return envelope;
    },
    close,
  };
}

export function withOwnPlugins(builtin: Plugins, { keyProviders = {}, methods = {} }: PluginOptions): Plugins {
  const loaders = <T>(types: Readonly<Record<string, T>>): [string, () => Promise<T>][] =>
    Object.entries(types).map(([name, type]) => [name, async () => type]);
  return {
    keyProviders: new Map([...builtin.keyProviders, ...loaders(keyProviders)]),
    methods: new Map([...builtin.methods, ...loaders(methods)]),
  };
}

function checked(bytes: Uint8Array, options: CallOptions): Uint8Array {
  checkOptions(options);
  options.signal?.throwIfAborted();
  return checkedBytes(bytes);
}
