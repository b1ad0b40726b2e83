import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { describe, test } from "node:test";
import { COMMANDS_BY_JOB } from "../src/cli/commands/index.ts";
import { sealWith } from "./support/engine.ts";
import { folderWith, snapshot, tofucrypt } from "./support/run.ts";
import {
  bothTargets,
  PASSPHRASE,
  passphraseMethod,
  planArchive,
  STATE_SECRET,
  state,
  terraform,
} from "./support/samples.ts";

// Every command runs with --verbose on a project full of canaries, and of characters that would steer a terminal.

const STEERING = "\x1b]0;title\x07\x9b2J\u202e";
const ODD_NAME = `é ${STEERING}.tfstate`;
const CONFIG = `variable "passphrase" {}\n${terraform(passphraseMethod("main", "var.passphrase") + bothTargets(["main"]))}`;
const plain = state({ lineage: STEERING }).replace('"password"', JSON.stringify(STEERING));
const seal = (content) => sealWith({ "main.tf": CONFIG }, content, { env: { TF_VAR_passphrase: PASSPHRASE } });
const FILES = {
  "main.tf": CONFIG,
  "keys.hcl": 'key_provider "pbkdf2" "ci" { passphrase = env("TF_VAR_passphrase") }',
  "terraform.tfstate": await seal(plain),
  "terraform.tfstate.backup": plain,
  [ODD_NAME]: plain,
  tfplan: await seal(planArchive()),
  ".terraform.tfstate.lock.info": JSON.stringify({ ID: "1", Who: STEERING, Operation: STEERING }),
};

/** In this order each has work to do, and succeeds where the key is right. */
const RUNS = [
  ["unlock", "1", "--yes"],
  ["inspect", "terraform.tfstate", "tfplan", ODD_NAME],
  ["check", "--keys"],
  ["list"],
  ["init", "-o", "-"],
  ["encrypt", ODD_NAME],
  ["decrypt", "tfplan", "-o", "/dev/null"],
  ["show", "."],
  ["diff", ".", "--values"],
  ["output"],
  ["audit", "--secrets"],
  ["history"],
  ["backup", "-o", "backups"],
  ["restore-backup", "backups"],
  ["key-group", "keys.hcl"],
  ["exec", ".", "--", "test", "-s", "{}"],
  ["restore", "terraform.tfstate.backup"],
  ["push", ODD_NAME, "--allow-older"],
  ["scrub", "--yes"],
  ["migrate", "--from-plaintext"],
  ["rotate", "--json"],
  ["key add", "next", "--key-provider", "pbkdf2", "--set", "iterations=200000", "--set", "hash_function=sha256"],
  ["key use", "next", "--dry-run"],
  ["key list"],
  ["key remove", "next", "--json"],
];
/** Every further format. None of these changes a file. */
const FORMATS = [
  ...["markdown", "json", "plan-json --accept masked-json --accept uncertain-json"].map(
    (format) => `show . --values --format ${format}`,
  ),
  ...["markdown", "json"].map((format) => `diff . --values --format ${format}`),
  ...["json", "html", "sarif"].map((format) => `audit --secrets --history --format ${format}`),
  ...["show tfplan --values", "list --json", "history --json", "init --fleet -o -"],
  "output --format state",
].map((line) => line.split(" "));

const cut = (text) => text.slice(0, text.indexOf(STATE_SECRET) + STATE_SECRET.length);
const SITUATIONS = {
  "the right key": { more: FORMATS },
  "a wrong key": { passphrase: `${PASSPHRASE}!` },
  "states that stop short at a secret": { files: { "terraform.tfstate": cut(plain), [ODD_NAME]: cut(plain) } },
  "a syntax error beside the passphrase": { files: { "terraform.tfvars": `passphrase = "${PASSPHRASE}${STEERING}\n` } },
};

test("every command is among the runs", () =>
  assert.deepEqual(
    RUNS.map(([name]) => name).sort(),
    Object.values(COMMANDS_BY_JOB)
      .flat()
      .map(({ name }) => name)
      .sort(),
  ));

describe("no secret or control character in any output, and no plaintext left behind", { concurrency: 2 }, () => {
  for (const [situation, { passphrase = PASSPHRASE, files, more = [] }] of Object.entries(SITUATIONS)) {
    test(situation, async () => {
      const [cwd, temporary] = [folderWith({ ...FILES, ...files }), folderWith()];
      const env = {
        TF_VAR_passphrase: passphrase,
        TF_VAR_next_passphrase: `${PASSPHRASE}-next`,
        TMPDIR: temporary,
        TOFUCRYPT_TMPDIR: temporary,
      };
      const before = snapshot(cwd);
      const failed = [];
      for (const args of [...more, ...RUNS]) {
        const { status, out, err } = await tofucrypt(["--verbose", ...args[0].split(" "), ...args.slice(1)], {
          cwd,
          env,
          input: "null",
        });
        // What encrypt gives is a file, which keeps its lineage as it is.
        const shown = args[0] === "encrypt" ? err : out + err;
        assert.doesNotMatch(shown, /(?!\n)[\p{Cc}\u202e]|unexpected \w*Error/u, args[0]);
        assert.ok(!(out + err).includes("canary"), `${args[0]}: ${out}${err}`);
        assert.deepEqual(readdirSync(temporary), [], args[0]);
        if (status !== 0 && status !== 2) failed.push(err);
      }
      if (situation === "the right key") assert.deepEqual(failed, []);
      else assert.ok(failed.length >= 6, failed.join(""));
      for (const [name, bytes] of Object.entries(snapshot(cwd))) {
        assert.ok(!bytes.includes("canary") || before[name]?.equals(bytes), name);
      }
    });
  }
});
