import { collectAssignments } from "../../config/assignments.ts";
import { toUtf8 } from "../../core/bytes.ts";
import { TofucryptError } from "../../core/errors.ts";
import type { Concern } from "../../core/findings.ts";
import { Secret } from "../../core/secret.ts";
import type { OldInputs } from "../../deployments/deployment.ts";
import { tryRecipe } from "../../deployments/key-recipe.ts";
import { normalised } from "../../hcl/normal-form.ts";
import type { ConfiguredKey } from "../key.ts";
import { isSameSecret } from "./renewal.ts";

/** A user who gives an old key wants to move away from it. If it equals the new key, that was probably never set. */
export async function unchangedKey(key: ConfiguredKey): Promise<Concern[]> {
  const { deployment, recipe } = key;
  const same = (deployment.inputs.fromPassphrases ?? [])
    .filter(({ text }) => isSameSecret(new Secret(toUtf8(normalised(text))), recipe.passphrase))
    .map(({ flag: [name = "fromPassphrases"] }) => name);
  for (const old of deployment.oldInputs()) if (await givesSameKey(old, key)) same.push(old.name);
  return same.slice(0, 1).map((name) => ({
    code: "key-unchanged",
    message: `the old key that ${name} gives is the configured key, so whoever has it would still open the state`,
    hint: "set the new key where tofu takes it from, such as the TF_VAR_ of its variable",
  }));
}

export async function givesSameKey(
  old: OldInputs,
  { workspace, target, recipe }: Pick<ConfiguredKey, "workspace" | "target" | "recipe">,
): Promise<boolean> {
  if (old.failure) return false;
  const deployment = old.deployment.with({ passphrase: undefined, keyName: undefined });
  const theirs = await tryRecipe(old.observed ?? deployment, workspace, target);
  if (!theirs || theirs instanceof TofucryptError || !theirs.equals(recipe)) return false;
  // In another environment, the same arguments may name another account's key.
  if (!old.variableFlags) return !old.observed || recipe.isSelfContained;
  // In a fleet, the old variables may be for other root modules' keys.
  const assigned = await collectAssignments({}, old.variableFlags, deployment.site.inputFiles);
  return theirs.variables.some((name) => assigned.has(name));
}
