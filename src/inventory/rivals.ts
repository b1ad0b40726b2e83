import { hasCode, refusal, TofucryptError } from "../core/errors.ts";
import { memo } from "../core/memo.ts";
import type { Call } from "../core/plugins.ts";
import type { Listed } from "../core/store.ts";
import type { Deployment } from "../deployments/deployment.ts";
import { tryRecipe } from "../deployments/key-recipe.ts";
import { isEnvelope, recognise } from "../format/recognise.ts";
import { archiveOf } from "../stores/archive.ts";
import type { Inventory } from "./inventory.ts";
import { decrypt } from "./read.ts";
import { type Slot, type StateRef, storedRef } from "./reference.ts";

// One file that several deployments claim.

/** The reference that counts, of several to one file. It may be of a deployment that the run leaves out. */
export async function settle(
  { deployments, site }: Inventory,
  refs: readonly StateRef[],
  call: Call,
): Promise<StateRef> {
  const selected = refs.filter(({ claim }) => deployments.isSelected(claim.deployment));
  const [first = refs[0] as StateRef] = selected;
  const others = refs.filter((ref) => ref !== first);
  if (others.length === 0 || selected.length === 0) return first;
  const { deployment, workspace, basis, alone } = first.claim;
  const inOneFolder = others.every(({ claim }) => claim.deployment.folder.path === deployment.folder.path);
  if (site.noKeys && inOneFolder) return first;

  const rival = await firstWithOtherKey(
    deployment,
    others.map(({ claim }) => claim.deployment),
    workspace,
  );
  if (!rival) return first;
  if (basis === "backend" || !inOneFolder) throw twoClaim(deployment, rival);
  // A copy or a plan in a folder with several deployments is of whichever one opens it.
  const opener = site.withoutOpening ? undefined : await firstThatOpens(selected, call);
  if (opener || (alone && selected.length === 1)) return opener ?? first;
  const leftOut = others.find((ref) => !selected.includes(ref));
  const doubt = { kind: "rivals", deployments: refs.map(({ claim }) => claim.deployment) } as const;
  return (!alone && leftOut) || { ...first, claim: { ...first.claim, doubt } };
}

/** A state that a deployment's own backend names, or an archive copy of one. */
export function backendRef(
  inventory: Inventory,
  store: Slot["store"],
  listed: Listed,
  deployment: Deployment,
): StateRef {
  const { name, workspace, size, deleted } = listed;
  async function rival(): Promise<Deployment | undefined> {
    const claimants = await inventory.claimantsOf(store.label(archiveOf(name) ?? name), workspace ?? "default");
    const others = claimants.filter(
      (other) => other.name !== deployment.name || other.folder.path !== deployment.folder.path,
    );
    return others.length > 0 ? firstWithOtherKey(deployment, others, workspace) : undefined;
  }
  const claim = {
    deployment,
    workspace,
    basis: "backend",
    live: !archiveOf(name),
    ...(!store.onDisk && { rival }),
  } as const;
  return storedRef({ store, name }, claim, { size, deleted });
}

export function twoClaim(first: Deployment, second: Deployment): TofucryptError {
  const what = first.inputs.declared || second.inputs.declared ? "deployments" : "root modules";
  return refusal(
    `two ${what} claim it, ${first.name} and ${second.name}, and their keys are not the same`,
    "give them separate states, or the same key",
  );
}

/** The first of `others` that is not sure to have the same key for states. */
export async function firstWithOtherKey(
  deployment: Deployment,
  others: readonly Deployment[],
  workspace: string | undefined,
): Promise<Deployment | undefined> {
  const own = await tryRecipe(deployment, workspace, "state");
  for (const other of others) {
    const theirs = await tryRecipe(other, workspace, "state");
    if (!own || !theirs || own instanceof TofucryptError || theirs instanceof TofucryptError) return other;
    // The same arguments can mean another key in another account, or to another folder's program.
    const samePlace =
      other.runtime === deployment.runtime && (!own.runsPrograms || other.folder.path === deployment.folder.path);
    if (!own.equals(theirs) || !(own.isSelfContained || samePlace)) return other;
  }
  return undefined;
}

async function firstThatOpens(refs: readonly StateRef[], call: Call): Promise<StateRef | undefined> {
  const stored = await refs[0]?.read(call);
  if (!stored || !isEnvelope(stored)) return undefined;
  const opening: StateRef[] = [];
  for (const ref of refs) {
    try {
      if (!(await decrypt(ref.claim, recognise(stored), call)).usedFallback) return ref;
      opening.push(ref);
    } catch (error) {
      if (!hasCode(error, "wrong-key", "config", "missing-variable", "service", "refused", "malformed")) throw error;
    }
  }
  // An old key that several deployments share does not tell them apart.
  return opening.length === 1 ? opening[0] : undefined;
}

/** Finds the deployments anywhere in the checkout whose remote backend names a given state. Each is evaluated once. */
export function remoteClaimants(
  all: () => Promise<readonly Deployment[]>,
): (label: string, workspace: string) => Promise<Deployment[]> {
  const byWorkspace = new Map<string, Promise<Map<string, Deployment[]>>>();
  async function labelsOf(workspace: string): Promise<Map<string, Deployment[]>> {
    const labels = new Map<string, Deployment[]>();
    for (const deployment of (await all()).filter((candidate) => candidate.covers(workspace))) {
      try {
        if ((await deployment.backend.type()) === "local") continue;
        const store = await deployment.backend.store();
        memo(labels, store.label(store.stateOf(workspace)), () => []).push(deployment);
      } catch (error) {
        // A backend that cannot be worked out is reported when its own states are wanted.
        if (!(error instanceof TofucryptError)) throw error;
      }
    }
    return labels;
  }
  return async (label, workspace) => (await memo(byWorkspace, workspace, () => labelsOf(workspace))).get(label) ?? [];
}
