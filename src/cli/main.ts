import { realpath, stat } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { about, TofucryptError, usageError } from "../core/errors.ts";
import { Stopped } from "../core/findings.ts";
import { givenPath } from "../core/given-path.ts";
import { pipeWait } from "../core/pipe-wait.ts";
import { RunLocks } from "../core/run-locks.ts";
import { ioError } from "../core/system-error.ts";
import { type CommandsByJob, EXIT, exitCodeOf } from "./command.ts";
import { exit } from "./exit.ts";
import { printFindings } from "./findings.ts";
import { parse } from "./parse.ts";
import { silencePackages } from "./standard-error.ts";
import { Terminal } from "./terminal.ts";

const INTERRUPTS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
/** `npx` and `timeout` pass on a signal that has reached us already. One that comes this soon is no second interrupt. */
const ECHO_MS = 150;

const terminal = new Terminal();
const interrupt = new AbortController();
const protectedWork = new Set<Promise<unknown>>();
const cleanups: (() => Promise<void>)[] = [];
const locks = new RunLocks();
const lastWords: (() => void)[] = [];
let interruptedBy: NodeJS.Signals | undefined;
let takeSignal: ((name: NodeJS.Signals) => boolean) | undefined;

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
  const onAbruptEnd = (say: () => void): void => void lastWords.push(say);
  const ending = { signal: interrupt.signal, locks, protect, defer, onSignal, onAbruptEnd };
  return command.run({ flags, operands, words, folder, terminal, ...ending });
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

function onSignal(handler: (name: NodeJS.Signals) => boolean): void {
  takeSignal = handler;
  if (process.platform !== "win32")
    for (const name of ["SIGQUIT", "SIGUSR2"] as const) process.on(name, () => handler(name));
}

/** Resolves after a signal, once every lock is released and every write has ended. A second signal does not wait. */
function interrupted(): Promise<number> {
  let phase: "running" | "echoing" | "finishing" | "ending" = "running";
  return new Promise((resolve) => {
    async function finish(name: NodeJS.Signals): Promise<void> {
      phase = "echoing";
      const isBusy = protectedWork.size > 0;
      if (!takeSignal) {
        interruptedBy = name;
        interrupt.abort(name);
      }
      const finished = Promise.allSettled(protectedWork);
      await Promise.race([finished, sleep(ECHO_MS)]);
      phase = "finishing";
      if (isBusy) terminal.note("Interrupted; finishing the work in hand. Interrupt again to end at once.");
      await finished;
      // The command gets one turn to report how that work ended.
      if (!takeSignal) setImmediate(resolve, EXIT.failure);
    }

    for (const name of INTERRUPTS) {
      process.on(name, () => {
        if (takeSignal?.(name)) return;
        if (phase === "running") void finish(name);
        // After a hang-up, nobody would read which locks are left.
        else if (phase === "finishing" && name !== "SIGHUP") {
          phase = "ending";
          for (const say of lastWords) say();
          void end(EXIT.failure, name);
        }
      });
    }
  });
}

/** No handler can run while `wait` blocks the thread, so a signal ends the process by its own action meanwhile. */
function withoutHandlers<T>(wait: () => T): T {
  interrupt.signal.throwIfAborted();
  // The command has something to clean up that must not be left behind, such as plaintext.
  if (takeSignal) return wait();
  if (!locks.isEmpty)
    throw new TofucryptError("io", "it is a pipe, and a wait for it could not be interrupted while locks are held", {
      hint: "put its content in a file or a variable",
    });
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
  silencePackages();
  Object.assign(pipeWait, { signal: interrupt.signal, blocking: withoutHandlers });
  const status = await Promise.race([interrupted(), crashed(), run(process.argv.slice(2), commands).catch(report)]);
  await Promise.allSettled(cleanups.map((cleanup) => cleanup()));
  return end(status, interruptedBy);
}

/** A signal's exit code promises that no lock is left, so with one left the process fails instead. */
async function end(status: number, signal: NodeJS.Signals | undefined): Promise<never> {
  const left = locks.asError();
  if (left) terminal.error(left);
  await terminal.flush();
  return left ? exit(EXIT.failure, undefined) : exit(status, signal);
}
