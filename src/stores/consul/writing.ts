import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { sameBytes } from "../../core/bytes.ts";
import { encodeJson } from "../../core/json.ts";
import type { LockedState } from "../../core/store.ts";
import { verifiedWrite } from "../verified-write.ts";
import type { Client, Operation } from "./client.ts";
import { TooLarge } from "./errors.ts";
import { deleteChunks, isTwinsFolder } from "./leftovers.ts";
import { commit, type Lock } from "./lock.ts";
import { chunkFolder } from "./names.ts";
import { hashOf, readState, type Stored } from "./reading.ts";

const CHUNK_BYTES = 512 * 1024;
/** In base64 and with its other steps, this still fits a transaction, which has the same limit as a chunk. */
const SINGLE_BYTES = 380_000;

interface Target {
  readonly client: Client;
  readonly name: string;
  readonly lock: Lock;
  readonly compress: boolean;
}

export function writable(target: Target): LockedState {
  const { client, name, lock } = target;
  const notes = [...lock.notes];
  let seen: Stored | undefined;
  return {
    notes,
    release: lock.release,
    async read() {
      seen = await readState(client, name, {});
      return seen?.bytes;
    },
    async replace(bytes) {
      const old = seen;
      let stored: Stored | undefined;
      await verifiedWrite(
        bytes,
        // The same content has the same folder, so writing it would overwrite the chunks in use.
        async () => (old && sameBytes(old.bytes, bytes) ? undefined : write(target, bytes, old)),
        async () => {
          stored = await readState(client, name, {});
          return stored?.bytes;
        },
      );
      seen = stored;
      const foreign = old?.index?.chunks.find((key) => !key.startsWith(chunkFolder(name, old.index?.hash ?? "")));
      if (foreign) notes.push(`its old chunks, such as ${foreign}, lie below another key, so they were not deleted`);
    },
  };
}

/** One transaction switches to the new state and deletes the old chunks, so that no crash comes between the two. */
async function write(target: Target, bytes: Uint8Array, old: Stored | undefined): Promise<void> {
  const { client, name, lock, compress } = target;
  const unused = old?.index && !(await isTwinsFolder(client, name, old.index.hash)) ? old.index.hash : undefined;
  const switchTo = (Value: Uint8Array): Operation[] => [
    { Verb: "cas", Key: name, Index: old?.revision ?? 0, Value },
    ...(unused ? [{ Verb: "delete-tree", Key: chunkFolder(name, unused) } as const] : []),
  ];
  const packed = compress ? await promisify(gzip)(bytes) : bytes;
  try {
    if (packed.length <= SINGLE_BYTES) return await commit(client, lock, switchTo(packed));
  } catch (error) {
    if (!(error instanceof TooLarge)) throw error;
  }

  const hash = hashOf(bytes);
  const folder = chunkFolder(name, hash);
  const chunks = Array.from({ length: Math.ceil(packed.length / CHUNK_BYTES) }, (_, i) => folder + i);
  const isOurs = (await client.keys(folder, {})).keys.length === 0;
  try {
    for (const [i, key] of chunks.entries())
      await client.put(key, packed.subarray(i * CHUNK_BYTES, (i + 1) * CHUNK_BYTES));
    // A folder is deleted whole, so if its first chunk is there, nobody has taken it for a leftover meanwhile.
    const stillThere = { Verb: "get", Key: `${folder}0` } as const;
    await commit(client, lock, [stillThere, ...switchTo(encodeJson({ chunks, "current-hash": hash }))]);
  } catch (error) {
    // This spares them if the switch did happen. If it fails too, `audit` finds them.
    if (isOurs) await deleteChunks(client, name, hash, undefined).catch(() => {});
    throw error;
  }
}
