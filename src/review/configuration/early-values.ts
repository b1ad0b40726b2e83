import type { ModuleFile } from "../../config/module.ts";
import { Variables } from "../../config/variables.ts";
import { memo } from "../../core/memo.ts";
import {
  calls,
  convert,
  type Expression,
  errorAt,
  evaluate,
  loadFunctions,
  objectOf,
  parseJson,
  references,
  STRING,
  type Value,
} from "../../hcl/index.ts";
import type { Data } from "../data.ts";
import { writeJson } from "../json.ts";
import { blocksIn, byName } from "./sources.ts";

/** The value that a module's caller, or for the root module the plan, gives to a variable. */
export type Given = (name: string) => Promise<Value | undefined>;

export function givenBy(variables: ReadonlyMap<string, Data>): Given {
  return async (name) => {
    if (!variables.has(name)) return undefined;
    const json = parseJson({ name: `var.${name}`, text: writeJson({ value: variables.get(name) }) });
    return evaluate(json.attributes().get("value")?.expression as Expression);
  };
}

/** A module's `source` and `version` may use its caller's variables and locals. This evaluates those. */
export class EarlyValues {
  readonly #files: readonly ModuleFile[];
  readonly #given: Given;
  readonly #values = new Map<string, Value | undefined>();

  constructor(files: readonly ModuleFile[], given: Given) {
    this.#files = files;
    this.#given = given;
  }

  async text(expression: Expression): Promise<string | undefined> {
    const value = convert(await this.evaluate(expression), STRING);
    return value.kind === "string" ? value.value : undefined;
  }

  async evaluate(expression: Expression): Promise<Value> {
    const used = new Map<string, [string, Value][]>();
    for (const { root, path, at } of references(expression)) {
      const name = path[0]?.name ?? "";
      const key = `${root}.${name}`;
      // A name is entered before it is evaluated, so that a cycle ends.
      if (!this.#values.has(key)) this.#values.set(key, undefined).set(key, await this.#lookUp(root, name));
      const value = this.#values.get(key);
      if (!value) throw errorAt(at, `the plan does not hold the value of ${key}`);
      memo(used, root, () => []).push([name, value]);
    }
    const variables = new Map(Array.from(used, ([root, entries]) => [root, objectOf(entries)]));
    return evaluate(expression, {
      variables,
      functions: calls(expression).length > 0 ? await loadFunctions() : undefined,
    });
  }

  async #lookUp(root: string, name: string): Promise<Value | undefined> {
    if (root === "local") {
      const all = blocksIn(this.#files, "locals", 0).map(({ body }) => body.attributes().get(name));
      const local = all.findLast(Boolean);
      return local && this.evaluate(local.expression);
    }
    const blocks = root === "var" ? byName(blocksIn(this.#files, "variable", 1)).get(name) : undefined;
    const value = blocks && (await this.#given(name));
    return blocks && new Variables(new Map(value && [[name, { value, origin: "the plan" }]])).value(name, blocks);
  }
}
