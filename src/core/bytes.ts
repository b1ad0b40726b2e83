import { asBuffer } from "./buffer.ts";

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

export function toUtf8(text: string): Uint8Array {
  return encoder.encode(text);
}

/** Bytes that are not UTF-8 become U+FFFD, and a byte order mark stays. */
export function fromUtf8(bytes: Uint8Array): string {
  return decoder.decode(bytes);
}

export function startsWith(bytes: Uint8Array, prefix: ArrayLike<number>): boolean {
  return Array.from(prefix).every((byte, i) => bytes[i] === byte);
}

/** Not constant-time: it compares what the caller already holds both of. */
export function sameBytes(a: Uint8Array, b: Uint8Array): boolean {
  return asBuffer(a)?.equals(b) ?? (a.length === b.length && a.every((byte, i) => byte === b[i]));
}

export function hasByte(bytes: Uint8Array, byte: number): boolean {
  return (asBuffer(bytes) ?? bytes).includes(byte);
}

export type ForeignEncoding = "UTF-8 with a byte order mark" | "UTF-16";

/** How Windows tools save text, and OpenTofu does not read it. Without a mark, UTF-16 shows by its zero bytes. */
export function foreignEncoding(bytes: Uint8Array): ForeignEncoding | undefined {
  if (startsWith(bytes, [0xef, 0xbb, 0xbf])) return "UTF-8 with a byte order mark";
  return utf16Order(bytes) && "UTF-16";
}

function utf16Order([a, b, c, d]: Uint8Array): "utf-16le" | "utf-16be" | undefined {
  if ((a === 0xff && b === 0xfe) || (a && b === 0 && c && d === 0)) return "utf-16le";
  if ((a === 0xfe && b === 0xff) || (a === 0 && b && c === 0 && d)) return "utf-16be";
  return undefined;
}

/** The text of a file as people save it: UTF-8 or UTF-16, less any byte order mark. With `fatal`, damage throws. */
export function decodeText(bytes: Uint8Array, options: { fatal?: boolean } = {}): string {
  return new TextDecoder(utf16Order(bytes), options).decode(bytes);
}

/** The same text as UTF-8 without a byte order mark, or undefined for damaged UTF-16. UTF-8 is not copied. */
export function toPlainUtf8(bytes: Uint8Array): Uint8Array | undefined {
  if (!utf16Order(bytes)) return foreignEncoding(bytes) ? bytes.subarray(3) : bytes;
  try {
    return toUtf8(decodeText(bytes, { fatal: true }));
  } catch {
    return undefined;
  }
}
