import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { loadEncryption } from "tofucrypt";
import { startAws } from "./stand-ins/aws.ts";
import { KEY, keysInEnv } from "./support/aws-sign-ins.ts";
import { grouped, recoveryKey } from "./support/groups.ts";
import { pathWith } from "./support/guide.ts";
import { needs } from "./support/platform.mjs";
import { assertRefused, folderWith, jsonLines, ok, snapshot, tofucrypt, writeFiles } from "./support/run.ts";
import { PASSPHRASE, state } from "./support/samples.ts";

const NAME = "terraform.tfstate";
const [officer, stranger] = await Promise.all([recoveryKey(), recoveryKey()]);
const RECOVERY = `recovery "officer" { age = "${officer.recipient}" }\n`;
const phrase = (name, value = `"${PASSPHRASE}-${name}"`) =>
  `key_provider "pbkdf2" "${name}" {\npassphrase = ${value}\niterations = 200000\nhash_function = "sha256"\n}\n`;
const KMS = `key_provider "aws_kms" "cloud" {\n${KEY}\nregion = "eu-west-1"\n}\n`;

const PATH = pathWith();

async function service() {
  const aws = await startAws();
  after(aws.close);
  return aws;
}

/** A root module with a state under `members`. `to` runs a command there. */
async function project(members, { encrypt = true, aws } = {}) {
  const keys = { "officer.key": officer.file, "stranger.key": stranger.file };
  const cwd = folderWith({ ...grouped(members), ...keys, [NAME]: state() });
  const to = (line, env, input) =>
    tofucrypt(line.split(" "), { cwd, env: { ...keysInEnv, AWS_ENDPOINT_URL: aws?.url, PATH, ...env }, input });
  if (encrypt) await ok(to("migrate --from-plaintext"));
  const stored = () => readFileSync(join(cwd, NAME));
  const request = () => atob(Object.values(JSON.parse(stored()).meta)[0]);
  return { cwd, to, stored, request, regroup: (text) => writeFiles(cwd, { "keys.hcl": text }) };
}
const findingsOf = (result) => jsonLines(result)[0].findings.map(({ code, message }) => `${code}: ${message}`);

describe("a bad group file is refused, and nothing is written", { concurrency: 2 }, () => {
  const nested = (command) => `key_provider "external" "inner" { command = ${JSON.stringify(command)} }`;
  for (const [name, members, cause] of [
    ["no member", "# nobody\n", /has no member/],
    ["a repeated name", phrase("officer") + RECOVERY, /two members are called officer/],
    ["a malformed recipient", phrase("a") + RECOVERY.replace("age1", "age1x"), /malformed age recipient/],
    ["a secret key", phrase("a") + RECOVERY.replace(officer.recipient, officer.identity), /this is a secret key/],
    ["only recovery members", RECOVERY, /only recovery members/],
    ["a group", nested(["tofucrypt", "key-group", "keys.hcl"]), /cannot be a member of a key group/],
    ["a wrapped group", nested(["sh", "-c", "tofucrypt key-group keys.hcl"]), /cannot be a member of a/],
    ["a variable", phrase("a", "var.passphrase"), /cannot have variables or locals/],
    ["an unset variable", phrase("a", 'env("UNSET")') + RECOVERY, /hint: set the environment variable UNSET\n/],
    ["too many", Array.from({ length: 33 }, (_, i) => phrase(`m${i}`)).join(""), /limit of 32 members/],
  ]) {
    test(name, name === "a wrapped group" ? needs("sh") : {}, async () => {
      const { cwd, to } = await project(members, { encrypt: false });
      const [before, env] = [snapshot(cwd), { PATH: pathWith() }];
      const [ours, tofus] = [await to(`encrypt ${NAME} -o out`, env), await to("key-group keys.hcl", env, "null")];
      assertRefused(ours, 1, cause);
      assertRefused({ ...tofus, out: tofus.out.replace(/^.*"magic".*\n/, "") }, 1, cause);
      assert.doesNotMatch(ours.err + tofus.err, /canary|AGE-SECRET-KEY-1/);
      assert.deepEqual(snapshot(cwd), before);
    });
  }
});

