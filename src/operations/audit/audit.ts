import { readSavedBackend } from "../../config/saved-backend.ts";
import { hasCode } from "../../core/errors.ts";
import { isUnencrypted } from "../../core/settings.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { advice } from "../../engine/check.ts";
import type { Discovery } from "../../inventory/discover.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { inParallel } from "../../inventory/parallel.ts";
import { pathOf, type StateRef } from "../../inventory/reference.ts";
import { versionRef, versionsOf } from "../../inventory/versions.ts";
import { countBy, errorReport, reportOn } from "../report.ts";
import {
  type AuditOptions,
  type AuditResult,
  blank,
  couldNotJudge,
  examine,
  needsAttention,
  STATUSES,
  type Status,
} from "./examine.ts";
import { gitTracker, savedCredentials } from "./exposure.ts";

export interface AuditSummary {
  readonly type: "summary";
  readonly files: number;
  readonly counts: Readonly<Record<Status, number>>;
  /** Files that are plaintext, on a fallback, weak, unreadable or mid-rewrite. */
  readonly needAttention: number;
  /** Files that could not be judged, as during an outage. They are counted as unreadable too. */
  readonly failed: number;
  /** Advice about configurations, and what discovery passed over. */
  readonly warnings: readonly string[];
  /** Null unless the run was complete and unfiltered. History, artifacts and other projects may still need them. */
  readonly unusedFallbacks: readonly UnusedFallback[] | null;
}

export interface UnusedFallback {
  readonly root: string;
  readonly method: string;
  /** How many of that root module's files were examined. */
  readonly files: number;
}

/** Yields the status of each file, proved by decrypting, and then a summary. It takes no lock and changes nothing. */
export async function* audit(
  { deployments: { working } }: Inventory,
  discovery: Discovery,
  options: AuditOptions,
): AsyncGenerator<AuditResult | AuditSummary> {
  const isTracked = gitTracker(working.inputs.env);
  const statusOf = async (ref: StateRef): Promise<AuditResult> => ({
    ...(await examine(ref, options, isTracked)),
    version: ref.version ?? null,
  });
  const { refs, failures, warnings } = options.history ? await withVersions(discovery, options) : discovery;
  const counts = countBy(STATUSES);
  const totals = { files: 0, needAttention: 0, failed: 0 };
  const uses = new Map(
    discovery.deployments.map(({ folder }) => [folder.name, { files: 0, methods: new Set<string | null>() }]),
  );
  const counted = (result: AuditResult): AuditResult => {
    const use = uses.get(result.root ?? "");
    if (use) Object.assign(use, { files: use.files + 1, methods: use.methods.add(result.method) });
    counts[result.status]++;
    totals.files++;
    totals.needAttention += Number(needsAttention(result));
    totals.failed += Number(couldNotJudge(result));
    return result;
  };

  for (const failure of failures) {
    yield counted({ ...blank(reportOn(failure), "unreadable"), error: errorReport(failure.error, failure.label) });
  }
  for await (const result of inParallel(refs, options, statusOf)) {
    options.signal?.throwIfAborted();
    yield counted(result);
  }
  options.signal?.throwIfAborted();

  const met = new Set([...discovery.deployments, ...discovery.refs.map(({ claim }) => claim.deployment)]);
  const advised = [...warnings];
  for (const deployment of met) advised.push(...(await adviceOn(deployment)));
  const complete = !discovery.filtered && !options.noKeys && counts.unreadable + counts["mid-rewrite"] === 0;
  const unusedFallbacks: UnusedFallback[] = [];
  for (const deployment of complete ? discovery.deployments : []) {
    const { files = 0, methods } = uses.get(deployment.folder.name) ?? {};
    const unused = files === 0 ? [] : (await fallbacksOf(deployment)).filter((method) => !methods?.has(method));
    unusedFallbacks.push(...unused.map((method) => ({ root: deployment.folder.name, method, files })));
  }
  yield { type: "summary", ...totals, counts, warnings: advised, unusedFallbacks: complete ? unusedFallbacks : null };
}

/** Adds the earlier versions of remote states. Those of local ones are backups, which discovery has found as files. */
async function withVersions(
  discovery: Discovery,
  options: AuditOptions,
): Promise<Pick<Discovery, "refs" | "failures" | "warnings">> {
  const all = { refs: [] as StateRef[], failures: [...discovery.failures], warnings: [...discovery.warnings] };
  const expand = async (ref: StateRef): Promise<void> => {
    const { slot, label } = ref;
    try {
      const versions = slot?.store.history && !pathOf(ref) ? await versionsOf(ref, options) : undefined;
      if (!slot?.store.history) all.warnings.push(`${label}: this backend keeps no history that tofucrypt can read`);
      const deleted = versions?.length && !versions.some(({ current }) => current);
      all.refs.push(
        ...(deleted ? [] : [ref]),
        ...(versions ?? []).filter(({ current }) => !current).map((version) => versionRef(ref, version)),
      );
    } catch (error) {
      all.failures.push({ label, error });
    }
  };
  for await (const _ of inParallel(discovery.refs, options, expand));
  return all;
}

async function adviceOn(deployment: Deployment): Promise<string[]> {
  const { name, folder, inputs, site, backend } = deployment;
  const lines: string[] = [];
  try {
    const saved = await readSavedBackend(folder, inputs.env);
    const settings = saved && site.files.label(saved.path);
    if (saved && saved.type !== "local" && (await backend.type()) === "local")
      lines.push(
        `${settings} names a ${saved.type} backend that is no longer configured, so its states were not examined`,
      );
    const credentials = saved ? savedCredentials(saved) : [];
    if (credentials.length > 0)
      lines.push(
        `${settings} holds credentials in plaintext (${credentials.join(", ")}); pass them in the environment`,
      );
    lines.push(...(await advice(await deployment.keys())).map((line) => (name === "." ? line : `${name}: ${line}`)));
  } catch (error) {
    if (!hasCode(error, "config", "missing-variable", "io", "limit")) throw error;
    lines.push(`the configuration could not be checked: ${error.message}`);
  }
  return lines;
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
    // The warnings name what is wrong with it.
    return [];
  }
}
