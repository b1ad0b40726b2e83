import { hasCode } from "../../core/errors.ts";
import { memo } from "../../core/memo.ts";
import type { Discovery } from "../../inventory/finding/discover.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { findReaders } from "../../inventory/owning/readers.ts";
import { type BatchOptions, inParallel } from "../../inventory/parallel.ts";
import type { Failure, StateRef } from "../../inventory/reference.ts";
import { backupFolder } from "../../transaction/backup-folder.ts";
import {
  aboutFiles,
  type Coverage,
  countBy,
  coverageReport,
  errorReport,
  type FileReport,
  reportOn,
} from "../report.ts";
import { countOldVersions, scrubCommand } from "./old-versions.ts";
import { packedCopies } from "./packed.ts";
import { type Done, OUTCOMES, type Outcome, rewriteFile, type Step, type StepCall } from "./steps.ts";
import { strandedReaders } from "./stranded.ts";
import { undeclaredVariables, unprovenKeys } from "./typos.ts";

export interface RewriteOptions extends StepCall, BatchOptions {
  /** An absolute path. */
  readonly backupDir?: string | undefined;
  /** Hears of each reader that would be stranded, before anything is written. */
  readonly onStranded?: ((warning: string) => void) | undefined;
}

export interface RewriteResult extends FileReport {
  readonly type: "file";
  /** In a dry run, what would happen. "skipped" is a file that turned out to be another workspace's or target's. */
  readonly outcome: Outcome;
  /** The methods before and after; null for plaintext. */
  readonly from: string | null;
  readonly to: string | null;
  readonly notes: readonly string[];
}

export interface RewriteSummary extends Coverage {
  readonly type: "summary";
  readonly dryRun: boolean;
  readonly files: number;
  readonly counts: Readonly<Record<Outcome, number>>;
  /** Files that an interrupt kept us from; they are as they were. */
  readonly notReached: number;
  /** What discovery passed over, and every sign that a file got a key which its own `tofu` does not have. */
  readonly warnings: readonly string[];
  /** How many earlier versions the backends keep of these files. Null in a dry run, or where one would not list them. */
  readonly oldVersions: number | null;
  /** The command that replaces those of them which are exposed. Null when there are none. */
  readonly scrubCommand: string | null;
}

/** Takes `step` with each file, and yields a result for each and then a summary. One failure stops nothing else. */
export async function* rewrite(
  inventory: Inventory,
  discovery: Discovery,
  step: Step,
  options: RewriteOptions,
): AsyncGenerator<RewriteResult | RewriteSummary> {
  const { refs, failures, several } = discovery;
  const call = {
    ...options,
    several,
    ownership: async () => discovery.ownership,
    keepCopy: options.backupDir ? backupFolder(options.backupDir, options.dryRun) : undefined,
  };
  const counts = countBy(OUTCOMES);
  const files = refs.length + failures.length;
  let notReached = files;
  let oldVersions = 0;
  // One result of each kind for a root module, so that memory does not grow with the files.
  const samples = new Map<string, RewriteResult>();
  const keyWarnings = new Map<string, { first: string; count: number }>();
  const counted = (result: RewriteResult): RewriteResult => {
    counts[result.outcome]++;
    notReached--;
    samples.set(JSON.stringify([result.deployment, result.outcome, result.from, result.error?.code]), result);
    return result;
  };
  async function attempt(ref: StateRef): Promise<RewriteResult | undefined> {
    try {
      const done = await rewriteFile(ref, step, call);
      for (const warning of done.warnings ?? [])
        memo(keyWarnings, warning, () => ({ first: ref.label, count: 0 })).count++;
      const left = options.dryRun ? 0 : await countOldVersions(ref, options);
      oldVersions += left;
      return resultOf(ref, done);
    } catch (error) {
      return options.signal?.aborted && !hasCode(error, "service", "io", "conflict") ? undefined : failure(ref, error);
    }
  }

  const stranded = await strandedReaders(await findReaders(inventory, discovery), call);
  for (const warning of stranded.warnings) options.onStranded?.(warning);

  for (const failed of failures) yield counted(failure(failed, failed.error));
  for await (const result of inParallel(refs, options, attempt)) if (result) yield counted(result);
  const coverage = coverageReport(discovery, [
    ...stranded.notCovered,
    ...(await packedCopies(inventory, discovery, options)),
  ]);
  const warnings = [
    ...coverage.warnings,
    ...stranded.warnings,
    ...Array.from(keyWarnings, ([warning, { first, count }]) => aboutFiles(first, count, warning)),
    ...(await undeclaredVariables(refs)),
    ...unprovenKeys([...samples.values()]),
  ];
  const dryRun = options.dryRun === true;
  yield {
    type: "summary",
    ...{ dryRun, files, counts, notReached, ...coverage, warnings },
    oldVersions: dryRun || Number.isNaN(oldVersions) ? null : oldVersions,
    scrubCommand: oldVersions === 0 ? null : scrubCommand(inventory, discovery),
  };
}

function resultOf(
  ref: StateRef | Failure,
  { outcome, kind, workspace, from, to, notes = [], warnings = [] }: Done,
): RewriteResult {
  const report = reportOn(ref, undefined, workspace);
  return {
    type: "file",
    ...report,
    kind: kind ?? null,
    outcome,
    from: from ?? null,
    to: to ?? null,
    notes: [...notes, ...warnings],
  };
}

function failure(ref: StateRef | Failure, error: unknown): RewriteResult {
  return { ...resultOf(ref, { outcome: "failed" }), error: errorReport(error, ref.label) };
}
