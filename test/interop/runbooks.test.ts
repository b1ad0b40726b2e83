import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, test } from "node:test";
import { S3 } from "@aws-sdk/client-s3";
import { tool } from "../../scripts/tools.mjs";
import { pathWith, scriptOf } from "../support/guide.ts";
import { startMoto } from "../support/moto.ts";
import { folderWith, jsonLines, ok, run, tofucrypt } from "../support/run.ts";
import { bothTargets, PASSPHRASE, passphraseMethod, STATE_SECRET, terraform } from "../support/samples.ts";
import { resources, tofu } from "../support/tofu.ts";
import { startVault } from "../support/vault.ts";

const [moto, vault] = await Promise.all([startMoto(), startVault()]);
after(() => Promise.all([moto.close(), vault.close()]));
const s3 = new S3({ ...moto.config, forcePathStyle: true });
const env = {
  ...moto.env,
  ...vault.env,
  PATH: pathWith({ tofu: tool("tofu-1.11.5"), vault: tool("vault") }),
  TF_INPUT: "0",
  TF_VAR_state_passphrase: PASSPHRASE,
};

const WITH_PASSPHRASE = `variable "state_passphrase" {}\n${terraform(passphraseMethod("main", "var.state_passphrase") + bothTargets(["main"]))}`;
const WITH_VAULT = terraform(`key_provider "openbao" "main" { key_name = "states" }
  method "aes_gcm" "main" { keys = key_provider.openbao.main }\n${bothTargets(["main"])}`);

/** Two workspaces in a versioned bucket, each of which tofu has written twice, and a saved plan. */
async function deployed(encryption) {
  const Bucket = `states-${randomUUID()}`;
  await s3.createBucket({ Bucket });
  await s3.putBucketVersioning({ Bucket, VersioningConfiguration: { Status: "Enabled" } });
  const backend = `terraform {\nbackend "s3" {
    bucket = "${Bucket}"
    key = "app.tfstate"
    use_lockfile = true
    use_path_style = true
    skip_credentials_validation = true
    skip_requesting_account_id = true
  }\n}\n`;
  const cwd = folderWith({ "main.tf": backend + resources(STATE_SECRET), "encryption.tofu": encryption });
  const twice = "tofu apply -auto-approve -var generation=0; tofu apply -auto-approve";
  const script = `git init -q; tofu init; ${twice}; tofu workspace new prod; ${twice}; tofu plan -out=tfplan`;
  await ok(run("bash", ["-ec", script], { cwd, env }));

  /** Every version of every object but the locks, straight from the bucket. */
  async function everything() {
    const { Versions } = await s3.listObjectVersions({ Bucket });
    const read = async ({ Key, VersionId }) =>
      (await s3.getObject({ Bucket, Key, VersionId })).Body.transformToString();
    return Promise.all(Versions.filter(({ Key }) => !Key.endsWith(".tflock")).map(read));
  }
  const follow = (heading, more = "") =>
    ok(run("bash", ["-c", scriptOf(`docs/rotation.md#${heading}`) + more], { cwd, env }));
  return { cwd, everything, follow };
}

/** How many of these files real tofu opens with this configuration. */
async function opened(files, encryption) {
  let count = 0;
  for (const file of files) {
    assert.ok(!file.includes(STATE_SECRET));
    const cwd = folderWith({ "encryption.tofu": encryption, "terraform.tfstate": file });
    const { status, err } = await tofu(["state", "pull"], { cwd, env });
    if (status === 0) count++;
    else assert.match(err, /decryption failed/);
  }
  return count;
}

const serials = (files) => files.map((file) => `${JSON.parse(file).lineage} ${JSON.parse(file).serial}`);

/** The old key opened everything before, and nothing after. No state that the bucket held is lost. */
async function assertRetired(before, after, opens) {
  assert.ok(before.length >= 4);
  assert.equal(await opens(before), before.length);
  assert.equal(await opens(after), 0);
  assert.deepEqual(new Set(serials(after)), new Set(serials(before)));
}

test("a leaked passphrase", async () => {
  const { everything, follow } = await deployed(WITH_PASSPHRASE);
  const before = await everything();
  const { out, err } = await follow("A leaked passphrase");
  assert.match(err, new RegExp(`^${before.length} old versions remain .*\\n  tofucrypt scrub$`, "m"));
  assert.match(out, /method.aes_gcm.main is not used/);
  await assertRetired(before, await everything(), (files) => opened(files, WITH_PASSPHRASE));
});

test("from a passphrase to KMS", async () => {
  const { KeyMetadata } = await moto.kms("CreateKey");
  await moto.kms("CreateAlias", { AliasName: "alias/states", TargetKeyId: KeyMetadata.KeyId });
  const { cwd, everything, follow } = await deployed(WITH_PASSPHRASE);
  const before = await everything();
  await follow("From a passphrase to KMS");
  await assertRetired(before, await everything(), (files) => opened(files, WITH_PASSPHRASE));

  const audited = await tofucrypt(["audit", "--json", "--allow-key", "*:key/another"], { cwd, env });
  assert.equal(audited.status, 2);
  for (const { key, lastWritten, findings } of jsonLines(audited).slice(0, -1)) {
    assert.deepEqual(key, { type: "aws_kms", id: KeyMetadata.Arn, version: null });
    assert.ok(Math.abs(Date.parse(lastWritten) - Date.now()) < 3.6e6);
    assert.deepEqual(
      findings.map(({ code }) => code),
      ["key-not-allowed"],
    );
  }
});

test("retiring a Vault key version", async () => {
  await vault.api("transit/keys/states");
  const { cwd, everything, follow } = await deployed(WITH_VAULT);
  const before = await everything();
  const { err } = await follow("Retiring a Vault key version");
  assert.match(err, /^ {2}tofucrypt scrub --min-key-version 2$/m);
  const after = await everything();
  // Vault refuses version 1 now, so what tofu opens is under version 2.
  assert.equal(await opened(after, WITH_VAULT), after.length);
  const wrapped = (file) => atob(JSON.parse(atob(Object.values(JSON.parse(file).meta)[0])).ciphertext);
  await assertRetired(before, after, (files) => files.filter((file) => wrapped(file).startsWith("vault:v1:")).length);
  const [{ key }] = jsonLines(await ok(tofucrypt(["audit", "--json"], { cwd, env })));
  assert.deepEqual(key, { type: "openbao", id: "transit/keys/states", version: "2" });
});

test("a key version that Vault has disabled is never discarded", async () => {
  await vault.api("transit/keys/early");
  const { cwd, everything } = await deployed(WITH_VAULT.replace('"states"', '"early"'));
  await vault.api("transit/keys/early/rotate");
  await ok(tofucrypt(["rotate"], { cwd, env }));
  await vault.api("transit/keys/early/config", { min_decryption_version: 2 });
  const before = await everything();
  const { status, err } = await tofucrypt(["scrub", "--yes", "--discard-unreadable"], { cwd, env });
  assert.deepEqual([status, /is disabled/.test(err)], [1, true]);
  assert.deepEqual(await everything(), before);
});
