import { createHash } from "node:crypto";
import { statSync } from "node:fs";
import { dirname, isAbsolute, join, relative, sep } from "node:path";
import picomatch from "picomatch";
import { refusal, TofucryptError } from "../core/errors.ts";
import { givenPath } from "../core/given-path.ts";
import { factsOf, isInside, realPath } from "../core/paths.ts";
import type { ListCall, Store } from "../core/store.ts";
import { ioError } from "../core/system-error.ts";
import { isUrl } from "../core/url.ts";
import type { Deployment } from "../deployments/deployment.ts";
import { findFiles, nothingFound } from "./find-files.ts";
import type { Inventory } from "./inventory.ts";
import { localRefs, surveyRoots } from "./local-files.ts";
import type { Failure, StateRef } from "./reference.ts";
import { backendRefs, storeRefs, urlRefs } from "./remote-states.ts";

export interface Selection extends ListCall {
  /** Globs on a file's path or URL as reported. One without a slash matches a name at any depth. */
  readonly exclude?: readonly string[] | undefined;
  /** Counted from 1. */
  readonly shard?: { readonly index: number; readonly count: number } | undefined;
}

export interface Discovery {
  readonly refs: readonly StateRef[];
  readonly failures: readonly Failure[];
  readonly warnings: readonly string[];
  /** The deployments that lie wholly within the locations. */
  readonly deployments: readonly Deployment[];
  /** Whether the files, those of the other shards included, are of more than one deployment. */
  readonly several: boolean;
  /** Whether a flag left anything out. */
  readonly filtered: boolean;
  /** Whether `exclude` lets this local file through. */
  isWanted(path: string): boolean;
}

/** Every state and plan that the `given` locations stand for, each once. It changes nothing. Finding none is an error. */
export async function discover(
  inventory: Inventory,
  given: readonly (string | Store)[],
  selection: Selection,
): Promise<Discovery> {
  const { site, ownership, deployments: source } = inventory;
  const { files } = site;
  const locations = given.filter((location) => typeof location === "string");
  const all: (StateRef | Failure)[] = [];
  const found = nothingFound();
  const folders: string[] = [];
  for (const location of locations.filter((location) => !isUrl(location))) {
    const { path, label } = givenPath(site.folder, location, "a location");
    try {
      if (statSync(path).isDirectory()) folders.push(realPath(path));
      else found.files.push(regularFile(join(realPath(dirname(path)), relative(dirname(path), path))));
    } catch (error) {
      all.push({ label, error: ioError("read it", error) });
    }
  }
  const excluded = excluder((selection.exclude ?? []).map((glob) => (isAbsolute(glob) ? files.label(glob) : glob)));
  const isWanted = (path: string): boolean =>
    !selection.exclude?.length ||
    ![
      files.label(path),
      files.label(realPath(path)),
      ...folders.filter((top) => isInside(top, path)).map((top) => relative(top, path).replaceAll(sep, "/")),
    ].some(excluded);
  for (const folder of folders) await findFiles(inventory, folder, found, { ...selection, wanted: isWanted });

  const isWithin = (path: string): boolean => folders.some((folder) => isInside(folder, path));
  if (folders.length + found.files.length > 0) {
    await surveyRoots(inventory, found.files, { walked: folders, modules: found.modules }, selection);
  }
  const deployments: Deployment[] = [];
  for (const folder of new Set(found.modules)) {
    if (isWanted(folder) && (await ownership.isRoot(folder))) deployments.push(source.at(folder));
  }
  // A local backend may keep its states outside the folders, or under a name that says nothing.
  const claimed = [...ownership.claims.values()]
    .flat()
    .filter(({ claim, path }) => deployments.includes(claim.deployment) || isWithin(path));
  const paths = [...found.files, ...claimed.map(({ path }) => path)].filter(isWanted);
  all.push(...(await localRefs(inventory, paths, given.length === 1 && folders.length === 0)));
  for (const [path, error] of found.unreadable) all.push({ label: files.label(path), error });
  for (const [path, target] of found.links) {
    if (!isWithin(target)) found.warnings.push(`${files.label(path)} links to a folder outside, and was not followed`);
  }

  const remote: (StateRef | Failure)[] = [];
  for (const deployment of deployments) remote.push(...(await backendRefs(inventory, deployment, selection)));
  for (const url of locations.filter(isUrl)) remote.push(...(await urlRefs(inventory, url, selection, found.warnings)));
  for (const store of given)
    if (typeof store !== "string") remote.push(...(await storeRefs(store, source.working, selection)));
  const entries = [...all, ...withoutTwins(remote).filter(({ label }) => !excluded(label))];
  await checkSelector(inventory, entries, selection);
  return select(inventory, entries, selection, { deployments, warnings: found.warnings, isWanted });
}

