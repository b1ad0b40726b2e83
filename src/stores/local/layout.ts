import { dirname, join, relative, resolve, sep } from "node:path";
import { factsOf, isInside, namesIn } from "../../core/paths.ts";
import type { Backend, Listed, Surroundings } from "../../core/store.ts";
import { archiveOf } from "../archive.ts";
import { isStateName, statesBehind } from "./names.ts";
import { type LocalOptions, LocalStore } from "./store.ts";

const STATE = "terraform.tfstate";

export const LOCAL_ARGUMENTS = { path: { type: "string" }, workspace_dir: { type: "string" } } as const;

/** Where the local backend keeps the default workspace's state, and the folder with the other workspaces. */
export interface LocalLayout {
  readonly state: string;
  readonly workspaces: string;
}

/** `values` are the backend's arguments. */
export function layoutIn(folder: string, values: Readonly<Record<string, unknown>> = {}): LocalLayout {
  return {
    state: resolve(folder, String(values.path || STATE)),
    workspaces: resolve(folder, String(values.workspace_dir || `${STATE}.d`)),
  };
}

export function localState(layout: LocalLayout, workspace: string): string {
  return workspace === "default" ? layout.state : join(layout.workspaces, workspace, STATE);
}

export function localWorkspaces(layout: LocalLayout): string[] {
  const isFolder = (name: string): boolean => factsOf(join(layout.workspaces, name))?.kind === "folder";
  return ["default", ...namesIn(layout.workspaces).filter((name) => name !== "default" && isFolder(name))];
}

/** The workspace that a path shows: the default state and its backups, or anything in a workspace's folder. */
export function workspaceByPath(layout: LocalLayout, path: string): string | undefined {
  if ([path, archiveOf(path), ...statesBehind(path)].includes(layout.state)) return "default";
  const [workspace, ...rest] = relative(layout.workspaces, path).split(sep);
  return isInside(layout.workspaces, path) && rest.length > 0 ? workspace : undefined;
}

export class LocalBackend extends LocalStore implements Backend {
  readonly #layout: LocalLayout;

  constructor(layout: LocalLayout, options: LocalOptions) {
    super(options);
    this.#layout = layout;
  }

  stateOf(workspace: string): string {
    return localState(this.#layout, workspace);
  }

  /** The files beside its default state that are named like states. */
  get surroundings(): Surroundings {
    const [store, folder] = [this, dirname(this.#layout.state)];
    return {
      label: `${this.label(folder)}/`,
      async *list() {
        for (const name of namesIn(folder).filter(isStateName)) yield { name: join(folder, name), store };
      },
    };
  }

  async *list(): AsyncGenerator<Listed> {
    for (const workspace of localWorkspaces(this.#layout)) {
      const name = this.stateOf(workspace);
      if (factsOf(name)) yield { name, workspace };
      for (const copy of await this.history.archives(name, {})) yield { name: copy, workspace };
    }
  }
}
