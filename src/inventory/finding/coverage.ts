import { basename, dirname, parse, relative, sep } from "node:path";
import { isVariableFile } from "../../config/assignments.ts";
import type { BackendArguments } from "../../config/backend.ts";
import { plainArgument } from "../../config/decode.ts";
import { hclLiteral } from "../../config/literal.ts";
import type { Module } from "../../config/module.ts";
import { TofucryptError } from "../../core/errors.ts";
import { memo } from "../../core/memo.ts";
import { factsOf, isInside, realPath } from "../../core/paths.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { MANIFEST } from "../../deployments/manifest/manifest.ts";
import { NotObserved } from "../../deployments/observing/observe.ts";
import { STACK_FILE, topStacks } from "../../deployments/terragrunt/stacks.ts";
import { type Attribute, evaluate } from "../../hcl/index.ts";
import type { Inventory } from "../inventory.ts";
import { loadedBy } from "../owning/variable-files.ts";
import { type Failure, isFailure, type NotCovered, type StateRef } from "../reference.ts";
import { mayHoldStates, OTHER_WRAPPERS } from "./find-files.ts";
import type { Scope } from "./scope.ts";

// Signs of states that a run does not reach. None is proof, so each can be accepted.

/** The arguments that say where a backend's states are. */
export const ADDRESS = [
  "path",
  "bucket",
  "key",
  "prefix",
  "address",
  "conn_str",
  "schema_name",
  "container_name",
  "storage_account_name",
];

const OF_OTHER_TOOLS = /\.(pkr|pkrvars|nomad)\.hcl$/;
const EXAMPLE = /(^|[/._-])(example|sample)s?([/._-]|$)/i;

/** `entries` are the states that the run has found. Those of the deployments `elsewhere` are not known. */
export async function coverageOf(
  inventory: Inventory,
  scope: Scope,
  entries: readonly (StateRef | Failure)[],
  elsewhere: readonly Deployment[],
): Promise<NotCovered[]> {
  const { site, deployments } = inventory;
  const { found, folders } = scope;
  const all: NotCovered[] = [...found.notExamined];
  for (const [path, target] of found.links)
    if (!folders.some((folder) => isInside(folder, target)) && (await mayHoldStates(inventory, target)))
      all.push({
        location: site.files.label(path),
        reason: "links to a folder outside, and was not followed",
        hint: "name that folder as a further location, or exclude the link",
      });
  for (const path of found.signs) {
    if (basename(path) === MANIFEST && realPath(path) !== deployments.manifest?.path)
      all.push({
        location: site.files.label(path),
        reason: "is a manifest that this run does not use; run in its folder, or pass --manifest",
        isDeployed: true,
      });
    if (basename(path) === STACK_FILE && (site.noKeys || site.noTerragrunt) && topStacks([path]).length > 0)
      all.push({
        location: site.files.label(path),
        reason: "is a Terragrunt stack that was not generated",
        isDeployed: true,
        isNote: true,
      });
    all.push(...otherWrapper(inventory, path));
  }
  for (const deployment of scope.deployments) all.push(...(await gapIn(deployment)));
  // With --deployment, the other deployments' files are unused on purpose.
  const unused =
    deployments.patterns.length === 0 && !site.localOnly
      ? await unusedSettings(inventory, scope, entries, elsewhere)
      : [];
  // A user who passes one environment's inputs knows that there are others, so a note is enough.
  const isNote = deployments.inputs.backendFlags.length + deployments.inputs.variableFlags.length > 0;
  for (const gap of unused) all.push({ ...gap, isDeployed: !(isNote || gap.isNote), isNote: isNote || gap.isNote });
  return all;
}

