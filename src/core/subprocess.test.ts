import assert from "node:assert/strict";
import { chmodSync } from "node:fs";
import { delimiter, join } from "node:path";
import { test } from "node:test";
import { assertFails, BASE_ENV, folderWith } from "../../test/support/run.ts";
import { runProgram } from "./subprocess.ts";

const programs = folderWith({
  "words.cjs": "console.log(JSON.stringify(process.argv.slice(2)));",
  "words.cmd": '@node "%~dp0words.cjs" %*\r\n',
  words: '#!/bin/sh\nexec node "$0.cjs" "$@"\n',
});
chmodSync(join(programs, "words"), 0o755);

function run(command, { folder = folderWith(), PATH = programs + delimiter + BASE_ENV.PATH } = {}) {
  const limits = { timeoutMs: 60_000, maxOutputBytes: 2 ** 20 };
  return runProgram({ name: "it", command, folder, env: { ...BASE_ENV, PATH }, ...limits }, new Uint8Array(), {});
}

test("a script on the PATH gets each argument as text", async () => {
  const words = ["", "a b", "a&b|c", "^(x)", "!PATH!", "%PATH%", "5%", "$PATH", "end\\", '"&echo x&"'];
  assert.deepEqual(JSON.parse((await run(["words", ...words])).stdout), words);
});

test("a bare name is not looked for in the working folder", () =>
  assertFails(run(["words"], { folder: programs, PATH: BASE_ENV.PATH }), "service", ["it was not found"], []));

test("a program that the system refuses at once is a failure with a hint", () =>
  assertFails(run([join(programs, "words.cjs/x")]), "service", [/it (could not be started|was not found)/], []));
