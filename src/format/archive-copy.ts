import { base64Length, decodeBase64, encodeBase64Into } from "../core/base64.ts";
import { fromUtf8, sameBytes, toUtf8 } from "../core/bytes.ts";
import { decodeJson, encodeJson, readFields } from "../core/json.ts";
import { checkSize, MAX_COPIED_BYTES, MAX_FIELD_BYTES } from "../core/limits.ts";

// What is inside the envelope of an archive copy. See docs/formats.md.
//
// We keep copies of bytes that anyone may have written, under the state's own key. So that this vouches for nothing,
// OpenTofu must not be able to load one. It has no "version", and so is no state. The original is in base64, because
// a zip reader finds a plan behind any prefix.

const VERSION = 2;
const START = '{"tofucrypt_archive":';
const END = toUtf8('"}');

const PROTECTIONS = ["plaintext", "primary-key", "old-key", "recovery-key", "unknown"] as const;

/** What a copy records of its original. */
export interface Origin {
  /** What opened the original when the copy was made. It is "unknown" for a copy that was upgraded from version 1. */
  readonly was: (typeof PROTECTIONS)[number];
  /** That key's public name, as `audit` gives it. */
  readonly key: { readonly type: string; readonly id: string; readonly version: string | null } | null;
  /** When the original was written, in RFC 3339. Null where nothing kept that time. */
  readonly written: string | null;
  /** When the copy was first made. */
  readonly archived: string;
}

/** Whether the original's writer had a key of the state. Null where that is not known. */
export function isAuthenticated({ was }: Origin): boolean | null {
  return was === "unknown" ? null : was === "primary-key" || was === "old-key";
}

export function writeCopy(original: Uint8Array, origin: Origin): Uint8Array {
  checkCopySize(original);
  const head = headOf(origin);
  const copy = new Uint8Array(head.length + base64Length(original.length) + END.length);
  copy.set(head);
  encodeBase64Into(original, copy.subarray(head.length, -END.length));
  copy.set(END, copy.length - END.length);
  return copy;
}

export function checkCopySize({ length }: Uint8Array): void {
  checkSize("the state to keep a copy of", length, MAX_COPIED_BYTES);
}

/**
 * Undefined unless the bytes are exactly what `writeCopy` writes. A state may begin like a copy, and must not pass for
 * one that OpenTofu cannot load.
 */
export function readCopy(bytes: Uint8Array): { original: Uint8Array; origin: Origin } | undefined {
  if (!beginsLikeCopy(bytes)) return undefined;
  const [record] = fromUtf8(bytes.subarray(0, MAX_FIELD_BYTES)).split(',"content":"');
  const shape = { was: "string", key: "object", written: "string", archived: "string" } as const;
  const fields = readFields(decodeJson(`${record}}`), shape) ?? {};
  const {
    type,
    id,
    version = null,
  } = readFields(fields.key, { type: "string", id: "string", version: "string" }) ?? {};
  const [was, { written = null, archived }] = [PROTECTIONS.find((each) => each === fields.was), fields];
  if (!was || !isTime(archived) || !(written === null || isTime(written))) return undefined;
  const origin = { was, key: type && id ? { type, id, version } : null, written, archived };
  const head = headOf(origin);
  const isFramed = sameBytes(bytes.subarray(0, head.length), head) && sameBytes(bytes.subarray(-END.length), END);
  const original = isFramed ? decodeBase64(bytes.subarray(head.length, -END.length)) : undefined;
  return original && { original, origin };
}

export function beginsLikeCopy(bytes: Uint8Array): boolean {
  return fromUtf8(bytes.subarray(0, START.length)) === START;
}

function headOf({ was, key: given, written, archived }: Origin): Uint8Array {
  const key = given && { type: given.type, id: given.id, version: given.version };
  return encodeJson({ tofucrypt_archive: VERSION, was, key, written, archived, content: "" }).subarray(0, -END.length);
}

function isTime(value: unknown): value is string {
  return typeof value === "string" && !Number.isNaN(Date.parse(value));
}
