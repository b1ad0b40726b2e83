import { open, rm } from "node:fs/promises";
import { writeDurably } from "../core/write-file.ts";

// Files that no `tofu` uses as a state, and that so need no lock.

/** Fails if the file exists. */
export function createFile(path: string, bytes: Uint8Array): Promise<void> {
  return writeDurably(path, [bytes], { exclusive: true });
}

/** The file appears whole or not at all. */
export function replaceFile(path: string, bytes: Uint8Array): Promise<void> {
  return writeDurably(path, [bytes]);
}

/** For a device or a named pipe. By a handle, since on Node 26 the command cannot see that a write by path is stuck. */
export async function writeThrough(path: string, bytes: Uint8Array): Promise<void> {
  const handle = await open(path, "w");
  await handle.writeFile(bytes).finally(() => handle.close());
}

/** Removes a rescue copy once its change has been stored. A failure is ignored, since the copy does no harm. */
export async function discardRescue(path: string): Promise<void> {
  await rm(path).catch(() => {});
}
