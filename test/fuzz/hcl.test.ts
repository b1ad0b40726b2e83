import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import { pbkdf2 } from "../../key-providers/pbkdf2.ts";
import { parseFile } from "../../src/config/folder.ts";
import { textSettings } from "../../src/config/text.ts";
import { hasCode } from "../../src/core/errors.ts";
import { functions } from "../../src/hcl/functions/index.ts";
import { evaluate, parseExpression, parseJson, stringOf } from "../../src/hcl/index.ts";
import { asRecorded } from "../support/expressions.ts";
import { check } from "../support/fuzz.ts";
import { ROOT } from "../support/run.ts";
import { passphraseMethod, target, terraform } from "../support/samples.ts";
import { expression, INHERITED, operand, quoted } from "./hcl-grammar.ts";

/** No part of it is a name, so no mutation makes one of it: errors may quote the names of arguments and functions. */
const SECRET = "7☃3☃9";

/** Every path is a file that holds the secret. */
const files = {
  folder: "/folder",
  home: "/home",
  kind: () => "file",
  read: () => Buffer.from(SECRET),
  list: () => [],
};
const scope = { variables: new Map([["secret", stringOf(SECRET)]]), functions, files };
const run = (text) => evaluate(parseExpression({ name: "input", text: `${text}\n` }), scope);

/** Whatever the input, the action succeeds or refuses it in good form. */
async function endsWell(action) {
  try {
    await action();
  } catch (error) {
    if (!hasCode(error, "config", "limit", "missing-variable")) throw error;
    assert.match(error.message, /^[\w .]+:\d+:\d+: |^input: it is saved as UTF-16/);
    assert.ok(error.hint);
    assert.doesNotMatch(error.message + error.hint, /☃/);
  }
}

const FRAGMENTS = [
  ...'{}[]()"\\.,:=?*#-!~$%\n\r\t\0 \ufeff\u0301\udfff',
  ...["${", "%{", "~}", "<<E\n", "<<-E\n", "\nE\n", "/*", "...", "=>", "::", "for ", " if ", "null", "1e999", "\\u"],
  ...INHERITED,
];
const edit = fc.tuple(fc.nat(), fc.nat(4), fc.constantFrom("", ...FRAGMENTS), fc.boolean());

/** A text with a few pieces replaced or repeated, and sometimes cut short. */
const mutated = (texts) =>
  fc.tuple(texts, fc.array(edit, { maxLength: 3 }), fc.nat(9999)).map(([original, edits, end]) => {
    let text = original;
    for (const [place, length, fragment, repeats] of edits) {
      const at = place % (text.length + 1);
      text = text.slice(0, at) + fragment + text.slice(repeats ? Math.max(at - length, 0) : at + length);
    }
    return text.slice(0, end);
  });

const vectorFolder = join(ROOT, "test-vectors/expressions");
const vectors = readdirSync(vectorFolder)
  .filter((name) => name.endsWith(".json"))
  .flatMap((name) => JSON.parse(readFileSync(join(vectorFolder, name), "utf8")).map((vector) => vector.expression));
const sample = fc.oneof(
  expression,
  fc.nat(vectors.length - 1).map((i) => vectors[i]),
);

const eachEndsWell = (t, runs, inputs, action) =>
  check(
    t,
    runs,
    fc.asyncProperty(inputs, (input) => endsWell(() => action(input))),
  );

test("expressions, sound or damaged", (t) =>
  eachEndsWell(
    t,
    2000,
    mutated(sample).map((text) => text.replace('"a"', `"${SECRET}"`)),
    run,
  ));

test("templates of any text", (t) => {
  const pieces = [...FRAGMENTS, SECRET, "${s}", "%{if s}", "%{else}", "%{endif}", "%{for x in [s]}", "%{endfor}"];
  const body = fc.array(fc.constantFrom(...pieces), { maxLength: 8 }).map((chosen) => chosen.join(""));
  const forms = body.chain((text) =>
    fc.constantFrom(`"${text}"`, `<<E\n${text}\nE`, `<<-E\n${text}\n E`, `templatestring(${quoted(text)}, {s = s})`),
  );
  return eachEndsWell(t, 1000, forms, (text) => run(`[for s in [secret] : ${text}\n]`));
});

const EXTREMES = ["1/0", "-1/0", "-0", "-1", "0.5", "1e18", "-1e18", "9223372036854775807", "1e9999", "1e-9999"];
const literals = vectors.flatMap((text) => text.match(/"(?:[^"\\$%]|\\[\\"nrt])*"/g) ?? []);
const argumentOf = {
  number: fc.constantFrom("0", "2", "16", ...EXTREMES),
  string: fc.oneof(
    fc.constantFrom("secret", '"%${secret}"', '"/(${secret}/"', '"[${secret}"', '"*${secret}"', '"a: !${secret} b"'),
    mutated(fc.nat(literals.length - 1).map((i) => literals[i].slice(1, -1))).map((text) =>
      quoted(text.toWellFormed()),
    ),
  ),
};
const anyArgument = fc.oneof(operand, argumentOf.number, fc.constantFrom("secret", "[secret]", "{(secret) = secret}"));

test("every function, with arguments of the right type and of any", (t) => {
  const fitting = ({ type }) =>
    fc.oneof({ weight: 5, arbitrary: argumentOf[type.kind] ?? anyArgument }, { weight: 1, arbitrary: anyArgument });
  const calls = Array.from(functions, ([name, { parameters, rest }]) =>
    fc
      .tuple(fc.tuple(...parameters.map(fitting)), rest ? fc.array(fitting(rest), { maxLength: 3 }) : fc.constant([]))
      .map((args) => `${name}(${args.flat().join(", ")})`),
  );
  // One case calls them all.
  return check(
    t,
    30,
    fc.asyncProperty(fc.tuple(...calls), async (texts) => {
      for (const text of texts) await endsWell(() => run(text));
    }),
  );
});

