import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { AccessDenied } from "../../src/core/errors.ts";
import { SERVICE_TIMEOUT_MS } from "../../src/core/limits.ts";
import { archiveName } from "../../src/stores/archive.ts";
import { hurryRetries, mockClock } from "./clock.ts";
import { auditIn, file, migrateIn, rotateIn } from "./engine.ts";
import { folderWith, ok, tofucrypt } from "./run.ts";
import { keyed, state } from "./samples.ts";
import { harness } from "./store-harness.ts";

/**
 * The contract that every store keeps. `start()` resolves to `{ secrets, close(), fresh(folder) }`, and `fresh` to an
 * empty place for one test, whose root module is `folder`:
 *
 * - `backend`: its `backend` block as HCL. `env`: what else it needs.
 * - `put(workspace, bytes)` and `get(workspace)`: the stored bytes, reached behind our back and past any lock.
 * - With `faults`: `fail(fault, count)` spoils the next `count` requests of a kind. "denied", "missing" (the bucket or
 *   the like), "throttled" and "hang" meet any request; "upload-cut" drops a write to the state before it applies, and
 *   "reply-lost" after; "lock-reply-lost" drops the reply to a lock that was granted; "unlock" fails a release.
 *   `onRequest(callback)` has the callback awaited before each request is served.
 * - With `url`: `url(workspace)` and the `flags` that writing to it needs.
 *
 * `features` says what the store has: `workspaces`, `history`, `orphans`, `url`, and `faults`, a list of the above.
 * A store that allows few characters in a workspace's name gives its most unusual name as `oddWorkspace`.
 */
