import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { tool } from "../../scripts/tools.mjs";
import { pathWith } from "../support/guide.ts";
import { CHECKOUT, folderWith, ok, run, snapshot } from "../support/run.ts";
import { bothTargets, PASSPHRASE, passphraseMethod, terraform } from "../support/samples.ts";

// What the key commands write, in the hands of the real programs.

const PATH = pathWith({
  tofu: tool("tofu-1.11.5"),
  "tofu-1.9": tool("tofu-1.9.1"),
  terraform: tool("terraform"),
  terragrunt: tool("terragrunt"),
});
const ADD = "tofucrypt key add next --key-provider pbkdf2 --set iterations=200000 --set hash_function=sha256";
const MAIN = 'variable "vpc" {\n  default = ""\n}\noutput "id" {\n  value = "id${var.vpc}"\n}\n';

function checkout(files) {
  const cwd = folderWith({ ...CHECKOUT, ...files });
  const env = {
    ...{ PATH, TF_INPUT: "0", TG_NON_INTERACTIVE: "true", TG_TF_PATH: "tofu", STATES: folderWith() },
    ...{ OLD: `${PASSPHRASE}-old`, TF_VAR_next_passphrase: `${PASSPHRASE}-next` },
  };
  const shell = (script, more) => run("bash", ["-ec", script], { cwd, env: { ...env, ...more } });
  return { cwd, shell, text: (name) => readFileSync(join(cwd, name), "utf8") };
}

const INCLUDE = 'include "root" {\n  path = find_in_parent_folders("root.hcl")\n}\n';
const units = (inRemoteState = "", more = "") => ({
  "live/root.hcl": `remote_state {
  backend  = "local"
  generate = { path = "backend.tf", if_exists = "overwrite_terragrunt" }
  config   = { path = "\${get_env("STATES")}/\${path_relative_to_include()}.tfstate" }
${inRemoteState}}
${more}`,
  "live/vpc/terragrunt.hcl": INCLUDE,
  "live/vpc/main.tf": MAIN,
  "live/app/terragrunt.hcl": `${INCLUDE}dependency "vpc" {\n  config_path = "../vpc"\n}\ninputs = { vpc = dependency.vpc.outputs.id }\n`,
  "live/app/main.tf": MAIN,
});
const APPLY = "(cd live; terragrunt run --all -- apply -auto-approve)";
/** With the caches of the last run, and then from a fresh checkout. */
const PLAN = `(cd live/app; terragrunt run -- plan -detailed-exitcode
  TG_DOWNLOAD_DIR=$(mktemp -d -p $STATES) terragrunt run -- plan -detailed-exitcode)`;
const block = terraform(passphraseMethod("default", '"${get_env("OLD")}"') + bothTargets(["default"]));

