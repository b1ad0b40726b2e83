import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { tool } from "../../scripts/tools.mjs";
import { newAuthority } from "./certificates.ts";
import { folderWith } from "./run.ts";
import { bodyOf, freePort, listen, startProgram } from "./servers.ts";

const ROOT_TOKEN = "made-up-root-token";
export const CHUNK_BYTES = 524_288;
/** The policy that docs/backends.md#consul gives. */
export const policy = (path) => `key_prefix "${path}" { policy = "write" }\nsession_prefix "" { policy = "write" }`;

/**
 * Real Consul on loopback, which denies whatever a token does not allow. Its `https` port has TLS under `authority`,
 * and wants a client certificate. `api` calls it with every right. `fresh` is for `storeSuite`.
 */
export async function startConsul() {
  const authority = await newAuthority();
  const home = folderWith(await authority.issue(["consul.test"]));
  const [http, https, server, serf_lan] = await Promise.all([freePort(), freePort(), freePort(), freePort()]);
  const config = {
    node_name: "test",
    bind_addr: "127.0.0.1",
    client_addr: "127.0.0.1",
    ports: { http, https, server, serf_lan, serf_wan: -1, dns: -1, grpc: -1 },
    disable_update_check: true,
    connect: { enabled: false },
    log_level: "err",
    primary_datacenter: "dc1",
    acl: { enabled: true, default_policy: "deny", tokens: { master: ROOT_TOKEN, agent: ROOT_TOKEN } },
    ...{ ca_file: authority.file, cert_file: join(home, "cert"), key_file: join(home, "key") },
    verify_incoming_https: true,
  };

  async function api(method, path, body) {
    const headers = { "x-consul-token": ROOT_TOKEN };
    const reply = await fetch(`http://127.0.0.1:${http}/v1/${path}`, { method, headers, body });
    const text = await reply.text();
    assert.ok(reply.ok || reply.status === 404, text);
    return reply.ok ? JSON.parse(text) : undefined;
  }
  const program = await startProgram(tool("consul"), ["agent", "-dev", "-config-file=config.json"], {
    cwd: folderWith({ "config.json": JSON.stringify(config) }),
    // A session needs the node's health check, which the leader registers last.
    ready: async () => (await api("GET", "health/node/test")).length > 0,
  });

  const secrets = [ROOT_TOKEN];
  async function newToken(Rules) {
    const { ID } = await api("PUT", "acl/policy", JSON.stringify({ Name: `policy-${secrets.length}`, Rules }));
    const token = await api("PUT", "acl/token", JSON.stringify({ Policies: [{ ID }] }));
    secrets.push(token.SecretID);
    return token;
  }

  const kv = (method, key, body) => api(method, `kv/${encodeURI(key)}`, body);
  /** The values below a prefix, by key. */
  async function entries(prefix) {
    const found = (await api("GET", `kv/${encodeURI(prefix)}?recurse`)) ?? [];
    return Object.fromEntries(found.map(({ Key, Value }) => [Key, Buffer.from(Value ?? "", "base64")]));
  }

  const fronts = [];
  /** `settings` go into the backend block. With `chunked`, `put` stores chunks, and leaves the old ones behind. */
  async function place({ settings = "", chunked = false, ending = "" } = {}) {
    const front = await startFront(http);
    const stem = `team ${fronts.push(front)}/app`;
    const path = stem + ending;
    const token = (await newToken(policy(path.replace(/\/$/, "")))).SecretID;
    const keyOf = (workspace) => (workspace === "default" ? path : `${path}-env:${workspace}`);

    /** Stores chunks as OpenTofu does, but no index. */
    async function putChunks(workspace, content, packed = Buffer.from(content)) {
      const hash = createHash("md5").update(content).digest("hex");
      const chunks = [];
      for (let at = 0; at < packed.length; at += CHUNK_BYTES) {
        chunks.push(`${keyOf(workspace).replace(/\/$/, "")}/tfstate.${hash}/${chunks.length}`);
        await kv("PUT", chunks.at(-1), packed.subarray(at, at + CHUNK_BYTES));
      }
      return { chunks, "current-hash": hash };
    }
    async function put(workspace, content) {
      const isCut = chunked || content.length > CHUNK_BYTES;
      await kv("PUT", keyOf(workspace), isCut ? JSON.stringify(await putChunks(workspace, content)) : content);
    }
    async function get(workspace) {
      const all = await entries(stem);
      const value = all[keyOf(workspace)];
      const isIndex = value?.includes('"current-hash"');
      const packed = isIndex ? Buffer.concat(JSON.parse(value).chunks.map((key) => all[key])) : value;
      return packed?.[0] === 0x1f ? gunzipSync(packed) : packed;
    }
    const address = `127.0.0.1:${front.port}`;
    return {
      ...front,
      ...{ path, address, token, put, putChunks, get },
      entries: () => entries(stem),
      backend: `backend "consul" {\naddress = "${address}"\npath = "${path}"\naccess_token = "${token}"\n${settings}\n}`,
      env: {},
      url: (workspace) => `consul://${address}/${keyOf(workspace)}`,
      flags: ["--backend-config", `access_token=${token}`],
    };
  }

  async function close() {
    await Promise.all([program.close(), ...fronts.map((front) => front.close())]);
  }
  return { https, authority, api, kv, newToken, place, fresh: () => place(), close, secrets };
}

const isWrite = (_, body) => body.includes('"Verb":"cas"');
/** Which requests each fault meets. The others meet any. */
const MEETS = {
  "upload-cut": isWrite,
  "reply-lost": isWrite,
  "too-large": isWrite,
  "lock-reply-lost": (_, body) => body.includes('"Verb":"lock"'),
  unlock: ({ url }) => url.includes("/session/destroy/"),
};
const STATUSES = { denied: 403, missing: 404, "too-large": 413, throttled: 429, unlock: 500 };

/** Passes requests on, and spoils them as `storeSuite` describes. The callback of `onRequest` gets each, and its body. */
async function startFront(port) {
  const plan = { before() {} };
  async function serve(incoming, response) {
    const body = await bodyOf(incoming);
    await plan.before(incoming, body);
    const isMet = plan.fault && (MEETS[plan.fault]?.(incoming, body) ?? true) && plan.count-- > 0;
    const fault = isMet ? plan.fault : undefined;
    if (fault === "hang") return;
    if (fault === "upload-cut") return response.destroy();
    if (STATUSES[fault]) return response.writeHead(STATUSES[fault]).end();
    const { method, url: path, headers } = incoming;
    const upstream = request({ host: "127.0.0.1", port, method, path, headers }, (reply) => {
      if (fault) return reply.resume() && response.destroy();
      reply.on("error", () => response.destroy()).pipe(response.writeHead(reply.statusCode, reply.headers));
    });
    upstream.on("error", () => response.destroy()).end(body);
  }
  return {
    ...(await listen(createServer((incoming, response) => serve(incoming, response).catch(() => response.destroy())))),
    fail: (fault, count) => void Object.assign(plan, { fault, count }),
    onRequest: (before) => void Object.assign(plan, { before }),
  };
}
