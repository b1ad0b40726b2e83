import { createHash } from "node:crypto";
import { access, constants, mkdtemp, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { once } from "../core/memo.ts";
import { ancestors, factsOf } from "../core/paths.ts";
import { ioError } from "../core/system-error.ts";
import { makeFolders, syncFolder, writeDurably } from "../core/write-file.ts";
import { BACKUP_MARKER } from "../inventory/walk.ts";
import { timestamp } from "./copies.ts";

/** File systems take 255 bytes. */
const LONGEST_NAME = 240;

export type KeepCopy = (label: string, envelope: Uint8Array) => Promise<void>;

/** Keeps copies in a new folder of `parent` for this run, marked so that discovery passes over it. */
export function backupFolder(parent: string, dryRun: boolean | undefined): KeepCopy {
  if (dryRun) return () => rehearse(parent);
  const folder = once(async () => {
    await makeFolders(parent, 0o700);
    const made = await mkdtemp(join(parent, `${timestamp()}-`));
    await writeFile(
      join(made, BACKUP_MARKER),
      "Encrypted copies kept by tofucrypt, which does not search this folder.\n",
      { mode: 0o600 },
    );
    await syncFolder(parent);
    return made;
  });
  return async (label, envelope) => {
    try {
      const path = join(await folder(), ...label.split("/").map(nameFor));
      await makeFolders(dirname(path), 0o700);
      await writeDurably(path, [envelope]);
    } catch (error) {
      throw ioError("keep its copy in the backup folder", error);
    }
  };
}

/** Fails as making the folder would. */
async function rehearse(parent: string): Promise<void> {
  const existing = ancestors(parent).find((path) => factsOf(path)) as string;
  await access(`${existing}/.`, constants.W_OK).catch((error) =>
    Promise.reject(ioError("keep its copy in the backup folder", error)),
  );
}

/** Escaping keeps a label inside the folder, and two labels apart. */
function nameFor(part: string): string {
  const escaped = /^\.*$/.test(part) ? `%${part}` : encodeURIComponent(part);
  if (escaped.length <= LONGEST_NAME) return escaped;
  // Each character outside ASCII takes up to twelve when escaped.
  const readable = Array.from(part.replace(/[^\p{L}\p{N}._-]/gu, "_")).slice(-40);
  return `%${createHash("sha256").update(part).digest("hex").slice(0, 32)}-${readable.join("")}`;
}
