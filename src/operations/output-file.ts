import { basename } from "node:path";
import { hasCode, refusal } from "../core/errors.ts";
import type { Finding } from "../core/findings.ts";
import { factsOf, realPath } from "../core/paths.ts";
import { commandText } from "../deployments/command.ts";
import type { Placed } from "../deployments/workspace-keys.ts";
import { claimedKind, isEmpty, type Plaintext, recognise } from "../format/recognise.ts";
import { discoveryOf } from "../inventory/finding/discover.ts";
import { holdsStateOrPlan } from "../inventory/finding/find-files.ts";
import { ownedFile, shownWorkspace } from "../inventory/finding/locate.ts";
import type { Inventory } from "../inventory/inventory.ts";
import type { StateRef } from "../inventory/reference.ts";
import { checkHoldsNoKey } from "../preflight/checks/key-files.ts";
import { encryptLoose } from "../preflight/goals/copy.ts";
import { overwrite } from "../preflight/goals/replace.ts";
import { keyOf } from "../preflight/worklist.ts";
import { isStateName } from "../stores/local/names.ts";
import { replaceFile } from "../transaction/plain-files.ts";
import { type JobCall, makeWorklist, runOne, stoppedBy } from "./batch.ts";

/** What a command gives out. */
export type Output =
  /** Anything that is no state or plan. */
  | { readonly kind: "report"; readonly bytes: Uint8Array }
  | { readonly kind: "plaintext"; readonly content: Plaintext }
  /** `label` names the content in findings. */
  | { readonly kind: "envelope"; readonly content: Plaintext; readonly keys: Placed; readonly label: string };

export interface Written {
  /** Where the replaced state is kept, encrypted. */
  readonly replacedCopy?: string | undefined;
  readonly findings: readonly Finding[];
}

/** Bytes that `decrypt --raw` gives may be a state or a plan all the same. */
export function rawOutput(bytes: Uint8Array): Output {
  try {
    const content = recognise(bytes);
    if (content.kind !== "envelope" && !content.savedAs) return { kind: "plaintext", content };
  } catch (error) {
    if (!hasCode(error, "malformed", "limit")) throw error;
  }
  return { kind: "report", bytes };
}

/** The bytes of an output that replaces no state. What would stop a write to a store is a note here. */
export async function bytesOf(
  inventory: Inventory,
  output: Output,
  call: JobCall,
): Promise<Written & { bytes: Uint8Array }> {
  if (output.kind !== "envelope")
    return { bytes: output.kind === "report" ? output.bytes : output.content.bytes, findings: [] };
  const { content, keys, label } = output;
  const claim = { ...keys, basis: "working-folder", isLoose: true } as const;
  const ref = { label, claim, group: label, read: async () => undefined };
  const { tasks, findings } = await makeWorklist(
    inventory,
    await discoveryOf(inventory, [ref]),
    encryptLoose(content),
    call,
  );
  const [key] = tasks.flatMap(({ actions }) => actions.map(keyOf));
  const [error] = tasks.flatMap((task) => task.error ?? stoppedBy(task) ?? []);
  if (error || !key) throw error;
  return { bytes: await (await key.sealer()).seal(content), findings: findings.list() };
}

/** Writes the file of `-o`, whole or not at all. Over a state it has the guards of `push`. */
export async function writeOutputFile(
  inventory: Inventory,
  path: string,
  output: Output,
  call: JobCall,
): Promise<Written> {
  const [real, size] = [realPath(path), factsOf(path)?.size];
  const isNamedAsState = [path, real].some(isStateName);
  const holdsOne = size !== undefined && (await holdsStateOrPlan(real).catch(() => false));
  if (size !== undefined) await checkHoldsNoKey(inventory, path, holdsOne);
  const mayBeStored = holdsOne || isNamedAsState || (await isNamedByWorking(inventory, path));
  const ref = mayBeStored ? await ownedFile(inventory, path, call) : undefined;
  // Where the backend is remote, a file at the local backend's place is in use only if it was left there.
  const isLive = ref?.claim.live && (size !== undefined || (await isLocal(ref)));
  const mayHoldOne = Boolean(holdsOne || (size && isNamedAsState));

  if (output.kind === "report" && (isLive || mayHoldOne))
    throw refusal("it holds a state or a plan, which this output would destroy", "name another file");
  if (ref && output.kind === "envelope" && (isLive || ref.claim.workspace)) checkSameDeployment(ref, output.keys);
  if (ref && output.kind !== "report" && (isLive || (mayHoldOne && !(await holdsPlan(ref, call))))) {
    if (output.content.kind !== "state")
      throw refusal(
        `it ${isLive ? "is a state in use" : "holds a state"}, and the output is a plan`,
        "name another file",
      );
    const goal = overwrite(output.content, output.kind === "envelope");
    const { effect, findings } = await runOne(inventory, await destination(inventory, ref, output), goal, call);
    if (effect.action.outcome !== "disposable") return { replacedCopy: effect.copy, findings };
  }
  const { bytes, findings } = await bytesOf(inventory, output, call);
  call.signal?.throwIfAborted();
  await replaceFile(real, bytes);
  return { findings };
}

/** A state in use has its owner's keys. Any other file has the keys that the command works with. */
async function destination({ deployments }: Inventory, ref: StateRef, output: Output): Promise<StateRef> {
  const { claim } = ref;
  const wanted = deployments.inputs.workspace;
  if (output.kind === "envelope" && wanted && claim.workspace && wanted !== claim.workspace)
    throw refusal(`its path puts it in the workspace ${claim.workspace}, not ${wanted}`, "leave --workspace out");
  if (claim.live || claim.workspace) return ref;
  const keys = output.kind === "envelope" ? output.keys : { deployment: await deployments.working() };
  return { ...ref, claim: { ...claim, ...keys } };
}

async function holdsPlan(ref: StateRef, call: JobCall): Promise<boolean> {
  try {
    const bytes = await ref.read(call);
    return (
      bytes !== undefined && !isEmpty(bytes) && claimedKind(recognise(bytes)) === "plan" && !isStateName(ref.label)
    );
  } catch (error) {
    // A plan that was cut off is still no state.
    if (hasCode(error, "malformed", "limit")) return /(^|\.)tfplan$/.test(basename(ref.label));
    throw error;
  }
}

/** `encrypt` uses the working folder's keys, whichever file it writes. */
function checkSameDeployment({ claim: { deployment }, label }: StateRef, keys: Placed): void {
  if (deployment === keys.deployment || deployment.keysOverridden) return;
  throw refusal(
    `it is a state of ${deployment.name}, and would get the key of ${keys.deployment.name === "." ? "this folder" : keys.deployment.name}`,
    `store it with push, which uses that root module's own key:\n${commandText(deployment.site, deployment.inputs, ["push", "FILE", label])}`,
  );
}

async function isNamedByWorking({ deployments, site }: Inventory, path: string): Promise<boolean> {
  for (const candidate of deployments.at(site.folder))
    if (await shownWorkspace(await candidate.outline(), path)) return true;
  return false;
}

function isLocal({ claim }: StateRef): Promise<boolean> {
  return claim.deployment.backend.type().then(
    (type) => type === "local",
    () => true,
  );
}
