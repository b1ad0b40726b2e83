import type { ModuleFile } from "../../config/module.ts";
import { Variables } from "../../config/variables.ts";
import { checkCount, MAX_VALUE_DEPTH } from "../../core/limits.ts";
import { compareStrings, parseTypeConstraint, references } from "../../hcl/index.ts";
import { type Data, KeyValue } from "../data.ts";
import type { Document, Fields } from "../json.ts";
import type { MaskedPlan } from "../masking/masking.ts";
import { isAtLeast } from "../model.ts";
import type { Schema } from "../schemas/schema.ts";
import { EarlyValues, type Given, givenBy } from "./early-values.ts";
import { expressionOf, expressionsOf, type Meta, type Writer } from "./expressions.ts";
import { configurationName, ModuleProviders, ProviderConfigurations } from "./providers.ts";
import { subjectOf } from "./references.ts";
import {
  argumentOf,
  blocksIn,
  byName,
  type Declared,
  isOn,
  itemsOf,
  type Sources,
  textArgument,
  unquoted,
} from "./sources.ts";
import { dataOf, writtenType } from "./values.ts";

// The `configuration` of a plan's JSON, rebuilt from the files in the plan. Scanners read little else.

export interface Rebuilding extends MaskedPlan {
  readonly sources: Sources;
  /** The plan's variables, unmasked. */
  readonly variables: ReadonlyMap<string, Data>;
  readonly isTerraform: boolean;
  /** Completes an address such as "hashicorp/aws". */
  withHost(source: string): string;
  /** Hears of each block that was written by a schema, with the first thing in it that the schema lacks. */
  onBlock(address: string, type: string, schema: Schema | undefined, unlisted: string | undefined): void;
  /** Hears of a kind of block that is left out. */
  onMissing(field: string): void;
}

interface Call {
  readonly path: readonly string[];
  readonly given: Given;
  /** The caller's provider configurations, by the names that the module has for them. */
  readonly passed: ReadonlyMap<string, string>;
}

const RESOURCE: Meta = {
  attributes: ["count", "for_each", "provider", "depends_on"],
  blocks: { lifecycle: 0, connection: 0, provisioner: 1, _: 0 },
};
const PROVIDER: Meta = { attributes: ["alias", "version", "for_each"], blocks: { _: 0 }, isJudgedByName: true };
const PROVISIONER: Meta = { attributes: ["when", "on_failure"], blocks: { connection: 0, _: 0 } };
const CALL: Meta = {
  attributes: ["source", "version", "count", "for_each", "depends_on", "providers", "ignore_nested_deprecations"],
  blocks: { lifecycle: 0, _: 0 },
  isJudgedByName: true,
};
const MODES = { managed: "resource", data: "data", ephemeral: "ephemeral" } as const;

export async function configurationOf(rebuilding: Rebuilding): Promise<Fields> {
  const builder = new Builder(rebuilding);
  const root = { path: [], given: givenBy(rebuilding.variables), passed: new Map() };
  const module = await builder.module(await rebuilding.sources([]), root);
  return { provider_config: unlessEmpty(builder.configurations.own()), root_module: module };
}

class Builder {
  readonly configurations = new ProviderConfigurations();
  readonly #rebuilding: Rebuilding;
  readonly #writer: Writer;

  constructor(rebuilding: Rebuilding) {
    const { isTerraform, masker } = rebuilding;
    this.#rebuilding = rebuilding;
    this.#writer = { isTerraform, guard: (...constant) => masker.loose(...constant), onUnlisted() {} };
  }

