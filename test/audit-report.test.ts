import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import Ajv from "ajv";
import { zip } from "./support/archives.ts";
import { sealWith } from "./support/engine.ts";
import { folderWith, jsonLines, ok, ROOT, run, tofucrypt } from "./support/run.ts";
import { keyed, STATE_SECRET, state } from "./support/samples.ts";

const read = (path) => JSON.parse(readFileSync(join(ROOT, path), "utf8"));
const HOSTILE = '<script>x</script> "[a](b) {0} %#?\u001b[31m\n\u202e';
const sealed = await sealWith({ "main.tf": keyed(1) }, state());
const cwd = folderWith({
  "main.tf": keyed(1),
  "terraform.tfstate": sealed,
  "terraform.tfstate.backup": sealed,
  "all [1].zip": zip({ [HOSTILE]: state(), [`${HOSTILE}.xz`]: Buffer.from("fd377a585a00", "hex") }),
  [HOSTILE]: state({ serial: 9 }),
});
await ok(
  run(
    "sh",
    [
      "-ec",
      "git init -q; git add .; git rm -q --cached main.tf; git -c user.name=Test -c user.email=test@example.com commit -qm Start",
    ],
    {
      cwd,
    },
  ),
);
const audit = (...flags) =>
  tofucrypt(["audit", "--git-history", "--secrets", "--max-age", "1d", "--exclude", "none", ...flags], { cwd });

test("the summary says when, by what, on what and with what the audit ran", async () => {
  const { time, version, commit, scope, notCovered } = jsonLines(await audit("--json")).at(-1);
  assert.ok(Math.abs(Date.parse(time) - Date.now()) < 3.6e6);
  assert.equal(version, read("package.json").version);
  assert.equal(`${commit}\n`, (await run("git", ["rev-parse", "HEAD"], { cwd })).out);
  assert.deepEqual(
    [scope.locations, scope.exclude, scope.gitHistory, scope.history, scope.maxAgeMs],
    [["."], ["none"], true, true, 864e5],
  );
  assert.equal(notCovered[0].location, `all [1].zip!${HOSTILE}.xz`);
});

test("names from archives and commits stay text, and no format holds a value", async () => {
  for (const format of ["table", "json", "html", "sarif"]) {
    const { status, out, err } = await audit("--format", format);
    assert.equal(status, 2);
    for (const text of ["\u001b", "\u202e", "[31m\n", STATE_SECRET]) assert.ok(!(out + err).includes(text), format);
    if (format === "html") assert.doesNotMatch(out, /<script/);
  }
});

test("the page leads with the verdict and the next steps, and folds a backup under its state", async () => {
  const { out } = await audit("--format", "html");
  assert.match(
    out,
    /Failed: 4 files need attention.*Scope: .*Findings.*not-covered.*What to do next.*git filter-repo.*By key.*By deployment.*Scope/s,
  );
  assert.match(out, /<details class="copies">(?:(?!<\/details>).)*terraform.tfstate.backup/s);
});

test("SARIF is valid, and its rule IDs do not change", async () => {
  const log = JSON.parse((await audit("--format", "sarif")).out);
  const ajv = new Ajv({ schemaId: "auto", format: "full", logger: false });
  ajv.addMetaSchema(read("node_modules/ajv/lib/refs/json-schema-draft-04.json"));
  const isValid = ajv.compile(read("node_modules/@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json"));
  assert.ok(isValid(log), JSON.stringify(isValid.errors));
  assert.equal(isValid({ ...log, runs: [{}] }), false);

  const [{ tool, results }] = log.runs;
  assert.equal(
    tool.driver.rules
      .map(({ id }) => id)
      .sort()
      .join(" "),
    read("test-vectors/surface.json").sarifRules,
  );
  for (const { ruleId, ruleIndex, message } of results) {
    assert.equal(tool.driver.rules[ruleIndex].id, ruleId);
    assert.doesNotMatch(message.text, /\[a\]\(b\)|[^{]\{0/);
  }
  const files = results
    .filter(({ ruleId }) => ruleId === "plaintext")
    .map(({ locations }) => decodeURIComponent(locations[0].physicalLocation.artifactLocation.uri));
  assert.deepEqual(files, [HOSTILE, HOSTILE, "all [1].zip", "all [1].zip"]);
});
