import { dirname } from "node:path";
import { TofucryptError, usageError } from "../../core/errors.ts";
import { givenPath } from "../../core/given-path.ts";
import { once } from "../../core/memo.ts";
import { factsOf, isInside } from "../../core/paths.ts";
import type { ListCall, Store } from "../../core/store.ts";
import { isUrl } from "../../core/url.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { hasRun } from "../../deployments/deployments.ts";
import type { Inventory } from "../inventory.ts";
import { type Address, addressOf, mayNameAny } from "../owning/addresses.ts";
import { localRefs } from "../owning/local-files.ts";
import { Ownership } from "../owning/ownership.ts";
import { type Failure, isFailure, type NotCovered, type StateRef } from "../reference.ts";
import { type Container, contentsOf } from "../unpacking/containers.ts";
import { selectByKey } from "./by-key.ts";
import { coverageOf, statelessIn } from "./coverage.ts";
import { locateVersion } from "./locate.ts";
import { eachOnce, remoteEntries } from "./remote-entries.ts";
import { type Scope, type ScopeOptions, scopeOf } from "./scope.ts";
import { Shard } from "./shard.ts";
import { findUnclaimed, NONE_UNCLAIMED, type Unclaimed } from "./unclaimed.ts";
import { openUrl } from "./urls.ts";

export interface Selection extends ListCall, ScopeOptions {
  /** Globs on the ID of a state's key. */
  readonly onlyKeys?: readonly string[] | undefined;
  /** False keeps the run from listing whole buckets. */
  readonly unclaimed?: boolean | undefined;
  /** Finding no file is an answer, and no error. */
  readonly mayBeEmpty?: boolean | undefined;
  /** Nothing will be written, so a location may name an earlier version. */
  readonly readOnly?: boolean | undefined;
}

export interface Discovery {
  /** The paths and URLs that were given, with no secret in them. */
  readonly locations: readonly string[];
  readonly selection: Pick<Selection, "exclude" | "shard" | "onlyKeys">;
  readonly refs: readonly StateRef[];
  /** The deleted states of which leftovers remain, for a run that only reads. With `deleted`, they are in `refs`. */
  readonly remains?: readonly StateRef[];
  /** Archives, logs and dumps, which may hold states that no command can rewrite. */
  readonly containers: readonly Container[];
  /** The local locations, and the folders below them that have a `.git`. */
  readonly checkouts: readonly string[];
  /** What is known to be there, and could not be examined. */
  readonly failures: readonly Failure[];
  /** What was seen and passed over. The failures are not among it. */
  readonly notCovered: readonly NotCovered[];
  /** The patterns of `exclude` that matched nothing. */
  readonly unmatched: readonly string[];
  /** The deployments that lie wholly within the locations. */
  readonly deployments: readonly Deployment[];
  readonly ownership: Ownership;
  /** The folders among the locations. */
  readonly folders: readonly string[];
  /** The files in backup folders. Only an audit looks at them. */
  readonly backups: readonly string[];
  /** Those of the deployments whose backend was read, and has no state. */
  readonly stateless: readonly Deployment[];
  /** The states that lie beside the run's own, and that no root module in the checkout names. */
  unclaimed(): Promise<Unclaimed>;
  /** As `unclaimed`, but whatever the run selects or excludes. The module of any of them may read a state of the run. */
  strangers(): Promise<Pick<Unclaimed, "refs" | "gaps">>;
  /** The references that were listed, whichever shard has them. */
  readonly listed: readonly StateRef[];
  /** The deployments of other shards, whose backends were not listed. */
  readonly elsewhere: readonly Deployment[];
  /** The same run once Terragrunt has been run for other shards' units too. Mostly that is this very discovery. */
  withEveryUnit(): Promise<Discovery>;
  /** The references of all shards together. It may list every backend. */
  everyShard(): Promise<readonly StateRef[]>;
  /** Whether a flag left anything out. */
  readonly filtered: boolean;
  /** Whether `exclude` lets this local file through. */
  isWanted(path: string): boolean;
  /** Whether the shard has what goes by this name. */
  isInShard(name: string): boolean;
}

type Entry = StateRef | Failure;

