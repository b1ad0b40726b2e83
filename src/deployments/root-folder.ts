import { readFileSync } from "node:fs";
import { join } from "node:path";
import { type Folder, isConfigFile, readModule } from "../config/folder.ts";
import type { Module } from "../config/module.ts";
import { decodeText } from "../core/bytes.ts";
import { MAX_CONFIG_BYTES } from "../core/limits.ts";
import { once } from "../core/memo.ts";
import { factsOf, namesIn } from "../core/paths.ts";

/** A folder that may hold a root module. Its files are parsed once, however many deployments it has. */
export interface RootFolder extends Folder {
  module(): Promise<Module>;
  /** Undefined for a folder without configuration files. */
  mentions(): Mentions | undefined;
}

/** What a search of its files' text cannot rule out. Most folders have none of it, and are then never parsed. */
export interface Mentions {
  readonly backend: boolean;
  readonly localBackend: boolean;
  readonly encryption: boolean;
}

export function rootFolder(folder: Folder): RootFolder {
  return { ...folder, module: once(() => readModule(folder)), mentions: once(() => mentionsIn(folder.path)) };
}

function mentionsIn(folder: string): Mentions | undefined {
  const texts = namesIn(folder)
    .filter(isConfigFile)
    .map((name) => textOf(join(folder, name)));
  if (texts.length === 0) return undefined;
  const has = (pattern: RegExp): boolean => texts.some((text) => text === undefined || pattern.test(text));
  const backend = has(/\bbackend\b|\bcloud"?\s*[{:]/);
  return { backend, encryption: has(/\bencryption\b/), localBackend: backend && has(/\blocal"|\blocal\s*\{/) };
}

/** Undefined when it cannot be read, and so may say anything. */
function textOf(path: string): string | undefined {
  const facts = factsOf(path);
  if (facts?.kind === "folder") return "";
  try {
    return facts?.kind === "file" && facts.size <= MAX_CONFIG_BYTES ? decodeText(readFileSync(path)) : undefined;
  } catch {
    return undefined;
  }
}
