import { createHash } from "node:crypto";
import { readFileSync, readlinkSync, renameSync, writeFileSync } from "node:fs";
import { chmod, lstat, mkdir, mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { hostname } from "node:os";
import { dirname, join } from "node:path";
import { decodeJson, isRecord } from "../core/json.ts";
import { factsOf, namesIn } from "../core/paths.ts";
import type { Environment } from "../core/plugins.ts";
import { privatePlace, privatePlaces } from "../core/private-folder.ts";
import { ioError, systemCode } from "../core/system-error.ts";

// The private folder in which `exec` puts plaintext, and those that a killed run left. See docs/formats.md.

const PREFIX = "tofucrypt-exec-";
const MANIFEST = "manifest.json";
const FORMAT = "tofucrypt-exec";
const VERSION = 2;
/** Room for the command's own backups, and for a state to grow. */
const HEADROOM = { factor: 4, bytes: 16 * 2 ** 20 };

interface Manifest {
  readonly format: string;
  readonly version: number;
  /** Where the process IDs mean something. */
  readonly machine: string;
  /** Ours, then the command's. */
  readonly pids: readonly number[];
  /** The files whose changes were to be stored. A null hash is a state that did not exist yet. */
  readonly files: readonly (Destination & { readonly name: string; readonly sha256: string | null })[];
}

export interface Destination {
  /** As that run's messages named it, so perhaps from its working folder. */
  readonly location: string;
  /** What follows `tofucrypt push FILE` to store it there, from any folder. Version 1 lacks it. */
  readonly push?: readonly string[] | undefined;
}

export interface ScratchFile {
  readonly name: string;
  readonly bytes: Uint8Array | undefined;
  /** Set when a change to it is to be stored there. */
  readonly storeAt: Destination | undefined;
}

export interface Scratch {
  readonly folder: string;
  readonly inMemory: boolean;
  /** The command may outlive us, and its folder must then be left alone. */
  adopt(pid: number): void;
  remove(): Promise<void>;
}

export async function makeScratch(files: readonly ScratchFile[], env: Environment): Promise<Scratch> {
  const size = files.reduce((sum, { bytes }) => sum + (bytes?.length ?? 0), 0);
  const { parent, inMemory } = await privatePlace(env, size * HEADROOM.factor + HEADROOM.bytes);
  const folder = await mkdtemp(join(parent, PREFIX)).catch((error) =>
    Promise.reject(ioError(`make a folder in ${parent}`, error)),
  );
  const watched = files.flatMap(({ name, bytes, storeAt }) =>
    storeAt ? [{ name, ...storeAt, sha256: bytes ? digest(bytes) : null }] : [],
  );
  const record = (manifest: Pick<Manifest, "pids" | "files">): void => {
    writeFileSync(
      join(folder, `${MANIFEST}.new`),
      JSON.stringify({ format: FORMAT, version: VERSION, machine: machine(), ...manifest }),
      { mode: 0o600 },
    );
    renameSync(join(folder, `${MANIFEST}.new`), join(folder, MANIFEST));
  };
  try {
    // A file that is half written is no unsaved change.
    record({ pids: [process.pid], files: [] });
    for (const { name, bytes } of files) {
      await mkdir(dirname(join(folder, name)), { mode: 0o700 });
      if (bytes) await writeFile(join(folder, name), bytes, { mode: 0o600 });
    }
    record({ pids: [process.pid], files: watched });
  } catch (error) {
    await removeTree(folder);
    throw ioError(`write the plaintext in ${parent}`, error);
  }
  return {
    folder,
    inMemory,
    adopt: (pid) => record({ pids: [process.pid, pid], files: watched }),
    remove: () => removeTree(folder),
  };
}

export interface Leftover {
  readonly folder: string;
  /** Empty when the folder was removed. */
  readonly unsaved: readonly (Destination & { readonly path: string })[];
}

/** Removes the folders whose run has died, unless they hold an unsaved change. */
export async function sweep(env: Environment): Promise<Leftover[]> {
  const leftovers: Leftover[] = [];
  for await (const [folder, manifest] of abandonedFolders(env)) {
    const unsaved = [];
    for (const { name, location, push, sha256 } of manifest.files) {
      const path = join(folder, name);
      const now = await readFile(path).then(digest, (error) =>
        systemCode(error) === "ENOENT" ? sha256 : "unreadable",
      );
      if (now !== sha256) unsaved.push({ path, location, push });
    }
    if (unsaved.length === 0) await removeTree(folder);
    leftovers.push({ folder, unsaved });
  }
  return leftovers;
}

/** The files in such folders. It changes nothing. */
export async function abandonedFiles(env: Environment): Promise<string[]> {
  const paths: string[] = [];
  for await (const [folder] of abandonedFolders(env))
    for (const inner of namesIn(folder))
      paths.push(...namesIn(join(folder, inner)).map((name) => join(folder, inner, name)));
  return paths.filter((path) => factsOf(path)?.kind === "file");
}

async function* abandonedFolders(env: Environment): AsyncGenerator<readonly [string, Manifest]> {
  for (const parent of new Set(privatePlaces(env))) {
    for (const name of namesIn(parent).filter((each) => each.startsWith(PREFIX))) {
      const manifest = await abandoned(join(parent, name)).catch(() => undefined);
      if (manifest) yield [join(parent, name), manifest];
    }
  }
}

async function abandoned(folder: string): Promise<Manifest | undefined> {
  const stats = await lstat(folder);
  if (!stats.isDirectory() || stats.uid !== (process.getuid?.() ?? stats.uid)) return undefined;
  const json = decodeJson(await readFile(join(folder, MANIFEST)));
  if (
    !isRecord(json) ||
    json.format !== FORMAT ||
    ![1, VERSION].includes(json.version as number) ||
    json.machine !== machine()
  )
    return undefined;
  const manifest = json as unknown as Manifest;
  return manifest.pids.some(isRunning) ? undefined : manifest;
}

function isRunning(pid: number): boolean {
  try {
    process.kill(pid, 0);
    // In a container with no init, a dead process stays as a zombie.
    return !/\) Z /.test(attempt(() => readFileSync(`/proc/${pid}/stat`, "latin1")));
  } catch (error) {
    return systemCode(error) !== "ESRCH";
  }
}

function machine(): string {
  return `${hostname()} ${attempt(() => readlinkSync("/proc/self/ns/pid"))}`.trim();
}

/** Only Linux has /proc. */
function attempt(read: () => string): string {
  try {
    return read();
  } catch {
    return "";
  }
}

/** The command may have left folders that we cannot enter. */
async function removeTree(folder: string): Promise<void> {
  const open = async (path: string): Promise<void> => {
    await chmod(path, 0o700);
    for (const entry of await readdir(path, { withFileTypes: true }))
      if (entry.isDirectory()) await open(join(path, entry.name));
  };
  const remove = (): Promise<void> => rm(folder, { recursive: true, force: true, maxRetries: 3 });
  await remove()
    .catch(() => open(folder).then(remove))
    .catch((error) => Promise.reject(ioError(`remove the plaintext in ${folder}`, error)));
}

function digest(bytes: Uint8Array): string {
  return createHash("sha256").update(bytes).digest("hex");
}
