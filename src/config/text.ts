import type { Settings } from "../core/settings.ts";
import { parseJson } from "../hcl/index.ts";
import { mergeEncryption } from "./encryption-block.ts";
import { buildModule } from "./module.ts";
import { Scope } from "./scope.ts";
import { BlockSettings } from "./settings.ts";
import { isModuleFile, parseSource } from "./source.ts";
import { type Assignment, Variables } from "./variables.ts";

export type VariableValues = Readonly<Record<string, unknown>>;

/** Settings from a whole `.tf` file's text, or from the inside of an `encryption` block. Nothing else is read. */
export function textSettings(text: string, values: VariableValues, workspace: string): Settings {
  const body = parseSource({ name: "configuration", text });
  const module = isModuleFile(body) ? buildModule([{ body, override: false }]) : undefined;
  const assignments = givenAssignments(values);
  const variables = new Variables(assignments);
  const scope = new Scope({
    async variable(name) {
      const blocks = module?.variables.get(name);
      // The inside of a block cannot declare a variable, so whatever is given counts as declared.
      return blocks ? variables.value(name, blocks) : module ? undefined : variables.undeclared(name);
    },
    local: async (name) => module?.locals.get(name),
    workspace,
    cwd: ".",
  });
  return new BlockSettings(mergeEncryption(module?.encryption ?? [body]), scope);
}

/** A program's values: a string as `-var` would give it, and anything else as JSON. */
export function givenAssignments(values: VariableValues): Map<string, Assignment> {
  const assignments = new Map<string, Assignment>();
  for (const [name, { expression }] of parseJson({ name: "variables", text: JSON.stringify(values) }).attributes())
    assignments.set(name, { expression, origin: `the variable ${name}` });
  for (const [name, text] of Object.entries(values)) {
    if (typeof text === "string") assignments.set(name, { text, origin: `the variable ${name}` });
  }
  return assignments;
}
