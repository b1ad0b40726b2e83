import { createHash } from "node:crypto";
import { promisify } from "node:util";
import { gunzip, type ZlibOptions } from "node:zlib";
import { TofucryptError } from "../../core/errors.ts";
import { decodeJson, isRecord } from "../../core/json.ts";
import { checkSize, checkUnpacked, MAX_STORED_BYTES } from "../../core/limits.ts";
import type { Call } from "../../core/plugins.ts";
import type { Client, Entry } from "./client.ts";
import { isReachable } from "./names.ts";

// A state's key holds the state, perhaps in gzip, or else an index of the chunks that it was cut into.

export interface Index {
  /** The MD5 of the state, before any gzip. */
  readonly hash: string;
  readonly chunks: readonly string[];
}

export interface Stored {
  readonly bytes: Uint8Array;
  readonly revision: number;
  readonly index: Index | undefined;
}

export async function readState(client: Client, name: string, call: Call): Promise<Stored | undefined> {
  let entry = await client.get(name, call);
  while (entry) {
    const index = indexIn(entry);
    const bytes = index ? await join(client, index, call) : ((await unpack(entry.value)) ?? BAD_GZIP);
    if (typeof bytes !== "string") return { bytes, revision: entry.revision, index };
    // A writer may have replaced the chunks since we read their index.
    const { revision } = entry;
    entry = await client.get(name, call);
    if (entry?.revision === revision) throw damaged(name, bytes);
  }
  return undefined;
}

export function indexIn({ key, value }: Entry): Index | undefined {
  const json = decodeJson(value);
  if (!isRecord(json) || !("current-hash" in json)) return undefined;
  const { "current-hash": hash, chunks } = json;
  const isKey = (chunk: unknown): boolean => typeof chunk === "string" && isReachable(chunk);
  if (typeof hash === "string" && /^[0-9a-f]{32}$/.test(hash) && Array.isArray(chunks) && chunks.every(isKey))
    return { hash, chunks };
  throw damaged(key, "its index of chunks is damaged");
}

const BAD_GZIP = "its gzip data is damaged or too large";

/** The state, or else what is wrong with it. */
async function join(client: Client, { hash, chunks }: Index, call: Call): Promise<Uint8Array | string> {
  const parts: Uint8Array[] = [];
  let size = 0;
  for (const key of chunks) {
    const chunk = await client.get(key, call);
    if (!chunk) return `its chunk ${parts.length + 1} of ${chunks.length} is missing`;
    size += chunk.value.length;
    checkSize("the state", size, MAX_STORED_BYTES);
    parts.push(chunk.value);
  }
  const bytes = await unpack(Buffer.concat(parts));
  if (!bytes) return BAD_GZIP;
  return hashOf(bytes) === hash ? bytes : "its chunks do not match the hash in their index";
}

/** As in OpenTofu, the first byte tells gzip, whatever the settings say. Undefined if it does not unpack. */
export async function unpack(packed: Uint8Array, options: ZlibOptions = {}): Promise<Uint8Array | undefined> {
  if (packed[0] !== 0x1f) return packed;
  return promisify(gunzip)(packed, { ...options, maxOutputLength: MAX_STORED_BYTES }).catch(
    (error) => void checkUnpacked(error),
  );
}

export function hashOf(bytes: Uint8Array): string {
  return createHash("md5").update(bytes).digest("hex");
}

function damaged(key: string, problem: string): TofucryptError {
  return new TofucryptError("malformed", problem, {
    hint: `OpenTofu cannot read it either. Restore it from a Consul snapshot, or delete the key ${JSON.stringify(key)} and store a backup with \`tofucrypt push\``,
  });
}
