import { type ErrorReport, errorReport } from "../core/error-report.ts";
import { about, outageOf } from "../core/errors.ts";
import { type Finding, Stopped } from "../core/findings.ts";
import { memo } from "../core/memo.ts";
import type { LeftLock } from "../core/run-locks.ts";
import { type Accepting, acceptanceOf } from "../deployments/acceptance.ts";
import { type Discovery, discoveryOf } from "../inventory/finding/discover.ts";
import type { Inventory } from "../inventory/inventory.ts";
import type { Failure, StateRef } from "../inventory/reference.ts";
import type { Goal, PreflightCall } from "../preflight/goal.ts";
import { preflight } from "../preflight/preflight.ts";
import { changesStore, goesAhead, type Task, type Worklist } from "../preflight/worklist.ts";
import type { WriteCall } from "../transaction/call.ts";
import { asPlanned, type Completed, carryOut } from "../transaction/carry-out.ts";
import type { Effect } from "../transaction/writes.ts";
import { noteHeldLocks } from "./held-locks.ts";
import { type ListedDeployment, listDeployments } from "./list.ts";
import { countBy, MISSED_DEPLOYMENTS, noteCoverage } from "./report.ts";
import { batchPlaceOf } from "./selection.ts";

// `src/operations` has a file or folder for each command. Each picks a goal for the preflight, and turns its tasks into
// results. This file is the loop of every command that writes: one worklist, which is shown and then carried out.

export interface JobCall extends PreflightCall, WriteCall, Accepting {}

export interface BatchCall<Result> extends JobCall {
  /** Sees the worklist before anything is written, also in a dry run. It ends the run by throwing. */
  readonly onWorklist?: ((preview: Preview<Result>) => Promise<void>) | undefined;
  /** Sees each result that is yielded. */
  readonly onResult?: ((result: Result) => void) | undefined;
}

/** A worklist as plain data. */
export interface Preview<Result> {
  /** What a dry run yields. */
  readonly results: readonly Result[];
  readonly findings: readonly Finding[];
  /** A state is to get a passphrase that has opened nothing yet. */
  readonly hasUntriedPassphrase: boolean;
  /** Those in which something is to be written, with where their keys come from. */
  deployments(): Promise<ListedDeployment[]>;
}

/** A goal, and how its tasks are reported. */
export interface Job<Outcome extends string, Result> {
  readonly goal: Goal<Outcome>;
  readonly outcomes: readonly Outcome[];
  /** Every state needs a result, so a state that was given up after an outage counts as failed. */
  readonly reportsAll?: boolean;
  /** For one action that was carried out, or in a dry run would be. */
  done(effect: Effect<Outcome>, completed: Completed<Outcome>): Result;
  failed(subject: StateRef | Failure, failure: Failed): Result;
}

export interface Failed {
  readonly error: ErrorReport;
  /** The codes of the findings that held it back. */
  readonly stops: readonly string[];
}

/** What the summary of a batch that takes locks says of how it ended. */
export interface Ending {
  /** How many files an interrupt or a halt kept us from. They are as they were, and have no result. */
  readonly notReached: number;
  /** The faults that kept repeating, each with the files and deployments that were given up for it. */
  readonly halts: readonly { readonly reason: string; readonly locations: readonly string[] }[];
  /** The run's own locks that may stay. The outcome of such a state says only what happened to the state. */
  readonly locksLeft: readonly LeftLock[];
  /** The commands that lift them all. As a rule that is one. */
  readonly unlockCommands: readonly string[];
}

export interface Totals<Outcome extends string> {
  readonly worklist: Worklist<Outcome>;
  readonly counts: Record<Outcome, number>;
  readonly ending: Ending;
}

export async function makeWorklist<Outcome>(
  inventory: Inventory,
  discovery: Discovery,
  goal: Goal<Outcome>,
  call: JobCall,
): Promise<Worklist<Outcome>> {
  const acceptance = acceptanceOf(inventory, call);
  const worklist = await preflight(inventory, discovery, goal, { ...call, acceptance });
  if (call.dryRun && goal.destination === "store") await noteHeldLocks(worklist.findings, discovery.refs, call);
  return worklist;
}

