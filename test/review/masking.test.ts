import assert from "node:assert/strict";
import { test } from "node:test";
import { diff, outputs, planJson, show } from "tofucrypt";
import { sealWith } from "../support/engine.ts";
import { ANY_JSON, change, plan, schemasFile, stateWith, typed, UNKNOWN } from "../support/plans.ts";
import { assertRefused, folderWith, tofucrypt } from "../support/run.ts";
import { bothTargets, PASSPHRASE, passphraseMethod, terraform } from "../support/samples.ts";

const MASK = "(sensitive value)";
const dir = folderWith();

/** All that can be printed of a file, and its plan JSON. */
async function printed(input, options) {
  const result = await planJson(input, { dir, ...ANY_JSON, ...options });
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
  const input = plan({ changes: [change("a.b", "update", values, { before: ["env"], forced: ["env.canary-b"] })] });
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

test("copies of a sensitive value are masked wherever they stand", async () => {
  const secret = ' canary"<8>\n';
  const copies = {
    url: `postgres://u:${secret.trim()}@host`,
    document: JSON.stringify({ secret }).replace("<", "\\u003c").replace(">", "\\u003e"),
    script: JSON.stringify(secret),
    keys: { [`${secret}!`]: 1 },
    map: { "canary-key": 1 },
    short: "7 chars and more",
    part: "17 charsets",
    base64: btoa(secret),
    basic: `Basic ${btoa(`user:${secret}`)}`,
    query: `https://host/?${new URLSearchParams({ key: secret })}`,
    shortBase64: btoa("7 chars"),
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
    ...{ short: MASK, part: copies.part, base64: MASK, basic: MASK, query: MASK, shortBase64: MASK },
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

test("a short word that only a provider marks is not masked elsewhere, and a sensitive variable is", async () => {
  const input = plan({
    changes: [
      change("a.parameter", "create", [{ value: "prod" }], { after: ["value"] }),
      change("z.copy", "create", [{ stage: "prod", user: "root", flag: "true" }]),
    ],
    variables: { user: "root", flag: "true" },
    files: { "main.tf": 'variable "user" { sensitive = true }\nvariable "flag" { sensitive = true }' },
  });
  assert.deepEqual((await masked(input)).after[1], { stage: "prod", user: MASK, flag: "true" });
});

test("what stood earlier in the place of a secret's copy is masked, and so is a part of a sensitive document", async () => {
  const input = plan({
    changes: [
      change("a.b", "update", [{ header: "Bearer canary-earlier" }, { header: "Bearer canary-present" }]),
      change("a.c", "create", [{ document: "smtp:\n  password: canary-inside\n", part: "x canary-inside" }], {
        after: ["document"],
      }),
    ],
    variables: { word: "canary-present" },
    files: { "main.tf": 'variable "word" { sensitive = true }' },
  });
  assert.deepEqual((await masked(input)).json.resource_changes[0].change.before, { header: MASK });
});

for (const [value, shown = value] of [
  ["postgres://app:canary/p@ss@db:5432/shop", `postgres://app:${MASK}@db:5432/shop`],
  ["redis://:canary@cache", `redis://:${MASK}@cache`],
  ["https://host:8443/?to=a@example.com"],
  ["https://user:${PASSWORD}@host"],
  ["export API_TOKEN=canary 1\necho done", `export API_TOKEN=${MASK}\necho done`],
  ["smtp:\r\n  password: 'canary'\r\n  port: 25", `smtp:\r\n  password: '${MASK}'\r\n  port: 25`],
  ["key:\n  privateKey: |\n    canary\n    canary\nport: 25", `key:\n  privateKey: |\n${MASK}port: 25`],
  ['{"clientSecret":"can\\"ary","privileged":true}', `{"clientSecret":"${MASK}","privileged":true}`],
  [JSON.stringify('{"token":"canary"}'), JSON.stringify(`{"token":"${MASK}"}`)],
  ['[{"name":"DB_PASS","value":"canary"}]', `[{"name":"DB_PASS","value":"${MASK}"}]`],
  ["- name: DB_PASSWORD\n  value: canary", `- name: DB_PASSWORD\n  value: ${MASK}`],
  ['{"Action":"secretsmanager:*","Resource":"arn:aws:secretsmanager:us-east-1:1:secret:db-1","token":null}'],
  ["automountServiceAccountToken: false\nbypass: all"],
  [
    { name: "BILLING_API_TOKEN", value: "canary" },
    { name: "BILLING_API_TOKEN", value: MASK },
  ],
  [{ name: "TOKEN_TTL", value: "300" }],
  [
    { DB_PASSWORD: "canary", SECRET_ID: "db", SECRET: "arn:aws:x" },
    { DB_PASSWORD: MASK, SECRET_ID: "db", SECRET: "arn:aws:x" },
  ],
]) {
  test(`with no mark, ${JSON.stringify(value)} is shown as ${JSON.stringify(shown)}`, async () => {
    const input = plan({ changes: [change("a.b", "create", [{ v: value }])] });
    assert.deepEqual((await masked(input)).after, [{ v: shown }]);
    assert.deepEqual((await printed(input, { showSensitive: true })).json.resource_changes[0].change.after, {
      v: value,
    });
  });
}

test("output prints a URL's password and a short copy, as tofu does", async () => {
  const output = (value, sensitive) => ({ value, type: "string", sensitive });
  const all = { url: output("pg://u:word@db"), pin: output("1234", true), port: output("1234") };
  const { url, port } = await outputs(Buffer.from(stateWith({}, { outputs: all })), { dir });
  assert.deepEqual([url.value, port.value], ["pg://u:word@db", "1234"]);
});

test("a pattern masks by value and by name, even with showSensitive", async () => {
  const input = plan({ changes: [change("a.b", "create", [{ id: "x LIC-123", Licence: { canary: 1 }, size: 1 }])] });
  for (const showSensitive of [false, true]) {
    const { after } = await masked(input, { mask: ["LIC-\\d+", "(?i)^licence$"], showSensitive });
    assert.deepEqual(after, [{ id: MASK, Licence: MASK, size: 1 }]);
  }
  const refused = await tofucrypt(["show", "-", "--mask", "ok", "--mask", "canary("], { cwd: dir, input });
  assertRefused(refused, 1, /mask pattern 2 is not a valid regular expression/);
  assert.doesNotMatch(refused.err, /canary/);
});

const WITH_SCHEMAS = {
  dir: folderWith({ "s.json": schemasFile({ a: { "x!": "string", creation_token: "string", marked: "string" } }) }),
  schemas: "s.json",
};
const OBJECT = { x: "canary", creation_token: "plain", marked: null };
for (const [what, input] of [
  ["a release before 1.8", plan({ release: "1.7.3", changes: [change("a.b", "create", [OBJECT])] })],
  ["a state of any release", Buffer.from(stateWith({ "a.b": [OBJECT, ["marked"]] }))],
  ["a data source", plan({ changes: [change("data.a.b", "read", [null, OBJECT])] })],
  ["an object that the plan passed over", plan({ state: stateWith({ "a.b": [OBJECT, ["marked"]] }) })],
  ["a deleted object", plan({ changes: [change("a.b", "delete", [OBJECT], { before: ["marked"] })] })],
  ["a replaced one", plan({ changes: [change("a.b", "replace", [{ ...OBJECT, x: null }, OBJECT])] })],
]) {
  test(`for ${what}, all is masked with no schema, and with one only what it marks`, async () => {
    const bare = await masked(input);
    assert.match(bare.result.maskedMore[0].reason, /the schema of a is not known; pass --schemas/);
    assert.doesNotMatch(bare.text, /plain/);
    const informed = await masked(input, WITH_SCHEMAS);
    assert.deepEqual(informed.result.maskedMore, []);
    assert.match(informed.text, /plain/);
    assert.match((await printed(input, { showSensitive: true })).text, /canary/);
  });
}

test("an attribute that the schema lacks is masked, and a schema removes no mark", async () => {
  const state = stateWith({ "a.b": [{ ...OBJECT, marked: "canary-1", added: "canary-2" }, ["marked"]] });
  const { result, json } = await masked(Buffer.from(state), WITH_SCHEMAS);
  assert.deepEqual(json.values.root_module.resources[0].values, {
    x: MASK,
    creation_token: "plain",
    marked: MASK,
    added: MASK,
  });
  assert.match(result.maskedMore[0].reason, /lacks them/);
});

test("the built-in schemas add marks under either registry, and vouch for no later major version", async () => {
  const object = { result: "canary", id: "none", length: 6 };
  const valuesIn = async (input) => {
    const { json } = await masked(input);
    return (json.prior_state ?? json).values.root_module.resources[0].values;
  };
  for (const host of ["registry.terraform.io", "registry.opentofu.org"]) {
    const provider = `${host}/hashicorp/random`;
    const state = stateWith({ "random_password.a": [object] }, { provider });
    const locked = (version) =>
      plan({ state, entries: { ".terraform.lock.hcl": `provider "${provider}" { version = "${version}" }` } });
    for (const input of [Buffer.from(state), locked("3.1.0"), locked("2.0.0")])
      assert.deepEqual(await valuesIn(input), { ...object, result: MASK });
    assert.deepEqual(await valuesIn(locked("99.0.0")), { result: MASK, id: MASK, length: MASK });
  }
  const foreign = stateWith({ "random_password.a": [object] }, { provider: "registry.opentofu.org/other/random" });
  assert.equal((await valuesIn(Buffer.from(foreign))).id, MASK);
});

test("with no schema, an old value is shown where the planned one shows that it is not sensitive", async () => {
  const before = {
    id: "canary1",
    tags: { gone: "x" },
    users: [
      { name: "a", pin: "canary2" },
      { name: "b", pin: "canary3" },
    ],
    login: [{ pin: "canary4" }],
  };
  const after = { id: UNKNOWN, tags: {}, users: [{ name: "a", pin: "canary5" }], login: [] };
  const { json } = await masked(
    plan({ changes: [change("a.b", "update", [before, after], { after: ["users.0.pin"] })] }),
  );
  assert.deepEqual(json.resource_changes[0].change.before, {
    id: MASK,
    tags: { gone: "x" },
    users: [
      { name: "a", pin: MASK },
      { name: "b", pin: MASK },
    ],
    login: [MASK],
  });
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

test("the key's region is no value of the key, and policies read it", async () => {
  const files = {
    "main.tf": declared + terraform('key_provider "aws_kms" "a" {\nregion = var.region\ntoken = var.pass\n}'),
  };
  const { json } = await masked(keyPlan(files), { showSensitive: true });
  assert.deepEqual([json.variables.region.value, json.variables.pass.value], ["north", MASK]);
});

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

test("a secret of a known form is masked where nothing marks or names it", async () => {
  const tail = "canary0123456789abcdef";
  const texts = [
    `https://hooks.slack.com/services/T0/B0/${tail}`,
    `https://files.example.com/a.zip?sv=1&sig=${tail}&sp=r`,
    `git clone https://ghp_${tail}@example.com/a`,
    `-----BEGIN EC PRIVATE KEY-----\n${tail}\n${tail}\n-----END EC PRIVATE KEY-----`,
  ];
  const value = { texts, documents: texts.map((text) => JSON.stringify({ text })) };
  const { after } = await masked(plan({ changes: [change("a.b", "create", [value])] }));
  assert.equal(after[0].texts[1], `https://files.example.com/a.zip?sv=1&sig=${MASK}&sp=r`);
});

test("a marked region, environment or ID is masked in its place, and nowhere else", async () => {
  const settings = ["us-east-1", "production", "europe-west4", "vpc-0123456789abcdef0", "existingSecret: grafana"];
  const changes = [
    ...settings.slice(0, -1).map((value, i) => change(`a.p${i}`, "create", [{ value }], { after: ["value"] })),
    change("a.login", "create", [{ password: "development" }], { after: ["password"] }),
    change("a.b", "create", [{ settings, copy: "development" }]),
  ];
  const { after } = await masked(plan({ changes }));
  const byName = (name) => after.filter((each) => name in each);
  assert.deepEqual(byName("value"), Array(4).fill({ value: MASK }));
  assert.deepEqual(byName("copy"), [{ settings, copy: MASK }]);
});
