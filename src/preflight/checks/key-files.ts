import { readFile } from "node:fs/promises";
import { basename, resolve } from "node:path";
import { isVariableFile } from "../../config/assignments.ts";
import { isConfigFile } from "../../config/folder.ts";
import { refusal, TofucryptError } from "../../core/errors.ts";
import { MAX_CONFIG_BYTES } from "../../core/limits.ts";
import { factsOf, realPath } from "../../core/paths.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { commandsOf } from "../../deployments/key-recipe.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { surveyOwners } from "../../inventory/owning/survey.ts";

/** Refuses to overwrite an existing file that a key is made from. `isState` says that it holds a state or a plan. */
export async function checkHoldsNoKey(inventory: Inventory, path: string, isState: boolean): Promise<void> {
  if ([path, realPath(path)].some((name) => isConfigFile(basename(name)) || isVariableFile(name)))
    throw refusal("it is a configuration or variable file, and may hold the only copy of a key", "name another file");
  const { identity = "", size = 0 } = factsOf(path) ?? {};
  if (isState || size === 0 || size > MAX_CONFIG_BYTES) return;
  // Any root module of the checkout may read it, also one that this run has no use for.
  let isUsed = false;
  for (const deployment of await (await surveyOwners(inventory, [path])).everyDeployment())
    isUsed ||= await usesInKey(deployment, path);
  if (isUsed || inventory.site.inputFiles.has(identity))
    throw refusal("the configuration reads it, and it may hold the only copy of a key", "name another file");
}

/** Evaluates every key provider and method, which makes the run read their files. It asks nothing and contacts nothing. */
async function usesInKey(deployment: Deployment, path: string): Promise<boolean> {
  const { folder, inputs } = deployment;
  if (!folder.mentions()?.encryption && !inputs.env.TF_ENCRYPTION) return false;
  const orNone = (error: unknown): undefined | Promise<never> =>
    error instanceof TofucryptError ? undefined : Promise.reject(error);
  const engine = await deployment.own().with({}).keys().catch(orNone);
  if (!engine) return false;
  const { settings, setup } = engine;
  const nodes = await Promise.all([
    ...settings.providers.map((block) => setup.provider(block).catch(orNone)),
    ...settings.methods.map((block) => setup.method(block).catch(orNone)),
  ]);
  // A program's arguments name its script, its key or its group file.
  const words = nodes.flatMap((node) => (node ? commandsOf(node) : []));
  const identity = factsOf(path)?.identity;
  if (words.some((word) => factsOf(resolve(folder.path, word))?.identity === identity)) return true;
  const passphrases = await engine.groupPassphrases();
  const content = passphrases.length > 0 ? await readFile(path) : undefined;
  return passphrases.some((passphrase) => content?.includes(Buffer.from(passphrase.reveal())));
}
