import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { after, test } from "node:test";
import { gzipSync } from "node:zlib";
import { consul } from "../../src/stores/consul/backend.ts";
import { besideTofu } from "../support/beside-tofu.ts";
import { newAuthority } from "../support/certificates.ts";
import { policy, startConsul } from "../support/consul.ts";
import { auditIn, file, migrateIn, rotateIn, runtimeWith, sealWith } from "../support/engine.ts";
import { assertFails, folderWith, jsonLines, ok, tofucrypt, until, writeFiles } from "../support/run.ts";
import { bothTargets, keyed, passphraseMethod, STATE_SECRET, state, terraform } from "../support/samples.ts";
import { storeBatchSuite } from "../support/store-batch-suite.ts";
import { storeKillSuite } from "../support/store-kill-suite.ts";
import { storeSuite } from "../support/store-suite.ts";
import { RELEASES, tofu } from "../support/tofu.ts";

const server = await startConsul();
after(server.close);
const shared = (options) => () => ({ ...server, fresh: () => server.place(options), close: undefined });

const refused = (running, code, ...patterns) => assertFails(running, code, patterns, [...server.secrets, STATE_SECRET]);
/** It fills three chunks, and two in gzip. Each part shows the secret. */
const largeValue = () => Array.from({ length: 12 }, () => STATE_SECRET + randomBytes(72_000).toString("base64")).join();
const largeState = (serial = 3) => state({ serial, secret: largeValue() });
const keysOf = async (place) => Object.keys(await place.entries());
const exposed = async (place) =>
  Object.entries(await place.entries()).flatMap(([key, value]) => (value.includes(STATE_SECRET) ? key : []));

function storeOf({ address, path, token }, values = {}, env = {}, folder = folderWith()) {
  const runtime = runtimeWith(env);
  after(() => runtime.close());
  return consul.create({ address, path, access_token: token, ...values }, runtime.context(folder));
}

async function project(options) {
  const place = await server.place(options);
  const cwd = folderWith({ "main.tf": keyed(1), "backend.tf": `terraform {\n${place.backend}\n}\n` });
  return { place, cwd, ours: (...args) => tofucrypt(args, { cwd }) };
}

/** Replaces the default state under the lock. `meanwhile` runs between the read and the write. */
async function write(store, content, meanwhile = () => {}) {
  const locked = await store.lock(store.stateOf("default"), {});
  try {
    await locked.read();
    await meanwhile();
    await locked.replace(Buffer.from(content));
    return locked.notes;
  } finally {
    await locked.release();
  }
}

const faults = ["denied", "missing", "throttled", "hang", "upload-cut", "reply-lost", "lock-reply-lost", "unlock"];
storeSuite("consul", shared(), { workspaces: true, orphans: true, url: true, faults });
storeKillSuite("consul", shared({ chunked: true }), { history: true });
storeBatchSuite("consul", shared(), { isWrite: (_, body) => body.includes('"Verb":"cas"') });

test("consul: a token's file is read again when its token is deleted, and a fixed token stops the batch", async () => {
  const place = await server.place();
  await place.put("default", state());
  const [first, folder] = [await server.newToken(policy(place.path)), folderWith()];
  writeFiles(folder, { token: first.SecretID });
  const store = storeOf({ ...place, token: undefined }, {}, { CONSUL_HTTP_TOKEN_FILE: "token" }, folder);
  await store.read(place.path, {});
  await server.api("DELETE", `acl/token/${first.AccessorID}`);
  writeFiles(folder, { token: place.token });
  assert.equal(Buffer.from(await store.read(place.path, {})).toString(), state());

  const backend = (name) => place.backend.replace(place.token, first.SecretID).replace(place.path, name);
  const modules = Array.from({ length: 40 }, (_, i) => `r${i}`).map((name) => [
    `${name}/main.tf`,
    `${keyed(1)}terraform {\n${backend(name)}\n}\n`,
  ]);
  const result = await tofucrypt(["rotate", "--json", "--concurrency=1"], {
    cwd: folderWith(Object.fromEntries(modules)),
  });
  const { halts, notReached } = jsonLines(result).at(-1);
  assert.deepEqual([result.status, halts.length, notReached > 0], [1, 1, true]);
  assert.match(halts[0].reason, /does not know the token/);
});

for (const [i, release] of RELEASES.entries()) {
  test(`consul: locks, migrate and rotate beside tofu ${release}`, async () =>
    besideTofu(await server.place({ settings: `gzip = ${i > 0}` }), release));
}

