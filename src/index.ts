import { type Encryption, fromConfig, fromPassphrase, type Platform } from "./api/encryption.ts";
import type { ConfigOptions, PassphraseOptions } from "./api/options.ts";
import { builtinPlugins } from "./plugins.ts";

export * from "./api/common.ts";
export {
  audit,
  backup,
  list,
  loadEncryption,
  migrate,
  restoreBackup,
  rotate,
  scrub,
  verifyBackup,
} from "./api/folders.ts";
export { addKey, type KeyOptions, listKeys, removeKey, useKey } from "./api/keys.ts";
export type {
  AuditOptions,
  BackupOptions,
  BatchOptions,
  LoadOptions,
  PushOptions,
  ReadOptions,
  RestoreBackupOptions,
  ReviewOptions,
  RewriteOptions,
  ScrubOptions,
  VerifyBackupOptions,
} from "./api/options.ts";
export { diff, type OutputValue, outputs, planJson, readState, show, showPlans } from "./api/review.ts";
export type { Source } from "./api/run.ts";
export { history, push, restore } from "./api/states.ts";
export type { Finding, FindingCode } from "./core/findings.ts";
export type { LeftLock } from "./core/run-locks.ts";
export type { LockedState, Store } from "./core/store.ts";
export type { AuditSummary } from "./operations/audit/audit.ts";
export type { AuditResult } from "./operations/audit/result.ts";
export type { BackupResult, BackupSummary } from "./operations/backup/backup.ts";
export type { RestoreResult, RestoreSummary } from "./operations/backup/restore.ts";
export type { VerifyResult, VerifySummary } from "./operations/backup/verify.ts";
export type { Diff } from "./operations/diff.ts";
export type { HistoryEntry, HistorySummary } from "./operations/history.ts";
export type { KeyChange } from "./operations/keys/change.ts";
export type { DeploymentKeys, KeysSummary } from "./operations/keys/list.ts";
export type { KeyRequest } from "./operations/keys/new-key.ts";
export type { ListedDeployment, ListSummary } from "./operations/list.ts";
export type { PushResult } from "./operations/push.ts";
export type { RewriteResult, RewriteSummary } from "./operations/rewrite/rewrite.ts";
export type { ScrubResult, ScrubSummary } from "./operations/scrub.ts";
export type { Summary } from "./operations/show.ts";
export type { ValueChange } from "./review/differences.ts";
export type { FleetSummary } from "./review/fleet.ts";
export type { PlanJson } from "./review/plan-json.ts";

const platform = (): Platform => ({ plugins: builtinPlugins, env: process.env, folder: process.cwd() });

/**
 * An encryption from the text of a `.tf` file, or of the inside of an `encryption` block. It takes no variable file and
 * no TF_* variable into account: give values in `variables`. Call `close` on the result when you are done.
 * Throws a TofucryptError: "config" for text that cannot be parsed, and "usage" for a wrong argument. A fault in a key
 * provider's arguments comes from the first call that needs that key.
 */
export function encryptionFromConfig(text: string, options: ConfigOptions = {}): Promise<Encryption> {
  return fromConfig(platform(), text, options);
}

/**
 * An encryption with AES-GCM and PBKDF2, under OpenTofu's defaults. Reading tries each of a file's PBKDF2 entries.
 * Writing names the key provider `keyName`, which must be its name in the configuration of the `tofu` that reads it.
 * Throws a TofucryptError "usage" for a wrong argument. A passphrase under 16 bytes makes its calls throw "config".
 */
export function encryptionFromPassphrase(passphrase: string, options: PassphraseOptions = {}): Promise<Encryption> {
  return fromPassphrase(platform(), passphrase, options);
}
