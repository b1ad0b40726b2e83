import { stat } from "node:fs/promises";
import { isCredential } from "../../config/backend.ts";
import type { SavedBackend } from "../../config/saved-backend.ts";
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

/** The names of the settings in `.terraform/terraform.tfstate` that hold a credential. */
export function savedCredentials({ config }: Pick<SavedBackend, "config">): string[] {
  return Object.entries(config).flatMap(([name, value]) => {
    if (isRecord(value)) return savedCredentials({ config: value }).map((inner) => `${name}.${inner}`);
    return typeof value === "string" && isCredential(name, value) ? [name] : [];
  });
}