/** The deployments with a backend or a key to which none of these entries belongs. Without keys, that shows nothing. */
export async function statelessIn(
  { site }: Inventory,
  { deployments, ownership }: Scope,
  entries: readonly (StateRef | Failure)[],
  elsewhere: readonly Deployment[],
): Promise<Deployment[]> {
  const claims = [...[...ownership.claims.values()].flat(), ...entries.filter((entry) => "claim" in entry)];
  const accounted = new Set([
    ...elsewhere,
    ...claims.flatMap(({ claim }) => (claim.live ? claim.deployment : [])),
    ...entries.flatMap((entry) => (isFailure(entry) ? (entry.deployment ?? []) : [])),
  ]);
  const stateless: Deployment[] = [];
  for (const deployment of site.noKeys ? [] : deployments) {
    const { inputs, folder, backend } = deployment;
    if (accounted.has(deployment) || inputs.declared?.failure) continue;
    const module = folder.mentions() && (await folder.module().catch(() => undefined));
    const isRead = !site.localOnly || (await backend.type().catch(() => undefined)) === "local";
    if (isRead && (inputs.declared || module?.backend || module?.encryption.length)) stateless.push(deployment);
  }
  return stateless;
}

function otherWrapper({ site, deployments }: Inventory, path: string): NotCovered[] {
  const [wrapper, folder] = [OTHER_WRAPPERS.get(basename(path)), dirname(path)];
  if (
    !wrapper ||
    deployments
      .declaredWithin(folder)
      .some(({ folder: own, runsIn }) => isInside(folder, own.path) || runsIn === folder)
  )
    return [];
  const dir = hclLiteral(relative(deployments.manifest?.folder ?? site.folder, folder).replaceAll(sep, "/") || ".");
  return [
    {
      location: site.files.label(path),
      reason: `belongs to ${wrapper.name}, whose deployments only a manifest can show`,
      hint: `give each a deployment block in ${MANIFEST}, with dir = ${dir} and command = ${wrapper.command}`,
      isDeployed: true,
    },
  ];
}

async function gapIn({ name: location, inputs, backend, site }: Deployment): Promise<NotCovered[]> {
  const failure = inputs.declared?.failure;
  if (failure instanceof NotObserved) return [{ location, reason: failure.reason, isDeployed: true, isNote: true }];
  const type = site.localOnly && (await backend.type().catch(() => "local"));
  return type && type !== "local"
    ? [{ location, reason: `uses the ${type} backend, which was left out`, isChosen: true }]
    : [];
}

