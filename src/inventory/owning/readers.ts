import { hasCode, type TofucryptError } from "../../core/errors.ts";
import { memo } from "../../core/memo.ts";
import { factsOf } from "../../core/paths.ts";
import type { Call } from "../../core/plugins.ts";
import type { TargetName } from "../../core/settings.ts";
import { type DataSource, dataSourcesOf, type Read, recordedSource } from "../../deployments/data-sources.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { sourcesOf } from "../../deployments/deployments.ts";
import { mayReadStates } from "../../deployments/root-folder.ts";
import { writtenDependencies } from "../../deployments/terragrunt/dependencies.ts";
import type { Recognised } from "../../format/recognise.ts";
import { type RecordedRead, recordedReads } from "../../format/remote-reads.ts";
import type { Inventory } from "../inventory.ts";
import { type NotCovered, pathOf, type StateRef } from "../reference.ts";
import type { Ownership } from "./ownership.ts";

/** A `terraform_remote_state` data source in one workspace of a deployment. */
export interface Reader extends Read {
  /** With only the keys that its own `tofu` has. */
  readonly deployment: Deployment;
  readonly workspace: string;
  readonly address: string;
  readonly target: TargetName;
}

/** A data source that could not be evaluated or tried. */
export interface Unchecked extends NotCovered {
  readonly deployment: Deployment;
}

export interface Readers {
  /** The readers of each state in the run, from anywhere in the checkout. */
  readonly of: ReadonlyMap<StateRef, readonly Reader[]>;
  /** The run's own readers of states outside it. */
  readonly outward: readonly Reader[];
  /** The run's own data sources that could not be evaluated. */
  readonly unchecked: readonly Unchecked[];
  /** Such data sources elsewhere in the checkout. Any of them may read a state of the run. */
  readonly uncheckedElsewhere: readonly Unchecked[];
  /** By a Terragrunt unit's folder: a unit that has a `dependency` on it. */
  readonly dependents: ReadonlyMap<string, Deployment>;
}

export type Verdict =
  | { readonly kind: "opens"; readonly method: string | undefined }
  | { readonly kind: "cannot" | "unchecked"; readonly reason: string };

/** The data sources that each state in use records. */
export type Records = ReadonlyMap<StateRef, readonly RecordedRead[]>;

export function recordsOf(
  states: Iterable<readonly [StateRef, { readonly reads?: readonly RecordedRead[] | undefined } | undefined]>,
): Records {
  return new Map([...states].flatMap(([ref, found]) => (found?.reads?.length ? [[ref, found.reads]] : [])));
}

/**
 * Matches each data source to the state that it reads. The `records` stand in for code that we cannot see or evaluate.
 * It uses no key, and contacts nothing.
 */
