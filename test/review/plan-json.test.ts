import assert from "node:assert/strict";
import { test } from "node:test";
import { ExtData, encode } from "@msgpack/msgpack";
import { planJson, show } from "tofucrypt";
import {
  ANY_JSON,
  change,
  madeUpSchemas,
  PROVIDER,
  plan,
  schemasFile,
  stateWith,
  storedSchemas,
  typed,
  UNKNOWN,
} from "../support/plans.ts";
import { assertFails, assertRefused, folderWith, ok, tofucrypt } from "../support/run.ts";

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
    afterOf(await planJson(created(bytes), { dir, ...ANY_JSON })),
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
  const result = await planJson(created(value), { dir, ...ANY_JSON });
  assert.deepEqual(
    result.uncertain.map(({ path }) => path),
    ["", "tenth", "huge"],
  );
  assert.deepEqual(JSON.parse(afterOf(result)), { ...value, own: 0.1 });

  const stopped = await command(created(value), "--format", "plan-json");
  assertRefused(
    stopped,
    1,
    /a\.b\.tenth: it may be a number or a string.*the schema of a is not known \[uncertain-json\]\nhint: to settle a\.b\.tenth.*--schemas/,
  );
  assert.equal(stopped.out, "");
  await assertFails(planJson(created(value), { dir }), "refused", [/could differ/], []);
  const accepted = await ok(command(created(value), "--format", "plan-json", "--accept", "uncertain-json"));
  assert.equal(accepted.out, `${result.json}\n`);
});

const LIMIT = { a: { limit: "number", release: "string" } };
const withSchemas = (input, file, ...flags) =>
  tofucrypt(["show", "-", "-json", "--schemas", "s.json", ...flags], { cwd: folderWith({ "s.json": file }), input });

test("-json, as for tofu, gives tofu's JSON, and says nothing where that is certain", async () => {
  const input = created({ limit: "0.1", release: "1.1" });
  const { out, err } = await ok(withSchemas(input, schemasFile(LIMIT), "--strict"));
  assert.deepEqual([JSON.parse(out).resource_changes[0].change.after, err], [{ limit: 0.1, release: "1.1" }, ""]);
  assert.equal(JSON.parse((await ok(command(input, "--json"))).out).kind, "plan");
  assertRefused(await command(input, "-json", "--format", "json"), 1, /-json and --format differ/);
});

test("a plan's own schemas come before the file's", async () => {
  const schemas = storedSchemas(madeUpSchemas({ a: { limit: "string", release: "number" } }));
  const { out } = await ok(withSchemas(created({ limit: "0.1", release: "1.1" }, { schemas }), schemasFile(LIMIT)));
  assert.deepEqual(JSON.parse(out).resource_changes[0].change.after, { limit: "0.1", release: 1.1 });
});

test("a schema file may be saved by PowerShell, and a wrong one is named", async () => {
  const input = created({ limit: 1, release: "x" });
  await ok(withSchemas(input, Buffer.from(`\ufeff${schemasFile(LIMIT)}\r\n`, "utf16le")));
  const broken = JSON.stringify({
    provider_schemas: { [PROVIDER]: { resource_schemas: { a: { block: { attributes: { limit: null } } } } } },
  });
  for (const [file, cause] of [
    ["", /s\.json: it is empty\nhint: .*tofu providers schema -json/],
    [schemasFile(LIMIT).slice(0, -3), /s\.json: it is not JSON, or is cut short/],
    ['{"format_version":"1.2","planned_values":{}}', /s\.json: it has no provider_schemas/],
    [broken, /s\.json: its schema of a is not valid/],
  ])
    assertRefused(await withSchemas(input, file), 1, cause);
});

const RANDOM = "registry.opentofu.org/hashicorp/random";
const pet = { id: UNKNOWN, keepers: null, length: 2, prefix: null, separator: "-" };
const petPlan = (value, version, main = 'resource "random_pet" "a" {}') =>
  plan({
    changes: [change("random_pet.a", "create", [value], { provider: RANDOM })],
    files: { "main.tf": main },
    entries: { ".terraform.lock.hcl": `provider "${RANDOM}" { version = "${version}" }` },
  });
