import assert from "node:assert/strict";
import { test } from "node:test";
import { S3 } from "@aws-sdk/client-s3";
import { tool } from "../../scripts/tools.mjs";
import { pathWith, scriptOf } from "../support/guide.ts";
import { startMoto } from "../support/moto.ts";
import { folderWith, ok, run, writeFiles } from "../support/run.ts";
import { bothTargets, PASSPHRASE, passphraseMethod, STATE_SECRET, state, terraform } from "../support/samples.ts";
import { tofu } from "../support/tofu.ts";

const PAGE = "docs/leaving-terraform.md#A whole repository";
const PATH = pathWith({ tofu: tool("tofu-1.11.5"), terraform: tool("terraform"), terragrunt: tool("terragrunt") });

/** The repository that the guide starts from. */
function company() {
  const root = `remote_state {
    backend = "s3"
    generate = { path = "backend.tf", if_exists = "overwrite_terragrunt" }
    config = { bucket = "acme", key = "live/\${path_relative_to_include()}.tfstate", region = "us-east-1", use_lockfile = true }
  }`;
  const unit = (name) =>
    `include "root" { path = find_in_parent_folders("root.hcl") }\nterraform { source = "../../modules/${name}" }\n`;
  const settings = (name) => `\nbucket = "acme"\nkey = "${name}.tfstate"\nregion = "us-east-1"\n`;
  const reader = (name) => ({
    [`${name}/backend.tf`]: `terraform {\nbackend "s3" {${settings(name)}use_lockfile = true\n}\n}\n`,
    [`${name}/network.tf`]: `data "terraform_remote_state" "net" {\nbackend = "s3"\nconfig = {${settings("live/net")}}\n}
      output "network_id" { value = data.terraform_remote_state.net.outputs.id }`,
  });
  return folderWith({
    "modules/net/main.tf": 'output "id" { value = "vpc-123" }',
    "modules/db/main.tf": `variable "net" {}\noutput "password" {\nvalue = "${STATE_SECRET}"\nsensitive = true\n}\n`,
    "live/root.hcl": root,
    "live/net/terragrunt.hcl": unit("net"),
    "live/db/terragrunt.hcl": `${unit("db")}dependency "net" { config_path = "../net" }
      inputs = { net = dependency.net.outputs.id }`,
    ...reader("envs/prod"),
    ...reader("legacy"),
  });
}

test("the guide to moving from Terraform", async (t) => {
  const moto = await startMoto();
  t.after(() => moto.close());
  const s3 = new S3({ ...moto.config, requestChecksumCalculation: "WHEN_REQUIRED" });
  await s3.createBucket({ Bucket: "acme" });
  await s3.putBucketVersioning({ Bucket: "acme", VersioningConfiguration: { Status: "Enabled" } });
  const { KeyMetadata } = await moto.kms("CreateKey");
  await moto.kms("CreateAlias", { AliasName: "alias/states", TargetKeyId: KeyMetadata.KeyId });
  const options = {
    cwd: company(),
    env: { ...moto.env, PATH, TF_INPUT: "0", TG_NON_INTERACTIVE: "true", TG_TF_PATH: "terraform" },
  };
  const shell = (script) => ok(run("bash", ["-ec", script], options));
  await shell(`(cd live; terragrunt run --all -- apply -auto-approve)
    for root in envs/prod legacy; do terraform -chdir=$root init; terraform -chdir=$root apply -auto-approve; done`);
  const { Body } = await s3.getObject({ Bucket: "acme", Key: "live/db.tfstate" });
  writeFiles(options.cwd, { "old.tfstate": await Body.transformToString() });
  await shell(`git init -qb main; git add old.tfstate
    git -c user.name=test -c user.email=test@example.com commit -qm start; rm old.tfstate`);
  const { out } = await shell(scriptOf(PAGE));
  assert.equal(out.match(/No changes\./g).length, 4);
});

test("the stop that the page on findings shows, and its fix", async () => {
  const cwd = folderWith({
    "main.tf": `variable "p" {}\n${terraform(passphraseMethod("main", "var.p") + bothTargets(["main"]))}`,
    "dev.tfvars": `p = "${PASSPHRASE}-dev"`,
    "prod.tfvars": `p = "${PASSPHRASE}-prod"`,
    "terraform.tfstate.d/dev/terraform.tfstate": state(),
    "terraform.tfstate.d/prod/terraform.tfstate": state(),
  });
  const fix = `for name in dev prod; do
    tofucrypt migrate --from-plaintext --yes --workspace "$name" --var-file "$name.tfvars"
  done`;
  await ok(run("bash", ["-c", scriptOf("docs/findings.md") + fix], { cwd, env: { PATH } }));
  for (const name of ["dev", "prod"])
    await ok(tofu(["state", "list", `-var-file=${name}.tfvars`], { cwd, env: { TF_WORKSPACE: name } }));
});
