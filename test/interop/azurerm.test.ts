import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { WITH_SECRET } from "../stand-ins/azure.ts";
import { ACCESS_KEY } from "../stand-ins/azure-storage.ts";
import { startAzurite } from "../support/azurite.ts";
import { besideTofu } from "../support/beside-tofu.ts";
import { file, runIn } from "../support/engine.ts";
import { assertFails, folderWith, jsonLines, ok, tofucrypt, until, writeFiles } from "../support/run.ts";
import { keyed, STATE_SECRET, state } from "../support/samples.ts";
import { storeBatchSuite } from "../support/store-batch-suite.ts";
import { storeKillSuite } from "../support/store-kill-suite.ts";
import { storeSuite } from "../support/store-suite.ts";
import { resources, startTofu, tofu } from "../support/tofu.ts";

const azurite = await startAzurite();
after(azurite.close);
const start = () => ({ ...azurite, close: undefined });

storeSuite("azurerm", start, {
  workspaces: true,
  history: true,
  orphans: true,
  url: true,
  faults: ["denied", "missing", "hang", "throttled", "reply-lost", "lock-reply-lost", "upload-cut", "unlock"],
});

/** A root module with a container of its own. */
async function root(t, { more, env, files = { "key.tf": keyed(1) } } = {}) {
  const place = await azurite.fresh(undefined, more);
  const cwd = folderWith({ ...files, "backend.tf": `terraform {\n${place.backend}\n}\n` });
  const options = { cwd, env: { ...place.env, ...env } };
  const project = runIn(cwd, { env: options.env });
  t.after(() => project.close());
  const { store, name } = await project.slot();
  return { place, options, store, name, blob: place.blob("default") };
}
const MIGRATE = ["migrate", "--from-plaintext"];

describe("azurerm on Azurite", () => {
  test("a rewrite keeps metadata, headers, tags and tier, and the lock's info until the release", async (t) => {
    const { store, name, blob } = await root(t);
    const blobHTTPHeaders = { blobContentType: "text/x-state", blobCacheControl: "no-store" };
    await blob.upload("old", 3, { metadata: { owner: "ops" }, tags: { team: "a b" }, tier: "Cool", blobHTTPHeaders });
    const locked = await store.lock(name, {});
    await locked.read();
    await locked.replace(Buffer.from("new"));
    assert.ok((await blob.getProperties()).metadata.terraformlockid);
    await locked.release();
    const { metadata, contentType, cacheControl, accessTier, leaseStatus } = await blob.getProperties();
    const { tofucryptwritten, ...kept } = metadata;
    assert.ok(Date.parse(tofucryptwritten) > 0);
    assert.deepEqual(
      [kept, contentType, cacheControl, accessTier, leaseStatus, (await blob.getTags()).tags],
      [{ owner: "ops" }, "text/x-state", "no-store", "Cool", "unlocked", { team: "a b" }],
    );
  });

  test("a lost lease is named, and the next holder keeps its own", async (t) => {
    const { place, store, name, blob } = await root(t);
    await place.put("default", "old");
    const locked = await store.lock(name, {});
    await locked.read();
    await blob.getBlobLeaseClient().breakLease(0);
    await assertFails(locked.replace(Buffer.from("new")), "conflict", [/lease on it was lost/], []);
    const next = await store.lock(name, {});
    await assertFails(locked.replace(Buffer.from("new")), "conflict", [/lease on it was lost/], []);
    await locked.release();
    assert.equal((await store.orphans.holders(name, {}))[0].operation, "tofucrypt");
    await next.release();
    assert.equal(String(await place.get("default")), "old");
  });

  test("a lease that the metadata does not name has an ID that lifts it", async (t) => {
    const { place, store, name, blob, options } = await root(t);
    await place.put("default", state());
    await store.lock(name, {});
    await blob.getBlobLeaseClient().breakLease(0);
    await blob.getBlobLeaseClient().acquireLease(-1);
    const { err, out } = await tofucrypt(MIGRATE, options);
    await ok(tofucrypt(["unlock", /unlock (lease-\w+)/.exec(err + out)[1], "--yes"], options));
    await ok(tofucrypt(MIGRATE, options));
  });

  test("locking a missing blob leaves nothing, and a missing container is an error", async (t) => {
    const { place, store, name, blob } = await root(t);
    for (const create of [false, true]) {
      const locked = await store.lock(name, { create });
      assert.equal(await blob.exists(), create);
      await locked.release();
      assert.equal(await blob.exists(), false);
    }
    await place.container.delete();
    for (const call of [store.read, store.lock, store.history.versions])
      await assertFails(call(name, {}), "service", [/container states-\d+ does not exist/], []);
  });

  test("a SAS token works, and is never shown", async (t) => {
    const { place, options } = await root(t);
    await place.put("default", state());
    for (const [permissions, status] of [
      ["rl", 1],
      ["racwdl", 0],
    ]) {
      const token = await place.sas(permissions);
      const env = { ...options.env, ARM_ACCESS_KEY: "", ARM_SAS_TOKEN: `?${token}` };
      const result = await tofucrypt([...MIGRATE, "--verbose"], { ...options, env });
      assert.equal(result.status, status, result.err);
      assert.equal(/access denied/.test(result.err + result.out), status === 1);
      assert.ok(!(result.err + result.out).includes(/sig=([^&]+)/.exec(token)[1]));
    }
  });

  test("a wrong access key is denied", async (t) => {
    const wrong = ACCESS_KEY.replace("b", "c");
    const { store, name } = await root(t, { env: { ARM_ACCESS_KEY: wrong } });
    await assertFails(store.read(name, {}), "service", [/denied/], [wrong]);
  });

  test("a prefix finds states by their content, whatever their names", async (t) => {
    const { place, options } = await root(t);
    const blobs = { "x/a b+%41#é": state(), "x/notes": "plain words", "x/empty": "", "y/other": state() };
    for (const [name, text] of Object.entries(blobs))
      await place.container.getBlockBlobClient(name).upload(text, Buffer.byteLength(text));
    const prefix = place.url("default").replace(/app.*/, "x/");
    const found = jsonLines(await tofucrypt(["audit", prefix, "--json"], options)).slice(0, -1);
    assert.deepEqual(
      found.map(({ location, status }) => [location, status]),
      [[`${prefix}a b+%41#é`, "plaintext"]],
    );
  });
});

