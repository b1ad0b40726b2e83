import type { AuditSummary } from "../operations/audit/audit.ts";
import type { AuditResult, Status } from "../operations/audit/result.ts";
import { plural, table, tally } from "./batch-output.ts";

export function auditTable(results: readonly AuditResult[], summary: AuditSummary): string[] {
  const rows = results.map((result) => [
    result.status,
    result.location,
    result.workspace ?? "",
    keyOf(result),
    remarks(result).join("; "),
  ]);
  const secrets = results.flatMap(({ location, secrets = [] }) =>
    secrets.length > 0 ? ["", `Exposed in ${location}:`, ...secrets.map((name) => `  ${name}`)] : [],
  );
  return [
    ...table([["STATUS", "FILE", "WORKSPACE", "KEY", "FINDINGS"], ...rows]),
    ...secrets,
    "",
    tally(summary.files, summary.counts),
    ...conclusions(results, summary),
  ];
}

export function keyOf({ method, keyProviders, keyVersion }: AuditResult): string {
  return [method ?? keyProviders.join(", "), keyVersion && `(key version ${keyVersion})`].filter(Boolean).join(" ");
}

export function remarks({ findings, error }: AuditResult): string[] {
  return [...findings.map(({ message }) => message), ...(error ? [error.message] : [])];
}

/** What to do next, and what the run shows about fallbacks. */
export function conclusions(
  results: readonly AuditResult[],
  { counts, unusedFallbacks, notCovered }: AuditSummary,
): string[] {
  const has = (old: boolean, ...statuses: Status[]): boolean =>
    results.some(({ version, status }) => (version !== null) === old && statuses.includes(status));
  const weak = results.some(({ findings }) => findings.some(({ code }) => code === "weak-pbkdf2"));
  const unused = (unusedFallbacks ?? []).map(
    ({ deployment, method, files }) =>
      `The fallback ${method} is not used by ${files === 1 ? "the" : "any of the"} ${plural(files, "file")} of ${deployment === "." ? "this root module" : deployment}.`,
  );
  return [
    has(false, "plaintext") &&
      "Encrypt the plaintext with `tofucrypt migrate --from-plaintext`, then change the secrets that it exposed.",
    has(false, "fallback", "mid-rewrite") && "Finish with `tofucrypt migrate`.",
    has(true, "plaintext", "fallback") && "Replace the exposed old versions with `tofucrypt scrub`.",
    has(true, "unreadable") && "For old versions that need a retired key, give it with a --from flag.",
    weak && "Bring weak derivations up to the configuration with `tofucrypt rotate`.",
    counts.encrypted > 0 && "No key was used, so nothing shows that the encrypted files open.",
    ...notCovered.map(({ location, reason }) => `Not covered: ${location}: ${reason}.`),
    ...unused,
    unused.length > 0 && "Earlier versions, CI artifacts and other projects may still need those keys.",
  ].filter((line) => line !== false);
}
