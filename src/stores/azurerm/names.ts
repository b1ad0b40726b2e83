import { archiveOf, archivePrefix } from "../archive.ts";

export const ACCOUNT_NAME = /^[a-z0-9]{3,24}$/;
export const CONTAINER_NAME = /^(?=.{3,63}$)[a-z0-9]+(-[a-z0-9]+)*$/;
const WORKSPACE = "env:";

export function hasDotSegment(name: string): boolean {
  return /(^|\/)\.\.?(\/|$)/.test(name);
}

/** A blob's part of a URL. `./` would be resolved on the way, unless its slash is escaped, as OpenTofu does. */
export function pathOf(name: string): string {
  return hasDotSegment(name) ? encodeURIComponent(name) : name.split("/").map(encodeURIComponent).join("/");
}

/** No escaping keeps these from meaning the container or the account. */
export function isOnlyDots(name: string): boolean {
  return name === "." || name === "..";
}

export function stateName(key: string, workspace: string): string {
  return workspace === "default" ? key : key + WORKSPACE + workspace;
}

/** Of a state or of its archive copy. Undefined for a name that OpenTofu would not give a state under this key. */
export function workspaceOf(key: string, name: string): string | undefined {
  const state = archiveOf(name) ?? name;
  if (state === key) return "default";
  const workspace = state.slice(key.length + WORKSPACE.length);
  return /^[^/]+$/.test(workspace) && stateName(key, workspace) === state ? workspace : undefined;
}

/** The same where the key is not known. */
export function likelyWorkspace(name: string): string {
  return /.env:([^/]+)$/s.exec(archiveOf(name) ?? name)?.[1] ?? "default";
}

/** An account with a hierarchical namespace lists folders as blobs. */
export function isFolder(name: string): boolean {
  return name.endsWith("/") || `${name}/`.endsWith(archivePrefix(""));
}
