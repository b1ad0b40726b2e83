import { execFile } from "node:child_process";
import { stat } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { isCredential } from "../../config/backend.ts";
import type { SavedBackend } from "../../config/saved-backend.ts";
import { isRecord } from "../../core/json.ts";
import { memo } from "../../core/memo.ts";
import { realPath } from "../../core/paths.ts";
import type { Environment } from "../../core/plugins.ts";
import { planEntry } from "../../format/plan-entry.ts";
import type { Plaintext } from "../../format/recognise.ts";
import { summariseState } from "../../format/state-summary.ts";

// How far a plaintext file has spread, and what is in it, by name only.

export async function othersCanRead(path: string): Promise<boolean> {
  return process.platform !== "win32" && ((await stat(path)).mode & 0o044) !== 0;
}

/** Asks git once per folder. Outside a checkout, or without git, nothing is tracked. */
export function gitTracker(env: Environment): (path: string) => Promise<boolean> {
  const tracked = new Map<string, Promise<Set<string>>>();
  // The tree may be a stranger's, whose git configuration could name a program in core.fsmonitor.
  const args = ["-c", "core.fsmonitor=false", "ls-files", "-z", "--", ":(glob)*"];
  const list = (folder: string): Promise<Set<string>> =>
    new Promise((resolve) => {
      const options = {
        env: { ...env, GIT_DIR: undefined, GIT_INDEX_FILE: undefined },
        maxBuffer: 2 ** 28,
        timeout: 30_000,
      };
      execFile("git", ["-C", folder, ...args], options, (error, names) =>
        resolve(new Set(error ? [] : names.split("\0"))),
      );
    });
  return async (given) => {
    const path = realPath(given);
    return (await memo(tracked, dirname(path), () => list(dirname(path)))).has(basename(path));
  };
}

/** The sensitive attributes and outputs of a state, or of the state inside a plan. */
export function secretNames({ kind, bytes }: Plaintext): string[] {
  const state = kind === "state" ? bytes : planEntry(bytes, "tfstate");
  if (!state?.length) return [];
  const { resources, outputs } = summariseState(state);
  return [
    ...resources.flatMap(({ address, sensitiveAttributes }) => sensitiveAttributes.map((name) => `${address}.${name}`)),
    ...outputs.flatMap(({ name, sensitive }) => (sensitive ? [`output.${name}`] : [])),
  ];
}

/** The names of the settings in `.terraform/terraform.tfstate` that hold a credential. */
export function savedCredentials({ config }: Pick<SavedBackend, "config">): string[] {
  return Object.entries(config).flatMap(([name, value]) => {
    if (isRecord(value)) return savedCredentials({ config: value }).map((inner) => `${name}.${inner}`);
    return typeof value === "string" && isCredential(name, value) ? [name] : [];
  });
}
