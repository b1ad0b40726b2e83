import { basename, dirname } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { ALIAS } from "../../config/encryption-block.ts";
import { type KeyRing, metaKeyOf, PLAINTEXT } from "../../config/key-ring.ts";
import { about, configError, hasCode, refusal, TofucryptError } from "../../core/errors.ts";
import { asNote, type Concern, type FindingCode } from "../../core/findings.ts";
import { forAll } from "../../core/for-all.ts";
import type { Call } from "../../core/plugins.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { KeyRecipe, tryRecipe } from "../../deployments/key-recipe.ts";
import { unitFile } from "../../deployments/terragrunt/layout.ts";
import { createKey } from "../../engine/keys.ts";
import type { MethodNode } from "../../engine/setup.ts";
import { isEmpty, type Recognised, recognise } from "../../format/recognise.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { nameOfReader, type Reader, tryReader } from "../../inventory/owning/readers.ts";
import { type BatchOptions, inParallel } from "../../inventory/parallel.ts";
import { decrypt } from "../../inventory/read.ts";
import { type Claim, type StateRef, subjectOf } from "../../inventory/reference.ts";
import { workTrees } from "../../inventory/unpacking/git/work-tree.ts";
import { readerConcerns } from "../../preflight/checks/readers.ts";
import { installedRelease, NEEDS, type Need, versionConcerns } from "../../preflight/checks/releases.ts";
import { callsWithoutKey, wouldFail } from "../../preflight/checks/tofu.ts";
import type { Draft, TextEdit } from "./draft.ts";
import { chainOf, type Home, isEditable, isPlaintext } from "./home.ts";
import { held, type Raised, ringIn, servingTarget } from "./readers.ts";
import type { Link, Survey } from "./survey.ts";

// Evaluates the edited configuration in memory, before any file is saved.

/** Stands in for a new secret that is not set yet, so that the other arguments of its block are checked. */
const PLACEHOLDER = "a value that is long enough for a passphrase";

/** Throws if an edited block is not valid. Returns what would keep its `tofu` from running. */
export async function checkBlocks(survey: Survey, draft: Draft, call: Call): Promise<Raised[]> {
  const edited = survey.homes.changed.filter(({ place }) => isEditable(place));
  const all = edited.flatMap((home) => home.deployments.map((each) => [home, draft.revise(each)] as const));
  const tried: KeyRecipe[] = [];
  const raised = await forAll(all, async ([home, deployment]) => {
    const { name } = deployment;
    const nodes = await newMethods(home, deployment).catch((error) =>
      Promise.reject(about(`${name}, once edited`, error)),
    );
    const concerns = [
      ...(await releaseConcerns(survey, home, deployment, call)),
      ...(await tryServices(nodes, tried, call)),
      ...(await variableConcerns(nodes, deployment)),
    ];
    return concerns.map((concern): Raised => [concern, { location: name, deployment: name }]);
  });
  return [...raised.flat(), ...(await ignoredFiles(survey.inventory, draft, call))];
}

/** Every command of `tofu` will need the variables of a new key, where only `plan` and `apply` needed them before. */
async function variableConcerns(nodes: readonly MethodNode[], deployment: Deployment): Promise<Concern[]> {
  const { root } = deployment;
  const flags = (await root.variableSources()).filter((flag) => !("path" in flag && flag.automatic));
  const ofFlags = new Set(flags.map((flag) => ("path" in flag ? flag.label : flag.assignment.origin)));
  const concerns: Concern[] = [];
  for (const recipe of nodes.map((node) => new KeyRecipe(node, []))) {
    const stops = await callsWithoutKey(deployment, undefined, recipe);
    concerns.push(...stops);
    for (const name of stops.length > 0 ? [] : recipe.variables) {
      if (!ofFlags.has((await root.originOf(name)).origin)) continue;
      const message = `its new key depends on var.${name}, which tofu gets from a flag`;
      concerns.push(
        asNote(wouldFail(message, "before you merge, pass that flag to init, output and `apply PLAN` too")),
      );
    }
  }
  return concerns;
}

