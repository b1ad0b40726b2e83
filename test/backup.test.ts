import assert from "node:assert/strict";
import { readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { sealWith } from "./support/engine.ts";
import { recoveryKey } from "./support/groups.ts";
import { assertRefused, folderWith, jsonLines, ok, ROOT, snapshot, tofucrypt, writeFiles } from "./support/run.ts";
import {
  bothTargets,
  keyed,
  literalMethod,
  PASSPHRASE,
  passphraseMethod,
  planArchive,
  STATE_SECRET,
  state,
  terraform,
} from "./support/samples.ts";

const officer = await recoveryKey();
const under = (byte, content = state()) => sealWith({ "main.tf": keyed(byte) }, content);

/** Backs up `files`, and checks that they stay as they were and that no copy is plaintext. */
async function backedUp(files, ...flags) {
  const [cwd, output] = [folderWith(files), folderWith()];
  const before = snapshot(cwd);
  const result = await tofucrypt(["backup", "-o", output, "--json", ...flags], { cwd });
  assert.deepEqual(snapshot(cwd), before);
  assert.ok(!(Object.values(snapshot(output)).join() + result.out + result.err).includes(STATE_SECRET));
  const { folder } = jsonLines(result).at(-1);
  const copies = snapshot(folder);
  return {
    ...result,
    cwd,
    folder,
    copies,
    index: JSON.parse(copies[result.status === 1 ? "index.incomplete.json" : "index.json"]),
  };
}
const outcomes = ({ index }) => index.states.map(({ file, outcome }) => `${outcome} ${file}`);

describe("backup", { concurrency: 2 }, () => {
  test("copies each current state, and no plan or old version", async () => {
    const sealed = await under(1);
    const made = await backedUp({
      "app/main.tf": keyed(1),
      "app/terraform.tfstate": sealed,
      "app/terraform.tfstate.backup": state({ serial: 2 }),
      "app/terraform.tfstate.d/prod/terraform.tfstate": state({ serial: 7, lineage: "prod" }),
      "app/tfplan": planArchive(),
    });
    assert.equal(made.status, 0, made.err);
    assert.deepEqual(outcomes(made), ["copied app/default.tfstate", "copied app/prod.tfstate"]);
    assert.deepEqual(made.index.states[1], {
      ...{ deployment: "app", workspace: "prod", location: "app/terraform.tfstate.d/prod/terraform.tfstate" },
      ...{ serial: 7, lineage: "prod", file: "app/prod.tfstate", outcome: "copied", plaintext: true },
    });
    assert.deepEqual(made.copies["app/default.tfstate"], Buffer.from(sealed));
    const opened = await ok(tofucrypt(["decrypt", join(made.folder, "app/prod.tfstate")], { cwd: `${made.cwd}/app` }));
    assert.equal(opened.out, state({ serial: 7, lineage: "prod" }));
  });

  test("says which copies it could not open, or could not make", async () => {
    const foreign = { "main.tf": keyed(1), "terraform.tfstate": await under(2) };
    const bare = { "main.tf": "", "terraform.tfstate": state() };
    for (const [files, flags, status, outcome] of [
      [foreign, [], 2, "unverified default.tfstate"],
      [foreign, ["--recipient", officer.recipient], 1, "failed null"],
      [bare, [], 1, "failed null"],
      [bare, ["--recipient", officer.recipient], 0, "copied default.tfstate"],
    ]) {
      const made = await backedUp(files, ...flags);
      assert.deepEqual([made.status, ...outcomes(made)], [status, outcome]);
    }
  });

  test("copies a state as it is where a finding stops the new key", async () => {
    const methods = passphraseMethod("main", "var.p") + literalMethod("old");
    const main = `variable "p" { default = "${PASSPHRASE}" }\n${terraform(methods + bothTargets(["main", "old"]))}`;
    const sealed = await under(1);
    const made = await backedUp({ "main.tf": main, "terraform.tfstate": sealed });
    assert.deepEqual([made.status, made.copies["default.tfstate"]], [0, sealed]);
  });

  test("refuses a bad recipient before it makes a folder", async () => {
    const cwd = folderWith({ "main.tf": keyed(1), "terraform.tfstate": state() });
    const before = snapshot(cwd);
    assertRefused(await tofucrypt(["backup", "-o", "b", "--recipient", "age1typo"], { cwd }), 1, /malformed age/);
    assert.deepEqual(snapshot(cwd), before);
  });

  test("is passed over by discovery", async () => {
    const cwd = folderWith({ "main.tf": keyed(1), "terraform.tfstate": await under(1) });
    await ok(tofucrypt(["backup", "-o", "backups", "--recipient", officer.recipient], { cwd }));
    assert.equal(jsonLines(await ok(tofucrypt(["rotate", "--json"], { cwd }))).at(-1).files, 1);
  });

  test("a copy replaces a state whose key is gone, behind the guards", async () => {
    const lost = await under(1);
    const { cwd, folder } = await backedUp(
      { "main.tf": keyed(1), "terraform.tfstate": lost, key: officer.file },
      ...["--recipient", officer.recipient],
    );
    writeFiles(cwd, { "main.tf": keyed(2) });
    const push = (...flags) => tofucrypt(["push", join(folder, "default.tfstate"), ...flags], { cwd });
    writeFiles(cwd, { other: (await recoveryKey()).file });
    assertRefused(await push(), 3, /only a recovery key opens it/);
    assertRefused(await push("--recovery-key", "other"), 3, /the recovery key is not that of age1/);
    for (const [stored, cause] of [
      [{ lineage: "another" }, /another lineage \(another\)/],
      [{ serial: 4 }, /older: serial 3 against 4/],
    ]) {
      writeFiles(cwd, { "terraform.tfstate": await under(1, state(stored)) });
      assertRefused(await push("--recovery-key", "key"), 1, cause);
    }
    writeFiles(cwd, { "terraform.tfstate": lost });
    await ok(push("--recovery-key", "key"));
    assert.equal((await ok(tofucrypt(["decrypt", "."], { cwd }))).out, state({ serial: 4 }));
  });

  test("a backup of version 1 still opens, and today's index has its fields", async () => {
    const cwd = join(ROOT, "test-vectors/backups/v1");
    const index = JSON.parse(readFileSync(join(cwd, "index.json")));
    const [{ file, serial, lineage }] = index.states;
    const { out } = await ok(tofucrypt(["decrypt", file, "--recovery-key", "../made-up.key"], { cwd }));
    assert.equal(out, state({ serial, lineage }));
    await ok(tofucrypt(["backup", "--verify", ".", "--recovery-key", "../made-up.key"], { cwd }));
    const today = (await backedUp({ "main.tf": keyed(1), "terraform.tfstate": await under(1) })).index;
    const fields = ({ states: [first], ...rest }) => [Object.keys(rest), Object.keys(first), rest.version];
    assert.deepEqual(fields(today), fields(index));
  });
});

describe("a fleet's backup", { concurrency: 2 }, () => {
  const STATES = ["a/terraform.tfstate", "a/terraform.tfstate.d/prod/terraform.tfstate", "other/terraform.tfstate"];
  const contentOf = (i, more) => state({ lineage: `lineage-${i}`, ...more });

  async function fleet(flags = "", more) {
    const cwd = folderWith({ "a/main.tf": keyed(1), "other/main.tf": keyed(1), key: officer.file });
    for (const [i, name] of STATES.entries()) writeFiles(cwd, { [name]: await under(1, contentOf(i, more)) });
    writeFiles(cwd, { "a/errored.tfstate": await under(1, contentOf(0, { serial: 1 })) });
    const to = (line, at = cwd) => tofucrypt(line.trim().split(" "), { cwd: at });
    const { folder } = jsonLines(await ok(to(`backup -o backups --json ${flags}`))).at(-1);
    return { cwd, to, folder };
  }
  const failures = (result) => {
    assert.equal(result.status, 1, result.out);
    return jsonLines(result).flatMap(({ error, location }) =>
      error ? `${location.split("/").slice(-2).join("/")}: ${error.message}` : [],
    );
  };

  test("is verified with its deployments' keys, or anywhere with the recovery key", async () => {
    assert.match((await ok((await fleet()).to("backup --verify backups"))).out, /4 verified\n.*is sound/);
    const { cwd, to, folder } = await fleet(`--recipient ${officer.recipient}`);
    const drill = folderWith({ key: officer.file, wrong: (await recoveryKey()).file });
    assert.match((await ok(to(`backup --verify ${folder} --recovery-key key`, drill))).out, /4 verified/);
    await ok(to(`audit ${folder} --recovery-key key`, drill));
    for (const [flags, at] of [
      ["", cwd],
      [" --recovery-key wrong", drill],
    ])
      assert.equal(failures(await to(`backup --verify ${folder} --json${flags}`, at)).length, 4);
  });

  const edit = (folder, change) => {
    const index = JSON.parse(readFileSync(join(folder, "index.json")));
    change(index);
    writeFiles(folder, { "index.json": JSON.stringify(index) });
  };
  for (const [name, spoil, cause] of [
    ["a copy is gone", (folder) => rmSync(join(folder, "a/prod.tfstate")), /is not there/],
    ["a copy is plaintext", (folder) => writeFiles(folder, { "a/prod.tfstate": contentOf(1) }), /not an envelope/],
    [
      "a copy is another's",
      async (folder) => writeFiles(folder, { "a/prod.tfstate": await under(1, contentOf(2)) }),
      /another serial or lineage/,
    ],
    [
      "a copy has another key",
      async (folder) => writeFiles(folder, { "a/prod.tfstate": await under(2, contentOf(1)) }),
      /no method opens/,
    ],
    ["the index lacks a copy", (folder) => edit(folder, ({ states }) => states.splice(2, 1)), /does not list it/],
  ]) {
    test(`fails to verify and to restore where ${name}`, async () => {
      const { cwd, to, folder } = await fleet();
      await spoil(folder);
      for (const state of STATES) rmSync(join(cwd, state));
      for (const line of ["backup --verify", "restore-backup"]) {
        const [only, ...more] = failures(await to(`${line} backups --json`));
        assert.deepEqual([cause.test(only), /prod/.test(only), more], [true, true, []], only);
      }
      assert.equal((await ok(to("decrypt other"))).out, contentOf(2));
    });
  }

  test("does not verify where the checkout has a state that it lacks, which a restore leaves alone", async () => {
    const { cwd, to } = await fleet();
    writeFiles(cwd, { "new/main.tf": keyed(1), "new/terraform.tfstate": await under(1) });
    assert.deepEqual(failures(await to("backup --verify backups --json")), [
      "new/terraform.tfstate: the backup's index does not list it",
    ]);
    await ok(to("backup --verify backups a other"));
    assert.match((await ok(to("restore-backup backups"))).out, /3 identical, 1 skipped/);
    writeFiles(cwd, { "new/main.tf": keyed(2) });
    assert.match(failures(await to("restore-backup backups --json"))[0], /does not open, and the backup has no copy/);
  });

  test("in which a state failed has no index.json, and neither verifies nor restores", async () => {
    const { cwd, to } = await fleet(`--recipient ${officer.recipient}`);
    writeFiles(cwd, { "other/main.tf": keyed(2) });
    const made = await to(`backup -o backups --recipient ${officer.recipient}`);
    assert.deepEqual(
      [made.status, /This backup is incomplete/.test(made.out), /The backup is in/.test(made.out)],
      [1, true, false],
    );
    assert.equal(Object.keys(snapshot(join(cwd, "backups"))).filter((name) => name.endsWith("/index.json")).length, 1);
    for (const line of ["backup --verify", "restore-backup"])
      assert.match(failures(await to(`${line} backups --json --recovery-key key`)).join(), /^other.*has no copy of it/);
  });

  for (const [size, more] of [
    ["small", {}],
    ["large", { secret: "x".repeat(2 ** 20) }],
  ]) {
    test(`of ${size} states is restored under new keys by one command`, async () => {
      const { cwd, to } = await fleet(`--recipient ${officer.recipient}`, more);
      writeFiles(cwd, { "a/main.tf": keyed(2), "other/main.tf": keyed(3) });
      rmSync(join(cwd, STATES[2]));
      const before = snapshot(cwd);
      assert.equal((await to("restore-backup backups --recovery-key key --dry-run")).status, 2);
      assert.deepEqual(snapshot(cwd), before);
      const { out, err } = await ok(to("restore-backup backups --recovery-key key"));
      assert.deepEqual([/3 stored/.test(out), /errored.tfstate: it was no workspace's state/.test(err)], [true, true]);
      for (const [i, location] of ["a", "a --workspace prod", "other"].entries())
        assert.equal((await ok(to(`decrypt ${location}`))).out, contentOf(i, { ...more, serial: i < 2 ? 4 : 3 }));
    });
  }

  test("stores no plaintext that it found, unless that is accepted", async () => {
    for (const [flags, key] of [
      ["", ""],
      [` --recipient ${officer.recipient}`, " --recovery-key key"],
    ]) {
      const { cwd, to } = await fleet();
      const real = readFileSync(join(cwd, STATES[2]));
      writeFiles(cwd, { [STATES[2]]: contentOf(2, { serial: 9, secret: "forged" }) });
      await ok(to(`backup -o backups${flags}`));
      writeFiles(cwd, { [STATES[2]]: real });
      assert.match((await ok(to(`backup --verify backups${key}`))).err, /\[unauthenticated\]/);
      const { status, err } = await to(`restore-backup backups${key}`);
      assert.deepEqual([status, /\[unauthenticated\]/.test(err), readFileSync(join(cwd, STATES[2]))], [1, true, real]);
      await ok(to(`restore-backup backups --accept unauthenticated${key}`));
    }
  });

  test("encrypts a state that has its content already, but not its key", async () => {
    const { cwd, to } = await fleet();
    writeFiles(cwd, { [STATES[2]]: contentOf(2) });
    assert.match((await ok(to("restore-backup backups"))).out, /1 stored, 2 identical/);
    assert.equal((await ok(to("decrypt other"))).out, contentOf(2));
  });

  test("of some deployments, or of a state that was empty, does not pass for one of all", async () => {
    const { cwd, to } = await fleet();
    writeFiles(cwd, { [STATES[1]]: "" });
    await ok(to("backup -o backups -d a"));
    writeFiles(cwd, { [STATES[1]]: await under(2) });
    rmSync(join(cwd, STATES[2]));
    for (const line of ["backup --verify", "restore-backup"]) {
      const failed = failures(await to(`${line} backups --json`)).map((text) => text.split(":")[0]);
      assert.deepEqual(failed.sort(), ["other", "prod/terraform.tfstate"]);
    }
  });

  test("does not pass a drill with a recovery key that opens none of it", async () => {
    assert.match(
      failures(await (await fleet()).to("backup --verify backups --recovery-key key --json"))[0],
      /recovery key does not/,
    );
  });

  test("does not take a newer state back, or restore to a deployment that is gone", async () => {
    const { cwd, to } = await fleet();
    writeFiles(cwd, { [STATES[0]]: await under(1, contentOf(0, { serial: 9 })) });
    renameSync(join(cwd, "other"), join(cwd, "renamed"));
    assert.match(failures(await to("restore-backup backups --json")).join("\n"), /no deployment other.*\n.*is older/);
    assert.match((await ok(to("restore-backup backups -d a --allow-older"))).out, /1 stored, 1 identical/);
  });

  test("is refused where its index is missing, damaged or leads out of its folder", async () => {
    const { to, folder } = await fleet();
    edit(folder, ({ states }) => Object.assign(states[0], { file: "../../a/terraform.tfstate" }));
    assertRefused(await to("restore-backup backups"), 1, /index.json is damaged/);
    rmSync(join(folder, "index.json"));
    assertRefused(await to("backup --verify backups"), 1, /has no index/);
    assertRefused(await to("backup --verify a"), 1, /no backup in it/);
  });
});
