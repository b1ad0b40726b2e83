import { kmsKey } from "../src/cloud/google/kms.ts";
import { SIGN_IN_ARGUMENTS } from "../src/cloud/google/settings.ts";
import { decodeBase64, encodeBase64 } from "../src/core/base64.ts";
import { configError } from "../src/core/errors.ts";
import { encodeJson } from "../src/core/json.ts";
import { readMetadata } from "../src/core/metadata.ts";
import type { KeyProviderType } from "../src/core/plugins.ts";
import { Secret } from "../src/core/secret.ts";

const MAX_KEY_BYTES = 1024;
const MAX_AAD_BYTES = 64 * 1024;

const ARGUMENTS = {
  kms_encryption_key: { type: "string", required: true },
  key_length: { type: "integer", required: true, tuning: true },
  additional_authenticated_data: { type: "string" },
  ...SIGN_IN_ARGUMENTS,
} as const;

/** Makes a data key here, has Google Cloud KMS wrap it, and stores the wrapped copy. */
export const gcpKms: KeyProviderType<typeof ARGUMENTS> = {
  arguments: ARGUMENTS,

  create(values, context) {
    const { kms_encryption_key: name, key_length: keyLength } = values;
    if (name === "") {
      throw configError("kms_encryption_key is empty", "name a key: projects/P/locations/L/keyRings/R/cryptoKeys/K");
    }
    if (keyLength < 1 || keyLength > MAX_KEY_BYTES) {
      throw configError(`key_length must be from 1 to ${MAX_KEY_BYTES}`, "use 32 for AES-256");
    }
    // As in OpenTofu, the file does not store it: the block must give the same data to read as it gave to write.
    const aad = decodeBase64(values.additional_authenticated_data ?? "");
    if (!aad) throw configError("additional_authenticated_data is not base64", "wrap the text in base64encode()");
    if (aad.length > MAX_AAD_BYTES) throw configError("additional_authenticated_data is over 64 KiB", "shorten it");
    const kms = kmsKey(context, values, name, aad);

    return {
      keyLength,

      async createKey(call) {
        const key = context.primitives.randomBytes(keyLength);
        return { key: new Secret(key), meta: encodeJson({ ciphertext: encodeBase64(await kms.encrypt(key, call)) }) };
      },

      async recoverKey(meta, call) {
        const { ciphertext } = readMetadata(meta, { ciphertext: "bytes" });
        if (!ciphertext?.length) return undefined;
        const { plaintext, usedPrimary } = await kms.decrypt(ciphertext, call);
        // The reply gives no version's number, so only the primary version is known to meet a minimum.
        const isOutdated = context.minKeyVersion === undefined ? undefined : !usedPrimary;
        return new Secret(plaintext, { id: name, version: usedPrimary ? "primary" : "previous", isOutdated });
      },
    };
  },
};
