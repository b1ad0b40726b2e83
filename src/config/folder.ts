import { isUtf8 } from "node:buffer";
import { readdir, stat } from "node:fs/promises";
import { join, resolve } from "node:path";
import { foreignEncoding, fromUtf8 } from "../core/bytes.ts";
import { about, configError } from "../core/errors.ts";
import type { NamedPath } from "../core/given-path.ts";
import { MAX_CONFIG_BYTES } from "../core/limits.ts";
import type { Environment } from "../core/plugins.ts";
import { readIfPresent, readWhole } from "../core/read-file.ts";
import { ioError } from "../core/system-error.ts";
import { type Body, compareStrings, type Source, trimEnd, trimStart } from "../hcl/index.ts";
import { buildModule, type Module, type ModuleFile } from "./module.ts";
import { checkLineEnds, parseSource } from "./source.ts";

/** A folder, by its absolute path and by the name that messages give it. */
export interface Folder {
  readonly path: string;
  readonly name: string;
  /** Its files by name, where they are put together from several places. */
  readonly assembled?: (() => Promise<ReadonlyMap<string, NamedPath>>) | undefined;
}

export function isConfigFile(name: string): boolean {
  return /^[^.].*\.(tf|tofu)(\.json)?$/s.test(name);
}

/** A folder's entries that are not folders, by name, in byte order. */
export async function filesIn(folder: Folder): Promise<Map<string, NamedPath>> {
  const inOrder = (files: Iterable<readonly [string, NamedPath]>): Map<string, NamedPath> =>
    new Map([...files].sort(([a], [b]) => compareStrings(a, b)));
  if (folder.assembled) return inOrder(await folder.assembled());
  try {
    const entries = (await readdir(folder.path, { withFileTypes: true })).filter((entry) => !entry.isDirectory());
    return inOrder(
      entries.map(({ name }) => [name, { path: join(folder.path, name), label: join(folder.name, name) }]),
    );
  } catch (error) {
    throw about(folder.name, ioError("list the folder", error));
  }
}

/** For a file that was found, and not named by the user: a named pipe in a stranger's tree would never end. */
export async function checkRegular(path: string, name: string): Promise<void> {
  if ((await stat(path).catch(() => undefined))?.isFile() !== false) return;
  throw configError(`${name}: it is not a regular file`, "remove or rename it");
}

/** A configuration or variable file. Its byte order mark is left to the parser, since JSON may not have one. */
export function parseFile(name: string, bytes: Uint8Array): Body {
  const source = sourceOf(name, bytes);
  checkLineEnds(source);
  return parseSource(source);
}

export function sourceOf(name: string, bytes: Uint8Array): Source {
  if (foreignEncoding(bytes) === "UTF-16") {
    throw configError(
      `${name}: it is saved as UTF-16, which OpenTofu does not read`,
      "save it as UTF-8; in PowerShell, use Set-Content -Encoding utf8 instead of >",
    );
  }
  return { name, text: fromUtf8(bytes), lossy: !isUtf8(bytes) };
}

export async function readModule(folder: Folder): Promise<Module> {
  const all = await filesIn(folder);
  const files = await parseFiles([...all.keys()], async (name) => {
    const { path, label, read } = all.get(name) as NamedPath;
    if (!read) await checkRegular(path, label);
    return parseFile(label, await (read?.() ?? readWhole(path, label, MAX_CONFIG_BYTES)));
  });
  return buildModule(files);
}

/** Parses those of a folder's files that OpenTofu would. `x.tofu` hides `x.tf`, which is then not even parsed. */
export async function parseFiles(
  names: readonly string[],
  parse: (name: string) => Promise<Body>,
): Promise<ModuleFile[]> {
  const all = new Set(names.toSorted(compareStrings));
  const files: ModuleFile[] = [];
  for (const name of all) {
    const twin = name.replace(/\.tf(\.json)?$/, ".tofu$1");
    if (!isConfigFile(name) || (twin !== name && all.has(twin))) continue;
    files.push({ body: await parse(name), override: /(^|_)override\.(tf|tofu)(\.json)?$/.test(name) });
  }
  return files;
}

/** `.terraform`, unless TF_DATA_DIR moves it. */
export function dataFolder(folder: Folder, env: Environment): string {
  return resolve(folder.path, env.TF_DATA_DIR || ".terraform");
}

export async function selectedWorkspace(folder: Folder, env: Environment): Promise<string> {
  if (env.TF_WORKSPACE) return env.TF_WORKSPACE;
  const path = join(dataFolder(folder, env), "environment");
  await checkRegular(path, path);
  const selected = await readIfPresent(path, path, MAX_CONFIG_BYTES);
  const foreign = selected && foreignEncoding(selected);
  // OpenTofu takes the mark for part of the name, and so for part of any key that depends on it.
  if (foreign)
    throw configError(`${path}: it is saved as ${foreign}`, "run `tofu workspace select`, or pass --workspace");
  return (selected && trimEnd(trimStart(fromUtf8(selected)))) || "default";
}
