import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { engineFor, file, sealWith } from "../../test/support/engine.ts";
import { PASSPHRASE, state, target, terraform } from "../../test/support/samples.ts";
import { primitives as native } from "../core/primitives/node.ts";

const LIMIT = 10_000_000;
const OTHER = "another-made-up-passphrase";

/** A mock PBKDF2 that takes no time, and adds up the rounds that the real one would have made. */
function metered() {
  const meter = { rounds: 0 };
  async function pbkdf2(password, { salt, iterations, keyLength, hash }) {
    meter.rounds += iterations * Math.ceil(keyLength / createHash(hash).digest().length);
    return createHash("shake256", { outputLength: keyLength }).update(password).update(salt).digest();
  }
  return Object.assign(meter, { primitives: { ...native, pbkdf2 } });
}

const block = (name, ...lines) =>
  `key_provider "pbkdf2" "${name}" {\n${lines.join("\n")}\n}\nmethod "aes_gcm" "${name}" { keys = key_provider.pbkdf2.${name} }\n`;
const phrase = (text = PASSPHRASE) => `passphrase = ${JSON.stringify(text)}`;
const config = (methods, ...blocks) => ({ "main.tf": terraform(blocks.join("") + target("state", methods)) });
const single = (...lines) => config(["a"], block("a", ...lines));
const chain = (upstream = "", downstream = "") =>
  config(["b"], block("a", phrase(), upstream), block("b", "chain = key_provider.pbkdf2.a", downstream));
const seal = (files) => sealWith(files, state(), { primitives: metered().primitives });

/** Changes or adds entries of the metadata. A new one is a copy of "a" with a salt of its own. */
function withEntries(sealed, changes) {
  const envelope = JSON.parse(sealed);
  const stored = (name) => envelope.meta[`key_provider.pbkdf2.${name}`];
  const entries = Object.entries(changes).map(([name, change]) => {
    const base = { ...JSON.parse(atob(stored(name) ?? stored("a"))), ...(!stored(name) && { salt: btoa(name) }) };
    return [`key_provider.pbkdf2.${name}`, btoa(JSON.stringify({ ...base, ...change }))];
  });
  return JSON.stringify({ ...envelope, meta: { ...envelope.meta, ...Object.fromEntries(entries) } });
}

async function open(files, content, options) {
  const meter = metered();
  const engine = await engineFor(files, { ...options, primitives: meter.primitives });
  const error = await engine.open(file(content)).then(
    ({ plaintext }) => assert.equal(Buffer.from(plaintext.bytes).toString(), state()),
    (thrown) => thrown,
  );
  return { outcome: error ? error.code : "opened", rounds: meter.rounds, error };
}
const cost = (...args) => open(...args).then(({ outcome, rounds }) => [outcome, rounds]);

const usual = await seal(single(phrase()));
const atLimit = await seal(single(phrase(), `iterations = ${LIMIT}`));

test("a key length that its consumer cannot use is refused before anything is derived", async () => {
  for (const key_length of [1024, 64, 20]) {
    const change = { key_length, iterations: LIMIT, hash_function: "sha256" };
    const { outcome, rounds, error } = await open(single(phrase()), withEntries(usual, { a: change }));
    assert.deepEqual([outcome, rounds], ["wrong-key", 0]);
    assert.match(error.details.join(), /16, 24 or 32/);
  }
  for (const change of [{ a: { key_length: 8 } }, { b: { key_length: 1024 } }])
    assert.deepEqual(await cost(chain(), withEntries(await seal(chain()), change)), ["wrong-key", 0]);
});

test("a long key counts once for each block, and a chain counts as a whole", async () => {
  const long = await seal(chain('key_length = 1024\nhash_function = "sha256"'));
  const twice = await seal(chain("iterations = 6000000", "iterations = 6000000"));
  for (const [content, rounds] of [
    [long, 33 * 600_000],
    [twice, 12_000_000],
  ]) {
    const { outcome, rounds: spent, error } = await open(chain(), content);
    assert.deepEqual([outcome, spent], ["limit", 0]);
    assert.match(error.hint, /--max-iterations/);
    assert.deepEqual(await cost(chain(), content, { maxIterations: 2 * LIMIT }), ["opened", rounds]);
  }
});

test("the entries of one file share the limit, under a passphrase flag and under fallbacks", async () => {
  const names = [..."abcdefghijklmnop"];
  const many = withEntries(usual, Object.fromEntries(names.map((name) => [name, { iterations: LIMIT }])));
  assert.deepEqual(await cost({}, many, { passphrase: OTHER }), ["limit", LIMIT]);
  const fallbacks = config(names, ...names.map((name) => block(name, phrase(OTHER))));
  assert.deepEqual(await cost(fallbacks, many), ["limit", LIMIT]);
});

test("guesses at a line ending are made only within the limit", async () => {
  const given = single(phrase(`${PASSPHRASE}\n`));
  assert.deepEqual(await cost(given, atLimit), ["wrong-key", LIMIT]);
  assert.match((await open(given, atLimit, { maxIterations: 2 * LIMIT })).error.hint, /would open it without/);
});

test("what the configuration asks for always opens", async () => {
  const heavy = chain(`iterations = ${2 * LIMIT}\nkey_length = 1024`, `iterations = ${LIMIT}`);
  assert.deepEqual(await cost(heavy, await seal(heavy)), ["opened", 33 * LIMIT]);
});

test("a file at the limit opens, whichever of the user's passphrases is the right one", async () => {
  assert.deepEqual(await cost(single(phrase()), atLimit), ["opened", LIMIT]);
  const old = block("old", phrase(), 'encrypted_metadata_alias = "key_provider.pbkdf2.a"');
  assert.deepEqual(await cost(config(["old"], old), atLimit), ["opened", LIMIT]);
  const fallback = config(["new", "a"], block("new", phrase(OTHER)), block("a", phrase()));
  assert.deepEqual(await cost(fallback, withEntries(atLimit, { new: { iterations: 600_000 } })), [
    "opened",
    LIMIT + 600_000,
  ]);
  const fromPassphrases = [`${OTHER}-2`, PASSPHRASE];
  assert.deepEqual(await cost(single(phrase(OTHER)), atLimit, { fromPassphrases }), ["opened", 3 * LIMIT]);
});
