import type { ErrorReport } from "../../core/error-report.ts";
import type { KeyName } from "../../engine/key-name.ts";
import type { Origin } from "../../format/archive-copy.ts";
import { storedProviders } from "../../format/inspect.ts";
import type { MemberName } from "../../format/key-group.ts";
import type { Recognised } from "../../format/recognise.ts";
import type { FileReport } from "../report.ts";

// What an audit says of one file.

export const STATUSES = [
  "plaintext",
  "fallback",
  "unreadable",
  "mid-rewrite",
  "current",
  "encrypted",
  "empty",
] as const;
/**
 * "encrypted" is an envelope that was not opened: under `noKeys`, or an old copy with no old key to try. An envelope
 * whose backend keeps plaintext beside it counts as "plaintext".
 */
export type Status = (typeof STATUSES)[number];

/** "fails": the file needs attention, whatever its status. "unchecked": a check could not be made on it. */
export const REMARKS = {
  "readable-by-others": "informs",
  "tracked-by-git": "informs",
  "not-utf8": "informs",
  "other-key": "informs",
  "other-text": "informs",
  "show-json": "informs",
  incomplete: "informs",
  "left-behind": "informs",
  published: "informs",
  "plaintext-beside": "fails",
  "weak-pbkdf2": "fails",
  "key-not-allowed": "fails",
  "old-key-version": "fails",
  "too-old": "fails",
  "other-members": "fails",
  "old-format": "fails",
  "old-key-opens": "fails",
  "old-key-unchecked": "unchecked",
  "unsafe-chain": "fails",
  "key-in-git": "fails",
  "reader-locked-out": "fails",
  "digest-mismatch": "fails",
  "digest-unchecked": "unchecked",
  "member-unchecked": "unchecked",
  "key-version-unknown": "informs",
  "age-unknown": "unchecked",
} as const;

/** What is worth saying of one file. Each that fails is part of a finding of the run. */
export interface Remark {
  readonly code: keyof typeof REMARKS;
  readonly message: string;
}

export interface AuditResult extends FileReport {
  readonly type: "file";
  readonly status: Status;
  /** The method that opened it, and the key behind that method. */
  readonly method: string | null;
  readonly key: KeyName | null;
  /** The old keys that open it, by the flag or block that gives each. */
  readonly oldKeys: readonly string[];
  /** Of its stored bytes. Null where they were not all read. */
  readonly sha256: string | null;
  /** The ID of an earlier version; null for a current file. */
  readonly version: string | null;
  /** For a backup, an archive copy or an earlier version: the location of its state. */
  readonly copyOf: string | null;
  /** For an archive copy that opened: what it records of its original. */
  readonly origin: Origin | null;
  /** No root module in the checkout names it. It fails only if it is plaintext, or an old key opens it. */
  readonly unclaimed: boolean;
  /** The archive, backup, log or dump in which it was found. No command rewrites such a copy. */
  readonly container: string | null;
  readonly git: GitPlace | null;
  /** RFC 3339. Null where nothing keeps that time. */
  readonly lastWritten: string | null;
  /** These four are what the envelope claims. Opening it proves the first two. */
  readonly serial: number | null;
  readonly lineage: string | null;
  readonly keyProviders: readonly string[];
  readonly keyVersion: string | null;
  /** For a key group's file: the members that it lists, with the key of each that was seen to open it. */
  readonly members: readonly (MemberName & { readonly key: KeyName | null })[] | null;
  readonly findings: readonly Remark[];
  /** Why it does not fail the audit although it would: the flag that accepted that, or the manifest's reason. */
  readonly accepted: string | null;
  readonly secrets?: readonly string[];
}

/** Where a blob is in a repository's history. */
export interface GitPlace {
  /** The location of the repository. */
  readonly repository: string;
  readonly blob: string;
  /** From the top of the repository, in the first commit that has the blob. */
  readonly path: string;
  readonly commit: string;
  /** That commit's date, in RFC 3339. */
  readonly date: string;
  /** The first ten refs that reach it, and the reflog if that does. */
  readonly refs: readonly string[];
  /** How many more refs reach it. */
  readonly moreRefs: number;
}

/** Where a result's file is kept, which decides what can be done about it. */
export function placeOf({ git, container, version }: AuditResult): "git" | "version" | "container" | "file" {
  return git ? "git" : version !== null ? "version" : container !== null ? "container" : "file";
}

export function needsAttention({ status, findings, accepted, unclaimed }: AuditResult): boolean {
  if (accepted !== null) return false;
  if (unclaimed) return status === "plaintext" || status === "fallback";
  return !["current", "encrypted", "empty"].includes(status) || findings.some(({ code }) => REMARKS[code] === "fails");
}

/** Whether it is an old version, an archive copy or a backup with nothing wrong. A report counts these, and lists none. */
export function isQuietCopy(result: AuditResult): boolean {
  const { origin, version, container, status, findings } = result;
  const isCopy = origin !== null || version !== null || container === result.location;
  return isCopy && ["current", "encrypted", "empty"].includes(status) && findings.length === 0;
}

/** Whether its error says nothing about the file, as during an outage. */
export function couldNotJudge({ error }: Pick<AuditResult, "error">): boolean {
  return error !== null && !["wrong-key", "malformed", "limit"].includes(error.code);
}

/** An error about several methods has the cause in its details. */
export function whyUnread({ message, details }: ErrorReport): string {
  return [message, ...details.slice(0, 1)].join(": ");
}

/** A result with only what the file tells without a key. */
export function blank(report: FileReport, status: Status, file?: Recognised): AuditResult {
  const providers = file?.kind === "envelope" ? storedProviders(file.meta) : [];
  const version = providers.map(({ parameters }) => parameters.key_version).find(Boolean);
  return {
    type: "file",
    ...report,
    status,
    ...{
      method: null,
      key: null,
      oldKeys: [],
      sha256: null,
      version: null,
      copyOf: null,
      origin: null,
      unclaimed: false,
      container: null,
      git: null,
      lastWritten: null,
    },
    serial: file?.serial === undefined ? null : Number(file.serial),
    lineage: file?.lineage ?? null,
    keyProviders: providers.map(({ name }) => name),
    keyVersion: version ? String(version) : null,
    members: providers.find(({ members }) => members)?.members?.map((member) => ({ ...member, key: null })) ?? null,
    findings: [],
    accepted: null,
  };
}
