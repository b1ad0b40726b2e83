import assert from "node:assert/strict";
import { createServer } from "node:http";
import { after, before, test } from "node:test";
import { gzipSync } from "node:zlib";
import { CUSTOMER_KEY, KMS_KEY, STORAGE_HOST, startGcs, underKey } from "../../../test/stand-ins/gcs.ts";
import { DELEGATE, DISTANT, ROBOT, SERVICE_ACCOUNT, TOKEN, USER } from "../../../test/stand-ins/google-sign-in.ts";
import { runtimeWith } from "../../../test/support/engine.ts";
import { assertFails, folderWith } from "../../../test/support/run.ts";
import { listen } from "../../../test/support/servers.ts";
import { archiveName } from "../archive.ts";
import { gcs } from "./backend.ts";

const OTHER_KEY = Buffer.alloc(32, 7).toString("base64");
const KEY = "team/app/default.tfstate";
const runtimes = [];
let service;
before(async () => {
  service = await startGcs();
});
after(() => Promise.all([service.close(), ...runtimes.map((runtime) => runtime.close())]));

function open(values = {}, { env, files } = {}) {
  const place = service.fresh();
  const { bucket } = place;
  const folder = folderWith(files);
  runtimes.push(runtimeWith({ ...place.env, ...env }));
  const context = runtimes.at(-1).context(folder);
  const store = gcs.create({ bucket: bucket.name, prefix: "team/app", ...values }, context);
  const byUrl = (path, given = {}) => gcs.parseUrl(`gs://${bucket.name}/${path}`).open(given, context);
  return { place, bucket, store, byUrl };
}

async function write(store, name, content) {
  const locked = await store.lock(name, {});
  try {
    await locked.read();
    await locked.replace(Buffer.from(content));
    return locked.notes;
  } finally {
    await locked.release();
  }
}

async function names(store, call = {}) {
  const found = [];
  for await (const { name } of store.list(call)) found.push(name);
  return found;
}

const text = async (reading) => Buffer.from(await reading).toString();
const refused = (running, code, ...patterns) => assertFails(running, code, patterns, [...service.secrets, OTHER_KEY]);

test("what is not supported, or makes no sense, is refused by name", async () => {
  for (const [values, env, name] of [
    [{ universe_domain: "example.com" }, {}, "universe_domain"],
    [{}, { GOOGLE_BACKEND_UNIVERSE_DOMAIN: "example.com" }, "GOOGLE_BACKEND_UNIVERSE_DOMAIN"],
    [{}, { STORAGE_EMULATOR_HOST: "127.0.0.1:1" }, "STORAGE_EMULATOR_HOST"],
    [{ encryption_key: CUSTOMER_KEY }, { GOOGLE_KMS_ENCRYPTION_KEY: KMS_KEY }, "kms_encryption_key"],
    [{ storage_custom_endpoint: "ftp://127.0.0.1/" }, {}, "storage_custom_endpoint"],
    [{ bucket: "gs://b" }, {}, "bucket"],
    [{ encryption_key: CUSTOMER_KEY.slice(4) }, {}, "encryption_key"],
  ])
    await refused((async () => write(open(values, { env }).store, KEY, "new"))(), "config", name);
});

test("the prefix is cleaned as OpenTofu cleans it", () => {
  const states = [undefined, "/", "/a//b/", "./a"].map((prefix) => open({ prefix }).store.stateOf("dev"));
  assert.deepEqual(states, ["dev.tfstate", "dev.tfstate", "a/b/dev.tfstate", "a/dev.tfstate"]);
});

test("the endpoint comes from the block, then the backend's variable, and may be a bare host", async () => {
  const wrong = `${service.endpoint}wrong/`;
  for (const [storage_custom_endpoint, GOOGLE_BACKEND_STORAGE_CUSTOM_ENDPOINT] of [
    [`${service.endpoint}b`, wrong],
    [undefined, service.endpoint],
    [STORAGE_HOST, wrong],
  ]) {
    const env = { GOOGLE_BACKEND_STORAGE_CUSTOM_ENDPOINT, GOOGLE_STORAGE_CUSTOM_ENDPOINT: wrong };
    await write(open({ storage_custom_endpoint }, { env }).store, KEY, "new");
  }
});