  async module(files: readonly ModuleFile[], { path, given, passed }: Call): Promise<Fields> {
    checkCount("levels of modules", path.length, MAX_VALUE_DEPTH);
    if (blocksIn(files, "action", 2).length > 0) this.#rebuilding.onMissing("actions");
    const address = addressOf(path);
    const providers = new ModuleProviders(files, this.#rebuilding.withHost);
    const resources = (["managed", "data", "ephemeral"] as const).flatMap((mode) => {
      const outer = mode === "data" ? [...files, ...blocksIn(files, "check", 1)] : files;
      return sorted(byName(blocksIn(outer, MODES[mode], 2))).map(([, blocks]) => {
        return { mode, blocks, provider: providers.usedBy(blocks, blocks[0].labels[0] as string) };
      });
    });
    for (const block of blocksIn(files, "import", 0)) providers.usedBy([block], importedType([block]));
    const caller = path.length > 0 ? addressOf(path.slice(0, -1)) : undefined;
    this.configurations.add(providers, { address, caller, passed }, (name, blocks) => {
      const schema = this.#rebuilding.plan.schemas(providers.addressOf(name), "provider", "");
      const hasArguments = blocks.some(({ body }) =>
        body.everyAttribute().some((one) => !PROVIDER.attributes.includes(one.name)),
      );
      return schema || hasArguments
        ? this.#bySchema(within(address, `provider.${name}`), providers.addressOf(name), blocks, schema, PROVIDER)
        : undefined;
    });

    const early = new EarlyValues(files, given);
    const [calls, variables] = [new Map<string, Fields>(), new Map<string, Fields>()];
    for (const [name, blocks] of sorted(byName(blocksIn(files, "module", 1))))
      calls.set(name, await this.#call(blocks, [...path, name], early));
    for (const [name, blocks] of sorted(byName(blocksIn(files, "variable", 1))))
      variables.set(name, await this.#variable(name, blocks, path.length === 0));
    const outputs = sorted(byName(blocksIn(files, "output", 1)));
    return {
      outputs: unlessEmpty(new Map(outputs.map(([name, blocks]) => [name, this.#output(name, blocks)]))),
      resources: unlessEmpty(
        resources.map(({ mode, blocks, provider }) => this.#resource(mode, blocks, address, provider, providers)),
      ),
      module_calls: unlessEmpty(calls),
      variables: unlessEmpty(variables),
    };
  }

  #resource(
    mode: keyof typeof MODES,
    blocks: Declared,
    module: string,
    provider: string,
    providers: ModuleProviders,
  ): Fields {
    const [type = "", name] = blocks[0].labels;
    const address = `${mode === "managed" ? "" : `${mode}.`}${type}.${name}`;
    const schema = this.#rebuilding.plan.schemas(providers.addressOf(provider), mode, type);
    // An override's provisioners replace all the earlier ones.
    const provisioners = blocks
      .map((block) => blocksIn([block], "provisioner", 1))
      .findLast(({ length }) => length > 0);
    return {
      ...{ address, mode, type, name },
      provider_config_key: this.configurations.keyFor(module, provider),
      provisioners: provisioners?.map((block) => ({
        type: block.labels[0],
        expressions: unlessEmpty(expressionsOf([block.body], PROVISIONER_ARGUMENTS, this.#writer, PROVISIONER)),
      })),
      expressions: this.#bySchema(within(module, address), type, blocks, schema, RESOURCE),
      schema_version: schema?.version,
      ...this.#repetition(blocks),
      depends_on: dependencies(blocks),
    };
  }

  /** With no schema, the blocks inside are left out, and each constant may be a secret. */
  #bySchema(
    address: string,
    type: string,
    blocks: Declared,
    schema: Schema | undefined,
    meta: Meta,
  ): Document | undefined {
    const bodies = blocks.map(({ body }) => body);
    const names = schema ? [] : bodies.flatMap((body) => body.everyAttribute().map(({ name }) => name));
    const fields = schema?.fields ?? new Map(names.map((name) => [name, { sensitive: true }]));
    const unlisted: string[] = [];
    const expressions = expressionsOf(
      bodies,
      fields,
      { ...this.#writer, onUnlisted: (text) => unlisted.push(text) },
      meta,
    );
    this.#rebuilding.onBlock(address, type, schema, unlisted[0]);
    return unlessEmpty(expressions);
  }

  #repetition(blocks: Declared): Fields {
    const [count, each] = ["count", "for_each"].map((name) => {
      const attribute = argumentOf(blocks, name);
      return attribute && expressionOf(attribute.expression, this.#writer);
    });
    return { count_expression: count, for_each_expression: each };
  }

  async #call(blocks: Declared, path: readonly string[], early: EarlyValues): Promise<Fields> {
    const files = await this.#rebuilding.sources(path);
    const text = async (name: string): Promise<Data | undefined> => {
      const attribute = argumentOf(blocks, name);
      const value = attribute && (await early.text(attribute.expression));
      return value ? this.#writer.guard(value, false) : undefined;
    };
    const given: Given = async (name) => {
      const attribute = argumentOf(blocks, name);
      return attribute && early.evaluate(attribute.expression);
    };
    const map = argumentOf(blocks, "providers")?.expression;
    const entries = map && "entries" in map ? map.entries : [];
    const passed = new Map(entries.map(({ key, value }) => [configurationName(key), configurationName(value)]));
    const variables = sorted(byName(blocksIn(files, "variable", 1)));
    const fields = new Map(variables.map(([name, declared]) => [name, { sensitive: isOn(declared, "sensitive") }]));
    return {
      source: await text("source"),
      expressions: unlessEmpty(
        expressionsOf(
          blocks.map(({ body }) => body),
          fields,
          this.#writer,
          CALL,
        ),
      ),
      ...this.#repetition(blocks),
      module: await this.module(files, { path, given, passed }),
      version_constraint: await text("version"),
      depends_on: dependencies(blocks),
    };
  }

  async #variable(name: string, blocks: Declared, isRoot: boolean): Promise<Fields> {
    const { plan, declarations, isTerraform } = this.#rebuilding;
    const fallback = argumentOf(blocks, "default") && dataOf(await new Variables(new Map()).value(name, blocks));
    const isKey = isRoot && (!declarations || declarations.get(name)?.keyRole !== undefined);
    const isSecret = isOn(blocks, "sensitive") || isOn(blocks, "ephemeral");
    const declared = argumentOf(blocks, "type");
    const type = declared && writtenType(parseTypeConstraint(declared.expression).type);
    const isDetailed = !isTerraform && isAtLeast(plan.release, "1.11");
    return {
      type: isDetailed && type !== "dynamic" ? type : undefined,
      default:
        fallback === undefined || fallback === null
          ? fallback
          : isKey
            ? new KeyValue(fallback)
            : this.#writer.guard(fallback, isSecret, name),
      required: (isDetailed && fallback === undefined) || undefined,
      ...this.#description(blocks),
    };
  }

  #output(name: string, blocks: Declared): Fields {
    const value = argumentOf(blocks, "value");
    return {
      ...this.#description(blocks),
      expression: (value && expressionOf(value.expression, this.#writer, isOn(blocks, "sensitive"), name)) ?? {},
      depends_on: dependencies(blocks),
    };
  }

  /** What variables and outputs have in common. */
  #description(blocks: Declared): Fields {
    const { isTerraform } = this.#rebuilding;
    return {
      description: textArgument(blocks, "description"),
      sensitive: isOn(blocks, "sensitive") || undefined,
      ephemeral: (!isTerraform && isOn(blocks, "ephemeral")) || undefined,
      deprecated: textArgument(blocks, "deprecated"),
    };
  }
}

/** Of `file`, `local-exec` and `remote-exec`. They are the only provisioners. */
const PROVISIONER_ARGUMENTS = new Map(
  "source content destination command interpreter working_dir environment quiet inline script scripts"
    .split(" ")
    .map((name) => [name, { sensitive: false }]),
);

function addressOf(path: readonly string[]): string {
  return path.map((name) => `module.${name}`).join(".");
}

function within(module: string, address: string): string {
  return module === "" ? address : `${module}.${address}`;
}

function dependencies(blocks: Declared): Document | undefined {
  return unlessEmpty(itemsOf(argumentOf(blocks, "depends_on")?.expression).map(subjectOf));
}

/** The type in an import's `to`, which is the last name but one. */
function importedType(blocks: Declared): string {
  const to = argumentOf(blocks, "to");
  const target = to && unquoted(to.expression);
  const steps = target?.kind === "traversal" ? target.steps : [];
  const names = steps.flatMap((step) => (step.kind === "attribute" ? step.name : []));
  return names.at(-2) ?? (target && references(target)[0]?.root) ?? "";
}

function sorted<T>(all: ReadonlyMap<string, T>): [string, T][] {
  return [...all].sort(([a], [b]) => compareStrings(a, b));
}

function unlessEmpty(all: ReadonlyMap<string, Document> | readonly Document[]): Document | undefined {
  return ("size" in all ? all.size : all.length) > 0 ? all : undefined;
}
