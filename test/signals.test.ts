import assert from "node:assert/strict";
import { closeSync, constants, existsSync, openSync, readFileSync, readSync, writeFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { constants as os } from "node:os";
import { join } from "node:path";
import { describe, test } from "node:test";
import { KEY, startS3 } from "./stand-ins/s3.ts";
import { sealWith } from "./support/engine.ts";
import { needs } from "./support/platform.mjs";
import { CLI, folderWith, ok, run, start, startTofucrypt, tofucrypt, until, writeFiles } from "./support/run.ts";
import { keyed, literalMethod, PASSPHRASE, passphraseMethod, state, target, terraform } from "./support/samples.ts";

const fromFile = (name) => terraform(passphraseMethod("main", `file("${name}")`) + target("state", ["main"]));
const FILES = { "main.tf": fromFile("secret"), secret: PASSPHRASE, "from-fifo": fromFile("fifo") };
// Larger than a pipe holds.
const PLAINTEXT = state({ secret: "x".repeat(200_000) });
const sealed = await sealWith(FILES, PLAINTEXT);

async function project() {
  const cwd = folderWith({ ...FILES, "terraform.tfstate": sealed });
  await ok(run("mkfifo", ["fifo"], { cwd }));
  return { cwd, fifo: join(cwd, "fifo") };
}

/** Waits until the command is reading, and keeps the writing end open. */
async function silentWriter(fifo) {
  let descriptor;
  await until(() => {
    try {
      descriptor = openSync(fifo, constants.O_WRONLY | constants.O_NONBLOCK);
    } catch {}
    return descriptor !== undefined;
  }, "a reader");
  // More than a pipe holds, so the command is past opening it when this returns.
  await writeFile(fifo, " ".repeat(200_000));
  return descriptor;
}

async function interrupt({ child, done }, signal) {
  child.kill(signal);
  await until(() => child.exitCode !== null || child.signalCode !== null, "the end").finally(() =>
    child.kill("SIGKILL"),
  );
  return done;
}

describe("a wait on a named pipe", { concurrency: 3 }, () => {
  for (const [signal, ...args] of [
    ["SIGTERM", "decrypt", "fifo"],
    ["SIGINT", "inspect", "fifo"],
    ["SIGHUP", "decrypt", ".", "--passphrase-file", "fifo"],
    ["SIGTERM", "decrypt", ".", "--config", "fifo"],
    ["SIGTERM", "rotate", "--from-passphrase-file", "fifo"],
  ]) {
    test(`${signal} ends ${args.join(" ")} with its exit code`, needs("linux"), async () => {
      const { cwd, fifo } = await project();
      const running = startTofucrypt(args, { cwd });
      const writer = await silentWriter(fifo);
      const { status } = await interrupt(running, signal).finally(() => closeSync(writer));
      assert.equal(status, 128 + os.signals[signal]);
    });
  }

  test("SIGTERM ends a rotate that waits for --var-file, and releases the lock", needs("linux"), async () => {
    const { cwd, fifo } = await project();
    writeFileSync(join(cwd, "main.tf"), `variable "p" {}\n${fromFile("secret").replace('file("secret")', "var.p")}`);
    const running = startTofucrypt(["rotate", "--var-file", "fifo"], { cwd });
    const writer = await silentWriter(fifo);
    assert.equal((await interrupt(running, "SIGTERM").finally(() => closeSync(writer))).status, 143);
    assert.ok(!existsSync(join(cwd, ".terraform.tfstate.lock.info")));
  });

  for (const command of ["decrypt", "rotate"]) {
    test(`SIGTERM ends a ${command} that waits in file()`, async () => {
      const { cwd, fifo } = await project();
      const running = startTofucrypt([command, ".", "--config", "from-fifo"], { cwd });
      const writer = await silentWriter(fifo);
      assert.equal((await interrupt(running, "SIGTERM").finally(() => closeSync(writer))).signal, "SIGTERM");
      assert.deepEqual(readFileSync(join(cwd, "terraform.tfstate")), sealed);
      await ok(tofucrypt(["rotate"], { cwd }));
    });
  }

  test("file() does not begin one under a remote lock, which a signal would then leave behind", async (t) => {
    const service = await startS3();
    t.after(service.close);
    const place = service.fresh();
    const { cwd } = await project();
    const methods = literalMethod("first", 1) + passphraseMethod("main", 'file("fifo")');
    const block = terraform(methods + target("state", ["first", "main"]));
    writeFiles(cwd, { "main.tf": `${block}terraform {\n${place.backend}\n}\n` });
    place.put("default", await sealWith({ "main.tf": keyed(1) }, state()));
    // Just before our lock, someone stores the state under the fallback.
    place.onRequest(({ step }) => void (step === "PUT lock" && place.put("default", sealed)));
    const { status, err } = await tofucrypt(["rotate", place.url("default")], { cwd, env: place.env });
    assert.match(err, /it is a pipe, .* while locks are held/);
    assert.deepEqual([status, place.bucket.current(`${KEY}.tflock`)], [1, undefined]);
    assert.deepEqual(Buffer.from(place.get("default")), Buffer.from(sealed));
  });

  test("SIGTERM ends a decrypt whose -o is not read", async () => {
    const { cwd, fifo } = await project();
    const reader = openSync(fifo, constants.O_RDONLY | constants.O_NONBLOCK);
    const running = startTofucrypt(["decrypt", ".", "-o", "fifo"], { cwd });
    await until(() => {
      try {
        return readSync(reader, Buffer.alloc(1)) > 0;
      } catch {
        return false;
      }
    }, "the first byte");
    assert.equal((await interrupt(running, "SIGTERM").finally(() => closeSync(reader))).signal, "SIGTERM");
  });

  test("what a late writer sends is read whole", async () => {
    for (const [content, ...args] of [
      [sealed, "fifo"],
      [PASSPHRASE, ".", "--passphrase-file", "fifo"],
      [PASSPHRASE, ".", "--config", "from-fifo"],
    ]) {
      const { cwd, fifo } = await project();
      const [{ out }] = await Promise.all([ok(tofucrypt(["decrypt", ...args], { cwd })), writeFile(fifo, content)]);
      assert.equal(out, PLAINTEXT);
    }
  });

  test("so is a pipe whose writer has ended, even an empty one", async () => {
    const { cwd } = await project();
    const piped = (text) =>
      run("sh", ["-c", `printf '${text}' | "$@" decrypt . --passphrase-file /dev/stdin`, "sh", CLI], {
        cwd,
      });
    assert.equal((await ok(piped(PASSPHRASE))).out, PLAINTEXT);
    assert.match((await piped("")).err, /holds no passphrase/);
  });
});

test(
  "when its terminal closes, exec removes the plaintext and passes the command's status on",
  needs("linux"),
  async () => {
    const cwd = folderWith({
      "main.tf": keyed(1),
      "terraform.tfstate": state(),
      // The shell outlives the terminal, to record the status.
      "session.sh": `trap : HUP\n"$CLI" exec terraform.tfstate -- sh wait.sh {}\necho $? > status.tmp\nmv status.tmp status\n`,
      "wait.sh": 'echo "$1" > path.tmp\nmv path.tmp path\nwhile [ -t 0 ]; do sleep 0.05; done\nexit 7\n',
    });
    await ok(tofucrypt(["migrate", "--from-plaintext"], { cwd }));
    const env = { CLI, SHELL: "/bin/sh" };
    const { child } = start("script", ["-qc", "exec sh session.sh", "/dev/null"], { cwd, env, input: null });
    await until(() => existsSync(join(cwd, "path")), "the command").finally(() => child.kill("SIGKILL"));
    await until(() => existsSync(join(cwd, "status")), "the status");
    const text = (name) => readFileSync(join(cwd, name), "utf8").trim();
    assert.deepEqual([text("status"), existsSync(text("path"))], ["7", false]);
  },
);
