import { basename, dirname, extname, join, resolve } from "node:path";
import { fromUtf8 } from "../../core/bytes.ts";
import { TofucryptError } from "../../core/errors.ts";
import { checkoutOf, factsOf, isInside, realPath } from "../../core/paths.ts";
import type { Call } from "../../core/plugins.ts";
import { isUrl } from "../../core/url.ts";
import { unitOfCache } from "../../deployments/terragrunt/layout.ts";
import { isStateName } from "../../stores/local/names.ts";
import type { Inventory } from "../inventory.ts";
import { localRefs } from "../owning/local-files.ts";
import type { Ownership } from "../owning/ownership.ts";
import { isPlanName, suggestsPlan } from "../owning/saved-plans.ts";
import { around, surveyOwners } from "../owning/survey.ts";
import { type Failure, isFailure, type StateRef } from "../reference.ts";
import { readHead } from "../walk.ts";
import { mayBeDownloaded } from "./downloads.ts";
import { findFiles, nothingFound } from "./find-files.ts";
import { locate } from "./locate.ts";

// The plans that a review is about, each with its own deployment's claim.

export interface FoundPlans {
  readonly entries: readonly (StateRef | Failure)[];
  /** The entries whose names do not show that they are plans. Only decrypting tells them from states. */
  readonly unnamed: ReadonlySet<StateRef | Failure>;
}

const PACKED = /\.(zip|tar|tgz|tar\.\w+)$/;

/** Whether a location stands for the plans below it. A root module's folder stands for its state. */
export async function isFolderOfPlans(inventory: Inventory, location: string, call: Call): Promise<boolean> {
  const { site, deployments } = inventory;
  const path = realPath(resolve(site.folder, location));
  if (isUrl(location) || factsOf(path)?.kind !== "folder") return false;
  await deployments.runCommands();
  // Outside a checkout, nothing tells a module that the user names from a download.
  if (isModule(inventory, path))
    return checkoutOf(site.folder) !== undefined && (await mayBeDownloaded(inventory, [path], [], call)).length > 0;
  if (unitOfCache(path) !== undefined || factsOf(join(path, "terraform.tfstate"))) return false;
  // The top of a fleet stands for the state of the one deployment that the flags, or its wrapper, select.
  const isSelecting = deployments.patterns.length > 0 && (path === site.folder || deployments.isFleetTop(path));
  return !isSelecting && !deployments.declaredWithin(path).some(({ runsIn }) => runsIn === path);
}

/** Each plan once, in the order of their names. A folder with no plan is a failure, since a job may have lost its plans. */
export async function findPlans(inventory: Inventory, locations: readonly string[], call: Call): Promise<FoundPlans> {
  const { site, deployments } = inventory;
  const entries: (StateRef | Failure)[] = [];
  const [given, named, searched] = [new Set<string>(), new Set<string>(), new Set<string>()];
  const fail = (path: string, error: unknown): number => entries.push({ label: site.files.label(path), error });
  for (const location of locations) {
    const path = resolve(site.folder, location);
    if (await isFolderOfPlans(inventory, location, call)) {
      const [found, seen] = [nothingFound(), [] as string[]];
      const wanted = (file: string): boolean => !isStateName(basename(file)) && seen.push(file) > 0;
      await findFiles(inventory, realPath(path), found, { ...call, wanted });
      for (const file of lostPlans(seen, new Set(found.files))) named.add(file);
      for (const file of found.files) (isPlanName(basename(file)) ? named : searched).add(file);
      for (const [file, error] of found.unreadable) fail(file, error);
      for (const { location: label, reason } of found.notExamined)
        entries.push({ label, error: unopened(`it ${reason}`, "make it readable") });
      for (const file of found.containers.filter((each) => PACKED.test(each)))
        fail(file, unopened("it is an archive that may hold a plan", "unpack it, or move it away"));
      for (const [link, target] of found.links)
        if (!isInside(realPath(path), target) && !isModule(inventory, target))
          fail(link, unopened("it is a link to a folder that may hold plans", "name the folders that hold the plans"));
      if (found.files.length === 0) fail(path, noPlan());
    } else if (!isUrl(location) && factsOf(path)?.kind === "file")
      given.add(join(realPath(dirname(path)), basename(path)));
    else entries.push(await locate(inventory, location, "reading", call));
  }
  for (const path of given) named.add(path);
  const paths = [...named, ...searched];
  const places = locations.flatMap((location) => (isUrl(location) ? [] : realPath(resolve(site.folder, location))));
  const owners = paths.length > 0 && (await ownersOfPlans(inventory, paths, places, call));
  const owned = owners ? await localRefs(inventory, owners, paths, false, call) : [];
  // The flags choose among the plans in a folder. One that the user named is never left out in silence.
  const selected = owned.flatMap((entry): (StateRef | Failure)[] => {
    if (isFailure(entry) || deployments.isSelected(entry.claim.deployment)) return [entry];
    const reason = `it belongs to ${entry.claim.deployment.name}, which the flags do not select`;
    const error = unopened(reason, "leave --deployment and --workspace out, or do not name this plan");
    return given.has(entry.slot?.name ?? "") ? [{ label: entry.label, error }] : [];
  });
  return {
    entries: [...entries, ...selected].sort((a, b) => (a.label < b.label ? -1 : 1)),
    unnamed: new Set(selected.filter((entry) => !isFailure(entry) && !named.has(entry.slot?.name ?? ""))),
  };
}

