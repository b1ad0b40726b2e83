import { existsSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { dataFolder } from "../config/folder.ts";
import { toPlainUtf8 } from "../core/bytes.ts";
import { ancestors, factsOf } from "../core/paths.ts";
import type { Environment } from "../core/plugins.ts";
import { isSavedBackend } from "../format/recognise.ts";

const LARGEST_SETTINGS_BYTES = 2 ** 16;

/** `.terraform`, or what TF_DATA_DIR makes or once made of it. */
export function isDataFolder(path: string, env: Environment): boolean {
  if (basename(path) === ".terraform" || holdsSavedBackend(join(path, "terraform.tfstate"))) return true;
  return Boolean(env.TF_DATA_DIR) && ancestors(path).some((name) => dataFolder({ path: name, name }, env) === path);
}

/** What `init` saves is named like a state, and is none. */
export function isBackendSettings(path: string, env: Environment): boolean {
  return basename(path) === "terraform.tfstate" && isDataFolder(dirname(path), env);
}

function holdsSavedBackend(path: string): boolean {
  const facts = existsSync(path) ? factsOf(path) : undefined;
  if (facts?.kind !== "file" || facts.size >= LARGEST_SETTINGS_BYTES) return false;
  try {
    const bytes = readFileSync(path);
    return isSavedBackend(toPlainUtf8(bytes) ?? bytes);
  } catch {
    return false;
  }
}
