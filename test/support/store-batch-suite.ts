import assert from "node:assert/strict";
import { once } from "node:events";
import { join } from "node:path";
import { describe, test } from "node:test";
import { startOpenBao, TOKEN } from "../stand-ins/openbao.ts";
import { file, runIn } from "./engine.ts";
import { folderWith, jsonLines, ok, startTofucrypt, tofucrypt, until, writeFiles } from "./run.ts";
import { state, target, terraform } from "./samples.ts";
import { harness } from "./store-harness.ts";

const ROOTS = ["a", "b", "c", "d"];
/** To open the old file, to make the new key, and to prove that key. */
const KEY_CALLS_PER_STATE = 3;

/**
 * Faults in the middle of a batch. It starts many processes, so it runs with the interop tests. `start` is as for
 * `storeSuite`. No output of any run may hold a secret. For a store whose locks outlive a run, `isWrite` may say which
 * request of `onRequest` writes a state.
 */
export function storeBatchSuite(name, start, { isWrite } = {}) {
  describe(`store ${name}, in a batch`, () => {
    const tools = harness(start);

    test("a key service that fails at any call loses nothing, and a second run finishes", async (t) => {
      const { bao, order, rotate, changedBy } = await openBatch(t, tools);
      const calls = ROOTS.length * KEY_CALLS_PER_STATE;
      for (let step = 1; step <= calls; step++) {
        let seen = 0;
        bao.before = () => {
          bao.fault = ++seen < step ? undefined : step % 2 ? "outage" : "denied";
        };
        // One at a time, so that each step is another point. A lock left behind would fail the next run as "locked".
        const { changed, result } = await changedBy(() => rotate("--concurrency=1").done);
        const finished = Math.floor((step - 1) / KEY_CALLS_PER_STATE);
        assert.deepEqual([result.status, changed], [1, order.slice(0, finished)], result.err);
        // An outage that meets key after key ends the run.
        const { notReached } = jsonLines(result).at(-1);
        assert.ok(notReached <= (step % 2 && finished === 0 ? 1 : 0), result.err);
        assert.deepEqual(
          outcomes(result),
          ROOTS.slice(notReached).map((_, i) => (i < finished ? "rekeyed" : "service")),
        );
      }
      assert.deepEqual((await changedBy(() => ok(rotate().done))).changed, order);
      t.diagnostic(`${calls} key service failures`);
    });

    test("two runs at once wait for each other, and both finish", async (t) => {
      const { order, rotate, changedBy, lock } = await openBatch(t, tools);
      const { changed } = await changedBy(async () => {
        const locked = await lock(order[0]);
        const impatient = await rotate().done;
        assert.deepEqual(
          [impatient.status, outcomes(impatient).sort()],
          [4, ["locked", "rekeyed", "rekeyed", "rekeyed"]],
        );
        // Both have checked every state once they print, so the later one finds the held state changed.
        const runs = [1, 2].map(() => rotate("--lock-timeout=2m"));
        await Promise.all(runs.map(({ child }) => once(child.stdout, "data")));
        await locked.release();
        for (const { done } of runs)
          assert.deepEqual(
            outcomes(await ok(done)),
            ROOTS.map(() => "rekeyed"),
          );
      });
      assert.deepEqual(changed, order);
      await ok(rotate().done);
    });

    if (isWrite) {
      test("list shows the locks of a killed run, and one unlock lifts them and no other", async (t) => {
        const { order, places, rotate, changedBy, lock, ours, holderOf } = await openBatch(t, tools);
        const [theirs, ...rest] = order;
        const held = await lock(theirs);
        const isLocked = async (root) => Boolean(await holderOf(root));
        let isStalling = true;
        const stalled = new Set();
        for (const root of rest) {
          places[root].onRequest(async (request, body) => {
            if (!isStalling || !isWrite(request, body)) return;
            stalled.add(root);
            await new Promise(() => {});
          });
        }
        const { child, done } = rotate(`--concurrency=${ROOTS.length}`);
        await until(() => stalled.size === rest.length, "the writes");
        child.kill("SIGKILL");
        await done;
        isStalling = false;

        const { findings } = jsonLines(await ours("list", "--json")).at(-1);
        assert.equal(findings.flatMap(({ code, locations }) => (code === "locked" ? locations : [])).length, 4);
        const { id } = await holderOf(rest[0]);
        assert.match((await ok(ours("unlock", id, "--yes"))).err, /3 of 3 locks were removed/);
        assert.deepEqual(await Promise.all(order.map(isLocked)), [true, false, false, false]);
        await held.release();
        assert.deepEqual((await changedBy(() => ok(rotate().done))).changed, order);
      });
    }

    test("a pipe that closes ends the work in hand, starts no more, and a second run finishes", async (t) => {
      const { order, rotate, changedBy, lock } = await openBatch(t, tools);
      const { changed, result } = await changedBy(async () => {
        const locked = await lock(order[1]);
        const { child, done } = rotate("--concurrency=1", "--lock-timeout=2m");
        await once(child.stdout, "data");
        await once(child.stdout.destroy(), "close");
        await locked.release();
        return done;
      });
      assert.deepEqual([result.status, changed], [1, order.slice(0, 2)], result.err);
      assert.match(result.err, /standard output: .*closed the pipe/);
      assert.deepEqual((await changedBy(() => ok(rotate().done))).changed, order);
    });
  });
}

