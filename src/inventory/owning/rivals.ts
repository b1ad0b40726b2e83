import { isDeepStrictEqual } from "node:util";
import { hasCode, refusal, TofucryptError } from "../../core/errors.ts";
import { decodeJson, isRecord } from "../../core/json.ts";
import { memo } from "../../core/memo.ts";
import type { Call } from "../../core/plugins.ts";
import type { Listed, Store } from "../../core/store.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { isSameKey, tryRecipe } from "../../deployments/key-recipe.ts";
import { plannedBackend } from "../../format/plan-file.ts";
import { isEmpty, isEnvelope, recognise } from "../../format/recognise.ts";
import { archiveOf } from "../../stores/archive.ts";
import type { Inventory } from "../inventory.ts";
import { decrypt } from "../read.ts";
import type { Claim, StateRef } from "../reference.ts";
import type { Ownership } from "./ownership.ts";

// One file that several deployments claim.

/** A state with nothing in it is far shorter. */
const VACANT_BYTES = 4096;

/** Chooses among several references to one file. The chosen one may be of a deployment that the run leaves out. */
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
  if (basis === "backend" || !inOneFolder) {
    const stored = await first.read(call);
    if (stored && !isVacant(stored)) throw twoClaim(deployment, rival);
    return { ...first, claim: { ...first.claim, doubt: { kind: "shared", deployment: rival } } };
  }
  // A copy or a plan in a folder with several deployments is of whichever one opens it, or else that it names.
  const opener = site.withoutOpening ? undefined : await firstThatOpens(selected, call);
  if (opener || (alone && selected.length === 1)) return opener ?? first;
  const [owner, other] = await confirmedByContent(refs, call);
  if (owner && !other) return owner;
  const leftOut = others.find((ref) => !selected.includes(ref));
  const doubt = { kind: "rivals", deployments: refs.map(({ claim }) => claim.deployment) } as const;
  return (!alone && leftOut) || { ...first, claim: { ...first.claim, doubt } };
}

/** Another deployment whose backend names this state too, and that has another key. */
export async function rivalFor(
  { claim, slot }: StateRef,
  owners: () => Promise<Ownership>,
): Promise<Deployment | undefined> {
  const { deployment, workspace, basis, doubt } = claim;
  if (doubt?.kind === "shared") return doubt.deployment;
  // Discovery has compared all the claims on a local file, but on a remote one only those of the run.
  if (basis !== "backend" || !slot || slot.store.onDisk) return undefined;
  const label = slot.store.label(archiveOf(slot.name) ?? slot.name);
  const claimants = (await remoteStatesIn(await owners(), workspace ?? "default")).get(label) ?? [];
  const others = claimants.filter((other) => !other.isSameAs(deployment));
  return others.length > 0 ? firstWithOtherKey(deployment, others, workspace) : undefined;
}

/** Several deployments name it, and it holds nothing. That is no conflict: no key is right for it, and it needs none. */
export async function isContestedAndVacant(
  ref: StateRef,
  stored: Uint8Array,
  owners: () => Promise<Ownership>,
): Promise<boolean> {
  return isVacant(stored) && (await rivalFor(ref, owners)) !== undefined;
}

/** Whether these bytes are no state, or a plaintext one with no resource and no output. Nobody's key matters to it. */
export function isVacant(stored: Uint8Array): boolean {
  const state = stored.length < VACANT_BYTES ? decodeJson(stored) : undefined;
  const hasNone = (part: unknown): boolean => Object.keys(part ?? {}).length === 0;
  return isEmpty(stored) || (isRecord(state) && state.version === 4 && [state.resources, state.outputs].every(hasNone));
}

export function twoClaim(first: Deployment, second: Deployment): TofucryptError {
  const what = first.inputs.declared || second.inputs.declared ? "deployments" : "root modules";
  return refusal(
    `two ${what} claim it, ${first.name} and ${second.name}, and their keys are not the same`,
    "give them separate states, or the same key",
  );
}

