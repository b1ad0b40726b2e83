import assert from "node:assert/strict";
import { createPublicKey } from "node:crypto";
import { Agent, createServer } from "node:https";
import { dirname, join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import { tool } from "../../scripts/tools.mjs";
import { send } from "../../src/cloud/http.ts";
import { newAuthority } from "./certificates.ts";
import { folderWith } from "./run.ts";
import { bodyOf, freePort, listen, startProgram } from "./servers.ts";

/** Each user's token. `admin` may do anything, and the others what a test grants them. */
export const TOKENS = { admin: "canary-admin-3c1f", limited: "canary-limited-9b2e", nobody: "canary-nobody-77aa" };
export const packed = (bytes) => gzipSync(bytes).toString("base64");

/** A kubeconfig with one context. */
export const kubeconfig = (cluster, user) =>
  JSON.stringify({
    apiVersion: "v1",
    kind: "Config",
    "current-context": "test",
    contexts: [{ name: "test", context: { cluster: "c", user: "u", namespace: "never-used" } }],
    clusters: [{ name: "c", cluster }],
    users: [{ name: "u", user }],
  });

/**
 * Real kube-apiserver and etcd on loopback, with RBAC. `api` calls it as the administrator, and `authority` signs its
 * certificate and its clients'. `fresh` is for `storeSuite`, and gives a namespace behind a front of its own.
 */
export async function startKubernetes() {
  const authority = await newAuthority();
  const tls = await authority.issue();
  const tokens = Object.entries(TOKENS).map(
    ([user, token]) => `${token},${user},${user},${user === "admin" ? "system:masters" : "users"}\n`,
  );
  const verifying = createPublicKey(tls.key).export({ type: "spki", format: "pem" });
  const cwd = folderWith({ ...tls, verifying, tokens: tokens.join("") });
  const [port, clientPort, peerPort] = await Promise.all([freePort(), freePort(), freePort()]);
  const [url, clients, peers] = [
    `https://127.0.0.1:${port}`,
    `http://127.0.0.1:${clientPort}`,
    `http://127.0.0.1:${peerPort}`,
  ];
  const flags = (values) => Object.entries(values).map(([name, value]) => `--${name}=${value}`);

  const agent = new Agent({ keepAlive: true, ca: authority.pem });
  const pass = (method, path, headers, body) =>
    send({ service: "test", agent, method, url: new URL(url + path), headers, body, limit: 2 ** 26 });
  async function api(method, path, json) {
    const headers = { authorization: `Bearer ${TOKENS.admin}`, "content-type": "application/json" };
    const { status, body } = await pass(method, path, headers, json && Buffer.from(JSON.stringify(json)));
    if (method === "GET" && status === 404) return undefined;
    assert.ok(status < 300, Buffer.from(body).toString());
    return JSON.parse(Buffer.from(body).toString());
  }

  const etcd = await startProgram(
    join(dirname(tool("kubernetes")), "etcd"),
    flags({
      "data-dir": "etcd",
      "listen-client-urls": clients,
      "advertise-client-urls": clients,
      "listen-peer-urls": peers,
      "initial-advertise-peer-urls": peers,
      "initial-cluster": `default=${peers}`,
    }),
    { cwd, port: clientPort },
  );
  const apiServer = await startProgram(
    tool("kubernetes"),
    flags({
      "etcd-servers": clients,
      "bind-address": "127.0.0.1",
      "advertise-address": "127.0.0.1",
      "secure-port": port,
      "endpoint-reconciler-type": "none",
      "authorization-mode": "RBAC",
      "tls-cert-file": "cert",
      "tls-private-key-file": "key",
      "client-ca-file": authority.file,
      "token-auth-file": "tokens",
      "service-account-key-file": "verifying",
      "service-account-signing-key-file": "key",
      "service-account-issuer": "https://localhost",
      "service-cluster-ip-range": "10.0.0.0/24",
    }),
    { cwd, ready: async () => (await pass("GET", "/readyz", {})).status === 200 },
  );

  const fronts = [];
  let count = 0;
  async function fresh() {
    const namespace = `team-${++count}`;
    await api("POST", "/api/v1/namespaces", { metadata: { name: namespace } });
    const front = await startFront(tls, pass);
    fronts.push(front);
    const cluster = { server: `https://127.0.0.1:${front.port}`, "certificate-authority": authority.file };
    const config = join(folderWith({ config: kubeconfig(cluster, { token: TOKENS.admin }) }), "config");
    const secrets = `/api/v1/namespaces/${namespace}/secrets`;
    const secret = (workspace) => api("GET", `${secrets}/tfstate-${workspace}-app`);
    const block = (more = "") =>
      `backend "kubernetes" {\nsecret_suffix = "app"\nnamespace = "${namespace}"\n${more}\n}`;
    return {
      ...front,
      namespace,
      cluster,
      config,
      secrets,
      secret,
      block,
      backend: block(`config_path = ${JSON.stringify(config)}`),
      env: {},
      /** `more` changes the Secret before it is stored. */
      async put(workspace, bytes, more = (object) => object) {
        const name = `tfstate-${workspace}-app`;
        const labels = { tfstate: "true", tfstateSecretSuffix: "app", tfstateWorkspace: workspace };
        const object = more({ metadata: { name, labels }, data: { tfstate: packed(bytes) } });
        const path = `${secrets}/${object.metadata.name}`;
        await ((await api("GET", path)) ? api("PUT", path, object) : api("POST", secrets, object));
      },
      async get(workspace) {
        const stored = (await secret(workspace))?.data?.tfstate;
        return stored && gunzipSync(Buffer.from(stored, "base64"));
      },
    };
  }

  async function close() {
    await Promise.all([...fronts.map((front) => front.close()), apiServer.close(), etcd.close()]);
    agent.destroy();
  }
  return { url, port, authority, api, fresh, close, secrets: Object.values(TOKENS) };
}

const writes = (resource) => (request) => request.method !== "GET" && request.url.includes(`/${resource}`);
/** Which requests a fault meets. The others meet any. */
const MEETS = {
  "upload-cut": writes("secrets"),
  "reply-lost": writes("secrets"),
  "lock-reply-lost": (request, body) => writes("leases")(request) && body.includes('"holderIdentity"'),
  unlock: (request, body) => writes("leases")(request) && !body.includes('"holderIdentity"'),
};

/** Passes requests on, and spoils them as `storeSuite` describes. The real server does the denying. */
async function startFront(tls, pass) {
  const plan = { before() {} };
  async function serve(request, response) {
    const body = await bodyOf(request);
    await plan.before(request);
    const meets = plan.fault && (MEETS[plan.fault]?.(request, body) ?? true);
    const fault = meets && plan.count-- > 0 ? plan.fault : "";
    if (fault === "hang") return;
    if (fault === "upload-cut") return void response.destroy();
    if (fault === "throttled" || fault === "unlock")
      return void response.writeHead(fault === "unlock" ? 503 : 429).end();
    const { "transfer-encoding": _, ...headers } = request.headers;
    if (fault === "denied") headers.authorization = `Bearer ${TOKENS.nobody}`;
    const path = fault === "missing" ? request.url.replace(/team-\d+/, "gone") : request.url;
    const reply = await pass(request.method, path, headers, body.length > 0 ? body : undefined);
    if (fault.endsWith("reply-lost")) return void response.destroy();
    response.writeHead(reply.status, reply.headers).end(reply.body);
  }
  const server = createServer(tls, (request, response) => serve(request, response).catch(() => response.destroy()));
  return {
    ...(await listen(server)),
    fail: (fault, count) => void Object.assign(plan, { fault, count }),
    onRequest: (before) => void Object.assign(plan, { before }),
  };
}
