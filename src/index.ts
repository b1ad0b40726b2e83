import {
  type ConfigOptions,
  type Encryption,
  fromConfig,
  fromPassphrase,
  type PassphraseOptions,
  type Platform,
} from "./api/encryption.ts";
import { builtinPlugins } from "./plugins.ts";

export * from "./api/common.ts";
export {
  type AuditOptions,
  audit,
  type BatchOptions,
  type LoadOptions,
  list,
  loadEncryption,
  migrate,
  type RewriteOptions,
  rotate,
} from "./api/folders.ts";
export type { LockedState, Store } from "./core/store.ts";
export type { AuditSummary } from "./operations/audit/audit.ts";
export type { AuditResult } from "./operations/audit/result.ts";
export type { ListedDeployment, ListSummary } from "./operations/list.ts";
export type { RewriteResult, RewriteSummary } from "./operations/rewrite/batch.ts";

const platform = (): Platform => ({ plugins: builtinPlugins, env: process.env, folder: process.cwd() });

/** From the text of a `.tf` file, or of the inside of an `encryption` block. It reads no file and no TF_* variable. */
export function encryptionFromConfig(text: string, options: ConfigOptions = {}): Promise<Encryption> {
  return fromConfig(platform(), text, options);
}

/** PBKDF2 with OpenTofu's defaults, and AES-GCM. Reading tries each of a file's PBKDF2 entries. */
export function encryptionFromPassphrase(passphrase: string, options: PassphraseOptions = {}): Promise<Encryption> {
  return fromPassphrase(platform(), passphrase, options);
}
