import { fromUtf8 } from "./bytes.ts";
import { configError, TofucryptError } from "./errors.ts";
import { decodeJson, readFields } from "./json.ts";
import { PROGRAM_TIMEOUT_MS } from "./limits.ts";
import type { Call, PluginContext } from "./plugins.ts";
import { runProgram } from "./subprocess.ts";

/** The longest string that V8 can hold is a little above this, and the reply is parsed as one. */
export const MAX_MESSAGE_BYTES: number = 500 * 2 ** 20;

export interface Program extends Pick<PluginContext, "folder" | "env"> {
  readonly command: readonly string[];
  /** What its first line of output must announce. */
  readonly magic: string;
  /** Hides what only the caller knows to be secret in its standard error. */
  readonly hide?: (stderr: string) => string;
}

export function checkCommand(name: string, command: readonly string[]): void {
  if (command[0] && !command.some((word) => word.includes("\0"))) return;
  throw configError(
    `${name} does not name a program`,
    `write it as a list, such as ${name} = ["./program", "argument"]`,
  );
}

export function protocolError(problem: string): TofucryptError {
  return new TofucryptError("service", `the external program ${problem}`, {
    hint: "it must print a header line and then one JSON reply; docs/key-providers.md has the protocol",
  });
}

/** One exchange of OpenTofu's external protocol: a request in, then a header line and a JSON reply out. */
export async function askProgram(program: Program, request: Uint8Array, call: Call): Promise<unknown> {
  const limits = { timeoutMs: PROGRAM_TIMEOUT_MS, maxOutputBytes: MAX_MESSAGE_BYTES };
  const { stdout: output } = await runProgram({ ...program, ...limits, name: "the external program" }, request, call);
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
