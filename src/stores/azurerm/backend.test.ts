import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { delimiter } from "node:path";
import { after, beforeEach, test } from "node:test";
import { WITH_SECRET } from "../../../test/stand-ins/azure.ts";
import { versionedBlobs } from "../../../test/stand-ins/azure-blobs.ts";
import { CLIENT, FEDERATED, fakeAz, SECRET, TENANT, TOKEN } from "../../../test/stand-ins/azure-entra.ts";
import { ACCESS_KEY, backendBlock, blobOf, startStorageFront } from "../../../test/stand-ins/azure-storage.ts";
import { mockClock } from "../../../test/support/clock.ts";
import { auditIn, migrateIn, runIn } from "../../../test/support/engine.ts";
import { assertFails, assertRefused, folderWith, jsonLines, ok, tofucrypt } from "../../../test/support/run.ts";
import { keyed, STATE_SECRET, state } from "../../../test/support/samples.ts";

// Against a stand-in, for what Azurite lacks. The store suite runs against Azurite, with the interop tests.

let blobs;
const front = await startStorageFront((request) => blobs.serve(request));
after(front.close);
beforeEach(() => {
  blobs = versionedBlobs();
  front.fail(undefined, 0);
});

const NAME = blobOf("default");
const WITH_KEY = { ARM_ACCESS_KEY: ACCESS_KEY };
const SECRETS = [ACCESS_KEY, SECRET, TOKEN, "made-up-signature"];
const CUSTOMER_KEY = Buffer.alloc(32, 5);

function root(more = "", env = WITH_KEY) {
  const files = {
    "main.tf": keyed(1),
    "backend.tf": `terraform {\n${backendBlock("states", more)}\n}\n`,
    token: FEDERATED,
  };
  return { cwd: folderWith(files), env: { ...front.env, ARM_USE_CLI: "false", ...env } };
}

async function withStore({ cwd, env }, work, location = ".") {
  const project = runIn(cwd, { env });
  try {
    return await work((await project.slot(location)).store);
  } finally {
    await project.close();
  }
}
const read = (options, location) => withStore(options, (store) => store.read(NAME, {}), location);
const migrate = ({ cwd, env }) => migrateIn(cwd, { keys: { env } });
const exposed = () => blobs.entries.filter(({ body }) => body.includes(STATE_SECRET));

test("refuses bad settings by name", async () => {
  for (const [more, env, pattern] of [
    ["", { ARM_SNAPSHOT: "yes" }, /ARM_SNAPSHOT/],
    ["", { ARM_TIMEOUT_SECONDS: "1m" }, /ARM_TIMEOUT_SECONDS/],
    ["timeout_seconds = -1", {}, /timeout_seconds/],
    ["", { ARM_ACCESS_KEY: "made-up-signature" }, /ARM_ACCESS_KEY/],
    ["", { ARM_CUSTOMER_PROVIDED_KEY: "AAAA" }, /customer_provided_key/],
    ['customer_provided_key = "AAAA"', { ARM_ENCYRPTION_SCOPE: "s" }, /exclude each other/],
    ['environment = "china"\nmetadata_host = "management.example.com"', {}, /exclude each other/],
    ['environment = "mars"', {}, /environment/],
    ["", {}, /resource_group_name/],
    ['resource_group_name = "group"', WITH_SECRET, /subscription_id/],
  ])
    await assertFails(read(root(more, env)), "config", [pattern], SECRETS);
});

