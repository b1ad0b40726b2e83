import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, test } from "node:test";
import { list } from "tofucrypt";
import { sealWith } from "./support/engine.ts";
import { pathWith } from "./support/guide.ts";
import {
  assertRefused,
  BASE_ENV,
  folderWith,
  jsonLines,
  ok,
  run,
  snapshot,
  startTofucrypt,
  tofucrypt,
  until,
  writeFiles,
} from "./support/run.ts";
import { bothTargets, passphraseMethod, state, terraform } from "./support/samples.ts";

// A manifest's `command`, and its workspace patterns. interop/wrappers.test.ts has real tofu judge them.

const keyedBy = (passphrase) => terraform(passphraseMethod("main", passphrase) + bothTargets(["main"]));
const MODULE = `variable "p" {}\n${keyedBy("var.p")}terraform {\nbackend "local" {}\n}\n`;
const secret = (name) => `canary passphrase of ${name}`;
const deployment = (name, body) => `deployment "${name}" {\n${body}\n}\n`;
const EACH = 'for_each = toset(["dev", "prod"])\ndir = "."\ncommand = ["bash", "plan.sh", each.key]';
const BARE_INIT = "tofu init -backend-config=path=../$1.tfstate";
const INIT = `${BARE_INIT} -var p="$AGE""canary passphrase of $1"`;

function project(script, files = {}, manifest = deployment("app", EACH)) {
  const states = { "dev.tfstate": state(), "prod.tfstate": state() };
  const cwd = folderWith({ "app/main.tf": MODULE, ...states, "plan.sh": script, "tofucrypt.hcl": manifest, ...files });
  const temporary = folderWith();
  const env = { TOFUCRYPT_TMPDIR: temporary, PATH: pathWith({ tofu: "/bin/false" }) };
  async function ours(line, more) {
    const result = await tofucrypt(line.split(" "), { cwd, env: { ...env, ...more } });
    assert.doesNotMatch(result.out + result.err, /canary/);
    assert.deepEqual(readdirSync(temporary), []);
    return result;
  }
  async function assertUnder(name, passphrase = secret(name), file = `${name}.tfstate`) {
    assert.match(readFileSync(join(cwd, file), "utf8"), /"encrypted_data"/);
    const alone = { cwd: folderWith({ it: readFileSync(join(cwd, file)) }), env: { P: passphrase } };
    assert.equal((await ok(tofucrypt(["decrypt", "it", "--passphrase-env", "P"], alone))).out, state());
  }
  return { cwd, env, temporary, ours, assertUnder };
}