for (const gzip of [false, true]) {
  test(`consul: tofu's chunks migrate, and those of a workspace that it deleted are scrubbed; gzip ${gzip}`, async () => {
    const { place, cwd, ours } = await project({ settings: `gzip = ${gzip}`, ending: gzip ? "/" : "" });
    const theirs = (...args) => ok(tofu(args, { cwd }));
    writeFiles(cwd, { "main.tf": 'output "v" {\nvalue = file("value")\nsensitive = true\n}', value: largeValue() });
    await theirs("init");
    await theirs("workspace", "new", "gone");
    await theirs("apply", "-auto-approve");
    await theirs("workspace", "select", "default");
    await theirs("workspace", "delete", "-force", "gone");
    await theirs("apply", "-auto-approve");
    const chunks = async () => (await keysOf(place)).filter((key) => /\/tfstate\.\w+\/\d$/.test(key));
    const old = await chunks();
    assert.equal(old.length, gzip ? 4 : 6);

    writeFiles(cwd, { "encryption.tf": terraform(passphraseMethod("main") + bothTargets(["main"])) });
    await ok(ours("migrate", "--from-plaintext"));
    const remaining = async () => (await chunks()).filter((key) => old.includes(key));
    assert.deepEqual(
      await remaining(),
      old.filter((key) => key.includes("-env:gone")),
    );
    const found = await ours("audit");
    assert.notEqual(found.status, 0);
    assert.match(found.out, /plaintext .*-env:gone@chunks-.*tofucrypt scrub/s);
    assert.doesNotMatch(found.out, /--history/);
    await ok(ours("scrub", "--yes"));
    await ok(ours("audit"));
    await theirs("plan", "-detailed-exitcode");
    assert.equal((await theirs("workspace", "list")).out.trim(), "* default");
    assert.deepEqual([await remaining(), await exposed(place)], [[], []]);
    assert.equal(file(await place.get("default")).kind, "envelope");
  });
}

test("audit finds whole and partial leftovers, and scrub keeps an encrypted copy of each", async () => {
  const { place, cwd, ours } = await project();
  const sealed = (content) => sealWith({ "main.tf": keyed(1) }, content);
  await place.put("default", await sealed(state()));
  async function leave(content, lost, packed) {
    const { chunks, "current-hash": hash } = await place.putChunks("default", content, packed);
    if (lost !== undefined) await server.kv("DELETE", chunks[lost]);
    return `chunks-${hash}`;
  }
  const [newer, holed, zipped] = [largeState(9), largeState(), largeState()];
  const ids = [
    await leave(newer),
    // What is left of this one is still valid JSON.
    await leave(holed, 1),
    await leave(largeState(), 0),
    await leave(zipped, 1, gzipSync(zipped)),
    await leave(await sealed(largeState()), 2),
  ];
  const { files, summary } = await auditIn(cwd, { secrets: true });
  const at = (id) => `${place.url("default")}@${id}`;
  assert.deepEqual(
    ids.map((id) => files[at(id)].status),
    ["plaintext", "plaintext", "plaintext", "plaintext", "unreadable"],
  );
  assert.equal(summary.notCovered.length, 3);
  assert.match((await ours("restore", ids[1])).err, /only a part of a state/);

  const before = await place.entries();
  assert.match((await ours("scrub", "--dry-run")).out, /5 archived/);
  const locked = await storeOf(place).lock(place.path, {});
  assert.equal((await ours("scrub", "--yes").finally(locked.release)).status, 4);
  assert.deepEqual(await place.entries(), before);

  await ok(ours("scrub", "--yes"));
  assert.deepEqual(await exposed(place), []);
  assert.equal((await rotateIn(cwd)).summary.counts.rekeyed, 6);
  const after = (await auditIn(cwd)).summary;
  assert.deepEqual([after.files, after.counts.current], [6, 6]);
  const kept = await ok(ours("output", "--raw", "fragment", "--state", `.@${ids[1]}`));
  assert.ok(Buffer.from(kept.out, "base64").toString() === holed.slice(0, 524_288) + holed.slice(2 * 524_288));
  assert.match((await ours("restore", ids[1], "--allow-other-lineage")).err, /no serial/);
  await ok(ours("restore", ids[0]));
  assert.ok((await ok(ours("decrypt", "."))).out === newer);
});

