import { MAX_NESTING, MAX_NODES } from "../limits.ts";
import { nativeNearMiss } from "./near-misses.ts";
import { BYTE_ORDER_MARK, errorAt, findInvalid, type Position, tooDeep, tooManyNodes } from "./source.ts";
import type { Operator, Span } from "./tree.ts";

const SINGLES = [
  "{",
  "}",
  "[",
  "]",
  "(",
  ")",
  ".",
  ",",
  "?",
  ":",
  "=",
  "!",
  '"',
  "<",
  ">",
  "+",
  "-",
  "*",
  "/",
  "%",
] as const;
const MULTIPLES = ["...", "::", "=>", "~}", "||", "&&", "==", "!=", "<=", ">="] as const;

type Punctuation = (typeof SINGLES)[number] | (typeof MULTIPLES)[number] | Operator;
export type Token = Punctuation | "word" | "number" | "heredoc" | "newline" | "end";

/** By first character, longest first. */
const PUNCTUATION: readonly (readonly Punctuation[])[] = Array.from({ length: 128 }, (_, code) =>
  [...MULTIPLES, ...SINGLES].filter((token) => token.charCodeAt(0) === code),
);

const BLANKS = /[ \t]*/y;
const ASCII_WORD = /[A-Za-z_][\w-]*/y;
const WORD = /[\p{ID_Start}_][\p{ID_Continue}-]*/uy;
const DIGITS = /\.*(?:[eE][+-]?)?\d+/y;
const HEREDOC = /<<-?[\p{ID_Start}_][\p{ID_Continue}-]*\r?\n/uy;

export function isIdentifier(text: string): boolean {
  return matchEnd(WORD, text, 0) === text.length;
}

/** Where a sticky pattern's match at `start` ends, or -1. */
export function matchEnd(pattern: RegExp, text: string, start: number): number {
  pattern.lastIndex = start;
  return pattern.test(text) ? pattern.lastIndex : -1;
}

/**
 * A cursor on one token. It never looks past that token, so the template parser can take over the text after a quote
 * or a closing brace, and hand it back with `resume`.
 */
export class Scanner {
  /** The first invalid character that no comment has excused so far, or -1. */
  invalidAt = -1;
  readonly text: string;
  start = 0;
  end: number;
  /** Line ends separate the items of bodies and objects, and mean nothing inside other brackets. */
  newlines = false;
  private token: Token = "end";
  /** Where the last token before this one ends, line ends aside. */
  private passed = 0;
  private depth: number;
  private nodes = 0;
  private readonly origin: Position;

  /** `origin` is where `text` begins: the start of a file, or the inside of a JSON string. */
  constructor(text: string, origin: Position, depth = 0) {
    this.depth = depth;
    this.text = text;
    this.origin = origin;
    this.end = text.startsWith(BYTE_ORDER_MARK) ? 1 : 0;
  }

  peek(): Token {
    while (this.token === "newline" && !this.newlines) this.advance();
    return this.token;
  }

  /** Each node asks for a position, so this is where they are counted. */
  at(offset: number = this.start): Position {
    this.count(1);
    return { source: this.origin.source, offset: this.origin.offset + offset };
  }

  /** From `start` to the last token that was passed. */
  spanFrom(start: number): Span {
    // A heredoc takes the carriage return of its last line.
    return { start, end: this.text[this.passed - 1] === "\r" ? this.passed - 1 : this.passed };
  }

  /** For what takes the memory of so many nodes. */
  count(nodes: number): void {
    this.nodes += nodes;
    if (this.nodes > MAX_NODES) throw tooManyNodes({ ...this.origin, offset: this.origin.offset + this.start });
  }

  error(message: string, hint?: string): Error {
    return nativeNearMiss(this.at()) ?? errorAt(this.at(), message, hint);
  }

  /** Moves past the current token and returns its text. */
  take(): string {
    const text = this.text.slice(this.start, this.end);
    this.advance();
    return text;
  }

  accept(token: Token): boolean {
    if (this.peek() !== token) return false;
    this.advance();
    return true;
  }

