import { decodeText, foreignEncoding } from "../core/bytes.ts";
import { skipSpace } from "./json-scanner.ts";

/** How much of a file `glance` wants. A state that begins further into a log is not found. */
export const GLANCE_BYTES: number = 64 * 1024;

/** "text" may be or hold a state, an envelope or a dump. "closed" is an archive of a kind that we do not read. */
export type Wrapping = "gzip" | "zip" | "tar" | "closed" | "text";

const ARCHIVES: readonly (readonly [Wrapping, RegExp])[] = [
  ["gzip", /^1f8b08/],
  ["zip", /^504b0304/],
  // xz, bzip2, zstd, 7z, rar and a git bundle.
  ["closed", /^(fd377a585a00|425a683.314159265359|28b52ffd|377abcaf271c|526172211a07|2320763.206769742062)/],
];
const FIRST_BYTES = new Set([0x1f, 0x50, 0xfd, 0x42, 0x28, 0x37, 0x52, 0x23]);
const TAR_MARK = { at: 257, text: "ustar" };
/** The ends of terraform_version, format_version and encryption_version, and what a state has without the first. */
const NEEDLES = ['_version"', 'lineage"'].map((text) => Buffer.from(text));
/** These files may name no version for a long while: an envelope, and a dump with sorted keys. */
const OPENING = /^\{\s*"(meta|encrypted_data|applyable|checks|configuration)"\s*:/;

/** From its first bytes, in what way a file may hold a state or a plan. It runs on every file and blob, so it is quick. */
export function glance(bytes: Uint8Array): Wrapping | undefined {
  const raw = Buffer.from(bytes.buffer, bytes.byteOffset, Math.min(bytes.length, GLANCE_BYTES));
  if (raw[TAR_MARK.at] === 0x75 && raw.toString("latin1", TAR_MARK.at, TAR_MARK.at + 5) === TAR_MARK.text) return "tar";
  if (FIRST_BYTES.has(raw[0] ?? 0)) {
    const magic = raw.toString("hex", 0, 10);
    const [archive] = ARCHIVES.find(([, pattern]) => pattern.test(magic)) ?? [];
    if (archive) return archive;
  }
  const head = foreignEncoding(raw) ? Buffer.from(decodeText(raw)) : raw;
  const start = skipSpace(head, 0);
  const mayHoldOne =
    (raw.length === GLANCE_BYTES && head.length - start < 1024) ||
    (head[start] === 0x7b && OPENING.test(head.toString("latin1", start, start + 64))) ||
    NEEDLES.some((needle) => head.includes(needle));
  return mayHoldOne ? "text" : undefined;
}
