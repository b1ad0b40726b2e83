import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { startAws } from "../../test/stand-ins/aws.ts";
import { KEY, startS3 } from "../../test/stand-ins/s3.ts";
import { keysInEnv } from "../../test/support/aws-sign-ins.ts";
import { countingPrimitives, file, migrateIn, rotateIn, runIn, sealWith } from "../../test/support/engine.ts";
import { folderWith, snapshot, writeFiles } from "../../test/support/run.ts";
import {
  bothTargets,
  keyed,
  PASSPHRASE,
  passphraseMethod,
  state,
  target,
  terraform,
} from "../../test/support/samples.ts";
import { RunLocks } from "../core/run-locks.ts";
import { discover } from "../inventory/finding/discover.ts";
import { scrub } from "../operations/scrub.ts";

const NAME = "terraform.tfstate";
const under = (byte, content = state()) => sealWith({ "main.tf": keyed(byte) }, content);

/** Re-keys a state that two other root modules read. The worklist is shown first, as on a terminal. */
async function rekey(methods, keys, count) {
  const old = await sealWith({ "main.tf": terraform(methods + bothTargets(["old"])) }, state(), keys);
  const reader = `${terraform(`${methods}remote_state_data_sources {\n${target("default", ["main", "old"])}}`)}
    data "terraform_remote_state" "net" {
      backend = "local"
      config = { path = "../net/${NAME}" }
    }`;
  const folder = folderWith({
    ...{ "net/main.tf": terraform(methods + bothTargets(["main", "old"])), [`net/${NAME}`]: old },
    ...{ "a/main.tf": reader, "b/main.tf": reader },
  });
  const costs = [];
  for (const rewriteIn of [migrateIn, rotateIn]) {
    const before = count();
    const onWorklist = (preview) => preview.deployments();
    assert.deepEqual((await rewriteIn(folder, { keys, onWorklist })).outcomes, { [`net/${NAME}`]: "rekeyed" });
    costs.push(count() - before);
  }
  return costs;
}

test("a re-key derives the old key and the new one, and nothing for the question or the readers", async () => {
  const { derivations, primitives } = countingPrimitives();
  const methods = passphraseMethod("main") + passphraseMethod("old", `"old-${PASSPHRASE}"`);
  assert.deepEqual(await rekey(methods, { primitives }, () => derivations.length), [2, 2]);
});

test("a re-key asks a key service to recover the old key, to make the new one and to prove it", async (t) => {
  const aws = await startAws();
  t.after(aws.close);
  const method = (name, id) => `key_provider "aws_kms" "${name}" {\nkms_key_id = "${id}"\nkey_spec = "AES_256"\n}
    method "aes_gcm" "${name}" { keys = key_provider.aws_kms.${name} }\n`;
  const env = { ...keysInEnv, AWS_REGION: "eu-west-1", AWS_ENDPOINT_URL: aws.url };
  const count = () => aws.calls.create + aws.calls.recover;
  assert.deepEqual(await rekey(method("main", "alias/states") + method("old", "alias/other"), { env }, count), [3, 3]);
});

test("the real run gives the results that the worklist showed", async () => {
  const files = {
    "a/main.tf": keyed(1),
    [`a/${NAME}`]: state(),
    "a/copy": await under(1),
    "a/foreign": await under(2),
  };
  let shown;
  const onWorklist = async ({ results }) => {
    shown = results;
  };
  const { files: results } = await migrateIn(folderWith(files), { onWorklist });
  assert.deepEqual(Object.fromEntries(shown.map((result) => [result.location, result])), results);
  assert.deepEqual(shown.map(({ outcome }) => outcome).sort(), ["current", "encrypted", "failed"]);
});

test("a state that changes between the preflight and its lock is checked again", async () => {
  const newer = state({ serial: 4, secret: "newer" });
  for (const [rewriteIn, first, then, outcome] of [
    [migrateIn, state(), newer, "encrypted"],
    [migrateIn, await under(1), newer, "encrypted"],
    [migrateIn, "", newer, "encrypted"],
    [migrateIn, state(), await under(1, newer), "current"],
    [migrateIn, state(), await under(2, newer), "failed"],
    [rotateIn, await under(1), await under(1, newer), "rekeyed"],
    [rotateIn, await under(1), await under(1, state({ secret: "newer" })), "rekeyed"],
    [rotateIn, await under(1), await under(2, newer), "failed"],
    [rotateIn, await under(1), newer, "failed"],
  ]) {
    const folder = folderWith({ "main.tf": keyed(1), [NAME]: first });
    const onWorklist = async () => writeFiles(folder, { [NAME]: then });
    assert.equal((await rewriteIn(folder, { onWorklist })).outcomes[NAME], outcome);
    const stored = snapshot(folder)[NAME];
    if (["failed", "current"].includes(outcome)) assert.deepEqual(stored, Buffer.from(then));
    else
      assert.match(
        String(Buffer.from((await (await runIn(folder).engine()).open(file(stored))).plaintext.bytes)),
        /newer/,
      );
  }
});

test("a digest is judged under the lock: one that goes wrong meanwhile stops, and one that is on its way does not", async (t) => {
  const s3 = await startS3();
  t.after(s3.close);
  for (const isWrongAtFirst of [false, true]) {
    const [place, sealed] = [s3.fresh(), await under(1)];
    const folder = folderWith({ "main.tf": `${keyed(1)}terraform {\n${place.backend}\n}\n` });
    const id = `${place.name}/${KEY}-md5`;
    const setDigest = (bytes) =>
      place.table.set(id, { LockID: { S: id }, Digest: { S: createHash("md5").update(bytes).digest("hex") } });
    place.put("default", sealed);
    setDigest(isWrongAtFirst ? "another state" : sealed);
    const holder = runIn(folder, { env: place.env });
    t.after(holder.close);
    const locked = await (await holder.slot()).store.lock(KEY, {});
    const onWorklist = () => setDigest(isWrongAtFirst ? sealed : "another state") && locked.release();
    const [result] = Object.values((await rotateIn(folder, { keys: { env: place.env }, onWorklist })).files);
    assert.deepEqual([result.outcome, ...result.stops], isWrongAtFirst ? ["rekeyed"] : ["failed", "digest-mismatch"]);
  }
});

test("scrub discards no version that its worklist did not show", async () => {
  const folder = folderWith({ "main.tf": keyed(1), [NAME]: await under(1), [`${NAME}.backup`]: state() });
  const later = { [NAME]: await under(1, state({ serial: 5 })), [`${NAME}.1700000001.backup`]: await under(2) };
  const run = await runIn(folder).opened;
  const call = { locks: new RunLocks(), discardUnreadable: true, onWorklist: async () => writeFiles(folder, later) };
  let summary;
  for await (summary of scrub(run, await discover(run, ["."], {}), call));
  assert.deepEqual([summary.counts.archived, summary.counts.discarded, summary.counts.failed], [1, 0, 1]);
  assert.ok(`${NAME}.1700000001.backup` in snapshot(folder));
});
