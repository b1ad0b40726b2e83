import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { engineFor, file, sealWith } from "./engine.ts";
import { ok, startTofucrypt, tofucrypt } from "./run.ts";
import { keyed, STATE_SECRET, state } from "./samples.ts";
import { harness } from "./store-harness.ts";

/**
 * Kills the command before each of its requests in turn. It starts many processes, so it runs with the interop tests.
 * `start` and `features` are as for `storeSuite`.
 */
export function storeKillSuite(name, start, features = {}) {
  describe(`store ${name}`, () => {
    const { open, assertNoSecret } = harness(start);
    const CONFIG = { "main.tf": keyed(1) };

    async function contentOf(bytes) {
      const stored = file(bytes);
      if (stored.kind !== "envelope") return Buffer.from(bytes).toString();
      const { plaintext } = await (await engineFor(CONFIG)).open(stored, { copies: "states" });
      return Buffer.from(plaintext.bytes).toString();
    }

    /** `versions` are stored in turn. `check` runs after each kill, and again once a second run has finished. */
    async function atEveryRequest(t, args, versions, check) {
      for (let step = 1; ; step++) {
        const opened = await open();
        const { place, store, key, folder } = opened;
        for (const version of versions) await place.put("default", version);
        const options = { cwd: folder, env: place.env };
        const { child, done } = startTofucrypt([...args, "--verbose"], options);
        let requests = 0;
        place.onRequest(() => ++requests === step && child.kill("SIGKILL") && done);
        const { signal, status, err } = assertNoSecret(await done);
        place.onRequest(() => {});
        if (!signal) {
          assert.deepEqual([status, step > 4], [0, true], err);
          return t.diagnostic(`${step - 1} kills`);
        }
        await check(opened, false);
        const again = async (...words) => assertNoSecret(await tofucrypt([...words, "--verbose"], options));
        let second = await again(...args, "--lock-timeout=300ms");
        if (second.status === 4) {
          const [orphan] = await store.orphans.holders(key, {});
          if (orphan) await ok(again("unlock", orphan.id, "--yes"));
          second = await again(...args);
        }
        assert.equal(second.status, 0, `step ${step}: ${second.err}`);
        await check(opened, true);
      }
    }

    test("after a kill before any request, nothing is lost and a second run finishes", (t) =>
      atEveryRequest(t, ["migrate", "--from-plaintext"], [state()], async ({ place }, finished) => {
        const stored = Buffer.from(await place.get("default"));
        assert.equal(await contentOf(stored), state());
        if (finished) assert.ok(!stored.includes(STATE_SECRET));
      }));

    if (!features.history) return;
    test("after a kill before any request of scrub, the old version is still to be had", async (t) => {
      const [old, current] = [state({ serial: 1 }), await sealWith(CONFIG, state({ serial: 2 }))];
      await atEveryRequest(t, ["scrub", "--yes"], [old, current], async ({ place, store, key }, finished) => {
        const { history } = store;
        const kept = [];
        for (const { id } of await history.versions(key, {})) kept.push(await history.readVersion(key, id, {}));
        for (const copy of await history.archives(key, {})) kept.push(await store.read(copy, {}));
        // The killed run's last request may delete a version between the listing and the read.
        assert.ok((await Promise.all(kept.filter(Boolean).map(contentOf))).includes(old));
        assert.deepEqual(Buffer.from(await place.get("default")), current);
        if (finished) assert.ok(!kept.some((bytes) => Buffer.from(bytes).includes(STATE_SECRET)));
      });
    });
  });
}
