import { join } from "node:path";
import { isVariableFile } from "../../config/assignments.ts";
import { TofucryptError } from "../../core/errors.ts";
import { MAX_STORED_BYTES } from "../../core/limits.ts";
import { factsOf, realPath } from "../../core/paths.ts";
import type { Call } from "../../core/plugins.ts";
import { readWhole } from "../../core/read-file.ts";
import { ioError, systemCode } from "../../core/system-error.ts";
import { UNIT_FILES, unitOfCache } from "../../deployments/terragrunt/layout.ts";
import { GLANCE_BYTES, glance } from "../../format/glance.ts";
import { isOurs, isStateName, journalPath } from "../../stores/local/names.ts";
import { isBackendSettings, isDataFolder } from "../data-folder.ts";
import type { Inventory } from "../inventory.ts";
import { isPlanName } from "../owning/saved-plans.ts";
import { roleOf } from "../unpacking/containers.ts";
import { isModuleFolder, readHead, walk } from "../walk.ts";

/** What a walk through a folder turned up. */
export interface Found {
  /** States and plans, and files that are named like one. */
  readonly files: string[];
  /** Archives, logs and dumps that may hold a state or a plan. */
  readonly containers: string[];
  /** The files in the folders that `backup` or `--backup-dir` made. */
  readonly backups: string[];
  /** The folders that have a `.git`. */
  readonly repositories: string[];
  /** Folders with configuration files, and Terragrunt units. */
  readonly modules: string[];
  /** Links to folders, and where each leads. */
  readonly links: Map<string, string>;
  readonly unreadable: Map<string, unknown>;
  /** Files that may hold a backend's settings or variables, or declare deployments. */
  readonly signs: string[];
  /** Files that may hold secrets, and that no result stands for. */
  readonly notExamined: { readonly location: string; readonly reason: string }[];
}

export function nothingFound(): Found {
  return {
    files: [],
    containers: [],
    backups: [],
    repositories: [],
    modules: [],
    links: new Map(),
    unreadable: new Map(),
    signs: [],
    notExamined: [],
  };
}

/** The files that mark a wrapper whose deployments only a manifest can show, each with a command that plans one. */
export const OTHER_WRAPPERS: ReadonlyMap<string, { readonly name: string; readonly command: string }> = new Map([
  ["atmos.yaml", { name: "Atmos", command: '["atmos", "terraform", "plan", "COMPONENT", "-s", "STACK"]' }],
  ["cdktf.json", { name: "CDKTF", command: '["cdktf", "diff", "STACK"]' }],
]);

const MAX_LINKED_FILES = 5000;

/** Adds what lies below `top` to `found`. Of a file that is not `wanted`, not a byte is read. */
export async function findFiles(
  { site: { files }, deployments }: Inventory,
  top: string,
  found: Found,
  options: Call & { wanted(path: string): boolean },
): Promise<void> {
  const { env } = deployments.inputs;
  const head = new Uint8Array(GLANCE_BYTES);
  const backups: string[] = [];
  const onBackups = (folder: string): number => backups.push(folder);
  for await (const visit of walk(top, (path) => isDataFolder(path, env), { ...options, onBackups })) {
    if ("error" in visit) {
      if (options.wanted(visit.path)) found.unreadable.set(visit.path, ioError("list the folder", visit.error));
      continue;
    }
    if (isModuleFolder(visit)) found.modules.push(visit.path);
    // What Terragrunt has downloaded is no repository of the user's.
    if (visit.entries.some(({ name }) => name === ".git") && unitOfCache(visit.path) === undefined)
      found.repositories.push(visit.path);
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
      if (isSignOfStates(entry.name) && unitOfCache(visit.path) === undefined) found.signs.push(path);
      // A torn file may begin with any bytes, so a journal beside it is enough to count it as a state.
      const hasJournal = journals.size > 0 && journals.has(journalPath(path));
      if (isStateName(entry.name) || isPlanName(entry.name) || hasJournal) {
        found.files.push(path);
        continue;
      }
      try {
        const start = readHead(path, head);
        // Most files end here, without the cost of a promise.
        if (!glance(start)) continue;
        const role = await roleOf(start, () => readWhole(path, files.label(path), MAX_STORED_BYTES));
        if (role) (role === "state" ? found.files : found.containers).push(path);
      } catch (error) {
        if (systemCode(error) === "ENOENT") continue;
        found.notExamined.push({ location: files.label(path), reason: "cannot be read, so it was not examined" });
      }
    }
  }
  for (const folder of backups)
    for await (const visit of walk(folder, () => false, { ...options, onBackups }))
      for (const entry of "entries" in visit ? visit.entries : []) {
        const path = join(visit.path, entry.name);
        if (entry.isFile() && options.wanted(path)) found.backups.push(path);
      }
}

/** False for a small folder with no state, plan, archive or module in it, such as a build's result. */
export async function mayHoldStates(inventory: Inventory, folder: string): Promise<boolean> {
  const [found, tooLarge] = [nothingFound(), new AbortController()];
  let seen = 0;
  const wanted = (): boolean => {
    if (++seen > MAX_LINKED_FILES) tooLarge.abort();
    return !tooLarge.signal.aborted;
  };
  await findFiles(inventory, folder, found, { signal: tooLarge.signal, wanted }).catch(() => tooLarge.abort());
  const { signs: _, ...others } = found;
  return tooLarge.signal.aborted || Object.values(others).some((each) => [...each].length > 0);
}

function isSignOfStates(name: string): boolean {
  return (
    isVariableFile(name) ||
    OTHER_WRAPPERS.has(name) ||
    (/^[^.].*\.(tfbackend|hcl|conf|config|backend)$/s.test(name) && !UNIT_FILES.includes(name))
  );
}

function danglingLink(): TofucryptError {
  return new TofucryptError("io", "it is a link that leads nowhere", {
    hint: "mount or restore its target, or remove it",
  });
}

/** Judges by the file's content, and not by its name. */
export async function holdsStateOrPlan(path: string): Promise<boolean> {
  return (
    (await roleOf(readHead(path, new Uint8Array(GLANCE_BYTES)), () => readWhole(path, path, MAX_STORED_BYTES))) ===
    "state"
  );
}
