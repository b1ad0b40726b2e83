import { TofucryptError } from "./errors.ts";
import { memo, once } from "./memo.ts";
import { commandLine } from "./printable.ts";
import type { LockHolder } from "./store.ts";

// The locks of one run. Each has an ID of its own, as OpenTofu's have, and that ID begins as the run's does. No other
// field of a lock would do: GitLab keeps only the ID, and fills the rest in from the request of whoever asks.

/** A UUID of version 8, which is the one for private layouts. Its last six digits tell a run's locks apart. */
const OUR_ID = /^([0-9a-f]{8}-[0-9a-f]{4}-8[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{6})[0-9a-f]{6}$/;

export function newRunId(): string {
  return runOf(crypto.randomUUID().replace(/(?<=^.{14})4/, "8")) as string;
}

/** The ID of the run that a lock's ID names. Undefined for an ID that is not in our layout. */
export function runOf(id: string | undefined): string | undefined {
  const [, stem] = OUR_ID.exec(id ?? "") ?? [];
  return stem && `${stem}000000`;
}

/** `place` holds the words that lead `tofucrypt unlock` to the lock. */
export function unlockCommand(id: string, place: readonly string[]): string {
  return commandLine("tofucrypt", "unlock", id, ...place);
}

/** A lock of ours that may have outlived the run. */
export interface LeftLock {
  readonly location: string;
  /** What `tofucrypt unlock` takes. */
  readonly id: string;
  readonly reason: string;
  /** The command that lifts this one lock. */
  readonly command: string;
}

/** Where a state's lock is found again. */
export interface LockSite {
  readonly location: string;
  readonly place: readonly string[];
  /** The words that lead to all of the batch's states, if they lead to this one. */
  readonly batchPlace?: readonly string[] | undefined;
}

interface Entry extends LockSite {
  readonly id: string;
  /** Undefined while the run still means to release it. */
  readonly reason: string | undefined;
}

/** The record of the locks that would stay if the process ended now. */
export class RunLocks {
  readonly #id = once(newRunId);
  readonly #entries = new Map<string, Entry>();
  readonly #firstSeen = new Map<string | undefined, string | undefined>();

  /** It is made on first use, since most runs take no lock. */
  get id(): string {
    return this.#id();
  }

  /** A request for this lock is about to be sent. */
  requested(site: LockSite, id: string): void {
    this.#entries.set(site.location, { ...site, id, reason: undefined });
  }

  /** It was released, or never granted. */
  ended({ location }: LockSite): void {
    this.#entries.delete(location);
  }

  leftBehind(site: LockSite, id: string, reason: string): void {
    this.#entries.set(site.location, { ...site, id, reason });
  }

  /** The ID of the first lock that was met of another run. It stands for that run, so that every hint is the same. */
  firstSeenOf({ run, id }: LockHolder): string | undefined {
    return memo(this.#firstSeen, run ?? id, () => id);
  }

  get isEmpty(): boolean {
    return this.#entries.size === 0;
  }

  at(location: string): LeftLock | null {
    const entry = this.#entries.get(location);
    if (!entry) return null;
    const { id, place, reason = "the run was ended before it could release it" } = entry;
    return { location, id, reason, command: unlockCommand(id, place) };
  }

  list(): LeftLock[] {
    return [...this.#entries.keys()].sort().map((location) => this.at(location) as LeftLock);
  }

  /** The fewest commands that lift them all. That is one, unless a state is new or was named alone. */
  commands(): string[] {
    const all = [...this.#entries.values()];
    const commandFor = ({ id, place, batchPlace }: Entry): string =>
      batchPlace && all.length > 1 ? unlockCommand(this.id, batchPlace) : unlockCommand(id, place);
    return [...new Set(all.map(commandFor))];
  }

  /** Names them all, after what else has failed. Undefined when there is none. */
  asError(failure?: TofucryptError): TofucryptError | undefined {
    const locks = this.list();
    if (locks.length === 0) return undefined;
    const [states, them] = locks.length > 1 ? [`${locks.length} states`, "them"] : ["1 state", "it"];
    const message = `${states} may still be locked by this run`;
    const details = locks.map(({ location, id, reason }) => `${location} (lock ID ${id}): ${reason}`);
    const hint = [`unlock ${them} with`, ...this.commands()].join("\n");
    if (!failure) return new TofucryptError("service", message, { details, hint });
    return new TofucryptError(failure.code, failure.message, {
      details: [...failure.details, message, ...details],
      hint,
    });
  }
}
