import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { constants } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { parse } from "yaml";
import { tool } from "../../scripts/tools.mjs";
import { BASE_ENV, CLI, folderWith, ok, ROOT, run, start, tofucrypt } from "../support/run.ts";
import { keyed, STATE_SECRET, state } from "../support/samples.ts";
import { resources, tofu } from "../support/tofu.ts";

const NAME = "terraform.tfstate";
const ADDON = join(ROOT, `node_modules/fs-native-extensions/prebuilds/linux-${process.arch}/fs-native-extensions.node`);

/** No Node for musl is at hand, so a small C program stands in for it. */
async function buildMuslProgram() {
  const { out } = await ok(run("nm", ["--dynamic", "--undefined-only", ADDON]));
  const ofNode = out.match(/\b(napi|uv)_\w+/g).filter((name) => name !== "uv_translate_sys_error");
  const cwd = folderWith({ "node.c": ofNode.map((name) => `void ${name}(void) {}\n`).join("") });
  await ok(
    run("musl-gcc", ["-rdynamic", "-o", "musl-lock", join(ROOT, "test/support/musl-lock.c"), "node.c"], { cwd }),
  );
  const program = join(cwd, "musl-lock");
  assert.ok(readFileSync(program).includes("/ld-musl-"));
  return program;
}

test("under musl, the Linux build of the lock loads, holds tofu off, and finds another's lock", async (t) => {
  const program = await buildMuslProgram();
  const cwd = folderWith({ "main.tf": resources(STATE_SECRET) });
  const apply = () => tofu(["apply", "-auto-approve"], { cwd });
  await ok(apply());

  const { child, done } = start(program, [ADDON, NAME], { cwd, input: null });
  t.after(() => child.kill());
  const said = await Promise.race([once(child.stdout, "data").then(String), done.then(({ err }) => err)]);
  assert.equal(said, "0\n");
  assert.match((await apply()).err, /Error acquiring the state lock/);
  assert.equal((await ok(run(program, [ADDON, NAME], { cwd }))).out, `${-constants.errno.EAGAIN}\n`);
  child.stdin.end();
  await done;
  await ok(apply());
});

test("where the system calls itself Alpine, a local write takes the lock", async () => {
  const cwd = folderWith({ "main.tf": keyed(1), [NAME]: state() });
  const env = { NODE_OPTIONS: `${BASE_ENV.NODE_OPTIONS} --require "${join(ROOT, "test/support/alpine.cjs")}"` };
  const ownLoader = await run(process.execPath, ["-e", 'require("fs-native-extensions")'], { cwd: ROOT, env });
  assert.match(ownLoader.err, /linux-\w+-musl/);
  await ok(tofucrypt(["migrate", "--from-plaintext"], { cwd, env }));
  const { err } = await tofucrypt(["exec", "--write", ".", "--", CLI, "rotate"], { cwd, env });
  assert.match(err, /locked by/);
});

test("the project's workflow passes actionlint, and runs npm test on four systems", async () => {
  const path = join(ROOT, ".github/workflows/test.yml");
  await ok(run(tool("actionlint"), [path]));
  const systems = Object.values(parse(readFileSync(path, "utf8")).jobs)
    .filter(({ steps }) => steps.some(({ run }) => run === "npm test"))
    .flatMap(({ container, strategy }) => container ?? strategy.matrix.os);
  assert.deepEqual(systems, ["ubuntu-latest", "macos-latest", "windows-latest", "node:26-alpine"]);
});
