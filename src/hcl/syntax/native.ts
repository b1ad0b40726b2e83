import { expression } from "./expressions.ts";
import { quotedLiteral } from "./literals.ts";
import { Scanner } from "./scanner.ts";
import { checkValid, errorAt, findInvalid, type Position, type Source, where } from "./source.ts";
import { type Attribute, type Block, type Body, type BodyContent, type BodySchema, labelCount } from "./tree.ts";

const NODES_PER_BLOCK = 3;

/** A file in HCL's native syntax. A leading byte order mark is skipped. */
export function parseNative(source: Source): Body {
  const at = { source, offset: 0 };
  const scanner = new Scanner(source.text, at);
  scanner.invalidAt = findInvalid(source, 0);
  scanner.open(true);
  const parsed = body(scanner, "end", at, true);
  checkValid(source, scanner.invalidAt);
  return parsed;
}

/** With `defers`, its blocks keep only their place in the text. */
function body(scanner: Scanner, closer: "}" | "end", at: Position, defers: boolean): Body {
  const attributes = new Map<string, Attribute>();
  const blocks: Block[] = [];
  for (let token = scanner.peek(); token !== closer; token = scanner.peek()) {
    if (scanner.accept("newline")) continue;
    if (token === "end") throw errorAt(at, "this block is never closed");
    const start = scanner.at();
    const name = scanner.word("an argument or a block");
    if (scanner.accept("=")) addAttribute(attributes, attribute(scanner, name, start));
    else blocks.push(block(scanner, name, start, defers, closer === "end"));
    if (scanner.peek() !== "end") scanner.expect("newline", "the end of the line");
  }
  return new NativeBody(attributes, blocks, at);
}

function attribute(scanner: Scanner, name: string, at: Position): Attribute {
  const { start } = scanner;
  return { name, expression: expression(scanner), at, span: scanner.spanFrom(start) };
}

/** Where the expression ends that begins at `offset`, as the value of an argument. */
export function expressionEnd(source: Source, offset: number): number {
  const scanner = scannerAt(source, offset);
  expression(scanner);
  return scanner.spanFrom(offset).end;
}

export function addAttribute(attributes: Map<string, Attribute>, attribute: Attribute): void {
  const { name, at } = attribute;
  const earlier = attributes.get(name);
  if (earlier) throw errorAt(at, `the argument ${JSON.stringify(name)} is already set at ${where(earlier.at)}`);
  attributes.set(name, attribute);
}

function block(scanner: Scanner, type: string, at: Position, isDeferred: boolean, isTopLevel: boolean): Block {
  const labels: string[] = [];
  for (let token = scanner.peek(); token !== "{"; token = scanner.peek()) {
    const expected = labels.length === 0 ? '"=" or a block' : 'a label or "{"';
    scanner.count(1);
    labels.push(token === '"' ? quotedLabel(scanner) : scanner.word(expected));
  }
  scanner.count(NODES_PER_BLOCK);
  const { start } = scanner;
  const parsed = bracedBody(scanner, at, false);
  const content = isDeferred ? new DeferredBody(start, at, isTopLevel && type === "terraform") : parsed;
  return { type, labels, body: content, at, span: scanner.spanFrom(start) };
}

function bracedBody(scanner: Scanner, at: Position, defers: boolean): Body {
  scanner.descend();
  scanner.advance();
  const content = scanner.peek() === "word" ? oneLineBody(scanner, at) : body(scanner, "}", at, defers);
  scanner.expect("}", '"}": a block on one line holds one argument');
  scanner.ascend();
  return content;
}

function oneLineBody(scanner: Scanner, at: Position): Body {
  const start = scanner.at();
  const name = scanner.take();
  scanner.expect("=", '"=": a block on one line holds one argument');
  return new NativeBody(new Map([[name, attribute(scanner, name, start)]]), [], at);
}

function quotedLabel(scanner: Scanner): string {
  const { text, end } = quotedLiteral(scanner, scanner.end);
  if (scanner.text[end] !== '"') throw errorAt(scanner.at(end), "a label cannot hold an interpolation or a directive");
  scanner.resume(end + 1);
  return text;
}

class NativeBody implements Body {
  readonly at: Position;
  private readonly allAttributes: ReadonlyMap<string, Attribute>;
  private readonly allBlocks: readonly Block[];

  constructor(attributes: ReadonlyMap<string, Attribute>, blocks: readonly Block[], at: Position) {
    this.allAttributes = attributes;
    this.allBlocks = blocks;
    this.at = at;
  }

  content(schema: BodySchema): BodyContent {
    const attributes = new Map<string, Attribute>();
    for (const [name, attribute] of this.allAttributes) {
      if (schema.attributes?.includes(name)) attributes.set(name, attribute);
      else if (!schema.partial) {
        const hint = labelCount(schema, name) === undefined ? undefined : 'it is a block: leave out the "="';
        throw errorAt(attribute.at, `unsupported argument "${name}"`, hint);
      }
    }
    const blocks: Block[] = [];
    for (const block of this.allBlocks) {
      const { type, labels, at } = block;
      const count = labelCount(schema, type);
      if (count === labels.length) blocks.push(block);
      else if (count !== undefined)
        throw errorAt(at, `a "${type}" block takes ${count} label${count === 1 ? "" : "s"}`);
      else if (!schema.partial) {
        const hint = schema.attributes?.includes(type) ? 'it is an argument: set it with "="' : undefined;
        throw errorAt(at, `unsupported block type "${type}"`, hint);
      }
    }
    return { attributes, blocks };
  }

  attributes(): ReadonlyMap<string, Attribute> {
    const [block] = this.allBlocks;
    if (block) throw errorAt(block.at, "blocks are not allowed here", 'an argument is set with "="');
    return this.allAttributes;
  }

  everyAttribute(): Attribute[] {
    return [...this.allAttributes.values(), ...this.allBlocks.flatMap(({ body }) => body.everyAttribute())];
  }

  items(): (Attribute | Block)[] {
    return [...this.allAttributes.values(), ...this.allBlocks].sort((a, b) => a.at.offset - b.at.offset);
  }
}

/**
 * A block at the top level or in `terraform`, already checked, that is parsed again whenever it is wanted. A tree takes
 * twenty times the memory of its text, and a run keeps the modules of a whole fleet.
 */
class DeferredBody implements Body {
  readonly at: Position;
  private readonly brace: number;
  private readonly defers: boolean;

  constructor(brace: number, at: Position, defers: boolean) {
    this.defers = defers;
    this.brace = brace;
    this.at = at;
  }

  content(schema: BodySchema): BodyContent {
    return this.parse().content(schema);
  }

  attributes(): ReadonlyMap<string, Attribute> {
    return this.parse().attributes();
  }

  everyAttribute(): Attribute[] {
    return this.parse().everyAttribute();
  }

  items(): (Attribute | Block)[] {
    return this.parse().items?.() ?? [];
  }

  private parse(): Body {
    return bracedBody(scannerAt(this.at.source, this.brace), this.at, this.defers);
  }
}

function scannerAt(source: Source, offset: number): Scanner {
  const scanner = new Scanner(source.text, { source, offset: 0 });
  scanner.newlines = true;
  scanner.resume(offset);
  return scanner;
}
