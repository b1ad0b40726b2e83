import { access, constants, mkdtemp, rm, statfs } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Environment } from "./plugins.ts";
import { ioError } from "./system-error.ts";

// Where secrets go that another program needs as files.

const TMPFS = 0x01021994;

export function privatePlaces(env: Environment): string[] {
  if (env.TOFUCRYPT_TMPDIR) return [env.TOFUCRYPT_TMPDIR];
  // Not XDG_RUNTIME_DIR, which is wiped at logout together with any unsaved change.
  return [tmpdir(), "/dev/shm"];
}

/** The first place that is in memory and has room, or else the first. */
export async function privatePlace(env: Environment, needed: number): Promise<{ parent: string; inMemory: boolean }> {
  const all = privatePlaces(env);
  for (const parent of all) {
    const system = await access(parent, constants.W_OK)
      .then(() => statfs(parent))
      .catch(() => undefined);
    if (system?.type === TMPFS && system.bavail * system.bsize >= needed) return { parent, inMemory: true };
  }
  return { parent: all[0] as string, inMemory: false };
}

interface FolderRequest {
  readonly prefix: string;
  readonly env: Environment;
  readonly needed: number;
}

/** In memory if possible. */
export async function makePrivateFolder({ prefix, env, needed }: FolderRequest): Promise<string> {
  const { parent } = await privatePlace(env, needed);
  return mkdtemp(join(parent, prefix)).catch((error) => Promise.reject(ioError(`make a folder in ${parent}`, error)));
}

/** Removes such a folder, or something in it. */
export function removePrivate(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true, maxRetries: 3 });
}
