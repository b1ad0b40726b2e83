import assert from "node:assert/strict";
import { createServer } from "node:net";
import { test } from "node:test";
import { assertFails } from "../../../test/support/run.ts";
import { listen } from "../../../test/support/servers.ts";
import { Runtime } from "../../core/runtime.ts";
import { pg } from "./backend.ts";
import { parseConnectionString } from "./connection-string.ts";
import { creationKeys } from "./lock.ts";

const create = (values, env = {}) => pg.create(values, new Runtime({ env }).context("."));
const TABLE = "terraform_remote_state/states";

test("both forms of connection string", () => {
  const expected = { host: "::1", port: "6", user: "u", password: "a b'@\\", dbname: "d", sslmode: "disable" };
  for (const text of [
    "postgresql://u:a%20b'@%5C@[::1]:6/d?sslmode=disable",
    "postgres:///d?host=::1&port=6&user=u&password=a+b'@%5C&sslmode=disable",
    " host = ::1 port=6 user='u' password='a b\\'@\\\\' dbname=\\d\nsslmode=disable ",
  ])
    assert.deepEqual(Object.fromEntries(parseConnectionString(text)), expected);
});

test("the connection string wins over the environment, and a label holds no secret or space", () => {
  const env = { PGHOST: "/run/my pg", PGPORT: "7", PGUSER: "u", PGPASSWORD: "canary", PG_TABLE_NAME: "t/1" };
  assert.equal(create({}, env).label("a b"), "postgres://%2Frun%2Fmy%20pg:7/u/terraform_remote_state/t%2F1/a%20b");
  const label = create({ schema_name: "s" }, { ...env, PG_CONN_STR: "postgres://v:canary@[::1]/d" }).label("w");
  assert.equal(label, "postgres://[::1]:7/d/s/t%2F1/w");
  assert.equal(pg.parseUrl(label).label, label);
});

test("a URL names every workspace, or one", () => {
  for (const [path, name, place] of [
    ["d", undefined, `d/${TABLE}/`],
    ["d/", undefined, `d/${TABLE}/`],
    ["d/w", "w", `d/${TABLE}/w`],
    ["d/s/t/", undefined, "d/s/t/"],
    ["d/s/t/w", "w", "d/s/t/w"],
  ]) {
    const location = pg.parseUrl(`postgres://u:canary@localhost/${path}?password=canary`);
    assert.deepEqual([location.name, location.label], [name, `postgres://localhost:5432/${place}`]);
  }
  for (const url of ["postgres://localhost", "postgres:///d", "postgres://localhost/d/s/t/w/x"])
    assert.throws(() => pg.parseUrl(url), { code: "usage" });
});

test("what is not supported is refused by name, and never quoted", async () => {
  for (const [conn_str, env, pattern] of [
    ["password='canary", {}, /malformed/],
    ["password=a canary", {}, /malformed/],
    ["postgres://u:12/canary@localhost/d", {}, /malformed/],
    ["postgres://u:canary%@localhost/d", {}, /malformed/],
    ["postgres://localhost:1,localhost:2/d", {}, /several hosts/],
    ["sslmode=canary", {}, /sslmode/],
    ["port=65536", {}, /port/],
    ["sslmode=require sslrootcert=system", {}, /too weak/],
    ["channel_binding=maybe", {}, /channel_binding has a value that is not supported/],
    ["", { PGSERVICE: "canary" }, /PGSERVICE is not supported/],
    ["", { PGREQUIREAUTH: "canary" }, /PGREQUIREAUTH is not supported/],
  ])
    await assertFails((async () => create({ conn_str }, env))(), "config", [pattern], ["canary"]);
});

test("by default, a server without TLS is refused", async (t) => {
  const { port, close } = await listen(createServer((socket) => socket.once("data", () => socket.write("N"))));
  t.after(close);
  const store = create({ conn_str: `host=127.0.0.1 port=${port} user=u` });
  await assertFails(store.read("default", {}), "service", [/offers no TLS/], []);
});

test("the creation lock is the one that OpenTofu takes", () => {
  assert.deepEqual(creationKeys({ schema: "terraform_remote_state", table: "states" }), [-3797183428, -1]);
});
