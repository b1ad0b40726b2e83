import { dirname } from "node:path";
import { StaleBackend } from "../config/saved-backend.ts";
import { refusal, type TofucryptError } from "../core/errors.ts";
import { memo } from "../core/memo.ts";
import { ancestors, factsOf, realPath } from "../core/paths.ts";
import type { Layout } from "../deployments/backend.ts";
import type { Deployment } from "../deployments/deployment.ts";
import type { Folders } from "../deployments/folders.ts";
import { layoutIn, localState, localWorkspaces, workspaceByPath } from "../stores/local/layout.ts";
import { filesOf, isBackendName, liesBeside, stateBehind } from "./neighbours.ts";
import type { Claim, Doubt } from "./reference.ts";

/** A claim on a file, with the path that the claim knows it by. */
export interface Owned {
  readonly claim: Claim;
  readonly path: string;
  /** Why it may not be written at all, if so. */
  readonly refusal?: TofucryptError | undefined;
}

/** The one place that decides which deployment a local file belongs to. */
export class Ownership {
  /** By the file's identity: the states that local backends name, with their backups and archive copies. */
  readonly claims = new Map<string, Owned[]>();
  /** The deployments with a local backend whose paths could not be worked out, and why. */
  readonly unknown = new Map<Deployment, unknown>();
  readonly #deployments: Folders;
  readonly #layouts = new Map<Deployment, Layout>();
  readonly #chosen = new Map<Deployment, Layout>();
  /** By identity: the files that a backend named before or after it changed. */
  readonly #disputed = new Map<string, StaleBackend>();
  readonly #isRoot = new Map<string, Promise<boolean>>();
  readonly #holdsState = new Set<string>();

  constructor(deployments: Folders) {
    this.#deployments = deployments;
  }

  /** A state found by its content makes a root module of its folder, as one named *.tfstate does. */
  noteState(path: string): void {
    this.#holdsState.add(dirname(path));
  }

  isRoot(folder: string): Promise<boolean> {
    return memo(this.#isRoot, folder, () => this.#deployments.isRoot(folder, this.#holdsState.has(folder)));
  }

  /** Records which files a folder's local backend names. */
  async survey(folder: string): Promise<void> {
    const deployment = this.#deployments.at(folder);
    if (!deployment.folder.mentions() || this.#layouts.has(deployment) || this.unknown.has(deployment)) return;
    try {
      const layout = await deployment.backend.layout();
      this.#layouts.set(deployment, layout);
      if (layout.chosenBy.size > 0) this.#chosen.set(deployment, layout);
      for (const { identity, path, workspace, live } of filesOf(layout))
        memo(this.claims, identity, () => []).push({ path, claim: { deployment, workspace, live, basis: "backend" } });
    } catch (error) {
      this.unknown.set(deployment, error);
      if (!(error instanceof StaleBackend)) return;
      for (const { identity } of error.candidates.flatMap((values) => filesOf(layoutIn(folder, values))))
        this.#disputed.set(identity, error);
    }
  }

  /** The deployment whose local backend names the file, else the nearest root module above it, else the working folder. */
  async ownerOf(identity: string, paths: readonly [string, ...string[]]): Promise<Owned> {
    const claimed = this.claims.get(identity) ?? this.#awaited(paths[0]);
    const candidates = claimed ?? (await Promise.all(paths.map((path) => this.#nearest(path))));
    const [first] = candidates as [Owned];
    const { deployment, workspace } = first.claim;
    const rival = candidates.find(({ claim }) => claim.deployment !== deployment)?.claim;
    const otherWorkspace = claimed?.find(({ claim }) => claim.workspace !== workspace)?.claim;
    if (!rival && !otherWorkspace) return claimed ? first : this.#questioned(identity, first);
    const both = rival
      ? `two root modules claim it, ${deployment.name} and ${rival.deployment.name}`
      : `two workspaces claim it, ${workspace} and ${otherWorkspace?.workspace}`;
    throw refusal(
      `${both}, so it is not clear whose key it needs`,
      "give each its own state file, or leave this one out with --exclude",
    );
  }

  /** The claims on a state that has not been written yet. */
  #awaited(path: string): Owned[] | undefined {
    if (factsOf(path)) return undefined;
    const claims = [...this.#layouts].flatMap(([deployment, layout]): Owned[] => {
      const workspace = workspaceByPath(layout, path);
      const named = workspace && localState(layout, workspace) === path;
      return named ? [{ path, claim: { deployment, workspace, live: true, basis: "backend" } }] : [];
    });
    return claims.length > 0 ? claims : undefined;
  }

  /** A link belongs where its file is, unless no root module is there. */
  async #nearest(path: string): Promise<Owned> {
    for (const place of [realPath(path), path]) {
      for (const folder of ancestors(dirname(place))) {
        if (!(await this.isRoot(folder))) continue;
        const deployment = this.#deployments.at(folder);
        const own = this.#layouts.get(deployment) ?? layoutIn(folder);
        const workspace = workspaceByPath(own, place) ?? workspaceByPath(layoutIn(folder), place);
        const live = workspace !== undefined && localState(own, workspace) === place;
        return { path, claim: { deployment, workspace, live, basis: "nearest" } };
      }
    }
    return { path, claim: { deployment: this.#deployments.working, workspace: undefined, basis: "working-folder" } };
  }

  /** Adds what speaks against a claim that no backend makes. */
  #questioned(identity: string, { claim, path }: Owned): Owned {
    const state = stateBehind(path);
    const own = this.unknown.get(claim.deployment);
    const stale =
      this.#disputed.get(identity) ?? (own instanceof StaleBackend && isBackendName(state) ? own : undefined);
    const doubt = this.#beside(claim.deployment, state) ?? this.#unknownBackend(claim.deployment);
    const live = claim.live || (state === path && (stale !== undefined || doubt?.kind === "beside"));
    return { path, refusal: stale, claim: { ...claim, live, doubt } };
  }

  #beside(nearest: Deployment, path: string): Doubt | undefined {
    for (const [deployment, layout] of this.#chosen) {
      for (const workspace of localWorkspaces(layout)) {
        const chosen = layout.chosenBy.get(workspace === "default" ? "path" : "workspace_dir");
        const state = localState(layout, workspace);
        // A variable can make any path at all.
        const near =
          chosen && (liesBeside(state, path) || (chosen.computed && deployment === nearest && isBackendName(path)));
        if (near) return { kind: "beside", deployment, state, input: chosen.input };
      }
    }
    return undefined;
  }

  #unknownBackend(nearest: Deployment): Doubt | undefined {
    // The files that a changed backend may name are known, and refused by themselves.
    const all = [...this.unknown]
      .filter(([, error]) => !(error instanceof StaleBackend))
      .map(([deployment]) => deployment);
    const deployment = all.includes(nearest) ? nearest : all[0];
    return deployment && { kind: "unknown-backend", deployment };
  }
}