test("signs in and impersonates, through the run's proxy and authorities", async () => {
  const real = { GOOGLE_STORAGE_CUSTOM_ENDPOINT: "", GOOGLE_OAUTH_ACCESS_TOKEN: "" };
  const env = { ...real, GOOGLE_CREDENTIALS: JSON.stringify(USER), GOOGLE_BACKEND_CREDENTIALS: "key.json" };
  for (const [values, who] of [
    [{}, ROBOT],
    [{ credentials: JSON.stringify(USER) }, "user"],
    [{ access_token: TOKEN }, "token holder"],
    [{ impersonate_service_account: DISTANT, impersonate_service_account_delegates: [DELEGATE] }, DISTANT],
  ]) {
    const { store, bucket } = open(values, { env, files: { "key.json": JSON.stringify(SERVICE_ACCOUNT) } });
    await write(store, KEY, "new");
    assert.deepEqual([...new Set(bucket.requests.map((request) => request.who))], [who]);
  }
  const untrusting = open({ access_token: TOKEN }, { env: { ...real, SSL_CERT_FILE: "" } });
  await refused(untrusting.store.read(KEY, {}), "service", /TLS failed/);
  await refused(open({ access_token: "stale" }).store.read(KEY, {}), "service", /did not accept the credentials/);
});

test("a missing bucket, or another server, is never an empty one", async (t) => {
  const { store } = open({ bucket: "no-such-bucket" });
  for (const running of [() => names(store), () => store.lock(KEY, {}), () => store.orphans.holders(KEY, {})])
    await refused(running(), "service", "no-such-bucket does not exist");
  const other = await listen(createServer((_, response) => response.end("{}")));
  t.after(other.close);
  const misled = open({ storage_custom_endpoint: `http://127.0.0.1:${other.port}/` }).store;
  await refused(names(misled), "service", /not one of Cloud Storage/);
});

test("lists over pages: a backend its workspaces, a prefix all below it, a URL its state", async () => {
  const { store, bucket, byUrl } = open();
  bucket.pageSize = 2;
  const [dev, gone, copy] = ["team/app/dev.tfstate", "team/app/gone.tfstate", archiveName(KEY, "1")];
  const others = [`${KEY}.old`, "team/app/nested/default.tfstate", "team/app/notes"];
  for (const name of [KEY, KEY, KEY, dev, gone, copy, ...others, "team/app/", "team/app/dev.tflock", "team/apple"])
    bucket.put(name, "x");
  bucket.retire(gone);
  assert.deepEqual(await names(store), [KEY, dev, copy]);
  assert.deepEqual(await names(store, { deleted: true }), [KEY, dev, gone, copy]);
  assert.deepEqual(await names(byUrl("team/app/")), [KEY, dev, copy, ...others].sort());
  assert.deepEqual(await names(byUrl(KEY)), [KEY, copy]);
  assert.equal((await store.history.versions(KEY, {})).length, 3);
});

test("takes URLs apart", async () => {
  const parts = (url) => [gcs.parseUrl(url).name, gcs.parseUrl(url).workspace({})];
  assert.deepEqual(parts("gs://b/a/dev.tfstate"), ["a/dev.tfstate", "dev"]);
  assert.deepEqual(parts("gs://b/dev.tfstate.tofucrypt-archive/1"), ["dev.tfstate.tofucrypt-archive/1", "dev"]);
  assert.deepEqual(parts("gs://b/copy"), ["copy", undefined]);
  for (const url of ["gs://b", "gs://b/", "gs://b/a/"]) assert.deepEqual(parts(url), [undefined, undefined]);
  for (const url of ["gs://", "gs://user:pass@b/x", "gs://b/dev.tflock"])
    await refused((async () => gcs.parseUrl(url))(), "usage");
});

test("awkward names, empty and compressed objects, and heads", async () => {
  const { bucket, byUrl } = open();
  const [store, name] = [byUrl(""), "http/a b+%2F?#:{{projectId}}/../é.tfstate"];
  await write(store, name, "content");
  assert.equal(bucket.find(name).bytes.toString(), "content");
  assert.equal(await text(store.readHead(name, 4, {})), "cont");
  bucket.put("empty", "");
  assert.equal(await text(store.readHead("empty", 4, {})), "");
  bucket.put("packed", gzipSync("content"), { contentEncoding: "gzip" });
  assert.equal(await text(store.read("packed", {})), "content");
  await write(store, "packed", "new");
  assert.equal(bucket.find("packed").facts.contentEncoding, undefined);
});

test("by URL, the KMS key and the metadata survive, and an archive copy gets the key", async () => {
  const { bucket, byUrl } = open();
  const kept = {
    kmsKeyName: `${KMS_KEY}/cryptoKeyVersions/1`,
    ...{ contentType: "text/plain", cacheControl: "no-store", storageClass: "NEARLINE", metadata: { team: "é" } },
  };
  bucket.put(KEY, "old", kept);
  await write(byUrl(KEY), KEY, "new");
  const { facts } = bucket.find(KEY);
  assert.deepEqual({ ...facts, ...kept }, facts);
  bucket.retire(KEY);
  for (const name of [archiveName(KEY, "1"), KEY]) {
    await write(byUrl(KEY), name, "new");
    assert.equal(bucket.find(name).facts.kmsKeyName, kept.kmsKeyName);
  }
  await write(byUrl(KEY, { kms_encryption_key: `${KMS_KEY}-2` }), KEY, "newer");
  assert.equal(bucket.find(KEY).facts.kmsKeyName, `${KMS_KEY}-2/cryptoKeyVersions/1`);
});

