import { dirname, join } from "node:path";
import { decodeText } from "../core/bytes.ts";
import { refusal } from "../core/errors.ts";
import { memo } from "../core/memo.ts";
import { ancestors, factsOf, isInside, realPath } from "../core/paths.ts";
import type { Call } from "../core/plugins.ts";
import { SNIFF_BYTES, sniff } from "../format/sniff.ts";
import { isStateName } from "../stores/local/names.ts";
import { guardOf } from "../stores/local/store.ts";
import { isBackendSettings } from "./data-folder.ts";
import { findFiles, nothingFound } from "./find-files.ts";
import type { Inventory } from "./inventory.ts";
import { type Failure, type StateRef, storedRef } from "./reference.ts";
import { readHead } from "./walk.ts";

/**
 * Finds every root module that could name one of `paths` in its local backend: those above them, and all in the
 * working folder and its git checkout. `walked` are the folders whose modules are `known` already.
 */
export async function surveyRoots(
  inventory: Inventory,
  paths: readonly string[],
  known: { readonly walked: readonly string[]; readonly modules: readonly string[] },
  call: Call,
): Promise<void> {
  const { ownership, site } = inventory;
  for (const path of paths) if (!isStateName(path) && beginsState(path)) ownership.noteState(path);
  const top = ancestors(site.folder).find((above) => factsOf(join(above, ".git"))) ?? site.folder;
  const around = nothingFound();
  if (!known.walked.some((walked) => isInside(walked, top))) {
    await findFiles(inventory, top, around, { ...call, wanted: () => false });
  }
  const above = [
    site.folder,
    ...known.walked,
    ...new Set(paths.flatMap((path) => [dirname(path), dirname(realPath(path))])),
  ].flatMap((path) => ancestors(realPath(path)));
  for (const module of new Set([...known.modules, ...around.modules, ...above])) await ownership.survey(module);
}

/** One reference for each file, however many of `paths` lead to it. Call `surveyRoots` first. */
export async function localRefs(
  { site: { files }, ownership, deployments }: Inventory,
  paths: readonly string[],
  alone: boolean,
): Promise<(StateRef | Failure)[]> {
  const byIdentity = new Map<string, string[]>();
  for (const path of paths) memo(byIdentity, factsOf(path)?.identity ?? path, () => []).push(path);

  const results: (StateRef | Failure)[] = [];
  for (const [identity, aliases] of byIdentity) {
    // The file's own path comes before a link to it.
    const sorted = aliases.sort((a, b) => Number(realPath(a) !== a) - Number(realPath(b) !== b) || (a < b ? -1 : 1));
    try {
      const { claim, path, refusal } = await ownership.ownerOf(identity, sorted as [string]);
      if ([path, realPath(path)].some((name) => isBackendSettings(name, deployments.working.inputs.env)))
        throw backendSettings();
      const more = { group: files.label(await guardOf(path)), size: factsOf(path)?.size };
      results.push(storedRef({ store: files, name: path, refusal }, { ...claim, alone }, more));
    } catch (error) {
      results.push({ label: files.label(sorted[0] as string), error });
    }
  }
  return results;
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
