import { dirname, join, resolve } from "node:path";
import { plainArgument } from "../../config/decode.ts";
import { envFunction } from "../../config/env-function.ts";
import { nodeFiles } from "../../config/files.ts";
import { checkRegular } from "../../config/folder.ts";
import { duplicate, ofType } from "../../config/module.ts";
import { Scope } from "../../config/scope.ts";
import { configError } from "../../core/errors.ts";
import { givenPath, type NamedPath } from "../../core/given-path.ts";
import { memo } from "../../core/memo.ts";
import { ancestors, factsOf, realPath } from "../../core/paths.ts";
import {
  type Attribute,
  type Block,
  errorAt,
  limitAt,
  objectOf,
  type Position,
  stringOf,
  type Value,
} from "../../hcl/index.ts";
import type { Base, Candidate } from "../candidate.ts";
import { type AcceptRule, readAccept, readGlobs } from "./exceptions.ts";
import { type Declaration, INPUTS, manifestCandidate } from "./inputs.ts";

export const MANIFEST = "tofucrypt.hcl";
const MAX_DEPLOYMENTS = 100_000;

export interface Manifest {
  readonly path: string;
  readonly folder: string;
  readonly byFolder: ReadonlyMap<string, readonly Candidate[]>;
  /** The names of its deployments. */
  readonly names: ReadonlySet<string>;
  readonly exclude: readonly string[];
  readonly accept: readonly AcceptRule[];
}

