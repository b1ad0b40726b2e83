import { memo, once } from "../../core/memo.ts";
import type { ListCall, Store } from "../../core/store.ts";
import { atMost } from "../../core/turns.ts";
import { isUrl } from "../../core/url.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import type { Inventory } from "../inventory.ts";
import { ownerOfListed, settle } from "../owning/rivals.ts";
import { surveyOwners } from "../owning/survey.ts";
import { expectManyListeners } from "../parallel.ts";
import { backendRef, type Failure, isFailure, type Slot, type StateRef } from "../reference.ts";
import type { Container } from "../unpacking/containers.ts";
import { backendRefs, type Round, storeRefs, urlRefs } from "./remote-states.ts";
import type { Scope } from "./scope.ts";
import type { Shard } from "./shard.ts";

// The states in the run's backends and at its URLs.

const BACKENDS_AT_ONCE = 32;

type Entry = StateRef | Failure;

export interface RemoteEntries {
  readonly listed: readonly Entry[];
  /** The deployments of other shards, whose states are not among these. */
  readonly elsewhere: readonly Deployment[];
  /** Those of the labels that are states of such a deployment. */
  foundElsewhere(labels: readonly string[]): Promise<Set<string>>;
}

export async function remoteEntries(
  inventory: Inventory,
  scope: Scope,
  shard: Shard,
  given: readonly (string | Store)[],
  call: ListCall,
  containers: Container[],
): Promise<RemoteEntries> {
  const inTurn = atMost(BACKENDS_AT_ONCE);
  const round: Round = { ...call, round: {}, listings: new Map() };
  const byDeployment = new Map<Deployment, readonly Entry[]>();
  const entriesOf = (deployment: Deployment): Promise<Entry[]> =>
    inTurn(() => backendRefs(inventory, scope.ownership, deployment, round));
  async function list(deployments: readonly Deployment[], isWanted = (_: Entry) => true): Promise<void> {
    await Promise.all(
      deployments.map(async (each) => byDeployment.set(each, (await entriesOf(each)).filter(isWanted))),
    );
  }
  expectManyListeners(call.signal);
  await list(scope.deployments.filter((each) => !shard.leavesOut(each)));
  const atLocations: Entry[][] = [];
  for (const location of given) {
    if (typeof location !== "string")
      atLocations.push(await storeRefs(inventory, location, await inventory.deployments.working(), call));
    else if (isUrl(location)) atLocations.push(await urlRefs(inventory, location, call, containers));
  }

  let elsewhere = scope.deployments.filter((each) => !byDeployment.has(each));
  const own = new Set([...byDeployment.values(), ...atLocations].flat().map(({ label }) => label));
  if (
    elsewhere.length > 0 &&
    maySelectNothing(
      inventory,
      scope,
      own,
      elsewhere.flatMap((each) => shard.addressOf(each) ?? []),
    )
  ) {
    await list(elsewhere);
    elsewhere = [];
  }
  // Where two deployments claim one state, every shard must see both claims.
  await list(shard.mayName(elsewhere, own), (entry) => own.has(entry.label) || "deployment" in entry);

  const listed = [...scope.deployments.flatMap((each) => byDeployment.get(each) ?? []), ...atLocations.flat()];
  return {
    listed: call.leftovers ? await withTheirOwners(inventory, scope, listed) : listed,
    elsewhere,
    async foundElsewhere(labels) {
      const entries = await Promise.all(shard.mayName(elsewhere, labels).map(entriesOf));
      return new Set(entries.flat().map(({ label }) => label));
    },
  };
}

/** Whether a location or a flag may be mistyped, which only the states of all shards together would show. */
function maySelectNothing(
  { deployments }: Inventory,
  { exclusions }: Scope,
  own: ReadonlySet<string>,
  addresses: readonly string[],
): boolean {
  // This records which patterns match something.
  for (const label of [...own, ...addresses]) exclusions.hasLabel(label, true);
  return own.size === 0 || deployments.inputs.workspace !== undefined || exclusions.unmatched().length > 0;
}

/** For a run that only reads: each state below a URL is its own root module's, wherever in the checkout that is. */
async function withTheirOwners(inventory: Inventory, scope: Scope, entries: readonly Entry[]): Promise<Entry[]> {
  const owners = once(async () => (scope.ownership.isEmpty ? surveyOwners(inventory, []) : scope.ownership));
  const isOutside = (entry: Entry): entry is StateRef & { slot: Slot } =>
    !isFailure(entry) && entry.claim.basis === "url" && !entry.claim.alone && !entry.claim.deployment.keysOverridden;
  const claimed = new Set(entries.flatMap((entry) => (isOutside(entry) ? [] : entry.label)));
  const all: Entry[] = [];
  for (const entry of entries) {
    if (!isOutside(entry)) all.push(entry);
    else if (!claimed.has(entry.label)) {
      const { slot, claim, size } = entry;
      const owner = await ownerOfListed(await owners(), slot.store, { ...slot, workspace: claim.workspace });
      const unclaimed = { ...claim, basis: "unclaimed" } as const;
      if (owner && !scope.sources.has(owner.deployment.folder.path))
        all.push(backendRef(slot.store, { name: slot.name, workspace: owner.workspace, size }, owner.deployment));
      else all.push(scope.folders.length > 0 ? { ...entry, claim: unclaimed } : entry);
    }
  }
  return all;
}

/** A state that several locations or deployments lead to counts once. */
export async function eachOnce(
  inventory: Inventory,
  scope: Scope,
  listed: readonly Entry[],
  call: ListCall,
): Promise<Entry[]> {
  const byLabel = new Map<string, Entry[]>();
  for (const entry of listed)
    if (!scope.exclusions.hasLabel(entry.label, !isFailure(entry) && entry.claim.live))
      memo(byLabel, entry.label, () => []).push(entry);
  const entries: Entry[] = [];
  for (const [label, twins] of byLabel) {
    const refs = new Map(
      twins.flatMap((entry) => (isFailure(entry) ? [] : [[entry.claim.deployment, entry] as const])),
    );
    if (refs.size === 0) entries.push(twins[0] as Entry);
    else entries.push(await settle(inventory, [...refs.values()], call).catch((error: unknown) => ({ label, error })));
  }
  return entries;
}
