import { constants } from "node:zlib";
import { AccessDenied, refusal } from "../../core/errors.ts";
import type { Call } from "../../core/plugins.ts";
import type { History, Version } from "../../core/store.ts";
import { archiveOf, archivePrefix } from "../archive.ts";
import type { Client, Entry, Operation } from "./client.ts";
import { commit, type Lock } from "./lock.ts";
import { chunkFolder, chunkPrefix, parseChunkKey, stemOf } from "./names.ts";
import { hashOf, indexIn, readState, unpack } from "./reading.ts";

// Consul keeps no history. But OpenTofu leaves folders of chunks behind when a write or its clean-up fails, and when
// it deletes a workspace. Each folder that no index names counts as a version of its state.

const ID_PREFIX = "chunks-";

interface Leftover {
  readonly bytes: Uint8Array;
  readonly fragment: boolean;
  readonly revision: number;
}

/** `lockOn` gives the lock that this store holds on a state. */
export function leftovers(client: Client, lockOn: (name: string) => Lock | undefined): History {
  return {
    leftovers: true,

    async versions(name, call) {
      // The keys come first, so that the chunks of a write that ends meanwhile are not taken for leftovers.
      const { keys } = await client.keys(chunkPrefix(name), call);
      const hashes = new Set(keys.map(parseChunkKey).flatMap((key) => (key?.stem === stemOf(name) ? key.hash : [])));
      const entry = await client.get(name, call);
      const found: (Version & { revision: number })[] = [];
      for (const hash of hashes) {
        if (namesFolder(entry, name, hash) || namesFolder(await twinOf(client, name, call), name, hash)) continue;
        const { fragment, revision } = (await readLeftover(client, name, hash, call)) ?? {};
        if (revision) found.push({ id: ID_PREFIX + hash, time: undefined, current: false, fragment, revision });
      }
      const current = entry ? [{ id: String(entry.revision), time: undefined, current: true }] : [];
      return [...current, ...found.sort((a, b) => b.revision - a.revision)];
    },

    async readVersion(name, id, call) {
      const hash = hashIn(id);
      if (hash) return (await readLeftover(client, name, hash, call))?.bytes;
      const stored = await readState(client, name, call);
      return stored && String(stored.revision) === id ? stored.bytes : undefined;
    },

    async deleteVersion(name, id) {
      const [hash, lock] = [hashIn(id), lockOn(name)];
      if (!hash) throw inUse();
      if (!lock?.check && !archiveOf(name)) {
        throw refusal(
          "without the lock, these chunks may be those of a write that is under way, so they were not deleted",
          "make sure that no tofu is running, and pass --backend-config lock=true",
        );
      }
      await deleteChunks(client, name, hash, lock);
      return undefined;
    },

    async archives(name, call) {
      return (await client.keys(archivePrefix(name), call)).keys.filter((key) => archiveOf(key) === name);
    },
  };
}

/** Deletes a folder of chunks, unless the state's index names it, or changes before the deletion. */
export async function deleteChunks(client: Client, name: string, hash: string, lock: Lock | undefined): Promise<void> {
  const entry = await client.get(name, {});
  if (namesFolder(entry, name, hash) || (await isTwinsFolder(client, name, hash))) throw inUse();
  const unchanged: Operation = entry
    ? { Verb: "check-index", Key: name, Index: entry.revision }
    : { Verb: "check-not-exists", Key: name };
  await commit(client, lock, [unchanged, { Verb: "delete-tree", Key: chunkFolder(name, hash) }]);
}

/** The states `KEY` and `KEY/` share a folder of chunks when they have the same content. */
export async function isTwinsFolder(client: Client, name: string, hash: string): Promise<boolean> {
  return namesFolder(await twinOf(client, name, {}), name, hash);
}

async function readLeftover(client: Client, name: string, hash: string, call: Call): Promise<Leftover | undefined> {
  const chunks = (await client.entries(chunkFolder(name, hash), call))
    .map((entry) => ({ ...entry, position: parseChunkKey(entry.key)?.position ?? Number.MAX_SAFE_INTEGER }))
    .sort((a, b) => a.position - b.position);
  if (chunks.length === 0) return undefined;
  const packed = Buffer.concat(chunks.map(({ value }) => value));
  // gzip that is cut off unpacks as far as it goes. After a gap it would unpack to nonsense, so it stays as it is.
  const isUnbroken = chunks.every(({ position }, i) => position === i);
  const unpacked = isUnbroken ? await unpack(packed, { finishFlush: constants.Z_SYNC_FLUSH }) : undefined;
  const bytes = unpacked?.length ? unpacked : packed;
  return { bytes, fragment: hashOf(bytes) !== hash, revision: Math.max(...chunks.map(({ revision }) => revision)) };
}

function namesFolder(entry: Entry | undefined, name: string, hash: string): boolean {
  const chunks = (entry && indexIn(entry)?.chunks) ?? [];
  return chunks.some((key) => key.startsWith(chunkFolder(name, hash)));
}

/** The paths "app" and "app/" are two states, whose chunks lie side by side. A token may be limited to one. */
function twinOf(client: Client, name: string, call: Call): Promise<Entry | undefined> {
  return client
    .get(name === stemOf(name) ? `${name}/` : stemOf(name), call)
    .catch((error: unknown) => (error instanceof AccessDenied ? undefined : Promise.reject(error)));
}

function hashIn(id: string): string | undefined {
  return id.startsWith(ID_PREFIX) ? id.slice(ID_PREFIX.length) : undefined;
}

function inUse(): Error {
  return refusal("the current version is never deleted", "name an earlier version");
}
