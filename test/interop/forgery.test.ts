import assert from "node:assert/strict";
import { pbkdf2Sync, randomBytes, randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { S3 } from "@aws-sdk/client-s3";
import { Encrypter, Stanza } from "age-encryption";
import {
  dataKeyOf,
  edited,
  gcm,
  grouped,
  macOf,
  passphraseOf,
  phrase,
  recoveryKey,
  rewrap,
} from "../support/groups.ts";
import { pathWith } from "../support/guide.ts";
import { startMoto } from "../support/moto.ts";
import { folderWith, jsonLines, ok, ROOT, snapshot, tofucrypt, writeFiles } from "../support/run.ts";
import { bothTargets, passphraseMethod, STATE_SECRET, state, terraform } from "../support/samples.ts";
import { RELEASES, resources, tofu } from "../support/tofu.ts";

// Whoever can write a file and has no key must gain nothing from our formats. Real tofu is the judge.

const NAME = "terraform.tfstate";
const PATH = pathWith();
const officer = await recoveryKey();
const RECOVERY = `recovery "officer" { age = "${officer.recipient}" }\n`;

function project(files, shared) {
  const cwd = folderWith(files);
  const runner = (program) => (line, env) => program(line.split(" "), { cwd, env: { PATH, ...shared, ...env } });
  const put = (content, name = NAME) => writeFiles(cwd, { [name]: content });
  return {
    cwd,
    theirs: runner(tofu),
    ours: runner(tofucrypt),
    put,
    get: (name = NAME) => readFileSync(join(cwd, name)),
  };
}

async function applied(members) {
  const made = project({ ...grouped(members), "resources.tf": resources(STATE_SECRET), key: officer.file });
  await ok(made.theirs("apply -auto-approve"));
  return made;
}

async function assertFails(running, cause) {
  const { status, out, err } = await running;
  assert.notEqual(status, 0, out);
  assert.match((out + err).replace(/\s+/g, " "), cause);
}

const madeUp = ({ serial, lineage }) => state({ serial, lineage, secret: "forged" });

describe("under a key group, tofu", { concurrency: 2 }, () => {
  test("refuses a state whose recovery entry was destroyed", async () => {
    const { theirs, put, get } = await applied(phrase("ci") + RECOVERY);
    put(edited(get(), ({ members }) => Object.assign(members[1], { wrapped_key: "AAAA" })));
    await assertFails(theirs("output"), /does not fit its MAC/);
  });

  test("and a reviewer never get two data keys for one plan", async () => {
    const { theirs, ours, put, get } = await applied(phrase("ci") + phrase("ops"));
    await ok(theirs("plan -destroy -out=tfplan"));
    const other = randomBytes(32);
    const plan = get("tfplan");
    const twoKeys = (macKey) =>
      edited(plan, (group) => {
        rewrap(group, group.members[1], other);
        group.mac = macOf(group, macKey ?? dataKeyOf(group, group.members[0]));
      });
    put(twoKeys(), "tfplan");
    await assertFails(ours("show tfplan", { TOFUCRYPT_SKIP_KEYS: "ci" }), /does not fit its MAC/);
    put(twoKeys(other), "tfplan");
    await assertFails(theirs("apply tfplan", { TOFUCRYPT_SKIP_KEYS: "ops" }), /does not fit its MAC/);
  });

  test("opens a removed member's files only while that member is retired", async () => {
    const { theirs, ours, put, get } = await applied(phrase("ci") + phrase("bob"));
    const forged = edited(get(), (group, envelope) => {
      envelope.encrypted_data = gcm(dataKeyOf(group, group.members[1]), madeUp(envelope));
    });
    put(`retired = ["bob"]\n${phrase("ci")}`, "keys.hcl");
    await ok(theirs("plan -detailed-exitcode"));
    await ok(ours("migrate"));
    put(phrase("ci"), "keys.hcl");
    await ok(theirs("plan -detailed-exitcode"));
    put(forged);
    await assertFails(theirs("output"), /lists the member bob/);
    await assertFails(ours("migrate"), /lists the member bob/);
  });

  test("stops at a mistyped passphrase, and goes on once migrate has changed it", async () => {
    const { theirs, ours, put, get } = await applied(phrase("ops") + phrase("ci"));
    const before = get();
    put(phrase("ops") + phrase("ci", '"$(A_PLACEHOLDER_THAT_STAYED)"'), "keys.hcl");
    await assertFails(theirs("apply -auto-approve -var generation=2"), /the passphrase of the member ci does not open/);
    assert.deepEqual(get(), before);
    await ok(ours("migrate --from-passphrase-env OLD", { OLD: passphraseOf("ci") }));
    await ok(theirs("plan -detailed-exitcode", { TOFUCRYPT_SKIP_KEYS: "ops" }));
  });

  test("refuses a state made with only the public recovery key, while another member is asked", async () => {
    const { theirs, ours, put, get } = await applied(phrase("ci") + RECOVERY);
    const [key, encrypter] = [randomBytes(32), new Encrypter()];
    encrypter.addRecipient(officer.recipient);
    encrypter.addRecipient({ wrapFileKey: () => [new Stanza(["tofucrypt-key-group", "2"], new Uint8Array())] });
    const wrapped = Buffer.from(await encrypter.encrypt(key)).toString("base64");
    put(
      edited(get(), (group, envelope) => {
        [group.members[0].wrapped_key, group.members[1].wrapped_key] = [gcm(key, key), wrapped];
        [group.mac, envelope.encrypted_data] = [macOf(group, key), gcm(key, madeUp(envelope))];
      }),
    );
    const env = { TOFUCRYPT_RECOVERY_KEY_FILE: "key" };
    for (const running of [theirs("output", env), ours("output", env), ours("migrate", env)])
      await assertFails(running, /no member of the key group opens it/);
    // The forgery is sound, as the threat model says.
    assert.equal((await ok(theirs("output -raw password", { ...env, TOFUCRYPT_SKIP_KEYS: "ci" }))).out, "forged");
  });

  test("keeps the recovery member, although it is skipped", async () => {
    const { theirs, ours } = await applied(phrase("ci") + phrase("ops") + RECOVERY);
    await ok(theirs("apply -auto-approve -var generation=2", { TOFUCRYPT_SKIP_KEYS: "ops,officer" }));
    assert.deepEqual(
      jsonLines(await ours("audit --json"))[0].members.map(({ name }) => name),
      ["ci", "officer"],
    );
  });

  test("reads through a chain, and refuses a file that leaves the group out", async () => {
    const stretched = (
      source,
    ) => `key_provider "pbkdf2" "last" {\nchain = ${source}\niterations = 200000\nhash_function = "sha256"\n}
      method "aes_gcm" "last" { keys = key_provider.pbkdf2.last }\n${bothTargets(["last"])}`;
    const group = 'key_provider "external" "main" { command = ["tofucrypt", "key-group", "keys.hcl"] }\n';
    const main = terraform(group + stretched("key_provider.external.main"));
    const { theirs, ours, put, get } = project({ "main.tf": main + resources(STATE_SECRET), "keys.hcl": phrase("ci") });
    await ok(theirs("apply -auto-approve"));
    await ok(ours("rotate"));
    await ok(theirs("plan -detailed-exitcode"));
    const envelope = JSON.parse(get());
    delete envelope.meta["key_provider.external.main"];
    const { salt } = JSON.parse(atob(envelope.meta["key_provider.pbkdf2.last"]));
    const key = pbkdf2Sync("", Buffer.from(salt, "base64"), 200_000, 32, "sha256");
    put(JSON.stringify({ ...envelope, encrypted_data: gcm(key, madeUp(envelope)) }));
    await assertFails(theirs("output"), /message authentication failed/);
  });

  test("opens version 1, and writes version 2", async () => {
    const { input, "main.tf": main, "keys.hcl": keys } = snapshot(join(ROOT, "test-vectors/key-groups/v1-state"));
    const { theirs, ours } = project({ "main.tf": main, "keys.hcl": keys, [NAME]: input });
    assert.equal(JSON.parse((await ok(theirs("state pull"))).out).lineage, JSON.parse(input).lineage);
    assert.equal((await ours(`audit ${NAME}`)).status, 2);
    await ok(theirs("apply -auto-approve"));
    await ok(ours(`audit ${NAME}`));
  });
});

describe("tofu does not load an archive copy", { concurrency: 2 }, () => {
  /** With and without the outer fields, which anyone can drop. */
  const variants = (copy) => [copy, JSON.stringify({ ...JSON.parse(copy), serial: undefined, lineage: undefined })];

  test("of plaintext that was planted in a bucket, and scrubbed", async (t) => {
    const moto = await startMoto();
    t.after(moto.close);
    const [s3, Bucket] = [new S3({ ...moto.config, forcePathStyle: true }), `states-${randomUUID()}`];
    await s3.createBucket({ Bucket });
    await s3.putBucketVersioning({ Bucket, VersioningConfiguration: { Status: "Enabled" } });
    const backend = `terraform {\nbackend "s3" {\nbucket = "${Bucket}"\nkey = "app"\nuse_lockfile = true\nuse_path_style = true
      skip_credentials_validation = true\nskip_requesting_account_id = true\n}\n}\n`;
    const block = terraform(passphraseMethod("main") + bothTargets(["main"], "enforced = true"));
    const { theirs, ours } = project({ "main.tf": backend + block + resources(STATE_SECRET) }, moto.env);
    const get = async (Key) => (await s3.getObject({ Bucket, Key })).Body.transformToString();
    const put = (Body, Key = "app") => s3.putObject({ Bucket, Key, Body });
    await ok(theirs("init"));
    await ok(theirs("apply -auto-approve"));
    const real = await get("app");
    await put(madeUp(JSON.parse(real)));
    await put(real);
    const [{ archive, version }] = jsonLines(await ok(ours("scrub --yes --json"))).filter(({ archive }) => archive);
    assert.match((await ok(ours("history"))).out, new RegExp(`archive/${version}.*not authenticated`));
    const copyKey = archive.slice(`s3://${Bucket}/`.length);
    const copy = await get(copyKey);
    for (const each of variants(copy)) {
      await put(each);
      await assertFails(theirs("output"), /invalid state metadata|does not have a "version" attribute/);
      await assertFails(ours("rotate"), /it is an archive copy/);
      await assertFails(ours(`decrypt s3://${Bucket}/app`), /it is an archive copy/);
    }

    // Nor can such a writer, who may not delete, have us delete the copy.
    await put(real);
    await ok(theirs("apply -auto-approve -var generation=2"));
    await put(await get("app"), copyKey);
    await ok(ours("rotate"));
    await assertFails(ours("scrub --yes"), /holds another state than the archive copy/);
    const { Versions } = await s3.listObjectVersions({ Bucket, Prefix: copyKey });
    const read = async ({ VersionId }) =>
      (await s3.getObject({ Bucket, Key: copyKey, VersionId })).Body.transformToString();
    assert.ok(
      (await Promise.all(Versions.map(read))).some((text) => JSON.parse(text).serial === JSON.parse(copy).serial),
    );
  });

  for (const release of RELEASES) {
    test(`as a state or as a plan, in ${release}`, async () => {
      const encryption = terraform(passphraseMethod("main") + bothTargets(["main"], "enforced = true"));
      const { cwd, ours, put, get } = project({ "main.tf": encryption + resources(STATE_SECRET) });
      const theirs = (line) => tofu(line.split(" "), { cwd, release });
      await ok(theirs("apply -auto-approve"));
      await ok(theirs("plan -destroy -out=tfplan"));
      put((await ok(ours("decrypt tfplan"))).stdout, `${NAME}.1.backup`);
      put(madeUp(JSON.parse(get())), `${NAME}.2.backup`);
      await ok(ours("scrub --yes"));
      for (const each of variants(get(`${NAME}.tofucrypt-archive/${NAME}.1.backup`))) {
        put(each, "tfplan");
        await assertFails(theirs("apply tfplan"), /not a valid zip file/);
      }
      for (const each of variants(get(`${NAME}.tofucrypt-archive/${NAME}.2.backup`))) {
        put(each);
        await assertFails(theirs("output"), /invalid state metadata|does not have a "version" attribute/);
      }
    });
  }
});
