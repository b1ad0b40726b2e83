import { type BigIntStats, readdirSync, realpathSync, statSync } from "node:fs";
import { dirname, isAbsolute, join, relative, sep } from "node:path";

// Synchronous calls, since a tree may hold a hundred thousand files and each trip through the thread pool costs more
// than the call.

export function isInside(folder: string, path: string): boolean {
  const rest = relative(folder, path);
  return rest !== ".." && !rest.startsWith(`..${sep}`) && !isAbsolute(rest);
}

/** The path without links, or as it is where it leads nowhere. */
export function realPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return path;
  }
}

export interface FileFacts {
  /** The same for every path and link that leads to the file. */
  readonly identity: string;
  readonly kind: "file" | "folder" | "other";
  readonly size: number;
  readonly changed: bigint;
}

/** Follows links. Undefined where the path leads nowhere or cannot be examined. */
export function factsOf(path: string): FileFacts | undefined {
  try {
    const stats = statSync(path, { bigint: true });
    const kind = stats.isFile() ? "file" : stats.isDirectory() ? "folder" : "other";
    const identity = stats.ino ? `${volumeOf(stats)}:${stats.ino}` : realPath(path);
    return { identity, kind, size: Number(stats.size), changed: stats.ctimeNs };
  } catch {
    return undefined;
  }
}

type FileId = Pick<BigIntStats, "dev" | "ino">;

/** For the stats of a descriptor and of a path. They are `bigint`s, since a file ID on Windows has 64 bits. */
export function isSameFile(a: FileId, b: FileId | undefined): boolean {
  return a.ino === b?.ino && (volumeOf(a) === volumeOf(b) || a.dev === 0n || b.dev === 0n);
}

/** On Windows, libuv 1.49 and 1.50 give a descriptor's volume in 32 bits, and a path's in 64 bits or as zero. */
function volumeOf({ dev }: FileId): bigint {
  return BigInt.asUintN(32, dev);
}

/** None where the folder cannot be listed. */
export function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder).sort();
  } catch {
    return [];
  }
}

/** The folder itself, then each above it. */
export function ancestors(folder: string): string[] {
  return dirname(folder) === folder ? [folder] : [folder, ...ancestors(dirname(folder))];
}

/** The top of the git checkout that a folder is in. */
export function checkoutOf(folder: string): string | undefined {
  return ancestors(folder).find((above) => factsOf(join(above, ".git")));
}
