import assert from "node:assert/strict";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { createServer } from "node:http";
import { after, test } from "node:test";
import { startGitlab, TOKEN, USER } from "../../../test/stand-ins/gitlab.ts";
import { newAuthority } from "../../../test/support/certificates.ts";
import { mockClock } from "../../../test/support/clock.ts";
import { assertFails, assertRefused, folderWith, ok, tofucrypt, until } from "../../../test/support/run.ts";
import { keyed, STATE_SECRET, state } from "../../../test/support/samples.ts";
import { listen } from "../../../test/support/servers.ts";
import { withoutHistory } from "../../../test/support/without-history.ts";
import { SERVICE_TIMEOUT_MS } from "../../core/limits.ts";
import { Runtime } from "../../core/runtime.ts";
import { http } from "./backend.ts";

const gitlab = await startGitlab();
after(gitlab.close);

const [OLD, NEW] = [state({ serial: 1 }), state({ serial: 2 })];
const context = (env) => new Runtime({ env }).context(".");
const refused = (running, code, ...patterns) => assertFails(running, code, patterns, [...gitlab.secrets, STATE_SECRET]);
const read = async (store) => Buffer.from(await store.read("default", {})).toString();
const kinds = (place) => place.requests.map(({ kind }) => kind).join(" ");

function open(values = {}, env = {}, server = gitlab) {
  const place = server.fresh();
  place.put("default", OLD);
  return { place, store: http.create({ ...place.settings, ...values }, context({ ...place.env, ...env })) };
}

async function write(store) {
  const locked = await store.lock("default", { create: true });
  try {
    await locked.read();
    await locked.replace(Buffer.from(NEW));
    return locked.notes;
  } finally {
    await locked.release();
  }
}

test("it reads just before the write, and says when there is no lock", async () => {
  const [locking, bare] = [open(), open({ lock_address: "" })];
  assert.deepEqual(await write(locking.store), []);
  assert.equal(kinds(locking.place), "lock read read write read unlock");
  assert.match((await write(bare.store))[0], /no lock_address/);
  assert.equal(kinds(bare.place), "read read write read");
});

test("a download may outlast the time limit for as long as it keeps coming", async (t) => {
  const [{ place, store }, pass] = [open(), mockClock(t)];
  const piece = Buffer.alloc(200_000, " ");
  let [sending, receiving] = [];
  const watch = ({ response }) => (receiving = response);
  subscribe("http.client.response.finish", watch);
  t.after(() => unsubscribe("http.client.response.finish", watch));
  place.intercept = (_, response) => (sending = response);
  async function stalledAfter(bytes) {
    await until(() => sending, "the request");
    sending.write(bytes);
    await until(() => receiving?.socket.bytesRead > bytes.length && receiving.readableLength === 0, "the bytes");
    pass(SERVICE_TIMEOUT_MS + 1000);
  }

  const [text] = await Promise.all([read(store), stalledAfter(piece).then(() => sending.end(OLD))]);
  assert.equal(text, piece + OLD);
  [sending, receiving] = [];
  const another = http.create(place.settings, context({}));
  await Promise.all([refused(read(another), "service", /timed out/), stalledAfter("{")]);
});

test("a retried write does not overwrite what came in between", async () => {
  const { place, store } = open({ lock_address: "" });
  place.fail("upload-cut", 1);
  place.onRequest((kind) => kind === "write" && place.put("default", "{}"));
  await refused(write(store), "conflict");
  assert.equal(String(place.get()), "{}");
});

test("lost replies are handled even without retries", async () => {
  for (const fault of ["lock-reply-lost", "reply-lost", "unlock-reply-lost"]) {
    const { place, store } = open({ retry_max: 0 });
    place.fail(fault, 1);
    await write(store);
    assert.deepEqual([place.versions.map(String), place.lock], [[OLD, NEW], undefined]);
  }
  const { place, store } = open({ retry_max: 2 });
  place.fail("lock-reply-lost", 99);
  await refused(write(store), "service", /may still be granted/, {
    test: (text) => text.includes(`unlock ${place.lock.ID}`),
  });
});

