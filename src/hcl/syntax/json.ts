import { MAX_NESTING, MAX_NODES } from "../limits.ts";
import { addAttribute } from "./native.ts";
import { jsonNearMiss } from "./near-misses.ts";
import { matchEnd } from "./scanner.ts";
import {
  BYTE_ORDER_MARK,
  checkValid,
  errorAt,
  findInvalid,
  type Position,
  type Source,
  tooDeep,
  tooManyNodes,
} from "./source.ts";
import {
  type Attribute,
  type Block,
  type Body,
  type BodyContent,
  type BodySchema,
  type Entry,
  type Expression,
  type ExpressionOf,
  labelCount,
} from "./tree.ts";

type JsonString = ExpressionOf<"json-string">;

const COMMENT_KEY = "//";

/** A file in HCL's JSON syntax. `JSON.parse` would lose positions, repeated keys and the digits of large numbers. */
export function parseJson(source: Source): Body {
  if (source.text.startsWith(BYTE_ORDER_MARK)) {
    throw errorAt({ source, offset: 0 }, "JSON cannot begin with a byte order mark", "save it as plain UTF-8");
  }
  checkValid(source, findInvalid(source, 0));
  const root = new JsonReader(source).document();
  if (root.kind !== "json-object" && root.kind !== "tuple") throw errorAt(root.at, "expected a JSON object");
  return new JsonBody(root);
}

/** Where a string's content begins. Positions inside it fall short by the length of the escapes before them. */
export function inside({ at }: JsonString): Position {
  return { source: at.source, offset: at.offset + 1 };
}

