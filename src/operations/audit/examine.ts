import type { TargetCall } from "../../engine/engine.ts";
import { storedProviders } from "../../format/inspect.ts";
import { isEmpty, type Plaintext, type Recognised, recognise } from "../../format/recognise.ts";
import type { BatchOptions } from "../../inventory/parallel.ts";
import { decrypt, isMidRewrite, storedBytes } from "../../inventory/read.ts";
import { pathOf, type StateRef } from "../../inventory/reference.ts";
import { errorReport, type FileReport, reportOn } from "../report.ts";
import { othersCanRead, secretNames } from "./exposure.ts";

export const STATUSES = [
  "plaintext",
  "fallback",
  "unreadable",
  "mid-rewrite",
  "current",
  "encrypted",
  "empty",
] as const;
/** "encrypted" is an envelope that was not opened, under `noKeys`. */
export type Status = (typeof STATUSES)[number];

export interface AuditOptions extends BatchOptions, TargetCall {
  /** Classify without any key, and run no configured program. */
  readonly noKeys?: boolean | undefined;
  /** List the names of what is sensitive in plaintext files. */
  readonly secrets?: boolean | undefined;
  /** Also the earlier versions that remote backends keep. */
  readonly history?: boolean | undefined;
}

export interface Finding {
  readonly code: "readable-by-others" | "tracked-by-git" | "weak-pbkdf2" | "not-utf8";
  readonly message: string;
}

export interface AuditResult extends FileReport {
  readonly type: "file";
  readonly status: Status;
  /** The method that opened it. */
  readonly method: string | null;
  /** The ID of an earlier version; null for a current file. */
  readonly version: string | null;
  /** These four are what the envelope claims. Opening it proves the first two. */
  readonly serial: number | null;
  readonly lineage: string | null;
  readonly keyProviders: readonly string[];
  readonly keyVersion: string | null;
  readonly findings: readonly Finding[];
  readonly secrets?: readonly string[];
}

export function needsAttention({ status, findings }: AuditResult): boolean {
  return !["current", "encrypted", "empty"].includes(status) || findings.some(({ code }) => code === "weak-pbkdf2");
}

export function couldNotJudge({ error }: Pick<AuditResult, "error">): boolean {
  return error !== null && !["wrong-key", "malformed", "limit"].includes(error.code);
}

/** The status of one file. It does not throw. */
export async function examine(
  ref: StateRef,
  options: AuditOptions,
  isTracked?: (path: string) => Promise<boolean>,
): Promise<AuditResult> {
  let file: Recognised | undefined;
  try {
    if (await isMidRewrite(ref)) return blank(reportOn(ref), "mid-rewrite");
    const stored = await storedBytes(ref, options);
    if (isEmpty(stored)) return blank(reportOn(ref), "empty");
    file = recognise(stored);
    const findings: Finding[] = file.savedAs
      ? [{ code: "not-utf8", message: `saved as ${file.savedAs}, which OpenTofu does not read` }]
      : [];

    if (file.kind !== "envelope") {
      const path = pathOf(ref);
      if (path && (await othersCanRead(path)))
        findings.push({ code: "readable-by-others", message: "others can read it" });
      if (path && (await isTracked?.(path))) findings.push({ code: "tracked-by-git", message: "git tracks it" });
      return { ...blank(reportOn(ref, file), "plaintext", file), findings, ...secretsIn(file, options) };
    }
    if (options.noKeys) return { ...blank(reportOn(ref, file), "encrypted", file), findings };
    const { plaintext, workspace, method = null, usedFallback, weakness } = await decrypt(ref.claim, file, options);
    if (weakness) findings.push({ code: "weak-pbkdf2", message: `PBKDF2 with ${weakness}` });
    return {
      ...blank(reportOn(ref, plaintext, workspace), usedFallback ? "fallback" : "current", file),
      method,
      findings,
    };
  } catch (error) {
    return { ...blank(reportOn(ref, file), "unreadable", file), error: errorReport(error, ref.label) };
  }
}

function secretsIn(file: Plaintext, { secrets }: AuditOptions): Pick<AuditResult, "secrets"> {
  try {
    return secrets ? { secrets: secretNames(file) } : {};
  } catch {
    // It is plaintext all the same, and that is the finding.
    return { secrets: ["(the names could not be read)"] };
  }
}

export function blank(report: FileReport, status: Status, file?: Recognised): AuditResult {
  const providers = file?.kind === "envelope" ? storedProviders(file.meta) : [];
  const version = providers.map(({ parameters }) => parameters.key_version).find(Boolean);
  const keyProviders = providers.map(({ name }) => name);
  return {
    type: "file",
    ...report,
    status,
    method: null,
    version: null,
    serial: file?.serial === undefined ? null : Number(file.serial),
    lineage: file?.lineage ?? null,
    keyProviders,
    keyVersion: version ? String(version) : null,
    findings: [],
  };
}
