import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { loadEncryption, show } from "tofucrypt";
import { startAws } from "./stand-ins/aws.ts";
import { KEY, keysInEnv } from "./support/aws-sign-ins.ts";
import { sealWith } from "./support/engine.ts";
import { dataKeyOf, edited, gcm, grouped, macOf, passphraseOf, phrase, recoveryKey } from "./support/groups.ts";
import { pathWith } from "./support/guide.ts";
import { needs } from "./support/platform.mjs";
import { assertRefused, folderWith, jsonLines, ok, ROOT, snapshot, tofucrypt, writeFiles } from "./support/run.ts";
import { bothTargets, keyed, PASSPHRASE, passphraseMethod, planArchive, state, terraform } from "./support/samples.ts";

const NAME = "terraform.tfstate";
const [officer, stranger] = await Promise.all([recoveryKey(), recoveryKey()]);
const RECOVERY = `recovery "officer" { age = "${officer.recipient}" }\n`;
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
    ["a retired member", `retired = ["a"]\n${phrase("a")}`, /a is retired, but is still a member/],
    ["retired as one name", `retired = "b"\n${phrase("a")}`, /unsuitable value for retired/],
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
    assert.equal(
      new Set(made.map((each) => Buffer.from(each.decryption_key, "base64").subarray(0, 32).join())).size,
      3,
    );
    assert.deepEqual(
      made.map((each) => each.decryption_key === each.encryption_key),
      [false, false, true],
    );
    assert.match((await ok(to(`inspect ${NAME}`))).out, /a.*pbkdf2.*b.*pbkdf2.*officer.*age1/s);
    const encryption = await loadEncryption({ dir: cwd });
    assert.equal(String(Buffer.from((await encryption.decrypt(stored())).plaintext)), state());
    for (const [name, other] of ["ab", "ba"]) {
      regroup(`retired = ["${other}", "officer"]\n${phrase(name)}`);
      assert.equal((await ok(to("decrypt ."))).out, state());
    }
  });

  test("revokes a member that is removed before a migration", async () => {
    const { to, regroup } = await project(phrase("a") + phrase("b") + RECOVERY);
    regroup(phrase("a") + phrase("c"));
    assertRefused(await to("decrypt ."), 1, /lists the members b, officer.*retired = \["b", "officer"\]/s);
    regroup(`retired = ["b", "officer"]\n${phrase("a") + phrase("c")}`);
    assert.match((await ok(to("check"))).err, /retired members \(b, officer\), who can still write states/);
    const audited = await to("audit --json");
    assert.equal(audited.status, 2);
    assert.deepEqual(findingsOf(audited), [
      "other-members: it lacks the member c",
      "other-members: it has the retired member b",
      "other-members: it has the retired member officer",
    ]);
    await ok(to("migrate"));
    await ok(to("audit"));
    regroup(phrase("b") + RECOVERY);
    assertRefused(await to("decrypt . --recovery-key officer.key"), 3, /the file's members are a, c/);
  });

  const CHANGED = phrase("a") + phrase("b", '"another made-up passphrase"');

  test("with a mistyped passphrase is read, but nothing is written under it", async () => {
    const { cwd, to, regroup } = await project(phrase("a") + phrase("b"));
    regroup(CHANGED);
    writeFiles(cwd, { next: state({ serial: 4 }), "terraform.tfstate.d/new/terraform.tfstate": state() });
    assert.match(findingsOf(await to(`audit ${NAME} --json`))[0], /the member b does not open it/);
    assert.equal((await ok(to("decrypt ."))).out, state());
    const before = snapshot(cwd);
    for (const line of [
      "migrate --from-plaintext",
      "rotate --from-plaintext",
      "push next",
      "exec . --write -- node -v",
    ]) {
      const { status, err } = await to(line);
      assert.deepEqual([status, /the member b does not open.*\[key-unproven\]/.test(err)], [1, true], line + err);
    }
    assert.deepEqual(snapshot(cwd), before);
  });

  test("with a mistyped passphrase gives it to no file that lacks the member, and to no restored state", async () => {
    const { cwd, to, stored, regroup } = await project(phrase("a") + phrase("b"));
    const whole = stored();
    await ok(to("rotate --accept member-skipped", { TOFUCRYPT_SKIP_KEYS: "b" }));
    writeFiles(cwd, { "terraform.tfstate.d/thin/terraform.tfstate": stored(), [NAME]: whole, "copies/saved": whole });
    regroup(CHANGED);
    const before = snapshot(cwd);
    assert.match((await to("migrate --exclude copies")).out, /2 failed/);
    assertRefused(await to("push copies/saved --workspace new"), 1, /\[key-unproven\]/);
    assert.deepEqual(snapshot(cwd), before);
  });

  const OLD_CONFIG = {
    "old.tf": grouped()["main.tf"].replace("keys.hcl", "old.hcl"),
    "old.hcl": phrase("a") + phrase("b"),
  };
  for (const flags of ["--from-passphrase-env OLD", "--from-config old/old.tf", "--accept key-unproven"]) {
    test(`takes a changed passphrase with ${flags}`, async () => {
      const { cwd, to, regroup } = await project(phrase("a") + phrase("b"));
      regroup(CHANGED);
      writeFiles(cwd, { "old/old.tf": OLD_CONFIG["old.tf"], "old.hcl": OLD_CONFIG["old.hcl"] });
      assert.equal((await to(`migrate ${NAME} --from-passphrase-env OLD`, { OLD: passphraseOf("c") })).status, 1);
      await ok(to(`migrate ${NAME} ${flags}`, { OLD: passphraseOf("b") }));
      await ok(to("decrypt .", { TOFUCRYPT_SKIP_KEYS: "a" }));
    });
  }

  test("of one member takes a changed passphrase, and scrub then finds its old versions", async () => {
    const { cwd, to, stored, regroup } = await project(phrase("b"));
    writeFiles(cwd, { [`${NAME}.backup`]: stored() });
    regroup(phrase("b", '"another made-up passphrase"'));
    const env = { OLD: passphraseOf("b") };
    await ok(to(`migrate ${NAME} --from-passphrase-env OLD`, env));
    assert.match((await ok(to("scrub --yes --from-passphrase-env OLD", env))).out, /1 archived/);
    await ok(to("audit"));
  });

  test("refuses what a removed member makes of an old file", async () => {
    const { cwd, to, stored, regroup } = await project(phrase("a") + phrase("bob"));
    const forge = (hide) =>
      edited(stored(), (group, envelope) => {
        const key = dataKeyOf(group, group.members[1]);
        if (hide) group.members.pop();
        Object.assign(envelope, { encrypted_data: gcm(key, state({ secret: "forged" })) });
        group.mac = macOf(group, key);
      });
    const [listed, hidden] = [forge(false), forge(true)];
    writeFiles(cwd, { [NAME]: listed });
    assert.match((await ok(to("decrypt ."))).out, /forged/);
    regroup(phrase("a"));
    assertRefused(await to("decrypt ."), 1, /lists the member bob/);
    writeFiles(cwd, { [NAME]: hidden });
    assertRefused(await to("decrypt ."), 3, /list of members was altered/);
  });

  test("of version 1 is reported, not shown as a plan unless accepted, and upgraded", async () => {
    const vector = (name) => snapshot(join(ROOT, "test-vectors/key-groups", name));
    const { input, "main.tf": main, "keys.hcl": keys } = vector("v1-state");
    const cwd = folderWith({ "main.tf": main, "keys.hcl": keys, [NAME]: input, tfplan: vector("v1-plan").input });
    const to = (line) => tofucrypt(line.split(" "), { cwd, env: { PATH } });
    const { out: plaintext } = await ok(to("decrypt ."));
    const audited = await to("audit --json");
    assert.deepEqual([audited.status, jsonLines(audited).at(-1).findings[0].locations], [2, [NAME, "tfplan"]]);
    assert.match(findingsOf(audited)[0], /^old-format/);
    for (const format of ["text", "plan-json"])
      assertRefused(await to(`show tfplan --format ${format}`), 1, /\[old-format\]/);
    await assert.rejects(show("tfplan", { dir: cwd }), ({ findings }) => findings[0].code === "old-format");
    assert.match((await ok(to("show tfplan --accept old-format"))).err, /accepted/);
    assert.match((await ok(to("migrate"))).out, /2 rekeyed/);
    await ok(to("audit --strict"));
    await ok(to("show tfplan"));
    assert.equal((await ok(to("decrypt ."))).out, plaintext);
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
    assert.match(findingsOf(await ok(to("audit --json --accept not-covered")))[0], /^member-unchecked/);
    assert.equal((await to("audit")).status, 2);
    const skipped = await to("rotate", { TOFUCRYPT_SKIP_KEYS: "cloud" });
    assert.deepEqual([skipped.status, /\[member-skipped\]/.test(skipped.err), stored()], [1, true, before]);
    await ok(to("rotate --accept member-skipped", { TOFUCRYPT_SKIP_KEYS: "cloud" }));
    assert.match((await ok(to("backup -o copies"))).err, /lacks the member cloud \[other-members\]/);
    assert.deepEqual(findingsOf(await to("audit --json terraform.tfstate")), [
      "other-members: it lacks the member cloud",
    ]);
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

  test("in the environment counts only when every other member is skipped", async () => {
    const { to, regroup } = await project(phrase("a") + phrase("b") + RECOVERY);
    regroup(phrase("a", '"a wrong made-up passphrase"') + phrase("b", '"a wrong made-up passphrase"') + RECOVERY);
    const skipping = (names) => ({ TOFUCRYPT_RECOVERY_KEY_FILE: "officer.key", TOFUCRYPT_SKIP_KEYS: names });
    assertRefused(await to("decrypt .", skipping("")), 3, /--recovery-key/);
    assertRefused(await to("decrypt .", skipping("a")), 1, /--recovery-key/);
    assert.equal((await ok(to("decrypt .", skipping("a,b,officer")))).out, state());
    await ok(to("migrate --recovery-key officer.key"));
    await ok(to("audit", { TOFUCRYPT_RECOVERY_KEY_FILE: "no-such-file" }));
  });

  test("passes over a group that was added to a state, and refuses a plan that has two", async () => {
    const { cwd, to, stored } = await project(phrase("a") + RECOVERY);
    writeFiles(cwd, { tfplan: planArchive() });
    const plan = (await ok(to("encrypt tfplan"))).stdout;
    const withDecoy = (file) => {
      const envelope = JSON.parse(file);
      const [decoy] = Object.values(
        JSON.parse(edited(file, ({ members }) => Object.assign(members[1], { wrapped_key: "AAAA" }))).meta,
      );
      return JSON.stringify({ ...envelope, meta: { a: decoy, ...envelope.meta } });
    };
    const bare = folderWith({ copy: withDecoy(stored()), plan: withDecoy(plan), key: officer.file });
    const open = (name) => tofucrypt(["decrypt", name, "--recovery-key", "key"], { cwd: bare });
    assert.equal((await ok(open("copy"))).out, state());
    assertRefused(await open("plan"), 1, /a plan with several key groups/);
  });

  test("vouches for nothing that a copy records", async () => {
    const { cwd, to, stored, regroup } = await project(phrase("a") + RECOVERY);
    writeFiles(cwd, { next: state({ serial: 4 }), [`${NAME}.backup`]: stored() });
    await ok(to("push next"));
    regroup(phrase("new") + RECOVERY);
    const history = async (flags) =>
      jsonLines(await ok(to(`history --json${flags}`)))
        .slice(0, -1)
        .map(({ authenticated }) => authenticated);
    assert.deepEqual(await history(" --recovery-key officer.key"), [false, false, false]);
    await ok(to("migrate --recovery-key officer.key --exclude next"));
    assert.equal((await history("")).at(-1), false);
  });

  test("cannot be skipped", async () => {
    const { to } = await project(phrase("a") + RECOVERY);
    await ok(to("rotate", { TOFUCRYPT_SKIP_KEYS: "officer" }));
    await ok(to("audit --strict --recovery-key officer.key"));
  });

  test("lifts no guard of a push, unless it opens what is pushed", async () => {
    const cwd = folderWith({ "main.tf": keyed(2), key: officer.file, next: state({ serial: 4 }) });
    writeFiles(cwd, { [NAME]: await sealWith({ "main.tf": keyed(1) }, state()) });
    for (const [flags, env] of [[["--recovery-key", "key"]], [[], { TOFUCRYPT_RECOVERY_KEY_FILE: "key" }]])
      assertRefused(await tofucrypt(["push", "next", ...flags], { cwd, env }), 1, /\[other-lineage\]/);
  });

  test("shows an audit that its own entry is useless", async () => {
    const { cwd, to, stored } = await project(phrase("a") + RECOVERY);
    const spoilt = edited(stored(), (group) => {
      group.members[1].wrapped_key = "AAAA";
      group.mac = macOf(group, dataKeyOf(group, group.members[0]));
    });
    writeFiles(cwd, { [NAME]: spoilt });
    await ok(to("audit --recovery-key stranger.key"));
    assert.match(
      findingsOf(await to("audit --json --recovery-key officer.key"))[0],
      /the member officer does not open/,
    );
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

test("check and audit fail a chain, unless a key group feeds it", async () => {
  const chained = (source) => `key_provider "pbkdf2" "last" {\nchain = ${source}\niterations = 200000\n}
    method "aes_gcm" "last" { keys = key_provider.pbkdf2.last }\n`;
  const unsafe = passphraseMethod("first") + chained("key_provider.pbkdf2.first");
  const group = 'key_provider "external" "main" { command = ["tofucrypt", "key-group", "keys.hcl"] }\n';
  for (const [block, statuses] of [
    [unsafe + bothTargets(["last"]), [1, 2]],
    [unsafe + passphraseMethod("main", '"another made-up passphrase"') + bothTargets(["main", "last"]), [1, 2]],
    [group + chained("key_provider.external.main") + bothTargets(["last"]), [0, 0]],
  ]) {
    const cwd = folderWith({ "main.tf": terraform(block), "keys.hcl": phrase("a") + RECOVERY, [NAME]: state() });
    const to = (line) => tofucrypt(line.split(" "), { cwd, env: { PATH } });
    await ok(to("migrate --from-plaintext"));
    const results = [await to("check"), await to("audit")];
    assert.deepEqual(
      results.map(({ status }) => status),
      statuses,
    );
    for (const { status, out, err } of results)
      assert.equal(/first key provider of the chain directly/.test(out + err), status !== 0);
    await ok(to("audit --accept unsafe-chain"));
  }
});