/** Root modules, each with a place and a transit key of its own, and a state under that key. */
async function openBatch(t, { placeFor, assertNoSecret }) {
  const bao = await startOpenBao();
  const cwd = folderWith();
  const env = { BAO_ADDR: bao.url, BAO_TOKEN: TOKEN, BAO_MAX_RETRIES: "0" };
  const roots = [];
  for (const name of ROOTS) {
    const folder = join(cwd, name);
    const blocks = `key_provider "openbao" "k" { key_name = "${name}" }
      method "aes_gcm" "m" { keys = key_provider.openbao.k }\n`;
    writeFiles(folder, { "main.tf": terraform(blocks + target("state", ["m"])) });
    const [place, keys] = [await placeFor(folder), runIn(folder, { env })];
    t.after(() => keys.close());
    const [engine, content] = [await keys.engine(), state({ lineage: name })];
    await place.put("default", Buffer.from(await engine.encrypt(file(content))));
    Object.assign(env, place.env);
    roots.push({ place, engine, content });
  }
  t.after(bao.close);

  function rotate(...flags) {
    const { child, done } = startTofucrypt(["rotate", "--json", "--verbose", ...flags], { cwd, env });
    t.after(() => child.kill("SIGKILL"));
    return { child, done: done.then((result) => assertNoSecret(result, [TOKEN, ...bao.dataKeys])) };
  }
  // A batch goes by its states' labels, which hold the fixture's ports and names.
  const order = jsonLines(await rotate("--dry-run", "--concurrency=1").done).flatMap(({ root }) => root ?? []);
  assert.deepEqual(order.toSorted(), ROOTS);

  /** The roots whose stored bytes `act` changed. Every state must still be an envelope that opens to its content. */
  async function changedBy(act) {
    const stored = () => Promise.all(roots.map(async ({ place }) => Buffer.from(await place.get("default"))));
    const [before, result, after] = [await stored(), await act(), await stored()];
    Object.assign(bao, { before: undefined, fault: undefined });
    for (const [i, { engine, content }] of roots.entries())
      assert.equal(Buffer.from((await engine.open(file(after[i]))).plaintext.bytes).toString(), content);
    const isChanged = (root) => !before[ROOTS.indexOf(root)].equals(after[ROOTS.indexOf(root)]);
    return { result, changed: order.filter(isChanged) };
  }

  function slotOf(root) {
    const another = runIn(join(cwd, root), { env });
    t.after(() => another.close());
    return another.slot();
  }
  const lock = (root) => slotOf(root).then(({ store, name }) => store.lock(name, {}));
  const holderOf = (root) => slotOf(root).then(({ store, name }) => store.heldBy(name, {}));
  const ours = async (...words) => assertNoSecret(await tofucrypt(words, { cwd, env }));
  const places = Object.fromEntries(ROOTS.map((root, i) => [root, roots[i].place]));
  return { bao, order, places, rotate, changedBy, lock, holderOf, ours };
}

/** Of each state, its outcome or else its error's code. */
function outcomes(result) {
  return jsonLines(result)
    .slice(0, -1)
    .map(({ outcome, error }) => error?.code ?? outcome);
}