/** Yields a result for each file or version as it ends. Only a fault that keeps repeating stops others. */
export async function* runBatch<
  Outcome extends string,
  Result extends { readonly outcome: Outcome; readonly error: unknown },
>(
  inventory: Inventory,
  discovery: Discovery,
  job: Job<Outcome, Result>,
  given: BatchCall<Result>,
): AsyncGenerator<Result, Totals<Outcome>> {
  const call = { ...given, batchPlace: batchPlaceOf(inventory, discovery) };
  const worklist = await makeWorklist(inventory, discovery, job.goal, call);
  const { tasks, failures, findings, hasUntriedPassphrase } = worklist;
  noteCoverage(findings, discovery, MISSED_DEPLOYMENTS);
  const unlisted = failures.map((each) => job.failed(each, { error: errorReport(each.error, each.label), stops: [] }));
  if (call.onWorklist) {
    const results = [...unlisted, ...tasks.flatMap((task) => resultsOf(job, asPlanned(task)))];
    const refs = tasks.filter((task) => goesAhead(task) && changesStore(task)).map(({ ref }) => ref);
    const deployments = (): Promise<ListedDeployment[]> => listDeployments({ refs, deployments: [], failures: [] });
    await call.onWorklist({ results, findings: findings.list(), hasUntriedPassphrase, deployments });
  }

  const counts = countBy(job.outcomes);
  const halts = new Map<string, string[]>();
  let [notReached, hasFailed] = [tasks.length + failures.length, false];
  function* report(label: string, error: unknown, results: readonly Result[]): Generator<Result> {
    const outage = outageOf(error);
    // The first state to meet an outage is reported as failed, since callers judge a run by its failures.
    if (outage?.isKnown && hasFailed && !job.reportsAll) return void memo(halts, outage.reason, () => []).push(label);
    notReached--;
    for (const result of results) {
      counts[result.outcome]++;
      hasFailed ||= result.error !== null;
      call.onResult?.(result);
      yield result;
    }
  }
  for (const [i, { label, error }] of failures.entries()) yield* report(label, error, unlisted.slice(i, i + 1));
  for await (const completed of carryOut(worklist, call)) {
    const { task, effects, error } = completed;
    yield* report(task.ref.label, effects.length === 0 ? error : undefined, resultsOf(job, completed));
  }
  const ending: Ending = {
    notReached,
    halts: Array.from(halts, ([reason, locations]) => ({ reason, locations: locations.sort() })),
    locksLeft: call.locks.list(),
    unlockCommands: call.locks.commands(),
  };
  return { worklist, counts, ending };
}

function resultsOf<Outcome extends string, Result>(job: Job<Outcome, Result>, completed: Completed<Outcome>): Result[] {
  const { task, effects } = completed;
  const error = completed.error ?? stoppedBy(task);
  if (error === undefined) return effects.map((effect) => job.done(effect, completed));
  const stops = completed.error === undefined ? [...new Set(task.stops.map(({ code }) => code))] : [];
  // The versions that were dealt with before a failure stay reported.
  const versions = effects.filter(({ action }) => action.version).map((effect) => job.done(effect, completed));
  return [...versions, job.failed(task.ref, { error: errorReport(error, task.ref.label), stops })];
}

/** The error of a task that its findings hold back. */
export function stoppedBy({ stops: [first, ...more] }: Task<unknown>): Stopped | undefined {
  return first && new Stopped([first, ...more]);
}

export interface Single<Outcome> extends Completed<Outcome> {
  readonly effect: Effect<Outcome>;
  readonly findings: Finding[];
}

/** Runs a goal on one state. Throws if that state fails or is held back. */
export async function runOne<Outcome>(
  inventory: Inventory,
  ref: StateRef,
  goal: Goal<Outcome>,
  call: JobCall,
): Promise<Single<Outcome>> {
  const worklist = await makeWorklist(inventory, await discoveryOf(inventory, [ref]), goal, call);
  for await (const completed of carryOut(worklist, call)) {
    if (completed.error !== undefined) throw about(ref.label, completed.error);
    const [effect] = completed.effects;
    if (!effect) throw stoppedBy(completed.task);
    return { ...completed, effect, findings: worklist.findings.list() };
  }
  throw call.signal?.reason;
}
