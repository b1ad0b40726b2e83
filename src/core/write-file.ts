import { randomBytes } from "node:crypto";
import { type FileHandle, link, mkdir, open, rename, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { systemCode } from "./system-error.ts";

const EARLY_SYNC_BYTES = 2 ** 24;

/**
 * Gives `path` the whole of `parts` or leaves it as it was, with mode 0600, and syncs it to disk.
 * It renames, so it is not for a state that OpenTofu may have open.
 */
export async function writeDurably(
  path: string,
  parts: readonly Uint8Array[],
  options: {
    readonly exclusive?: boolean;
    readonly staging?: string;
  } = {},
): Promise<void> {
  const name = `.${basename(path).slice(0, 60)}.${randomBytes(6).toString("hex")}.tofucrypt-tmp`;
  const temporary = options.staging ?? join(dirname(path), name);
  const handle = await open(temporary, "wx", 0o600);
  try {
    let position = 0;
    for (const part of parts) {
      // The disk takes the earlier parts while this one is copied.
      await Promise.all([position > EARLY_SYNC_BYTES && handle.sync(), writeAt(handle, part, position)]);
      position += part.length;
    }
    await handle.sync();
    await handle.close();
    await (options.exclusive ? link : rename)(temporary, path);
  } finally {
    await handle.close();
    await rm(temporary, { force: true });
  }
  await syncFolder(dirname(path));
}

export async function writeAt(handle: FileHandle, bytes: Uint8Array, position: number): Promise<void> {
  for (let done = 0; done < bytes.length; ) {
    done += (await handle.write(bytes, done, bytes.length - done, position + done)).bytesWritten;
  }
}

/** As `mkdir -p`, and durable: a copy in a new folder must outlive a power cut if its original is then removed. */
export async function makeFolders(path: string, mode: number): Promise<void> {
  const first = await mkdir(path, { recursive: true, mode });
  for (let made = path; first && made.length >= first.length; made = dirname(made)) await syncFolder(dirname(made));
}

/** Makes a folder's entries durable, where the system can: Windows and some file systems cannot. */
export async function syncFolder(path: string): Promise<void> {
  let handle: FileHandle | undefined;
  try {
    handle = await open(path, "r");
    await handle.sync();
  } catch (error) {
    if (!["EISDIR", "EPERM", "EACCES", "EINVAL", "ENOTSUP"].includes(systemCode(error) ?? "")) throw error;
  } finally {
    await handle?.close();
  }
}
