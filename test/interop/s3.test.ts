import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { DynamoDB } from "@aws-sdk/client-dynamodb";
import { S3 } from "@aws-sdk/client-s3";
import { KEY, keyOf, startS3 } from "../stand-ins/s3.ts";
import { file, runIn } from "../support/engine.ts";
import { startMoto } from "../support/moto.ts";
import { folderWith, ok, tofucrypt, until, writeFiles } from "../support/run.ts";
import {
  bothTargets,
  keyed,
  PASSPHRASE,
  passphraseMethod,
  STATE_SECRET,
  state,
  terraform,
} from "../support/samples.ts";
import { startSeaweed } from "../support/seaweedfs.ts";
import { startProxy } from "../support/servers.ts";
import { storeBatchSuite } from "../support/store-batch-suite.ts";
import { storeKillSuite } from "../support/store-kill-suite.ts";
import { resources, startTofu, tofu } from "../support/tofu.ts";

const [moto, seaweed, proxy] = await Promise.all([startMoto(), startSeaweed(), startProxy({})]);
after(() => Promise.all([moto.close(), seaweed.close(), proxy.close()]));

const ENCRYPTION = { "encryption.tf": terraform(passphraseMethod("main") + bothTargets(["main"])) };
const jsonLines = ({ out }) =>
  out
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

/** A versioned bucket, and a root module whose plaintext state tofu has put there. */
async function deploy(server, { lockFile, table, release, more = "" }) {
  const Bucket = `states-${randomUUID()}`;
  const s3 = new S3({ ...server.config, requestChecksumCalculation: "WHEN_REQUIRED" });
  await s3.createBucket({ Bucket });
  await s3.putBucketVersioning({ Bucket, VersioningConfiguration: { Status: "Enabled" } });
  if (table) {
    await new DynamoDB(server.config).createTable({
      TableName: Bucket,
      KeySchema: [{ AttributeName: "LockID", KeyType: "HASH" }],
      AttributeDefinitions: [{ AttributeName: "LockID", AttributeType: "S" }],
      BillingMode: "PAY_PER_REQUEST",
    });
  }
  const backend = `terraform {
    backend "s3" {
      key = "${KEY}"
      endpoints = { s3 = "${server.url}" }
      use_path_style = true
      skip_credentials_validation = true
      skip_requesting_account_id = true
      ${lockFile ? "use_lockfile = true" : ""}
      ${table ? `dynamodb_table = "${Bucket}"` : ""}
      ${more}
    }
  }`;
  const cwd = folderWith({ "main.tf": resources(STATE_SECRET), "backend.tf": backend });
  // Should tofu ever pass over an endpoint, the proxy refuses it.
  const env = { ...server.env, HTTP_PROXY: proxy.url, HTTPS_PROXY: proxy.url };
  const options = { cwd, env, release };
  const [theirs, ours] = [(...args) => tofu(args, options), (...args) => tofucrypt(args, options)];
  // The bucket is known to us only from what init saves.
  await ok(theirs("init", `-backend-config=bucket=${Bucket}`));
  await ok(theirs("apply", "-auto-approve"));

  async function versions() {
    const { Versions } = await s3.listObjectVersions({ Bucket });
    const read = async ({ Key, VersionId }) =>
      (await s3.getObject({ Bucket, Key, VersionId })).Body.transformToString();
    return Promise.all(Versions.map(read));
  }
  return { ...options, s3, Bucket, theirs, ours, versions };
}

