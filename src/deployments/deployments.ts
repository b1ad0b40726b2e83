import { resolve } from "node:path";
import { TofucryptError, usageError } from "../core/errors.ts";
import { globMatcher } from "../core/glob.ts";
import { memo, once } from "../core/memo.ts";
import { isInside, namesIn, realPath } from "../core/paths.ts";
import type { Runtime } from "../core/runtime.ts";
import { isStateName } from "../stores/local/names.ts";
import { type Base, type Candidate, NOTHING_DECLARED } from "./candidate.ts";
import { Deployment } from "./deployment.ts";
import { type Declared, hasWorkspace, type Inputs, type Site } from "./inputs.ts";
import { type Manifest, readManifest } from "./manifest/manifest.ts";
import { type RootFolder, rootFolder } from "./root-folder.ts";
import { isTemplate, isUnit, unitOfCache } from "./terragrunt/layout.ts";
import { generateStack } from "./terragrunt/stacks.ts";
import { unitCandidate } from "./terragrunt/unit.ts";

// `src/deployments` works out what `tofu` would be given: a root module, its variables and environment, and its backend.
// A deployment comes from a plain folder, from the manifest, or from watching a wrapper such as Terragrunt call `tofu`.

const MAX_NAMES = 20;

/** Every source of deployments. A folder has those of the manifest, or else is a Terragrunt unit, or else is one itself. */
export class Deployments {
  /** The inputs of the command line. */
  readonly inputs: Inputs;
  /** The globs of `--deployment`. */
  readonly patterns: readonly string[];
  manifest: Manifest | undefined;
  readonly #base: Base;
  readonly #matchers: readonly ((name: string) => boolean)[];
  readonly #folders = new Map<string, RootFolder>();
  readonly #candidates = new Map<string, readonly Candidate[]>();
  /** The manifest's deployments, by the folder of their root module as far as that is known. */
  #declared: ReadonlyMap<string, readonly Candidate[]> = new Map();
  readonly #stacks = new Map<string, Promise<void>>();
  readonly #plain = new Map<string, Deployment>();
  /** Set in a revised copy, which takes its candidates from the original. */
  #source: ((path: string) => readonly Candidate[]) | undefined;

  private constructor(site: Site, inputs: Inputs, runtime: Runtime, patterns: readonly string[]) {
    this.inputs = inputs;
    this.patterns = patterns;
    this.#base = { site, inputs, runtime, folderAt: (path) => this.folderAt(path) };
    this.#matchers = patterns.map(globMatcher);
  }