test("an unlock whose reply was lost is not repeated on the next holder's lock", async () => {
  const { place, store } = open();
  const locked = await store.lock("default", {});
  const next = { ID: "the next holder" };
  // This server drops a lock whatever the ID, and another run takes ours the moment that it is free.
  place.intercept = (kind, response) => {
    if (kind !== "unlock") return false;
    place.lock = place.lock === next ? undefined : next;
    return response.writeHead(place.lock ? 502 : 200).end();
  };
  await locked.release();
  assert.equal(place.lock, next);
});

test("a web page is no state, no lock, no write and no release", async () => {
  for (const spoiled of ["read", "lock", "write", "unlock"]) {
    const { place, store } = open();
    place.intercept = (kind, response) => kind === spoiled && response.end(`\n<!DOCTYPE html><p>${TOKEN}`);
    await refused(write(store), "service", /web page/);
    assert.deepEqual([String(place.get()), !place.lock], spoiled === "unlock" ? [NEW, false] : [OLD, true]);
  }
});

test("a lifted lock, and a serial that the server has already, leave the state as it was", async () => {
  const { place, store } = open();
  place.onRequest((kind) => kind === "write" && Object.assign(place, { lock: { ID: "theirs" } }));
  await refused(write(store), "conflict", /removed our lock/);
  assert.deepEqual([String(place.get()), place.lock.ID], [OLD, "theirs"]);

  const strict = open();
  Object.assign(strict.place, {
    uniqueSerials: "gitlab",
    versions: [Buffer.from(state({ serial: 2, secret: "other" }))],
  });
  await refused(write(strict.store), "refused", /each serial only once/);
  assert.equal(strict.place.lock, undefined);
});

test("locking a state that is not there creates nothing", async () => {
  const { place, store } = open();
  place.versions.length = 0;
  assert.equal(await (await store.lock("default", {})).read(), undefined);
  assert.equal(kinds(place), "read");
});

test("credentials and headers follow a redirect only within the origin", async (t) => {
  const seen = [];
  const other = await listen(createServer((request, response) => seen.push(request.headers) && response.end(NEW)));
  t.after(other.close);
  const { place, store } = open({ headers: { "X-Token": TOKEN } });
  const redirect = (which, status, location) => {
    place.intercept = (kind, response) => kind === which && response.writeHead(status, { location }).end();
  };
  const near = open().place;
  redirect("read", 302, near.address);
  assert.equal(await read(store), OLD);
  assert.equal(near.requests[0].headers["x-token"], TOKEN);

  redirect("read", 302, `http://127.0.0.1:${other.port}/`);
  assert.equal(await read(store), NEW);
  redirect("write", 307, `http://127.0.0.1:${other.port}/`);
  await refused(write(store), "service", /another host/);
  assert.deepEqual(
    seen.map((headers) => Object.keys(headers).sort()),
    [["connection", "host", "user-agent"]],
  );
  redirect("lock", 302, near.address);
  await refused(write(store), "service", /drops its body/);
  redirect("read", 302, place.address);
  await refused(read(store), "service", /more than 10/);
});

test("the environment reaches only the state that it is for", async () => {
  const [mine, other] = [open().place, open().place];
  const variables = Object.entries(mine.settings).map(([name, value]) => [`TF_HTTP_${name.toUpperCase()}`, `${value}`]);
  const env = { ...mine.env, ...Object.fromEntries(variables) };
  const byUrl = (url, given = env, values = {}) => http.parseUrl(url).open(values, context(given));
  assert.deepEqual(await write(byUrl(mine.address)), []);
  assert.equal(await read(http.create({}, context(env))), NEW);
  mine.requests.length = 0;

  await refused(read(byUrl(other.address)), "service", /denied/, /TF_HTTP_PASSWORD went unused/);
  await refused(read(byUrl(other.address, mine.env)), "service", /denied/);
  assert.ok(other.requests.every(({ headers }) => !headers.authorization));
  assert.match((await write(byUrl(other.address, env, { username: USER, password: TOKEN })))[0], /no lock_address/);
  await refused(write(http.create({ address: other.address }, context(env))), "config", /TF_HTTP_LOCK_ADDRESS/);
  assert.equal(kinds(mine), "");
});

