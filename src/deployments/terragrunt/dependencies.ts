import { resolve } from "node:path";
import { parseSource } from "../../config/source.ts";
import { TofucryptError } from "../../core/errors.ts";
import { realPath } from "../../core/paths.ts";
import { type Body, type Expression, nodesOf } from "../../hcl/index.ts";
import { textOf } from "../root-folder.ts";
import { unitFile } from "./layout.ts";
import type { Rendered } from "./render.ts";

// Where Terragrunt cannot read a dependency's outputs, it renders a mock or an empty string, and exits 0. So we read
// its files, without evaluating them, to see which settings rest on a dependency.

export interface Reliance {
  /** A setting that decides the backend or the key, and rests on a dependency. */
  readonly setting: string | undefined;
  /** The other `generate` blocks that do. Their contents are not to be trusted. */
  readonly generated: ReadonlySet<string>;
  /** Whether this input does, or may. */
  input(name: string): boolean;
}

export const NO_RELIANCE: Reliance = { setting: undefined, generated: new Set(), input: () => false };

const BEARS_ON_KEYS = /\b(encryption|backend)\b|\.tfvars/;

export function relianceOf(rendered: Rendered, ownFile: string): Reliance {
  const consulted = rendered.dependencies.length > 0 || rendered.logged.size > 0;
  const settings: string[] = [];
  const generated = new Set<string>();
  const inputs: ((name: string) => boolean)[] = [];

  for (const path of new Set([ownFile, ...rendered.files])) {
    const text = textOf(path) ?? "";
    if (!/\b(dependency|outputs|inputs)\b/.test(text)) continue;
    const { attributes, blocks } = parseSource({ name: path, text }).content({
      attributes: ["inputs", "remote_state", "generate", "iam_role"],
      blocks: { locals: 0, remote_state: 0, generate: 1, terraform: 0 },
      partial: true,
    });
    const locals = new Map(blocks.flatMap(({ type, body }) => (type === "locals" ? [...body.attributes()] : [])));
    const relies = (expression: Expression, seen: readonly string[] = []): boolean =>
      nodesOf(expression).some((node) => {
        if (node.kind === "variable") return node.name === "dependency";
        if (node.kind !== "traversal") return false;
        const root = node.from.kind === "variable" ? node.from.name : undefined;
        const steps = node.steps.map((step) =>
          step.kind === "attribute"
            ? step.name
            : step.kind === "index" && step.key.kind === "string"
              ? step.key.text
              : "",
        );
        // Another file's dependencies and inputs are reached through read_terragrunt_config() or an exposed include.
        if (root === "dependency" || steps.includes("dependency") || (consulted && steps.includes("inputs")))
          return true;
        const [name = ""] = steps;
        const local = root === "local" && !seen.includes(name) ? locals.get(name) : undefined;
        return local !== undefined && relies(local.expression, [...seen, name]);
      });
    const inBody = (body: Body, names: readonly string[]): Expression[] =>
      Array.from(
        body.content({ attributes: names, partial: true }).attributes.values(),
        ({ expression }) => expression,
      );

    for (const { name, expression } of attributes.values()) {
      if (name === "inputs") inputs.push(reliantKeys(expression, relies));
      else if (relies(expression)) settings.push(name);
    }
    for (const {
      type,
      labels: [name = ""],
      body,
    } of blocks) {
      if (type === "remote_state" && inBody(body, ["backend", "config", "encryption"]).some((part) => relies(part)))
        settings.push(type);
      if (type === "terraform") {
        const extra = body.content({ blocks: { extra_arguments: 1 }, partial: true }).blocks;
        const parts = extra.flatMap((block) =>
          inBody(block.body, ["arguments", "required_var_files", "optional_var_files", "env_vars"]),
        );
        if ([...inBody(body, ["source"]), ...parts].some((part) => relies(part))) settings.push("terraform");
      }
      const parts = type === "generate" ? inBody(body, ["path", "contents", "disable"]) : [];
      if (!parts.some((part) => relies(part))) continue;
      const written = parts.flatMap(nodesOf).flatMap((node) => (node.kind === "string" ? [node.text] : []));
      const texts = [name, String(rendered.generate.get(name)?.contents), ...written];
      if (texts.some((part) => BEARS_ON_KEYS.test(part))) settings.push(`generate "${name}"`);
      else generated.add(name);
    }
  }
  return { setting: settings[0], generated, input: (name) => inputs.some((relies) => relies(name)) };
}

/** Which keys of an object rest on a dependency. Where its keys are not written out, any may. */
function reliantKeys(object: Expression, relies: (expression: Expression) => boolean): (name: string) => boolean {
  const parts = object.kind === "call" && object.name === "merge" && !object.expand ? object.args : [object];
  const keyOf = (key: Expression): string | undefined =>
    key.kind === "variable" ? key.name : key.kind === "string" || key.kind === "json-string" ? key.text : undefined;
  return (name) => {
    // In merge(), the last one that sets a key wins.
    for (const part of parts.toReversed()) {
      if (part.kind !== "object" && part.kind !== "json-object") {
        if (relies(part)) return true;
        continue;
      }
      const entry = part.entries.findLast(({ key }) => keyOf(key) === name);
      if (entry) return relies(entry.value);
      if (part.entries.some(({ key, value }) => keyOf(key) === undefined && (relies(key) || relies(value))))
        return true;
    }
    return false;
  };
}

/** Whether a render with a working `tofu` used nothing but real outputs. Terragrunt warns when it uses a mock. */
export function isResolved({ dependencies, logged }: Rendered): boolean {
  const merges = dependencies.some(
    (block) =>
      block.mock_outputs &&
      (block.mock_outputs_merge_with_state ||
        (block.mock_outputs_merge_strategy_with_state ?? "no_merge") !== "no_merge" ||
        block.enabled === false),
  );
  return logged.size === 0 && !merges;
}

/** For a unit that is not rendered: the folders that its own file names, in plain text, as its dependencies. */
export function writtenDependencies(folder: string): string[] {
  const path = unitFile(folder);
  const text = (path && textOf(path)) ?? "";
  if (!path || !/\bdependency\b/.test(text)) return [];
  try {
    const { blocks } = parseSource({ name: path, text }).content({ blocks: { dependency: 1 }, partial: true });
    return blocks.flatMap(({ body }) => {
      const { attributes } = body.content({ attributes: ["config_path", "enabled", "skip_outputs"], partial: true });
      const named = attributes.get("config_path")?.expression;
      // With either of the other two it may read nothing.
      return named?.kind === "string" && attributes.size === 1 ? realPath(resolve(folder, named.text)) : [];
    });
  } catch (error) {
    if (error instanceof TofucryptError) return [];
    throw error;
  }
}
