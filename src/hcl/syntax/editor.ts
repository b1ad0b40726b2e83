import { parseNative } from "./native.ts";
import { BYTE_ORDER_MARK, type Source } from "./source.ts";
import type { Attribute, Block, Body, Span } from "./tree.ts";

// Edits a file in HCL's native syntax by splicing its text. Whatever an edit does not touch stays byte for byte.

export type Item = Attribute | Block;

/** From the top of a file: each block's type and labels, an argument's name, or the offset at which an item begins. */
export type Path = readonly (string | readonly string[] | number)[];

/** What may follow an item on its line. */
const REST_OF_LINE = /(?:[ \t]|\/\*(?:(?!\*\/).)*\*\/)*(?:(?:#|\/\/)[^\n]*)?(?:\r?\n|$)/sy;

export function isBlock(item: Item | undefined): item is Block {
  return item !== undefined && "body" in item;
}

export function spanOf(item: { readonly span?: Span }): Span {
  if (!item.span) throw new Error("only the native syntax has spans");
  return item.span;
}

/** An argument's expression, or a block's body with its braces, as it is written. */
export function writtenText(item: Item): string {
  return item.at.source.text.slice(spanOf(item).start, spanOf(item).end);
}

/** A block from its header and its items, laid out as `tofu fmt` does it. */
export function blockText(header: string, attributes: Readonly<Record<string, string>>, ...blocks: string[]): string {
  const width = Math.max(...Object.keys(attributes).map((name) => name.length));
  const lines = Object.entries(attributes).map(([name, value]) => `${name.padEnd(width)} = ${value}`);
  const body = [...lines, ...(blocks.length > 0 ? [blocks.join("\n\n")] : [])].join("\n");
  return body ? `${header} {\n${body.replace(/^(?=.)/gm, "  ")}\n}` : `${header} {}`;
}

/** New text is given with two spaces and line feeds, and takes on the file's own indentation and line ends. */
export class Editor {
  readonly #name: string;
  readonly #lineEnd: string;
  readonly #step: string;
  #text: string;
  #body: Body | undefined;

  constructor({ name, text }: Source) {
    this.#name = name;
    this.#text = text;
    this.#lineEnd = /\r?\n/.exec(text)?.[0] ?? "\n";
    this.#step = /^\ufeff?[\w-][^\n]*\{[^\n}]*\n([ \t]+)\S/m.exec(text)?.[1] ?? "  ";
  }

  get text(): string {
    return this.#text;
  }

  /** The first item at that path. An edit outdates it. */
  find(path: Path): Item | undefined {
    return this.#trail(path)?.at(-1);
  }

  /** Those of the block at that path, or of the file. */
  items(path: Path = []): Item[] {
    this.#body ??= parseNative({ name: this.#name, text: this.#text });
    const block = path.length > 0 ? this.find(path) : undefined;
    return (path.length === 0 ? this.#body : isBlock(block) ? block.body : undefined)?.items?.() ?? [];
  }

  /** Adds a block after the last item that `follows` accepts, or else first in its parent. */
  add(parent: Path, text: string, follows: (item: Item) => boolean = () => true): void {
    this.#insert(parent, text, follows, true);
  }

  /** Gives an argument this expression. A new one follows the other arguments. */
  set(parent: Path, name: string, expression: string): void {
    const existing = this.find([...parent, name]);
    if (existing) this.#splice(spanOf(existing), expression);
    else this.#insert(parent, `${name} = ${expression}`, (item) => !isBlock(item), false);
  }

  /** Removes an item, with the comment at the end of its last line. Comments above it stay. */
  remove(path: Path): void {
    if (!this.find(path)) return;
    const parent = this.#trail(path)?.at(-2);
    if (isBlock(parent)) this.#unfold(parent);
    const item = this.find(path) as Item;
    let start = this.#lineStart(item.at.offset);
    if (this.#text.slice(start, item.at.offset).trim() !== "") {
      this.#splice({ start: item.at.offset, end: spanOf(item).end }, "");
      return;
    }
    let end = this.#nextLine(spanOf(item).end);
    // The blank line that set it apart goes with it.
    const [before, after] = [this.#text.slice(0, start), this.#text.slice(end)];
    const blankBefore = /\n(\r?\n)$/.exec(before.slice(-3))?.[1];
    const blankAfter = /^\r?\n/.exec(after)?.[0];
    if (blankBefore && (blankAfter || /^[ \t]*(\}|$)/.test(after))) start -= blankBefore.length;
    else if (blankAfter && start === (parent ? this.#nextLine(spanOf(parent).start + 1) : this.#lineStart(0)))
      end += blankAfter.length;
    this.#splice({ start, end }, "");
  }

  /** Removes the item at `path`, and each block around it that has nothing else between its braces. */
  prune(path: Path): void {
    const offsets = (this.#trail(path) ?? []).slice(0, -1).map(({ at }) => at.offset);
    this.remove(path);
    for (; offsets.length > 0; offsets.pop())
      if (/^\{\s*\}$/.test(writtenText(this.find(offsets) as Item))) this.remove(offsets);
  }

  /** Runs `edit`. If the block at `path` had its `=` signs and comments in columns, it has them so afterwards. */
  keepingAligned(path: Path, edit: () => void): void {
    const wasAligned = this.#paddings(path).length === 0;
    edit();
    if (!wasAligned) return;
    // Comments depend on where the `=` signs end up.
    for (const column of ["=", "#"] as const)
      for (const [span, blanks] of this.#paddings(path, [column]).reverse()) this.#splice(span, blanks);
  }

  #trail(path: Path, items: readonly Item[] = this.items()): Item[] | undefined {
    const [step = [], ...rest] = path;
    for (const item of items) {
      const words = isBlock(item) ? [item.type, ...item.labels] : [item.name];
      if (step !== item.at.offset && [step].flat().join("\0") !== words.join("\0")) continue;
      const inner = rest.length === 0 ? [] : isBlock(item) && this.#trail(rest, item.body.items?.() ?? []);
      if (inner) return [item, ...inner];
    }
    return undefined;
  }

  #insert(parent: Path, text: string, follows: (item: Item) => boolean, isApart: boolean): void {
    if (parent.length > 0) this.#unfold(this.find(parent) as Block);
    const block = parent.length > 0 ? (this.find(parent) as Block) : undefined;
    const items = this.items(parent);
    const previous = items.findLast(follows);
    const sibling = previous ?? items[0];
    const indent = sibling
      ? this.#indentAt(sibling.at.offset)
      : block
        ? this.#indentAt(block.at.offset) + this.#step
        : "";
    const lines = text.split("\n").map((line) => line && indent + line.replace(/^( {2})+/, this.#steps));
    const anchor = previous ? spanOf(previous).end : block && spanOf(block).start + 1;
    const at = anchor === undefined ? this.#text.length : this.#nextLine(anchor);
    const before = this.#text.slice(0, at).replace(BYTE_ORDER_MARK, "");
    const isBeforeGap = /^[ \t]*(\r?\n|\}|$)/.test(this.#text.slice(at));
    // A nested block stands right below the arguments of its parent.
    if (isApart && isBeforeGap && (isBlock(previous) || (!block && before.trim()))) lines.unshift("");
    if (isApart && !previous && !isBeforeGap) lines.push("");
    if (before !== "" && !before.endsWith("\n")) lines.unshift("");
    this.#splice({ start: at, end: at }, lines.join(this.#lineEnd) + this.#lineEnd);
  }

  readonly #steps = (blanks: string): string => this.#step.repeat(blanks.length / 2);

  /** A block on one line holds one argument, so it is spread over lines before its items change. */
  #unfold(block: Block): void {
    const { start, end } = spanOf(block);
    REST_OF_LINE.lastIndex = start + 1;
    if (REST_OF_LINE.test(this.#text) && REST_OF_LINE.lastIndex < end) return;
    const [indent, inner] = [this.#indentAt(block.at.offset), this.#text.slice(start + 1, end - 1).trim()];
    const lines = ["{", ...(inner ? [indent + this.#step + inner] : []), `${indent}}`];
    this.#splice({ start, end }, lines.join(this.#lineEnd));
  }

  /** The blanks in the block at `path` that `tofu fmt` would change to make a column, with what it would put there. */
  #paddings(path: Path, columns: readonly ("=" | "#")[] = ["=", "#"]): [Span, string][] {
    const block = this.find(path);
    const within = (item: Item): Item[] => [
      item,
      ...(isBlock(item) ? (item.body.items?.() ?? []).flatMap(within) : []),
    ];
    const items = block ? within(block) : [];
    const startsLine = ({ at }: Item): boolean => this.#text.slice(this.#lineStart(at.offset), at.offset).trim() === "";
    const isAssigned = (item: Item): item is Attribute =>
      !isBlock(item) && startsLine(item) && /^<<|^[^\n]*$/.test(writtenText(item));
    return columns.flatMap((column) =>
      column === "="
        ? this.#inColumns(
            items.filter(isAssigned).map(({ at, name }) => at.offset + name.length),
            /[ \t]*(?==)/y,
          )
        : this.#inColumns(
            items.flatMap((item) => [...(isBlock(item) ? [spanOf(item).start + 1] : []), spanOf(item).end]),
            /[ \t]*(?=#|\/\/)/y,
          ),
    );
  }

  /** The cells of consecutive lines form one column. A cell is there where `gap` matches at one of `offsets`. */
  #inColumns(offsets: readonly number[], gap: RegExp): [Span, string][] {
    const runs: (Span & { width: number })[][] = [];
    let nextLine = -1;
    for (const start of offsets.toSorted((a, b) => a - b)) {
      gap.lastIndex = start;
      if (!gap.test(this.#text)) continue;
      const line = this.#lineStart(start);
      if (line !== nextLine) runs.push([]);
      runs.at(-1)?.push({ start, end: gap.lastIndex, width: [...this.#text.slice(line, start)].length });
      nextLine = this.#text.indexOf("\n", start) + 1;
    }
    return runs.flatMap((cells) => {
      const column = Math.max(...cells.map(({ width }) => width)) + 1;
      return cells
        .map((cell): [Span, string] => [cell, " ".repeat(column - cell.width)])
        .filter(([{ start, end }, blanks]) => this.#text.slice(start, end) !== blanks);
    });
  }

  #lineStart(offset: number): number {
    const start = offset === 0 ? 0 : this.#text.lastIndexOf("\n", offset - 1) + 1;
    return start === 0 && this.#text.startsWith(BYTE_ORDER_MARK) ? 1 : start;
  }

  #nextLine(offset: number): number {
    REST_OF_LINE.lastIndex = offset;
    return REST_OF_LINE.test(this.#text) ? REST_OF_LINE.lastIndex : offset;
  }

  #indentAt(offset: number): string {
    return /^[ \t]*/.exec(this.#text.slice(this.#lineStart(offset), offset))?.[0] ?? "";
  }

  #splice({ start, end }: Span, text: string): void {
    if (this.#text.slice(start, end) === text) return;
    this.#text = this.#text.slice(0, start) + text + this.#text.slice(end);
    this.#body = undefined;
  }
}
