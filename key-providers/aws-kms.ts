import { AWS_ARGUMENTS } from "../src/cloud/aws/arguments.ts";
import { awsClient } from "../src/cloud/aws/client.ts";
import type { Action } from "../src/cloud/aws/errors.ts";
import { awsSettings } from "../src/cloud/aws/settings.ts";
import { serviceError } from "../src/cloud/faults.ts";
import { encodeBase64 } from "../src/core/base64.ts";
import { configError, TofucryptError } from "../src/core/errors.ts";
import { encodeJson } from "../src/core/json.ts";
import { damagedMetadata, readMetadata } from "../src/core/metadata.ts";
import type { KeyProviderType } from "../src/core/plugins.ts";
import { Secret } from "../src/core/secret.ts";

const ARGUMENTS = {
  kms_key_id: { type: "string", required: true },
  key_spec: { type: "string", required: true, tuning: true },
  encryption_context: { type: "string-map" },
  // We never call IAM, so any endpoint for it will do.
  endpoints: { type: { iam: { type: "string" }, sts: { type: "string" } }, block: true },
  ...AWS_ARGUMENTS,
} as const;

/** The longest ciphertext that KMS makes or takes. */
const MAX_BLOB_BYTES = 6144;

/** Has AWS KMS make a data key, and stores the wrapped copy. */
export const awsKms: KeyProviderType<typeof ARGUMENTS> = {
  arguments: ARGUMENTS,

  create(values, context) {
    const { kms_key_id: KeyId, key_spec: KeySpec } = values;
    if (KeyId === "") throw configError("kms_key_id is empty", "give a key's ID, alias or ARN");
    if (KeySpec !== "AES_256" && KeySpec !== "AES_128") {
      throw configError("unsuitable key_spec", 'use "AES_256" or "AES_128"');
    }
    const keyLength = KeySpec === "AES_256" ? 32 : 16;
    const encryption_context = encryptionContext(values.encryption_context);
    // Unlike the s3 backend, OpenTofu's key provider sends https through http_proxy where nothing else is set for it.
    const { HTTPS_PROXY, https_proxy: lowerCase } = context.env;
    const https_proxy = values.https_proxy ?? (HTTPS_PROXY || lowerCase ? undefined : values.http_proxy);
    const request = awsClient(context, awsSettings({ ...values, https_proxy }, context), {
      name: "AWS KMS",
      id: "KMS",
      connect: async (config) => (await import("../src/cloud/aws/kms.ts")).kmsClient(config),
    });
    const action = (permission: string): Action => ({
      permission,
      resource: `the key ${KeyId}`,
      explain: (name) => refusal(name, KeyId),
    });

    return {
      keyLength,

      async createKey(call) {
        const { Plaintext, CiphertextBlob } = await request(action("kms:GenerateDataKey"), call, (kms, options) =>
          kms.generateDataKey({ KeyId, KeySpec, EncryptionContext: encryption_context }, options),
        );
        if (Plaintext?.length !== keyLength || !CiphertextBlob?.length) throw incomplete();
        const meta = encodeJson({ ciphertext_blob: encodeBase64(CiphertextBlob), encryption_context });
        return { key: new Secret(Plaintext), meta };
      },

      // As in OpenTofu, the context comes from the file, so changing it in the block locks nothing out.
      // The key comes from the block: without it, KMS would unwrap under any key that the file's author chose.
      async recoverKey(meta, call) {
        const stored = readMetadata(meta, { ciphertext_blob: "bytes", encryption_context: "object" });
        const CiphertextBlob = stored.ciphertext_blob;
        if (!CiphertextBlob?.length) return undefined;
        if (CiphertextBlob.length > MAX_BLOB_BYTES) throw damagedMetadata("its ciphertext_blob is too long for KMS");
        const EncryptionContext = encryptionContext(stored.encryption_context);
        const reply = await request(action("kms:Decrypt"), call, (kms, options) =>
          kms.decrypt({ KeyId, CiphertextBlob, EncryptionContext }, options),
        );
        const { Plaintext, KeyId: id = KeyId, KeyMaterialId: version } = reply;
        if (!Plaintext?.length) throw incomplete();
        return new Secret(Plaintext, { id, version, isForeign: !mayName(KeyId, id) });
      },
    };
  },
};

/** AWS refuses a key other than the one that a request names, but some services with its API ignore the name. */
function mayName(configured: string, arn: string): boolean {
  const keyId = (name: string): string => name.replace(/^.*:key\//s, "");
  return /(^|:)alias\//.test(configured) || keyId(configured) === keyId(arn);
}

/** Sorted, and left out when empty, as Go writes it. */
function encryptionContext(given: Record<string, unknown> = {}): Record<string, string> | undefined {
  const pairs = Object.entries(given).map(([name, value]) => {
    if (typeof value !== "string") throw damagedMetadata("its encryption_context holds more than strings");
    return [name, value] as const;
  });
  return pairs.length > 0 ? Object.fromEntries(pairs.sort(([a], [b]) => (a < b ? -1 : 1))) : undefined;
}

function refusal(name: string, key: string): TofucryptError | undefined {
  switch (name) {
    case "IncorrectKeyException":
      return new TofucryptError("wrong-key", `wrong key: the key ${key} did not wrap this data key`, {
        hint: "check kms_key_id; an alias may have been moved to another key",
      });
    case "InvalidCiphertextException":
      return new TofucryptError("wrong-key", `wrong key or encryption context: the key ${key} cannot unwrap this`, {
        hint: "check kms_key_id; if it is right, the file's metadata was altered",
      });
    case "DisabledException":
      return serviceError(`the key ${key} is disabled`, "enable it with `aws kms enable-key`");
    case "NotFoundException":
      return serviceError(
        `the key ${key} was not found, or is deleted`,
        "check kms_key_id, the region and the account",
      );
    case "KMSInvalidStateException":
      return serviceError(
        `the key ${key} is about to be deleted, or lacks its key material`,
        "`aws kms describe-key` shows its state, and `aws kms cancel-key-deletion` may still save it",
      );
    case "InvalidKeyUsageException":
      return serviceError(`the key ${key} cannot wrap data keys`, "use a symmetric key for ENCRYPT_DECRYPT");
    default:
      return undefined;
  }
}

function incomplete(): TofucryptError {
  return serviceError("the reply of AWS KMS holds no usable key", "check that the endpoint is a KMS endpoint");
}
