import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { TEMPLATE_PROVIDERS } from "../../src/operations/init/template.ts";
import { watchLocks } from "../support/lock-watch.ts";
import { faultAt, folderWith, ok, snapshot, startTofucrypt, tofucrypt, until, writeFiles } from "../support/run.ts";
import { bothTargets, keyed, PASSPHRASE, passphraseMethod, STATE_SECRET, terraform } from "../support/samples.ts";
import { RELEASES, resources, startTofu, tofu } from "../support/tofu.ts";

const WORKSPACES = ["default", "dev", "prod"];
const SECRET_FROM_VARIABLE = `variable "secret" {}\n${resources("${var.secret}")}resource "terraform_data" "spare" {}\n`;

for (const release of RELEASES) {
  test(`${release}: a legacy project is migrated and rotated`, async () => {
    const cwd = folderWith({ "main.tf": SECRET_FROM_VARIABLE });
    const env = { TF_VAR_secret: STATE_SECRET };
    const theirs = (args, TF_WORKSPACE = "") => ok(tofu(args, { cwd, release, env: { ...env, TF_WORKSPACE } }));
    const ours = (...args) => tofucrypt(args, { cwd, env });
    for (const workspace of WORKSPACES) {
      await theirs(["workspace", "select", "-or-create", workspace]);
      await theirs(["apply", "-auto-approve"]);
      await theirs(["state", "rm", "terraform_data.spare"]);
      await theirs(["apply", "-auto-approve"]);
    }
    await theirs(["plan", "-out=legacy-plan"]);
    const exposed = () =>
      Object.values(snapshot(cwd)).filter((bytes) => bytes.includes(STATE_SECRET) || bytes.includes("PK\x03\x04"));
    assert.equal(exposed().length, 10);

    // The passphrase is in the environment, since a plan would otherwise hold the old one.
    writeFiles(cwd, { "encryption.tofu": terraform(bothTargets(["main"], "enforced = true")) });
    env.TF_ENCRYPTION = passphraseMethod("main");
    assert.equal((await ours("audit")).status, 2);
    assert.match((await ok(ours("migrate", "--from-plaintext"))).out, /10 files: 10 encrypted/);
    assert.equal(exposed().length, 0);
    for (const workspace of WORKSPACES) await theirs(["plan", "-detailed-exitcode"], workspace);

    await theirs(["plan", "-out=saved", "-var=generation=2"]);
    const old = join(folderWith({ old: PASSPHRASE }), "old");
    env.TF_ENCRYPTION = passphraseMethod("main", '"the-next-made-up-passphrase"');
    await ok(ours("rotate", "--from-passphrase-file", old));
    assert.match((await ours("audit", "--passphrase-file", old)).out, /11 files: 11 unreadable/);
    await ok(ours("audit"));
    await theirs(["apply", "saved"]);
    assert.equal((await theirs(["output", "-raw", "generation"])).out, "2");
  });

  test(`${release}: a state that is large enough to be sealed in pieces is re-keyed`, async () => {
    const value = "0123456789".repeat(120_000);
    const cwd = folderWith({ "main.tf": `${keyed(1)}output "large" { value = file("value") }`, value });
    await ok(tofu(["apply", "-auto-approve"], { cwd, release }));
    assert.match((await ok(tofucrypt(["rotate"], { cwd }))).out, /1 rekeyed/);
    assert.ok((await ok(tofu(["output", "-raw", "large"], { cwd, release }))).out === value);
  });

  test(`${release}: each side's lock holds the other off, and a waiting apply loses nothing`, async () => {
    const slow =
      'resource "terraform_data" "slow" {\nprovisioner "local-exec" { command = "touch started; until [ -e go ]; do sleep 0.05; done" }\n}\n';
    const cwd = folderWith({ "main.tf": keyed(1) + resources(STATE_SECRET) + slow });
    const applying = startTofu(["apply", "-auto-approve"], { cwd, release });
    await until(() => existsSync(join(cwd, "started")), "the apply");
    const refused = await tofucrypt(["rotate"], { cwd });
    writeFileSync(join(cwd, "go"), "");
    await ok(applying.done);
    assert.equal(refused.status, 4);
    assert.match(refused.err, /locked by \S+@\S+ for \d+ seconds \(Apply/);

    const rotating = startTofucrypt(["rotate", "terraform.tfstate"], { cwd, env: faultAt("pause", 2) });
    await until(() => existsSync(join(cwd, ".terraform.tfstate.lock.info")), "our lock");
    const held = await tofu(["plan"], { cwd, release });
    const waiting = startTofu(["apply", "-auto-approve", "-var=generation=2", "-lock-timeout=60s"], { cwd, release });
    await new Promise((resolve) => waiting.child.stdout.once("data", resolve));
    writeFileSync(join(cwd, "resume"), "");
    await Promise.all([ok(rotating.done), ok(waiting.done)]);
    assert.match(held.err, /Operation: tofucrypt/);
    assert.equal((await ok(tofu(["output", "-raw", "generation"], { cwd, release }))).out, "2");
  });
}

test("decrypt -o over a plaintext state in use loses no update of a waiting apply", async () => {
  const cwd = folderWith({ "main.tf": resources(STATE_SECRET) });
  await ok(tofu(["apply", "-auto-approve"], { cwd }));
  const next = readFileSync(join(cwd, "terraform.tfstate"), "utf8").replace(/"serial":\d+/, '"serial":7');
  const config = join(folderWith({ "key.tf": keyed(1) }), "key.tf");
  writeFiles(cwd, { sealed: (await ok(tofucrypt(["encrypt", "--config", config], { cwd, input: next }))).out });

  const words = ["decrypt", "sealed", "--config", config, "-o", "terraform.tfstate"];
  const decrypting = startTofucrypt(words, { cwd, env: faultAt("pause", 2) });
  await until(() => existsSync(join(cwd, ".terraform.tfstate.lock.info")), "our lock");
  const waiting = startTofu(["apply", "-auto-approve", "-var=generation=2", "-lock-timeout=60s"], { cwd });
  await new Promise((resolve) => waiting.child.stdout.once("data", resolve));
  writeFileSync(join(cwd, "resume"), "");
  await Promise.all([ok(decrypting.done), ok(waiting.done)]);
  const { serial, outputs } = JSON.parse(readFileSync(join(cwd, "terraform.tfstate")));
  assert.deepEqual([serial > 7, outputs.generation.value], [true, "2"]);
});

test("applies that race against rotations lose no update", async (t) => {
  const APPLIES = 20;
  const counted = 'variable "n" {}\nresource "terraform_data" "x" { count = var.n }\n';
  const cwd = folderWith({ "main.tf": keyed(1) + counted });
  const watch = watchLocks();
  let gaveUp = 0;
  // tofu tries the lock and then reads its info. If any holder lets go in between, it stops before it has done a thing.
  // No holder can prevent that. The watch shows that we add no such moment to those of tofu's own protocol.
  async function apply(n) {
    const result = await tofu(["apply", "-auto-approve", "-lock-timeout=60s", `-var=n=${n}`], { cwd });
    const missedInfo = /Error acquiring the state lock.*lock\.info: no such file/s.test(result.err);
    return missedInfo && ++gaveUp <= 3 ? apply(n) : result;
  }
  await ok(apply(1));
  let [racing, rotations] = [true, 0];
  const rotating = (async () => {
    for (; racing; rotations++) await ok(tofucrypt(["rotate", "--lock-timeout", "60s"], { cwd, env: watch.env }));
  })();
  try {
    // An apply that found its predecessor's resource missing would add two.
    for (let n = 2; n <= APPLIES; n++) assert.match((await ok(apply(n))).out, /Resources: 1 added, 0 changed/);
  } finally {
    racing = false;
    await rotating;
  }
  assert.equal((await ok(tofu(["state", "list"], { cwd }))).out.trim().split("\n").length, APPLIES);
  assert.ok(rotations > 1);
  watch.assertPrompt(rotations);
  t.diagnostic(`${APPLIES} applies, ${rotations} rotations, ${gaveUp} applies begun again`);
});

test("tofu refuses a torn state, and reads it once the next run has repaired it", async () => {
  const cwd = folderWith({ "main.tf": keyed(1) + resources(STATE_SECRET) });
  await ok(tofu(["apply", "-auto-approve"], { cwd }));
  const whole = readFileSync(join(cwd, "terraform.tfstate"));
  for (let step = 1; readFileSync(join(cwd, "terraform.tfstate")).equals(whole); step++) {
    assert.equal((await tofucrypt(["rotate"], { cwd, env: faultAt("kill-midway", step) })).signal, "SIGKILL");
    if (readFileSync(join(cwd, "terraform.tfstate")).equals(whole)) await ok(tofucrypt(["migrate"], { cwd }));
  }
  assert.equal((await tofu(["plan"], { cwd })).status, 1);
  assert.match((await tofucrypt(["decrypt", "."], { cwd })).err, /interrupted/);
  assert.match((await ok(tofucrypt(["migrate"], { cwd }))).err, /repaired from the journal/);
  await ok(tofu(["plan", "-detailed-exitcode"], { cwd }));
});

test("tofu accepts what init writes", async () => {
  for (const provider of TEMPLATE_PROVIDERS) {
    const cwd = folderWith();
    await ok(tofucrypt(["init", "--key-provider", provider], { cwd }));
    await ok(tofu(["fmt", "-check"], { cwd }));
    await ok(tofu(["validate"], { cwd }));
  }
  for (const [release, flags] of [
    ["1.11.5", []],
    ["1.9.1", ["--compat"]],
  ]) {
    const options = {
      cwd: folderWith({ "main.tf": resources(STATE_SECRET) }),
      env: { TF_VAR_state_passphrase: PASSPHRASE },
      release,
    };
    await ok(tofucrypt(["init", ...flags], options));
    await ok(tofu(["apply", "-auto-approve"], options));
    await ok(tofucrypt(["audit", "--strict"], options));
  }
});
