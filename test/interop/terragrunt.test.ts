import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { KMS } from "@aws-sdk/client-kms";
import { STS } from "@aws-sdk/client-sts";
import { tool } from "../../scripts/tools.mjs";
import { sealWith } from "../support/engine.ts";
import { pathWith } from "../support/guide.ts";
import { startMoto } from "../support/moto.ts";
import { CHECKOUT, folderWith, jsonLines, ok, run, snapshot, tofucrypt, writeFiles } from "../support/run.ts";
import { bothTargets, PASSPHRASE, passphraseMethod, STATE_SECRET, state, terraform } from "../support/samples.ts";

// Each way in which a unit gets its key and its backend. Real Terragrunt with real tofu is the judge.

const PATH = pathWith({ tofu: tool("tofu-1.11.5"), terragrunt: tool("terragrunt") });
const MAIN = `resource "terraform_data" "a" { input = "${STATE_SECRET}" }\noutput "key" { value = "${PASSPHRASE}-real" }\n`;
const block = (passphrase) => terraform(passphraseMethod("main", passphrase) + bothTargets(["main"]));
const BY_VARIABLE = `variable "p" {}\n${block("var.p")}`;
const SOURCE = 'terraform { source = "../module" }\n';
const remoteState = (more = 'generate = { path = "backend.tf", if_exists = "overwrite" }') =>
  `remote_state {\nbackend = "local"\nconfig = { path = "\${get_terragrunt_dir()}/../states/\${basename(get_terragrunt_dir())}.tfstate" }\n${more}\n}\n`;
const generate = (text) =>
  `generate "keys" {\npath = "keys.tf"\nif_exists = "overwrite"\ncontents = <<E\n${text}E\n}\n`;
const dependency = (more = "") => `dependency "net" {\nconfig_path = "../net"\n${more}\n}\n`;
const NET = { "net/terragrunt.hcl": remoteState(), "net/main.tf": MAIN };

function checkout(files, more) {
  const cwd = folderWith({ "module/main.tf": MAIN, "states/app.tfstate": state(), ...files });
  const temporary = folderWith();
  const env = { PATH, TF_INPUT: "0", TG_NON_INTERACTIVE: "true", TG_TF_PATH: "tofu", ...more };
  async function ours(...args) {
    const result = await tofucrypt(args, { cwd, env: { ...env, TOFUCRYPT_TMPDIR: temporary } });
    assert.doesNotMatch(result.out + result.err, /canary/);
    assert.deepEqual(readdirSync(temporary), []);
    return result;
  }
  const theirs = (unit, ...args) => ok(run(tool("terragrunt"), ["run", "--", ...args], { cwd: join(cwd, unit), env }));
  async function assertOpens() {
    assert.match(readFileSync(join(cwd, "states/app.tfstate"), "utf8"), /"encrypted_data"/);
    assert.match((await theirs("app", "plan", "-no-color")).out, /password +=.*-> null/);
  }
  return { cwd, ours, theirs, assertOpens };
}

