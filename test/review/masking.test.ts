import assert from "node:assert/strict";
import { test } from "node:test";
import { diff, outputs, planJson, show } from "tofucrypt";
import { sealWith } from "../support/engine.ts";
import { change, plan, stateWith, typed } from "../support/plans.ts";
import { assertRefused, folderWith, tofucrypt } from "../support/run.ts";
import { bothTargets, PASSPHRASE, passphraseMethod, terraform } from "../support/samples.ts";

const MASK = "(sensitive value)";
const dir = folderWith();

/** All that can be printed of a file, and its plan JSON. */
async function printed(input, options) {
  const result = await planJson(input, { dir, ...options });
  const summary = await show(input, { dir, values: true, ...options });
  const text = JSON.stringify([result, summary]);
  return { text, summary, result, json: JSON.parse(result.json) };
}

async function masked(input, options) {
  const all = await printed(input, options);
  assert.doesNotMatch(all.text, /canary/);
  return { ...all, after: all.json.resource_changes?.map((each) => each.change.after) };
}

test("a mark on one side masks both, and a path stops at it", async () => {
  const values = [
    { env: { "canary-a": 1 }, name: "x" },
    { env: { "canary-b": 2 }, name: "y" },
  ];
  const input = plan({ changes: [change("a.b", "replace", values, { before: ["env"], forced: ["env.canary-b"] })] });
  const { summary, after } = await masked(input);
  assert.deepEqual(after, [{ env: MASK, name: "y" }]);
  assert.deepEqual([summary.changes[0].attributes, summary.changes[0].replacePaths], [["env", "name"], ["env"]]);
  assert.doesNotMatch(JSON.stringify(await show(input, { dir })), /canary|"x"|"y"/);
  assert.deepEqual((await printed(input, { showSensitive: true })).summary.changes[0].attributes, [
    "env.canary-a",
    "env.canary-b",
    "name",
  ]);
});

test("copies of a sensitive value of eight characters are masked wherever they stand", async () => {
  const secret = ' canary"<8>\n';
  const copies = {
    url: `postgres://u:${secret.trim()}@host`,
    document: JSON.stringify({ secret }).replace("<", "\\u003c").replace(">", "\\u003e"),
    script: JSON.stringify(secret),
    keys: { [`${secret}!`]: 1 },
    map: { "canary-key": 1 },
    short: "7 chars and more",
    exact: "x12345678x",
  };
  const input = plan({
    changes: [
      change("a.source", "create", [{ secret, short: "7 chars", map: copies.map, digits: 12345678 }], {
        after: ["secret", "short", "map", "digits"],
      }),
      change("z.copy", "no-op", [copies], { importing: { 1: `id:${secret}` } }),
    ],
    more: { 19: { 1: 3, 2: "check.a", 3: 2, 4: { 1: "check.a", 2: 2, 3: `It is ${secret}` } } },
  });
  assert.deepEqual((await masked(input)).after[1], {
    url: MASK,
    document: MASK,
    script: MASK,
    keys: MASK,
    map: MASK,
    short: copies.short,
    exact: MASK,
  });
});

test("terraform_data's output has the marks of its input, however short the value", async () => {
  const value = { input: typed("string", "canary"), output: typed("string", "canary") };
  const { after } = await masked(
    plan({ changes: [change("terraform_data.a", "no-op", [value], { after: ["input"] })] }),
  );
  assert.deepEqual(after, [{ input: MASK, output: MASK }]);
});

test("a sensitive variable or output is masked, with its copies", async () => {
  const output = { 1: "o", 2: { 1: 1, 2: { 1: Buffer.from("\xadcanary-output", "latin1") } }, 3: 1 };
  const { after, json } = await masked(
    plan({
      changes: [change("a.b", "create", [{ v: "canary-variable", d: "canary-default", o: "canary-output" }])],
      variables: { given: "canary-variable", open: "plain" },
      files: {
        "main.tf":
          'variable "given" { sensitive = true }\nvariable "open" {}\nvariable "other" {\nsensitive = true\ndefault = "canary-default"\n}',
      },
      more: { 4: output },
    }),
  );
  assert.deepEqual(after, [{ v: MASK, d: MASK, o: MASK }]);
  assert.deepEqual(json.variables, { given: { value: MASK }, open: { value: "plain" }, other: { value: MASK } });
});

