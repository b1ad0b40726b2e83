import { TofucryptError } from "../src/core/errors.ts";
import type { BuiltinMethod } from "../src/core/in-pieces.ts";
import type { MethodType } from "../src/core/plugins.ts";
import { TAG_BYTES } from "../src/core/primitives/contract.ts";
import type { Secret } from "../src/core/secret.ts";

const NONCE_BYTES = 12;
const OVERHEAD = NONCE_BYTES + TAG_BYTES;
const ARGUMENTS = { aad: { type: "bytes" } } as const;

/** A random 12-byte nonce, the ciphertext, then a 16-byte tag. The key's length picks AES-128, 192 or 256. */
export const aesGcm: MethodType<typeof ARGUMENTS> = {
  arguments: ARGUMENTS,
  keys: {
    name: "keys",
    required: true,
    refuse: (length) => ([16, 24, 32].includes(length) ? undefined : "AES-GCM needs 16, 24 or 32 bytes"),
  },

  create({ aad = new Uint8Array() }, { primitives }): BuiltinMethod {
    const { digests } = primitives;

    async function encryptInto(data: Uint8Array, plaintext: Uint8Array, key: Secret): Promise<void> {
      // The plaintext moves first, since it may lie where the nonce goes.
      data.set(plaintext, NONCE_BYTES);
      const nonce = primitives.randomBytes(NONCE_BYTES);
      data.set(nonce);
      const sealed = data.subarray(NONCE_BYTES);
      await primitives.sealGcm({ key: key.reveal(), nonce, aad }, sealed.subarray(0, -TAG_BYTES), sealed);
    }

    function authentic(result: Uint8Array | undefined): Uint8Array {
      if (result) return result;
      const suspects = aad.length > 0 ? "wrong passphrase, key or aad" : "wrong passphrase or key";
      throw new TofucryptError("wrong-key", `authentication failed: ${suspects}, or damaged ciphertext`);
    }

    return {
      async encrypt(plaintext, key: Secret) {
        const data = new Uint8Array(plaintext.length + OVERHEAD);
        await encryptInto(data, plaintext, key);
        return data;
      },

      async decrypt(data, key: Secret) {
        checkLength(data);
        const nonce = data.subarray(0, NONCE_BYTES);
        return authentic(await primitives.openGcm({ key: key.reveal(), nonce, aad }, data.subarray(NONCE_BYTES)));
      },

      inPieces: digests && {
        overhead: OVERHEAD,
        encryptInto,
        digest: digests.sha256,
        digestDecrypted(data, key: Secret) {
          checkLength(data);
          const tagAt = data.length - TAG_BYTES;
          const [nonce, tag] = [data.slice(0, NONCE_BYTES), data.slice(tagAt, data.length)];
          return authentic(digests.sha256OfGcm({ key: key.reveal(), nonce, aad }, data.range(NONCE_BYTES, tagAt), tag));
        },
      },
    };
  },
};

function checkLength(data: { readonly length: number }): void {
  if (data.length >= OVERHEAD) return;
  throw new TofucryptError("wrong-key", "damaged ciphertext: too short to hold a nonce and a tag");
}
