import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { type Folder, isConfigFile, readModule } from "../config/folder.ts";
import type { Module } from "../config/module.ts";
import { decodeText } from "../core/bytes.ts";
import { MAX_CONFIG_BYTES } from "../core/limits.ts";
import { once } from "../core/memo.ts";
import { factsOf, isInside, namesIn, realPath } from "../core/paths.ts";
import type { Files } from "../hcl/index.ts";

/** A folder that may hold a root module. Its files are parsed once, however many deployments it has. */
export interface RootFolder extends Folder {
  module(): Promise<Module>;
  /** Undefined for a folder without configuration files. */
  mentions(): Mentions | undefined;
  /** For a module that a wrapper gave `tofu`: the folder that it ran in. A download may be gone, unless it is needed. */
  readonly work?: string | undefined;
  /** The folders that such a module was copied from, the weakest first. */
  readonly layers?: readonly string[] | undefined;
  /** Its `path.cwd`. */
  readonly cwd?: string | undefined;
  /** What `file()` and its kin see in it. */
  readonly functionFiles?: Files | undefined;
}

/** What a search of its files' text cannot rule out. Most folders have none of it, and are then never parsed. */
export interface Mentions {
  readonly backend: boolean;
  readonly localBackend: boolean;
  readonly encryption: boolean;
  readonly remoteState: boolean;
  /** The sources of its local child modules. */
  readonly children: readonly string[];
}

export function rootFolder(folder: Folder): RootFolder {
  return { ...folder, module: once(() => readModule(folder)), mentions: once(() => mentionsIn(textsIn(folder.path))) };
}

/** The texts of a folder's configuration files. */
function textsIn(folder: string): (string | undefined)[] {
  return namesIn(folder)
    .filter(isConfigFile)
    .map((name) => textOf(join(folder, name)));
}

export function mentionsIn(texts: readonly (string | undefined)[]): Mentions | undefined {
  if (texts.length === 0) return undefined;
  const has = (pattern: RegExp): boolean => texts.some((text) => text === undefined || pattern.test(text));
  const backend = has(/\bbackend\b|\bcloud"?\s*[{:]/);
  const sources = texts.flatMap((text) => [...(text ?? "").matchAll(/\bsource"?\s*[=:]\s*"(\.\.?\/[^"]*)"/g)]);
  return {
    remoteState: has(/terraform_remote_state/),
    children: sources.map(([, path = ""]) => path),
    backend,
    encryption: has(/\bencryption\b/),
    localBackend: backend && has(/\blocal"|\blocal\s*\{/),
  };
}

/** A local backend's arguments. A unit's `tofu` works in a cache, and a path that leaves the cache starts there. */
export function localPaths(
  { path, layers, cwd }: RootFolder,
  values: Readonly<Record<string, unknown>>,
): Record<string, unknown> {
  const placed = (value: unknown): unknown => {
    const real = layers && cwd && typeof value === "string" && value !== "" ? resolve(cwd, value) : undefined;
    return real && !isInside(join(path, ".terragrunt-cache"), real) ? real : value;
  };
  return Object.fromEntries(Object.entries(values).map(([name, value]) => [name, placed(value)]));
}

export type FolderAt = (path: string) => RootFolder;

/** From the text of its files alone. Most modules read no state, and are then never parsed for it. */
export function mayReadStates(folder: RootFolder, folderAt: FolderAt, seen: Set<string> = new Set()): boolean {
  const mentions = folder.mentions();
  if (!mentions || seen.has(folder.path)) return false;
  seen.add(folder.path);
  return (
    mentions.remoteState ||
    mentions.children.some((source) => mayReadStates(childOf(folder, source, folderAt), folderAt, seen))
  );
}

export function childOf({ path, work = path }: RootFolder, source: string, folderAt: FolderAt): RootFolder {
  return folderAt(realPath(resolve(work, source)));
}

/** Undefined when it cannot be read, and so may say anything. */
export function textOf(path: string): string | undefined {
  const facts = factsOf(path);
  if (facts?.kind === "folder") return "";
  try {
    return facts?.kind === "file" && facts.size <= MAX_CONFIG_BYTES ? decodeText(readFileSync(path)) : undefined;
  } catch {
    return undefined;
  }
}

/** Whether its first comment says that a program writes this file anew, as Terragrunt's and Terramate's do. */
export function isMarkedGenerated(text: string): boolean {
  return /^\s*(#|\/\/|\/\*).*\b(auto-?generated|generated (by|auto|file|\w+ by)|file (is|was) generated|do not edit)/i.test(
    text,
  );
}