test("signs in as OpenTofu does, in each cloud", async () => {
  blobs.put(NAME, "text");
  const group = 'resource_group_name = "group"';
  const managed = { ...WITH_SECRET, ARM_SUBSCRIPTION_ID: "subscription" };
  const app = { ARM_TENANT_ID: TENANT, ARM_CLIENT_ID: CLIENT, ARM_USE_AZUREAD: "1" };
  for (const [more, env, expected] of [
    ["", { ...WITH_KEY, ARM_SAS_TOKEN: "sig=x" }, "core.windows.net SharedKey -"],
    ["use_azuread_auth = true", { ARM_SAS_TOKEN: "sig=x" }, "core.windows.net x -"],
    ["use_azuread_auth = true", WITH_SECRET, "core.windows.net Bearer secret"],
    ["", { ...app, ARM_USE_OIDC: "true", AZURE_FEDERATED_TOKEN_FILE: "token" }, "core.windows.net Bearer oidc"],
    [group, managed, "core.windows.net SharedKey secret"],
    [group, { ARM_USE_CLI: "", PATH: fakeAz() + delimiter + process.env.PATH }, "core.windows.net SharedKey cli"],
    [group, { ...managed, ARM_ENVIRONMENT: "usgovernment" }, "core.usgovcloudapi.net SharedKey secret"],
    [group, { ...managed, ARM_METADATA_HOST: "management.example.com" }, "example.com SharedKey secret"],
  ]) {
    Object.assign(front, { way: "-", keyFetches: 0 });
    assert.equal((await read(root(more, env))).length, 4);
    const { url, headers } = front.last;
    const proof = headers.authorization?.split(" ")[0] ?? url.searchParams.get("sig");
    assert.equal(`${url.host} ${proof} ${front.way}`, `acct.blob.${expected}`);
    assert.equal(front.keyFetches, more === group ? 1 : 0);
  }
  await assertFails(read(root('resource_group_name = "other"', managed)), "service", [/not found/], SECRETS);
});

test("a URL signs in with Entra ID when it has nothing else, and takes no SAS token", async () => {
  await read({ ...root("", WITH_SECRET), cwd: folderWith() }, `az://acct/states/${NAME}`);
  assert.match(front.last.headers.authorization, /^Bearer/);
  const refused = await tofucrypt(["decrypt", "az://acct/states/a?sig=made-up-signature"], root());
  assertRefused(refused, 1, /ARM_SAS_TOKEN/);
  assert.doesNotMatch(refused.err, /made-up-signature/);
});

test("another server's page or 404 is neither a state nor the lack of one", async () => {
  for (const fault of ["page", "lost"]) {
    front.fail(fault, Number.POSITIVE_INFINITY);
    const options = root("", { ARM_SAS_TOKEN: "sig=made-up-signature" });
    await assertFails(read(options), "service", [], SECRETS);
    await assertFails(
      withStore(options, (store) => store.history.versions(NAME, {})),
      "service",
      [],
      SECRETS,
    );
  }
});

test("timeout_seconds limits a call", async (t) => {
  const pass = mockClock(t);
  front.onRequest(() => pass(1000));
  t.after(() => front.onRequest(() => {}));
  front.fail("hang", 1);
  await assertFails(read(root("timeout_seconds = 1")), "service", [/within 1 s/], SECRETS);
});

test("lists the workspaces of every page, and nothing else", async () => {
  const workspaces = ["a", "b", "c", "default"];
  const others = [`${NAME}.bak`, blobOf("a/b"), `${NAME}env:default`, `${NAME}env:`, blobOf("a.tofucrypt-archive")];
  for (const name of [...workspaces.map(blobOf), ...others]) blobs.put(name, state());
  const { cwd, env } = root();
  const { files } = await auditIn(cwd, { keys: { env } });
  assert.deepEqual(
    Object.values(files)
      .flatMap(({ workspace, unclaimed }) => (unclaimed ? [] : workspace))
      .sort(),
    workspaces,
  );
  assert.equal(Object.values(files).filter(({ unclaimed }) => unclaimed).length, 4);
});

