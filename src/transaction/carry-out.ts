import { Breaker, breakerOf, type Setback } from "../cloud/breaker.ts";
import { hasCode, outageOf, refusal } from "../core/errors.ts";
import { inParallel } from "../inventory/parallel.ts";
import { originalOf, subjectOf } from "../inventory/reference.ts";
import { backendCaveat } from "../preflight/checks/store.ts";
import { type Action, changesStore, goesAhead, type Task, type Worklist } from "../preflight/worklist.ts";
import type { WriteCall } from "./call.ts";
import { type Hold, holding, withoutLock } from "./hold.ts";
import { leftBehind } from "./lock.ts";
import { type Effect, perform } from "./writes.ts";

// The transaction is the one place that changes a store or a user's files. It has no rules: it carries out the
// preflight's worklist, each task under its state's lock, and hands a state that has changed back to the preflight.

export interface Completed<Outcome> {
  /** As it was carried out. For a state that had changed, it is not the worklist's own. */
  readonly task: Task<Outcome>;
  /** One for each action that was reached. */
  readonly effects: readonly Effect<Outcome>[];
  /** Why the task failed as a whole. */
  readonly error: unknown;
  /** The messages of its notes. */
  readonly notes: readonly string[];
}

/**
 * The batch loop of every command. It yields each task as it ends. A failure stops no other task, unless it repeats on
 * their route: those then end with a known outage. After an abort, or when the consumer stops, the tasks in hand are
 * finished and their locks released.
 */
export async function* carryOut<Outcome>(
  worklist: Worklist<Outcome>,
  call: WriteCall,
): AsyncGenerator<Completed<Outcome>> {
  const hasWork = (task: Task): boolean =>
    !call.dryRun &&
    (task.isUnsettled || (goesAhead(task) && (task.needsConfirming || task.actions.some(({ op }) => op !== "none"))));
  // A state that gets archive copies takes their locks too.
  const archiving = worklist.tasks.filter(({ actions }) => actions.some(({ op }) => op === "archive-version"));
  const groups = new Map<string | undefined, string>(archiving.map(({ ref }) => [ref.label, ref.group]));
  const items = worklist.tasks.map((task) => {
    return { task, group: groups.get(originalOf(task.ref)) ?? task.ref.group, size: task.ref.size };
  });
  const breaker = new Breaker();
  // A service that was down for the last states of the preflight may be back.
  breakerOf(call.signal)?.relent();
  async function work({ task }: { task: Task<Outcome> }): Promise<Completed<Outcome> | undefined> {
    if (!hasWork(task)) return asPlanned(task);
    const route = needsLock(task) && task.ref.slot?.store.route;
    if (!route) return attempt(worklist, task, call, false);
    const run = (isTrial: boolean): Promise<Completed<Outcome> | undefined> =>
      attempt(worklist, task, call, isTrial || breakerOf(call.signal)?.doubts(route) === true);
    return breaker
      .run(route, run, (end) => (end.status === "fulfilled" ? end.value && verdictOn(end.value, call) : undefined))
      .catch((error: unknown) => ({ task, effects: [], error, notes: [] }));
  }
  for await (const completed of inParallel(items, call, work)) if (completed) yield completed;
}

function needsLock(task: Task<unknown>): boolean {
  return Boolean(task.isUnsettled || task.needsConfirming || changesStore(task));
}

/** Tells the breaker whether a task shows its backend to be working or failing. Undefined where it shows neither. */
function verdictOn(completed: Completed<unknown>, call: WriteCall): Setback | "success" | undefined {
  const [outage, left] = [outageOf(completed.error), leftBehind(call, completed.task.ref.label)];
  if (left) return { ...left, ...outage };
  return outage ?? (completed.error === undefined ? "success" : undefined);
}

/** A task as it will end if nothing changes or fails. */
export function asPlanned<Outcome>(task: Task<Outcome>): Completed<Outcome> {
  const effects = goesAhead(task) ? task.actions.map((action) => ({ action, error: action.error })) : [];
  return { task, effects, error: task.error, notes: notesOf(task, []) };
}

/** Undefined for a task that an interrupt kept us from. */
async function attempt<Outcome>(
  worklist: Worklist<Outcome>,
  given: Task<Outcome>,
  call: WriteCall,
  isInDoubt: boolean,
): Promise<Completed<Outcome> | undefined> {
  const effects: Effect<Outcome>[] = [];
  let held: Hold<Outcome> | undefined;
  let error: unknown;
  try {
    // A request for a lock that gets no answer may leave one behind. So where the service may be down, a read goes first.
    if (isInDoubt) await given.ref.read(call);
    await (needsLock(given) ? holding : withoutLock)(worklist, given, call, async (hold) => {
      held = hold;
      if (hold.task.error !== undefined) throw hold.task.error;
      for (const action of goesAhead(hold.task) ? hold.task.actions : []) {
        // A version fails alone, unless the one before it met an outage too.
        const alone = (cause: unknown): Effect<Outcome> | Promise<never> =>
          action.version && !call.signal?.aborted && !(outageOf(cause) && outageOf(effects.at(-1)?.error))
            ? { action, error: cause }
            : Promise.reject(cause);
        effects.push(
          await (followsFailedArchive(action, effects)
            ? alone(notDeleted())
            : perform(hold, action, call).catch(alone)),
        );
      }
    });
  } catch (thrown) {
    if (!call.signal?.aborted || hasCode(thrown, "service", "io", "conflict")) error = thrown;
    else if (effects.length === 0) return undefined;
  }
  const task = held?.task ?? given;
  return { task, effects, error, notes: notesOf(task, recordNotes(worklist, held)) };
}

/** Once a newer version has failed to get its archive copy, no older version is deleted without one. */
function followsFailedArchive({ op }: Action, effects: readonly Effect<unknown>[]): boolean {
  return op === "delete-version" && effects.some(({ action, error }) => error && action.op === "archive-version");
}

function notDeleted(): Error {
  return refusal("it was not deleted, since a newer version could not be archived", "fix that, and scrub again");
}

/** Adds the store's notes on a write to the run's findings, and returns them. */
export function recordNotes({ findings }: Worklist<unknown>, hold: Hold<unknown> | undefined): string[] {
  for (const note of hold?.notes ?? []) findings.add(backendCaveat(note), subjectOf((hold as Hold<unknown>).task.ref));
  return hold?.notes ?? [];
}

function notesOf({ findings }: Task<unknown>, more: readonly string[]): string[] {
  return [...new Set([...more, ...findings.flatMap(({ level, message }) => (level === "note" ? message : []))])];
}
