import { about, TofucryptError } from "../../core/errors.ts";
import { forAll } from "../../core/for-all.ts";
import type { Runtime } from "../../core/runtime.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { NotObserved } from "../../deployments/observing/observe.ts";
import type { Discovery } from "../../inventory/finding/discover.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { findReaders, nameOfReader, type Reader, type Readers, recordsOf } from "../../inventory/owning/readers.ts";
import { type BatchOptions, inParallel } from "../../inventory/parallel.ts";
import { storedAs } from "../../inventory/read.ts";
import { backendRef, type StateRef } from "../../inventory/reference.ts";
import { type Found, open } from "../../preflight/contents.ts";
import { filesOf } from "./draft.ts";
import type { Home } from "./home.ts";
import { Homes, staysOnTerraform } from "./homes.ts";

/** The fleet before a step: its blocks, its states in use, and who reads them. */
export interface Survey {
  readonly inventory: Inventory;
  readonly discovery: Discovery;
  readonly homes: Homes;
  /** The runtime of its first deployment. */
  readonly runtime: Runtime;
  /** The homes of the run's own deployments. */
  readonly owners: readonly Home[];
  /** With what was found there. A deployment that has no state has the one that it would write. */
  readonly states: ReadonlyMap<StateRef, Found | undefined>;
  readonly links: readonly Link[];
  /** The data sources that could not be evaluated. */
  readonly unchecked: Readers["unchecked"];
}

/** A `terraform_remote_state` data source, with the home of its block and of the state that it reads. */
export interface Link {
  readonly reader: Reader;
  /** Undefined for a reader that stays on Terraform. */
  readonly home: Home | undefined;
  /** Undefined for a state outside the run. */
  readonly owner: { readonly home: Home; readonly ref: StateRef } | undefined;
}

/** It opens each state once, since a state also records the readers that its code does not show. */
export async function survey(inventory: Inventory, discovery: Discovery, call: BatchOptions): Promise<Survey> {
  const [failure] = discovery.failures;
  if (failure) throw about(failure.label, failure.error);
  const inRun = editedIn(discovery);
  const { runtime } = inRun[0] ?? {};
  if (!runtime)
    throw new TofucryptError("io", "no root module was found", {
      hint: "name a folder that has one, or has one below it",
    });
  const homes = new Homes(inventory, discovery, inRun);
  const homeOf = new Map<Deployment, Home>();
  // Files are read side by side, and homes are then made in order.
  await forAll(inRun, ({ root, folder }) => Promise.all([root.encryptionBodies(), filesOf(folder)]));
  for (const each of inRun) homeOf.set(each, await homes.of(each));

  const refs = await statesInUse(discovery, inRun);
  const states = new Map<StateRef, Found | undefined>(refs.map((ref) => [ref, undefined]));
  const look = async (ref: StateRef): Promise<unknown> => {
    try {
      states.set(ref, (await open(ref.claim, storedAs(await ref.read(call)), call))?.found);
      return undefined;
    } catch (error) {
      return about(ref.label, error);
    }
  };
  for await (const error of inParallel(refs, call, look)) if (error) throw error;
  call.signal?.throwIfAborted();

  const records = recordsOf(states);
  let readers = await findReaders(inventory, { ...discovery, refs }, records);
  const known = new Set(discovery.deployments.map(({ id }) => id));
  const others = new Set(
    [...readers.of.values()].flat().flatMap(({ deployment }) => (known.has(deployment.id) ? [] : deployment.id)),
  );
  const deployments = new Map(discovery.deployments.map((each) => [each.id, each]));
  if (others.size > 0) {
    // A reader outside the run is edited too, so all that it reads counts.
    for (const outline of await discovery.ownership.everyDeployment()) {
      const candidate =
        others.has(outline.id) &&
        inventory.deployments.at(outline.folder.path).find(({ name }) => name === outline.name);
      if (candidate) deployments.set(outline.id, await candidate.open());
    }
    readers = await findReaders(inventory, { ...discovery, refs, deployments: [...deployments.values()] }, records);
  }
  const links: Link[] = [];
  for (const [ref, some] of [...readers.of, [undefined, readers.outward] as const]) {
    const owner = ref && { ref, home: homeOf.get(ref.claim.deployment) as Home };
    for (const reader of some) {
      const deployment = deployments.get(reader.deployment.id) ?? reader.deployment;
      const failure = deployment.inputs.declared?.failure;
      if (failure && !ref) continue;
      if (failure) throw about(`${nameOfReader(reader)} reads ${ref?.label}`, failure);
      links.push({ reader, owner, home: staysOnTerraform(deployment) ? undefined : await homes.of(deployment) });
    }
  }
  const unchecked = [...readers.unchecked, ...readers.uncheckedElsewhere];
  return { inventory, discovery, homes, runtime, owners: [...new Set(homeOf.values())], states, links, unchecked };
}

/** The deployments whose keys a step changes. */
export function editedIn({ deployments }: Discovery): Deployment[] {
  return deployments
    .filter(
      (each) =>
        (each.inputs.declared || each.folder.mentions()) &&
        !staysOnTerraform(each) &&
        !(each.inputs.declared?.failure instanceof NotObserved),
    )
    .sort((a, b) => (a.name < b.name ? -1 : 1));
}

export async function statesInUse({ refs }: Discovery, deployments: readonly Deployment[]): Promise<StateRef[]> {
  const wanted = new Set(deployments);
  const live = refs.filter(({ claim }) => claim.live && wanted.has(claim.deployment));
  for (const { claim } of live) wanted.delete(claim.deployment);
  return [...live, ...(await Promise.all(Array.from(wanted, (each) => stateOf(each))))];
}

/** The state of a workspace, whether or not it exists. It contacts nothing. */
export async function stateOf(deployment: Deployment, given?: string): Promise<StateRef> {
  const [store, workspace] = [await deployment.backend.store(), given ?? (await deployment.workspace())];
  return backendRef(store, { name: store.stateOf(workspace), workspace }, deployment);
}
