import { type Concern, type Findings, fails } from "../../core/findings.ts";
import { memo } from "../../core/memo.ts";
import { type KeyRecipe, recipeOf } from "../../deployments/key-recipe.ts";
import { subjectOf } from "../../inventory/reference.ts";
import { workTrees } from "../../inventory/unpacking/git/work-tree.ts";
import type { Goal, RunView } from "../goal.ts";
import type { ConfiguredKey, Key } from "../key.ts";
import { goesAhead, keyOf, type Task } from "../worklist.ts";
import { keyInGit } from "./key-in-git.ts";
import { type Override, overrides, runInputsOf } from "./overridden.ts";
import { ownerDoubts } from "./owner.ts";
import { readerCheck } from "./readers.ts";
import { guessedName, invalidValues, unrunnable } from "./tofu.ts";
import { unchangedKey } from "./unchanged.ts";
import { KeyEvidence } from "./unproven.ts";
import { undeclaredVariables, variableFileCheck } from "./variable-files.ts";

// A file that is written under the wrong key locks its owner out, and no verification notices. These checks look for
// evidence of that, and of all other harm that a write is known to do. A guess, such as one from a file's name, decides
// nothing here. No check makes or recovers a key where comparing two recipes gives the answer.

export interface Checks {
  /** What speaks against one task. */
  of(task: Task): Promise<Concern[]>;
  /** The stops that other tasks raised about an input of the whole run, which this task gets too. Ask after `of`. */
  sharedWith(task: Task): Promise<Concern[]>;
  hasUntriedPassphrase(tasks: readonly Task[]): boolean;
  /** Notes the inputs that went into nothing, unless a stop has said so. */
  noteUnused(): Promise<void>;
}

export function checksFor(
  run: RunView,
  { destination }: Goal<unknown>,
  drafts: readonly Task[],
  findings: Findings,
): Checks {
  const { inventory, call } = run;
  const git = workTrees({ env: inventory.deployments.inputs.env, signal: call.signal });
  const evidence = new KeyEvidence(run, drafts);
  const variableFiles = variableFileCheck(run, drafts);
  const readers = readerCheck(run, drafts, git);
  const stoppedInputs = new Map<string, Concern>();

  // Many files have one recipe, so what depends on nothing else is asked once.
  const ofOverrides = perRecipe((key) => overrides(key, run));
  const ofSecret = perRecipe(async (key) => [...(await keyInGit(key, git)), ...(await invalidValues(key))]);
  const ofModule = perRecipe((key) => unrunnable(key, git, call));
  const ofOldKeys = perRecipe(unchangedKey);

  async function ofNewKey(task: Task, key: Key): Promise<Concern[]> {
    const { claim } = task.ref;
    // One plan that is encrypted on its own is an artifact, which need not be for this root module's tofu.
    if (key.kind === "plan" && claim.alone && !task.found?.opened) return ofSecret(key);
    const isForTofu = destination !== "backup" && claim.basis !== "url";
    // Whoever gives a backup another key means that.
    const mayOverride = isForTofu || (destination === "backup" && !key.deployment.hasOtherKeys);
    const overridden: Override[] = mayOverride ? await ofOverrides(key) : [];
    for (const { input, ...concern } of overridden)
      if (input && fails(findings.judge(concern, subjectOf(task.ref)), false))
        memo(stoppedInputs, input, () => concern);
    const all = await Promise.all([
      ownerDoubts(task, key, run),
      variableFiles(task, key),
      evidence.concerns(task, key),
      ofSecret(key),
      isForTofu ? ofModule(key) : [],
      destination === "backup" ? [] : guessedName(task.ref, key),
    ]);
    return [...overridden, ...all.flat()];
  }

  return {
    async of(task) {
      const key = newKeyOf(task);
      const primary = await primaryOf(task, run);
      return [
        ...(key ? await ofNewKey(task, key) : []),
        ...(primary && destination === "store" ? await ofOldKeys(primary) : []),
        ...(await readers(task)),
      ];
    },

    async sharedWith(task) {
      const key = newKeyOf(task);
      if (!key || stoppedInputs.size === 0 || task.concerns?.some(({ code }) => code === "key-overridden")) return [];
      return (await runInputsOf(key)).flatMap((input) => stoppedInputs.get(input) ?? []);
    },

    async noteUnused() {
      const said = new Set(findings.list().map(({ message }) => message));
      for (const { message, hint } of destination === "store" ? await undeclaredVariables(run) : [])
        if (!said.has(message)) findings.add({ code: "unused-variable", message, hint });
    },

    hasUntriedPassphrase: (tasks) => tasks.filter(goesAhead).some((task) => evidence.isUntried(newKeyOf(task))),
  };
}

function newKeyOf({ actions }: Task): Key | undefined {
  return actions.map(keyOf).find((key) => key?.isNew);
}

/** The key that the file gets, or else has and keeps. */
async function primaryOf({ ref, actions, found }: Task, { call }: RunView): Promise<ConfiguredKey | undefined> {
  const chosen = actions.map(keyOf).find(Boolean);
  const { engine, workspace, usedFallback } = found?.opened ?? {};
  if (chosen || !engine || usedFallback || !found?.kind) return chosen;
  const target = call.target ?? found.kind;
  const recipe = await recipeOf(engine, target);
  return recipe && { deployment: ref.claim.deployment, workspace, target, engine, recipe };
}

export function perRecipe<T>(check: (key: ConfiguredKey) => Promise<T>): (key: ConfiguredKey) => Promise<T> {
  const known = new WeakMap<KeyRecipe, Promise<T>>();
  return (key) => memo(known, key.recipe, () => check(key));
}
