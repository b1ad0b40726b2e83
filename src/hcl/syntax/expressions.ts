import { Scanner, type Token } from "./scanner.ts";
import { errorAt, type Position, type Source } from "./source.ts";
import { bareTemplate, type Grammar, heredocTemplate, quotedTemplate } from "./templates.ts";
import type { Entry, Expression, Loop, Operation, Operator, Step } from "./tree.ts";

const GRAMMAR: Grammar = { expression, loop };

const LOOSEST_FIRST: readonly (readonly Operator[])[] = [
  ["||"],
  ["&&"],
  ["==", "!="],
  ["<", "<=", ">", ">="],
  ["+", "-"],
  ["*", "/", "%"],
];
const PRECEDENCE: ReadonlyMap<Token, number> = new Map(
  LOOSEST_FIRST.flatMap((operators, level) => operators.map((operator) => [operator, level])),
);

const NUMBER = /^\d+(?:\.\d*)?(?:[eE][+-]?\d+)?$/;

/** A text that is one expression, such as the value of `-var`. */
export function parseExpression(source: Source): Expression {
  return parseExpressionAt(source.text, { source, offset: 0 });
}

export function parseExpressionAt(text: string, origin: Position): Expression {
  const scanner = new Scanner(text, origin);
  scanner.advance();
  const result = expression(scanner);
  scanner.expect("end", "nothing after the expression");
  return result;
}

/** `depth` is how many levels of nesting the caller has used up. */
export function parseTemplateAt(text: string, origin: Position, depth = 0): Expression {
  return bareTemplate(new Scanner(text, origin, depth), GRAMMAR);
}

export function expression(scanner: Scanner): Expression {
  scanner.descend();
  let result = operations(scanner, 0);
  if (scanner.accept("?")) {
    const whenTrue = expression(scanner);
    scanner.expect(":", '":" and the result for a false condition');
    result = { kind: "conditional", condition: result, whenTrue, whenFalse: expression(scanner), at: result.at };
  }
  scanner.ascend();
  return result;
}

function operations(scanner: Scanner, loosest: number): Expression {
  const first = operand(scanner);
  let rest: Operation[] | undefined;
  for (;;) {
    const operator = scanner.peek();
    const level = PRECEDENCE.get(operator);
    if (level === undefined || level < loosest) return rest ? { kind: "operations", first, rest, at: first.at } : first;
    const at = scanner.at();
    scanner.advance();
    rest ??= [];
    rest.push({ operator: operator as Operator, operand: operations(scanner, level + 1), at });
  }
}

function operand(scanner: Scanner): Expression {
  const from = term(scanner);
  const next = scanner.peek();
  return next === "." || next === "[" ? { kind: "traversal", from, steps: steps(scanner), at: from.at } : from;
}

function term(scanner: Scanner): Expression {
  const token = scanner.peek();
  switch (token) {
    case '"':
      return quotedTemplate(scanner, GRAMMAR);
    case "heredoc":
      return heredocTemplate(scanner, GRAMMAR);
    case "word":
      return named(scanner);
    case "number":
      return number(scanner);
    case "[":
      return tuple(scanner);
    case "{":
      return object(scanner);
    case "(":
      return group(scanner);
    case "-":
    case "!":
      return unary(scanner, token);
    default:
      throw scanner.error("expected an expression");
  }
}

function number(scanner: Scanner): Expression & { readonly text: string } {
  const at = scanner.at();
  const text = scanner.take();
  if (!NUMBER.test(text)) throw errorAt(at, "invalid number");
  return { kind: "number", text, at };
}

function group(scanner: Scanner): Expression {
  const at = scanner.at();
  const outer = scanner.open(false);
  const inner = expression(scanner);
  scanner.close(")", outer, '")"');
  return { kind: "group", inner, at };
}

function unary(scanner: Scanner, operator: "-" | "!"): Expression {
  const at = scanner.at();
  scanner.advance();
  scanner.descend();
  const result: Expression = { kind: "unary", operator, operand: operand(scanner), at };
  scanner.ascend();
  return result;
}

function named(scanner: Scanner): Expression {
  const at = scanner.at();
  const name = scanner.take();
  const next = scanner.peek();
  if (next === "(" || next === "::") return call(scanner, name, at);
  if (name === "true" || name === "false" || name === "null") return { kind: "keyword", name, at };
  return { kind: "variable", name, at };
}

