import { crc32, inflateRawSync } from "node:zlib";
import { TofucryptError } from "../core/errors.ts";
import { checkCount, checkSize, MAX_ENTRIES, MAX_PLAINTEXT_BYTES } from "../core/limits.ts";
import { memo, once } from "../core/memo.ts";
import { planEntries } from "./plan-archive.ts";

// fflate lists an archive, but does not serve to inflate a stranger's: it checks no CRC, so a flipped bit in a
// plaintext plan could change an action, and it works through a bomb to the end whatever size was declared.

const RECORD = {
  signature: "PK\x01\x02",
  method: 10,
  crc: 16,
  packed: 20,
  size: 24,
  lengths: 28,
  header: 42,
  name: 46,
};
const END = { signature: "PK\x05\x06", directory: 16 };
const HEADER = { nameLength: 26, extraLength: 28, name: 30 };
const STORED = 0;
const NO_RECORD = Buffer.alloc(0);

/** One entry of a plan, inflated. */
export function planEntry(archive: Uint8Array, entry: string): Uint8Array | undefined {
  return entriesOf(archive).get(entry)?.();
}

const directories = new WeakMap<Uint8Array, ReadonlyMap<string, () => Uint8Array>>();

/** For each entry by name, the function that inflates it. A plan has an entry for each file of each of its modules. */
export function entriesOf(archive: Uint8Array): ReadonlyMap<string, () => Uint8Array> {
  return memo(directories, archive, () => {
    const zip = Buffer.from(archive.buffer, archive.byteOffset, archive.length);
    const records = once(() => directoryRecords(zip));
    return new Map(planEntries(archive).map((entry) => [entry, () => inflate(zip, entry, records)]));
  });
}

/** The declared size is checked first, and inflating stops at that size. */
function inflate(zip: Buffer, entry: string, records: () => ReadonlyMap<string, Buffer>): Uint8Array {
  try {
    const record = records().get(entry) ?? NO_RECORD;
    const size = record.readUInt32LE(RECORD.size);
    checkSize(`its ${entry} entry, inflated,`, size, MAX_PLAINTEXT_BYTES);
    const header = zip.subarray(record.readUInt32LE(RECORD.header));
    const start = HEADER.name + header.readUInt16LE(HEADER.nameLength) + header.readUInt16LE(HEADER.extraLength);
    const packed = header.subarray(start, start + record.readUInt32LE(RECORD.packed));
    const content =
      record.readUInt16LE(RECORD.method) === STORED
        ? packed
        : inflateRawSync(packed, { maxOutputLength: size + 1, chunkSize: size + 64 });
    if (content.length === size && crc32(content) === record.readUInt32LE(RECORD.crc)) return content;
  } catch (error) {
    if (error instanceof TofucryptError) throw error;
  }
  throw new TofucryptError(
    "malformed",
    `damaged plan: its ${entry} entry does not inflate to what the archive records`,
    {
      hint: "fetch it again, or plan again",
    },
  );
}

/** A name that stands twice gets no record, since OpenTofu might apply another entry than we show. */
function directoryRecords(zip: Buffer): Map<string, Buffer> {
  const found = new Map<string, Buffer>();
  let record = zip.subarray(zip.readUInt32LE(zip.lastIndexOf(END.signature) + END.directory));
  while (record.toString("latin1", 0, 4) === RECORD.signature) {
    const [name = 0, extra = 0, comment = 0] = [0, 2, 4].map((at) => record.readUInt16LE(RECORD.lengths + at));
    const entry = record.toString("utf8", RECORD.name, RECORD.name + name);
    found.set(entry, found.has(entry) ? NO_RECORD : record);
    checkCount("entries", found.size, MAX_ENTRIES);
    record = record.subarray(RECORD.name + name + extra + comment);
  }
  return found;
}
