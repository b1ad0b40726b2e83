import { basename } from "node:path";
import { isVariableFile } from "../config/assignments.ts";
import { isConfigFile } from "../config/folder.ts";
import { hasCode, refusal } from "../core/errors.ts";
import { factsOf, realPath } from "../core/paths.ts";
import { writeDurably } from "../core/write-file.ts";
import { commandText } from "../deployments/command.ts";
import type { Placed } from "../deployments/workspace-keys.ts";
import { type Plaintext, recognise } from "../format/recognise.ts";
import { holdsStateOrPlan } from "../inventory/finding/find-files.ts";
import { ownedFile, shownWorkspace } from "../inventory/finding/locate.ts";
import type { Inventory } from "../inventory/inventory.ts";
import type { StateRef } from "../inventory/reference.ts";
import { isStateName } from "../stores/local/names.ts";
import type { WriteCall } from "./intent.ts";
import { sealLoose } from "./key-maker.ts";
import { transact } from "./transaction.ts";

/** What a command gives out. */
export type Output =
  /** Anything that is no state or plan. */
  | { readonly kind: "report"; readonly bytes: Uint8Array }
  | { readonly kind: "plaintext"; readonly content: Plaintext }
  | { readonly kind: "envelope"; readonly content: Plaintext; readonly keys: Placed };

export interface Written {
  /** Where the replaced state is kept, encrypted. */
  readonly replacedCopy?: string | undefined;
  readonly warnings: readonly string[];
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

/** The bytes of an output that goes to no file of its own, such as to a pipe. */
export async function bytesOf(output: Output, call: WriteCall): Promise<Uint8Array> {
  if (output.kind === "report") return output.bytes;
  return output.kind === "plaintext" ? output.content.bytes : sealLoose(output.keys, output.content, call);
}

/** Writes the file of `-o`, whole or not at all. A state that a `tofu` uses is written as any stored state is. */
export async function writeOutputFile(
  inventory: Inventory,
  path: string,
  output: Output,
  call: WriteCall,
): Promise<Written> {
  const [real, size] = [realPath(path), factsOf(path)?.size];
  const names = [path, real];
  if (size !== undefined && names.some((name) => isConfigFile(basename(name)) || isVariableFile(name)))
    throw refusal("it is a configuration or variable file, and may hold the only copy of a key", "name another file");
  const holdsOne = size !== undefined && (await holdsStateOrPlan(real).catch(() => false));
  const mayBeStored = holdsOne || names.some(isStateName) || (await isNamedByWorking(inventory, path));
  const ref = mayBeStored ? await ownedFile(inventory, path, call) : undefined;
  // Where the backend is remote, a file at the local backend's place is in use only if it was left there.
  const live = ref?.claim.live && (size !== undefined || (await isLocal(ref)));

  if (output.kind === "report" && (live || holdsOne || (size && names.some(isStateName))))
    throw refusal("it holds a state or a plan, which this output would destroy", "name another file");
  if (ref && live && output.kind !== "report") return overwriteState(inventory, ref, output, call);
  if (ref && output.kind === "envelope" && ref.claim.workspace) checkSameDeployment(ref, output.keys);
  const bytes = await bytesOf(output, call);
  call.signal?.throwIfAborted();
  if (ref && size !== undefined && (ref.claim.workspace || names.some(isStateName)))
    await transact(ref, call, (transaction) => transaction.replaceCopy(bytes));
  else await writeDurably(real, [bytes]);
  return { warnings: [] };
}

async function overwriteState(
  { deployments }: Inventory,
  ref: StateRef,
  output: Exclude<Output, { kind: "report" }>,
  call: WriteCall,
): Promise<Written> {
  if (output.content.kind !== "state")
    throw refusal("it is a state in use, and the output is a plan", "name another file");
  const encrypted = output.kind === "envelope";
  if (encrypted) checkSameDeployment(ref, output.keys);
  const wanted = deployments.inputs.workspace;
  if (encrypted && wanted && ref.claim.workspace && wanted !== ref.claim.workspace)
    throw refusal(`its path puts it in the workspace ${ref.claim.workspace}, not ${wanted}`, "leave --workspace out");

  return transact(ref, { ...call, create: true }, async (transaction) => {
    const write = await transaction.prepare({ kind: "overwrite", encrypted });
    call.signal?.throwIfAborted();
    const { copy } = await write.commit(output.content);
    return { replacedCopy: copy, warnings: [...transaction.notes, ...write.warnings] };
  });
}

/** `encrypt` uses the working folder's keys, whichever file it writes. */
function checkSameDeployment({ claim: { deployment }, label }: StateRef, keys: Placed): void {
  if (deployment === keys.deployment || deployment.hasOtherKeys) return;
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
