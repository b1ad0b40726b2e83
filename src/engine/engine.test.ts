import assert from "node:assert/strict";
import { createCipheriv } from "node:crypto";
import { test } from "node:test";
import { countingPrimitives, engineFor, file, sealWith } from "../../test/support/engine.ts";
import {
  bothTargets,
  literalMethod,
  PASSPHRASE,
  passphraseMethod,
  planArchive,
  state,
  target,
  terraform,
  UNENCRYPTED,
} from "../../test/support/samples.ts";
import { writeEnvelope } from "../format/envelope.ts";

const config = (...blocks) => ({ "main.tf": terraform(blocks.join("")) });
const MAIN = config(passphraseMethod("main"), bothTargets(["main"]));
const sealed = await sealWith(MAIN, state());
const open = async (files, content, options, call) => (await engineFor(files, options)).open(file(content), call);
const text = ({ plaintext }) => Buffer.from(plaintext.bytes).toString();

test("a decrypt derives one key, and touches no provider that it does not need", async () => {
  const { derivations, primitives } = countingPrimitives();
  const unneeded =
    'key_provider "aws_kms" "k" { nonsense = var.unset }\nmethod "aes_gcm" "kms" { keys = key_provider.aws_kms.k }\n';
  const files = config(
    passphraseMethod("new"),
    passphraseMethod("main"),
    unneeded,
    target("state", ["new", "main", "kms"]),
    target("plan", ["kms"]),
  );
  const opened = await open(files, sealed, { primitives });
  assert.deepEqual([text(opened), opened.method, opened.usedFallback], [state(), "method.aes_gcm.main", true]);
  assert.equal(derivations.length, 1);
});

test("an encrypt derives one key, verification included, and every file gets a new salt and nonce", async () => {
  const { derivations, primitives } = countingPrimitives();
  const engine = await engineFor(MAIN, { primitives });
  const [a, b] = [file(await engine.encrypt(file(state()))), file(await engine.encrypt(file(state())))];
  assert.equal(derivations.length, 2);
  assert.notDeepEqual(a.meta, b.meta);
  assert.notDeepEqual((await a.ciphertext()).subarray(0, 12), (await b.ciphertext()).subarray(0, 12));
});

test("two methods may share a provider, and the second gets undamaged ciphertext", async () => {
  const withAad = 'method "aes_gcm" "aad" {\nkeys = key_provider.pbkdf2.main\naad = [1]\n}\n';
  assert.equal(
    text(await open(config(passphraseMethod("main"), withAad, target("state", ["aad", "main"])), sealed)),
    state(),
  );
});

test("every attempt is listed, and the hint's alias mends a renamed provider", async () => {
  const error = await open(
    config(passphraseMethod("new"), literalMethod("raw"), target("state", ["new", "raw"])),
    sealed,
  ).catch((e) => e);
  assert.equal(error.code, "wrong-key");
  assert.match(error.details[0], /^method.aes_gcm.new: the file has no metadata for key_provider.pbkdf2.new/);
  assert.match(error.details[1], /^method.aes_gcm.raw: authentication failed/);
  const mended = passphraseMethod("new", undefined, error.hint.split("\n").at(-1));
  assert.equal(text(await open(config(mended, target("state", ["new"])), sealed)), state());
});

test("a failing provider lets the next fallback try, and is never called a wrong key", async () => {
  const failing =
    'key_provider "external" "k" { command = ["false"] }\nmethod "aes_gcm" "down" { keys = key_provider.external.k }\n';
  assert.equal(
    text(await open(config(failing, passphraseMethod("main"), target("state", ["down", "main"])), sealed)),
    state(),
  );
  await assert.rejects(open(config(failing, literalMethod("raw"), target("state", ["raw", "down"])), sealed), {
    code: "service",
  });
});

test("plaintext needs an unencrypted method in its own target's chain", async () => {
  const files = config(
    literalMethod("main"),
    UNENCRYPTED,
    target("state", ["main"]),
    target("plan", ["main", "unencrypted.plain"]),
  );
  await assert.rejects(open(files, state()), { code: "refused" });
  assert.equal((await open(files, planArchive())).usedFallback, true);
});

test("an envelope without a serial tries the plan's methods, then the state's, unless a target is named", async () => {
  const files = config(literalMethod("s", 1), literalMethod("p", 2), target("state", ["s"]), target("plan", ["p"]));
  const { serial: _, ...bare } = JSON.parse(await sealWith(files, state()));
  const opened = await open(files, JSON.stringify(bare));
  assert.deepEqual([opened.plaintext.kind, opened.usedFallback], ["state", false]);
  await assert.rejects(open(files, JSON.stringify(bare), {}, { target: "plan" }), { code: "wrong-key" });
});

test("a state that only a plan method opens is no state, unless the plan target is asked for", async () => {
  const targets = (forState) => target("state", forState) + target("plan", ["p"]);
  const files = config(literalMethod("s", 1), literalMethod("p", 2), literalMethod("twin", 2), targets(["s"]));
  const { serial: _, ...forged } = JSON.parse(await sealWith(config(literalMethod("p", 2), targets(["p"])), state()));
  const input = JSON.stringify(forged);
  await assert.rejects(open(files, input), { code: "wrong-key", hint: /--target plan/ });
  assert.equal(text(await open(files, input, {}, { target: "plan" })), state());
  const sharing = { "main.tf": files["main.tf"].replace("method.aes_gcm.s\n", "method.aes_gcm.twin\n") };
  assert.equal((await open(sharing, input)).method, "method.aes_gcm.twin");
});

