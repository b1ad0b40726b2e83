import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { versionedBlobs } from "./stand-ins/azure-blobs.ts";
import { ACCESS_KEY, backendBlock, blobOf, startStorageFront } from "./stand-ins/azure-storage.ts";
import { startGcs } from "./stand-ins/gcs.ts";
import { startGitlab } from "./stand-ins/gitlab.ts";
import { KEY, startS3 } from "./stand-ins/s3.ts";
import { sealWith } from "./support/engine.ts";
import { folderWith, ok, tofucrypt, until } from "./support/run.ts";
import { keyed, state } from "./support/samples.ts";

// A request for a lock that we gave up on can reach the server after the run has ended.

const main = { "main.tf": keyed(1) };
const sealed = await sealWith(main, state());
const [s3, gcs, gitlab] = await Promise.all([startS3(), startGcs(), startGitlab()]);
after(() => Promise.all([s3, gcs, gitlab].map(({ close }) => close())));

async function azure(context) {
  const blobs = versionedBlobs();
  const front = await startStorageFront(blobs.serve);
  context.after(front.close);
  return {
    backend: backendBlock("states", "timeout_seconds = 3"),
    env: { ...front.env, ARM_USE_CLI: "false", ARM_ACCESS_KEY: ACCESS_KEY },
    put: (workspace, bytes) => blobs.put(blobOf(workspace), bytes),
    onRequest: front.onRequest,
    leases: blobs.leases,
  };
}

const s3Locked = (place) => place.bucket.current(`${KEY}.tflock`) || place.table.has(`${place.name}/${KEY}`);
const step = (name) => (request) => request.step === name;
const CASES = [
  ["s3", s3.fresh, step("PUT lock"), s3Locked],
  ["s3, probing for conditional writes", s3.fresh, step("PUT lock"), s3Locked, 2],
  ["DynamoDB", s3.fresh, step("PutItem lock"), s3Locked],
  ["gcs", gcs.fresh, ({ method }) => method === "POST", ({ bucket }) => bucket.find("team/app/default.tflock")],
  ["azurerm", azure, ({ headers }) => headers["x-ms-lease-action"] === "acquire", ({ leases }) => leases.size > 0],
  ["http", gitlab.fresh, (kind) => kind === "lock", ({ lock }) => lock],
];

describe("a lock request that lands after the run", { concurrency: 3 }, () => {
  for (const [name, fresh, isLockRequest, isLocked, nth = 1] of CASES) {
    test(`${name}: the run fails, even with --quiet, and prints a command that lifts the lock`, async (context) => {
      const place = await fresh(context);
      place.put("default", sealed);
      const options = {
        cwd: folderWith({ ...main, "backend.tf": `terraform {\n${place.backend}\n}\n` }),
        env: place.env,
      };
      let [seen, land] = [0, undefined];
      place.onRequest((request) => {
        if (!isLockRequest(request) || ++seen !== nth) return undefined;
        return new Promise((resolve) => {
          land = resolve;
        });
      });
      const result = await tofucrypt(["rotate", "--quiet", "--timeout", "3s", "--lock-timeout", "1m"], options);
      assert.ok(land && !isLocked(place), result.err);
      land();
      await until(() => isLocked(place), "the late lock");

      const [, command] = /^ *tofucrypt (unlock .*)$/m.exec(result.err) ?? assert.fail(`silent: ${result.err}`);
      assert.equal(result.status, 1);
      const words = command.split(" ").map((word) => word.replaceAll("'", ""));
      const otherId = words.with(1, "00000000-0000-4000-8000-000000000000");
      assert.equal((await tofucrypt([...otherId, "--yes"], options)).status, 1);
      assert.ok(isLocked(place));
      await ok(tofucrypt([...words, "--yes"], options));
      assert.ok(!isLocked(place));
    });
  }
});

describe("a lock request whose connection is cut", () => {
  async function rotate(prepare) {
    const place = s3.fresh();
    place.put("default", sealed);
    prepare(place);
    const cwd = folderWith({ ...main, "backend.tf": `terraform {\n${place.backend}\n}\n` });
    return tofucrypt(["rotate", "--lock-timeout", "2s"], { cwd, env: place.env });
  }
  const cutOnce = (place) =>
    place.onRequest(({ step }) => {
      if (step !== "PutItem lock") return;
      place.onRequest(() => {});
      throw new Error("cut");
    });

  test("is noted when the retry gets the lock", async () => {
    assert.match((await ok(rotate(cutOnce))).err, /tofucrypt unlock [0-9a-f-]{36} s3:/);
  });

  test("is not lost in the wait for another holder", async () => {
    const { status, err } = await rotate((place) => {
      cutOnce(place);
      place.table.set(`${place.name}/${KEY}`, { LockID: { S: "-" }, Info: { S: '{"ID":"theirs"}' } });
    });
    assert.equal(status, 1);
    assert.match(err, /lock ID theirs.*tofucrypt unlock [0-9a-f-]{36} s3:/s);
  });

  test("needs no word once it is known to have landed", async () => {
    const { err } = await ok(rotate((place) => place.fail("lock-reply-lost", 1)));
    assert.doesNotMatch(err, /unlock/);
  });
});
