import assert from "node:assert/strict";
import { chmodSync, lstatSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { addKey, listKeys, migrate, removeKey, useKey } from "tofucrypt";
import { startGitlab } from "./stand-ins/gitlab.ts";
import { sealWith } from "./support/engine.ts";
import { needs } from "./support/platform.mjs";
import {
  assertFails,
  assertRefused,
  BASE_ENV,
  CHECKOUT,
  faultAt,
  folderWith,
  ok,
  run,
  snapshot,
  tofucrypt,
  writeFiles,
} from "./support/run.ts";
import {
  bothTargets,
  keyed,
  literalMethod,
  PASSPHRASE,
  passphraseMethod,
  STATE_SECRET,
  state,
  target,
  terraform,
} from "./support/samples.ts";

const env = { ...BASE_ENV, TF_VAR_old: `${PASSPHRASE}-old`, TF_VAR_next_passphrase: `${PASSPHRASE}-next` };
const NEXT = { name: "next", keyProvider: "pbkdf2", set: { iterations: "200000", hash_function: "sha256" } };
const ADD = "key add next --key-provider pbkdf2 --set iterations=200000 --set hash_function=sha256".split(" ");
const OLD = terraform(passphraseMethod("old", "var.old") + bothTargets(["old"]));
const VARIABLES = 'variable "old" {}\n';
const sealed = await sealWith({ "main.tf": VARIABLES + OLD }, state(), { env });
const reads = (name) =>
  `data "terraform_remote_state" "${name}" {\nbackend = "local"\nconfig = { path = "../${name}/terraform.tfstate" }\n}\n`;
const module = (name, more = "") => ({
  [`${name}/main.tf`]: OLD + more,
  [`${name}/variables.tf`]: VARIABLES,
  [`${name}/terraform.tfstate`]: sealed,
});
const textOf = (dir, name) => readFileSync(join(dir, name), "utf8");

async function all(results) {
  const found = [];
  for await (const each of results) found.push(each);
  return found;
}
const nextOf = async (options) => (await all(listKeys(options))).at(-1).next;
const migrated = async (options) => assert.equal((await all(migrate(options))).at(-1).counts.failed, 0);

/** A step that fails, and leaves every file as it was. */
async function refused(dir, step, code, ...patterns) {
  const before = snapshot(dir);
  await assertFails(step(), code, patterns, [PASSPHRASE]);
  assert.deepEqual(snapshot(dir), before);
}

describe("the steps", { concurrency: 2 }, () => {
  test("keep comments and layout, say what is next, and change nothing the second time", async () => {
    const text = (inside) => `# Ours.\n\n${inside}\n# The end.\n`.replaceAll("\n", "\r\n");
    const dir = folderWith({
      "terraform.tfstate": sealed,
      "variables.tf": `variable "kept" {}\n\nvariable "old" {\n  validation {\n    condition     = var.old != ""\n    error_message = "Empty."\n  }\n}\n`,
      "main.tf": text(`locals {
  secret = var.old
}

terraform {
  encryption {
    key_provider "pbkdf2" "old" { passphrase = local.secret }
    method "aes_gcm" "main" { keys = key_provider.pbkdf2.old }

    # Never plaintext.
    state {
      enforced = true                # by policy
      method   = method.aes_gcm.main # see above
    }
    plan { method = method.aes_gcm.main }
  }
}
`),
    });
    const options = { dir, env };
    const twice = async (step, next) => {
      const change = await step();
      assert.deepEqual((await step()).files, []);
      assert.equal(await nextOf(options), next);
      return change;
    };
    const { variables } = await twice(() => addKey(NEXT, options), "key use next");
    assert.deepEqual(
      variables.map(({ name, deployments }) => [name, deployments]),
      [["next_passphrase", ["."]]],
    );
    await twice(() => useKey("next", options), "migrate");
    await refused(
      dir,
      () => removeKey("old", options),
      "refused",
      "terraform.tfstate: it still needs the key old",
      "tofucrypt migrate",
    );
    await migrated(options);
    assert.equal(await nextOf(options), "key remove old");
    assert.deepEqual((await removeKey("old", options)).removedVariables, ["old"]);
    assert.equal(await nextOf({ dir, env: { ...env, TF_VAR_old: undefined } }), null);
    assert.equal(textOf(dir, "variables.tf"), 'variable "kept" {}\n');
    assert.equal(
      textOf(dir, "main.tf").replace(/variable "next_passphrase" \{.*?\}\r\n\r\n/s, ""),
      text(`terraform {
  encryption {
    key_provider "pbkdf2" "next" {
      passphrase    = var.next_passphrase
      iterations    = 200000
      hash_function = "sha256"
    }

    method "aes_gcm" "next" {
      keys = key_provider.pbkdf2.next
    }

    # Never plaintext.
    state {
      enforced = true                # by policy
      method   = method.aes_gcm.next # see above
    }
    plan {
      method = method.aes_gcm.next
    }
  }
}
`),
    );
  });

  test("go from no block to an enforced one and back to no block, and never hide a .tf file", async () => {
    const providers = state().replace(
      '"resources": []',
      `"resources": [{"provider": "provider[\\"registry.opentofu.org/hashicorp/random\\"]"}]`,
    );
    const files = { "encryption.tf": 'resource "terraform_data" "kms" {}\n', "terraform.tfstate": providers };
    const options = { dir: folderWith(files), env };
    const { files: created } = await addKey(NEXT, options);
    assert.deepEqual(
      created.map(({ location, outcome }) => [location, outcome]),
      [["encryption_2.tofu", "created"]],
    );
    assert.ok((await useKey("next", options)).hasUntriedPassphrase);
    await migrated(options);
    await removeKey("plaintext", options);
    assert.equal(textOf(options.dir, "encryption_2.tofu").match(/enforced = true/g).length, 2);
    const { findings } = await useKey("plaintext", options);
    assert.match(
      findings.map(({ hint }) => hint).join("\n"),
      /replace-provider registry.opentofu.org\/hashicorp\/random registry.terraform.io/s,
    );
    assert.equal(await nextOf(options), "migrate --to-plaintext");
    await migrated({ ...options, toPlaintext: true });
    assert.equal(await nextOf(options), "key remove next");
    await removeKey("next", options);
    assert.deepEqual(snapshot(options.dir), snapshot(folderWith(files)));
  });

  test("edit a file that modules share once, with its mode and its old bytes", needs("symlinks", "modes"), async () => {
    const shared = Buffer.concat([Buffer.from("# caf\xe9\n\n", "latin1"), Buffer.from(`# é\n${VARIABLES}${OLD}`)]);
    const dir = folderWith({ "shared/block": shared, "a/terraform.tfstate": sealed, "b/terraform.tfstate": sealed });
    for (const name of ["a", "b"]) symlinkSync("../shared/block", join(dir, name, "encryption.tf"));
    chmodSync(join(dir, "shared/block"), 0o640);
    await refused(dir, () => addKey(NEXT, { dir, env, locations: ["a"] }), "refused", "b: it uses shared/block too");
    assert.deepEqual(
      (await addKey(NEXT, { dir, env })).files.map(({ location }) => location),
      ["shared/block"],
    );
    assert.ok(lstatSync(join(dir, "a/encryption.tf")).isSymbolicLink());
    assert.equal(statSync(join(dir, "shared/block")).mode & 0o777, 0o640);
    await removeKey("next", { dir, env });
    assert.deepEqual(readFileSync(join(dir, "shared/block")), shared);
  });

  test("prove the key for each deployment, also one with no state", async () => {
    const manifest = `deployment "app" {\nfor_each = toset(["dev", "prod"])\ndir = "app"\nworkspace = each.key
      env = { TF_VAR_next_passphrase = env("NEXT_\${each.key}", "short") }\n}`;
    const dir = folderWith({
      "app/main.tf": VARIABLES + OLD,
      "app/terraform.tfstate.d/dev/terraform.tfstate": sealed,
      "tofucrypt.hcl": manifest,
    });
    const both = { ...env, NEXT_dev: `${PASSPHRASE}-dev`, NEXT_prod: `${PASSPHRASE}-prod` };
    await addKey(NEXT, { dir, env: both });
    await refused(
      dir,
      () => useKey("next", { dir, env: both, deployments: ["app/dev"] }),
      "refused",
      "app/prod: it uses app/main.tf too",
    );
    await refused(dir, () => useKey("next", { dir, env: { ...both, NEXT_prod: "" } }), "config", /prod.*passphrase/s);
    await refused(
      dir,
      () => useKey("next", { dir, env: { ...both, NEXT_dev: env.TF_VAR_old } }),
      "refused",
      "the passphrase of the key old",
    );
    await refused(dir, () => useKey("next", { dir, env: { ...both, TF_VAR_old: `${PASSPHRASE}-typo` } }), "wrong-key");
    await useKey("next", { dir, env: both });
  });

  test("keep a key that a file may need, although its value here is wrong", async () => {
    const dir = folderWith(module("a"));
    await addKey(NEXT, { dir, env });
    await useKey("next", { dir, env });
    await migrated({ dir, env });
    writeFiles(dir, { "a/terraform.tfstate.backup": sealed });
    for (const old of [`${PASSPHRASE}-typo`, undefined])
      await refused(
        dir,
        () => removeKey("old", { dir, env: { ...env, TF_VAR_old: old } }),
        "refused",
        "terraform.tfstate.backup: it still needs",
      );
    await removeKey("old", { dir, env, accept: ["key-in-use"] });
  });

  test("leave an empty file where a link leads to it, or it hides a .tf file", needs("symlinks"), async () => {
    const block = VARIABLES + OLD;
    const dir = folderWith({
      "shared/block": block,
      "a/main.tf": "",
      "b/keys.tofu": block,
      "b/keys.tf": "not for tofu",
    });
    symlinkSync("../shared/block", join(dir, "a/encryption.tofu"));
    await useKey("plaintext", { dir, env });
    await removeKey("old", { dir, env });
    assert.deepEqual([textOf(dir, "a/encryption.tofu"), textOf(dir, "b/keys.tofu")], ["", ""]);
  });

  test("go back to plaintext in a shared store only once the commit before can read that", async (t) => {
    const gitlab = await startGitlab();
    t.after(gitlab.close);
    const place = gitlab.fresh();
    place.put("default", sealed);
    const reader = `data "terraform_remote_state" "a" {\nbackend = "http"\nconfig = { address = "${place.address}" }\n}`;
    const files = { "a/main.tf": `${VARIABLES}${OLD}terraform {\n${place.backend}\n}\n` };
    const options = { dir: folderWith(files), env: { ...env, ...place.env } };
    const use = () => useKey("plaintext", options);
    await refused(options.dir, use, "refused", "its module refuses plaintext today", "key add plaintext");
    await addKey({ name: "plaintext" }, options);
    const remote = `remote_state_data_sources {\n${target("default", ["old"])}}\n`;
    writeFiles(options.dir, {
      "b/main.tf": VARIABLES + terraform(passphraseMethod("old", "var.old") + bothTargets(["old"]) + remote) + reader,
    });
    await refused(options.dir, use, "refused", /terraform_remote_state\.a.* refuses plaintext today/);
    await addKey({ name: "plaintext" }, options);
    assert.equal((await use()).files.length, 2);
  });

  test("leave the key with a reader outside the run whose other data source cannot be evaluated", async () => {
    const remote = `remote_state_data_sources {\n${target("default", ["next", "old"])}}\n`;
    const keys = passphraseMethod("old", "var.old") + passphraseMethod("next", `"${PASSPHRASE}-next"`);
    const unknown = `variable "unset" {}\n${reads("a")
      .replace('"a"', '"other"')
      .replace(/path = ".*"/, "path = var.unset")}`;
    const owner = VARIABLES + terraform(keys + bothTargets(["next", "old"]));
    for (const more of ["", unknown]) {
      const dir = folderWith({
        ...CHECKOUT,
        "main.tf": VARIABLES + terraform(keys + remote) + reads("a").replace("../a", "a") + more,
        "a/main.tf": owner,
        "a/terraform.tfstate": await sealWith({ "main.tf": owner }, state(), { env }),
      });
      await removeKey("old", { dir, env, locations: ["a"] });
      assert.equal(textOf(dir, "main.tf").includes("method.aes_gcm.old"), more !== "");
    }
  });

  test("list the others where one deployment fails", async () => {
    const dir = folderWith({ ...module("a"), "b/main.tf": 'terraform {\nbackend "s3" {}\n}' });
    const [{ deployment, keys }, { notCovered }] = await all(listKeys({ dir, env }));
    const neededBy = [{ location: "a/terraform.tfstate", kind: "state" }];
    assert.deepEqual([deployment, keys], ["a", [{ name: "old", keyProvider: "pbkdf2", role: "primary", neededBy }]]);
    assert.match(notCovered[0].reason, /the backend lacks/);
  });

  test("stop for a unit that was not run, and deploys the edited module", async () => {
    const dir = folderWith({ ...module("net"), "live/terragrunt.hcl": 'terraform { source = "../net" }' });
    await refused(
      dir,
      () => addKey(NEXT, { dir, env, noTerragrunt: true }),
      "refused",
      "live: it uses net/main.tf too",
    );
  });

  test("write a key group's file, and name it from each module's folder", async () => {
    const cwd = folderWith({ ...module("a"), ...module("team/b") });
    const line = ["key", "add", "group", "--key-provider", "group"];
    assert.match((await ok(tofucrypt(line, { cwd, env }))).err, /keys.hcl takes a passphrase from STATE_PASSPHRASE/);
    assert.match(textOf(cwd, "a/main.tf") + textOf(cwd, "team/b/main.tf"), /"\.\.\/keys.hcl".*"\.\.\/\.\.\/keys.hcl"/s);
    assert.match((await ok(tofucrypt(line, { cwd, env }))).err, /Nothing to change/);
    await refused(
      cwd,
      () => useKey("group", { dir: cwd, env: { ...env, PATH: "" } }),
      "refused",
      "tofucrypt is not on the PATH",
    );
  });

  test("keep a variable that something else uses", async () => {
    const dir = folderWith({ "main.tf": `${VARIABLES}${OLD}output "n" { value = length(var.old) }\n` });
    await addKey(NEXT, { dir, env });
    await useKey("next", { dir, env });
    assert.deepEqual((await removeKey("old", { dir, env })).removedVariables, []);
  });
});

describe("readers", { concurrency: 2 }, () => {
  const remote = (methods) => `remote_state_data_sources {\n${target("default", methods)}}\n`;
  const app = (more) => ({
    "app/main.tf":
      VARIABLES + reads("net") + terraform(passphraseMethod("old", "var.old") + bothTargets(["old"]) + more),
  });

  test("with the same key use their own method, and hold that key back while they need it", async () => {
    const dir = folderWith({ ...module("net"), ...app(remote(["old"])) });
    const [options, ofApp] = [
      { dir, env },
      { dir, env, locations: ["app"] },
    ];
    assert.equal((await addKey(NEXT, options)).variables.length, 1);
    assert.doesNotMatch(textOf(dir, "app/main.tf"), /alias/);
    await useKey("next", ofApp);
    await refused(
      dir,
      () => removeKey("old", ofApp),
      "refused",
      "app: data.terraform_remote_state.net reads it, and still needs old",
    );
    await useKey("next", options);
    await migrated(options);
    await removeKey("old", options);
    assert.doesNotMatch(textOf(dir, "app/main.tf"), /old/);
  });

  test("whose own key has the same name get a copy under an alias, and keep their own", async () => {
    const dir = folderWith({
      ...module("net"),
      ...app(remote(["old"])),
      "app/own.auto.tfvars": `next_passphrase = "${PASSPHRASE}-app"`,
    });
    const { variables } = await addKey(NEXT, { dir, env });
    assert.deepEqual(variables.at(-1), {
      name: "net_next_passphrase",
      description: 'The passphrase of the key "next", as it is in net.',
      deployments: ["app"],
    });
    assert.match(
      textOf(dir, "app/main.tf"),
      /"net_next" \{\s+passphrase += var.net_next_passphrase.*?alias = "key_provider.pbkdf2.next"/s,
    );
    assert.deepEqual((await addKey(NEXT, { dir, env })).files, []);
    const given = (value) => ({ dir, env: { ...env, TF_VAR_net_next_passphrase: value } });
    await refused(dir, () => useKey("next", given(`${PASSPHRASE}-typo`)), "refused", "would not be able to open it");
    assert.deepEqual((await addKey(NEXT, given(`${PASSPHRASE}-typo`))).files, []);
    await useKey("next", given(env.TF_VAR_next_passphrase));
    await migrated(given(env.TF_VAR_next_passphrase));
  });

  test("that came later stop `key use`, until `key add` has given them the key", async () => {
    const dir = folderWith({ ...CHECKOUT, ...module("net") });
    const options = { dir, env, locations: ["net"] };
    await addKey(NEXT, options);
    writeFiles(dir, app(remote(["old"])));
    assert.equal(await nextOf(options), "key add next");
    await refused(
      dir,
      () => useKey("next", options),
      "refused",
      "app: data.terraform_remote_state.net would not be able",
    );
    assert.deepEqual(
      (await addKey({ name: "next" }, options)).files.map(({ location }) => location),
      ["app/main.tf"],
    );
    const { findings } = await useKey("next", options);
    assert.match(findings[0].message, /is unchecked: .*var.net_next_passphrase/);
    await useKey("old", options);
    await removeKey("next", options);
    assert.equal(textOf(dir, "app/main.tf"), app(remote(["old"]))["app/main.tf"]);
  });

  test("keep a key unless their state was tried without it", async (t) => {
    const gitlab = await startGitlab();
    t.after(gitlab.close);
    const place = gitlab.fresh();
    place.put("default", await sealWith({ "main.tf": keyed(1) }, state()));
    const remote = `remote_state_data_sources {\n${target("default", ["old"])}}\n`;
    const dir = folderWith({
      "main.tf": VARIABLES + terraform(passphraseMethod("old", "var.old") + bothTargets(["old"]) + remote),
      "data.tf": `data "terraform_remote_state" "a" {\nbackend = "http"\nconfig = { address = "${place.address}" }\n}`,
    });
    const options = { dir, env: { ...env, ...place.env } };
    await addKey(NEXT, options);
    await useKey("next", options);
    // The store fails from its first read on, then from its second, and so on, until no read has failed.
    for (let good = 0, reads = 1; reads >= good; good++) {
      reads = 0;
      place.intercept = (_kind, response) => (++reads > good ? response.writeHead(403).end() : undefined);
      const outcome = await removeKey("old", { ...options, dryRun: true }).then(
        ({ files }) => files.length,
        ({ code }) => code,
      );
      assert.equal(outcome, reads > good ? "refused" : 1);
    }
  });

  test("with no block get one for reading alone, which allows no plaintext that no state needs", async () => {
    const dir = folderWith({ ...module("net"), "app/main.tf": reads("net"), "app/terraform.tfstate": state() });
    await addKey({ name: "old" }, { dir, env, locations: ["net"] });
    assert.match(
      textOf(dir, "app/encryption.tofu"),
      /remote_state_data_source "net" \{\s+method = method.aes_gcm.net_old\s+\}/,
    );
    assert.doesNotMatch(textOf(dir, "app/encryption.tofu"), /unencrypted| state \{/);
  });

  test("of a state that stays plaintext keep their fallback, and one on Terraform stops `key use`", async () => {
    const manifest = 'deployment "legacy" {\ndir = "legacy"\ntool = "terraform"\n}';
    const dir = folderWith({
      ...{ "tofucrypt.hcl": manifest, "legacy/main.tf": reads("app"), "legacy/terraform.tfstate": state() },
      ...{
        "app/main.tf": reads("legacy"),
        "app/terraform.tfstate": state({ lineage: "app" }),
        "app/more.tf": reads("net"),
      },
      ...{ "net/main.tf": "", "net/terraform.tfstate": state({ lineage: "net" }) },
    });
    assert.equal((await addKey(NEXT, { dir, env })).files.length, 2);
    await refused(dir, () => useKey("next", { dir, env }), "refused", "stays on Terraform", "output --format state");
    writeFiles(dir, { "legacy/main.tf": "" });
    await useKey("next", { dir, env });
    await migrated({ dir, env });
    await removeKey("plaintext", { dir, env });
    assert.match(textOf(dir, "app/encryption.tofu"), /enforced = true.*default \{\s+method = method.unencrypted/s);
    assert.doesNotMatch(textOf(dir, "net/encryption.tofu"), /unencrypted/);
  });
});

test("--set interpolates a plain reference, and leaves all other text as it is", async () => {
  const dir = folderWith({ "main.tf": 'variable "e" { default = "prod" }\n' });
  const set = { kms_key_id: 'a$${var.e}-${upper("b")}$', region: "var.unset" };
  await addKey({ name: "next", keyProvider: "aws_kms", set }, { dir, env });
  const written = String.raw`kms_key_id = "a\u0024#{var.e}-\u0024{upper(\"b\")}\u0024"`.replace("#", "$");
  assert.ok(textOf(dir, "encryption.tofu").includes(written), textOf(dir, "encryption.tofu"));
});

test("a variable that only some of the modules with one block declare is refused", needs("symlinks"), async () => {
  const dir = folderWith({ ...module("a", ""), "b/variables.tf": `${VARIABLES}variable "e" {}\n` });
  symlinkSync("../a/main.tf", join(dir, "b/main.tf"));
  const key = { name: "next", keyProvider: "aws_kms", set: { kms_key_id: "alias/${var.e}" } };
  await refused(dir, () => addKey(key, { dir, env }), "refused", "a: var.e is not declared here");
});

describe("bad input changes no file", { concurrency: 2 }, () => {
  const add = (key) => (options) => addKey({ ...NEXT, ...key }, options);
  const override = { "b/x_override.tf": terraform(target("state", ["old"])) };
  const CASES = {
    "a name that is taken": [add({ name: "old" }), "refused", /a\/main.tf:3:1: the name old is taken/],
    "the old key's variable": [
      add({ set: { passphrase: "var.old" } }),
      "refused",
      "takes its passphrase from var.old already",
    ],
    "a token in a command": [
      add({ keyProvider: "external", set: { command: `["x", "--token=${PASSPHRASE}"]` } }),
      "usage",
      "would write a secret",
    ],
    "a name that is no name": [add({ name: `${PASSPHRASE}!` }), "usage", "invalid key name"],
    "an unknown name in use": [(options) => useKey("nxet", options), "usage", "there is no key nxet", "there are: old"],
    "an unknown name in remove": [(options) => removeKey("nxet", options), "usage", "there is no key nxet"],
    "the only key": [(options) => removeKey("old", options), "refused", "old is the only key of state"],
    "no key provider": [add({ keyProvider: undefined, set: {} }), "usage", "--key-provider"],
    "a missing argument": [add({ keyProvider: "aws_kms", set: {} }), "usage", "--set kms_key_id="],
    "an unknown argument": [add({ set: { [PASSPHRASE]: "1" } }), "usage", "it takes passphrase"],
    "a passphrase that is written out": [add({ set: { passphrase: PASSPHRASE } }), "usage", "would write a secret"],
    "a value that would end its block": [add({ set: { iterations: "1 # }" } }), "usage", "unsuitable value"],
    "a value that the provider refuses": [
      add({ set: { iterations: "5", passphrase: "var.unset" } }),
      "config",
      "a, once edited",
      "iterations",
    ],
    "an undeclared local": [add({ set: { passphrase: "local.typo" } }), "config", "undeclared local"],
    "an alias that another key has": [
      add({ set: { encrypted_metadata_alias: "key_provider.pbkdf2.old" } }),
      "config",
      "two keys of state",
    ],
    "a program that does not start": [
      add({ keyProvider: "external", set: { command: '["./missing"]' } }),
      "refused",
      "does not work",
    ],
    "a file as the location": [
      (options) => add()({ ...options, locations: ["a/main.tf"] }),
      "usage",
      "must be a folder",
    ],
    "a passphrase option": [(options) => add()({ ...options, passphrase: PASSPHRASE }), "usage", "does not apply"],
    "an override that would win": [add(), "refused", "b/x_override.tf:2:3: this override file sets state", override],
    "a syntax error": [add(), "config", "b/bad.tf:1", { "b/bad.tf": "{" }],
    "a version limit": [add(), "refused", "--compat", { "b/v.tofu": 'terraform { required_version = "< 1.10" }' }],
    "a new file that git ignores": [
      add(),
      "refused",
      "git ignores encryption.tofu",
      { ...CHECKOUT, ".gitignore": "*.tofu", "c/main.tf": "", "c/terraform.tfstate": state() },
    ],
    "a git that fails": [
      add(),
      "refused",
      "not known whether git ignores this new file",
      { ...CHECKOUT, ".git/index": "damaged", "c/main.tf": "", "c/terraform.tfstate": state() },
    ],
  };
  for (const [name, [step, code, ...rest]] of Object.entries(CASES)) {
    test(name, () => {
      const files = Object.getPrototypeOf(rest.at(-1)) === Object.prototype ? rest.pop() : {};
      const dir = folderWith({ ...module("a"), ...module("b"), ...files });
      return refused(dir, () => step({ dir, env }), code, ...rest);
    });
  }

  test("the primary key, and a read-only file", async () => {
    const dir = folderWith({ ...module("a"), ...module("b") });
    await addKey(NEXT, { dir, env });
    await refused(dir, () => removeKey("old", { dir, env }), "refused", "old is the primary key", "key use next");
    chmodSync(join(dir, "b/main.tf"), 0o444);
    await refused(dir, () => removeKey("next", { dir, env }), "io", "b/main.tf: it is read-only");
  });
});

describe("the command", { concurrency: 2 }, () => {
  test("names the next command with the inputs and the selection of this one", async () => {
    const cwd = folderWith({ ...module("a"), ...module("b"), "old.tfvars": `old = "${env.TF_VAR_old}"` });
    const given =
      "a --exclude *.backup --no-terragrunt --var-file old.tfvars --var next_passphrase=canary-0123456789abcdef";
    const { err } = await ok(tofucrypt([...ADD, ...given.split(" ")], { cwd }));
    const next = "key use next a --exclude '*.backup' --no-terragrunt --var-file old.tfvars --var next_passphrase=...";
    assert.equal(/run: tofucrypt (.*)/.exec(err)[1], next);
  });

  test("prints the text for a block that it cannot edit, does the rest, and exits 1", async () => {
    const json = {
      terraform: {
        encryption: { method: { unencrypted: { plain: {} } }, state: { method: "method.unencrypted.plain" } },
      },
    };
    const cwd = folderWith({ ...module("a"), "b/main.tf.json": JSON.stringify(json) });
    const { status, out, err } = await tofucrypt(ADD, { cwd, env });
    assert.equal(status, 1, err);
    assert.match(err, /b: its encryption block is written in JSON, so it was not edited \[not-covered\]/);
    assert.match(out, /^edited +a\/main.tf\n# To put in b\/main.tf.json:\n.*key_provider "pbkdf2" "next".*fallback/s);

    const TF_ENCRYPTION = literalMethod("main") + bothTargets(["main"]);
    const other = folderWith({ "main.tf": "", "terraform.tfstate": await sealWith({ "main.tf": keyed(1) }, state()) });
    const printed = (await tofucrypt(ADD, { cwd: other, env: { ...env, TF_ENCRYPTION } })).out;
    const [, variable, inside] = /(variable.*?\n\})\n(.*)/s.exec(printed);
    writeFiles(other, { "main.tf": variable });
    const pasted = { cwd: other, env: { ...env, TF_ENCRYPTION: literalMethod("main") + inside } };
    assert.match((await ok(tofucrypt(ADD, pasted))).err, /Nothing to change/);
    assert.match((await ok(tofucrypt(["key", "list"], pasted))).out, /Next: tofucrypt key use next/);
  });

  test("--dry-run prints a diff that git applies, and hides what may be secret", async () => {
    const files = {
      ...module("a"),
      "b/main.tf": OLD.replaceAll("\n", "\r\n").trimEnd(),
      "b/v.tf": VARIABLES,
      "c/main.tf": "",
      "c/terraform.tfstate": state(),
    };
    const [cwd, other] = [folderWith(files), folderWith(files)];
    const { status, out } = await tofucrypt([...ADD, "--dry-run"], { cwd, env });
    assert.equal(status, 2);
    await ok(run("git", ["-c", "core.autocrlf=false", "apply"], { cwd, input: out }));
    await ok(tofucrypt(ADD, { cwd: other, env }));
    assert.deepEqual(snapshot(cwd), snapshot(other));

    const secrets = `locals { a = "${STATE_SECRET}" }\nvariable "b" {\ndefault = <<E\n${STATE_SECRET}\nE\n}\n`;
    const dir = folderWith({
      "main.tf": secrets + terraform(passphraseMethod("old") + literalMethod("raw", 171) + bothTargets(["raw", "old"])),
    });
    const diffs = [await addKey(NEXT, { dir, env, dryRun: true }), await removeKey("old", { dir, env, dryRun: true })];
    assert.match(JSON.stringify(diffs), /passphrase = \(hidden\)/);
    assert.doesNotMatch(JSON.stringify(diffs), /canary|171/);
  });

  test(
    "after a kill or a full disk at any point, each file is whole and the same command finishes",
    needs("signals"),
    async () => {
      const dir = folderWith({ "main.tf": OLD, "variables.tf": `${VARIABLES}variable "kept" {}\n` });
      await addKey(NEXT, { dir, env });
      await useKey("next", { dir, env });
      const before = snapshot(dir);
      await removeKey("old", { dir, env });
      const faultAtStep = async (fault, step) => {
        const cwd = folderWith(before);
        const { err } = await tofucrypt(["key", "remove", "old"], { cwd, env: { ...env, ...faultAt(fault, step) } });
        if (!err.includes("fault at")) return false;
        if (fault === "full") assert.deepEqual(snapshot(cwd), before);
        await removeKey("old", { dir: cwd, env });
        assert.deepEqual(snapshot(cwd), snapshot(dir));
        return true;
      };
      let step = 1;
      while ((await Promise.all([faultAtStep("kill-midway", step), step % 2 && faultAtStep("full", step)]))[0]) step++;
      assert.ok(step > 12, `${step} steps`);
    },
  );

  test("output --format state has only the outputs, and sensitive ones only when asked", async () => {
    const outputs = state().replace(
      '"outputs": {',
      '"outputs": {"id": {"value": [12345678901234567890], "type": ["list", "number"]},',
    );
    const cwd = folderWith({
      "main.tf": keyed(1),
      "terraform.tfstate": await sealWith({ "main.tf": keyed(1) }, outputs),
    });
    const output = (...more) => tofucrypt(["output", "--format", "state", ...more], { cwd });
    const { out, err } = await ok(output());
    assert.deepEqual([Object.keys(JSON.parse(out).outputs), JSON.parse(out).resources], [["id"], []]);
    assert.match(out + err, /12345678901234567890.*left out.*: password/s);
    assertRefused(await output("id", "password"), 1, /password is sensitive/);
    assertRefused(await output("typo"), 1, /no output named typo/);
    const { password } = JSON.parse((await ok(output("password", "--show-sensitive"))).out).outputs;
    assert.deepEqual(password, { sensitive: true, type: "string", value: STATE_SECRET });
  });
});
