import { constants, existsSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { type FileHandle, open, stat } from "node:fs/promises";
import { hasCode, TofucryptError } from "../../core/errors.ts";
import { isSameFile } from "../../core/paths.ts";
import type { LockCall, LockHolder, Orphans } from "../../core/store.ts";
import { ioError, systemCode } from "../../core/system-error.ts";
import { archiveOf } from "../archive.ts";
import { changedMeanwhile, Locked, lockId, newLockInfo, readLockInfo } from "../lock-info.ts";
import { journalPath, lockInfoPath, stagingPath } from "./names.ts";
import { nativeLock, type TryLock, type Unlock } from "./native-lock.ts";

export interface FileLock {
  readonly handle: FileHandle;
  release(): Promise<void>;
}

const ATTEMPTS = 5;
/** How the systems say that another process has the lock. */
const HELD = ["EAGAIN", "EACCES", "EBUSY"];

/** Opens a file for writing under OpenTofu's lock, and says who holds it. Without `tryLock` it only opens it. */
export async function lockFile(
  path: string,
  tryLock: TryLock | undefined,
  { create, run }: LockCall = {},
): Promise<FileLock> {
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const handle = await open(path, constants.O_RDWR | (create ? constants.O_CREAT : 0), 0o600);
    try {
      const release = tryLock ? acquire(handle, path, tryLock, run) : () => handle.close();
      if (await isStillAt(handle, path))
        return { handle, release: create ? () => withoutEmptyCopy(handle, path, release) : release };
      await release();
    } catch (error) {
      if (create && !hasCode(error, "locked")) await withoutEmptyCopy(handle, path, () => handle.close());
      await handle.close();
      throw error;
    }
  }
  throw changedMeanwhile();
}

/**
 * Removes an archive copy that was created and never written, and then calls `release`. A state stays even if it is
 * empty: a waiting tofu may have it open, and would write to a file that has no name.
 */
async function withoutEmptyCopy(handle: FileHandle, path: string, release: () => Promise<void>): Promise<void> {
  const isUnwritten = async (): Promise<boolean> =>
    (await handle.stat()).size === 0 && !existsSync(journalPath(path)) && isStillAt(handle, path);
  if (archiveOf(path) && (await isUnwritten().catch(() => false))) removeQuietly(path);
  await release();
}

/** The lock itself ends with its process, so all that can be left to lift is its info. */
export const localOrphans: Orphans = {
  async holders(path) {
    const info = readInfo(lockInfoPath(path));
    return info ? [readLockInfo(info)] : [];
  },

  async lift(path, id) {
    if (readLockInfo(readInfo(lockInfoPath(path))).id !== id) return;
    try {
      await (await lockFile(path, nativeLock())).release();
    } catch (error) {
      if (!hasCode(error, "locked")) throw ioError("lock it", error);
      throw new TofucryptError("locked", "its holder is still running", {
        hint: "a local lock is released when that process ends",
      });
    }
  },
};

/** The info file outlives a holder that was killed. So if there is one, a brief shared lock tests whether it still holds. */
export async function localHolder(path: string): Promise<LockHolder | undefined> {
  const info = readInfo(lockInfoPath(path));
  if (!info) return undefined;
  const handle = await open(path, "r");
  try {
    const unlock = take(handle, (descriptor) => nativeLock()(descriptor, "shared"));
    unlock?.();
    return unlock ? undefined : readLockInfo(info);
  } finally {
    await handle.close();
  }
}

/** False when the file was removed or renamed over since it was opened. */
export async function isStillAt(handle: FileHandle, path: string): Promise<boolean> {
  return isSameFile(await handle.stat({ bigint: true }), await stat(path, { bigint: true }).catch(() => undefined));
}

/** Taking and releasing are synchronous, because a waiting tofu gives up if it finds the lock without its info. */
function acquire(handle: FileHandle, path: string, tryLock: TryLock, run: string | undefined): () => Promise<void> {
  const info = lockInfoPath(path);
  const { bytes } = newLockInfo(path, lockId(run));
  const unlock = take(handle, tryLock);
  if (!unlock) throw new Locked(readLockInfo(readInfo(info)));
  const staged = stagingPath(info);
  try {
    rmSync(staged, { force: true });
    writeFileSync(staged, bytes, { mode: 0o600, flag: "wx" });
    renameSync(staged, info);
  } catch (error) {
    removeQuietly(staged);
    throw ioError("write the lock's info beside it", error);
  }
  return () => {
    removeQuietly(info);
    try {
      unlock();
    } catch {
      // Closing unlocks too, only later.
    }
    return handle.close();
  };
}

function take(handle: FileHandle, tryLock: TryLock): Unlock | undefined {
  try {
    return tryLock(handle.fd);
  } catch (error) {
    if (HELD.includes(systemCode(error) ?? "")) return undefined;
    throw new TofucryptError("io", `cannot lock it: the file system refuses locks (${systemCode(error)})`, {
      hint: "if you are sure that no tofu runs on this file meanwhile, pass --no-lock",
    });
  }
}

function readInfo(path: string): Uint8Array | undefined {
  try {
    return readFileSync(path);
  } catch {
    return undefined;
  }
}

function removeQuietly(path: string): void {
  try {
    rmSync(path, { force: true });
  } catch {
    // What stays blocks nobody.
  }
}
