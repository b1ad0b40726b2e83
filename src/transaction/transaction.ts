import { sameBytes } from "../core/bytes.ts";
import { hasCode, refusal, TofucryptError } from "../core/errors.ts";
import { once } from "../core/memo.ts";
import { factsOf } from "../core/paths.ts";
import type { Sealer } from "../engine/sealer.ts";
import { isEmpty, type Plaintext, type Recognised, recognise } from "../format/recognise.ts";
import { decrypt, noSuchState } from "../inventory/read.ts";
import { isArchive, type Slot, type StateRef } from "../inventory/reference.ts";
import { historyOf } from "../inventory/versions.ts";
import { admit } from "./admit.ts";
import { type Contents, hasPrimaryKey } from "./contents.ts";
import { archive, type Copy, dropSuperseded, keepReplaced, keepRescue } from "./copies.ts";
import { droppingWrites } from "./dry-run.ts";
import { Hold, unmatchedJournal } from "./hold.ts";
import type { Intent, WriteCall } from "./intent.ts";
import { KeyMaker } from "./key-maker.ts";
import { keyNotes } from "./key-notes.ts";
import { releasing, unlockPlace } from "./lock.ts";
import { checkPlaintext } from "./rules/plaintext.ts";
import { checkScrub } from "./rules/scrub.ts";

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

/**
 * The only way to change a stored file. It takes the lock, runs `work`, and releases the lock on every way out.
 * With `create`, the state need not exist yet.
 */
export async function transact<T>(
  given: StateRef,
  call: WriteCall & { readonly create?: boolean },
  work: (transaction: Transaction) => Promise<T>,
): Promise<T> {
  const { slot: real } = given;
  if (!real) throw new TofucryptError("usage", "it cannot be rewritten", { hint: "name a file, a folder or a URL" });
  if (real.refusal) throw real.refusal;
  const slot = call.dryRun ? { ...real, store: droppingWrites(real.store) } : real;
  const ref = { ...given, slot };
  const keys = new KeyMaker(ref, call);
  await keys.askAhead();
  const hold = await Hold.take(
    slot,
    { ...call, place: unlockPlace(ref) },
    call.create === true && !(await exists(real, call)),
  );
  const transaction = new Transaction(ref, hold, keys, call);
  const end = (): Promise<void> => keys.settled().then(() => hold.release());
  return releasing(end, async () => {
    await hold.read();
    const result = await work(transaction);
    await transaction.finish();
    return result;
  });
}

async function exists({ store, name }: Slot, call: WriteCall): Promise<boolean> {
  if (store.onDisk) return factsOf(name) !== undefined;
  return (await (store.readHead ? store.readHead(name, 1, call) : store.read(name, call))) !== undefined;
}

export class Transaction {
  readonly #ref: StateRef;
  readonly #hold: Hold;
  readonly #keys: KeyMaker;
  readonly #call: WriteCall;
  readonly #notes = new Set<string>();
  #hasOpened = false;

  constructor(ref: StateRef, hold: Hold, keys: KeyMaker, call: WriteCall) {
    this.#ref = ref;
    this.#hold = hold;
    this.#keys = keys;
    this.#call = call;
  }

  /** Undefined when there is no such state. */
  get stored(): Uint8Array | undefined {
    return this.#hold.stored;
  }