  expect(token: Token, expected: string): void {
    if (!this.accept(token)) throw this.error(`expected ${expected}`);
  }

  word(expected: string): string {
    if (this.peek() !== "word") throw this.error(`expected ${expected}`);
    return this.take();
  }

  acceptWord(word: string): boolean {
    if (this.peek() !== "word" || this.text.slice(this.start, this.end) !== word) return false;
    this.advance();
    return true;
  }

  /** Moves past an opening bracket. The result is for `close`. */
  open(newlines: boolean): boolean {
    const outer = this.newlines;
    this.newlines = newlines;
    this.advance();
    return outer;
  }

  close(token: Token, outer: boolean, expected: string): void {
    this.expect(token, expected);
    this.newlines = outer;
  }

  descend(): void {
    if (++this.depth > MAX_NESTING) throw tooDeep(this.at());
  }

  ascend(): void {
    this.depth--;
  }

  resume(offset: number): void {
    this.end = offset;
    this.advance();
  }

  advance(): void {
    const { text } = this;
    if (this.token !== "newline") this.passed = this.end;
    const start = this.skipBlanksAndComments();
    this.start = start;
    if (start >= text.length) {
      this.found("end", start);
      return;
    }
    const code = text.charCodeAt(start);
    if (code === 0x0a) this.found("newline", start + 1);
    else if (code === 0x0d && text[start + 1] === "\n") this.found("newline", start + 2);
    else if (code >= 0x30 && code <= 0x39) this.scanNumber();
    else if (code === 0x3c && matchEnd(HEREDOC, text, start) !== -1) this.found("heredoc", HEREDOC.lastIndex);
    else if (code < 0x80 && PUNCTUATION[code]?.length) this.scanPunctuation(PUNCTUATION[code]);
    else this.scanWord();
  }

  private found(token: Token, end: number): void {
    this.token = token;
    this.end = end;
  }

  private skipBlanksAndComments(): number {
    const { text } = this;
    let offset = this.end;
    while (offset < text.length) {
      const code = text.charCodeAt(offset);
      if (code === 0x20 || code === 0x09) {
        offset = matchEnd(BLANKS, text, offset);
      } else if (code === 0x23 || (code === 0x2f && text[offset + 1] === "/")) {
        const end = text.indexOf("\n", offset);
        return this.skipComment(offset, end === -1 ? text.length : end);
      } else if (code === 0x2f && text[offset + 1] === "*") {
        const end = text.indexOf("*/", offset + 2);
        if (end === -1) throw errorAt(this.at(offset), "this comment is never closed");
        offset = this.skipComment(offset, end + 2);
      } else {
        break;
      }
    }
    return offset;
  }

  private skipComment(start: number, end: number): number {
    if (this.invalidAt >= start && this.invalidAt < end) this.invalidAt = findInvalid(this.origin.source, end);
    return end;
  }

  /** As greedy as HCL's: `1.2.3` is one token, which the parser refuses. */
  private scanNumber(): void {
    let end = this.start;
    while (matchEnd(DIGITS, this.text, end) !== -1) end = DIGITS.lastIndex;
    this.found("number", end);
  }

  private scanPunctuation(candidates: readonly Punctuation[]): void {
    for (let i = 0; i < candidates.length; i++) {
      const token = candidates[i] as Punctuation;
      if (token.length === 1 || this.text.startsWith(token, this.start)) {
        this.found(token, this.start + token.length);
        return;
      }
    }
    throw this.strayCharacter();
  }

  private scanWord(): void {
    let end = matchEnd(ASCII_WORD, this.text, this.start);
    if (end === -1 || this.text.charCodeAt(end) >= 0x80) end = matchEnd(WORD, this.text, this.start);
    if (end === -1) throw this.strayCharacter();
    this.found("word", end);
  }

  private strayCharacter(): Error {
    return this.error(
      "this character has no meaning outside a string",
      this.text[this.start] === "\x1b"
        ? "remove the colour codes that a terminal's output left in this file"
        : "strings are written in straight double quotes",
    );
  }
}
