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
export {
  diff,
  type OutputValue,
  outputs,
  planJson,
  type ReadOptions,
  type ReviewOptions,
  readState,
  type Source,
  show,
} from "./api/review.ts";
export type { LockedState, Store } from "./core/store.ts";
export type { AuditSummary } from "./operations/audit/audit.ts";
export type { AuditResult } from "./operations/audit/result.ts";
export type { Diff } from "./operations/diff.ts";
export type { ListedDeployment, ListSummary } from "./operations/list.ts";
export type { RewriteResult, RewriteSummary } from "./operations/rewrite/batch.ts";
export type { Summary } from "./operations/show.ts";
export type { ValueChange } from "./review/differences.ts";
export type { PlanJson } from "./review/plan-json.ts";

const platform = (): Platform => ({ plugins: builtinPlugins, env: process.env, folder: process.cwd() });

/** From the text of a `.tf` file, or of the inside of an `encryption` block. It reads no file and no TF_* variable. */
export function encryptionFromConfig(text: string, options: ConfigOptions = {}): Promise<Encryption> {
  return fromConfig(platform(), text, options);
}

/** PBKDF2 with OpenTofu's defaults, and AES-GCM. Reading tries each of a file's PBKDF2 entries. */
export function encryptionFromPassphrase(passphrase: string, options: PassphraseOptions = {}): Promise<Encryption> {
  return fromPassphrase(platform(), passphrase, options);
}