/** Whether the module's version limits, and the `tofu` on the path, allow what the change brings. */
async function releaseConcerns(
  { inventory, runtime }: Survey,
  home: Home,
  deployment: Deployment,
  call: Call,
): Promise<Concern[]> {
  const need = needOf(home, await ringIn(deployment));
  if (!need) return [];
  const { versionLimits } = await deployment.folder.module();
  const context = deployment.runtime.context(deployment.folder.path);
  const concerns = versionLimits.length > 0 ? await versionConcerns(versionLimits, [need], context, call) : [];
  const installed = await installedRelease(runtime.context(inventory.site.folder), call);
  if (concerns.length === 0 && installed?.[0] === 1 && installed[1] < need.minor) {
    const message = `${need.what} needs OpenTofu 1.${need.minor}, and the tofu on the PATH is ${installed.join(".")}`;
    concerns.push(wouldFail(message, "upgrade it"));
  }
  const advice = need === NEEDS.ephemeral ? "for OpenTofu 1.8 to 1.10, pass --compat. Otherwise " : "";
  return concerns.map((concern) => ({ ...concern, hint: advice + concern.hint }));
}

/** The new files that git would leave out. Where it takes nothing in the folder, no checkout depends on them. */
async function ignoredFiles({ deployments }: Inventory, draft: Draft, { signal }: Call): Promise<Raised[]> {
  const git = workTrees({ env: deployments.inputs.env, signal });
  const concernAbout = async (path: string): Promise<Concern | undefined> => {
    try {
      if (!(await git(path)?.ignores(path)) || (await git(dirname(path))?.ignores(dirname(path)))) return undefined;
      const message = `git ignores ${basename(path)}, so no other checkout would get the key`;
      return wouldFail(message, "take that name out of .gitignore");
    } catch (error) {
      if (!hasCode(error, "io")) throw error;
      const message = `it is not known whether git ignores this new file: ${error.message}`;
      return { code: "not-covered", message, hint: error.hint };
    }
  };
  const check = async ({ path, label }: TextEdit): Promise<Raised[]> => {
    const concern = await concernAbout(path);
    return concern ? [[concern, { location: label }]] : [];
  };
  return (await Promise.all(draft.edits.filter(({ before }) => before === undefined).map(check))).flat();
}

/** Those outside the run whose keys would change too, since they load an edited file. */
export async function checkSharers({ homes, owners }: Survey): Promise<Raised[]> {
  const raised: Raised[] = [];
  const outside = new Set(await homes.outside());
  for (const { place, change, deployments } of owners) {
    if (!isEditable(place) || !(change.chains.has("state") || change.chains.has("plan"))) continue;
    const paths = [place.wiring ?? place.path, ...deployments.map(({ folder }) => folder.path)];
    const users = await Promise.all(paths.map((path) => homes.usersOf(path)));
    for (const { name, site } of new Set(users.flat().filter((each) => outside.has(each)))) {
      const message = `it uses ${site.files.label(place.path)} too, and is not in this run`;
      const hint = "run the command for all the deployments that share the file";
      raised.push([
        { code: "not-covered", message, hint },
        { location: name, deployment: name },
      ]);
    }
  }
  return raised;
}

/** Each state that opens today must still open, for its owner and for each reader. `code` is for one that does not. */
export async function checkStates(
  survey: Survey,
  draft: Draft,
  code: FindingCode,
  call: BatchOptions,
): Promise<Raised[]> {
  const changed = new Set(survey.homes.changed.flatMap(({ deployments }) => deployments.map(({ id }) => id)));
  const ofOwner = async (ref: StateRef): Promise<Raised[]> => {
    const before = survey.states.get(ref);
    if (await keepsKey(ref.claim, before?.opened?.method, draft)) return [];
    const bytes = before && (await ref.read(call));
    if (!bytes || isEmpty(bytes)) return [];
    const failure = (deployment: Deployment): Promise<unknown> =>
      (async () => void (await decrypt({ ...ref.claim, deployment }, recognise(bytes), call)))().catch(
        (error) => error,
      );
    const error = await failure(draft.revise(ref.claim.deployment));
    if (!error) return [];
    if (!(error instanceof TofucryptError)) throw error;
    // A new variable need not be set yet, and only a fallback or a new primary reads it.
    if (hasCode(error, "missing-variable") && code !== "key-in-use") return [];
    const concern: Concern = (await failure(ref.claim.deployment))
      ? { code: "not-covered", level: "note", message: `it does not open today either: ${error.message}` }
      : { code, message: `it would no longer open: ${error.message}`, hint: "run `tofucrypt migrate` first" };
    return [[concern, subjectOf(ref)]];
  };
  const ofReader = async (link: Link): Promise<Raised[]> => {
    const { reader } = link;
    let file: Recognised | undefined;
    try {
      file = await fileOf(link.owner?.ref ?? reader, call);
    } catch (error) {
      if (!(error instanceof TofucryptError)) throw error;
      // Another team's state may be out of our reach. That matters only if its reader is left with less than it had.
      if (!losesMethod(link)) return [];
      const message = `${nameOfReader(reader)} would lose a key, and the state that it reads could not be tried: ${error.message}`;
      return [[{ code: "not-covered", message, hint: error.hint }, { location: reader.state }]];
    }
    const verdict = file && (await tryReader({ ...reader, deployment: draft.revise(reader.deployment) }, file, call));
    if (!file || verdict?.kind !== "cannot" || (await tryReader(reader, file, call)).kind === "cannot") return [];
    return readerConcerns(reader, verdict, "would no longer open it").map((concern) => [
      concern,
      { location: reader.state },
    ]);
  };
  const jobs = [
    ...[...survey.states.keys()]
      .filter(({ claim }) => changed.has(claim.deployment.id))
      .map((ref) => ({ size: ref.size, run: () => ofOwner(ref) })),
    ...survey.links
      .filter(({ reader }) => changed.has(reader.deployment.id))
      .map((link) => ({ size: link.owner?.ref.size, run: () => ofReader(link) })),
  ].map((job, i) => ({ ...job, group: String(i) }));
  const raised: Raised[] = [];
  for await (const result of inParallel(jobs, call, ({ run }) => run().catch((error: unknown) => ({ error })))) {
    if ("error" in result) throw result.error;
    raised.push(...result);
  }
  call.signal?.throwIfAborted();
  return raised;
}