export async function findReaders(
  inventory: Inventory,
  {
    refs,
    deployments: inRun,
    ownership,
  }: { refs: readonly StateRef[]; deployments: readonly Deployment[]; ownership: Ownership },
  records: Records = new Map(),
): Promise<Readers> {
  const folderAt = (path: string): ReturnType<typeof inventory.deployments.folderAt> =>
    inventory.deployments.folderAt(path);
  const own = new Set(inRun);
  const sources = sourcesOf(inRun);
  const around = await ownership.everyDeployment();
  // A state that was located alone has its deployment opened, where the index may have only the outline.
  const opened = new Map([...inRun, ...refs.map(({ claim }) => claim.deployment)].map((each) => [each.id, each]));
  const outside = around.filter((each) => !sources.has(each.folder.path) && !opened.has(each.id));
  const readers = {
    ...{ of: new Map<StateRef, Reader[]>(), outward: [] as Reader[] },
    ...{ unchecked: [] as Unchecked[], uncheckedElsewhere: [] as Unchecked[] },
    dependents: dependentsAmong([...opened.values()].some(isUnit) ? [...opened.values(), ...outside] : []),
  };
  const recorded = new Map<string, readonly RecordedRead[]>();
  for (const [{ claim }, reads] of records) recorded.set(`${claim.deployment.id}\0${claim.workspace}`, reads);
  const recording = new Set(Array.from(records.keys(), ({ claim }) => claim.deployment));
  const mayRead = (each: Deployment): boolean => recording.has(each) || mayReadStates(each.folder, folderAt);
  const all = [
    ...[...opened.values()].filter(mayRead),
    ...(await Promise.all(outside.filter(mayRead).map(withAndWithoutFlags))).flat(),
  ];
  if (all.length === 0) return readers;

  const keyOf = (label: string, path: string | undefined): string => (path && factsOf(path)?.identity) || label;
  const states = new Map(refs.map((ref) => [keyOf(ref.label, pathOf(ref)), ref]));
  const workspaces = new Map<Deployment, Set<string>>();
  for (const { claim } of refs)
    if (claim.live && claim.workspace) memo(workspaces, claim.deployment, () => new Set()).add(claim.workspace);

  const inRunAnywhere = new Set([...workspaces.values()].flatMap((names) => [...names]));

  for (const given of all) {
    const deployment = given.with({
      config: undefined,
      passphrase: undefined,
      keyName: undefined,
      workspace: undefined,
      declared: given.inputs.declared && { ...given.inputs.declared, previous: [] },
    });
    for (const workspace of await workspacesOf(deployment, workspaces.get(given), inRunAnywhere, inventory.site)) {
      const written = await dataSourcesOf(deployment, workspace, folderAt);
      for (const source of await withRecords(deployment, written, recorded.get(`${given.id}\0${workspace}`))) {
        if ("error" in source) {
          const gap = unchecked({ deployment, workspace, ...source }, source.error.message);
          readers[own.has(given) ? "unchecked" : "uncheckedElsewhere"].push(gap);
          continue;
        }
        const reader = { deployment, workspace, ...source };
        const state = states.get(keyOf(source.state, source.path));
        if (state) memo(readers.of, state, () => []).push(reader);
        else if (own.has(given)) readers.outward.push(reader);
      }
    }
  }
  return readers;
}

/**
 * Uses a state's record of a data source where its code cannot be evaluated, or is in a downloaded module. Any other
 * record may be out of date.
 */
