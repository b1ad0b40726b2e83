import { type Concern, type Findings, fails } from "../../core/findings.ts";
import { memo } from "../../core/memo.ts";
import { type KeyRecipe, recipeOf } from "../../deployments/key-recipe.ts";
import { originalOf, subjectOf } from "../../inventory/reference.ts";
import { workTrees } from "../../inventory/unpacking/git/work-tree.ts";
import type { Goal, RunView } from "../goal.ts";
import type { ConfiguredKey, KeptKey, Key } from "../key.ts";
import { changesStore, goesAhead, keyOf, keysOf, newKeyOf, type Task } from "../worklist.ts";
import { keyInGit } from "./key-in-git.ts";
import { passphraseCheck, skippedMembers } from "./members.ts";
import { type Override, overrides, runInputsOf } from "./overridden.ts";
import { ownerDoubts } from "./owner.ts";
import { readerCheck } from "./readers.ts";
import { guessedName, invalidValues, missingBlock, unrunnable } from "./tofu.ts";
import { unchangedKey } from "./unchanged.ts";
import { KeyEvidence } from "./unproven.ts";
import { undeclaredVariables, variableFileCheck } from "./variable-files.ts";

// A file that is written under the wrong key locks its owner out, and no verification notices. These checks look for
// evidence of that, and of all other harm that a write is known to do. A guess, such as one from a file's name, decides
// nothing here. No check makes or recovers a key where comparing two recipes gives the answer.

export interface Checks {
  /** The concerns about one task. */
  of(task: Task): Promise<Concern[]>;
  /** The stops of other tasks that hold this one back too: its state's, and those about an input that it gets. Ask after `of`. */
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
  const passphrases = passphraseCheck(drafts);
  const readers = readerCheck(run, drafts, git);
  const stoppedInputs = new Map<string, Concern>();
  const stopsByLabel = new Map<string | undefined, Concern[]>();
  const isStop = (concern: Concern, { ref }: Task): boolean => fails(findings.judge(concern, subjectOf(ref)), false);

  // Many files have one recipe, so what depends on nothing else is asked once.
  const ofOverrides = perRecipe((key) => overrides(key, run));
  const ofSecret = perRecipe(async (key) => [...(await keyInGit(key, git)), ...(await invalidValues(key))]);
  const ofModule = perRecipe((key) => unrunnable(key, git, call));
  const ofOldKeys = perRecipe(unchangedKey);

  async function ofNewKey(task: Task, key: Key): Promise<Concern[]> {
    const { claim } = task.ref;
    // One plan that is encrypted on its own is an artifact, which need not be for this root module's tofu.
    if (key.kind === "plan" && claim.alone && !task.found?.opened) return ofSecret(key);
    // A backup may well have another key than its state, if the user gives one.
    if (destination === "backup" && key.deployment.keysOverridden) return ofSecret(key);
    const isForTofu = destination !== "backup" && claim.basis !== "url";
    const overridden: Override[] = isForTofu || destination === "backup" ? await ofOverrides(key) : [];
    for (const { input, ...concern } of overridden)
      if (input && isStop(concern, task)) memo(stoppedInputs, input, () => concern);
    const all = await Promise.all([
      ownerDoubts(task, key, run),
      variableFiles(task, key),
      evidence.concerns(task, key),
      ofSecret(key),
      isForTofu ? ofModule(key) : [],
      // An output under an overriding key has a note already, and needs no second one.
      destination === "output" && overridden.length > 0 ? [] : guessedName(task.ref, key),
      isForTofu && !task.found?.meta ? missingBlock(task.ref) : [],
    ]);
    return [...overridden, ...all.flat()];
  }

  return {
    async of(task) {
      const key = newKeyOf(task);
      const primary = await primaryOf(task, run);
      const [written] = task.actions.flatMap(keysOf);
      const concerns = [
        ...(written ? [...(await skippedMembers(written)), ...(await passphrases(task, written))] : []),
        ...(key ? await ofNewKey(task, key) : []),
        ...(primary && destination === "store" ? await ofOldKeys(primary) : []),
        ...(await readers(task)),
      ];
      stopsByLabel.set(
        task.ref.label,
        [...(task.concerns ?? []), ...concerns].filter((each) => isStop(each, task)),
      );
      return concerns;
    },

    async sharedWith(task) {
      const key = newKeyOf(task);
      const inputs = key && stoppedInputs.size > 0 ? await runInputsOf(key) : [];
      return [
        ...inputs.flatMap((input) => stoppedInputs.get(input) ?? []),
        ...((changesStore(task) && stopsByLabel.get(originalOf(task.ref))) || []),
      ].filter(({ code }) => !task.concerns?.some((own) => own.code === code));
    },

    async noteUnused() {
      const said = new Set(findings.list().map(({ message }) => message));
      for (const { message, hint } of destination === "store" ? await undeclaredVariables(run) : [])
        if (!said.has(message)) findings.add({ code: "unused-variable", message, hint });
    },

    hasUntriedPassphrase: (tasks) => tasks.filter(goesAhead).some((task) => evidence.isUntried(newKeyOf(task))),
  };
}

/** The key that the file gets, or else has and keeps. */
async function primaryOf({ ref, actions, found }: Task, { call }: RunView): Promise<KeptKey | undefined> {
  const chosen = actions.map(keyOf).find(Boolean);
  const { engine, workspace, usedFallback } = found?.opened ?? {};
  if (chosen || !engine || usedFallback || !found?.kind) return chosen;
  const target = call.target ?? found.kind;
  const recipe = await recipeOf(await engine(), target);
  return recipe && { deployment: ref.claim.deployment, workspace, target, engine, recipe };
}

export function perRecipe<T>(check: (key: ConfiguredKey) => Promise<T>): (key: KeptKey) => Promise<T> {
  const known = new WeakMap<KeyRecipe, Promise<T>>();
  return (key) => memo(known, key.recipe, async () => check({ ...key, engine: await key.engine() }));
}
