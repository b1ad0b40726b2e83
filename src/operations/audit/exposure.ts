import { stat } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { isCredential } from "../../config/backend.ts";
import type { SavedBackend } from "../../config/saved-backend.ts";
import { isRecord } from "../../core/json.ts";
import { memo } from "../../core/memo.ts";
import { realPath } from "../../core/paths.ts";
import type { Environment } from "../../core/plugins.ts";
import { askGit } from "../../inventory/unpacking/git/git.ts";
import type { Remark } from "./result.ts";

// How far a plaintext file has spread.

/** The findings about a plaintext file on this machine. */
export type Exposure = (path: string) => Promise<Remark[]>;

/** Asks git once per folder. Outside a checkout, or without git, nothing is tracked. */
export function exposureFinder(env: Environment): Exposure {
  const tracked = new Map<string, Promise<Set<string>>>();
  const list = async (folder: string): Promise<Set<string>> => {
    const names = askGit({ folder, env, signal: AbortSignal.timeout(30_000) }, "ls-files", "-z", "--", ":(glob)*");
    return new Set((await names.catch(() => "")).split("\0"));
  };
  return async (given) => {
    const path = realPath(given);
    const findings: Remark[] = [];
    if (process.platform !== "win32" && ((await stat(path)).mode & 0o044) !== 0)
      findings.push({ code: "readable-by-others", message: "others can read it" });
    if ((await memo(tracked, dirname(path), () => list(dirname(path)))).has(basename(path)))
      findings.push({ code: "tracked-by-git", message: "git tracks it" });
    return findings;
  };
}

/** The names of the settings in `.terraform/terraform.tfstate` that hold a credential. */
export function savedCredentials({ config }: Pick<SavedBackend, "config">): string[] {
  return Object.entries(config).flatMap(([name, value]) => {
    if (isRecord(value)) return savedCredentials({ config: value }).map((inner) => `${name}.${inner}`);
    return typeof value === "string" && isCredential(name, value) ? [name] : [];
  });
}
