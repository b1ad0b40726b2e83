import { isQuietCopy } from "../../api/results.ts";
import type { AuditSummary } from "../../operations/audit/audit.ts";
import type { AuditResult } from "../../operations/audit/result.ts";
import { plural, table, tally } from "../batch-output.ts";
import { aboutCopies, aboutFallbacks, acceptances, keyOf, limits, nextSteps, ownerOf, remarks } from "./wording.ts";

export function auditTable(results: readonly AuditResult[], summary: AuditSummary): string[] {
  const rows = results
    .filter((result) => !isQuietCopy(result))
    .map((result) => [
      result.status,
      result.location,
      result.workspace ?? "",
      keyOf(result),
      remarks(result).join("; "),
    ]);
  const secrets = (summary.secrets ?? []).map((secret) => {
    const { name, locations } = secret;
    const more = locations.length > 1 ? ` and ${plural(locations.length - 1, "other file")}` : "";
    return [`  ${name}`, [ownerOf(secret), `in ${locations[0]}${more}`].filter(Boolean).join(", ")];
  });
  return [
    ...table([["STATUS", "FILE", "WORKSPACE", "KEY", "FINDINGS"], ...rows]),
    ...(secrets.length > 0 ? ["", "Secrets to change:", ...table(secrets)] : []),
    "",
    tally(summary.files, summary.counts),
    ...aboutCopies(results),
    ...nextSteps(results, summary).flatMap(({ text, command }) => (command ? [text, `  ${command}`] : text)),
    ...acceptances(summary),
    ...limits(summary),
    ...aboutFallbacks(summary),
  ];
}
