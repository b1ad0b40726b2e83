import { mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import { realPath } from "../../core/paths.ts";
import { makePrivateFolder, removePrivate } from "../../core/private-folder.ts";
import type { Base } from "../candidate.ts";

export { removePrivate };

/** Room for a few sources at once. With less in memory, they go to the disk. */
const ROOM_BYTES = 2 ** 28;

/** The run's private folder for what wrappers download and generate, keys included. It goes when the run is closed. */
export interface Scratch {
  readonly parent: string;
  /** A new, empty folder in it. */
  folder(): Promise<{ readonly path: string; remove(): Promise<void> }>;
}

export async function scratchOf({ runtime, inputs: { env } }: Base): Promise<Scratch> {
  const top = await runtime.context("").shared(
    "the wrappers' folder",
    async () => realPath(await makePrivateFolder({ prefix: "tofucrypt-", env, needed: ROOM_BYTES })),
    async (folder) => removePrivate(await folder),
  );
  return {
    parent: top,
    async folder() {
      const path = await mkdtemp(join(top, "unit-"));
      return { path, remove: () => removePrivate(path) };
    },
  };
}
