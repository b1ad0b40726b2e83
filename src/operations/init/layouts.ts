import { basename, dirname, join, relative, sep } from "node:path";
import { isVariableFile } from "../../config/assignments.ts";
import { memo } from "../../core/memo.ts";
import { ancestors, factsOf } from "../../core/paths.ts";
import type { Call } from "../../core/plugins.ts";
import { hasRun } from "../../deployments/deployments.ts";
import { isUnit } from "../../deployments/terragrunt/layout.ts";
import { references } from "../../hcl/index.ts";
import { constantsIn, namesAnAddress } from "../../inventory/finding/coverage.ts";
import { findFiles, nothingFound } from "../../inventory/finding/find-files.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { layoutIn, localWorkspaces } from "../../stores/local/layout.ts";

// Guesses a tree's deployments from the names of its files.

/** Its paths start at its root module. */
export interface Guess {
  /** From the working folder. */
  readonly dir: string;
  /** Such as "prod". Undefined for a root module that is deployed once. */
  readonly environment: string | undefined;
  readonly workspace?: string | undefined;
  readonly backendFiles: readonly string[];
  readonly variableFiles: readonly string[];
}

export interface Layouts {
  readonly guesses: readonly Guess[];
  /** Files of variables or backend settings that no guess uses. */
  readonly unplaced: readonly string[];
  readonly units: number;
}

/** Words that say what a file is, and not which environment it is for. */
const GENERIC =
  /^(backend|backends|config|s3|gcs|azurerm|http|pg|local|terraform|auto|vars|variables|secrets?|state|main|envs?|environments?)$/;
const SHARED = /^(common|shared|global|base|defaults|all)$/;
const AUTOMATIC = /^terraform\.tfvars|\.auto\.tfvars/;
const MADE_UP = /\b(examples?|samples?|templates?)\b/;

export async function guessLayouts(inventory: Inventory, call: Call): Promise<Layouts> {
  const { site, deployments } = inventory;
  const found = nothingFound();
  await findFiles(inventory, site.folder, found, { ...call, wanted: () => true });
  const units = found.modules.filter(isUnit);
  const roots = new Map<string, string[]>();
  for (const folder of found.modules.toSorted()) {
    if (!units.includes(folder) && (await deployments.isRoot(folder, false))) roots.set(folder, []);
  }
  const unplaced: string[] = [];
  for (const path of found.signs.toSorted()) {
    const isBackend =
      namesAnAddress(await constantsIn(inventory, path)) &&
      (!isVariableFile(path) || /backend/i.test(site.files.label(path)));
    const isLoadedAnyway = AUTOMATIC.test(basename(path)) && found.modules.includes(dirname(path));
    if (MADE_UP.test(basename(path)) || (!isBackend && (!isVariableFile(path) || isLoadedAnyway))) continue;
    const home = ancestors(dirname(path)).find((folder) => roots.has(folder) || found.modules.includes(folder));
    (roots.get(home ?? "") ?? unplaced).push(isBackend ? `backend:${path}` : path);
  }

  const guesses: Guess[] = [];
  // Files that lie in no root module may serve them all, as in envs/prod.tfvars beside stacks/.
  const outside = unplaced.filter((path) => !path.startsWith("backend:"));
  for (const [folder, files] of roots) {
    // A module with an empty backend block and no inputs is more likely a unit's source.
    if (units.length > 0 && files.length === 0 && !hasRun(folder)) continue;
    guesses.push(...(await guessRoot(inventory, folder, files, outside)));
  }
  const used = new Set(
    guesses.flatMap(({ dir, backendFiles, variableFiles }) =>
      [...backendFiles, ...variableFiles].map((file) => join(site.folder, dir, file)),
    ),
  );
  const all = [...unplaced, ...[...roots.values()].flat()].map((path) => path.replace(/^backend:/, ""));
  return {
    guesses,
    units: units.length,
    unplaced: all.filter((path) => !used.has(path)).map((path) => site.files.label(path)),
  };
}

async function guessRoot(
  { site, deployments }: Inventory,
  folder: string,
  files: readonly string[],
  outside: readonly string[],
): Promise<Guess[]> {
  const dir = relative(site.folder, folder).replaceAll(sep, "/") || ".";
  const from = (path: string): string => relative(folder, path).replaceAll(sep, "/");
  const byEnvironment = (paths: readonly string[]): Map<string | undefined, string[]> => {
    const groups = new Map<string | undefined, string[]>();
    for (const path of paths) memo(groups, environmentOf(from(path)), () => []).push(from(path));
    return groups;
  };
  const backends = byEnvironment(
    files.filter((path) => path.startsWith("backend:")).map((path) => path.slice("backend:".length)),
  );
  const own = files.filter((path) => !path.startsWith("backend:"));
  const variables = byEnvironment([...outside.filter((path) => backends.has(environmentOf(from(path)) ?? "")), ...own]);
  const guess = (environment: string | undefined, workspace?: string): Guess => {
    const of = (groups: Map<string | undefined, string[]>): string[] => [
      ...(groups.get(undefined) ?? []),
      ...((environment && groups.get(environment)) || []),
    ];
    return { dir, environment, workspace, backendFiles: of(backends), variableFiles: of(variables) };
  };
  const named = (groups: Map<string | undefined, string[]>): string[] =>
    [...groups.keys()].filter((name) => name !== undefined);
  if (named(backends).length > 0) return named(backends).map((environment) => guess(environment));

  const block = (
    await deployments
      .folderAt(folder)
      .module()
      .catch(() => undefined)
  )?.backend;
  const type = block?.labels[0] ?? "local";
  const given =
    block?.body
      .content({ attributes: ["path", "key", "prefix", "bucket", "address"], partial: true })
      .attributes.values() ?? [];
  if (
    [...given].some(({ expression }) =>
      references(expression).some(({ root }) => root === "var" || root === "local"),
    ) &&
    named(variables).length > 0
  )
    return named(variables).map((environment) => guess(environment));

  // A remote backend is not asked for its workspaces, so there the files speak for themselves.
  const layout = layoutIn(folder);
  const existing = localWorkspaces(layout).filter((name) => name !== "default" || factsOf(layout.state)?.size);
  const isPerWorkspace =
    type === "local" && existing.length > 0
      ? named(variables).some((name) => existing.includes(name))
      : named(variables).length > 1;
  if (!isPerWorkspace)
    return [{ ...guess(named(variables).length === 1 ? named(variables)[0] : undefined), environment: undefined }];
  return [...new Set([...named(variables), ...existing])].map((workspace) => guess(workspace, workspace));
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
