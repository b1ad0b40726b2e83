import { basename, dirname, join, relative, sep } from "node:path";
import { isVariableFile } from "../../config/assignments.ts";
import { memo } from "../../core/memo.ts";
import { ancestors, isInside } from "../../core/paths.ts";
import type { Call } from "../../core/plugins.ts";
import { atMost } from "../../core/turns.ts";
import { hasRun } from "../../deployments/deployments.ts";
import { isUnit } from "../../deployments/terragrunt/layout.ts";
import { type Attribute, references } from "../../hcl/index.ts";
import { ADDRESS, constantsIn, namesAnAddress } from "../../inventory/finding/coverage.ts";
import { findFiles, nothingFound } from "../../inventory/finding/find-files.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { guessMake } from "./makefile.ts";
import { type Guess, trial } from "./trial.ts";

// Guesses a tree's deployments from the names of its files, and checks each guess against its store.

export interface Layouts {
  readonly guesses: readonly Guess[];
  /** Files of variables or backend settings that no guess uses. */
  readonly unplaced: readonly string[];
  readonly units: number;
}

/** A file of backend settings, or else of variables. */
interface InputFile {
  readonly path: string;
  readonly isBackend: boolean;
}

/** Words that say what a file is, and not which environment it is for. */
const GENERIC =
  /^(backend|backends|config|s3|gcs|azurerm|http|pg|local|terraform|auto|vars|variables|secrets?|state|main|envs?|environments?)$/;
const SHARED = /^(common|shared|global|base|defaults|all)$/;
const AUTOMATIC = /^terraform\.tfvars|\.auto\.tfvars/;
const STORES_AT_ONCE = 16;
const MADE_UP = /\b(examples?|samples?|templates?)\b/;

export async function guessLayouts(inventory: Inventory, call: Call): Promise<Layouts> {
  const { site, deployments } = inventory;
  const found = nothingFound();
  await findFiles(inventory, site.folder, found, { ...call, wanted: () => true });
  const units = found.modules.filter(isUnit);
  const roots = new Map<string, InputFile[]>();
  for (const folder of found.modules.toSorted()) {
    if (!units.includes(folder) && (await deployments.isRoot(folder, false))) roots.set(folder, []);
  }
  const unplaced: InputFile[] = [];
  for (const path of found.signs.toSorted()) {
    const isBackend =
      namesAnAddress(await constantsIn(inventory, path)) &&
      (!isVariableFile(path) || /backend/i.test(site.files.label(path)));
    const isLoadedAnyway = AUTOMATIC.test(basename(path)) && found.modules.includes(dirname(path));
    if (MADE_UP.test(basename(path)) || (!isBackend && (!isVariableFile(path) || isLoadedAnyway))) continue;
    const home = ancestors(dirname(path)).find((folder) => roots.has(folder) || found.modules.includes(folder));
    (roots.get(home ?? "") ?? unplaced).push({ path, isBackend });
  }

  // A module with an empty backend block and no inputs is more likely a unit's source.
  const deployed = [...roots].filter(([folder, files]) => units.length === 0 || files.length > 0 || hasRun(folder));
  const inTurn = atMost(STORES_AT_ONCE);
  const ofRoot = async ([folder, files]: [string, InputFile[]]): Promise<Guess[]> => {
    const byNames = await inTurn(() => guessRoot(inventory, folder, files, unplaced, call));
    if (byNames.some(({ doubt }) => !doubt) || site.localOnly) return byNames;
    const folders = deployed.map(([each]) => each);
    const byMake = guessMake(site.folder, folder, folders, variableFilesIn([...files, ...unplaced]));
    return byMake.length > 0 ? byMake : byNames;
  };
  const guesses = (await Promise.all(deployed.map(ofRoot))).flat();
  const used = new Set(
    guesses.flatMap(({ dir, backendFiles, variableFiles }) =>
      [...backendFiles, ...variableFiles].map((file) => join(site.folder, dir, file)),
    ),
  );
  const all = [...unplaced, ...[...roots.values()].flat()].map(({ path }) => path);
  return {
    guesses,
    units: units.length,
    unplaced: all.filter((path) => !used.has(path)).map((path) => site.files.label(path)),
  };
}

