import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { nextFault } from "../support/key-provider-suite.ts";
import { bodyOf, listen } from "../support/servers.ts";

export const TOKEN = "canary-token-openbao";

/** Statuses and texts are those of Vault's transit engine. */
const FAULTS = {
  denied: [403, "1 error occurred:\n\t* permission denied\n\n"],
  disabled: [400, "ciphertext or signature version is disallowed by policy (too old)"],
  deleted: [400, "encryption key not found"],
  throttled: [429, "rate limit quota exceeded"],
  outage: [502, "bad gateway"],
};

/**
 * A transit engine at any mount, with real AES-GCM under one key per name. `requests` records what it was asked, and
 * `dataKeys` the keys that it made, in base64. A test's `before(name)` is awaited before each answer.
 */
export async function startOpenBao(tls) {
  const service = { calls: { create: 0, recover: 0 }, requests: [], dataKeys: [], version: 1 };
  const keys = new Map();

  async function handle(request, response) {
    const reply = (status, json) => response.writeHead(status).end(JSON.stringify(json));
    const refuse = (status, error) => reply(status, { errors: [error] });
    const isKnown = request.headers["x-vault-token"] === TOKEN;
    if (request.url === "/v1/sys/internal/ui/mounts")
      return isKnown ? reply(200, {}) : refuse(403, "permission denied");
    const body = JSON.parse(await bodyOf(request));
    service.requests.push({ url: request.url, headers: request.headers });
    const [, operation, name] = /\/(datakey\/plaintext|decrypt)\/([^/]+)$/.exec(request.url);
    if (!isKnown) return refuse(403, "permission denied");
    await service.before?.(name);
    const fault = nextFault(service, operation === "decrypt" ? "recover" : "create");
    if (fault) return fault === "hang" || refuse(...FAULTS[fault]);

    if (!keys.has(name)) keys.set(name, randomBytes(32));
    const aad = Buffer.from(body.associated_data ?? "", "base64");
    if (operation !== "decrypt") {
      const [plaintext, nonce] = [randomBytes(body.bits / 8), randomBytes(12)];
      service.dataKeys.push(plaintext.toString("base64"));
      const cipher = createCipheriv("aes-256-gcm", keys.get(name), nonce).setAAD(aad);
      const wrapped = Buffer.concat([nonce, cipher.update(plaintext), cipher.final(), cipher.getAuthTag()]);
      return reply(200, {
        data: {
          plaintext: plaintext.toString("base64"),
          ciphertext: `vault:v${service.version}:${wrapped.toString("base64")}`,
        },
      });
    }
    try {
      const wrapped = Buffer.from(body.ciphertext.replace(/^vault:v\d+:/, ""), "base64");
      const cipher = createDecipheriv("aes-256-gcm", keys.get(name), wrapped.subarray(0, 12));
      cipher.setAAD(aad).setAuthTag(wrapped.subarray(-16));
      return reply(200, {
        data: {
          plaintext: Buffer.concat([cipher.update(wrapped.subarray(12, -16)), cipher.final()]).toString("base64"),
        },
      });
    } catch {
      return refuse(400, "cipher: message authentication failed");
    }
  }
  const server = tls ? createTlsServer(tls, handle) : createServer(handle);
  service.connections = 0;
  server.on("connection", () => service.connections++);
  const { port, close } = await listen(server);
  return Object.assign(service, { port, close, url: `http${tls ? "s" : ""}://127.0.0.1:${port}` });
}