describe("azurerm with tofu", () => {
  async function applied(t, settings) {
    const made = await root(t, { ...settings, files: { "main.tf": resources(STATE_SECRET) } });
    await ok(tofu(["init"], made.options));
    await ok(tofu(["apply", "-auto-approve"], made.options));
    return made;
  }
  const unchanged = (options) => ok(tofu(["plan", "-detailed-exitcode"], options));

  test("migrate, rotate, scrub and restore leave it with no change, and no snapshot with the secret", async (t) => {
    const { place, options } = await applied(t, { more: "snapshot = true" });
    await ok(tofu(["workspace", "new", "dev"], options));
    await ok(tofu(["apply", "-auto-approve"], options));
    const exposed = async () => {
      const names = [];
      for await (const { name, snapshot } of place.container.listBlobsFlat({ includeSnapshots: true })) {
        const bytes = await place.container
          .getBlobClient(name)
          .withSnapshot(snapshot ?? "")
          .downloadToBuffer();
        if (bytes.includes(STATE_SECRET)) names.push(snapshot ? "snapshot" : name);
      }
      return names;
    };
    writeFiles(options.cwd, { "key.tf": keyed(1) });
    for (const command of [MIGRATE, ["rotate"]]) {
      await ok(tofucrypt(command, options));
      await unchanged(options);
    }
    assert.deepEqual(await exposed(), ["snapshot", "snapshot"]);
    await ok(tofucrypt(["scrub", "--yes"], options));
    assert.deepEqual(await exposed(), []);
    assert.equal((await ok(tofu(["workspace", "list"], options))).out.trim(), "default\n* dev");

    await ok(tofu(["apply", "-auto-approve", "-var", "generation=2"], options));
    const versions = jsonLines(await ok(tofucrypt(["history", "--json"], options)));
    const { version } = versions.find((entry) => entry.version?.startsWith?.("snapshot-"));
    await ok(tofucrypt(["restore", version], options));
    await unchanged(options);
  });

  test("each side's lock holds the other off, and each lifts the other's", async (t) => {
    const { options, store, name } = await applied(t);
    const locked = await store.lock(name, {});
    await locked.replace(await locked.read());
    const [{ id }] = await store.orphans.holders(name, {});
    assert.match((await tofu(["plan"], options)).err, new RegExp(`acquiring the state lock.*${id}`, "s"));
    await ok(tofu(["force-unlock", "-force", id], options));
    await assertFails(locked.replace(Buffer.from("late")), "conflict", [/lease/], []);

    const asking = { ...options, env: { ...options.env, TF_INPUT: "1" }, input: null };
    const { child, done } = startTofu(["apply", "-var", "generation=2"], asking);
    t.after(() => child.kill("SIGKILL"));
    await until(async () => (await store.orphans.holders(name, {}))[0]?.operation, "tofu's lock");
    const [theirs] = await store.orphans.holders(name, {});
    await assertFails(store.lock(name, {}), "locked", [/Apply/, theirs.id], []);
    child.kill("SIGKILL");
    await done;
    await ok(tofucrypt(["unlock", theirs.id, "--yes"], options));
    await unchanged(options);
  });

  for (const [way, more] of [
    ["Entra ID", "use_azuread_auth = true"],
    ["the key from Resource Manager", 'resource_group_name = "group"'],
  ]) {
    test(`both sign in with ${way}`, async (t) => {
      const env = { ...WITH_SECRET, ARM_ACCESS_KEY: "", ARM_SUBSCRIPTION_ID: "subscription" };
      const { place, options } = await applied(t, { more, env });
      writeFiles(options.cwd, { "key.tf": keyed(1) });
      await ok(tofucrypt(MIGRATE, options));
      assert.equal(file(await place.get("default")).kind, "envelope");
      await unchanged(options);
    });
  }
});

storeKillSuite("azurerm", start, { history: true });
storeBatchSuite("azurerm", start);

test("a key that begins with ./ is the blob that tofu means, even if no listing shows it", async (t) => {
  const place = await azurite.fresh();
  const blob = `${place.container.url}/${encodeURIComponent("./app/main.tfstate")}`;
  const get = async () => (await fetch(`${blob}?${await place.sas("r")}`)).text();
  const dotted = { ...place, backend: place.backend.replace("app/", "./app/"), get };
  await besideTofu(dotted);

  azurite.front.onRequest((request) => {
    request.path = request.path.replace(/prefix=[^&]*/, "prefix=none");
  });
  t.after(() => azurite.front.onRequest(() => {}));
  const cwd = folderWith({ "backend.tf": `terraform {\n${dotted.backend}\n}\n` });
  assert.match(
    (
      await tofucrypt(["audit"], {
        cwd,
        env: { ...place.env, ARM_ACCESS_KEY: "", ARM_SAS_TOKEN: await place.sas("rl") },
      })
    ).out,
    /\/\.\/app\/main\.tfstate/,
  );
});