/** `outside` has the files that lie in no root module. They may serve several, as envs/prod.tfvars beside stacks/ does. */
async function guessRoot(
  inventory: Inventory,
  folder: string,
  files: readonly InputFile[],
  outside: readonly InputFile[],
  call: Call,
): Promise<Guess[]> {
  const { site, deployments } = inventory;
  const dir = relative(site.folder, folder).replaceAll(sep, "/") || ".";
  const from = (path: string): string => relative(folder, path).replaceAll(sep, "/");
  const byEnvironment = (paths: readonly string[]): Map<string | undefined, string[]> => {
    const groups = new Map<string | undefined, string[]>();
    for (const path of paths) memo(groups, environmentOf(from(path)), () => []).push(from(path));
    return groups;
  };
  const module = await deployments
    .folderAt(folder)
    .module()
    .catch(() => undefined);
  const block = module?.backend?.body.everyAttribute() ?? [];
  const own = backendFilesIn(files);
  const shared = module?.backend && own.length === 0 ? await sharedWith(inventory, folder, block, outside) : [];
  const backends = byEnvironment([...shared, ...own]);
  const variables = byEnvironment([
    ...variableFilesIn(outside).filter((path) => backends.has(environmentOf(from(path)) ?? "")),
    ...variableFilesIn(files),
  ]);
  const guess = (environment: string | undefined, workspace?: string): Guess => {
    const of = (groups: Map<string | undefined, string[]>): string[] => [
      ...(groups.get(undefined) ?? []),
      ...((environment && groups.get(environment)) || []),
    ];
    return { dir, environment, workspace, backendFiles: of(backends), variableFiles: of(variables) };
  };
  const checked = async (each: Guess): Promise<Guess> => {
    const { workspaces, doubt } = await trial(inventory, each, call);
    return { ...each, doubt: doubt ?? (workspaces.length === 0 ? "no state was found for it" : undefined) };
  };
  const named = (groups: Map<string | undefined, string[]>): string[] =>
    [...groups.keys()].filter((name) => name !== undefined);
  const environments = named(variables);
  const isComputed = block.some(
    ({ name, expression }) =>
      ADDRESS.includes(name) && references(expression).some(({ root }) => /^(var|local)$/.test(root)),
  );
  const separate = named(backends).length > 0 ? named(backends) : isComputed ? environments : [];
  if (separate.length > 0) return Promise.all(separate.map((environment) => checked(guess(environment))));

  const single = { ...guess(environments.length === 1 ? environments[0] : undefined), environment: undefined };
  const { workspaces, doubt } = await trial(inventory, single, call);
  if (environments.some((name) => workspaces.includes(name))) return workspaces.map((name) => guess(name, name));
  if (environments.length < 2) return [await checked(single)];
  const open = doubt ?? "no workspace has the name of a variable file, so nothing tells their states apart";
  return environments.map((environment) => ({ ...guess(environment), doubt: open }));
}

function backendFilesIn(files: readonly InputFile[]): string[] {
  return files.flatMap(({ path, isBackend }) => (isBackend ? path : []));
}

function variableFilesIn(files: readonly InputFile[]): string[] {
  return files.flatMap(({ path, isBackend }) => (isBackend ? [] : path));
}

/** The nearest files of backend settings above a root module that add to its block, as an account's bucket does. */
async function sharedWith(
  inventory: Inventory,
  folder: string,
  block: readonly Attribute[],
  outside: readonly InputFile[],
): Promise<string[]> {
  const fitting: string[] = [];
  for (const path of backendFilesIn(outside)) {
    const given = await constantsIn(inventory, path);
    if (!block.some(({ name }) => ADDRESS.includes(name) && given.has(name))) fitting.push(path);
  }
  // Such a file lies in a folder above the root module, or in a folder like config/ or envs/prod/ there.
  const homeOf = (path: string): string => {
    const [parent = "", above = ""] = ancestors(dirname(path));
    const start = GENERIC.test(basename(above)) ? above : parent;
    return ancestors(start).find((place) => isInside(place, folder) || !GENERIC.test(basename(place))) ?? start;
  };
  const home = ancestors(folder).find((above) => fitting.some((path) => homeOf(path) === above));
  return fitting.filter((path) => homeOf(path) === home);
}

/** `prod` for envs/prod.tfvars, prod.s3.tfbackend, envs/prod/backend.hcl and backend-prod.hcl. */
function environmentOf(path: string): string | undefined {
  const stem = basename(path).replace(/\.(tfvars(\.json)?|[^.]+)$/, "");
  const trimmed = (part: string): string =>
    part.replace(/^(backend|secrets?|vars)[-_]|[-_](backend|secrets?|vars)$/, "");
  const parts = [...stem.split("."), ...dirname(path).split("/").toReversed()].map(trimmed);
  const name = parts.find((part) => !/^\.*$/.test(part) && !GENERIC.test(part));
  return name && !SHARED.test(name) ? name : undefined;
}
