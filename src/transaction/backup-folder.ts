import { createHash } from "node:crypto";
import { access, constants, mkdtemp, readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { sameBytes } from "../core/bytes.ts";
import { TofucryptError } from "../core/errors.ts";
import { once } from "../core/memo.ts";
import { ancestors, factsOf } from "../core/paths.ts";
import { ioError } from "../core/system-error.ts";
import { makeFolders, syncFolder, writeDurably } from "../core/write-file.ts";
import { BACKUP_MARKER } from "../inventory/walk.ts";
import { timestamp } from "./copies.ts";

/** File systems take 255 bytes. */
const LONGEST_NAME = 240;

/** A new folder in `parent` for this run's copies, marked so that discovery passes over it. It is made on first use. */
export class BackupFolder {
  readonly path: () => Promise<string>;
  readonly #parent: string;

  constructor(parent: string) {
    this.#parent = parent;
    this.path = once(() => makeMarked(parent).catch(cannotKeep));
  }

  /** Fails as making the folder would, and makes nothing. */
  async checkWritable(): Promise<void> {
    const existing = ancestors(this.#parent).find((path) => factsOf(path)) as string;
    if (factsOf(existing)?.kind !== "folder") cannotKeep({ code: "ENOTDIR" });
    await access(existing, constants.W_OK).catch(cannotKeep);
  }

  /** Stores the bytes durably, reads them back, and gives their path within the folder. */
  async keep(label: string, bytes: Uint8Array): Promise<string> {
    const parts = label.split("/").map(nameFor);
    const path = join(await this.path(), ...parts);
    await makeFolders(dirname(path), 0o700)
      .then(() => writeDurably(path, [bytes]))
      .catch(cannotKeep);
    if (sameBytes(await readFile(path).catch(cannotKeep), bytes)) return parts.join("/");
    throw new TofucryptError("io", "its copy in the backup folder reads back differently", { hint: "check that disk" });
  }
}

async function makeMarked(parent: string): Promise<string> {
  await makeFolders(parent, 0o700);
  const made = await mkdtemp(join(parent, `${timestamp()}-`));
  await writeFile(join(made, BACKUP_MARKER), "Encrypted copies kept by tofucrypt, which never rewrites them.\n", {
    mode: 0o600,
  });
  await syncFolder(parent);
  return made;
}

function cannotKeep(error: unknown): never {
  throw ioError("keep a copy in the backup folder", error);
}

/** Escaping keeps a label inside the folder, and two labels apart. */
function nameFor(part: string): string {
  const escaped = /^\.*$/.test(part) ? `%${part}` : encodeURIComponent(part);
  if (escaped.length <= LONGEST_NAME) return escaped;
  // Each character outside ASCII takes up to twelve when escaped.
  const readable = Array.from(part.replace(/[^\p{L}\p{N}._-]/gu, "_")).slice(-40);
  return `%${createHash("sha256").update(part).digest("hex").slice(0, 32)}-${readable.join("")}`;
}
