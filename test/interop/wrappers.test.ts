import assert from "node:assert/strict";
import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { tool } from "../../scripts/tools.mjs";
import { parseExpression } from "../../src/hcl/index.ts";
import { runIn } from "../support/engine.ts";
import { backend, encryption, fleet, MAIN, moto, PATH, passphrase, S3_SETTINGS } from "../support/fleet.ts";
import { folderWith, ok, run, writeFiles } from "../support/run.ts";

// In each layout Terraform makes the states through the wrapper. One command migrates them from a fresh checkout, and
// another re-keys them. Then the wrapper's own plan, with real tofu, shows no change.

const COMMIT = "git init -q; git add .; git -c user.name=Test -c user.email=test@example.com commit -qm Start";
const INCLUDE = 'include "root" { path = find_in_parent_folders("root.hcl") }\n';
const GENERATE = 'generate = { path = "backend.tf", if_exists = "overwrite" }';
const root = (bucket, more = "", key = "${path_relative_to_include()}") =>
  `remote_state {\nbackend = "s3"\n${more}\nconfig = {\nbucket = "${bucket}"\nkey = "${key}"\n${S3_SETTINGS}\n}\n}\n`;
const keyedRoot = (value) => `${GENERATE}
  encryption = { key_provider = "pbkdf2", passphrase = ${value}, iterations = 200000, hash_function = "sha256" }`;
const extra = (name, body) => `extra_arguments "${name}" {\ncommands = ["init", "plan", "apply"]\n${body}\n}\n`;
const all = (command) => `cd live; terragrunt run --all -- ${command}`;
const UNITS = { apply: all("apply -auto-approve"), plan: all("plan -detailed-exitcode") };
const forEach = (script) => `for name in dev prod; do ${script}; done`;
const manifest = (body) => ({
  "tofucrypt.hcl": `deployment "app" {\nfor_each = toset(["dev", "prod"])\n${body}\nprevious { env = { PASS = env("OLD") } }\n}`,
});

async function repository(files) {
  const cwd = folderWith(files);
  await ok(run("bash", ["-ec", `${COMMIT}; git tag v1`], { cwd }));
  return (folder) => `git::file://${cwd}//${folder}?ref=v1`;
}
const remote = await repository({ "m/main.tf": MAIN, "m/backend.tf": backend(), "m/keys.tofu": encryption() });
const catalog = await repository({
  "unit/terragrunt.hcl": `${INCLUDE}inputs = { name = values.name }`,
  "unit/main.tf": MAIN,
});

