import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { describe, test } from "node:test";
import { fails, sentenceOf } from "../src/core/findings.ts";
import { audit, list, migrate, rotate } from "../src/index.ts";
import { auditIn, migrateIn, rotateIn, sealWith } from "./support/engine.ts";
import { needs } from "./support/platform.mjs";
import { BASE_ENV, CHECKOUT, folderWith, jsonLines, ok, snapshot, tofucrypt } from "./support/run.ts";
import { bothTargets, keyed, literalMethod, state, target, terraform, UNENCRYPTED } from "./support/samples.ts";

// What a run says of the states that it did not reach, and of those who read the states that it did.

const S = state();
const under = (byte) => sealWith({ "main.tf": keyed(byte) }, S);
const local = (path) => `terraform {\nbackend "local" { path = "${path}" }\n}\n`;
const withFallback = (more = "") =>
  terraform(literalMethod("main", 1) + literalMethod("old", 2) + bothTargets(["main", "old"]) + more);
const COVERED = { "main.tf": withFallback() + local("dev.tfstate"), "dev.tfstate": await under(1) };

describe("not covered", { concurrency: 2 }, () => {
  test("with everything covered, an unused fallback is named", async () => {
    const { summary } = await auditIn(folderWith({ ...COVERED, "dev.tfbackend": 'path = "dev.tfstate"' }));
    assert.deepEqual([summary.notCovered, summary.unusedFallbacks.length], [[], 1]);
  });

  const guesses = {
    "envs/prod.hcl": 'path = "/elsewhere/prod.tfstate"',
    "prod.s3.tfbackend": 'key = "prod"',
    "other/tofucrypt.hcl": "",
    "cloud/atmos.yaml": "",
    "cdk/cdktf.json": "{}",
  };
  const gapsIn = ({ notCovered, findings }) => [
    notCovered.map(({ location }) => location),
    findings.flatMap(({ code, locations }) => (code === "not-covered" ? locations : [])),
  ];
  for (const [name, text] of Object.entries(guesses)) {
    test(`${name} fails every batch command but list, which do the rest`, async () => {
      const dir = folderWith({ ...COVERED, [name]: text });
      for (const job of [audit, migrate, rotate, list]) {
        const summaryOf = async (more) => (await Readable.from(job({ dir, env: BASE_ENV, ...more })).toArray()).at(-1);
        const stops = ({ findings }) => findings.filter((finding) => fails(finding, false)).length;
        const summary = await summaryOf({});
        assert.deepEqual(gapsIn(summary), [[name], [name]]);
        assert.deepEqual([stops(summary), summary.files, summary.counts?.failed ?? 0], [job === list ? 0 : 1, 1, 0]);
        if (job === audit) assert.deepEqual([summary.passed, summary.unusedFallbacks], [false, null]);
        if (job !== list) assert.equal(stops(await summaryOf({ accept: ["not-covered"] })), 0);
      }
    });
  }

  test("each command's exit code says so, and the page names every such file", async () => {
    const cwd = folderWith({ ...COVERED, ...guesses });
    for (const [command, expected] of Object.entries({ audit: 2, migrate: 1, rotate: 1, list: 0 })) {
      assert.equal((await tofucrypt([command, "--json"], { cwd })).status, expected);
      if (command !== "list") await ok(tofucrypt([command, "--accept", "not-covered"], { cwd }));
    }
    const { status, out } = await tofucrypt(["audit", "--format", "html"], { cwd });
    assert.deepEqual([status, Object.keys(guesses).filter((name) => !out.includes(name))], [2, []]);
  });

  test("a Terragrunt unit or stack is a note where a flag left it out, and a failure without terragrunt", async () => {
    const cwd = folderWith({
      ...COVERED,
      "unit/terragrunt.hcl": 'terraform { source = "../module" }',
      "live/terragrunt.stack.hcl": "",
    });
    for (const flag of ["--no-terragrunt", "--no-keys"]) {
      const { notCovered } = jsonLines(await ok(tofucrypt(["audit", "--json", flag], { cwd }))).at(-1);
      assert.deepEqual(notCovered, [
        { location: "live/terragrunt.stack.hcl", reason: "it is a Terragrunt stack that was not generated" },
        { location: "unit", reason: "it is a Terragrunt unit that was not run" },
      ]);
    }
    const { status, out, err } = await tofucrypt(["rotate"], { cwd, env: { PATH: folderWith() } });
    assert.match(
      err + out,
      /stack.hcl: .*not on the path.*--no-terragrunt.*unit: .*not on the path.*1 rekeyed, 2 failed/s,
    );
    assert.equal(status, 1);
  });

  test("a backend's path that cannot be looked at is a failure", needs("symlinks"), async () => {
    const cwd = folderWith({ ...COVERED, "app/main.tf": keyed(1) + local("../loop/app.tfstate") });
    symlinkSync("loop", join(cwd, "loop"));
    for (const command of ["audit", "migrate", "list"]) {
      const result = await tofucrypt([command, "--json"], { cwd });
      const locations = jsonLines(result)
        .at(-1)
        .notCovered.map(({ location }) => location);
      assert.deepEqual([result.status, locations], [1, ["loop/app.tfstate"]]);
    }
  });
});