async function withRecords(
  deployment: Deployment,
  written: readonly DataSource[],
  records: readonly RecordedRead[] = [],
): Promise<DataSource[]> {
  if (records.length === 0) return [...written];
  const calls = (await deployment.folder.module().catch(() => undefined))?.calls;
  const recorded = await Promise.all(records.map((record) => recordedSource(deployment, record)));
  const within = ({ address }: DataSource, outer: DataSource): boolean =>
    address.startsWith(outer.address) && /^($|[.[])/.test(address.slice(outer.address.length));
  const replaced = written.filter((source) => "error" in source && recorded.some((each) => within(each, source)));
  const isUnseen = ({ address }: DataSource): boolean =>
    Boolean(calls?.has(/^module\.([^.[]+)/.exec(address)?.[1] ?? "")) &&
    !written.some((each) => each.address === address);
  return [
    ...written.filter((source) => !replaced.includes(source)),
    ...recorded.filter((each) => isUnseen(each) || replaced.some((source) => within(each, source))),
  ];
}

/**
 * The run's variable flags may not be meant for a module outside the run. If they override its files, it is checked
 * both ways.
 */
async function withAndWithoutFlags(deployment: Deployment): Promise<Deployment[]> {
  if (deployment.inputs.variableFlags.length === 0) return [deployment];
  const [flagged, alone] = [deployment.with({}), deployment.with({ variableFlags: [] })];
  const isOwn = ({ root }: Deployment, name: string): Promise<boolean> =>
    root.textOf(name).then(
      async () => (await root.originOf(name)).declared === true,
      () => false,
    );
  for (const name of (await deployment.folder.module().catch(() => undefined))?.variables.keys() ?? [])
    if ((await isOwn(alone, name)) && !(await isOwn(flagged, name))) return [deployment, alone];
  return [deployment];
}

function isUnit({ inputs }: Deployment): boolean {
  return inputs.declared?.wrapper === "terragrunt";
}

function dependentsAmong(deployments: readonly Deployment[]): Map<string, Deployment> {
  const dependents = new Map<string, Deployment>();
  for (const unit of deployments.filter(isUnit))
    for (const path of unit.inputs.declared?.dependencies ?? writtenDependencies(unit.folder.path))
      memo(dependents, path, () => unit);
  return dependents;
}

/**
 * The workspaces in which a reader is evaluated. For one outside the run: its selected one, and those that it shares
 * with the run.
 */
async function workspacesOf(
  deployment: Deployment,
  inRun: ReadonlySet<string> | undefined,
  inRunAnywhere: ReadonlySet<string>,
  call: Call,
): Promise<Set<string>> {
  const known = new Set(inRun ?? [await deployment.workspace().catch(() => "default")]);
  if (inRun || [...inRunAnywhere].every((name) => known.has(name))) return known;
  const { names = [] } = await deployment.workspaces(call).catch(() => ({ names: [] as string[] }));
  return new Set([...known, ...names.filter((name) => inRunAnywhere.has(name))]);
}

/** Whether the reader's `tofu` would open this file. With `noKeys`, only a missing block shows. */
export async function tryReader(
  { deployment, workspace, target }: Reader,
  file: Recognised,
  { signal }: Call,
): Promise<Verdict> {
  const runsTerraform = deployment.inputs.declared?.runsTerraform;
  if (runsTerraform && file.kind === "envelope")
    return { kind: "cannot", reason: `${runsTerraform} says that it runs Terraform` };
  try {
    const engine = await deployment.keys(workspace);
    if (file.kind === "envelope" && !(await engine.settings.target(target)))
      return { kind: "cannot", reason: "it has no remote_state_data_sources block for it" };
    if (deployment.site.noKeys) return { kind: "opens", method: undefined };
    return { kind: "opens", method: (await engine.open(file, { target, signal })).method };
  } catch (error) {
    if (hasCode(error, "wrong-key"))
      return { kind: "cannot", reason: "no method in its remote_state_data_sources has that key" };
    if (hasCode(error, "refused") && file.kind !== "envelope" && !deployment.inputs.declared?.failure)
      return { kind: "cannot", reason: "its remote_state_data_sources has no unencrypted fallback" };
    if (!hasCode(error, "config", "missing-variable", "service", "io", "limit", "refused", "malformed")) throw error;
    return { kind: "unchecked", reason: (error as TofucryptError).message };
  }
}

/** As in "app: data.terraform_remote_state.net". */
export function nameOfReader({
  deployment,
  workspace,
  address,
}: Pick<Reader, "deployment" | "workspace" | "address">): string {
  const inWorkspace =
    workspace === "default" || deployment.inputs.declared?.workspace ? "" : ` (workspace ${workspace})`;
  return `${deployment.name === "." && !inWorkspace ? "" : `${deployment.name}${inWorkspace}: `}${address}`;
}

export function unchecked(reader: Pick<Reader, "deployment" | "workspace" | "address">, why: string): Unchecked {
  return { deployment: reader.deployment, location: nameOfReader(reader), reason: `is unchecked: ${why}` };
}

/** The labels of the states that a plaintext state of another repository reads. */
export async function statesReadBy(ref: StateRef, state: Uint8Array): Promise<string[]> {
  const sources = await Promise.all(recordedReads(state).map((each) => recordedSource(ref.claim.deployment, each)));
  // A relative path starts in a folder that we do not know.
  return sources.flatMap((source) => ("state" in source && !source.path ? source.state : []));
}
