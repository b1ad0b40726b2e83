import assert from "node:assert/strict";
import { test } from "node:test";
import { aboutFallbacks, nextSteps } from "../src/cli/audit/wording.ts";
import { blank } from "../src/operations/audit/result.ts";
import { folderWith, tofucrypt } from "./support/run.ts";
import { state } from "./support/samples.ts";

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
