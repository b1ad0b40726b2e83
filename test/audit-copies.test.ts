import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { after, test } from "node:test";
import { sentenceOf } from "../src/core/findings.ts";
import { startS3 } from "./stand-ins/s3.ts";
import { gzip, tar, zip } from "./support/archives.ts";
import { auditIn, migrateIn, sealWith } from "./support/engine.ts";
import { folderWith, jsonLines, ok, snapshot, tofucrypt } from "./support/run.ts";
import { bothTargets, keyed, literalMethod, planArchive, STATE_SECRET, state, terraform } from "./support/samples.ts";

const s3 = await startS3();
after(s3.close);

const under = (byte, content = state()) => sealWith({ "main.tf": keyed(byte) }, content);
const CONFIG = terraform(literalMethod("main", 1) + literalMethod("old", 2) + bothTargets(["main", "old"]));
const BASE = { "main.tf": CONFIG, "terraform.tfstate": await under(1) };
const sorted = (json) => JSON.stringify(Object.fromEntries(Object.entries(JSON.parse(json)).sort()), null, 4);
const { terraform_version: _, ...BARE } = JSON.parse(state());
const resource = {
  address: "a.b",
  values: { token: STATE_SECRET, unset: null },
  sensitive_values: { token: true, unset: true },
};
const VALUES = {
  outputs: { password: { sensitive: true, value: STATE_SECRET } },
  root_module: { child_modules: [{ resources: [resource] }] },
};
const DUMP = JSON.stringify({ format_version: "1.0", terraform_version: "1.11.5", values: VALUES });

/** The status of each file but the live state, and the warnings. */
async function found(files, options) {
  const cwd = folderWith({ ...BASE, ...files });
  const before = snapshot(cwd);
  const { outcomes, summary } = await auditIn(cwd, options);
  assert.deepEqual(snapshot(cwd), before);
  delete outcomes["terraform.tfstate"];
  return {
    outcomes,
    warnings: summary.findings
      .filter(({ code }) => code !== "plaintext")
      .map(sentenceOf)
      .filter((line) => !line.includes("written out")),
    summary,
  };
}

const EXPOSED = {
  "s.gz": [gzip(state()), "s.gz"],
  "s.zip": [zip({ README: "x", "a/s.json": state() }), "s.zip!a/s.json"],
  "s.tar": [await tar({ big: randomBytes(300_000), s: state() }), "s.tar!s"],
  "s.tgz": [gzip(await tar({ "plans/p": planArchive() })), "s.tgz!plans/p"],
  "nested.zip": [
    zip({ "in.tgz": gzip(await tar({ "in.zip": zip({ "s.gz": gzip(state()) }) })) }),
    "nested.zip!in.tgz!in.zip!s.gz",
  ],
  "artifact.zip": [zip({ tfplan: planArchive() }), "artifact.zip!tfplan"],
  "packed.tfstate": [gzip(state())],
  "logged.tfstate": [`[command]tofu state pull\n${state()}`],
  "ci.log": [
    `${'noise {} {"version": 1}\n'.repeat(1000)}2026-01-01T00:00:00Z ${JSON.stringify(JSON.parse(state()))}\ndone\n`,
  ],
  "trailed.json": [`${state()}::debug::exitcode: 0\n`],
  "wrapped.json": [`{"version":1,"data":${state()}}`],
  "utf16.log": [Buffer.from(`\ufeffPS> tofu state pull\r\n${state()}`, "utf16le")],
  "padded.json": [" ".repeat(2000) + state()],
  "far.json": ["\n".repeat(200_000) + state()],
  "sorted.json": [sorted(state())],
  "bare.json": [JSON.stringify(BARE)],
  "dump.json": [DUMP],
  "sorted-plan.json": [
    sorted(
      JSON.stringify({ format_version: "1.2", planned_values: VALUES, configuration: { text: "x".repeat(200_000) } }),
    ),
  ],
  "dump.zip": [zip({ "plan.json": `warning\n${DUMP}` }), "dump.zip!plan.json"],
};

for (const [name, [content, location = name]] of Object.entries(EXPOSED)) {
  test(`${name} is found by a walk and by its name`, async () => {
    for (const locations of [["."], [name]]) {
      const { outcomes, warnings } = await found({ [name]: content }, { locations });
      assert.deepEqual({ outcomes, warnings }, { outcomes: { [location]: "plaintext" }, warnings: [] });
    }
  });
}

test("files that only resemble a state, and archives without one, are passed over in silence", async () => {
  const { outcomes, warnings } = await found({
    "package.json": '{"name":"x","version":4,"api_version":"1"}',
    "settings.json": '{"version":1}',
    "schema.json": '{"format_version":"1.0","provider_schemas":{}}',
    "version.json": '{"terraform_version":"1.11.5","platform":"linux_amd64"}',
    "manual.md": 'A state:\n{"version": 4, "terraform_version": "1.5.7", "resources": []}\n',
    "lambda.zip": zip({ "index.js": "x", "empty/": "" }),
    "logs.tgz": gzip(await tar({ log: randomBytes(200_000), empty: "" })),
    "work.zip": zip({
      ".terraform/terraform.tfstate": '{"version":3,"serial":1,"lineage":"x","backend":{"type":"s3"}}',
    }),
  });
  assert.deepEqual({ outcomes, warnings }, { outcomes: {}, warnings: [] });
});

