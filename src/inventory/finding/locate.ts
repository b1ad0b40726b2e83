import { basename, dirname, join, resolve } from "node:path";
import { about, hasCode, refusal, TofucryptError, usageError } from "../../core/errors.ts";
import { givenPath } from "../../core/given-path.ts";
import { factsOf, realPath } from "../../core/paths.ts";
import type { Call } from "../../core/plugins.ts";
import { isUrl } from "../../core/url.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { layoutIn, workspaceByPath } from "../../stores/local/layout.ts";
import type { Inventory } from "../inventory.ts";
import { localRefs } from "../owning/local-files.ts";
import { surveyOwners } from "../owning/survey.ts";
import { noSuchState } from "../read.ts";
import { backendRef, isFailure, pathOf, type StateRef, storedRef } from "../reference.ts";
import { committedFile } from "../unpacking/git/revision.ts";
import { findVersion } from "../versions.ts";
import { openUrl } from "./urls.ts";

/**
 * The one stored file that a location stands for. A folder means its backend's state in the selected workspace.
 * A file that will be rewritten is its owner's. One that is only read is the working folder's, so that a downloaded
 * artifact cannot bring a configuration of its own. For reading, the location may name an earlier version.
 */
export async function locate(
  inventory: Inventory,
  location: string,
  purpose: "reading" | "writing",
  call: Call,
): Promise<StateRef> {
  const version = purpose === "reading" ? await locateVersion(inventory, location, call) : undefined;
  return version ?? locateCurrent(inventory, location, purpose, call);
}

/** What LOCATION@VERSION stands for. Undefined where the location has no such ending, or is itself a file's name. */
export async function locateVersion(inventory: Inventory, location: string, call: Call): Promise<StateRef | undefined> {
  const signs = Array.from(location.matchAll(/(?<=.)@(?=.)/gs), ({ index }) => index);
  if (signs.length === 0) return undefined;
  const stateAt = (sign: number): Promise<StateRef> =>
    locateCurrent(inventory, location.slice(0, sign), "reading", call);
  const last = signs.at(-1) as number;
  if (isUrl(location)) {
    const url = await openUrl(inventory, location);
    const whole = url.isPrefix ? undefined : await url.one(call);
    // A backend without versions may have a password before the sign.
    if (!whole?.slot?.store.history || (await whole.read(call))) return undefined;
    return findVersion(await stateAt(last), location.slice(last + 1), call);
  }
  const pathTo = (end?: number): string => resolve(inventory.site.folder, location.slice(0, end));
  if (factsOf(pathTo())) return undefined;
  const sign = signs.findLast((each) => factsOf(pathTo(each))) ?? last;
  const [id, isThere] = [location.slice(sign + 1), factsOf(pathTo(sign)) !== undefined];
  const state = await (isThere ? stateAt(sign) : workingFile(inventory, pathTo(sign)));
  try {
    return await findVersion(state, id, call);
  } catch (error) {
    const path = hasCode(error, "io") ? pathOf(state) : undefined;
    const bytes =
      path && (await committedFile({ env: inventory.deployments.inputs.env, signal: call.signal }, path, id));
    const label = `${state.label}@${id}`;
    if (bytes)
      return { label, claim: { ...state.claim, live: false }, read: async () => bytes, group: label, version: id };
    // Where nothing is before the sign either, the text may be no location at all, and is not repeated.
    if (isThere) throw error;
    return undefined;
  }
}

async function locateCurrent(inventory: Inventory, location: string, purpose: string, call: Call): Promise<StateRef> {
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
  const [ref] = await localRefs(inventory, await surveyOwners(inventory, [path], { inUse }), [path], true, call);
  if (!ref || isFailure(ref)) throw about(inventory.site.files.label(path), ref?.error);
  return ref;
}

/** The workspace that a path has in a deployment's local backend. */
export async function shownWorkspace({ backend, folder }: Deployment, path: string): Promise<string | undefined> {
  return workspaceByPath(await backend.layout().catch(() => layoutIn(folder.path)), path);
}

async function workingFile({ deployments, site }: Inventory, path: string): Promise<StateRef> {
  const { passphrase, workspace: told } = deployments.inputs;
  if (!passphrase) await deployments.runCommands();
  // Of several deployments in the working folder, the one whose backend names the file needs no --deployment.
  const candidates = passphrase
    ? []
    : deployments.at(site.folder).filter((candidate) => deployments.isSelected(candidate));
  const naming = [];
  for (const candidate of candidates.length > 1 ? candidates : []) {
    const outline = await candidate.outline();
    const shown = await shownWorkspace(outline, path);
    if (shown && (await deployments.has(outline, shown))) naming.push(candidate);
  }
  const deployment = (await (naming.length === 1 ? naming[0]?.open() : undefined)) ?? (await deployments.working());
  // With a passphrase flag, the folder's configuration is not even read.
  const workspace =
    told ?? (passphrase ? workspaceByPath(layoutIn(site.folder), path) : await shownWorkspace(deployment, path));
  const slot = { store: site.files, name: path, refusal: new TofucryptError("refused", "it is only read") };
  const mayBeLive = basename(path) === "terraform.tfstate";
  return storedRef(slot, { deployment, workspace, basis: "working-folder", alone: true, mayBeLive });
}

async function selectedState(inventory: Inventory, folder: string, purpose: string, call: Call): Promise<StateRef> {
  const deployment = await inventory.deployments.one(folder);
  try {
    deployment.checkKnown();
  } catch (error) {
    throw about(deployment.name, error);
  }
  const [workspace, store] = [await deployment.workspace(), await deployment.backend.store()];
  if (!(await inventory.deployments.has(deployment, workspace)))
    throw usageError(
      `the workspace ${workspace} is not one of ${deployment.name}`,
      "name one of its own with --workspace. `tofucrypt list` shows them",
    );
  const ref = backendRef(store, { name: store.stateOf(workspace), workspace }, deployment);
  const path = pathOf(ref);
  // This refuses a state that another deployment claims too.
  if (path && purpose === "writing") await ownedFile(inventory, path, call, [deployment.folder.path]);
  return { ...ref, claim: { ...ref.claim, alone: true } };
}