const BLANKS = /[ \t\r\n]*/y;
const KEYWORD = /true|false|null/y;
const NUMBER = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y;
const STRING_RUN = /[ !#-[\]-\uffff]*/y;
const ESCAPE = /\\(?:["\\/bfnrt]|u[0-9A-Fa-f]{4})/y;

function syntaxError(at: Position, message: string): Error {
  return jsonNearMiss(at) ?? errorAt(at, message);
}

class JsonReader {
  private readonly source: Source;
  private offset = 0;
  private nodes = 0;

  constructor(source: Source) {
    this.source = source;
  }

  document(): Expression {
    const root = this.value(1);
    const at = this.next();
    if (at.offset < this.source.text.length) throw syntaxError(at, "expected nothing after the JSON value");
    return root;
  }

  private value(depth: number): Expression {
    const at = this.next();
    if (depth > MAX_NESTING) throw tooDeep(at);
    if (this.source.text[at.offset] === '"') return this.string(at);
    if (this.accept("{")) return { kind: "json-object", entries: this.list("}", () => this.entry(depth + 1)), at };
    if (this.accept("[")) return { kind: "tuple", items: this.list("]", () => this.value(depth + 1)), at };
    const text = this.match(NUMBER);
    if (text) return { kind: "number", text, at };
    const name = this.match(KEYWORD);
    if (name === "true" || name === "false" || name === "null") return { kind: "keyword", name, at };
    throw syntaxError(at, "expected a JSON value");
  }

  private list<Item>(closer: string, item: () => Item): Item[] {
    // The array takes the memory of one more node.
    this.nodes++;
    if (this.accept(closer)) return [];
    const items = [item()];
    while (this.accept(",")) items.push(item());
    if (!this.accept(closer)) throw syntaxError(this.next(), `expected "," or "${closer}"`);
    return items;
  }

  private entry(depth: number): Entry {
    const key = this.string(this.next());
    if (!this.accept(":")) throw syntaxError(this.next(), 'expected ":" after the property name');
    return { key, value: this.value(depth) };
  }

  private string(at: Position): JsonString {
    const { source } = this;
    if (source.text[at.offset] !== '"') throw syntaxError(at, "expected a property name in double quotes");
    const plainEnd = matchEnd(STRING_RUN, source.text, at.offset + 1);
    let end = plainEnd;
    while (source.text[end] !== '"') {
      if (matchEnd(ESCAPE, source.text, end) === -1) throw errorAt({ source, offset: end }, "invalid JSON string");
      end = matchEnd(STRING_RUN, source.text, ESCAPE.lastIndex);
    }
    this.offset = end + 1;
    if (end === plainEnd) return { kind: "json-string", text: source.text.slice(at.offset + 1, end), at };
    const decoded: string = JSON.parse(source.text.slice(at.offset, end + 1));
    // Go reads half a surrogate pair as the replacement character.
    return { kind: "json-string", text: decoded.replace(/\p{Surrogate}/gu, "\ufffd"), at };
  }

  private next(): Position {
    this.skipBlanks();
    const at = { source: this.source, offset: this.offset };
    if (++this.nodes > MAX_NODES) throw tooManyNodes(at);
    return at;
  }

  private accept(char: string): boolean {
    this.skipBlanks();
    const found = this.source.text[this.offset] === char;
    if (found) this.offset++;
    return found;
  }

  private skipBlanks(): void {
    const { text } = this.source;
    if (text.charCodeAt(this.offset) <= 0x20) this.offset = matchEnd(BLANKS, text, this.offset);
  }

  private match(pattern: RegExp): string | undefined {
    const start = this.offset;
    if (matchEnd(pattern, this.source.text, start) === -1) return undefined;
    this.offset = pattern.lastIndex;
    return this.source.text.slice(start, this.offset);
  }
}

class JsonBody implements Body {
  readonly at: Position;
  private readonly value: Expression;

  constructor(value: Expression) {
    this.value = value;
    this.at = value.at;
  }

  content(schema: BodySchema): BodyContent {
    const attributes = new Map<string, Attribute>();
    const blocks: Block[] = [];
    for (const property of mergedProperties(this.value)) {
      const { name, expression, at } = property;
      const count = labelCount(schema, name);
      if (schema.attributes?.includes(name)) addAttribute(attributes, property);
      else if (count !== undefined) for (const block of unpack(name, count, [], expression, at)) blocks.push(block);
      else if (!schema.partial && name !== COMMENT_KEY) {
        throw errorAt(at, `unsupported argument or block type ${JSON.stringify(name)}`);
      }
    }
    return { attributes, blocks };
  }

  attributes(): ReadonlyMap<string, Attribute> {
    const attributes = new Map<string, Attribute>();
    for (const property of properties(this.value))
      if (property.name !== COMMENT_KEY) addAttribute(attributes, property);
    return attributes;
  }

  everyAttribute(): Attribute[] {
    const within = (value: Expression): Attribute[] => {
      if (value.kind === "tuple") return value.items.flatMap(within);
      return value.kind === "json-object" ? properties(value).flatMap((one) => [one, ...within(one.expression)]) : [];
    };
    return within(this.value);
  }
}

/** Each label is one level of objects. Below the last is one body, or an array of them. */
function unpack(type: string, count: number, labels: readonly string[], value: Expression, at: Position): Block[] {
  if (labels.length < count) {
    const labelled = mergedProperties(value);
    if (labelled.length === 0) throw errorAt(value.at, `a "${type}" block lacks a label`);
    return labelled.flatMap((label) => unpack(type, count, [...labels, label.name], label.expression, label.at));
  }
  if (isNull(value)) return [];
  if (value.kind === "json-object") return [{ type, labels, body: new JsonBody(value), at }];
  if (value.kind === "tuple")
    return value.items.map((item) => ({ type, labels, body: new JsonBody(item), at: item.at }));
  throw errorAt(value.at, `a "${type}" block must be a JSON object or an array of them`);
}

function mergedProperties(value: Expression): Attribute[] {
  if (isNull(value)) return [];
  return value.kind === "tuple" ? value.items.flatMap(properties) : properties(value);
}

function properties(value: Expression): Attribute[] {
  if (value.kind !== "json-object") throw errorAt(value.at, "expected a JSON object");
  return value.entries.map(({ key, value }) => ({ name: (key as JsonString).text, expression: value, at: key.at }));
}

function isNull(value: Expression): boolean {
  return value.kind === "keyword" && value.name === "null";
}
