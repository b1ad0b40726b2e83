import { basename, delimiter, isAbsolute, join, resolve } from "node:path";
import which from "which";
import type { Environment } from "./plugins.ts";

/**
 * The file that a command's first word names, with its extension from PATHEXT on Windows. As in OpenTofu, a bare name
 * is never taken from the working folder, which may be a stranger's repository.
 */
export function findProgram(word: string, folder: string, env: Environment): string | undefined {
  const searched = (variable(env, "PATH") ?? "").replaceAll('"', "").split(delimiter).filter(isAbsolute);
  const candidates = basename(word) === word ? searched.map((place) => join(place, word)) : [resolve(folder, word)];
  for (const candidate of candidates) {
    const found = which.sync(candidate, { nothrow: true, pathExt: variable(env, "PATHEXT") });
    if (found) return found;
  }
  return undefined;
}

/** Windows writes `Path`, and a copy of process.env no longer ignores case. */
function variable(env: Environment, name: string): string | undefined {
  return env[name] ?? Object.entries(env).find(([key]) => key.toUpperCase() === name)?.[1];
}
