import { DEFAULT_VALUE } from "../../config/variables.ts";
import { hasCode, TofucryptError } from "../../core/errors.ts";
import { memo } from "../../core/memo.ts";
import { commandLine } from "../../core/printable.ts";
import { commandText, fileFlag } from "../../deployments/command.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import type { Inputs } from "../../deployments/inputs.ts";
import { tryRecipe } from "../../deployments/key-recipe.ts";
import type { WriteCall } from "../intent.ts";
import type { NewKey } from "./new-key.ts";

// Keys that may be intended. Each warning names the root module and the command that undoes the write, and reads the
// same for all of that root module's files.

const withoutEnvironment = new WeakMap<Deployment, Deployment>();
const withoutFlags = new WeakMap<Deployment, Deployment>();

export async function keyWarnings(key: NewKey, call: WriteCall): Promise<string[]> {
  const { deployment, basis } = key.ref.claim;
  const ofRoot = basis !== "url" && deployment.folder.mentions();
  return [...(ofRoot ? await replacedKey(key, call) : []), ...(await doubtfulVariables(key, call))];
}

/** `--config`, a passphrase flag or TF_ENCRYPTION gives another key than the root module's own block. */
async function replacedKey(key: NewKey, call: WriteCall): Promise<string[]> {
  const { deployment } = key.ref.claim;
  const source = outsideSource(deployment);
  if (!source) return [];
  const own = await tryRecipe(source.without, key.workspace, key.target);
  const undo = (...flags: string[]): string =>
    source.prefix +
    migrateCommand(deployment, [...flags, ...source.asOldKey], {
      fromConfigs: [],
      fromVarFiles: [],
      fromPassphrases: [],
    });
  if (!own) {
    if (!call.several || call.sameKey) return [];
    return [
      `${nameOf(deployment)} has no key of its own, and gets the key of ${source.name} like the others in this run. ` +
        `If tofu does not get that key there, undo this with: ${undo("--to-plaintext")}`,
    ];
  }
  if (!(own instanceof TofucryptError) && own.equals(key.recipe)) return [];
  // A block may leave its method or its passphrase to TF_ENCRYPTION.
  if (!deployment.hasOtherKeys && hasCode(own, "config") && (await isCompleted(source.without, key))) return [];
  return [
    `${source.name} replaces the key in the encryption block of ${nameOf(deployment)}. ` +
      `If tofu does not get the same key there, undo this with: ${undo()}`,
  ];
}

interface OutsideSource {
  readonly name: string;
  /** The deployment as it is without that source. */
  readonly without: Deployment;
  /** The flags that read with that source, and what must stand before the command for them to work. */
  readonly asOldKey: readonly string[];
  readonly prefix: string;
}

function outsideSource(deployment: Deployment): OutsideSource | undefined {
  const { config, passphrase, env } = deployment.inputs;
  const without = deployment.own();
  if (config) return { name: "--config", without, asOldKey: fileFlag("--from-config", config), prefix: "" };
  if (passphrase) {
    const [flag = "", value = "..."] = passphrase.flag;
    const asOldKey = [flag === "--passphrase-env" ? "--from-passphrase-env" : "--from-passphrase-file", value];
    return { name: "the passphrase flag", without, asOldKey, prefix: "" };
  }
  if (!env.TF_ENCRYPTION?.trim() || deployment.inputs.declared?.envOrigins.TF_ENCRYPTION) return undefined;
  return {
    name: "TF_ENCRYPTION",
    without: memo(withoutEnvironment, deployment, () => deployment.with({ env: { ...env, TF_ENCRYPTION: undefined } })),
    asOldKey: ["--from-config", "/dev/stdin"],
    prefix: "printenv TF_ENCRYPTION | env -u TF_ENCRYPTION ",
  };
}

/** Whether the method in use is the one that the block names, if it names any. */
async function isCompleted(own: Deployment, { workspace, target, engine }: NewKey): Promise<boolean> {
  const named = await own
    .keys(workspace)
    .then(({ settings }) => settings.target(target))
    .catch(() => undefined);
  return !named || named.methods[0].address === (await engine.requireTarget(target)).methods[0].address;
}

async function doubtfulVariables(key: NewKey, call: WriteCall): Promise<string[]> {
  const { deployment } = key.ref.claim;
  const workspace = key.workspace ?? (await deployment.workspace());
  const warnings: string[] = [];
  for (const name of key.recipe.variables) {
    const origin = await deployment.root.originOf(name);
    const subject = `the key of ${nameOf(deployment)} depends on`;
    const fromVarFiles = [{ path: "", label: "" }];
    const undo =
      `If that value is wrong, put it in a variable file, set the right one, and run: ` +
      migrateCommand(deployment, [], { fromConfigs: [], fromVarFiles, fromPassphrases: [] });
    if (origin === DEFAULT_VALUE) warnings.push(`${subject} the default of var.${name}. ${undo}`);
    if (await deployment.root.breaksValidation(name, workspace))
      warnings.push(`${subject} var.${name}, whose value from ${origin.origin} breaks its validation. ${undo}`);
  }
  return [...warnings, ...(call.several && !call.sameKey ? await overriddenFiles(key) : [])];
}

/** In a run over several root modules, a `--var` or `--var-file` beats the key that one has in a file or the manifest. */
async function overriddenFiles({ ref, workspace, target, recipe }: NewKey): Promise<string[]> {
  const { deployment } = ref.claim;
  const { variableFlags } = deployment.inputs;
  if (variableFlags.length === 0 || recipe.variables.length === 0) return [];
  const alone = memo(withoutFlags, deployment, () => deployment.with({ variableFlags: [] }));
  const own = await tryRecipe(alone, workspace, target);
  if (!own || own instanceof TofucryptError || own.equals(recipe)) return [];
  for (const name of own.variables) {
    const [before, now] = [await alone.root.originOf(name), await deployment.root.originOf(name)];
    if (!before.declared || now.declared) continue;
    const fromVarFiles = [now.file ?? { path: "", label: "" }];
    return [
      `${now.origin} replaces the key that ${nameOf(deployment)} has in ${before.origin}. ` +
        `If tofu does not get the same key there, undo this with: ${migrateCommand(deployment, [], { variableFlags: [], fromVarFiles })}`,
    ];
  }
  return [];
}

/** `migrate` on the whole root module, back to its own keys. */
function migrateCommand(
  { site, inputs, folder }: Deployment,
  flags: readonly string[],
  changes: Partial<Inputs>,
): string {
  const own = { config: undefined, passphrase: undefined, keyName: undefined };
  const selected = inputs.workspace ? ["--workspace", inputs.workspace] : [];
  return commandText(site, { ...inputs, ...own, ...changes }, ["migrate", folder.name, ...selected, ...flags]);
}

function nameOf({ name, inputs }: Deployment): string {
  return name === "."
    ? "this root module"
    : `the ${inputs.declared ? "deployment" : "root module"} ${commandLine(name)}`;
}
