import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:https";
import { delimiter, join } from "node:path";
import { after, test } from "node:test";
import { newAuthority } from "../../../test/support/certificates.ts";
import { mockClock } from "../../../test/support/clock.ts";
import { kubeconfig, packed } from "../../../test/support/kubernetes.ts";
import { assertFails, BASE_ENV, folderWith, until, writeFiles } from "../../../test/support/run.ts";
import { listen } from "../../../test/support/servers.ts";
import { SERVICE_TIMEOUT_MS } from "../../core/limits.ts";
import { Runtime } from "../../core/runtime.ts";
import { kubernetes } from "./backend.ts";

// Settings and signing in. The store itself is tested against a real server, in test/interop.

const authority = await newAuthority();
const revoked = new Set();
/** Its state is the credential that it was sent. It rejects a token that is revoked, or ends in "-old". */
const echo = createServer(await authority.issue(), ({ headers: { authorization = "" } }, response) => {
  const secret = { metadata: { resourceVersion: "1" }, data: { tfstate: packed(authorization) } };
  response
    .writeHead(authorization.endsWith("-old") || revoked.has(authorization) ? 401 : 200)
    .end(JSON.stringify(secret));
});
const { port, close } = await listen(echo);
after(close);
const CLUSTER = { server: `https://127.0.0.1:${port}`, "certificate-authority-data": btoa(authority.pem) };

async function open(t, values, { env, files, folder = folderWith(files), pod = folderWith() } = {}) {
  const runtime = new Runtime({ env: { ...BASE_ENV, ...env } });
  t.after(() => runtime.close());
  return (await kubernetes(pod)).create({ secret_suffix: "app", ...values }, runtime.context(folder));
}
const sent = async (store) => String(await (await store).read("default", {}));
const refused = (running, code, pattern) => assertFails(running, code, [pattern], ["canary"]);

test("a label names the cluster, the namespace and the Secret, and no credential", async (t) => {
  const label = async (values, options) => (await open(t, values, options)).label("dev");
  assert.equal(
    await label({ host: "https://u:canary@rancher.test/k8s/clusters/c-1/?canary", namespace: "a" }),
    "kubernetes://rancher.test/k8s/clusters/c-1/a/tfstate-dev-app",
  );
  const env = { KUBE_HOST: "b.test:6443", KUBE_NAMESPACE: "b" };
  assert.equal(await label({}, { env }), "kubernetes://b.test:6443/b/tfstate-dev-app");
  const inPod = { env: { KUBERNETES_SERVICE_HOST: "::1", KUBERNETES_SERVICE_PORT: "6443" } };
  assert.equal(
    await label({}, { ...inPod, pod: folderWith({ token: "t" }) }),
    "kubernetes://[::1]:6443/default/tfstate-dev-app",
  );
});

test("of several kubeconfigs the first wins, and the backend's arguments win over all", async (t) => {
  const files = {
    "a/config": "users:\n- name: u\n  user: {tokenFile: token}\n- name: v\n  user: {username: n, password: p}\n",
    "a/token": "first\n",
    b: kubeconfig(CLUSTER, { token: "second" }),
  };
  const env = { KUBE_CONFIG_PATHS: ["absent", "a/config", "b"].join(delimiter) };
  for (const [values, expected] of [
    [{}, "Bearer first"],
    [{ config_paths: ["b", "a/config"] }, "Bearer second"],
    [{ config_path: "b" }, "Bearer second"],
    [{ token: "own" }, "Bearer own"],
    [{ config_context_auth_info: "v" }, `Basic ${btoa("n:p")}`],
  ])
    assert.equal(await sent(open(t, values, { env, files })), expected);
});

