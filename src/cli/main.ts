import { realpath, stat } from "node:fs/promises";
import { about, TofucryptError } from "../core/errors.ts";
import { Stopped } from "../core/findings.ts";
import { givenPath } from "../core/given-path.ts";
import { pipeWait } from "../core/pipe-wait.ts";
import { ioError } from "../core/system-error.ts";
import { type CommandsByJob, EXIT, exitCodeOf, usageError } from "./command.ts";
import { exit } from "./exit.ts";
import { printFindings } from "./findings.ts";
import { parse } from "./parse.ts";
import { Terminal } from "./terminal.ts";

const INTERRUPTS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

const terminal = new Terminal();
const interrupt = new AbortController();
const protectedWork = new Set<Promise<unknown>>();
const cleanups: (() => Promise<void>)[] = [];
let interruptedBy: NodeJS.Signals | undefined;
let takeSignal: ((name: NodeJS.Signals) => void) | undefined;

async function run(words: readonly string[], commands: CommandsByJob): Promise<number> {
  const parsed = await parse(words, commands);
  if (typeof parsed === "string") {
    await terminal.data(parsed);
    return EXIT.ok;
  }
  const { command, flags, operands } = parsed;
  terminal.quiet = flags.quiet === true;
  terminal.verbose = flags.verbose === true;
  const folder = await workingFolder((flags.chdir as string | undefined) ?? ".");
  const defer = (cleanup: () => Promise<void>): void => void cleanups.push(cleanup);
  return command.run({ flags, operands, words, folder, terminal, signal: interrupt.signal, protect, defer, onSignal });
}

async function workingFolder(name: string): Promise<string> {
  try {
    if ((await stat(name)).isDirectory()) return await realpath(name);
  } catch (error) {
    throw about(givenPath(".", name, "-C").label, ioError("work in it", error));
  }
  throw usageError(`${name}: it is not a folder`, "-C takes a root module's folder");
}

function protect<T>(work: () => Promise<T>): Promise<T> {
  interrupt.signal.throwIfAborted();
  const running = work();
  protectedWork.add(running);
  return running.finally(() => protectedWork.delete(running));
}

function onSignal(handler: (name: NodeJS.Signals) => void): void {
  takeSignal = handler;
  if (process.platform !== "win32")
    for (const name of ["SIGQUIT", "SIGUSR2"] as const) process.on(name, () => handler(name));
}

/** Resolves after a signal, once every lock is released and every write has ended. */
function interrupted(): Promise<number> {
  return new Promise((resolve) => {
    for (const name of INTERRUPTS) {
      process.on(name, async () => {
        if (takeSignal) return takeSignal(name);
        if (protectedWork.size > 0) terminal.note("Interrupted; finishing the work in hand.");
        interruptedBy ??= name;
        interrupt.abort(name);
        await Promise.allSettled(protectedWork);
        // The command gets one turn to report how that work ended.
        setImmediate(resolve, EXIT.failure);
      });
    }
  });
}

/** No handler can run while `wait` blocks the thread, so a signal ends the process by its own action meanwhile. */
function withoutHandlers<T>(wait: () => T): T {
  interrupt.signal.throwIfAborted();
  // The command has something to clean up that must not be left behind, such as plaintext.
  if (takeSignal) return wait();
  const handlers = INTERRUPTS.map((name) => [name, process.listeners(name)] as const);
  for (const name of INTERRUPTS) process.removeAllListeners(name);
  try {
    return wait();
  } finally {
    for (const [name, listeners] of handlers) for (const listener of listeners) process.on(name, listener);
  }
}

function report(error: unknown): number {
  if (error instanceof Stopped) return printFindings(terminal, error.findings, true);
  if (!interruptedBy || error instanceof TofucryptError) terminal.error(error);
  return exitCodeOf(error instanceof TofucryptError ? error.code : "internal");
}

/** Node's own report of a stray error prints its message and fields, which may hold a secret. */
function crashed(): Promise<number> {
  return new Promise((resolve) => {
    process.on("uncaughtException", async (error) => {
      report(error);
      interrupt.abort(error);
      await Promise.allSettled(protectedWork);
      resolve(EXIT.failure);
    });
  });
}

/** Runs the process's command line, and exits. */
export async function main(commands: CommandsByJob): Promise<never> {
  Object.assign(pipeWait, { signal: interrupt.signal, blocking: withoutHandlers });
  const status = await Promise.race([interrupted(), crashed(), run(process.argv.slice(2), commands).catch(report)]);
  await Promise.allSettled(cleanups.map((cleanup) => cleanup()));
  await terminal.flush();
  return exit(status, interruptedBy);
}
