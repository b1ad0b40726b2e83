import { memo, once } from "../../core/memo.ts";
import type { ListCall, Store } from "../../core/store.ts";
import { atMost } from "../../core/turns.ts";
import { isUrl } from "../../core/url.ts";
import type { Inventory } from "../inventory.ts";
import { ownerOfListed, settle } from "../owning/rivals.ts";
import { surveyOwners } from "../owning/survey.ts";
import { expectManyListeners } from "../parallel.ts";
import { backendRef, type Failure, isFailure, type Slot, type StateRef } from "../reference.ts";
import type { Container } from "../unpacking/containers.ts";
import { backendRefs, storeRefs, urlRefs } from "./remote-states.ts";
import type { Scope } from "./scope.ts";

// The states in the run's backends and at its URLs.

const BACKENDS_AT_ONCE = 32;

type Entry = StateRef | Failure;

export async function remoteEntries(
  inventory: Inventory,
  scope: Scope,
  given: readonly (string | Store)[],
  call: ListCall,
  containers: Container[],
): Promise<Entry[]> {
  const inTurn = atMost(BACKENDS_AT_ONCE);
  const together = { ...call, round: {} };
  expectManyListeners(call.signal);
  const listed = await Promise.all(
    scope.deployments.map((deployment) => inTurn(() => backendRefs(inventory, scope.ownership, deployment, together))),
  );
  for (const location of given) {
    if (typeof location !== "string")
      listed.push(await storeRefs(inventory, location, await inventory.deployments.working(), call));
    else if (isUrl(location)) listed.push(await urlRefs(inventory, location, call, containers));
  }
  return call.leftovers ? attributed(inventory, scope, listed.flat()) : listed.flat();
}

/** For a run that only reads: each state below a URL is its own root module's, wherever in the checkout that is. */
async function attributed(inventory: Inventory, scope: Scope, entries: readonly Entry[]): Promise<Entry[]> {
  const owners = once(async () => (scope.ownership.isEmpty ? surveyOwners(inventory, []) : scope.ownership));
  const isOutside = (entry: Entry): entry is StateRef & { slot: Slot } =>
    !isFailure(entry) && entry.claim.basis === "url" && !entry.claim.alone && !entry.claim.deployment.hasOtherKeys;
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
