import { basename, dirname, join } from "node:path";
import { about, refusal, TofucryptError } from "../core/errors.ts";
import { givenPath } from "../core/given-path.ts";
import { factsOf, realPath } from "../core/paths.ts";
import type { Call } from "../core/plugins.ts";
import { isUrl } from "../core/url.ts";
import { layoutIn, workspaceByPath } from "../stores/local/layout.ts";
import type { Inventory } from "./inventory.ts";
import { localRefs, surveyRoots } from "./local-files.ts";
import { noSuchState } from "./read.ts";
import { backendRef, pathOf, type StateRef, storedRef } from "./reference.ts";
import { openUrl } from "./urls.ts";

/**
 * The one stored file that a location stands for. A folder means its backend's state in the selected workspace.
 * A file that will be rewritten is its owner's. One that is only read is the working folder's, so that a downloaded
 * artifact cannot bring a configuration of its own.
 */
export async function locate(
  inventory: Inventory,
  location: string,
  purpose: "reading" | "writing",
  call: Call,
): Promise<StateRef> {
  if (isUrl(location)) return (await openUrl(inventory, location)).one(call);
  const { path, label } = givenPath(inventory.site.folder, location, "the location");
  if (label !== location) throw about(label, noSuchState());
  if (factsOf(path)?.kind === "folder") return selectedState(inventory, realPath(path), purpose, call);
  if (purpose === "reading") return workingFile(inventory, path);

  const ref = await ownedFile(inventory, path, call);
  const [shown, wanted] = [ref.claim.workspace, ref.claim.deployment.inputs.workspace];
  if (!shown || !wanted || shown === wanted) return ref;
  throw refusal(`${ref.label}: its path puts it in the workspace ${shown}, not ${wanted}`, "leave --workspace out");
}

/** Bytes that came from no store, such as standard input. They are the working folder's. */
export function looseRef({ deployments }: Inventory, label: string, bytes: Uint8Array): StateRef {
  const claim = {
    deployment: deployments.working,
    workspace: undefined,
    basis: "working-folder",
    alone: true,
  } as const;
  return { label, claim, read: async () => bytes, group: label };
}

/** A local file, with the claim of whichever deployment owns it. It need not exist. */
export async function ownedFile(inventory: Inventory, given: string, call: Call, root?: string): Promise<StateRef> {
  const path = join(realPath(dirname(given)), basename(given));
  await surveyRoots(inventory, [path], { walked: [], modules: root ? [root] : [] }, call);
  const [ref] = await localRefs(inventory, [path], true);
  if (!ref || "error" in ref) throw about(inventory.site.files.label(path), ref?.error);
  return ref;
}

/** The workspace that a path has in the working folder's local backend. */
export async function shownWorkspace(
  { deployments: { working } }: Inventory,
  path: string,
): Promise<string | undefined> {
  // With a passphrase flag, the folder's configuration is not even read.
  const layout = working.inputs.passphrase ? undefined : await working.backend.layout().catch(() => undefined);
  return workspaceByPath(layout ?? layoutIn(working.folder.path), path);
}

async function workingFile(inventory: Inventory, path: string): Promise<StateRef> {
  const { working: deployment } = inventory.deployments;
  const workspace = deployment.inputs.workspace ?? (await shownWorkspace(inventory, path));
  const slot = { store: inventory.site.files, name: path, refusal: new TofucryptError("refused", "it is only read") };
  return storedRef(slot, { deployment, workspace, basis: "working-folder", alone: true });
}

async function selectedState(inventory: Inventory, folder: string, purpose: string, call: Call): Promise<StateRef> {
  const deployment = inventory.deployments.at(folder);
  const [workspace, store] = [await deployment.workspace(), await deployment.backend.store()];
  const ref = backendRef(store, { name: store.stateOf(workspace), workspace }, deployment);
  const path = pathOf(ref);
  // This refuses a state that another root module claims too.
  if (path && purpose === "writing") await ownedFile(inventory, path, call, folder);
  return { ...ref, claim: { ...ref.claim, alone: true } };
}
