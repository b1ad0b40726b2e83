import type { Discovery } from "../../inventory/finding/discover.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { type Failure, isOurCopy, type StateRef } from "../../inventory/reference.ts";
import { unreachableCopies } from "../../inventory/unpacking/containers.ts";
import type { Goal } from "../../preflight/goal.ts";
import { OUTCOMES, type Outcome } from "../../preflight/goals/rewrite.ts";
import { goesAhead, keyOf } from "../../preflight/worklist.ts";
import { BackupFolder } from "../../transaction/backup-folder.ts";
import { type BatchCall, type Ending, type Job, runBatch } from "../batch.ts";
import { type Coverage, coverageReport, type FileReport, noteGaps, reportOn } from "../report.ts";
import { countOldVersions, scrubCommand } from "./old-versions.ts";

export interface RewriteCall extends BatchCall<RewriteResult> {
  /** An absolute path. */
  readonly backupDir?: string | undefined;
  readonly toPlaintext?: boolean | undefined;
}

export interface RewriteResult extends FileReport {
  readonly type: "file";
  /** In a dry run, what would happen. "skipped" is a file that the run does not apply to; its notes say why. */
  readonly outcome: Outcome;
  readonly isArchiveCopy: boolean;
  /** The methods before and after; null for plaintext. */
  readonly from: string | null;
  readonly to: string | null;
  readonly notes: readonly string[];
  /** The codes of the findings that held it back. Its outcome is then "failed". */
  readonly stops: readonly string[];
}

export interface RewriteSummary extends Coverage, Ending {
  readonly type: "summary";
  readonly dryRun: boolean;
  readonly files: number;
  readonly counts: Readonly<Record<Outcome, number>>;
  /** How many earlier versions the backends keep of these files. Null in a dry run, after a halt, or where one would not list them. */
  readonly oldVersions: number | null;
  /** The command that replaces those of them which are exposed. Null when there are none. */
  readonly scrubCommand: string | null;
}

/** Takes each file to `goal`, and yields a result for each and then a summary. */
export async function* rewrite(
  inventory: Inventory,
  discovery: Discovery,
  goal: Goal<Outcome>,
  call: RewriteCall,
): AsyncGenerator<RewriteResult | RewriteSummary> {
  const backups = call.backupDir === undefined ? undefined : new BackupFolder(call.backupDir);
  await backups?.checkWritable();
  const keepCopy = backups && ((ref: StateRef, envelope: Uint8Array) => backups.keep(ref.label, envelope));
  const { worklist, counts, ending } = yield* runBatch(inventory, discovery, jobFor(goal), { ...call, keepCopy });

  const { findings, tasks } = worklist;
  const dryRun = call.dryRun === true;
  noteGaps(findings, await worklist.uncheckedReaders());
  if (!call.toPlaintext) noteGaps(findings, await unreachableCopies(discovery.containers, counts.rekeyed > 0, call));
  const dealtWith = tasks.flatMap((task) =>
    goesAhead(task) && task.actions[0]?.outcome !== "skipped" ? task.ref : [],
  );
  // The run that finishes a halted one will count them.
  const isCounted = !dryRun && ending.halts.length === 0;
  const oldVersions = !isCounted ? 0 : await countOldVersions(dealtWith, call);
  yield {
    type: "summary",
    ...{ dryRun, files: tasks.length + discovery.failures.length, counts, ...ending },
    ...coverageReport(discovery, findings),
    oldVersions: isCounted ? oldVersions : null,
    // A state that goes back to plaintext has no key for archive copies.
    scrubCommand: oldVersions === 0 || call.toPlaintext ? null : scrubCommand(inventory, discovery),
  };
}

function jobFor(goal: Goal<Outcome>): Job<Outcome, RewriteResult> {
  const blank = (subject: StateRef | Failure, workspace?: string): RewriteResult => ({
    ...{ type: "file", ...reportOn(subject, undefined, workspace) },
    ...{
      outcome: "failed",
      isArchiveCopy: "claim" in subject && isOurCopy(subject),
      from: null,
      to: null,
      notes: [],
      stops: [],
    },
  });
  return {
    goal,
    outcomes: OUTCOMES,
    failed: (subject, failure) => ({ ...blank(subject), ...failure }),
    done({ action }, { task: { ref, found }, notes }) {
      const key = keyOf(action);
      const from = found?.opened?.method ?? null;
      return {
        ...blank(ref, action.workspace ?? key?.workspace ?? found?.opened?.workspace),
        ...{ outcome: action.outcome, kind: found?.kind ?? action.kind ?? null, from, notes },
        to: action.op === "none" ? (action.method ?? from) : (key?.recipe.method ?? null),
      };
    },
  };
}