describe("a command gives its key", { concurrency: 2 }, () => {
  const P = '"canary passphrase of $1"';
  const VARS = `echo "p = \\"canary passphrase of $1\\""`;
  for (const [name, [script, files]] of Object.entries({
    "in a variable of the environment": [`cd app; ${INIT}; TF_VAR_p=${P} tofu plan`],
    "in -var, after -chdir": [`${INIT.replace("tofu", "tofu -chdir=app")}; tofu -chdir=app plan -var p=${P}`],
    "through a pipe": [`cd app; ${INIT}; tofu plan -var-file=<(${VARS})`],
    "in a file that it removes": [`cd app; ${INIT}; ${VARS} > k.tfvars; tofu plan -var-file k.tfvars; rm k.tfvars`],
    "in a file that each run replaces": [`cd app; ${INIT}; ${VARS} > k.auto.tfvars; tofu plan`],
    "in TF_CLI_ARGS": [
      `cd app; ${VARS} > k; TF_CLI_ARGS_init=-backend-config=path=../$1.tfstate tofu init -var-file=k; TF_CLI_ARGS_plan=-var-file=k tofu plan`,
    ],
    "in a file that the block reads": [
      `cd app; ${INIT}; printf %s ${P} > key; tofu plan; rm key`,
      { "app/main.tf": MODULE.replace("var.p", 'file("key")') },
    ],
    "in a temporary copy of the module": [
      `top=$PWD; d=$(mktemp -d); cp app/* $d; cd $d; tofu init -backend-config=path=$top/$1.tfstate -var p=${P}; tofu plan -var p=${P}; rm -r $d`,
    ],
    "before steps that need the plan": [
      `set -e; cd app; tofu version; ${INIT}; tofu validate; tofu plan -var p=${P} -out p; tofu apply -var p=${P} p; touch deployed`,
    ],
    "from another state's output": [
      `set -e; p=$(tofu -chdir=keys output -raw password); cd app; ${INIT}; tofu plan -var "p=$p of $1"`,
      { "keys/main.tf": "", "keys/terraform.tfstate": state({ secret: "canary passphrase" }) },
    ],
  })) {
    test(name, async () => {
      const { cwd, ours, assertUnder } = project(script, files);
      assert.equal((await ok(ours("migrate --from-plaintext --yes -d app/*"))).err, "");
      for (const each of ["dev", "prod"]) await assertUnder(each);
      assert.ok(!existsSync(join(cwd, "app/deployed")));
    });
  }

  test("to the library, and to a command for one file in the module's folder", async () => {
    const { cwd, ours, assertUnder } = project(`cd app; ${INIT}; TF_VAR_p=${P} tofu plan`);
    const listed = [];
    for await (const { deployment, root, keyInputs } of list({ dir: cwd, env: BASE_ENV }))
      if (deployment) listed.push([deployment, root, ...keyInputs]);
    const row = (name) => [name, "app", `passphrase from var.p, set in the command of ${name}`];
    assert.deepEqual(listed, [row("app/dev"), row("app/prod")]);
    await ok(ours("-C app encrypt --in-place ../prod.tfstate --manifest ../tofucrypt.hcl"));
    await assertUnder("prod");
  });

  test("and its earlier key, under the env of a previous block", async () => {
    const manifest = deployment("app", `${EACH}\nprevious { env = { AGE = env("EARLIER", "none ") } }`);
    const { ours, assertUnder } = project(`cd app; ${INIT}; TF_VAR_p="$AGE"${P} tofu plan`, {}, manifest);
    await ok(ours("migrate --from-plaintext", { AGE: "old " }));
    await assertUnder("dev", `old ${secret("dev")}`);
    await ok(ours("rotate --yes", { EARLIER: "old " }));
    await assertUnder("dev");
  });

  test("for the workspace that it asks for, and no other", async () => {
    const path = (name) => `app/terraform.tfstate.d/${name}/terraform.tfstate`;
    const script = 'cd app; export TF_VAR_p="canary passphrase of $(tofu workspace show)"; tofu init; tofu plan';
    const files = { [path("blue")]: state(), [path("green")]: state(), "app/.terraform/environment": "green" };
    for (const [line, name, other] of [
      ['workspace = "blue"', "blue", "green"],
      ["", "green", "blue"],
    ]) {
      const { cwd, ours, assertUnder } = project(
        script,
        files,
        deployment("app", `dir = "."\ncommand = ["sh", "plan.sh"]\n${line}`),
      );
      await ours("migrate --from-plaintext app");
      await assertUnder(name, secret(name), path(name));
      assert.equal(readFileSync(join(cwd, path(other)), "utf8"), state());
    }
  });

  test("for the workspace that it selects, and no other", async () => {
    const states = Object.fromEntries(
      ["dev", "prod", "other"].map((name) => [`app/terraform.tfstate.d/${name}/terraform.tfstate`, state()]),
    );
    const script = `cd app; export TF_VAR_p=${P}; tofu init; tofu workspace select $1 || tofu workspace new $1; tofu plan`;
    const { ours, assertUnder } = project(script, states);
    const { status, err } = await ours("migrate --from-plaintext app");
    assert.deepEqual([status, /no deployment of app has its workspace, other/.test(err)], [1, true]);
    for (const name of ["dev", "prod"])
      await assertUnder(name, secret(name), `app/terraform.tfstate.d/${name}/terraform.tfstate`);
  });
});

