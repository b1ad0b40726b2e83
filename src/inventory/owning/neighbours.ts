import { readdirSync, statSync } from "node:fs";
import { basename, dirname, extname, join, sep } from "node:path";
import { decodeText } from "../../core/bytes.ts";
import { factsOf, namesIn, realPath } from "../../core/paths.ts";
import { ioError, isMissing } from "../../core/system-error.ts";
import { SNIFF_BYTES } from "../../format/sniff.ts";
import { archiveOf, archivePrefix } from "../../stores/archive.ts";
import { type LocalLayout, localState, localWorkspaces } from "../../stores/local/layout.ts";
import { isOurs, isStateName, statesBehind } from "../../stores/local/names.ts";
import { readHead } from "../walk.ts";

// What the place of a local file says about the state that it belongs to.

export interface LayoutFile {
  readonly identity: string;
  /** The path under which OpenTofu opens the file, and beside which it looks for the lock's info. */
  readonly path: string;
  readonly workspace: string;
  readonly live: boolean;
}

/** The states that a layout names, with their backups and archive copies. */
export function filesOf(layout: LocalLayout, only?: string): LayoutFile[] {
  return (only ? [only] : localWorkspaces(layout)).flatMap((workspace) => {
    const state = localState(layout, workspace);
    const backups = namesIn(dirname(state))
      .filter((name) => name.endsWith(".backup") && name.startsWith(basename(state)))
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

/** The states of a layout that may be there, and that we may not look at. */
export function unreadableIn(layout: LocalLayout, only?: string): { path: string; error: unknown }[] {
  const states = (only ? [only] : localWorkspaces(layout)).map((workspace) => localState(layout, workspace));
  const looks = [
    ...states.map((path) => [path, statSync] as const),
    ...(only ? [] : [[layout.workspaces, readdirSync] as const]),
  ];
  return looks.flatMap(([path, look]) => {
    try {
      look(path);
      return [];
    } catch (error) {
      return isMissing(error) ? [] : [{ path, error: ioError("look at it", error) }];
    }
  });
}

/** What a state or an envelope claims in its first bytes. */
export function lineageOf(path: string): string | undefined {
  try {
    return /"lineage"\s*:\s*"([^"]+)"/.exec(decodeText(readHead(path, new Uint8Array(SNIFF_BYTES))))?.[1];
  } catch {
    return undefined;
  }
}

/** The state that a file is a backup or an archive copy of, or else the file itself. */
export function stateBehind(path: string): string {
  return archiveOf(path) ?? statesBehind(path)[0] ?? path;
}

/** Whether a backend's `path` could be this. The copies that OpenTofu and we leave after a failure are not. */
export function isBackendName(path: string): boolean {
  return isStateName(path) && !/^(errored|tofucrypt-(rescue|replaced)-.*)\.tfstate$/.test(basename(path));
}

/** Whether `other` is named as `state` is, but for one name: prod.tfstate for dev.tfstate, or prod/prod.json for dev/dev.json. */
export function liesBeside(state: string, other: string): boolean {
  const [ours, theirs] = [partsOf(state), partsOf(other)];
  const [first, ...more] = ours.flatMap((part, i) => (part === theirs[i] ? [] : [i]));
  if (ours.length !== theirs.length || first === undefined) return false;
  if (!more.every((i) => ours[i]?.replaceAll(ours[first] as string, () => theirs[first] as string) === theirs[i]))
    return false;
  if (first !== ours.length - 1) return true;
  return isStateName(other) ? isBackendName(other) : extname(other) === extname(state);
}

function partsOf(path: string): string[] {
  return [...realPath(dirname(path)).split(sep), basename(path)];
}
