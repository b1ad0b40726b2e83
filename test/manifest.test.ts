import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { list, loadEncryption, migrate } from "tofucrypt";
import { startS3 } from "./stand-ins/s3.ts";
import { sealWith } from "./support/engine.ts";
import { assertRefused, BASE_ENV, CHECKOUT, folderWith, jsonLines, ok, snapshot, tofucrypt } from "./support/run.ts";
import { bothTargets, literalMethod, planArchive, state, terraform } from "./support/samples.ts";

const S = state();
/** The key is var.k, 32 times. */
const ROOT_MODULE = `variable "k" { type = number }
terraform {\nbackend "local" {}\n}
${terraform(literalMethod("main").replaceAll(/\[[\d,]+\]/g, "[for i in range(32) : var.k]") + bothTargets(["main"]))}`;
const under = (k, content = S) => sealWith({ "main.tf": ROOT_MODULE }, content, { env: { TF_VAR_k: String(k) } });
const deployment = (name, inputs) =>
  `deployment "${name}" {\ndir = "app"\nbackend_config = ["path=${name}.tfstate"]\n${inputs}\n}\n`;
const fleet = (manifest, files) =>
  folderWith({
    "tofucrypt.hcl": manifest,
    "app/main.tf": ROOT_MODULE,
    "app/dev.tfstate": S,
    "app/prod.tfstate": S,
    ...files,
  });
const TWO = deployment("dev", "vars = { k = 1 }") + deployment("prod", "vars = { k = 2 }");

/** The one of the keys 1 to 6 that opens a file, found without the manifest. */
async function keyOf(cwd, name) {
  const dir = folderWith({ "main.tf": ROOT_MODULE });
  for (let k = 1; k <= 6; k++) {
    const encryption = await loadEncryption({ dir, variables: { k }, env: {} });
    if (await encryption.decrypt(readFileSync(join(cwd, "app", name))).catch(() => {})) return k;
  }
}
const keysOf = async (cwd) => [await keyOf(cwd, "dev.tfstate"), await keyOf(cwd, "prod.tfstate")];
const MIGRATE = ["migrate", "--from-plaintext"];

const varCommand = (script) => `var_command = ${JSON.stringify(["node", "-e", script])}`;

