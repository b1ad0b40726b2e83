import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { S3 } from "@aws-sdk/client-s3";
import { backend, fleet, MAIN, moto, passphrase, S3_SETTINGS } from "../support/fleet.ts";
import { folderWith, jsonLines, ok, run, snapshot, writeFiles } from "../support/run.ts";

// A fleet changes its keys with `key add`, `key use`, `migrate`, `scrub` and `key remove` alone.

const s3 = new S3({ ...moto.config, requestChecksumCalculation: "WHEN_REQUIRED" });
const CHEAP = "--set iterations=200000 --set hash_function=sha256";

const caches = folderWith();

function files(Bucket) {
  const at = (key) => `bucket = "${Bucket}"\nkey = "${key}.tfstate"`;
  const reads = (name, key) =>
    `data "terraform_remote_state" "${name}" {\nbackend = "s3"\nconfig = {\n${S3_SETTINGS}\n${at(key)}\n}\n}
    output "${name}" { value = data.terraform_remote_state.${name}.outputs.id }\n`;
  const unit =
    'include "root" { path = find_in_parent_folders("root.hcl") }\nterraform { source = "../../modules/unit" }\n';
  return {
    "fleet/net/main.tf": backend(at("net")) + MAIN,
    "fleet/busy/main.tf": `${backend(at("busy"))}${reads("net", "net")}resource "terraform_data" "n" { input = timestamp() }`,
    "fleet/app/main.tf": backend() + MAIN + reads("vpc", "live/vpc"),
    "fleet/app/dev.tfbackend": at("app/dev"),
    "fleet/app/prod.tfbackend": at("app/prod"),
    "tofucrypt.hcl": `deployment "app" {
      for_each = toset(["dev", "prod"])\ndir = "fleet/app"\nbackend_config = ["\${each.key}.tfbackend"]\n}`,
    "fleet/modules/unit/main.tf": `variable "vpc" { default = "" }\noutput "vpc" { value = var.vpc }\n${MAIN}`,
    "fleet/live/root.hcl": `remote_state {\nbackend = "s3"\ngenerate = { path = "backend.tf", if_exists = "overwrite" }
      config = {\n${S3_SETTINGS}\n${at("live/${path_relative_to_include()}")}\n}\n}\n`,
    "fleet/live/vpc/terragrunt.hcl": unit,
    "fleet/live/db/terragrunt.hcl": `${unit}dependency "vpc" { config_path = "../vpc" }\ninputs = { vpc = dependency.vpc.outputs.id }`,
    // Another team, whose own key has the name of the fleet's.
    "other/main.tf": backend(at("other")) + reads("net", "net"),
    "other/team.auto.tfvars": `state_passphrase = "${passphrase("own", "other")}"`,
  };
}

/** Each deployment's commands, as its pipeline runs them. */
const everywhere = (program, job) => `
  plain() { export TF_DATA_DIR=.terraform/$1-$2; cd $3; [ -d $TF_DATA_DIR ] || $1 init $4 >/dev/null; $1 ${job}; }
  (cd fleet/live; TG_TF_PATH=${program} TG_DOWNLOAD_DIR=${caches}/${program} terragrunt run --all -- ${job}) & units=$!
  (plain ${program} - fleet/net)
  (plain ${program} - other)
  wait $units
  (plain ${program} dev fleet/app -backend-config=dev.tfbackend) & dev=$!
  (plain ${program} prod fleet/app -backend-config=prod.tfbackend)
  wait $dev`;

