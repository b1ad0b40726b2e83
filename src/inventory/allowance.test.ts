import assert from "node:assert/strict";
import { test } from "node:test";
import { callService, retrying } from "../cloud/calls.ts";
import { Throttled } from "../cloud/faults.ts";
import { traffic } from "../cloud/pace.ts";
import { Runtime } from "../core/runtime.ts";
import { FOR_CORES } from "./allowance.ts";
import { inParallel } from "./parallel.ts";

const MAX_FILES = Math.max(32, FOR_CORES);
const FILES = 8 * MAX_FILES;
const tick = () => new Promise(setImmediate);
const request = (attempt = tick, call = {}) =>
  callService(retrying(new Runtime({ env: {}, timeoutMs: 60_000 }).context(""), "it", { max: 0 }), call, attempt);

/** How many files were in hand as each one started. */
async function inHand(work, { size, ...options }) {
  const files = Array.from({ length: FILES }, (_, i) => ({ i, size, group: `${i}` }));
  const counts = [];
  let now = 0;
  async function counted({ i }) {
    counts.push(++now);
    await work(i);
    now--;
  }
  for await (const _ of inParallel(files, options, counted));
  assert.equal(counts.length, FILES);
  return counts;
}
const peak = async (...given) => Math.max(...(await inHand(...given)));

test("small files that wait for the network bring in more, unless the user gave a number", async () => {
  assert.equal(await peak(() => request(), { size: 10_000 }), MAX_FILES);
  for (const concurrency of [1, 50]) assert.equal(await peak(() => request(), { size: 1, concurrency }), concurrency);
});

test("files that wait for anything else, are large, or have no known size bring in no more", async () => {
  assert.equal(await peak(tick, { size: 10_000 }), FOR_CORES);
  assert.equal(await peak(() => request(), { size: 2 ** 22 }), Math.min(FOR_CORES, 64));
  assert.equal(await peak(() => request(), {}), FOR_CORES);
});

test("throttling brings the number down, and it grows again afterwards", async () => {
  const throttled = () => request(() => tick().then(() => Promise.reject(new Throttled("it")))).catch(() => {});
  const counts = await inHand((i) => (i >= 2 * MAX_FILES && i < 4 * MAX_FILES ? throttled() : request()), { size: 1 });
  assert.deepEqual(
    [counts[2 * MAX_FILES - 1], counts[4 * MAX_FILES - 1] <= 4, counts.at(-1)],
    [MAX_FILES, true, MAX_FILES],
  );
});

test("a request that was given up no longer counts", async () => {
  await assert.rejects(request(() => new Promise(() => {}), { signal: AbortSignal.timeout(1) }));
  assert.equal(traffic.underWay, 0);
});

test("many requests under one signal print no warning", async (t) => {
  const warned = t.mock.method(process, "emitWarning");
  const { signal } = new AbortController();
  await inHand(() => request(tick, { signal }), { size: 1, signal });
  assert.equal(warned.mock.callCount(), 0);
});