/** A mistyped `--workspace` would leave every state out, and pass on the strength of a few plans and copies. */
async function checkSelector(
  { deployments }: Inventory,
  entries: readonly (StateRef | Failure)[],
  call: ListCall,
): Promise<void> {
  const wanted = deployments.working.inputs.workspace;
  if (!wanted || entries.some((entry) => "error" in entry || entry.claim.workspace === wanted)) return;
  const states = (entries as readonly StateRef[]).map(({ claim }) => claim).filter(({ workspace }) => workspace);
  const known = new Set(states.map(({ workspace }) => workspace));
  for (const deployment of new Set(states.map(({ deployment }) => deployment))) {
    for (const name of (await deployment.workspaces(call)).names) known.add(name);
  }
  if (states.length === 0 || known.has(wanted)) return;
  throw new TofucryptError("io", `no state was found in the workspace ${wanted}`, {
    hint: `check --workspace; there are ${[...known].sort().slice(0, 20).join(", ")}`,
  });
}

function select(
  { deployments, site }: Inventory,
  all: readonly (StateRef | Failure)[],
  { shard, exclude = [] }: Selection,
  rest: Pick<Discovery, "deployments" | "warnings" | "isWanted">,
): Discovery {
  const { workspace } = deployments.working.inputs;
  const selected = all
    .filter((entry) => "error" in entry || !workspace || (entry.claim.workspace ?? workspace) === workspace)
    .sort((a, b) => (a.label < b.label ? -1 : 1));
  if (selected.length === 0) {
    throw new TofucryptError("io", "no state or plan was found", {
      details: rest.warnings,
      hint: "check the locations, and --workspace, --exclude and --local",
    });
  }
  const inShard = (ref: StateRef): boolean =>
    !shard || createHash("sha256").update(ref.group).digest().readUInt32BE() % shard.count === shard.index - 1;
  return {
    ...rest,
    several: new Set(selected.flatMap((entry) => ("error" in entry ? [] : [entry.claim.deployment]))).size > 1,
    refs: selected.filter((entry): entry is StateRef => !("error" in entry) && inShard(entry)),
    // Every shard reports these, since what could not be listed may belong to any of them.
    failures: selected.filter((entry) => "error" in entry),
    filtered: Boolean(workspace || site.localOnly || exclude.length > 0 || (shard && shard.count > 1)),
  };
}

/** A remote state that several locations lead to counts once, and is refused if they disagree on its owner. */
function withoutTwins(entries: readonly (StateRef | Failure)[]): (StateRef | Failure)[] {
  const byLabel = new Map<string, StateRef | Failure>();
  for (const entry of entries) {
    const first = byLabel.get(entry.label);
    if (!first) byLabel.set(entry.label, entry);
    if (!first || "error" in first || "error" in entry || first.claim.deployment === entry.claim.deployment) continue;
    const message = `two root modules claim it, ${first.claim.deployment.name} and ${entry.claim.deployment.name}`;
    const hint = "give each its own state, or run the command in the one whose key it needs";
    byLabel.set(entry.label, { label: entry.label, error: refusal(message, hint) });
  }
  return [...byLabel.values()];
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
