import { statSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { TofucryptError } from "../../core/errors.ts";
import { givenPath } from "../../core/given-path.ts";
import { factsOf, isInside, realPath } from "../../core/paths.ts";
import type { Call } from "../../core/plugins.ts";
import { ioError } from "../../core/system-error.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { hasRun, sourcesOf } from "../../deployments/deployments.ts";
import { isUnit, unitOfCache } from "../../deployments/terragrunt/layout.ts";
import { STACK_FILE, sourcesIn, topStacks } from "../../deployments/terragrunt/stacks.ts";
import type { Inventory } from "../inventory.ts";
import { Ownership } from "../owning/ownership.ts";
import { surveyOwners } from "../owning/survey.ts";
import type { Failure } from "../reference.ts";
import { Exclusions } from "./exclusions.ts";
import { type Found, findFiles, nothingFound } from "./find-files.ts";
import { isLarge, type ShardNumber, shardHas } from "./shard.ts";

/** What local paths stand for, before any backend is asked. */
export interface Scope {
  readonly found: Found;
  readonly ownership: Ownership;
  /** The folders among the locations. */
  readonly folders: readonly string[];
  /** The files among them. */
  readonly named: readonly string[];
  /** The deployments that lie within the folders, and that `--deployment` selects. */
  readonly deployments: readonly Deployment[];
  /** The names of all that lie within them. */
  readonly available: readonly { readonly name: string }[];
  /** The folders of the modules that units deploy. */
  readonly sources: ReadonlySet<string>;
  /** The folders of the Terragrunt units, if there are enough to share them out among the shards. */
  readonly units: ReadonlySet<string>;
  /** The outlines of other shards' units, which were not run. They are not among `deployments`. */
  readonly postponed: readonly Deployment[];
  readonly failures: readonly Failure[];
  readonly exclusions: Exclusions;
}

export interface ScopeOptions extends Call {
  /** Globs on a file's path or URL as reported. One without a slash matches a name at any depth. */
  readonly exclude?: readonly string[] | undefined;
  readonly shard?: ShardNumber | undefined;
  /** Terragrunt need not be run for the units of other shards. */
  readonly postponesUnits?: boolean | undefined;
}

export async function scopeOf(
  inventory: Inventory,
  locations: readonly string[],
  options: ScopeOptions,
): Promise<Scope> {
  const { site, deployments: source } = inventory;
  const { exclude = [], shard } = options;
  const [found, folders, failures] = [nothingFound(), [] as string[], [] as Failure[]];
  for (const location of locations) {
    const { path, label } = givenPath(site.folder, location, "a location");
    try {
      if (statSync(path).isDirectory()) folders.push(realPath(path));
      else found.files.push(regularFile(join(realPath(dirname(path)), relative(dirname(path), path))));
    } catch (error) {
      failures.push({ label, error: ioError("read it", error) });
    }
  }
  const named = [...found.files];
  if (locations.length > 0) await source.runCommands();
  // The manifest's own folder stands for all its deployments, wherever they are.
  const declared = new Set(folders.flatMap((folder) => source.declaredWithin(folder)).map(({ folder }) => folder.path));
  const outside = [...declared].filter((path) => factsOf(path) && !folders.some((top) => isInside(top, path)));
  folders.push(...outside.filter((path) => !outside.some((other) => other !== path && isInside(other, path))));

  const exclusions = new Exclusions(inventory, exclude, folders);
  const isWanted = (path: string): boolean => !exclusions.hasFile(path);
  const search = async (): Promise<void> => {
    Object.assign(found, nothingFound(), { files: [...named] });
    for (const folder of folders) await findFiles(inventory, folder, found, { ...options, wanted: isWanted });
  };
  await search();
  const stackFiles = found.signs.filter((path) => basename(path) === STACK_FILE);
  const isSource = sourcesIn(stackFiles, inventory.top);
  const stacks = site.noKeys || site.noTerragrunt ? [] : topStacks(stackFiles);
  for (const file of stacks) {
    await source.generate(file).catch((error: unknown) => {
      options.signal?.throwIfAborted();
      if (!isSource(dirname(file))) failures.push({ label: site.files.label(file), error });
    });
  }
  if (stacks.length > 0) await search();

  const modules = new Set([...found.modules, ...declared, ...folders.flatMap((folder) => unitOfCache(folder) || [])]);
  const wanted = [...modules].filter((path) => !exclusions.hasFolder(path));
  const units = shard ? unitsToShare(inventory, wanted, shard) : new Set<string>();
  // A local file may belong to any unit.
  const mayPostpone = shard && options.postponesUnits && found.files.length === 0;
  const isPostponed = (path: string): boolean =>
    Boolean(mayPostpone && units.has(path) && !shardHas(shard, source.folderAt(path).name));
  const inUse = wanted.filter((path) => !isPostponed(path));
  // A run on URLs alone has no checkout.
  const ownership =
    folders.length + found.files.length > 0
      ? await surveyOwners(inventory, found.files, { walked: folders, modules: [...modules], inUse })
      : await Ownership.of(source, { folders: [], inUse: [], holdingStates: [] });
  const roots: string[] = [];
  for (const folder of wanted) if (await ownership.isRoot(folder)) roots.push(folder);
  const available = roots.flatMap((folder) => source.at(folder));
  const selected = available.filter((each) => source.isSelected(each));
  const [opened, postponed] = await Promise.all([
    Promise.all(selected.flatMap(({ folder, open }) => (isPostponed(folder.path) ? [] : open()))),
    Promise.all(selected.flatMap(({ folder, outline }) => (isPostponed(folder.path) ? outline() : []))),
  ]);
  // A module that units deploy often has an empty backend block, and is no deployment by itself.
  const sources = sourcesOf(opened);
  const deployments = opened.filter(({ folder: { path }, inputs: { declared } }) => {
    if (!declared) return !sources.has(path) || hasRun(path);
    // Nor is a unit that works only where a stack has copied it.
    return !(declared.source === "terragrunt" && declared.failure && isSource(path));
  });
  return { found, ownership, folders, named, deployments, available, sources, units, postponed, failures, exclusions };
}

function unitsToShare({ site, deployments }: Inventory, folders: readonly string[], shard: ShardNumber): Set<string> {
  const isRun = (path: string): boolean =>
    !site.noKeys &&
    !site.noTerragrunt &&
    isUnit(path) &&
    deployments.at(path).some((each) => deployments.isSelected(each));
  const units = folders.filter(isRun);
  return new Set(isLarge(units.length, shard) ? units : []);
}

function regularFile(path: string): string {
  if (factsOf(path)?.kind === "file") return path;
  throw new TofucryptError("io", "it is not a regular file", { hint: "name a file or a folder" });
}
