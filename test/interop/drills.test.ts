import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { S3 } from "@aws-sdk/client-s3";
import { tool } from "../../scripts/tools.mjs";
import { pathWith, scriptOf } from "../support/guide.ts";
import { startMoto } from "../support/moto.ts";
import { folderWith, jsonLines, ok, run, snapshot, tofucrypt } from "../support/run.ts";
import { bothTargets, STATE_SECRET, terraform } from "../support/samples.ts";
import { bodyOf, listen } from "../support/servers.ts";
import { resources, tofu } from "../support/tofu.ts";
import { startVault } from "../support/vault.ts";

const AGE = { age: tool("age"), "age-keygen": join(dirname(tool("age")), "age-keygen") };
const PATH = pathWith({ ...AGE, tofu: tool("tofu-1.11.5"), jq: tool("jq") });
const follow = (heading, options) => ok(run("bash", ["-c", scriptOf(`docs/recovery.md#${heading}`)], options));

/** moto with a versioned bucket, behind a gateway that refuses a disabled key as AWS does. */
async function startCloud(t) {
  const moto = await startMoto();
  const ids = {};
  const gateway = await listen(
    createServer(async (request, response) => {
      const [body, { authorization, "x-amz-target": target }] = [await bodyOf(request), request.headers];
      const { KeyId, CiphertextBlob } = JSON.parse(body);
      const id = CiphertextBlob ? atob(CiphertextBlob).slice(0, 36) : ids[KeyId];
      if (!(await moto.kms("DescribeKey", { KeyId: id })).KeyMetadata.Enabled)
        return response.writeHead(400).end('{"__type":"DisabledException"}');
      const headers = { authorization, "x-amz-target": target, "content-type": "application/x-amz-json-1.1" };
      const reply = await fetch(moto.url, { method: "POST", headers, body });
      response.writeHead(reply.status).end(await reply.text());
    }),
  );
  t.after(() => Promise.all([moto.close(), gateway.close()]));
  for (const AliasName of ["alias/states", "alias/new-states"]) {
    ids[AliasName] = (await moto.kms("CreateKey")).KeyMetadata.KeyId;
    await moto.kms("CreateAlias", { AliasName, TargetKeyId: ids[AliasName] });
  }
  const [s3, Bucket] = [new S3({ ...moto.config, forcePathStyle: true }), `states-${randomUUID()}`];
  await s3.createBucket({ Bucket });
  await s3.putBucketVersioning({ Bucket, VersioningConfiguration: { Status: "Enabled" } });
  return {
    env: { ...moto.env, AWS_ENDPOINT_URL_KMS: `http://127.0.0.1:${gateway.port}`, PATH, TF_INPUT: "0" },
    toKey: (action, more) => moto.kms(action, { KeyId: ids["alias/states"], ...more }),
    object: async (Key) => (await s3.getObject({ Bucket, Key })).Body.transformToString(),
    module: (key) => `terraform {\nbackend "s3" {
      bucket = "${Bucket}"
      key = "${key}"
      use_lockfile = true
      use_path_style = true
      skip_credentials_validation = true
      skip_requesting_account_id = true
    }\n}\n${resources(STATE_SECRET)}`,
  };
}

/** The plaintext that the guide's recipe gives, with no tofucrypt on the path. */
async function openedByAge(envelope, cwd) {
  const bare = folderWith({ "copy.tfstate": envelope, "recovery.key": readFileSync(join(cwd, "recovery.key")) });
  await follow("Without tofucrypt", { cwd: bare, env: { PATH: pathWith({ ...AGE, tofucrypt: "false" }) } });
  return readFileSync(join(bare, "plain.tfstate"), "utf8");
}

