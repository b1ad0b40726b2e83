import { posix } from "node:path";
import { plainArgument } from "../config/decode.ts";
import { nodeFiles } from "../config/files.ts";
import { hclLiteral } from "../config/literal.ts";
import type { Module } from "../config/module.ts";
import { Scope } from "../config/scope.ts";
import { Variables } from "../config/variables.ts";
import type { Arguments } from "../core/arguments.ts";
import { configError, TofucryptError } from "../core/errors.ts";
import type { Call } from "../core/plugins.ts";
import type { TargetName } from "../core/settings.ts";
import type { RecordedRead } from "../format/remote-reads.ts";
import {
  type Attribute,
  type Block,
  errorAt,
  evaluate,
  limitAt,
  Num,
  numberOf,
  objectOf,
  parseExpression,
  type Value,
} from "../hcl/index.ts";
import { LOCAL_ARGUMENTS, layoutIn, localState } from "../stores/local/layout.ts";
import type { Deployment } from "./deployment.ts";
import { eachOf } from "./manifest/manifest.ts";
import { childOf, type FolderAt, localPaths, mayReadStates, type RootFolder } from "./root-folder.ts";

// The terraform_remote_state data sources of a deployment, in its local child modules too, evaluated before any plan.

export type DataSource = {
  /** Such as `module.app.data.terraform_remote_state.net`. */
  readonly address: string;
} & (
  | ({
      /** The block of `remote_state_data_sources` that serves it. */
      readonly target: TargetName;
    } & Read)
  /** Why it could not be evaluated. */
  | { readonly error: TofucryptError }
);

/** The state that a data source reads. */
export interface Read {
  /** Its label. */
  readonly state: string;
  readonly path: string | undefined;
  /** With the data source's own settings and credentials. */
  read(call: Call): Promise<Uint8Array | undefined>;
}

const MAX_INSTANCES = 1000;
const MAX_MODULE_DEPTH = 16;

/** One instance of a module. */
interface Instance {
  readonly folder: RootFolder;
  readonly module: Module;
  readonly scope: Scope;
  /** Its address with a dot, and its `path.module`. */
  readonly prefix: string;
  readonly modulePath: string;
  readonly depth: number;
}

export async function dataSourcesOf(
  deployment: Deployment,
  workspace: string,
  folderAt: FolderAt,
): Promise<DataSource[]> {
  const { folder: root } = deployment;
  const found: DataSource[] = [];
  const attempt = (address: string, work: () => Promise<void>): Promise<unknown> =>
    work().catch((error: unknown) =>
      error instanceof TofucryptError ? found.push({ address, error }) : Promise.reject(error),
    );

  async function visit(parent: Instance): Promise<void> {
    const { module, scope, prefix } = parent;
    for (const [name, blocks] of module.remoteStates) {
      const address = `${prefix}data.terraform_remote_state.${name}`;
      await attempt(address, async () => {
        const attributes = attributesOf(blocks, ["count", "for_each", "backend", "config", "workspace"]);
        for (const [index, roots] of await instancesOf(attributes, scope)) {
          const value = async (attribute: Attribute): Promise<Value> =>
            (await scope.evaluate(attribute.expression, roots)).value;
          found.push({
            address: address + index,
            target: targetOf(prefix, name + index),
            ...(await stateOf(deployment, blocks[0] as Block, attributes, value)),
          });
        }
      });
    }
    for (const [name, blocks] of module.calls)
      await attempt(`${prefix}module.${name}`, () => enter(parent, name, blocks));
  }

  async function enter(parent: Instance, name: string, blocks: readonly Block[]): Promise<void> {
    const given = attributesOf(blocks, ["source"]).get("source");
    const literal =
      given?.expression.kind === "string" || given?.expression.kind === "json-string" ? given.expression.text : "";
    const folder = /^\.\.?\//.test(literal) ? childOf(parent.folder, literal, folderAt) : undefined;
    if (!given || !folder || !mayReadStates(folder, folderAt)) return;
    if (parent.depth === MAX_MODULE_DEPTH)
      throw limitAt(given.at, `modules are nested deeper than the limit of ${MAX_MODULE_DEPTH}`);
    const module = await folder.module();
    const attributes = attributesOf(blocks, ["count", "for_each", ...module.variables.keys()]);
    for (const [index, roots] of await instancesOf(attributes, parent.scope)) {
      const variables = new Variables(new Map(), undefined, async (variable) => {
        const argument = attributes.get(variable);
        return (
          argument && {
            value: (await parent.scope.evaluate(argument.expression, roots)).value,
            origin: `module.${name}`,
          }
        );
      });
      const modulePath = posix.join(parent.modulePath, literal);
      const files = root.functionFiles ?? nodeFiles(root.path, deployment.inputs.env);
      const scope = new Scope({
        variable: async (variable) => {
          const declaration = module.variables.get(variable);
          return declaration && variables.value(variable, declaration);
        },
        local: async (local) => module.locals.get(local),
        ...{ workspace, modulePath, files, cwd: files.folder },
      });
      await visit({
        folder,
        module,
        scope,
        modulePath,
        prefix: `${parent.prefix}module.${name}${index}.`,
        depth: parent.depth + 1,
      });
    }
  }

  await attempt("terraform_remote_state", async () =>
    visit({
      folder: root,
      module: await root.module(),
      scope: deployment.root.scope(workspace),
      prefix: "",
      modulePath: ".",
      depth: 0,
    }),
  );
  return found;
}

