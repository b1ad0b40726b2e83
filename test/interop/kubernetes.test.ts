import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { parse } from "yaml";
import { Runtime } from "../../src/core/runtime.ts";
import { kubernetes } from "../../src/stores/kubernetes/backend.ts";
import { besideTofu } from "../support/beside-tofu.ts";
import { file } from "../support/engine.ts";
import { kubeconfig, packed, startKubernetes, TOKENS } from "../support/kubernetes.ts";
import { assertFails, BASE_ENV, folderWith, ok, ROOT, tofucrypt, until, writeFiles } from "../support/run.ts";
import { keyed, STATE_SECRET, state } from "../support/samples.ts";
import { storeBatchSuite } from "../support/store-batch-suite.ts";
import { storeKillSuite } from "../support/store-kill-suite.ts";
import { storeSuite } from "../support/store-suite.ts";
import { RELEASES, tofu } from "../support/tofu.ts";
import { withoutHistory } from "../support/without-history.ts";

const server = await startKubernetes();
after(server.close);
const { api } = server;
const shared = () => ({ ...server, close: undefined });
const refused = (running, code, ...patterns) => assertFails(running, code, patterns, [...server.secrets, STATE_SECRET]);
const APPLIED = "kubectl.kubernetes.io/last-applied-configuration";
const leases = ({ namespace }) => `/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases`;
const leaseOf = (place) => api("GET", `${leases(place)}/lock-tfstate-default-app`);

async function placeWith(content, more) {
  const place = await server.fresh();
  await place.put("default", content, more);
  return place;
}

/** Runs the command in a root module that has this backend. */
function commandFor(place, backend = place.backend) {
  const cwd = folderWith({ "main.tf": keyed(1), "backend.tf": `terraform {\n${backend}\n}\n` });
  return Object.assign((...args) => tofucrypt(args, { cwd }), { cwd });
}

async function storeOf(t, place, values = { config_path: place.config }, { env, serviceAccount } = {}) {
  const runtime = new Runtime({ env: { ...BASE_ENV, ...env } });
  t.after(() => runtime.close());
  const settings = { secret_suffix: "app", namespace: place.namespace, ...values };
  return (await kubernetes(serviceAccount)).create(settings, runtime.context(folderWith()));
}

/** Binds a Role with these rules, and waits until the server goes by it. */
async function grant({ namespace }, rules, user = "limited") {
  const group = "rbac.authorization.k8s.io";
  const [base, metadata] = [`/apis/${group}/v1/namespaces/${namespace}`, { name: "tofucrypt" }];
  await api("POST", `${base}/roles`, { metadata, rules });
  const [subjects, roleRef] = [[{ kind: "User", name: user }], { apiGroup: group, kind: "Role", ...metadata }];
  await api("POST", `${base}/rolebindings`, { metadata, subjects, roleRef });
  const spec = { user, resourceAttributes: { namespace, resource: "secrets", verb: rules[0].verbs[0] } };
  const review = () => api("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", { spec });
  await until(async () => (await review()).status.allowed, "the role");
}
const DOCUMENTED = parse(/```yaml\n(.*?)```/s.exec(readFileSync(join(ROOT, "docs/backends.md"), "utf8"))[1]).rules;

storeSuite("kubernetes", shared, {
  workspaces: true,
  oddWorkspace: "pr-1.app",
  orphans: true,
  faults: ["denied", "missing", "hang", "throttled", "upload-cut", "reply-lost", "lock-reply-lost", "unlock"],
});
storeKillSuite("kubernetes", shared);
storeBatchSuite("kubernetes", shared, { isWrite: ({ method, url }) => method === "PUT" && url.includes("/secrets/") });

test("there is no history, so push keeps the replaced state", async () => withoutHistory(await server.fresh()));

const PLUGIN = `const { apiVersion } = JSON.parse(process.env.KUBERNETES_EXEC_INFO);
  console.log(JSON.stringify({ apiVersion, kind: "ExecCredential", status: { token: process.env.GIVEN } }));`;