/** The files of backend settings, and of variables that go into a backend, that no deployment has loaded. */
async function unusedSettings(
  inventory: Inventory,
  { found, deployments }: Scope,
  entries: readonly (StateRef | Failure)[],
  elsewhere: readonly Deployment[],
): Promise<NotCovered[]> {
  const { site } = inventory;
  const withBackend = found.signs.length > 0 ? deployments.filter(({ folder }) => folder.mentions()?.backend) : [];
  if (withBackend.length === 0) return [];
  const loaded = new Set<string | undefined>();
  for (const deployment of withBackend) {
    const { backendFlags, declared } = deployment.inputs;
    const settings = [...backendFlags, ...(declared?.backendFlags ?? [])].flatMap((flag) =>
      "path" in flag ? flag.path : [],
    );
    for (const path of [...settings, ...(await loadedBy(deployment))]) loaded.add(factsOf(path)?.identity);
  }
  const unused = found.signs.filter((path) => !loaded.has(factsOf(path)?.identity));
  if (unused.length === 0) return [];

  const backends: (BackendArguments & { name: string; folder: string; variables: Module["variables"] | undefined })[] =
    [];
  // Packer, Nomad and others have a prefix or an address too.
  const inUse = new Set<string>();
  for (const deployment of withBackend) {
    for (const name of Object.keys(await deployment.backend.schema().catch(() => ({})))) inUse.add(name);
    const settings = await deployment.backend.arguments().catch(() => undefined);
    const variables = settings && (await deployment.folder.module()).variables;
    if (settings) backends.push({ name: deployment.name, folder: deployment.folder.path, variables, ...settings });
  }
  const all: NotCovered[] = [];
  const unloaded = new Map<(typeof backends)[number], string[]>();
  const settingsFiles: string[] = [];
  for (const path of unused) {
    const location = site.files.label(path);
    const attributes = await constantsIn(inventory, path);
    if (!isVariableFile(path) || /backend/i.test(location)) {
      const named = ADDRESS.filter((name) => attributes.has(name));
      // A file outside the module fits only if it sets an address that the module's block leaves open.
      const mayBeFor = ({ folder, values, chosenBy }: (typeof backends)[number]): boolean =>
        isInside(folder, path) || named.some((name) => values[name] === undefined || chosenBy.has(name));
      const fits =
        [...attributes.keys()].every((name) => inUse.has(name)) &&
        !OF_OTHER_TOOLS.test(path) &&
        (/backend/i.test(location) || backends.length < withBackend.length || backends.some(mayBeFor));
      const address = fits || path.endsWith(".tfbackend") ? named : [];
      // `init` may have saved this very file's settings.
      const isUsed = backends.some(({ values }) => address.every((name) => values[name] === attributes.get(name)));
      if (address.length > 0) settingsFiles.push(path);
      if (address.length > 0 && !isUsed)
        all.push({
          location,
          reason: "holds backend settings that no deployment uses; `tofucrypt init --fleet` proposes a manifest",
          isNote: EXAMPLE.test(location),
        });
      continue;
    }
    const above = backends.filter(({ folder }) => isInside(folder, path));
    // A file in no module, as environments/prod.tfvars beside terraform/, may serve any that declares all its variables.
    const declaresAll = ({ variables }: (typeof backends)[number]): boolean =>
      attributes.size > 0 && [...attributes.keys()].every((name) => variables?.has(name));
    const isLoose = !found.modules.some((folder) => isInside(folder, path)) && !EXAMPLE.test(location);
    const around = isLoose ? backends.filter(declaresAll) : above;
    const [variable] = around
      .flatMap(({ chosenBy }) => ADDRESS.flatMap((name) => chosenBy.get(name)?.variables ?? []))
      .filter((name) => attributes.has(name));
    if (variable)
      all.push({
        location,
        reason: `sets var.${variable} of a backend, and no deployment loads it; \`tofucrypt init --fleet\` proposes a manifest`,
      });
    else for (const backend of around) memo(unloaded, backend, () => []).push(location);
  }
  // One `init` saved one environment's address, and the others were given theirs in the same way.
  for (const [{ name, folder, chosenBy }, candidates] of unloaded) {
    const saved = ADDRESS.find((argument) => chosenBy.get(argument)?.isSaved);
    if (!saved || elsewhere.some((other) => other.name === name)) continue;
    const workspaces = entries.flatMap((entry) =>
      !isFailure(entry) && entry.claim.deployment.name === name ? entry.claim.workspace : [],
    );
    const files = candidates.filter((file) => !workspaces.includes(parse(file).name));
    // Where a file of backend settings lies in the module, that file has been reported instead.
    if (files.length < 2 || settingsFiles.some((path) => isInside(folder, path))) continue;
    all.push({
      location: name,
      reason: `has its backend's \`${saved}\` from the last \`tofu init\`, and ${files.slice(0, 5).join(", ")} suggest other states`,
      hint: `give each a deployment in ${MANIFEST}, with the command that plans it: see docs/fleets.md#make-and-other-wrappers`,
    });
  }
  return all;
}

/** A file's arguments, with those that are plain text. None if it is not a list of arguments. */
export async function constantsIn({ site }: Pick<Inventory, "site">, path: string): Promise<Map<string, unknown>> {
  const textOf = (attribute: Attribute): unknown => {
    try {
      return plainArgument(attribute, evaluate(attribute.expression), { type: "string" });
    } catch {
      return undefined;
    }
  };
  try {
    const attributes = (await site.inputFiles.body({ path, label: path })).attributes();
    return new Map(Array.from(attributes, ([name, attribute]) => [name, textOf(attribute)]));
  } catch (error) {
    if (error instanceof TofucryptError) return new Map();
    throw error;
  }
}

export function namesAnAddress(attributes: ReadonlyMap<string, unknown>): boolean {
  return ADDRESS.some((name) => attributes.has(name));
}
