import assert from "node:assert/strict";
import { join } from "node:path";
import { after, afterEach, test } from "node:test";
import { cloudBlock, HOST, remoteBlock, startTfe, TOKEN, TOKEN_VARIABLE } from "../../../test/stand-ins/tfe.ts";
import { sealWith } from "../../../test/support/engine.ts";
import { assertFails, assertRefused, folderWith, jsonLines, ok, tofucrypt } from "../../../test/support/run.ts";
import { keyed, STATE_SECRET, state } from "../../../test/support/samples.ts";
import { Runtime } from "../../core/runtime.ts";
import { cloud, remote } from "./backend.ts";

const tfe = await startTfe();
after(tfe.close);
const env = { ...tfe.env, [TOKEN_VARIABLE]: TOKEN };
const sealed = await sealWith({ "main.tf": keyed(1) }, state({ serial: 3 }));
tfe.add("app-prod", {
  tags: ["app"],
  project: "prj-shop",
  states: [state({ serial: 1 }), await sealWith({ "main.tf": keyed(1) }, state({ serial: 2, secret: "old" })), sealed],
});
tfe.add("app-dev", { tags: ["app"], states: [state()] });
tfe.add("app-new", { tags: ["app"] });
tfe.add("my-app-prod", { states: [state()] });

afterEach(() => {
  tfe.intercept = undefined;
  for (const { method, url, headers } of tfe.requests.splice(0)) {
    assert.equal(method, "GET");
    if (url.host !== HOST || url.pathname.includes(".well-known")) assert.equal(headers.authorization, undefined);
  }
});

function storeOf(t, type, values, more = {}, folder = folderWith()) {
  const runtime = new Runtime({ env: { HOME: folder, APPDATA: folder, ...env, ...more } });
  t.after(() => runtime.close());
  return type.create({ hostname: HOST, organization: "acme", ...values }, runtime.context(folder));
}
const PROD = { workspaces: { name: "app-prod" } };

test("a name, a prefix, tags and a project select the workspaces that OpenTofu would, under its names", async (t) => {
  for (const [type, workspaces, expected, more] of [
    [remote, { name: "app-prod" }, { default: "app-prod" }],
    [remote, { prefix: "app-" }, { prod: "app-prod", dev: "app-dev" }],
    [cloud, { name: "app-prod" }, { "app-prod": "app-prod" }],
    [cloud, {}, { "app-dev": "app-dev" }, { TF_WORKSPACE: "app-dev" }],
    [cloud, { tags: ["app"] }, { "app-prod": "app-prod", "app-dev": "app-dev" }],
    [cloud, { tags: ["app"] }, { "app-prod": "app-prod" }, { TF_CLOUD_PROJECT: "shop" }],
  ]) {
    const [store, found] = [storeOf(t, type, { workspaces }, more), {}];
    for await (const { name, workspace } of store.list({})) found[workspace] = name;
    assert.deepEqual(found, expected);
    for (const [workspace, name] of Object.entries(found)) assert.equal(store.stateOf(workspace), name);
  }
});

test("a workspace without a state has none, and every other 404 or refusal is named", async (t) => {
  const read = (name, values, more) => storeOf(t, remote, { ...PROD, ...values }, more).read(name, {});
  const refused = (running, ...patterns) => assertFails(running, "service", patterns, [TOKEN, "made-up-expired"]);
  assert.equal(await read("app-new"), undefined);
  await refused(read("absent"), /acme\/absent was not found/);
  await refused(read("app-prod", { token: "made-up-expired" }), /did not accept the token/, "tofu login");
  await refused(
    read("app-prod", {}, { [TOKEN_VARIABLE]: "", TF_TOKEN_other_example: TOKEN }),
    /no credentials/,
    TOKEN_VARIABLE,
  );
  for (const [path, reply, pattern] of [
    ["current-state-version", [404], /Read state versions/],
    ["hosted_state", [403], /Read state versions/],
    ["hosted_state", [302, "", { location: `http://${HOST}/plain` }], /without TLS/],
    ["app-prod", [200, "<html>Sign in</html>"], /does not answer as/],
    ["terraform.json", [200, { "tfe.v2": "https://files.tfe-mock.example/api/v2/" }], /not for that host/],
  ]) {
    tfe.intercept = ({ url }) => url.pathname.endsWith(path) && reply;
    await refused(read("app-prod"), pattern);
  }
  let throttled = 2;
  tfe.intercept = () => throttled-- > 0 && [429, "", { "retry-after": "0.05" }];
  assert.equal(String(Buffer.from(await read("app-dev"))), state());
});

