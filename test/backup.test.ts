import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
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
  return { ...result, cwd, folder, copies, index: JSON.parse(copies["index.json"]) };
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
      ...{ serial: 7, lineage: "prod", file: "app/prod.tfstate", outcome: "copied" },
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
    const today = (await backedUp({ "main.tf": keyed(1), "terraform.tfstate": state() })).index;
    const fields = ({ states: [first], ...rest }) => [Object.keys(rest), Object.keys(first), rest.version];
    assert.deepEqual(fields(today), fields(index));
  });
});