for (const release of RELEASES) {
  // 1.11.5 rejects every exec block, since it gives the plug-in no interactiveMode.
  const inBlock = release === "1.9.1";
  const signIn = inBlock ? "an exec block" : "a kubeconfig's plug-in";
  test(`locks, migrate and rotate beside tofu ${release}, with ${signIn} and the documented role`, async () => {
    const place = await server.fresh();
    await grant(place, DOCUMENTED);
    const folder = folderWith({ "plugin.cjs": PLUGIN });
    const [apiVersion, args] = ["client.authentication.k8s.io/v1beta1", ["--no-warnings", join(folder, "plugin.cjs")]];
    const env = [{ name: "GIVEN", value: inBlock ? TOKENS.nobody : TOKENS.limited }];
    writeFiles(folder, { config: kubeconfig(place.cluster, { exec: { apiVersion, command: "node", args, env } }) });
    const exec = `exec {
      api_version = "${apiVersion}"
      command = "node"
      args = ${JSON.stringify(args)}
      env = { GIVEN = "${TOKENS.limited}" }
    }`;
    const backend = place.block(`labels = { team = "a" }\n${inBlock ? exec : ""}`);
    await besideTofu({ ...place, backend, env: { KUBE_CONFIG_PATH: join(folder, "config") } }, release);
    const { items } = await api("GET", place.secrets);
    assert.deepEqual(
      items.map(({ data, metadata }) => [Object.keys(data), metadata.annotations, metadata.labels.team]),
      [[["tfstate"], { encoding: "gzip" }, "a"]],
    );
    assert.ok(!(await place.get("default")).includes(STATE_SECRET));
  });
}

test("tofu finds a workspace that we created, and each side lifts a lock of ours by the hint's ID", async (t) => {
  const place = await server.fresh();
  const [store, ours] = [await storeOf(t, place), commandFor(place)];
  const { cwd } = ours;
  writeFiles(cwd, { "new.json": state() });
  await ok(ours("push", "new.json", "--workspace", "dev"));
  await ok(tofu(["init"], { cwd }));
  assert.match((await ok(tofu(["workspace", "list"], { cwd }))).out, /dev/);
  const [made, theirs] = [(await place.secret("dev")).metadata, (await place.secret("default")).metadata];
  assert.deepEqual(
    [made.labels, made.annotations],
    [{ ...theirs.labels, tfstateWorkspace: "dev" }, theirs.annotations],
  );

  for (const lift of [(words) => ours(...words, "--yes"), ([, id]) => tofu(["force-unlock", "-force", id], { cwd })]) {
    await store.lock("default", {});
    const { out, err } = await ours("rotate");
    await ok(lift(/tofucrypt (unlock .*)/.exec(out + err)[1].split(" ")));
    assert.deepEqual((await leaseOf(place)).spec, {});
  }
});

for (const [resource, verb] of DOCUMENTED.flatMap(({ resources, verbs }) =>
  verbs.map((verb) => [resources[0], verb]),
)) {
  test(`a role without ${verb} on ${resource} is told so, and nothing is lost`, async (t) => {
    const place = await placeWith(state());
    const less = (rule) => rule.verbs.filter((granted) => granted !== verb || rule.resources[0] !== resource);
    await grant(
      place,
      DOCUMENTED.map((rule) => ({ ...rule, verbs: less(rule) })),
    );
    const store = await storeOf(t, place, { config_path: place.config, token: TOKENS.limited });
    // Without `update`, a new Lease could be taken but not released. This one exists already.
    if (verb === "update") await api("POST", leases(place), { metadata: { name: "lock-tfstate-default-app" } });
    const workspace = verb === "create" ? "new" : "default";
    async function work() {
      for await (const _ of store.list({}));
      const locked = await store.lock(workspace, { create: true });
      try {
        await locked.read();
        await locked.replace(Buffer.from("{}"));
      } finally {
        await locked.release();
      }
    }
    await refused(work(), "service", `denied ${verb} on ${resource}`, place.namespace);
    assert.equal(String(await place.get("default")), state());
    assert.ok((await api("GET", leases(place))).items.every(({ spec }) => !spec.holderIdentity));
  });
}

