import { readFileSync } from "node:fs";
import { join } from "node:path";
import { type Folder, isConfigFile, readModule } from "../config/folder.ts";
import type { Module } from "../config/module.ts";
import { decodeText } from "../core/bytes.ts";
import { MAX_CONFIG_BYTES } from "../core/limits.ts";
import { once } from "../core/memo.ts";
import { factsOf, namesIn } from "../core/paths.ts";
import type { Files } from "../hcl/index.ts";

/** A folder that may hold a root module. Its files are parsed once, however many deployments it has. */
export interface RootFolder extends Folder {
  module(): Promise<Module>;
  /** Undefined for a folder without configuration files. */
  mentions(): Mentions | undefined;
  /** What `file()` and its kin see, where the module is put together from several places. */
  readonly functionFiles?: Files | undefined;
  /** The folders that such a module is made of, the weakest first. */
  readonly layers?: readonly string[] | undefined;
  /** Set when part of the module is in a remote source, which we do not fetch. */
  readonly isPartial?: boolean | undefined;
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
export function textsIn(folder: string): (string | undefined)[] {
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
