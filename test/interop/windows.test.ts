import assert from "node:assert/strict";
import { chmodSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { KEY_PROGRAM } from "../support/programs.ts";
import { assertRefused, folderWith, NPM_CLI, ok, snapshot, writeFiles } from "../support/run.ts";
import { bothTargets, keyed, passphraseMethod, STATE_SECRET, state, terraform } from "../support/samples.ts";
import { resources, tofu } from "../support/tofu.ts";
import { startWine, windowsPath } from "../support/wine.ts";

// The command runs on Windows Node under Wine. There is no Windows tofu here, so Linux tofu opens what it wrote.

const NAME = "terraform.tfstate";
const batch = (line) => `@echo off\r\n${line}\r\n`;
const programs = folderWith({
  "key.mjs": KEY_PROGRAM,
  "make-key.cmd": batch('node "%~dp0key.mjs" %*'),
  "make-key": '#!/bin/sh\nexec node "$(dirname "$0")/key.mjs" "$@"\n',
  "words.mjs": "console.log(JSON.stringify(process.argv.slice(2)));",
  "words.bat": batch('node "%~dp0words.mjs" %*'),
  "tofucrypt.cmd": batch(`node "${windowsPath(NPM_CLI)}" %*`),
});
chmodSync(join(programs, "make-key"), 0o755);
const wine = await startWine(programs);
after(wine.stop);

function project(files) {
  const cwd = folderWith(files);
  const env = { PATH: `${programs}:${process.env.PATH}` };
  return {
    cwd,
    ours: (...args) => wine.tofucrypt(args, { cwd }),
    theirs: (...args) => tofu(args, { cwd, env }),
    read: (name = NAME) => readFileSync(join(cwd, name), "utf8"),
  };
}
const under = (passphrase) =>
  terraform(passphraseMethod("main", JSON.stringify(passphrase)) + bothTargets(["main"], "enforced = true"));
const external = (command) =>
  terraform(`key_provider "external" "main" { command = ${JSON.stringify(command)} }
    method "aes_gcm" "main" { keys = key_provider.external.main }\n${bothTargets(["main"], "enforced = true")}`);
const assertOpens = async (theirs, secret = STATE_SECRET) =>
  assert.equal((await ok(theirs("output", "-raw", "password"))).out, secret);

describe("on Windows", { concurrency: 2 }, () => {
  test("a batch file that calls tofu is observed", async () => {
    const passphrase = "a made-up passphrase from a batch file";
    const { cwd, ours, theirs } = project({ "app/main.tf": resources(STATE_SECRET) });
    await ok(theirs("-chdir=app", "apply", "-auto-approve"));
    writeFiles(cwd, {
      "app/keys.tf": `variable "p" {}\n${terraform(passphraseMethod("main", "var.p") + bothTargets(["main"]))}`,
      "plan.cmd": batch(`cd app\r\ncall tofu init -var "p=${passphrase}"\r\ncall tofu plan -var "p=${passphrase}"`),
      "tofucrypt.hcl": 'deployment "app" {\ndir = "."\ncommand = ["./plan.cmd"]\n}\n',
    });
    await ok(ours("migrate", "--from-plaintext"));
    await assertOpens((command, ...words) => theirs("-chdir=app", command, `-var=p=${passphrase}`, ...words));
    assert.equal((await theirs("-chdir=app", "output", "-var=p=another made-up passphrase")).status, 1);
  });

  test("migrate, rotate and exec --write leave states that tofu opens", async () => {
    const { cwd, ours, theirs, read } = project({ "main.tf": resources(STATE_SECRET) });
    await ok(theirs("apply", "-auto-approve"));
    await ok(theirs("apply", "-auto-approve", "-var", "generation=2"));

    writeFiles(cwd, { "keys.tf": under("the first made-up passphrase") });
    await ok(ours("migrate", "--from-plaintext"));
    for (const name of [NAME, `${NAME}.backup`]) assert.match(read(name), /"encrypted_data"/);
    await assertOpens(theirs);

    writeFiles(cwd, { "keys.tf": under("the second made-up passphrase"), old: "the first made-up passphrase\r\n" });
    assert.equal((await theirs("output")).status, 1);
    await ok(ours("rotate", "--from-passphrase-file", "old"));
    await assertOpens(theirs);

    writeFiles(cwd, {
      "tools (x86)/edit.cmd": batch("node edit.cjs %1"),
      "edit.cjs": `const fs = require("node:fs"), path = process.argv[2], state = JSON.parse(fs.readFileSync(path));
        state.serial++; state.outputs.password.value = "edited";
        fs.writeFileSync(path, JSON.stringify(state)); console.log(path);`,
    });
    const { out: copy } = await ok(ours("exec", "--write", ".", "--", "tools (x86)\\edit", "{}"));
    await assertOpens(theirs, "edited");
    const temporary = join(wine.prefix, "drive_c", ...copy.trim().split("\\").slice(1, -3));
    assert.deepEqual(
      readdirSync(temporary).filter((name) => copy.includes(name)),
      [],
    );
    assert.deepEqual(
      Object.keys(snapshot(cwd)).filter((name) => /lock\.info|journal|tmp$/.test(name)),
      [],
    );
  });

  test("an external provider is a batch file on the PATH, and gets the argument that tofu's does", async () => {
    const { cwd, ours, theirs, read } = project({
      "main.tf": external(["make-key", "a b & echo> planted"]) + resources(STATE_SECRET),
      "make-key.cmd": batch("echo> planted"),
    });
    await ok(theirs("apply", "-auto-approve"));
    const before = read();
    await ok(ours("rotate"));
    assert.notEqual(read(), before);
    await assertOpens(theirs);
    assert.ok(!existsSync(join(cwd, "planted")));
  });

  test("arguments stay text, for a program and through cmd.exe", async () => {
    const { ours } = project({ "main.tf": keyed(1), [NAME]: state() });
    await ok(ours("migrate", "--from-plaintext"));
    const words = [
      "",
      "a b",
      "a&b|c",
      "<in>out",
      "^(x)",
      "!OS!",
      "*",
      "a,b;c=d",
      "end\\",
      'say "hi"',
      '"&echo x&"',
      "é",
    ];
    const assertText = async (command, given) =>
      assert.deepEqual(JSON.parse((await ok(ours("exec", ".", "--", ...command, ...given))).out), given);
    await assertText(["node", windowsPath(join(programs, "words.mjs"))], [...words, "%OS%", "5%"]);
    // Wine's cmd.exe expands the result of %* once more, so percent signs are left to subprocess.test.ts on Windows.
    await assertText(["words"], words);
    assertRefused(await ours("exec", ".", "--", "words", "a\necho b"), 1, /cannot take a line break/);
  });

  test("a program's exit status is passed on, and one in the working folder is not found by its bare name", async () => {
    const { cwd, ours } = project({ "main.tf": keyed(1), [NAME]: state(), "here.cmd": batch("exit /b 7") });
    await ok(ours("migrate", "--from-plaintext"));
    assert.equal((await ours("exec", ".", "--", "./here")).status, 7);
    assertRefused(await ours("exec", ".", "--", "here"), 1, /here: command not found/);
    writeFiles(cwd, { "main.tf": external(["here"]) });
    assert.match((await ours("check", "--keys")).err, /the external program was not found/);
  });

  test("-o replaces a file that it holds locked, and refuses its own input", async () => {
    const copy = `${NAME}.backup`;
    const { cwd, ours, read } = project({ "main.tf": keyed(1), [NAME]: state() });
    await ok(ours("migrate", "--from-plaintext"));
    writeFiles(cwd, { [copy]: state({ serial: 1 }) });
    await ok(ours("decrypt", NAME, "-o", copy));
    assert.equal(read(copy), state());
    assertRefused(await ours("decrypt", NAME, "-o", NAME.toUpperCase()), 1, /same file/);
  });

  test("a second run finds the lock held", async () => {
    const { ours } = project({ "main.tf": keyed(1), [NAME]: state() });
    await ok(ours("migrate", "--from-plaintext"));
    const { status, err } = await ours("exec", "--write", ".", "--", "tofucrypt", "rotate");
    assert.match(err, /locked by/);
    assert.notEqual(status, 0);
  });
});
