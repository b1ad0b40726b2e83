import { existsSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import { isConfigFile } from "../../config/folder.ts";
import { ancestors, namesIn } from "../../core/paths.ts";
import { type Expression, nodesOf, parseNative, references } from "../../hcl/index.ts";
import { textOf } from "../root-folder.ts";

// What the files on disk say about Terragrunt, before it is asked anything.

export const CACHE = ".terragrunt-cache";
/** Terragrunt leaves this in each working copy, also where TG_DOWNLOAD_DIR moves the cache. */
const CACHE_MARKER = ".terragrunt-source-version";
export const UNIT_FILES = ["terragrunt.hcl", "terragrunt.hcl.json"];

export function unitFile(folder: string): string | undefined {
  return UNIT_FILES.map((name) => join(folder, name)).find((path) => existsSync(path));
}

/** Older layouts call the file that all units include terragrunt.hcl too. That one has no module to deploy. */
export function isUnit(folder: string): boolean {
  const path = unitFile(folder);
  if (!path || unitOfCache(folder) !== undefined || isTemplate(folder)) return false;
  if (namesIn(folder).some(isConfigFile)) return true;
  try {
    const text = textOf(path);
    if (text === undefined) return true;
    const schema = { blocks: { terraform: 0 }, partial: true };
    const hasSource = parseNative({ name: path, text })
      .content(schema)
      .blocks.some(({ body }) => body.content({ attributes: ["source"], partial: true }).attributes.has("source"));
    return hasSource || /^\s*include\b/m.test(text) || !hasUnitBelow(folder);
  } catch {
    return true;
  }
}

/** A unit or a stack that cannot be evaluated without the `values` that a stack writes beside its own copy of it. */
export function isTemplate(folder: string, file: string | undefined = unitFile(folder)): boolean {
  const text = (file && textOf(file)) ?? "";
  if (!file || !/\bvalues\s*[.[]/.test(text) || existsSync(join(folder, "terragrunt.values.hcl"))) return false;
  try {
    const expressions = parseNative({ name: file, text })
      .everyAttribute()
      .map(({ expression }) => expression);
    const optional = expressions
      .flatMap(nodesOf)
      .filter((node) => node.kind === "call" && /^(try|can)$/.test(node.name));
    const uses = (some: readonly Expression[]): Set<number> =>
      new Set(some.flatMap(references).flatMap(({ root, at }) => (root === "values" ? at.offset : [])));
    return uses(expressions).size > uses(optional).size;
  } catch {
    return false;
  }
}

function hasUnitBelow(folder: string, depth = 6): boolean {
  const below = namesIn(folder)
    .filter((name) => !name.startsWith("."))
    .map((name) => join(folder, name));
  return below.some(unitFile) || (depth > 1 && below.some((path) => hasUnitBelow(path, depth - 1)));
}

/** For a folder in a Terragrunt cache: its unit's folder, or "" if that is not known. Undefined for any other. */
export function unitOfCache(folder: string): string | undefined {
  const at = `${folder}${sep}`.indexOf(`${sep}${CACHE}${sep}`);
  if (at >= 0) return unitFile(folder.slice(0, at) || sep) ? folder.slice(0, at) || sep : "";
  return ancestors(folder).some((above) => dirname(above) !== above && existsSync(join(above, CACHE_MARKER)))
    ? ""
    : undefined;
}