test("leftovers are found where no state is left, and other commands pass over them", async () => {
  const { place, cwd, ours } = await project();
  await place.putChunks("default", state());
  const copy = `${place.path}.tofucrypt-archive/cut-off/tfstate.${"0".repeat(32)}/0`;
  await server.kv("PUT", copy, '{"serial":1,"lineage":"x","meta":{},"encrypted_data":"AAAA');
  assert.deepEqual(Object.values((await auditIn(cwd, { readOnly: true })).outcomes).sort(), [
    "plaintext",
    "unreadable",
  ]);
  const { out } = await ours("audit");
  assert.match(out, /Replace the incomplete copies with `tofucrypt scrub`/);
  assert.doesNotMatch(out, /retired key/);
  await refused(migrateIn(cwd), "io", /no state or plan was found/);
  const outcomes = jsonLines(await ok(ours("scrub", "--yes", "--json"))).flatMap(({ outcome }) => outcome ?? []);
  assert.deepEqual([outcomes.sort(), await exposed(place)], [["archived", "deleted"], []]);
  await ok(ours("audit"));
});

test("a rewrite keeps the chunks that the state of the same key with a slash uses", async () => {
  const place = await server.place({ chunked: true });
  const [store, shared] = [storeOf(place), largeState()];
  const index = JSON.stringify(await place.putChunks("default", shared));
  for (const key of [place.path, `${place.path}/`]) await server.kv("PUT", key, index);
  const locked = await store.lock(place.path, {});
  await locked.read();
  await locked.replace(Buffer.from(state())).finally(locked.release);
  assert.ok(String(Buffer.from(await store.read(`${place.path}/`, {}))) === shared);
});

test("chunks are not deleted while an index names them, nor without the lock", async () => {
  const place = await server.place({ chunked: true });
  const store = storeOf(place);
  const [own, twin] = [await place.putChunks("default", state()), await place.putChunks("default", largeState())];
  await server.kv("PUT", `${place.path}/`, JSON.stringify(twin));
  const id = `chunks-${own["current-hash"]}`;
  assert.deepEqual(
    (await store.history.versions(place.path, {})).map((version) => version.id),
    [id],
  );
  await refused(store.history.deleteVersion(place.path, id, {}), "refused", /without the lock/);
  const locked = await store.lock(place.path, {});
  // Something that ignores the lock makes them current at the last moment.
  place.onRequest((_, body) => body.includes("delete-tree") && server.kv("PUT", place.path, JSON.stringify(own)));
  await refused(store.history.deleteVersion(place.path, id, {}), "conflict");
  await refused(store.history.deleteVersion(place.path, id, {}), "refused", /current/).finally(locked.release);
  assert.equal(String(await place.get("default")), state());
});

test("each write leaves the keys of the new state, and no others", async () => {
  const place = await server.place();
  const same = largeState();
  for (const [content, gzip, keys, fault] of [
    [same, false, 4],
    [same, true, 4],
    [largeState(), true, 3, "reply-lost"],
    [state(), false, 1],
    [state({ serial: 4 }), false, 2, "too-large"],
  ]) {
    place.fail(fault, 1);
    await write(storeOf(place, { gzip }), content);
    assert.deepEqual([String(await place.get("default")) === content, (await keysOf(place)).length], [true, keys]);
  }
});

test("a lost lock, a lost race or a lost chunk fails a write, which then leaves nothing behind", async () => {
  const place = await server.place();
  const store = storeOf(place);
  await place.put("default", state());
  const lift = async () => store.orphans.lift(place.path, (await store.orphans.holders(place.path, {}))[0].id, {});
  await refused(write(store, largeState(), lift), "service", /our lock was lost/);
  const overtake = () => place.put("default", state({ serial: 4 }));
  await refused(write(store, largeState(), overtake), "conflict");
  place.onRequest((_, body) => body.includes('"cas"') && server.kv("DELETE", `${place.path}/tfstate.?recurse`));
  await refused(write(store, largeState()), "conflict");
  assert.deepEqual(await place.entries(), { [place.path]: Buffer.from(state({ serial: 4 })) });
});

test("the session is renewed while the lock is held", async () => {
  const place = await server.place();
  const urls = [];
  place.onRequest(({ url }) => urls.push(url));
  const store = storeOf(place);
  await write(store, state(), async () => {
    const [{ id }] = await store.orphans.holders(place.path, {});
    await until(() => urls.some((url) => url.startsWith(`/v1/session/renew/${id}`)), "a renewal", 14);
  });
});

test("damage is named, the keys stay as they are, and the lock is released", async () => {
  const place = await server.place();
  const index = await place.putChunks("default", largeState());
  for (const [value, problem] of [
    [{ ...index, chunks: [...index.chunks, `${place.path}/absent`] }, /chunk 4 of 4 is missing/],
    [{ ...index, chunks: index.chunks.toReversed() }, /do not match the hash/],
    [{ ...index, chunks: ["../acl/token/self"] }, /index of chunks is damaged/],
    [gzipSync(state()).subarray(0, 40), /gzip data is damaged/],
  ]) {
    await server.kv("PUT", place.path, Buffer.isBuffer(value) ? value : JSON.stringify(value));
    const before = await place.entries();
    await refused(write(storeOf(place), state()), "malformed", problem);
    assert.deepEqual(await place.entries(), before);
  }
});

