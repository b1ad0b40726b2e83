import {
  type CipherGCMTypes,
  createCipheriv,
  createDecipheriv,
  createHash,
  type DecipherGCM,
  pbkdf2,
  randomFillSync,
} from "node:crypto";
import { availableParallelism } from "node:os";
import { promisify } from "node:util";
import { atMost } from "../turns.ts";
import { type GcmParameters, type Primitives, TAG_BYTES } from "./contract.ts";

const CHUNK_BYTES = 16 * 1024;

/** Derivations share libuv's threads with file I/O. More than one per core gains nothing, and would starve it. */
const inTurn = atMost(Math.max(1, Math.min(availableParallelism(), (Number(process.env.UV_THREADPOOL_SIZE) || 4) - 1)));

const algorithm = (key: Uint8Array): CipherGCMTypes => `aes-${key.length * 8}-gcm` as CipherGCMTypes;

/** Node allocates each result, so going piece by piece spares a second copy of a large file. */
function transform(cipher: { update(chunk: Uint8Array): Uint8Array }, input: Uint8Array, output: Uint8Array): void {
  for (let at = 0; at < input.length; at += CHUNK_BYTES) {
    output.set(cipher.update(input.subarray(at, at + CHUNK_BYTES)), at);
  }
}

function decipherFor({ key, nonce, aad }: GcmParameters, tag: Uint8Array): DecipherGCM {
  return createDecipheriv(algorithm(key), key, nonce, { authTagLength: TAG_BYTES }).setAAD(aad).setAuthTag(tag);
}

/** Checks the tag, once all of the ciphertext has passed. */
function isAuthentic(decipher: DecipherGCM): boolean {
  try {
    decipher.final();
    return true;
  } catch {
    return false;
  }
}

export const primitives: Primitives = {
  randomBytes: (length) => randomFillSync(new Uint8Array(length)),

  pbkdf2: (password, { salt, iterations, keyLength, hash }) =>
    inTurn(() => promisify(pbkdf2)(password, salt, iterations, keyLength, hash)),

  async sealGcm({ key, nonce, aad }, plaintext, sealed) {
    const cipher = createCipheriv(algorithm(key), key, nonce, { authTagLength: TAG_BYTES }).setAAD(aad);
    transform(cipher, plaintext, sealed);
    cipher.final();
    sealed.set(cipher.getAuthTag(), plaintext.length);
  },

  async openGcm(parameters, sealed) {
    const body = sealed.subarray(0, -TAG_BYTES);
    const decipher = decipherFor(parameters, sealed.subarray(-TAG_BYTES));
    transform(decipher, body, body);
    if (isAuthentic(decipher)) return body;
    body.fill(0);
    return undefined;
  },

  digests: {
    sha256: (bytes) => createHash("sha256").update(bytes).digest(),

    sha256OfGcm(parameters, ciphertext, tag) {
      const [decipher, hash] = [decipherFor(parameters, tag), createHash("sha256")];
      for (const piece of ciphertext) hash.update(decipher.update(piece));
      return isAuthentic(decipher) ? hash.digest() : undefined;
    },
  },
};
