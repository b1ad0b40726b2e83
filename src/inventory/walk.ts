import { closeSync, constants, type Dirent, openSync, readdirSync, readSync } from "node:fs";
import { basename, join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { isConfigFile } from "../config/folder.ts";
import type { Call } from "../core/plugins.ts";
import { isUnit, UNIT_FILES } from "../deployments/terragrunt/layout.ts";

/** Marks a folder that `backup` or `--backup-dir` made. */
export const BACKUP_MARKER = ".tofucrypt-backups";
const NEVER = new Set([".git", "node_modules"]);
const DOWNLOADS = new Set(["modules", "providers", "plugins", "plugin-cache"]);
/** Where a Python environment keeps its downloads. */
const PYTHON = /^lib(64)?$/i;
const SYSTEM = new Set(["/proc", "/sys", "/dev"]);

export type Visit = { readonly path: string } & ({ readonly entries: readonly Dirent[] } | { readonly error: unknown });

/** Every folder from `top` down that may hold the user's files. Links to folders are not followed. */
export async function* walk(
  top: string,
  isData: (path: string) => boolean,
  call: Call & { onBackups?(folder: string): void },
): AsyncGenerator<Visit> {
  const pending = [top];
  for (let path = pending.pop(); path !== undefined; path = pending.pop()) {
    await nextTurn();
    call.signal?.throwIfAborted();
    let entries: Dirent[];
    try {
      entries = readdirSync(path, { withFileTypes: true });
    } catch (error) {
      yield { path, error };
      continue;
    }
    if (path !== top && entries.some(({ name }) => name === BACKUP_MARKER)) {
      call.onBackups?.(path);
      continue;
    }
    if (entries.some(({ name }) => name === "pyvenv.cfg")) entries = entries.filter(({ name }) => !PYTHON.test(name));
    yield { path, entries };
    const downloads = basename(path) === ".terraform" || isData(path);
    for (const entry of entries) {
      const skipped = NEVER.has(entry.name) || (downloads && DOWNLOADS.has(entry.name));
      if (entry.isDirectory() && !skipped && !SYSTEM.has(join(path, entry.name))) pending.push(join(path, entry.name));
    }
  }
}

/** Whether the folder has configuration files, or is a Terragrunt unit. */
export function isModuleFolder(visit: Visit): boolean {
  const names = "entries" in visit ? visit.entries.filter((entry) => !entry.isDirectory()).map(({ name }) => name) : [];
  return names.some(isConfigFile) || (names.some((name) => UNIT_FILES.includes(name)) && isUnit(visit.path));
}

/** The first bytes of a file. They are valid until the next call with the same buffer. */
export function readHead(path: string, buffer: Uint8Array): Uint8Array {
  const descriptor = openSync(path, constants.O_RDONLY | (constants.O_NONBLOCK ?? 0));
  try {
    return buffer.subarray(0, readSync(descriptor, buffer));
  } finally {
    closeSync(descriptor);
  }
}