/** `files` is for Terraform, and `keyed` adds the encryption, under $PASS. */
const LAYOUTS = {
  "a remote source with its own backend and encryption blocks": {
    ...UNITS,
    files: (bucket) => ({
      "live/root.hcl": `${root(bucket)}inputs = { passphrase = get_env("PASS", "") }`,
      "live/app/terragrunt.hcl": `${INCLUDE}terraform { source = "${remote("m")}" }`,
    }),
  },
  "a stack from a remote catalog": {
    ...UNITS,
    count: 2,
    files: (bucket) => ({
      "live/root.hcl": root(bucket, GENERATE),
      "live/shop/terragrunt.stack.hcl": ["db", "web"]
        .map(
          (name) => `unit "${name}" {\nsource = "${catalog("unit")}"\npath = "${name}"\nvalues = { name = "x" }\n}\n`,
        )
        .join(""),
    }),
    keyed: (bucket) => ({ "live/root.hcl": root(bucket, keyedRoot('get_env("PASS")')) }),
  },
  "a hook that writes a variable file, after the parent's arguments": {
    ...UNITS,
    files: (bucket) => ({
      "live/root.hcl": `${root(bucket, GENERATE)}terraform {\n${extra("z", 'arguments = ["-var=passphrase=the one of the parent"]')}}`,
      "live/app/terragrunt.hcl": `${INCLUDE}terraform {\n${extra("a", 'arguments = ["-var-file=open.tfvars"]')}
        before_hook "open" {
          commands = ["init", "plan", "apply"]
          execute = ["sh", "-c", "printf 'passphrase = \\"%s\\"' \\"$PASS\\" > open.tfvars"]
        }
        after_hook "close" {
          commands = ["init", "plan", "apply"]
          execute = ["rm", "open.tfvars"]
        }\n}`,
      "live/app/main.tf": `${MAIN}variable "passphrase" {}`,
    }),
    keyed: () => ({ "live/app/keys.tofu": encryption().replace('variable "passphrase" {}', "") }),
  },
  "a key that is another unit's output, read through a shared file": {
    ...UNITS,
    count: 2,
    files: (bucket) => ({
      "live/root.hcl": root(bucket, GENERATE),
      "live/keys/terragrunt.hcl": INCLUDE,
      "live/keys/main.tf": MAIN,
      "live/app/terragrunt.hcl": 'remote_state = read_terragrunt_config("../shared.hcl").remote_state',
      "live/app/main.tf": MAIN,
      "live/shared.hcl": root(bucket, GENERATE, "app"),
    }),
    keyed: (bucket) => ({
      "tofucrypt.hcl": 'deployment "app" {\ndir = "live/app"\nprevious { env = { PASS = env("OLD") } }\n}',
      "live/root.hcl": root(bucket, keyedRoot('get_env("PASS")')),
      "live/shared.hcl": `dependency "keys" {\nconfig_path = "keys"\nmock_outputs = { id = "a mock that is in git" }\n}
        ${root(bucket, keyedRoot('"${dependency.keys.outputs.id}-${get_env("PASS")}"'), "app")}`,
    }),
  },
  "a unit that the manifest deploys twice, with its credentials from a program": {
    count: 2,
    apply: forEach("STAGE=$name terragrunt run --working-dir live/app --source-update -- apply -auto-approve"),
    plan: forEach("STAGE=$name terragrunt run --working-dir live/app --source-update -- plan -detailed-exitcode"),
    env: (cwd) => ({ AWS_ACCESS_KEY_ID: "", AWS_SECRET_ACCESS_KEY: "", TG_AUTH_PROVIDER_CMD: `cat ${cwd}/keys.json` }),
    files: (bucket) => ({
      "keys.json": JSON.stringify({ awsCredentials: { ACCESS_KEY_ID: "made-up", SECRET_ACCESS_KEY: "made-up" } }),
      "live/app/terragrunt.hcl": root(bucket, GENERATE, '${get_env("STAGE")}'),
      "live/app/main.tf": MAIN,
      ...manifest('dir = "live/app"\nenv = { STAGE = each.key }'),
    }),
    keyed: (bucket) => ({
      "live/app/terragrunt.hcl": root(
        bucket,
        keyedRoot('"${get_env("PASS")}-${get_env("STAGE")}"'),
        '${get_env("STAGE")}',
      ),
    }),
    old: "",
  },
  "a Makefile that gives the backend's key": {
    count: 2,
    apply: forEach("make apply TF=terraform ENV=$name"),
    plan: forEach("make plan ENV=$name"),
    files: (bucket) => ({
      Makefile: `TF ?= tofu
export TF_VAR_passphrase = $(PASS)-$(ENV)
init:\n\t$(TF) -chdir=app init -reconfigure -backend-config=key=$(ENV)/app
plan: init\n\t$(TF) -chdir=app plan -detailed-exitcode
apply: init\n\t$(TF) -chdir=app apply -auto-approve\n`,
      "app/main.tf": MAIN + backend(`bucket = "${bucket}"`),
      ...manifest('dir = "."\ncommand = ["make", "plan", "ENV=${each.key}"]'),
    }),
    keyed: () => ({ "app/keys.tofu": encryption() }),
    old: "",
  },
  "a script that generates its backend, and selects a workspace": {
    count: 2,
    apply: forEach("sh run.sh $name terraform apply -auto-approve"),
    plan: forEach("sh run.sh $name tofu plan -detailed-exitcode"),
    files: (bucket) => ({
      "run.sh": `set -e; name=$1; program=$2; shift 2; cd app; trap 'rm backend.tf' EXIT
        sed "s/NAME/$name/" ../backend.template > backend.tf
        export TF_VAR_passphrase=$PASS-$name TF_DATA_DIR=.terraform/$name
        $program init; $program workspace select -or-create live; $program "$@"`,
      "backend.template": backend(`bucket = "${bucket}"\nkey = "NAME"`),
      "app/main.tf": MAIN,
      ...manifest('dir = "."\ncommand = ["sh", "run.sh", each.key, "tofu", "plan"]'),
    }),
    keyed: () => ({ "app/keys.tofu": encryption() }),
    old: "",
  },
};

