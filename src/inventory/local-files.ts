import { dirname } from "node:path";
import { decodeText } from "../core/bytes.ts";
import { refusal } from "../core/errors.ts";
import { memo } from "../core/memo.ts";
import { ancestors, factsOf, realPath } from "../core/paths.ts";
import type { Call } from "../core/plugins.ts";
import { SNIFF_BYTES, sniff } from "../format/sniff.ts";
import { isStateName } from "../stores/local/names.ts";
import { guardOf } from "../stores/local/store.ts";
import { isBackendSettings } from "./data-folder.ts";
import type { Inventory } from "./inventory.ts";
import type { Owned } from "./ownership.ts";
import { type Claim, type Failure, type StateRef, storedRef } from "./reference.ts";
import { settle } from "./rivals.ts";
import { readHead } from "./walk.ts";

/**
 * Finds every root module that could name one of `paths` in its local backend: those above them, and all in the
 * working folder and its git checkout. `others` are the modules in the folders that were `walked` already.
 */
export async function surveyRoots(
  inventory: Inventory,
  paths: readonly string[],
  known: { readonly walked: readonly string[]; readonly inUse: readonly string[]; readonly others: readonly string[] },
): Promise<void> {
  const { ownership } = inventory;
  for (const path of paths) if (!isStateName(path) && beginsState(path)) ownership.noteState(path);
  const folders = new Set(paths.flatMap((path) => [dirname(path), dirname(realPath(path))]));
  await ownership.survey(known.inUse, true);
  await ownership.survey(
    new Set([...known.others, ...[...known.walked, ...folders].flatMap((path) => ancestors(realPath(path)))]),
    false,
  );
  await inventory.surveyCheckout(known.walked);
}

/** One reference for each file, however many of `paths` lead to it. Call `surveyRoots` first. */
export async function localRefs(
  inventory: Inventory,
  paths: readonly string[],
  alone: boolean,
  call: Call,
): Promise<(StateRef | Failure)[]> {
  const byIdentity = new Map<string, string[]>();
  for (const path of paths) memo(byIdentity, factsOf(path)?.identity ?? path, () => []).push(path);

  const results: (StateRef | Failure)[] = [];
  for (const [identity, aliases] of byIdentity) {
    // The file's own path comes before a link to it.
    const sorted = [...new Set(aliases)].sort(
      (a, b) => Number(realPath(a) !== a) - Number(realPath(b) !== b) || (a < b ? -1 : 1),
    );
    try {
      const refs = [];
      for (const owned of await claimsInUse(inventory, identity, sorted as [string], alone))
        refs.push(await refOf(inventory, owned, alone));
      results.push(await settle(inventory, refs, call));
    } catch (error) {
      call.signal?.throwIfAborted();
      results.push({ label: inventory.site.files.label(sorted[0] as string), error });
    }
  }
  return results;
}

/** The claims that a file at this path would have. It need not exist. */
export async function claimsAt(inventory: Inventory, path: string): Promise<Claim[]> {
  await surveyRoots(inventory, [path], { walked: [], inUse: [], others: [] });
  const owned = await claimsInUse(inventory, factsOf(path)?.identity ?? path, [path], false);
  return owned.map(({ claim }) => claim);
}

/** The claims on a file, once the deployments that may own it have been opened in place of their outlines. */
async function claimsInUse(
  inventory: Inventory,
  identity: string,
  paths: readonly [string],
  alone: boolean,
): Promise<Owned[]> {
  const { ownership, deployments } = inventory;
  const first = await ownership.claimsOn(identity, paths);
  const outlined = first.flatMap(({ claim: { deployment, doubt } }) => {
    // A file that nobody owns may be named by the backend of a unit that has not been rendered yet.
    const suspects = doubt?.kind === "unknown-backend" ? [...ownership.unknown.keys()] : [];
    return [deployment, ...suspects].filter(({ inputs }) => inputs.declared?.failure).map(({ folder }) => folder.path);
  });
  if (outlined.length > 0) await ownership.survey(new Set(outlined), true);
  const claims = outlined.length > 0 ? await ownership.claimsOn(identity, paths) : first;
  const [{ claim, path, refusal }] = claims as [Owned];
  const isOwnerless = !claim.deployment.inputs.declared && !claim.deployment.folder.mentions();
  if (!alone || !isOwnerless || deployments.patterns.length === 0) return claims;
  return [{ path, refusal, claim: { ...claim, deployment: await deployments.working(), basis: "working-folder" } }];
}

async function refOf(
  { site: { files }, deployments }: Inventory,
  { claim, path, refusal }: Owned,
  alone: boolean,
): Promise<StateRef> {
  if ([path, realPath(path)].some((name) => isBackendSettings(name, deployments.inputs.env))) throw backendSettings();
  const more = { group: files.label(await guardOf(path)), size: factsOf(path)?.size };
  return storedRef({ store: files, name: path, refusal }, { ...claim, alone }, more);
}

function beginsState(path: string): boolean {
  try {
    const head = readHead(path, new Uint8Array(SNIFF_BYTES));
    return sniff(head) !== undefined && /"(serial|lineage|check_results)"/.test(decodeText(head));
  } catch {
    return false;
  }
}

function backendSettings(): Error {
  return refusal(
    "it holds backend settings, not a state",
    "OpenTofu needs this file in plaintext; the state itself is in the backend",
  );
}