describe("a command fails its deployment alone, with no secret, if it", { concurrency: 2 }, () => {
  const PLAN = `cd app; ${INIT}; TF_VAR_p="canary passphrase of $1" tofu plan`;
  for (const [name, [script, cause]] of Object.entries({
    fails: ['set -x; p="canary a b"; sops -d x', /exit status 127\n.*sops: command not found/],
    "lacks a variable": ["set -u; echo $STAGE", /STAGE: unbound variable/],
    "fails after it has planned": [`${PLAN}; false`, /exit status 1/],
    "asks a question": ["read -p 'Sure? ' answer < /dev/tty", /\/dev\/tty: /],
    "never calls tofu": ["true", /ended without asking tofu to plan/],
    "plans twice": [`${PLAN}; tofu plan -var p=canary`, /plans more than once/],
    "needs a state first": [`tofu state pull; ${PLAN}`, /runs `tofu state` before it plans/],
    "plans in a loop that generates its files": [
      `set -e; cd app; ${INIT}; for e in a b; do echo "# $e" > made.tf; tofu plan -out p; tofu show p; done`,
      /plans more than once/,
    ],
    "reads outputs with -state": [`tofu output -state=x; ${PLAN}`, /-state flag/],
    "leaves the backend to an earlier init": ["cd app; tofu plan", /does not give `tofu init` the backend's settings/],
    "gives the key's variable to plan alone": [
      PLAN.replace(INIT, BARE_INIT),
      /var\.p, which its command gives to `tofu plan`, and not to `tofu init` \[tofu-would-fail\]/,
    ],
    "gives init another key": [PLAN.replace(INIT, `${BARE_INIT} -var p=canary-of-another-key`), /not to `tofu init` /],
    "selects a workspace and applies a plan without the key": [
      `${PLAN.replace("; TF_VAR", "; tofu workspace select default; TF_VAR")} -out p; tofu apply p`,
      /not to `tofu workspace` or `tofu apply` /,
    ],
    "calls Terraform": [PLAN.replaceAll("tofu ", "terraform "), /\[runs-terraform\]/],
  })) {
    test(name, async () => {
      const { cwd, ours, assertUnder } = project(`if [ $1 = prod ]; then ${PLAN}; else ${script}; fi`);
      const { status, err } = await ours("migrate --from-plaintext");
      assert.match(err, cause);
      assert.deepEqual([status, readFileSync(join(cwd, "dev.tfstate"), "utf8")], [1, state()]);
      await assertUnder("prod");
    });
  }

  test("hangs", async () => {
    // The other deployment runs no program, so the short limit cannot fail it.
    const prod = `dir = "app"\nvars = { p = "${secret("prod")}" }\nbackend_config = ["path=../prod.tfstate"]`;
    const manifest = deployment("dev", 'dir = "."\ncommand = ["bash", "plan.sh"]') + deployment("prod", prod);
    const { cwd, ours, assertUnder } = project("sleep 600", {}, manifest);
    const { status, err } = await ours("migrate --from-plaintext --timeout 100ms");
    assert.match(err, /timed out after 1 s/);
    assert.deepEqual([status, readFileSync(join(cwd, "dev.tfstate"), "utf8")], [1, state()]);
    await assertUnder("prod");
  });
});

describe("commands", { concurrency: 2 }, () => {
  test("--no-keys runs none, and --deployment only those that it names", async () => {
    const { cwd, ours } = project(`touch ran-$1; cd app; ${INIT}; tofu plan`);
    const { notCovered } = jsonLines(await ours("audit --no-keys --json")).at(-1);
    assert.deepEqual(notCovered[0], { location: "app/dev", reason: "it has a command that was not run" });
    await ours("list -d app/prod");
    assert.deepEqual(
      readdirSync(cwd).filter((name) => name.startsWith("ran")),
      ["ran-prod"],
    );
  });

  test("one that runs tofucrypt itself is not started again, and that run changes nothing", async () => {
    const script = `echo $1 >> runs; tofucrypt migrate --from-plaintext --yes; cd app; ${INIT}; TF_VAR_p="canary of sixteen bytes" tofu plan`;
    const { cwd, ours } = project(script);
    await ok(ours("list"));
    const { runs, "dev.tfstate": stored } = snapshot(cwd);
    assert.deepEqual([String(runs), String(stored)], ["dev\nprod\n", state()]);
  });

  test("key add stops before a key that init could not make, and then names the calls that it cannot see", async () => {
    const files = { "app/main.tf": 'variable "p" {}\nterraform {\nbackend "local" {}\n}\n' };
    const script = (init) => `cd app; ${init}; tofu plan -var p="canary passphrase of $1"`;
    const { cwd, ours } = project(script(BARE_INIT), files);
    const add = () => ours("key add main --key-provider pbkdf2 --set passphrase=var.p");
    assertRefused(await add(), 1, /app\/dev and 1 more: .* not to `tofu init` \[tofu-would-fail\]/);
    assert.ok(!existsSync(join(cwd, "app/encryption.tofu")));
    writeFiles(cwd, { "plan.sh": script(INIT) });
    assert.match((await ok(add())).err, /^note: .* var\.p, which tofu gets from a flag.*`apply PLAN`/s);
  });

  test("an interrupt ends all that one has started, and leaves no folder", async () => {
    const { cwd, env, temporary } = project("(touch started; sleep 120; echo late) > pipe & sleep 120");
    await ok(run("mkfifo", ["pipe"], { cwd }));
    const { child, done } = startTofucrypt(["list", "-d", "app/dev"], { cwd, env });
    // The pipe closes when every program that holds it has ended.
    const written = readFile(join(cwd, "pipe"), "utf8");
    await until(() => existsSync(join(cwd, "started")), "the command");
    child.kill("SIGINT");
    await done;
    assert.deepEqual([await written, readdirSync(temporary)], ["", []]);
  });
});

describe("a workspace pattern", { concurrency: 2 }, () => {
  const path = (name) => `app/terraform.tfstate.d/${name}/terraform.tfstate`;
  const named = (name, line) => deployment(name, `dir = "app"\n${line}\nvars = { p = "${secret(name)}" }`);
  for (const line of ['workspace = "p*"', ""]) {
    test(`${line || "left out"} has each workspace that no other deployment names exactly`, async () => {
      const states = Object.fromEntries(["prod", "pr-1", "pr-2"].map((name) => [path(name), state()]));
      const manifest = named("prod", 'workspace = "prod"') + named("previews", line);
      const { cwd, ours, assertUnder } = project("", states, manifest);
      await ok(ours("migrate --from-plaintext app -d previews"));
      assert.equal(readFileSync(join(cwd, path("prod")), "utf8"), state());
      assert.match((await ours("output -d previews --workspace prod")).err, /prod is not one of previews/);
      await ok(ours("migrate --from-plaintext app"));
      for (const name of ["pr-1", "pr-2"]) await assertUnder(name, secret("previews"), path(name));
      await assertUnder("prod", secret("prod"), path("prod"));
      await ok(ours("output -C app --manifest ../tofucrypt.hcl --workspace prod"));
    });
  }

  test("does not give its key to the default workspace", async () => {
    const stored = await sealWith({ "main.tf": keyedBy(`"${secret("default")}"`) }, state());
    const { cwd, ours } = project("", { "app/terraform.tfstate": stored }, named("previews", 'workspace = "pr-*"'));
    writeFiles(cwd, { next: state({ serial: 20 }) });
    assert.match((await ours("push next app --allow-other-lineage")).err, /default is not one of previews/);
  });
});
