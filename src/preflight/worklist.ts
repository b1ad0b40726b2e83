import type { Concern, Finding, Findings } from "../core/findings.ts";
import type { Version } from "../core/store.ts";
import type { Origin } from "../format/archive-copy.ts";
import type { Plaintext } from "../format/recognise.ts";
import type { Stored } from "../inventory/read.ts";
import type { Failure, NotCovered, StateRef } from "../inventory/reference.ts";
import type { Found } from "./contents.ts";
import type { Key } from "./key.ts";

/** One change to one stored file. Where `key` may be missing, the bytes are then written as they are. */
export type Operation =
  | { readonly op: "none" }
  /** The same content, under a fresh key. With `origin`, it becomes an archive copy. */
  | { readonly op: "seal"; readonly key: Key; readonly origin?: Origin | undefined }
  /** The same content, as plaintext. */
  | { readonly op: "decrypt" }
  /** Other content, after an encrypted copy of what is there. For `exec`, the command supplies `next`. */
  | {
      readonly op: "replace";
      readonly next?: Plaintext | undefined;
      /** Gives `next` where that is too large to be held. */
      readonly reload?: () => Promise<Plaintext>;
      readonly key: Key | undefined;
      /** Without it, what is there is an envelope, and is kept as it is. */
      readonly copy: { readonly key: Key; readonly origin: Origin } | undefined;
    }
  /** A copy somewhere else, under `key` or for age recipients. The state is not locked, and stays as it is. */
  | { readonly op: "copy"; readonly key?: Key; readonly origin?: Origin; readonly recipients?: readonly string[] }
  /** An archive copy in place of an earlier version. */
  | {
      readonly op: "archive-version";
      readonly version: Version;
      readonly found: Found;
      readonly key: Key;
      readonly origin: Origin;
    }
  /** An earlier version goes, with no copy. */
  | { readonly op: "delete-version"; readonly version: Version; readonly found?: Found };

export type Action<Outcome = unknown> = Operation & {
  /** What the report calls it. */
  readonly outcome: Outcome;
  readonly version?: Version;
  /** For a file that stays as it is: what the report cannot take from the file. */
  readonly method?: string;
  readonly kind?: Plaintext["kind"];
  readonly workspace?: string;
  /** Why this one version cannot be dealt with. The state's other versions go on. */
  readonly error?: unknown;
};

/** What a goal wants of one state. */
export interface Draft<Outcome = unknown> {
  /** Undefined when there is no state yet. */
  readonly found: Found | undefined;
  /** In their order, and under one lock. */
  readonly actions: readonly Action<Outcome>[];
  readonly concerns?: readonly Concern[];
  /** It needs no write, but is read again under its lock, since the lock's holder may be about to change it. */
  readonly needsConfirming?: boolean;
  /** What to do, in place of failing, if a stop holds this back. */
  readonly instead?: Draft<Outcome> | undefined;
}

/** A draft that has been checked, with its keys made. It holds no large file. */
export interface Task<Outcome = unknown> extends Draft<Outcome> {
  readonly ref: StateRef;
  /** Its own findings. */
  readonly findings: readonly Finding[];
  /** Those of them that hold it back. */
  readonly stops: readonly Finding[];
  /** Why it fails as a whole. */
  readonly error?: unknown;
  /** It may have been read halfway through a write. Only a look under its lock decides, and nothing is checked before. */
  readonly isUnsettled?: boolean;
}

/** All that a run will do. A dry run prints it, the question shows it, and the transaction carries it out. */
export interface Worklist<Outcome = unknown> {
  readonly tasks: readonly Task<Outcome>[];
  /** What could not even be listed. */
  readonly failures: readonly Failure[];
  /** The transaction adds what only a write can show. */
  readonly findings: Findings;
  /** A state is to get a passphrase that has opened nothing yet. */
  readonly hasUntriedPassphrase: boolean;
  /** The run's own `terraform_remote_state` blocks that cannot be evaluated. */
  uncheckedReaders(): Promise<readonly NotCovered[]>;
  /** For a state that is not as the preflight found it: its task anew, after every check, and its content. */
  checkAgain(
    planned: Task<Outcome>,
    stored: Stored,
  ): Promise<{ task: Task<Outcome>; plaintext: Plaintext | undefined }>;
}

export function keyOf(action: Action<unknown>): Key | undefined {
  return "key" in action ? action.key : undefined;
}

/** The key that the file gets, if that is not the one which it has. */
export function newKeyOf({ actions }: Draft<unknown>): Key | undefined {
  return actions.map(keyOf).find((key) => key?.isNew);
}

/** With the key of the copy that it keeps. */
export function keysOf(action: Action<unknown>): Key[] {
  return [keyOf(action), action.op === "replace" ? action.copy?.key : undefined].filter((key) => key !== undefined);
}

/** Whether it changes anything in the state's own store. */
export function changesStore({ actions }: Draft<unknown>): boolean {
  return actions.some(({ op }) => op !== "none" && op !== "copy");
}

/** Whether it neither fails nor is held back. */
export function goesAhead({ error, stops }: Task<unknown>): boolean {
  return error === undefined && stops.length === 0;
}