/** The files that are named as the plans beside them are, and hold none. A job that was cut off leaves such a file. */
function lostPlans(files: readonly string[], found: ReadonlySet<string>): string[] {
  const names = new Set([...found].map((file) => basename(file)).filter(suggestsPlan));
  const extensions = new Set([...names].map(extname).filter(Boolean));
  return files.filter(
    (file) =>
      !found.has(file) &&
      (names.has(basename(file)) || extensions.has(extname(file))) &&
      factsOf(file)?.kind === "file" &&
      beginsLikePlan(file),
  );
}

/** An empty file counts as the beginning of a plan. */
function beginsLikePlan(path: string): boolean {
  try {
    const head = fromUtf8(readHead(path, new Uint8Array(8)));
    return ['{"meta":', "PK\x03\x04"].some((start) => start.startsWith(head.slice(0, start.length)));
  } catch {
    // The search has reported a file that cannot be read.
    return false;
  }
}

/** One file is read with the working folder's key. Where that folder is no module, a plan has its own module's key. */
export async function locatePlan(inventory: Inventory, location: string, call: Call): Promise<StateRef> {
  const { site, deployments } = inventory;
  const path = realPath(resolve(site.folder, location));
  const isChosen = isModule(inventory, site.folder) || deployments.patterns.length > 0 || deployments.inputs.passphrase;
  if (!isChosen && suggestsPlan(basename(path)) && factsOf(path)?.kind === "file") {
    const [ref] = await localRefs(inventory, await ownersOfPlans(inventory, [path], [path], call), [path], true, call);
    if (ref && !isFailure(ref)) return ref;
  }
  return locate(inventory, location, "reading", call);
}

/** The modules that could own the plans at `paths`, without those that may have been downloaded with `locations`. */
async function ownersOfPlans(
  inventory: Inventory,
  paths: readonly string[],
  locations: readonly string[],
  call: Call,
): Promise<Ownership> {
  await inventory.deployments.runCommands();
  const folders = [...(await inventory.modules()), ...around(paths).folders];
  return surveyOwners(inventory, paths, { ignored: await mayBeDownloaded(inventory, folders, locations, call) });
}

function isModule({ deployments }: Inventory, path: string): boolean {
  return deployments.isDeclared(path) || deployments.folderAt(path).mentions() !== undefined;
}

function unopened(reason: string, hint: string): TofucryptError {
  return new TofucryptError("io", reason, { hint });
}

export function noPlan(): TofucryptError {
  return unopened(
    "no plan was found",
    "check that the plans were saved with -out or --out-dir, and downloaded. For a state, name its root module's folder, with -C if git does not track it",
  );
}
