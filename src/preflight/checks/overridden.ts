import { fromUtf8 } from "../../core/bytes.ts";
import { hasCode, TofucryptError } from "../../core/errors.ts";
import type { Concern } from "../../core/findings.ts";
import { memo } from "../../core/memo.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { type KeyRecipe, tryRecipe } from "../../deployments/key-recipe.ts";
import type { RunView } from "../goal.ts";
import type { ConfiguredKey, Key } from "../key.ts";

// Inputs of the whole run that take the place of what a root module says of its own key.

/** `input` names the run's input that it is about. Every state that would get that input is held back with it. */
export type Override = Concern & { readonly input?: string };

export async function overrides(key: ConfiguredKey, run: RunView): Promise<Override[]> {
  if (!key.deployment.folder.mentions()) return [];
  return [...(await overridingBlock(key, run)), ...(await overridingVariable(key, run))];
}

/** The inputs of the whole run that go into a key, as `Override.input` names them. */
export async function runInputsOf({ deployment, recipe }: Key): Promise<string[]> {
  const origins = await Promise.all(recipe.variables.map((name) => deployment.root.originOf(name)));
  const source = outsideSource(deployment)?.name;
  const isUsed = deployment.keysOverridden || recipe.ingredients.some((ingredient) => ingredient.source === source);
  return [
    ...(source && isUsed ? [source] : []),
    ...origins.flatMap(({ origin, declared }) => (declared ? [] : origin)),
  ];
}

/** `--config`, a passphrase flag or TF_ENCRYPTION gives another key than the root module's own block. */
async function overridingBlock(key: ConfiguredKey, run: RunView): Promise<Override[]> {
  const { deployment, workspace, target, recipe } = key;
  const source = outsideSource(deployment);
  if (!source) return [];
  const { name, without, hint } = source;
  if ((await without.root.encryptionBodies().catch(() => [undefined])).length === 0) {
    if (!(await hasNeighbourWithBlock(run))) return [];
    const message = `its root module has no encryption block, and would get the key of ${name} beside modules that have their own`;
    return [{ code: "key-ambiguous", message, hint: "give that module a block, or leave it out with --exclude" }];
  }
  const own = await ownRecipe(without, key);
  if (own && !(own instanceof TofucryptError) && own.equals(recipe)) return [];
  // A block may leave a target, its method or its passphrase to TF_ENCRYPTION.
  const isIncomplete = !own || hasCode(own, "config");
  if (!deployment.keysOverridden && isIncomplete && (await keepsMethod(without, key))) return [];
  const whose = deployment.name === "." ? "this root module" : deployment.name;
  const which = workspace && target === "state" && recipe.usesWorkspace ? ` in the workspace ${workspace}` : "";
  const message = `${name} gives another key than the encryption block of ${whose}${which}`;
  return [{ code: "key-overridden", message, hint, input: name }];
}

/** A passphrase from outside may stand in for the variable that the block takes it from. */
async function ownRecipe(
  own: Deployment,
  { workspace, target, recipe: { passphrase } }: ConfiguredKey,
): Promise<KeyRecipe | TofucryptError | undefined> {
  const asSet = await tryRecipe(own, workspace, target);
  if (!passphrase || !hasCode(asSet, "missing-variable")) return asSet;
  return tryRecipe(own.with({ ask: async () => fromUtf8(passphrase.reveal()) }), workspace, target);
}

interface OutsideSource {
  readonly name: string;
  /** The deployment as it is without that source. */
  readonly without: Deployment;
  readonly hint: string;
}

const withoutEnvironment = new WeakMap<Deployment, Deployment>();

function outsideSource(deployment: Deployment): OutsideSource | undefined {
  const { config, passphrase, env, declared } = deployment.inputs;
  const without = deployment.own();
  if (config)
    return { name: "--config", without, hint: "leave --config out. An old configuration goes in --from-config" };
  if (passphrase) {
    const hint = "leave the flag out. An old passphrase goes in --from-passphrase-env or --from-passphrase-file";
    return { name: "the passphrase flag", without, hint };
  }
  if (!env.TF_ENCRYPTION?.trim() || declared?.envOrigins.TF_ENCRYPTION) return undefined;
  return {
    name: "TF_ENCRYPTION",
    without: memo(withoutEnvironment, deployment, () => deployment.with({ env: { ...env, TF_ENCRYPTION: undefined } })),
    hint: "unset TF_ENCRYPTION, unless tofu gets the same value there",
  };
}

/** Whether the method in use is the one that the block names, if it names any. */
async function keepsMethod(own: Deployment, { workspace, target, engine }: ConfiguredKey): Promise<boolean> {
  const named = await own
    .keys(workspace)
    .then(({ settings }) => settings.target(target))
    .catch(() => undefined);
  return !named || named.methods[0].address === (await engine.requireTarget(target)).methods[0].address;
}

const neighbours = new WeakMap<RunView, Promise<boolean>>();

function hasNeighbourWithBlock(run: RunView): Promise<boolean> {
  return memo(neighbours, run, async () => {
    for (const { folder } of await deploymentsIn(run)) {
      const module = folder.mentions()?.encryption ? await folder.module().catch(() => undefined) : undefined;
      // A block may only say `enforced`, and leave the key to TF_ENCRYPTION.
      if (module?.encryption.some((body) => body.content({ blocks: { method: 2 }, partial: true }).blocks.length > 0))
        return true;
    }
    return false;
  });
}

const members = new WeakMap<RunView, Promise<ReadonlySet<Deployment>>>();

/** The deployments that have a file in the run, and those of other shards. */
export function deploymentsIn(run: RunView): Promise<ReadonlySet<Deployment>> {
  return memo(members, run, async () => {
    const { listed, elsewhere } = await run.discovery.withEveryUnit();
    return new Set([...listed.map(({ claim }) => claim.deployment), ...elsewhere]);
  });
}

/** In a run over several deployments, a `--var` or `--var-file` beats the key that one has in a file or the manifest. */
async function overridingVariable(
  { deployment, workspace, target, recipe }: ConfiguredKey,
  run: RunView,
): Promise<Override[]> {
  if (
    deployment.inputs.variableFlags.length === 0 ||
    recipe.variables.length === 0 ||
    (await deploymentsIn(run)).size < 2
  )
    return [];
  const alone = deployment.with({ variableFlags: [] });
  const own = await tryRecipe(alone, workspace, target);
  if (!own || own instanceof TofucryptError || own.equals(recipe)) return [];
  for (const name of own.variables) {
    const [before, now] = [await alone.root.originOf(name), await deployment.root.originOf(name)];
    if (!before.declared || now.declared) continue;
    const message = `${now.origin} applies to every deployment in this run, and replaces the key that ${deployment.name} has in ${before.origin}`;
    const hint = "leave that flag out, or run once for each root module";
    return [{ code: "key-overridden", message, hint, input: now.origin, isAboutSharing: true }];
  }
  return [];
}
