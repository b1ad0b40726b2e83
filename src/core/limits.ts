import { TofucryptError } from "./errors.ts";

const MIB = 2 ** 20;
const HINT = "check that this is the file you meant; the limits are listed in docs/compatibility.md";

export const MAX_PLAINTEXT_BYTES: number = 1024 * MIB;
/** The largest plaintext in base64, with room for the metadata. */
export const MAX_STORED_BYTES: number = 1400 * MIB;
/** An archive copy holds its original in base64, and must fit the limit on a stored file. */
export const MAX_COPIED_BYTES: number = 768 * MIB;
export const MAX_CONFIG_BYTES: number = 64 * MIB;
export const MAX_JSON_DEPTH = 10_000;
/** A name, a lineage, or an envelope's metadata. */
export const MAX_FIELD_BYTES: number = MIB;
/** Of an archive, and of what a summary reads. Each costs far more memory than the bytes that it takes in a file. */
export const MAX_ENTRIES = 1_000_000;
/** A name is repeated for each instance, so a small file can ask for any amount of output. */
export const MAX_SUMMARY_BYTES: number = 64 * MIB;
/** A state whose values are read for a review, and the JSON that is made of them. */
export const MAX_REVIEWED_BYTES: number = 256 * MIB;
/** Of one file under review. */
export const MAX_VALUES = 10_000_000;
export const MAX_VALUE_DEPTH = 500;
/** For all entries of one file together, with each block of a key counted. */
export const MAX_STORED_ITERATIONS = 10_000_000;
/** For the search of one file. It may unpack to `ratio` times its size, kept between `leastBytes` and `mostBytes`. */
export const ARCHIVE_LIMITS: Readonly<
  Record<"depth" | "members" | "ratio" | "leastBytes" | "mostBytes" | "innerZipBytes", number>
> = {
  depth: 6,
  members: 100_000,
  ratio: 200,
  leastBytes: 256 * MIB,
  mostBytes: 8192 * MIB,
  innerZipBytes: 256 * MIB,
};
export const MAX_GROUP_MEMBERS = 32;
export const MAX_GROUP_METADATA_BYTES: number = 256 * 1024;
export const MAX_KEY_BYTES = 1024;
export const PROGRAM_TIMEOUT_MS = 60_000;
export const SERVICE_TIMEOUT_MS = 30_000;

export function checkSize(what: string, size: number, limit: number): void {
  if (size <= limit) return;
  throw new TofucryptError("limit", `${what} is larger than the limit of ${Math.round(limit / MIB)} MiB`, {
    hint: HINT,
  });
}

export function checkCount(what: string, count: number, limit: number): void {
  if (count <= limit) return;
  throw new TofucryptError("limit", `it has more ${what} than the limit of ${limit}`, { hint: HINT });
}

export function checkIterations(iterations: number, limit: number): void {
  if (iterations <= limit) return;
  throw new TofucryptError("limit", `the file asks for ${iterations} iterations in all; the limit is ${limit}`, {
    hint: "if you trust the file, raise the limit with --max-iterations",
  });
}

/** For the `catch` of an unpacking with `maxOutputLength: MAX_STORED_BYTES`. Throws if that limit ended it. */
export function checkUnpacked(error: unknown): void {
  if ((error as { code?: unknown } | null)?.code === "ERR_BUFFER_TOO_LARGE")
    checkSize("unpacked, it", Number.POSITIVE_INFINITY, MAX_STORED_BYTES);
}
