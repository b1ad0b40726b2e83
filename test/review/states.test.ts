import assert from "node:assert/strict";
import { rmSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { diff, outputs, readState } from "tofucrypt";
import { sealWith } from "../support/engine.ts";
import { plan, schemasFile, stateWith } from "../support/plans.ts";
import { needs } from "../support/platform.mjs";
import { assertFails, assertRefused, folderWith, jsonLines, ok, run, tofucrypt, writeFiles } from "../support/run.ts";
import { keyed, STATE_SECRET } from "../support/samples.ts";

const files = { "main.tf": keyed(1) };
const version = (serial, more = {}) =>
  stateWith(
    { "db.main": [{ size: serial, pin: STATE_SECRET + serial }, ["pin"]], ...more },
    {
      serial,
      outputs: {
        size: { value: serial, type: "number" },
        pin: { value: STATE_SECRET, type: "string", sensitive: true },
      },
    },
  );

/** A folder whose state has the serial 2, and its backup 1. */
async function project() {
  const cwd = folderWith({
    ...files,
    "schemas.json": schemasFile({ db: { size: "number", pin: "string" } }),
    "terraform.tfstate.backup": await sealWith(files, version(1, { "a.gone": [{}] })),
    "terraform.tfstate": await sealWith(files, version(2, { "a.new": [{}] })),
  });
  utimesSync(join(cwd, "terraform.tfstate.backup"), 1e9, 1e9);
  return { cwd, ours: (...args) => tofucrypt(args, { cwd }) };
}

test(
  "diff names what changed since the previous version, and gives values only when asked",
  needs("posixPaths"),
  async () => {
    const { ours } = await project();
    const { status, out } = await ours("diff", ".", "--exit-code");
    assert.equal(status, 2);
    assert.equal(
      out,
      `old: terraform.tfstate@terraform.tfstate.backup, serial 1, lineage made-up
new: terraform.tfstate, serial 2, lineage made-up

Resources:
  - delete  a.gone
  + create  a.new
  ! update  db.main
        changes: pin, size

Outputs:
  ! update  size

Resources: 1 added, 1 changed, 1 removed. Outputs: 1 changed.
`,
    );
    assert.match(
      (await ok(ours("diff", ".", "--values", "--schemas", "schemas.json"))).out,
      /! pin = \(sensitive value\) -> \(sensitive value\)\n +! size = 1 -> 2/,
    );
    assert.match(
      (await ok(ours("diff", ".", "--show-sensitive", "--format", "markdown"))).out,
      /<details>.*canary-value-51d02/s,
    );
    assert.match((await ok(ours("diff", ".", "terraform.tfstate", "--exit-code"))).out, /No differences/);
    assert.equal(jsonLines(await ok(ours("diff", "/dev/null", ".", "--json")))[0].changes.length, 2);
    assertRefused(await ours("diff", ".@terraform.tfstate.backup"), 1, /no earlier version/);
  },
);

test("after a push, the previous version is the state that it replaced", async () => {
  const { cwd } = await project();
  await ok(tofucrypt(["push", "-"], { cwd, input: version(3) }));
  const { old } = await diff(".", undefined, { dir: cwd });
  assert.equal(old.serial, 2);
});

test("diff sees a taint, warns of another lineage, and refuses a plan or a state of Terraform 0.11", async () => {
  const cwd = folderWith({
    a: stateWith({ "a.b": [{}] }),
    b: stateWith({ "a.b": [{}, [], { status: "tainted" }] }).replace("made-up", "other"),
    empty: "",
    plan: plan(),
    legacy: JSON.stringify({ version: 3, terraform_version: "0.11.14", serial: 1, lineage: "l", modules: [] }),
  });
  const { out, err } = await ok(tofucrypt(["diff", "a", "b"], { cwd }));
  assert.match(out + err, /a\.b \(tainted\)\n +also differs in: tainted.*lineages differ/s);
  assert.match((await ok(tofucrypt(["diff", "empty", "b"], { cwd }))).out, /create +a\.b \(tainted\)/);
  assert.equal((await diff("b", "a", { dir: cwd })).changes[0].tainted, false);
  for (const operands of [["a", "plan"], ["plan"]])
    assertRefused(await tofucrypt(["diff", ...operands], { cwd }), 1, /plan: it is a plan, not a state/);
  assertRefused(await tofucrypt(["diff", "legacy", "a"], { cwd }), 1, /Terraform 0\.11/);
});

test("output gives a secret only when it is named, or in JSON", async () => {
  const { ours } = await project();
  assert.equal((await ok(ours("output"))).out, "pin = <sensitive>\nsize = 2\n");
  assert.equal((await ok(ours("output", "-raw", "pin"))).out, STATE_SECRET);
  assert.equal((await ok(ours("output", "-state=terraform.tfstate.backup", "-json", "size"))).out, "1\n");
  assertRefused(await ours("output", "-raw", "szie"), 1, /no output named szie\nhint: its outputs are: pin, size/);
  assertRefused(await ours("output", "--raw"), 1, /needs the name/);
  assertRefused(await ours("output", "--state", ""), 1, /--state is empty/);
});

test("output does not trust a plaintext state that tofu would refuse", async () => {
  const cwd = folderWith({ ...files, "terraform.tfstate": version(1) });
  assertRefused(await tofucrypt(["output", "size"], { cwd }), 1, /plaintext|not encrypted/);
});

test("LOCATION@VERSION is read by each command, and a file of that name wins", needs("sh"), async () => {
  const { cwd, ours } = await project();
  const earlier = "terraform.tfstate@terraform.tfstate.backup";
  for (const location of [earlier, ".@terraform.tfstate.backup"]) {
    for (const command of [["decrypt"], ["show", "--json"], ["inspect", "--json"], ["audit", "--json"]])
      assert.equal(jsonLines(await ok(ours(...command, location)))[0].serial, 1, command[0]);
    assert.equal((await ok(ours("output", "--state", location, "size"))).out, "1\n");
    assert.match((await ok(ours("exec", location, "--", "cat", "{}"))).out, /"serial":1/);
  }
  assertRefused(await ours("show", "terraform.tfstate@7"), 1, /it has no version 7/);
  assert.equal((await ours("rotate", "--yes", earlier)).status, 1);
  writeFiles(cwd, { [earlier]: await sealWith(files, version(9)) });
  assert.equal(jsonLines(await ok(ours("decrypt", earlier)))[0].serial, 9);
});

test("a passphrase with an at sign, given as a location, is not repeated", async () => {
  const { ours } = await project();
  for (const command of ["show", "inspect", "audit"]) {
    const { status, err } = await ours(command, "canary@canary-passphrase");
    assert.equal(status, 1);
    assert.doesNotMatch(err, /canary/);
  }
});

test("a version may be a commit, as audit prints it, even where the file is gone", async () => {
  const cwd = folderWith({ "gone/terraform.tfstate": version(4) });
  const git = (...args) =>
    ok(run("git", ["-c", "user.name=test", "-c", "user.email=test@example.com", ...args], { cwd }));
  for (const args of [
    ["init", "-q"],
    ["add", "."],
    ["commit", "-qm", "start"],
  ])
    await git(...args);
  assert.match(
    (await ok(tofucrypt(["diff", "gone/terraform.tfstate@HEAD", "gone/terraform.tfstate"], { cwd }))).out,
    /No differences/,
  );
  rmSync(join(cwd, "gone"), { recursive: true });
  const [{ location }] = jsonLines(await tofucrypt(["audit", "--git-history", "--json"], { cwd }));
  assert.match(location, /@[0-9a-f]{12}$/);
  assert.equal(jsonLines(await ok(tofucrypt(["show", "--json", location], { cwd })))[0].serial, 4);
});

test("inspect takes a folder, with no key", async () => {
  const { cwd, ours } = await project();
  writeFiles(cwd, { "main.tf": "" });
  assert.match((await ok(ours("inspect", "."))).out, /^terraform\.tfstate: encrypted state\n +serial +2/);
});

test("the library reads a deployment's state and outputs", async () => {
  const { cwd: dir } = await project();
  assert.equal(Buffer.from(await readState(".", { dir })).toString(), version(2, { "a.new": [{}] }));
  assert.deepEqual(
    { ...(await outputs(".", { dir })) },
    { pin: { value: "(sensitive value)", sensitive: true }, size: { value: 2, sensitive: false } },
  );
  assert.equal((await outputs(".", { dir, showSensitive: true })).pin.value, STATE_SECRET);
  await assertFails(outputs(".", { dir, showSensitive: "false" }), "usage", [/true or false/], []);
  await assertFails(readState(".", { dir, workspace: "other" }), "io", [/no such file or state/], []);
  await assertFails(readState(await sealWith(files, plan()), { dir }), "refused", [/it is a plan/], []);
});
