import { basename } from "node:path";
import { factsOf } from "../../core/paths.ts";
import { atMost } from "../../core/turns.ts";
import type { Base, Wanted } from "../candidate.ts";
import { Deployment } from "../deployment.ts";
import { observe, type Wrapper } from "../observing/observe.ts";
import { unitOfCache } from "../terragrunt/layout.ts";

/** Commands generate files where they work, and nothing tells beforehand where that is. */
const inTurn = atMost(1);

/** A script may print its secrets, so only these phrases of Make and of shells are shown. */
const CAUSES =
  /No rule to make target '[\w./-]{1,40}'|No targets specified and no makefile found|\[[\w./-]{1,40}:\d+: [\w./-]{1,40}\] Error \d+|\b[a-z][a-z0-9._-]{0,14}: (command )?not found|\b[A-Z][A-Z0-9_]{0,39}: (unbound variable|parameter (null or )?not set)|\/dev\/tty: [A-Za-z ]+|No such file or directory|Permission denied/g;

/** The deployment that the manifest's `command` gives `tofu`. */
export async function observeCommand(base: Base, wanted: Wanted, words: readonly string[]): Promise<Deployment> {
  const wrapper: Wrapper = {
    name: "its command",
    origin: `the command of ${wanted.name}`,
    words: () => words,
    hide: (stderr) => [...new Set(stderr.match(CAUSES))].join("\n"),
    outputs: ({ json, problem }) => {
      if (problem) throw problem;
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
  const { deployment } = await inTurn(() => observe(base, { ...wanted, env }, wrapper));
  if (factsOf(deployment.folder.path)) return deployment;
  // It worked in a temporary folder, so its own stands for that.
  const { path, name } = wanted.folder;
  return new Deployment({ ...deployment, folder: { ...deployment.folder, path, name, work: path } });
}
