import { createHash } from "node:crypto";
import { encodeBase64 } from "../../core/base64.ts";
import { sameBytes } from "../../core/bytes.ts";
import { TofucryptError } from "../../core/errors.ts";
import { decodeJson, encodeJson, readFields } from "../../core/json.ts";

// The record of one overwrite, from which a cut-off one is recognised and repaired. See docs/formats.md.

const FORMAT = "tofucrypt-journal";
const VERSION = 2;
const DIGEST_BYTES = 32;
const SPACE = 0x20;

/** What the file held before, or should hold after. An envelope is copied; plaintext is only hashed, by blocks. */
export type Side = ({ readonly copy: Uint8Array } | { readonly hashes: Uint8Array }) & {
  readonly length: number;
  /** Whether it fits its checksum. Undefined in version 1, which has none. */
  readonly isSound: boolean | undefined;
};

export interface Journal {
  readonly blockSize: number;
  readonly before: Side;
  /** The new content is padded with spaces to the old length while it is written, and is hashed that way. */
  readonly after: Side;
}

export interface Content {
  readonly bytes: Uint8Array;
  readonly encrypted: boolean;
}

export function makeJournal(before: Content, after: Content): Journal {
  const longest = Math.max(before.bytes.length, after.bytes.length);
  const blockSize = longest <= 2 ** 20 ? 512 : 4096;
  const side = ({ bytes, encrypted }: Content, padded: number): Side =>
    encrypted
      ? { length: bytes.length, isSound: true, copy: bytes }
      : { length: bytes.length, isSound: true, hashes: hashBlocks(bytes, padded, blockSize) };
  return { blockSize, before: side(before, before.bytes.length), after: side(after, longest) };
}

/** A line of JSON with each side's checksum, the two sides, and the SHA-256 of that line. */
export function encodeJournal({ blockSize, before, after }: Journal): Uint8Array[] {
  const data = (side: Side): Uint8Array => ("copy" in side ? side.copy : side.hashes);
  const describe = (side: Side): unknown => ({
    length: side.length,
    stored: "copy" in side ? "copy" : "hashes",
    sha256: encodeBase64(sha256(data(side))),
  });
  const header = encodeJson({
    format: FORMAT,
    version: VERSION,
    block_size: blockSize,
    before: describe(before),
    after: describe(after),
  });
  return [header, Uint8Array.of(0x0a), data(before), data(after), sha256(header)];
}

export function decodeJournal(bytes: Uint8Array): Journal {
  const line = bytes.subarray(0, Math.max(bytes.subarray(0, 1024).indexOf(0x0a), 0));
  const shape = {
    format: "string",
    version: "integer",
    block_size: "integer",
    before: "object",
    after: "object",
  } as const;
  const header = readFields(decodeJson(line), shape);
  if (header?.format !== FORMAT) throw unreadable("is damaged");
  const { version, block_size: blockSize = 0 } = header;
  if (version !== 1 && version !== VERSION) throw unreadable("has a format that a newer tofucrypt wrote");
  if (blockSize < 512 || blockSize > 2 ** 20) throw unreadable("is damaged");

  let at = line.length + 1;
  function side(described: unknown, paddedTo: number): Side {
    const fields = readFields(described, { length: "integer", stored: "string", sha256: "bytes" });
    const { length = -1, stored, sha256: checksum = new Uint8Array() } = fields ?? {};
    if (length < 0 || (stored !== "copy" && stored !== "hashes")) throw unreadable("is damaged");
    const size = stored === "copy" ? length : Math.ceil(Math.max(length, paddedTo) / blockSize) * DIGEST_BYTES;
    const data = bytes.subarray(at, at + size);
    at += size;
    const isSound = version === 1 ? undefined : sameBytes(sha256(data), checksum);
    return stored === "copy" ? { length, isSound, copy: data } : { length, isSound, hashes: data };
  }
  const before = side(header.before, 0);
  const after = side(header.after, before.length);
  if (!sameBytes(bytes.subarray(at), sha256(line))) throw unreadable("is damaged");
  return { blockSize, before, after };
}

export type Finding =
  | "before"
  | "after"
  /** The new content is whole, and its padding is not cut off yet. */
  | "padded"
  /** Every part is the old or the new. */
  | "torn"
  /** All but one or two blocks are the old or the new. Hashes, or a copy that may be damaged, cannot show more. */
  | "perhaps-torn"
  | "other";

/** What a file is, as far as its journal can tell. */
export function compare(file: Uint8Array, { blockSize, before, after }: Journal): Finding {
  const longest = Math.max(before.length, after.length);
  if (file.length < Math.min(before.length, after.length) || file.length > longest) return "other";
  const blocks = { total: 0, before: 0, after: 0, neither: 0 };
  for (let at = 0; at < file.length; at += blockSize) {
    const block = file.subarray(at, at + blockSize);
    const matches = (side: Side, end: number): boolean => {
      const size = Math.min(blockSize, end - at);
      if ("copy" in side)
        return size > 0 && block.every((byte, i) => byte === (side.copy[at + i] ?? (at + i < end && SPACE)));
      const stored = side.hashes.subarray((at / blockSize) * DIGEST_BYTES, (at / blockSize + 1) * DIGEST_BYTES);
      return size >= block.length && sameBytes(sha256(padded(block, size)), stored);
    };
    const [isBefore, isAfter] = [matches(before, before.length), matches(after, longest)];
    blocks.total++;
    blocks.before += Number(isBefore);
    blocks.after += Number(isAfter);
    if (!isBefore && !isAfter && !isMixture(block, at, before, after)) blocks.neither++;
  }
  if (blocks.before === blocks.total && file.length === before.length) return "before";
  if (blocks.after === blocks.total && file.length >= after.length)
    return file.length === after.length ? "after" : "padded";
  if (blocks.neither === 0) return "torn";
  if ([before, after].every((side) => "copy" in side && side.isSound)) return "other";
  // A repair that is itself cut off makes a second tear.
  return blocks.neither <= Math.max(1, Math.min(2, blocks.total - blocks.neither)) ? "perhaps-torn" : "other";
}

/** Where both sides are copies, a tear inside a block can be proved byte by byte. A hole reads as zeros. */
function isMixture(block: Uint8Array, at: number, before: Side, after: Side): boolean {
  if (at >= before.length && block.every((byte) => byte === 0)) return true;
  if (!("copy" in before && "copy" in after)) return false;
  return block.every((byte, i) => byte === (before.copy[at + i] ?? 0) || byte === (after.copy[at + i] ?? SPACE));
}

function hashBlocks(bytes: Uint8Array, length: number, blockSize: number): Uint8Array {
  const hashes = new Uint8Array(Math.ceil(length / blockSize) * DIGEST_BYTES);
  for (let at = 0; at < length; at += blockSize) {
    const block = padded(bytes.subarray(at, at + blockSize), Math.min(blockSize, length - at));
    hashes.set(sha256(block), (at / blockSize) * DIGEST_BYTES);
  }
  return hashes;
}

function padded(block: Uint8Array, size: number): Uint8Array {
  if (block.length === size) return block;
  const whole = new Uint8Array(size).fill(SPACE);
  whole.set(block);
  return whole;
}

function sha256(bytes: Uint8Array): Uint8Array {
  return createHash("sha256").update(bytes).digest();
}

function unreadable(problem: string): TofucryptError {
  return new TofucryptError("malformed", `the journal of an interrupted rewrite beside it ${problem}`, {
    hint: "nothing was changed; if `tofucrypt decrypt` opens the file, the .tofucrypt-journal file can be removed",
  });
}
