import { TofucryptError } from "../../core/errors.ts";
import { memo } from "../../core/memo.ts";
import { factsOf, isInside } from "../../core/paths.ts";
import type { ListCall, Surroundings } from "../../core/store.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { NotObserved } from "../../deployments/observing/observe.ts";
import { isStateName } from "../../stores/local/names.ts";
import type { Inventory } from "../inventory.ts";
import { ownerOfListed } from "../owning/rivals.ts";
import { forEachInParallel } from "../parallel.ts";
import { gapFor, type NotCovered, type StateRef, storedRef } from "../reference.ts";
import { ADDRESS } from "./coverage.ts";
import { roleOfObject } from "./remote-states.ts";
import type { Scope } from "./scope.ts";

// A checkout names only some of the states in the places that it uses. The rest are those of other environments, of
// deleted modules and of other teams.

const MAX_OBJECTS = 10_000;

export interface Unclaimed {
  /** Each has the claim of a deployment that uses the same place, but only as a source of keys to try. */
  readonly refs: readonly StateRef[];
  /** The objects that may hold a state, such as archives. */
  readonly containers: readonly StateRef[];
  readonly gaps: readonly NotCovered[];
  /** The labels of the places that were listed. */
  readonly places: readonly string[];
}

type SearchCall = ListCall & { readonly all?: boolean };

export const NONE_UNCLAIMED: Unclaimed = { refs: [], containers: [], gaps: [], places: [] };

/**
 * `known` has the labels of all that the run's own backends and locations gave. With `all`, it also gives the states
 * that are excluded, and looks around in a run on a part of the checkout.
 */
export async function findUnclaimed(
  inventory: Inventory,
  scope: Scope,
  known: ReadonlySet<string>,
  call: SearchCall,
): Promise<Unclaimed> {
  const [refs, containers, gaps, places]: [StateRef[], StateRef[], NotCovered[], string[]] = [[], [], [], []];
  for (const [label, users] of await placesOf(inventory, scope, call)) {
    const listing = { ...call, onGap: (gap: NotCovered) => gaps.push(gap) };
    let [objects, problem]: [StateRef[] | undefined, unknown] = [undefined, undefined];
    // One deployment's role may list what another's may not.
    for (const [deployment, place] of new Map(users.map((user) => [user[0].runtime, user])).values()) {
      const list = (deleted: boolean | undefined): Promise<StateRef[]> =>
        othersIn(place, deployment, scope, known, { ...listing, deleted });
      try {
        // A role that may not list old versions is told so for the states of its own.
        objects = await list(call.deleted).catch((error) => (call.deleted ? list(false) : Promise.reject(error)));
        break;
      } catch (error) {
        if (!(error instanceof TofucryptError)) throw error;
        problem ??= error;
      }
    }
    if (!objects) gaps.push(gapFor(label, "may hold other states, and could not be listed", problem));
    else places.push(label);
    const judge = async (ref: StateRef): Promise<void> => {
      try {
        const role = await roleOfObject(ref, call);
        if (role) (role === "state" ? refs : containers).push(ref);
      } catch (error) {
        gaps.push(gapFor(ref.label, "may be a state, and could not be read", error));
      }
    };
    await forEachInParallel(objects ?? [], { ...call, concurrency: 16 }, judge);
  }
  return { refs, containers, gaps, places };
}

type User = readonly [Deployment, Surroundings];

/** By label. A run on a part of the checkout looks around only where an address may be one of several. */
async function placesOf(
  { site, deployments, top }: Inventory,
  scope: Scope,
  { all }: SearchCall,
): Promise<Map<string, User[]>> {
  const places = new Map<string, User[]>();
  const whole = deployments.manifest?.folder ?? top;
  const isInScope = (path: string): boolean => scope.folders.some((folder) => isInside(folder, path));
  // A module that units deploy may lie anywhere.
  const isLeftOut = ({ folder }: Deployment): boolean =>
    !isInScope(folder.path) && !scope.sources.has(folder.path) && !scope.exclusions.hasFolder(folder.path);
  const hasAll = async (): Promise<boolean> =>
    scope.folders.length > 0 &&
    scope.folders.every((folder) => isInside(whole, folder)) &&
    !(await scope.ownership.everyDeployment()).some(isLeftOut);
  const isWhole =
    (isInScope(whole) || (await hasAll())) &&
    deployments.patterns.length === 0 &&
    !deployments.inputs.workspace &&
    // The states of a unit that was left out would pass for unclaimed.
    !(site.noTerragrunt && scope.deployments.some(({ inputs }) => inputs.declared?.failure instanceof NotObserved));
  for (const deployment of scope.deployments) {
    const { backend, inputs } = deployment;
    try {
      const isLocal = (await backend.type()) === "local";
      if (inputs.declared?.failure || (site.localOnly && !isLocal)) continue;
      // The walk has the files of the checkout.
      if (isLocal && [top, ...scope.folders].some(isAround(await backend.layout()))) continue;
      const { chosenBy } = await backend.arguments();
      const isOneOfMany = !inputs.declared && ADDRESS.some((name) => chosenBy.has(name));
      const { surroundings } = all || isWhole || isOneOfMany ? await backend.store() : { surroundings: undefined };
      if (surroundings) memo(places, surroundings.label, () => []).push([deployment, surroundings]);
    } catch (error) {
      // A backend that cannot be worked out is a failure of the run already.
      if (!(error instanceof TofucryptError)) throw error;
    }
  }
  return places;
}

function isAround({ state }: { readonly state: string }): (folder: string) => boolean {
  return (folder) => isInside(folder, state);
}

async function othersIn(
  place: Surroundings,
  deployment: Deployment,
  { ownership, exclusions, sources }: Scope,
  known: ReadonlySet<string>,
  call: SearchCall,
): Promise<StateRef[]> {
  const refs: StateRef[] = [];
  for await (const { store, ...listed } of place.list(call)) {
    const { name, workspace, size, deleted } = listed;
    const label = store.label(name);
    if (known.has(label)) continue;
    const isExcluded = store.onDisk ? exclusions.hasFile(name) : exclusions.hasLabel(label);
    if (isExcluded && !(call.all && isStateName(name))) continue;
    if (store.onDisk && ownership.claims.has(factsOf(name)?.identity ?? "")) continue;
    const owner = store.onDisk ? undefined : await ownerOfListed(ownership, store, listed);
    // No run reaches the state that a module names, if only units deploy that module.
    if (owner && !sources.has(owner.deployment.folder.path)) continue;
    if (refs.length === MAX_OBJECTS) {
      const reason = `has more than ${MAX_OBJECTS} other objects, and the rest were not examined`;
      call.onGap?.({
        location: place.label,
        reason,
        hint: "leave out the prefixes that hold no state, with `exclude`",
      });
      break;
    }
    refs.push(storedRef({ store, name }, { deployment, workspace, basis: "unclaimed" }, { size, deleted }));
  }
  return refs;
}
