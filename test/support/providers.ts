import { mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { tool } from "../../scripts/tools.mjs";
import { folderWith, ok, run, writeFiles } from "./run.ts";
import { keyed } from "./samples.ts";

// A project on the real random, local, tls and aws providers, whose second plan has every kind of change.

export const TOKEN = 'canary "token" <4be1>';
export const SHORT_SECRET = "c4n4ry";

export const requiring = (...names) => `terraform {
  required_providers {
    ${names.map((name) => `${name} = { source = "hashicorp/${name}" }`).join("\n")}
  }
}\n`;

export const AWS = `provider "aws" {
  skip_credentials_validation = true
  skip_requesting_account_id  = true
  skip_metadata_api_check     = true
}\n`;

export const securityGroup = (cidr) => `resource "aws_security_group" "web" {
  name = "web"
  ingress {
    from_port   = 22
    to_port     = 22
    protocol    = "tcp"
    cidr_blocks = ["${cidr}"]
  }
  ingress {
    from_port   = 443
    to_port     = 443
    protocol    = "tcp"
    cidr_blocks = ["10.1.0.0/16"]
  }
}\n`;

const MODULE = `${requiring("random")}variable "n" {}
resource "random_password" "db" {
  count  = 11
  length = 20 + (count.index == 10 ? var.n : 0)
}
module "inner" { source = "./inner" }`;

function project(n) {
  const [first, second] = [(text) => (n === 1 ? text : ""), (text) => (n === 2 ? text : "")];
  return `${requiring("random", "local", "tls", "aws")}
variable "token" { sensitive = true }
variable "ratio" { default = 0.1 }
variable "zones" {
  type    = set(string)
  default = ["b", "a"]
}
module "app" {
  source   = "./app"
  for_each = toset(["a.b", "é\\"]"])
  n        = ${n}
}
resource "random_password" "admin" { length = 24 }
resource "tls_private_key" "ca" { algorithm = "${n === 1 ? "ED25519" : "ECDSA"}" }
resource "tls_private_key" "kept" { algorithm = "ED25519" }
resource "local_sensitive_file" "secret" {
  filename = "secret.txt"
  content  = "canary-file-content-${n}"
}
resource "local_file" "drifting" {
  filename = "drifting.txt"
  content  = "line 1\\nline ${n}\\nline 3\\n"
}
data "local_sensitive_file" "read" { filename = "read.txt" }
data "tls_public_key" "later" { private_key_pem = tls_private_key.ca.private_key_pem }
resource "terraform_data" "copy" {
  input = { token = var.token, short = sensitive("${SHORT_SECRET}"), map = sensitive({ "canary-key" = 1 }), n = ${n} }
}
resource "terraform_data" "downstream" {
  input = {
    url  = "https://user:\${terraform_data.copy.output.token}@example.com"
    json = jsonencode([terraform_data.copy.output.token])
    map  = terraform_data.copy.output.map
  }
}
resource "terraform_data" "numbers" {
  input = { tenth = var.ratio * ${n}, text = "0.1", huge = 123456789012345678901234567890, __proto__ = [], "2" = {} }
}
resource "terraform_data" "swapped" {
  triggers_replace = ${n}
  lifecycle { create_before_destroy = true }
}
resource "terraform_data" "deposed" {}
resource "terraform_data" "tainted" {}
resource "terraform_data" "${n === 1 ? "old" : "new"}" {}
${first('resource "random_password" "deleted" { length = 30 }')}
${securityGroup(n === 1 ? "10.0.0.0/8" : "0.0.0.0/0")}
resource "aws_iam_user" "ci" {
  name = "ci"
  tags = { stage = "${n}" }
}
resource "aws_iam_access_key" "ci" { user = aws_iam_user.ci.name }
resource "aws_ssm_parameter" "password" {
  name  = "password"
  type  = "SecureString"
  value = "canary-parameter-${n}"
}
${second(`moved {
  from = terraform_data.old
  to   = terraform_data.new
}
import {
  to = random_password.imported
  id = "canary-imported-password"
}
resource "random_password" "imported" { length = 24 }
resource "aws_cloudwatch_metric_alarm" "errors" {
  alarm_name          = "errors"
  comparison_operator = "GreaterThanThreshold"
  evaluation_periods  = 1
  metric_name         = "Errors"
  namespace           = "App"
  period              = 60
  statistic           = "Average"
  threshold           = 0.1
}
check "ratio" {
  assert {
    condition     = var.ratio > 1
    error_message = "The ratio is \${var.ratio}."
  }
}`)}
output "admin" {
  value     = random_password.admin.result
  sensitive = true
}
output "public" { value = tls_private_key.ca.public_key_pem }
output "mixed" { value = { n = ${n}, zones = var.zones, none = null, list = tolist([1.5]), text = "a\\nb" } }
${first('output "gone" { value = true }')}
`;
}

/** The providers under the default registry of either program, since OpenTofu 1.9 renames the other one in a state. */
export function mirror() {
  const [from, to] = [join(tool("providers"), "registry.terraform.io"), folderWith()];
  for (const path of readdirSync(from, { recursive: true }).filter((name) => name.split("/").length === 4)) {
    for (const host of ["registry.terraform.io", "registry.opentofu.org"]) {
      mkdirSync(dirname(join(to, host, path)), { recursive: true });
      symlinkSync(join(from, path), join(to, host, path));
    }
  }
  return to;
}

/** Runs one of the real programs in a folder that holds `files`, against moto. */
export async function withProviders(program, moto, files) {
  const cwd = folderWith({ "key.tf": program === "terraform" ? "" : keyed(1), ...files });
  const env = { ...moto.env, TF_VAR_token: TOKEN, TF_CLI_ARGS: "-no-color", TF_INPUT: "0" };
  const theirs = async (...args) => (await ok(run(tool(program), args, { cwd, env }))).out;
  await theirs("init", `-plugin-dir=${mirror()}`);
  return { cwd, env, theirs };
}

/** Applies the project, changes it, and saves the plan as `tfplan`. */
export async function planEverything(program, moto, editState) {
  const made = await withProviders(program, moto, {
    "main.tf": project(1),
    "aws.tf": AWS,
    "app/main.tf": MODULE,
    "app/inner/main.tf": 'resource "terraform_data" "leaf" {}',
    "read.txt": "canary-read-content",
  });
  await made.theirs("apply", "-auto-approve");
  await editState(made.cwd, ({ resources }) => {
    const instancesOf = (wanted) => resources.find(({ name }) => name === wanted).instances;
    instancesOf("deposed").push({ ...instancesOf("deposed")[0], deposed: "00000001" });
    instancesOf("tainted")[0].status = "tainted";
  });
  writeFiles(made.cwd, { "main.tf": project(2), "drifting.txt": "changed outside" });
  await made.theirs("plan", "-out=tfplan");
  return made;
}
