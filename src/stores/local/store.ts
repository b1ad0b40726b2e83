import { existsSync } from "node:fs";
import { access, constants, realpath, rmdir, stat } from "node:fs/promises";
import { dirname, isAbsolute, relative, sep } from "node:path";
import { about } from "../../core/errors.ts";
import { MAX_STORED_BYTES } from "../../core/limits.ts";
import { factsOf } from "../../core/paths.ts";
import { readIfPresent } from "../../core/read-file.ts";
import type { History, LockCall, LockedState, Orphans, Store } from "../../core/store.ts";
import { ioError, isMissing } from "../../core/system-error.ts";
import { makeFolders } from "../../core/write-file.ts";
import { archiveOf } from "../archive.ts";
import { localHistory } from "./history.ts";
import { type FileLock, localHolder, localOrphans, lockFile } from "./lock.ts";
import { journalPath, statesBehind } from "./names.ts";
import { nativeLock } from "./native-lock.ts";
import { checkWhole, discardJournal, type OpenFile, overwrite, readAll, repair, restore } from "./overwrite.ts";

export interface LocalOptions {
  /** Labels are relative to it. */
  readonly folder: string;
  /** Write without OpenTofu's lock. */
  readonly noLock?: boolean | undefined;
}

/** Files on this machine, named by their absolute paths. Discovery finds them, so it lists none itself. */
export class LocalStore implements Omit<Store, "list"> {
  readonly onDisk = true;
  readonly history: History = localHistory;
  readonly orphans: Orphans = localOrphans;
  readonly heldBy: Store["heldBy"] = localHolder;
  readonly #options: LocalOptions;

  constructor(options: LocalOptions) {
    this.#options = options;
  }

  label(path: string): string {
    const inside = relative(this.#options.folder, path) || ".";
    const upwards = inside.split(sep).filter((part) => part === "..").length;
    return (isAbsolute(inside) || upwards > 2 ? path : inside).replaceAll(sep, "/");
  }

  async read(path: string): Promise<Uint8Array | undefined> {
    const bytes = await readIfPresent(path, this.label(path), MAX_STORED_BYTES);
    if (bytes) await checkWhole(path, bytes);
    return bytes;
  }

  async modified(path: string): Promise<Date | undefined> {
    return (await stat(path).catch(() => undefined))?.mtime;
  }

  async interrupted(path: string): Promise<boolean> {
    return existsSync(journalPath(await realpath(path).catch(() => path)));
  }

  async rehearseLock(path: string): Promise<string[]> {
    if (!this.#options.noLock) nativeLock();
    // The lock's info and the journal go beside the file.
    for (const needed of [path, dirname(path)]) {
      await access(needed, constants.W_OK).catch((error: unknown) => {
        if (!isMissing(error)) throw ioError("open it for writing", error);
      });
    }
    return [];
  }

  async lock(path: string, { create, run }: LockCall = {}): Promise<LockedState> {
    const tryLock = this.#options.noLock ? undefined : nativeLock();
    const locks: FileLock[] = [];
    const release = async (): Promise<void> => {
      for (const lock of locks.splice(0).reverse()) await lock.release();
      // It stays if it holds a copy.
      if (create && archiveOf(path)) await rmdir(dirname(path)).catch(() => {});
    };
    try {
      const guard = await guardOf(path);
      if (guard !== path && tryLock) {
        locks.push(
          await lockFile(guard, tryLock, { run }).catch((error) =>
            Promise.reject(about("its state", ioError("lock it", error))),
          ),
        );
      }
      if (create) await makeFolders(dirname(path), archiveOf(path) ? 0o700 : 0o777);
      locks.push(await lockFile(path, tryLock, { create, run }));
      const file = { handle: (locks.at(-1) as FileLock).handle, path: await realpath(path) };
      return { ...(await openLocked(file)), release };
    } catch (error) {
      await release();
      throw ioError("open it for writing", error);
    }
  }
}

/** The file whose lock covers `path`. OpenTofu writes a backup under its state's lock, not the backup's. */
export async function guardOf(path: string): Promise<string> {
  for (const state of statesBehind(path)) {
    const found = factsOf(state);
    if (found?.kind === "file" && found.identity !== factsOf(path)?.identity) return state;
  }
  return path;
}

async function openLocked(file: OpenFile): Promise<Omit<LockedState, "release">> {
  const repaired = await repair(file);
  let current: Uint8Array | undefined;
  const read = async (): Promise<Uint8Array> => {
    const bytes = await readAll(file).catch((error) => Promise.reject(ioError("read it", error)));
    current = bytes;
    return bytes;
  };
  const notes = repaired?.kind === "finished" ? ["cleaned up after an interrupted rewrite"] : [];
  return {
    notes,
    journal:
      repaired?.kind === "pending"
        ? {
            copies: repaired.copies,
            discard: () => discardJournal(file),
            async restore(copy) {
              await restore(file, copy).catch((error) => Promise.reject(ioError("repair it", error)));
              current = copy;
              notes.push("repaired from the journal of an interrupted rewrite");
            },
          }
        : undefined,
    read,
    async replace(bytes) {
      await overwrite(file, current ?? (await read()), bytes).catch((error) =>
        Promise.reject(ioError("write it", error)),
      );
      current = bytes;
    },
  };
}
