import { batchSignal } from "../cloud/breaker.ts";
import { about, TofucryptError, usageError } from "../core/errors.ts";
import type { Finding } from "../core/findings.ts";
import { locate } from "../inventory/finding/locate.ts";
import type { Failure, StateRef } from "../inventory/reference.ts";
import { findVersion } from "../inventory/versions.ts";
import { type JobCall, runOne } from "../operations/batch.ts";
import { type ExecCall, type ExecResult, exec as lend } from "../operations/exec/exec.ts";
import { type HistoryEntry, type HistorySummary, history as versionsOf } from "../operations/history.ts";
import { type PushResult, push as store } from "../operations/push.ts";
import type { Run } from "../operations/run.ts";
import { describe, findLocks, liftLocks } from "../operations/unlock.ts";
import { decryptInPlace, encryptInPlace, type Outcome } from "../preflight/goals/rewrite.ts";
import { checkArgument } from "./checks.ts";
import type { BatchOptions, PushOptions, ReadOptions } from "./options.ts";
import { hooksOf, jobCall, protect, type Source, sourceRef, useRun, withRun } from "./run.ts";

export { sweep as sweepExecFolders } from "../transaction/scratch.ts";

// The part of the library that works on one stored state at a time.

/**
 * Yields a state's versions and archive copies, the one in use first and then the newest, and last a summary. Each is
 * decrypted to find its status. One that cannot be is a result with `error`. It takes no lock and changes nothing.
 * The iteration throws a TofucryptError: "io" if there is no such state, and "refused" for a backend with no history.
 */
export async function* history(
  location = ".",
  options: ReadOptions = {},
): AsyncIterable<HistoryEntry | HistorySummary> {
  const { run, release } = await useRun(options, "working");
  try {
    checkArgument(typeof location === "string", "a location must be a path or a URL");
    const state = await sourceRef(run, location, options);
    const entries = await versionsOf(state, { signal: options.signal }).catch(rethrowAbout(state));
    yield* entries;
    yield { type: "summary", location: state.label, deployment: state.claim.deployment.name, versions: entries.length };
  } finally {
    await release();
  }
}

/**
 * Stores a state, plain or encrypted, at `location` under its deployment's primary method and OpenTofu's lock. It keeps
 * the state that it replaces, encrypted. If the lock cannot be released afterwards, the result has it in `locksLeft`.
 * Throws a TofucryptError, and then has changed nothing: "refused" with `findings` if a finding holds it back, such as
 * older-state or other-lineage; "locked" or "conflict" if another run is in the way; and otherwise as `readState` does.
 */
export function push(source: Source, location = ".", options: PushOptions = {}): Promise<PushResult> {
  return withRun(options, "working", async (run) => {
    const destination = await toWrite(run, location, options);
    const from = await sourceRef(run, source, options);
    return storing(options, (call) => store(run, from, destination, call));
  });
}

/** As `push`, for one of the state's own versions, as `history` names it. An older serial is no obstacle here. */
export function restore(version: string, location = ".", options: PushOptions = {}): Promise<PushResult> {
  return withRun(options, "working", async (run) => {
    const destination = await toWrite(run, location, options);
    checkArgument(typeof version === "string" && version !== "", "a version must be a name that history gives");
    const from = await findVersion(destination, version, options).catch(rethrowAbout(destination));
    return storing(options, (call) => store(run, from, destination, call, true));
  });
}

/** A program learns of a lock that stays from the result, or else from the error. */
function storing(options: PushOptions, work: (call: JobCall) => Promise<PushResult>): Promise<PushResult> {
  const call = jobCall(options);
  return protect(options, () => work(call)).catch((error: unknown) => {
    throw (!hooksOf(options) && call.locks.asError(error instanceof TofucryptError ? error : undefined)) || error;
  });
}

export interface InPlaceResult {
  readonly location: string;
  readonly outcome: Outcome;
  readonly findings: readonly Finding[];
}

export function rewriteInPlace(
  direction: "encrypt" | "decrypt",
  location: string,
  options: PushOptions,
): Promise<InPlaceResult> {
  return withRun(options, "working", async (run) => {
    const ref = await toWrite(run, location, options);
    const goal = direction === "encrypt" ? encryptInPlace : decryptInPlace;
    const { effect, findings } = await protect(options, () => runOne(run, ref, goal, jobCall(options)));
    return { location: ref.label, outcome: effect.action.outcome, findings };
  });
}

export interface ExecRequest extends Pick<ExecCall, "write" | "run" | "report"> {
  readonly locations: readonly string[];
  /** Each has no entry, one for all the locations, or one for each. */
  readonly workspaces: readonly string[];
  readonly deployments: readonly string[];
}

/** Lends the plaintext of some states to a command, and with `write` stores what it changes. */
export function exec(request: ExecRequest, options: PushOptions): Promise<ExecResult> {
  return withRun(options, "working", async (run) => {
    const refs: StateRef[] = [];
    for (const i of request.locations.keys()) refs.push(await execLocation(run, request, i, options));
    return protect(options, () => lend(run, refs, { ...jobCall(options), ...request }));
  });
}

async function execLocation(run: Run, request: ExecRequest, i: number, options: PushOptions): Promise<StateRef> {
  const { locations, workspaces, deployments, write } = request;
  const location = locations[i] as string;
  const find = async (selection?: {
    workspace?: string | undefined;
    deployments: readonly string[];
  }): Promise<StateRef> => {
    const inventory = selection ? await run.selecting(selection) : run;
    return write ? locate(inventory, location, "writing", options) : sourceRef(inventory, location, options);
  };
  if (locations.length === 1 || (workspaces.length <= 1 && deployments.length <= 1)) return find();
  for (const [flag, given] of Object.entries({ "--workspace": workspaces, "--deployment": deployments })) {
    if (given.length <= 1 || given.length === locations.length) continue;
    throw usageError(
      `${flag} is given ${given.length} times, for ${locations.length} locations`,
      "give it once for all of them, or once for each, in their order",
    );
  }
  const own = (given: readonly string[]): string[] => (given.length > 1 ? given.slice(i, i + 1) : [...given]);
  return find({ workspace: own(workspaces)[0], deployments: own(deployments) });
}

export interface FoundLocks {
  /** For each lock: its state, who holds it, and since when. */
  readonly descriptions: readonly string[];
  /** Where the same run may have further locks, and we could not look. */
  readonly failures: readonly Failure[];
  /** Resolves to those that could not be lifted. It needs the command's run to be still open. */
  lift(): Promise<Failure[]>;
}

/** The lock with this ID and, if it is ours, every other lock of its run. */
export function locksWithId(
  id: string,
  locations: readonly string[],
  options: ReadOptions & Pick<BatchOptions, "exclude">,
): Promise<FoundLocks> {
  return withRun(options, "working", async (run) => {
    const call = { ...jobCall(options), signal: batchSignal(options.signal), exclude: options.exclude };
    const { locks, failures } = await protect(options, () => findLocks(run, id, locations, call));
    return { descriptions: locks.map(describe), failures, lift: () => protect(options, () => liftLocks(locks, call)) };
  });
}

function toWrite(run: Run, location: string, options: ReadOptions): Promise<StateRef> {
  checkArgument(typeof location === "string" && location !== "", "a location must be a path or a URL");
  return locate(run, location, "writing", options);
}

function rethrowAbout({ label }: StateRef): (error: unknown) => never {
  return (error) => {
    throw about(label, error);
  };
}
