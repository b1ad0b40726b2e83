import { sameBytes } from "../core/bytes.ts";
import { TofucryptError } from "../core/errors.ts";
import { SerialTaken } from "../core/store.ts";
import type { Sealer } from "../engine/sealer.ts";
import type { Origin } from "../format/archive-copy.ts";
import { asOriginal, isEmpty, isEnvelope, type Plaintext, recognise } from "../format/recognise.ts";
import { withSerial } from "../format/serial.ts";
import { wrapFragment } from "../inventory/fragments.ts";
import { storedAs, storedBytes } from "../inventory/read.ts";
import { isArchive, type StateRef } from "../inventory/reference.ts";
import { historyOf, versionRef } from "../inventory/versions.ts";
import { recall } from "../preflight/contents.ts";
import type { Action, Operation } from "../preflight/worklist.ts";
import { changedMeanwhile } from "../stores/lock-info.ts";
import type { WriteCall } from "./call.ts";
import { archive, dropSuperseded, keepReplaced } from "./copies.ts";
import type { Hold } from "./hold.ts";

// What each operation does to a locked state. The preflight has made the keys, so nothing here asks a key service.

export interface Effect<Outcome> {
  readonly action: Action<Outcome>;
  /** The serial that was stored, where a server may have needed a higher one than the action's. */
  readonly serial?: bigint | undefined;
  /** Where the replaced state, the version or the backup is kept, encrypted. */
  readonly copy?: string | undefined;
  /** The retention feature, such as soft delete, that still holds a deleted version. */
  readonly survives?: string | undefined;
  /** Why this version failed. */
  readonly error?: unknown;
}

type Done = Omit<Effect<unknown>, "action">;
type Of<Op extends Operation["op"]> = Operation & { readonly op: Op };

export async function perform<Outcome>(
  hold: Hold<Outcome>,
  action: Action<Outcome>,
  call: WriteCall,
): Promise<Effect<Outcome>> {
  if (action.op === "none") return { action, error: action.error };
  call.signal?.throwIfAborted();
  switch (action.op) {
    case "seal":
      return { action, ...(await rewrite(hold, await action.key.sealer(), call, action.origin)) };
    case "decrypt":
      return { action, ...(await rewrite(hold, undefined, call)) };
    case "replace":
      return { action, ...(await replace(hold, action, (action.next ?? (await action.reload?.())) as Plaintext)) };
    case "copy":
      return { action, copy: await call.keepCopy?.(hold.task.ref, await envelopeFor(hold, action, call)) };
    case "archive-version":
    case "delete-version":
      return { action, ...(await removeVersion(hold, action, call)) };
  }
}

/** The same content again: under `sealer`, or else as plaintext. */
async function rewrite(
  hold: Hold<unknown>,
  sealer: Sealer | undefined,
  call: WriteCall,
  origin?: Origin,
): Promise<Done> {
  const { ref, found } = hold.task;
  const opened = hold.plaintext as Plaintext;
  const content = origin ? asOriginal(opened, origin) : opened;
  // A server may ask for the state again with a higher serial, so only a local one is sealed over its own plaintext.
  const bytes = (await sealer?.seal(content, ref.slot?.store.onDisk ? hold.room : undefined)) ?? content.bytes;
  await call.keepCopy?.(ref, found?.opened ? (hold.stored as Uint8Array) : bytes);
  call.signal?.throwIfAborted();
  const serial = await store(hold, content, bytes, sealer);
  if (isArchive(ref) && ref.slot?.store.history) hold.note(await dropSuperseded(ref, content));
  return { serial };
}