test("bad settings are refused without quoting them", async (t) => {
  const files = {
    good: kubeconfig(CLUSTER, { token: "canary" }),
    broken: 'users: [\n  token: "canary\n',
    odd: "current-context: a\ncontexts: canary",
    groups: kubeconfig(CLUSTER, { as: "a", "as-groups": ["canary"] }),
  };
  for (const [values, pattern, env] of [
    [{}, /no cluster is configured/, { KUBECONFIG: "good" }],
    [{ config_path: "absent" }, /does not exist/],
    [{ config_path: "broken" }, /not valid/],
    [{ config_path: "odd" }, /not valid/],
    [{ config_path: "groups" }, /as-groups/],
    [{ config_path: "good", config_context: "prod" }, /no context "prod"/],
    [{ config_path: "good", namespace: "../canary" }, /namespace/],
    [{ config_path: "good", secret_suffix: "A/canary" }, /secret_suffix/],
    [{ config_path: "good", cluster_ca_certificate: "canary" }, /not PEM/],
    [{ config_path: "good" }, /KUBE_INSECURE/, { KUBE_INSECURE: "canary" }],
    [{ host: "ftp://canary" }, /not an https/],
    [{ in_cluster_config: true }, /not a pod/],
  ])
    await refused(sent(open(t, values, { files, env })), "config", pattern);
  const store = await open(t, { config_path: "good" }, { files });
  await refused(store.read("../Dev", {}), "config", /workspace/);
});

const V1 = "client.authentication.k8s.io/v1";
const reply = (status) => `console.log(JSON.stringify({ apiVersion: "${V1}", status: ${status} }))`;
const withPlugin = (script, more) => ({
  config: kubeconfig(CLUSTER, { exec: { apiVersion: V1, command: "node", args: ["plugin.cjs"], ...more } }),
  "plugin.cjs": script,
});
const COUNT = `const fs = require("fs"); fs.appendFileSync("runs", "x"); const runs = fs.statSync("runs").size;`;

test("a plug-in runs once, in the deployment's folder and environment", async (t) => {
  const token =
    "[process.env.A, process.env.B, JSON.parse(process.env.KUBERNETES_EXEC_INFO).spec.cluster.server].join()";
  const more = { env: [{ name: "B", value: "b" }], provideClusterInfo: true };
  const folder = folderWith(withPlugin(COUNT + reply(`{ token: ${token} }`), more));
  const store = await open(t, { config_path: "config" }, { folder, env: { A: "a" } });
  const answers = [...(await Promise.all([sent(store), sent(store)])), await sent(store)];
  assert.deepEqual(answers, Array(3).fill(`Bearer a,b,${CLUSTER.server}`));
  assert.equal(readFileSync(join(folder, "runs"), "utf8"), "x");
});

test("a plug-in runs again when its token is rejected or has expired", async (t) => {
  const status = `{ token: runs === 1 ? "t-old" : "t" + runs, expirationTimestamp: runs === 2 ? "2020-01-01T00:00:00Z" : null }`;
  const store = await open(t, { config_path: "config" }, { files: withPlugin(COUNT + reply(status)) });
  assert.deepEqual([await sent(store), await sent(store), await sent(store)], ["Bearer t2", "Bearer t3", "Bearer t3"]);
});

test("a plug-in that fails, babbles or hangs is named, and its output is not shown", async (t) => {
  const noisy = 'console.log("canary"); console.error("canary");';
  for (const [script, pattern] of [
    [`${noisy} process.exit(3)`, /plug-in node failed with exit status 3/],
    [noisy, /plug-in node gave no credential/],
    [reply('{ token: "canary-old" }'), /rejected the credentials/],
  ]) {
    const files = withPlugin(script);
    await refused(sent(open(t, { config_path: "config" }, { files })), "service", pattern);
  }
  const folder = folderWith(withPlugin(`${noisy} ${COUNT} setInterval(() => {}, 60_000)`));
  const pass = mockClock(t);
  const hanging = refused(sent(open(t, { config_path: "config" }, { folder })), "service", /plug-in node timed out/);
  await until(() => existsSync(join(folder, "runs")), "the plug-in");
  pass(SERVICE_TIMEOUT_MS);
  await hanging;
});

test("a token's file is read again when its token is rejected", async (t) => {
  const folder = folderWith({ config: kubeconfig(CLUSTER, { tokenFile: "token" }), token: "first" });
  const store = await open(t, { config_path: "config" }, { folder });
  assert.equal(await sent(store), "Bearer first");
  writeFiles(folder, { token: "second" });
  revoked.add("Bearer first");
  assert.equal(await sent(store), "Bearer second");
});