describe("Terragrunt", { concurrency: 2 }, () => {
  test("remote_state.encryption is converted under its old name, and the way back ends in Terraform", async () => {
    const { shell, text } = checkout(
      units(`
  encryption = {
    key_provider  = "pbkdf2"
    passphrase    = "\${get_env("OLD")}-\${path_relative_to_include()}" # one for each unit
    iterations    = 200000
    hash_function = "sha256"
  }
`),
    );
    await ok(shell(`${APPLY}; ${ADD}; ${PLAN}; terragrunt hcl fmt --check --diff`));
    assert.match(
      text("live/encryption.hcl"),
      /"pbkdf2" "default" \{\s+hash_function = "sha256"\s+iterations += 200000\s+passphrase += var/,
    );
    await ok(shell("tofucrypt key use next; tofucrypt migrate --yes; tofucrypt key remove default"));
    assert.doesNotMatch(text("live/root.hcl") + text("live/encryption.hcl"), /OLD|default/);
    await ok(
      shell(`${PLAN}; tofucrypt key use plaintext; tofucrypt migrate --to-plaintext --yes; tofucrypt key remove next`, {
        OLD: "",
      }),
    );
    await ok(shell(`unset TF_VAR_next_passphrase; ${PLAN}; TG_TF_PATH=terraform; ${PLAN}`));
    await ok(shell(`${ADD}; tofucrypt key use next --dry-run || [ $? = 2 ]`));
    assert.equal(text("live/root.hcl").match(/^generate/gm).length, 1);
  });

  test("a block in a heredoc is edited where it is", async () => {
    const generate = `generate "keys" {\npath = "keys.tofu"\nif_exists = "overwrite"\ncontents = <<-EOF\n${block}EOF\n}\n`;
    const { shell, text } = checkout(units("disable_dependency_optimization = true\n", generate));
    await ok(
      shell(`${APPLY}; ${ADD}; tofucrypt key use next; tofucrypt migrate --yes; tofucrypt key remove default; ${PLAN}`),
    );
    assert.match(text("live/root.hcl"), /<<-EOF\nterraform \{.*"next".*variable "next_passphrase".*\nEOF\n/s);
    assert.doesNotMatch(text("live/root.hcl"), /OLD/);
  });

  test("one unit of several gets a file of its own, and a shared block is changed for all or none", async () => {
    const { cwd, shell } = checkout(units());
    const { out } = await ok(shell(`${APPLY} > /dev/null; ${ADD} live/vpc`));
    assert.equal(out, "edited   live/root.hcl\ncreated  live/vpc/encryption.tofu\n");
    await ok(shell(`tofucrypt key use next live/vpc; tofucrypt migrate --yes live/vpc; ${PLAN}`));
    assert.ok(!("live/app/encryption.tofu" in snapshot(cwd)));

    const shared = checkout(units());
    const { status, err } = await shared.shell(`${ADD}; tofucrypt key use next live/vpc`);
    assert.deepEqual([status, /live\/app: it uses live\/encryption.hcl too/.test(err)], [1, true], err);
  });

  test("an edit that Terragrunt does not take up is undone, and a block in a remote source is not covered", async () => {
    const own = 'generate "encryption.tofu" {\npath = "other.tf"\nif_exists = "overwrite"\ncontents = ""\n}\n';
    const { cwd, shell } = checkout({ ...units(), "live/app/terragrunt.hcl": INCLUDE + own });
    const before = snapshot(cwd);
    const { status, err } = await shell(ADD);
    assert.deepEqual([status, /live\/app, once edited \(no file was changed\)/.test(err)], [1, true], err);
    assert.deepEqual(snapshot(cwd), before);

    const source = folderWith({ "m/main.tf": `variable "p" {}\n${block.replace(/"\$.*"/, "var.p")}` });
    await ok(
      run("bash", ["-ec", "git init -q; git add .; git -c user.name=t -c user.email=t@example.com commit -qm m"], {
        cwd: source,
      }),
    );
    const remote = checkout({ "unit/terragrunt.hcl": `terraform { source = "git::file://${source}//m" }` });
    const result = await remote.shell(ADD, { TF_VAR_p: PASSPHRASE });
    assert.match(result.err + result.out, /comes from a remote source.*\[not-covered\].*key_provider "pbkdf2" "next"/s);
  });
});

test("two teams whose keys have one name: the reader keeps its own, and files stay formatted", async () => {
  const reader =
    'data "terraform_remote_state" "net" {\n  for_each = toset(["a"])\n  backend  = "local"\n  config   = { path = "../net/terraform.tfstate" }\n}\n';
  const { shell } = checkout({
    ...{ "net/main.tf": MAIN, "net/own.auto.tfvars": `state_passphrase = "${PASSPHRASE}-net"\n` },
    ...{ "app/main.tf": reader, "app/own.auto.tfvars": `state_passphrase = "${PASSPHRASE}-app"\n` },
  });
  const { err } = await ok(
    shell(`for root in net app; do terraform -chdir=$root apply -auto-approve; tofucrypt -C $root init; done
      tofucrypt key add main net; tofu fmt -check -diff -recursive`),
  );
  assert.match(err, /set TF_VAR_net_main_passphrase wherever tofu runs in app/);
  const script = `tofucrypt migrate --from-plaintext --yes; tofucrypt key remove plaintext; tofu fmt -check -diff -recursive
    tofucrypt audit --strict; tofu -chdir=app plan -detailed-exitcode
    ! tofucrypt decrypt app/terraform.tfstate --passphrase-env TF_VAR_net_main_passphrase`;
  await ok(shell(script, { TF_VAR_net_main_passphrase: `${PASSPHRASE}-net` }));
});

test("with --compat, OpenTofu 1.9 runs after each step, and Terraform reads the outputs with no key", async () => {
  const reads = (path) => `data "terraform_remote_state" "net" {\nbackend = "local"\nconfig = { path = "${path}" }\n}
    output "net" { value = data.terraform_remote_state.net.outputs.id }`;
  const { shell } = checkout({ "net/main.tf": MAIN, "app/main.tf": reads("../net/terraform.tfstate") });
  const plan = "for root in net app; do tofu-1.9 -chdir=$root plan -detailed-exitcode; done";
  const steps = [
    `${ADD} --compat`,
    "tofucrypt key use next",
    "tofucrypt migrate --yes",
    "tofucrypt key remove plaintext",
  ];
  await ok(
    shell(
      `for root in net app; do tofu-1.9 -chdir=$root apply -auto-approve; done; ${steps.map((step) => `${step}; ${plan}`).join("\n")}`,
    ),
  );
  const legacy = folderWith({ "main.tf": reads("net.tfstate") });
  const { out } = await ok(
    shell(
      `tofucrypt -C net output --format state > ${legacy}/net.tfstate; terraform -chdir=${legacy} apply -auto-approve -no-color`,
    ),
  );
  assert.match(out, /^net = "id"$/m);
});