/** Every state and plan that the `named` locations stand for, each once. It changes nothing. Finding none is an error. */
export async function discover(
  inventory: Inventory,
  named: readonly (string | Store)[],
  selection: Selection,
): Promise<Discovery> {
  const { site, deployments: source } = inventory;
  const { shard, exclude = [], onlyKeys = [] } = selection;
  if (onlyKeys.length > 0 && site.withoutOpening)
    throw usageError("a file's key is known only after decrypting it", "leave --only-key out where no key is used");
  if (!onlyKeys.every(Boolean)) throw usageError("--only-key is empty", "check the variable that should fill it");
  const [given, versions]: [(string | Store)[], StateRef[]] = [[], []];
  for (const each of named) {
    const version = selection.readOnly && typeof each === "string" && (await locateVersion(inventory, each, selection));
    if (version) versions.push(version);
    else given.push(each);
  }
  const locations = given.filter((location) => typeof location === "string");
  const paths = locations.filter((location) => !isUrl(location));
  // A URL or a workspace may be any unit's.
  const postponesUnits = selection.postponesUnits && paths.length === named.length && !source.inputs.workspace;
  const scope = await scopeOf(inventory, paths, { ...selection, postponesUnits });
  const isPartial = scope.postponed.length > 0;
  const withEveryUnit = once(async () =>
    isPartial ? discover(inventory, named, { ...selection, postponesUnits: false }) : discovery,
  );
  if (isPartial && scope.deployments.some(mayBeSource)) return withEveryUnit();
  const containers: Container[] = scope.found.containers.map((path) => ({
    label: site.files.label(path),
    path,
    size: factsOf(path)?.size ?? 0,
  }));
  const labels = await Promise.all(
    locations.map(async (location) =>
      isUrl(location)
        ? (await openUrl(inventory, location)).label
        : givenPath(site.folder, location, "a location").label,
    ),
  );
  const unlisted: NotCovered[] = [];
  const listing: ListCall = { ...selection, leftovers: selection.readOnly, onGap: (gap) => unlisted.push(gap) };
  const part = await Shard.of(selection.shard, scope.deployments, scope.units);
  const { listed, elsewhere, foundElsewhere } = await remoteEntries(inventory, scope, part, given, listing, containers);
  const all = [
    ...versions,
    ...scope.failures,
    ...(await localEntries(inventory, scope, given.length === 1 && scope.folders.length === 0, selection)),
    ...(await eachOnce(inventory, scope, listed, listing)),
  ];
  const ownEntries = all.filter((entry) => isFailure(entry) || source.isSelected(entry.claim.deployment));
  const claimants = all.flatMap((entry) => (isFailure(entry) ? [] : entry.claim.deployment));
  if (scope.failures.length === 0) source.checkPatterns([...scope.available, ...claimants]);
  await checkSelector(source.inputs.workspace, ownEntries, selection);

  const { workspace } = source.inputs;
  const entries = ownEntries
    .filter((entry) => isFailure(entry) || !workspace || (entry.claim.workspace ?? workspace) === workspace)
    .sort((a, b) => (a.label < b.label ? -1 : 1));
  const notCovered = [...(await coverageOf(inventory, scope, listed, elsewhere)), ...unlisted];
  // A unit that was not run may account for what seems to be missing, unused or unmatched.
  if (
    isPartial &&
    (entries.length === 0 || notCovered.length + scope.exclusions.unmatched().length + onlyKeys.length > 0)
  )
    return withEveryUnit();
  const wanted = new Map(
    containers.flatMap((each) => (scope.exclusions.hasLabel(each.label) ? [] : [[each.label, each] as const])),
  );
  const stateless = await statelessIn(inventory, scope, [...listed, ...all], elsewhere);
  const lookAround = async (call: Parameters<typeof findUnclaimed>[3]): Promise<Unclaimed> =>
    selection.unclaimed === false || onlyKeys.length > 0
      ? NONE_UNCLAIMED
      : findUnclaimed(inventory, scope, new Set([...listed, ...all, ...containers].map(({ label }) => label)), call);
  const unclaimed = once(() => lookAround(listing));
  const mayBeEmpty = selection.mayBeEmpty || notCovered.some(({ isDeployed }) => isDeployed);
  const holdsAny = async (): Promise<boolean> =>
    (await holdAnything(wanted.values(), selection)) ||
    (selection.readOnly === true && scope.found.backups.length + (await unclaimed()).refs.length > 0);
  if (entries.length === 0 && !mayBeEmpty && !(await holdsAny())) {
    throw new TofucryptError("io", "no state or plan was found", {
      details: notCovered.flatMap(({ location, reason, isChosen }) => (isChosen ? [] : `${location} ${reason}`)),
      hint: "check the locations, and --workspace, --exclude, --local and the manifest's exclude",
    });
  }
  const { hasLeftOut } = scope.exclusions;
  // A pattern may be meant for another team's states.
  if (scope.exclusions.unmatched().length > 0) await unclaimed();
  const found = entries.filter((entry): entry is StateRef => !isFailure(entry));
  const { refs, gaps } =
    onlyKeys.length > 0 ? await selectByKey(found, onlyKeys, selection) : { refs: found, gaps: [] };
  const isInShard = (name: string): boolean => part.has(name);
  const inShard = refs.filter((ref) => part.hasFile(ref));
  const isApart = ({ deleted }: StateRef): boolean => Boolean(deleted) && !selection.deleted;
  const discovery: Discovery = {
    locations: [...labels, ...versions.map(({ label }) => label)],
    selection: { exclude, shard, onlyKeys },
    refs: inShard.filter((ref) => !isApart(ref)),
    remains: inShard.filter(isApart),
    containers: [...wanted.values()].filter(({ label }) => isInShard(label)),
    checkouts: [...scope.folders, ...scope.found.repositories, ...scope.named.map((path) => dirname(path))],
    // Every shard reports these, since what could not be listed may belong to any of them.
    failures: entries.filter(isFailure),
    notCovered: [...notCovered, ...gaps],
    unmatched: scope.exclusions.unmatched(),
    deployments: scope.deployments,
    ownership: scope.ownership,
    folders: scope.folders,
    backups: scope.found.backups.filter((path) => isInShard(site.files.label(path))),
    stateless,
    async unclaimed() {
      const found = await unclaimed();
      const own = async (all: readonly StateRef[]): Promise<StateRef[]> => {
        const mine = all.filter(({ group }) => isInShard(group));
        const claimed = await foundElsewhere(mine.map(({ label }) => label));
        return mine.filter(({ label }) => !claimed.has(label));
      };
      return { ...found, refs: await own(found.refs), containers: await own(found.containers) };
    },
    async strangers() {
      const found = await lookAround({ signal: selection.signal, all: true });
      return { refs: await withoutWorkspaces(found.refs, scope), gaps: found.gaps };
    },
    listed: refs,
    elsewhere: [...elsewhere, ...scope.postponed],
    withEveryUnit,
    everyShard: async () =>
      elsewhere.length > 0 || isPartial
        ? (await discover(inventory, named, { ...selection, shard: undefined })).refs
        : refs,
    filtered: Boolean(
      workspace ||
        site.localOnly ||
        hasLeftOut ||
        source.patterns.length + onlyKeys.length > 0 ||
        (shard && shard.count > 1),
    ),
    isWanted: (path) => !scope.exclusions.hasFile(path),
    isInShard,
  };
  return discovery;
}

