import { type ErrorReport, errorReport } from "../core/error-report.ts";
import { asNote } from "../core/findings.ts";
import { memo } from "../core/memo.ts";
import type { Discovery } from "../inventory/finding/discover.ts";
import type { Inventory } from "../inventory/inventory.ts";
import { forEachInParallel } from "../inventory/parallel.ts";
import { type Failure, isArchive, lastWritten, type StateRef, subjectOf } from "../inventory/reference.ts";
import { type Losses, OUTCOMES, type Outcome, scrub as scrubGoal } from "../preflight/goals/scrub.ts";
import { exposedStrays, SCRUB_BY_URL, WHOSE } from "./audit/strays.ts";
import { type BatchCall, type Ending, type Job, runBatch } from "./batch.ts";
import { type Coverage, coverageReport, reportOn } from "./report.ts";

export interface ScrubCall extends BatchCall<ScrubResult>, Losses {}

export interface ScrubResult {
  readonly type: "version";
  readonly location: string;
  readonly deployment: string | null;
  /** Null where the state as a whole failed, or was held back. */
  readonly version: string | null;
  /**
   * "archived": copied, then deleted. "deleted": one that `keep` gives up, or a superseded version of an archive copy.
   * "discarded": no key opened it, and it was deleted with no copy. "kept": not exposed.
   */
  readonly outcome: Outcome;
  readonly archive: string | null;
  /** It is deleted, and no copy of it is kept. */
  readonly noCopy: boolean;
  /** The retention feature, such as soft delete, that still holds the deleted version. */
  readonly survives: string | null;
  readonly error: ErrorReport | null;
  /** The codes of the findings that held the state back. */
  readonly stops: readonly string[];
}

export interface ScrubSummary extends Coverage, Ending {
  readonly type: "summary";
  readonly dryRun: boolean;
  readonly versions: number;
  readonly counts: Readonly<Record<Outcome, number>>;
}

/** Replaces each old version that is plaintext or needs an old key with an archive copy under today's key. */
export async function* scrub(
  inventory: Inventory,
  discovery: Discovery,
  call: ScrubCall,
): AsyncGenerator<ScrubResult | ScrubSummary> {
  // A local backup shares its state's group, and is dealt with as one of its versions.
  const states = discovery.refs.filter(({ label, group }) => label === group);
  const survivors: (readonly [StateRef, string, string])[] = [];
  const blank = (subject: StateRef | Failure): ScrubResult => {
    const { location, deployment } = reportOn(subject);
    return {
      type: "version",
      location,
      deployment,
      version: null,
      outcome: "failed",
      archive: null,
      noCopy: false,
      survives: null,
      error: null,
      stops: [],
    };
  };
  const job: Job<Outcome, ScrubResult> = {
    goal: scrubGoal(call),
    outcomes: OUTCOMES,
    failed: (subject, failure) => ({ ...blank(subject), ...failure }),
    done({ action, copy = null, survives = null, error }, { task: { ref } }) {
      const version = action.version?.id ?? "";
      if (error !== undefined) return { ...blank(ref), version, error: errorReport(error, ref.label) };
      if (survives) survivors.push([ref, version, survives]);
      const noCopy = action.op === "delete-version" && !isArchive(ref);
      return { ...blank(ref), version, outcome: action.outcome, archive: copy, noCopy, survives };
    },
  };
  const { worklist, counts, ending } = yield* runBatch(inventory, { ...discovery, refs: states }, job, call);

  const { findings } = worklist;
  const named = new Set(states.map(({ label }) => label));
  for (const ref of discovery.refs.filter(({ group }) => !named.has(group))) {
    const message = `it was left out, since a backup is scrubbed with its state; name ${ref.group}`;
    findings.add({ code: "not-covered", message }, subjectOf(ref));
  }
  const told = new Set(survivors.map(([ref]) => ref));
  async function askAbout(ref: StateRef): Promise<void> {
    const keeper = await ref.slot?.store.history?.outOfReach?.(ref.slot.name, call).catch(() => undefined);
    if (keeper) survivors.push([ref, keeper.kind, keeper.text]);
  }
  await forEachInParallel(
    states.filter((ref) => !told.has(ref)),
    call,
    askAbout,
  );
  for (const [ref, version, keeper] of survivors) {
    const subject = { ...subjectOf(ref), location: `${ref.label}@${version}` };
    const hint = "until then, treat its secrets as exposed";
    findings.add(
      { code: "version-survives", message: `it is not gone yet: it is still kept by ${keeper}`, hint },
      subject,
    );
  }
  const written = new Map<StateRef, Promise<Date | undefined>>();
  for (const ref of call.signal?.aborted ? [] : await exposedStrays(discovery, call)) {
    const message = "it is exposed, and was left as it is, since no module here names its state";
    const concern = { code: "version-survives", message, hint: `${WHOSE}. ${SCRUB_BY_URL}` } as const;
    // A state in use has an owner elsewhere, and an audit fails on it. Nobody else will scrub a deleted one.
    const state = ref.versionOf as StateRef;
    const isInUse = await memo(written, state, () => lastWritten(state, call).catch(() => undefined));
    findings.add(isInUse ? asNote({ ...concern, hint: WHOSE }) : concern, subjectOf(ref));
  }
  const versions = Object.values(counts).reduce((sum, count) => sum + count);
  yield {
    type: "summary",
    dryRun: call.dryRun === true,
    versions,
    counts,
    ...ending,
    ...coverageReport(discovery, findings),
  };
}
