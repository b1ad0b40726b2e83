import type { RunLocks } from "../core/run-locks.ts";
import type { BatchOptions } from "../inventory/parallel.ts";
import type { StateRef } from "../inventory/reference.ts";

export interface WriteCall extends BatchOptions {
  /** Report each task as it is planned, and change nothing. */
  readonly dryRun?: boolean | undefined;
  readonly lockTimeoutMs?: number | undefined;
  readonly locks: RunLocks;
  /** For a batch: the words that lead `tofucrypt unlock` to all of its states. */
  readonly batchPlace?: readonly string[] | undefined;
  /** Keeps an envelope outside the store, and gives its name there. It first gets each file that is rewritten. */
  readonly keepCopy?: ((ref: StateRef, envelope: Uint8Array) => Promise<string>) | undefined;
}
