import { type FileHandle, realpath, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { sameBytes } from "../../core/bytes.ts";
import { hasCode, refusal, TofucryptError } from "../../core/errors.ts";
import { checkSize, MAX_STORED_BYTES } from "../../core/limits.ts";
import { readIfPresent, readRange } from "../../core/read-file.ts";
import { ioError } from "../../core/system-error.ts";
import { syncFolder, writeAt, writeDurably } from "../../core/write-file.ts";
import { endsCleanly, isZip } from "../../format/plan-archive.ts";
import { isEnvelope, type Recognised, recognise } from "../../format/recognise.ts";
import { changedMeanwhile } from "../lock-info.ts";
import { compare, decodeJournal, encodeJournal, type Journal, makeJournal, type Side } from "./journal.ts";
import { isStillAt } from "./lock.ts";
import { journalPath, stagingPath } from "./names.ts";

// A file is rewritten through the descriptor that holds its lock. Renaming a new file over it would be simpler, but a
// waiting `tofu apply` has the old one open, and its update would go to a file that no longer has a name.

const CHUNK_BYTES = 2 ** 20;
/** Enough of an envelope's end to hold its tag, which no other encryption shares. */
const TAIL_BYTES = 64;

/** A file that is open for writing under its lock. `path` has no links in it. */
export interface OpenFile {
  readonly handle: FileHandle;
  readonly path: string;
}

export async function readAll({ handle }: OpenFile): Promise<Uint8Array> {
  const { size } = await handle.stat();
  checkSize("the file", size, MAX_STORED_BYTES);
  return readRange(handle, 0, size);
}

/** Replaces `before` with `after`. Whenever this dies, the file is one of the two, or its journal has one. */
export async function overwrite(file: OpenFile, before: Uint8Array, after: Uint8Array): Promise<void> {
  const { handle, path } = file;
  const encrypted = isEnvelope(after);
  if (before.length === 0 && !encrypted) return fill(file, after);
  const journal = makeJournal({ bytes: before, encrypted: isEnvelope(before) }, { bytes: after, encrypted });
  if (envelopesIn(journal).length === 0) {
    throw refusal("plaintext is never rewritten as plaintext", "encrypt it instead");
  }
  const mode = (await handle.stat()).mode & 0o7777;
  try {
    await writeDurably(journalPath(path), encodeJournal(journal), { staging: stagingPath(journalPath(path)) });
    if (!(await isStillAt(handle, path)) || !(await holds(handle, before))) throw changedMeanwhile();
    if (!encrypted) await handle.chmod(0o600);
  } catch (error) {
    await discardJournal(file).catch(() => {});
    throw ioError("prepare its rewrite", error);
  }

  try {
    await writeInPlace(handle, after);
  } catch (error) {
    await undo(file, before, mode).catch(() => {
      throw new TofucryptError("io", "its rewrite failed midway and could not be undone", {
        details: [String((ioError("write it", error) as Error).message)],
        hint: "nothing is lost. Fix the disk and run the command again, which repairs the file from its journal",
      });
    });
    throw ioError("write it", error);
  }
  // The journal stays in this case, as the only whole copy that we know of.
  if (!(await holds(handle, after))) throw changedMeanwhile();
  await discardJournal(file);
}

/** Plaintext for an empty file. A journal would have no envelope to keep, and the file has nothing to lose. */
async function fill({ handle, path }: OpenFile, bytes: Uint8Array): Promise<void> {
  if (!(await isStillAt(handle, path)) || (await handle.stat()).size > 0) throw changedMeanwhile();
  try {
    await handle.chmod(0o600);
    await writeInPlace(handle, bytes);
  } catch (error) {
    await handle.truncate(0);
    throw error;
  }
}

/** What is left to do about the journal of a run that died. */
export type Repair =
  /** The file was whole, and the journal is gone. */
  | { readonly kind: "finished" }
  /** The file and the journal are as they were. `copies` is empty unless the file is torn. */
  | { readonly kind: "pending"; readonly copies: readonly Uint8Array[] };

/** Does what needs no key. Undefined where there is no journal. */
export async function repair(file: OpenFile): Promise<Repair | undefined> {
  await rm(stagingPath(journalPath(file.path)), { force: true });
  const journal = await readJournal(file.path);
  if (!journal) return undefined;
  const content = await readAll(file);
  const finding = compare(content, journal);
  if (finding === "padded") await file.handle.truncate(journal.after.length);
  else if (finding !== "before" && finding !== "after")
    return { kind: "pending", copies: isTorn(content, journal) ? copiesFor(content, journal) : [] };
  await file.handle.sync();
  await discardJournal(file);
  return { kind: "finished" };
}

/** Puts one of the journal's copies in place of a torn file. The journal goes only once that has been read back. */
export async function restore(file: OpenFile, copy: Uint8Array): Promise<void> {
  await writeInPlace(file.handle, copy);
  if (!(await holds(file.handle, copy))) throw changedMeanwhile();
  await discardJournal(file);
}

/** Throws if `content`, which was read from `path` without its lock, is halfway between two versions. */
export async function checkWhole(path: string, content: Uint8Array): Promise<void> {
  // A journal that cannot be read shows nothing. Whoever takes the lock says what is wrong with it.
  const journal = await realpath(path)
    .then(readJournal)
    .catch(() => undefined);
  if (journal && isTorn(content, journal)) throw midRewrite();
}

export function midRewrite(): TofucryptError {
  return new TofucryptError("malformed", "it does not open, and a rewrite of it was interrupted or is under way", {
    hint: "run the interrupted command again, or `tofucrypt migrate`. Either one repairs the file from its journal",
  });
}

async function readJournal(path: string): Promise<Journal | undefined> {
  const bytes = await readIfPresent(journalPath(path), "its journal", 2 * MAX_STORED_BYTES);
  return bytes && decodeJournal(bytes);
}

export async function discardJournal({ path }: OpenFile): Promise<void> {
  await rm(journalPath(path), { force: true });
  await syncFolder(dirname(path));
}

/** Never truncates first: OpenTofu takes an empty file for no state, and would create everything again. */
async function writeInPlace(handle: FileHandle, bytes: Uint8Array): Promise<void> {
  const { size } = await handle.stat();
  await writeAt(handle, bytes, 0);
  const spaces = new Uint8Array(Math.min(CHUNK_BYTES, Math.max(size - bytes.length, 0))).fill(0x20);
  for (let at = bytes.length; at < size; at += spaces.length) await writeAt(handle, spaces.subarray(0, size - at), at);
  await handle.sync();
  if (size <= bytes.length) return;
  await handle.truncate(bytes.length);
  await handle.sync();
}

/** The old bytes need no new space, so this works on a full disk. */
async function undo(file: OpenFile, before: Uint8Array, mode: number): Promise<void> {
  const { handle } = file;
  await handle.truncate(before.length);
  if (!(await holds(handle, before))) await writeAt(handle, before, 0);
  await handle.sync();
  if (((await handle.stat()).mode & 0o7777) !== mode) await handle.chmod(mode);
  await discardJournal(file);
}

async function holds(handle: FileHandle, bytes: Uint8Array): Promise<boolean> {
  if ((await handle.stat()).size !== bytes.length) return false;
  const chunk = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, bytes.length));
  for (let at = 0; at < bytes.length; ) {
    const { bytesRead } = await handle.read(chunk, 0, chunk.length, at);
    if (bytesRead === 0 || !chunk.subarray(0, bytesRead).equals(bytes.subarray(at, at + bytesRead))) return false;
    at += bytesRead;
  }
  return true;
}

