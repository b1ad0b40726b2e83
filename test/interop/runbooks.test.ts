import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { after, test } from "node:test";
import { S3 } from "@aws-sdk/client-s3";
import { tool } from "../../scripts/tools.mjs";
import { notingFailures } from "../support/failures.ts";
import { pathWith, scriptOf } from "../support/guide.ts";
import { startMoto } from "../support/moto.ts";
import { folderWith, jsonLines, ok, run, tofucrypt, writeFiles } from "../support/run.ts";
import { bothTargets, PASSPHRASE, passphraseMethod, STATE_SECRET, terraform } from "../support/samples.ts";
import { DECRYPTED_COPY, resources, tofu } from "../support/tofu.ts";
import { startVault } from "../support/vault.ts";

const [moto, vault] = await Promise.all([startMoto(), startVault()]);
after(() => Promise.all([moto.close(), vault.close()]));
const s3 = new S3({ ...moto.config, forcePathStyle: true });
const { KeyMetadata } = await moto.kms("CreateKey");
await moto.kms("CreateAlias", { AliasName: "alias/states", TargetKeyId: KeyMetadata.KeyId });
const env = {
  ...moto.env,
  ...vault.env,
  PATH: pathWith({
    tofu: tool("tofu-1.11.5"),
    vault: tool("vault"),
    "age-keygen": join(dirname(tool("age")), "age-keygen"),
  }),
  TF_INPUT: "0",
  TF_VAR_state_passphrase: PASSPHRASE,
  TF_VAR_next_passphrase: `${PASSPHRASE} 2`,
};

const WITH_PASSPHRASE = `variable "state_passphrase" {}\n${terraform(passphraseMethod("main", "var.state_passphrase") + bothTargets(["main"]))}`;
const WITH_VAULT = terraform(`key_provider "openbao" "main" { key_name = "states" }
  method "aes_gcm" "main" { keys = key_provider.openbao.main }\n${bothTargets(["main"])}`);

async function versionedBucket(Bucket) {
  await s3.createBucket({ Bucket });
  await s3.putBucketVersioning({ Bucket, VersioningConfiguration: { Status: "Enabled" } });
  const settings = (key) => `{
    bucket = "${Bucket}"
    key = "${key}.tfstate"
    use_lockfile = true
    use_path_style = true
    skip_credentials_validation = true
    skip_requesting_account_id = true
  }\n`;
  /** Every version of every object but the locks, straight from the bucket. */
  async function everything() {
    const { Versions } = await s3.listObjectVersions({ Bucket });
    const read = async ({ Key, VersionId }) =>
      (await s3.getObject({ Bucket, Key, VersionId })).Body.transformToString();
    return Promise.all(Versions.filter(({ Key }) => !Key.endsWith(".tflock")).map(read));
  }
  return { settings, everything, backend: (key) => `terraform {\nbackend "s3" ${settings(key)}}\n` };
}

const runbook = (heading) => scriptOf(`docs/rotation.md#${heading}`);

/** Two workspaces in a versioned bucket, each of which tofu has written twice, and a saved plan. */
async function deployed(encryption) {
  const { backend, everything } = await versionedBucket(`states-${randomUUID()}`);
  const cwd = folderWith({ "main.tf": backend("app") + resources(STATE_SECRET), "encryption.tofu": encryption });
  const twice = "tofu apply -auto-approve -var generation=0; tofu apply -auto-approve";
  const script = `git init -q; tofu init; ${twice}; tofu workspace new prod; ${twice}; tofu plan -out=tfplan`;
  await ok(run("bash", ["-ec", script], { cwd, env }));
  const follow = (steps) => ok(run("bash", ["-c", steps], { cwd, env }));
  return { cwd, everything, follow };
}