test("from Terraform's plaintext to a passphrase, to KMS, to a key group and back, with no pause", async () => {
  const { cwd, env, Bucket, shell, ours } = await fleet(files);
  await s3.putBucketVersioning({ Bucket, VersioningConfiguration: { Status: "Enabled" } });
  const { KeyMetadata } = await moto.kms("CreateKey");
  Object.assign(env, {
    TF_VAR_state_passphrase: passphrase("first", "fleet"),
    TF_VAR_net_main_passphrase: passphrase("first", "fleet"),
  });
  await ok(shell(everywhere("terraform", "apply -auto-approve")));
  await ok(ours(`key add main other --key-provider pbkdf2 ${CHEAP}`));
  for (const line of ["key use main", "migrate --yes", "scrub --yes", "key remove plaintext"])
    await ok(ours(`${line} other`));
  const written = snapshot(join(cwd, "other"))["encryption.tofu"].toString();

  // The pipeline of fleet/busy applies without end, by turns from the commit before a step and the one after it.
  const commits = [];
  const checkout = folderWith();
  const commit = () => {
    const all = Object.entries(snapshot(cwd)).filter(([name]) => /^(fleet\/busy\/[^./][^/]*|keys\.hcl)$/.test(name));
    commits.push(Object.fromEntries(all));
  };
  let [applies, isOver, turn] = [0, false, Promise.resolve()];
  const apply = (commitFiles) => {
    turn = turn.then(async () => {
      await ok(run("rm", ["-f", "fleet/busy/encryption.tofu"], { cwd: checkout }));
      writeFiles(checkout, commitFiles());
      const init = applies++ === 0 ? "tofu init;" : "";
      await ok(
        run("bash", ["-ec", `cd fleet/busy; ${init} tofu apply -auto-approve -lock-timeout=2m`], {
          cwd: checkout,
          env,
        }),
      );
    });
    return turn;
  };
  commit();
  await apply(() => commits[0]);
  let live = commits.slice(-1);
  const loop = (async () => {
    while (!isOver)
      await apply(() => live[applies % live.length]).then(() => new Promise((done) => setTimeout(done, 1000)));
  })();
  loop.catch(() => {});

  const next = async () => jsonLines(await ok(ours("key list fleet --json"))).at(-1).next;
  async function step(line) {
    const result = await ok(ours(`${line} fleet`));
    commit();
    live = commits.slice(-2);
    await Promise.all([
      apply(() => commits.at(-1)),
      apply(() => commits.at(-2)),
      ok(shell(everywhere("tofu", "plan -detailed-exitcode"))),
    ]);
    live = commits.slice(-1);
    await turn;
    return result;
  }
  async function change(name, how, old) {
    const added = await step(`key add ${name} ${how}`);
    await step(`key use ${name}`);
    assert.match((await ours(`key remove ${old} fleet`)).err, /\[key-in-use\]/);
    for (const line of ["migrate", "scrub"]) await ok(ours(`${line} fleet --yes --lock-timeout 2m`));
    await step(`key remove ${old}`);
    return added;
  }
  try {
    const { err } = await change("main", `--key-provider pbkdf2 ${CHEAP}`, "plaintext");
    assert.match(err, /set TF_VAR_net_main_passphrase wherever tofu runs in other\./);
    assert.equal(await next(), null);
    await change("kms", `--key-provider aws_kms --set kms_key_id=${KeyMetadata.KeyId}`, "main");
    delete env.TF_VAR_state_passphrase;
    delete env.TF_VAR_net_main_passphrase;
    writeFiles(cwd, {
      "keys.hcl": `key_provider "aws_kms" "kms" {\nkms_key_id = "${KeyMetadata.KeyId}"\nkey_spec = "AES_256"\n}`,
    });
    await change("group", "--key-provider group", "kms");
    await ok(ours("audit --history"));
    await step("key add plaintext");
    await step("key use plaintext");
    assert.equal(await next(), "migrate --to-plaintext");
    await ok(ours("migrate fleet --to-plaintext --yes --lock-timeout 2m"));
  } finally {
    isOver = true;
  }
  await loop;
  // The archive copies still need the group, and nobody needs them.
  await ok(ours("key remove group fleet --accept key-in-use"));
  assert.ok(!existsSync(join(cwd, "fleet/net/encryption.tofu")));
  assert.ok(
    readFileSync(join(cwd, "other/encryption.tofu"), "utf8").includes(written.slice(0, written.indexOf("  state {"))),
  );
  await ok(
    shell(everywhere("terraform", "plan -detailed-exitcode").replace(/plain terraform - other/, "plain tofu - other")),
  );
});