describe("a deployment's inputs", { concurrency: 2 }, () => {
  test("apply in the order env, var_files, var_command, vars, and flags go on top", async () => {
    const inputs = ['env = { TF_VAR_k = "1" }', 'var_files = ["x.tfvars"]', varCommand("console.log('k = 3')")];
    for (let k = 1; k <= 5; k++) {
      const given = [...inputs, "vars = { k = 4 }"].slice(0, k).toReversed().join("\n");
      const cwd = fleet(deployment("dev", given), { "app/x.tfvars": "k = 2" });
      await ok(tofucrypt([...MIGRATE, "app/dev.tfstate", ...(k === 5 ? ["--var", "k=5"] : [])], { cwd }));
      assert.equal(await keyOf(cwd, "dev.tfstate"), k);
    }
  });

  test("come from for_each, locals, functions and env()", async () => {
    const cwd = fleet(`locals { names = ["dev", "prod"] }
      deployment "app" {
        for_each = toset(local.names)
        dir = "app"
        backend_config = ["path=\${each.key}.tfstate"]
        env = { TF_VAR_k = env("K_\${upper(each.key)}", "2") }
      }`);
    const results = jsonLines(await ok(tofucrypt([...MIGRATE, "--json"], { cwd, env: { K_DEV: "1", K_PROD: "" } })));
    assert.deepEqual(results.map((result) => result.deployment).sort(), ["app/dev", "app/prod", undefined]);
    assert.deepEqual(await keysOf(cwd), [1, 2]);
  });

  test("never reach another deployment", async () => {
    const other = literalMethod("other", 3) + bothTargets(["other"]);
    const cwd = fleet(
      deployment("dev", `env = { TF_VAR_k = "1", TF_ENCRYPTION = ${JSON.stringify(other)} }`) +
        deployment("prod", varCommand("console.log('k =', process.env.TF_VAR_k ?? '2')")),
    );
    await ok(tofucrypt(MIGRATE, { cwd }));
    assert.deepEqual(await keysOf(cwd), [3, 2]);
  });

  test("include its cloud credentials", async (t) => {
    const service = await startS3();
    t.after(() => service.close());
    const places = { dev: service.fresh(), prod: service.fresh() };
    const files = { "tofucrypt.hcl": "" };
    for (const [name, place] of Object.entries(places)) {
      place.put("default", S);
      files[`${name}/main.tf`] = ROOT_MODULE.replace('backend "local" {}', place.backend);
      const env = JSON.stringify({ ...place.env, AWS_ACCESS_KEY_ID: name, TF_VAR_k: "1" });
      files["tofucrypt.hcl"] += `deployment "${name}" {\ndir = "${name}"\nenv = ${env}\n}\n`;
    }
    await ok(tofucrypt(MIGRATE, { cwd: folderWith(files) }));
    for (const [name, { requests }] of Object.entries(places)) {
      const signers = requests.map(({ headers }) => /Credential=(\w+)/.exec(headers.authorization)[1]);
      assert.deepEqual([...new Set(signers)], [name]);
    }
  });

  test("are evaluated only for the deployments in use", async () => {
    const cwd = fleet(
      deployment("dev", "vars = { k = 1 }") +
        deployment("prod", 'vars = { k = env("UNSET") }\nvar_command = ["touch", "ran"]'),
    );
    assert.equal((await ok(tofucrypt([...MIGRATE, "-d", "d*"], { cwd }))).err, "");
    assert.deepEqual([await keysOf(cwd), existsSync(join(cwd, "app/ran"))], [[1, undefined], false]);
  });

  test("in a previous block only read, and need not be set once nothing has that key", async () => {
    const manifest = deployment("dev", 'vars = { k = 1 }\nprevious { env = { TF_VAR_k = env("OLD") } }');
    const cwd = folderWith({
      "tofucrypt.hcl": manifest,
      "app/main.tf": ROOT_MODULE,
      "app/dev.tfstate": await under(5),
    });
    assert.match((await tofucrypt(["migrate"], { cwd })).err, /OLD is unset or empty/);
    assert.equal((await tofucrypt(["audit"], { cwd, env: { OLD: "5" } })).status, 2);
    await ok(tofucrypt(["migrate"], { cwd, env: { OLD: "5" } }));
    assert.equal(await keyOf(cwd, "dev.tfstate"), 1);
    await ok(tofucrypt(["audit"], { cwd }));
  });

  test("replace what init saved", async () => {
    const saved = JSON.stringify({ version: 3, backend: { type: "local", config: { path: "x.tfstate" }, hash: 1 } });
    const cwd = fleet(TWO, { "app/.terraform/terraform.tfstate": saved, "app/.terraform/environment": "other" });
    await ok(tofucrypt(MIGRATE, { cwd }));
    assert.deepEqual(await keysOf(cwd), [1, 2]);
  });
});

describe("one deployment fails alone", { concurrency: 2 }, () => {
  const cases = {
    "a missing variable": ["", /var\.k|variable k/],
    "an unset environment variable": ['vars = { k = env("UNSET") }', /tofucrypt.hcl:\d+:\d+: .*UNSET is unset/],
    "a missing variable file": ['var_files = ["no.tfvars"]', /app\/no.tfvars/],
    "a failing var_command": [varCommand("process.exit(1)"), /var_command of prod failed with exit status 1/],
    "a missing var_command": ['var_command = ["no-such-program"]', /var_command of prod was not found/],
    "a hanging var_command": [
      varCommand("setTimeout(() => {}, 60000)"),
      /var_command of prod timed out/,
      "--timeout=100ms",
    ],
    "a var_command that prints no variables": [varCommand("console.log('canary !')"), /output of var_command:1/],
    "a value of the wrong type": ['var_files = "x"', /tofucrypt.hcl:\d+:\d+: .*var_files/],
  };
  for (const [name, [inputs, cause, ...flags]] of Object.entries(cases)) {
    test(name, async () => {
      const cwd = fleet(deployment("dev", "vars = { k = 1 }") + deployment("prod", inputs));
      for (const command of [["list"], ["check"], MIGRATE]) {
        const { status, err } = await tofucrypt([...command, ...flags], { cwd });
        assert.match(err, cause);
        assert.deepEqual([status, err.includes("canary")], [1, false]);
      }
      assert.deepEqual([await keyOf(cwd, "dev.tfstate"), String(snapshot(cwd)["app/prod.tfstate"])], [1, S]);
    });
  }
});

