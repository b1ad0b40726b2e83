import { dirname, sep } from "node:path";
import { StaleBackend } from "../config/saved-backend.ts";
import { refusal, type TofucryptError } from "../core/errors.ts";
import { memo } from "../core/memo.ts";
import { ancestors, factsOf, realPath } from "../core/paths.ts";
import type { Layout } from "../deployments/backend.ts";
import type { Candidate } from "../deployments/candidate.ts";
import type { Deployment } from "../deployments/deployment.ts";
import type { Deployments } from "../deployments/deployments.ts";
import { unitOfCache } from "../deployments/terragrunt/layout.ts";
import { layoutIn, localState, localWorkspaces, workspaceByPath } from "../stores/local/layout.ts";
import { filesOf, isBackendName, liesBeside, lineageOf, stateBehind } from "./neighbours.ts";
import type { Claim, Doubt } from "./reference.ts";

/** A claim on a file, with the path that the claim knows it by. */
export interface Owned {
  readonly claim: Claim;
  readonly path: string;
  /** Why it may not be written at all, if so. */
  readonly refusal?: TofucryptError | undefined;
}

/** The one place that decides which deployments claim a local file. */
export class Ownership {
  /** By the file's identity: the states that local backends name, with their backups and archive copies. */
  readonly claims = new Map<string, Owned[]>();
  /** The deployments with a local backend whose paths could not be worked out, and why. */
  readonly unknown = new Map<Deployment, unknown>();
  /** Every folder that was surveyed and is a module or a unit, whether or not it is a root module. */
  readonly folders = new Set<string>();
  readonly #deployments: Deployments;
  readonly #surveyed = new Map<Candidate, Deployment>();
  readonly #layouts = new Map<Deployment, Layout>();
  readonly #chosen = new Map<Deployment, Layout>();
  /** By identity: the files that a backend named before or after it changed. */
  readonly #disputed = new Map<string, StaleBackend>();
  readonly #isRoot = new Map<string, Promise<boolean>>();
  readonly #holdsState = new Set<string>();

  constructor(deployments: Deployments) {
    this.#deployments = deployments;
  }

  /** A state found by its content makes a root module of its folder, as one named *.tfstate does. */
  noteState(path: string): void {
    this.#holdsState.add(dirname(path));
  }

  isRoot(folder: string): Promise<boolean> {
    return memo(this.#isRoot, folder, () => this.#deployments.isRoot(folder, this.#holdsState.has(folder)));
  }

  /** Records which files the local backends in these folders name. Only deployments `inUse` may run programs for it. */
  async survey(folders: Iterable<string>, inUse: boolean): Promise<void> {
    const deployments = this.#deployments;
    const modules = [...folders].filter(
      (path) =>
        (deployments.isDeclared(path) || deployments.folderAt(path).mentions()) && unitOfCache(path) === undefined,
    );
    for (const path of modules) this.folders.add(path);
    const opened = await Promise.all(
      modules
        .flatMap((path) => deployments.at(path))
        .map(
          async (candidate) =>
            [
              candidate,
              await (inUse && deployments.isSelected(candidate) ? candidate.open() : candidate.outline()),
            ] as const,
        ),
    );
    for (const [candidate, deployment] of opened) {
      const earlier = this.#surveyed.get(candidate);
      if (earlier === deployment || (earlier && !inUse)) continue;
      if (earlier) this.#forget(earlier);
      this.#surveyed.set(candidate, deployment);
      await this.#record(deployment);
    }
  }

  /** The deployments of a folder as they were surveyed: outlines, where they are not in use. */
  deploymentsIn(folder: string): Deployment[] {
    return this.#deployments.at(folder).flatMap((candidate) => this.#surveyed.get(candidate) ?? []);
  }

  /**
   * The deployments whose local backend names the file, else those of the nearest root module above it, else the
   * working folder's. Each has one claim.
   */
  async claimsOn(identity: string, paths: readonly [string, ...string[]]): Promise<Owned[]> {
    const claimed = this.claims.get(identity) ?? this.#awaited(paths[0]);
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
    return Array.from(byDeployment.values(), (owned) => (claimed ? owned : this.#questioned(identity, owned)));
  }

  async #record(deployment: Deployment): Promise<void> {
    const { folder, backend, inputs } = deployment;
    // The files of a unit that was not rendered say nothing of its backend.
    if (inputs.declared?.source === "terragrunt" && inputs.declared.failure) {
      this.unknown.set(deployment, inputs.declared.failure);
      return;
    }
    try {
      const layout = await backend.layout();
      this.#layouts.set(deployment, layout);
      if (layout.chosenBy.size > 0) this.#chosen.set(deployment, layout);
      // What lies at the default place of a remote backend is left over, from any of its folder's deployments.
      if (inputs.declared && (await backend.type()) !== "local") return;
      for (const { identity, path, workspace, live } of filesOf(layout, inputs.declared?.workspace))
        memo(this.claims, identity, () => []).push({ path, claim: { deployment, workspace, live, basis: "backend" } });
    } catch (error) {
      this.unknown.set(deployment, inputs.declared?.failure ?? error);
      if (!(error instanceof StaleBackend)) return;
      for (const { identity } of error.candidates.flatMap((values) => filesOf(layoutIn(folder.path, values))))
        this.#disputed.set(identity, error);
    }
  }

  /** An outline gives way to the deployment itself. */
  #forget(outline: Deployment): void {
    const layout = this.#layouts.get(outline);
    for (const known of [this.#layouts, this.#chosen, this.unknown]) known.delete(outline);
    for (const { identity } of layout ? filesOf(layout) : []) {
      const others = this.claims.get(identity)?.filter(({ claim }) => claim.deployment !== outline) ?? [];
      if (others.length > 0) this.claims.set(identity, others);
      else this.claims.delete(identity);
    }
  }

  /** The claims on a state that has not been written yet. */
  #awaited(path: string): Owned[] | undefined {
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
    for (const place of [realPath(path), path]) {
      for (const folder of ancestors(dirname(place))) {
        if (!(await this.isRoot(folder))) continue;
        const all: Owned[] = [];
        for (const candidate of this.#deployments.at(folder)) {
          const deployment = this.#surveyed.get(candidate) ?? (await candidate.outline());
          all.push({ path, claim: { deployment, ...this.#placeIn(deployment, place), basis: "nearest" } });
        }
        const covering = all.filter(({ claim }) => claim.deployment.covers(claim.workspace));
        if (covering.length > 0) return covering;
        throw uncoveredWorkspace(all[0]?.claim.workspace, this.#deployments.folderAt(folder).name);
      }
    }
    return [
      { path, claim: { deployment: await this.#deployments.working(), workspace: undefined, basis: "working-folder" } },
    ];
  }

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

  /** Adds what speaks against a claim that no backend makes. */
  #questioned(identity: string, { claim, path }: Owned): Owned {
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
