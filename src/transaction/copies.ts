import { randomBytes } from "node:crypto";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { sameBytes } from "../core/bytes.ts";
import { hasCode } from "../core/errors.ts";
import type { Call } from "../core/plugins.ts";
import { RunLocks } from "../core/run-locks.ts";
import { ioError, systemCode } from "../core/system-error.ts";
import { writeDurably } from "../core/write-file.ts";
import { isCurrent } from "../engine/engine.ts";
import type { Identity } from "../format/members.ts";
import { isEmpty, type Plaintext, recognise } from "../format/recognise.ts";
import { decrypt } from "../inventory/read.ts";
import { archiveRef, type Slot, type StateRef } from "../inventory/reference.ts";
import { historyOf, isSuperseded } from "../inventory/versions.ts";
import { archiveName, REPLACED } from "../stores/archive.ts";
import type { WriteCall } from "./call.ts";
import { acquire, releasing } from "./lock.ts";
import { readRepaired } from "./repair.ts";

// The encrypted copies that a write leaves, so that nothing is lost.

export interface Copy {
  readonly envelope: Uint8Array;
  /** What is in it, where that is known. */
  readonly original?: Plaintext | undefined;
}

/** Where a copy went, and what the store had to say of it, worded as notes on the state. */
export interface Kept {
  readonly label: string;
  readonly notes: readonly string[];
}

/** Stores an archive copy and reads it back. It never replaces a copy that holds anything else. */
export async function archive(state: StateRef, version: string, copy: Copy, call: WriteCall): Promise<Kept> {
  // IDs recur: a backup's name, and S3's "null".
  for (let id = version; ; id = `${version}-${randomBytes(4).toString("hex")}`) {
    const ref = archiveRef(state, archiveName((state.slot as Slot).name, id));
    const locked = await acquire(ref, call, true);
    const isKept = await releasing(locked, async () => {
      const existing = await readRepaired(locked, ref.claim, call);
      if (existing && !isEmpty(existing)) return holdsTheSame(ref, existing, copy.original, call);
      await locked.replace(copy.envelope);
      return true;
    });
    if (isKept) return { label: ref.label, notes: (locked.notes ?? []).map((note) => `its archive copy: ${note}`) };
  }
}

async function holdsTheSame(
  { claim }: StateRef,
  existing: Uint8Array,
  wanted: Plaintext | undefined,
  { signal }: Call,
): Promise<boolean> {
  try {
    const file = recognise(existing);
    if (file.kind !== "envelope" || !wanted) return false;
    const opened = await decrypt(claim, file, { signal, copies: "any" });
    const { bytes, origin } = opened.plaintext;
    const hasSameOrigin = origin?.was === wanted.origin?.was && origin?.written === wanted.origin?.written;
    return isCurrent(opened) && hasSameOrigin && sameBytes(bytes, wanted.bytes);
  } catch {
    signal?.throwIfAborted();
    return false;
  }
}

/** Keeps a state that is about to be replaced: beside it if the store can, and else in its root module. */
export async function keepReplaced(state: StateRef, copy: Copy): Promise<Kept> {
  const id = REPLACED + timestamp();
  try {
    // An interrupt must not stop this copy. A copy's lock cannot outlive the process, so the run need not record it.
    if (state.slot?.store.history) return await archive(state, id, copy, { locks: new RunLocks() });
  } catch (error) {
    // A role may be limited to the state's own key.
    if (!hasCode(error, "service")) throw error;
  }
  const { folder, site } = state.claim.deployment;
  return { label: site.files.label(await keepLocally(folder.path, state, id, copy)), notes: [] };
}

/** Keeps a change that may not get stored, wherever it can, and gives the file's path. */
export function keepRescue(state: StateRef, copy: Copy): Promise<string> {
  const write = (folder: string): Promise<string> => keepLocally(folder, state, `rescue-${timestamp()}`, copy);
  return write(state.claim.deployment.folder.path)
    .catch(() => write(homedir()))
    .catch(() => write(tmpdir()));
}

async function keepLocally(folder: string, { claim }: StateRef, id: string, { envelope }: Copy): Promise<string> {
  const stem = join(folder, `tofucrypt-${id}-${(claim.workspace ?? "copy").replace(/[^\w-]/g, "_")}`);
  for (let attempt = 1; ; attempt++) {
    const path = `${stem}${attempt > 1 ? `-${attempt}` : ""}.tfstate`;
    try {
      await writeDurably(path, [envelope], { exclusive: true });
      return path;
    } catch (error) {
      if (systemCode(error) !== "EEXIST") throw ioError(`keep a copy in ${folder}`, error);
    }
  }
}

/** Deletes the earlier versions of an archive copy that was re-keyed. They hold the same state under the old key. */
export async function dropSuperseded(copy: StateRef, content: Identity): Promise<string[]> {
  const { history, name } = historyOf(copy);
  const keepers = new Set<string | undefined>();
  try {
    for (const version of await history.versions(name, {})) {
      if (!version.current && (await isSuperseded(copy, version, content, {})))
        keepers.add(await history.deleteVersion(name, version.id, {}));
    }
  } catch (error) {
    const cause = hasCode(error, "service", "io", "refused") ? ` (${error.message})` : "";
    return [`its version under the old key could not be deleted${cause}; scrub tries again`];
  }
  return [...keepers].flatMap((keeper) => (keeper ? [`its version under the old key is still kept by ${keeper}`] : []));
}

/** The time as it stands in the names of copies, such as 20260131T120000Z. */
export function timestamp(): string {
  return new Date().toISOString().replace(/[-:]|\.\d+/g, "");
}