describe("a mistake in the manifest has a line and a column", { concurrency: 2 }, () => {
  const cases = [
    ['deployment "a" {\n  dir = "app\n}', /:2:\d+: /],
    ['deployment "a" {\n  dir = "app"\n  var_file = []\n}', /:3:3: .*var_file/],
    ['deployment "a" {}', /:1:1: .*dir is required/],
    ['deployment "a" { dir = "app" }\ndeployment "a" { dir = "b" }', /:2:1: .*two deployments called a/],
    ['deployment "a" {\n  for_each = ["x"]\n  dir = "app"\n}', /:2:3: for_each takes/],
    ['deployment "a" {\n  dir = "app"\n  workspace = "../x"\n}', /:3:3: .*workspace/],
    ['deploymnet "a" {}', /:1:1: .*deploymnet/],
  ];
  for (const [manifest, cause] of cases)
    test(String(cause), async () => assertRefused(await tofucrypt(MIGRATE, { cwd: fleet(manifest) }), 1, cause));
});

describe("whose a file is", { concurrency: 2 }, () => {
  test("two deployments may claim a state only with one key", async () => {
    const twin = (k) => deployment("dev", `vars = { k = ${k} }`).replace('"dev"', '"twin"');
    const cwd = fleet(TWO + twin(3));
    for (const flags of [[], ["-d", "dev"], ["app/dev.tfstate"]])
      assert.match((await tofucrypt([...MIGRATE, ...flags], { cwd })).err, /two deployments claim it, dev and twin/);
    assert.deepEqual(await keysOf(cwd), [undefined, 2]);
    await ok(tofucrypt(MIGRATE, { cwd: fleet(TWO + twin(1)) }));
  });

  test("a copy is of the deployment that opens it, and plaintext must be named with its deployment", async () => {
    const cwd = fleet(TWO, { "app/pulled.json": await under(2), "app/tfplan": planArchive() });
    const { status, err } = await tofucrypt(["rotate", "--from-plaintext"], { cwd });
    assert.match(err, /^tofucrypt: app\/tfplan: its folder has deployments with different keys/);
    assert.deepEqual([status, await keyOf(cwd, "pulled.json"), await keyOf(cwd, "tfplan")], [1, 2, undefined]);
    await ok(tofucrypt([...MIGRATE, "app/tfplan", "-d", "prod"], { cwd }));
    assert.equal(await keyOf(cwd, "tfplan"), 2);
  });

  test("a workspace with no deployment is a failure", async () => {
    const manifest = 'deployment "a" {\ndir = "app"\nworkspace = "dev"\nvars = { k = 1 }\n}';
    const states = {
      "app/terraform.tfstate.d/dev/terraform.tfstate": S,
      "app/terraform.tfstate.d/x/terraform.tfstate": S,
    };
    const cwd = folderWith({ "tofucrypt.hcl": manifest, "app/main.tf": ROOT_MODULE, ...states });
    const { status, err, out } = await tofucrypt(MIGRATE, { cwd });
    assert.match(err + out, /no deployment of app has its workspace, x.*1 encrypted, 1 failed/s);
    assert.equal(status, 1);
  });

  test("a command for one state needs --deployment where there are several", async () => {
    const cwd = fleet(TWO, { "app/prod.tfstate": await under(2), ...CHECKOUT, next: state({ serial: 9 }) });
    for (const args of [["."], ["app"], ["-C", "app", "."]]) {
      assertRefused(await tofucrypt(["decrypt", ...args], { cwd }), 1, /several deployments\nhint: .*dev, prod/);
      assert.equal((await ok(tofucrypt(["decrypt", ...args, "-d", "prod"], { cwd }))).out, S);
    }
    await ok(tofucrypt(["push", "next", "-d", "dev"], { cwd }));
    assert.deepEqual(await keysOf(cwd), [1, 2]);
  });

  test("--deployment that matches nothing is an error", async () => {
    for (const command of [["list"], ["audit"], ["check"], ["check", "."], ["decrypt", "."], MIGRATE]) {
      const result = await tofucrypt([...command, "-d", "porduction"], { cwd: fleet(TWO) });
      assertRefused(result, 1, /matches no deployment.*\nhint: there are .*dev, prod/);
    }
    assertRefused(await tofucrypt([...MIGRATE, "-d", "dev", "-d", "prdo"], { cwd: fleet(TWO) }), 1, /matches no/);
  });

  test("a manifest above the working folder counts only within a checkout", async () => {
    const names = async (files, ...flags) =>
      jsonLines(await tofucrypt(["-C", "app", "list", "--json", ...flags], { cwd: fleet(TWO, files) }))
        .flatMap((result) => result.deployment ?? [])
        .join();
    assert.equal(await names({ ...CHECKOUT }), "dev,prod");
    assert.equal(await names({ "app/.git/HEAD": "" }), ".");
    assert.equal(await names({}), ".");
    assert.equal(await names({}, "--manifest", "../tofucrypt.hcl"), "dev,prod");
  });
});

