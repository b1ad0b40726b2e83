import { DEFAULT_VALUE } from "../config/variables.ts";
import { type ErrorReport, errorReport } from "../core/error-report.ts";
import { TofucryptError } from "../core/errors.ts";
import { memo } from "../core/memo.ts";
import type { Call } from "../core/plugins.ts";
import { atMost } from "../core/turns.ts";
import { findingsFor } from "../deployments/acceptance.ts";
import type { Deployment } from "../deployments/deployment.ts";
import { type Ingredient, type KeyRecipe, recipeOf } from "../deployments/key-recipe.ts";
import { NotObserved } from "../deployments/observing/observe.ts";
import { inspect } from "../format/inspect.ts";
import { isEmpty } from "../format/recognise.ts";
import type { Discovery } from "../inventory/finding/discover.ts";
import type { Inventory } from "../inventory/inventory.ts";
import { findReaders } from "../inventory/owning/readers.ts";
import { type BatchOptions, inParallel } from "../inventory/parallel.ts";
import { storedBytes } from "../inventory/read.ts";
import { originalOf, type StateRef } from "../inventory/reference.ts";
import { noteHeldLocks } from "./held-locks.ts";
import { type Coverage, coverageReport, noteCoverage, noteGaps } from "./report.ts";
import { batchPlaceOf } from "./selection.ts";

/** Evaluating a deployment's keys may wait for a program, and takes memory until it is closed. */
const OPEN_AT_ONCE = 16;

export interface ListedDeployment {
  readonly type: "deployment";
  /** Its name, as `--deployment` takes it. For the source "url", the location of a state. */
  readonly deployment: string;
  /** Its root module's folder. */
  readonly root: string;
  readonly source: "folder" | "manifest" | "terragrunt" | "url";
  /** The type of its backend. */
  readonly backend: string | null;
  /** Its states, with their copies and its plans. */
  readonly states: readonly { readonly location: string; readonly workspace: string | null }[];
  /** False where a flag left its backend out, so that `states` may lack some. */
  readonly examined: boolean;
  /** Its `terraform_remote_state` data sources, each with the location of the state that it reads. */
  readonly reads: readonly { readonly address: string; readonly location: string }[];
  /** The key providers of its states' primary method. None where states are not encrypted. */
  readonly keyProviders: readonly string[];
  /** Where each input of that key comes from, such as "passphrase from var.pass, set in envs/prod.tfvars". */
  readonly keyInputs: readonly string[];
  readonly error: ErrorReport | null;
}

export interface ListSummary extends Coverage {
  readonly type: "summary";
  readonly deployments: number;
  readonly files: number;
  /** Deployments and files that could not be worked out. */
  readonly failed: number;
  /** Those of the failures that are no deployment's. */
  readonly errors: readonly (ErrorReport & { readonly location: string })[];
}

/** Yields what a batch would touch, by deployment, and then a summary. It derives and fetches no key. */
export async function* list(
  inventory: Inventory,
  discovery: Discovery,
  call: BatchOptions,
): AsyncGenerator<ListedDeployment | ListSummary> {
  const readers = await findReaders(inventory, discovery);
  const reads = new Map<string, Map<string, ListedDeployment["reads"][number]>>();
  for (const { deployment, address, state: location } of [...[...readers.of.values()].flat(), ...readers.outward])
    memo(reads, deployment.name, () => new Map()).set(`${address} ${location}`, { address, location });
  const isOutside = ({ claim }: StateRef): boolean => claim.basis === "url";
  const all = [
    ...(await listDeployments({ ...discovery, refs: discovery.refs.filter((ref) => !isOutside(ref)) })),
    ...(await asStored(discovery.refs.filter(isOutside), inventory.site)),
  ];
  const findings = findingsFor(inventory, {});
  noteCoverage(findings, discovery);
  for (const each of all) yield { ...each, reads: [...(reads.get(each.deployment)?.values() ?? [])] };
  noteGaps(findings, readers.unchecked);
  await noteHeldLocks(findings, discovery.refs, { ...call, batchPlace: batchPlaceOf(inventory, discovery) });
  const alone = discovery.failures.filter(({ deployment }) => !deployment);
  const failed = all.filter(({ error }) => error).length + alone.length;
  yield {
    type: "summary",
    deployments: all.length,
    files: discovery.refs.length,
    failed,
    errors: alone.map(({ label, error }) => ({ location: label, ...errorReport(error, label) })),
    ...coverageReport(discovery, findings),
  };
}

