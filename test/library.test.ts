import assert from "node:assert/strict";
import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import {
  audit,
  backup,
  encryptionFromConfig,
  history,
  inspect,
  loadEncryption,
  migrate,
  push,
  restore,
  scrub,
} from "tofucrypt";
import { sealWith } from "./support/engine.ts";
import { codeBlocks } from "./support/guide.ts";
import { needs } from "./support/platform.mjs";
import { folderWith, ok, ROOT, run, snapshot } from "./support/run.ts";
import { bothTargets, keyed, passphraseMethod, STATE_SECRET, state, target, terraform } from "./support/samples.ts";

const S = Buffer.from(state());

for (const [i, [, code]] of codeBlocks("docs/library.md").entries()) {
  test(`example ${i + 1} of the library's page prints what it says, and nothing else`, needs("symlinks"), async () => {
    const config = terraform(passphraseMethod("main") + bothTargets(["main"]));
    const cwd = folderWith({
      "example.mjs": code,
      "infra/prod/main.tf": config,
      "infra/prod/terraform.tfstate": await sealWith({ "main.tf": config }, S),
    });
    mkdirSync(join(cwd, "node_modules"));
    symlinkSync(ROOT, join(cwd, "node_modules/tofucrypt"));
    const { out, err } = await ok(run(process.execPath, ["example.mjs"], { cwd }));
    assert.deepEqual([out, err], [Array.from(code.matchAll(/^ *\/\/ (.*\n)/gm), ([, line]) => line).join(""), ""]);
  });
}

test("variables come from the given environment, files and values, and the process is left alone", async () => {
  const dir = folderWith({
    "main.tf": `${["a", "b", "c"].map((name) => `variable "${name}" {}\n`).join("")}${keyed("KEY").replaceAll(/\["KEY".*?\]/g, "[for i in range(16) : var.a + var.b + var.c.n]")}`,
    "x.tfvars": "b = 2\nc = { n = 100 }",
  });
  const before = [process.cwd(), { ...process.env }];
  const encryption = await loadEncryption({
    dir,
    env: { TF_VAR_a: "1", TF_VAR_b: "100" },
    varFiles: ["x.tfvars"],
    variables: { c: { n: 4 } },
  });
  const literal = await encryptionFromConfig(keyed(7).replaceAll(/\[7,.*?\]/g, JSON.stringify(Array(16).fill(7))));
  assert.deepEqual(Buffer.from((await literal.decrypt(await encryption.encrypt(S))).plaintext), S);
  assert.deepEqual([process.cwd(), { ...process.env }], before);
});

test("a caller's own method is used, and its input is left as it was", async () => {
  const reversed = {
    arguments: {},
    create: () => ({ encrypt: async (bytes) => bytes.toReversed(), decrypt: async (bytes) => bytes.toReversed() }),
  };
  const encryption = await encryptionFromConfig(`method "reversed" "m" {}\n${target("state", ["reversed.m"])}`, {
    methods: { reversed },
  });
  const envelope = await encryption.encrypt(S);
  const copy = envelope.slice();
  assert.equal((await encryption.decrypt(envelope)).method, "method.reversed.m");
  assert.deepEqual(envelope, copy);
  await assert.rejects(encryption.decrypt("text"), { code: "usage" });
});

test("leaving a batch early, or aborting it, leaves no lock and no journal", async () => {
  const files = Object.fromEntries([..."abcdefghij"].map((name) => [`${name}.tfstate`, S]));
  const dir = folderWith({ "main.tf": keyed(1), ...files });
  for await (const _ of migrate({ dir, fromPlaintext: true, concurrency: 2 })) break;
  const controller = new AbortController();
  await assert.rejects(
    async () => {
      for await (const _ of migrate({ dir, fromPlaintext: true, concurrency: 2, signal: controller.signal }))
        controller.abort();
    },
    { name: "AbortError" },
  );
  assert.deepEqual(Object.keys(snapshot(dir)), [...Object.keys(files), "main.tf"]);
  for await (const result of audit({ dir }))
    if (result.type === "summary") assert.deepEqual([result.counts.current, result.counts.plaintext], [2, 8]);
});