test("an envelope in an archive is opened with its deployment's keys, found by place or by lineage", async () => {
  const other = state({ lineage: "another" });
  const cwd = folderWith({
    "a/main.tf": CONFIG,
    "a/terraform.tfstate": await under(1),
    "b/main.tf": keyed(3),
    "b/terraform.tfstate": await under(3, other),
    "all.zip": zip({
      "a/old": await under(2),
      "a/lost": await under(9),
      "a/tfplan": await under(1, planArchive()),
      renamed: await under(3, other),
      stray: await under(1, planArchive()),
    }),
    "a/artifact.zip": zip({ tfplan: await under(1, planArchive()) }),
  });
  const { each, summary } = await auditIn(cwd);
  assert.deepEqual(
    each(({ status, deployment }) => `${status} ${deployment}`),
    {
      "a/terraform.tfstate": "current a",
      "b/terraform.tfstate": "current b",
      "all.zip!a/old": "fallback a",
      "all.zip!a/lost": "unreadable a",
      "all.zip!a/tfplan": "current a",
      "all.zip!renamed": "current b",
      "a/artifact.zip!tfplan": "current a",
    },
  );
  assert.deepEqual(
    summary.notCovered.map(({ location }) => location),
    ["all.zip!stray"],
  );
  const onlyB = await auditIn(cwd, { keys: { deployments: ["b"] } });
  assert.deepEqual(Object.keys(onlyB.files).sort(), ["all.zip!renamed", "b/terraform.tfstate"]);
  assert.equal((await auditIn(cwd, { locations: ["a/artifact.zip"] })).summary.needAttention, 0);
});

test("a state that tofu cannot read stays unreadable, though an envelope is in it", async () => {
  for (const content of [gzip(await under(1)), `log line\n${await under(1)}`]) {
    const { outcomes } = await auditIn(folderWith({ ...BASE, "terraform.tfstate": content }));
    assert.deepEqual(outcomes, { "terraform.tfstate": "unreadable" });
  }
});

test("each state in one log has a result, and a folder with only an archive is no error", async () => {
  const { outcomes } = await auditIn(folderWith({ "ci.log.gz": gzip(`a\n${state()}b\n${DUMP}`) }));
  assert.deepEqual(outcomes, { "ci.log.gz": "plaintext", "ci.log.gz#2": "plaintext" });
  await assert.rejects(auditIn(folderWith({ "code.zip": zip({ a: "x" }) })), /no state or plan was found/);
});

test("--exclude and --shard apply to archives", async () => {
  const files = Object.fromEntries([1, 2, 3, 4, 5, 6].map((i) => [`${i}.gz`, gzip(state())]));
  const shards = [];
  for (const index of [1, 2])
    shards.push(Object.keys((await found(files, { exclude: ["6.gz"], shard: { index, count: 2 } })).outcomes));
  assert.deepEqual(shards.flat().sort(), ["1.gz", "2.gz", "3.gz", "4.gz", "5.gz"]);
});

test("archives under a prefix are searched", async () => {
  const place = s3.fresh();
  place.bucket.put("backups/all.zip", zip({ s: state() }));
  place.bucket.put("backups/notes.txt", Buffer.from("nothing"));
  const { outcomes } = await auditIn(folderWith(BASE), {
    locations: [`s3://${place.name}/backups/`],
    keys: { env: place.env },
  });
  assert.deepEqual(outcomes, { [`s3://${place.name}/backups/all.zip!s`]: "plaintext" });
});

function encryptedZip() {
  const bytes = zip({ s: state() });
  for (const [signature, offset] of [
    ["PK\x03\x04", 6],
    ["PK\x01\x02", 8],
  ])
    bytes[bytes.indexOf(signature) + offset] |= 1;
  return bytes;
}
const nested = (depth) => (depth === 0 ? state() : gzip(nested(depth - 1)));
const spaces = gzip(Buffer.alloc(2 ** 24, " "));

