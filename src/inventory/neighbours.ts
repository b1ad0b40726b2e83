import { basename, dirname, extname, join, sep } from "node:path";
import { factsOf, namesIn, realPath } from "../core/paths.ts";
import { archiveOf, archivePrefix } from "../stores/archive.ts";
import { type LocalLayout, localState, localWorkspaces } from "../stores/local/layout.ts";
import { isOurs, isStateName, statesBehind } from "../stores/local/names.ts";

// What the place of a local file says about the state that it belongs to.

export interface LayoutFile {
  readonly identity: string;
  /** The path under which OpenTofu opens the file, and beside which it looks for the lock's info. */
  readonly path: string;
  readonly workspace: string;
  readonly live: boolean;
}

/** The states that a layout names, with their backups and archive copies. */
export function filesOf(layout: LocalLayout): LayoutFile[] {
  return localWorkspaces(layout).flatMap((workspace) => {
    const state = localState(layout, workspace);
    const backups = namesIn(dirname(state))
      .filter((name) => name.endsWith(".backup"))
      .map((name) => join(dirname(state), name))
      .filter((path) => statesBehind(path).includes(state));
    const archived = namesIn(archivePrefix(state))
      .filter((name) => !isOurs(name))
      .map((name) => join(archivePrefix(state), name));
    return [state, ...backups, ...archived].flatMap((path) => {
      const facts = factsOf(path);
      return facts?.kind === "file" ? [{ identity: facts.identity, path, workspace, live: path === state }] : [];
    });
  });
}

/** The state that a file is a backup or an archive copy of, or else the file itself. */
export function stateBehind(path: string): string {
  return archiveOf(path) ?? statesBehind(path)[0] ?? path;
}

/** Whether a backend's `path` could be this. The copies that OpenTofu and we leave after a failure are not. */
export function isBackendName(path: string): boolean {
  return isStateName(path) && !/^(errored|tofucrypt-(rescue|replaced)-.*)\.tfstate$/.test(basename(path));
}

/** Whether `other` is named as `state` is, but for one part: prod.tfstate for dev.tfstate, or prod/state for dev/state. */
export function liesBeside(state: string, other: string): boolean {
  const [ours, theirs] = [partsOf(state), partsOf(other)];
  const differing = ours.flatMap((part, i) => (part === theirs[i] ? [] : [i]));
  if (ours.length !== theirs.length || differing.length !== 1) return false;
  if (differing[0] !== ours.length - 1) return true;
  return isStateName(other) ? isBackendName(other) : extname(other) === extname(state);
}

function partsOf(path: string): string[] {
  return [...realPath(dirname(path)).split(sep), basename(path)];
}