test("a reader that a writer overtakes gets the new state", async () => {
  const place = await server.place();
  await place.put("default", largeState());
  place.onRequest(({ url }) => {
    if (!url.includes("/1?")) return undefined;
    place.onRequest(() => {});
    return write(storeOf(place), state());
  });
  assert.equal(Buffer.from(await storeOf(place).read(place.path, {})).toString(), state());
});

test("chunks below another key are left alone, with a note", async () => {
  const place = await server.place();
  await server.kv("PUT", place.path, JSON.stringify(await place.putChunks("other", state())));
  assert.match((await write(storeOf(place), state({ serial: 4 }))).join(), /below another key/);
  assert.equal((await keysOf(place)).length, 2);
});

test("a missing permission is named, and so are an unknown token and datacenter", async () => {
  const place = await server.place();
  const { path } = place;
  await place.put("default", state());
  const noSessions = `key_prefix "${path}" { policy = "write" }`;
  const as = async (rules, values) => storeOf({ ...place, token: (await server.newToken(rules)).SecretID }, values);
  for (const [rules, lacks] of [
    [noSessions, "session:write"],
    [policy("elsewhere"), `key:write on "${path}/.lock"`],
    [policy(`${path}/`), `key:read on "${path}"`],
    [`${policy(`${path}/`)}\nkey "${path}" { policy = "read" }`, `key:write on "${path}"`],
  ]) {
    await refused(write(await as(rules), largeState()), "service", lacks);
    assert.deepEqual(await place.entries(), { [path]: Buffer.from(state()) });
  }
  await refused((await as(policy("elsewhere"))).list({}).next(), "service", "key:read");
  assert.match((await write(await as(noSessions, { lock: false }), state({ serial: 4 }))).join(), /lock = false/);

  const { AccessorID, SecretID } = await server.newToken(policy(path));
  await server.api("DELETE", `acl/token/${AccessorID}`);
  await refused(storeOf({ ...place, token: SecretID }).read(path, {}), "service", /wrong, expired or deleted/);
  await refused(storeOf(place, { datacenter: "absent" }).read(path, {}), "service", /datacenter was not found/);
  assert.ok(await storeOf(place, { datacenter: "dc1" }).read(path, {}));
});

test("TLS and the token come from the settings or the variables", async () => {
  const place = await server.place();
  await place.put("default", state());
  const folder = folderWith({ ...(await server.authority.issue()), "cas/ca.pem": server.authority.pem });
  writeFiles(folder, { token: `${place.token}\n` });
  const address = `127.0.0.1:${server.https}`;
  const tls = { address, scheme: "https", ca_file: "cas/ca.pem", cert_file: "cert", key_file: "key" };
  const variables = { CONSUL_HTTP_ADDR: `https://${address}`, CONSUL_CLIENT_CERT: "cert", CONSUL_CLIENT_KEY: "key" };
  const bare = { address: "", access_token: "" };
  const wrong = (await newAuthority()).file;
  for (const [values, env, failure] of [
    [tls, { CONSUL_HTTP_TOKEN: "wrong" }],
    [bare, { ...variables, CONSUL_CACERT: "cas/ca.pem", CONSUL_HTTP_TOKEN: place.token }],
    [bare, { ...variables, CONSUL_CAPATH: "cas", CONSUL_HTTP_TOKEN: "wrong", CONSUL_HTTP_TOKEN_FILE: "token" }],
    [
      { ...tls, scheme: "" },
      { CONSUL_HTTP_SSL: "true", CONSUL_TLS_SERVER_NAME: "consul.test" },
    ],
    [tls, { CONSUL_TLS_SERVER_NAME: "other.test" }, /ALTNAME/],
    [{ ...tls, ca_file: wrong }, {}, /TLS failed/],
    [{ ...tls, ca_file: wrong }, { CONSUL_HTTP_SSL_VERIFY: "false" }],
    [{ ...tls, cert_file: "", key_file: "" }, {}, /TLS failed/],
    [{ ...tls, scheme: "http" }, {}, /check address and scheme/],
  ]) {
    const reading = storeOf(place, values, env, folder).read(place.path, {});
    await (failure ? refused(reading, "service", failure) : assert.ok(await reading));
  }
});
