import { statSync } from "node:fs";
import { dirname, isAbsolute, join, relative, sep } from "node:path";
import picomatch from "picomatch";
import { TofucryptError } from "../../core/errors.ts";
import { givenPath } from "../../core/given-path.ts";
import { factsOf, isInside, realPath } from "../../core/paths.ts";
import type { Call } from "../../core/plugins.ts";
import { ioError } from "../../core/system-error.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { hasRun } from "../../deployments/deployments.ts";
import { unitOfCache } from "../../deployments/terragrunt/layout.ts";
import type { Inventory } from "../inventory.ts";
import { Ownership } from "../owning/ownership.ts";
import { surveyOwners } from "../owning/survey.ts";
import type { Failure } from "../reference.ts";
import { type Found, findFiles, nothingFound } from "./find-files.ts";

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
  readonly failures: readonly Failure[];
  /** Whether `exclude` lets a local path through. */
  isWanted(path: string): boolean;
  isExcluded(label: string): boolean;
}

export async function scopeOf(
  inventory: Inventory,
  locations: readonly string[],
  options: Call & { readonly exclude?: readonly string[] | undefined },
): Promise<Scope> {
  const { site, deployments: source } = inventory;
  const { files } = site;
  const { exclude = [] } = options;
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
  // The manifest's own folder stands for all its deployments, wherever they are.
  const declared = new Set(folders.flatMap((folder) => source.declaredWithin(folder)).map(({ folder }) => folder.path));
  const outside = [...declared].filter((path) => factsOf(path) && !folders.some((top) => isInside(top, path)));
  folders.push(...outside.filter((path) => !outside.some((other) => other !== path && isInside(other, path))));

  const isExcluded = excluder(exclude.map((glob) => (isAbsolute(glob) ? files.label(glob) : glob)));
  const isWanted = (path: string): boolean =>
    exclude.length === 0 ||
    ![
      files.label(path),
      files.label(realPath(path)),
      ...folders.filter((top) => isInside(top, path)).map((top) => relative(top, path).replaceAll(sep, "/")),
    ].some(isExcluded);
  for (const folder of folders) await findFiles(inventory, folder, found, { ...options, wanted: isWanted });

  const modules = new Set([...found.modules, ...declared, ...folders.flatMap((folder) => unitOfCache(folder) || [])]);
  const wanted = [...modules].filter(isWanted);
  // A run on URLs alone has no checkout.
  const ownership =
    folders.length + found.files.length > 0
      ? await surveyOwners(inventory, found.files, { walked: folders, modules: [...modules], inUse: wanted })
      : await Ownership.of(source, { folders: [], inUse: [], holdingStates: [] });
  const roots: string[] = [];
  for (const folder of wanted) if (await ownership.isRoot(folder)) roots.push(folder);
  const available = roots.flatMap((folder) => source.at(folder));
  const opened = await Promise.all(available.filter((each) => source.isSelected(each)).map(({ open }) => open()));
  // A module that units deploy often has an empty backend block, and is no deployment by itself.
  const sources = new Set(opened.flatMap(({ folder }) => folder.layers?.slice(0, -1) ?? []));
  const deployments = opened.filter(
    ({ folder, inputs }) => inputs.declared || !sources.has(folder.path) || hasRun(folder.path),
  );
  return { found, ownership, folders, named, deployments, available, failures, isWanted, isExcluded };
}

/** A pattern that matches a folder leaves out all that is in it. */
function excluder(globs: readonly string[]): (label: string) => boolean {
  const patterns = globs
    .map((glob) => glob.replace(/^\.\//, "").replace(/\/+$/, ""))
    .filter(Boolean)
    .flatMap((glob) => (glob.includes("/") ? [glob] : [glob, `**/${glob}`]))
    .flatMap((glob) => [glob, `${glob}/**`]);
  const matches = picomatch(patterns, { dot: true, nonegate: true });
  return (label) => matches(label) || matches(label.replace(/^(\w+:\/\/[^/]*\/|(\.\.\/)+|\/)/, ""));
}

function regularFile(path: string): string {
  if (factsOf(path)?.kind === "file") return path;
  throw new TofucryptError("io", "it is not a regular file", { hint: "name a file or a folder" });
}
