import assert from "node:assert/strict";
import { test } from "node:test";
import { pathWith } from "../support/guide.ts";
import { change, plan, UNKNOWN } from "../support/plans.ts";
import { needs } from "../support/platform.mjs";
import { folderWith, ok, run, tofucrypt } from "../support/run.ts";

const show = async (input, ...flags) =>
  (await ok(tofucrypt(["show", "-", ...flags], { cwd: folderWith(), input }))).out;
const updated = (before, after) => plan({ changes: [change("a.b", "update", [before, after])] });
const valuesOf = async (before, after) =>
  (await show(updated(before, after), "--values"))
    .split("\n")
    .flatMap((line) => (line.startsWith("      ") ? line.slice(6) : []));

test("a rule that is inserted does not shift the others, and a changed one comes with what identifies it", async () => {
  const rule = (port, cidr = "10.0.0.0/8") => ({ cidrs: [cidr], note: "", port });
  assert.deepEqual(
    await valuesOf(
      { rules: [rule(22), rule(80), rule(443)] },
      { rules: [rule(1), rule(22), rule(80), rule(443, "0.0.0.0/0")] },
    ),
    [
      '+ rules[0].cidrs = ["10.0.0.0/8"]',
      '+ rules[0].note = ""',
      "+ rules[0].port = 1",
      '! rules[3].cidrs[0] = "10.0.0.0/8" -> "0.0.0.0/0"',
      "  rules[3].port = 443",
    ],
  );
});

test("a value of another kind, with an unknown part, and an odd key", async () => {
  assert.deepEqual(await valuesOf({ a: "x", tags: { "a b": "1" } }, { a: { id: UNKNOWN }, tags: {} }), [
    '- a = "x"',
    "+ a.id = (known after apply)",
    '- tags["a b"] = "1"',
  ]);
});

test("scripts and JSON documents are compared line by line", async () => {
  const script = (middle) => [..."abcde", middle, ..."fghij"].join("\n");
  const values = (middle, action) => ({ policy: JSON.stringify({ Action: action }), script: script(middle) });
  assert.deepEqual(
    (await valuesOf(values("old", "s3:Get"), values("new", "*"))).map((line) => line.replace(/ +/g, " ").trim()),
    [
      "! policy =",
      "{",
      '- "Action": "s3:Get"',
      '+ "Action": "*"',
      "}",
      "! script =",
      "...",
      "c",
      "d",
      "e",
      "- old",
      "+ new",
      "f",
      "g",
      "h",
      "...",
    ],
  );
  assert.deepEqual(await valuesOf({ policy: "[1]" }, { policy: "[ 1 ]" }), ['! policy = "[1]" -> "[ 1 ]"']);
});

test("Markdown folds each resource, with destroys first, and users' text stays text", async () => {
  const hostile = "````\n</details>\n# @all <img src=x> \x1b[2J";
  const changes = [change('a.a["<b>@all"]', "create", [{ text: hostile }]), change("z.z", "delete", [{ n: 1 }])];
  const text = await show(plan({ changes }), "--values", "--format", "markdown");
  assert.deepEqual(text.match(/<summary>.*/g), [
    "<summary><code>- delete  z.z</code></summary>",
    "<summary><code>+ create  a.a[&#34;&#60;b&#62;@all&#34;]</code></summary>",
  ]);
  const outsideFences = text.replace(/^(`{3,})\w+\n.*?^\1$/gms, "");
  assert.doesNotMatch(outsideFences, /img|`/);
  assert.equal(outsideFences.match(/<\/details>/g).length, 2);
  assert.ok(text.includes("<img src=x> \\u001b[2J"));
});

for (const [count, leftOut] of [
  [30, /^\*\*Left out to fit a comment:\*\* some or all of the values of \d+ items\./m],
  [3000, /^\*\*Left out to fit a comment:\*\* the last \d+ of 3001 items, and some or all/m],
]) {
  test(`a comment on ${count} large resources fits, keeps the destroy, and says what it left out`, async () => {
    const value = Object.fromEntries(Array.from({ length: 30 }, (_, i) => [`k${i}`, "é".repeat(i * 20)]));
    const changes = Array.from({ length: count }, (_, i) => change(`a.a[${i}]`, "create", [value]));
    const text = await show(
      plan({ changes: [...changes, change("z.z", "delete", [{ n: 1 }])] }),
      "--values",
      "--format",
      "markdown",
    );
    assert.ok(
      Buffer.byteLength(text) <= 65_000 && Buffer.byteLength(text) > 50_000,
      `${Buffer.byteLength(text)} bytes`,
    );
    assert.match(text, leftOut);
    assert.match(text, /- delete {2}z\.z/);
    assert.equal(text.match(/<details>/g)?.length, text.match(/<\/details>/g)?.length);
  });
}

test("only a terminal gets colours, and none from a value", needs("linux"), async () => {
  const cwd = folderWith({ tfplan: updated({ a: 1, b: null }, { a: null, b: "\x1b[35m" }) });
  const onTerminal = async (env) =>
    (
      await ok(
        run("script", ["-qec", "tofucrypt show tfplan --values", "/dev/null"], {
          cwd,
          env: { PATH: pathWith(), TERM: "xterm", ...env },
        }),
      )
    ).out;
  const coloured = await onTerminal({ NO_COLOR: "" });
  assert.ok(
    coloured.includes("\x1b[31m      - a = 1\x1b[0m") && coloured.includes('\x1b[32m      + b = "\\u001b[35m"\x1b[0m'),
    coloured,
  );
  assert.ok(!(await onTerminal({ NO_COLOR: "1" })).includes("\x1b"));
  assert.ok(!(await ok(tofucrypt(["show", "tfplan", "--values"], { cwd }))).out.includes("\x1b"));
});

test("a document in a list is shown line by line", async () => {
  const input = plan({ changes: [change("a.b", "create", [{ values: ["a: 1\nb: 2"], zones: ["x", "y"] }])] });
  const { out } = await tofucrypt(["show", "-", "--values"], { cwd: folderWith(), input });
  assert.match(out, /values\[0\] =\n +\+ +a: 1\n +\+ +b: 2\n +\+ zones = \["x","y"\]/);
});
