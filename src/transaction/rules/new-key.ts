import { relative } from "node:path";
import { refusal, TofucryptError } from "../../core/errors.ts";
import type { TargetName } from "../../core/settings.ts";
import { listed } from "../../deployments/deployments.ts";
import { type KeyRecipe, recipeOf, tryRecipe } from "../../deployments/key-recipe.ts";
import type { Engine } from "../../engine/engine.ts";
import { plannedWorkspace } from "../../format/plan-file.ts";
import type { Plaintext } from "../../format/recognise.ts";
import { stateBehind } from "../../inventory/owning/neighbours.ts";
import { rivalFor, twoClaim } from "../../inventory/owning/rivals.ts";
import { pathOf, type StateRef } from "../../inventory/reference.ts";
import type { Contents } from "../contents.ts";
import type { WriteCall } from "../intent.ts";
import { rerun, SAME_KEY } from "./hints.ts";
import { checkVariableFiles } from "./variable-files.ts";
import { keyWarnings } from "./warnings.ts";

// A file that is written under the wrong key locks its owner out, and no verification notices. So before a file gets
// a key that it did not have, we refuse where the evidence is near certain, and warn where the key may be intended.

export interface NewKey {
  readonly ref: StateRef;
  readonly current: Contents | undefined;
  readonly kind: Plaintext["kind"];
  readonly target: TargetName;
  readonly workspace: string | undefined;
  readonly engine: Engine;
  readonly recipe: KeyRecipe;
}

/** A plan that records another workspace than `--workspace`. In a batch that flag selects, so this is no failure. */
export class OtherWorkspace extends TofucryptError {
  readonly workspace: string;

  constructor(workspace: string) {
    super("refused", `it was planned in the workspace ${workspace}`, {
      hint: "give the --workspace that fits this file",
    });
    this.workspace = workspace;
  }
}

/** Throws a refusal, or gives the warnings. */
export async function checkNewKey(given: Omit<NewKey, "recipe">, call: WriteCall): Promise<string[]> {
  const recipe = await recipeOf(given.engine, given.target);
  // There is no key to write with, which making one will say.
  if (!recipe) return [];
  const key = { ...given, recipe };
  await checkWorkspace(key, call);
  // One plan that is encrypted on its own is an artifact, which need not be for this root module's tofu.
  if (key.kind === "plan" && key.ref.claim.alone && !key.current?.decrypted) return [];
  await checkTarget(key);
  await checkRival(key, call);
  return [
    ...(await checkProviderName(key)),
    ...checkPlace(key, call),
    ...(await checkVariableFiles(key, call)),
    ...(await keyWarnings(key, call)),
  ];
}

/** For a workspace that the file's place does not show. Nobody would know afterwards which key to try. */
async function checkWorkspace({ ref, current, workspace, engine }: NewKey, call: WriteCall): Promise<void> {
  if (!workspace || !engine.sawWorkspace()) return;
  const planned = current?.plaintext?.kind === "plan" ? plannedWorkspace(current.plaintext.bytes) : undefined;
  if (planned && planned !== workspace) throw new OtherWorkspace(planned);
  if (planned || ref.claim.workspace) return;
  const { names } = await ref.claim.deployment.workspaces(call);
  if (names.includes(workspace)) return;
  throw refusal(
    `its key depends on the workspace, and no workspace ${workspace} was found`,
    `there are ${names.slice(0, 20).join(", ")}. If the name is right, select it with TF_WORKSPACE too`,
  );
}

/** OpenTofu opens a state with the state's methods alone. */
async function checkTarget({ ref: { claim }, target, workspace, recipe }: NewKey): Promise<void> {
  if (!claim.live || target === "state" || claim.deployment.inputs.passphrase) return;
  const forState = await tryRecipe(claim.deployment, workspace, "state");
  if (forState && !(forState instanceof TofucryptError) && forState.equals(recipe)) return;
  throw refusal(
    `it is a state in use, and --target ${target} gives another key than the state block`,
    "leave --target out",
  );
}

async function checkRival({ ref }: NewKey, { sameKey, ownership }: WriteCall): Promise<void> {
  const rival = sameKey || !ownership ? undefined : await rivalFor(ref, await ownership());
  if (rival) throw twoClaim(ref.claim.deployment, rival);
}

/** OpenTofu finds a file's key by its provider's name. */
async function checkProviderName({ ref: { claim }, current, target, workspace, recipe }: NewKey): Promise<string[]> {
  const { deployment, basis } = claim;
  if (!deployment.inputs.passphrase || deployment.inputs.keyName !== undefined) return [];
  if (basis === "url")
    return current?.decrypted
      ? []
      : [
          `it is written as ${recipe.metaKeys[0]}; tofu needs a key provider of that name. To choose another name, pass --key-name`,
        ];
  const own = await deployment
    .own()
    .keys(workspace)
    .catch(() => undefined);
  const names = own?.settings.providers.map(({ metaKey }) => metaKey) ?? [];
  if (!own?.settings.targetNames.includes(target) || recipe.metaKeys.every((name) => names.includes(name))) return [];
  throw refusal(
    `a passphrase flag would write it as ${recipe.metaKeys[0]}, which its root module lacks, so tofu could not read it`,
    "leave the flag out and give an earlier passphrase with --from-passphrase-file, or name the provider with --key-name",
  );
}

/** A local state that no backend names may be another environment's or root module's. */
function checkPlace({ ref, kind, current }: NewKey, call: WriteCall): string[] {
  const { doubt, alone, deployment: claimed } = ref.claim;
  if (doubt?.kind === "rivals" && !call.sameKey) {
    const [first] = doubt.deployments;
    throw refusal(
      `its folder has deployments with different keys, and nothing shows whose it is: ${listed(doubt.deployments)}`,
      `name the file with its deployment, as in\n${rerun({ ...ref, claim: { ...ref.claim, deployment: first ?? claimed } }, call)}`,
    );
  }
  if (!doubt || doubt.kind === "rivals" || kind !== "state" || call.sameKey) return [];
  const { deployment } = doubt;
  const whose = deployment === claimed ? "the local backend" : `the local backend of ${deployment.name}`;
  if (doubt.kind === "unrelated")
    return [
      `${whose} does not use this file, and the file is not a copy of one of its states. It may need another environment's key`,
    ];
  if (doubt.kind === "unknown-backend") {
    const reason = `${whose} cannot be evaluated, so this may be one of its states`;
    if (alone || current?.decrypted) return [`${reason}, and need another key`];
    throw refusal(reason, `fix that backend first. If this key is the file's own, run\n${rerun(ref, call)}`);
  }
  const path = relative(deployment.folder.path, stateBehind(pathOf(ref) as string));
  const backendFlags = [{ name: "path", text: path }];
  throw refusal(
    `the path of ${whose} comes from ${doubt.input} and names ${deployment.site.files.label(doubt.state)}, ` +
      "so this state may belong to another environment",
    `${SAME_KEY}. Otherwise declare each environment in a manifest (\`tofucrypt init --fleet\`), or add its own variables to\n` +
      rerun(ref, call, { backendFlags, variableFlags: [] }),
  );
}
