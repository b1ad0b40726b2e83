import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { assertRefused, folderWith, jsonLines, ok, snapshot, tofucrypt } from "./support/run.ts";
import { bothTargets, PASSPHRASE, passphraseMethod, state, terraform } from "./support/samples.ts";

const KEYED = `variable "p" {}\n${terraform(passphraseMethod("main", "var.p") + bothTargets(["main"]))}`;
const withBackend = (body = "") => `${KEYED}terraform {\nbackend "local" { ${body} }\n}\n`;
const P = `p = "${PASSPHRASE}"\n`;
const perEnvironment = (files) => Object.assign({}, ...["dev", "prod"].map(files));

/** Each layout, and then for "prod" its deployment, its state and the file that its key comes from. */
const LAYOUTS = {
  "envs/prod.tfvars with envs/prod.hcl": [
    (e) => ({
      "app/main.tf": withBackend(),
      [`app/envs/${e}.tfvars`]: P,
      [`app/envs/${e}.hcl`]: `path = "${e}.tfstate"`,
    }),
    ["app/prod", "app/prod.tfstate", "app/envs/prod.tfvars"],
  ],
  "prod.local.tfbackend, with shared variables beside the root modules": [
    (e) => ({
      "stacks/app/main.tf": withBackend(),
      [`envs/${e}.tfvars`]: P,
      [`stacks/app/${e}.local.tfbackend`]: `path = "${e}.tfstate"`,
    }),
    ["stacks/app/prod", "stacks/app/prod.tfstate", "envs/prod.tfvars"],
  ],
  "a variable file for each workspace": [
    (e) => ({ "app/main.tf": KEYED, [`app/${e}.tfvars`]: P }),
    ["app/prod", "app/terraform.tfstate.d/prod/terraform.tfstate", "app/prod.tfvars"],
  ],
  "a backend path from a variable": [
    (e) => ({
      "app/main.tf": `variable "e" {}\n${withBackend('path = "${var.e}.tfstate"')}`,
      [`app/envs/${e}/main.tfvars`]: `${P}e = "${e}"`,
    }),
    ["app/prod", "app/prod.tfstate", "app/envs/prod/main.tfvars"],
  ],
  "a folder for each environment": [
    (e) => ({ [`envs/${e}/main.tf`]: KEYED, [`envs/${e}/secrets.tfvars`]: P, "modules/m/main.tf": 'variable "x" {}' }),
    ["envs/prod", "envs/prod/terraform.tfstate", "envs/prod/secrets.tfvars"],
  ],
  "terraform.tfvars in a folder for each environment, with one root module": [
    (e) => ({
      "app/main.tf": withBackend(),
      [`app/envs/${e}/terraform.tfvars`]: P,
      [`app/envs/${e}/backend.hcl`]: `path = "${e}.tfstate"`,
    }),
    ["app/prod", "app/prod.tfstate", "app/envs/prod/terraform.tfvars"],
  ],
};

describe("init --fleet", { concurrency: 2 }, () => {
  for (const [layout, [files, prod]] of Object.entries(LAYOUTS)) {
    test(layout, async () => {
      const both = [prod.map((text) => text.replaceAll("prod", "dev")), prod];
      const cwd = folderWith({
        ...perEnvironment(files),
        ...Object.fromEntries(both.map(([, path]) => [path, state()])),
      });
      await ok(tofucrypt(["init", "--fleet"], { cwd }));
      const listed = jsonLines(await ok(tofucrypt(["list", "--json"], { cwd })));
      assert.deepEqual(listed.pop().notCovered, []);
      assert.deepEqual(
        listed.map(({ deployment, states, keyInputs }) => [deployment, states[0].location, keyInputs[0]]),
        both.map(([name, path, file]) => [name, path, `passphrase from var.p, set in ${file}`]),
      );
      assert.ok(!String(snapshot(cwd)["tofucrypt.hcl"]).includes(PASSPHRASE));
    });
  }

  test("invents no workspace, and marks what no state confirms", async () => {
    const variables = perEnvironment((e) => ({ [`config/${e}.tfvars`]: P }));
    for (const [files, mark] of [
      [
        { "main.tf": `${KEYED}terraform {\nbackend "s3" { bucket = "made-up" }\n}\n` },
        "the backend lacks key. If Make",
      ],
      [{ "main.tf": KEYED, "terraform.tfstate": state() }, "no workspace has the name of a variable file"],
    ]) {
      const cwd = folderWith({ ...files, ...variables });
      assert.match((await ok(tofucrypt(["init", "--fleet"], { cwd }))).err, /did not confirm 2 of them/);
      const text = String(snapshot(cwd)["tofucrypt.hcl"]);
      assert.match(text, new RegExp(`^# UNSETTLED dev, prod: .*${mark}`, "m"));
      assert.doesNotMatch(text, /workspace +=/);
    }
  });

  test("a file of backend settings serves the root modules beside its folder", async () => {
    const cwd = folderWith({
      "north/config/backend.hcl": 'path = "own.tfstate"',
      ...{ "north/a/dock/main.tf": withBackend(), "north/a/dock/own.tfstate": state() },
      ...{ "north/a/mill/main.tf": withBackend('path = "mill.tfstate"'), "south/dock/main.tf": withBackend() },
    });
    const { out } = await ok(tofucrypt(["init", "--fleet", "-o", "-"], { cwd }));
    assert.deepEqual(out.match(/^(# UNSETTLED.*\n)?deployment .*\n.*\n.*backend_config.*/gm), [
      'deployment "north/a/dock" {\n  dir            = "north/a/dock"\n  backend_config = ["../../config/backend.hcl"]',
    ]);
  });

  test("proposes the command of a Makefile that picks a variable file, and does not run it", async () => {
    const recipe =
      "\ttouch ran; cd app && tofu init -backend-config=path=$(STAGE).tfstate && tofu plan -var-file=$(VARS)";
    for (const [word, file] of [
      ["$(CURDIR)/environments/$(STAGE).tfvars", (e) => `environments/${e}.tfvars`],
      ["../vars/app-${STAGE}.tfvars", (e) => `vars/app-${e}.tfvars`],
      ["$(STAGE)/main.tfvars", (e) => `app/${e}/main.tfvars`],
    ]) {
      const cwd = folderWith({
        ...{ "app/main.tf": withBackend(), Makefile: `STAGE ?= dev\r\nVARS := ${word}\r\nplan:\n${recipe}\n` },
        ...perEnvironment((e) => ({ [file(e)]: P, [`app/${e}.tfstate`]: state() })),
      });
      await ok(tofucrypt(["init", "--fleet"], { cwd }));
      assert.equal(snapshot(cwd).ran, undefined);
      assert.match(String(snapshot(cwd)["tofucrypt.hcl"]), /\["make", "plan", "STAGE=\$\{each.key\}"\]/);
      assert.match(String(snapshot(cwd)["tofucrypt.hcl"]), /toset\(\["dev", "prod"\]\)\n +dir += "\."/);
    }
  });

  test("never overwrites a manifest", async () => {
    const cwd = folderWith({ "main.tf": KEYED, "tofucrypt.hcl": "# mine" });
    assertRefused(await tofucrypt(["init", "--fleet"], { cwd }), 1, /exists already/);
    assert.match((await ok(tofucrypt(["init", "--fleet", "-o", "-"], { cwd }))).out, /^deployment /m);
    assert.equal(String(snapshot(cwd)["tofucrypt.hcl"]), "# mine");
  });
});
