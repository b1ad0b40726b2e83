import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { createSecureServer } from "node:http2";
import protos from "@google-cloud/kms/build/protos/protos.js";
import crc32c from "crc-32/crc32c.js";
import { newAuthority } from "../support/certificates.ts";
import { nextFault } from "../support/key-provider-suite.ts";
import { bodyOf, listen, startProxy } from "../support/servers.ts";
import { SIGN_IN_HOSTS, startSignIn } from "./google-sign-in.ts";

export const KMS_HOST = "cloudkms.googleapis.com";
export const keyNamed = (name) => `projects/p/locations/global/keyRings/r/cryptoKeys/${name}`;

const messages = protos.google.cloud.kms.v1;
const checksum = (bytes) => ({ value: crc32c.buf(bytes) >>> 0 });
const refusal = (status, message, reason) => Object.assign(new Error(message), { status, reason });
const FAULTS = {
  denied: [7, "Permission denied on the resource (or it may not exist).", "IAM_PERMISSION_DENIED"],
  "api-off": [
    7,
    "Cloud Key Management Service (KMS) API has not been used in project 1 before or it is disabled.",
    "SERVICE_DISABLED",
  ],
  disabled: [9, "The version is not enabled, current state is: DISABLED."],
  deleted: [9, "The version is not enabled, current state is: DESTROYED."],
  throttled: [8, "Quota exceeded."],
  outage: [14, "The service is currently unavailable."],
};

/** A google.rpc.Status that holds only an ErrorInfo with this reason. */
function statusDetails(reason) {
  const field = (number, content) => Buffer.concat([Buffer.of(8 * number + 2, content.length), Buffer.from(content)]);
  const info = [field(1, "type.googleapis.com/google.rpc.ErrorInfo"), field(2, field(1, reason))];
  return field(3, Buffer.concat(info)).toString("base64");
}

function encrypt(key, request) {
  const nonce = randomBytes(12);
  const cipher = createCipheriv("aes-256-gcm", key, nonce).setAAD(Buffer.from(request.additionalAuthenticatedData));
  const ciphertext = Buffer.concat([nonce, cipher.update(request.plaintext), cipher.final(), cipher.getAuthTag()]);
  return {
    name: `${request.name}/cryptoKeyVersions/1`,
    ciphertext,
    ciphertextCrc32c: checksum(ciphertext),
    verifiedPlaintextCrc32c: Boolean(request.plaintextCrc32c),
    verifiedAdditionalAuthenticatedDataCrc32c: Boolean(request.additionalAuthenticatedDataCrc32c),
  };
}

function decrypt(key, { ciphertext, additionalAuthenticatedData }) {
  try {
    const cipher = createDecipheriv("aes-256-gcm", key, ciphertext.subarray(0, 12));
    cipher.setAAD(Buffer.from(additionalAuthenticatedData)).setAuthTag(ciphertext.subarray(-16));
    const plaintext = Buffer.concat([cipher.update(ciphertext.subarray(12, -16)), cipher.final()]);
    return { plaintext, plaintextCrc32c: checksum(plaintext), usedPrimary: true };
  } catch {
    throw refusal(3, "Decryption failed: the ciphertext is invalid.");
  }
}

/**
 * Cloud KMS in gRPC over TLS, with the keys "states" and "other", and Google's sign-in. `env` leads a program to
 * both under their real names. `onRequest` and `onReply` may alter a message, as damage on the way would.
 */
export async function startGoogle() {
  const authority = await newAuthority();
  const certificate = await authority.issue([KMS_HOST, ...SIGN_IN_HOSTS]);
  const signIn = await startSignIn(certificate);
  const keys = new Map(["states", "other"].map((name) => [keyNamed(name), randomBytes(32)]));
  const service = { calls: { create: 0, recover: 0 }, requests: [], signIn };

  function answer(method, request, headers) {
    const caller = signIn.bearer(headers.authorization);
    service.requests.push({ ...caller, headers, request });
    if (!/cloudkms|cloud-platform/.test(caller?.scope)) throw refusal(16, "Invalid authentication credentials.");
    const fault = nextFault(service, method === "Encrypt" ? "create" : "recover");
    if (fault === "hang") return undefined;
    if (fault) throw refusal(...FAULTS[fault]);
    if (new URLSearchParams(headers["x-goog-request-params"]).get("name") !== request.name) {
      throw refusal(3, "The request was misrouted.");
    }
    if (!request.name.startsWith("projects/")) throw refusal(3, "Resource name does not match the pattern.");
    if (!keys.has(request.name)) throw refusal(5, `CryptoKey ${request.name} not found.`);
    service.onRequest?.(request);
    for (const field of ["plaintext", "ciphertext", "additionalAuthenticatedData"]) {
      const claimed = request[`${field}Crc32c`];
      if (claimed && Number(claimed.value) !== checksum(request[field]).value) {
        throw refusal(3, `The checksum did not match the data in field ${field}.`);
      }
    }
    const reply = (method === "Encrypt" ? encrypt : decrypt)(keys.get(request.name), request);
    service.onReply?.(reply);
    return messages[`${method}Response`].encode(reply).finish();
  }

  const server = createSecureServer(certificate, async (request, response) => {
    const method = request.url.replace("/google.cloud.kms.v1.KeyManagementService/", "");
    response.setHeader("content-type", "application/grpc");
    try {
      const message = messages[`${method}Request`].decode((await bodyOf(request)).subarray(5));
      const reply = answer(method, message, request.headers);
      if (!reply) return;
      const prefix = Buffer.alloc(5);
      prefix.writeUInt32BE(reply.length, 1);
      response.addTrailers({ "grpc-status": 0 });
      response.write(Buffer.concat([prefix, reply]));
    } catch (error) {
      response.addTrailers({
        "grpc-status": error.status ?? 12,
        "grpc-message": encodeURIComponent(error.message),
        ...(error.reason && { "grpc-status-details-bin": statusDetails(error.reason) }),
      });
      response.write("");
    }
    response.end();
  });
  const kms = await listen(server);
  const proxy = await startProxy({
    [KMS_HOST]: kms.port,
    ...Object.fromEntries(SIGN_IN_HOSTS.map((host) => [host, signIn.port])),
  });
  return Object.assign(service, {
    server,
    proxy,
    env: { HTTPS_PROXY: proxy.url, SSL_CERT_FILE: authority.file },
    close: () => Promise.all([proxy.close(), kms.close(), signIn.close()]),
  });
}