/** Each of these readers must open its state as it is now. One that is out of our reach shows nothing. */
export async function checkForeignReaders(links: readonly Link[], draft: Draft, call: Call): Promise<Raised[]> {
  const raised = await forAll(links, async ({ reader }): Promise<Raised[]> => {
    const file = await fileOf(reader, call).catch((error) =>
      error instanceof TofucryptError ? undefined : Promise.reject(error),
    );
    if (file?.kind !== "envelope") return [];
    const verdict = await tryReader({ ...reader, deployment: draft.revise(reader.deployment) }, file, call);
    const hint = `its key is ${[...file.meta.keys()].join(", ")}. ${GIVE_FOREIGN_KEY}`;
    return readerConcerns(reader, verdict, "cannot open it").map((concern) => [
      verdict.kind === "cannot" ? { ...concern, hint } : concern,
      { location: reader.state },
    ]);
  });
  return raised.flat();
}

const GIVE_FOREIGN_KEY = "Run the `tofucrypt key add` that its owner ran, with --readers-of and this state's URL";

async function fileOf(state: Pick<Reader, "read">, call: Call): Promise<Recognised | undefined> {
  const bytes = await state.read(call);
  return bytes && !isEmpty(bytes) ? recognise(bytes) : undefined;
}

function losesMethod({ reader, home }: Link): boolean {
  if (!home) return false;
  // With no block, a data source reads plaintext.
  const keysOf = (chain: readonly string[] | undefined): string[] =>
    (chain ?? [PLAINTEXT]).map((method) => (isPlaintext(method) ? PLAINTEXT : method));
  const after = keysOf(chainOf(home, servingTarget(home, reader)));
  const { chains } = home.ring;
  return keysOf(chains.get(reader.target) ?? chains.get("remote:")).some((key) => !after.includes(key));
}

/** Whether the method that opened a state is still in its chain, with the same key. That needs no key service. */
async function keepsKey({ deployment, workspace }: Claim, method: string | undefined, draft: Draft): Promise<boolean> {
  const edited = draft.revise(deployment);
  const { chains, keys } = await ringIn(edited);
  const key = method && chains.get("state")?.includes(method) && keys.get(method);
  if (!key) return false;
  const [before, after] = [await held(key, deployment, workspace), await held(key, edited, workspace)];
  return Boolean(after.recipe && before.recipe?.equals(after.recipe));
}

/**
 * What Terragrunt makes of its own files was only foreseen. So it is asked again once they are saved, and must give
 * each unit the block and the key that were checked.
 */