describe("wrappers", { concurrency: 2 }, () => {
  for (const [name, layout] of Object.entries(LAYOUTS)) {
    test(name, async () => {
      const { count = 1, old = "--from-passphrase-env OLD" } = layout;
      const { cwd, Bucket, shell, ours, rewrites } = await fleet(layout.files);
      const env = layout.env?.(cwd);
      const [first, second] = ["old", "new"].map((age) => ({ ...env, PASS: passphrase(age, "all") }));
      await ok(shell(`rm -r .git; ${COMMIT}`));
      await ok(shell(layout.apply, { ...env, TG_TF_PATH: "terraform" }));
      await ok(shell("git clean -xdff"));
      writeFiles(cwd, layout.keyed?.(Bucket) ?? {});
      await rewrites("migrate --from-plaintext", "encrypted", count, first);
      await rewrites(`rotate ${old}`, "rekeyed", count, { ...second, OLD: first.PASS });
      await ok(ours("audit --strict", second));
      await ok(shell(layout.plan, second));
    });
  }
});

test("the observer sees what real tofu gets, for each unit", async () => {
  const module = `variable "a" { default = "unset" }\nvariable "b" { default = "unset" }\nvariable "c" { default = "unset" }
    terraform {\nencryption {\nkey_provider "pbkdf2" "it" { passphrase = "made up, and \${file("note.txt")}" }
      method "aes_gcm" "it" { keys = key_provider.pbkdf2.it }\nplan { method = method.aes_gcm.it }\n}\n}
    output "got" { value = jsonencode([var.a, var.b, var.c, terraform.workspace, file("note.txt"), path.cwd]) }\n`;
  const unit = (body, more = "") => `${INCLUDE}terraform {\nsource = "../../module"\n${body}}\n${more}`;
  const units = {
    inputs: unit("", 'inputs = { a = "$${text} \\" é\\n", b = null, c = 7 }'),
    order: unit(
      extra("a", 'arguments = ["-var", "b=the unit"]\nenv_vars = { TF_VAR_a = "env_vars" }'),
      'inputs = { a = "input" }',
    ),
    files: unit(extra("a", 'optional_var_files = ["${get_terragrunt_dir()}/own.tfvars", "/absent.tfvars"]')),
    upwards: unit(extra("a", 'arguments = ["-var-file=../../../../shared.tfvars"]')),
    dependent: unit("", 'dependency "it" { config_path = "../inputs" }\ninputs = { c = dependency.it.outputs.got }'),
    generated: unit(
      "",
      'generate "it" {\npath = "note.txt"\nif_exists = "overwrite"\ndisable_signature = true\ncontents = "made"\n}',
    ),
    scripted: unit("", 'terraform_binary = "${get_terragrunt_dir()}/../../with-secrets"'),
  };
  const cwd = folderWith({
    "module/main.tf": module,
    "module/note.txt": "of the module",
    "with-secrets": '#!/bin/sh\nTF_VAR_c="of the script" exec tofu "$@"\n',
    "live/shared.tfvars": 'c = "shared"',
    "live/files/own.tfvars": 'a = "own"',
    "live/files/z.auto.tfvars": 'a = "automatic"\nc = "automatic"',
    "live/root.hcl": `remote_state {\nbackend = "local"\n${GENERATE}\nconfig = { path = "\${get_terragrunt_dir()}/own.tfstate" }\n}
      terraform {\n${extra("z", 'arguments = ["-var=b=the parent"]')}}`,
    ...Object.fromEntries(Object.entries(units).map(([name, text]) => [`live/${name}/terragrunt.hcl`, text])),
  });
  chmodSync(join(cwd, "with-secrets"), 0o755);
  const env = { ...moto.env, PATH, TG_NON_INTERACTIVE: "true" };
  for (const name of Object.keys(units))
    await ok(run(tool("terragrunt"), ["run", "--", "apply", "-auto-approve"], { cwd: join(cwd, "live", name), env }));

  const expression = parseExpression({ name: "got", text: /value = (.*) \}/.exec(module)[1] });
  const observing = runIn(cwd, { env });
  const { deployments } = await observing.opened;
  const seen = new Set();
  for (const name of Object.keys(units)) {
    const { root, backend } = await deployments.one(join(cwd, "live", name));
    const { outputs } = JSON.parse(readFileSync((await backend.layout()).state));
    assert.equal((await root.scope("default").evaluate(expression)).value.value, outputs.got.value, name);
    seen.add(JSON.parse(outputs.got.value).slice(0, -1).join());
  }
  await observing.close();
  assert.equal(seen.size, Object.keys(units).length);
});