/** Replaces a state's content. It ignores interrupts, since a change that `exec`'s command has made must be stored. */
export async function replace(hold: Hold<unknown>, { key, copy }: Of<"replace">, next: Plaintext): Promise<Done> {
  const { task, stored, plaintext } = hold;
  const sealer = await key?.sealer();
  const bytes = (await sealer?.seal(next)) ?? next.bytes;
  if (!stored || isEmpty(stored)) return { serial: await store(hold, next, bytes, sealer) };

  const copySealer = await copy?.key.sealer();
  const original = copy && asOriginal(plaintext ?? stored, copy.origin);
  const envelope = (original && (await copySealer?.seal(original))) ?? stored;
  const kept = await keepReplaced(task.ref, { envelope, original });
  hold.note(kept.notes);
  // A local file is rewritten behind a journal, which holds no plaintext. So plaintext gives way to an envelope first.
  // A state in use gets one that tofu can load, which is what its own tofu would make of that plaintext.
  const needsEnvelope = task.ref.slot?.store.onDisk && !sealer && !isEnvelope(stored);
  if (needsEnvelope)
    await hold.put((task.ref.claim.live && plaintext && (await copySealer?.seal(plaintext))) || envelope);
  try {
    return { serial: await store(hold, next, bytes, sealer), copy: kept.label };
  } catch (error) {
    if (needsEnvelope) await hold.put(stored).catch(() => {});
    throw error;
  }
}

/** Stores `bytes`, which are `content` under `sealer`, and gives the serial that was stored. */
async function store(
  hold: Hold<unknown>,
  content: Plaintext,
  bytes: Uint8Array,
  sealer: Sealer | undefined,
): Promise<bigint | undefined> {
  try {
    await hold.put(bytes);
    return content.serial;
  } catch (error) {
    if (!(error instanceof SerialTaken) || content.serial === undefined) throw error;
    const raised = withSerial(content, content.serial + 1n);
    await hold.put((await sealer?.seal(raised)) ?? raised.bytes);
    hold.note(["the server takes each serial only once, so the serial was raised by one and saved plans are stale"]);
    return raised.serial;
  }
}

async function removeVersion(
  hold: Hold<unknown>,
  action: Of<"archive-version" | "delete-version">,
  call: WriteCall,
): Promise<Done> {
  const { ref } = hold.task;
  const { version, found } = action;
  const plaintext = found && (await contentOfVersion(ref, action, call));
  let copy: string | undefined;
  if (action.op === "archive-version" && plaintext) {
    const original = asOriginal(plaintext, action.origin);
    const envelope = await (await action.key.sealer()).seal(original);
    const kept = await archive(ref, version.id, { envelope, original }, call);
    hold.note(kept.notes);
    copy = kept.label;
  } else if (action.op === "archive-version") throw changedMeanwhile();
  const { history, name } = historyOf(ref);
  // An interrupt must not leave it unknown whether the version is gone.
  return { copy, survives: await history.deleteVersion(name, version.id, {}) };
}

/** Throws unless the version is still the one that the preflight judged. A local backup can change. */
async function contentOfVersion(
  state: StateRef,
  { version, found }: Of<"archive-version" | "delete-version">,
  call: WriteCall,
): Promise<Plaintext | undefined> {
  const { read, readFragment } = versionRef(state, version);
  const bytes = await storedBytes({ read: readFragment ?? read }, call);
  const known = await recall(found, storedAs(readFragment ? wrapFragment(bytes).bytes : bytes));
  if (!known) throw changedMeanwhile();
  return known.plaintext;
}

async function envelopeFor(
  { task, stored, plaintext }: Hold<unknown>,
  action: Of<"copy">,
  { signal }: WriteCall,
): Promise<Uint8Array> {
  const { key, origin, recipients } = action;
  if (!plaintext || !(key || recipients)) return stored as Uint8Array;
  if (!recipients) return (await (key as NonNullable<typeof key>).sealer()).seal({ ...plaintext, origin });

  const { openByRecovery, sealForRecovery } = await import("../groups/recovery.ts");
  const { recipientsOf } = await import("../groups/age.ts");
  const { runtime, folder } = task.ref.claim.deployment;
  const context = runtime.context(folder.path);
  const envelope = await sealForRecovery(plaintext, recipients, context, { signal });
  const copy = recognise(envelope);
  const hasKey = (await recipientsOf(context.recoveryKey)).some((recipient) => recipients.includes(recipient));
  const reopened =
    hasKey && copy.kind === "envelope" ? await openByRecovery(copy, context, { signal, copies: "any" }) : { plaintext };
  if (sameBytes(reopened.plaintext.bytes, plaintext.bytes)) return envelope;
  throw new TofucryptError("wrong-key", "its copy does not open with the recovery key", { hint: "check --recipient" });
}
