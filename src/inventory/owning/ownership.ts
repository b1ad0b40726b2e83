import { basename, dirname, sep } from "node:path";
import { StaleBackend } from "../../config/saved-backend.ts";
import { refusal, type TofucryptError } from "../../core/errors.ts";
import { memo, once } from "../../core/memo.ts";
import { ancestors, factsOf, realPath } from "../../core/paths.ts";
import type { Layout } from "../../deployments/backend.ts";
import type { Candidate } from "../../deployments/candidate.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import type { Deployments } from "../../deployments/deployments.ts";
import { unitOfCache } from "../../deployments/terragrunt/layout.ts";
import { layoutIn, localState, localWorkspaces, workspaceByPath } from "../../stores/local/layout.ts";
import type { Claim, Doubt } from "../reference.ts";
import { type LocalFiles, localFilesOf } from "./local-backend.ts";
import { isBackendName, type LayoutFile, liesBeside, lineageOf, stateBehind } from "./neighbours.ts";
import { Namesakes, suggestsPlan, TERRAGRUNT_PLAN } from "./saved-plans.ts";

/** A claim on a file, with the path that the claim knows it by. */
export interface Owned {
  readonly claim: Claim;
  readonly path: string;
  /** Why it may not be written at all, if so. */
  readonly refusal?: TofucryptError | undefined;
}

/** The folders that an index is built from. */
export interface Survey {
  /** Those that may be root modules. */
  readonly folders: readonly string[];
  /** Those whose selected deployments are opened, which may run programs. The others are only outlined. */
  readonly inUse: readonly string[];
  /** Those with a state that only its content gave away. It makes a root module, as one named *.tfstate does. */
  readonly holdingStates: readonly string[];
}

type Surveyed = { readonly [Part in keyof Survey | "ignored"]: ReadonlySet<string> };

/** An immutable index of which deployments claim each local file. No other code decides that. */
export class Ownership {
  /** By the file's identity: the states that local backends name, with their backups and archive copies. */
  readonly claims: ReadonlyMap<string, readonly Owned[]>;
  /** The deployments with a local backend whose paths could not be worked out, and why. */
  readonly unknown: ReadonlyMap<Deployment, unknown>;
  readonly deployments: Deployments;
  readonly #survey: Surveyed;
  readonly #surveyed: ReadonlyMap<Candidate, Deployment>;
  readonly #layouts: ReadonlyMap<Deployment, Layout>;
  /** Those of the layouts whose paths an input chose. */
  readonly #chosen: readonly (readonly [Deployment, Layout])[];
  /** By identity: the files that a backend named before or after it changed. */
  readonly #disputed: ReadonlyMap<string, StaleBackend>;
  readonly #isRoot = new Map<string, Promise<boolean>>();

