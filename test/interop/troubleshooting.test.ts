import assert from "node:assert/strict";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { tool } from "../../scripts/tools.mjs";
import { pathWith, scriptOf } from "../support/guide.ts";
import { folderWith, ok, ROOT, run, writeFiles } from "../support/run.ts";
import { bothTargets, terraform } from "../support/samples.ts";
import { resources, tofu } from "../support/tofu.ts";

const PAGE = "docs/troubleshooting.md";
const OLD_PASSPHRASE = "the made-up old passphrase";
const key = (name, passphrase = OLD_PASSPHRASE) =>
  terraform(`key_provider "pbkdf2" "${name}" {\npassphrase = "${passphrase}"\niterations = 200000\n}
    method "aes_gcm" "m" { keys = key_provider.pbkdf2.${name} }\n${bothTargets(["m"])}`);

const [plain, encrypted] = [{}, { "key.tofu": key("main") }].map((files) =>
  folderWith({ "main.tf": resources("x"), ...files }),
);
for (const cwd of [plain, encrypted]) await ok(tofu(["apply", "-auto-approve"], { cwd }));
const errored = { "errored.tfstate": readFileSync(join(encrypted, "terraform.tfstate")) };

/** By heading: the folder to start from, what goes wrong there, the command that says so, and whether the page fixes it. */
const CASES = {
  "encountered unencrypted payload without unencrypted method configured": [
    plain,
    { "key.tofu": key("main") },
    "tofu plan",
    true,
  ],
  "cipher: message authentication failed": [
    encrypted,
    { "key.tofu": key("main", "the made-up new passphrase") },
    "tofu plan",
    true,
  ],
  "no decryption key available": [encrypted, { "key.tofu": key("renamed"), "old.hcl": key("main") }, "tofu plan", true],
  "This state file is encrypted and can not be read without an encryption configuration": [
    encrypted,
    errored,
    "tofu state push errored.tfstate",
    true,
  ],
  'The state file does not have a "version" attribute': [encrypted, {}, "terraform plan"],
  'Blocks of type "encryption" are not expected here': [plain, { "key.tf": key("main") }, "terraform plan"],
  "passphrase is too short (minimum 16 characters)": [encrypted, { "key.tofu": key("main", "short") }, "tofu plan"],
};

test("every heading of the page is a case here", () => {
  const headings = readFileSync(join(ROOT, PAGE), "utf8").match(/(?<=^## ).*/gm);
  assert.deepEqual(headings, [...Object.keys(CASES), "Other problems"]);
});

for (const [heading, [from, files, command, isFixed]] of Object.entries(CASES)) {
  test(`${command} says: ${heading}`, async () => {
    const cwd = folderWith();
    cpSync(from, cwd, { recursive: true });
    writeFiles(cwd, files);
    const PATH = pathWith({ tofu: tool("tofu-1.11.5"), terraform: tool("terraform") });
    const options = { cwd, env: { PATH, OLD_PASSPHRASE, TF_CLI_ARGS: "-no-color" } };
    const { err } = await run("sh", ["-c", command], options);
    assert.ok(err.replace(/\s+/g, " ").includes(heading), err);
    await ok(run("bash", ["-c", scriptOf(`${PAGE}#${heading}`)], options));
    if (isFixed) await ok(tofu(["plan", "-detailed-exitcode"], { cwd }));
  });
}
