import assert from "node:assert/strict";
import { syncBuiltinESMExports } from "node:module";
import { test as realTimeTest } from "node:test";
import { Runtime } from "../core/runtime.ts";
import { batchSignal } from "./breaker.ts";
import { callService, retrying } from "./calls.ts";
import { CredentialsRejected, networkFault, statusFault } from "./faults.ts";
import { sharedSignIn } from "./shared-sign-in.ts";

/** A test on a mock clock, which moves on by a millisecond whenever the test has nothing else to do. */
function test(name, body) {
  realTimeTest(name, async ({ mock }) => {
    mock.timers.enable({ apis: ["setTimeout", "Date"], now: Date.UTC(2026, 0, 1) });
    mock.method(performance, "now", () => Date.now() - Date.UTC(2026, 0, 1));
    syncBuiltinESMExports();
    let isRunning = true;
    const running = (async () => body())().finally(() => (isRunning = false));
    running.catch(() => {});
    while (isRunning) {
      await new Promise(setImmediate);
      mock.timers.tick(1);
    }
    await running;
  });
}

const policyOf = (runtime, settings) => retrying(runtime.context(""), "the service", settings);
const runFor = (timeoutMs) => new Runtime({ env: {}, timeoutMs });

/** An attempt that throws `fault(tries)` until that is undefined. `times` has the start of each try. */
function failing(fault) {
  const times = [];
  async function attempt() {
    times.push(performance.now());
    const error = fault(times.length);
    if (error) throw error;
    return "done";
  }
  return { times, attempt };
}
const status = (code, retryAfter) => statusFault("the service", code, retryAfter);

test("throttling, outages and cut connections are retried for as long as the time limit allows", async () => {
  const faults = [status(429), status(503), networkFault("the service", { code: "ECONNRESET" })];
  const calls = faults.map((fault) => {
    const { attempt } = failing((tries) => tries <= 8 && fault);
    return callService(policyOf(runFor(30_000), { longestPauseMs: 1 }), {}, attempt);
  });
  assert.deepEqual(await Promise.all(calls), ["done", "done", "done"]);
});

test("an address where nothing listens gets five tries, and a configured count holds for every fault", async () => {
  for (const [fault, max, tries] of [
    [networkFault("the service", { code: "ECONNREFUSED" }), undefined, 5],
    [status(429), 1, 2],
    [status(503), 0, 1],
  ]) {
    const { times, attempt } = failing(() => fault);
    await assert.rejects(callService(policyOf(runFor(30_000), { max, firstPauseMs: 1 }), {}, attempt), fault);
    assert.equal(times.length, tries);
  }
});

test("Retry-After holds back the call, and those of other deployments to the same server", async () => {
  const run = runFor(30_000);
  const first = failing((tries) => tries === 1 && status(429, "1"));
  const waiting = callService(policyOf(run), {}, first.attempt);
  await new Promise(setImmediate);
  const [same, other] = [failing(() => undefined), failing(() => undefined)];
  await Promise.all([
    waiting,
    callService(policyOf(run.withEnv({ A: "1" })), {}, same.attempt),
    callService(policyOf(run, { server: "other" }), {}, other.attempt),
  ]);
  // Throttling also opens a gap between requests.
  assert.deepEqual([first.times, same.times], [[0, 1000], [1005]]);
  assert.ok(other.times[0] < 1000);
});

test("Retry-After may be a date, and anything else is no wait", () => {
  const { waitMs } = status(503, new Date(Date.now() + 60_000).toUTCString());
  assert.equal(waitMs, 60_000);
  for (const text of ["soon", "-1", "", "Mon, 01 Jan 2001 00:00:00 GMT"]) assert.equal(status(429, text).waitMs, 0);
});

test("a wait beyond the time limit is refused at once, and holds no other call back", async () => {
  const run = runFor(600_000);
  const { times, attempt } = failing((tries) => tries === 1 && status(429, "3600"));
  await assert.rejects(callService(policyOf(run), {}, attempt), { message: /asks to wait 3600 s/, hint: /--timeout/ });
  assert.equal(times.length, 1);
  assert.equal(await callService(policyOf(run), {}, attempt), "done");
  assert.ok(times[1] < 1000);
});

test("a batch slows down to what the service takes", async () => {
  let [last, refused] = [0, 0];
  async function oneIn10Ms() {
    if (performance.now() - last < 10) {
      refused++;
      throw status(429);
    }
    last = performance.now();
  }
  const run = runFor(60_000);
  await Promise.all(Array.from({ length: 60 }, () => callService(policyOf(run, { longestPauseMs: 1 }), {}, oneIn10Ms)));
  assert.ok(refused > 0 && refused < 150, String(refused));
});

test("after a whole time limit of failures, later calls do not wait again until one gets through", async () => {
  const run = runFor(1500);
  const triesOf = async (fault) => {
    const { times, attempt } = failing(fault);
    await callService(policyOf(run, { firstPauseMs: 1 }), {}, attempt).catch(() => {});
    return times.length;
  };
  assert.ok((await triesOf(() => status(503))) > 5);
  await new Promise((resolve) => setTimeout(resolve, 200));
  assert.equal(await triesOf(() => status(503)), 5);
  await triesOf(() => undefined);
  assert.equal(await triesOf((tries) => tries < 7 && status(503)), 7);
});

test("credentials that are rejected are renewed once for all the calls that used them, and no call loops", async () => {
  let [signIns, valid] = [0, 2];
  const signIn = sharedSignIn(30_000, async () => ++signIns);
  async function attempt() {
    const token = await signIn();
    await new Promise((resolve) => setTimeout(resolve, 10));
    if (token !== valid) throw new CredentialsRejected("they have expired", "sign in again");
  }
  const call = () => callService({ ...policyOf(runFor(30_000)), renew: signIn.forget }, {}, attempt);
  await Promise.all([call(), call(), call()]);
  assert.equal(signIns, 2);
  valid = undefined;
  await assert.rejects(call(), CredentialsRejected);
  assert.equal(signIns, 3);
});

test("only after an interrupt, and only while it stays silent, a service gets less than the time limit", async () => {
  const [policy, interrupt] = [policyOf(runFor(4000)), new AbortController()];
  const silence = () => callService(policy, {}, () => new Promise(() => {}));
  await callService(policy, { signal: batchSignal(interrupt.signal) }, async () => {});
  await assert.rejects(silence(), /within 4 s/);
  await assert.rejects(silence(), /within 4 s/);
  interrupt.abort();
  await assert.rejects(silence(), /within 3 s/);
  await callService(policy, {}, async () => {});
  await assert.rejects(silence(), /within 4 s/);
});
