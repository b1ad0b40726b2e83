import * as crypto from "node:crypto";
import { createServer as createHttpServer } from "node:http";
import { createServer } from "node:https";
import { newAuthority } from "../support/certificates.ts";
import { nextFault } from "../support/key-provider-suite.ts";
import { bodyOf, listen, startProxy } from "../support/servers.ts";
import { answerSignIn, CLIENT, SECRET, TENANT, TOKEN } from "./azure-entra.ts";

export const VAULT = "kv1.vault.azure.net";
export const HSM = "hsm1.managedhsm.azure.net";
/** Demands a token that is made out to Key Vault, though it is not in that domain. */
export const OUTSIDER = "kv1.example.com";
export const WITH_SECRET = { ARM_TENANT_ID: TENANT, ARM_CLIENT_ID: CLIENT, ARM_CLIENT_SECRET: SECRET };
const LOGINS = ["login.microsoftonline.com", "login.microsoftonline.us", "login.example.com", "management.example.com"];

const failure = (status, code, message, inner) => [status, { error: { code, message, innererror: { code: inner } } }];
const NOT_FOUND = failure(404, "KeyNotFound", "A key with that name or id was not found in this key vault.");
const FAULTS = {
  denied: failure(403, "Forbidden", "Caller is not authorized to perform action on resource.", "ForbiddenByRbac"),
  firewall: failure(403, "Forbidden", "Client address is not authorized.", "ForbiddenByFirewall"),
  disabled: failure(403, "Forbidden", "Operation is not allowed on a disabled key.", "KeyDisabled"),
  expired: failure(403, "Forbidden", "Operation encrypt is not allowed on an expired key."),
  deleted: NOT_FOUND,
  throttled: failure(429, "Throttled", "Too many requests were received."),
  outage: failure(503, "ServiceUnavailable", "Try again."),
};

/**
 * Key Vault, Managed HSM and Entra ID under their real names, behind a proxy that `env` leads to and that refuses
 * every other host. `local` is a plain address for managed identities. The keys are "states" and "other" (RSA), and
 * "aes128" and "aes256". `requests` lists each request to a vault that had a good token, and `way` how it was got.
 */
export async function startAzure() {
  const keys = new Map();
  const azure = {
    calls: { create: 0, recover: 0 },
    requests: [],
    signIns: 0,
    challenges: 0,
    tokenSeconds: 3600,
    rotate(name) {
      const bits = /^aes(\d+)/.exec(name)?.[1];
      const key = bits
        ? crypto.randomBytes(bits / 8)
        : crypto.generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey;
      const version = crypto.randomBytes(16).toString("hex");
      keys.set(name, [{ version, key, created: 1.7e9 + (keys.get(name)?.length ?? 0) }, ...(keys.get(name) ?? [])]);
      return version;
    },
  };
  for (const name of ["states", "other", "aes128", "aes256"]) azure.rotate(name);

  function answerVault({ method, headers }, url, body) {
    const resource = url.host === HSM ? "https://managedhsm.azure.net" : "https://vault.azure.net";
    const [token, way, audience] = headers.authorization?.split("|") ?? [];
    if (token !== `Bearer ${TOKEN}` || audience !== resource || azure.isRevoked?.(headers.authorization)) {
      azure.challenges++;
      const challenge = `Bearer authorization="https://${LOGINS[0]}/${TENANT}", resource="${resource}"`;
      return [...failure(401, "Unauthorized", "No valid token."), { "www-authenticate": challenge }];
    }
    azure.way = way;
    azure.requests.push(`${method} ${url.pathname}`);
    const listed = keys.get(/^\/keys\/([^/]+)\/versions$/.exec(url.pathname)?.[1]);
    if (listed && !azure.deniesListing) {
      const kid = (version) => url.origin + url.pathname.replace(/versions$/, version);
      return [200, { value: listed.map(({ version, created }) => ({ kid: kid(version), attributes: { created } })) }];
    }
    const [, name, wanted, operation] = /^\/keys\/([^/]+)\/(?:(\w*)\/)?(encrypt|decrypt)$/.exec(url.pathname) ?? [];
    if (method !== "POST" || !operation) return FAULTS.denied;
    const fault = nextFault(azure, operation === "encrypt" ? "create" : "recover");
    if (fault) return FAULTS[fault];
    const found = keys.get(name)?.find(({ version }) => !wanted || version === wanted);
    if (!found) return NOT_FOUND;
    try {
      const results = Object.entries(compute(operation, found.key, JSON.parse(body)));
      const encoded = Object.fromEntries(results.map(([field, bytes]) => [field, bytes.toString("base64url")]));
      return [200, { kid: `${url.origin}/keys/${name}/${found.version}`, ...encoded }];
    } catch {
      return failure(400, "BadParameter", "The parameter is incorrect.");
    }
  }

  async function handle(request, response) {
    const url = new URL(request.url, `https://${request.headers.host}`);
    const body = (await bodyOf(request)).toString();
    const isVault = [VAULT, HSM, OUTSIDER].includes(url.host);
    if (!isVault && azure.entraHangs) return void azure.entraHangs();
    const answer = isVault ? answerVault(request, url, body) : answerSignIn(azure, request, url, body);
    if (!answer) return;
    response.writeHead(answer[0], { "content-type": "application/json", ...answer[2] }).end(JSON.stringify(answer[1]));
  }

  const hosts = [VAULT, HSM, OUTSIDER, ...LOGINS];
  const authority = await newAuthority();
  const secure = await listen(createServer(await authority.issue(hosts), handle));
  const plain = await listen(createHttpServer(handle));
  const proxy = await startProxy(Object.fromEntries(hosts.map((host) => [host, secure.port])));
  return Object.assign(azure, {
    env: { HTTPS_PROXY: proxy.url, HTTP_PROXY: proxy.url, SSL_CERT_FILE: authority.file },
    local: `http://127.0.0.1:${plain.port}`,
    seen: proxy.seen,
    close: () => Promise.all([secure.close(), plain.close(), proxy.close()]),
  });
}

function compute(operation, key, { alg, ...fields }) {
  const [value, iv, tag, aad] = ["value", "iv", "tag", "aad"].map((name) =>
    Buffer.from(fields[name] ?? "", "base64url"),
  );
  if (alg !== (Buffer.isBuffer(key) ? `A${key.length * 8}GCM` : "RSA-OAEP-256")) throw new Error("another algorithm");
  if (!Buffer.isBuffer(key)) {
    const rsa = operation === "encrypt" ? crypto.publicEncrypt : crypto.privateDecrypt;
    return { value: rsa({ key, oaepHash: "sha256" }, value) };
  }
  const name = `aes-${key.length * 8}-gcm`;
  if (operation === "decrypt") {
    const decipher = crypto.createDecipheriv(name, key, iv).setAAD(aad).setAuthTag(tag);
    return { value: Buffer.concat([decipher.update(value), decipher.final()]) };
  }
  const fresh = crypto.randomBytes(12);
  const cipher = crypto.createCipheriv(name, key, fresh).setAAD(aad);
  return { value: Buffer.concat([cipher.update(value), cipher.final()]), iv: fresh, tag: cipher.getAuthTag() };
}