describe("a key", { concurrency: 2 }, () => {
  const extra = (arguments_) =>
    `terraform {\nsource = "../module"\nextra_arguments "x" {\ncommands = ["init", "plan", "apply"]\n${arguments_}\n}\n}\n`;
  const cases = {
    "in a generate block": { "app/terragrunt.hcl": SOURCE + remoteState() + generate(block()) },
    "from inputs, for a block in the source": {
      "app/terragrunt.hcl": `${SOURCE + remoteState()}inputs = { p = "${PASSPHRASE}" }`,
      "module/keys.tf": BY_VARIABLE,
    },
    "in the unit's own files, which hide the source's": {
      "app/terragrunt.hcl": SOURCE + remoteState(),
      "app/keys.tf": BY_VARIABLE,
      "app/terraform.tfvars": `p = "${PASSPHRASE}"`,
      "module/keys.tf": block('"the passphrase of the module"'),
    },
    "from the env_vars of extra_arguments": {
      "app/terragrunt.hcl": `${remoteState() + extra(`env_vars = { TF_VAR_p = "${PASSPHRASE}" }`)}inputs = { p = "a weaker input's passphrase" }`,
      "module/keys.tf": BY_VARIABLE,
    },
    "from a variable file of extra_arguments": {
      "app/terragrunt.hcl": remoteState() + extra('required_var_files = ["${get_terragrunt_dir()}/../common.tfvars"]'),
      "common.tfvars": `p = "${PASSPHRASE}"`,
      "module/keys.tf": BY_VARIABLE,
    },
    "in a unit with no source, whose backend block remote_state fills in": {
      "app/terragrunt.hcl": remoteState(""),
      "app/main.tf": `${MAIN + block()}terraform {\n  backend "local" {}\n}\n`,
    },
  };
  for (const [name, files] of Object.entries(cases)) {
    test(name, async () => {
      const { cwd, ours, assertOpens } = checkout(files);
      const names = Object.keys(snapshot(cwd));
      assert.equal((await ok(ours("migrate", "--from-plaintext", "--yes"))).err, "");
      assert.deepEqual(Object.keys(snapshot(cwd)), names);
      await assertOpens();
    });
  }
});