/** The first of `others` that is not sure to have the same key for states. */
async function firstWithOtherKey(
  deployment: Deployment,
  others: readonly Deployment[],
  workspace: string | undefined,
): Promise<Deployment | undefined> {
  const own = await tryRecipe(deployment, workspace, "state");
  for (const other of others) {
    const theirs = await tryRecipe(other, workspace, "state");
    if (!own || !theirs || own instanceof TofucryptError || theirs instanceof TofucryptError) return other;
    if (!isSameKey(own, deployment, theirs, other)) return other;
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

/**
 * The claims that a plaintext file confirms: a plan by its backend, and a state by its lineage. None if any claim
 * cannot be checked.
 */
async function confirmedByContent(refs: readonly StateRef[], call: Call): Promise<StateRef[]> {
  try {
    const stored = await refs[0]?.read(call);
    const file = stored && recognise(stored);
    if (!file || file.kind === "envelope") return [];
    const planned = file.kind === "plan" ? await plannedBackend(file.bytes) : undefined;
    const fits = async ({ deployment, workspace }: Claim): Promise<boolean> => {
      deployment.checkKnown();
      if (!planned) {
        const lineage = await lineageIn(deployment, workspace ?? (await deployment.workspace()), call);
        return Boolean(lineage) && lineage === file.lineage;
      }
      const [type, { values }] = [await deployment.backend.type(), await deployment.backend.arguments()];
      return (
        type === planned.type &&
        deployment.covers(planned.workspace) &&
        isDeepStrictEqual(textsIn(values), textsIn(planned.config))
      );
    };
    const fitting: StateRef[] = [];
    for (const ref of refs) if (await fits(ref.claim)) fitting.push(ref);
    return fitting;
  } catch (error) {
    if (error instanceof TofucryptError) return [];
    throw error;
  }
}

/** The arguments that say where a state is are all text. */
function textsIn(values: object): Map<string, unknown> {
  return new Map(Object.entries(values).filter(([, value]) => typeof value === "string" && value !== ""));
}

const lineages = new WeakMap<Deployment, Map<string, Promise<string | undefined>>>();

/** The lineage of the deployment's state in use. It needs no key, since an envelope has it in the clear. */
function lineageIn(deployment: Deployment, workspace: string, call: Call): Promise<string | undefined> {
  return memo(
    memo(lineages, deployment, () => new Map()),
    workspace,
    async () => {
      if (deployment.site.localOnly && (await deployment.backend.type()) !== "local") return undefined;
      const store = await deployment.backend.store();
      const stored = await store.read(store.stateOf(workspace), call);
      return stored && !isEmpty(stored) ? recognise(stored).lineage : undefined;
    },
  );
}

/** A deployment in the checkout whose backend names this object, or the state of which it is an archive copy. */
export async function ownerOfListed(
  ownership: Ownership,
  store: Pick<Store, "label">,
  { name, workspace: guessed = "default" }: Listed,
): Promise<{ deployment: Deployment; workspace: string } | undefined> {
  for (const workspace of new Set([guessed, "default"])) {
    // The run's --backend-config is not meant for the modules outside it.
    for (const flags of ["with", "without"] as const) {
      const [deployment] =
        (await remoteStatesIn(ownership, workspace, flags)).get(store.label(archiveOf(name) ?? name)) ?? [];
      if (deployment) return { deployment, workspace };
    }
  }
  return undefined;
}

const remoteStates = new WeakMap<Ownership, Map<string, Promise<Map<string, Deployment[]>>>>();

/** The deployments with a remote backend, by the label of their state in one workspace. It contacts nothing. */
function remoteStatesIn(
  ownership: Ownership,
  workspace: string,
  flags: "with" | "without" = "with",
): Promise<Map<string, Deployment[]>> {
  const byWorkspace = memo(remoteStates, ownership, () => new Map<string, Promise<Map<string, Deployment[]>>>());
  return memo(byWorkspace, `${flags} ${workspace}`, async () => {
    const labels = new Map<string, Deployment[]>();
    for (const given of await ownership.everyDeployment()) {
      if (!given.covers(workspace) || (flags === "without" && given.inputs.backendFlags.length === 0)) continue;
      const deployment = flags === "with" ? given : given.with({ backendFlags: [] });
      const { wrapper, failure } = deployment.inputs.declared ?? {};
      if ((wrapper && failure) || !(await ownership.deployments.has(deployment, workspace))) continue;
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
  });
}