test("a file that an old passphrase opens is measured against the configured strength", async () => {
  const next = (more) => config(passphraseMethod("main", '"the-new-made-up-passphrase"', more), bothTargets(["main"]));
  const weakness = async (more) => (await open(next(more), sealed, { fromPassphrases: [PASSPHRASE] })).weakness;
  assert.deepEqual([await weakness(), await weakness("salt_length = 64")], [undefined, "a 32-byte salt instead of 64"]);
});

test("a block with no target is not called missing", async () => {
  await assert.rejects(sealWith(config(), state()), { message: /has no block for state/ });
  await assert.rejects(sealWith({ "main.tf": "" }, state()), { message: /no encryption block found/ });
});

test("a file encrypted twice is named, and its outer layer can be taken off", async () => {
  const cipher = createCipheriv("aes-256-gcm", Buffer.alloc(32, 1), Buffer.alloc(12));
  const data = Buffer.concat([Buffer.alloc(12), cipher.update(sealed), cipher.final(), cipher.getAuthTag()]);
  const twice = writeEnvelope(file(sealed), new Map(), data);
  const engine = await engineFor(config(literalMethod("main"), target("state", ["main"])));
  await assert.rejects(engine.open(file(twice)), { code: "malformed", message: /encrypted twice/ });
  assert.deepEqual(Buffer.from(await engine.openRaw(file(twice))), sealed);
});

const key = (byte) => JSON.stringify(Array(16).fill(byte));
for (const [what, blocks, message] of [
  ["no block for the target", literalMethod("main") + target("plan", ["main"]), /no block for state/],
  ["an unencrypted primary", UNENCRYPTED + target("state", ["unencrypted.plain"]), /which is plaintext/],
  ["an impure key", passphraseMethod("main", "sha256(uuid())") + target("state", ["main"]), /depends on uuid\(\)/],
  [
    "a key length that AES lacks",
    passphraseMethod("main", undefined, "key_length = 20") + target("state", ["main"]),
    /16, 24 or 32/,
  ],
  [
    "keys that do not match",
    `method "aes_gcm" "m" { keys = { encryption_key = ${key(1)}, decryption_key = ${key(2)} } }\n${target("state", ["m"])}`,
    /cannot open what it would write/,
  ],
  [
    "no decryption key",
    `method "aes_gcm" "m" { keys = { encryption_key = ${key(1)} } }\n${target("state", ["m"])}`,
    /cannot open what it would write/,
  ],
]) {
  test(`nothing is encrypted under ${what}`, () => assert.rejects(sealWith(config(blocks), state()), { message }));
}

test("an old passphrase opens a file under the same provider name, aad included", async () => {
  const blocks = (passphrase) =>
    config(
      passphraseMethod("main", passphrase).replace(/{ keys(.*) }/, "{\naad = [9]\nkeys$1\n}"),
      target("state", ["main"]),
    );
  const opened = await open(blocks('"the-new-made-up-passphrase"'), await sealWith(blocks(), state()), {
    fromPassphrases: [PASSPHRASE],
  });
  assert.deepEqual([text(opened), opened.usedFallback, opened.usedOldKey], [state(), true, true]);
});

test("the work that metadata can demand is capped", async () => {
  const demanding = (change) => {
    const envelope = JSON.parse(sealed);
    const name = "key_provider.pbkdf2.main";
    envelope.meta[name] = btoa(JSON.stringify({ ...JSON.parse(atob(envelope.meta[name])), ...change }));
    return JSON.stringify(envelope);
  };
  const { derivations, primitives } = countingPrimitives();
  for (const change of [{ iterations: 10_000_001 }, { key_length: 1025 }]) {
    await assert.rejects(open(MAIN, demanding(change), { primitives }), { code: "limit" });
  }
  assert.equal(derivations.length, 0);
  const cheap = { ...primitives, pbkdf2: async () => new Uint8Array(32) };
  await assert.rejects(open(MAIN, demanding({ iterations: 10_000_001 }), { primitives: cheap, maxIterations: 2e7 }), {
    code: "wrong-key",
  });
});

const CHAINED = passphraseMethod("chained").replace(/passphrase = .*/, "chain = key_provider.pbkdf2.main");
for (const [written, given, hint, method = "main"] of [
  ["", "\n", /without its trailing newline/],
  ["", "\r", /without its trailing newline/],
  ["\n", "", /ended in one newline/, "chained"],
  ["\n", "\r\n", /ended in one newline/],
  ["\r\n", "\n", /ended in one Windows newline/],
  ["", " \n", /without the white space at its end/],
  ["", "!", /^check the passphrase/],
]) {
  test(`a passphrase that ends in ${JSON.stringify(given)} for ${JSON.stringify(written)} is refused with a hint`, async () => {
    const ending = (end) =>
      config(passphraseMethod("main", JSON.stringify(PASSPHRASE + end)), CHAINED, target("state", [method]));
    await assert.rejects(open(ending(given), await sealWith(ending(written), state())), { code: "wrong-key", hint });
  });
}