const BAD = {
  "cut.gz": [gzip(state()).subarray(0, 60), /^cut.gz: .*damaged/],
  "cut.zip": [zip({ s: state() }).subarray(0, -30), /^cut.zip: .*damaged/],
  "cut.tar": [(await tar({ s: state() })).subarray(0, 600), /^cut.tar.* .*damaged/],
  "locked.zip": [encryptedZip(), /^locked.zip!s: it is encrypted/],
  "deep.gz": [nested(7), /^deep.gz: it lies in more than 6 archives/],
  "bomb.gz": [Buffer.concat(Array(40).fill(spaces)), /^bomb.gz: it unpacks to more than its limit of 256 MiB/],
  "s.xz": [Buffer.from("fd377a585a000004", "hex"), /^s.xz: it is an archive of a kind/],
  "stamped.log": [state().replace(/^/gm, "12:00:00 "), /^stamped.log: .*seems to hold a state/],
  "slow.json": [`${'{"version":'.repeat(5000)}"_version"`, /^slow.json: it was not examined in full/],
};

for (const [name, [content, warning]] of Object.entries(BAD)) {
  test(`${name} is not covered, by its name`, async () => {
    const { outcomes, warnings, summary } = await found({ [name]: content });
    assert.deepEqual(outcomes, {});
    assert.match(warnings[0], warning);
    assert.deepEqual([summary.passed, summary.unusedFallbacks], [false, null]);
  });
}

test("the deepest allowed copy is found, and one bad member hides no other", async () => {
  const mixed = zip({ "bad.gz": gzip(state()).subarray(0, 60), "../../up": state(), "/root": state() });
  const { outcomes, warnings } = await found({ "deep.gz": nested(6), "mixed.zip": mixed });
  assert.deepEqual(Object.keys(outcomes).sort(), ["deep.gz", "mixed.zip!../../up", "mixed.zip!/root"]);
  assert.match(warnings.join(), /^mixed.zip!bad.gz/);
});

test("migrate rewrites the states that stand alone, and names the copies that it cannot", async () => {
  const files = Object.fromEntries(
    ["bare.json", "padded.json", "s.zip", "ci.log", "dump.json"].map((name) => [name, EXPOSED[name][0]]),
  );
  const cwd = folderWith({ ...BASE, ...files, "fine.gz": gzip(await under(1)) });
  const { outcomes, summary } = await migrateIn(cwd);
  assert.deepEqual(outcomes, { "bare.json": "encrypted", "padded.json": "encrypted", "terraform.tfstate": "current" });
  assert.deepEqual(summary.notCovered.map(({ location }) => location).sort(), [
    "ci.log",
    "dump.json",
    "s.zip!a/s.json",
  ]);
  assert.equal((await ok(tofucrypt(["decrypt", "bare.json"], { cwd }))).out, files["bare.json"]);
});

test("--secrets lists each name once, without what is null", async () => {
  const step = (value) =>
    typeof value === "string" ? { type: "get_attr", value } : { type: "index", value: { value, type: "number" } };
  const attributes = {
    token: STATE_SECRET,
    unset: null,
    any: { value: null, type: "string" },
    auth: [{ key: null, pin: 1 }],
    none: null,
  };
  const paths = [["token"], ["unset"], ["any"], ["auth", 0, "key"], ["auth", 0, "pin"], ["none", 0, "key"]];
  const instances = [{ attributes, sensitive_attributes: paths.map((path) => path.map(step)) }];
  const full = JSON.stringify({
    ...JSON.parse(state()),
    resources: [{ mode: "managed", type: "a", name: "b", instances }],
  });
  const cwd = folderWith({ "main.tf": CONFIG, "terraform.tfstate": full, "s.gz": gzip(full), "dump.json": DUMP });
  const result = await tofucrypt(["audit", "--secrets", "--json"], { cwd });
  assert.deepEqual(
    jsonLines(result)
      .at(-1)
      .secrets.map(({ name, locations }) => `${name} ${locations.length}`),
    ["a.b.auth[*].pin 2", "a.b.token 3", "output.password 3"],
  );
  const { out } = await tofucrypt(["audit", "--secrets"], { cwd });
  assert.equal(out.match(/output\.password/g).length, 1);
  assert.ok(!(out + result.out).includes(STATE_SECRET));
});

test("without keys, a file that was not examined fails the audit until it is excluded or accepted", async () => {
  const harmless = { "lambda.zip": zip({ "index.js": "x" }), "plans.zip": zip({ tfplan: await under(9) }) };
  const audit = (files, ...words) =>
    tofucrypt(["audit", "--no-keys", ...words], { cwd: folderWith({ ...harmless, ...files }) });
  await ok(audit({}));
  await ok(audit({}, "--", "lambda.zip"));
  assert.equal((await audit({ tfplan: harmless["lambda.zip"] }, "--", "tfplan")).status, 2);
  const locked = { "locked.zip": encryptedZip() };
  const { status, out } = await audit(locked, "--", "locked.zip");
  assert.equal(status, 2);
  assert.match(out, /^stop: locked.zip!s: it is encrypted.*\n.*exclude in tofucrypt.hcl/m);
  await ok(audit({ ...locked, "tofucrypt.hcl": 'exclude = ["locked.zip"]' }, "--", "locked.zip"));
  await ok(audit(locked, "--exclude", "locked.zip"));
  await ok(audit(locked, "--accept", "not-covered"));
});
