import { closeSync, openSync, writeSync } from "node:fs";
import { isatty, ReadStream } from "node:tty";
import { usageError } from "../core/errors.ts";
import { printable } from "../core/printable.ts";
import { stderr } from "./standard-error.ts";

const TERMINAL =
  process.platform === "win32" ? { input: "CONIN$", output: "CONOUT$" } : { input: "/dev/tty", output: "/dev/tty" };

let queue: Promise<unknown> = Promise.resolve();

/** Whether standard input is a terminal, at which someone can type a variable. */
export function canType(): boolean {
  return isatty(0) && hasPerson();
}

/** Whether someone is there to answer: one of our streams is a terminal, even if the others go through pipes. */
export function hasPerson(): boolean {
  if (isatty(0) && isatty(2)) return true;
  if (![0, 1, 2].some(isatty)) return false;
  try {
    closeSync(openSync(TERMINAL.output, "w"));
    return true;
  } catch {
    return false;
  }
}

/** Asks without echo, one question at a time. Where standard input carries the file, it asks on the terminal itself. */
export function askSecret(question: string, signal: AbortSignal): Promise<string> {
  return inTurn(() => ask([question], false, signal));
}

/** For a command that does not go ahead unasked. */
export function requirePerson(): void {
  if (hasPerson()) return;
  throw usageError("this needs your consent, and there is no terminal to ask you on", "pass --yes");
}

/** Returns only after a yes. The last of `lines` is the question. */
export async function consent(lines: readonly string[], signal: AbortSignal): Promise<void> {
  requirePerson();
  const question = [...lines.slice(0, -1), `${lines.at(-1)} [y/N]`];
  if (/^y(es)?$/i.test((await inTurn(() => ask(question, true, signal))).trim())) return;
  throw usageError("nothing was changed", "answer yes, or pass --yes");
}

function inTurn(next: () => Promise<string>): Promise<string> {
  const answer = queue.then(next);
  queue = answer.catch(() => {});
  return answer;
}

async function ask(question: readonly string[], echo: boolean, signal: AbortSignal): Promise<string> {
  const { createInterface } = await import("node:readline");
  signal.throwIfAborted();
  const input = isatty(0) ? process.stdin : openTerminal();
  // As a terminal with no output, readline turns the echo off and still edits the line.
  const lines = createInterface({ input, terminal: !echo, historySize: 0, signal });
  show(`\r\x1b[K${question.map(printable).join("\n")} `);
  return new Promise((resolve, reject) => {
    lines.once("line", (line) => {
      resolve(line);
      lines.close();
    });
    lines.once("SIGINT", () => {
      process.emit("SIGINT", "SIGINT");
      lines.close();
    });
    lines.once("close", () => {
      if (!echo) show("\n");
      if (input !== process.stdin) input.destroy();
      reject(signal.reason ?? usageError("no answer was given", "run the command again"));
    });
  });
}

/** A question goes to the terminal itself where standard error is redirected, since nobody may be reading that. */
function show(text: string): void {
  if (isatty(2) || !hasPerson()) return void stderr.write(text);
  const descriptor = openSync(TERMINAL.output, "w");
  writeSync(descriptor, text);
  closeSync(descriptor);
}

function openTerminal(): ReadStream {
  try {
    return new ReadStream(openSync(TERMINAL.input, "r+"));
  } catch {
    throw usageError("there is no terminal to ask for the passphrase on", "use --passphrase-file or --passphrase-env");
  }
}
