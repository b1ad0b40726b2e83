import { join } from "node:path";
import { isEmptyChange, noChange, removeDeclaration } from "../../config/block-change.ts";
import { isConfigFile } from "../../config/folder.ts";
import { ringOf } from "../../config/key-ring.ts";
import { refusal } from "../../core/errors.ts";
import type { NamedPath } from "../../core/given-path.ts";
import { memo, once } from "../../core/memo.ts";
import { isInside } from "../../core/paths.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { sourcesOf } from "../../deployments/deployments.ts";
import { isMarkedGenerated } from "../../deployments/root-folder.ts";
import { type Body, where } from "../../hcl/index.ts";
import { Editor } from "../../hcl/syntax/editor.ts";
import type { Discovery } from "../../inventory/finding/discover.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { Draft, filesOf, ownPath } from "./draft.ts";
import { freeFile, type Home, isEditable, OWN_TARGETS, type Place, writeChange } from "./home.ts";
import { generatedPlace, isInStack, mayUse, sharedPlace, withWiring } from "./terragrunt.ts";

/** Finds the home of each deployment's block, and turns their changes into edits of files. */
export class Homes {
  readonly #inventory: Inventory;
  readonly #discovery: Discovery;
  readonly #inRun: readonly Deployment[];
  readonly #byPlace = new Map<string, Home>();
  readonly #byDeployment = new Map<string, Promise<Home>>();
  readonly #shared = new Map<string, Promise<Place | undefined>>();

  constructor(inventory: Inventory, discovery: Discovery, inRun: readonly Deployment[]) {
    this.#inventory = inventory;
    this.#discovery = discovery;
    this.#inRun = inRun;
  }

