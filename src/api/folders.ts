import { resolve } from "node:path";
import { batchSignal } from "../cloud/breaker.ts";
import { usageError } from "../core/errors.ts";
import { givenPath } from "../core/given-path.ts";
import { type Discovery, discover, discoveryOf, type Selection } from "../inventory/finding/discover.ts";
import { type AuditSummary, audit as auditFiles } from "../operations/audit/audit.ts";
import { examines } from "../operations/audit/depth.ts";
import type { AuditResult } from "../operations/audit/result.ts";
import { type BackupResult, type BackupSummary, backup as backUp } from "../operations/backup/backup.ts";
import { readBackup, type StoredBackup } from "../operations/backup/index-file.ts";
import type { RestoreResult, RestoreSummary } from "../operations/backup/restore.ts";
import type { VerifyResult, VerifySummary } from "../operations/backup/verify.ts";
import type { BatchCall } from "../operations/batch.ts";
import { type ListedDeployment, type ListSummary, list as listAll } from "../operations/list.ts";
import { type RewriteResult, type RewriteSummary, rewrite } from "../operations/rewrite/rewrite.ts";
import type { Run } from "../operations/run.ts";
import { type ScrubResult, type ScrubSummary, scrub as scrubAll } from "../operations/scrub.ts";
import { toPrimary } from "../preflight/goals/rewrite.ts";
import { checkArgument } from "./checks.ts";
import { type Encryption, encryptionOn } from "./encryption.ts";
import type {
  AnyOptions,
  AuditOptions,
  BackupOptions,
  BatchOptions,
  LoadOptions,
  RestoreBackupOptions,
  RewriteOptions,
  ScrubOptions,
  VerifyBackupOptions,
} from "./options.ts";
import { hooksOf, jobCall, type Purpose, runFor, sourceRef, useRun } from "./run.ts";

// The part of the library that works on folders and stores.

/**
 * Reads the root module in `dir` as `tofu` would: its files, variables, workspace and TF_ENCRYPTION. Key providers are
 * contacted only when a call needs them. Call `close` on the result when you are done.
 * Throws a TofucryptError: "io" if `dir` or a named file cannot be read, "config" for a configuration that cannot be
 * parsed, and "usage" for a wrong option. A fault in a key provider's arguments, such as "missing-variable", comes
 * from the first call that needs that key.
 */
export async function loadEncryption(options: LoadOptions = {}): Promise<Encryption> {
  const { deployments, close } = await runFor(options, "working");
  try {
    return encryptionOn(await (await deployments.working()).keys(), close);
  } catch (error) {
    await close();
    throw error;
  }
}

/**
 * Decrypts each state and plan in `locations`, and yields its status as soon as that is known. The last item is a
 * summary. It also examines old versions, git history and the other states in each bucket, and changes nothing.
 * A file or backend that fails is a result with `error`. The run is clean only if the summary has `passed`.
 * The iteration throws a TofucryptError only where the whole run fails: "usage" for a wrong option, "config" for a
 * broken manifest, and "io" if no file is found. After an abort it throws the signal's reason.
 */
export function audit(options: AuditOptions = {}): AsyncIterable<AuditResult | AuditSummary> {
  const selection = {
    readOnly: true,
    unclaimed: examines(options, "unclaimed"),
    deleted: examines(options, "history"),
    mayBeEmpty: options.gitHistory || options.noKeys,
  };
  return batch(options, "auditing", selection, (run, found, { signal }) =>
    auditFiles(run, found, { ...options, signal }),
  );
}

/**
 * Yields each deployment in `locations`, with its states and where each input of its key comes from. The last item is a
 * summary. It lists backends, and runs Terragrunt and a manifest's commands, but derives and fetches no key.
 * It throws as `audit` does, except that finding nothing is no error.
 */
export function list(options: BatchOptions = {}): AsyncIterable<ListedDeployment | ListSummary> {
  return batch(options, "listing", { mayBeEmpty: true, postponesUnits: true }, listAll);
}

/**
 * Encrypts each state and plan in `locations` that is not under its deployment's primary method yet, in place and under
 * OpenTofu's lock. Plaintext needs `fromPlaintext` or an unencrypted fallback. It never asks for confirmation.
 * Yields a result for each file as it ends, and then a summary. Nothing happens until you iterate.
 * It checks the whole run before it writes. A file that fails, or that a finding holds back, has the outcome "failed",
 * and stays whole. The summary's `findings` say why, and `accept` lets one kind through. Only a fault that keeps
 * repeating stops other files, and the summary has those in `halts`. A lock that stays behind is in its `locksLeft`.
 * Leaving the loop or aborting finishes the files in hand and releases their locks. It throws as `audit` does.
 */
export function migrate(options: RewriteOptions = {}): AsyncIterable<RewriteResult | RewriteSummary> {
  return rewriteAll(options, false);
}

/**
 * As `migrate`, but also re-encrypts the files that are under the primary method, each with a fresh key. With an
 * unchanged passphrase that is only a new salt, which revokes nothing.
 */
export function rotate(options: RewriteOptions = {}): AsyncIterable<RewriteResult | RewriteSummary> {
  return rewriteAll(options, true);
}

/**
 * Replaces each old version that is plaintext or needs an old key with an encrypted archive copy, and deletes it for
 * good. It deletes nothing of a state until the primary key opens that state. It never asks for confirmation.
 * Yields a result for each old version, and then a summary. It fails and throws as `migrate` does.
 */