/** How many of these files real tofu decrypts with this configuration. */
async function opened(files, encryption) {
  let count = 0;
  for (const file of files) {
    assert.ok(!file.includes(STATE_SECRET));
    const cwd = folderWith({ "encryption.tofu": encryption, "terraform.tfstate": file });
    const { status, err } = await tofu(["state", "pull"], { cwd, env });
    if (status === 0 || DECRYPTED_COPY.test(err)) count++;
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

test("from one passphrase to another", async () => {
  const { everything, follow } = await deployed(WITH_PASSPHRASE);
  const before = await everything();
  const { out } = await follow(runbook("Change a key"));
  assert.match(out, new RegExp(`^${before.length} old versions remain .*\\n  tofucrypt scrub$`, "m"));
  assert.match(out, /No changes\./);
  await assertRetired(before, await everything(), (files) => opened(files, WITH_PASSPHRASE));
});

test("from a leak to a key group, with a reader and a state in git", async () => {
  const { backend, settings, everything } = await versionedBucket("states");
  const reader = "remote_state_data_sources {\ndefault { method = method.aes_gcm.main }\n}\n";
  const encryption = WITH_PASSPHRASE.replace("state {", `${reader}$&`);
  const top = folderWith({
    "repo/.gitignore": ".terraform\n",
    "repo/net/main.tf": backend("net") + resources(STATE_SECRET),
    "repo/net/encryption.tofu": encryption,
    "repo/app/main.tf": `${backend("app")}data "terraform_remote_state" "net" {
      backend = "s3"
      config = ${settings("net")}}
      output "generation" { value = data.terraform_remote_state.net.outputs.generation }`,
    "repo/app/encryption.tofu": encryption,
  });
  const shell = (script) => ok(run("bash", ["-ec", script], { cwd: join(top, "repo"), env }));
  const commit = "git add -A; git -c user.name=Test -c user.email=test@example.com commit -qm Change";
  await shell("for root in net app; do tofu -chdir=$root init; tofu -chdir=$root apply -auto-approve; done");
  const before = await everything();
  writeFiles(top, { "repo/net/terraform.tfstate": before.at(-1) });
  await shell(`git init -qb main; ${commit}; rm net/terraform.tfstate; ${commit}`);

  // git-filter-repo is not among the tools, so the history is dropped whole, with the reflog as it does.
  const byHand = `git checkout -q --orphan clean; ${commit}; git branch -M main
    git reflog expire --expire=now --all`;
  writeFiles(top, {
    "repo/keys.hcl": `key_provider "aws_kms" "kms" {\nkms_key_id = "alias/states"\nkey_spec = "AES_256"\n}
      recovery "officer" { age = file("recovery.pub") }`,
  });
  const { out } = await shell(`${notingFailures(join(top, "failures"))}
    exec 2>&1
    age-keygen -o ../recovery.key; age-keygen -y ../recovery.key > recovery.pub
    tofucrypt key add group --key-provider group --yes
    tofucrypt key use group --yes
    tofucrypt check -C net --keys --recovery-key ../../recovery.key
    tofucrypt migrate --yes; tofucrypt scrub --yes
    tofucrypt audit --history --git-history
    ${byHand}
    tofucrypt key remove main --yes; unset TF_VAR_state_passphrase
    tofu -chdir=app init; tofu -chdir=app plan -detailed-exitcode
    tofucrypt audit --history --git-history --strict --format html -o ../evidence.html \\
      --allow-key 'arn:aws:kms:*' --allow-key "$(cat recovery.pub)"`);
  assert.match(out, /2 files: 2 rekeyed.*2 old versions: 2 archived.*git filter-repo.*5 files: 1 fallback, 4 current/s);
  assert.equal(readFileSync(join(top, "failures"), "utf8"), "2 audit --history --git-history\n");
  assert.ok(
    readFileSync(join(top, "evidence.html"), "utf8").includes(`any of kms (${KeyMetadata.Arn}), officer (age1`),
  );
  const after = await everything();
  assert.deepEqual([await opened(after, WITH_PASSPHRASE), new Set(serials(after))], [0, new Set(serials(before))]);
});

test("from a passphrase to KMS", async () => {
  const { cwd, everything, follow } = await deployed(WITH_PASSPHRASE);
  const before = await everything();
  const toKms = runbook("Change a key")
    .replace("--key-provider pbkdf2", "--key-provider aws_kms --set kms_key_id=alias/states")
    .replace("tofucrypt audit", "unset TF_VAR_state_passphrase; $& --allow-key 'arn:aws:kms:*'");
  await follow(toKms);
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
  const { out } = await follow(runbook("Retire a key version"));
  assert.match(out, /^ {2}tofucrypt scrub --min-key-version 2$/m);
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
