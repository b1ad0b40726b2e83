import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { commandReference } from "../scripts/command-reference.ts";
import { EXIT, exitCodeOf } from "../src/cli/command.ts";
import { COMMANDS_BY_JOB } from "../src/cli/commands/index.ts";
import { GLOBAL_FLAGS } from "../src/cli/flags.ts";
import { sealWith } from "./support/engine.ts";
import { folderWith, jsonLines, ROOT, tofucrypt } from "./support/run.ts";
import { keyed, planArchive, state } from "./support/samples.ts";

// What users' programs rely on. A name may be added to test-vectors/surface.json, and never removed or changed.

const read = (path) => readFileSync(join(ROOT, path), "utf8");
const PINNED = JSON.parse(read("test-vectors/surface.json"));
const names = (object) => Object.keys(object).sort().join(" ");
const flagsOf = (flags) =>
  Object.entries(flags)
    .flatMap(([name, { alias }]) => [name, ...(alias ? [alias] : [])])
    .sort()
    .join(" ");

test("exported names", async () => {
  const types = ["src/index.ts", "src/api/common.ts"].flatMap((path) =>
    Array.from(read(path).matchAll(/export (type )?\{([^}]*)\}/g)).flatMap(([, all, list]) =>
      list
        .split(",")
        .map((name) => name.trim())
        .filter((name) => name && (all || name.startsWith("type "))),
    ),
  );
  assert.deepEqual(
    {
      node: names(await import("tofucrypt")),
      browser: names(await import("../dist/browser/index.js")),
      types: types
        .map((name) => name.replace("type ", ""))
        .sort()
        .join(" "),
    },
    PINNED.exports,
  );
});

test("commands and flags", () => {
  const commands = Object.fromEntries(
    Object.values(COMMANDS_BY_JOB)
      .flat()
      .map(({ name, operands, flags }) => [`${name} ${operands}`.trim(), flagsOf(flags)]),
  );
  assert.deepEqual({ "*": flagsOf(GLOBAL_FLAGS), ...commands }, PINNED.commands);
});

test("error codes and exit codes", () => {
  const codes = Array.from(
    /type ErrorCode =[^;]*;/.exec(read("src/core/errors.ts"))[0].matchAll(/\| "([\w-]+)"/g),
    ([, code]) => [code, exitCodeOf(code)],
  );
  assert.deepEqual({ ...EXIT, errors: Object.fromEntries(codes) }, PINNED.exit);
});

test("JSON fields", async () => {
  const sealed = await sealWith({ "main.tf": keyed(1) }, state());
  const cwd = folderWith({
    "main.tf": keyed(1),
    "terraform.tfstate": sealed,
    "terraform.tfstate.backup": sealed,
    tfplan: planArchive(),
    next: state({ serial: 9 }),
  });
  const fields = {};
  for (const line of Object.keys(PINNED.json)) {
    fields[line] = [...new Set(jsonLines(await tofucrypt([...line.split(" "), "--json"], { cwd })).map(names))];
  }
  assert.deepEqual(fields, PINNED.json);
});

test("the command reference says what --help says", () => {
  assert.equal(read("docs/commands.md"), commandReference(), "run `npm run docs`");
});