for (const [name, server, locks] of [
  ["moto with both locks", moto, { lockFile: true, table: true }],
  ["moto with DynamoDB alone, and 1.9.1", moto, { table: true, release: "1.9.1" }],
  ["SeaweedFS", seaweed, { lockFile: true }],
]) {
  describe(name, () => {
    test("each side's lock holds the other off, and each side lifts the other's", async (t) => {
      const { cwd, env, release, theirs, ours } = await deploy(server, locks);
      const project = runIn(cwd, { env });
      t.after(() => project.close());
      const { store } = await project.slot();
      const holders = () => store.orphans.holders(KEY, {});

      await store.lock(KEY, {});
      const [{ id }] = await holders();
      const blocked = await theirs("plan");
      assert.deepEqual([blocked.status, blocked.err.includes(id)], [1, true], blocked.err);
      await ok(theirs("force-unlock", "-force", id));
      assert.deepEqual(await holders(), []);

      // It holds its locks while it waits for a yes.
      const { child, done } = startTofu(["apply", "-var=generation=2"], {
        cwd,
        env: { ...env, TF_INPUT: "1" },
        release,
        input: null,
      });
      t.after(() => child.kill("SIGKILL"));
      let printed = "";
      child.stdout.on("data", (chunk) => {
        printed += chunk;
      });
      await until(() => printed.includes("Enter a value"), "tofu to ask");
      child.kill("SIGKILL");
      await done;
      const [holder] = await holders();
      writeFiles(cwd, ENCRYPTION);
      const held = await ours("migrate", "--from-plaintext");
      assert.deepEqual([held.status, (held.out + held.err).includes(holder.id)], [4, true], held.err);
      await ok(ours("unlock", holder.id, "--yes"));
      await ok(ours("migrate", "--from-plaintext"));
      await ok(theirs("plan", "-detailed-exitcode"));
    });

    test("two workspaces are migrated, rotated, scrubbed and restored", async () => {
      const { cwd, theirs, ours, versions } = await deploy(server, locks);
      const inEach = async (...args) => {
        for (const workspace of ["default", "dev"]) {
          await ok(theirs("workspace", "select", "-or-create", workspace));
          await ok(theirs(...args));
        }
      };
      const exposed = async () => (await versions()).filter((text) => text.includes(STATE_SECRET)).length;
      await inEach("apply", "-auto-approve");
      writeFiles(cwd, ENCRYPTION);
      for (const [outcome, ...args] of [
        ["encrypted", "migrate", "--from-plaintext"],
        ["rekeyed", "rotate"],
      ]) {
        assert.equal(jsonLines(await ok(ours(...args, "--json"))).at(-1).counts[outcome], 2);
        await inEach("plan", "-detailed-exitcode");
      }
      await ok(theirs("apply", "-auto-approve", "-var=generation=2"));

      assert.ok((await exposed()) >= 2);
      assert.equal((await ours("audit", "--history")).status, 2);
      await ok(ours("scrub", "--yes"));
      assert.equal(await exposed(), 0);
      await ok(ours("audit", "--history"));
      assert.deepEqual((await ok(theirs("workspace", "list"))).out.match(/\w+/g), ["default", "dev"]);

      const copies = jsonLines(await ok(ours("history", "--json"))).filter(({ archived }) => archived);
      await ok(ours("restore", copies.sort((a, b) => b.serial - a.serial)[0].version));
      assert.equal((await ok(theirs("output", "-raw", "generation"))).out, "1");
      await ok(theirs("plan", "-detailed-exitcode"));
      assert.deepEqual(proxy.seen, []);
    });
  });
}

describe("on moto, every command that writes meets the stops of a bucket", async () => {
  const { cwd, env, s3, Bucket, theirs, ours, versions } = await deploy(moto, { table: true });
  const next = join(folderWith(), "next");
  const plain = (await ok(theirs("state", "pull"))).out;
  writeFileSync(next, plain.replace(/"serial": ?\d+/, '"serial":50'));
  await ok(theirs("apply", "-auto-approve", "-var=generation=2"));
  writeFiles(cwd, ENCRYPTION);
  await ok(ours("migrate", "--from-plaintext"));
  const { version } = jsonLines(await ok(ours("history", "--json"))).findLast(({ status }) => status === "plaintext");
  const REPAIRING = [
    ["push", next],
    ["restore", version],
  ];
  const OTHERS = [
    ["migrate", "--passphrase-env=P", "--from-config=encryption.tf", "--accept=key-overridden"],
    ["rotate"],
    ["scrub", "--yes"],
    ["exec", "--write", ".", "--", "cp", next, "{}"],
    ["decrypt", "--in-place", "."],
  ];
  async function assertStops(code, commands, folder) {
    const before = await versions();
    for (const words of commands) {
      const { status, err } = await tofucrypt(words, { cwd: folder, env: { ...env, P: `next-${PASSPHRASE}` } });
      assert.deepEqual([status, err.includes(`[${code}]`)], [1, true], `${words[0]}: ${err}`);
    }
    assert.deepEqual(await versions(), before);
  }

  test("no-lock, in a checkout that lacks the table of -backend-config", async () => {
    const backend = readFileSync(join(cwd, "backend.tf"), "utf8").replace(/dynamodb_table =/, "bucket =");
    await assertStops("no-lock", [...REPAIRING, ...OTHERS], folderWith({ ...ENCRYPTION, "backend.tf": backend }));
    await ok(theirs("plan", "-detailed-exitcode", "-var=generation=2"));
  });

  test("digest-mismatch, which push and restore repair", async () => {
    for (const words of REPAIRING) {
      const stale = (await ok(tofucrypt(["encrypt"], { cwd, env, input: plain }))).out;
      await s3.putObject({ Bucket, Key: KEY, Body: stale });
      await assertStops("digest-mismatch", OTHERS, cwd);
      assert.match((await ours("audit")).out, /differs from the digest/);
      await ok(ours(...words));
      await ok(theirs("plan", "-detailed-exitcode"));
    }
  });
});

