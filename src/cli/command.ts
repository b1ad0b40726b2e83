import type { InferredOptionTypes, Options } from "yargs";
import { type ErrorCode, usageError } from "../core/errors.ts";
import type { RunLocks } from "../core/run-locks.ts";
import type { Terminal } from "./terminal.ts";

// `cli` turns a command line into calls of `api`, and their results into text and an exit code. Each file in `commands/`
// defines one `Command`. `parse.ts` chooses it, `main.ts` runs it, and all output goes through `terminal.ts`.

export type Flags = Record<string, Options>;

export interface Invocation<F extends Flags = Flags> {
  readonly flags: InferredOptionTypes<F>;
  readonly operands: readonly string[];
  /** The command line as typed, for flags whose order matters. */
  readonly words: readonly string[];
  /** The working folder, absolute, after -C. */
  readonly folder: string;
  readonly terminal: Terminal;
  readonly signal: AbortSignal;
  /** Runs work that an interrupt must wait for, since it holds a lock or is writing. */
  protect<T>(work: () => Promise<T>): Promise<T>;
  /** Those that are left are named as the process exits, and fail it. */
  readonly locks: RunLocks;
  /**
   * From now on, signals go to `handler` and no longer interrupt the command. Of those that it declines, the second
   * still ends the process at once.
   */
  onSignal(handler: (name: NodeJS.Signals) => boolean): void;
  /** Has `say` run if the process is ended at once, to name what is left behind. */
  onAbruptEnd(say: () => void): void;
  /** Runs `cleanup` when the command has ended. */
  defer(cleanup: () => Promise<void>): void;
}

export interface Command<F extends Flags = Flags> {
  readonly name: string;
  /** As in a usage line: `[X]` is optional and `X...` repeats. The count given is checked against it. */
  readonly operands: string;
  readonly summary: string;
  readonly flags: F;
  readonly examples: readonly (readonly [commandLine: string, description: string])[];
  /** Resolves to the exit code. */
  run(invocation: Invocation<F>): Promise<number>;
}

/** By the heading under which `--help` lists them. */
export type CommandsByJob = Readonly<Record<string, readonly Command[]>>;

export function defineCommand<F extends Flags>(command: Command<F>): Command {
  return command as unknown as Command;
}

export const EXIT = { ok: 0, failure: 1, findings: 2, wrongKey: 3, locked: 4 } as const;

export function exitCodeOf(code: ErrorCode | "internal"): number {
  if (code === "wrong-key") return EXIT.wrongKey;
  return code === "locked" || code === "conflict" ? EXIT.locked : EXIT.failure;
}

/** `--json` is short for `--format json`. */
export function chooseFormat<T extends string>(flags: { json?: boolean; format?: T }, usual: T): T | "json" {
  if (flags.json && (flags.format ?? "json") !== "json")
    throw usageError("--json and --format differ", "give one of them");
  return flags.json ? "json" : (flags.format ?? usual);
}