  private constructor(
    deployments: Deployments,
    survey: Surveyed,
    all: readonly (readonly [Candidate, Deployment, LocalFiles])[],
  ) {
    const claims = new Map<string, Owned[]>();
    for (const [, deployment, { named }] of all)
      for (const { identity, path, workspace, live } of named)
        memo(claims, identity, () => []).push({ path, claim: { deployment, workspace, live, basis: "backend" } });
    this.claims = claims;
    this.unknown = new Map(all.flatMap(([, deployment, { error }]) => (error ? [[deployment, error]] : [])));
    this.deployments = deployments;
    this.#survey = survey;
    this.#surveyed = new Map(all.map(([candidate, deployment]) => [candidate, deployment]));
    this.#layouts = new Map(all.flatMap(([, deployment, { layout }]) => (layout ? [[deployment, layout]] : [])));
    this.#chosen = [...this.#layouts].filter(([, { chosenBy }]) => chosenBy.size > 0);
    this.#disputed = new Map(
      all.flatMap(([, , { disputed = [], error }]) =>
        error instanceof StaleBackend ? disputed.map(({ identity }) => [identity, error] as const) : [],
      ),
    );
  }

  /** The `ignored` folders count as no module, and their files are not read. */
  static of(deployments: Deployments, survey: Survey, ignored: ReadonlySet<string> = new Set()): Promise<Ownership> {
    const none = new Set<string>();
    return new Ownership(deployments, { folders: none, inUse: none, holdingStates: none, ignored }, []).with(survey);
  }

  /** The index with these folders too. It is the same index if none of them is new to it. */
  async with({ folders = [], inUse = [], holdingStates = [] }: Partial<Survey>): Promise<Ownership> {
    const deployments = this.deployments;
    const { ignored } = this.#survey;
    const isModule = (path: string): boolean =>
      !ignored.has(path) &&
      (deployments.isDeclared(path) || deployments.folderAt(path).mentions() !== undefined) &&
      unitOfCache(path) === undefined;
    const joined = (part: keyof Survey, more: readonly string[]): ReadonlySet<string> => {
      const old = this.#survey[part];
      const added = [...new Set(more)].filter((path) => !old.has(path) && isModule(path));
      return added.length > 0 ? new Set([...old, ...added]) : old;
    };
    const survey = {
      folders: joined("folders", [...inUse, ...folders]),
      inUse: joined("inUse", inUse),
      holdingStates: joined("holdingStates", holdingStates),
      ignored,
    };
    if (Object.entries(survey).every(([part, paths]) => paths === this.#survey[part as keyof Survey])) return this;

    const open = (candidate: Candidate): Promise<Deployment> =>
      survey.inUse.has(candidate.folder.path) && deployments.isSelected(candidate)
        ? candidate.open()
        : candidate.outline();
    const candidates = [...survey.folders].flatMap((path) => deployments.at(path));
    const opened = await Promise.all(candidates.map(async (candidate) => [candidate, await open(candidate)] as const));
    const all = [];
    for (const [candidate, deployment] of opened) {
      const [files, named] = [await localFilesOf(deployment), [] as LayoutFile[]];
      for (const file of files.named) if (await deployments.has(deployment, file.workspace)) named.push(file);
      all.push([candidate, deployment, { ...files, named }] as const);
    }
    return new Ownership(deployments, survey, all);
  }

  /** It knows no root module, as for a run on URLs or on files that were each located alone. */
  get isEmpty(): boolean {
    return this.#survey.folders.size === 0;
  }

  async isRoot(folder: string): Promise<boolean> {
    if (this.#survey.ignored.has(folder)) return false;
    return memo(this.#isRoot, folder, () => this.deployments.isRoot(folder, this.#survey.holdingStates.has(folder)));
  }

  /** The deployments of every root module. Those that are not in use are outlines. */
  readonly everyDeployment: () => Promise<readonly Deployment[]> = once(async () => {
    const all: Deployment[] = [];
    for (const [{ folder }, deployment] of this.#surveyed) if (await this.isRoot(folder.path)) all.push(deployment);
    return all;
  });

  /**
   * The deployments whose local backend names the file, else those of the nearest root module above it, else the
   * working folder's. Each has one claim.
   */
  async claimsOn(identity: string, paths: readonly [string, ...string[]]): Promise<Owned[]> {
    const claimed = this.claims.get(identity) ?? this.#claimsOnUnwritten(paths[0]);
    const all = claimed ?? (await Promise.all(paths.map((path) => this.#nearest(path)))).flat();
    const byDeployment = new Map<Deployment, Owned>();
    for (const owned of all) {
      const first = memo(byDeployment, owned.claim.deployment, () => owned).claim;
      if (!claimed || first.workspace === owned.claim.workspace) continue;
      throw refusal(
        `two workspaces claim it, ${first.workspace} and ${owned.claim.workspace}, so it is not clear whose key it needs`,
        "give each workspace its own state file, or skip this file with --exclude",
      );
    }
    return Array.from(byDeployment.values(), (owned) => (claimed ? owned : this.#withDoubt(identity, owned)));
  }

  /** The claims on a path at which a backend would keep a state, and that does not exist yet. */
  #claimsOnUnwritten(path: string): Owned[] | undefined {
    if (factsOf(path)) return undefined;
    const claims = [...this.#layouts].flatMap(([deployment, layout]): Owned[] => {
      const workspace = workspaceByPath(layout, path);
      const named = workspace && deployment.covers(workspace) && localState(layout, workspace) === path;
      return named ? [{ path, claim: { deployment, workspace, live: true, basis: "backend" } }] : [];
    });
    return claims.length > 0 ? claims : undefined;
  }

  /** A link belongs where its file is, unless no root module is there. */
  async #nearest(path: string): Promise<Owned[]> {
    const namesakes = await this.#namesakesOf(path);
    for (const place of [realPath(path), path]) {
      for (const folder of ancestors(dirname(place))) {
        if (namesakes.length === 0 && !(await this.isRoot(folder))) continue;
        const all: Owned[] = [];
        for (const candidate of namesakes.length > 0 ? namesakes : this.deployments.at(folder)) {
          const deployment = this.#surveyed.get(candidate) ?? (await candidate.outline());
          all.push({ path, claim: { deployment, ...this.#placeIn(deployment, place), basis: "nearest" } });
        }
        const covering: Owned[] = [];
        for (const owned of all)
          if (await this.deployments.has(owned.claim.deployment, owned.claim.workspace)) covering.push(owned);
        if (covering.length > 0) return covering;
        throw uncoveredWorkspace(all[0]?.claim.workspace, this.deployments.folderAt(folder).name);
      }
    }
    return [
      { path, claim: { deployment: await this.deployments.working(), workspace: undefined, basis: "working-folder" } },
    ];
  }

  /**
   * The deployments that a plan is named after. They count where no root module is around the plan, and for a plan in
   * Terragrunt's `--out-dir`, which may lie inside one.
   */
  async #namesakesOf(plan: string): Promise<readonly Candidate[]> {
    const [deployments, folder] = [this.deployments, dirname(plan)];
    if (!suggestsPlan(basename(plan)) || unitOfCache(folder) !== undefined) return [];
    for (const outer of basename(plan) === TERRAGRUNT_PLAN ? [folder] : ancestors(folder))
      if (this.#survey.folders.has(outer) && (await this.isRoot(outer))) return [];
    const all = (await this.#namesakes().of(plan, (other) => this.isRoot(other))).flatMap((one) => deployments.at(one));
    return all.some((one) => deployments.isSelected(one)) ? all.filter((one) => deployments.isSelected(one)) : all;
  }

  readonly #namesakes = once(() => new Namesakes(this.#survey.folders));

  #placeIn(deployment: Deployment, path: string): Pick<Claim, "workspace" | "live"> {
    const { path: folder } = deployment.folder;
    // A unit's tofu works in the cache, and a relative path starts there.
    const inCache = unitOfCache(dirname(path)) === folder;
    const base = inCache ? (path.split(`${sep}terraform.tfstate.d${sep}`)[0] as string) : folder;
    const usual = layoutIn(base === path ? dirname(stateBehind(path)) : base);
    const own = inCache ? usual : (this.#layouts.get(deployment) ?? usual);
    const workspace = workspaceByPath(own, path) ?? workspaceByPath(usual, path);
    return { workspace, live: workspace !== undefined && localState(own, workspace) === path };
  }

  /** No backend names this file. Records why its owner is uncertain. */
  #withDoubt(identity: string, { claim, path }: Owned): Owned {
    const state = stateBehind(path);
    const own = this.unknown.get(claim.deployment);
    const stale =
      this.#disputed.get(identity) ?? (own instanceof StaleBackend && isBackendName(state) ? own : undefined);
    const cache = unitOfCache(dirname(path));
    const doubt = cache
      ? undefined
      : (this.#beside(claim.deployment, state) ??
        this.#unknownBackend(claim) ??
        this.#unrelated(claim.deployment, path));
    const isInUse = stale !== undefined || (doubt?.kind === "beside" && liesBeside(doubt.state, state));
    const live = claim.live || (isInUse && state === path && factsOf(path) !== undefined);
    return { path, refusal: cache === "" ? strayCache() : stale, claim: { ...claim, live, doubt } };
  }

  #beside(nearest: Deployment, path: string): Doubt | undefined {
    let anywhere: Doubt | undefined;
    for (const [deployment, layout] of this.#chosen) {
      for (const workspace of layout.chosenBy.has("workspace_dir") ? localWorkspaces(layout) : ["default"]) {
        const chosen = layout.chosenBy.get(workspace === "default" ? "path" : "workspace_dir");
        if (!chosen) continue;
        const doubt = {
          kind: "beside",
          deployment,
          state: localState(layout, workspace),
          input: chosen.input,
        } as const;
        if (liesBeside(doubt.state, path)) return doubt;
        // A variable can make any path at all.
        if (chosen.variables.length > 0 && deployment === nearest && isBackendName(path)) anywhere ??= doubt;
      }
    }
    return anywhere;
  }

  #unknownBackend({ deployment: nearest, basis }: Claim): Doubt | undefined {
    const isOwnerless = basis === "working-folder" || !(nearest.inputs.declared || nearest.folder.mentions());
    const all = [...this.unknown]
      // The files that a changed backend may name are known, and refused by themselves.
      .filter(([, error]) => !(error instanceof StaleBackend))
      .map(([deployment]) => deployment)
      // In a fleet, one deployment that fails or is left out must not hold up the files of the others.
      .filter(
        (deployment) => !deployment.inputs.declared || isOwnerless || deployment.folder.path === nearest.folder.path,
      );
    const deployment = all.includes(nearest) ? nearest : all[0];
    return deployment && { kind: "unknown-backend", deployment };
  }

  /** With a `backend "local"` block, another `init -backend-config` may name this file. */
  #unrelated(deployment: Deployment, path: string): Doubt | undefined {
    const layout = this.#layouts.get(deployment);
    if (!layout?.isDeclared || !isBackendName(stateBehind(path)) || !factsOf(path)) return undefined;
    const lineages = localWorkspaces(layout).map((workspace) => lineageOf(localState(layout, workspace)));
    const lineage = lineageOf(path);
    return lineage && !lineages.includes(lineage) ? { kind: "unrelated", deployment } : undefined;
  }
}

export function uncoveredWorkspace(workspace: string | undefined, folder: string): TofucryptError {
  return refusal(
    `no deployment of ${folder} has its workspace, ${workspace}`,
    "add a deployment for that workspace to the manifest, or leave the state out with --exclude",
  );
}

function strayCache(): TofucryptError {
  return refusal(
    "it is in a Terragrunt cache whose unit is not known, so its key is unknown",
    "if the unit keeps its state in another place, delete that cache. Otherwise skip the file with --exclude",
  );
}
