import { spawn } from "node:child_process";
import { fromUtf8 } from "./bytes.ts";
import { TofucryptError } from "./errors.ts";
import { decodeJson, readFields } from "./json.ts";
import { PROGRAM_TIMEOUT_MS } from "./limits.ts";
import type { Call, PluginContext } from "./plugins.ts";
import { redact } from "./redact.ts";
import { systemCode } from "./system-error.ts";

/** The longest string that V8 can hold is a little above this, and the reply is parsed as one. */
export const MAX_MESSAGE_BYTES: number = 500 * 2 ** 20;
const MAX_STDERR_BYTES = 64 * 1024;
const STDERR_LINES_SHOWN = 8;

export interface Program extends Pick<PluginContext, "folder" | "env"> {
  readonly command: readonly string[];
  /** What its first line of output must announce. */
  readonly magic: string;
  /** Hides what only the caller knows to be secret in its standard error. */
  readonly hide?: (stderr: string) => string;
}

/** The program ran to its end and said no, as opposed to not starting, hanging or babbling. */
export class ProgramExit extends TofucryptError {}

export function checkCommand(name: string, command: readonly string[]): void {
  if (command[0] && !command.some((word) => word.includes("\0"))) return;
  throw new TofucryptError("config", `${name} does not name a program`, {
    hint: `write it as a list, such as ${name} = ["./program", "argument"]`,
  });
}

export function protocolError(problem: string): TofucryptError {
  return new TofucryptError("service", `the external program ${problem}`, {
    hint: "it must print a header line and then one JSON reply; docs/key-providers.md has the protocol",
  });
}

/** One exchange of OpenTofu's external protocol: a request in, then a header line and a JSON reply out. */
export async function askProgram(program: Program, request: Uint8Array, call: Call): Promise<unknown> {
  const output = await run(program, request, call);
  const newline = output.indexOf(0x0a);
  const header = readFields(decodeJson(output.subarray(0, Math.max(newline, 0))), {
    magic: "string",
    version: "integer",
  });
  if (header?.magic !== program.magic) throw protocolError(`did not begin with the header of an ${program.magic}`);
  if (header.version !== 1) throw protocolError("speaks a protocol version other than 1");
  const reply = decodeJson(firstObject(fromUtf8(output.subarray(newline + 1))));
  if (reply === undefined) throw protocolError("did not reply with a JSON object");
  return reply;
}

/** OpenTofu ignores whatever follows the reply. */
function firstObject(text: string): string {
  let depth = 0;
  let inString = false;
  for (let i = 0; i < text.length; i++) {
    const character = text[i];
    if (inString && character === "\\") i++;
    else if (character === '"') inString = !inString;
    else if (!inString && character === "{") depth++;
    else if (!inString && character === "}" && --depth === 0) return text.slice(0, i + 1);
  }
  return "";
}

function run(program: Program, request: Uint8Array, { signal }: Call): Promise<Buffer> {
  signal?.throwIfAborted();
  const [file = "", ...args] = program.command;
  return new Promise((resolve, reject) => {
    const child = spawn(file, args, { cwd: program.folder, env: program.env });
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
      child.kill("SIGKILL");
      for (const pipe of child.stdio) pipe?.destroy();
      reject(error);
    };
    const fail = (problem: string, hint: string, Kind = TofucryptError): void => {
      const details = diagnostics(program, Buffer.concat(stderr).toString());
      stop(new Kind("service", `the external program ${problem}`, { hint, details }));
    };
    const abort = (): void => stop(signal?.reason);
    const timer = setTimeout(
      () => fail(`timed out after ${PROGRAM_TIMEOUT_MS / 1000} s`, "check that it is not waiting for input"),
      PROGRAM_TIMEOUT_MS,
    );
    signal?.addEventListener("abort", abort);

    child.on("error", (error) => {
      const cause = systemCode(error) === "ENOENT" ? "was not found" : `could not be started (${systemCode(error)})`;
      fail(cause, "check the command's first word; it runs without a shell, in the root module's folder");
    });
    child.stdout.on("data", (chunk: Buffer) => {
      size.stdout += chunk.length;
      if (size.stdout > MAX_MESSAGE_BYTES) stop(protocolError("printed more than the limit of 500 MiB"));
      else stdout.push(chunk);
    });
    child.stderr.on("data", (chunk: Buffer) => {
      if (size.stderr < MAX_STDERR_BYTES) stderr.push(chunk);
      size.stderr += chunk.length;
    });
    child.on("close", (status, killedBy) => {
      finish();
      if (status === 0) resolve(Buffer.concat(stdout));
      else if (killedBy) fail(`was ended by ${killedBy}`, "run it by hand to see why");
      else fail(`failed with exit status ${status}`, "run it by hand to see why", ProgramExit);
    });
    // A program need not read its request.
    child.stdin.on("error", () => {});
    child.stdin.end(request);
  });
}

function diagnostics({ hide = (text) => text, env, command }: Program, stderr: string): string[] {
  return redact(hide(stderr), env, command.slice(1))
    .split(/\r?\n/)
    .filter((line) => line.trim() !== "")
    .slice(-STDERR_LINES_SHOWN)
    .map((line) => `stderr: ${line.slice(0, 200)}`);
}