export function storeSuite(name, start, features) {
  describe(`store ${name}`, () => {
    const { open, refused } = harness(start);
    const text = (bytes) => bytes && Buffer.from(bytes).toString();
    const [OLD, NEW] = [
      state({ serial: 1 }),
      JSON.stringify({ serial: 2, encrypted_data: "AAAA", encryption_version: "v0" }),
    ];
    const NEWER = NEW.replace("2", "3");
    const all = async (listing) => {
      const entries = [];
      for await (const entry of listing) entries.push(entry);
      return entries;
    };

    async function write(store, key, content, call = {}) {
      const locked = await store.lock(key, call);
      try {
        await locked.read();
        await locked.replace(Buffer.from(content));
      } finally {
        await locked.release();
      }
    }

    test("reads, and replaces under the lock", async () => {
      const { place, store, key } = await open();
      assert.equal(await store.read(key, {}), undefined);
      await place.put("default", OLD);
      assert.equal(text(await store.read(key, {})), OLD);
      await write(store, key, NEW);
      assert.equal(text(await place.get("default")), NEW);
    });

    test("creates a state that is not there", async () => {
      const { place, store, key } = await open();
      await write(store, key, NEW, { create: true });
      assert.equal(text(await place.get("default")), NEW);
    });

    test("a lock holds another process off until it is released, and does not stop a reader", async () => {
      const { store, key, another } = await open(OLD);
      const [locked, other] = [await store.lock(key, {}), await another()];
      await refused(other.lock(key, {}), "locked", /locked by/);
      assert.equal(text(await other.read(key, {})), OLD);
      await locked.release();
      await write(other, key, NEW);
    });

    test("of several that race for a lock, one wins", async () => {
      const { key, another } = await open(OLD);
      const stores = await Promise.all([another(), another(), another(), another()]);
      const tries = await Promise.allSettled(stores.map((store) => store.lock(key, {})));
      await Promise.all(tries.map(({ value }) => value?.release()));
      assert.deepEqual(tries.map(({ reason }) => reason?.code ?? "won").sort(), ["locked", "locked", "locked", "won"]);
    });

    test("a write that lost a race is a conflict, and the winner's state stays", async () => {
      const { place, store, key } = await open(OLD);
      const locked = await store.lock(key, {});
      await locked.read();
      await place.put("default", NEWER);
      await refused(locked.replace(Buffer.from(NEW)), "conflict", /changed/);
      await locked.release();
      assert.equal(text(await place.get("default")), NEWER);
    });

    test("migrate and rotate reach every workspace", async () => {
      const { place, folder, keys } = await open();
      const workspaces = features.workspaces ? ["default", "dev", features.oddWorkspace ?? "pr-1_é"] : ["default"];
      for (const workspace of workspaces) await place.put(workspace, state({ lineage: workspace }));
      assert.equal((await migrateIn(folder, { keys })).summary.counts.encrypted, workspaces.length);
      assert.equal((await rotateIn(folder, { keys })).summary.counts.rekeyed, workspaces.length);
      const audited = Object.values((await auditIn(folder, { keys, history: false })).files);
      assert.deepEqual(
        audited.map(({ workspace, status }) => [workspace, status]).sort(),
        workspaces.map((workspace) => [workspace, "current"]),
      );
      for (const workspace of workspaces) assert.equal(file(await place.get(workspace)).lineage, workspace);
    });

    if (features.url) {
      test("a URL names the same state, with the same label and lock", async () => {
        const { place, store, key } = await open(OLD);
        const options = { cwd: folderWith({ "key.tf": keyed(1) }), env: place.env };
        const migrate = () =>
          tofucrypt(
            ["migrate", place.url("default"), "--from-plaintext", "--config", "key.tf", "--json", ...place.flags],
            options,
          );
        const locked = await store.lock(key, {});
        const held = await migrate();
        await locked.release();
        assert.equal(held.status, 4, held.err);
        assert.equal(JSON.parse((await ok(migrate())).out.split("\n")[0]).location, store.label(key));
        assert.equal(file(await place.get("default")).kind, "envelope");
      });
    }

    if (features.history) {
      test("keeps versions, and deletes any but the current one", async () => {
        const { place, store, key } = await open(OLD);
        await place.put("default", NEW);
        const versions = await store.history.versions(key, {});
        const contents = await Promise.all(versions.map(({ id }) => store.history.readVersion(key, id, {})));
        assert.deepEqual(
          versions.map(({ current }, i) => [current, text(contents[i])]),
          [
            [true, NEW],
            [false, OLD],
          ],
        );
        assert.ok(versions.every(({ time }) => time > new Date("2020-01-01")));
        await refused(store.history.deleteVersion(key, versions[0].id, {}), "refused", /current/);
        assert.equal(await store.history.deleteVersion(key, versions[1].id, {}), undefined);
        assert.deepEqual(
          (await store.history.versions(key, {})).map(({ current }) => current),
          [true],
        );
        assert.equal(text(await place.get("default")), NEW);
      });

      test("an archive copy is written while its state is locked, and is no workspace", async () => {
        const { store, key } = await open(OLD);
        const locked = await store.lock(key, {});
        const copy = archiveName(key, "v1.tfstate");
        await write(store, copy, NEW, { create: true });
        await locked.release();
        assert.deepEqual(
          (await store.history.archives(key, {})).map((name) => store.label(name)),
          [store.label(copy)],
        );
        assert.equal(text(await store.read(copy, {})), NEW);
        if (!store.list) return;
        const listed = await all(store.list({}));
        assert.deepEqual(listed.map(({ name, workspace }) => [store.label(name), workspace]).sort(), [
          [store.label(key), "default"],
          [store.label(copy), "default"],
        ]);
      });
    }

    if (features.orphans) {
      test("lifts an orphaned lock by its ID, and no other", async () => {
        const { store, key, another } = await open(OLD);
        await store.lock(key, {});
        const other = await another();
        const [{ id }] = await other.orphans.holders(key, {});
        await other.orphans.lift(key, "12345", {}).catch(() => {});
        await refused(other.lock(key, {}), "locked", id, /tofucrypt unlock/, /for \d+ seconds/);
        await other.orphans.lift(key, id, {});
        await write(other, key, NEW);
      });
    }

    const faultTest = (fault, title, body) => features.faults?.includes(fault) && test(title, body);
    const FOREVER = Number.POSITIVE_INFINITY;

    for (const [fault, pattern] of [
      ["denied", /denied/],
      ["missing", /not found|does not exist/],
      ["hang", /timed out/],
    ]) {
      faultTest(fault, `${fault}: it is named, and never taken for no state`, async (t) => {
        const { place, store, key } = await open(OLD);
        if (fault === "hang") {
          const pass = mockClock(t);
          place.onRequest(() => pass(SERVICE_TIMEOUT_MS));
          t.after(() => place.onRequest(() => {}));
        }
        place.fail(fault, FOREVER);
        const reading = store.read(key, {});
        await refused(reading, "service", pattern);
        assert.equal(await reading.catch((error) => error instanceof AccessDenied), fault === "denied");
      });
    }

    for (const fault of ["throttled", "reply-lost", "lock-reply-lost"]) {
      faultTest(fault, `${fault}: the write goes through, and the lock is released`, async () => {
        const { place, store, key } = await open(OLD);
        place.fail(fault, 1);
        await write(store, key, NEW);
        assert.equal(text(await place.get("default")), NEW);
        await write(store, key, NEWER);
      });
    }

    faultTest("upload-cut", "an upload that keeps failing leaves the state whole and unlocked", async (t) => {
      const { place, store, key } = await open(OLD);
      hurryRetries(t);
      place.fail("upload-cut", FOREVER);
      await refused(write(store, key, NEW), "service");
      assert.equal(text(await place.get("default")), OLD);
      place.fail(undefined, 0);
      await write(store, key, NEW);
    });

    faultTest("unlock", "a lock that cannot be released is given with the command that lifts it", async (t) => {
      const { place, store, key } = await open(OLD);
      hurryRetries(t);
      const locked = await store.lock(key, {});
      const [{ id }] = await store.orphans.holders(key, {});
      place.fail("unlock", FOREVER);
      await refused(locked.release(), "service", `tofucrypt unlock ${id} `);
    });
  });
}