test("a host block names the API, and a CLI configuration that cannot be read is named when no token is found", async (t) => {
  const folder = folderWith({
    "host.rc": `host "alias.example" {\nservices = { "tfe.v2" = "https://${HOST}/api/v2" }\n}\ncredentials "alias.example" { token = "${TOKEN}" }`,
    "broken.rc": `credentials "${HOST}" { token = "${TOKEN}"`,
  });
  const read = (hostname, name) =>
    storeOf(t, remote, { ...PROD, hostname }, { [TOKEN_VARIABLE]: "", TF_CLI_CONFIG_FILE: join(folder, name) }).read(
      "app-dev",
      {},
    );
  assert.ok(await read("Alias.example:443", "host.rc"));
  await assertFails(read(HOST, "broken.rc"), "service", [/no credentials/, /broken\.rc:1/], [TOKEN]);
});

test("bad settings are refused by name", (t) => {
  for (const [type, values, pattern] of [
    [remote, { ...PROD, hostname: undefined }, /lacks hostname/],
    [remote, { ...PROD, hostname: "user@host/path" }, /not a host's name/],
    [cloud, { ...PROD, organization: undefined }, /lacks organization/],
    [remote, { workspaces: { name: "a", prefix: "b" } }, /either name or prefix/],
    [cloud, {}, /either name or tags/],
  ])
    assert.throws(() => storeOf(t, type, values), { code: "config", message: pattern });
});

for (const [name, block, sent] of [
  ["remote", remoteBlock('name = "app-prod"'), /every output, sensitive ones too, in plaintext/],
  ["cloud", cloudBlock('name = "app-prod"'), /the whole state in plaintext/],
]) {
  const options = () => ({
    cwd: folderWith({ "main.tf": keyed(1), "backend.tf": block, next: state({ serial: 9 }) }),
    env,
  });

  test(`${name}: audit never calls a state protected, and every write is refused for that reason`, async () => {
    for (const flags of [["--history"], ["--no-history"]]) {
      const audit = await tofucrypt(["audit", "--json", "--no-unclaimed", "--exclude", "next", ...flags], options());
      assert.equal(audit.status, 2, audit.err);
      const results = jsonLines(audit).slice(0, -1);
      assert.equal(results.length, flags[0] === "--history" ? 3 : 1);
      for (const { status, findings } of results)
        assert.deepEqual([status, findings[0].code], ["plaintext", "plaintext-beside"]);
      assert.match(results[0].findings[0].message, sent);
    }
    const writes = [
      "migrate --dry-run",
      "rotate",
      "push next",
      "scrub --yes",
      "unlock 1 --yes",
      "decrypt . --in-place",
      "exec --write . -- node",
    ];
    for (const { status, out, err } of await Promise.all(writes.map((line) => tofucrypt(line.split(" "), options())))) {
      assert.notEqual(status, 0, out + err);
      assert.match(out + err, sent);
    }
  });
}

test("every command that reads works, by folder and by URL, and none prints the token", async () => {
  const options = { cwd: folderWith({ "main.tf": keyed(1), "backend.tf": remoteBlock('prefix = "app-"') }), env };
  async function run(line) {
    const result = await ok(tofucrypt([...line.split(" "), "--verbose"], options));
    assert.ok(!(result.out + result.err).includes(TOKEN));
    return result;
  }
  const url = `tfe://${HOST}/acme/app-prod`;
  const history = jsonLines(await run("history --workspace prod --json")).filter(({ type }) => type === "version");
  assert.deepEqual(
    history.map(({ serial, current }) => [serial, current]),
    [
      [3, true],
      [2, false],
      [1, false],
    ],
  );
  assert.equal((await run("decrypt . --workspace prod")).out, state({ serial: 3 }));
  assert.equal((await run(`output --state ${url}@${history[1].version} --raw password`)).out, "old");
  assert.equal((await run(`output --state ${url} --raw password`)).out, STATE_SECRET);
  assert.match((await run(`diff ${url}`)).out, /password/);
  assert.match((await run(`show ${url}`)).out, /serial/i);
  await run("backup -o copies");
  const everything = await tofucrypt(["audit", `tfe://${HOST}/acme/`, "--json", "--no-history"], options);
  assert.equal(jsonLines(everything).at(-1).counts.plaintext, 3);
  assertRefused(await tofucrypt(["decrypt", "."], options), 1, /no workspace default.*--workspace/s);
});

test("cos and oss stay refused by name", async () => {
  for (const type of ["cos", "oss"]) {
    const cwd = folderWith({ "main.tf": `${keyed(1)}terraform {\nbackend "${type}" {}\n}\n` });
    assertRefused(await tofucrypt(["decrypt", "."], { cwd }), 1, new RegExp(`the ${type} backend is not supported`));
  }
});
