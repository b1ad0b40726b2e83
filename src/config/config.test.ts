import assert from "node:assert/strict";
import { test } from "node:test";
import { pbkdf2 } from "../../key-providers/pbkdf2.ts";
import { engineFor, runIn } from "../../test/support/engine.ts";
import { folderWith } from "../../test/support/run.ts";
import { literalMethod, PASSPHRASE, passphraseMethod, target, terraform } from "../../test/support/samples.ts";
import { check } from "../engine/check.ts";

const main = (passphrase, before = "") =>
  `${before}\n${terraform(passphraseMethod("main", passphrase) + target("state", ["main"]))}`;
const decoded = async (engine) => (await engine).settings.providers[0].decode(pbkdf2.arguments, "chain");
const passphraseIn = async (files, options) => (await decoded(engineFor(files, options))).values.passphrase;

test("the workspace is the flag, else TF_WORKSPACE, else the selected one", async () => {
  const files = {
    "main.tf": main("local.w", "locals { w = tofu.workspace }"),
    ".terraform/environment": " selected\n",
    "data/environment": "moved",
  };
  assert.equal(await passphraseIn(files), "selected");
  assert.equal(await passphraseIn(files, { env: { TF_DATA_DIR: "data" } }), "moved");
  assert.equal(await passphraseIn(files, { env: { TF_WORKSPACE: "env" } }), "env");
  assert.equal(await passphraseIn(files, { env: { TF_WORKSPACE: "env" }, workspace: "flag" }), "flag");
  assert.equal((await decoded(engineFor(files))).usesWorkspace, true);
});

test("the selected workspace loses the blanks that OpenTofu trims, and never a byte order mark", async () => {
  const selecting = (text) => passphraseIn({ "main.tf": main("tofu.workspace"), ".terraform/environment": text });
  assert.equal(await selecting("prod\u0085\r\n"), "prod");
  await assert.rejects(selecting("\ufeffprod"), /byte order mark/);
  await assert.rejects(selecting(Buffer.from("\ufeffprod", "utf16le")), /UTF-16/);
});

test("only a needed variable is asked for, and only once", async () => {
  const asked = [];
  const ask = async (name) => String(asked.push(name));
  assert.equal(
    await passphraseIn({ "main.tf": main('"${var.a}${var.a}"', 'variable "a" {}\nvariable "b" {}') }, { ask }),
    "11",
  );
  assert.deepEqual(asked, ["a"]);
});

test("--config: a .tf file merges with TF_ENCRYPTION, the inside of a block replaces it, and both see the folder's variables", async () => {
  const folder = folderWith({
    "main.tf": main('"from the folder"', 'variable "v" { default = "folder variable" }'),
    "other/whole.tf": main('"${var.v} ${local.l}"', 'locals { l = "own local" }'),
    "other/inside.hcl": passphraseMethod("main", "var.v"),
  });
  const using = async (name, env) =>
    (await decoded(runIn(folder, { configFile: name, env }).engine())).values.passphrase;
  const env = { TF_ENCRYPTION: 'key_provider "pbkdf2" "main" { passphrase = "environment" }' };
  assert.equal(await using("other/whole.tf"), "folder variable own local");
  assert.equal(await using("other/whole.tf", env), "environment");
  assert.equal(await using("other/inside.hcl", env), "folder variable");
});

test("an overriding target keeps the earlier fallback and enforcement; a remote state falls to the default", async () => {
  const remote = `remote_state_data_sources {\n${target("default", ["a"])}${target('remote_state_data_source "net"', ["b"])}}`;
  const files = {
    "main.tf": terraform(
      ["a", "b", "c"].map((name) => literalMethod(name)).join("") +
        target("state", ["a", "b"], "enforced = true") +
        remote,
    ),
  };
  const { settings } = await engineFor(files, { env: { TF_ENCRYPTION: target("state", ["c"]) } });
  const chain = async (name) => (await settings.target(name)).methods.map(({ address }) => address.at(-1)).join("");
  assert.deepEqual([await chain("state"), await chain("remote:net"), await chain("remote:other")], ["cb", "b", "a"]);
  assert.equal((await settings.target("state")).enforced, true);
});

test("variables given to plan and apply count, and bytes that Node has replaced are refused", async () => {
  const files = { "main.tf": main("var.p", 'variable "p" { default = "default" }') };
  assert.equal(await passphraseIn(files, { env: { TF_CLI_ARGS_apply: "-auto-approve -var p=applied" } }), "applied");
  await assert.rejects(passphraseIn(files, { env: { TF_VAR_p: "caf\ufffd" } }), /TF_VAR_p is not valid UTF-8/);
});

