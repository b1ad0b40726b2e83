import { sameBytes } from "../core/bytes.ts";
import { TofucryptError } from "../core/errors.ts";
import type { Call } from "../core/plugins.ts";
import type { Secret } from "../core/secret.ts";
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
  const unreadable = (error: unknown): never => {
    throw error instanceof TofucryptError ? wouldNotOpen(address, error) : error;
  };
  await recovery.key(method, meta).catch(unreadable);
  const { keyName, isOutdated } = recovery.factsOf(method);
  if (isOutdated) {
    const newest = `${keyName.id} encrypts with version ${keyName.version}`;
    throw new TofucryptError("refused", `${newest}, which is below --min-key-version, so nothing was written`, {
      hint: "rotate the key in its service first, or lower --min-key-version",
    });
  }

  async function verify(file: Uint8Array, plaintext: Plaintext, spare: Uint8Array | undefined): Promise<void> {
    const envelope = readEnvelope(membersOf(file), spare);
    const reopened =
      envelope &&
      (await method.instance.decrypt(await envelope.ciphertext(), await recovery.key(method, envelope.meta), call));
    if (!reopened || !sameBytes(reopened, plaintext.bytes)) {
      throw new TofucryptError("wrong-key", "decrypting gives other bytes than were encrypted");
    }
  }

  return {
    method: address,
    key,
    passphrase: providersOf(method, "encryption").at(-1)?.passphrase,
    async seal(plaintext) {
      const ciphertext = await method.instance.encrypt(plaintext.bytes, key, call).catch(rethrowAbout(address));
      const file = writeEnvelope(plaintext.kind === "state" ? plaintext : undefined, meta, ciphertext);
      // The file now holds the ciphertext, so its memory serves again, unless the method handed back its input.
      const spare = ciphertext.buffer === plaintext.bytes.buffer ? undefined : ciphertext;
      await verify(file, plaintext, spare).catch(unreadable);
      return file;
    },
  };
}

function wouldNotOpen(address: string, cause: TofucryptError): TofucryptError {
  const code = cause.code === "service" ? "service" : "config";
  return new TofucryptError(code, `${address} cannot open what it would write, so nothing was written`, {
    details: [cause.message, ...cause.details],
    hint: cause.hint ?? "its decryption key must match its encryption key",
  });
}