test("the browser bundle imports nothing but its own files", () => {
  const bundle = Object.values(snapshot(join(ROOT, "dist/browser"))).join("\n");
  const imports = Array.from(
    bundle.matchAll(/(?:^(?:import|\}) .*?from |^import |\bimport\()"([^"]+)"/gm),
    ([, name]) => name,
  );
  assert.ok(imports.length > 3);
  assert.deepEqual(
    imports.filter((name) => !name.startsWith("./")),
    [],
  );
  assert.equal(
    JSON.parse(readFileSync(join(ROOT, "package.json"))).exports["."].browser.default,
    "./dist/browser/index.js",
  );
});

test("an option that no function takes is refused, and another function's is passed over", async () => {
  const dir = folderWith({ "main.tf": keyed(1), "terraform.tfstate": S });
  const before = snapshot(dir);
  for (const [call, options] of [
    [migrate, { preview: true }],
    [migrate, { dryrun: undefined }],
    [migrate, { logger: console }],
    [audit, { allowKey: ["x"] }],
  ]) {
    const message = new RegExp(`no option ${Object.keys(options)}`);
    await assert.rejects(call({ dir, fromPlaintext: true, ...options }).next(), { code: "usage", message });
  }
  assert.deepEqual(snapshot(dir), before);
  assert.equal((await migrate({ dir, fromPlaintext: true, secrets: true }).next()).value.outcome, "encrypted");
});

test("a state's whole life goes through the library", async () => {
  const dir = folderWith({ "main.tf": keyed(1), "terraform.tfstate.backup": state({ serial: 2 }) });
  const options = { dir, env: {} };
  const all = async (results) => {
    const items = [];
    for await (const item of results) items.push(item);
    return { items, summary: items.pop() };
  };
  assert.equal((await push(S, ".", options)).outcome, "stored");
  await assert.rejects(push(Buffer.from(state({ serial: 1 })), ".", options), ({ code, findings }) => {
    assert.deepEqual([code, findings.map(({ code }) => code)], ["refused", ["older-state"]]);
    return true;
  });
  assert.equal((await all(scrub(options))).summary.counts.archived, 1);
  assert.ok(!Object.values(snapshot(dir)).some((bytes) => bytes.includes(STATE_SECRET)));
  const { items } = await all(history(".", options));
  assert.deepEqual(
    items.map(({ serial }) => serial),
    [3, 2],
  );
  assert.equal((await restore(items[1].version, ".", options)).serial, 4);
  const { summary } = await all(backup({ ...options, output: folderWith() }));
  assert.deepEqual(
    JSON.parse(snapshot(summary.folder)["index.json"]).states.map(({ serial }) => serial),
    [4],
  );
});

test("a mistake in a call is an error with a code, and changes nothing", async () => {
  const dir = folderWith({ "main.tf": keyed(1), "terraform.tfstate": S });
  const encryption = await loadEncryption({ dir });
  const migrating = (options) => () => migrate({ dir, fromPlaintext: true, ...options }).next();
  const calls = [
    async () => inspect(S.toString()),
    () => encryptionFromConfig(Buffer.from(keyed(1))),
    () => encryption.encrypt(new DataView(S.buffer)),
    () => encryption.encrypt(S, { target: "plans" }),
    migrating({ locations: "terraform.tfstate" }),
    migrating({ locations: [""] }),
    migrating({ target: "states" }),
    ...["dryrun", "dry_run", "dry-run", "dryRnu", "varFile", "location", "worksapce", "config"].map((name) =>
      migrating({ [name]: true }),
    ),
  ];
  for (const call of calls) await assert.rejects(call, { code: "usage" });
  await assert.rejects(loadEncryption({ dir: join(dir, "missing") }), {
    code: "io",
    message: /missing: no such folder/,
  });
  assert.deepEqual(snapshot(dir)["terraform.tfstate"], S);
});
