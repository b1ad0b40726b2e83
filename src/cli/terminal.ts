import { errorReport } from "../core/error-report.ts";
import { about } from "../core/errors.ts";
import { printable } from "../core/printable.ts";
import { ioError } from "../core/system-error.ts";
import { stderr } from "./standard-error.ts";

const COLOURS = { red: 31, green: 32, yellow: 33 };
const BAR_WIDTH = 30;

export interface Coloured {
  readonly text: string;
  readonly colour: keyof typeof COLOURS | undefined;
}

/** All that tofucrypt prints. Data goes to standard output and everything else to standard error. */
export class Terminal {
  quiet = false;
  verbose = false;
  readonly #interactive: boolean = isTerminal(stderr);
  #barShown = false;
  #lastAdvice = "";

  constructor() {
    // A failed write is reported through its callback.
    for (const stream of [process.stdout, stderr]) stream.on("error", () => {});
  }

  /** Resolves once the bytes have left the process. */
  data(bytes: Uint8Array | string): Promise<void> {
    this.progress();
    return new Promise((resolve, reject) => {
      process.stdout.write(bytes, (error) =>
        error ? reject(about("standard output", ioError("write to it", error))) : resolve(),
      );
    });
  }

  lines(lines: readonly (string | Coloured)[]): Promise<void> {
    const paint = painter(process.stdout);
    const shown = (line: string | Coloured): string =>
      typeof line === "string" ? printable(line) : paint(line.colour, printable(line.text));
    return this.data(lines.map((line) => `${shown(line)}\n`).join(""));
  }

  /** The escapes of `printable` are JSON's own, so the value stays the same. */
  json(value: unknown): Promise<void> {
    return this.lines([JSON.stringify(value)]);
  }

  note(text: string): void {
    if (!this.quiet) this.#say(printable(text));
  }

  /** For what standard output could not take. It is said even with --quiet. */
  instead(lines: readonly string[]): void {
    for (const line of lines) this.#say(printable(line));
  }

  detail(text: string): void {
    if (this.verbose) this.note(text);
  }

  /** For what the user may want to act on. `note` is for what only happened. */
  warn(text: string, details: readonly string[] = []): void {
    if (this.quiet) return;
    this.#say(`${painter(stderr)("yellow", "note:")} ${printable(text)}`);
    for (const line of details) this.#say(`  ${printable(line)}`);
  }

  error(error: unknown): void {
    this.#say(`${painter(stderr)("red", "tofucrypt:")} ${printable(errorReport(error).message)}`);
    const advice = adviceOn(error).join("\n");
    // One mistake fails every file of a batch in the same way.
    if (advice && advice !== this.#lastAdvice) this.#say(advice);
    this.#lastAdvice = advice;
    if (!this.verbose || !(error instanceof Error)) return;
    const frames = error.stack?.slice(String(error).length).split("\n") ?? [];
    for (const frame of frames.filter((line) => /^ {4}at /.test(line))) this.#say(printable(frame));
  }

  /** Draws a bar on a terminal, or without arguments removes it. Other output clears it first. */
  progress(done?: number, total = 0): void {
    if (this.#barShown) stderr.write("\r\x1b[K");
    this.#barShown = done !== undefined && total > 1 && this.#interactive && !this.quiet;
    if (!this.#barShown) return;
    const filled = Math.round((BAR_WIDTH * (done as number)) / total);
    stderr.write(`[${"#".repeat(filled).padEnd(BAR_WIDTH)}] ${done}/${total}`);
  }

  /** Resolves once standard error is written, which a pipe may delay. */
  flush(): Promise<void> {
    return new Promise((resolve) => stderr.write("", () => resolve()));
  }

  #say(line: string): void {
    this.progress();
    stderr.write(`${line}\n`);
  }
}

/** Collects what a terminal would say, to stand above a question. */
export class Transcript implements Pick<Terminal, "error" | "warn" | "note"> {
  readonly lines: string[] = [];

  note(text: string): void {
    this.lines.push(text);
  }

  warn(text: string): void {
    this.lines.push(`note: ${text}`);
  }

  error(error: unknown): void {
    this.lines.push(`held back: ${errorReport(error).message}`, ...adviceOn(error));
  }
}

function adviceOn(error: unknown): string[] {
  const { details, hint } = errorReport(error);
  return [...details.map((line) => `  ${line}`), ...hintLines(hint)].map(printable);
}

export function hintLines(hint: string | null): string[] {
  return hint?.split("\n").map((line, i) => `${i === 0 ? "hint:" : "     "} ${line}`) ?? [];
}

function isTerminal(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY === true && process.env.TERM !== "dumb";
}

function painter(stream: NodeJS.WriteStream): (colour: Coloured["colour"], text: string) => string {
  const hasColour = isTerminal(stream) && !process.env.NO_COLOR;
  return (colour, text) => (hasColour && colour ? `\x1b[${COLOURS[colour]}m${text}\x1b[0m` : text);
}
