import { basename, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { isConfigFile } from "../../config/folder.ts";
import { hasCode } from "../../core/errors.ts";
import { asNote, type Concern } from "../../core/findings.ts";
import { factsOf, namesIn } from "../../core/paths.ts";
import type { Call } from "../../core/plugins.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { KeyRecipe } from "../../deployments/key-recipe.ts";
import { isMarkedGenerated } from "../../deployments/root-folder.ts";
import type { StateRef } from "../../inventory/reference.ts";
import type { WorkTrees } from "../../inventory/unpacking/git/work-tree.ts";
import type { ConfiguredKey, Key } from "../key.ts";
import { NEEDS, type Need, versionConcerns } from "./releases.ts";

// Whether the deployment's own `tofu` could work with a key that we can use.

/** OpenTofu refuses to plan with a value that breaks its variable's `validation`. */
export async function invalidValues({ deployment, workspace, recipe }: ConfiguredKey): Promise<Concern[]> {
  const concerns: Concern[] = [];
  for (const name of recipe.variables) {
    if (!(await deployment.root.breaksValidation(name, workspace ?? (await deployment.workspace())))) continue;
    const { origin } = await deployment.root.originOf(name);
    const message = `its key depends on var.${name}, whose value from ${origin} breaks its validation`;
    concerns.push(wouldFail(message, "set the value that tofu gets"));
  }
  return concerns;
}

/** What keeps the program that deploys this module from running with this key. */
export async function unrunnable(key: ConfiguredKey, git: WorkTrees, call: Call): Promise<Concern[]> {
  const { deployment, recipe } = key;
  const { folder, inputs, runtime } = deployment;
  const runsTerraform = inputs.declared?.runsTerraform;
  if (runsTerraform) {
    const message = `${runsTerraform} says that it runs Terraform, which cannot read an encrypted state`;
    return [
      {
        code: "runs-terraform",
        message,
        hint: "move that deployment to OpenTofu first, or leave it out with --exclude",
      },
    ];
  }
  const module = folder.mentions() && (await folder.module().catch(() => undefined));
  const limits = module?.versionLimits ?? [];
  return [
    ...(limits.length > 0 ? await versionConcerns(limits, await needsOf(key), runtime.context(folder.path), call) : []),
    ...(await missingProgram(key)),
    ...(await callsWithoutKey(deployment, key.workspace, recipe)),
    ...(await ignoredBlock(deployment, git)).map((label) =>
      wouldFail(`git ignores ${label}, which holds its encryption block, so no other checkout could read it`, UNIGNORE),
    ),
    ...(recipe.impure
      ? [
          wouldFail(
            `its key depends on ${recipe.impure}(), which differs every run, so nothing opens what tofu writes`,
            "take the key from a variable or a key service",
          ),
        ]
      : []),
  ];
}

/** OpenTofu makes the key in `init`, `workspace` and `apply` too, and a wrapper often gives variables to `plan` alone. */
export async function callsWithoutKey(
  deployment: Deployment,
  workspace: string | undefined,
  recipe: KeyRecipe,
): Promise<Concern[]> {
  const { declared, env: planned } = deployment.inputs;
  if (!declared?.otherCalls || recipe.impure || deployment.keysOverridden) return [];
  const lacking = new Set<string>();
  for (const { command, decrypts, env, variableFlags } of declared.otherCalls) {
    if (isDeepStrictEqual([env, variableFlags], [planned, declared.variableFlags])) continue;
    try {
      const called = deployment.with({ env, declared: { ...declared, variableFlags, previous: [] } });
      const { settings, setup } = await called.keys(workspace);
      const block = settings.methods.find(({ address }) => address === recipe.method);
      const node = block && (await setup.method(block));
      if (decrypts && !(node && recipe.equals(new KeyRecipe(node, [])))) lacking.add(command);
    } catch (error) {
      if (!hasCode(error, "missing-variable", "config", "io")) throw error;
      lacking.add(command);
    }
  }
  if (lacking.size === 0) return [];
  const [wrapper, hint] =
    declared.wrapper === "terragrunt"
      ? ["Terragrunt", 'set the value in `inputs`, or add "init" and "output" to the commands of its extra_arguments']
      : ["its command", "give the same variables to init, workspace, output and apply, as flags or as TF_VAR_NAME"];
  const inputs = recipe.variables.map((name) => `var.${name}`).join(", ") || "TF_ENCRYPTION";
  const commands = Array.from(lacking, (command) => `\`tofu ${command}\``).join(" or ");
  return [
    wouldFail(`its key depends on ${inputs}, which ${wrapper} gives to \`tofu plan\`, and not to ${commands}`, hint),
  ];
}

export const UNIGNORE = "rename the file, or add it with `git add --force`";

async function needsOf({ deployment, engine, recipe }: ConfiguredKey): Promise<Need[]> {
  const { root, folder } = deployment;
  const blocks = [...engine.settings.providers, ...engine.settings.methods];
  const ephemeral = await Promise.all(recipe.variables.map((name) => root.isEphemeral(name)));
  return [
    recipe.variables.length > 0 && NEEDS.variable,
    (await folder.module()).encryption.some(({ at }) => /\.tofu(\.json)?$/.test(at.source.name)) && NEEDS.tofuFile,
    engine.settings.providers.some(({ metaKey, address }) => metaKey !== address) && NEEDS.alias,
    blocks.some(({ type }) => type === "external") && NEEDS.external,
    recipe.providers.length > 1 && NEEDS.chain,
    ephemeral.includes(true) && NEEDS.ephemeral,
    blocks.some(({ type }) => type === "azure_vault") && NEEDS.azure,
  ].filter((need) => need !== false);
}

/** We run a key group in this process, but tofu has to find the program. */
async function missingProgram({ deployment, recipe: { groupProgram: program } }: ConfiguredKey): Promise<Concern[]> {
  if (!program || basename(program) !== program) return [];
  const { findProgram } = await import("../../core/find-program.ts");
  if (findProgram(program, deployment.folder.path, deployment.inputs.env)) return [];
  const message = `${program} is not on the PATH, so tofu cannot run its key group`;
  return [wouldFail(message, "install it there, or give its path in the key provider's command")];
}

/** The hand-written files with an `encryption` block that git ignores, while it takes the rest of the module. */
export async function ignoredBlock({ folder, site }: Deployment, git: WorkTrees): Promise<string[]> {
  const tree = folder.mentions()?.encryption ? git(folder.path) : undefined;
  if (!tree) return [];
  try {
    const ignored: string[] = [];
    for (const { name, text } of (await folder.module()).encryption.map(({ at }) => at.source)) {
      const path = resolve(site.folder, name);
      if (name.endsWith(".json") || isMarkedGenerated(text) || !factsOf(path)) continue;
      if (await git(path)?.ignores(path)) ignored.push(name);
    }
    if (ignored.length === 0) return [];
    const all = await Promise.all(
      namesIn(folder.path)
        .filter(isConfigFile)
        .map((name) => tree.ignores(resolve(folder.path, name))),
    );
    return folder.layers || all.includes(false) ? ignored : [];
  } catch (error) {
    // The check for a key in git says so when git fails, and a module that cannot be read has its own error.
    if (hasCode(error, "io", "config", "limit")) return [];
    throw error;
  }
}

/** OpenTofu finds a file's key by its provider's name, which a passphrase flag does not know. */
export async function guessedName({ claim }: StateRef, key: Key): Promise<Concern[]> {
  const { deployment, workspace, target, recipe, guessesName } = key;
  if (!deployment.inputs.passphrase || deployment.inputs.keyName !== undefined) return [];
  const written = `a passphrase flag would write it as ${recipe.metaKeys[0]}`;
  const own =
    claim.basis === "url"
      ? undefined
      : await deployment
          .own()
          .keys(workspace)
          .catch(() => undefined);
  if (own?.settings.targetNames.includes(target)) {
    const names = own.settings.providers.map(({ metaKey }) => metaKey);
    if (recipe.metaKeys.every((name) => names.includes(name))) return [];
    const hint =
      "leave the flag out and give an earlier passphrase with --from-passphrase-file, or name the provider with --key-name";
    return [wouldFail(`${written}, which its root module lacks, so tofu could not read it`, hint)];
  }
  const isForTofu = claim.basis === "url" || (claim.live && deployment.folder.mentions());
  if (!guessesName || !isForTofu) return [];
  return [
    wouldFail(
      `${written}, and tofu reads it only if its key provider has that name`,
      "give the provider's name with --key-name",
    ),
  ];
}

/** `tofu` never sees `--config` or a passphrase flag. Its own job may have a TF_ENCRYPTION that we do not see. */
export async function missingBlock({ claim: { deployment, live } }: StateRef): Promise<Concern[]> {
  const { folder, inputs } = deployment;
  if (!live || !folder.mentions() || inputs.env.TF_ENCRYPTION?.trim()) return [];
  if ((await folder.module().catch(() => undefined))?.encryption.length !== 0) return [];
  const hint = "add the block, or set TF_ENCRYPTION in every job that runs tofu there";
  return [asNote(wouldFail("its root module has no encryption block, so tofu cannot read it yet", hint))];
}

export function wouldFail(message: string, hint: string): Concern {
  return { code: "tofu-would-fail", message, hint };
}
