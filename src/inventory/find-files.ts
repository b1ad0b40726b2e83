import { join } from "node:path";
import { isConfigFile } from "../config/folder.ts";
import { hasCode, TofucryptError } from "../core/errors.ts";
import { MAX_STORED_BYTES } from "../core/limits.ts";
import { factsOf, realPath } from "../core/paths.ts";
import type { Call } from "../core/plugins.ts";
import { readWhole } from "../core/read-file.ts";
import { ioError, systemCode } from "../core/system-error.ts";
import { ShowJson } from "../format/near-miss.ts";
import { recognise } from "../format/recognise.ts";
import { SNIFF_BYTES, sniff } from "../format/sniff.ts";
import { isOurs, isStateName, journalPath } from "../stores/local/names.ts";
import { isBackendSettings, isDataFolder } from "./data-folder.ts";
import type { Inventory } from "./inventory.ts";
import { readHead, walk } from "./walk.ts";

/** What a walk through a folder turned up. */
export interface Found {
  /** States and plans, and files that are named like one. */
  readonly files: string[];
  /** Folders with configuration files. */
  readonly modules: string[];
  /** Links to folders, and where each leads. */
  readonly links: Map<string, string>;
  readonly unreadable: Map<string, unknown>;
  readonly warnings: string[];
}

export function nothingFound(): Found {
  return { files: [], modules: [], links: new Map(), unreadable: new Map(), warnings: [] };
}

const PLAN_NAME = /(^|\.)tfplan$/;

/** Adds what lies below `top` to `found`. Of a file that is not `wanted`, not a byte is read. */
export async function findFiles(
  { site: { files }, deployments }: Inventory,
  top: string,
  found: Found,
  options: Call & { wanted(path: string): boolean },
): Promise<void> {
  const { env } = deployments.working.inputs;
  const head = new Uint8Array(SNIFF_BYTES);
  for await (const visit of walk(top, (path) => isDataFolder(path, env), options)) {
    if ("error" in visit) {
      if (options.wanted(visit.path)) found.unreadable.set(visit.path, ioError("list the folder", visit.error));
      continue;
    }
    if (visit.entries.some((entry) => !entry.isDirectory() && isConfigFile(entry.name))) found.modules.push(visit.path);
    const journals = new Set(
      visit.entries.filter(({ name }) => isOurs(name)).map(({ name }) => join(visit.path, name)),
    );
    for (const entry of visit.entries) {
      const path = join(visit.path, entry.name);
      if (entry.isDirectory() || isOurs(entry.name) || !options.wanted(path)) continue;
      const kind = entry.isFile() ? "file" : factsOf(path)?.kind;
      if (kind === "folder") found.links.set(path, realPath(path));
      if (!kind && isStateName(entry.name)) found.unreadable.set(path, danglingLink());
      if (kind !== "file" || isBackendSettings(path, env)) continue;
      // A file that a rewrite left torn may begin like anything, so its journal speaks for it.
      if (isStateName(entry.name) || PLAN_NAME.test(entry.name) || journals.has(journalPath(path))) {
        found.files.push(path);
        continue;
      }
      try {
        if (await holdsStateOrPlan(path, (name) => files.label(name), head, found.warnings)) found.files.push(path);
      } catch (error) {
        if (systemCode(error) === "ENOENT") continue;
        found.warnings.push(`${files.label(path)} cannot be read, so it was not examined`);
      }
    }
  }
}

function danglingLink(): TofucryptError {
  return new TofucryptError("io", "it is a link that leads nowhere", {
    hint: "mount or restore its target, or remove it",
  });
}

/** By its content alone. `head` is a buffer to read into. */
export async function holdsStateOrPlan(
  path: string,
  labelOf: (path: string) => string,
  head: Uint8Array = new Uint8Array(SNIFF_BYTES),
  warnings: string[] = [],
): Promise<boolean> {
  const odds = sniff(readHead(path, head));
  if (!odds) return false;
  const label = labelOf(path);
  try {
    recognise(await readWhole(path, label, MAX_STORED_BYTES));
    return true;
  } catch (error) {
    if (!hasCode(error, "malformed", "limit")) throw error;
    if (error instanceof ShowJson)
      warnings.push(`${label} is the output of \`show -json\`: it may hold secrets, and cannot be encrypted`);
    return odds === "likely";
  }
}
