import { sameBytes } from "../core/bytes.ts";
import { TofucryptError } from "../core/errors.ts";
import type { Call, Method } from "../core/plugins.ts";
import type { Secret } from "../core/secret.ts";
import type { Metadata } from "../core/settings.ts";
import { readEnvelope, writeEnvelope } from "../format/envelope.ts";
import { membersOf } from "../format/members.ts";
import type { Plaintext } from "../format/recognise.ts";
import { createKey, Recovery, rethrowAbout } from "./keys.ts";
import { type MethodNode, providersOf } from "./setup.ts";

/** A fresh key for one file, already shown to be recoverable. Sealing asks no key service again. */
export interface Sealer {
  readonly method: string;
  readonly key: Secret | undefined;
  /** What the key is stretched from, if it is a passphrase. */
  readonly passphrase: Secret | undefined;
  /** How a key group falls short in this key, because members are skipped. */
  readonly shortfalls: readonly string[];
  /** The envelope, after opening it again with this method alone. */
  seal(plaintext: Plaintext): Promise<Uint8Array>;
}

export async function makeSealer(method: MethodNode, call: Call): Promise<Sealer> {
  const { address } = method.block;
  if (method.impure) {
    throw new TofucryptError("refused", `${address}: its key depends on ${method.impure}(), which differs every run`, {
      hint: "nothing could decrypt the file again; take the key from a variable or a key service",
    });
  }
  const meta = new Map<string, Uint8Array>();
  const key = await createKey(method, meta, call);
  const recovery = new Recovery(call);
  await recovery.key(method, meta).catch((error) => Promise.reject(wouldNotOpen(address, error)));
  const { keyName, isOutdated, group } = recovery.factsOf(method);
  if (isOutdated) {
    const newest = `${keyName.id} encrypts with version ${keyName.version}`;
    throw new TofucryptError("refused", `${newest}, which is below --min-key-version, so nothing was written`, {
      hint: "rotate the key in its service first, or lower --min-key-version",
    });
  }

  const keyFor = (stored: Metadata): Promise<Secret | undefined> => recovery.key(method, stored);
  return {
    method: address,
    key,
    passphrase: providersOf(method, "encryption").at(-1)?.passphrase,
    shortfalls: group?.differences ?? [],
    seal: (plaintext) => sealChecked(plaintext, { address, method: method.instance, key, meta, keyFor }, call),
  };
}

export interface Sealing {
  /** The method's name in messages. */
  readonly address: string;
  readonly method: Method;
  readonly key: Secret | undefined;
  readonly meta: Metadata;
  /** Gives the key back from the metadata of the new envelope. */
  keyFor(meta: Metadata): Promise<Secret | undefined>;
}

/** The envelope, after reading it back and opening it. */
export async function sealChecked(
  plaintext: Plaintext,
  { address, method, key, meta, keyFor }: Sealing,
  call: Call,
): Promise<Uint8Array> {
  const ciphertext = await method.encrypt(plaintext.bytes, key, call).catch(rethrowAbout(address));
  const file = writeEnvelope(plaintext.kind === "state" ? plaintext : undefined, meta, ciphertext);
  try {
    // The file now holds the ciphertext, so its memory serves again, unless the method handed back its input.
    const envelope = readEnvelope(
      membersOf(file),
      ciphertext.buffer === plaintext.bytes.buffer ? undefined : ciphertext,
    );
    const reopened = envelope && (await method.decrypt(await envelope.ciphertext(), await keyFor(envelope.meta), call));
    if (reopened && sameBytes(reopened, plaintext.bytes)) return file;
    throw new TofucryptError("wrong-key", "decrypting does not give back the bytes that were encrypted");
  } catch (error) {
    throw wouldNotOpen(address, error);
  }
}

function wouldNotOpen(address: string, cause: unknown): unknown {
  if (!(cause instanceof TofucryptError)) return cause;
  const code = cause.code === "service" ? "service" : "config";
  return new TofucryptError(code, `${address} cannot open what it would write, so nothing was written`, {
    details: [cause.message, ...cause.details],
    hint: cause.hint ?? "its decryption key must match its encryption key",
  });
}
