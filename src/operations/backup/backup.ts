import { fails } from "../../core/findings.ts";
import type { Discovery } from "../../inventory/finding/discover.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { type Failure, originalOf, type StateRef } from "../../inventory/reference.ts";
import { backUp, OUTCOMES, type Outcome } from "../../preflight/goals/copy.ts";
import { BackupFolder } from "../../transaction/backup-folder.ts";
import { type Job, type JobCall, runBatch } from "../batch.ts";
import { type Coverage, coverageReport, type FileReport, reportOn } from "../report.ts";
import { indexFile, namesFor } from "./index-file.ts";

export interface BackupCall extends JobCall {
  /** An absolute path. Each run makes a new folder in it. */
  readonly parent: string;
  /** age public keys. With any, the copies are for those keys alone. */
  readonly recipients?: readonly string[] | undefined;
}

export interface BackupResult extends FileReport {
  readonly type: "file";
  /** "unverified" is an envelope that was copied as it is, although no key here opened it. */
  readonly outcome: Outcome;
  /** The copy's path in the backup's folder. */
  readonly file: string | null;
  readonly serial: number | null;
  readonly lineage: string | null;
  /** The state itself is plaintext. */
  readonly plaintext: boolean;
  readonly notes: readonly string[];
  /** The codes of the findings that held it back. */
  readonly stops: readonly string[];
}

export interface BackupSummary extends Coverage {
  readonly type: "summary";
  /** The absolute path of the folder that this run made. */
  readonly folder: string;
  /** No state failed, and no deployment was missed. Only then does the folder have an `index.json`. */
  readonly complete: boolean;
  readonly files: number;
  readonly counts: Readonly<Record<Outcome, number>>;
}

/** Copies each current state, encrypted, and then writes the index. It takes no lock, and changes no state. */
export async function* backup(
  inventory: Inventory,
  discovery: Discovery,
  call: BackupCall,
): AsyncGenerator<BackupResult | BackupSummary> {
  const time = new Date().toJSON();
  const { parent, recipients = [] } = call;
  const folder = new BackupFolder(parent);
  const states = discovery.refs.filter((ref) => originalOf(ref) === undefined);
  const names = namesFor(states);
  const path = await folder.path();
  const results: BackupResult[] = [];
  const job: Job<Outcome, BackupResult> = {
    goal: backUp(recipients),
    outcomes: OUTCOMES,
    reportsAll: true,
    failed: (subject, failure) => ({ ...blank(subject), ...failure }),
    done: ({ action, copy = null }, { task: { ref, found }, notes }) => ({
      ...blank(ref),
      ...{
        outcome: action.outcome,
        kind: found?.kind ?? null,
        file: copy,
        notes,
        plaintext: found !== undefined && !found.meta,
      },
      ...{ serial: found?.serial === undefined ? null : Number(found.serial), lineage: found?.lineage ?? null },
    }),
  };
  const keepCopy = (ref: StateRef, envelope: Uint8Array): Promise<string> =>
    folder.keep(names.get(ref) as string, envelope);
  const batch = { ...call, keepCopy, onResult: (result: BackupResult) => void results.push(result) };
  const { worklist, counts } = yield* runBatch(inventory, { ...discovery, refs: states }, job, batch);
  // A folder with no index is an unfinished backup.
  call.signal?.throwIfAborted();
  const coverage = coverageReport(discovery, worklist.findings);
  const isPartial = discovery.filtered || discovery.locations.join() !== ".";
  const isComplete = counts.failed === 0 && !coverage.findings.some((finding) => fails(finding, false));
  const index = { time, recipients, isPartial, states: results, notCovered: coverage.notCovered };
  const { name, bytes } = indexFile(index, isComplete);
  await folder.keep(name, bytes);
  yield { type: "summary", folder: path, complete: isComplete, files: results.length, counts, ...coverage };
}

function blank(subject: StateRef | Failure): BackupResult {
  return {
    type: "file",
    ...reportOn(subject),
    outcome: "failed",
    file: null,
    serial: null,
    lineage: null,
    plaintext: false,
    notes: [],
    stops: [],
  };
}