function call(scanner: Scanner, firstWord: string, at: Position): Expression {
  let name = firstWord;
  while (scanner.accept("::")) name += `::${scanner.word('a function name after "::"')}`;
  if (scanner.peek() !== "(") throw scanner.error('expected "(" after the function name');
  const outer = scanner.open(false);
  const args: Expression[] = [];
  let expand = false;
  while (scanner.peek() !== ")") {
    args.push(expression(scanner));
    expand = scanner.accept("...");
    if (expand || !scanner.accept(",")) break;
  }
  scanner.close(")", outer, expand ? '")" after the expanded argument' : '"," or ")"');
  return { kind: "call", name, args, expand, at };
}

function tuple(scanner: Scanner): Expression {
  const at = scanner.at();
  const outer = scanner.open(false);
  if (scanner.acceptWord("for")) return comprehension(scanner, "]", outer, at);
  const items: Expression[] = [];
  while (scanner.peek() !== "]") {
    items.push(expression(scanner));
    if (!scanner.accept(",")) break;
  }
  scanner.close("]", outer, '"," or "]"');
  return { kind: "tuple", items, at };
}

function object(scanner: Scanner): Expression {
  const at = scanner.at();
  const outer = scanner.open(false);
  if (scanner.acceptWord("for")) return comprehension(scanner, "}", outer, at);
  scanner.newlines = true;
  const entries: Entry[] = [];
  while (scanner.peek() !== "}") {
    if (scanner.accept("newline")) continue;
    const key = expression(scanner);
    if (!scanner.accept(":")) scanner.expect("=", '"=" after the key');
    const { start } = scanner;
    entries.push({ key, value: expression(scanner), span: scanner.spanFrom(start) });
    if (!scanner.accept("newline") && !scanner.accept(",")) break;
  }
  scanner.close("}", outer, '",", a new line or "}"');
  return { kind: "object", entries, at };
}

function comprehension(scanner: Scanner, closer: "]" | "}", outer: boolean, at: Position): Expression {
  const header = loop(scanner);
  scanner.expect(":", '":" after the collection');
  const key = closer === "}" ? expression(scanner) : undefined;
  if (key) scanner.expect("=>", '"=>" after the key');
  const value = expression(scanner);
  const grouped = key !== undefined && scanner.accept("...");
  const condition = scanner.acceptWord("if") ? expression(scanner) : undefined;
  scanner.close(closer, outer, `"${closer}" to close the for expression`);
  return { kind: "for", loop: header, key, value, grouped, condition, at };
}

function loop(scanner: Scanner): Loop {
  const first = scanner.word('a name after "for"');
  const second = scanner.accept(",") ? scanner.word('a name after ","') : undefined;
  if (!scanner.acceptWord("in")) throw scanner.error('expected "in"');
  const collection = expression(scanner);
  return { keyName: second === undefined ? undefined : first, valueName: second ?? first, collection };
}

function steps(scanner: Scanner): Step[] {
  const result: Step[] = [];
  for (let token = scanner.peek(); token === "." || token === "["; token = scanner.peek()) {
    const at = scanner.at();
    scanner.advance();
    if (token === "[") result.push(scanner.accept("*") ? fullSplat(scanner, at) : index(scanner, at));
    else result.push(scanner.accept("*") ? attributeSplat(scanner, at) : dotted(scanner, at));
  }
  return result;
}

function dotted(scanner: Scanner, at: Position): Step {
  if (scanner.peek() !== "number") return { kind: "attribute", name: scanner.word('a name after "."'), at };
  const key = number(scanner);
  if (key.text.includes("."))
    throw errorAt(at, "indexes written with dots cannot be chained", "write them in brackets");
  return { kind: "index", key, at };
}

function index(scanner: Scanner, at: Position): Step {
  const outer = scanner.newlines;
  scanner.newlines = false;
  const key = expression(scanner);
  scanner.close("]", outer, '"]" after the index');
  return { kind: "index", key, at };
}

/** `[*]` applies all later steps to each item. */
function fullSplat(scanner: Scanner, at: Position): Step {
  scanner.expect("]", '"]" after "[*"');
  scanner.descend();
  const each = steps(scanner);
  scanner.ascend();
  return { kind: "splat", each, at };
}

/** `.*` applies only the dotted steps after it to each item. */
function attributeSplat(scanner: Scanner, at: Position): Step {
  const each: Step[] = [];
  while (scanner.peek() === ".") {
    const dot = scanner.at();
    scanner.advance();
    each.push(dotted(scanner, dot));
  }
  return { kind: "splat", each, at };
}
