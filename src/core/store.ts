import type { Arguments, Values } from "./arguments.ts";
import { TofucryptError } from "./errors.ts";
import type { Call, PluginContext } from "./plugins.ts";

/** A place where states live, each under a name. A store moves bytes and knows nothing of keys. */
export interface Store {
  /** Every state that it holds, and their archive copies. Never a lock. */
  list(call: ListCall): AsyncIterable<Listed>;
  /** How reports name a state: a path or URL with no secret in it, and the same on every machine. */
  label(name: string): string;
  /** Takes no lock. Undefined when there is no such state. */
  read(name: string, call: Call): Promise<Uint8Array | undefined>;
  /**
   * Takes the lock that OpenTofu takes, or throws "locked" at once. There is no write without it, except to an archive
   * copy, which OpenTofu never touches and for which a conditional write is enough.
   */
  lock(name: string, call: LockCall): Promise<LockedState>;

  /** The first bytes, where `list` may give objects that are not states. */
  readHead?(name: string, length: number, call: Call): Promise<Uint8Array | undefined>;
  /** When it was last written, where the store keeps that. */
  modified?(name: string, call: Call): Promise<Date | undefined>;
  /** Where a lock moves that time too: the latest time at which it is known to have been written. */
  written?(name: string, call: Call): Promise<Date | undefined>;
  /** Whether a write to this state was cut off and awaits a repair under its lock. */
  interrupted?(name: string): Promise<boolean>;
  /** Without taking the lock: throws the error that `lock` would certainly throw, or gives the notes that it would. */
  rehearseLock?(name: string): Promise<readonly string[]>;
  /** For a dry run: throws what `replace` is sure to throw for these bytes, such as that they are too many. */
  rehearseWrite?(name: string, bytes: Uint8Array): Promise<void>;
  /** Its backend is configured with no lock, although it could have one. */
  readonly lacksLock?: boolean | undefined;
  /** Whether the digest that is kept beside the state, if one is, fits these bytes. OpenTofu refuses them otherwise. */
  digestMatches?(name: string, bytes: Uint8Array, call: Call): Promise<boolean>;
  /** Why nothing in it may be changed. */
  readonly readOnly?: TofucryptError | undefined;
  /** If the server has plaintext beside this state's envelope: what it has, and what to do. Nothing protects such a state. */
  plaintextBeside?(name: string, call: Call): Promise<string | undefined>;
  /** Its names are paths on this machine, so a state's earlier versions are files that a walk finds too. */
  readonly onDisk?: boolean | undefined;
  readonly history?: History | undefined;
  readonly orphans?: Orphans | undefined;
  /** Who holds the state's lock now. Absent where only a request for the lock would tell. */
  heldBy?(name: string, call: Call): Promise<LockHolder | undefined>;
  /** For a store on a server. */
  readonly route?: Route | undefined;
}

/** What the states that fail together have in common. Never print it: it may hold a credential. */
export interface Route {
  /** The server, and the credentials that are used there. */
  readonly caller: string;
  /** The bucket, key or other part of it that has permissions of its own. */
  readonly place: string;
}

export interface ListCall extends Call {
  /** Also the states of which only earlier versions are left. */
  readonly deleted?: boolean | undefined;
  /** The same, but only where those versions are `History.leftovers`. */
  readonly leftovers?: boolean | undefined;
  /** Stores that are listed with the same object here may share one answer, since nothing is written meanwhile. */
  readonly round?: object | undefined;
  /** Hears of what may be there and cannot be listed. `reason` reads on from the location. */
  readonly onGap?:
    | ((gap: { readonly location: string; readonly reason: string; readonly hint?: string | undefined }) => void)
    | undefined;
}

export interface Listed {
  readonly name: string;
  /** Where the name tells it. An archive copy has its state's. */
  readonly workspace?: string | undefined;
  readonly size?: number | undefined;
  /** Only leftovers of it remain. */
  readonly deleted?: boolean | undefined;
}

export interface LockCall extends Call {
  /** The state may be about to be written for the first time. Without this, locking creates nothing that stays. */
  readonly create?: boolean | undefined;
  /** What follows `tofucrypt unlock ID` in a hint, so that it works where it is printed. The label by default. */
  readonly place?: readonly string[] | undefined;
  /** The ID of the run, which the lock is to carry. */
  readonly run?: string | undefined;
  /** Hears a lock's ID just before it is requested, if it is one that can outlive the process. */
  readonly onRequest?: ((id: string) => void) | undefined;
}

/** Its calls take no signal: once a write has begun, it is finished or undone. */
export interface LockedState {
  read(): Promise<Uint8Array | undefined>;
  /** Stores `bytes` and reads them back. Throws "conflict" if the state changed since `read`. */
  replace(bytes: Uint8Array): Promise<void>;
  /** If the lock stays behind, the error gives its ID and the command that lifts it. */
  release(): Promise<void>;
  /** What the user should know, such as a repair that was made or a guarantee that is missing. */
  readonly notes?: readonly string[] | undefined;
  readonly journal?: PendingJournal | undefined;
}

