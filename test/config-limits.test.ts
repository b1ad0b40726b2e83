import assert from "node:assert/strict";
import { readFileSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { engineFor } from "./support/engine.ts";
import { needs } from "./support/platform.mjs";
import { assertFails, assertRefused, BASE_ENV, folderWith, startTofucrypt } from "./support/run.ts";
import { PASSPHRASE, passphraseMethod, target, terraform } from "./support/samples.ts";

const HEAP_MIB = 256;
const RESIDENT_MIB = 512;
const KILL_AFTER_MS = 120_000;

/** The heap's cap does not count buffers, so the command also reports its peak. */
const reporter = join(
  folderWith({
    "peak.cjs": `process.on("exit", () => require("fs").writeFileSync("peak", String(process.resourceUsage().maxRSS)));`,
  }),
  "peak.cjs",
);
const NODE_OPTIONS = `${BASE_ENV.NODE_OPTIONS} --max-old-space-size=${HEAP_MIB} --require ${JSON.stringify(reporter)}`;

async function assertLimit(cwd, limit) {
  const { child, done } = startTofucrypt(["check"], { cwd, env: { NODE_OPTIONS } });
  const timer = setTimeout(() => child.kill("SIGKILL"), KILL_AFTER_MS);
  const result = await done.finally(() => clearTimeout(timer));
  assertRefused(result, 1, limit);
  assert.ok(!result.err.includes(PASSPHRASE));
  const peak = Number(readFileSync(join(cwd, "peak"), "utf8")) / 1024;
  assert.ok(peak < RESIDENT_MIB, `${peak} MiB were resident`);
}

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const nested = (opening, core, closing, count = 5000) => opening.repeat(count) + core + closing.repeat(count);

/** Inside `try`, which must not absorb a limit and go on to another key. */
const using = (expression, before = "") => ({
  "main.tf": `${before}\n${terraform(passphraseMethod("main", `try(${expression}, "${PASSPHRASE}")`) + target("state", ["main"]))}`,
});
const beside = (name, text) => ({ ...using("local.none"), [name]: text });

/** Locals that each apply `step` to the one before, which is the `@`. */
const chain = (first, step, count) =>
  `locals {\nl0 = ${first}\n${times(count, (i) => `l${i + 1} = ${step.replaceAll("@", `local.l${i}`)}`).join("\n")}\n}`;
const repeated = (first, step, count) => using(`local.l${count}`, chain(first, step, count));

/** `@` is 2^`doublings` copies of `unit`. */
const onLong = (unit, doublings, expression) =>
  using(expression.replaceAll("@", `local.l${doublings}`), chain(JSON.stringify(unit), '"${@}${@}"', doublings));

const typed = (type, value) => using("var.v", `variable "v" {\ntype = ${type}\ndefault = ${value}\n}`);

const calling = (file) => nested("lower(", `templatefile("${file}", {})`, ")", 245);
const OPERATORS = nested("true || true && 1 == 1 < 1 + 1 * (", "1", ")", 250);

const NODES = /limit of 2000000 syntax nodes/;
const DEEP = /limit of 256 levels/;
const LARGE = /limit of 1000000 parts/;
const SLOW = /limit of 5000000 steps/;
const DIGITS = /limit of 10000 digits/;

test("a configuration file past 64 MiB", () => {
  const cwd = folderWith({ "main.tf": "" });
  truncateSync(join(cwd, "main.tf"), 2 ** 26 + 1);
  return assertLimit(cwd, /main\.tf: .*limit of 64 MiB/);
});

test("a file without an end", needs("posixPaths"), () =>
  assertLimit(folderWith(using('file("/dev/zero")')), /limit of 64 MiB/),
);

for (const [what, files, limit] of [
  ["millions of nodes", beside("a.tf", `locals { a = [${"1,".repeat(8e6)}] }`), NODES],
  ["deep brackets", using(nested("[", "1", "]")), DEEP],
  ["a billion laughs in a string", repeated('"ha"', '"${@}${@}${@}${@}"', 30), LARGE],
  ["copies of a long string", onLong("ha", 20, '[for i in range(1000) : base64encode("${i}${@}")]'), SLOW],
  ["a string split into millions", onLong(",", 21, 'split(",", @)'), LARGE],
  ["a pattern that searches to the end for each match", onLong("a", 15, 'regexall("a*b|a|c{300}", @)'), SLOW],
  ["a huge number", using("1e999999999"), DIGITS],
  ["a huge width", using('format("%999999999s", "")'), /limit of 1000000/],
  [
    "a template that renders itself",
    { ...using('templatefile("t", {})'), t: '${templatefile("t", {})}' },
    /limit of 128/,
  ],
]) {
  test(what, () => assertLimit(folderWith(files), limit));
}

// The other ways to the same limits run in this process, which saves starting the command for each.

const passphraseIn = async (files) =>
  (await (await engineFor(files)).settings.providers[0].decode(ARGUMENTS)).values.passphrase;
const ARGUMENTS = {
  passphrase: { type: "string" },
  iterations: { type: "integer" },
  hash_function: { type: "string" },
};

for (const [what, files, limit] of [
  ...[
    ["(", ")"],
    ["{a = ", "}"],
    ["f(", ")"],
    ["a[", "]"],
    ["-", ""],
    ["!", ""],
    ["a ? b : ", ""],
    ["a ? ", " : b"],
    ["[for a in ", " : a]"],
    ["{for a in b : a => ", "}"],
    ['"${', '}"'],
    ["<<E\n${", "}\nE\n"],
    ["", "[*]"],
  ].map(([opening, closing]) => [
    `deep ${JSON.stringify(opening + closing)}`,
    using(nested(opening, "a", closing)),
    DEEP,
  ]),
  ["deep if directives", using(`"${nested("%{if a}", "", "%{endif}")}"`), DEEP],
  ["deep for directives", using(`"${nested("%{for a in b}", "", "%{endfor}")}"`), DEEP],
  [
    "deep directives in each of many templates",
    using(nested(`"${"%{for a in b}".repeat(200)}\${`, "1", `}${"%{endfor}".repeat(200)}"`, 20)),
    DEEP,
  ],
  [
    "a deep template in a deep evaluation",
    { ...using(calling("a")), a: `\${${calling("b")}}`, b: `\${${calling("c")}}`, c: `\${${OPERATORS}}` },
    DEEP,
  ],
  ["an endless chain of locals", repeated("1", "@", 10_001), /limit of 10000/],
  ["millions of escapes", using(`"${"\\n".repeat(2e6)}"`), NODES],
  ["deep blocks", beside("a.tf", nested("a {\n", "", "}\n")), DEEP],
  ["deep JSON syntax", beside("a.tf.json", nested('{"a":', "1", "}")), DEEP],
  ["a deep variable file", beside("terraform.tfvars.json", `{"a": ${nested("[", "", "]")}}`), DEEP],
  ["a deep type", typed(nested("list(", "any", ")"), "[]"), DEEP],
  ["deep JSON", using(`jsondecode("${nested("[", "", "]")}")`), DEEP],
  ["deep YAML", using(`yamldecode("${nested("[", "", "]")}")`), DEEP],
  ["deep evaluation", using(OPERATORS), DEEP],
  ["a value that deepens in each local", repeated("1", "[@]", 300), DEEP],
  ["a type that deepens in each local", repeated("1", "true ? null : [@]", 300), DEEP],
  ["a billion laughs in a tuple", repeated('"ha"', "[@, @, @, @]", 30), LARGE],
  ["a billion laughs in the type of a null", repeated("1", "true ? null : [@, @]", 40), LARGE],
  [
    "a billion laughs in defaults",
    typed(
      nested(
        "list(object({a = optional(",
        `list(object({a = optional(string, "${"ha".repeat(200)}")}))`,
        ", [{}, {}, {}])}))",
        30,
      ),
      "[{}]",
    ),
    LARGE,
  ],
  [
    "a million optional attributes",
    typed(`list(object({${times(2000, (i) => `a${i} = optional(bool)`)}}))`, `[${times(2000, () => "{}")}]`),
    LARGE,
  ],
  [
    "a billion laughs in YAML",
    using(`yamldecode("[&a0 ha, ${times(40, (i) => `&a${i + 1} [*a${i}, *a${i}]`)}]")`),
    LARGE,
  ],
  ["work that is spread over locals", repeated('format("%999999s", "")', '"${@}a"', 100), SLOW],
  ["nested loops", using(nested("[for i in range(1000) : ", "1e999", "][0]", 4)), SLOW],
  ["a product of ranges", using("setproduct(range(1000), range(1000), range(1000))"), LARGE],
  ["a huge indentation", using('indent(1e12, "\\n")'), LARGE],
  ["a number that squares itself", repeated("10", "@ * @", 40), DIGITS],
  ["a tiny number", using('tonumber("1e-999999999")'), DIGITS],
  ["huge numbers in JSON", onLong("1e9999,", 16, 'jsondecode("[${@}1]")'), LARGE],
  ["a long pattern", onLong("a{1000}", 12, 'regex(@, "")'), /limit of 1024 characters/],
  ["long YAML", onLong("1,", 18, 'yamldecode("[${@}]")'), /limit of 200000 tokens/],
  ["a run of combining marks", onLong("\u0301\u0316", 18, "@"), /limit of 13 combining marks/],
  ["thousands of unlike values", using(`tolist([${times(5000, (i) => (i % 2 ? "[]" : "1"))}])`), /limit of 256 unlike/],
  [
    "thousands of key providers",
    { "main.tf": terraform(times(1001, (i) => `key_provider "pbkdf2" "p${i}" {}`).join("\n")) },
    /limit of 1000 key providers/,
  ],
]) {
  test(what, () => assertFails(passphraseIn(files), "limit", [limit], [PASSPHRASE]));
}

for (const [what, files, passphrase] of [
  ["a pattern that would backtrack for ever", onLong("a", 12, 'length(regexall("(a+)+$", "${@}!"))'), "0"],
  ["a range that OpenTofu refuses too", using("range(1e18)"), PASSPHRASE],
  ["a long chain of locals", repeated('"end"', "@", 2000), "end"],
  ["a long text that is not ASCII", onLong("é🇩🇪👍🏽", 12, "length(@)"), String(3 * 2 ** 12)],
  [
    "a search of a thousand entries for each of them",
    using(
      "sum([for key in keys(local.m) : lookup(local.m, key).n])",
      'locals { m = { for i in range(1000) : "service-${i}" => { n = 1, region = "eu-west-1" } } }',
    ),
    "1000",
  ],
]) {
  test(`within the limits: ${what}`, async () => assert.equal(await passphraseIn(files), passphrase));
}