/** As OpenTofu names it: without "data.terraform_remote_state.", and without the first "module.". */
function targetOf(prefix: string, name: string): TargetName {
  return `remote:${prefix.replace(/^module\./, "")}${name}`;
}

/** A data source as a state of the deployment records it. */
export async function recordedSource(deployment: Deployment, recorded: RecordedRead): Promise<DataSource> {
  const { prefix, name, backend, workspace, config } = recorded;
  const address = `${prefix}data.terraform_remote_state.${name}`;
  const valuesFor = async (schema: Arguments): Promise<unknown> => {
    const source = { name: `the state's record of ${address}`, text: hclLiteral(config) };
    const value = evaluate(parseExpression(source));
    return plainArgument({ name: "config", at: { source, offset: 0 } }, value, { type: schema, nullable: true });
  };
  try {
    return { address, target: targetOf(prefix, name), ...(await readOf(deployment, backend, workspace, valuesFor)) };
  } catch (error) {
    if (error instanceof TofucryptError) return { address, error };
    throw error;
  }
}

/** An override's argument replaces the declaration's. */
function attributesOf(blocks: readonly Block[], names: readonly string[]): Map<string, Attribute> {
  return new Map(blocks.flatMap(({ body }) => [...body.content({ attributes: names, partial: true }).attributes]));
}

/** Each instance's index as it stands in an address, with what `each` or `count` is in it. */
async function instancesOf(
  attributes: ReadonlyMap<string, Attribute>,
  scope: Scope,
): Promise<[string, Map<string, Value>][]> {
  const [forEach, count] = [attributes.get("for_each"), attributes.get("count")];
  const given = forEach ?? count;
  if (!given) return [["", new Map()]];
  const { value } = await scope.evaluate(given.expression);
  const keyed = forEach && eachOf(forEach, value);
  const length = keyed?.length ?? (plainArgument(given, value, { type: "integer" }) as number);
  if (length > MAX_INSTANCES) throw limitAt(given.at, `it has more than the limit of ${MAX_INSTANCES} instances`);
  if (keyed) return keyed.map(([key, each]) => [`[${JSON.stringify(key)}]`, new Map([["each", each]])]);
  return Array.from({ length }, (_, i) => [`[${i}]`, new Map([["count", objectOf([["index", numberOf(Num.of(i))]])]])]);
}

/** It contacts nothing. */
async function stateOf(
  deployment: Deployment,
  { at }: Block,
  attributes: ReadonlyMap<string, Attribute>,
  valueOfArgument: (attribute: Attribute) => Promise<Value>,
): Promise<Read> {
  const read = async (name: string, type: "string" | Arguments): Promise<unknown> => {
    const attribute = attributes.get(name);
    return attribute && plainArgument(attribute, await valueOfArgument(attribute), { type, nullable: true });
  };
  const [backend, workspace = "default"] = [await read("backend", "string"), await read("workspace", "string")] as (
    | string
    | undefined
  )[];
  if (!backend) throw errorAt(at, "the argument backend is required", "set it in this block");
  return readOf(deployment, backend, workspace, (schema) => read("config", schema));
}

async function readOf(
  { site, folder, runtime }: Deployment,
  backend: string,
  workspace: string,
  valuesFor: (schema: Arguments) => Promise<unknown>,
): Promise<Read> {
  const values = async (schema: Arguments) => ((await valuesFor(schema)) ?? {}) as Record<string, unknown>;
  if (backend === "local") {
    const path = localState(layoutIn(folder.path, localPaths(folder, await values(LOCAL_ARGUMENTS))), workspace);
    return { state: site.files.label(path), path, read: () => site.files.read(path) };
  }
  const type = await site.backends.get(backend)?.load();
  if (!type)
    throw configError("it reads a kind of backend that tofucrypt does not support", "check that state by hand");
  const store = type.create(await values(type.arguments), runtime.context(folder.path));
  const name = store.stateOf(workspace);
  return { state: store.label(name), path: undefined, read: (call) => store.read(name, call) };
}
