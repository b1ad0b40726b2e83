import { isQuietCopy, needsAttention } from "../../api/results.ts";
import { sentenceOf } from "../../core/findings.ts";
import { memo } from "../../core/memo.ts";
import type { AuditSummary } from "../../operations/audit/audit.ts";
import type { AuditResult } from "../../operations/audit/result.ts";
import { plural, table, tally } from "../batch-output.ts";
import {
  aboutCopies,
  aboutFallbacks,
  aboutOldKeys,
  aboutSecrets,
  acceptances,
  fateOf,
  keyOf,
  nextSteps,
  remarks,
  runFindings,
  scopeOf,
  verdictOf,
  whereExposed,
} from "./wording.ts";

/** With more healthy files than this, the table counts them by key. */
const MAX_HEALTHY = 20;
/** Of the findings that have one code and level. */
const MAX_ALIKE = 3;

/** What needs attention comes first, and the verdict and the scope last. */
export function auditTable(results: readonly AuditResult[], summary: AuditSummary, listsAll: boolean): string[] {
  const listed = results.filter((result) => listsAll || !isQuietCopy(result));
  const isHealthy = (result: AuditResult): boolean => !needsAttention(result) && remarks(result).length === 0;
  const healthy = listed.filter((result) => !needsAttention(result) && (isHealthy(result) || result.unclaimed));
  const isFolded = !listsAll && healthy.length > MAX_HEALTHY;
  const folded = new Set(isFolded ? healthy : []);
  const rows = listed
    .filter((result) => !folded.has(result))
    .sort((a, b) => Number(needsAttention(b)) - Number(needsAttention(a)))
    .map((result) => [
      result.status,
      result.location,
      result.workspace ?? "",
      keyOf(result),
      remarks(result).join("; "),
    ]);
  const all = summary.secrets ?? [];
  const secrets = all
    .filter(({ state }) => listsAll || state !== "changed")
    .map((secret) => [`  ${secret.name}`, whereExposed(secret), fateOf(secret)]);
  const parts = [
    rows.length > 0 ? table([["STATUS", "FILE", "WORKSPACE", "KEY", "FINDINGS"], ...rows]) : [],
    isFolded ? [`${plural(folded.size, "file")} need no attention, and --verbose lists them:`, ...byKey(healthy)] : [],
    secrets.length > 0 ? [listsAll ? "Exposed secrets:" : "Secrets to change:", ...table(secrets)] : [],
    [
      ...findingLines(results, summary),
      ...nextSteps(results, summary).flatMap(({ text, command }) => (command ? [text, `  ${command}`] : text)),
      ...acceptances(summary),
      // The fallbacks have lines of their own.
      ...aboutOldKeys({ ...summary, oldKeys: summary.oldKeys.filter(({ source }) => source !== "fallback") }),
      ...aboutFallbacks(summary),
    ],
    [
      tally(summary.files, summary.counts),
      ...aboutCopies(results),
      ...aboutSecrets(summary),
      verdictOf(summary),
      scopeOf(summary),
    ],
  ];
  return parts.filter((lines) => lines.length > 0).flatMap((lines, i) => (i > 0 ? ["", ...lines] : lines));
}

function byKey(results: readonly AuditResult[]): string[] {
  const all = new Map<string, AuditResult[]>();
  for (const result of results)
    memo(all, result.unclaimed ? "unclaimed" : keyOf(result) || result.status, () => []).push(result);
  return table([...all].sort().map(([key, { length }]) => [`  ${key}`, plural(length, "file")]));
}

/** The findings that no row of the table shows. Many that are alike take a few lines. */
export function findingLines(results: readonly AuditResult[], summary: AuditSummary): string[] {
  const alike = new Map<string, ReturnType<typeof runFindings>>();
  for (const finding of runFindings(results, summary))
    memo(alike, `${finding.level} ${finding.code}`, () => []).push(finding);
  return [...alike.values()].flatMap((findings) => {
    const hints = new Set<string | null>([null]);
    const lines = findings.slice(0, MAX_ALIKE).flatMap((finding) => {
      const { level, code, hint } = finding;
      const isNew = hints.size < hints.add(hint).size;
      return [`${level}: ${sentenceOf(finding)} [${code}]`, ...(isNew ? [`  hint: ${hint}`] : [])];
    });
    const more = findings.length - MAX_ALIKE;
    return more > 0 ? [...lines, `  and ${more} more like these, which --json lists`] : lines;
  });
}
