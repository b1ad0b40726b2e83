import { type BigIntStats, fstatSync } from "node:fs";
import { stat } from "node:fs/promises";
import { resolve } from "node:path";
import { isatty } from "node:tty";
import { type Delivered, isZip, sameAsInput } from "../api/files.ts";
import { fromUtf8 } from "../core/bytes.ts";
import { usageError } from "../core/errors.ts";
import { isSameFile } from "../core/paths.ts";
import { printableText } from "../core/printable.ts";
import type { Invocation } from "./command.ts";
import { printFindings } from "./findings.ts";

type Place = Omit<Invocation, "flags">;

/** Refuses an output that is one of `inputs`, by whatever path or link. */
export async function checkOutput(place: Place, output: string | undefined, inputs: readonly string[]): Promise<void> {
  const find = (name: string): Promise<BigIntStats | undefined> =>
    stat(resolve(place.folder, name), { bigint: true }).catch(() => undefined);
  const target = output === undefined || output === "-" ? undefined : await find(output);
  if (!target?.isFile()) return;
  for (const input of inputs) {
    const source = input === "-" ? fstatSync(0, { bigint: true }) : await find(input);
    if (!isSameFile(target, source)) continue;
    throw sameAsInput(output as string);
  }
}

/** The file that `-o` names. Undefined for standard output. */
export function outputOf({ output }: { readonly output: string | undefined }): string | undefined {
  return output === "-" ? undefined : output;
}

/** Prints the bytes unless they went to a file, and says what there is to say. Gives the exit code. */
export async function printDelivered(
  { terminal, flags }: Place & { readonly flags: { readonly strict?: boolean | undefined } },
  { bytes, replacedCopy, findings }: Delivered,
): Promise<number> {
  if (bytes) await terminal.data(isatty(1) ? forTerminal(bytes) : bytes);
  if (replacedCopy) terminal.note(`the replaced state is kept, encrypted, in ${replacedCopy}`);
  return printFindings(terminal, findings, flags.strict);
}

/** JSON may hold C1 controls as they are. Escaping them keeps its value and spares the terminal. */
function forTerminal(bytes: Uint8Array): string {
  if (isZip(bytes)) throw usageError("a plan is binary, and standard output is a terminal", "use -o FILE, or a pipe");
  return printableText(`${fromUtf8(bytes).trimEnd().replaceAll("\r\n", "\n")}\n`);
}
