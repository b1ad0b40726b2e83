import { asBuffer } from "./buffer.ts";
import { hasByte } from "./bytes.ts";
import type { Pieces } from "./in-pieces.ts";

const ALPHABET = new TextEncoder().encode("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/");
const PAD = 0x3d;
const SEXTETS = new Int8Array(256).fill(-1);
ALPHABET.forEach((character, sextet) => {
  SEXTETS[character] = sextet;
});

/** Node's coder takes the whole blocks of a large file, so that it is never one string. The loops take the rest. */
const BLOCK_BYTES = 3 * 2 ** 14;
const BLOCK_TEXT = 4 * 2 ** 14;

/**
 * Decodes as Go does: the standard alphabet, padding required, CR and LF skipped. Anything else gives undefined,
 * where Node's own decoder would skip it and return other bytes.
 * The result lies in `spare`, if that is large enough. It may overlap the input, if it does not begin after it.
 */
export function decodeBase64(input: Uint8Array | string, spare?: Uint8Array): Uint8Array | undefined {
  const text = typeof input === "string" ? new TextEncoder().encode(input) : input;
  return decodeUnbroken(hasByte(text, 0x0a) || hasByte(text, 0x0d) ? withoutLineBreaks(text) : text, spare);
}

/** Decodes as strictly, a range at a time, and takes no line breaks. A range that is not base64 throws `invalid`. */
export function decodeBase64InPieces(text: Uint8Array, invalid: () => Error): Pieces {
  if (text.length % 4 !== 0) throw invalid();
  const length = decodedLength(text);
  function slice(start: number, end: number, spare?: Uint8Array): Uint8Array {
    const [from, to] = [start - (start % 3), Math.min(Math.ceil(end / 3) * 3, length)];
    const bytes = decodeUnbroken(text.subarray(base64Length(from), base64Length(to)), spare);
    // Padding before the end of the text makes it shorter.
    if (bytes?.length !== to - from) throw invalid();
    return bytes.subarray(start - from, end - from);
  }
  function* range(start: number, end: number): Generator<Uint8Array> {
    const spare = new Uint8Array(BLOCK_BYTES);
    for (let at = start; at < end; at += BLOCK_BYTES) yield slice(at, Math.min(at + BLOCK_BYTES, end), spare);
  }
  return { length, slice, range };
}

function paddingOf(text: Uint8Array): number {
  return text.at(-1) !== PAD ? 0 : text.at(-2) !== PAD ? 1 : 2;
}

function decodedLength(text: Uint8Array): number {
  return (text.length / 4) * 3 - paddingOf(text);
}

function withoutLineBreaks(text: Uint8Array): Uint8Array {
  const kept = new Uint8Array(text.length);
  let length = 0;
  for (let i = 0; i < text.length; i++) {
    if (text[i] !== 0x0a && text[i] !== 0x0d) kept[length++] = text[i] as number;
  }
  return kept.subarray(0, length);
}

function decodeUnbroken(text: Uint8Array, spare: Uint8Array | undefined): Uint8Array | undefined {
  if (text.length % 4 !== 0) return undefined;
  const end = text.length - paddingOf(text);
  const length = decodedLength(text);
  const bytes = spare && spare.length >= length ? spare.subarray(0, length) : new Uint8Array(length);
  let [i, out] = [0, 0];
  const [source, target] = [asBuffer(text), asBuffer(bytes)];
  for (; source && target && i + BLOCK_TEXT <= end; i += BLOCK_TEXT, out += BLOCK_BYTES) {
    const block = source.toString("latin1", i, i + BLOCK_TEXT);
    target.write(block, out, BLOCK_BYTES, "base64");
    // Node is lenient, so its result counts only if it encodes to the very same text.
    if (target.toString("base64", out, out + BLOCK_BYTES) !== block) return undefined;
  }
  const sextet = (at: number): number => (at < end ? (SEXTETS[text[at] as number] as number) : 0);
  for (; i < end; i += 4, out += 3) {
    const group = (sextet(i) << 18) | (sextet(i + 1) << 12) | (sextet(i + 2) << 6) | sextet(i + 3);
    if (group < 0) return undefined;
    // Writes past the end, which the padding stands for, are dropped by the typed array.
    bytes[out] = group >> 16;
    bytes[out + 1] = group >> 8;
    bytes[out + 2] = group;
  }
  return bytes;
}

export function base64Length(byteLength: number): number {
  return Math.ceil(byteLength / 3) * 4;
}

/** Fills `text`, which is `base64Length(bytes.length)` long. It may overlap `bytes`, if it does not end after them. */
export function encodeBase64Into(bytes: Uint8Array, text: Uint8Array): void {
  let [i, out] = [0, 0];
  const [source, target] = [asBuffer(bytes), asBuffer(text)];
  for (; source && target && i + BLOCK_BYTES <= bytes.length; i += BLOCK_BYTES, out += BLOCK_TEXT) {
    target.write(source.toString("base64", i, i + BLOCK_BYTES), out, "latin1");
  }
  for (; i < bytes.length; i += 3, out += 4) {
    const group = ((bytes[i] as number) << 16) | ((bytes[i + 1] ?? 0) << 8) | (bytes[i + 2] ?? 0);
    text[out] = ALPHABET[group >> 18] as number;
    text[out + 1] = ALPHABET[(group >> 12) & 63] as number;
    text[out + 2] = ALPHABET[(group >> 6) & 63] as number;
    text[out + 3] = ALPHABET[group & 63] as number;
  }
  text.fill(PAD, text.length - ((3 - (bytes.length % 3)) % 3));
}

export function encodeBase64(bytes: Uint8Array): string {
  const text = new Uint8Array(base64Length(bytes.length));
  encodeBase64Into(bytes, text);
  return new TextDecoder().decode(text);
}