for (const [what, input, reason] of [
  [
    "a release before 1.8",
    plan({ release: "1.7.3", changes: [change("a.b", "create", [{ x: "canary" }])] }),
    /before 1\.8/,
  ],
  [
    "a state of such a release",
    Buffer.from(stateWith({ "a.b": [{ x: "canary" }] }, { release: "1.5.7" })),
    /before 1\.8/,
  ],
  ["a data source", plan({ state: stateWith({ "data.a.b": [{ x: "canary" }] }) }), /data source/],
  [
    "an object that a targeted plan passed over",
    plan({ state: stateWith({ "a.b": [{ x: "canary" }] }), more: { 5: "a.c" } }),
    /made with -target or -exclude/,
  ],
  [
    "a deleted object that an old release wrote",
    plan({ changes: [change("a.b", "delete", [{ password: "canary" }])] }),
    /seems to hold a secret/,
  ],
  [
    "a replaced one",
    plan({ changes: [change("a.b", "replace", [{ token: null }, { token: "canary" }])] }),
    /seems to hold a secret/,
  ],
]) {
  test(`with no schema marks for ${what}, all is masked and the reason is given`, async () => {
    assert.match((await masked(input)).result.maskedMore[0].reason, reason);
    assert.match((await printed(input, { showSensitive: true })).text, /canary/);
  });
}

test("a replacement's further blocks have the marks of the old ones, and blocks of a new kind are masked", async () => {
  const before = { users: [{ name: "a", pin: "canary1" }], login: [] };
  const next = { users: [...before.users, { name: "b", pin: "canary2" }], login: [{ pin: "canary3" }] };
  const { after, result } = await masked(
    plan({ changes: [change("a.b", "replace", [before, next], { before: ["users.0.pin"] })] }),
  );
  assert.deepEqual(after, [
    {
      users: [
        { name: "a", pin: MASK },
        { name: "b", pin: MASK },
      ],
      login: [MASK],
    },
  ]);
  assert.match(result.maskedMore[0].reason, /replacement/);
});

const declared = ["pass", "env", "region"].map((name) => `variable "${name}" {}\n`).join("");
const provider = (passphrase) => `key_provider "pbkdf2" "main" { passphrase = ${passphrase} }`;
const keyPlan = (files) =>
  plan({
    changes: [change("a.b", "create", [{ copy: `x${PASSPHRASE}`, stage: "production" }], { after: ["copy"] })],
    variables: { pass: PASSPHRASE, env: "production", region: "north" },
    files,
  });
for (const [where, input, env] of [
  [
    "through a local",
    keyPlan({ "main.tf": `${declared}locals { p = "\${var.env}-\${var.pass}" }\n${terraform(provider("local.p"))}` }),
  ],
  [
    "in an override file",
    keyPlan({ "main.tf": declared + terraform(""), "a_override.tofu": terraform(provider('"${var.env}${var.pass}"')) }),
  ],
  [
    "in JSON",
    keyPlan({
      "main.tf": declared,
      "key.tf.json":
        '{"terraform":{"encryption":{"key_provider":{"pbkdf2":{"a":{"passphrase":"${var.env}${var.pass}"}}}}}}',
    }),
  ],
  ["in TF_ENCRYPTION", keyPlan({ "main.tf": declared }), { TF_ENCRYPTION: provider('"${var.env}${var.pass}"') }],
]) {
  test(`variables that feed the key ${where} are masked even with showSensitive`, async () => {
    const { json, after } = await masked(input, { showSensitive: true, env });
    assert.deepEqual(json.variables, { env: { value: MASK }, pass: { value: MASK }, region: { value: "north" } });
    assert.deepEqual(after, [{ copy: MASK, stage: "production" }]);
  });
}

test("where the configuration cannot be read, every variable is masked", async () => {
  for (const [files, options] of [
    [{ "main.tf": `${declared}{` }, {}],
    [{ "main.tf": declared }, { dir: folderWith({ "main.tf": "{" }) }],
  ]) {
    const { json } = await masked(plan({ variables: { pass: PASSPHRASE }, files }), {
      showSensitive: true,
      ...options,
    });
    assert.deepEqual(json.variables, { pass: { value: MASK } });
  }
});

test("the passphrase that opened a state is printed by nothing", async () => {
  const files = { "main.tf": terraform(passphraseMethod("main") + bothTargets(["main"])) };
  const state = stateWith(
    { "a.b": [{ copy: PASSPHRASE }] },
    { outputs: { own: { value: PASSPHRASE, type: "string" } } },
  );
  const cwd = folderWith({ ...files, "terraform.tfstate": await sealWith(files, state) });
  const options = { dir: cwd, showSensitive: true };
  await masked(".", options);
  assert.doesNotMatch(
    JSON.stringify([await outputs(".", options), await diff(new Uint8Array(), ".", options)]),
    /canary/,
  );
  assertRefused(await tofucrypt(["output", "-raw", "own"], { cwd }), 1, /holds the state's own passphrase/);
});
