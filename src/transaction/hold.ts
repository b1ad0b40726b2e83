import { hasCode } from "../core/errors.ts";
import { LARGE_BYTES } from "../core/in-pieces.ts";
import type { LockedState } from "../core/store.ts";
import { isEmpty, type Plaintext, recogniseInto } from "../format/recognise.ts";
import { hasWrongDigest, isMidRewrite, storedAs } from "../inventory/read.ts";
import { recall } from "../preflight/contents.ts";
import { changesStore, type Task, type Worklist } from "../preflight/worklist.ts";
import type { WriteCall } from "./call.ts";
import { acquire, releasing } from "./lock.ts";
import { journalKept, readRepaired } from "./repair.ts";

/** How much longer than the old envelope a new one can be, as with more metadata, and still be made in its room. */
const GROWTH_BYTES = 2 ** 19;

/** A state as it is now, with the task that fits it. */
export interface Hold<Outcome> {
  readonly task: Task<Outcome>;
  /** Undefined when there is no such state. */
  readonly stored: Uint8Array | undefined;
  /** Undefined when there is none, or it does not open. */
  readonly plaintext: Plaintext | undefined;
  /** The memory that a large envelope was decrypted in. Sealing it again may take this over. */
  readonly room: Uint8Array | undefined;
  /** What the user should know of the lock and the writes so far. */
  readonly notes: string[];
  note(notes: readonly string[]): void;
  /** Stores the bytes and reads them back. */
  put(bytes: Uint8Array): Promise<void>;
}

type Work<Outcome, T> = (hold: Hold<Outcome>) => Promise<T>;

/** Takes a state's lock, runs `work`, and releases the lock on every way out. */
export async function holding<Outcome, T>(
  worklist: Worklist<Outcome>,
  task: Task<Outcome>,
  call: WriteCall,
  work: Work<Outcome, T>,
): Promise<T> {
  const { ref, actions } = task;
  // Taking a lock can create an empty state, so that happens only now that nothing holds the write back.
  const create = actions.some(({ op }) => op === "replace");
  let locked: LockedState;
  try {
    // `unlock` cannot find a state that does not exist by searching, so this lock gets a command of its own.
    locked = await acquire(ref, create && !task.found ? { ...call, batchPlace: undefined } : call, create);
  } catch (error) {
    if (!(task.isUnsettled || task.needsConfirming) || !hasCode(error, "io") || (await isMidRewrite(ref))) throw error;
    // A file that cannot be locked may need no writing.
    const bytes = await ref.read(call).catch(() => Promise.reject(error));
    const hold = await holdFor(worklist, task, bytes, undefined, call);
    if (changesStore(hold.task)) throw error;
    return work(hold);
  }
  return releasing(locked, async () => {
    const hold = await holdFor(worklist, task, await readRepaired(locked, ref.claim, call), locked, call);
    const stale = locked.journal?.copies.length === 0 ? locked.journal : undefined;
    if (stale && !hold.plaintext && !isPassedOver(hold))
      throw journalKept("it does not open, and does not match the journal of an interrupted rewrite", hold.task.error);
    const result = await work(hold);
    // The state opened, so OpenTofu rewrote it after our crash. The old journal is no longer needed.
    if (hold.plaintext) await stale?.discard();
    return result;
  });
}

/** For a task that only reads its state. */
export async function withoutLock<Outcome, T>(
  worklist: Worklist<Outcome>,
  task: Task<Outcome>,
  call: WriteCall,
  work: Work<Outcome, T>,
): Promise<T> {
  return work(await holdFor(worklist, task, await task.ref.read(call), undefined, call));
}

async function holdFor<Outcome>(
  worklist: Worklist<Outcome>,
  planned: Task<Outcome>,
  bytes: Uint8Array | undefined,
  locked: LockedState | undefined,
  call: WriteCall,
): Promise<Hold<Outcome>> {
  let room: Uint8Array | undefined;
  const stored = storedAs(bytes, (file) =>
    recogniseInto(file, () => {
      if (file.length >= LARGE_BYTES) room = new Uint8Array(file.length + GROWTH_BYTES);
      return room;
    }),
  );
  // The same object under another digest means that a newer state was written and lost.
  const isInDoubt =
    planned.isUnsettled || (bytes && changesStore(planned) && (await hasWrongDigest(planned.ref, bytes, call)));
  const known = isInDoubt ? undefined : await recall(planned.found, stored);
  if (!known) room = undefined;
  const { task, plaintext } = known ? { ...known, task: planned } : await worklist.checkAgain(planned, storedAs(bytes));
  const own = new Set<string>();
  return {
    ...{ task, plaintext, room, stored: bytes },
    get notes() {
      return [...(locked?.notes ?? []), ...own];
    },
    note(notes) {
      for (const note of notes) own.add(note);
    },
    put: (next) => (locked as LockedState).replace(next),
  };
}

/** Whether the goal skipped the file without trying a key, as it does for another `--target`. */
function isPassedOver({ task, stored }: Hold<unknown>): boolean {
  return task.error === undefined && !task.found && stored !== undefined && !isEmpty(stored);
}
