import { refusal } from "../../core/errors.ts";
import { commandLine, pathOperand } from "../../core/printable.ts";
import { isUrl } from "../../core/url.ts";
import { isWorkspaceName } from "../../deployments/manifest/manifest.ts";
import type { Discovery } from "../../inventory/finding/discover.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { storedBytes } from "../../inventory/read.ts";
import { backendRef, type Failure, type StateRef } from "../../inventory/reference.ts";
import { OUTCOMES, type Outcome, restoreAll } from "../../preflight/goals/restore.ts";
import { type BatchCall, type Ending, type Job, runBatch } from "../batch.ts";
import { readSource } from "../push.ts";
import { type Coverage, coverageReport, type FileReport, reportOn } from "../report.ts";
import { type Copy, checkIdentity, match, noteIndexGaps, notListed, wasPlaintext } from "./copies.ts";
import { type StoredBackup, wasInUse } from "./index-file.ts";

export interface RestoreResult extends FileReport {
  readonly type: "file";
  /** In a dry run, what would happen. "skipped" is a state that the backup lacks, and that opens as it is. */
  readonly outcome: Outcome;
  readonly serial: number | null;
  /** Where the replaced state is kept, encrypted. */
  readonly replacedCopy: string | null;
  readonly notes: readonly string[];
  /** The codes of the findings that held it back. Its outcome is then "failed". */
  readonly stops: readonly string[];
}

export interface RestoreSummary extends Coverage, Ending {
  readonly type: "summary";
  readonly dryRun: boolean;
  /** The absolute path of the backup that was restored. */
  readonly folder: string;
  readonly files: number;
  readonly counts: Readonly<Record<Outcome, number>>;
}

/** Stores each copy as its deployment's state, with the guards of `push`. A state that has no copy is a failure. */
export async function* restore(
  inventory: Inventory,
  discovery: Discovery,
  backup: StoredBackup,
  call: BatchCall<RestoreResult>,
): AsyncGenerator<RestoreResult | RestoreSummary> {
  const { copies, unlisted, missing } = match(inventory, discovery, backup);
  const failures: Failure[] = [...discovery.failures, ...missing.map((label) => ({ label, error: notListed() }))];
  const existing = new Map(discovery.refs.map((ref) => [ref.label, ref]));
  const [sources, loose] = [new Map<StateRef, Copy>(), [] as Copy[]];
  const hasStatesInUse = copies.some(({ entry }) => wasInUse(entry));
  for (const copy of copies) {
    const { entry, deployment } = copy;
    try {
      if (entry.file === null) await storedBytes(copy, call);
      // The index is not authenticated, so it never chooses a path or a URL to write to.
      if (hasStatesInUse && !wasInUse(entry) && !isUrl(entry.location)) loose.push(copy);
      else {
        const ref = await destinationOf(copy);
        sources.set(existing.get(ref.label) ?? ref, copy);
      }
    } catch (error) {
      failures.push({ label: entry.location, error, deployment });
    }
  }

  const goal = restoreAll((ref) => {
    const copy = sources.get(ref);
    return (
      copy &&
      (async () => {
        const source = await readSource(copy, ref, call);
        checkIdentity(copy, source.state);
        return { ...source, wasPlaintext: wasPlaintext(copy, source.state) };
      })
    );
  });
  const job: Job<Outcome, RestoreResult> = {
    goal,
    outcomes: OUTCOMES,
    failed: (subject, failure) => ({ ...blank(subject), ...failure }),
    done({ action, serial, copy = null }, { task: { ref, found }, notes }) {
      const stored = serial ?? (action.op === "replace" ? action.next : found)?.serial;
      const facts = { serial: stored === undefined ? null : Number(stored), replacedCopy: copy, notes };
      return { ...blank(ref), kind: "state", outcome: action.outcome, ...facts };
    },
  };
  const run = { ...discovery, refs: [...sources.keys(), ...unlisted], failures };
  const { worklist, counts, ending } = yield* runBatch(inventory, run, job, call);

  const { findings } = worklist;
  noteIndexGaps(findings, backup);
  for (const { label, entry } of loose) {
    const message = "it was no workspace's state, so it was not restored";
    findings.add({ code: "left-as-is", message, hint: `its copy is ${label}` }, { location: entry.location });
  }
  const files = Object.values(counts).reduce((sum, count) => sum + count, ending.notReached);
  const totals = { dryRun: call.dryRun === true, folder: backup.folder.path, files, counts };
  yield { type: "summary", ...totals, ...ending, ...coverageReport(run, findings) };
}

async function destinationOf({ entry, deployment, label }: Copy): Promise<StateRef> {
  const workspace = entry.workspace ?? "";
  const byHand = `store it with \`${commandLine("tofucrypt", "push", pathOperand(label), "LOCATION")}\``;
  if (!wasInUse(entry)) throw refusal("it was no deployment's state, so it is not known where it belongs", byHand);
  if (!deployment || !isWorkspaceName(workspace) || !deployment.covers(workspace)) {
    throw refusal(
      `there is no deployment ${entry.deployment} with a workspace ${workspace} here`,
      `run this in the folder in which the backup was made, or ${byHand}`,
    );
  }
  deployment.checkKnown();
  const store = await deployment.backend.store();
  return backendRef(store, { name: store.stateOf(workspace), workspace }, deployment);
}

function blank(subject: StateRef | Failure): RestoreResult {
  return {
    ...{ type: "file", ...reportOn(subject) },
    ...{ outcome: "failed", serial: null, replacedCopy: null, notes: [], stops: [] },
  };
}
