import type { LockedState } from "../../core/store.ts";
import { isEmpty, isEnvelope } from "../../format/recognise.ts";
import { archiveOf } from "../archive.ts";
import { changedMeanwhile } from "../lock-info.ts";
import type { HeldLock } from "../lock-requests.ts";
import { verifiedWrite } from "../verified-write.ts";
import { unless } from "./errors.ts";
import { ATTRIBUTES, type Facts, type Objects, type Upload } from "./objects.ts";

/** Each write is conditional on the generation that was last read. */
export function writable(objects: Objects, name: string, lock: HeldLock | undefined): LockedState {
  let seen: Facts | undefined;
  let isPlaintext = false;
  const notes = [...(lock?.notes ?? [])];

  async function read(): Promise<Uint8Array | undefined> {
    const stored = await objects.read(name, {});
    seen = stored?.facts;
    isPlaintext = stored !== undefined && !isEmpty(stored.bytes) && !isEnvelope(stored.bytes);
    return stored?.bytes;
  }

  async function replace(bytes: Uint8Array): Promise<void> {
    const [before, wasPlaintext] = [seen, isPlaintext];
    const metadata = Object.fromEntries(ATTRIBUTES.map((field) => [field, before?.[field]]));
    const upload = { over: before?.generation ?? "0", metadata, ...(await encryptionFor(objects, name, before)) };
    async function write(): Promise<void> {
      if (!(await objects.write(name, bytes, upload).catch(unless(412)))) throw changedMeanwhile();
    }
    await verifiedWrite(bytes, write, read).catch((error: unknown) => {
      // What the reading back saw is no ground for another write.
      [seen, isPlaintext] = [before, wasPlaintext];
      throw error;
    });
    // Without versioning, the old generation goes straight to soft delete, where no audit sees it.
    const kept = before && wasPlaintext && (await objects.softDeleted(before, {}).catch(() => undefined));
    if (kept) notes.push(`soft delete keeps the replaced plaintext until ${kept.hardDeleteTime}`);
  }

  return { read, replace, release: async () => lock?.release(), notes };
}

/**
 * The server-side encryption for a write: an archive copy's is its state's. A live state never gains or loses a
 * customer-supplied key, since its other readers could then not open it.
 */
async function encryptionFor(
  objects: Objects,
  name: string,
  own: Facts | undefined,
): Promise<Pick<Upload, "encryptionKey" | "kmsKeyName">> {
  const { customerKey, kmsKey } = objects.settings;
  const state = archiveOf(name);
  const model = own && !state ? own : ((await objects.generations(state ?? name, {}))[0] ?? own);
  const isLive = model && !model.timeDeleted;
  const encryptionKey = customerKey && !isLive ? await customerKey() : model && (await objects.keyOf(model));
  if (encryptionKey) return { encryptionKey };
  // The service reports the key's version, and takes only the key.
  return { kmsKeyName: kmsKey ?? model?.kmsKeyName?.replace(/\/cryptoKeyVersions\/[^/]+$/, "") };
}