describe("readers", () => {
  const source = (more = "", path = '"../net/terraform.tfstate"') =>
    `data "terraform_remote_state" "net" {\n${more}\nbackend = "local"\nconfig = { path = ${path} }\n}\n`;
  const reads = (...methods) => `remote_state_data_sources {\n${target("default", methods)}}\n`;
  const checkout = async (app, net = 1) =>
    folderWith({
      ...CHECKOUT,
      "net/main.tf": withFallback(),
      "net/terraform.tfstate": net ? await under(net) : S,
      "app/terraform.tfstate": await under(1),
      ...app,
    });

  const lockedOut = ({ findings }) => findings.filter(({ code }) => code === "reader-locked-out").map(sentenceOf);

  test("audit names each instance that cannot open its state, in child modules too", async () => {
    const cwd = await checkout({
      "app/main.tf": `${withFallback(reads("old"))}module "m" {
        for_each = toset(["a", "b"])
        source = "../modules/m"
        name = "net"
      }`,
      "modules/m/main.tf": `variable "name" {}\n${source("count = 1", '"../${var.name}/terraform.tfstate"')}`,
    });
    const why = "cannot open it: no method in its remote_state_data_sources has that key";
    const { summary } = await auditIn(cwd);
    assert.deepEqual(
      lockedOut(summary),
      ["a", "b"].map(
        (key) => `net/terraform.tfstate: app: module.m["${key}"].data.terraform_remote_state.net[0] ${why}`,
      ),
    );
    assert.equal(summary.needAttention, 1);
  });

  test("a fallback that a reader needs is not called unused", async () => {
    const cwd = await checkout({ "app/main.tf": withFallback(reads("main", "old")) + source() }, 2);
    assert.deepEqual((await auditIn(cwd)).summary.unusedFallbacks, []);
    assert.deepEqual((await auditIn(cwd, { locations: ["app"] })).summary.unusedFallbacks, []);
    await migrateIn(cwd);
    const { unusedFallbacks } = (await auditIn(cwd)).summary;
    assert.deepEqual(unusedFallbacks.map(({ deployment }) => deployment).sort(), ["app", "net"]);
  });

  test("migrate and rotate strand no reader, also from the producer's folder", async () => {
    for (const rewriteIn of [migrateIn, rotateIn]) {
      // The backup is held back with its state.
      const files = {
        "app/main.tf": withFallback(reads("old")) + source(),
        "net/terraform.tfstate.backup": await under(2),
      };
      const cwd = await checkout(files, 2);
      const before = snapshot(cwd);
      for (const dryRun of [true, false]) {
        const { summary } = await rewriteIn(join(cwd, "net"), { dryRun });
        assert.match(
          lockedOut(summary).join(),
          /^terraform.tfstate and 1 more: \.\.\/app: data.terraform_remote_state.net would not be able to open it/,
        );
      }
      assert.deepEqual(snapshot(cwd), before);
    }
  });

  test("the run's variable file does not stand in for the key that a reader outside it has", async () => {
    const byVariable = (more) =>
      `variable "k" { type = number }\n${withFallback(more).replaceAll(/\[1(,1)+\]/g, "[for i in range(32) : var.k]")}`;
    for (const [theirs, stops] of [
      [{ "app/terraform.tfvars": "k = 3" }, ["reader-locked-out"]],
      [{}, []],
    ]) {
      const files = {
        "net/main.tf": byVariable(),
        "net/next.tfvars": "k = 4",
        "app/main.tf": byVariable(reads("main")) + source(),
      };
      const cwd = await checkout({ ...files, ...theirs }, 2);
      const keys = { variableFlags: [{ path: join(cwd, "net/next.tfvars"), label: "next.tfvars" }] };
      assert.deepEqual((await migrateIn(join(cwd, "net"), { keys })).files["terraform.tfstate"].stops, stops);
    }
  });

  test("a reader outside the run that cannot be evaluated is a note when a key changes", async () => {
    const cwd = await checkout({ "app/main.tf": `variable "at" {}\n${source("", "var.at")}` }, 2);
    const said = async () => (await migrateIn(join(cwd, "net"))).summary.warnings.join();
    assert.match(await said(), /app: data.terraform_remote_state.net may read it, and is unchecked/);
    assert.equal(await said(), "");
  });

  test("a reader of plaintext needs an unencrypted fallback", async () => {
    const said = async (config) =>
      lockedOut((await auditIn(await checkout({ "app/main.tf": config + source() }, 0))).summary).join();
    assert.match(await said(withFallback(reads("main"))), /has no unencrypted fallback/);
    assert.equal(await said(withFallback(UNENCRYPTED + reads("main", "unencrypted.plain"))), "");
  });

  test("a source that cannot be evaluated is listed as unchecked", async () => {
    const cwd = await checkout({ "app/main.tf": withFallback() + source("", "terraform_data.x.output") });
    const { notCovered, unusedFallbacks } = (await auditIn(cwd)).summary;
    assert.match(
      `${notCovered[0].location} ${notCovered[0].reason}`,
      /^app: data.terraform_remote_state.net it is unchecked/,
    );
    assert.equal(unusedFallbacks, null);
  });

  test("init writes the reader's block only where the module reads a state", async () => {
    const cwd = folderWith({
      "app/main.tf": 'module "m" { source = "../m" }',
      "m/main.tf": source(),
      "net/main.tf": "",
    });
    const written = async (folder) => (await ok(tofucrypt(["-C", folder, "init", "-o", "-"], { cwd }))).out;
    assert.match(await written("app"), /remote_state_data_sources \{/);
    assert.doesNotMatch(await written("net"), /remote_state_data_sources/);
  });
});
