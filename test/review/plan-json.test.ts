import assert from "node:assert/strict";
import { test } from "node:test";
import { ExtData, encode } from "@msgpack/msgpack";
import { planJson, show } from "tofucrypt";
import { change, PROVIDER, plan, stateWith, storedSchemas, typed, UNKNOWN } from "../support/plans.ts";
import { assertFails, assertRefused, folderWith, tofucrypt } from "../support/run.ts";

const dir = folderWith();
const created = (value, more) => plan({ changes: [change("a.b", "create", [value])], ...more });
const command = (input, ...flags) => tofucrypt(["show", "-", ...flags], { cwd: dir, input });
const afterOf = ({ json }) => /"after":(.*?),"after_unknown"/.exec(json)[1];

test("values keep their digits, their keys' order and a byte order mark", async () => {
  // { "2": 2^63-1, "1": 1e21, "__proto__": "\ufeffx", "h": 0.5 }
  const bytes = Buffer.concat([
    Buffer.of(0x84),
    ...[encode("2"), encode(2n ** 63n - 1n, { useBigInt64: true }), encode("1"), encode(1e21)],
    ...[encode("__proto__"), encode("\ufeffx"), encode("h"), encode(0.5)],
  ]);
  assert.equal(
    afterOf(await planJson(created(bytes), { dir })),
    '{"2":9223372036854775807,"1":1000000000000000000000,"__proto__":"\ufeffx","h":0.5}',
  );
});

test("a string that may be a number is named, and one that cannot be is not", async () => {
  const value = {
    tenth: "0.1",
    huge: "9".repeat(30),
    port: "22",
    half: "0.5",
    version: "1.10",
    own: typed("number", "0.1"),
  };
  const result = await planJson(created(value), { dir });
  assert.deepEqual(result.uncertain, [
    { address: "a.b", path: "tenth" },
    { address: "a.b", path: "huge" },
  ]);
  assert.deepEqual(JSON.parse(afterOf(result)), { ...value, own: 0.1 });

  const strict = await command(created(value), "--format", "plan-json", "--strict");
  assert.equal(strict.status, 2);
  assert.match(
    strict.err,
    /lacks: configuration, relevant_attributes.*\n.*a\.b: tenth is written as a string, but may be a number/,
  );
  assert.equal((await command(created(value), "--format", "plan-json")).status, 0);
  assert.equal((await command(created({ port: "22" }), "--format", "plan-json", "--strict")).status, 0);
  assertRefused(await command(created({}), "--strict"), 1, /needs --format plan-json/);
});

test("-json, as for tofu, says that a policy needs another format", async () => {
  const [ours, habit] = [await command(created({}), "--json"), await command(created({}), "-json")];
  assert.deepEqual([ours.err, habit.out], ["", ours.out]);
  assert.match(habit.err, /own summary.*use --format plan-json/);
});

test("another resource of the type, or a schema, tells numbers from strings", async () => {
  const value = { limit: "0.1", release: "1.1", tags: { new: "2.1" }, rules: [{ weight: "0.3" }], unset: "0.7" };
  const state = stateWith({
    "a.other": [{ limit: 5, release: "x", tags: { old: "y" }, rules: [{ weight: 1 }], unset: null }],
  });
  const learned = await planJson(created(value, { state }), { dir });
  assert.deepEqual(JSON.parse(afterOf(learned)), { ...value, limit: 0.1, rules: [{ weight: 0.3 }] });
  assert.deepEqual(learned.uncertain, [{ address: "a.b", path: "unset" }]);

  const block = {
    attributes: {
      limit: { type: "number" },
      release: { type: "string" },
      tags: { type: ["map", "string"] },
      unset: { type: "number" },
    },
    block_types: {
      rules: { nesting_mode: "list", block: { attributes: { weight: { type: "number", sensitive: true } } } },
    },
  };
  const schemas = storedSchemas({ [PROVIDER]: { resource_schemas: { a: { version: 4, block } } } });
  const exact = await planJson(created(value, { schemas }), { dir });
  assert.deepEqual(JSON.parse(afterOf(exact)), {
    ...value,
    limit: 0.1,
    unset: 0.7,
    rules: [{ weight: "(sensitive value)" }],
  });
  assert.deepEqual([exact.uncertain, exact.missing], [[], ["configuration", "relevant_attributes"]]);
});

