import assert from "node:assert/strict";
import { cpSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { EXECUTABLE, RELEASE_NODE } from "../../scripts/executable-name.mjs";
import { tool } from "../../scripts/tools.mjs";
import { grouped, phrase } from "../support/groups.ts";
import { folderWith, ok, ROOT, run } from "../support/run.ts";
import { STATE_SECRET } from "../support/samples.ts";
import { resources, tofu } from "../support/tofu.ts";

// The other tests run an executable that obeys NODE_OPTIONS. This one builds and runs what a release has.

const node = tool(`node-${RELEASE_NODE}`);
const checkout = folderWith();
for (const path of readFileSync(join(ROOT, ".dockerignore"), "utf8").match(/(?<=^!).*/gm))
  cpSync(join(ROOT, path), join(checkout, path), { recursive: true });
symlinkSync(join(ROOT, "node_modules"), join(checkout, "node_modules"));
const built = await ok(run(node, ["scripts/package.mjs"], { cwd: checkout }));
const executable = join(checkout, EXECUTABLE);

test("the executable of the releases' Node builds as supported, and passes the smoke test", async () => {
  assert.doesNotMatch(built.err, /do not support/);
  await ok(run(node, ["scripts/smoke-test.mjs"], { cwd: checkout }));
});

test("it ignores NODE_OPTIONS, also as tofu's key provider, and hands the variable on", async () => {
  const link = join(folderWith(), "tofucrypt");
  symlinkSync(executable, link);
  const cwd = folderWith({
    ...grouped(phrase("ci")),
    "resources.tf": resources(STATE_SECRET),
    "tracer.cjs": 'console.log("tracing started")',
  });
  const PATH = `${dirname(link)}:${process.env.PATH}`;
  for (const NODE_OPTIONS of ["--require ./missing.cjs", "--require ./tracer.cjs", "--no-such-option"]) {
    const options = { cwd, env: { PATH, NODE_OPTIONS } };
    await ok(tofu(["apply", "-auto-approve"], options));
    assert.equal((await ok(run(link, ["output", "-raw", "generation"], options))).out, "1");
    const inner = ["exec", ".", "--", "sh", "-c", 'printf %s "$NODE_OPTIONS"'];
    assert.equal((await ok(run(link, inner, options))).out, NODE_OPTIONS);
  }
});
