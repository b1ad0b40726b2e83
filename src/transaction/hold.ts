import { sameBytes } from "../core/bytes.ts";
import { hasCode, TofucryptError } from "../core/errors.ts";
import { realPath } from "../core/paths.ts";
import { type LockCall, type LockedState, SerialTaken } from "../core/store.ts";
import { writeDurably } from "../core/write-file.ts";
import { isEmpty, isEnvelope, type Plaintext } from "../format/recognise.ts";
import { withSerial } from "../format/serial.ts";
import type { Slot } from "../inventory/reference.ts";
import { changedMeanwhile } from "../stores/lock-info.ts";
import type { WriteCall } from "./intent.ts";
import { acquire } from "./lock.ts";

/** A slot's bytes under its lock. It knows nothing of keys. */
export class Hold {
  /** Undefined when there is no such state. */
  stored: Uint8Array | undefined;
  readonly #slot: Slot;
  readonly #call: WriteCall & LockCall;
  readonly #notes = new Set<string>();
  #locked: LockedState | undefined;
  /** Why the lock cannot be had. That is no failure for a file that needs no writing. */
  #unwritable: unknown;

  private constructor(slot: Slot, call: WriteCall & LockCall) {
    this.#slot = slot;
    this.#call = call;
  }

  /** Locks and reads. A lock can create its state, so one that is still `absent` is locked only by `secure`. */
  static async take(slot: Slot, call: WriteCall & LockCall, absent: boolean): Promise<Hold> {
    const hold = new Hold(slot, call);
    if (absent) return hold;
    try {
      hold.#locked = await acquire(slot, call);
    } catch (error) {
      if (!hasCode(error, "io") || (await slot.store.interrupted?.(slot.name))) throw error;
      hold.#unwritable = error;
      hold.stored = await slot.store.read(slot.name, call).catch(() => Promise.reject(error));
    }
    return hold;
  }

  /** What the user should know of the lock and the write. */
  get notes(): string[] {
    return [...(this.#locked?.notes ?? []), ...this.#notes];
  }

  note(notes: readonly string[]): void {
    for (const note of notes) this.#notes.add(note);
  }

  /** Set when a cut-off write left a journal that does not match the state, and may hold the only whole copy. */
  get discardJournal(): (() => Promise<void>) | undefined {
    return this.#locked?.discardJournal;
  }

  async read(): Promise<void> {
    if (this.#locked) this.stored = await this.#locked.read();
    if (this.discardJournal && !this.stored?.length) throw unmatchedJournal();
  }

  /** Throws unless the lock is held, or can be taken now. */
  async secure(): Promise<void> {
    if (this.#unwritable) throw this.#unwritable;
    if (this.#locked) return;
    this.#locked = await acquire(this.#slot, { ...this.#call, create: true });
    await this.read();
    if (this.stored && !isEmpty(this.stored)) throw changedMeanwhile();
  }

  /** Stores `bytes`, which `encode` made of `content`, and gives the content as it was stored. */
  async replace(
    content: Plaintext,
    bytes: Uint8Array,
    encode: (content: Plaintext) => Promise<Uint8Array>,
  ): Promise<Plaintext> {
    try {
      await this.put(bytes);
      return content;
    } catch (error) {
      if (!(error instanceof SerialTaken) || content.serial === undefined) throw error;
      const raised = withSerial(content, content.serial + 1n);
      await this.put(await encode(raised));
      this.#notes.add(
        "the server takes each serial only once, so the serial was raised by one and saved plans are stale",
      );
      return raised;
    }
  }

  async put(bytes: Uint8Array): Promise<void> {
    const { store, name } = this.#slot;
    const before = this.stored ?? new Uint8Array();
    const locked = this.#locked as LockedState;
    // A local file is rewritten behind a journal, which needs an envelope on one side.
    if (!store.onDisk || isEnvelope(bytes) || isEnvelope(before)) await locked.replace(bytes);
    else if (!this.#call.dryRun && !sameBytes(before, bytes))
      await writeDurably(realPath(name), [bytes], { beforeRename: locked.beforeRename });
  }

  async release(): Promise<void> {
    await this.#locked?.release();
  }
}

export function unmatchedJournal(cause?: TofucryptError): TofucryptError {
  return new TofucryptError("malformed", "it does not open, and does not match the journal of an interrupted rewrite", {
    details: cause ? [cause.message, ...cause.details] : [],
    hint: "the file and its journal were both kept. If the file is a newer state, give its key. Otherwise see docs/history.md to recover the journal's copy",
  });
}