test("scrub reaches the versions that locking made, and those of a deleted state; restore finds them", async () => {
  const options = root();
  const first = blobs.put(NAME, state({ serial: 1, secret: `the first ${STATE_SECRET}` }));
  blobs.put(NAME, state({ serial: 2 }));
  blobs.put(blobOf("gone"), state()).current = false;
  await migrate(options);
  assert.equal(exposed().length, 4);
  blobs.softDeleteDays = 7;
  const scrubbed = await tofucrypt(["scrub", "--yes", "--json"], options);
  const results = jsonLines(scrubbed);
  assert.deepEqual([scrubbed.status, exposed()], [2, []]);
  assert.deepEqual(
    results
      .filter(({ outcome }) => outcome === "archived")
      .map(({ survives }) =>
        Math.ceil((Date.parse(/^soft delete, until (.*)/.exec(survives)[1]) - Date.now()) / 864e5),
      ),
    Array(4).fill(7),
  );
  assert.equal(blobs.live(blobOf("gone")), undefined);
  await ok(tofucrypt(["restore", first.id], options));
  assert.match((await ok(tofucrypt(["decrypt", "."], options))).out, /the first/);
  assert.equal(blobs.leases.size, 0);
});

test("the current version is never deleted, and a held one is reported", async () => {
  const [held, current] = [blobs.put(NAME, "old"), blobs.put(NAME, "new")];
  held.hold = true;
  await withStore(root(), async ({ history }) => {
    for (const id of [current.id, "current"]) await assertFails(history.deleteVersion(NAME, id, {}), "refused", [], []);
    for (const id of ["", "snapshot-"]) assert.equal(await history.deleteVersion(NAME, id, {}), undefined);
    assert.match(await history.deleteVersion(NAME, held.id, {}), /legal hold/);
    assert.equal(String(Buffer.from(await history.readVersion(NAME, held.id, {}))), "old");
  });
  assert.equal(blobs.live(NAME), current);
});

test("migrate says that soft delete keeps what it overwrote", async () => {
  blobs.put(NAME, state());
  blobs.softDeleteDays = 7;
  assert.match(Object.values((await migrate(root())).files)[0].notes.join(), /soft delete .* 7 days/);
});

test("an encryption scope and a customer-provided key survive, and pass to archive copies", async () => {
  const hash = createHash("sha256").update(CUSTOMER_KEY).digest("base64");
  for (const [headers, env] of [
    [{ "x-ms-encryption-scope": "ours" }, {}],
    [{ "x-ms-encryption-key-sha256": hash }, { ARM_CUSTOMER_PROVIDED_KEY: CUSTOMER_KEY.toString("base64") }],
  ]) {
    blobs = versionedBlobs();
    blobs.put(NAME, state({ serial: 1 }));
    blobs.put(NAME, state(), headers);
    const options = root("", { ...WITH_KEY, ...env });
    await migrate(options);
    await ok(tofucrypt(["scrub", "--yes"], options));
    assert.deepEqual(exposed(), []);
    assert.deepEqual(
      blobs.entries
        .filter(({ current }) => current)
        .map(({ headers: { "x-ms-meta-tofucryptwritten": _, ...kept } }) => kept),
      Array(4).fill(headers),
    );
  }
  await assertFails(read(root()), "service", [/ARM_CUSTOMER_PROVIDED_KEY/], SECRETS);
});

test("what soft delete keeps is not covered, with its date", async () => {
  blobs.put(NAME, state());
  const options = root();
  await migrate(options);
  for (const entry of blobs.entries) entry.deleted = !entry.current;
  const { status, out } = await tofucrypt(["audit"], options);
  assert.deepEqual([status, /@soft-deleted: .*until \d{4}-.*\[not-covered\]/.test(out)], [2, true], out);
});

test("a lock does not make an old state young, and a rotation does", async () => {
  blobs.put(NAME, state());
  const options = root();
  await migrate(options);
  const times = { "x-ms-creation-time": new Date(0).toUTCString(), "last-modified": new Date().toUTCString() };
  const aged = async (headers) => {
    blobs.live(NAME).headers = { ...headers, ...times };
    return (await tofucrypt(["audit", "--no-history", "--max-age", "1d"], options)).out;
  };
  const { headers } = blobs.live(NAME);
  assert.match(
    await aged({ "x-ms-meta-tofucryptwritten": "2020-01-02T00:00:00Z" }),
    /not known to be written since 2020-01-02/,
  );
  assert.match(await aged(headers), /^Passed/m);
});
