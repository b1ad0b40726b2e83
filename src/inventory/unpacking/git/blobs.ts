import type { Readable, Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { ByteReader } from "../../../core/byte-reader.ts";
import { GLANCE_BYTES, glance } from "../../../format/glance.ts";
import { type Unpacked, unpack } from "../unpack.ts";
import { gitIn } from "./git.ts";
import { REFLOG, type Repository, type Tip, tipsOf } from "./repository.ts";

// One pass over a history: rev-list gives the commits, diff-tree the blobs that each adds, and cat-file their bytes.

/** Where a blob was added. Older commits come later, so this is final only when the whole search is. */
export class Sighting {
  commit = "";
  /** In seconds. */
  time = 0;
  /** Git's bytes, as Latin-1. */
  rawPath = "";
  /** One bit for each tip that reaches it. */
  reach = 0n;
  readonly blob: string;
  readonly #tips: readonly Tip[];

  constructor(blob: string, tips: readonly Tip[]) {
    this.blob = blob;
    this.#tips = tips;
  }

  get path(): string {
    return decodePath(this.rawPath);
  }

  /** The first refs that reach it, and how many more do. A tag on every release would otherwise fill each finding. */
  reachedBy(): { refs: string[]; moreRefs: number } {
    const bits = this.reach.toString(2);
    const names = new Set(this.#tips.filter((_, i) => bits[bits.length - 1 - i] === "1").map(({ name }) => name));
    // The reflog is always named, since it takes a command of its own to clear.
    const refs = [...names].filter((name, i) => i < MAX_NAMED_REFS || name === REFLOG);
    return { refs, moreRefs: names.size - refs.length };
  }
}

export type InHistory = { readonly sighting: Sighting } & (
  | Unpacked
  | { readonly absent: "missing" | "lfs" }
  | { readonly text: string }
);

/** By a blob's ID. Null once it has been read, and holds nothing. */
type Sightings = Map<string, Sighting | null>;

const COMMIT_FORMAT = "--format=%H %ct %P";
const RAW_DIFF = ["-r", "-c", "--root", "--raw", "-z", "--always", "--no-renames", "--no-ext-diff", "--no-textconv"];
const MAX_NAMED_REFS = 10;
const FEW_TEXTS = 4;
const LONGEST_HEADER = 100;
const LFS_POINTER = { start: Buffer.from("version https://git-lfs."), mostBytes: 1024 };

/**
 * Yields the states and plans in the blobs of every commit. Each blob is read once, and its start is searched for `texts`
 * too. Throws "io" at the end, if git could not read it all.
 */
export async function* searchHistory(
  repository: Repository,
  isWanted: (path: string) => boolean,
  isInShard: (blob: string) => boolean,
  texts: readonly string[] = [],
): AsyncGenerator<InHistory> {
  const tips = await tipsOf(repository);
  const startGit = await gitIn(repository);
  const commits = startGit(["rev-list", "--all", "--date-order", "--stdin"]);
  const changes = startGit(["diff-tree", "--stdin", ...RAW_DIFF, COMMIT_FORMAT], commits.child.stdout);
  // The pipe is diff-tree's now, and our end must not read from it.
  commits.child.stdout.destroy();
  const contents = startGit(["cat-file", "--batch", "--buffer"]);
  const all = [commits, changes, contents];
  const sightings: Sightings = new Map();
  commits.child.stdin?.end(
    tips.flatMap(({ name, commit }) => (/^refs\/(?!stash)/.test(name) ? [] : `${commit}\n`)).join(""),
  );
  const added = newBlobs(changes.child.stdout, tips, sightings, (blob, path) => isWanted(path) && isInShard(blob));
  // If the pipe fails, one of the programs has failed, and its error is reported below.
  const feeding = pipeline(added, contents.child.stdin as Writable).catch(() => {});
  try {
    yield* readBlobs(new ByteReader(contents.child.stdout), sightings, finderOf(texts), repository);
    // When a program fails, those that feed it fail too. So the last failure in the pipe is the cause.
    for (const { failure } of all.toReversed()) {
      const error = await failure;
      repository.signal?.throwIfAborted();
      if (error) throw error;
    }
  } finally {
    for (const { child } of all) {
      child.kill();
      child.stdout.destroy();
    }
    await Promise.all([feeding, ...all.map(({ failure }) => failure)]);
  }
}

/** Notes where each blob is added, and yields the IDs that are new, as lines. Children come before their parents. */
async function* newBlobs(
  diff: Readable,
  tips: readonly Tip[],
  sightings: Sightings,
  isWanted: (blob: string, path: string) => boolean,
): AsyncGenerator<string> {
  // The tips that reach each commit. A commit is dropped once it has been read.
  const reach = new Map<string, bigint>();
  const extend = (commit: string, bits: bigint): unknown => reach.set(commit, union(reach.get(commit), bits));
  for (const [i, { commit }] of tips.entries()) extend(commit, 1n << BigInt(i));
  let current = { commit: "", time: 0, bits: 0n };
  let change: string | undefined;
  let rest = "";

  for await (const chunk of diff.setEncoding("latin1")) {
    const fields = (rest + chunk).split("\0");
    rest = fields.pop() as string;
    let lines = "";
    for (const field of fields) {
      if (change !== undefined) {
        const blob = addedBlob(change);
        change = undefined;
        if (!blob || sightings.get(blob) === null || !isWanted(blob, decodePath(field))) continue;
        const sighting = sightings.get(blob) ?? new Sighting(blob, tips);
        if (!sighting.commit) lines += `${blob}\n`;
        sighting.commit = current.commit;
        sighting.time = current.time;
        sighting.rawPath = field;
        sighting.reach = union(sighting.reach, current.bits);
        sightings.set(sighting.blob, sighting);
      } else if (/^\n?:/.test(field)) change = field;
      else if (field !== "") {
        const [commit = "", time, ...parents] = field.trim().split(" ");
        current = { commit, time: Number(time), bits: reach.get(commit) ?? 0n };
        reach.delete(commit);
        for (const parent of parents) extend(parent, current.bits);
      }
    }
    if (lines) yield lines;
  }
}

/** Most commits have one child and most blobs one commit, and these then share one number. */
function union(known: bigint | undefined, bits: bigint): bigint {
  return known ? known | bits : bits;
}

/** A change is the modes, then the IDs, each for every parent and then for the commit, and last a status. */
function addedBlob(change: string): string | undefined {
  const words = change.split(" ");
  const isFile = words[(words.length - 1) / 2 - 1]?.startsWith("100");
  // A copy, since a part of a string keeps the whole of it in memory.
  return isFile ? Buffer.from(words.at(-2) as string, "latin1").toString("latin1") : undefined;
}

function decodePath(raw: string): string {
  return /[\x80-\xff]/.test(raw) ? Buffer.from(raw, "latin1").toString() : raw;
}

/** One pass over the bytes rules nearly every blob out, however many texts there are. */
function finderOf(texts: readonly string[]): (bytes: Buffer) => string[] {
  const escaped = (text: string): string => Buffer.from(text).toString("hex").replace(/../g, "\\x$&");
  const any = texts.length > FEW_TEXTS ? new RegExp(texts.map(escaped).join("|")) : undefined;
  return (bytes) => (any?.test(bytes.toString("latin1")) === false ? [] : texts.filter((text) => bytes.includes(text)));
}

async function* readBlobs(
  reader: ByteReader,
  sightings: Sightings,
  textsIn: (bytes: Buffer) => string[],
  call: Repository,
): AsyncGenerator<InHistory> {
  for (let start = await reader.peek(LONGEST_HEADER); start.includes(0x0a); start = await reader.peek(LONGEST_HEADER)) {
    const header = await reader.next(start.indexOf(0x0a) + 1);
    const [blob = "", type, digits] = header.toString("latin1", 0, header.length - 1).split(" ");
    const sighting = sightings.get(blob) as Sighting;
    if (digits === undefined) {
      yield { sighting, absent: "missing" };
      continue;
    }
    const size = Number(digits);
    const head = await reader.peek(Math.min(size, GLANCE_BYTES));
    const part = reader.part(size);
    let holdsAny = size < LFS_POINTER.mostBytes && head.indexOf(LFS_POINTER.start) === 0;
    if (holdsAny) yield { sighting, absent: "lfs" };
    for (const text of textsIn(head)) {
      holdsAny = true;
      yield { sighting, text };
    }
    if (type === "blob" && glance(head)) {
      for await (const found of unpack({ stream: part.chunks(), size }, call)) {
        holdsAny = true;
        yield { sighting, ...found };
      }
    }
    await part.skip();
    await reader.next(1);
    if (!holdsAny) sightings.set(blob, null);
  }
}
