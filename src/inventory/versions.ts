import { fromUtf8 } from "../core/bytes.ts";
import { about, refusal, TofucryptError } from "../core/errors.ts";
import type { Call } from "../core/plugins.ts";
import type { History, Version } from "../core/store.ts";
import { type Identity, identityOf, membersOf } from "../format/members.ts";
import { isEnvelope } from "../format/recognise.ts";
import { archiveName, REPLACED } from "../stores/archive.ts";
import { onlyAPart } from "./fragments.ts";
import { archiveRef, type Slot, type StateRef } from "./reference.ts";

// Earlier versions of a state, and the archive copies that stand in for them.

const ARCHIVE = "archive/";
const HEAD_BYTES = 256;
/** As OpenTofu and we write one. No plaintext state begins like this. */
const ENVELOPE_HEAD = /^\{("serial":\d+,)?("lineage":"[^"]*",)?"meta":(\{|null)/;

export interface StoredVersion extends Version {
  readonly archived: boolean;
  readonly ref: StateRef;
}

export function historyOf({ slot, label }: StateRef): { history: History; name: string } {
  if (slot?.store.history) return { history: slot.store.history, name: slot.name };
  throw about(
    label,
    refusal(
      "this backend keeps no history that tofucrypt can read",
      "look in the server's own backups. `tofucrypt push` keeps each state that it replaces in a local file",
    ),
  );
}

/** The earlier versions of a local state are files, which a walk finds by itself. */
export function hasRemoteHistory({ slot }: StateRef): boolean {
  return slot?.store.history !== undefined && !slot.store.onDisk;
}

export function mayHaveLeftovers({ slot }: StateRef): boolean {
  return slot?.store.history?.leftovers === true;
}

/** Newest first, the current one included. */
export function versionsOf(state: StateRef, call: Call): Promise<Version[]> {
  const { history, name } = historyOf(state);
  return history.versions(name, call);
}

/** Whether an earlier version is an envelope, from its first bytes alone. */
export async function beginsAsEnvelope({ versionOf, version }: StateRef, call: Call): Promise<boolean> {
  const { history, name } = historyOf(versionOf as StateRef);
  const head = await history.readVersion(name, version as string, call, HEAD_BYTES);
  return head !== undefined && ENVELOPE_HEAD.test(fromUtf8(head.subarray(0, HEAD_BYTES)));
}

export function versionRef(state: StateRef, { id, time, fragment }: Version): StateRef {
  const { history, name } = historyOf(state);
  const label = `${state.label}@${id}`;
  const read: StateRef["read"] = (call) => history.readVersion(name, id, call);
  return {
    label,
    claim: { ...state.claim, live: false },
    ...(fragment ? { read: () => Promise.reject(onlyAPart()), readFragment: read } : { read }),
    group: label,
    size: state.size,
    version: id,
    versionOf: state,
    time,
  };
}

/**
 * Whether an earlier version of an archive copy may go, now that the copy opens to `current`. Anyone can put an
 * envelope of another serial in the copy's place, and the earlier version is then all that is left of its state.
 */
export async function isSuperseded(copy: StateRef, version: Version, current: Identity, call: Call): Promise<boolean> {
  const bytes = version.fragment ? undefined : await versionRef(copy, version).read(call);
  if (!bytes || !isEnvelope(bytes)) return true;
  const { serial, lineage } = identityOf(membersOf(bytes));
  return serial === current.serial && lineage === current.lineage;
}

/** A state's versions, then its archive copies. */
export async function everyVersion(state: StateRef, call: Call): Promise<StoredVersion[]> {
  const { history, name } = historyOf(state);
  const all = (await history.versions(name, call)).map((version) => ({
    ...version,
    archived: false,
    ref: versionRef(state, version),
  }));
  for (const copy of await history.archives(name, call)) {
    const [latest] = await history.versions(copy, call);
    const id = ARCHIVE + copy.replace(/^.*[/\\]/s, "");
    all.push({ id, time: latest?.time, current: false, archived: true, ref: archiveRef(state, copy) });
  }
  if (all.length > 0) return all;
  throw about(
    state.label,
    new TofucryptError("io", "no such state, and no earlier version", {
      hint: "check the location and the workspace",
    }),
  );
}

/** The version with this ID. One that was scrubbed is still found, as its archive copy. */
export async function findVersion(state: StateRef, id: string, call: Call): Promise<StateRef> {
  const all = await everyVersion(state, call);
  const { store, name } = state.slot as Slot;
  const found =
    all.find((version) => version.id === id) ?? all.find(({ ref }) => ref.label === store.label(archiveName(name, id)));
  if (found) return found.ref;
  throw about(
    state.label,
    new TofucryptError("io", `it has no version ${id}`, { hint: "`tofucrypt history` lists them" }),
  );
}

/** The newest version before `ref`, which is a state or one of its versions. */
export async function previousVersion(ref: StateRef, call: Call): Promise<StateRef> {
  const all = await everyVersion(ref.versionOf ?? ref, call);
  const at = all.findIndex(({ id, current }) => (ref.version === undefined ? current : id === ref.version));
  const [own, next] = at < 0 ? [] : [all[at], all[at + 1]];
  let previous = next?.archived ? undefined : next;
  // A local state has no backup of what `push` replaced. The store knows only when other copies were made.
  for (const copy of own ? all.filter(({ id }) => id.startsWith(ARCHIVE + REPLACED)) : [])
    if (Number(copy.time) <= Number(own?.time) && Number(copy.time) >= Number(previous?.time ?? 0)) previous = copy;
  if (previous) return previous.ref;
  throw about(
    ref.label,
    new TofucryptError("io", "it has no earlier version to compare with", {
      hint: "`tofucrypt history` lists its versions; to compare two states, name both",
    }),
  );
}