test("get and list on Secrets are enough to read, audit and rehearse", async () => {
  const place = await placeWith(state());
  await ok(commandFor(place)("migrate", "--from-plaintext"));
  await grant(place, [{ apiGroups: [""], resources: ["secrets"], verbs: ["get", "list"] }]);
  const ours = commandFor(place, place.block(`config_path = "${place.config}"\ntoken = "${TOKENS.limited}"`));
  assert.equal((await ok(ours("decrypt", "."))).out, state());
  await ok(ours("audit"));
  assert.match((await ours("rotate", "--dry-run")).out, /1 file: 1 rekeyed/);
});

test("a state that fits only as plaintext is refused before any write, also in a dry run", async () => {
  const content = state({ secret: "a".repeat(1_100_000) });
  const place = await placeWith(content);
  const written = [];
  place.onRequest(({ method, url }) => method !== "GET" && url.includes("/secrets") && written.push(url));
  for (const flags of [["--dry-run"], []]) {
    const { status, out, err } = await commandFor(place)("migrate", "--from-plaintext", ...flags);
    assert.equal(status, 1);
    assert.match(out + err, /would take \d+ bytes in its Secret, and Kubernetes allows 1 MiB/);
  }
  assert.deepEqual([written, String(await place.get("default")), (await leaseOf(place)).spec], [[], content, {}]);
});

test("our limit is the server's to the byte, other members included, and they are kept", async (t) => {
  const bytes = Buffer.from(state({ serial: 9, secret: randomBytes(500).toString("hex") }));
  const room = 2 ** 20 - Buffer.byteLength(packed(bytes), "base64");
  const filled = (size) => (secret) => ({ ...secret, data: { ...secret.data, other: btoa("x".repeat(size)) } });
  const place = await placeWith(state(), filled(room + 1));
  const store = await storeOf(t, place);
  await refused(store.rehearseWrite("default", bytes), "limit");
  await assert.rejects(place.put("default", bytes, filled(room + 1)), /Too long/);

  await place.put("default", state(), filled(room));
  const locked = await store.lock("default", {});
  await locked.read();
  await locked.replace(bytes).finally(locked.release);
  assert.match(locked.notes.join(), /100% full/);
  assert.equal(atob((await place.secret("default")).data.other).length, room);
});

test("a plaintext copy in an annotation fails an audit, and goes with the next write", async () => {
  const copy = JSON.stringify({ kind: "Secret", data: { tfstate: packed(state()) } });
  const applied = (secret) => ({
    ...secret,
    metadata: { ...secret.metadata, annotations: { [APPLIED]: copy, owner: "me" } },
  });
  const place = await placeWith(state(), applied);
  const ours = commandFor(place);
  const annotations = async () => (await place.secret("default")).metadata.annotations;
  const { out, err } = await ok(ours("migrate", "--from-plaintext"));
  assert.match(out + err, /removed the annotation kubectl/);
  assert.deepEqual(await annotations(), { owner: "me" });

  // OpenTofu keeps the annotation when it encrypts the state.
  await place.put("default", await place.get("default"), applied);
  const audit = await ours("audit");
  assert.match(audit.out + audit.err, /unencrypted copy of a state in its annotation/);
  assert.notEqual(audit.status, 0);
  await ours("rotate");
  assert.deepEqual(await annotations(), { owner: "me" });
  const clean = await ok(ours("audit"));
  assert.doesNotMatch(clean.out + clean.err, /annotation/);
});

test("listing goes by name and labels over several pages, and reports a state that is no workspace", async (t) => {
  const place = await placeWith(state(), ({ metadata, data }) => ({ metadata: { name: metadata.name }, data }));
  const named = (name, labels) => (secret) => ({
    ...secret,
    metadata: { name, labels: labels ?? secret.metadata.labels },
  });
  await place.put("dev", state());
  await place.put("dev", state(), named("copy-of-dev"));
  await place.put("dev", state(), named("tfstate-bare-app", {}));
  await place.put("a", state(), named("tfstate-a-b-app", { tfstateWorkspace: "a", tfstateSecretSuffix: "b-app" }));
  const others = ["tfstate-keys-app", ...Array.from({ length: 200 }, (_, i) => `other-${i}`)];
  await Promise.all(others.map((name) => api("POST", place.secrets, { metadata: { name } })));
  const [listed, gaps] = [[], []];
  const onGap = ({ location }) => gaps.push(location.split("/").at(-1));
  for await (const { workspace } of (await storeOf(t, place)).list({ onGap })) listed.push(workspace);
  assert.deepEqual([...listed, "|", ...gaps], ["default", "dev", "|", "copy-of-dev", "tfstate-bare-app"]);
});

