import type { ErrorReport } from "../core/error-report.ts";
import { TofucryptError } from "../core/errors.ts";
import { EXIT, exitCodeOf } from "./command.ts";
import type { Terminal } from "./terminal.ts";

const MAX_NAMES = 10;

/** Prints a file's failure as any other error. */
export function printFailure(terminal: Terminal, location: string, { message, details, hint }: ErrorReport): void {
  terminal.error(new TofucryptError("io", `${location}: ${message}`, { details, hint: hint ?? undefined }));
}

/** Prints a batch's failures. An outage is said once, and the further files that it failed are named at the end. */
export class FailurePrinter {
  readonly #terminal: Terminal;
  readonly #repeats = new Map<string, string[]>();

  constructor(terminal: Terminal) {
    this.#terminal = terminal;
  }

  print(location: string, error: ErrorReport): void {
    const key = JSON.stringify([error.message, error.details]);
    const said = error.isOutage && this.#repeats.get(key);
    if (said) return void said.push(location);
    if (error.isOutage) this.#repeats.set(key, [location]);
    printFailure(this.#terminal, location, error);
  }

  printRepeats(): void {
    for (const [first, ...more] of this.#repeats.values()) {
      if (more.length === 0) continue;
      const message = `${more.length} more failed as ${first} did`;
      this.#terminal.error(new TofucryptError("service", message, { details: someOf(more.sort()) }));
    }
  }
}

export function someOf(locations: readonly string[]): string[] {
  const more = locations.length - MAX_NAMES;
  return [...locations.slice(0, MAX_NAMES), ...(more > 0 ? [`and ${more} more`] : [])];
}

/** A batch exits 4 only when locks were its sole kind of failure. */
export function batchExit(failures: readonly ErrorReport["code"][], workPending: boolean): number {
  if (failures.length === 0) return workPending ? EXIT.findings : EXIT.ok;
  return failures.every((code) => exitCodeOf(code) === EXIT.locked) ? EXIT.locked : EXIT.failure;
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** As in "5 files: 3 encrypted, 2 current". */
export function tally(files: number, counts: Readonly<Record<string, number>>, noun = "file"): string {
  const parts = Object.entries(counts).flatMap(([name, count]) => (count > 0 ? [`${count} ${name}`] : []));
  return `${plural(files, noun)}${parts.length > 0 ? `: ${parts.join(", ")}` : ""}`;
}

/** Pads every column but the last. */
export function table(rows: readonly (readonly string[])[]): string[] {
  const widths: number[] = [];
  for (const row of rows) {
    for (const [i, cell] of row.entries()) widths[i] = Math.max(widths[i] ?? 0, Math.min(cell.length, 100));
  }
  return rows.map((row) =>
    row
      .map((cell, i) => cell.padEnd(widths[i] ?? 0))
      .join("  ")
      .trimEnd(),
  );
}