const { prefix: _, ...shorter } = pet;

test("the built-in schemas serve another release of the same major version", async () => {
  const { configuration } = JSON.parse((await planJson(petPlan(pet, "3.1.0"), { dir })).json);
  assert.deepEqual(configuration.provider_config, { random: { name: "random", full_name: RANDOM } });
});

for (const [what, input, cause] of [
  ["another major version", petPlan(pet, "2.3.0"), /random_pet is from version 3\.9\.0, and the plan used 2\.3\.0/],
  ["a further attribute", petPlan({ ...pet, colour: null }, "3.9.0"), /random_pet\.a\.colour: the schema lacks it/],
  ["a missing attribute", petPlan(shorter, "3.9.0"), /random_pet\.a\.prefix: the schema has it/],
  [
    "another type",
    petPlan({ ...pet, length: "2" }, "3.9.0"),
    /random_pet\.a\.length: the schema gives it another type/,
  ],
  [
    "an unlisted block",
    petPlan(pet, "3.9.0", 'resource "random_pet" "a" {\nrule {}\n}'),
    /unsupported block type "rule"/,
  ],
  [
    "an unlisted type with no instance",
    petPlan(pet, "3.9.0", 'resource "random_new" "a" { count = 0 }'),
    /random_new is not known/,
  ],
  [
    "an unknown provider's settings",
    petPlan(pet, "3.9.0", 'provider "other" { url = "x" }'),
    /provider\.other: the schema/,
  ],
  ["a configuration that cannot be read", petPlan(pet, "3.9.0", "{"), /configuration is missing/],
  [
    "an object of another schema version",
    Buffer.from(stateWith({ "random_pet.a": [{ ...pet, id: "x" }, [], { schema_version: 7 }] }, { provider: RANDOM })),
    /schema version 7/,
  ],
  ["what only Terraform has", plan({ more: { 27: {}, 30: {} } }), /deferred_changes is missing; action_invocations is/],
]) {
  test(`${what} stops the JSON`, () => assertFails(planJson(input, { dir }), "refused", [cause], []));
}

test("a masked value stops the JSON wherever it stands, and its keys are not named", async () => {
  const keepers = { "canary-key": "x" };
  const marked = plan({
    changes: [change("random_pet.a", "create", [{ ...pet, keepers }], { provider: RANDOM, after: ["keepers"] })],
  });
  for (const [input, place] of [
    [marked, "random_pet.a.keepers"],
    [petPlan(pet, "3.9.0", 'variable "v" {\nsensitive = true\ndefault = "canary"\n}'), "var.v"],
    [
      petPlan(pet, "3.9.0", 'provider "aws" { secret_key = "canary" }'),
      "configuration.provider_config.aws.expressions.secret_key",
    ],
    [
      petPlan(pet, "3.9.0", 'resource "aws_db_instance" "a" {\ncount = 0\npassword = "canary"\n}'),
      "expressions.password",
    ],
  ]) {
    const { status, out, err } = await command(input, "-json");
    assert.deepEqual([status, out, err.includes(place), /canary/.test(err)], [1, "", true, false], err);
    assert.match(err, /\[masked-json\]\nhint: pass --show-sensitive/);
    assert.doesNotMatch((await ok(command(input, "-json", "--accept", "masked-json"))).out, /canary/);
    assert.match((await ok(command(input, "-json", "--show-sensitive"))).out, /canary/);
  }
});

test("unknown values, refined or not, are flagged where they stand", async () => {
  const value = { id: UNKNOWN, ports: [1, new ExtData(12, encode({ 1: false }))], known: { a: [] } };
  const { change: written } = JSON.parse((await planJson(created(value), { dir, ...ANY_JSON })).json)
    .resource_changes[0];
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
  assert.match((await command(input, "-json", "--accept", "uncertain-json")).out, /\[{499}2\]{499}/);
});
