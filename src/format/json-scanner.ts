import { fromUtf8 } from "../core/bytes.ts";
import { TofucryptError } from "../core/errors.ts";
import { checkSize, MAX_FIELD_BYTES, MAX_JSON_DEPTH } from "../core/limits.ts";

// JSON is checked as bytes: `JSON.parse` cannot hold a large state, rounds its numbers, and quotes it in errors.

const QUOTE = 0x22;
const COMMA = 0x2c;
const MINUS = 0x2d;
const COLON = 0x3a;
const BACKSLASH = 0x5c;
const OPEN_ARRAY = 0x5b;
const OPEN_OBJECT = 0x7b;
/** From either opening bracket to its closing one. */
const TO_CLOSER = 2;
const SIMPLE_ESCAPES = new Set(Array.from('"\\/bfnrt', (character) => character.charCodeAt(0)));
const WORDS = new Map(["true", "false", "null"].map((word) => [word.charCodeAt(0), word]));

export class JsonSyntaxError extends Error {
  /** Of the first byte that cannot be JSON. The length of the text, when that just stops short. */
  readonly offset: number;

  constructor(offset: number) {
    super(`not JSON at byte ${offset}`);
    this.offset = offset;
  }
}

/**
 * Checks that `text` is one JSON value, and calls `visit` for each member or item directly inside it.
 * `value` is a view of `text`, and `key` is empty for an array's items.
 */
export function scanJson(text: Uint8Array, visit: (key: string, value: Uint8Array) => void): void {
  const words = new DataView(text.buffer, text.byteOffset, text.length);
  const open: number[] = [];
  let key = "";
  let start = 0;
  let at = skipSpace(text, 0);
  for (;;) {
    if (open[open.length - 1] === OPEN_OBJECT) {
      const keyEnd = skipString(text, words, at);
      if (open.length === 1) key = decodeString(text.subarray(at, keyEnd));
      at = skipSpace(text, expect(text, skipSpace(text, keyEnd), COLON));
    }
    if (open.length === 1) start = at;

    const first = text[at];
    if (first === OPEN_OBJECT || first === OPEN_ARRAY) {
      if (open.length === MAX_JSON_DEPTH) throw tooDeep();
      at = skipSpace(text, at + 1);
      if (text[at] !== first + TO_CLOSER) {
        open.push(first);
        continue;
      }
      at++;
    } else {
      at = first === QUOTE ? skipString(text, words, at) : skipLiteral(text, at);
    }

    // A value ends here, and with it perhaps the containers around it.
    for (;;) {
      if (open.length === 1) visit(key, text.subarray(start, at));
      at = skipSpace(text, at);
      if (open.length === 0 && at === text.length) return;
      if (open.length === 0) throw new JsonSyntaxError(at);
      if (text[at] === COMMA) break;
      at = expect(text, at, (open.pop() as number) + TO_CLOSER);
    }
    at = skipSpace(text, at + 1);
  }
}

export type JsonKind = "object" | "array" | "string" | "null" | "other";

export function kindOf(text: Uint8Array): JsonKind {
  const kinds: Record<number, JsonKind> = { 123: "object", 91: "array", 34: "string", 110: "null" };
  return kinds[text[skipSpace(text, 0)] ?? 0] ?? "other";
}

/** `literal` is a checked JSON string, quotes included. */
export function decodeString(literal: Uint8Array): string {
  checkSize("a name in it", literal.length, MAX_FIELD_BYTES);
  return JSON.parse(fromUtf8(literal));
}

export function skipSpace(text: Uint8Array, from: number): number {
  let at = from;
  for (; at < text.length; at++) {
    const byte = text[at];
    if (byte !== 0x20 && byte !== 0x0a && byte !== 0x0d && byte !== 0x09) break;
  }
  return at;
}

function expect(text: Uint8Array, at: number, byte: number): number {
  if (text[at] !== byte) throw new JsonSyntaxError(at);
  return at + 1;
}

function skipString(text: Uint8Array, words: DataView, from: number): number {
  const end = text.length;
  for (let at = expect(text, from, QUOTE); at < end; at++) {
    at = skipOrdinary(words, at, end);
    const byte = text[at] as number;
    if (byte === QUOTE) return at + 1;
    if (byte < 0x20) throw new JsonSyntaxError(at);
    if (byte === BACKSLASH) at = lastOfEscape(text, at + 1);
  }
  throw new JsonSyntaxError(end);
}

/** Strings are most of every file, so they are passed several bytes at a time. It stops short of `end`. */
function skipOrdinary(words: DataView, from: number, end: number): number {
  let at = from;
  while (
    at + 16 < end &&
    !(special(words, at) | special(words, at + 4) | special(words, at + 8) | special(words, at + 12))
  )
    at += 16;
  while (at + 4 < end && !special(words, at)) at += 4;
  return at;
}

/** Zero unless one of four bytes is a control character, a quote or a backslash. A subtraction sets its top bit. */
function special(words: DataView, at: number): number {
  const word = words.getInt32(at, true);
  const borrows = (word - 0x20202020) | ((word ^ 0x22222222) - 0x01010101) | ((word ^ 0x5c5c5c5c) - 0x01010101);
  return borrows & ~word & 0x80808080;
}

function lastOfEscape(text: Uint8Array, at: number): number {
  if (SIMPLE_ESCAPES.has(text[at] as number)) return at;
  expect(text, at, 0x75);
  for (let digit = at + 1; digit <= at + 4; digit++) {
    const letter = (text[digit] ?? 0) | 0x20;
    if (!isDigit(text[digit]) && (letter < 0x61 || letter > 0x66)) throw new JsonSyntaxError(digit);
  }
  return at + 4;
}

function skipLiteral(text: Uint8Array, from: number): number {
  let at = from;
  const word = WORDS.get(text[at] as number);
  if (word) {
    for (let i = 0; i < word.length; i++) at = expect(text, at, word.charCodeAt(i));
    return at;
  }
  if (text[at] === MINUS) at++;
  at = text[at] === 0x30 ? at + 1 : skipDigits(text, at);
  if (text[at] === 0x2e) at = skipDigits(text, at + 1);
  if (text[at] !== 0x65 && text[at] !== 0x45) return at;
  return skipDigits(text, text[at + 1] === 0x2b || text[at + 1] === MINUS ? at + 2 : at + 1);
}

function skipDigits(text: Uint8Array, from: number): number {
  let at = from;
  while (isDigit(text[at])) at++;
  if (at === from) throw new JsonSyntaxError(at);
  return at;
}

function isDigit(byte: number | undefined): boolean {
  return byte !== undefined && byte >= 0x30 && byte <= 0x39;
}

function tooDeep(): TofucryptError {
  return new TofucryptError("limit", `its JSON nests deeper than the limit of ${MAX_JSON_DEPTH} levels`, {
    hint: "OpenTofu has the same limit, so it did not write this file",
  });
}
