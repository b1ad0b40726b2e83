// Tries the executable that `npm run package` built, or the one named, before it is published. It checks what can
// break on one system alone: starting without Node, the cryptography, the lock's addon, and the licence texts.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, mkdtempSync, readFileSync, renameSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { EXECUTABLE } from "./executable-name.mjs";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
/** A state that OpenTofu encrypted. */
const VECTOR = join(ROOT, "test-vectors/conformance/pbkdf2-defaults");
const executable = resolve(process.argv[2] ?? join(ROOT, EXECUTABLE));
const { version } = JSON.parse(readFileSync(join(ROOT, "package.json")));
const vector = JSON.parse(readFileSync(join(VECTOR, "case.json")));

const home = mkdtempSync(join(tmpdir(), "tofucrypt-smoke-"));
process.on("exit", () => rmSync(home, { recursive: true }));
const cwd = join(home, "project");
const state = join(cwd, "terraform.tfstate");
cpSync(VECTOR, cwd, { recursive: true });
renameSync(join(cwd, "input"), state);

const env = { ...vector.env, PATH: home, HOME: home, USERPROFILE: home };
const attempt = (...args) => spawnSync(executable, args, { cwd, env, timeout: 120_000 });
function tofucrypt(...args) {
  const { status, signal, error, stdout, stderr } = attempt(...args);
  assert.equal(status, 0, `tofucrypt ${args[0]} failed: ${error ?? signal ?? stderr}`);
  return stdout;
}
const plaintextDigest = () => createHash("sha256").update(tofucrypt("decrypt", ".")).digest("hex");

assert.equal(String(tofucrypt("--version")), `${version}\n`);
assert.equal(plaintextDigest(), vector.sha256);

const before = readFileSync(state);
assert.match(String(attempt("exec", "--write", ".", "--", executable, "rotate").stderr), /\blocked\b/);
assert.deepEqual(readFileSync(state), before);
tofucrypt("rotate");
assert.notDeepEqual(readFileSync(state), before);
assert.equal(plaintextDigest(), vector.sha256);

const beside = (ending) => readFileSync(executable.replace(/(\.exe)?$/, ending), "utf8");
assert.match(beside(".packages.txt"), /^fs-native-extensions \d/m);
assert.ok(beside(".licenses.txt").includes("Copyright Node.js contributors"), "Node's licence was not found");
console.log(`${executable} passed`);
