import { readSavedBackend } from "../../config/saved-backend.ts";
import { hasCode } from "../../core/errors.ts";
import type { Concern } from "../../core/findings.ts";
import { isUnencrypted } from "../../core/settings.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { advice, weakness } from "../../engine/check.ts";
import type { Discovery } from "../../inventory/finding/discover.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { findReaders } from "../../inventory/owning/readers.ts";
import { type Coverage, countBy, coverageReport, noteCoverage, noteGaps } from "../report.ts";
import { CopyExaminer } from "./copies.ts";
import { type Evidence, evidenceOf } from "./evidence.ts";
import type { AuditOptions } from "./examine.ts";
import { savedCredentials } from "./exposure.ts";
import { auditFiles, withVersions } from "./files.ts";
import type { GitHistory } from "./git-history.ts";
import { checkPolicy } from "./policy.ts";
import { type AuditResult, couldNotJudge, needsAttention, STATUSES, type Status } from "./result.ts";
import { type ExposedSecret, SecretList } from "./secrets.ts";
import { Verdicts } from "./verdicts.ts";

export interface AuditSummary extends Coverage, Evidence {
  readonly type: "summary";
  readonly files: number;
  readonly counts: Readonly<Record<Status, number>>;
  /** How many of the files are archive copies that opened. */
  readonly archiveCopies: number;
  /** The files that a stop names, unless it was accepted. */
  readonly needAttention: number;
  /** Files that could not be judged, as during an outage. They are counted as unreadable too. */
  readonly failed: number;
  /** Null unless the run was unfiltered and covered everything. History, artifacts and other projects may still need them. */
  readonly unusedFallbacks: readonly UnusedFallback[] | null;
  /** With `secrets`: all that the plaintext files expose, each once. */
  readonly secrets: readonly ExposedSecret[] | null;
  /** With `gitHistory`: each repository that was searched. */
  readonly repositories: readonly GitHistory[];
}

export interface UnusedFallback {
  readonly root: string;
  readonly deployment: string;
  readonly method: string;
  /** How many of that root module's files were examined. */
  readonly files: number;
}

/** Yields the status of each file, proved by decrypting, and then a summary. It takes no lock and changes nothing. */
export async function* audit(
  inventory: Inventory,
  discovery: Discovery,
  options: AuditOptions,
): AsyncGenerator<AuditResult | AuditSummary> {
  checkPolicy(options, inventory.site);
  const evidence = await evidenceOf(inventory, discovery, options);
  const files = await withVersions(discovery, options);
  const examiner = new CopyExaminer(inventory, discovery, options);
  const secrets = new SecretList();
  const verdicts = new Verdicts(inventory, discovery, await findReaders(inventory, discovery), options);
  const { findings } = verdicts;
  const counts = countBy(STATUSES);
  const totals = { files: 0, archiveCopies: 0, needAttention: 0, failed: 0 };
  const uses = new Map(
    discovery.deployments.map(({ name }) => [name, { files: 0, methods: new Set<string | null>() }]),
  );
  const counted = (given: AuditResult): AuditResult => {
    const result = verdicts.record(given);
    const use = uses.get(result.deployment ?? "");
    if (use) Object.assign(use, { files: use.files + 1, methods: use.methods.add(result.method) });
    counts[result.status]++;
    secrets.add(result);
    totals.files++;
    totals.archiveCopies += Number(result.origin !== null);
    totals.needAttention += Number(needsAttention(result));
    totals.failed += Number(couldNotJudge(result));
    return result;
  };

  for await (const result of auditFiles(files, examiner, verdicts, options)) yield counted(result);
  const repositories: GitHistory[] = [];
  if (options.gitHistory) {
    const { auditGitHistory } = await import("./git-history.ts");
    for await (const result of auditGitHistory(inventory, discovery, examiner, options)) {
      if ("status" in result) yield counted(result);
      else repositories.push(result);
    }
  }
  options.signal?.throwIfAborted();

  const met = new Set([...discovery.deployments, ...discovery.refs.map(({ claim }) => claim.deployment)]);
  noteCoverage(findings, files);
  noteGaps(findings, [...verdicts.readers.unchecked, ...examiner.gaps]);
  for (const deployment of met)
    for (const concern of await adviceOn(deployment))
      findings.add(concern, { location: deployment.name, deployment: deployment.name });
  const coverage = coverageReport(files, findings);
  const readerMethods = await verdicts.methodsOfReaders();
  const complete =
    !discovery.filtered &&
    !options.noKeys &&
    counts.unreadable + counts["mid-rewrite"] + coverage.notCovered.length === 0;
  const unusedFallbacks: UnusedFallback[] = [];
  for (const deployment of complete ? discovery.deployments : []) {
    const { name, folder } = deployment;
    const { files = 0, methods } = uses.get(name) ?? {};
    const isUnused = (method: string): boolean => !methods?.has(method) && !readerMethods.get(name)?.has(method);
    const unused = files === 0 ? [] : (await fallbacksOf(deployment)).filter(isUnused);
    unusedFallbacks.push(...unused.map((method) => ({ root: folder.name, deployment: name, method, files })));
  }
  yield {
    type: "summary",
    ...evidence,
    ...totals,
    counts,
    ...coverage,
    unusedFallbacks: complete ? unusedFallbacks : null,
    secrets: options.secrets ? secrets.entries() : null,
    repositories,
  };
}

async function adviceOn(deployment: Deployment): Promise<Concern[]> {
  const { folder, inputs, site, backend } = deployment;
  const concerns: Concern[] = [];
  // That is reported as a failure, or as not covered.
  if (inputs.declared?.failure) return concerns;
  try {
    const saved = await readSavedBackend(folder, inputs.env);
    const settings = saved && site.files.label(saved.path);
    if (saved && !inputs.declared && saved.type !== "local" && (await backend.type()) === "local") {
      const message = `${settings} names a ${saved.type} backend that is no longer configured, so its states were not examined`;
      concerns.push({ code: "not-covered", message });
    }
    const credentials = saved ? savedCredentials(saved) : [];
    if (credentials.length > 0) {
      const message = `${settings} holds credentials in plaintext (${credentials.join(", ")}); pass them in the environment`;
      concerns.push({ code: "saved-credentials", message });
    }
    concerns.push(...(await advice(await deployment.keys())).map(weakness));
  } catch (error) {
    if (!hasCode(error, "config", "missing-variable", "io", "limit", "service", "refused")) throw error;
    concerns.push(weakness(`the configuration could not be checked: ${error.message}`));
  }
  return concerns;
}

async function fallbacksOf(deployment: Deployment): Promise<string[]> {
  try {
    const { settings } = await deployment.keys();
    const chains = [await settings.target("state"), await settings.target("plan")].map(
      (target) => target?.methods ?? [],
    );
    const primaries = chains.map(([primary]) => primary);
    const fallbacks = chains.flat().filter((method) => !primaries.includes(method) && !isUnencrypted(method));
    return [...new Set(fallbacks.map(({ address }) => address))];
  } catch {
    // A note says what is wrong with it.
    return [];
  }
}