/** Finds and reads the manifest. Only the names, folders and workspaces of its deployments are evaluated here. */
export async function readManifest(base: Base): Promise<Manifest | undefined> {
  const { site, inputs } = base;
  const file = await findManifest(base);
  if (!file) return undefined;
  const folder = realPath(dirname(file.path));
  const schema = { attributes: ["exclude"], blocks: { locals: 0, deployment: 1, accept: 1 } };
  const { attributes: topLevel, blocks } = (await site.inputFiles.body(file)).content(schema);
  if (topLevel.size === 0 && blocks.every(({ type }) => type === "locals"))
    throw configError(`${file.label} has no deployment block, accept block or exclude`, "add one, or remove the file");
  const locals = new Map<string, Attribute>();
  for (const local of ofType(blocks, "locals").flatMap(({ body }) => [...body.attributes().values()])) {
    const earlier = locals.get(local.name);
    if (earlier) throw duplicate(`local value "${local.name}"`, local.at, earlier.at);
    locals.set(local.name, local);
  }
  const scope = new Scope({
    variable: async () => undefined,
    local: async (name) => locals.get(name),
    workspace: "default",
    cwd: site.cwd,
    files: site.inputFiles.readingOnce(nodeFiles(folder, inputs.env)),
    functions: new Map([["env", envFunction(inputs.env)]]),
  });

  const declaredAt = new Map<string, Position>();
  const byFolder = new Map<string, Candidate[]>();
  for (const block of ofType(blocks, "deployment")) {
    const content = block.body.content({
      attributes: ["for_each", "dir", "workspace", "tool", "command", "backend_config", ...INPUTS],
      blocks: { previous: 0 },
    });
    const { attributes } = content;
    const previous = content.blocks.map(({ body }) => body.content({ attributes: INPUTS }).attributes);
    for (const [name, roots] of await instancesOf(block, attributes.get("for_each"), scope)) {
      const earlier = declaredAt.get(name);
      if (earlier) throw errorAt(block.at, `there are two deployments called ${name}`, "give each its own name");
      if (declaredAt.set(name, block.at).size > MAX_DEPLOYMENTS)
        throw limitAt(block.at, `the manifest has more than the limit of ${MAX_DEPLOYMENTS} deployments`);
      const evaluate = async ({ expression }: Attribute): Promise<Value> =>
        (await scope.evaluate(expression, roots)).value;
      const text = async (attribute: Attribute | undefined): Promise<string | undefined> =>
        attribute &&
        (plainArgument(attribute, await evaluate(attribute), { type: "string", nullable: true }) as string | undefined);

      const [dir, workspace] = [await text(attributes.get("dir")), await text(attributes.get("workspace"))];
      if (!dir)
        throw errorAt(
          block.at,
          "the argument dir is required",
          'name the root module\'s folder, as in dir = "stacks/app"',
        );
      if (workspace !== undefined && !isWorkspaceName(workspace))
        throw errorAt(
          (attributes.get("workspace") as Attribute).at,
          "this is no workspace's name",
          "use one that `tofu workspace list` shows, or a pattern such as pr-*",
        );
      const tool = await text(attributes.get("tool"));
      if (tool !== undefined && tool !== "tofu" && tool !== "terraform")
        throw errorAt((attributes.get("tool") as Attribute).at, "unknown tool", 'use "tofu" or "terraform"');
      const path = realPath(resolve(folder, dir));
      const declaration = {
        ...{ name, path, attributes, previous, evaluate, manifest: file.label },
        ...(/[*?[{]/.test(workspace ?? "") ? { workspaces: workspace } : { workspace }),
        sharesFolder: () => (byFolder.get(path)?.length ?? 0) > 1,
        tool: tool as Declaration["tool"],
      };
      memo(byFolder, path, () => []).push(manifestCandidate(base, declaration));
    }
  }
  const accept: AcceptRule[] = [];
  for (const block of ofType(blocks, "accept")) accept.push(await readAccept(block, scope));
  const exclude = (await readGlobs(topLevel.get("exclude"), scope)) ?? [];
  return { path: realPath(file.path), folder, byFolder, names: new Set(declaredAt.keys()), exclude, accept };
}

/** The name becomes part of a path, and perhaps of a key. */
export function isWorkspaceName(name: string): boolean {
  return !/^\.{0,2}$|[/\\]/.test(name);
}

/** Outside a checkout, a folder above may be anybody's. */
async function findManifest({ site, inputs }: Base): Promise<NamedPath | undefined> {
  if (site.manifestFile === null) return undefined;
  if (site.manifestFile !== undefined) return givenPath(site.folder, site.manifestFile, "--manifest");
  const above = ancestors(site.folder);
  const top = above.findIndex((folder) => factsOf(join(folder, ".git")));
  const path = above
    .slice(0, Math.max(top, 0) + 1)
    .map((folder) => join(folder, MANIFEST))
    .find((candidate) => factsOf(candidate));
  // A file of this name may hold an encryption configuration instead.
  if (!path || [inputs.config, ...(inputs.fromConfigs ?? [])].some((file) => file?.path === path)) return undefined;
  await checkRegular(path, site.files.label(path));
  return { path, label: site.files.label(path) };
}

/** Each deployment of a block by its name, with what `each` is in it. */
async function instancesOf(
  block: Block,
  forEach: Attribute | undefined,
  scope: Scope,
): Promise<[string, Map<string, Value>][]> {
  const [label = ""] = block.labels;
  if (!/^[\p{L}\p{N}_][\p{L}\p{N}_./@+-]*$/u.test(label))
    throw errorAt(block.at, "this is no deployment's name", "use letters, digits and _ . / -");
  if (!forEach) return [[label, new Map()]];
  return eachOf(forEach, (await scope.evaluate(forEach.expression)).value).map(([key, each]) => [
    `${label}/${key}`,
    new Map([["each", each]]),
  ]);
}

/** The keys of a `for_each`, each with its `each` object. */
export function eachOf({ at }: Attribute, value: Value): [string, Value][] {
  const keyed = (key: string, item: Value): [string, Value] => [
    key,
    objectOf([
      ["key", stringOf(key)],
      ["value", item],
    ]),
  ];
  if (value.kind === "map" || value.kind === "object")
    return Array.from(value.entries, ([key, item]) => keyed(key, item));
  const keys = value.kind === "set" ? value.items.flatMap((item) => (item.kind === "string" ? [item.value] : [])) : [];
  if (value.kind === "set" && keys.length === value.items.length) return keys.map((key) => keyed(key, stringOf(key)));
  throw errorAt(at, "for_each takes a map, or a set of strings", "put a list in toset()");
}