export function scrub(options: ScrubOptions = {}): AsyncIterable<ScrubResult | ScrubSummary> {
  return batch(options, "working", { deleted: true }, (run, found, call) => {
    const { discardUnreadable, keep } = options;
    checkArgument(keep === undefined || (Number.isInteger(keep) && keep >= 0), "keep must be a whole number");
    return scrubAll(run, found, { ...call, discardUnreadable, keep });
  });
}

/**
 * Saves an encrypted copy of each current state in a new folder below `output`, with an index. It takes no lock and
 * changes no state. If a state fails or a deployment is missed, the folder gets no `index.json`.
 * Yields a result for each state, and then a summary. It fails and throws as `migrate` does.
 */
export function backup(options: BackupOptions): AsyncIterable<BackupResult | BackupSummary> {
  return batch(options, "working", { postponesUnits: true }, async function* (run, found, call) {
    const { output, dryRun } = options as BackupOptions & AnyOptions;
    checkArgument(typeof output === "string" && output !== "", "output must name a folder");
    checkArgument(!dryRun, "backup has no dry run");
    const recipients = await (await import("../groups/age.ts")).checkedRecipients(options.recipients);
    yield* backUp(run, found, { ...call, parent: resolve(run.site.folder, output), recipients });
  });
}

/**
 * Opens every copy in a backup, with `recoveryKeyFile` or its deployment's keys. A copy that is missing, does not open or
 * is not the one in the index is a result with `error`, and so is a state in `locations` that the index lacks. The last
 * item is a summary. It changes nothing. It throws as `audit` does, and "io" for a folder with no usable index.
 */
export function verifyBackup(options: VerifyBackupOptions): AsyncIterable<VerifyResult | VerifySummary> {
  return batch(options, "working", { mayBeEmpty: true }, async function* (run, found, call) {
    const { verify } = await import("../operations/backup/verify.ts");
    yield* verify(run, found, await backupIn(run, options), call);
  });
}

/**
 * Stores each copy in a backup as the state of its deployment in `dir`, as `push` does. A state that has no copy, or no
 * deployment here, has the outcome "failed". The last item is a summary. It fails and throws as `migrate` does.
 */
export function restoreBackup(options: RestoreBackupOptions): AsyncIterable<RestoreResult | RestoreSummary> {
  return batch(options, "working", { mayBeEmpty: true }, async function* (run, found, call) {
    const { locations, exclude, shard } = options as AnyOptions;
    checkArgument(!(locations ?? exclude ?? shard), "restoreBackup selects states only by deployments and workspace");
    const { restore } = await import("../operations/backup/restore.ts");
    yield* restore(run, found, await backupIn(run, options), call);
  });
}

function backupIn({ site }: Run, { backupDir }: VerifyBackupOptions): Promise<StoredBackup> {
  checkArgument(typeof backupDir === "string" && backupDir !== "", "backupDir must name a folder");
  return readBackup(givenPath(site.folder, backupDir, "the backup"));
}

function rewriteAll(options: RewriteOptions, renew: boolean): AsyncGenerator<RewriteResult | RewriteSummary> {
  return batch(options, "working", { postponesUnits: true }, (run, found, call) => {
    const { fromPlaintext, toPlaintext } = options;
    const backupDir = options.backupDir === undefined ? undefined : resolve(run.site.folder, options.backupDir);
    return rewrite(run, found, toPrimary({ fromPlaintext, toPlaintext }, renew), {
      ...call,
      backupDir,
      toPlaintext,
    });
  });
}

/** Leaving the loop early, or aborting, waits for the files in hand and releases their locks. */
async function* batch<Result extends { readonly type: string }>(
  options: BatchOptions,
  purpose: Purpose,
  selection: Selection,
  operation: (run: Run, found: Discovery, call: BatchCall<unknown>) => AsyncIterable<Result>,
): AsyncGenerator<Result> {
  const { run, release } = await useRun(options, purpose);
  const signal = batchSignal(options.signal);
  const call = { ...jobCall(options), signal };
  let hasToldOfLocks = hooksOf(options) !== undefined;
  try {
    const { locations = ["."], exclude, shard, concurrency = 1 } = options;
    const { index, count } = shard ?? { index: 1, count: 1 };
    if (![concurrency, index, count].every((number) => Number.isInteger(number) && number >= 1) || index > count)
      throw usageError("concurrency or shard is out of range", "both count from 1");
    checkArgument(locations.every(Boolean), "locations must have no empty entry");
    const hooks = hooksOf(options);
    const found =
      hooks && locations[0] === "-"
        ? { ...(await discoveryOf(run, [await sourceRef(run, "-", options)])), locations: ["-"] }
        : await discover(run, locations, { ...selection, exclude, shard, signal, onlyKeys: options.onlyKeys });
    hooks?.onFound?.(found.refs.length + found.failures.length);
    for await (const result of operation(run, found, call)) {
      hasToldOfLocks ||= result.type === "summary";
      yield result;
    }
    signal.throwIfAborted();
  } finally {
    await release();
    // biome-ignore lint/correctness/noUnsafeFinally: a program that left the loop has no summary to learn of them from.
    if (!hasToldOfLocks && !call.locks.isEmpty) throw call.locks.asError();
  }
}
