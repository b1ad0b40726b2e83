// The keys that OpenTofu uses for a state, which is named by its main key.

const WORKSPACE_MARK = "-env:";
const CHUNK = /^(.+)\/tfstate\.([0-9a-f]{32})\/(\d+)$/s;

export function stateKey(path: string, workspace: string): string {
  return workspace === "default" ? path : workspacePrefix(path) + workspace;
}

export function workspacePrefix(path: string): string {
  return path + WORKSPACE_MARK;
}

/** Undefined for a key that is no state of the backend at `path`. */
export function workspaceOf(path: string, key: string): string | undefined {
  if (key === path) return "default";
  const rest = key.startsWith(workspacePrefix(path)) ? key.slice(workspacePrefix(path).length) : "";
  return rest === "" || rest.includes("/") ? undefined : rest;
}

/** The backend's `path`, as far as a state's key shows it. */
export function pathOf(state: string): string {
  return state.replace(/-env:[^/]+$/, "");
}

/** A state's lock and chunks lie below this. */
export function stemOf(state: string): string {
  return state.replace(/\/$/, "");
}

export function lockKeys(state: string): { lock: string; info: string } {
  return { lock: `${stemOf(state)}/.lock`, info: `${stemOf(state)}/.lockinfo` };
}

/** What the keys of all its chunks begin with. */
export function chunkPrefix(state: string): string {
  return `${stemOf(state)}/tfstate.`;
}

export function chunkFolder(state: string, hash: string): string {
  return `${chunkPrefix(state)}${hash}/`;
}

export function parseChunkKey(key: string): { stem: string; hash: string; position: number } | undefined {
  const [, stem, hash, position] = CHUNK.exec(key) ?? [];
  return stem && hash ? { stem, hash, position: Number(position) } : undefined;
}

/** Whether a URL can reach this key. With an empty part, `.` or `..`, it would lead to another. */
export function isReachable(key: string): boolean {
  return stemOf(key)
    .split("/")
    .every((part) => !/^\.{0,2}$/.test(part));
}
