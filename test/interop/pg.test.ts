import assert from "node:assert/strict";
import { chmodSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { escapeIdentifier } from "pg";
import { Runtime } from "../../src/core/runtime.ts";
import { pg } from "../../src/stores/pg/backend.ts";
import { besideTofu, whileTofuAsks } from "../support/beside-tofu.ts";
import { newAuthority } from "../support/certificates.ts";
import { PASSWORD, startPostgres } from "../support/postgres.ts";
import { assertFails, folderWith, jsonLines, ok, tofucrypt } from "../support/run.ts";
import { keyed, STATE_SECRET, state } from "../support/samples.ts";
import { listen } from "../support/servers.ts";
import { storeBatchSuite } from "../support/store-batch-suite.ts";
import { storeKillSuite } from "../support/store-kill-suite.ts";
import { storeSuite } from "../support/store-suite.ts";
import { RELEASES, resources, tofu } from "../support/tofu.ts";
import { withoutHistory } from "../support/without-history.ts";

const server = await startPostgres();
after(server.close);
const shared = () => ({ ...server, close: undefined });

const refused = (running, code, ...patterns) => assertFails(running, code, patterns, [...server.secrets, STATE_SECRET]);
const advisoryLocks = () => server.sql("SELECT pid FROM pg_locks WHERE locktype = 'advisory'");

/** Straight to the server, past the proxy. */
function storeOf({ schema }, parameters = "", env = {}, folder = folderWith()) {
  const conn_str = `host=127.0.0.1 port=${server.port} dbname=postgres user=tofu ${parameters}`;
  const context = new Runtime({ env: { HOME: folder, PGPASSWORD: PASSWORD, ...env } }).context(folder);
  return pg.create({ conn_str, schema_name: schema }, context);
}

storeSuite("pg", shared, {
  workspaces: true,
  url: true,
  faults: ["hang", "upload-cut", "reply-lost", "lock-reply-lost"],
});
storeKillSuite("pg", shared);
storeBatchSuite("pg", shared);

test("all the tables around a backend are listed, each with a store of its own", async () => {
  const places = [await server.fresh(), await server.fresh()];
  for (const [i, place] of places.entries()) await place.put(`around-${i}`, state({ serial: i }));
  const found = {};
  for await (const { name, size, store } of storeOf(places[0]).surroundings.list({}))
    if (name.startsWith("around-")) found[name] = [size, Buffer.from(await store.read(name, {})).toString()];
  const stored = (serial) => [Buffer.byteLength(state({ serial })), state({ serial })];
  assert.deepEqual(found, { "around-0": stored(0), "around-1": stored(1) });
  for (const { schema } of places) await server.sql(`DELETE FROM ${escapeIdentifier(schema)}.states`);
});

test("list and a dry run show a lock while it is held, and take none", async () => {
  const place = await server.fresh();
  for (const workspace of ["default", "dev"]) await place.put(workspace, state());
  const cwd = folderWith({ "main.tf": `${keyed(1)}terraform {\n${place.backend}\n}\n` });
  async function shown(...words) {
    const { findings } = jsonLines(await tofucrypt([...words, "--json"], { cwd })).at(-1);
    return findings.flatMap(({ code, message, locations }) => (code === "locked" ? `${locations}: ${message}` : []));
  }
  const held = await storeOf(place).lock("dev", {});
  for (const words of [["list"], ["migrate", "--from-plaintext", "--dry-run"]])
    assert.match(String(await shown(...words)), /^[^,]*\/dev: it is locked by tofu in server process \d+/);
  assert.equal((await advisoryLocks()).length, 1);
  await held.release();
  assert.deepEqual(await shown("list"), []);
});

test("a password file is read for each connection, and a wrong password stops the batch", async () => {
  const [place, folder] = [await server.fresh(), folderWith()];
  const store = storeOf(place, "", { PGPASSWORD: undefined }, folder);
  const save = (password) => writeFileSync(join(folder, ".pgpass"), `*:*:*:*:${password}`, { mode: 0o600 });
  save("made-up-expired");
  await refused(store.read("default", {}), "service", /denied the sign-in/);
  save(PASSWORD.replace(":", "\\:"));
  assert.equal(await store.read("default", {}), undefined);

  const conn = `host=127.0.0.1 port=${server.port} dbname=postgres user=tofu password=made-up-expired`;
  const module = (name) =>
    `${keyed(1)}terraform {\nbackend "pg" {\nconn_str = "${conn}"\nschema_name = "${name}"\n}\n}\n`;
  const cwd = folderWith(
    Object.fromEntries(Array.from({ length: 40 }, (_, i) => `r${i}`).map((name) => [`${name}/main.tf`, module(name)])),
  );
  const result = await tofucrypt(["rotate", "--json", "--concurrency=1"], { cwd });
  const { halts, notReached } = jsonLines(result).at(-1);
  assert.deepEqual([result.status, halts.length, notReached > 0], [1, 1, true]);
  assert.match(halts[0].reason, /denied the sign-in/);
});

test("there is no history, so push keeps the replaced state", async () => withoutHistory(await server.fresh()));

for (const release of RELEASES) {
  test(`pg: locks, migrate and rotate beside tofu ${release}`, async () => besideTofu(await server.fresh(), release));

  test(`tofu ${release}'s creation lock holds us off, also once the row is there`, async () => {
    const place = await server.fresh();
    const cwd = folderWith({ "main.tf": resources("x"), "backend.tf": `terraform {\n${place.backend}\n}\n` });
    await ok(tofu(["init"], { cwd, release }));
    await server.sql(`DELETE FROM "${place.schema.replaceAll('"', '""')}".states`);
    await whileTofuAsks({ cwd, release }, async () => {
      await refused(storeOf(place).lock("default", { create: true }), "locked", /tofu in server process/);
      await place.put("default", state());
      await refused(storeOf(place).lock("default", {}), "locked");
    });
  });
}

test("only a write makes a row, and only the row's lock is kept", async () => {
  const place = await server.fresh();
  const store = storeOf(place);
  for (const create of [false, true]) await (await store.lock("dev", { create })).release();
  assert.equal(await place.get("dev"), undefined);
  const locked = await store.lock("dev", { create: true });
  await locked.replace(Buffer.from(state()));
  const locks = await advisoryLocks();
  await refused(store.lock("dev", {}), "locked").finally(locked.release);
  assert.deepEqual([locks.length, await advisoryLocks()], [1, []]);
});

test("a lost connection is a lost lock", async () => {
  const place = await server.fresh();
  await place.put("default", state());
  const locked = await storeOf(place).lock("default", {});
  await locked.read();
  await server.sql("SELECT pg_terminate_backend($1, 5000)", [(await advisoryLocks())[0].pid]);
  await refused(locked.replace(Buffer.from("{}")), "service", /lock ended with the connection/);
  await locked.release();
  assert.equal(await place.get("default"), state());
});

test("a write that the server fails leaves the state whole and unlocked, and its text is not shown", async () => {
  const place = await server.fresh();
  await place.put("default", state());
  const schema = escapeIdentifier(place.schema);
  await server.sql(`CREATE FUNCTION ${schema}.fill() RETURNS trigger LANGUAGE plpgsql
      AS 'BEGIN RAISE disk_full USING MESSAGE = OLD.data; END';
    CREATE TRIGGER fill AFTER UPDATE ON ${schema}.states FOR EACH ROW EXECUTE FUNCTION ${schema}.fill()`);
  const locked = await storeOf(place).lock("default", {});
  await locked.read();
  await refused(locked.replace(Buffer.from("{}")), "service", /run out of disk space/).finally(locked.release);
  assert.deepEqual([await place.get("default"), await advisoryLocks()], [state(), []]);
});

test("a large state may outlast the time limit for as long as it keeps coming", async (t) => {
  const place = await server.fresh();
  const large = "x".repeat(2_000_000);
  await place.put("default", large);
  async function* slowly(chunks) {
    for await (const chunk of chunks) yield await sleep(chunk.length / 1000, chunk);
  }
  const relay = (client) => pipeline(client, connect(server.port, "127.0.0.1"), slowly, client, () => {});
  const slow = await listen(createServer(relay));
  t.after(slow.close);
  const conn_str = `host=127.0.0.1 port=${slow.port} dbname=postgres user=tofu`;
  const context = new Runtime({ env: { HOME: folderWith(), PGPASSWORD: PASSWORD }, timeoutMs: 1500 }).context(".");
  const store = pg.create({ conn_str, schema_name: place.schema }, context);
  assert.equal((await store.read("default", {})).length, large.length);
});

test("the server's refusals are named, and reading creates nothing", async () => {
  const place = await server.fresh();
  const read = (...args) => storeOf(...args).read("default", {});
  await refused(read(place, "password=wrong"), "service", /denied the sign-in/);
  await refused(read(place, "", { PGPASSWORD: "" }), "service", /wants a password/);
  await refused(read(place, "dbname=absent"), "service", /database does not exist/);
  await refused(read(place, "no_such_setting=1"), "service", /does not know a parameter/);
  await refused(read(place, "", { PGOPTIONS: "-c role=pg_monitor" }), "service", /denied access/);
  await refused(read({ schema: "absent" }), "service", /table of states does not exist/);
  assert.deepEqual(await server.sql("SELECT 1 FROM pg_namespace WHERE nspname = 'absent'"), []);
});

test("a password file counts if only its owner can read it", async () => {
  const place = await server.fresh();
  const home = folderWith({ ".pgpass": `*:1:*:*:no\n127.0.0.1:*:postgres:tofu:${PASSWORD.replace(":", "\\:")}\n` });
  const read = () => storeOf(place, "", { PGPASSWORD: "" }, home).read("default", {});
  chmodSync(join(home, ".pgpass"), 0o644);
  await refused(read(), "service", /wants a password/);
  chmodSync(join(home, ".pgpass"), 0o600);
  await read();
});

test("each sslmode means what it does to lib/pq", async () => {
  const place = await server.fresh();
  const [right, wrong] = [server.authority.file, (await newAuthority()).file];
  const folder = folderWith(await server.authority.issue());
  const certified = "user=certified sslcert=cert sslkey=key";
  for (const [parameters, failure] of [
    [certified],
    ["user=certified", /denied/],
    ["user=plain", /denied/],
    ["user=plain sslmode=prefer"],
    [`${certified} sslmode=disable`, /denied/],
    [`${certified} sslmode=allow`],
    ["sslnegotiation=direct"],
    [`sslmode=require sslrootcert=${wrong}`, /TLS failed/],
    ["sslmode=verify-ca", /TLS failed/],
    [`sslmode=verify-ca sslrootcert=${right}`],
    [`sslmode=verify-full sslrootcert=${right}`],
    [`sslmode=verify-ca sslrootcert=${right} host=::ffff:127.0.0.1`],
    [`sslmode=verify-full sslrootcert=${right} host=::ffff:127.0.0.1`, /ALTNAME/],
    ["sslrootcert=system", /TLS failed/],
    ["channel_binding=require"],
    ["channel_binding=require sslmode=disable", /channel binding/],
    ["channel_binding=prefer sslmode=disable"],
    [`${certified} channel_binding=require`, /channel binding/],
  ]) {
    const reading = storeOf(place, parameters, {}, folder).read("default", {});
    await (failure ? refused(reading, "service", failure) : assert.doesNotReject(reading, parameters));
  }
});

test("a connection URL stands for every workspace, and its password is never shown", async () => {
  const place = await server.fresh();
  for (const workspace of ["a b", "default"]) await place.put(workspace, state());
  const url = place.url("").replace(/\/postgres\/[^?]*/, "/postgres");
  const options = { cwd: folderWith({ "main.tf": keyed(1) }), env: { PG_SCHEMA_NAME: place.schema } };
  // Results come as they finish, so only one at a time gives a fixed order.
  const flags = ["--from-plaintext", "--config", "main.tf", "--json", "--concurrency=1"];
  const done = await ok(tofucrypt(["migrate", url, ...flags], options));
  const table = `postgres://127.0.0.1:${place.port}/postgres/${encodeURIComponent(place.schema)}/states`;
  assert.deepEqual(
    jsonLines(done)
      .slice(0, -1)
      .map(({ location }) => location),
    [`${table}/a%20b`, `${table}/default`],
  );
  const failed = await tofucrypt(["decrypt", url, "--verbose"], options);
  assert.match(failed.err, /prefix/);
  assert.doesNotMatch(done.out + done.err + failed.err, /made-up/);
});