test("a key group outlives one key, and then every service", async (t) => {
  const [cloud, vault] = await Promise.all([startCloud(t), startVault()]);
  t.after(vault.close);
  await vault.api("transit/keys/states");
  const cwd = folderWith({ "main.tf": cloud.module("app") });
  const options = { cwd, env: { ...cloud.env, ...vault.env, TF_VAR_generation: "1" } };
  const members = async () => {
    const result = await tofucrypt(["audit", "--json"], options);
    return [result.status, ...jsonLines(result)[0].members.map(({ name }) => name)];
  };
  await follow("Make a recovery key", options);
  await follow("The group file", options);
  await ok(run("bash", ["-ec", "tofu init; tofu apply -auto-approve; tofucrypt key remove plaintext --yes"], options));
  assert.deepEqual(await members(), [0, "kms", "vault", "officer"]);

  await cloud.toKey("DisableKey");
  options.env.TF_VAR_generation = "2";
  const stopped = await tofu(["apply", "-auto-approve"], options);
  assert.equal(stopped.status, 1);
  assert.match(stopped.err, /TOFUCRYPT_SKIP_KEYS=kms/);
  assert.equal((await ok(tofucrypt(["output", "--raw", "generation"], options))).out, "1");
  assert.match((await follow("One key stops working", options)).out, /1 changed/);
  assert.deepEqual(await members(), [2, "vault", "officer"]);

  await cloud.toKey("EnableKey");
  await follow("The key works again", options);
  const stored = await cloud.object("app");
  const { out: plaintext } = await ok(tofucrypt(["decrypt", "."], options));
  await ok(tofu(["plan", "-detailed-exitcode"], { cwd, env: { ...options.env, TOFUCRYPT_SKIP_KEYS: "vault" } }));
  assert.ok(plaintext.includes(STATE_SECRET) && !stored.includes(STATE_SECRET));
  assert.equal(await openedByAge(stored, cwd), plaintext);

  await Promise.all([cloud.toKey("ScheduleKeyDeletion", { PendingWindowInDays: 7 }), vault.close()]);
  const lost = await tofucrypt(["decrypt", ".", "--timeout", "2s"], options);
  assert.deepEqual([lost.status, /--recovery-key/.test(lost.err)], [1, true]);
  const alone = { TOFUCRYPT_SKIP_KEYS: "kms,vault", TOFUCRYPT_RECOVERY_KEY_FILE: "recovery.key" };
  await ok(tofu(["plan", "-detailed-exitcode"], { cwd, env: { ...options.env, ...alone } }));
  assert.match((await ok(tofucrypt(["show", ".", "--recovery-key", "recovery.key"], options))).out, /1 resource/);
  assert.match((await follow("Every service is lost", options)).out, /No changes/);
  assert.deepEqual(await members(), [0, "new", "officer"]);
  assert.equal((await ok(tofucrypt(["decrypt", "."], options))).out, plaintext);
});

test("a backup restores a fleet whose only KMS key is gone", async (t) => {
  const cloud = await startCloud(t);
  const key = `variable "key" {}\n${terraform(`key_provider "aws_kms" "main" {
    kms_key_id = var.key
    key_spec = "AES_256"
  }\nmethod "aes_gcm" "main" { keys = key_provider.aws_kms.main }\n${bothTargets(["main"])}`)}`;
  const cwd = folderWith({ "app/main.tf": cloud.module("app") + key, "net/main.tf": cloud.module("net") + key });
  const options = { cwd, env: { ...cloud.env, TF_VAR_key: "alias/states" } };
  const everywhere = (command) => {
    const script = `for each in app:default app:prod net:default; do
      cd \${each%:*}; tofu init; tofu workspace select -or-create \${each#*:}; ${command}; tofu workspace select default; cd ..
    done`;
    return ok(run("bash", ["-ec", script], options));
  };
  await everywhere("tofu apply -auto-approve");
  const { out: plaintext } = await ok(tofucrypt(["decrypt", "net"], options));
  const stored = await cloud.object("net");

  await follow("Make a recovery key", options);
  await follow("Back up a fleet", options);
  assert.equal(await cloud.object("net"), stored);
  const copies = snapshot(join(cwd, "backups", readdirSync(join(cwd, "backups"))[0]));
  assert.ok(!Object.values(copies).join().includes(STATE_SECRET));
  assert.equal(await openedByAge(copies["net/default.tfstate"], cwd), plaintext);

  await cloud.toKey("ScheduleKeyDeletion", { PendingWindowInDays: 7 });
  options.env.TF_VAR_key = "alias/new-states";
  assert.equal((await tofu(["plan"], { ...options, cwd: join(cwd, "net") })).status, 1);
  await follow("Restore the fleet", options);
  assert.equal((await everywhere("tofu plan -detailed-exitcode")).out.match(/No changes/g).length, 3);
});
