import { memo } from "../core/memo.ts";
import type { Attribute, Block, Body, Position } from "../hcl/index.ts";
import { errorAt, where } from "../hcl/index.ts";

/** What we need of a root module. All else in its files is parsed, and never evaluated. */
export interface Module {
  /** Each variable's declaration, then its overrides. */
  readonly variables: ReadonlyMap<string, readonly [Block, ...Block[]]>;
  readonly locals: ReadonlyMap<string, Attribute>;
  /** The bodies of its `encryption` blocks, in the order of merging. */
  readonly encryption: readonly Body[];
  /** Its `required_version` arguments, and the `opentofu` argument of `compatible_with`. */
  readonly versionLimits: readonly Attribute[];
  /** Its `backend` or `cloud` block. */
  readonly backend: Block | undefined;
  /** Its `terraform_remote_state` data sources and its `module` blocks, by name: each declaration, then its overrides. */
  readonly remoteStates: ReadonlyMap<string, readonly Block[]>;
  readonly calls: ReadonlyMap<string, readonly Block[]>;
}

export interface ModuleFile {
  readonly body: Body;
  readonly override: boolean;
}

/** Those that we read, with the number of labels that each takes. Any other is passed over: new releases add some. */
const TOP_LEVEL_BLOCKS = { terraform: 0, language: 0, variable: 1, locals: 0, module: 1, data: 2 };

/** Joins files that are in the order of their names. Override files apply after all the others. */
export function buildModule(files: readonly ModuleFile[]): Module {
  const variables = new Map<string, [Block, ...Block[]]>();
  const locals = new Map<string, Attribute>();
  const encryption: Block[] = [];
  let backend: Block | undefined;
  let versionLimits: Attribute[] = [];
  const [remoteStates, calls] = [new Map<string, Block[]>(), new Map<string, Block[]>()];

  for (const { body, override } of files.toSorted((a, b) => Number(a.override) - Number(b.override))) {
    const { blocks } = body.content({ blocks: TOP_LEVEL_BLOCKS, partial: true });
    for (const block of ofType(blocks, "variable")) {
      const [name = ""] = block.labels;
      const earlier = variables.get(name);
      checkDeclaration(`variable "${name}"`, block.at, earlier?.[0].at, override);
      variables.set(name, earlier ? [...earlier, block] : [block]);
    }
    for (const local of ofType(blocks, "locals").flatMap((block) => [...block.body.attributes().values()])) {
      checkDeclaration(`local value "${local.name}"`, local.at, locals.get(local.name)?.at, override);
      locals.set(local.name, local);
    }

    for (const block of blocks) {
      const [first = "", second = ""] = block.labels;
      if (block.type === "module") memo(calls, first, () => []).push(block);
      if (block.type === "data" && first === "terraform_remote_state") memo(remoteStates, second, () => []).push(block);
    }

    const limits = versionLimitsIn(blocks);
    versionLimits = override && limits.length > 0 ? limits : [...versionLimits, ...limits];

    const schema = { blocks: { encryption: 0, backend: 1, cloud: 0 }, partial: true };
    const inner = ofType(blocks, "terraform").flatMap((block) => block.body.content(schema).blocks);
    const own = ofType(inner, "encryption");
    atMostOne(override ? own : [...encryption, ...own], "encryption block");
    encryption.push(...own);
    const backends = inner.filter(({ type }) => type !== "encryption");
    backend = atMostOne(backend && !override ? [backend, ...backends] : backends, "backend block") ?? backend;
  }
  return {
    variables,
    locals,
    encryption: encryption.map(({ body }) => body),
    versionLimits,
    backend,
    remoteStates,
    calls,
  };
}

function versionLimitsIn(blocks: readonly Block[]): Attribute[] {
  const argument = (name: string) => (block: Block) =>
    block.body.content({ attributes: [name], partial: true }).attributes.get(name) ?? [];
  const compatible = ofType(blocks, "language").flatMap(
    ({ body }) => body.content({ blocks: { compatible_with: 0 }, partial: true }).blocks,
  );
  return [
    ...ofType(blocks, "terraform").flatMap(argument("required_version")),
    ...compatible.flatMap(argument("opentofu")),
  ];
}

export function ofType(blocks: readonly Block[], type: string): Block[] {
  return blocks.filter((block) => block.type === type);
}

export function atMostOne([first, second]: readonly Block[], what: string): Block | undefined {
  if (first && second) throw duplicate(what, second.at, first.at);
  return first;
}

export function duplicate(what: string, at: Position, first: Position): Error {
  return errorAt(at, `duplicate ${what}: the first is at ${where(first)}`, "OpenTofu allows one; join or remove them");
}

function checkDeclaration(what: string, at: Position, earlier: Position | undefined, override: boolean): void {
  if (earlier && !override) throw duplicate(what, at, earlier);
  if (!earlier && override) throw errorAt(at, `there is no ${what} to override`, "declare it in an ordinary file");
}