  /** What the user should know so far. A write adds to them. */
  get notes(): string[] {
    return [...this.#hold.notes, ...this.#notes];
  }

  /** What the stored bytes are, found without a key. */
  readonly file: () => Recognised = once(() => {
    if (!this.stored) throw noSuchState();
    try {
      return recognise(this.stored);
    } catch (error) {
      throw this.#withJournal(error);
    }
  });

  /** Starts to make the next key, so that this overlaps with recovering the old one. */
  expectNewKey(): void {
    this.#keys.start(this.file());
  }

  /** What is stored, opened. Undefined when there is no state yet. A file that no key opens is no error here. */
  readonly contents: () => Promise<Contents | undefined> = once(async () => {
    const { stored } = this;
    if (!stored || isEmpty(stored)) return undefined;
    let file: Recognised | undefined;
    try {
      file = this.file();
      const decrypted = file.kind === "envelope" ? await decrypt(this.#ref.claim, file, this.#call) : undefined;
      const plaintext = decrypted?.plaintext ?? (file as Plaintext);
      this.#hasOpened = true;
      return { stored, file, decrypted, plaintext, serial: plaintext.serial, lineage: plaintext.lineage };
    } catch (error) {
      if (this.#hold.discardJournal) throw file ? this.#withJournal(error) : error;
      if (!hasCode(error, "wrong-key", "malformed", "config", "missing-variable")) throw error;
      const claimed = { serial: file?.serial, lineage: file?.lineage };
      return { stored, file, decrypted: undefined, plaintext: undefined, error, ...claimed };
    }
  });

  /** As `contents`, for a caller that needs the plaintext. */
  async open(): Promise<Contents & { readonly plaintext: Plaintext }> {
    this.file();
    const contents = (await this.contents()) as Contents;
    if (!contents.plaintext) throw contents.error;
    return { ...contents, plaintext: contents.plaintext };
  }

  /** Runs every rule and makes the keys. After this, a commit asks no key service again. */
  async prepare(intent: Intent): Promise<Prepared> {
    const prepared = await (intent.kind === "archive" ? this.#toArchive(intent) : this.#toReplace(intent));
    await this.#hold.secure();
    return prepared;
  }

  /** Deletes an earlier version of an archive copy, once the copy itself has opened. Gives what keeps it alive. */
  async dropSuperseded(version: string): Promise<string | undefined> {
    if (!isArchive(this.#ref)) throw refusal("only an archive copy has superseded versions", "archive it instead");
    await this.open();
    await this.#hold.secure();
    return this.#delete(version);
  }

  /** Replaces a file that no `tofu` opens as its state, so that only its lock and its journal matter. */
  async replaceCopy(bytes: Uint8Array): Promise<void> {
    if (this.#ref.claim.live) throw refusal("it is a state in use", "store a state with `tofucrypt push`");
    if (this.#hold.discardJournal) throw unmatchedJournal();
    await this.#hold.secure();
    await this.#hold.put(bytes);
  }

  /** The file is a whole state that its journal does not know, so OpenTofu has written it since. */
  async finish(): Promise<void> {
    if (this.#hasOpened) await this.#hold.discardJournal?.();
  }

  async #toReplace(intent: Exclude<Intent, { kind: "archive" }>): Promise<Prepared> {
    const rewrites = intent.kind === "seal" || intent.kind === "decrypt";
    const current = rewrites ? await this.open() : await this.contents();
    // Only a key that was tried can be called another one.
    if (intent.kind === "supersede" && hasCode(current?.error, "config", "missing-variable")) throw current.error;
    const kind = (rewrites && current?.plaintext?.kind) || "state";
    const encrypts = intent.kind !== "decrypt" && (intent.kind !== "overwrite" || intent.encrypted);
    const key = encrypts
      ? await this.#keys.choose(kind, current, intent.kind === "supersede" ? intent.source : undefined)
      : undefined;
    const warnings = key ? [...key.warnings] : await checkPlaintext(this.#ref, kind, current, this.#call);
    if (key && intent.kind === "overwrite" && current?.file && !current.plaintext)
      warnings.push("the state that it replaces does not open with this key; make sure that the key is the right one");
    const sealer = await key?.make();
    const old = current && !rewrites ? await this.#keys.copyOf(current, key) : undefined;

    const encode = encoder(sealer);
    const admitted = (next: Plaintext): Plaintext | undefined =>
      intent.kind === "supersede" ? admit(current, next, intent.guards) : next;
    return {
      method: sealer?.method,
      workspace: key?.workspace ?? current?.decrypted?.workspace,
      warnings,
      check: (next) => void admitted(next),
      rescue: async (next) => keepRescue(this.#ref, { envelope: await encode(next) }),
      commit: async (given) => {
        const next = admitted(given);
        if (!next) return { stored: undefined };
        const bytes = await encode(next);
        const same = current !== undefined && sameBytes(current.stored, bytes);
        const copy = old && !same ? await this.#keep(await old()) : undefined;
        if (rewrites && !this.#call.dryRun)
          await this.#call.keepCopy?.(this.#ref.label, current?.decrypted ? current.stored : bytes);
        // A change that a command made is stored even after an interrupt.
        if (rewrites) this.#call.signal?.throwIfAborted();
        const stored = await this.#hold.replace(next, bytes, encode);
        if (rewrites) this.#note(keyNotes(this.#ref, current as Contents, sealer));
        if (rewrites && isArchive(this.#ref) && this.#ref.slot?.store.history)
          this.#note(await dropSuperseded(this.#ref));
        return { stored, copy };
      },
    };
  }

  async #toArchive({ version, content }: Intent & { kind: "archive" }): Promise<Prepared> {
    const proof = await this.#scrubProof();
    const key = await this.#keys.choose(content, proof);
    const encode = encoder(await key.make());
    const unproven = hasPrimaryKey(proof)
      ? []
      : [
          "nothing under the primary method proves that its key is the right one, and the archive copies have only that key",
        ];
    return {
      method: undefined,
      workspace: key.workspace,
      warnings: [...key.warnings, ...unproven],
      check: () => {},
      rescue: async (next) => keepRescue(this.#ref, { envelope: await encode(next) }),
      commit: async (plaintext) => {
        const kept = await archive(this.#ref, version, { envelope: await encode(plaintext), plaintext }, this.#call);
        this.#note(kept.notes);
        return { stored: plaintext, copy: kept.label, survives: await this.#delete(version) };
      },
    };
  }

  readonly #scrubProof: () => Promise<Contents | undefined> = once(async () =>
    checkScrub(this.#ref, await this.contents(), this.#call),
  );

  #delete(version: string): Promise<string | undefined> {
    const { history, name } = historyOf(this.#ref);
    return history.deleteVersion(name, version, this.#call);
  }

  async #keep(copy: Copy): Promise<string> {
    const { label, notes } = await keepReplaced(this.#ref, copy, this.#call);
    this.#note(notes);
    return label;
  }

  #note(notes: readonly string[]): void {
    for (const note of notes) this.#notes.add(note);
  }

  #withJournal(error: unknown): unknown {
    return this.#hold.discardJournal && hasCode(error, "malformed", "wrong-key") ? unmatchedJournal(error) : error;
  }
}

/** Seals, or without a sealer passes the plaintext on. The same content is sealed once. */
function encoder(sealer: Sealer | undefined): (content: Plaintext) => Promise<Uint8Array> {
  let last: { content: Plaintext; bytes: Promise<Uint8Array> } | undefined;
  return async (content) => {
    if (!sealer) return content.bytes;
    if (last?.content !== content) last = { content, bytes: sealer.seal(content) };
    return last.bytes;
  };
}