test("a manifest with no deployment is refused, and a file of its name may be given as --config", async () => {
  assertRefused(await tofucrypt(MIGRATE, { cwd: fleet("") }), 1, /tofucrypt.hcl has no deployment block/);
  const cwd = folderWith({ "tofucrypt.hcl": literalMethod("main") + bothTargets(["main"]), sealed: await under(1) });
  assert.equal((await ok(tofucrypt(["decrypt", "sealed", "--config", "tofucrypt.hcl"], { cwd }))).out, S);
});

test("--no-keys runs no var_command", async () => {
  const cwd = fleet(deployment("dev", 'var_command = ["touch", "ran"]'));
  const result = await tofucrypt(["audit", "--no-keys", "--json"], { cwd });
  assert.deepEqual([result.status, jsonLines(result).at(-1).counts.plaintext], [2, 2]);
  assert.ok(!existsSync(join(cwd, "app/ran")));
});

test("list says where each key comes from, and runs no key program", async () => {
  const program = 'key_provider "external" "main" { command = ["touch", var.k] }';
  const method = 'method "aes_gcm" "main" { keys = key_provider.external.main }';
  const cwd = fleet(
    deployment("dev", 'var_files = ["dev.tfvars"]') + deployment("prod", 'env = { TF_VAR_k = "ran" }'),
    {
      "app/main.tf": `variable "k" {}\nterraform {\nbackend "local" {}\n}\n${terraform(`${program}\n${method}\n${bothTargets(["main"])}`)}`,
      "app/dev.tfvars": 'k = "ran"',
      "app/copy.json": await under(1),
    },
  );
  const before = snapshot(cwd);
  const { out } = await ok(tofucrypt(["list"], { cwd }));
  assert.match(out, /^dev \(manifest, in app, local backend\)\n {2}key +key_provider.external.main\n/);
  assert.match(out, /command from var.k, set in app\/dev.tfvars\n.*file +app\/dev.tfstate\n/s);
  assert.match(out, /command from var.k, set in the env of tofucrypt.hcl\n.*\n\n2 deployments, 3 files\n$/s);
  assert.deepEqual(snapshot(cwd), before);
});

test("the library reads the manifest", async () => {
  const options = { dir: fleet(TWO), env: BASE_ENV };
  const seen = [];
  for await (const result of list(options)) seen.push(result.deployment);
  for await (const result of migrate({ ...options, fromPlaintext: true, deployments: ["prod"] }))
    seen.push(result.outcome);
  assert.deepEqual(seen, ["dev", "prod", undefined, "encrypted", undefined]);
  const encryption = await loadEncryption({ ...options, deployment: "prod" });
  assert.equal(String(Buffer.from((await encryption.decrypt(await under(2))).plaintext)), S);
});
