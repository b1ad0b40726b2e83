import assert from "node:assert/strict";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { tool } from "../../scripts/tools.mjs";
import { folderWith, jsonLines, ok, run, tofucrypt, writeFiles } from "../support/run.ts";
import { bothTargets, keyed, PASSPHRASE, passphraseMethod, STATE_SECRET, terraform } from "../support/samples.ts";
import { RELEASES, resources, tofu } from "../support/tofu.ts";

const data = (name, body = "") => `resource "terraform_data" "${name}" {\n${body}\n}\n`;
const BEFORE = `${["kept", "updated", "replaced", "swapped", "deleted", "old", "forgotten"].map((name) => data(name)).join("")}
  output "same" { value = 1 }
  output "changed" { value = 1 }
  output "gone" { value = 1 }`;
const after = (removed) => `
  ${data("kept")}${data("new")}${data("imported")}
  ${data("created", 'for_each = toset(["a b", "é\\"]"])')}
  ${data("updated", `input = "${STATE_SECRET}"`)}
  ${data("replaced", "triggers_replace = 1")}
  ${data("swapped", "triggers_replace = 1\nlifecycle { create_before_destroy = true }")}
  data "terraform_remote_state" "later" {
    backend    = "local"
    depends_on = [terraform_data.updated]
  }
  moved {
    from = terraform_data.old
    to   = terraform_data.new
  }
  import {
    to = terraform_data.imported
    id = "${STATE_SECRET}"
  }
  removed {
    from = terraform_data.forgotten
    ${removed}
  }
  output "same" { value = 1 }
  output "changed" { value = 2 }
  output "added" { value = "${STATE_SECRET}" }`;

function expectedChanges({ resource_changes }) {
  const changes = resource_changes.map(({ address, previous_address, change: { actions, importing } }) => {
    const own = actions.length === 2 ? ["replace"] : actions.filter((action) => action !== "no-op");
    return [address, [importing && "import", previous_address && "move", ...own].filter(Boolean)];
  });
  return Object.fromEntries(changes.filter(([, actions]) => actions.length > 0));
}

for (const program of ["tofu-1.11.5", "tofu-1.9.1", "terraform"]) {
  test(`show agrees with ${program} on every kind of action`, async () => {
    const encryption = program === "terraform" ? "" : keyed(1);
    const cwd = folderWith({ "main.tf": BEFORE, "key.tf": encryption });
    const theirs = async (...args) =>
      (await ok(run(tool(program), args, { cwd, env: { TF_CLI_ARGS: "-no-color" } }))).out;
    await theirs("apply", "-auto-approve");
    await theirs("plan", "-out=idle");
    await ok(tofucrypt(["show", "idle", "--detailed-exitcode"], { cwd }));
    writeFiles(cwd, { "main.tf": after(program === "tofu-1.9.1" ? "" : "lifecycle { destroy = false }") });
    const printed = /^Plan: .*$/m.exec(await theirs("plan", "-out=tfplan"))[0];
    const json = JSON.parse(await theirs("show", "-json", "tfplan"));
    const pulled = JSON.parse(await theirs("state", "pull"));

    const ours = JSON.parse((await ok(tofucrypt(["show", "tfplan", "--json"], { cwd }))).out);
    assert.deepEqual(
      Object.fromEntries(ours.changes.map(({ address, actions }) => [address, actions])),
      expectedChanges(json),
    );
    assert.equal(new Set(ours.changes.flatMap(({ actions }) => actions)).size, 8);
    const outputs = Object.entries(json.output_changes).flatMap(
      ([
        name,
        {
          actions: [action],
        },
      ]) => (action === "no-op" ? [] : [{ name, action }]),
    );
    assert.deepEqual(
      [ours.outputs, ours.release, ours.serial, ours.lineage],
      [outputs, json.terraform_version, pulled.serial, pulled.lineage],
    );
    const { status, out } = await tofucrypt(["show", "tfplan", "--detailed-exitcode"], { cwd });
    // Only OpenTofu from 1.10 prints the last total.
    assert.ok(out.includes(`${printed.replace(", 1 to forget", "").slice(0, -1)}, 1 to forget.`), `${printed}\n${out}`);
    assert.deepEqual([status, out.includes(STATE_SECRET)], [2, false]);
  });
}

const withVariable = `variable "p" {}\n${terraform(passphraseMethod("main", "var.p") + bothTargets(["main"], "enforced = true"))}`;

