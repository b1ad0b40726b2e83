import assert from "node:assert/strict";
import { existsSync, linkSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { gzipSync } from "node:zlib";
import { sealWith } from "./support/engine.ts";
import { needs } from "./support/platform.mjs";
import { assertRefused, CLI, folderWith, ok, run, snapshot, startTofucrypt, tofucrypt, until } from "./support/run.ts";
import {
  bothTargets,
  literalMethod,
  PASSPHRASE,
  passphraseMethod,
  planArchive,
  STATE_SECRET,
  state,
  target,
  terraform,
} from "./support/samples.ts";

const CONFIG = { "main.tf": terraform(literalMethod("main") + bothTargets(["main"])) };
const sealed = await sealWith(CONFIG, state());
const edited = (change) => JSON.stringify({ ...JSON.parse(sealed), ...change });

describe("encrypt and decrypt", { concurrency: 2 }, () => {
  for (const [kind, plaintext] of Object.entries({ state: Buffer.from(state()), plan: planArchive() })) {
    test(`a ${kind} passes through the standard streams byte for byte`, async () => {
      const cwd = folderWith(CONFIG);
      const { stdout: input, err } = await ok(tofucrypt(["encrypt"], { cwd, input: plaintext }));
      assert.equal(err, "");
      assert.equal("serial" in JSON.parse(input), kind === "state");
      assert.deepEqual((await ok(tofucrypt(["decrypt", "-"], { cwd, input }))).stdout, plaintext);
    });
  }

  test(
    "-o makes a private file, also in place of a readable one, and paths start at -chdir",
    needs("modes"),
    async () => {
      const cwd = folderWith({ "infra/main.tf": CONFIG["main.tf"], "infra/in": sealed, "infra/out": "old" });
      await ok(tofucrypt(["-chdir=infra", "decrypt", "in", "-o", "out"], { cwd }));
      assert.deepEqual(Object.keys(snapshot(cwd)), ["infra/in", "infra/main.tf", "infra/out"]);
      assert.equal(readFileSync(join(cwd, "infra/out"), "utf8"), state());
      assert.equal(statSync(join(cwd, "infra/out")).mode & 0o777, 0o600);
    },
  );

  test("-o is refused when it is the input by any path or link", needs("sh", "symlinks"), async () => {
    const cwd = folderWith({ ...CONFIG, in: sealed, "key.txt": PASSPHRASE });
    symlinkSync("in", join(cwd, "soft"));
    linkSync(join(cwd, "in"), join(cwd, "hard"));
    for (const output of ["./in", "soft", "hard"]) {
      assertRefused(await tofucrypt(["decrypt", "in", "-o", output], { cwd }), 1, /same file/);
    }
    assertRefused(await run("sh", ["-c", '"$0" decrypt -o in < in', CLI], { cwd }), 1, /same file/);
    assertRefused(
      await tofucrypt(["decrypt", "in", "--passphrase-file=key.txt", "-o", "key.txt"], { cwd }),
      1,
      /same file/,
    );
    assert.deepEqual(readFileSync(join(cwd, "in")), sealed);
  });

  test("a state and its passphrase as PowerShell saves them, on a path with spaces and accents", async () => {
    const utf16 = (text) => Buffer.from(`\ufeff${text}\r\n`, "utf16le");
    const cwd = folderWith({ "Mes données/état 1": utf16(state()), "clé 1.txt": utf16(PASSPHRASE) });
    const { stdout } = await ok(
      tofucrypt(["encrypt", "Mes données/état 1", "--passphrase-file", "clé 1.txt"], { cwd }),
    );
    const options = { cwd, input: utf16(JSON.stringify(JSON.parse(stdout), null, 4)), env: { KEY: PASSPHRASE } };
    assert.equal((await ok(tofucrypt(["decrypt", "--passphrase-env", "KEY"], options))).out, `${state()}\r\n`);
  });

  test("the three ways to give a passphrase agree, under any provider name", async () => {
    const cwd = folderWith({
      "key.txt": `${PASSPHRASE}\r\n`,
      "inner.hcl": passphraseMethod("ci") + target("state", ["ci"]),
    });
    const input = (
      await ok(tofucrypt(["encrypt", "--passphrase-file", "key.txt", "--key-name", "ci"], { cwd, input: state() }))
    ).stdout;
    assert.deepEqual(Object.keys(JSON.parse(input).meta), ["key_provider.pbkdf2.ci"]);
    for (const flags of [
      ["--passphrase-env", "KEY"],
      ["--config", "inner.hcl"],
    ]) {
      assert.equal((await ok(tofucrypt(["decrypt", ...flags], { cwd, input, env: { KEY: PASSPHRASE } }))).out, state());
    }
  });

  test(
    "a large file, which is decoded over itself, opens under a second key, also from a pipe",
    needs("sh"),
    async () => {
      const large = state({ secret: "é".repeat(2 ** 20) });
      const cwd = folderWith({
        "main.tf": terraform(literalMethod("new", 2) + literalMethod("old") + target("state", ["new", "old"])),
        in: await sealWith(CONFIG, large),
      });
      assert.ok((await ok(tofucrypt(["decrypt", "in"], { cwd }))).out === large);
      assert.ok((await ok(run("sh", ["-c", 'cat in | "$0" decrypt /dev/stdin', CLI], { cwd }))).out === large);
    },
  );

  test("an interrupt ends an external program and writes nothing", needs("sh", "signals"), async () => {
    const hang = 'key_provider "external" "k" { command = ["sh", "-c", "echo $$ > tmp; mv tmp pid; exec sleep 100"] }';
    const cwd = folderWith({
      "main.tf": terraform(
        `${hang}\nmethod "aes_gcm" "m" { keys = key_provider.external.k }\n${target("state", ["m"])}`,
      ),
    });
    const { child, done } = startTofucrypt(["encrypt", "-o", "out"], { cwd, input: state() });
    await until(() => existsSync(join(cwd, "pid")), "the program to start");
    child.kill("SIGTERM");
    assert.equal((await done).status, 143);
    assert.deepEqual(Object.keys(snapshot(cwd)), ["main.tf", "pid"]);
  });
});

describe("bad input", { concurrency: 2 }, async () => {
  const flipped = Buffer.from(JSON.parse(sealed).encrypted_data, "base64");
  flipped[20] ^= 1;
  const cases = [
    [
      "decrypt",
      "a wrong key",
      await sealWith({ "main.tf": terraform(literalMethod("main", 2) + bothTargets(["main"])) }, state()),
      3,
      /wrong passphrase or key/,
    ],
    ["decrypt", "a flipped bit", edited({ encrypted_data: flipped.toString("base64") }), 3, /damaged ciphertext/],
    ["decrypt", "junk in base64", edited({ encrypted_data: `!${flipped.toString("base64")}` }), 1, /not valid base64/],
    ["decrypt", "another serial", edited({ serial: 0 }), 1, /serial mismatch/],
    ["decrypt", "another lineage", edited({ lineage: "other" }), 1, /lineage mismatch/],
    ["decrypt", "a cut envelope", sealed.subarray(0, 200), 1, /truncated/],
    ["decrypt", "an empty file", "", 1, /empty/],
    ["decrypt", "plaintext", state(), 1, /not encrypted/],
    ["encrypt", "an envelope", sealed, 1, /already encrypted/],
    ["encrypt", "an empty file", "\n", 1, /empty/],
    ["encrypt", "a cut state", state().slice(0, -20), 1, /truncated/],
    ["encrypt", "a cut plan", planArchive().subarray(0, 100), 1, /truncated plan/],
    ["encrypt", "other JSON", `{"password":"${STATE_SECRET}"}`, 1, /not a state/],
    ["encrypt", "a gzipped state", gzipSync(state()), 1, /gzip/],
  ];
  for (const [command, what, content, status, cause] of cases) {
    test(`${command} refuses ${what}`, async () => {
      const cwd = folderWith({ ...CONFIG, in: content, out: "earlier" });
      const before = snapshot(cwd);
      const result = await tofucrypt([command, "in", "-o", "out"], { cwd });
      assertRefused(result, status, cause);
      assert.match(result.err, /^tofucrypt: in: /);
      assert.ok(!result.err.includes(STATE_SECRET));
      assert.deepEqual(snapshot(cwd), before);
    });
  }

  const usage = [
    [[], /no command/],
    [["decrpyt"], /unknown command/],
    [["decrypt", "--passphrase", PASSPHRASE], /unknown argument: passphrase/],
    [["decrypt", "a", "b"], /too many/],
    [["migrate", "--from-plaintext", "--dry-run=1"], /--dry-run takes no value/],
    [["rotate", ""], /an argument is empty/],
    [["show", "in", "--format", "md"], /hint: use one of text, markdown, json/],
    [["decrypt", "missing"], /missing: cannot read it: no such file/],
    [["decrypt", "in", "--target", "nowhere"], /--target/],
    [["decrypt", "in", "--var", PASSPHRASE], /NAME=VALUE/],
    [["decrypt", "in", "--passphrase-env", PASSPHRASE], /unset or empty/],
    [["decrypt", "in", "--passphrase-file", PASSPHRASE], /no such file/],
    [["decrypt", "in", "--passphrase-file", "empty"], /holds no passphrase/],
    [["decrypt", "in", "--config", "a", "--ask-passphrase"], /exclude each other/],
    [["decrypt", "in"], /no encryption block/],
  ];
  for (const [args, cause] of usage) {
    test(`tofucrypt ${args.join(" ")}`, async () => {
      const result = await tofucrypt(args, { cwd: folderWith({ in: sealed, empty: "" }) });
      assertRefused(result, 1, cause);
      assert.ok(!result.err.includes(PASSPHRASE));
    });
  }
});

describe("inspect, check and help", { concurrency: 2 }, () => {
  test("inspect needs no key, and keeps control characters from the terminal", async () => {
    const config = terraform(passphraseMethod("main") + target("state", ["main"]));
    const cwd = folderWith({ in: await sealWith({ "main.tf": config }, state({ lineage: "a\x1b[2J\x9b" })) });
    const { out } = await ok(tofucrypt(["inspect", "in"], { cwd }));
    assert.match(
      out,
      /encrypted state\n {2}serial +3\n {2}lineage +a\\u001b\[2J\\u009b\n.*iterations 200000.*\n.*not authenticated/,
    );
    const json = JSON.parse((await ok(tofucrypt(["inspect", "--json", "in"], { cwd }))).out);
    assert.equal(json.lineage, "a\x1b[2J\x9b");
    assert.deepEqual(json.keyProviders, [
      {
        name: "key_provider.pbkdf2.main",
        type: "pbkdf2",
        parameters: { hash_function: "sha256", iterations: 200000, key_length: 32, salt_length: 32 },
      },
    ]);
  });

  test("check runs no program unless --keys is given", needs("sh"), async () => {
    const provider = 'key_provider "external" "k" { command = ["touch", "ran"] }\n';
    const cwd = folderWith({
      "main.tf": terraform(
        `${provider}method "aes_gcm" "m" { keys = key_provider.external.k }\n${target("state", ["m"])}`,
      ),
    });
    const { out, err } = await ok(tofucrypt(["check"], { cwd }));
    assert.match(out, /primary +method.aes_gcm.m <- key_provider.external.k/);
    assert.match(err, /plans are not/);
    assert.equal(existsSync(join(cwd, "ran")), false);
    assertRefused(await tofucrypt(["check", "--keys"], { cwd }), 1, /did not begin with the header/);
  });

  test("check finds a mistake in a fallback", async () => {
    const blocks = literalMethod("main") + passphraseMethod("old", '"short"') + target("state", ["main", "old"]);
    assertRefused(
      await tofucrypt(["check"], { cwd: folderWith({ "main.tf": terraform(blocks) }) }),
      1,
      /main.tf:4:1: .*too short/,
    );
  });

  test("a folder called completion is a location like any other", async () => {
    const cwd = folderWith({ "completion/terraform.tfstate": state() });
    assert.match((await tofucrypt(["audit", "--no-keys", "completion"], { cwd })).out, /^plaintext +completion/m);
  });

  test("help has examples, and completion offers commands and flags", async () => {
    assert.match((await ok(tofucrypt(["decrypt", "--help"]))).out, /Examples:\n.*\n +tofucrypt decrypt /);
    assert.match((await ok(tofucrypt(["completion"]))).out, /complete .* tofucrypt/);
    assert.match((await ok(tofucrypt(["--get-yargs-completions", "tofucrypt", ""]))).out, /^inspect$/m);
    assert.match((await ok(tofucrypt(["--get-yargs-completions", "tofucrypt", "decrypt", "--"]))).out, /^--var-file$/m);
  });
});