test("a customer-supplied key is kept, asked for, and never added to a live state", async () => {
  const { store, bucket, byUrl } = open({ encryption_key: "key" }, { files: { key: `${CUSTOMER_KEY}\n` } });
  const copy = archiveName(KEY, "1");
  const earlier = bucket.put(KEY, "earlier");
  await write(store, KEY, "still without");
  assert.equal(bucket.find(KEY).facts.customerEncryption, undefined);
  bucket.put(KEY, "old", underKey(CUSTOMER_KEY));
  await refused(write(byUrl(KEY), KEY, "new"), "config", "a customer-supplied key", "GOOGLE_ENCRYPTION_KEY");
  await refused(write(byUrl(KEY), copy, "new"), "config", "a customer-supplied key");
  await refused(byUrl(KEY, { encryption_key: OTHER_KEY }).read(KEY, {}), "config", "another customer-supplied key");
  for (const name of [KEY, copy, store.stateOf("new")]) {
    await write(store, name, "new");
    assert.deepEqual(bucket.find(name).facts.customerEncryption, underKey(CUSTOMER_KEY).customerEncryption);
  }
  assert.equal(await text(store.history.readVersion(KEY, earlier.generation, {})), "earlier");
});

test("damage in transit never costs the state", async () => {
  const { store, bucket } = open();
  bucket.versioning = false;
  bucket.put(KEY, "old");
  bucket.fail("upload-damaged", 1);
  await refused(write(store, KEY, "new"), "service");
  bucket.fail("download-damaged", 1);
  assert.equal(await text(store.read(KEY, {})), "old");
  bucket.fail("reply-damaged", 1);
  await write(store, KEY, "new");
  assert.equal(bucket.find(KEY).bytes.toString(), "new");
  assert.ok(!bucket.requests.some(({ method, name }) => method === "DELETE" && name === KEY));
});

test("a state that is replaced during a read is not taken for none", async () => {
  const { store, bucket, place } = open();
  bucket.versioning = false;
  const { generation } = bucket.put(KEY, "old");
  place.onRequest(({ query }) => query.generation === generation && bucket.put(KEY, "new"));
  assert.equal(await text(store.read(KEY, {})), "new");
});

test("an abort while locking leaves no lock", async () => {
  const { store, bucket, place } = open();
  const controller = new AbortController();
  place.onRequest(() => controller.abort());
  await assert.rejects(store.lock(KEY, controller), { name: "AbortError" });
  assert.deepEqual(
    bucket.objects.map(({ facts }) => [facts.name, Boolean(facts.timeDeleted)]),
    [["team/app/default.tflock", true]],
  );
});

test("releasing a lock that was lifted leaves its successor alone", async () => {
  const { store, bucket } = open();
  const locked = await store.lock(KEY, {});
  const { generation } = bucket.put("team/app/default.tflock", "not JSON");
  await locked.release();
  await refused(store.lock(KEY, {}), "locked", `tofucrypt unlock ${generation} `);
});

test("says what keeps a version alive, and takes no other text for a generation", async () => {
  const { store, bucket } = open();
  bucket.softDelete = true;
  const later = "2999-01-01T00:00:00.000Z";
  const cases = [
    [{ temporaryHold: true }, /temporary hold/],
    [{ eventBasedHold: true }, /event-based hold/],
    [{ retentionExpirationTime: later }, /retention, until 2999/],
    [{ retention: { mode: "Locked", retainUntilTime: later } }, /retention, until 2999/],
    [{ retentionExpirationTime: "2001-01-01T00:00:00.000Z" }, /^soft delete, until \d{4}-/],
  ].map(([facts, pattern]) => [bucket.put(KEY, "old", facts).generation, pattern]);
  bucket.put(KEY, "new");
  for (const [id, pattern] of cases) assert.match(await store.history.deleteVersion(KEY, id, {}), pattern);
  for (const id of ["", "0", "latest"]) {
    assert.equal(await store.history.readVersion(KEY, id, {}), undefined);
    await store.history.deleteVersion(KEY, id, {});
  }
  assert.deepEqual([bucket.objects.length, bucket.find(KEY).bytes.toString()], [5, "new"]);
});

test("says when soft delete keeps the plaintext that a write replaced", async () => {
  const { store, bucket } = open();
  const envelope = JSON.stringify({ encrypted_data: "AAAA", encryption_version: "v0" });
  Object.assign(bucket, { versioning: false, softDelete: true }).put(KEY, '{"version":4}');
  assert.match((await write(store, KEY, envelope)).join(), /soft delete keeps the replaced plaintext until \d{4}-/);
  assert.deepEqual(await write(store, KEY, envelope), []);
});
