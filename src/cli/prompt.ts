import { openSync } from "node:fs";
import { isatty, ReadStream } from "node:tty";
import { TofucryptError } from "../core/errors.ts";
import { printable } from "../core/printable.ts";

let queue: Promise<unknown> = Promise.resolve();

/** Whether someone is there to answer. */
export function isInteractive(): boolean {
  return isatty(0) && isatty(2);
}

/** Asks without echo, one question at a time. Where standard input carries the file, it asks on the terminal itself. */
export function askSecret(question: string, signal: AbortSignal): Promise<string> {
  return inTurn(() => ask([question], false, signal));
}

/** Returns only after a yes. The last of `lines` is the question. */
export async function requireConsent(lines: readonly string[], signal: AbortSignal): Promise<void> {
  if (!isInteractive())
    throw new TofucryptError("usage", "this needs your consent, and there is no terminal to ask you on", {
      hint: "pass --yes",
    });
  const question = [...lines.slice(0, -1), `${lines.at(-1)} [y/N]`];
  if (/^y(es)?$/i.test((await inTurn(() => ask(question, true, signal))).trim())) return;
  throw new TofucryptError("usage", "nothing was changed", { hint: "answer yes, or pass --yes" });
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
  process.stderr.write(`\r\x1b[K${question.map(printable).join("\n")} `);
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
      if (!echo) process.stderr.write("\n");
      if (input !== process.stdin) input.destroy();
      reject(signal.reason ?? new TofucryptError("usage", "no answer was given", { hint: "run the command again" }));
    });
  });
}

function openTerminal(): ReadStream {
  try {
    return new ReadStream(openSync(process.platform === "win32" ? "CONIN$" : "/dev/tty", "r+"));
  } catch {
    throw new TofucryptError("usage", "there is no terminal to ask for the passphrase on", {
      hint: "use --passphrase-file or --passphrase-env",
    });
  }
}
