import { basename } from "node:path";
import { readSavedBackend } from "../../config/saved-backend.ts";
import { refusal } from "../../core/errors.ts";
import { factsOf } from "../../core/paths.ts";
import { atMost } from "../../core/turns.ts";
import type { Base, Wanted } from "../candidate.ts";
import { Deployment } from "../deployment.ts";
import { observe, type Wrapper } from "../observing/observe.ts";
import { valuesIn } from "../observing/outputs.ts";
import { unitOfCache } from "../terragrunt/layout.ts";

/** Commands generate files where they work, and nothing tells beforehand where that is. */
const inTurn = atMost(1);

/** A script may print its secrets, so only these phrases of Make and of shells are shown. */
const CAUSES =
  /No rule to make target '[\w./-]{1,40}'|No targets specified and no makefile found|\[[\w./-]{1,40}:\d+: [\w./-]{1,40}\] Error \d+|\b[a-z][a-z0-9._-]{0,14}: (command )?not found|\b[A-Z][A-Z0-9_]{0,39}: (unbound variable|parameter (null or )?not set)|\/dev\/tty: [A-Za-z ]+|No such file or directory|Permission denied/g;

/** The deployment that the manifest's `command` gives `tofu`. */
export async function observeCommand(
  base: Base,
  wanted: Wanted,
  words: readonly string[],
  sharesFolder: boolean,
): Promise<Deployment> {
  let lacksOutputs = false;
  const wrapper: Wrapper = {
    name: "its command",
    origin: `the command of ${wanted.name}`,
    words: () => words,
    hide: (stderr) => [...new Set(stderr.match(CAUSES))].join("\n"),
    outputs: ({ json, problem }) => {
      if (problem) throw problem;
      lacksOutputs ||= Object.keys(valuesIn(json)).length === 0;
      return json;
    },
    async placeOf(work) {
      const unit = unitOfCache(work);
      return unit ? { path: unit, work, layers: [unit] } : { path: work, work };
    },
  };
  // Terragrunt, under Make, must find a stand-in too.
  const [bare] = /^(tofu|terraform)/.exec(basename(wanted.env.TG_TF_PATH ?? "")) ?? [];
  const env = bare ? { ...wanted.env, TG_TF_PATH: bare } : wanted.env;
  const { deployment, isInitialised } = await inTurn(() => observe(base, { ...wanted, env }, wrapper));
  if (lacksOutputs && deployment.folder.layers)
    throw refusal(
      "its command runs Terragrunt, which may have used a mock for a dependency that has no outputs",
      "name the unit's folder as dir, with no command",
    );
  await checkBackend(deployment, isInitialised, sharesFolder);
  if (factsOf(deployment.folder.path)) return deployment;
  // It worked in a temporary folder, so its own stands for that.
  const { path, name } = wanted.folder;
  return new Deployment({ ...deployment, folder: { ...deployment.folder, path, name, work: path } });
}

/** What an earlier `init` saved is one environment's, and without any the backend's settings are not known. */
async function checkBackend(
  { inputs, folder, backend }: Deployment,
  isInitialised: boolean,
  sharesFolder: boolean,
): Promise<void> {
  if (!inputs.declared?.usesSavedBackend || !folder.mentions()?.backend || !(await folder.module()).backend) return;
  const isUnknown = !isInitialised && !(await readSavedBackend(folder, inputs.env));
  const choices = sharesFolder ? (await backend.arguments().catch(() => undefined))?.chosenBy.values() : undefined;
  if (isUnknown || [...(choices ?? [])].some(({ isSaved }) => isSaved))
    throw refusal(
      "its command does not give `tofu init` the backend's settings, so it is not known which state is this deployment's",
      'have it initialise every time, as in ["make", "-B", "init", "plan"]',
    );
}