function envelopesIn({ before, after }: Journal): Uint8Array[] {
  return [after, before].flatMap((side) => ("copy" in side ? [side.copy] : []));
}

/** The new envelope, and then the old one. Where the new copy may be damaged, the file itself may be the whole one. */
function copiesFor(content: Uint8Array, { before, after }: Journal): Uint8Array[] {
  const copyIn = (side: Side): Uint8Array[] => ("copy" in side && side.isSound !== false ? [side.copy] : []);
  return [...copyIn(after), ...("copy" in after && !after.isSound ? [content] : []), ...copyIn(before)];
}

function isTorn(content: Uint8Array, journal: Journal): boolean {
  const finding = compare(content, journal);
  return finding === "torn" || (finding === "perhaps-torn" && !standsAlone(content, journal));
}

/** A well-formed file may be one that OpenTofu wrote since, unless it still has the tag of one of the journal's envelopes. */
function standsAlone(content: Uint8Array, journal: Journal): boolean {
  if (isZip(content) && !endsCleanly(content)) return false;
  const tail = content.subarray(-TAIL_BYTES);
  return (
    attemptRecognise(content) !== undefined &&
    !envelopesIn(journal).some((copy) => sameBytes(tail, copy.subarray(-TAIL_BYTES)))
  );
}

function attemptRecognise(bytes: Uint8Array): Recognised | undefined {
  try {
    return recognise(bytes);
  } catch (error) {
    if (hasCode(error, "malformed", "limit")) return undefined;
    throw error;
  }
}