export async function listDeployments({
  deployments,
  refs,
  failures,
}: Pick<Discovery, "deployments" | "refs" | "failures">): Promise<ListedDeployment[]> {
  const byDeployment = new Map<Deployment, StateRef[]>();
  // The working folder counts as a root module even with no configuration, but then only for the files that it has.
  for (const deployment of deployments) {
    const { folder, inputs } = deployment;
    if ((inputs.declared || folder.mentions()) && !(inputs.declared?.failure instanceof NotObserved))
      byDeployment.set(deployment, []);
  }
  for (const ref of refs) memo(byDeployment, ref.claim.deployment, () => []).push(ref);
  const errors = new Map(failures.map(({ deployment, error }) => [deployment, error]));
  const inTurn = atMost(OPEN_AT_ONCE);
  const all = await Promise.all(
    Array.from(byDeployment, ([deployment, own]) =>
      inTurn(() => describe(deployment, own, errors.get(deployment)).finally(() => deployment.close())),
    ),
  );
  return all.sort((a, b) => (a.deployment < b.deployment ? -1 : 1));
}

/** Describes states outside the folder's backend. They have no configuration here, so only their envelopes are read. */
async function asStored(refs: readonly StateRef[], { signal }: Call): Promise<ListedDeployment[]> {
  const families = new Map<string, StateRef[]>();
  for (const ref of refs) memo(families, originalOf(ref) ?? ref.label, () => []).push(ref);
  async function read({ group, family }: { group: string; family: StateRef[] }): Promise<ListedDeployment> {
    const state = family.find(({ label }) => label === group) ?? (family[0] as StateRef);
    const listed = {
      ...({ type: "deployment", deployment: group, root: group, source: "url", backend: backendAt(state) } as const),
      states: family.map(({ label, claim }) => ({ location: label, workspace: claim.workspace ?? null })),
      ...{ examined: true, reads: [], keyProviders: [], keyInputs: [], error: null },
    };
    try {
      const bytes = await storedBytes(state, { signal });
      const file = isEmpty(bytes) ? undefined : inspect(bytes);
      if (!file?.encrypted) return listed;
      const keyInputs = ["as the file claims; its module's configuration was not read"];
      return { ...listed, keyProviders: file.keyProviders.map(({ name }) => name), keyInputs };
    } catch (error) {
      return { ...listed, error: errorReport(error, group) };
    }
  }
  const all: ListedDeployment[] = [];
  for await (const each of inParallel(
    Array.from(families, ([group, family]) => ({ group, family })),
    { signal },
    read,
  ))
    all.push(each);
  return all.sort((a, b) => (a.deployment < b.deployment ? -1 : 1));
}

function backendAt({ label, claim }: StateRef): string | null {
  const [scheme = ""] = label.split(":");
  return [...claim.deployment.site.backends].find(([, { schemes }]) => schemes.includes(scheme))?.[0] ?? null;
}

async function describe(
  deployment: Deployment,
  refs: readonly StateRef[],
  failure: unknown,
): Promise<ListedDeployment> {
  const { name, folder, inputs, backend } = deployment;
  const [keyProviders, keyInputs] = [new Set<string>(), new Set<string>()];
  let error = failure;
  try {
    const shown = refs.flatMap(({ claim }) => claim.workspace ?? []);
    for (const workspace of shown.length > 0 ? new Set(shown) : [undefined]) {
      const recipe = await recipeOf(await deployment.keys(workspace), "state");
      for (const address of recipe?.providers ?? []) keyProviders.add(address);
      for (const line of recipe ? await originsOf(deployment, recipe) : []) keyInputs.add(line);
    }
  } catch (thrown) {
    if (!(thrown instanceof TofucryptError)) throw thrown;
    error ??= thrown;
  }
  const type = inputs.declared?.wrapper && inputs.declared.failure ? null : await backend.type().catch(() => null);
  const [first] = refs;
  return {
    type: "deployment",
    deployment: name,
    root: folder.name,
    source: inputs.declared?.source ?? "folder",
    backend: first && refs.every(({ claim }) => claim.basis === "url") ? backendAt(first) : type,
    examined: !failure && (!deployment.site.localOnly || type === "local"),
    reads: [],
    states: refs.map(({ label, claim }) => ({ location: label, workspace: claim.workspace ?? null })),
    keyProviders: [...keyProviders],
    keyInputs: [...keyInputs],
    error: error ? errorReport(error, name) : null,
  };
}

async function originsOf({ root, inputs }: Deployment, { ingredients }: KeyRecipe): Promise<string[]> {
  if (inputs.passphrase) return [`passphrase from ${inputs.passphrase.flag[0] ?? "the caller"}`];
  async function linesOf({ argument, variables, source }: Ingredient): Promise<string[]> {
    if (variables.length === 0) return [`${argument} set in ${source}`];
    const origins = await Promise.all(variables.map((name) => root.originOf(name)));
    return origins.map(
      (origin, i) =>
        `${argument} from var.${variables[i]}, ${origin === DEFAULT_VALUE ? "left at" : "set in"} ${origin.origin}`,
    );
  }
  return (await Promise.all(ingredients.map(linesOf))).flat();
}
