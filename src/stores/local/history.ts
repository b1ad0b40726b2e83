import { lstat, readdir, rm, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { refusal } from "../../core/errors.ts";
import { MAX_STORED_BYTES } from "../../core/limits.ts";
import { isSameFile } from "../../core/paths.ts";
import { readIfPresent } from "../../core/read-file.ts";
import type { History, Version } from "../../core/store.ts";
import { ioError, isMissing } from "../../core/system-error.ts";
import { archivePrefix } from "../archive.ts";
import { isOurs, statesBehind } from "./names.ts";
import { checkWhole } from "./overwrite.ts";

/** A local state's earlier versions are its backups, and a version's ID is its file's name. */
export const localHistory: History = {
  async versions(state) {
    const paths = (await pathsIn(dirname(state))).filter((path) => path === state || isBackup(state, basename(path)));
    const versions: Version[] = [];
    for (const path of paths) {
      const stats = await stat(path).catch(() => undefined);
      // The name keeps the time of a backup that has been rewritten since.
      const seconds = /\.(\d{9,11})\.backup$/.exec(path)?.[1];
      if (stats?.isFile())
        versions.push({
          id: basename(path),
          time: seconds ? new Date(Number(seconds) * 1000) : stats.mtime,
          current: path === state,
        });
    }
    return versions.sort((a, b) => Number(b.current) - Number(a.current) || Number(b.time) - Number(a.time));
  },

  async readVersion(state, id) {
    if (id !== basename(state) && !isBackup(state, id)) return undefined;
    const path = join(dirname(state), id);
    const bytes = await readIfPresent(path, id, MAX_STORED_BYTES);
    if (bytes) await checkWhole(path, bytes);
    return bytes;
  },

  async deleteVersion(state, id) {
    const path = join(dirname(state), id);
    try {
      const own = await lstat(path);
      const target = await stat(path, { bigint: true });
      const current = await stat(state, { bigint: true }).catch(() => undefined);
      if (!isBackup(state, id) || isSameFile(target, current)) {
        throw refusal("the current version is never deleted", "name an earlier one");
      }
      await rm(path);
      return own.isSymbolicLink() || own.nlink > 1 ? "another link to the same file" : undefined;
    } catch (error) {
      throw ioError("delete it", error);
    }
  },

  archives: async (state) => (await pathsIn(archivePrefix(state))).filter((path) => !isOurs(basename(path))),
};

function isBackup(state: string, name: string): boolean {
  return statesBehind(name).includes(basename(state));
}

async function pathsIn(folder: string): Promise<string[]> {
  try {
    return (await readdir(folder)).sort().map((name) => join(folder, name));
  } catch (error) {
    if (isMissing(error)) return [];
    throw ioError("list its folder", error);
  }
}
