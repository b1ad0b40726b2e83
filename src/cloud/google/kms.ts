import crc32c from "crc-32/crc32c.js";
import type { Call, PluginContext } from "../../core/plugins.ts";
import { callService, retrying } from "../calls.ts";
import type { KmsRequest } from "./kms-client.ts";
import { corrupted, KMS, kmsFailure } from "./kms-errors.ts";
import type { SignInSettings } from "./settings.ts";
import { googleSignIn } from "./sign-in.ts";

const SCOPES = ["https://www.googleapis.com/auth/cloudkms"];

type Checksum = { readonly value: string } | null;

interface EncryptReply {
  readonly ciphertext: Uint8Array;
  readonly ciphertextCrc32c: Checksum;
  readonly verifiedPlaintextCrc32c: boolean;
  readonly verifiedAdditionalAuthenticatedDataCrc32c: boolean;
}

interface DecryptReply {
  readonly plaintext: Uint8Array;
  readonly plaintextCrc32c: Checksum;
  readonly usedPrimary: boolean;
}

export interface KmsKey {
  encrypt(plaintext: Uint8Array, call: Call): Promise<Uint8Array>;
  decrypt(ciphertext: Uint8Array, call: Call): Promise<Pick<DecryptReply, "plaintext" | "usedPrimary">>;
}

/** One key of Cloud KMS. What is sent and what comes back carry checksums, and a damaged exchange is tried again. */
export function kmsKey(context: PluginContext, settings: SignInSettings, name: string, aad: Uint8Array): KmsKey {
  const { env, timeoutMs } = context;
  const signIn = googleSignIn(context, settings, SCOPES);
  const common = { name, additionalAuthenticatedData: aad, additionalAuthenticatedDataCrc32c: checksum(aad) };

  function exchange<Reply>(
    method: KmsRequest["method"],
    fields: object,
    isIntact: (reply: Reply) => boolean,
    call: Call,
  ): Promise<Reply> {
    return callService({ ...retrying(context, KMS), ...signIn.policy(KMS, name) }, call, async (signal) => {
      const headers = await signIn();
      const { kmsClient } = await import("./kms-client.ts");
      signal.throwIfAborted();
      const client = context.shared(
        KMS,
        () => kmsClient(env, timeoutMs),
        (made) => made.close(),
      );
      const sending = client.send({ method, message: { ...common, ...fields }, headers, signal });
      const reply = (await sending.catch((error: unknown) => {
        throw kmsFailure(error, { method, key: name, env, secrets: headers.authorization?.split(" ").slice(1) ?? [] });
      })) as Reply;
      if (!isIntact(reply)) throw corrupted();
      return reply;
    });
  }

  return {
    async encrypt(plaintext, call) {
      const isIntact = (reply: EncryptReply): boolean =>
        reply.verifiedPlaintextCrc32c &&
        (reply.verifiedAdditionalAuthenticatedDataCrc32c || aad.length === 0) &&
        matches(reply.ciphertext, reply.ciphertextCrc32c);
      const fields = { plaintext, plaintextCrc32c: checksum(plaintext) };
      return (await exchange("encrypt", fields, isIntact, call)).ciphertext;
    },

    async decrypt(ciphertext, call) {
      const isIntact = (reply: DecryptReply): boolean => matches(reply.plaintext, reply.plaintextCrc32c);
      const fields = { ciphertext, ciphertextCrc32c: checksum(ciphertext) };
      return exchange("decrypt", fields, isIntact, call);
    },
  };
}

/** The library's result is signed, and Google's is not. */
function checksum(bytes: Uint8Array): { value: string } {
  return { value: String(crc32c.buf(bytes) >>> 0) };
}

function matches(bytes: Uint8Array, claimed: Checksum): boolean {
  return bytes.length > 0 && claimed?.value === checksum(bytes).value;
}