  static async open(site: Site, inputs: Inputs, runtime: Runtime, patterns: readonly string[]): Promise<Deployments> {
    const deployments = new Deployments(site, inputs, runtime, patterns);
    deployments.manifest = await readManifest(deployments.#base);
    deployments.#declared = deployments.manifest?.byFolder ?? new Map();
    return deployments;
  }

  /** The same deployments, each as `revise` changes it. No wrapper runs again. */
  revised(revise: (deployment: Deployment) => Deployment): Deployments {
    const { site, inputs, runtime } = this.#base;
    const next = new Deployments(site, inputs, runtime, this.patterns);
    const changed = (candidate: Candidate): Candidate => ({
      ...candidate,
      open: () => candidate.open().then(revise),
      outline: () => candidate.outline().then(revise),
    });
    next.#declared = new Map(Array.from(this.#declared, ([path, all]) => [path, all.map(changed)]));
    next.#source = (path) => this.at(path).map(changed);
    return Object.assign(next, { manifest: this.manifest, generate: this.generate.bind(this) });
  }

  /** Runs the commands of the selected deployments, since only those tell which folders are theirs. */
  readonly runCommands: () => Promise<void> = once(async () => {
    const all = [...this.#declared.values()].flat();
    if (!all.some(({ runsIn }) => runsIn)) return;
    const placed = new Map<string, Candidate[]>();
    for (const given of all) {
      const opened = given.runsIn && this.isSelected(given) ? await given.open() : undefined;
      const candidate = opened
        ? { ...given, folder: opened.folder, workspace: opened.inputs.declared?.workspace, outline: given.open }
        : given;
      memo(placed, candidate.folder.path, () => []).push(candidate);
    }
    this.#declared = placed;
    this.#candidates.clear();
  });

  /** The folders of the manifest's deployments. */
  get declaredFolders(): string[] {
    return [...this.#declared.keys()];
  }

  /** Generates the units of a Terragrunt stack, once in a run. */
  generate(stackFile: string): Promise<void> {
    return memo(this.#stacks, stackFile, () => generateStack(this.#base, stackFile));
  }

  folderAt(path: string): RootFolder {
    return memo(this.#folders, path, () => rootFolder({ path, name: this.#base.site.files.label(path) }));
  }

  at(path: string): readonly Candidate[] {
    return memo(this.#candidates, path, () => {
      const declared = this.#declared.get(path) ?? this.#source?.(path);
      if (declared) return declared;
      if (isUnit(path)) return [unitCandidate(this.#base, path)];
      const open = async (): Promise<Deployment> => this.#plainAt(path);
      return [{ name: this.folderAt(path).name, folder: this.folderAt(path), open, outline: open }];
    });
  }

  /** Whether the manifest or Terragrunt says that this folder is deployed. */
  isDeclared(path: string): boolean {
    return this.#declared.has(path) || isUnit(path);
  }

  /** `holdsState` is for a state that only its content gave away. The working folder always counts. */
  async isRoot(path: string, holdsState: boolean): Promise<boolean> {
    if (unitOfCache(path) !== undefined) return false;
    if (path === this.#base.site.folder || this.isDeclared(path)) return true;
    const folder = this.folderAt(path);
    const mentions = folder.mentions();
    if (!mentions || isTemplate(path)) return false;
    if (holdsState || hasRun(path)) return true;
    if (!mentions.backend && !mentions.encryption) return false;
    // A configuration that cannot be read counts, so that its files fail instead of passing to the root above.
    const module = await folder.module().catch(() => undefined);
    return !module || module.backend !== undefined || module.encryption.length > 0;
  }

  /** Whether `--deployment` and `--workspace` let it through. */
  isSelected(given: Pick<Candidate, "name" | "workspace" | "workspaces"> | Deployment): boolean {
    const { workspace } = this.inputs;
    const isNamed = this.#matchers.length === 0 || this.#matchers.some((matches) => matches(given.name));
    return (
      isNamed && (!workspace || hasWorkspace(given instanceof Deployment ? given.inputs.declared : given, workspace))
    );
  }

  /** Whether this workspace's state is the deployment's. It is not where another one names the workspace more exactly. */
  async has(deployment: Deployment, workspace: string | undefined): Promise<boolean> {
    const { folder, inputs } = deployment;
    if (!deployment.covers(workspace)) return false;
    if (!workspace || !inputs.declared || inputs.declared.workspace) return true;
    const stateOf = ({ backend }: Deployment): Promise<string | undefined> =>
      backend.store().then(
        (store) => store.label(store.stateOf(workspace)),
        () => undefined,
      );
    for (const other of this.#declared.get(folder.path) ?? []) {
      if (exactness(other) <= exactness(inputs.declared) || !hasWorkspace(other, workspace)) continue;
      const theirs = await other.open();
      // The backend of one whose inputs fail is not known, and may be the same.
      if (theirs.inputs.declared?.failure || (await stateOf(theirs)) === (await stateOf(deployment))) return false;
    }
    return true;
  }

  /** Whether the folder has a manifest that declares deployments. */
  isFleetTop(folder: string): boolean {
    return folder === this.manifest?.folder && this.manifest.names.size > 0;
  }

  /** The manifest's deployments in a folder and below it. The manifest's own folder has them all. */
  declaredWithin(folder: string): Candidate[] {
    const isWithin = ({ folder: { path }, runsIn = path }: Candidate): boolean =>
      folder === this.manifest?.folder || isInside(folder, path) || isInside(folder, runsIn);
    return [...this.#declared.values()].flat().filter(isWithin);
  }

  /** The one deployment that a folder stands for in a command for one state. */
  async one(given: string): Promise<Deployment> {
    await this.runCommands();
    const folder = unitOfCache(given) || given;
    const isModule = this.isDeclared(folder) || this.folderAt(folder).mentions() !== undefined;
    const below = [
      ...this.declaredWithin(folder),
      ...this.patterns
        .map((name) => realPath(resolve(this.#base.site.folder, name)))
        .filter((path) => isInside(folder, path) && (this.isDeclared(path) || this.folderAt(path).mentions()))
        .flatMap((path) => this.at(path)),
    ];
    const looksBelow =
      this.patterns.length > 0 ||
      (!isModule && (this.isFleetTop(folder) || below.some(({ runsIn }) => runsIn === folder)));
    const all = [...new Set([...(isModule || !looksBelow ? this.at(folder) : []), ...(looksBelow ? below : [])])];
    const [first, ...others] = await this.#havingWorkspace(all.filter((candidate) => this.isSelected(candidate)));
    this.checkPatterns(all);
    if (!first) throw this.#noMatch("--workspace", all);
    if (others.length === 0) return first.open();
    throw usageError(
      `${this.folderAt(folder).name} has several deployments`,
      `choose one with --deployment: ${listed([first, ...others])}`,
    );
  }

  async #havingWorkspace(candidates: readonly Candidate[]): Promise<readonly Candidate[]> {
    const { workspace } = this.inputs;
    if (!workspace || candidates.length < 2) return candidates;
    const have = await Promise.all(candidates.map(async ({ outline }) => this.has(await outline(), workspace)));
    return candidates.filter((_, i) => have[i]);
  }

  /** The deployment whose keys a file gets that is only read, or that nobody owns. Any failure waits until then. */
  readonly working: () => Promise<Deployment> = once(async () => {
    const { site, inputs } = this.#base;
    const plain = this.#plainAt(site.folder);
    const isChosen = this.patterns.length > 0;
    // Terragrunt's hooks run in its cache, on files that it has just generated.
    if (!isChosen && (inputs.passphrase || unitOfCache(site.folder) !== undefined)) return plain;
    try {
      const deployment = await this.one(site.folder);
      deployment.checkKnown();
      return deployment;
    } catch (error) {
      if (!(error instanceof TofucryptError) || isChosen) throw error;
      if (inputs.config || (!this.isDeclared(site.folder) && inputs.env.TF_ENCRYPTION)) return plain;
      return plain.with({ declared: { ...NOTHING_DECLARED, source: "manifest", failure: error } });
    }
  });

  /** Each `--deployment` must match one of these. A mistyped one would leave its states out in silence. */
  checkPatterns(all: readonly { readonly name: string }[]): void {
    const unmatched = this.#matchers.findIndex((matches) => !all.some(({ name }) => matches(name)));
    if (unmatched < 0) return;
    throw this.#noMatch(this.patterns.length > 1 ? `--deployment number ${unmatched + 1}` : "--deployment", all);
  }

  #noMatch(flag: string, all: readonly { readonly name: string }[]): TofucryptError {
    return usageError(
      `${flag} matches no deployment here`,
      all.length > 0 ? `there are ${listed(all)}` : "`tofucrypt list` shows the deployments",
    );
  }

  #plainAt(path: string): Deployment {
    const folder = this.folderAt(path);
    return memo(this.#plain, path, () => new Deployment({ ...this.#base, name: folder.name, folder }));
  }
}

function exactness({ workspace, workspaces }: Pick<Declared, "workspace" | "workspaces">): number {
  return workspace ? 2 : workspaces ? 1 : 0;
}

/** Whether OpenTofu or Terraform has worked in this very folder. */
export function hasRun(folder: string): boolean {
  return namesIn(folder).some((name) => [".terraform", "terraform.tfstate.d"].includes(name) || isStateName(name));
}

/** The folders of the local modules that these Terragrunt units deploy. */
export function sourcesOf(deployments: readonly Deployment[]): Set<string> {
  return new Set(deployments.flatMap(({ folder }) => folder.layers?.slice(0, -1) ?? []));
}

/** Their names, for a message. */
export function listed(all: readonly { readonly name: string }[]): string {
  const names = [...new Set(all.map(({ name }) => name))];
  const more = names.length > MAX_NAMES ? ` and ${names.length - MAX_NAMES} more` : "";
  return names.slice(0, MAX_NAMES).join(", ") + more;
}
