import { hasCode, refusal, TofucryptError } from "../core/errors.ts";
import { LARGE_BYTES } from "../core/in-pieces.ts";
import { once } from "../core/memo.ts";
import { factsOf } from "../core/paths.ts";
import type { Version } from "../core/store.ts";
import { isEmpty, type Plaintext, type Recognised, recogniseInto } from "../format/recognise.ts";
import { decrypt, noSuchState } from "../inventory/read.ts";
import { isArchive, type Slot, type StateRef } from "../inventory/reference.ts";
import { historyOf } from "../inventory/versions.ts";
import type { Contents, Opened } from "./contents.ts";
import { droppingWrites } from "./dry-run.ts";
import { Hold, unmatchedJournal } from "./hold.ts";
import type { Intent, WriteCall } from "./intent.ts";
import { KeyMaker } from "./key-maker.ts";
import { releasing, unlockPlace } from "./lock.ts";
import { checkDiscard, checkScrub } from "./rules/scrub.ts";
import { type Parts, type Prepared, prepareArchive, prepareReplacement, prepareRewrite } from "./writes.ts";

/** How much longer than the old envelope a new one can be, as with more metadata, and still be made in its room. */
const GROWTH_BYTES = 2 ** 19;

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
  const refused = real.store.readOnly ?? real.refusal;
  if (refused) throw refused;
  const slot = call.dryRun ? { ...real, store: droppingWrites(real.store, call.onDropped) } : real;
  const ref = { ...given, slot };
  const keys = new KeyMaker(ref, call);
  await keys.evaluateAhead();
  const hold = await Hold.take(
    slot,
    { ...call, place: unlockPlace(ref) },
    call.create === true && !(await exists(real, call)),
  );
  const transaction = new Transaction({ ref, hold, keys, call });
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
  readonly #parts: Parts;
  readonly #hold: Hold;
  #hasOpened = false;
  /** The memory that a large envelope is decrypted in. Sealing it again takes this over. */
  #room: Uint8Array | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.#hold = parts.hold;
  }

  /** Undefined when there is no such state. */
  get stored(): Uint8Array | undefined {
    return this.#hold.stored;
  }

  /** What the user should know so far. A write adds to them. */
  get notes(): string[] {
    return this.#hold.notes;
  }

  /** What the stored bytes are, found without a key. */
  readonly file: () => Recognised = once(() => {
    const { stored } = this;
    if (!stored) throw noSuchState();
    try {
      return recogniseInto(stored, () => {
        if (stored.length >= LARGE_BYTES) this.#room = new Uint8Array(stored.length + GROWTH_BYTES);
        return this.#room;
      });
    } catch (error) {
      throw this.#withJournal(error);
    }
  });

  /** Starts to make the next key, so that this overlaps with recovering the old one. */
  expectNewKey(): void {
    this.#parts.keys.start(this.file());
  }

  /** What is stored, opened. Undefined when there is no state yet. A file that no key opens is no error here. */
  readonly contents: () => Promise<Contents | undefined> = once(async () => {
    const { stored } = this;
    const { deployment } = this.#parts.ref.claim;
    if (!stored || isEmpty(stored)) return undefined;
    let file: Recognised | undefined;
    try {
      file = this.file();
      const decrypted =
        file.kind === "envelope"
          ? await decrypt(this.#parts.ref.claim, file, { ...this.#parts.call, everyMember: true })
          : undefined;
      const plaintext = decrypted?.plaintext ?? (file as Plaintext);
      this.#hasOpened = true;
      return { stored, file, decrypted, plaintext, serial: plaintext.serial, lineage: plaintext.lineage };
    } catch (error) {
      if (this.#hold.discardJournal) throw file ? this.#withJournal(error) : error;
      // To whoever brings the recovery key, a service that fails is a key that is gone.
      const isLost = hasCode(error, "service", "wrong-key") && deployment.runtime.context("").recoveryKey !== undefined;
      if (!isLost && !hasCode(error, "wrong-key", "malformed", "config", "missing-variable")) throw error;
      const claimed = { serial: file?.serial, lineage: file?.lineage };
      return { stored, file, decrypted: undefined, plaintext: undefined, error, isLost, ...claimed };
    }
  });

  /** As `contents`, for a caller that needs the plaintext. */
  async open(): Promise<Opened> {
    this.file();
    const contents = (await this.contents()) as Contents;
    if (!contents.plaintext) throw contents.error;
    return { ...contents, plaintext: contents.plaintext };
  }

  /** Runs every rule and makes the keys. After this, a commit asks no key service again. */
  async prepare(intent: Intent): Promise<Prepared> {
    const prepared = await this.#prepareOnly(intent);
    await this.#hold.secure();
    return prepared;
  }

  /**
   * Deletes an earlier version of an archive copy, once the copy itself has opened. A fragment needs no such proof:
   * nothing was deleted on the strength of a copy that was never whole. Gives what keeps it alive.
   */
  async dropSuperseded({ id, fragment }: Version): Promise<string | undefined> {
    if (!isArchive(this.#parts.ref))
      throw refusal("only an archive copy has superseded versions", "archive it instead");
    if (!fragment) await this.open();
    await this.#hold.secure();
    const { history, name } = historyOf(this.#parts.ref);
    return history.deleteVersion(name, id, this.#parts.call);
  }

  /** Deletes an earlier version that no key opens, and keeps no copy. Gives what keeps it alive. */
  async discard(version: string): Promise<string | undefined> {
    const { ref, call } = this.#parts;
    await checkDiscard(ref, version, await this.#scrubProof(), call);
    await this.#hold.secure();
    const { history, name } = historyOf(ref);
    return history.deleteVersion(name, version, call);
  }

  /** Replaces a file that no `tofu` opens as its state, so that only its lock and its journal matter. */
  async replaceCopy(bytes: Uint8Array): Promise<void> {
    if (this.#parts.ref.claim.live) throw refusal("it is a state in use", "store a state with `tofucrypt push`");
    if (this.#hold.discardJournal) throw unmatchedJournal();
    await this.#hold.secure();
    await this.#hold.put(bytes);
  }

  /** The file is a whole state that its journal does not know, so OpenTofu has written it since. */
  async finish(): Promise<void> {
    if (this.#hasOpened) await this.#hold.discardJournal?.();
  }

  async #prepareOnly(intent: Intent): Promise<Prepared> {
    switch (intent.kind) {
      case "seal":
      case "decrypt":
        return prepareRewrite(this.#parts, await this.open(), intent.kind === "seal", this.#room);
      case "overwrite":
        return prepareReplacement(this.#parts, await this.contents(), intent);
      case "supersede": {
        const current = await this.contents();
        // Only a key that was tried can be called another one.
        if (hasCode(current?.error, "config", "missing-variable")) throw current.error;
        return prepareReplacement(this.#parts, current, intent);
      }
      case "archive":
        return prepareArchive(this.#parts, await this.#scrubProof(), intent);
    }
  }

  readonly #scrubProof: () => Promise<Contents | undefined> = once(async () =>
    checkScrub(this.#parts.ref, await this.contents(), this.#parts.call),
  );

  #withJournal(error: unknown): unknown {
    return this.#hold.discardJournal && hasCode(error, "malformed", "wrong-key") ? unmatchedJournal(error) : error;
  }
}
