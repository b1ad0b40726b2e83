import type { TargetCall } from "../engine/engine.ts";
import type { Discovery } from "../inventory/finding/discover.ts";
import type { Inventory } from "../inventory/inventory.ts";
import type { Ownership } from "../inventory/owning/ownership.ts";
import type { Readers } from "../inventory/owning/readers.ts";
import type { BatchOptions } from "../inventory/parallel.ts";
import type { Stored } from "../inventory/read.ts";
import type { StateRef } from "../inventory/reference.ts";
import type { Contents } from "./contents.ts";
import type { Draft } from "./worklist.ts";

export interface PreflightCall extends TargetCall, BatchOptions {
  /** Nothing will be carried out. */
  readonly dryRun?: boolean | undefined;
  /** A note holds a write back as a stop does. */
  readonly strict?: boolean | undefined;
}

/** The run that a goal or a check is part of. */
export interface RunView {
  readonly inventory: Inventory;
  readonly discovery: Discovery;
  readonly call: PreflightCall;
  /** Every root module of the run and of its checkout. */
  owners(): Promise<Ownership>;
  /** Those in them that read the run's states. */
  readers(): Promise<Readers>;
}

/** One stored file, as a goal gets it. */
export interface Entry {
  readonly ref: StateRef;
  readonly stored: Stored;
  /** Opens it, once. */
  contents(): Promise<Contents | undefined>;
}

/** What a command wants of each state. The rules about keys and stores are the checks', and the same for every goal. */
export interface Goal<Outcome> {
  /**
   * Where its result goes. A "backup" is not for `tofu` to open. An "output" replaces nothing, so its stops are notes.
   */
  readonly destination: "store" | "backup" | "output";
  /** It stores other content, and so repairs a digest that does not match. */
  readonly repairsDigest?: boolean;
  /** It needs only the plaintext of a large envelope, which may so be decrypted in the memory that it was read into. */
  readonly opensInPlace?: boolean;
  /** What to expect of a state whose last write was cut off, until its lock is taken and it is repaired. */
  readonly whenTorn?: Draft<Outcome>;
  /** Throws if the state fails as a whole. */
  draft(entry: Entry, run: RunView): Promise<Draft<Outcome>>;
}
