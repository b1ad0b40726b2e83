import type { Concern } from "../../core/findings.ts";
import { once } from "../../core/memo.ts";
import type { Call } from "../../core/plugins.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { isSameKey, KeyRecipe } from "../../deployments/key-recipe.ts";
import { fetchesFromState } from "../../deployments/terragrunt/dependencies.ts";
import { SAMPLE } from "../../engine/check.ts";
import { type Recognised, recognise } from "../../format/recognise.ts";
import { nameOfReader, type Reader, tryReader, type Verdict } from "../../inventory/owning/readers.ts";
import type { WorkTrees } from "../../inventory/unpacking/git/work-tree.ts";
import type { RunView } from "../goal.ts";
import type { Key } from "../key.ts";
import { keyOf, type Task } from "../worklist.ts";
import { strangerCheck } from "./strangers.ts";
import { ignoredBlock, UNIGNORE, wouldFail } from "./tofu.ts";

// Whether those who read a state's outputs could still do so after the write.

export function readerCheck(run: RunView, drafts: readonly Task[], git: WorkTrees): (task: Task) => Promise<Concern[]> {
  const { call, readers } = run;
  const strangers = strangerCheck(run, drafts);
  return async (task) => {
    const { ref, actions, found } = task;
    const action = actions.find(({ op }) => op === "seal" || op === "decrypt" || op === "replace");
    const key = action && keyOf(action);
    // A fresh key under the same method locks nobody out, and nor does plaintext in place of plaintext.
    if (!action || (key ? !key.isNew || key.kind !== "state" : !found?.meta)) return [];
    const { of, dependents, uncheckedElsewhere } = await readers();
    const concerns = key && ref.claim.live ? dependencyConcerns(ref.claim.deployment, dependents) : [];
    for (const { location, reason } of ref.claim.live ? uncheckedElsewhere : [])
      concerns.push({ code: "not-covered", level: "note", message: `${location} may read it, and ${reason}` });
    if (key && ref.claim.live && !ref.slot?.store.onDisk) concerns.push(...(await strangers(task)));
    const sample = once(async () => (key ? recognise(await (await key.sealer()).seal(SAMPLE)) : SAMPLE));
    for (const reader of of.get(ref) ?? []) {
      const verdict = await verdictOn(reader, key, sample, call);
      reader.deployment.close();
      concerns.push(...readerConcerns(reader, verdict, "would not be able to open it"));
      for (const label of key && verdict.kind === "opens" ? await ignoredBlock(reader.deployment, git) : [])
        concerns.push(wouldFail(`git ignores ${label}, which ${nameOfReader(reader)} needs to open it`, UNIGNORE));
    }
    return concerns;
  };
}

export function readerConcerns(reader: Reader, verdict: Verdict, problem: string): Concern[] {
  if (verdict.kind === "opens") return [];
  if (verdict.kind === "unchecked")
    return [
      {
        code: "not-covered",
        level: "note",
        message: `its reader ${nameOfReader(reader)} is unchecked: ${verdict.reason}`,
      },
    ];
  const hint =
    "give the reader the key first, with `tofucrypt key add NAME`, and --readers-of for a state of another repository";
  return [{ code: "reader-locked-out", message: `${nameOfReader(reader)} ${problem}: ${verdict.reason}`, hint }];
}

/** A reader with the writer's own recipe needs no trial, and so costs no derivation and no call to a service. */
async function verdictOn(
  reader: Reader,
  key: Key | undefined,
  sample: () => Promise<Recognised>,
  call: Call,
): Promise<Verdict> {
  const { deployment, workspace, target } = reader;
  const engine =
    key && !deployment.inputs.declared?.runsTerraform
      ? await deployment.keys(workspace).catch(() => undefined)
      : undefined;
  const chain = await engine?.settings.target(target).catch(() => undefined);
  for (const method of chain?.methods ?? []) {
    // OpenTofu stops at a method that it cannot set up, and the trial says so.
    const node = await engine?.setup.method(method).catch(() => undefined);
    if (!node || !key) break;
    if (isSameKey(key.recipe, key.deployment, new KeyRecipe(node, []), deployment))
      return { kind: "opens", method: method.address };
  }
  return tryReader(reader, await sample(), call);
}

/** For a unit whose state is, or is about to be, encrypted. */
export function dependencyConcerns(
  { folder, inputs }: Deployment,
  dependents: ReadonlyMap<string, Deployment>,
): Concern[] {
  const dependent = dependents.get(folder.path);
  if (!dependent) return [];
  const lockedOut = (why: string, hint: string): Concern[] => [
    {
      code: "reader-locked-out",
      message: `the dependency of ${dependent.name} on it gets no real outputs once it is encrypted: ${why}`,
      hint,
    },
  ];
  const setting = fetchesFromState(dependent.inputs.env);
  if (setting)
    return lockedOut(
      `${setting} has Terragrunt read them from the stored file itself`,
      "set TG_NO_DEPENDENCY_FETCH_OUTPUT_FROM_STATE=true in every pipeline, and here",
    );
  if (!inputs.declared?.hidesBlock || inputs.env.TF_ENCRYPTION?.trim()) return [];
  const hint = "set disable_dependency_optimization = true in its remote_state";
  return lockedOut("Terragrunt reads them in a folder that lacks the encryption block", hint);
}
