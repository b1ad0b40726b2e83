import { basename, dirname, join, relative } from "node:path";
import { isVariableFile, type VariableFile, type VariableFlag } from "../../config/assignments.ts";
import { memo } from "../../core/memo.ts";
import { ancestors, factsOf, isInside, namesIn } from "../../core/paths.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { isDataFolder } from "../data-folder.ts";
import type { Inventory } from "../inventory.ts";
import { isModuleFolder, walk } from "../walk.ts";
import type { Ownership } from "./ownership.ts";

// The variable files that could be meant for a deployment, and that no deployment loads.

/** Kept beside the real file, with a made-up or retired value. */
const SAMPLE = /(^|[^\p{L}\p{N}])((example|sample|template|fixture)s?|dist|old|bak)($|[^\p{L}\p{N}])/iu;

export interface UnloadedFile {
  readonly file: VariableFile;
  /** The names that it sets. */
  readonly variables: readonly string[];
}

interface Surroundings {
  readonly inventory: Inventory;
  owners(): Promise<Ownership>;
}

/**
 * Those below the deployment's folder, in the checkout outside every other root module, and beside a file that it loads
 * from elsewhere. Each comes with the deployment as it would be with that file.
 */
export async function unloadedFiles(
  deployment: Deployment,
  matters: (file: UnloadedFile) => boolean,
  { inventory, owners }: Surroundings,
): Promise<(UnloadedFile & { readonly deployment: Deployment })[]> {
  const { folder, inputs } = deployment;
  const top = isInside(inventory.top, folder.path) ? inventory.top : folder.path;
  const byModule = await filesByModule(inventory, top);
  const own = await loadedBy(deployment);
  // Beside a loaded file, and in the folders beside its folder, as for envs/dev/x.tfvars.
  const beside = own
    .filter((path) => !isInside(folder.path, path) && isVariableFile(path))
    .flatMap((path) =>
      [
        ...namesIn(dirname(path)).map((name) => join(dirname(path), name)),
        ...namesIn(dirname(dirname(path))).map((name) => join(dirname(dirname(path)), name, basename(path))),
      ].filter((other) => isInside(top, other) || !isInside(top, path)),
    )
    .filter((path) => isVariableFile(path) && !SAMPLE.test(basename(path)));

  // The files of a module above count too if it has no key of its own, as for a top folder with a versions.tf.
  const above = ancestors(dirname(folder.path)).filter(
    (path) => byModule.has(path) && !inventory.deployments.folderAt(path).mentions()?.encryption,
  );
  const inCheckout = [folder.path, ...above, undefined].flatMap((module) => byModule.get(module) ?? []);

  const found: UnloadedFile[] = [];
  const isOwn = identities(own);
  for (const path of new Set([...inCheckout, ...beside])) {
    const file = isOwn(path) ? undefined : await described(inventory, path);
    if (file && matters(file)) found.push(file);
  }
  if (found.length === 0) return [];
  const isLoaded = await loadedByAny(await owners());
  return found
    .filter(({ file }) => !isLoaded(file.path))
    .sort((a, b) => (a.file.label < b.file.label ? -1 : 1))
    .map((each) => ({ ...each, deployment: deployment.with({ variableFlags: [...inputs.variableFlags, each.file] }) }));
}

const searched = new WeakMap<Inventory, Map<string, Promise<Map<string | undefined, string[]>>>>();

/** By the nearest module above each. Undefined stands for none. */
function filesByModule(inventory: Inventory, top: string): Promise<Map<string | undefined, string[]>> {
  return memo(
    memo(searched, inventory, () => new Map()),
    top,
    async () => {
      const { site, deployments } = inventory;
      const [modules, files] = [new Set<string>(), new Map<string | undefined, string[]>()];
      // A walk comes to a folder before those below it.
      for await (const visit of walk(top, (path) => isDataFolder(path, deployments.inputs.env), site)) {
        if (isModuleFolder(visit)) modules.add(visit.path);
        const names = "entries" in visit ? visit.entries.map(({ name }) => name).filter(isVariableFile) : [];
        if (names.length === 0 || /[/\\]\.terra(form|grunt-cache)($|[/\\])/.test(visit.path.slice(top.length)))
          continue;
        const module = ancestors(visit.path).find((folder) => modules.has(folder));
        const paths = names.map((name) => join(visit.path, name));
        memo(files, module, () => []).push(...paths.filter((path) => !SAMPLE.test(relative(module ?? top, path))));
      }
      return files;
    },
  );
}

const descriptions = new WeakMap<Inventory, Map<string, Promise<UnloadedFile | undefined>>>();

/** Undefined for a file that `tofu` could not load. One that sops has encrypted is still JSON, but has no real value. */
function described(inventory: Inventory, path: string): Promise<UnloadedFile | undefined> {
  const { site } = inventory;
  return memo(
    memo(descriptions, inventory, () => new Map()),
    path,
    async () => {
      const file = { path, label: site.files.label(path) };
      try {
        if (factsOf(path)?.kind !== "file") return undefined;
        const variables = [...(await site.inputFiles.body(file)).attributes().keys()];
        return variables.includes("sops") ? undefined : { file, variables };
      } catch {
        return undefined;
      }
    },
  );
}

const loaded = new WeakMap<Ownership, Promise<(path: string) => boolean>>();

function loadedByAny(ownership: Ownership): Promise<(path: string) => boolean> {
  return memo(loaded, ownership, async () => {
    const paths: string[] = [];
    for (const deployment of await ownership.everyDeployment()) paths.push(...(await loadedBy(deployment)));
    return identities(paths);
  });
}

/** The paths of its variable files, those of its old keys included. */
export async function loadedBy({ root, inputs }: Deployment): Promise<string[]> {
  const sources: readonly VariableFlag[] = [
    ...(await root.variableSources().catch(() => [])),
    ...(inputs.fromVarFiles ?? []),
    ...(inputs.declared?.previous ?? []).flatMap(({ variableFlags }) => variableFlags),
  ];
  return sources.flatMap((source) => ("path" in source && source.path ? source.path : []));
}

function identities(paths: readonly string[]): (path: string) => boolean {
  const known = new Set(paths.map((path) => factsOf(path)?.identity));
  return (path) => known.has(factsOf(path)?.identity);
}