async function passphraseOf(text, variables = {}, workspace = "default") {
  const settings = textSettings(text, variables, workspace);
  await settings.target("state");
  for (const method of settings.methods) await method.decode({}, "keys");
  return (await settings.providers[0]?.decode(pbkdf2.arguments, "chain"))?.values.passphrase;
}

const TYPES = ["any", "string", "set(any)", "map(list(any))", "tuple([bool])", "list(object({a = optional(any, 1)}))"];
const type = fc.constantFrom(...TYPES);

test("configurations in native syntax", (t) => {
  const texts = fc
    .tuple(type, operand, expression)
    .map(
      ([constraint, fallback, local]) =>
        `variable "v" {\ntype = ${constraint}\ndefault = ${fallback}\n}\nlocals { l = ${local} }\n` +
        terraform(passphraseMethod("main", `"${SECRET}\${jsonencode([var.v, local.l])}"`) + target("state", ["main"])),
    );
  return eachEndsWell(t, 600, mutated(texts), passphraseOf);
});

test("configurations in JSON syntax", (t) => {
  const texts = fc.tuple(type, fc.jsonValue({ maxDepth: 2 }), operand).map(([constraint, fallback, local]) =>
    JSON.stringify({
      variable: { v: { type: constraint, default: fallback } },
      locals: [{ l: `\${${local}}` }],
      terraform: {
        encryption: {
          key_provider: { pbkdf2: { main: { passphrase: `${SECRET}\${jsonencode([var.v, local.l])}` } } },
          method: { aes_gcm: { main: { keys: "${key_provider.pbkdf2.main}" } } },
          state: { method: "method.aes_gcm.main" },
        },
      },
    }),
  );
  return eachEndsWell(t, 600, mutated(texts), passphraseOf);
});

test("variable files of any bytes", (t) => {
  const texts = fc.oneof(
    operand.map((value) => `# note\na = ${value}\nb = "${SECRET}"\n`),
    fc.json({ maxDepth: 2 }).map((value) => `{"a": ${value}, "b": "${SECRET}"}`),
  );
  const bytes = fc.oneof(
    fc.tuple(mutated(texts), fc.constantFrom("utf8", "utf8", "latin1", "utf16le")).map((pair) => Buffer.from(...pair)),
    fc.uint8Array(),
  );
  return eachEndsWell(t, 1000, bytes, (content) => {
    const body = parseFile("input", content);
    for (const attribute of body.attributes().values()) evaluate(attribute.expression);
  });
});

test("JSON syntax accepts what JSON.parse accepts", (t) => {
  const accepts = (parse) => {
    try {
      return Boolean(parse());
    } catch (error) {
      if (error instanceof SyntaxError || hasCode(error, "config")) return false;
      throw error;
    }
  };
  const texts = mutated(fc.json({ maxDepth: 3 })).map((text) => `[${text.toWellFormed()}]`);
  return check(
    t,
    1000,
    fc.property(texts, (text) => {
      assert.equal(
        accepts(() => parseJson({ name: "input", text })),
        accepts(() => JSON.parse(text)),
      );
    }),
  );
});

/** Each gives "found" where `@` is an ordinary name. */
const USES_OF_A_NAME = [
  '{@ = "found"}.@',
  '[for @ in ["found"] : @][0]',
  '{for x in ["@"] : x => "found"...}["@"][0]',
  'try({}.@, tomap({a = 1})["@"], @(), lookup({}, "@"), "found")',
  'merge({}, tomap({@ = "found"})).@',
  'zipmap(["@"], ["found"]).@',
  'transpose({found = ["@"]}).@[0]',
  'jsondecode(jsonencode({@ = "found"})).@',
  'yamldecode("@: &@ found\\nb: *@").@',
  'csvdecode("@\\nfound")[0].@',
  'regex("(?P<@>.+)", "found").@',
  'replace("found", "/(?P<@>.+)/", "$@")',
  'replace("found", "/$/", "$@")',
  'templatestring("$${@}", {@ = "found"})',
];

for (const name of ["ordinary", ...INHERITED]) {
  test(`${name} is a name like any other`, async () => {
    const named = (text) => text.replaceAll("@", name);
    for (const use of USES_OF_A_NAME) assert.equal(asRecorded(run(named(use))).value, "found", named(use));

    const provider = passphraseMethod(
      "@",
      '"${var.@.@} ${local.@} ${tofu.workspace}"',
      'encrypted_metadata_alias = "@"',
    );
    const native = named(`variable "@" { type = object({ @ = optional(string, "default") }) }
      locals { @ = "local" }
      resource "@" "@" { @ = 1 }
      ${terraform(provider + target("state", ["@"]))}`);
    assert.equal(await passphraseOf(native, { [name]: {} }, name), `default local ${name}`);
    assert.equal(await passphraseOf(native, { [name]: { [name]: "given" } }), "given local default");
    assert.equal(textSettings(native, {}, "default").providers[0].metaKey, name);
    await assert.rejects(passphraseOf(native), { code: "missing-variable" });

    const json = named('{"key_provider": {"pbkdf2": {"@": {"passphrase": "${var.@}"}}}}');
    assert.equal(await passphraseOf(json, { [name]: "given" }), "given");
    await assert.rejects(passphraseOf(json), /undeclared variable/);
    for (const text of ["@ {}", "@ = 1", '{"@": {}}', passphraseMethod("main", '"a"', "@ = 1")]) {
      await assert.rejects(passphraseOf(named(text)), /unsupported/);
    }
  });
}
