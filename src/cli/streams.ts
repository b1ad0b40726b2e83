import { type BigIntStats, fstatSync } from "node:fs";
import { open, stat } from "node:fs/promises";
import { resolve } from "node:path";
import { isatty } from "node:tty";
import { fromUtf8 } from "../core/bytes.ts";
import { about } from "../core/errors.ts";
import { givenPath } from "../core/given-path.ts";
import { isSameFile } from "../core/paths.ts";
import { printableText } from "../core/printable.ts";
import { ioError } from "../core/system-error.ts";
import { isZip } from "../format/plan-archive.ts";
import { locate, looseRef } from "../inventory/finding/locate.ts";
import type { Inventory } from "../inventory/inventory.ts";
import type { StateRef } from "../inventory/reference.ts";
import type { WriteCall } from "../transaction/intent.ts";
import { bytesOf, type Output, writeOutputFile } from "../transaction/output-file.ts";
import { type Invocation, usageError } from "./command.ts";
import { nameOf, readInput } from "./input.ts";

type Place = Omit<Invocation, "flags">;

/** The one file that a reading command works on. */
export async function refToRead(place: Place, inventory: Inventory, location: string): Promise<StateRef> {
  if (location === "-") return looseRef(inventory, nameOf(place, location), await readInput(place, location));
  return locate(inventory, location, "reading", place);
}

/** Refuses an output that is one of `inputs`, by whatever path or link. */
export async function checkOutput(place: Place, output: string | undefined, inputs: readonly string[]): Promise<void> {
  const find = (name: string): Promise<BigIntStats | undefined> =>
    stat(resolve(place.folder, name), { bigint: true }).catch(() => undefined);
  const target = output === undefined || output === "-" ? undefined : await find(output);
  if (!target?.isFile()) return;
  for (const input of inputs) {
    const source = input === "-" ? fstatSync(0, { bigint: true }) : await find(input);
    if (!isSameFile(target, source)) continue;
    throw usageError(`${output}: the output is the same file as an input`, "name another file, or use --in-place");
  }
}

/** To standard output, or to a file that appears whole or not at all. */
export async function writeOutput(
  place: Place & { readonly flags: { readonly output: string | undefined } },
  inventory: Inventory,
  output: Output,
  call: WriteCall,
): Promise<void> {
  const {
    terminal,
    flags: { output: given = "-" },
  } = place;
  place.signal.throwIfAborted();
  if (given === "-") {
    const bytes = await bytesOf(output, call);
    return terminal.data(isatty(1) ? forTerminal(bytes) : bytes);
  }
  const { path, label } = givenPath(place.folder, given, "-o");
  try {
    const existing = await stat(path).catch(() => undefined);
    // Renaming would replace /dev/stdout or a named pipe instead of writing to it.
    if (existing && (!existing.isFile() || /^\/(dev\/(std|fd\/)|proc\/)/.test(path)))
      return await writeThrough(path, await bytesOf(output, call));
    const { replacedCopy, warnings } = await place.protect(() => writeOutputFile(inventory, path, output, call));
    if (replacedCopy) terminal.note(`the replaced state is kept, encrypted, in ${replacedCopy}`);
    for (const warning of warnings) terminal.warn(`${given}: ${warning}`);
  } catch (error) {
    throw about(label, ioError("write it", error));
  }
}

/** By a handle, since on Node 26 `exit` cannot see that a `writeFile` by path is stuck on a pipe. */
async function writeThrough(path: string, bytes: Uint8Array): Promise<void> {
  const handle = await open(path, "w");
  await handle.writeFile(bytes).finally(() => handle.close());
}

/** JSON may hold C1 controls as they are. Escaping them keeps its value and spares the terminal. */
function forTerminal(bytes: Uint8Array): string {
  if (isZip(bytes)) throw usageError("a plan is binary, and standard output is a terminal", "use -o FILE, or a pipe");
  return printableText(`${fromUtf8(bytes).trimEnd().replaceAll("\r\n", "\n")}\n`);
}