test("on moto, a rewrite by URL keeps what is attached to the object", async () => {
  const { Arn } = (await moto.kms("CreateKey")).KeyMetadata;
  const more = `encrypt = true\nkms_key_id = "${Arn}"\nacl = "authenticated-read"\nstate_tags = { team = "data+ops" }`;
  const { cwd, env, s3, Bucket, theirs } = await deploy(moto, { lockFile: true, table: true, more });
  const object = { Bucket, Key: KEY };
  async function attached() {
    const { ServerSideEncryption, SSEKMSKeyId, ContentType } = await s3.headObject(object);
    const [{ TagSet }, { Grants }] = [await s3.getObjectTagging(object), await s3.getObjectAcl(object)];
    const grants = Grants.map(({ Grantee, Permission }) => `${Grantee.ID ?? Grantee.URI} ${Permission}`).sort();
    return { ServerSideEncryption, SSEKMSKeyId, ContentType, TagSet, grants };
  }
  const before = await attached();
  assert.deepEqual([before.SSEKMSKeyId, before.TagSet.length, before.grants.length], [Arn, 1, 2]);
  const flags = ["--from-plaintext", "--config", "encryption.tf", "--backend-config", `dynamodb_table=${Bucket}`];
  await ok(tofucrypt(["migrate", `s3://${Bucket}/${KEY}`, ...flags], { cwd: folderWith(ENCRYPTION), env }));
  assert.deepEqual(await attached(), before);
  writeFiles(cwd, ENCRYPTION);
  await ok(theirs("plan", "-detailed-exitcode"));
});

test("on SeaweedFS, a state under a customer key stays under it", async () => {
  const more = `encrypt = true\nsse_customer_key = "${Buffer.alloc(32, 7).toString("base64")}"`;
  const { cwd, s3, Bucket, theirs, ours } = await deploy(seaweed, { lockFile: true, more });
  writeFiles(cwd, ENCRYPTION);
  await ok(ours("migrate", "--from-plaintext"));
  await ok(theirs("plan", "-detailed-exitcode"));
  await assert.rejects(s3.getObject({ Bucket, Key: KEY }), ({ $metadata }) => $metadata.httpStatusCode === 400);
});

for (const shards of [[[]], [1, 2, 3].map((i) => ["--shard", `${i}/3`])]) {
  test(`a prefix with more than a page of states is migrated by ${shards.length} at once`, async (t) => {
    const service = await startS3();
    t.after(service.close);
    const place = service.fresh();
    const workspaces = Array.from({ length: 1010 }, (_, i) => `pr-${i}`);
    for (const workspace of workspaces) place.put(workspace, state({ lineage: workspace }));
    const args = ["migrate", `s3://${place.name}/env:/`, "--from-plaintext", "--config", "key.tf", "--no-lock-table"];
    const options = { cwd: folderWith({ "key.tf": keyed(1) }), env: place.env };
    const runs = await Promise.all(shards.map((shard) => ok(tofucrypt([...args, "--json", ...shard], options))));
    const counts = runs.map((run) => jsonLines(run).at(-1).counts.encrypted);
    assert.ok(counts.every((count) => count > 0));
    assert.equal(
      counts.reduce((a, b) => a + b),
      workspaces.length,
    );
    for (const workspace of workspaces) {
      const { kind, lineage } = file(place.get(workspace));
      const lock = place.bucket.current(`${keyOf(workspace)}.tflock`);
      assert.deepEqual([kind, lineage, lock], ["envelope", workspace, undefined]);
    }
  });
}

storeKillSuite("s3", startS3, { history: true });
storeBatchSuite("s3", startS3);
