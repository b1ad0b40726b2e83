import { sameBytes } from "../core/bytes.ts";
import type { Sealer } from "../engine/sealer.ts";
import type { Plaintext } from "../format/recognise.ts";
import { isArchive, type StateRef } from "../inventory/reference.ts";
import { historyOf } from "../inventory/versions.ts";
import { admit } from "./admit.ts";
import { type Contents, hasPrimaryKey, type Opened } from "./contents.ts";
import { archive, dropSuperseded, keepReplaced, keepRescue } from "./copies.ts";
import type { Hold } from "./hold.ts";
import type { Intent, WriteCall } from "./intent.ts";
import type { ChosenKey, KeyMaker } from "./key-maker.ts";
import { keyNotes } from "./key-notes.ts";
import { checkPlaintext } from "./rules/plaintext.ts";

// The three shapes of a write: the same content again, other content in its place, and a copy beside it.

/** A write that has passed every rule, with its keys made. Nothing has changed yet. */
export interface Prepared {
  /** The address of the method that seals it. Undefined for plaintext. */
  readonly method: string | undefined;
  readonly workspace: string | undefined;
  /** Signs that its own `tofu` may not open the result. */
  readonly warnings: readonly string[];
  /** Throws what the serial and lineage guards have against `next`. */
  check(next: Plaintext): void;
  /** Keeps `next` in an encrypted local file, in case that it never gets stored, and gives the path. */
  rescue(next: Plaintext): Promise<string>;
  commit(next: Plaintext): Promise<Committed>;
}

export interface Committed {
  /** As it was stored, perhaps with a higher serial. Undefined when it was there already. */
  readonly stored: Plaintext | undefined;
  /** Where the replaced state or version is kept, encrypted. */
  readonly copy?: string | undefined;
  /** What keeps a deleted version alive, such as soft delete. */
  readonly survives?: string | undefined;
}

export interface Parts {
  readonly ref: StateRef;
  readonly hold: Hold;
  readonly keys: KeyMaker;
  readonly call: WriteCall;
}

/** `room` is the memory that `current` was decrypted in. */
export async function prepareRewrite(
  parts: Parts,
  current: Opened,
  encrypted: boolean,
  room: Uint8Array | undefined,
): Promise<Prepared> {
  const { ref, hold, keys, call } = parts;
  const { kind } = current.plaintext;
  const key = encrypted ? await keys.choose(kind, current) : undefined;
  // A plan is looked into after the write, and a server may ask for the state again with a higher serial.
  const isLastUse = kind === "state" && ref.slot?.store.onDisk;
  const { encode, sealer, ...prepared } = await encoding(parts, key, kind, current, isLastUse ? room : undefined);
  return {
    ...prepared,
    async commit(next) {
      const bytes = await encode(next);
      await call.keepCopy?.(ref.label, current.decrypted ? current.stored : bytes);
      call.signal?.throwIfAborted();
      const stored = await hold.replace(next, bytes, encode);
      hold.note(keyNotes(ref, current, sealer));
      if (isArchive(ref) && ref.slot?.store.history) hold.note(await dropSuperseded(ref));
      return { stored };
    },
  };
}

/** Its commit heeds no signal, since a change that a command has made is stored even after an interrupt. */
export async function prepareReplacement(
  parts: Parts,
  current: Contents | undefined,
  intent: Intent & { kind: "supersede" | "overwrite" },
): Promise<Prepared> {
  const { ref, hold, keys, call } = parts;
  const {
    guards,
    source,
    encrypted = true,
  } = { guards: undefined, source: undefined, encrypted: undefined, ...intent };
  const key = encrypted ? await keys.choose("state", current, source) : undefined;
  const { encode, sealer, warnings, ...prepared } = await encoding(parts, key, "state", current);
  const copyOfCurrent = current && (await keys.copyOf(current, key));
  const admitted = (next: Plaintext): Plaintext | undefined => (guards ? admit(current, next, guards) : next);
  const isUnproven = key && !guards && current?.file && !current.plaintext;
  return {
    ...prepared,
    warnings: [...warnings, ...(isUnproven ? [UNOPENED] : [])],
    check: (next) => void admitted(next),
    async commit(given) {
      const next = admitted(given);
      const bytes = next && (await encode(next));
      if (!next || !bytes || (current && sameBytes(current.stored, bytes))) return { stored: undefined };
      const kept = copyOfCurrent && (await keepReplaced(ref, await copyOfCurrent(), call));
      hold.note(kept?.notes ?? []);
      return { stored: await hold.replace(next, bytes, encode), copy: kept?.label };
    },
  };
}

/** `proof` is the file that vouches for the key. */
export async function prepareArchive(
  parts: Parts,
  proof: Contents | undefined,
  { version, content }: Intent & { kind: "archive" },
): Promise<Prepared> {
  const { ref, hold, keys, call } = parts;
  const { encode, sealer, warnings, ...prepared } = await encoding(
    parts,
    await keys.choose(content, proof),
    content,
    proof,
  );
  return {
    ...prepared,
    warnings: [...warnings, ...(hasPrimaryKey(proof) ? [] : [UNPROVEN])],
    async commit(plaintext) {
      const kept = await archive(ref, version, { envelope: await encode(plaintext), plaintext }, call);
      hold.note(kept.notes);
      const { history, name } = historyOf(ref);
      return { stored: plaintext, copy: kept.label, survives: await history.deleteVersion(name, version, call) };
    },
  };
}

const UNOPENED = "the state that it replaces does not open with this key; make sure that the key is the right one";
const UNPROVEN =
  "the current state is not under the primary method, so nothing proves the key of its archive copies to be the right one. Keep that key";

interface Encoding extends Omit<Prepared, "commit"> {
  readonly sealer: Sealer | undefined;
  encode(content: Plaintext): Promise<Uint8Array>;
}

/** Makes the key, or without one checks that plaintext may be stored. The same content is sealed once. */
async function encoding(
  { ref, call }: Parts,
  key: ChosenKey | undefined,
  kind: Plaintext["kind"],
  current: Contents | undefined,
  room?: Uint8Array,
): Promise<Encoding> {
  const warnings = key ? key.warnings : await checkPlaintext(ref, kind, current, call);
  const sealer = await key?.make();
  let last: { content: Plaintext; bytes: Promise<Uint8Array> } | undefined;
  async function encode(content: Plaintext): Promise<Uint8Array> {
    if (!sealer) return content.bytes;
    if (last?.content !== content) last = { content, bytes: sealer.seal(content, room) };
    return last.bytes;
  }
  return {
    sealer,
    encode,
    warnings,
    method: sealer?.method,
    workspace: key?.workspace ?? current?.decrypted?.workspace,
    check: () => {},
    rescue: async (next) => keepRescue(ref, { envelope: await encode(next) }),
  };
}