test("what a plan holds and the JSON lacks is named", async () => {
  const input = plan({ changes: [change("ephemeral.a.b", 9, [])], more: { 27: {}, 30: {} } });
  assert.deepEqual((await planJson(input, { dir })).missing.slice(2), [
    "ephemeral resources",
    "deferred_changes",
    "action_invocations",
  ]);
});

test("unknown values, refined or not, are flagged where they stand", async () => {
  const value = { id: UNKNOWN, ports: [1, new ExtData(12, encode({ 1: false }))], known: { a: [] } };
  const { change: written } = JSON.parse((await planJson(created(value), { dir })).json).resource_changes[0];
  assert.deepEqual(written.after, { ports: [1, null], known: { a: [] } });
  assert.deepEqual(written.after_unknown, { id: true, ports: [false, true], known: { a: [] } });
});

const nested = (depth) => Buffer.concat([Buffer.alloc(depth, 0x91), Buffer.of(0xc0)]);
const SECRET = "canary-damaged";
for (const [what, input, code, cause] of [
  ["a truncated value", created(encode({ a: SECRET }).subarray(0, -1)), "malformed", /not valid MessagePack/],
  ["bytes after a value", created(Buffer.concat([encode({}), encode(SECRET)])), "malformed", /not valid MessagePack/],
  ["an empty value", created(new Uint8Array()), "malformed", /not valid MessagePack/],
  ["a key that is no string", created(Buffer.of(0x81, 1, 1)), "malformed", /not valid MessagePack/],
  ["a type that is no JSON", created({ a: [Buffer.from(SECRET), 1] }), "malformed", /not valid MessagePack/],
  ["an unknown extension", created({ a: new ExtData(7, Buffer.from(SECRET)) }), "malformed", /extension 7/],
  ["a timestamp", created({ a: new Date(0) }), "malformed", /extension -1/],
  ["infinity", created({ a: Number.POSITIVE_INFINITY }), "malformed", /not finite/],
  ["deep nesting", created(nested(1e6)), "limit", /more levels in one value than the limit of 500/],
  [
    "a claim of four billion items",
    created(Buffer.of(0xdd, 255, 255, 255, 255)),
    "limit",
    /more values than the limit/,
  ],
  [
    "a deep prior state",
    plan({ state: stateWith({ "a.b": [{ a: "X" }] }).replace('"X"', "[".repeat(900) + "]".repeat(900)) }),
    "limit",
    /levels/,
  ],
  [
    "an update with one value",
    plan({ changes: [change("a.b", "update", [{}])] }),
    "malformed",
    /1 values, which does not fit/,
  ],
  ["an unknown action", plan({ changes: [change("a.b", 4, [{}])] }), "malformed", /an action numbered 4/],
  ["an unknown mode", plan({ more: { 17: 9 } }), "malformed", /a planning mode numbered 9/],
  [
    "an unknown check result",
    plan({ more: { 19: { 1: 3, 2: "check.a", 3: 8 } } }),
    "malformed",
    /a check result numbered 8/,
  ],
  ["a change with no address", plan({ changes: [change("", "create", [{}])] }), "malformed", /no valid address/],
]) {
  test(`${what} is refused in every form`, async () => {
    for (const read of [show, planJson]) await assertFails(read(input, { dir }), code, [cause], [SECRET]);
    assertRefused(await command(input, "--detailed-exitcode"), 1, cause);
  });
}

test("the deepest value that is allowed can be shown in every form", async () => {
  const deep = (leaf) => Buffer.concat([Buffer.of(0x81), encode("a"), Buffer.alloc(499, 0x91), Buffer.of(leaf)]);
  const input = plan({ changes: [change("a.b", "update", [deep(1), deep(2)])] });
  assert.match((await command(input, "--values")).out, /a(\[0\]){499} = 1 -> 2/);
  assert.match((await command(input, "--format", "plan-json")).out, /\[{499}2\]{499}/);
});
