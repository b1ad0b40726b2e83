import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, relative, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { inspect } from "node:util";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const NPM_CLI = join(ROOT, "dist/tofucrypt.cjs");
/** The command under test, as a program for a shell: the executable if scripts/test.mjs names one. */
export const CLI = process.env.TOFUCRYPT_EXECUTABLE ?? NPM_CLI;
export const COMMAND = CLI === NPM_CLI ? [process.execPath, CLI] : [CLI];

const scratch = realpathSync.native(mkdtempSync(join(tmpdir(), "tofucrypt-test-")));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

/** A new folder that holds `files`, and is removed when the tests end. */
export function folderWith(files = {}) {
  const folder = mkdtempSync(join(scratch, "case-"));
  writeFiles(folder, files);
  return folder;
}

export function writeFiles(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
}

/** Every file below a folder, by its relative path, with forward slashes. */
export function snapshot(folder) {
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const paths = files.map((entry) => join(entry.parentPath, entry.name)).sort();
  return Object.fromEntries(paths.map((path) => [relative(folder, path).replaceAll(sep, "/"), readFileSync(path)]));
}

const home = folderWith();
const { TEST_BYTECODE } = process.env;
const preload = (name) => `--require ${JSON.stringify(join(ROOT, `test/support/${name}.cjs`))}`;

/** Nothing of the developer's own environment, so no real credential or endpoint, reaches a test. */
export const BASE_ENV = {
  PATH: process.env.PATH,
  HOME: home,
  // Node would add the real one to a program's environment.
  ...(process.platform === "win32" && { USERPROFILE: home }),
  NODE_OPTIONS: [preload("loopback-only"), ...(TEST_BYTECODE ? [preload("precompiled")] : [])].join(" "),
  ...(TEST_BYTECODE && { TEST_BYTECODE }),
  AWS_EC2_METADATA_DISABLED: "true",
  METADATA_SERVER_DETECTION: "none",
  CHECKPOINT_DISABLE: "1",
  TF_CLI_CONFIG_FILE: "/dev/null",
};

/** Starts a program. `done` resolves to its status, `stdout` as bytes, and `out` and `err` as text. */
export function start(program, args, { cwd, env = {}, input = "" } = {}) {
  const child = spawn(program, args, { cwd, env: { ...BASE_ENV, ...env } });
  const chunks = { stdout: [], stderr: [] };
  for (const name of ["stdout", "stderr"]) child[name].on("data", (chunk) => chunks[name].push(chunk));
  child.stdin.on("error", () => {});
  if (input !== null) child.stdin.end(input);
  const done = new Promise((resolve, reject) => {
    child.on("error", reject);
    child.on("close", (status, signal) => {
      const stdout = Buffer.concat(chunks.stdout);
      resolve({ status, signal, stdout, out: stdout.toString(), err: Buffer.concat(chunks.stderr).toString() });
    });
  });
  return { child, done };
}

export const run = (program, args, options) => start(program, args, options).done;
export const startTofucrypt = (args, options) => start(COMMAND[0], [...COMMAND.slice(1), ...args], options);
export const tofucrypt = (args, options) => startTofucrypt(args, options).done;

/** The result of a run that must succeed. */
export async function ok(running) {
  const result = await running;
  assert.equal(result.status, 0, result.err + result.out.slice(0, 2000));
  return result;
}

/** Checks a refusal's whole contract: the status, nothing on standard output, the cause, a hint, no stack trace. */
export function assertRefused(result, status, cause) {
  assert.match(result.err, cause);
  assert.equal(result.status, status, result.err);
  assert.equal(result.out, "");
  assert.match(result.err, /^hint: /m);
  assert.doesNotMatch(result.err, /^\s+at |unexpected \w*Error/m);
}

/** Checks a rejection: its code, a hint, each pattern or text somewhere in it, and none of the secrets. */
export async function assertFails(running, code, patterns, secrets) {
  const error = await running.then(
    () => assert.fail("it succeeded"),
    (thrown) => thrown,
  );
  const text = [error.message, ...(error.details ?? []), error.hint].join("\n");
  assert.equal(error.code, code, `${text}\n${error.stack}`);
  assert.ok(error.hint, text);
  for (const pattern of patterns)
    assert.ok(pattern.test?.(text) ?? text.includes(pattern), `${pattern} is not in: ${text}`);
  for (const secret of secrets) assert.ok(!inspect(error, { depth: null }).includes(secret), text);
}

const realSetTimeout = setTimeout;

/** Polls until `condition` holds, also under a mock clock. */
export async function until(condition, what, seconds = 60) {
  const deadline = Date.now() + seconds * 1000;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, `gave up waiting for ${what}`);
    await new Promise((resolve) => realSetTimeout(resolve, 20));
  }
}

/** The environment that makes the command meet a fault at its `step`-th change to the disk. See fault.cjs. */
export function faultAt(fault, step) {
  return { FAULT: fault, FAULT_STEP: String(step), NODE_OPTIONS: `${BASE_ENV.NODE_OPTIONS} ${preload("fault")}` };
}

export const jsonLines = ({ out }) =>
  out
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));

/** The files of a git repository with no commit. */
export const CHECKOUT = { ".git/HEAD": "ref: refs/heads/main\n", ".git/objects/.keep": "", ".git/refs/.keep": "" };
