import { dirname, join } from "node:path";
import { decodeText } from "../core/bytes.ts";
import { TofucryptError } from "../core/errors.ts";
import { memo } from "../core/memo.ts";
import type { Call } from "../core/plugins.ts";
import { SNIFF_BYTES, sniff } from "../format/sniff.ts";
import { guardOf } from "../stores/local/store.ts";
import { findFiles, isBackendSettings, nothingFound } from "./find-files.ts";
import { ancestors, STATE_NAME } from "./ownership.ts";
import type { Item, Project } from "./project.ts";
import { factsOf, isInside, readHead, realPath } from "./walk.ts";

export interface Failure {
  readonly label: string;
  readonly error: unknown;
}

/**
 * Finds every root module that could name one of `paths` in its local backend: those above them, and all in the
 * working folder and its git checkout. `walked` are the folders whose modules are `known` already.
 */
export async function surveyRoots(
  project: Project,
  paths: readonly string[],
  known: { readonly walked: readonly string[]; readonly modules: readonly string[] },
  call: Call,
): Promise<void> {
  for (const path of paths) if (!STATE_NAME.test(path) && beginsState(path)) project.ownership.noteState(path);
  const { folder } = project.keyring.options;
  const top = ancestors(folder).find((above) => factsOf(join(above, ".git"))) ?? folder;
  const around = nothingFound();
  if (!known.walked.some((walked) => isInside(walked, top))) {
    await findFiles(project, top, around, { ...call, wanted: () => false });
  }
  const above = [
    folder,
    ...known.walked,
    ...new Set(paths.flatMap((path) => [dirname(path), dirname(realPath(path))])),
  ].flatMap((path) => ancestors(realPath(path)));
  for (const module of new Set([...known.modules, ...around.modules, ...above])) await project.ownership.survey(module);
}

/** One item for each file, however many of `paths` lead to it. Call `surveyRoots` first. */
export async function localItems(project: Project, paths: readonly string[]): Promise<(Item | Failure)[]> {
  const { files, ownership } = project;
  const byIdentity = new Map<string, string[]>();
  for (const path of paths) memo(byIdentity, factsOf(path)?.identity ?? path, () => []).push(path);

  const results: (Item | Failure)[] = [];
  for (const [identity, aliases] of byIdentity) {
    // The file's own path comes before a link to it.
    const sorted = aliases.sort((a, b) => Number(realPath(a) !== a) - Number(realPath(b) !== b) || (a < b ? -1 : 1));
    try {
      const { owner, workspace, path, claimed } = await ownership.ownerOf(identity, sorted as [string]);
      if (isBackendSettings(project, path) || isBackendSettings(project, realPath(path))) throw backendSettings();
      results.push({
        store: files,
        name: path,
        label: files.label(path),
        owner,
        workspace,
        group: files.label(await guardOf(path)),
        size: factsOf(path)?.size,
        doubt: claimed ? undefined : ownership.doubtAbout(owner, path),
      });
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

function backendSettings(): TofucryptError {
  return new TofucryptError("refused", "it holds backend settings, not a state", {
    hint: "OpenTofu needs this file in plaintext; the state itself is in the backend",
  });
}