describe("a key that rests on a dependency", { concurrency: 2 }, () => {
  const MOCK = 'mock_outputs = { key = "a mock that is long enough" }';
  const viaInput = `${generate(BY_VARIABLE)}inputs = { p = "a fixed prefix, then \${dependency.net.outputs.key}" }`;
  const viaGenerate = generate(block('"a fixed prefix, then ${dependency.net.outputs.key}"'));
  for (const [name, text] of Object.entries({
    "through an input": dependency() + viaInput,
    "through an input with a mock": dependency(MOCK) + viaInput,
    "in a generate block": dependency() + viaGenerate,
    "in a generate block with a mock": dependency(MOCK) + viaGenerate,
  })) {
    test(`${name} is refused until the output is real`, async () => {
      const { cwd, ours, theirs, assertOpens } = checkout({
        ...NET,
        "app/terragrunt.hcl": SOURCE + remoteState() + text,
      });
      const refused = await ours("migrate", "--from-plaintext", "app");
      assert.match(refused.err, /depends on a dependency's output/);
      assert.deepEqual([refused.status, readFileSync(join(cwd, "states/app.tfstate"), "utf8")], [1, state()]);
      await theirs("net", "apply", "-auto-approve");
      await ok(ours("migrate", "--from-plaintext", "app"));
      await assertOpens();
    });
  }
});

describe("outputs that are missing", { concurrency: 2 }, () => {
  const merged = dependency(`mock_outputs = { later = "a mock that is long enough" }
    mock_outputs_merge_strategy_with_state = "shallow"`);
  const app = (text) => ({ ...NET, "app/terragrunt.hcl": SOURCE + remoteState() + text });

  for (const [name, text] of Object.entries({
    "no mock": `${dependency()}inputs = { a = dependency.net.outputs.subnets[1].id, b = dependency.net.outputs.key }`,
    "a mock for plans only": `${dependency('mock_outputs = { range = "10.0.0.0/16" }\nmock_outputs_allowed_terraform_commands = ["plan"]')}
      inputs = { a = cidrsubnet(dependency.net.outputs.range, 8, 1) }`,
  })) {
    test(`do not hold up a unit whose key does not use them, with ${name}`, async () => {
      const { cwd, ours } = checkout(app(generate(block()) + text));
      await ok(ours("migrate", "--from-plaintext", "app"));
      assert.match(readFileSync(join(cwd, "states/app.tfstate"), "utf8"), /"encrypted_data"/);
    });
  }

  test("are not filled in by a merged mock", async () => {
    const uses = (key, other) => app(`${merged + generate(BY_VARIABLE)}inputs = { p = ${key}, x = ${other} }`);
    const [later, real] = ["later", "key"].map((name) => `dependency.net.outputs.${name}`);
    const { cwd, ours, theirs, assertOpens } = checkout(uses(later, real));
    await theirs("net", "apply", "-auto-approve");
    assert.match((await ours("migrate", "--from-plaintext", "app")).err, /its key depends on a dependency's output/);
    writeFiles(cwd, uses(real, later));
    await ok(ours("migrate", "--from-plaintext", "app"));
    await assertOpens();
  });

  test("stop a new key where they could not be read, since a condition may choose it", async () => {
    const chosen = `inputs = { p = dependency.net.outputs.key == "real" ? "the passphrase of prod" : "${PASSPHRASE}" }`;
    const { ours } = checkout({
      ...app(dependency() + generate(BY_VARIABLE) + chosen),
      "states/net.tfstate": await sealWith({ "main.tf": block() }, state()),
    });
    assert.match(
      (await ours("migrate", "--from-plaintext", "app")).err,
      /may depend on a dependency's outputs.*\[key-ambiguous\]/,
    );
    await ok(ours("list", "app"));
  });

  test("are no mock under a command either", async () => {
    const { ours } = checkout({
      ...app(
        `${dependency('mock_outputs = { key = "a mock that is long enough" }') + generate(BY_VARIABLE)}inputs = { p = dependency.net.outputs.key }`,
      ),
      "tofucrypt.hcl": 'deployment "app" {\ndir = "app"\ncommand = ["terragrunt", "plan"]\n}',
    });
    assert.match((await ours("migrate", "--from-plaintext", "-d", "app")).err, /may have used a mock/);
  });

  test("never name a backend", async () => {
    const unit = remoteState().replace("${basename(get_terragrunt_dir())}", "${dependency.net.outputs.name}");
    const { ours } = checkout({
      ...NET,
      "app/terragrunt.hcl": SOURCE + dependency('mock_outputs = { name = "app" }') + unit,
    });
    const { status, err } = await ours("list", "app");
    assert.deepEqual([status, /its backend depends on a dependency's output/.test(err)], [1, true]);
  });

  test("a plaintext state that tofu would refuse gives a key only where plaintext is expected", async () => {
    const { cwd, ours, theirs, assertOpens } = checkout(
      app(`${dependency() + generate(BY_VARIABLE)}inputs = { p = dependency.net.outputs.key }`),
    );
    await theirs("net", "apply", "-auto-approve");
    rmSync(join(cwd, "net/.terragrunt-cache"), { recursive: true });
    const encryption = `encryption = { key_provider = "pbkdf2", passphrase = "${PASSPHRASE}" }`;
    writeFiles(cwd, {
      "net/terragrunt.hcl": remoteState(`generate = { path = "backend.tf", if_exists = "overwrite" }\n${encryption}`),
    });
    assert.match((await ours("list", "app")).err, /could not be read.*it is not encrypted/s);
    await ok(ours("migrate", "--from-plaintext", "--yes"));
    await assertOpens();
  });
});

describe("units", { concurrency: 2 }, () => {
  test("a dependency that would get no outputs stops the write, also from outside the run", async () => {
    const unit = (more = "") =>
      SOURCE + remoteState(`generate = { path = "backend.tf", if_exists = "overwrite" }\n${more}`) + generate(block());
    const web = `${remoteState()}dependency "app" { config_path = "../app" }\ninputs = { x = dependency.app.outputs.password }`;
    const files = {
      ...CHECKOUT,
      "app/terragrunt.hcl": unit(),
      "web/terragrunt.hcl": web,
      "web/main.tf": 'variable "x" {}',
    };
    const { cwd, ours, theirs } = checkout(files);
    for (const words of [[], ["app"], ["-d", "app"], ["-C", "app"]]) {
      const { status, err } = await ours("migrate", "--from-plaintext", ...words);
      assert.deepEqual([status, /dependency of .*web on it.*\[reader-locked-out\]/.test(err)], [1, true], err);
    }
    writeFiles(cwd, { "app/terragrunt.hcl": unit("disable_dependency_optimization = true") });
    await ok(ours("migrate", "--from-plaintext", "app"));
    await theirs("web", "plan");
  });

  test("one that runs Terraform is not encrypted", async () => {
    const unit = `terraform_binary = "terraform"\n${SOURCE + remoteState() + generate(block())}`;
    const { cwd, ours } = checkout({ "app/terragrunt.hcl": unit }, { TG_TF_PATH: "" });
    assert.match((await ours("migrate", "--from-plaintext")).err, /terraform_binary in app.*\[runs-terraform\]/);
    writeFiles(cwd, { "app/terragrunt.hcl": unit.replace(generate(block()), "") });
    assert.match(
      (await ok(ours("migrate", "--from-plaintext"))).err,
      /^note: .*stays plaintext, since terraform_binary/,
    );
    assert.equal(readFileSync(join(cwd, "states/app.tfstate"), "utf8"), state());
  });

  test("one that cannot be evaluated fails alone, with its place and no source line", async () => {
    const { ours, assertOpens } = checkout({
      "app/terragrunt.hcl": SOURCE + remoteState() + generate(block()),
      "bad/terragrunt.hcl": `${SOURCE}inputs = { p = "${PASSPHRASE}" + local.missing }`,
    });
    const { status, err } = await ours("migrate", "--from-plaintext", "--yes");
    assert.match(err, /^tofucrypt: bad: terragrunt failed.*at bad\/terragrunt.hcl:2/s);
    assert.equal(status, 1);
    await assertOpens();
  });

  test("a source that cannot be fetched, and a variable that is not set, are named", async () => {
    const { ours } = checkout({
      "app/terragrunt.hcl": `terraform { source = "git::http://canary@127.0.0.1:1/x.git//m" }\n${remoteState()}`,
      "web/terragrunt.hcl": `include "it" {\npath = "../it.hcl"\nexpose = true\n}\n${SOURCE}inputs = { x = include.it.locals.x }`,
      "it.hcl": 'locals {\nx = get_env("LOGIN")\n}',
    });
    const { status, err } = await ours("migrate", "--from-plaintext", "app", "web");
    assert.match(err, /app: .*its source could not be fetched.*web: .*variable LOGIN is not set, at it.hcl:2\nhint/s);
    assert.equal(status, 1);
  });

  test("an encryption that Terragrunt ignores is explained, and a unit with none is listed as that", async () => {
    const { cwd, ours } = checkout({
      "module/backend.tf": 'terraform {\nbackend "local" {}\n}\n',
      "app/terragrunt.hcl":
        SOURCE + remoteState(`encryption = { key_provider = "pbkdf2", passphrase = "${PASSPHRASE}" }`),
    });
    assert.match(
      (await ours("migrate", "--from-plaintext")).err,
      /ignores the encryption of a remote_state that has no generate/,
    );
    writeFiles(cwd, { "app/terragrunt.hcl": SOURCE + remoteState("") });
    const { out, err } = await ok(ours("list"));
    assert.deepEqual([/none: states are not encrypted/.test(out), err.includes("tofucrypt:")], [true, false]);
  });

  test("only the hooks of the mildest command run, and the checkout gets no lock file", async () => {
    const hook = (type, command) =>
      `${type} "${command}" {\ncommands = ["${command}"]\nexecute = ["touch", "\${get_terragrunt_dir()}/ran-${type}-${command}"]\n}\n`;
    const variables = (...commands) =>
      `extra_arguments "p" {\ncommands = ${JSON.stringify(commands)}\nenv_vars = { TF_VAR_p = "${PASSPHRASE}" }\n}\n`;
    const afterEach = ["refresh", "plan", "apply"].map((command) => hook("after_hook", command)).join("");
    for (const [blocks, made, refusal] of [
      [variables("refresh", "plan", "apply") + afterEach, ["ran-after_hook-refresh"]],
      [variables("plan", "apply") + afterEach + hook("before_hook", "apply"), ["ran-after_hook-plan"]],
      [variables("apply"), []],
      [variables("apply") + afterEach, [], /only `apply` gets all its variables/],
    ]) {
      const { cwd, ours } = checkout({
        "module/keys.tf": BY_VARIABLE,
        "module/.terraform.lock.hcl": "# The module's own.\n",
        "app/terragrunt.hcl": `${remoteState()}terraform {\nsource = "../module"\n${blocks}}\nterraform_version_constraint = "~> 1.9.0"`,
      });
      const { status, err } = await ours("migrate", "--from-plaintext", "--yes", "app");
      assert.match(err, refusal ?? /^$/);
      assert.deepEqual([status, readdirSync(join(cwd, "app"))], [refusal ? 1 : 0, [...made, "terragrunt.hcl"]]);
    }
  });

  test("a stack's unit that fails is not taken for its template, and one that is switched off is a note", async () => {
    const { ours } = checkout({
      "catalog/db/terragrunt.hcl": 'inputs = { x = get_env("UNSET") }',
      "catalog/db/main.tf": MAIN,
      "live/terragrunt.stack.hcl": 'unit "db" {\nsource = "../catalog//db"\npath = "db"\n}',
      "off/terragrunt.hcl": `${SOURCE}exclude {\nif = true\nno_run = true\nactions = ["all"]\n}`,
    });
    const { status, out, err } = await ours("list", "--exclude", "states");
    assert.deepEqual([status, err.match(/^tofucrypt: [^:]*/gm)], [1, ["tofucrypt: live/.terragrunt-stack/db"]]);
    assert.match(out, /off: it is a Terragrunt unit that its own exclude block keeps from running/);
  });

  test("a local path that leaves the cache starts there", async () => {
    const unit = remoteState().replace(/path = "\$.*tfstate"/, 'path = "../../../../states/app.tfstate"');
    const { ours, assertOpens } = checkout({ "app/terragrunt.hcl": SOURCE + unit + generate(block()) });
    await ok(ours("migrate", "--from-plaintext", "app"));
    await assertOpens();
  });

  test("a template is no unit, although a unit may mention values", async () => {
    const unit = (inputs) => `terraform { source = "../../module" }\ninputs = { x = ${inputs} }`;
    const { ours } = checkout({
      "catalog/strict/terragrunt.hcl": unit("values.name"),
      "catalog/rooted/terragrunt.hcl": `include { path = find_in_parent_folders("root.hcl") }\n${unit(1)}`,
      "live/optional/terragrunt.hcl": unit('try(values.name, "see values.yaml")'),
      "live/terragrunt.stack.hcl": 'unit "a" {\nsource = "../catalog/rooted"\npath = "a"\n}',
      "live/root.hcl": "",
      "live/module/main.tf": MAIN,
    });
    const listed = jsonLines(await ok(ours("list", "--json", "--exclude", "states")));
    assert.deepEqual(
      listed.slice(0, -1).map(({ deployment }) => deployment),
      ["live/.terragrunt-stack/a", "live/optional"],
    );
  });

  test("state copies in a cache get their unit's key of today", async () => {
    const unit = (more) => ({ "app/terragrunt.hcl": SOURCE + more });
    const { cwd, ours, theirs } = checkout(unit(generate(block('"the passphrase of yesterday"'))));
    await theirs("app", "apply", "-auto-approve");
    writeFiles(cwd, { ...unit(generate(block())), old: "the passphrase of yesterday" });
    const [result] = jsonLines(await ok(ours("migrate", "app", "--from-passphrase-file", "old", "--json")));
    assert.deepEqual([result.deployment, result.outcome], ["app", "rekeyed"]);
    assert.match(result.location, /^app\/.terragrunt-cache\//);
    await theirs("app", "plan", "-detailed-exitcode");
  });

  test("--no-keys and --no-terragrunt run no Terragrunt", async () => {
    const { cwd, ours } = checkout({ "app/terragrunt.hcl": `${SOURCE}locals { x = run_cmd("touch", "ran") }` });
    for (const flag of ["--no-keys", "--no-terragrunt"]) await ours("audit", flag);
    assert.ok(!existsSync(join(cwd, "app/ran")));
    await ours("audit");
    assert.ok(existsSync(join(cwd, "app/ran")));
  });

  test("iam_role is assumed", async (t) => {
    const moto = await startMoto();
    t.after(() => moto.close());
    // moto keeps the keys of each account apart, so the alias exists only for this role.
    const role = "arn:aws:iam::222222222222:role/deploy";
    const { Credentials: given } = await new STS(moto.config).assumeRole({ RoleArn: role, RoleSessionName: "set-up" });
    const credentials = { accessKeyId: given.AccessKeyId, secretAccessKey: given.SecretAccessKey };
    const kms = new KMS({ ...moto.config, credentials });
    await kms.createAlias({ AliasName: "alias/state", TargetKeyId: (await kms.createKey({})).KeyMetadata.KeyId });
    const unit = `${SOURCE}${remoteState(`generate = { path = "backend.tf", if_exists = "overwrite" }
      encryption = { key_provider = "aws_kms", kms_key_id = "alias/state", key_spec = "AES_256", region = "us-east-1" }`)}`;
    const { cwd, ours, assertOpens } = checkout({ "app/terragrunt.hcl": unit }, moto.env);
    assert.equal((await ours("migrate", "--from-plaintext")).status, 1);
    writeFiles(cwd, { "app/terragrunt.hcl": `${unit}iam_role = "${role}"` });
    await ok(ours("migrate", "--from-plaintext"));
    await assertOpens();
  });
});

test("the plans in an --out-dir are reviewed, audited and rotated, each with its own unit's key", async () => {
  const unit = (name) => `${remoteState()}${generate(block(JSON.stringify(`${PASSPHRASE}-${name}`)))}`;
  const files = ["dev/db", "prod/db"].flatMap((name) => [
    [`live/${name}/terragrunt.hcl`, unit(name).replace("/../states/", "/")],
    [`live/${name}/main.tf`, 'resource "terraform_data" "a" {}'],
  ]);
  const cwd = folderWith(Object.fromEntries(files));
  const options = { cwd, env: { PATH, TG_TF_PATH: "tofu", TG_NON_INTERACTIVE: "true" } };
  await ok(run("sh", ["-ec", "git init -q; git add live"], options));
  const terragrunt = (command) =>
    ok(run("terragrunt", ["run", "--all", command, "--working-dir", "live", "--out-dir", join(cwd, "out")], options));
  await terragrunt("plan");
  const [{ plans, totals }] = jsonLines(await ok(tofucrypt(["show", "out", "--json"], options)));
  assert.deepEqual([plans.map(({ deployment }) => deployment), totals.add], [["live/dev/db", "live/prod/db"], 2]);
  assert.equal(
    jsonLines(await ok(tofucrypt(["audit", "--json", "--accept", "key-in-git"], options))).at(-1).counts.current,
    2,
  );
  const before = readFileSync(join(cwd, "out/dev/db/tfplan.tfplan"));
  await ok(tofucrypt(["rotate", "out", "--yes", "--accept", "key-in-git"], options));
  assert.notDeepEqual(readFileSync(join(cwd, "out/dev/db/tfplan.tfplan")), before);
  await terragrunt("apply");
  assert.match((await ok(tofucrypt(["show", "live/prod/db"], options))).out, /terraform_data\.a/);
});