  get all(): Home[] {
    return [...this.#byPlace.values()];
  }

  get changed(): Home[] {
    return this.all.filter(({ change }) => !isEmptyChange(change));
  }

  of(deployment: Deployment): Promise<Home> {
    return memo(this.#byDeployment, deployment.id, async () => {
      const ring = ringOf(await deployment.root.encryptionBodies());
      const found = await this.#placeOf(deployment);
      const reason = "has a target whose method is missing, or is chosen by an expression";
      const place = ring.computed && isEditable(found) ? { label: where(ring.computed.at), reason } : found;
      // Two modules may have different texts in TF_ENCRYPTION.
      const id = isEditable(place) ? place.path : JSON.stringify([place.label, [...ring.chains]]);
      const home = memo(this.#byPlace, id, (): Home => {
        return { place, ring, deployments: [], change: noChange(), paths: new Map(), removedElsewhere: new Map() };
      });
      home.deployments.push(deployment);
      return home;
    });
  }

  /** The root modules of the checkout that are not in the run. A unit among them has not been run. */
  readonly outside: () => Promise<Deployment[]> = once(async () => {
    const own = new Set(this.#inRun.map(({ id }) => id));
    const sources = sourcesOf(this.#inRun);
    const all = await this.#discovery.ownership.everyDeployment();
    return all.filter((each) => !own.has(each.id) && !sources.has(each.folder.path) && !staysOnTerraform(each));
  });

  /** The deployments, in the run or outside it, that load a file. */
  async usersOf(path: string): Promise<Deployment[]> {
    const units = (await this.outside()).filter((each) => mayUse(each, path));
    return [...new Set([...((await this.#index()).users.get(path) ?? []), ...units])];
  }

  readonly #index = once(async () => {
    const [users, linked] = [new Map<string, Deployment[]>(), new Set<string>()];
    for (const deployment of [...this.#inRun, ...(await this.outside())]) {
      // A block that is yet to be written in a folder is for all its deployments.
      const paths = [deployment.folder.path, ...(deployment.inputs.declared?.unit?.files ?? [])];
      for (const [name, file] of await filesOf(deployment.folder).catch(() => [])) {
        const path = isConfigFile(name) && ownPath(file);
        if (path) paths.push(path);
        if (path && path !== file.path) linked.add(path);
      }
      for (const path of paths) memo(users, path, () => []).push(deployment);
    }
    return { users, linked };
  });

  /** Whether a file may be edited: we see every module that may use it, and Terragrunt does not generate it. */
  readonly mayEdit = (path: string): boolean =>
    [this.#inventory.top, ...this.#discovery.folders].some((folder) => isInside(folder, path)) && !isInStack(path);

  async draft(): Promise<Draft> {
    const draft = new Draft(this.#inventory.site, (await this.#index()).linked);
    for (const home of this.changed) {
      if (!isEditable(home.place)) continue;
      await checkOverrides(home);
      await home.place.write(draft, home);
      for (const name of home.change.variables.keys()) draft.newVariables.add(name);
      for (const [path, addresses] of home.removedElsewhere) {
        draft.edit(path, (source) => {
          const editor = new Editor(source);
          for (const address of addresses) removeDeclaration(editor, address);
          return editor.text;
        });
      }
    }
    return draft;
  }

  async #placeOf(deployment: Deployment): Promise<Place> {
    const { folder, inputs, site, root } = deployment;
    const [body] = (await folder.module()).encryption;
    const fromEnvironment = (await root.encryptionBodies()).find(isFromEnvironment);
    if (fromEnvironment && (!body || ringOf([fromEnvironment]).chains.size > 0))
      return { label: "TF_ENCRYPTION", reason: "is in TF_ENCRYPTION" };
    if (inputs.declared?.ignoredBlock) throw inputs.declared.ignoredBlock;
    const files = await filesOf(folder);
    const inFile = (path: string): Place => {
      const label = site.files.label(path);
      if (!this.mayEdit(path)) return { label, reason: "is outside this checkout, or in a generated folder" };
      return withWiring(deployment, { path, write: (draft, home) => writeChange(draft, path, home) });
    };
    if (!body) {
      const shared = await this.#sharedPlace(deployment);
      // An encryption.tofu of the module's own may well get the block.
      const others = [...files].filter(
        ([name, file]) => !name.endsWith(".tofu") || ownPath(file) !== join(folder.path, name),
      );
      return shared ?? inFile(join(folder.path, freeFile(others.map(([name]) => name))));
    }
    const { name: label, text } = body.at.source;
    const [name, file] = [...files].find(([, each]) => each.label === label) as [string, NamedPath];
    const path = ownPath(file);
    if (name.endsWith(".json")) return { label, reason: "is written in JSON" };
    if (path)
      return isMarkedGenerated(text) ? { label, reason: "is in a file that a program generates" } : inFile(path);
    const place = generatedPlace(deployment, name, body.at.source);
    if (place && (!isEditable(place) || this.mayEdit(place.path))) return place;
    return { label: label.replace(/^generated /, ""), reason: "comes from a remote source, or a program generates it" };
  }

  /** Units with no block get one from the file that they include, if all that include it want that. */
  async #sharedPlace(deployment: Deployment): Promise<Place | undefined> {
    const { unit } = deployment.inputs.declared ?? {};
    const root = [unit?.remoteStateFile ?? [], unit?.files ?? []]
      .flat()
      .find((path) => !isInside(deployment.folder.path, path) && this.mayEdit(path));
    if (!root || !this.#inRun.includes(deployment)) return undefined;
    return memo(this.#shared, root, async () => {
      const units = await this.usersOf(root);
      if (!units.every((each) => this.#inRun.includes(each))) return undefined;
      const names: string[] = [];
      for (const { folder, root: module } of units) {
        if ((await module.encryptionBodies()).length > 0) return undefined;
        names.push(...(await filesOf(folder)).keys());
      }
      return sharedPlace(deployment, root, freeFile(names));
    });
  }
}

/** The manifest says so. Such a deployment is neither edited nor encrypted. */
export function staysOnTerraform({ inputs }: Deployment): boolean {
  return inputs.declared?.tool === "terraform";
}

function isFromEnvironment({ at }: Body): boolean {
  return at.source.name === "TF_ENCRYPTION";
}

/** OpenTofu lays an override file over the block, so an edit to what that file sets too would have no effect. */
async function checkOverrides({ deployments, change }: Home): Promise<void> {
  const targets = [...change.chains.keys(), ...(change.enforced === false ? OWN_TARGETS : [])];
  for (const { folder } of deployments) {
    for (const body of (await folder.module()).encryption.slice(1)) {
      const { chains, plugins } = ringOf([body]);
      const lost =
        targets.find((target) => chains.has(target))?.replace(/^remote:.*/s, "remote_state_data_sources") ??
        [...change.added.keys(), ...change.removed].find((address) => plugins.has(address));
      if (!lost) continue;
      throw refusal(
        `${where(body.at)}: this override file sets ${lost} too, and would win over the edit`,
        "move its content into the module's own encryption block, and delete it there",
      );
    }
  }
}
