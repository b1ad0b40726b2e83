import assert from "node:assert/strict";
import { test } from "node:test";
import { Breaker } from "./breaker.ts";

const at = (place, caller = "one") => ({ place, caller });
const DOWN = { reason: "it is down" };
const STUCK = { reason: "a lock stays", isCostly: true };
const times = (count, job) => Array(count).fill(job);

/** Runs each `[route, setback]`, `width` at a time, and gives the indexes of those that were started. */
async function started(jobs, width, breaker = new Breaker()) {
  const [waiting, all] = [[...jobs.entries()], []];
  async function worker() {
    for (let next = waiting.shift(); next; next = waiting.shift()) {
      const [i, [route, setback, turns = 1]] = next;
      async function work() {
        all.push(i);
        for (let turn = 0; turn < turns; turn++) await new Promise(setImmediate);
      }
      await breaker
        .run(route, work, () => setback ?? "success")
        .catch(({ outage }) => assert.equal(outage.isKnown, true));
    }
  }
  await Promise.all(Array.from({ length: width }, worker));
  return all;
}

test("a fault that repeats costs the work in hand and two trials, or one where a trial does harm", async () => {
  for (const width of [1, 4, 32]) {
    assert.equal((await started(times(100, [at("a"), DOWN]), width)).length, width + 2);
    assert.equal((await started(times(100, [at("a"), STUCK]), width)).length, width + 1);
  }
});

test("a caller that fails in place after place is given up, and another caller there is not", async () => {
  const jobs = Array.from({ length: 50 }, (_, i) => [at(`bucket-${i}`), STUCK]);
  assert.deepEqual(await started([...jobs, [at("bucket-0", "other")]], 1), [0, 1, 2, 3, 50]);
});

test("what was given up gets one more trial on request", async () => {
  for (const [setback, count] of [
    [DOWN, 1],
    [undefined, 5],
  ]) {
    const breaker = new Breaker();
    await started(times(5, [at("a"), DOWN]), 1, breaker);
    assert.ok(breaker.doubts(at("a")) && !breaker.doubts(at("b")));
    breaker.relent();
    assert.equal((await started(times(5, [at("a"), setback]), 4, breaker)).length, count);
  }
});

test("in any order, the fault of one state, one place and one caller holds back no healthy work", async () => {
  let seed = 1;
  const below = (limit) => {
    seed = (seed * 48271) % (2 ** 31 - 1);
    return seed % limit;
  };
  for (let round = 0; round < 200; round++) {
    const kinds = [[at("good")], [at("good too")], [at("bad"), STUCK], [at("good", "expired"), DOWN]];
    const jobs = Array.from({ length: 40 }, () => kinds[below(4)]).map(([route, setback]) => [
      route,
      setback,
      1 + below(5),
    ]);
    jobs.splice(below(40), 0, [at("good"), STUCK, 1 + below(20)]);
    const width = 1 + below(8);
    const all = await started(jobs, width);
    for (const [i, [, setback]] of jobs.entries()) assert.ok(setback || all.includes(i), `round ${round}, job ${i}`);
    assert.ok(all.filter((i) => jobs[i][0].place === "bad").length <= width + 1, `round ${round}`);
  }
});
