import { dirname, join } from "node:path";
import { hasCode, TofucryptError } from "../core/errors.ts";
import type { Version } from "../core/store.ts";
import { isCurrent } from "../engine/engine.ts";
import { isEmpty, type Plaintext, recognise } from "../format/recognise.ts";
import type { Discovery } from "../inventory/finding/discover.ts";
import { wrapFragment } from "../inventory/fragments.ts";
import { type BatchOptions, inParallel } from "../inventory/parallel.ts";
import { type Decrypted, decrypt, storedBytes, versionDoubt } from "../inventory/read.ts";
import { type Failure, isArchive, pathOf, type StateRef } from "../inventory/reference.ts";
import { versionRef, versionsOf } from "../inventory/versions.ts";
import type { WriteCall } from "../transaction/intent.ts";
import { type Transaction, transact } from "../transaction/transaction.ts";
import { statusOf } from "./audit/examine.ts";
import { countBy, type ErrorReport, errorReport, reportOn } from "./report.ts";

const OUTCOMES = ["archived", "deleted", "discarded", "kept", "failed"] as const;

export interface ScrubOptions extends BatchOptions, WriteCall {
  /** Delete, with no copy, the versions of which every key says that they are not its own. */
  readonly discardUnreadable?: boolean | undefined;
}

export interface ScrubResult {
  readonly type: "version";
  readonly location: string;
  readonly deployment: string | null;
  /** Null where the state as a whole failed. */
  readonly version: string | null;
  /**
   * "archived": copied, then deleted. "deleted": a superseded version of an archive copy.
   * "discarded": no key opened it, and it was deleted with no copy. "kept": not exposed.
   */
  readonly outcome: (typeof OUTCOMES)[number];
  readonly archive: string | null;
  /** What keeps the deleted version alive, such as soft delete. */
  readonly survives: string | null;
  readonly error: ErrorReport | null;
}

export interface ScrubSummary {
  readonly type: "summary";
  readonly dryRun: boolean;
  readonly versions: number;
  readonly counts: Readonly<Record<ScrubResult["outcome"], number>>;
  readonly warnings: readonly string[];
}

/** Replaces each old version that is plaintext or needs an old key with an archive copy under today's key. */
export async function* scrub(discovery: Discovery, options: ScrubOptions): AsyncGenerator<ScrubResult | ScrubSummary> {
  const { refs, failures, several, isWanted } = discovery;
  const counts = countBy(OUTCOMES);
  const warnings = [...discovery.warnings];
  const counted = (result: ScrubResult): ScrubResult => {
    counts[result.outcome]++;
    return result;
  };
  // A local backup shares its state's group, and is dealt with as one of its versions.
  const states = refs.filter(({ label, group }) => label === group);
  const named = new Set(states.map(({ label }) => label));
  for (const { label, group } of refs)
    if (!named.has(group))
      warnings.push(`${label} was left out, since a backup is scrubbed with its state; name ${group}`);
  for (const failed of failures) yield counted(failure(failed, null, failed.error));

  async function work(state: StateRef): Promise<ScrubResult[]> {
    const job: Job = {
      state,
      isWanted,
      call: { ...options, several, ownership: async () => discovery.ownership },
      results: [],
      warnings: new Set(),
    };
    await scrubState(job).catch((error: unknown) => {
      if (!options.signal?.aborted || hasCode(error, "service")) job.results.push(failure(state, null, error));
    });
    warnings.push(...Array.from(job.warnings, (warning) => `${state.label}: ${warning}`));
    return job.results;
  }
  for await (const results of inParallel(states, options, work)) {
    for (const result of results) yield counted(result);
  }
  const versions = Object.values(counts).reduce((sum, count) => sum + count);
  yield { type: "summary", dryRun: options.dryRun === true, versions, counts, warnings };
}

/** The work on one state. What it has done so far stays reported if it then fails. */
interface Job extends Pick<Discovery, "isWanted"> {
  readonly state: StateRef;
  readonly call: ScrubOptions;
  readonly results: ScrubResult[];
  readonly warnings: Set<string>;
}

async function scrubState(job: Job): Promise<void> {
  const { state, call, results, warnings } = job;
  if (!state.slot?.store.history) {
    warnings.add("this backend keeps no history that tofucrypt can read; check the server's own versions and backups");
    return;
  }
  const path = pathOf(state);
  const isOldAndWanted = ({ id, current }: Version): boolean =>
    !current && (!path || job.isWanted(join(dirname(path), id)));
  const { status } = await statusOf(state, call);
  if (status === "plaintext" || status === "fallback")
    warnings.add("the state itself is not under the primary method; run migrate, then scrub again");
  if (!(await versionsOf(state, call)).some(isOldAndWanted)) return;

  // Under the lock, no version can become the current one.
  await transact(state, call, async (transaction) => {
    for (const version of (await versionsOf(state, call)).filter(isOldAndWanted)) {
      const result = await scrubVersion(job, transaction, version).catch((error) =>
        call.signal?.aborted ? Promise.reject(error) : failure(state, version.id, error),
      );
      results.push(result);
    }
    for (const note of transaction.notes) warnings.add(note);
  });
}

async function scrubVersion(
  { state, call, warnings }: Job,
  transaction: Transaction,
  version: Version,
): Promise<ScrubResult> {
  const kept = resultOf(state, version.id, "kept");
  if (isArchive(state)) {
    if (!transaction.stored?.length && !version.fragment) return kept;
    return { ...kept, outcome: "deleted", survives: (await transaction.dropSuperseded(version)) ?? null };
  }
  const { read, readFragment } = versionRef(state, version);
  const stored = await storedBytes({ read: readFragment ?? read }, call);
  if (isEmpty(stored) && !readFragment) return kept;
  const file = readFragment ? wrapFragment(stored) : recognise(stored);
  let opened: Decrypted | undefined;
  try {
    if (file.kind === "envelope") opened = await decrypt(state.claim, file, { ...call, everyMember: true });
  } catch (error) {
    if (!hasCode(error, "wrong-key")) throw error;
    if (!call.discardUnreadable) throw offeringDiscard(error);
    return { ...kept, outcome: "discarded", survives: (await transaction.discard(version.id)) ?? null };
  }
  if (opened && isCurrent(opened)) {
    for (const doubt of versionDoubt(state.claim, opened)) warnings.add(doubt);
    return kept;
  }
  const plaintext = opened?.plaintext ?? (file as Plaintext);

  const write = await transaction.prepare({ kind: "archive", version: version.id, content: plaintext.kind });
  for (const warning of write.warnings) warnings.add(warning);
  const { copy, survives = null } = await write.commit(plaintext);
  return { ...kept, outcome: "archived", archive: (!call.dryRun && copy) || null, survives };
}

function offeringDiscard({ code, message, details, hint }: TofucryptError): TofucryptError {
  const last = "If that key is gone for good, --discard-unreadable deletes such versions with no copy";
  return new TofucryptError(code, message, { details, hint: `${hint}.\n${last}` });
}

function resultOf(ref: StateRef | Failure, version: string | null, outcome: ScrubResult["outcome"]): ScrubResult {
  const { location, deployment } = reportOn(ref);
  return { type: "version", location, deployment, version, outcome, archive: null, survives: null, error: null };
}

function failure(ref: StateRef | Failure, version: string | null, error: unknown): ScrubResult {
  return { ...resultOf(ref, version, "failed"), error: errorReport(error, ref.label) };
}
