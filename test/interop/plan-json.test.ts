import assert from "node:assert/strict";
import { cpSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { after, test } from "node:test";
import { tool } from "../../scripts/tools.mjs";
import { startMoto } from "../support/moto.ts";
import { assertMasked, assertSameJson, comparable, differences, secretsIn } from "../support/plan-json.ts";
import { AWS, mirror, requiring, withProviders } from "../support/providers.ts";
import { folderWith, ok, ROOT, run, tofucrypt, writeFiles } from "../support/run.ts";
import { keyed } from "../support/samples.ts";

const moto = await startMoto();
after(moto.close);

const KEY = `variable "passphrase" { default = "canary-passphrase-of-the-plan" }
terraform {
  encryption {
    key_provider "pbkdf2" "main" { passphrase = var.passphrase }
    method "aes_gcm" "main" { keys = key_provider.pbkdf2.main }
    plan { method = method.aes_gcm.main }
  }
}`;

/** What only OpenTofu 1.11 has. */
const LATEST = `variable "modules" { default = "./" }
variable "once" {
  ephemeral = true
  default   = "canary-ephemeral"
}
variable "old" {
  default    = 1
  deprecated = "Use another"
}
locals { source = format("%s%s", var.modules, "tags") }
module "early" {
  source = local.source
  lifecycle { enabled = false }
}
provider "aws" {
  alias    = "each"
  for_each = toset(["eu-west-1"])
  region   = each.key
  skip_credentials_validation = true
  skip_requesting_account_id  = true
}
resource "aws_sns_topic" "each" {
  for_each = { "eu-west-1" = 1 }
  provider = aws.each[each.key]
  name     = provider::aws::arn_parse("arn:aws:sns:\${each.key}:123456789012:topic").resource
}
ephemeral "random_password" "once" { length = 12 }
resource "aws_ssm_parameter" "once" {
  name             = "once"
  type             = "SecureString"
  value_wo         = ephemeral.random_password.once.result
  value_wo_version = 1
}
output "old" {
  value      = 1
  deprecated = "Use another"
}`;

async function planned(program, files) {
  const cwd = folderWith(files);
  cpSync(join(ROOT, "test-vectors/plans/language"), cwd, { recursive: true });
  const env = { ...moto.env, TF_VAR_token: "canary-token-value", TF_CLI_ARGS: "-no-color", TF_INPUT: "0" };
  const theirs = async (...args) => (await ok(run(tool(program), args, { cwd, env }))).out;
  await theirs("init", `-plugin-dir=${mirror()}`);
  await theirs("plan", "-out=tfplan");
  const ours = async (...flags) => (await ok(tofucrypt(["show", "tfplan", ...flags], { cwd }))).out;
  return { cwd, ours, real: await theirs("show", "-json", "tfplan") };
}

const POLICY = `package main
deny contains "provisioner" if input.configuration.root_module.resources[_].provisioners[_].type == "local-exec"
deny contains "written-out key" if input.configuration.provider_config[_].expressions.secret_key.constant_value
deny contains "sampling" if input.resource_changes[_].change.after.fixed_rate < 0.05`;

/** Each gives its findings on plan.json. */
const SCANNERS = {
  trivy: [
    "config --cache-dir cache --skip-check-update --skip-version-check --disable-telemetry -q -f json plan.json",
    ({ Results }) =>
      Results.flatMap(({ Misconfigurations = [] }) =>
        Misconfigurations.map(({ ID, CauseMetadata }) => `${ID} ${CauseMetadata.Resource}`),
      ),
    /AWS-0107 aws_security_group_rule\.ssh/,
  ],
  checkov: [
    "--skip-download --framework terraform_plan --compact -o json -f plan.json",
    ({ results }) => results.failed_checks.map(({ check_id, resource }) => `${check_id} ${resource}`),
    /CKV_AWS_24 aws_security_group\.open/,
  ],
  conftest: [
    "test --output json plan.json",
    (results) => results.flatMap(({ failures = [] }) => failures.map(({ msg }) => msg)),
    /^provisioner,sampling,written-out key$/,
  ],
};

async function assertSameFindings(name, ...texts) {
  const [words, findingsIn, expected] = SCANNERS[name];
  const [mine, theirs] = await Promise.all(
    texts.map(async (text) => {
      const cwd = folderWith({ "plan.json": text, "policy/plan.rego": POLICY });
      const env = { PATH: `${dirname(tool(name))}:${process.env.PATH}`, CKV_SKIP_PACKAGE_UPDATE_CHECK: "true" };
      return findingsIn(JSON.parse((await run(tool(name), words.split(" "), { cwd, env })).out)).sort();
    }),
  );
  assert.deepEqual(mine, theirs);
  assert.match(mine.join(), expected);
}

// trivy 0.70 finds nothing in the plan with every feature, even in tofu's own JSON, so it gets a smaller one.
test("trivy finds the same in both, also where a block is inside a block", async () => {
  const { cwd, theirs } = await withProviders("tofu-1.11.5", moto, {
    "main.tf": `${requiring("aws")}${AWS}resource "aws_security_group" "web" { name = "web" }
resource "aws_security_group_rule" "ssh" {
  type              = "ingress"
  from_port         = 22
  to_port           = 22
  protocol          = "tcp"
  cidr_blocks       = ["0.0.0.0/0"]
  security_group_id = aws_security_group.web.id
}
resource "aws_lb_listener" "http" {
  load_balancer_arn = "arn:aws:elasticloadbalancing:us-east-1:123456789012:loadbalancer/app/lb/1"
  port              = 80
  protocol          = "HTTP"
  default_action {
    type = "fixed-response"
    fixed_response { content_type = "text/plain" }
  }
}`,
  });
  await theirs("plan", "-out=tfplan");
  const { out } = await ok(tofucrypt(["show", "tfplan", "-json"], { cwd }));
  await assertSameFindings("trivy", out, await theirs("show", "-json", "tfplan"));
});

test("each feature of the language has the JSON that OpenTofu 1.11 gives it", async (t) => {
  const { ours, real } = await planned("tofu-1.11.5", { "key.tf": KEY, "latest.tf": LATEST });
  const json = await ours("-json", "--show-sensitive");
  assert.deepEqual(
    differences(comparable(json), comparable(real)).map((line) => line.split(" for ")[0]),
    [
      '/variables/passphrase/value: "(sensitive value)"',
      '/configuration/root_module/variables/passphrase/default: "(sensitive value)"',
    ],
  );

  for (const name of ["checkov", "conftest"])
    await t.test(`${name} finds the same in both`, () => assertSameFindings(name, json, real));

  await t.test("the masked forms hold no secret, and a reviewer sees the policy", async () => {
    const comment = await ours("--values", "--format", "markdown");
    assertMasked(comment + (await ours("-json", "--accept", "masked-json")), [...secretsIn(real), "canary"]);
    assert.match(comment, /statement\[0\]\.actions = \["iam:\*"\]/);
  });
});

for (const program of ["tofu-1.9.1", "terraform", "terraform-1.5.7"]) {
  test(`and the JSON that ${program} gives it`, async () => {
    const { ours, real } = await planned(program, {});
    assertSameJson(await ours("-json", "--show-sensitive"), real);
  });
}

test("nothing that tofu masks is shown of a state from Terraform 1.5, however little of it was refreshed", async () => {
  const main = (name) => `${requiring("random", "tls", "local", "aws")}${AWS}
resource "random_password" "db" { length = 20 }
resource "random_password" "kept" {
  length  = 6
  special = false
  keepers = { tag = sensitive("canary-tag") }
}
resource "random_bytes" "${name}" { length = 16 }
resource "tls_private_key" "ca" { algorithm = "ED25519" }
resource "aws_iam_user" "ci" { name = "old" }
resource "aws_iam_access_key" "ci" { user = aws_iam_user.ci.name }
data "local_sensitive_file" "read" { filename = "read.txt" }`;
  const files = { "key.tf": "", "main.tf": main("jwt"), "read.txt": "canary-read" };
  const old = await withProviders("terraform-1.5.7", moto, files);
  await old.theirs("apply", "-auto-approve");
  const state = readFileSync(join(old.cwd, "terraform.tfstate"));
  const { cwd, theirs } = await withProviders("tofu-1.11.5", moto, { ...files, "terraform.tfstate": state });
  writeFiles(cwd, { "key.tf": keyed(1), "main.tf": main("moved") });
  await ok(tofucrypt(["migrate", "--from-plaintext", "--yes"], { cwd }));
  await theirs("state", "mv", "random_bytes.jwt", "random_bytes.moved");
  await theirs("apply", "-auto-approve", "-refresh-only", "-target=random_password.db");
  await theirs(
    "plan",
    "-refresh=false",
    "-replace=random_password.kept",
    "-replace=random_bytes.moved",
    "-out=replacing",
  );
  await theirs("plan", "-refresh=false", "-destroy", "-target=tls_private_key.ca", "-out=destroying");
  const secrets = secretsIn(await theirs("show", "-json"));
  assert.ok(secrets.length >= 12);

  // The same files under a registry for which there are no built-in schemas.
  const { out: plain } = await ok(tofucrypt(["decrypt", "."], { cwd }));
  writeFiles(cwd, { foreign: plain.replaceAll("/hashicorp/", "/elsewhere/") });
  const commands = ["show .", "show foreign", "show replacing", "show destroying"].flatMap((show) => [
    `${show} --values --format markdown`,
    `${show} --values --json`,
    `${show} -json --accept masked-json --accept uncertain-json`,
  ]);
  for (const command of [
    ...commands,
    "diff . --values",
    "diff /dev/null . --values",
    "show replacing destroying --values",
  ]) {
    const { out, err } = await ok(tofucrypt(command.split(" "), { cwd }));
    assertMasked(out + err, secrets);
  }
  assert.match((await ok(tofucrypt(["show", ".", "--values"], { cwd }))).out, /algorithm = "ED25519"/);
});