test("functions may choose a key provider, but not compute on its keys", async () => {
  const keys = async (expression) => {
    const { settings } = await engineFor({
      "main.tf": terraform(passphraseMethod("a").replace("= key_provider.pbkdf2.a", `= ${expression}`)),
    });
    return (await settings.methods[0].decode({}, "keys")).keys.encryption.address;
  };
  assert.equal(await keys("try(key_provider.pbkdf2.a, null)"), "key_provider.pbkdf2.a");
  assert.equal(await keys('key_provider.pbkdf2[lower("A")]'), "key_provider.pbkdf2.a");
  await assert.rejects(
    keys("{ encryption_key = try(reverse(key_provider.pbkdf2.a.encryption_key), [1]) }"),
    /not supported/,
  );
});

const SECRET = JSON.stringify(PASSPHRASE);
const MISTAKES = [
  ["an unclosed string", main(SECRET.slice(0, -1)), /^main.tf:5:\d+: /],
  ["a passphrase without quotes", main(PASSPHRASE), /^main.tf:5:18: a reference/],
  ["a missing variable inside try", main(`try(var.p, ${SECRET})`, 'variable "p" {}'), /^main.tf:1:1: missing variable/],
  ["an indexed var", main('var["p"]', `variable "p" { default = ${SECRET} }`), /dot and a name/],
  ["an undeclared variable", main("var.p"), /undeclared variable var.p/],
  ["a cycle of locals", main("local.a", "locals {\na = local.b\nb = local.a\n}"), /depends on itself/],
  [
    "a value of the wrong type",
    main("var.p", `variable "p" {\ntype = number\ndefault = ${SECRET}\n}`),
    /does not fit its type/,
  ],
  ["a missing key", main(`{ a = 1 }[${SECRET}]`), /^main.tf:5:/],
  ["a missing file", main(`file(${SECRET})`), /^main.tf:5:/],
  ["a null argument", main("null"), /unsuitable value for passphrase/],
  ["a list for a string", main(`[${SECRET}]`), /unsuitable value for passphrase/],
  ["an unknown argument", main(`${SECRET}\nrounds = 1`), /rounds/],
  ["a function that we leave out, even inside try", main(`try(bcrypt(${SECRET}), ${SECRET})`), /bcrypt/],
  ["a duplicate local", main(SECRET, "locals { a = 1 }\nlocals { a = 2 }"), /duplicate local value/],
  [
    "a string for keys",
    terraform(`method "aes_gcm" "m" { keys = ${SECRET} }\n${target("state", ["m"])}`),
    /must name a key provider/,
  ],
  [
    "a list for keys",
    terraform(`method "aes_gcm" "m" { keys = [1, 2] }\n${target("state", ["m"])}`),
    /no encryption_key/,
  ],
  ["null for keys", terraform(`method "aes_gcm" "m" { keys = null }\n${target("state", ["m"])}`), /keys is not set/],
  [
    "a string for aad",
    terraform(`method "aes_gcm" "m" { aad = ${SECRET} }\n${target("state", ["m"])}`),
    /unsuitable value for aad/,
  ],
  [
    "an unknown method type",
    terraform(`method "rot13" "m" {}\n${target("state", ["rot13.m"])}`),
    /unknown method type/,
  ],
  ["a target without a method", terraform("state { enforced = true }"), /lacks a method/],
  ["UTF-16", Buffer.from(`\ufeff${main(SECRET)}`, "utf16le"), /UTF-16/],
  ["a passphrase in Latin-1", Buffer.from(main(`"\xe9${PASSPHRASE}"`), "latin1"), /^main.tf:5:\d+: .*UTF-8/],
];
for (const [what, text, message] of MISTAKES) {
  test(`refuses ${what} without quoting the passphrase`, async () => {
    const error = await engineFor({ "main.tf": text })
      .then((engine) => check(engine, {}))
      .catch((e) => e);
    assert.match(error.message, message);
    assert.ok(error.hint);
    assert.ok(![error.message, error.hint, ...error.details].join().includes(PASSPHRASE));
  });
}

test("a top-level block that a later release adds is passed over, in both syntaxes", async () => {
  const later = { "symbols.tofu": 'symbols "lib" { source = "./lib" }', "x.tf.json": '{"action":{"a":{"b":{}}}}' };
  assert.equal(await passphraseIn({ "main.tf": main(SECRET), ...later }), PASSPHRASE);
});
