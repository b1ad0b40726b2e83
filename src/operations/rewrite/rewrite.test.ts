import assert from "node:assert/strict";
import { chmodSync, chownSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { auditIn, countingPrimitives, file, migrateIn, rotateIn, sealWith } from "../../../test/support/engine.ts";
import { needs } from "../../../test/support/platform.mjs";
import { folderWith, snapshot, writeFiles } from "../../../test/support/run.ts";
import {
  bothTargets,
  keyed,
  literalMethod,
  PASSPHRASE,
  passphraseMethod,
  planArchive,
  STATE_SECRET,
  state,
  target,
  terraform,
  UNENCRYPTED,
} from "../../../test/support/samples.ts";
import { inParallel } from "../../inventory/parallel.ts";
import { LocalStore } from "../../stores/local/store.ts";

const NAME = "terraform.tfstate";
const S = state();
const under = (byte, content = S) => sealWith({ "main.tf": keyed(byte) }, content);
const ROTATING = terraform(literalMethod("main", 1) + literalMethod("old", 2) + bothTargets(["main", "old"]));

test("each outcome is counted, one bad file stops nothing, and a dry run changes nothing", async () => {
  const folder = folderWith({
    "main.tf": ROTATING,
    "plain.tfstate": S,
    "old.tfstate": await under(2),
    "current.tfstate": await under(1),
    "foreign.tfstate": await under(3),
    "cut.tfstate": S.slice(0, 90),
    "empty.tfstate": "",
  });
  const expected = {
    plain: "encrypted",
    old: "rekeyed",
    current: "current",
    foreign: "failed",
    cut: "failed",
    empty: "empty",
  };
  const outcomes = Object.fromEntries(Object.entries(expected).map(([name, outcome]) => [`${name}.tfstate`, outcome]));
  const before = snapshot(folder);
  assert.deepEqual((await migrateIn(folder, { dryRun: true })).outcomes, outcomes);
  assert.deepEqual(snapshot(folder), before);

  const result = await migrateIn(folder);
  assert.deepEqual(result.outcomes, outcomes);
  assert.deepEqual(
    Object.entries(result.summary.counts)
      .filter(([, count]) => count)
      .flat(),
    ["encrypted", 1, "rekeyed", 1, "current", 1, "empty", 1, "failed", 2],
  );
  const changed = Object.entries(snapshot(folder)).filter(([name, bytes]) => !before[name]?.equals(bytes));
  assert.deepEqual(
    changed.map(([name]) => name),
    ["old.tfstate", "plain.tfstate"],
  );
  assert.equal((await migrateIn(folder)).summary.counts.current, 3);
});

test("plaintext needs an unencrypted fallback or --from-plaintext, and a block for its target", async () => {
  const outcome = async (config, options) =>
    (await migrateIn(folderWith({ "main.tf": config, tfplan: planArchive() }), options)).files.tfplan;
  assert.match((await outcome(keyed(1, "enforced = true"), { fromPlaintext: false })).error.hint, /--from-plaintext/);
  assert.equal((await outcome(keyed(1, "enforced = true"))).outcome, "encrypted");
  const withFallback = terraform(literalMethod("main") + UNENCRYPTED + bothTargets(["main", "unencrypted.plain"]));
  assert.equal((await outcome(withFallback, { fromPlaintext: false })).outcome, "encrypted");
  assert.match(
    (await outcome(terraform(literalMethod("main") + target("state", ["main"])))).error.message,
    /no block for plan/,
  );
  assert.match((await outcome("")).error.message, /no encryption block/);
});

test(
  "owner and mode survive; rolling back needs --to-plaintext and makes the file private",
  needs("modes"),
  async () => {
    const folder = folderWith({ "main.tf": keyed(1), [NAME]: S });
    const path = join(folder, NAME);
    chmodSync(path, 0o664);
    if (process.getuid() === 0) chownSync(path, 1234, 1234);
    const { uid, ino } = statSync(path);
    await migrateIn(folder);
    assert.deepEqual([statSync(path).mode & 0o777, statSync(path).uid, statSync(path).ino], [0o664, uid, ino]);

    writeFiles(folder, {
      "main.tf": terraform(literalMethod("main") + UNENCRYPTED + bothTargets(["unencrypted.plain", "main"])),
    });
    assert.match((await migrateIn(folder)).files[NAME].error.hint, /--to-plaintext/);
    assert.equal((await migrateIn(folder, { toPlaintext: true })).outcomes[NAME], "decrypted");
    assert.deepEqual([readFileSync(path, "utf8"), statSync(path).mode & 0o777], [S, 0o600]);
  },
);

test("a passphrase changes under the same provider name, by each --from flag, with two derivations", async () => {
  const block = terraform(passphraseMethod("main", "var.p") + bothTargets(["main"], "enforced = true"));
  const config = (value) => `variable "p" { default = ${JSON.stringify(value)} }\n${block}`;
  const old = await sealWith({ "main.tf": config(PASSPHRASE) }, S);
  const outside = folderWith({
    "old.tf": terraform(passphraseMethod("main") + bothTargets(["main"])),
    "old.tfvars": `p = "${PASSPHRASE}"`,
  });
  const named = (label) => [join(outside, label)];
  for (const keys of [
    { fromConfigFiles: named("old.tf") },
    { fromVarFiles: named("old.tfvars") },
    { fromPassphrases: [PASSPHRASE] },
  ]) {
    const folder = folderWith({
      "main.tf": `variable "p" {}\n${block}`,
      "terraform.tfvars": 'p = "the-next-made-up-passphrase"',
      [NAME]: old,
    });
    const { outcome, notes } = (await migrateIn(folder, { keys })).files[NAME];
    assert.deepEqual([outcome, notes], ["rekeyed", []]);
    const { derivations, primitives } = countingPrimitives();
    assert.match(
      (await rotateIn(folder, { keys: { primitives } })).files[NAME].notes.join(),
      /does not revoke a passphrase/,
    );
    assert.equal(derivations.length, 2);
  }
});

test("rotate says when the key stayed the same", async () => {
  const folder = folderWith({ "main.tf": ROTATING, "a.tfstate": await under(1), "b.tfstate": await under(2) });
  assert.deepEqual(
    (await rotateIn(folder)).each(({ notes }) => /did not change/.test(notes.join())),
    { "a.tfstate": true, "b.tfstate": false },
  );
});

test("copies in --backup-dir are encrypted, private, audited and never rewritten", needs("modes"), async () => {
  const old = await under(2);
  const folder = folderWith({ "main.tf": ROTATING, [NAME]: S, "sub/old.tfstate": old });
  await migrateIn(folder, { backupDir: join(folder, "copies") });
  const copies = Object.entries(snapshot(join(folder, "copies"))).filter(([name]) => name.endsWith("tfstate"));
  assert.deepEqual(
    copies.map(([, bytes]) => [file(bytes).kind, bytes.equals(old)]),
    [
      ["envelope", true],
      ["envelope", false],
    ],
  );
  for (const [name] of copies) assert.equal(statSync(join(folder, "copies", name)).mode & 0o777, 0o600);
  assert.equal((await migrateIn(folder)).summary.files, 2);
  const { counts } = (await auditIn(folder)).summary;
  assert.deepEqual([counts.current, counts.fallback], [3, 1]);
  assert.ok(!Object.values(snapshot(folder)).some((bytes) => bytes.includes(STATE_SECRET)));
});

test("a backup waits for its state's lock, whose holder and age are named", async (t) => {
  const folder = folderWith({ "main.tf": keyed(1), [NAME]: S, [`${NAME}.backup`]: S, [`${NAME}.17.backup`]: S });
  const held = await new LocalStore({ folder }).lock(join(folder, NAME));
  const { files } = await migrateIn(folder);
  for (const { error } of Object.values(files))
    assert.match(`${error.code} ${error.message}`, /^locked .*locked by \S*@\S+ for \d+ seconds/);
  assert.equal((await auditIn(folder)).summary.counts.plaintext, 3);

  const { lock } = LocalStore.prototype;
  t.mock.method(LocalStore.prototype, "lock", function (...args) {
    return lock.apply(this, args).catch((error) => held.release().then(() => Promise.reject(error)));
  });
  const waiting = migrateIn(folder, { lockTimeoutMs: 60_000 });
  assert.equal((await waiting).summary.counts.encrypted, 3);
});

test("work is bounded in files and in bytes, and a group goes one at a time", async () => {
  const peak = async (items, concurrency) => {
    let [now, most] = [0, 0];
    const work = async () => {
      most = Math.max(most, ++now);
      await new Promise((resolve) => setImmediate(resolve));
      now--;
    };
    let done = 0;
    for await (const _ of inParallel(items, { concurrency }, work)) done++;
    assert.equal(done, items.length);
    return most;
  };
  const items = (size, group) => Array.from({ length: 9 }, (_, i) => ({ size, group: group ?? `${i}` }));
  assert.deepEqual(
    [await peak(items(1), 3), await peak(items(1e8), 8), await peak(items(1e9), 8), await peak(items(1, "g"), 8)],
    [3, 2, 1, 1],
  );
});

test("a passphrase flag keeps a file's provider name, and gives plaintext none that its owner lacks", async () => {
  const config = { "main.tf": terraform(passphraseMethod("main") + bothTargets(["main"])) };
  const folder = folderWith({ ...config, [NAME]: await sealWith(config, S), copy: S });
  const { files } = await rotateIn(folder, { keys: { passphrase: PASSPHRASE }, fromPlaintext: true });
  assert.deepEqual(files.copy.stops, ["key-overridden", "tofu-would-fail"]);
  assert.deepEqual([files[NAME].outcome, (await auditIn(folder)).outcomes[NAME]], ["rekeyed", "current"]);
});

test("keys that bypass the owner's block are stopped, unless they are the same", async () => {
  const config = (passphrase) => ({
    "main.tf": terraform(passphraseMethod("main", passphrase) + bothTargets(["main"])),
  });
  const stops = async (keys) => (await migrateIn(folderWith({ ...config(), [NAME]: S }), { keys })).files[NAME].stops;
  for (const passphrase of [PASSPHRASE, "another-made-up-passphrase"]) {
    const configFile = join(folderWith(config(JSON.stringify(passphrase))), "main.tf");
    for (const keys of [{ passphrase, keyName: "main" }, { configFile }])
      assert.deepEqual(await stops(keys), passphrase === PASSPHRASE ? [] : ["key-overridden"]);
  }
});

test("a mistyped variable that no key uses is a note", async () => {
  const folder = folderWith({ "main.tf": `${keyed(1)}variable "right" {}`, [NAME]: S });
  const variableFlags = ["right", "rigth"].map((name) => ({ name, assignment: { text: "x", origin: name } }));
  const { outcomes, summary } = await migrateIn(folder, { keys: { variableFlags } });
  assert.deepEqual([outcomes[NAME], summary.findings.map(({ code }) => code)], ["encrypted", ["unused-variable"]]);
  assert.match(summary.warnings[0], /^no root module declares var.rigth/);
});

test("plaintext gets no key that opens none of its deployment's states", async () => {
  const stops = async (files) =>
    (await migrateIn(folderWith({ "main.tf": keyed(1), [NAME]: S, ...files }))).files[NAME].stops;
  const [a, b] = ["a", "b"].map((name) => `terraform.tfstate.d/${name}/${NAME}`);
  assert.deepEqual(await stops({ [a]: await under(2) }), ["key-unproven"]);
  assert.deepEqual(await stops({ [a]: await under(2), [b]: await under(1) }), []);
});
