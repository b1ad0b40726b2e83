import { basename, dirname, join } from "node:path";
import { about, refusal, TofucryptError } from "../core/errors.ts";
import { givenPath } from "../core/given-path.ts";
import { factsOf, realPath } from "../core/paths.ts";
import type { Call } from "../core/plugins.ts";
import { isUrl } from "../core/url.ts";
import type { Deployment } from "../deployments/deployment.ts";
import { layoutIn, workspaceByPath } from "../stores/local/layout.ts";
import type { Inventory } from "./inventory.ts";
import { localRefs, surveyRoots } from "./local-files.ts";
import { noSuchState } from "./read.ts";
import { isFailure, pathOf, type StateRef, storedRef } from "./reference.ts";
import { backendRef } from "./rivals.ts";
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
  if (!inventory.deployments.isSelected(ref.claim.deployment))
    throw refusal(
      `${ref.label}: it belongs to ${ref.claim.deployment.name}, which the flags do not select`,
      "leave --deployment and --workspace out",
    );
  const [shown, wanted] = [ref.claim.workspace, ref.claim.deployment.inputs.workspace];
  if (!shown || !wanted || shown === wanted) return ref;
  throw refusal(`${ref.label}: its path puts it in the workspace ${shown}, not ${wanted}`, "leave --workspace out");
}

/** Bytes that came from no store, such as standard input. They are the working folder's. */
export async function looseRef({ deployments }: Inventory, label: string, bytes: Uint8Array): Promise<StateRef> {
  const claim = {
    deployment: await deployments.working(),
    workspace: undefined,
    basis: "working-folder",
    alone: true,
  } as const;
  return { label, claim, read: async () => bytes, group: label };
}

/** A local file, with the claim of whichever deployment owns it. It need not exist. */
export async function ownedFile(
  inventory: Inventory,
  given: string,
  call: Call,
  inUse: readonly string[] = [],
): Promise<StateRef> {
  const path = join(realPath(dirname(given)), basename(given));
  await surveyRoots(inventory, [path], { walked: [], inUse, others: [] });
  const [ref] = await localRefs(inventory, [path], true, call);
  if (!ref || isFailure(ref)) throw about(inventory.site.files.label(path), ref?.error);
  return ref;
}

/** The workspace that a path has in a deployment's local backend. */
export async function shownWorkspace({ backend, folder }: Deployment, path: string): Promise<string | undefined> {
  return workspaceByPath(await backend.layout().catch(() => layoutIn(folder.path)), path);
}

async function workingFile({ deployments, site }: Inventory, path: string): Promise<StateRef> {
  const { passphrase, workspace: told } = deployments.inputs;
  // Of several deployments in the working folder, the one whose backend names the file needs no --deployment.
  const candidates = passphrase
    ? []
    : deployments.at(site.folder).filter((candidate) => deployments.isSelected(candidate));
  const naming = [];
  for (const candidate of candidates.length > 1 ? candidates : []) {
    const outline = await candidate.outline();
    const shown = await shownWorkspace(outline, path);
    if (shown && outline.covers(shown)) naming.push(candidate);
  }
  const deployment = (await (naming.length === 1 ? naming[0]?.open() : undefined)) ?? (await deployments.working());
  // With a passphrase flag, the folder's configuration is not even read.
  const workspace =
    told ?? (passphrase ? workspaceByPath(layoutIn(site.folder), path) : await shownWorkspace(deployment, path));
  const slot = { store: site.files, name: path, refusal: new TofucryptError("refused", "it is only read") };
  return storedRef(slot, { deployment, workspace, basis: "working-folder", alone: true });
}

async function selectedState(inventory: Inventory, folder: string, purpose: string, call: Call): Promise<StateRef> {
  const deployment = await inventory.deployments.one(folder);
  try {
    deployment.checkKnown();
  } catch (error) {
    throw about(deployment.name, error);
  }
  const [workspace, store] = [await deployment.workspace(), await deployment.backend.store()];
  const ref = backendRef(inventory, store, { name: store.stateOf(workspace), workspace }, deployment);
  const path = pathOf(ref);
  // This refuses a state that another deployment claims too.
  if (path && purpose === "writing") await ownedFile(inventory, path, call, [deployment.folder.path]);
  return { ...ref, claim: { ...ref.claim, alone: true } };
}
