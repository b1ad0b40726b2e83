import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { aboutFallbacks, nextSteps } from "../src/cli/audit/wording.ts";
import { blank } from "../src/operations/audit/result.ts";
import { sealWith } from "./support/engine.ts";
import { folderWith, ok, tofucrypt, writeFiles } from "./support/run.ts";
import { bothTargets, keyed, PASSPHRASE, passphraseMethod, state, terraform } from "./support/samples.ts";

const stepsFor = (status, more) =>
  nextSteps([{ ...blank({ location: "x", error: null }, status), ...more }], {
    repositories: [],
    findings: [],
    scope: { locations: ["."], minKeyVersion: null },
  })
    .map(({ text }) => text)
    .join("\n");

test("a retired key is suggested only for a version that needs another key", () => {
  const version = (code, findings = []) => stepsFor("unreadable", { version: "1", error: { code }, findings });
  assert.match(version("wrong-key"), /^.*retired key.*$/);
  for (const code of ["malformed", "service"]) assert.match(version(code), /^.*could not be read.*$/);
  assert.match(version("malformed", [{ code: "incomplete" }]), /^.*`tofucrypt scrub`.$/);
});

test("a key that is not allowed gets the step that fits where it is", () => {
  const findings = [{ code: "key-not-allowed" }];
  assert.match(stepsFor("current", { findings }), /^Configure an allowed key.*$/);
  assert.match(stepsFor("current", { findings, members: [] }), /^Every member of a key group.*$/);
  assert.match(stepsFor("fallback", { findings, version: "1" }), /^.*`tofucrypt scrub`.$/);
});

test("migrate is not suggested for standard input", async () => {
  const { out } = await tofucrypt(["audit", "-"], { cwd: folderWith(), input: state() });
  assert.match(out, /standard input\n\nChange the secrets.*\n\n1 file/);
});

test("earlier versions are said to need a fallback only if they were not examined", () => {
  const unusedFallbacks = [{ deployment: ".", method: "old", files: 1 }];
  const caveat = (history) => aboutFallbacks({ unusedFallbacks, scope: { history } }).at(-1);
  assert.match(caveat(false), /^Earlier versions/);
  assert.match(caveat(true), /^CI artifacts/);
});

test("rotate is not suggested for a weak copy that it would not reach", () => {
  const findings = [{ code: "weak-pbkdf2" }];
  assert.match(stepsFor("current", { findings }), /`tofucrypt rotate`/);
  assert.doesNotMatch(stepsFor("fallback", { findings, git: { refs: [] } }), /rotate/);
});

test("a bare passphrase sets no PBKDF2 settings for a file to fall short of", async () => {
  const main = terraform(passphraseMethod("main") + bothTargets(["main"]));
  const cwd = folderWith({ "a.tfstate": await sealWith({ "main.tf": main }, state()) });
  await ok(tofucrypt(["audit", "a.tfstate", "--passphrase-env", "P"], { cwd, env: { P: PASSPHRASE } }));
  writeFiles(cwd, { "main.tf": main.replace("200000", "200001") });
  assert.match((await tofucrypt(["audit"], { cwd })).out, /Failed.*weak-pbkdf2/);
});

test("published outputs are no exposure, unless one is sensitive", async () => {
  const outputs = { id: { value: "x", type: "string" }, key: { value: "y", type: "string", sensitive: true } };
  const whole = JSON.stringify({ ...JSON.parse(state()), outputs });
  const cwd = folderWith({ "main.tf": keyed(1), "terraform.tfstate": await sealWith({ "main.tf": keyed(1) }, whole) });
  const publish = async (...flags) => (await ok(tofucrypt(["output", "--format", "state", ...flags], { cwd }))).out;
  const [open, secret] = [await publish(), await publish("--show-sensitive")];
  writeFiles(cwd, { "public/a.json": open, "public/b.tfstate": open, "public/c.gz": gzipSync(open) });
  assert.match((await ok(tofucrypt(["audit"], { cwd }))).out, /b.tfstate .*only published outputs/);
  await ok(tofucrypt(["migrate", "--from-plaintext"], { cwd }));
  for (const name of ["a.json", "b.tfstate"]) assert.equal(readFileSync(join(cwd, "public", name), "utf8"), open);
  for (const name of ["public/a.json", "terraform.tfstate"]) {
    writeFiles(cwd, { [name]: name.endsWith("json") ? secret : open });
    assert.match((await tofucrypt(["audit"], { cwd })).out, new RegExp(`^plaintext +${name}`, "m"));
  }
});
