import { hasCode } from "../core/errors.ts";
import { MAX_NESTING } from "./limits.ts";
import { normalised } from "./normal-form.ts";
import { parseTemplateAt } from "./syntax/expressions.ts";
import { inside } from "./syntax/json.ts";
import { type Position, tooDeep } from "./syntax/source.ts";
import { bareWord, type Expression, type ExpressionOf, type Loop, type Step } from "./syntax/tree.ts";

export interface Reference {
  readonly root: string;
  /**
   * The steps up to the first that needs evaluating. `indexed` tells `["name"]` and `[0]` from `.name`, and `isText`
   * tells `["0"]` from `[0]`.
   */
  readonly path: readonly { readonly name: string; readonly indexed: boolean; readonly isText: boolean }[];
  readonly at: Position;
}

/** The variables that an expression takes from its scope, in source order, whether or not evaluation reaches them. */
export function references(expression: Expression): Reference[] {
  const found: Reference[] = [];
  walk(expression, (node, bound) => {
    const variable = node.kind === "traversal" ? node.from : node;
    if (variable.kind !== "variable" || isBound(variable.name, bound)) return;
    found.push({ root: variable.name, path: node.kind === "traversal" ? staticPath(node.steps) : [], at: node.at });
  });
  return found;
}

/**
 * The names of the functions that are called anywhere in an expression, each once and as written.
 * With `root`, only those whose arguments may hold a value from that variable.
 */
export function calls(expression: Expression, root?: string): string[] {
  const names = new Set<string>();
  walk(expression, (node, bound) => {
    if (node.kind !== "call") return;
    if (!root || bound || references(node).some((reference) => reference.root === root)) names.add(node.name);
  });
  return [...names];
}

/** Every node of an expression, itself included. */
export function nodesOf(expression: Expression): Expression[] {
  const nodes: Expression[] = [];
  walk(expression, (node) => void nodes.push(node));
  return nodes;
}

export function staticPath(steps: readonly Step[]): Reference["path"] {
  const path = [];
  for (const step of steps) {
    const name = step.kind === "attribute" ? step.name : step.kind === "index" ? literalText(step.key) : undefined;
    if (name === undefined) break;
    path.push({ name, indexed: step.kind === "index", isText: step.kind !== "index" || step.key.kind === "string" });
  }
  return path;
}

function literalText(key: Expression): string | undefined {
  if (key.kind === "keyword") return key.name;
  return key.kind === "string" || key.kind === "number" ? normalised(key.text) : undefined;
}

/** The loops around a node, innermost first. */
type Bound = { readonly loop: Loop; readonly outer: Bound; readonly depth: number } | undefined;

function isBound(name: string, bound: Bound): boolean {
  for (let link = bound; link; link = link.outer) {
    if (link.loop.keyName === name || link.loop.valueName === name) return true;
  }
  return false;
}

function walk(root: Expression, visit: (node: Expression, bound: Bound) => void): void {
  const pending: [Expression, Bound][] = [[root, undefined]];
  for (let next = pending.pop(); next; next = pending.pop()) {
    const [node, outer] = next;
    visit(node, outer);
    const loop = node.kind === "for" || node.kind === "repeat" ? node.loop : undefined;
    const bound = loop ? { loop, outer, depth: (outer?.depth ?? 0) + 1 } : outer;
    if (bound && bound.depth > MAX_NESTING) throw tooDeep(node.at);
    for (const child of children(node).toReversed()) pending.push([child, bound]);
    if (loop) pending.push([loop.collection, outer]);
  }
}

/** Without a loop's collection, which is outside the loop's scope, and the variable that begins a traversal. */
function children(node: Expression): readonly Expression[] {
  switch (node.kind) {
    case "keyword":
    case "number":
    case "string":
    case "variable":
      return [];
    case "json-string":
      return templateOf(node);
    case "group":
      return [node.inner];
    case "template":
      return node.parts;
    case "repeat":
      return [node.body];
    case "tuple":
      return node.items;
    case "object":
    case "json-object":
      return node.entries.flatMap(({ key, value }) => (bareWord(key) === undefined ? [key, value] : [value]));
    case "unary":
      return [node.operand];
    case "operations":
      return [node.first, ...node.rest.map(({ operand }) => operand)];
    case "conditional":
      return [node.condition, node.whenTrue, node.whenFalse];
    case "traversal":
      return node.from.kind === "variable" ? keys(node.steps) : [node.from, ...keys(node.steps)];
    case "call":
      return node.args;
    case "for":
      return [node.key, node.value, node.condition].filter((child) => child !== undefined);
  }
}

function keys(steps: readonly Step[]): Expression[] {
  return steps.flatMap((step) => (step.kind === "splat" ? keys(step.each) : step.kind === "index" ? [step.key] : []));
}

/** A string that is no valid template may be meant literally. If not, evaluation reports it. */
function templateOf(node: ExpressionOf<"json-string">): Expression[] {
  try {
    return [parseTemplateAt(node.text, inside(node))];
  } catch (error) {
    if (hasCode(error, "config")) return [];
    throw error;
  }
}