for (const release of RELEASES) {
  test(`${release}: one job plans, one reviews with no tofu, one applies`, async () => {
    const [planning, reviewing, applying] = [1, 2, 3].map(() =>
      folderWith({ "main.tf": withVariable + resources(STATE_SECRET) }),
    );
    const env = { TF_VAR_p: PASSPHRASE };
    await ok(tofu(["plan", "-out=tfplan"], { cwd: planning, env, release }));
    for (const job of [reviewing, applying]) copyFileSync(join(planning, "tfplan"), join(job, "tfplan"));
    const { status, out } = await tofucrypt(["show", "tfplan", "--format", "markdown", "--detailed-exitcode"], {
      cwd: reviewing,
      env,
    });
    assert.equal(status, 2);
    assert.match(out, /^### Plan: 1 to add.*\+ create +terraform_data.db/s);
    assert.ok(!out.includes(PASSPHRASE) && !out.includes(STATE_SECRET));
    await ok(tofu(["apply", "tfplan"], { cwd: applying, env, release }));
    assert.match((await ok(tofucrypt(["show", "."], { cwd: applying, env }))).out, /terraform_data.db/);

    writeFiles(planning, { old: PASSPHRASE });
    const next = { cwd: planning, env: { TF_VAR_p: "the-next-made-up-passphrase" } };
    assert.match(
      (await ok(tofucrypt(["rotate", "tfplan", "--from-passphrase-file", "old"], next))).err,
      /must be planned again/,
    );
  });
}

test("a resource moves between two states under different keys", async () => {
  const cwd = folderWith({
    "a/key.tf": keyed(1),
    "a/main.tf": data("stays") + data("moves"),
    "b/key.tf": keyed(2),
    "b/main.tf": data("own"),
  });
  for (const name of ["a", "b"]) await ok(tofu(["apply", "-auto-approve"], { cwd: join(cwd, name) }));
  const move = [
    tool("terraform"),
    "state",
    "mv",
    "-state={1}",
    "-state-out={2}",
    "terraform_data.moves",
    "terraform_data.moves",
  ];
  await ok(tofucrypt(["exec", "--write", "a", "b", "--", ...move], { cwd }));
  writeFiles(cwd, { "a/main.tf": data("stays"), "b/main.tf": data("own") + data("moves") });
  for (const name of ["a", "b"]) await ok(tofu(["plan", "-detailed-exitcode"], { cwd: join(cwd, name) }));
});

for (const release of RELEASES) {
  test(`${release}: audit --secrets names what a plain plan and its dump expose`, async () => {
    const cwd = folderWith({
      "main.tf": `${resources(STATE_SECRET)}
        variable "token" { sensitive = true }
        variable "unset" {
          type      = string
          sensitive = true
          default   = null
        }
        resource "terraform_data" "api" { input = { token = var.token, unset = var.unset } }`,
    });
    const options = { cwd, release, env: { TF_VAR_token: PASSPHRASE } };
    await ok(tofu(["apply", "-auto-approve"], options));
    await ok(tofu(["plan", "-out=tfplan"], options));
    writeFiles(cwd, { "plan.json": (await ok(tofu(["show", "-json", "tfplan"], options))).out });
    const audited = await tofucrypt(["audit", "--secrets", "--json"], { cwd });
    const namesIn = (file) =>
      jsonLines(audited)
        .find(({ location }) => location === file)
        .secrets.sort();
    assert.deepEqual(namesIn("tfplan"), ["output.password", "terraform_data.api.input.token", "var.token"]);
    assert.deepEqual(namesIn("plan.json"), ["output.password", "terraform_data.api.input", "var.token"]);
    assert.ok(!audited.out.includes(PASSPHRASE) && !audited.out.includes(STATE_SECRET));
  });

  test(`${release} opens a state without terraform_version once we have encrypted it`, async () => {
    const cwd = folderWith({ "main.tf": resources(STATE_SECRET) });
    await ok(tofu(["apply", "-auto-approve"], { cwd, release }));
    const { terraform_version: _, ...state } = JSON.parse((await ok(tofu(["state", "pull"], { cwd, release }))).out);
    writeFiles(cwd, { "terraform.tfstate": JSON.stringify(state) });
    await ok(tofu(["plan", "-detailed-exitcode"], { cwd, release }));
    writeFiles(cwd, { "key.tf": keyed(1) });
    await ok(tofucrypt(["migrate", "--from-plaintext"], { cwd }));
    await ok(tofu(["plan", "-detailed-exitcode"], { cwd, release }));
    const plain = await ok(tofucrypt(["decrypt", "."], { cwd }));
    assert.match((await tofucrypt(["audit", "-", "--secrets"], { cwd, input: plain.stdout })).out, /output\.password/);
  });
}
