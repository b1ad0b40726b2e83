import { isatty } from "node:tty";
import { readLocalFile } from "../api/read-file.ts";
import { about, usageError } from "../core/errors.ts";
import { givenPath } from "../core/given-path.ts";
import { MAX_STORED_BYTES } from "../core/limits.ts";
import { readStream } from "../core/read-file.ts";
import { ioError } from "../core/system-error.ts";
import { isUrl } from "../core/url.ts";
import type { Invocation } from "./command.ts";

export function nameOf({ folder }: Pick<Invocation, "folder">, operand: string): string {
  return operand === "-" ? "standard input" : isUrl(operand) ? "a URL" : givenPath(folder, operand, "the file").label;
}

/** A file, or standard input for `-`. */
export async function readInput({ folder }: Pick<Invocation, "folder">, operand: string): Promise<Uint8Array> {
  if (isUrl(operand)) throw usageError("this command takes files, not URLs", "fetch the file first");
  if (operand !== "-") return readLocalFile(givenPath(folder, operand, "the file"));
  if (isatty(0)) throw usageError("no input: standard input is a terminal", "name a file, or pipe one in");
  try {
    return await readStream(process.stdin, MAX_STORED_BYTES);
  } catch (error) {
    throw about("standard input", ioError("read it", error));
  }
}
