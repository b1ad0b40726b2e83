import assert from "node:assert/strict";
import { test } from "node:test";
import { COMMANDS_BY_JOB } from "../src/cli/commands/index.ts";
import { GLOBAL_FLAGS } from "../src/cli/flags.ts";
import { commandHelp, overview, sharedFlagsHelp } from "../src/cli/help.ts";
import { ok, tofucrypt } from "./support/run.ts";

const COMMANDS = Object.values(COMMANDS_BY_JOB).flat();
const [WIDTH, HEIGHT] = [100, 60];
const unwrapped = (text) => text.replace(/\s+/g, " ");

test("each help fits two screens", () => {
  for (const help of [overview(COMMANDS_BY_JOB, WIDTH), ...COMMANDS.map((command) => commandHelp(command, WIDTH))]) {
    const lines = help.trimEnd().split("\n");
    assert.ok(lines.length <= HEIGHT, `${lines[0]} has ${lines.length} lines`);
    assert.deepEqual(
      lines.filter((line) => line.length > WIDTH),
      [],
    );
  }
});

test("a command's help names each of its flags, and it or `help flags` explains that flag", () => {
  const shared = unwrapped(sharedFlagsHelp(COMMANDS_BY_JOB, WIDTH));
  for (const command of COMMANDS) {
    const help = unwrapped(commandHelp(command, WIDTH));
    for (const [name, { describe }] of Object.entries({ ...command.flags, ...GLOBAL_FLAGS })) {
      assert.ok(help.includes(` --${name} `), `${command.name} --${name}`);
      assert.ok((help + shared).includes(describe), `${command.name} --${name}`);
    }
  }
});

test("`help` takes a command, or the word flags", async () => {
  const [all, one, flags] = await Promise.all(
    [[], ["key", "add"], ["flags"]].map((words) => ok(tofucrypt(["help", ...words]))),
  );
  assert.match(all.out, /^Usage: tofucrypt COMMAND/);
  assert.match(one.out, /^Usage: tofucrypt key add .*`tofucrypt help flags`/s);
  assert.match(flags.out, /^ {2}--from-config VALUE +Also try/m);
});