/** Leaves out the states that lie where some deployment of the checkout keeps its workspaces. It lists no backend. */
async function withoutWorkspaces(refs: readonly StateRef[], { ownership }: Scope): Promise<StateRef[]> {
  const addresses: Address[] = [];
  for (const deployment of refs.length > 0 ? await ownership.everyDeployment() : []) {
    const address = await addressOf(deployment);
    if (address) addresses.push(address);
  }
  return refs.filter(({ label }) => !addresses.some(mayNameAny([label])));
}

/** Whether it may be no root module at all, and only what some Terragrunt unit deploys. */
function mayBeSource({ inputs, folder }: Deployment): boolean {
  return !inputs.declared && folder.mentions() !== undefined && !hasRun(folder.path);
}

/** A discovery of references that were each located alone, with no search. */
export async function discoveryOf({ deployments }: Inventory, refs: readonly StateRef[]): Promise<Discovery> {
  const discovery: Discovery = {
    ...{ locations: refs.map(({ label }) => label), selection: {}, refs, listed: refs, everyShard: async () => refs },
    ...{ containers: [], checkouts: [], failures: [], notCovered: [], unmatched: [], deployments: [] },
    ...{ elsewhere: [], folders: [], backups: [], stateless: [], unclaimed: async () => NONE_UNCLAIMED },
    strangers: async () => NONE_UNCLAIMED,
    ownership: await Ownership.of(deployments, { folders: [], inUse: [], holdingStates: [] }),
    filtered: true,
    isWanted: () => true,
    isInShard: () => true,
    withEveryUnit: async () => discovery,
  };
  return discovery;
}

async function holdAnything(containers: Iterable<Container>, call: ListCall): Promise<boolean> {
  for (const container of containers) for await (const _ of contentsOf(container, call)) return true;
  return false;
}

async function localEntries(inventory: Inventory, scope: Scope, alone: boolean, call: ListCall): Promise<Entry[]> {
  const { found, ownership, folders, exclusions } = scope;
  const deployments = new Set(scope.deployments);
  // A local backend may keep its states outside the folders, or under a name that says nothing.
  const claimed = [...ownership.claims.values()]
    .flat()
    .filter(({ claim, path }) => deployments.has(claim.deployment) || folders.some((folder) => isInside(folder, path)));
  const paths = [...found.files, ...claimed.map(({ path }) => path)].filter((path) => !exclusions.hasFile(path));
  // A root module that is left out takes its states with it, wherever they lie.
  const isWanted = (entry: Entry): boolean =>
    isFailure(entry) || !exclusions.hasFolder(entry.claim.deployment.folder.path);
  return [
    ...(await localRefs(inventory, ownership, paths, alone, call)).filter(isWanted),
    ...Array.from(found.unreadable, ([path, error]) => ({ label: inventory.site.files.label(path), error })),
  ];
}

/** A mistyped `--workspace` would leave every state out, and pass on the strength of a few plans and copies. */
async function checkSelector(wanted: string | undefined, entries: readonly Entry[], call: ListCall): Promise<void> {
  if (!wanted || entries.some((entry) => isFailure(entry) || entry.claim.workspace === wanted)) return;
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