export async function confirmUnits({ homes }: Survey, draft: Draft, fresh: () => Promise<Inventory>): Promise<void> {
  const edited = new Set(draft.edits.map(({ path }) => path));
  const units = homes.changed
    .flatMap(({ deployments }) => deployments)
    .filter(({ inputs, folder }) =>
      [...edited].some(
        (path) => inputs.declared?.unit?.files.includes(path) || (folder.layers && path === unitFile(folder.path)),
      ),
    );
  if (units.length === 0) return;
  const { deployments } = await fresh();
  const traitsOf = async (deployment: Deployment) => {
    const recipe = await tryRecipe(deployment, undefined, "state");
    return { chains: (await ringIn(deployment)).chains, recipe: recipe instanceof KeyRecipe ? recipe : undefined };
  };
  const confirm = async (unit: Deployment): Promise<void> => {
    const real = await deployments
      .at(unit.folder.path)
      .find(({ name }) => name === unit.name)
      ?.open();
    real?.checkKnown();
    const [found, foreseen] = [real && (await traitsOf(real)), await traitsOf(draft.revise(unit))];
    const isSameKey =
      found?.recipe && foreseen.recipe ? found.recipe.equals(foreseen.recipe) : !found?.recipe === !foreseen.recipe;
    if (isSameKey && isDeepStrictEqual(found?.chains, foreseen.chains)) return;
    throw refusal(
      "Terragrunt gave it another encryption block than we wrote",
      "check its own generate and include blocks",
    );
  };
  await forAll(units, (unit) =>
    confirm(unit).catch((error) => Promise.reject(about(`${unit.name}, once edited (no file was changed)`, error))),
  );
}

/** Sets up the methods that the change declares. Returns those that have all their values. */
async function newMethods({ change, ring: before }: Home, deployment: Deployment): Promise<MethodNode[]> {
  const ring = await ringIn(deployment);
  for (const [target, chain] of change.chains) {
    const names = (keys: KeyRing["keys"], methods: readonly string[] = []): string[] =>
      methods.flatMap((method) => keys.get(method)?.metaKeys ?? []);
    const twice = names(ring.keys, chain).find((name, i, all) => all.indexOf(name) !== i);
    if (twice && names(before.keys, before.chains.get(target)).filter((name) => name === twice).length < 2)
      throw configError(`two keys of ${target} would store their metadata as ${twice}`, "choose another name");
  }
  const ask = async (name: string) => (change.variables.get(name)?.isSensitive ? PLACEHOLDER : undefined);
  const nodes: MethodNode[] = [];
  const workspace = await deployment.workspace();
  for (const each of [deployment.with({ ask }), deployment]) {
    const { settings, setup } = await each.keys(workspace);
    for (const target of change.chains.keys()) await settings.target(target);
    for (const block of settings.methods.filter(({ address }) => change.added.has(address))) {
      const node = await setup
        .method(block)
        .catch((error) => (hasCode(error, "missing-variable") ? undefined : Promise.reject(error)));
      if (node && each === deployment) nodes.push(node);
    }
  }
  return nodes;
}

/** A mistyped ID of a key shows now, and not in a pipeline. Each distinct key costs one call. */
async function tryServices(nodes: readonly MethodNode[], tried: KeyRecipe[], call: Call): Promise<Concern[]> {
  const concerns: Concern[] = [];
  for (const node of nodes.filter(({ keys }) => keys)) {
    const recipe = new KeyRecipe(node, []);
    if (recipe.isSelfContained || recipe.group || tried.some((other) => other.equals(recipe))) continue;
    tried.push(recipe);
    await createKey(node, new Map(), call).catch((error: unknown) => {
      if (!(error instanceof TofucryptError)) throw error;
      concerns.push({ code: "key-unproven", message: `the new key does not work: ${error.message}`, hint: error.hint });
    });
  }
  return concerns;
}

/** The most that the change asks of OpenTofu's release. */
function needOf({ change, place, ring: before }: Home, ring: KeyRing): Need | undefined {
  const added = [...change.added].filter(([address]) => address.startsWith("key_provider."));
  const hasNamesakes = ({ plugins }: KeyRing): boolean => {
    const names = [...plugins.values()].filter(({ kind }) => kind === "key_provider").map(metaKeyOf);
    return new Set(names).size < names.length;
  };
  return [
    added.some(([address]) => address.includes(".azure_vault.")) && NEEDS.azure,
    [...change.variables.values()].some(({ isEphemeral }) => isEphemeral) && NEEDS.ephemeral,
    added.some(([address]) => address.includes(".external.")) && NEEDS.external,
    hasNamesakes(ring) && !hasNamesakes(before) && NEEDS.sharedName,
    added.some(([, values]) => ALIAS in values) && NEEDS.alias,
    change.variables.size > 0 && NEEDS.variable,
    added.length > 0 && isEditable(place) && !place.path.endsWith(".tf") && NEEDS.tofuFile,
  ].find((need) => need !== false);
}