describe("a key group", { concurrency: 2 }, () => {
  test("gives each file a fresh key, which any one member opens", async () => {
    const { cwd, to, stored, request, regroup } = await project(phrase("a") + phrase("b") + RECOVERY);
    const keys = async (input) => jsonLines(await ok(to("key-group keys.hcl", {}, input)))[1].keys;
    const made = [await keys("null"), await keys('{"external_data":null}'), await keys(request())];
    assert.equal(new Set(made.map((each) => each.encryption_key)).size, 3);
    assert.match((await ok(to(`inspect ${NAME}`))).out, /a.*pbkdf2.*b.*pbkdf2.*officer.*age1/s);
    const encryption = await loadEncryption({ dir: cwd });
    assert.equal(String(Buffer.from((await encryption.decrypt(stored())).plaintext)), state());
    for (const name of ["a", "b"]) {
      regroup(phrase(name));
      assert.equal((await ok(to("decrypt ."))).out, state());
    }
  });

  test("revokes a member that is removed before a migration", async () => {
    const { to, regroup } = await project(phrase("a") + phrase("b") + RECOVERY);
    regroup(phrase("a") + phrase("c"));
    const audited = await to("audit --json");
    assert.equal(audited.status, 2);
    assert.deepEqual(findingsOf(audited), [
      "other-members: it lacks the member c",
      "other-members: it has a member b that the group does not have",
      "other-members: it has a member officer that the group does not have",
    ]);
    await ok(to("migrate"));
    await ok(to("audit"));
    regroup(phrase("b") + RECOVERY);
    assertRefused(await to("decrypt . --recovery-key officer.key"), 3, /the file's members are a, c/);
  });

  test("notices a member whose key has changed", async () => {
    const { to, regroup } = await project(phrase("a") + phrase("b"));
    regroup(phrase("a") + phrase("b", '"another made-up passphrase"'));
    assert.match(findingsOf(await to("audit --json"))[0], /the member b does not open it/);
    await ok(to("migrate"));
    await ok(to("decrypt .", { TOFUCRYPT_SKIP_KEYS: "a" }));
  });

  test("holds every member to --allow-key", async () => {
    const { to } = await project(phrase("a") + RECOVERY);
    const audited = await to("audit --json --allow-key key_provider.*");
    assert.deepEqual(findingsOf(audited), [`key-not-allowed: ${officer.recipient} is not an allowed key`]);
  });

  test("has each member's key named in the HTML report", async () => {
    const { to } = await project(phrase("a") + RECOVERY);
    const { out } = await ok(to("audit --format html"));
    assert.ok(out.includes(`any of a (key_provider.pbkdf2.a), officer (${officer.recipient})`));
  });

  test("asks its members in order, and reads past one that hangs", async () => {
    const aws = await service();
    const { to, request, regroup } = await project(phrase("a") + KMS, { aws });
    Object.assign(aws, { fault: "hang", faultCount: 99, requests: [] });
    const read = async () => jsonLines(await ok(to("key-group keys.hcl", {}, request())))[1].keys.decryption_key;
    const key = await read();
    assert.equal(aws.requests.length, 0);
    regroup(KMS + phrase("a"));
    assert.equal(await read(), key);
    assert.equal(aws.requests.length, 1);
  });

  test("keeps its passphrases out of what is shown, whichever key opens the file", async () => {
    const { cwd, to } = await project(phrase("a", `"${PASSPHRASE}"`) + RECOVERY, { encrypt: false });
    writeFiles(cwd, { [NAME]: state({ secret: PASSPHRASE }) });
    await ok(to("migrate --from-plaintext"));
    for (const flags of ["", " --recovery-key officer.key"]) {
      const { out } = await ok(to(`show . --format plan-json --show-sensitive${flags}`));
      assert.ok(out.includes("password") && !out.includes(PASSPHRASE), out);
    }
  });

  test("is backed up as it is, although no new key can be made", async () => {
    const { to, stored, regroup } = await project(phrase("a") + RECOVERY);
    regroup(phrase("a") + phrase("b", 'env("UNSET")') + RECOVERY);
    for (const flags of ["", " --recovery-key officer.key"]) {
      const { folder } = jsonLines(await ok(to(`backup -o copies --json${flags}`))).at(-1);
      assert.deepEqual(readFileSync(join(folder, "default.tfstate")), stored());
    }
    await ok(to(`backup -o copies --recovery-key officer.key --recipient ${stranger.recipient}`));
  });

  test("is not valid where tofu could not start it", async () => {
    const { cwd, to } = await project(phrase("a"), { encrypt: false });
    writeFiles(cwd, { "main.tf": grouped()["main.tf"].replace('"tofucrypt"', '"./missing/tofucrypt"') });
    assert.equal((await to("check --keys")).status, 1);
  });

  test("writes without a failing member only when told to", async () => {
    const aws = await service();
    const { to, stored } = await project(KMS + phrase("a"), { aws });
    const before = stored();
    Object.assign(aws, { fault: "disabled", faultCount: 99 });
    for (const [line, cause] of [
      ["rotate", /TOFUCRYPT_SKIP_KEYS=cloud/],
      ["check --keys", /the member cloud of the key group failed/],
    ]) {
      const { status, err } = await to(line);
      assert.deepEqual([status, cause.test(err)], [1, true], err);
    }
    assert.deepEqual(stored(), before);
    assert.match(findingsOf(await ok(to("audit --json")))[0], /^member-unchecked/);
    assert.equal((await to("audit --strict")).status, 2);
    await ok(to("rotate", { TOFUCRYPT_SKIP_KEYS: "cloud" }));
    assert.deepEqual(findingsOf(await to("audit --json")), ["other-members: it lacks the member cloud"]);
  });

  test("never reports an outage as a wrong key", async () => {
    const aws = await service();
    const { to, regroup } = await project(KMS + phrase("a") + RECOVERY, { aws });
    regroup(KMS + phrase("a", '"another made-up passphrase"') + RECOVERY);
    assertRefused(await to("decrypt .", { TOFUCRYPT_SKIP_KEYS: "cloud" }), 1, /not asked/);
    Object.assign(aws, { fault: "outage", faultCount: 99 });
    assertRefused(await to("decrypt . --timeout 1s"), 1, /could open it.*--recovery-key/s);
  });
});

describe("a recovery key", { concurrency: 2 }, () => {
  test("opens a file with no configuration, and only when it is given", async () => {
    const { stored } = await project(phrase("a") + RECOVERY);
    const cwd = folderWith({ copy: stored(), key: `\ufeff${officer.file.replaceAll("\n", "\r\n")}` });
    assert.equal((await ok(tofucrypt(["decrypt", "copy", "--recovery-key", "key"], { cwd }))).out, state());
    const env = { TOFUCRYPT_RECOVERY_KEY_FILE: "key" };
    assert.equal((await ok(tofucrypt(["decrypt", "copy"], { cwd, env }))).out, state());
    assertRefused(await tofucrypt(["decrypt", "copy"], { cwd }), 1, /--recovery-key/);
  });

  test("is proved by check --keys", async () => {
    const { to, regroup } = await project(phrase("a") + RECOVERY, { encrypt: false });
    assert.match((await ok(to("check --keys"))).err, /the member officer was not checked.*\[member-unchecked\]/);
    assert.doesNotMatch((await ok(to("check --keys --recovery-key officer.key"))).err, /not checked/);
    assert.match((await to("check --keys --recovery-key stranger.key")).err, /the member officer .* failed/);
    regroup(`${phrase("a") + RECOVERY}recovery "second" { age = "${stranger.recipient}" }`);
    assert.match((await ok(to("check --keys --recovery-key officer.key"))).err, /the member second was not checked/);
  });

  test("that is wrong, or is no key, is refused by name and never shown", async () => {
    const { stored } = await project(phrase("a") + RECOVERY);
    for (const [key, status, cause] of [
      [stranger.file, 3, /the recovery key is not that of age1/],
      [officer.recipient, 1, /holds a public key/],
      [officer.identity.slice(0, -1), 1, /not a valid age identity/],
      ["# nothing\n", 1, /holds no key/],
      ["age-encryption.org/v1\n", 1, /itself encrypted/],
    ]) {
      const cwd = folderWith({ copy: stored(), key });
      const result = await tofucrypt(["decrypt", "copy", "--recovery-key", "key"], { cwd });
      assertRefused(result, status, cause);
      assert.doesNotMatch(result.err, /AGE-SECRET-KEY-1/);
    }
  });
});

test("check and a write stop when tofu would not find tofucrypt on the PATH", async () => {
  const { cwd, to } = await project(phrase("a") + RECOVERY, { encrypt: false });
  for (const line of ["check", "migrate --from-plaintext"]) {
    const { status, err } = await to(line, { PATH: cwd });
    assert.deepEqual([status, /tofucrypt is not on the PATH.*\[tofu-would-fail\]/.test(err)], [1, true]);
    await ok(to(line));
  }
});
