import { sameBytes } from "../core/bytes.ts";
import { refusal, TofucryptError } from "../core/errors.ts";
import { type BuiltinMethod, type InPieces, LARGE_BYTES } from "../core/in-pieces.ts";
import type { Call } from "../core/plugins.ts";
import type { Secret } from "../core/secret.ts";
import type { Metadata } from "../core/settings.ts";
import { writeCopy } from "../format/archive-copy.ts";
import { envelopeLength, readEnvelope, readEnvelopeInPieces, writeEnvelope } from "../format/envelope.ts";
import { type Identity, membersOf } from "../format/members.ts";
import type { Plaintext } from "../format/recognise.ts";
import { createKey, FileKeys, rethrowAbout } from "./keys.ts";
import { type MethodNode, providersOf } from "./setup.ts";

/** A fresh key for one file, already shown to be recoverable. Sealing asks no key service again. */
export interface Sealer {
  readonly method: string;
  readonly key: Secret | undefined;
  /** What the key is stretched from, if it is a passphrase. */
  readonly passphrase: Secret | undefined;
  /**
   * The envelope, after opening it again with this method alone.
   * The caller gives up `room`, a whole buffer that the envelope may be made in. A plaintext in it is lost too.
   */
  seal(plaintext: Plaintext, room?: Uint8Array): Promise<Uint8Array>;
}

export async function makeSealer(method: MethodNode, call: Call): Promise<Sealer> {
  const { address } = method.block;
  if (method.impure) {
    throw refusal(
      `${address}: its key depends on ${method.impure}(), which differs every run`,
      "nothing could decrypt the file again; take the key from a variable or a key service",
    );
  }
  const meta = new Map<string, Uint8Array>();
  const key = await createKey(method, meta, call);
  const fileKeys = new FileKeys(call);
  const recovered = await fileKeys.key(method, meta).catch((error) => Promise.reject(wouldNotOpen(address, error)));
  const { keyName, isOutdated } = fileKeys.factsOf(method);
  if (isOutdated) {
    const newest = `${keyName.id} encrypts with version ${keyName.version}`;
    throw refusal(
      `${newest}, which is below --min-key-version, so nothing was written`,
      "rotate the key in its service first, or lower --min-key-version",
    );
  }

  const passphrase = providersOf(method, "encryption").at(-1)?.passphrase;
  return sealerWith({ address, method: method.instance, key, meta }, recovered, passphrase, call);
}

/** A separate function, so that the closure keeps the keys in memory, and not their providers. */
function sealerWith(
  made: Omit<Sealing, "keyFor">,
  recovered: Secret | undefined,
  passphrase: Secret | undefined,
  call: Call,
): Sealer {
  async function keyFor(stored: Metadata): Promise<Secret | undefined> {
    if ([...made.meta].every(([name, bytes]) => sameBytes(stored.get(name) ?? new Uint8Array(), bytes)))
      return recovered;
    throw new TofucryptError("wrong-key", "its metadata is not the one that gave its key back");
  }
  return {
    method: made.address,
    key: made.key,
    passphrase,
    seal: (plaintext, room) => sealChecked(plaintext, { ...made, keyFor }, call, room),
  };
}

export interface Sealing {
  /** The method's name in messages. */
  readonly address: string;
  readonly method: BuiltinMethod;
  readonly key: Secret | undefined;
  readonly meta: Metadata;
  /** Gives the key back from the metadata of the new envelope. */
  keyFor(meta: Metadata): Promise<Secret | undefined>;
}

/** The envelope, after reading it back and opening it. For `room`, see `Sealer.seal`. */
export async function sealChecked(
  content: Plaintext,
  sealing: Sealing,
  call: Call,
  room?: Uint8Array,
): Promise<Uint8Array> {
  if (content.bytes.length === 0) throw new Error("the plaintext is empty, or was given up to an earlier seal");
  const plaintext = content.origin ? { ...content, bytes: writeCopy(content.bytes, content.origin) } : content;
  const { address, method } = sealing;
  const { file, opensToPlaintext } =
    method.inPieces && plaintext.bytes.length >= LARGE_BYTES
      ? await sealInPieces(plaintext, sealing, method.inPieces, room)
      : await sealWhole(plaintext, sealing, call);
  try {
    if (await opensToPlaintext()) return file;
    throw new TofucryptError("wrong-key", "decrypting does not give back the bytes that were encrypted");
  } catch (error) {
    throw wouldNotOpen(address, error);
  }
}

interface Unchecked {
  readonly file: Uint8Array;
  /** Reads `file`, recovers the key from its metadata, checks the tag, and compares. It leaves `file` as it is. */
  opensToPlaintext(): Promise<boolean>;
}

/** Holds the plaintext, the ciphertext and the envelope at once. */
async function sealWhole(
  plaintext: Plaintext,
  { address, method, key, meta, keyFor }: Sealing,
  call: Call,
): Promise<Unchecked> {
  const ciphertext = await method.encrypt(plaintext.bytes, key, call).catch(rethrowAbout(address));
  const file = writeEnvelope(outerIdentity(plaintext), meta, ciphertext);
  // The file now holds the ciphertext, so its memory serves again, unless the method handed back its input.
  const spare = ciphertext.buffer === plaintext.bytes.buffer ? undefined : ciphertext;
  return {
    file,
    async opensToPlaintext() {
      const envelope = readEnvelope(membersOf(file), () => spare);
      if (!envelope) return false;
      const reopened = await method.decrypt(await envelope.ciphertext(), await keyFor(envelope.meta), call);
      return sameBytes(reopened, plaintext.bytes);
    },
  };
}

/**
 * Needs only the envelope's memory: the plaintext is encrypted at its end, and the base64 grows from its start.
 * That may overwrite the plaintext, so the result is compared with a digest that is taken first.
 */
async function sealInPieces(
  plaintext: Plaintext,
  { address, key, meta, keyFor }: Sealing,
  method: InPieces,
  room: Uint8Array | undefined,
): Promise<Unchecked> {
  const digest = method.digest(plaintext.bytes);
  const identity = outerIdentity(plaintext);
  const ciphertextLength = plaintext.bytes.length + method.overhead;
  const length = envelopeLength(identity, meta, ciphertextLength);
  const memory = room && room.length >= length ? room.subarray(0, length) : new Uint8Array(length);
  const ciphertext = memory.subarray(-ciphertextLength);
  await method.encryptInto(ciphertext, plaintext.bytes, key).catch(rethrowAbout(address));
  const file = takeOver(writeEnvelope(identity, meta, ciphertext, memory));
  return {
    file,
    async opensToPlaintext() {
      const envelope = readEnvelopeInPieces(membersOf(file));
      if (!envelope) return false;
      return sameBytes(method.digestDecrypted(envelope.ciphertext, await keyFor(envelope.meta)), digest);
    },
  };
}

/** The same memory, with every other view of it emptied, so that nobody can take it for the plaintext any more. */
function takeOver(bytes: Uint8Array): Uint8Array {
  return structuredClone(bytes, { transfer: [bytes.buffer as ArrayBuffer] });
}

function outerIdentity(plaintext: Plaintext): Identity | undefined {
  return plaintext.kind === "state" ? plaintext : undefined;
}

function wouldNotOpen(address: string, cause: unknown): unknown {
  if (!(cause instanceof TofucryptError)) return cause;
  const code = cause.code === "service" ? "service" : "config";
  return new TofucryptError(code, `${address} cannot open what it would write, so nothing was written`, {
    details: [cause.message, ...cause.details],
    hint: cause.hint ?? "its decryption key must match its encryption key",
    outage: cause.outage,
  });
}
