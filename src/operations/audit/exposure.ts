import { stat } from "node:fs/promises";
import { isCredential } from "../../config/backend.ts";
import { isRecord } from "../../core/json.ts";
import type { WorkTrees } from "../../inventory/unpacking/git/work-tree.ts";
import type { Remark } from "./result.ts";

// How far a plaintext file has spread.

/** The findings about a plaintext file on this machine. */
export type Exposure = (path: string) => Promise<Remark[]>;

/** Outside a checkout, or without git, nothing is tracked. */
export async function exposureOf(path: string, git: WorkTrees): Promise<Remark[]> {
  const remarks: Remark[] = [];
  if (process.platform !== "win32" && ((await stat(path)).mode & 0o044) !== 0)
    remarks.push({ code: "readable-by-others", message: "others can read it" });
  if (
    await git(path)
      ?.tracks(path)
      .catch(() => false)
  )
    remarks.push({ code: "tracked-by-git", message: "git tracks it" });
  return remarks;
}

/** Those of a backend's settings that hold a credential. */
export function credentialsIn(settings: unknown): [name: string, value: string][] {
  return Object.entries(isRecord(settings) ? settings : {}).flatMap(([name, value]): [string, string][] => {
    // Some backends keep a nested block as a list of one.
    const inner = Array.isArray(value) ? value[0] : value;
    if (isRecord(inner)) return credentialsIn(inner).map(([setting, text]) => [`${name}.${setting}`, text]);
    return typeof value === "string" && isCredential(name, value) ? [[name, value]] : [];
  });
}
