import { type Encryption, fromConfig, fromPassphrase, type Platform } from "./api/encryption.ts";
import type { ConfigOptions, PassphraseOptions } from "./api/options.ts";
import { portablePlugins } from "./portable-plugins.ts";

// The entry point for browsers and workers. Nothing that it imports may import a Node built-in.

export * from "./api/common.ts";

const platform: Platform = { plugins: portablePlugins, env: {}, folder: "." };

/**
 * An encryption from the text of a `.tf` file, or of the inside of an `encryption` block. Only `pbkdf2`, `aes_gcm` and
 * `unencrypted` are built in here. Give values in `variables`, and call `close` on the result when you are done.
 * Throws a TofucryptError: "config" for text that cannot be parsed, and "usage" for a wrong argument. A fault in a key
 * provider's arguments comes from the first call that needs that key.
 */
export function encryptionFromConfig(text: string, options: ConfigOptions = {}): Promise<Encryption> {
  return fromConfig(platform, text, options);
}

/**
 * An encryption with AES-GCM and PBKDF2, under OpenTofu's defaults. Reading tries each of a file's PBKDF2 entries.
 * Writing names the key provider `keyName`, which must be its name in the configuration of the `tofu` that reads it.
 * Throws a TofucryptError "usage" for a wrong argument. A passphrase under 16 bytes makes its calls throw "config".
 */
export function encryptionFromPassphrase(passphrase: string, options: PassphraseOptions = {}): Promise<Encryption> {
  return fromPassphrase(platform, passphrase, options);
}