test("a lock that was lifted stops the write, and the next holder keeps its lock", async (t) => {
  const place = await placeWith(state());
  const store = await storeOf(t, place);
  const first = await store.lock("default", {});
  await first.read();
  await store.orphans.lift("default", (await leaseOf(place)).spec.holderIdentity, {});
  await store.lock("default", {});
  await refused(first.replace(Buffer.from("{}")), "conflict", /lock was lifted/);
  await first.release();
  await refused(store.lock("default", {}), "locked");
  assert.equal(String(await place.get("default")), state());
});

test("a Secret that was deleted, is damaged or is immutable is left as it is", async (t) => {
  const place = await placeWith(state());
  const store = await storeOf(t, place);
  const locked = await store.lock("default", {});
  await locked.read();
  await api("DELETE", `${place.secrets}/tfstate-default-app`);
  await refused(locked.replace(Buffer.from("{}")).finally(locked.release), "conflict");
  assert.equal(await place.secret("default"), undefined);

  for (const tfstate of [btoa(state()), packed(state()).slice(0, 80), ""]) {
    await place.put("default", "", (secret) => ({ ...secret, data: { tfstate } }));
    await refused(store.read("default", {}), "malformed", /not gzip/);
  }
  await place.put("default", state(), (secret) => ({ ...secret, immutable: true }));
  await refused(store.rehearseWrite("default", Buffer.from("{}")), "refused", /immutable/);
});

test("a pod signs in as its service account, and reads a rotated token again", async (t) => {
  const place = await placeWith(state());
  const accounts = `/api/v1/namespaces/${place.namespace}/serviceaccounts`;
  await api("POST", accounts, { metadata: { name: "job" } });
  await grant(place, DOCUMENTED, `system:serviceaccount:${place.namespace}:job`);
  const serviceAccount = folderWith({ token: "expired", "ca.crt": server.authority.pem });
  const env = { KUBERNETES_SERVICE_HOST: "127.0.0.1", KUBERNETES_SERVICE_PORT: String(server.port) };
  const store = await storeOf(t, place, { in_cluster_config: true }, { env, serviceAccount });
  await refused(store.read("default", {}), "service", /rejected the credentials: they have expired/);
  writeFiles(serviceAccount, { token: `${(await api("POST", `${accounts}/job/token`, { spec: {} })).status.token}\n` });
  assert.equal(file(await store.read("default", {})).kind, file(state()).kind);
});

test("a client certificate, impersonation, no credentials, an unknown authority and a wrong path", async (t) => {
  const place = await placeWith(state());
  await grant(place, DOCUMENTED, "tofucrypt test");
  const { cert, key } = await server.authority.issue();
  const read = async (user, cluster) => {
    const config = kubeconfig({ server: server.url, "certificate-authority": "ca.pem", ...cluster }, user);
    const folder = folderWith({ config, "ca.pem": server.authority.pem, "tls/key.pem": key });
    return (await storeOf(t, place, { config_path: join(folder, "config") })).read("default", {});
  };
  const admin = { token: TOKENS.admin };
  assert.equal(String(await read({ "client-certificate-data": btoa(cert), "client-key": "tls/key.pem" })), state());
  await refused(read({ ...admin, as: "nobody" }), "service", "denied get on secrets");
  await refused(read({}), "service", "no credentials");
  await refused(read(admin, { "certificate-authority": "" }), "service", "TLS failed");
  await refused(read(admin, { server: `${server.url}/wrong` }), "service", "not that of a Kubernetes API");
});
