import { fromUtf8 } from "../../core/bytes.ts";
import { TofucryptError } from "../../core/errors.ts";
import type { Concern } from "../../core/findings.ts";
import { memo, once } from "../../core/memo.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { type KeyRecipe, tryRecipe } from "../../deployments/key-recipe.ts";
import { type UnloadedFile, unloadedFiles } from "../../inventory/owning/variable-files.ts";
import { originalOf } from "../../inventory/reference.ts";
import type { RunView } from "../goal.ts";
import type { Key } from "../key.ts";
import type { Task } from "../worklist.ts";
import { SHORTEST_SECRET } from "./key-in-git.ts";
import { deploymentsIn } from "./overridden.ts";
import { ambiguous } from "./owner.ts";
import { isSameSecret } from "./renewal.ts";

// Many teams keep a variable file for each workspace or environment, and one run loads only one of them. Nothing here
// depends on what a file or a workspace is called.

const SEPARATELY =
  "run once for each state, with its --workspace and its --var-file, or declare each in a manifest (docs/fleets.md#the-manifest)";

/** Whether the variable files that no deployment loads would give the same key or another. */
interface Others {
  readonly differing: readonly string[];
  readonly agree: boolean;
}

export function variableFileCheck(run: RunView, drafts: readonly Task[]): (task: Task, key: Key) => Promise<Concern[]> {
  const compared = new WeakMap<KeyRecipe, Promise<Others>>();
  const undeclared = once(() => undeclaredVariables(run));
  const states = run.discovery.listed.filter(({ claim }) => claim.live);
  const counts = new Map<Deployment, number>();
  for (const { claim } of states) counts.set(claim.deployment, (counts.get(claim.deployment) ?? 0) + 1);
  const lineages = new Set(
    drafts.flatMap(({ ref, found }) => (found?.kind === "state" && !originalOf(ref) ? [found.lineage] : [])),
  );
  const inUse = new Map<Deployment, Task[]>();
  for (const task of drafts.filter(({ ref }) => ref.claim.live))
    memo(inUse, task.ref.claim.deployment, () => []).push(task);

  /** Whether the run is about one state, and this file is that state, a copy of it or a plan. */
  function isOnlyState({ ref, found }: Task, { deployment, kind }: Key): boolean {
    // One named workspace is one environment, in however many root modules.
    if (states.length + run.discovery.elsewhere.length > 1 && deployment.inputs.workspace === undefined) return false;
    const isCopy =
      originalOf(ref) !== undefined || inUse.get(deployment)?.some((own) => own.found?.lineage === found?.lineage);
    return Boolean(ref.claim.live || kind === "plan" || isCopy || lineages.size <= 1);
  }

  /** Whether one old key opened every state of the deployment, which shows that they are meant to share one. */
  function sharedOldKey(deployment: Deployment): boolean {
    const [first, ...others] = (inUse.get(deployment) ?? []).flatMap(({ found }) => (found ? [found.opened] : []));
    const isAlike = (other: typeof first): boolean =>
      first?.passphrase ? isSameSecret(first.passphrase, other?.passphrase) : first?.keyName?.id === other?.keyName?.id;
    return first !== undefined && others.every((other) => other && isAlike(other));
  }

  return async (task, key) => {
    const { deployment, recipe } = key;
    const { passphrase, declared } = deployment.inputs;
    if (!deployment.folder.mentions() || (!passphrase && recipe.variables.length === 0)) return [];
    const origins = await Promise.all(recipe.variables.map((name) => deployment.root.originOf(name)));
    const named = origins.find(({ file, declared }) => file && !declared);
    const isSingle = (counts.get(deployment) ?? 0) <= 1;
    // The manifest or Terragrunt has said which inputs this very state has.
    const isPinned = declared && isSingle && origins.some(({ declared, file }) => declared && !file?.automatic);
    const concerns = passphrase ? [] : await undeclared();
    if (named ? isOnlyState(task, key) : isPinned) return concerns;

    const { differing, agree } = await memo(compared, recipe, () => compareWithUnloaded(key, run));
    if (differing.length > 0) {
      const [first, ...more] = differing;
      const files = more.length > 0 ? `${first} and ${more.length} more variable files give` : `${first} gives`;
      return [
        ...concerns,
        ambiguous(`${files} another key, and no deployment loads ${more.length > 0 ? "them" : "it"}`, SEPARATELY),
      ];
    }
    if (!named || isSingle || agree || recipe.usesWorkspace || sharedOldKey(deployment)) return concerns;
    const message = `the key in ${named.origin} would go to several workspaces, and nothing shows that it is meant for them all`;
    return [...concerns, ambiguous(message, SEPARATELY)];
  };
}

async function compareWithUnloaded(key: Key, run: RunView): Promise<Others> {
  const { deployment, workspace, target, recipe } = key;
  // A passphrase flag has no variables, but the key that it stands in for does.
  const own = deployment.inputs.passphrase ? deployment.own() : deployment;
  const matters = ({ variables }: UnloadedFile): boolean =>
    own !== deployment || recipe.variables.some((name) => variables.includes(name));
  const others = { differing: [] as string[], agree: false };
  for (const { file, deployment: withFile } of await unloadedFiles(own, matters, run)) {
    const theirs = await tryRecipe(withFile, workspace, target);
    if (theirs instanceof TofucryptError && (await selectsOtherKey(key, withFile))) others.differing.push(file.label);
    if (!theirs || theirs instanceof TofucryptError) continue;
    const origins = await Promise.all(theirs.variables.map((name) => withFile.root.originOf(name)));
    if (!origins.some((origin) => origin.file === file)) continue;
    if (theirs.equals(recipe)) others.agree = true;
    else others.differing.push(file.label);
  }
  return others;
}

/**
 * For a file with which the key cannot be evaluated. A passphrase that is too short is a placeholder. Another value of a
 * variable that only selects the key, as in `file("${var.env}.key")`, stands for a key that is not on this machine.
 */
async function selectsOtherKey({ deployment, recipe }: Key, withFile: Deployment): Promise<boolean> {
  const passphrase = recipe.passphrase && fromUtf8(recipe.passphrase.reveal());
  for (const name of recipe.variables) {
    const [ours, theirs] = await Promise.all(
      [deployment, withFile].map(({ root }) => root.textOf(name).catch(() => "")),
    );
    if (ours && theirs && ours !== theirs && !(ours.length >= SHORTEST_SECRET && passphrase?.includes(ours)))
      return true;
  }
  return false;
}

/** A `--var` that no root module declares is ignored, so the variable that was meant keeps another value. */
export async function undeclaredVariables(run: RunView): Promise<Concern[]> {
  const { config, variableFlags } = run.inventory.deployments.inputs;
  const names = new Set(config ? [] : variableFlags.flatMap((flag) => ("name" in flag ? [flag.name] : [])));
  for (const { folder } of names.size > 0 ? await deploymentsIn(run) : []) {
    const module = await folder.module().catch(() => undefined);
    for (const name of names) if (!module || module.variables.has(name)) names.delete(name);
  }
  return Array.from(names, (name) => {
    // A base64 passphrase that is given alone parses as a name.
    const shown = /^[a-z][a-z0-9_]{0,30}$/.test(name) ? `var.${name}` : "a variable that was given";
    return ambiguous(
      `no root module declares ${shown}, so the variable that was meant may have another value`,
      "check the name in --var",
    );
  });
}
