import type { ChildProcess, StdioOptions } from "node:child_process";
import { TofucryptError } from "./errors.ts";
import type { Call, PluginContext } from "./plugins.ts";
import { redact } from "./redact.ts";
import { loadSpawn, type Spawn } from "./spawn.ts";
import { systemCode } from "./system-error.ts";

const MAX_STDERR_BYTES = 64 * 1024;
const STDERR_LINES_SHOWN = 8;
const STDERR_GRACE_MS = 200;

export interface Subprocess extends Pick<PluginContext, "folder" | "env" | "timeoutMs"> {
  /** As messages name it, such as "the external program". */
  readonly name: string;
  readonly command: readonly string[];
  /** Without a limit, its standard output is not read. */
  readonly maxOutputBytes?: number | undefined;
  /** The program gets our standard input and standard error, so that it can prompt, and is sent no request. */
  readonly interactive?: boolean | undefined;
  /** It starts programs of its own, as Make does. None of them gets our terminal, and a stop ends them all. */
  readonly isTree?: boolean | undefined;
  /** Hides what only the caller knows to be secret in its standard error. */
  readonly hide?: ((stderr: string) => string) | undefined;
}

/** The program ran, and exited with a status other than 0. */
export class ProgramExit extends TofucryptError {}
/** There is no such program. */
export class ProgramMissing extends TofucryptError {}

/** Runs a program without a shell. Its failure is a "service" error, with what can be shown of its standard error. */
export async function runProgram(
  program: Subprocess,
  request: Uint8Array,
  { signal }: Call,
): Promise<{ stdout: Buffer; stderr: string }> {
  const spawn = await loadSpawn();
  signal?.throwIfAborted();
  const [file = "", ...args] = program.command;
  const terminal = program.interactive ? "inherit" : "pipe";
  const { maxOutputBytes = 0, isTree } = program;
  const isGroup = isTree && process.platform !== "win32";
  let child: ChildProcess;
  try {
    const stdio: StdioOptions = [terminal, maxOutputBytes ? "pipe" : "ignore", terminal];
    child = spawn(file, args, { cwd: program.folder, env: program.env, stdio, detached: isGroup });
  } catch (error) {
    throw notStarted(program, error);
  }
  return new Promise((resolve, reject) => {
    const stdout: Buffer[] = [];
    const stderr: Buffer[] = [];
    const size = { stdout: 0, stderr: 0 };

    const finish = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    };
    // The pipes are closed too, since a grandchild may hold them open after the kill.
    const stop = (error: unknown): void => {
      finish();
      if (isTree) endTree(child, spawn);
      else child.kill("SIGKILL");
      for (const pipe of child.stdio) pipe?.destroy();
      reject(error);
    };
    const fail = (problem: string, hint: string, Kind = TofucryptError): void => {
      const details = diagnostics(program, Buffer.concat(stderr).toString());
      stop(new Kind("service", `${program.name} ${problem}`, { hint, details }));
    };
    const abort = (): void => stop(signal?.reason);
    const timer = setTimeout(
      () => fail(`timed out after ${program.timeoutMs / 1000} s`, "check that it is not waiting for input"),
      program.timeoutMs,
    );
    signal?.addEventListener("abort", abort);

    child.on("error", (error) => stop(notStarted(program, error)));
    child.stdout?.on("data", (chunk: Buffer) => {
      size.stdout += chunk.length;
      if (size.stdout > maxOutputBytes)
        fail(`printed more than the limit of ${maxOutputBytes / 2 ** 20} MiB`, "check what it prints");
      else stdout.push(chunk);
    });
    child.stderr?.on("data", (chunk: Buffer) => {
      if (size.stderr < MAX_STDERR_BYTES) stderr.push(chunk);
      size.stderr += chunk.length;
    });
    // What it leaves running, such as a tunnel, may keep its pipes open for good.
    if (isTree) child.on("exit", () => setTimeout(() => child.stderr?.destroy(), STDERR_GRACE_MS).unref());
    child.on("close", (status, killedBy) => {
      finish();
      if (status === 0) resolve({ stdout: Buffer.concat(stdout), stderr: Buffer.concat(stderr).toString() });
      else if (killedBy) fail(`was ended by ${killedBy}`, "run it by hand to see why");
      else fail(`failed with exit status ${status}`, "run it by hand to see why", ProgramExit);
    });
    // A program need not read its request.
    child.stdin?.on("error", () => {});
    child.stdin?.end(request);
  });
}

function endTree({ pid }: ChildProcess, spawn: Spawn): void {
  if (pid === undefined) return;
  try {
    if (process.platform !== "win32") process.kill(-pid, "SIGKILL");
    else spawn("taskkill", ["/pid", `${pid}`, "/t", "/f"], { env: process.env, stdio: "ignore" }).on("error", () => {});
  } catch {
    // They have all ended.
  }
}

function notStarted({ name }: Subprocess, error: unknown): TofucryptError {
  const hint = "check the command's first word; it runs without a shell, in the root module's folder";
  return systemCode(error) === "ENOENT"
    ? new ProgramMissing("service", `${name} was not found`, { hint })
    : new TofucryptError("service", `${name} could not be started (${systemCode(error)})`, { hint });
}

function diagnostics({ hide = (text) => text, env, command }: Subprocess, stderr: string): string[] {
  return redact(hide(stderr), env, command.slice(1))
    .split(/\r?\n/)
    .filter((line) => line.trim() !== "")
    .slice(-STDERR_LINES_SHOWN)
    .map((line) => `stderr: ${line.slice(0, 200)}`);
}