/** What a cut-off write left, where only a key can tell what the state should be. */
export interface PendingJournal {
  /** The envelopes that a torn state may be restored to, the best first. Empty where the state is some other file. */
  readonly copies: readonly Uint8Array[];
  /** Stores a copy that has opened, and removes the journal. */
  restore(copy: Uint8Array): Promise<void>;
  /** Call it once the state itself has opened. */
  discard(): Promise<void>;
}

/** For stores that keep earlier versions, and can hold archive copies. */
export interface History {
  /** Its earlier versions are what writes and deletions left by accident. Nobody expects them, so every audit looks. */
  readonly leftovers?: boolean | undefined;
  /** Newest first, the current one included. */
  versions(name: string, call: Call): Promise<Version[]>;
  /** With `length`, the store may give only that many of its first bytes. */
  readVersion(name: string, id: string, call: Call, length?: number): Promise<Uint8Array | undefined>;
  /** What keeps copies of the state that can be neither read nor deleted, as in "soft delete, until 2030-01-01". */
  outOfReach?(name: string, call: Call): Promise<Keeper | undefined>;
  /** Refuses the current version. Resolves to the retention feature, such as soft delete, that still holds the version. */
  deleteVersion(name: string, id: string, call: Call): Promise<string | undefined>;
  /** The names of a state's archive copies. */
  archives(name: string, call: Call): Promise<string[]>;
}

export interface Keeper {
  readonly kind: "soft-deleted" | "replica";
  readonly text: string;
}

export interface Version {
  readonly id: string;
  readonly time: Date | undefined;
  readonly current: boolean;
  /** Only a part of it is left, which `readVersion` gives. */
  readonly fragment?: boolean | undefined;
}

/** For stores whose locks outlive their holder. */
export interface Orphans {
  /**
   * Who holds each of the state's locks now. Undefined when the server does not say.
   * `sought` is the ID that the caller looks for, since some servers confirm an ID and never tell one.
   */
  holders(name: string, call: LockCall, sought?: string): Promise<LockHolder[] | undefined>;
  /** Lifts the lock with this ID, and no other. */
  lift(name: string, id: string, call: LockCall): Promise<void>;
}

/** For a store in which a lock's holder can be read without requesting the lock. */
export function withOrphans(orphans: Orphans): Pick<Store, "orphans" | "heldBy"> {
  return { orphans, heldBy: async (name, call) => (await orphans.holders(name, call))?.[0] };
}

export interface LockHolder {
  /** What `tofu force-unlock` takes. */
  readonly id?: string | undefined;
  /** Another ID that lifts it. */
  readonly alias?: string | undefined;
  /** For a lock of tofucrypt's: the ID of the run that took it. */
  readonly run?: string | undefined;
  readonly who?: string | undefined;
  readonly operation?: string | undefined;
  /** RFC 3339. */
  readonly created?: string | undefined;
}

/** The store of one root module's backend. */
export interface Backend extends Store {
  /** The name of a workspace's state, whether or not it exists. */
  stateOf(workspace: string): string;
  readonly surroundings?: Surroundings | undefined;
}

/** The bucket, container or other place that a backend's states share with those of other root modules. */
export interface Surroundings {
  readonly label: string;
  /** All in it that may be a state, the backend's own included. Where the store has `readHead`, it may be anything. */
  list(call: ListCall): AsyncIterable<Listed & { readonly store: Omit<Store, "list"> }>;
}

/** For a place that one store lists whole. */
export function surroundingsIn(label: string, store: Store): Surroundings {
  return {
    label,
    async *list(call) {
      for await (const listed of store.list(call)) yield { ...listed, store };
    },
  };
}

export interface BackendType<A extends Arguments = Arguments> {
  readonly arguments: A;
  /** Checks the arguments, throwing "config". It contacts nothing. */
  create(values: Values<A>, context: PluginContext): Backend;
  /** Takes a location such as `s3://bucket/key` apart, throwing "usage". For a backend that has `schemes`. */
  parseUrl?(url: string): UrlLocation<A>;
}

export interface UrlLocation<A extends Arguments = Arguments> {
  /** As a backend labels the same state. */
  readonly label: string;
  /** The state's name in the store that `open` gives. Undefined for a prefix. */
  readonly name: string | undefined;
  /** What the name tells, given the arguments of `--backend-config`. */
  workspace?(values: Partial<Values<A>>): string | undefined;
  /** Arguments that hold whenever a state is named by its URL, even a state of the working folder's backend. */
  readonly implied?: Partial<Values<A>>;
  /** The argument that names a lock table. A URL cannot reveal it, so a writer must set it or say there is none. */
  readonly lockTable?: string;
  /** `values` are those of `--backend-config`. The store lists what lies under the prefix, or the one state. */
  open(values: Partial<Values<A>>, context: PluginContext): Store;
}

/** Backends by their type name, each loaded on first use. `local` is built into discovery. */
export type Backends = ReadonlyMap<string, BackendEntry>;

export interface BackendEntry {
  readonly schemes: readonly string[];
  load(): Promise<BackendType>;
}

/** From `replace`, where the server takes each serial only once, as GitLab does. Nothing was written. */
export class SerialTaken extends TofucryptError {
  constructor() {
    super("refused", "the server takes each serial only once, and has this one already", {
      hint: "push it with a higher serial",
    });
  }
}