test("a private authority and a client certificate", async (t) => {
  const authority = await newAuthority();
  const server = await startGitlab({ ...(await authority.issue()), ca: authority.pem, requestCert: true });
  t.after(server.close);
  const { cert, key } = await authority.issue();
  const client = { TF_HTTP_CLIENT_CERTIFICATE_PEM: cert, TF_HTTP_CLIENT_PRIVATE_KEY_PEM: key };
  const trust = { client_ca_certificate_pem: authority.pem };
  await write(open(trust, client, server).store);
  await write(open({ skip_cert_verification: true }, client, server).store);
  await refused(read(open({}, client, server).store), "service", /TLS failed/);
  await refused(read(open(trust, {}, server).store), "service", /unreachable/);
});

test("bad settings are refused by name", async () => {
  for (const [values, pattern] of [
    [{ address: "" }, /lacks address/],
    [{ lock_address: `ftp://u:${TOKEN}@127.0.0.1` }, /lock_address/],
    [{ unlock_address: "" }, /no unlock_address/],
    [{ update_method: "P T" }, /update_method/],
    [{ retry_max: -1 }, /retry_max/],
    [{ headers: { Authorization: TOKEN } }, /with username/],
    [{ headers: { "Content-MD5": "x" } }, /reserved/],
    [{ headers: { A: `${TOKEN}\n` } }, /invalid value/],
    [{ client_private_key_pem: TOKEN }, /go together/],
    [{ client_ca_certificate_pem: "ca.pem" }, /no certificate/],
  ])
    await refused((async () => write(open(values).store))(), "config", pattern);
});

test("a password and a query are hidden, and labels still differ", async () => {
  const { place } = open();
  const url = `${place.address.replace("//", `//${USER}:${TOKEN}@`)}?token=${TOKEN}&name=a b`;
  const { label } = http.parseUrl(url);
  assert.match(label.replace(place.address, ""), /^\?hidden-\w+$/);
  assert.notEqual(http.parseUrl(`${url}c`).label, label);
  assert.equal(http.parseUrl(label).label, label);

  const cwd = folderWith({ "main.tf": keyed(1) });
  const done = await ok(tofucrypt(["migrate", url, "--from-plaintext", "--config", "main.tf", "--json"], { cwd }));
  assert.ok(done.out.includes(label));
  assert.equal(place.requests.find(({ kind }) => kind === "write").url.searchParams.get("name"), "a b");
  place.fail("denied", 99);
  const failed = await tofucrypt(["decrypt", url, "--verbose"], { cwd });
  assert.match(failed.err, /denied/);
  assert.ok(!(done.out + done.err + failed.err).includes(TOKEN));
  assertRefused(await tofucrypt(["decrypt", label], { cwd }), 1, /query is hidden/);
});

test("there is no history, so push keeps the replaced state", () => withoutHistory(gitlab.fresh()));

for (const uniqueSerials of ["gitlab", "gitea"])
  test(`where a serial is taken only once, as on ${uniqueSerials}, a rewrite raises it and says so`, async () => {
    const { place } = open();
    Object.assign(place, { uniqueSerials, versions: [Buffer.from(state({ serial: 7 }))] });
    const options = { cwd: folderWith({ "main.tf": `${keyed(1)}terraform {\n${place.backend}\n}\n` }), env: place.env };
    assert.match((await ok(tofucrypt(["migrate", "--from-plaintext"], options))).err, /serial was raised/);
    await ok(tofucrypt(["rotate"], options));
    assert.equal((await ok(tofucrypt(["decrypt", "."], options))).out, state({ serial: 9 }));
  });
