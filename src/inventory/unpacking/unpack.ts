import { Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { ByteReader } from "../../core/byte-reader.ts";
import { fromUtf8 } from "../../core/bytes.ts";
import { TofucryptError } from "../../core/errors.ts";
import { ARCHIVE_LIMITS, checkCount, MAX_STORED_BYTES } from "../../core/limits.ts";
import type { Call } from "../../core/plugins.ts";
import { readStream } from "../../core/read-file.ts";
import { type Copy, copiesIn } from "../../format/copies.ts";
import { GLANCE_BYTES, glance } from "../../format/glance.ts";
import { sniff } from "../../format/sniff.ts";

// Finds the states and plans in a stream of bytes, through any archives. Nothing is written anywhere.

/** `names` leads to it, with one name for each zip or tar archive on the way. */
export type Unpacked = { readonly names: readonly string[] } & (
  | { readonly copy: Copy; readonly time: Date | undefined }
  /** Why this part was not examined. It follows the part's name in a sentence. */
  | { readonly gap: string }
);

export interface Packed {
  readonly stream: AsyncIterable<Uint8Array>;
  readonly size: number;
  /** Where it is a file, a zip archive of any size is read in place. */
  readonly path?: string | undefined;
}

interface Member extends Omit<Packed, "size" | "stream"> {
  /** Undefined for an encrypted member, or one with an unknown compression. */
  readonly stream: AsyncIterable<Uint8Array> | undefined;
  readonly name?: string;
  readonly time?: Date;
}

interface Place {
  readonly names: readonly string[];
  readonly depth: number;
  readonly time: Date | undefined;
}

/** Damage and limits are yielded as gaps. */
export async function* unpack({ size, ...whole }: Packed, { signal }: Call): AsyncGenerator<Unpacked> {
  const { depth: deepest, members: most, ratio, leastBytes, mostBytes } = ARCHIVE_LIMITS;
  const allowed = Math.min(mostBytes, Math.max(leastBytes, ratio * size));
  const spent = { bytes: 0, members: 0 };
  const excess = (): string | false =>
    (spent.members > most && `has more members than the limit of ${most}`) ||
    (spent.bytes > allowed && `unpacks to more than its limit of ${Math.round(allowed / 2 ** 20)} MiB`);
  function spend(what: keyof typeof spent, amount: number): void {
    signal?.throwIfAborted();
    spent[what] += amount;
    if (excess()) throw new RangeError("over the limit");
  }
  async function* counted(stream: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    for await (const chunk of stream) {
      spend("bytes", chunk.length);
      yield chunk;
    }
  }

  async function* search({ stream, path }: Member, { names, depth, time }: Place): AsyncGenerator<Unpacked> {
    if (!stream) return yield { names, gap: "is encrypted, or compressed in an unknown way, so it was not examined" };
    const reader = new ByteReader(counted(stream));
    try {
      const head = await reader.peek(GLANCE_BYTES);
      const wrapping = glance(head);
      if (!wrapping) return;
      if (wrapping === "closed") return yield { names, gap: "is an archive of a kind that tofucrypt does not read" };
      let bytes: Uint8Array | undefined;
      if (wrapping === "text" || (wrapping === "zip" && (!path || sniff(head)))) {
        bytes = await readStream(reader.rest(), wrapping === "text" ? MAX_STORED_BYTES : ARCHIVE_LIMITS.innerZipBytes);
        // A plan is a zip archive too.
        for (const copy of copiesIn(bytes)) {
          yield { names, copy, time };
          if (copy.form === "file") return;
        }
        if (wrapping === "text") return;
      }
      if (depth === deepest) return yield { names, gap: `lies in more than ${deepest} archives, so it was not opened` };
      const members =
        wrapping === "zip"
          ? zipMembers(bytes ?? (path as string), spent.members)
          : (wrapping === "tar" ? tarMembers : gzipMember)(reader);
      for await (const member of members) {
        spend("members", 1);
        const inner = member.name === undefined ? names : [...names, member.name];
        yield* search(member, { names: inner, depth: depth + 1, time: member.time ?? time });
      }
    } catch (error) {
      if (signal?.aborted || excess()) throw error;
      // A library's message may quote the file.
      const why = error instanceof TofucryptError ? error.message : "it is damaged or cut off";
      yield { names, gap: `was not examined in full: ${why}` };
    }
  }

  try {
    yield* search(whole, { names: [], depth: 0, time: undefined });
  } catch (error) {
    signal?.throwIfAborted();
    if (!excess()) throw error;
    yield { names: [], gap: `${excess()}, so the rest was not examined` };
  }
}

/** Feeds `reader` into a stream, which is destroyed with any error of its source. */
function feed<Sink extends NodeJS.WritableStream & { destroy(error?: Error): unknown }>(
  reader: ByteReader,
  sink: Sink,
): Sink {
  return Readable.from(reader.rest(), { highWaterMark: 1 })
    .on("error", (error) => sink.destroy(error))
    .pipe(sink);
}

async function* gzipMember(reader: ByteReader): AsyncGenerator<Member> {
  const stream = feed(reader, createGunzip({ chunkSize: GLANCE_BYTES }));
  try {
    yield { stream };
  } finally {
    stream.destroy();
  }
}

async function* tarMembers(reader: ByteReader): AsyncGenerator<Member> {
  const { extract } = (await import("tar-stream")).default;
  for await (const entry of feed(reader, extract())) {
    const { name, mtime: time } = entry.header;
    const member = new ByteReader(entry);
    yield { name, time, stream: member.rest() };
    for await (const _ of member.rest());
  }
}

/** `seen` members have been read before. A zip archive says how many it has, so one with too many is not begun. */
async function* zipMembers(source: string | Uint8Array, seen: number): AsyncGenerator<Member> {
  const yauzl = (await import("yauzl")).default;
  // With decodeStrings, one name such as ../x would end the whole archive.
  const options = { decodeStrings: false, autoClose: false };
  const zip = await (typeof source === "string"
    ? yauzl.openPromise(source, options)
    : yauzl.fromBufferPromise(Buffer.from(source.buffer, source.byteOffset, source.length), options));
  try {
    checkCount("members", seen + zip.entryCount, ARCHIVE_LIMITS.members);
    for await (const entry of zip.eachEntry()) {
      const stream = entry.canDecodeFileData() ? await zip.openReadStreamPromise(entry) : undefined;
      try {
        yield { name: fromUtf8(entry.fileNameRaw), time: entry.getLastModDate(), stream };
      } finally {
        stream?.destroy();
      }
    }
  } finally {
    zip.close();
  }
}
