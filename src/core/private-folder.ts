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

/** A private folder, in memory if possible, that exists while `use` runs. */
export async function withPrivateFolder<T>(
  { prefix, env, needed }: { prefix: string; env: Environment; needed: number },
  use: (folder: string) => Promise<T>,
): Promise<T> {
  const { parent } = await privatePlace(env, needed);
  const folder = await mkdtemp(join(parent, prefix)).catch((error) =>
    Promise.reject(ioError(`make a folder in ${parent}`, error)),
  );
  return use(folder).finally(() => rm(folder, { recursive: true, force: true, maxRetries: 3 }));
}
