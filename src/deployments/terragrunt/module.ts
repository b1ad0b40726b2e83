import { isAbsolute, join, normalize, resolve } from "node:path";
import { nodeFiles } from "../../config/files.ts";
import { filesIn, isConfigFile, readModule } from "../../config/folder.ts";
import { toUtf8 } from "../../core/bytes.ts";
import { configError } from "../../core/errors.ts";
import type { NamedPath } from "../../core/given-path.ts";
import { isRecord } from "../../core/json.ts";
import { once } from "../../core/memo.ts";
import { factsOf, realPath } from "../../core/paths.ts";
import type { Files } from "../../hcl/index.ts";
import type { Base } from "../candidate.ts";
import { mentionsIn, type RootFolder, textsIn } from "../root-folder.ts";
import { backendBlock, remoteStateFile } from "./remote-state.ts";
import type { Rendered } from "./render.ts";

/**
 * The module that Terragrunt would give to `tofu`, in memory: the source's files, under the unit's own, under the
 * generated ones. The `generate` blocks named in `leftOut` are passed over.
 */
export async function unitFolder(
  base: Base,
  path: string,
  rendered: Rendered,
  leftOut: ReadonlySet<string>,
): Promise<RootFolder> {
  const { site, inputs } = base;
  const unit = base.folderAt(path);
  const given = String(rendered.terraform.source ?? "");
  const source = localSource(path, given);
  if (source && factsOf(source)?.kind !== "folder")
    throw configError(
      `its source, ${site.files.label(source)}, is not a folder`,
      "check terraform.source in its terragrunt.hcl",
    );
  const layers = source && source !== path ? [source, path] : [path];

  const files = new Map<string, NamedPath>();
  for (const layer of layers) for (const [name, file] of await filesIn(base.folderAt(layer))) files.set(name, file);
  const generated = new Map<string, string>();
  const generate = (name: string, text: string): void => {
    const bytes = toUtf8(text);
    generated.set(name, text);
    files.set(name, { path: join(path, name), label: `generated ${join(unit.name, name)}`, read: async () => bytes });
  };
  const { remoteState } = rendered;
  const blocks = [...rendered.generate].flatMap(([name, block]) => (leftOut.has(name) ? [] : [block]));
  if (remoteState && isRecord(remoteState.generate))
    blocks.push({ ...remoteState.generate, contents: remoteStateFile(remoteState) });
  for (const { path: target, contents, if_exists, disable, if_disabled } of blocks) {
    const name = normalize(String(target));
    if (disable && if_disabled !== "skip") files.delete(name);
    if (!disable && !(if_exists === "skip" && files.has(name))) generate(name, String(contents ?? ""));
  }
  const texts = (): (string | undefined)[] => [
    ...layers.flatMap(textsIn),
    ...[...generated].filter(([name]) => isConfigFile(name)).map(([, text]) => text),
  ];
  const isPartial = given !== "" && !source;
  // Without `generate`, remote_state fills in a backend block that the source must have.
  if (remoteState && isPartial && !mentionsIn(texts())?.backend)
    generate("backend.tf", backendBlock(String(remoteState.backend)));

  const topLevel = new Map([...files].filter(([name]) => !/[/\\]/.test(name)));
  const folder = { path, name: unit.name, assembled: async () => topLevel };
  return {
    ...folder,
    isPartial,
    layers,
    module: once(() => readModule(folder)),
    mentions: once(() => mentionsIn(["", ...texts()])),
    functionFiles: layered(
      layers.map((layer) => site.inputFiles.readingOnce(nodeFiles(layer, inputs.env))),
      generated,
    ),
  };
}

/** Undefined for an address that Terragrunt would download, and for no source at all. */
function localSource(unit: string, source: string): string | undefined {
  const path = source.replace(/^file:(:|\/\/)/, "").replace(/\?.*$/s, "");
  if (path === "" || /^[\w+-]+::|^\w{2,}:|^git@/.test(path)) return undefined;
  const folder = resolve(unit, path);
  return /^\.\.?([/\\]|$)/.test(path) || isAbsolute(path) || factsOf(folder) ? realPath(folder) : undefined;
}

/** One folder made of several. A later layer hides an earlier one's file, and a generated file hides them all. */
function layered(layers: readonly Files[], generated: ReadonlyMap<string, string>): Files {
  const top = layers.at(-1) as Files;
  const holding = (path: string): Files => layers.findLast((layer) => layer.kind(path) !== undefined) ?? top;
  const made = (path: string): string | undefined => generated.get(normalize(path));
  return {
    ...top,
    kind: (path) => (made(path) === undefined ? holding(path).kind(path) : "file"),
    read: (path) => (made(path) === undefined ? holding(path).read(path) : toUtf8(made(path) as string)),
    list: (path) => [...new Set(layers.flatMap((layer) => layer.list(path)))],
  };
}
