import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { auditIn, engineFor, file, migrateIn, sealWith } from "../support/engine.ts";
import { faultAt, folderWith, ok, snapshot, tofucrypt } from "../support/run.ts";
import { keyed, STATE_SECRET, state } from "../support/samples.ts";

const NAME = "terraform.tfstate";
const CONFIG = { "main.tf": keyed(1) };
const plaintext = state({ secret: `${STATE_SECRET} `.repeat(200) });
const sealed = await sealWith(CONFIG, plaintext);
const engine = await engineFor(CONFIG);
const JOBS = {
  encrypt: { before: Buffer.from(plaintext), args: ["encrypt", "--in-place", NAME] },
  "re-key": { before: sealed, args: ["rotate"] },
  decrypt: { before: sealed, args: ["decrypt", "--in-place", NAME, "--accept=tofu-would-fail"] },
};

async function contentOf(bytes) {
  const stored = file(bytes);
  const opened = stored.kind === "envelope" && (await engine.open(stored, { copies: "states" }));
  return Buffer.from(opened ? opened.plaintext.bytes : bytes).toString();
}

/** Runs the job once for each step that it takes, with the fault at that step. */
async function atEveryStep(job, fault, check, steps) {
  const met = [];
  for (let step = 1; ; step++) {
    if (steps && step > steps.length) return met;
    if (steps && !steps[step - 1]) continue;
    const cwd = folderWith({ ...CONFIG, [NAME]: job.before, ...job.beside });
    const result = await tofucrypt(job.args, { cwd, env: faultAt(fault, step) });
    const [, call] = /^fault at (\w+)/m.exec(result.err) ?? [];
    if (!call) return assert.equal(result.status, 0, result.err) ?? met;
    met.push(call);
    await check(cwd, result);
  }
}

async function recovers(cwd, { signal }) {
  assert.equal(signal, "SIGKILL");
  const left = snapshot(cwd);
  for (const [name, bytes] of Object.entries(left)) assert.ok(name === NAME || !bytes.includes(STATE_SECRET), name);
  if (`.${NAME}.tofucrypt-journal` in left) assert.equal((await auditIn(cwd)).outcomes[NAME], "mid-rewrite");
  else assert.equal(await contentOf(left[NAME]), plaintext);

  assert.equal((await migrateIn(cwd)).summary.counts.failed, 0);
  assert.deepEqual(Object.keys(snapshot(cwd)), ["main.tf", NAME]);
  assert.equal(await contentOf(snapshot(cwd)[NAME]), plaintext);
}

describe("a fault at each step of a local write", { concurrency: 2 }, () => {
  for (const [name, job] of Object.entries(JOBS)) {
    test(name, async (t) => {
      const calls = await atEveryStep(job, "kill", recovers);
      assert.ok(calls.length >= 12 && calls.includes("rename"), calls.join());
      // The last writes are those to the state itself, and the first is the journal's.
      const writes = calls.map(
        (call, i) => call === "write" && (i > calls.indexOf("rename") || i === calls.indexOf("write")),
      );
      const torn = await atEveryStep(job, "kill-midway", recovers, writes);

      const full = await atEveryStep(
        job,
        "full",
        (cwd, { status, err }) => {
          assert.equal(status, 1);
          assert.match(err, /the disk is full/);
          assert.deepEqual(snapshot(cwd), { "main.tf": Buffer.from(CONFIG["main.tf"]), [NAME]: job.before });
          assert.equal(statSync(join(cwd, NAME)).mode, statSync(join(cwd, "main.tf")).mode);
        },
        writes,
      );
      const interrupted = await atEveryStep(
        job,
        "sigint",
        async (cwd, { status }) => {
          assert.equal(status, 130);
          assert.deepEqual(Object.keys(snapshot(cwd)), ["main.tf", NAME]);
          assert.equal(await contentOf(snapshot(cwd)[NAME]), plaintext);
        },
        writes,
      );
      assert.ok(torn.length >= 2);
      t.diagnostic(`${calls.length + torn.length} kills, ${full.length} full disks, ${interrupted.length} interrupts`);
    });
  }
});

test("after a kill at each step of scrub, the backup is still to be had, and a second run finishes", async (t) => {
  const old = state({ serial: 1 });
  const job = { before: sealed, beside: { [`${NAME}.backup`]: old }, args: ["scrub", "--yes"] };
  async function check(cwd) {
    await ok(tofucrypt(job.args, { cwd }));
    const { "main.tf": _, [NAME]: current, ...copies } = snapshot(cwd);
    assert.deepEqual(current, sealed);
    assert.ok(!Object.values(copies).some((bytes) => bytes.includes(STATE_SECRET)));
    assert.deepEqual(await Promise.all(Object.values(copies).map(contentOf)), [old], Object.keys(copies).join());
  }
  const calls = await atEveryStep(job, "kill", check);
  const torn = await atEveryStep(
    job,
    "kill-midway",
    check,
    calls.map((call) => call === "write"),
  );
  t.diagnostic(`${calls.length + torn.length} kills`);
});
