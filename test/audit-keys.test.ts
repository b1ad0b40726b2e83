import assert from "node:assert/strict";
import { utimesSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { keyArn, startAws } from "./stand-ins/aws.ts";
import { startAzure, VAULT, WITH_SECRET } from "./stand-ins/azure.ts";
import { keyNamed, startGoogle } from "./stand-ins/google-kms.ts";
import { TOKEN as GOOGLE_TOKEN } from "./stand-ins/google-sign-in.ts";
import { startOpenBao, TOKEN } from "./stand-ins/openbao.ts";
import { KEY, startS3 } from "./stand-ins/s3.ts";
import { keysInEnv } from "./support/aws-sign-ins.ts";
import { sealWith } from "./support/engine.ts";
import { assertRefused, folderWith, jsonLines, ok, snapshot, tofucrypt, writeFiles } from "./support/run.ts";
import { bothTargets, keyed, literalMethod, passphraseMethod, state, terraform } from "./support/samples.ts";

const [aws, azure, google, bao, s3] = await Promise.all([
  startAws(),
  startAzure(),
  startGoogle(),
  startOpenBao(),
  startS3(),
]);
after(() => Promise.all([aws, azure, google, bao, s3].map((service) => service.close())));

const provider = (type, block) =>
  `key_provider "${type}" "k" {\n${block}\n}\nmethod "aes_gcm" "m" { keys = key_provider.${type}.k }\n`;
const module = (type, block) => terraform(provider(type, block) + bothTargets(["m"]));
const kms = (id) => module("aws_kms", `kms_key_id = "${id}"\nkey_spec = "AES_256"`);
const AWS = { ...keysInEnv, AWS_REGION: "eu-west-1", AWS_ENDPOINT_URL: aws.url };
const BAO = { BAO_ADDR: bao.url, BAO_TOKEN: TOKEN };

/** A root module with one encrypted state. `audit` gives its exit status, result and summary. */
async function encrypted(config, env) {
  const cwd = folderWith({ "main.tf": config, "terraform.tfstate": state() });
  const ours = (...args) => tofucrypt(args, { cwd, env });
  await ok(ours("migrate", "--from-plaintext"));
  async function audit(...flags) {
    const result = await ours("audit", "--json", ...flags);
    const [file, summary] = jsonLines(result);
    return { ...file, exit: result.status, codes: file.findings.map(({ code }) => code), summary };
  }
  return { cwd, ours, audit };
}
const verdict = ({ exit, status, codes }) => [exit, status, ...codes].join(" ");

test("a passphrase is named by its provider's address, and has no version to compare", async () => {
  const { audit, ours } = await encrypted(terraform(passphraseMethod("main") + bothTargets(["main"])));
  assert.deepEqual((await audit()).key, { type: "pbkdf2", id: "key_provider.pbkdf2.main", version: null });
  assert.equal(verdict(await audit("--allow-key", "arn:*")), "2 current key-not-allowed");
  const doubtful = await audit("--min-key-version", "2");
  assert.equal(verdict(doubtful), "2 current key-version-unknown");
  assert.match(doubtful.summary.notCovered[0].reason, /applies to no file/);
  assert.match((await ok(ours("migrate", "--min-key-version", "2"))).err, /has no version/);
});

test("an alias is named by the ARN that answered, and globs cross its slashes", async () => {
  const { audit } = await encrypted(kms("alias/states"), AWS);
  assert.deepEqual((await audit()).key, { type: "aws_kms", id: keyArn("alias/states"), version: null });
  for (const glob of ["arn:aws:kms:*", "*-states", keyArn("alias/states"), "*:key/id-of-{states,other}"])
    assert.equal(verdict(await audit("--allow-key", "none", "--allow-key", glob)), "0 current", glob);
  for (const glob of ["alias/states", "arn:aws:kms:us-*", "!none"])
    assert.equal(verdict(await audit("--allow-key", glob)), "2 current key-not-allowed", glob);
});

test("a file that a service opened with another key than the configured one is not current", async (t) => {
  const { cwd, ours, audit } = await encrypted(kms("alias/other"), AWS);
  writeFiles(cwd, { "main.tf": kms(keyArn("alias/direct")) });
  aws.ignoresKeyId = true;
  t.after(() => Object.assign(aws, { ignoresKeyId: false }));
  const before = await audit();
  assert.deepEqual([verdict(before), before.key.id], ["2 fallback other-key", keyArn("alias/other")]);
  assert.match((await ok(ours("migrate"))).out, /1 rekeyed/);
  assert.equal(verdict(await audit()), "0 current");
});

test("a Vault key's version is held against the minimum, and no file gets one below it", async () => {
  const { cwd, ours, audit } = await encrypted(module("openbao", 'key_name = "states"'), {
    ...BAO,
    BAO_NAMESPACE: "team",
  });
  assert.deepEqual((await audit()).key, { type: "openbao", id: "team/transit/keys/states", version: "1" });
  assert.equal(verdict(await audit("--min-key-version", "1")), "0 current");
  assert.equal(verdict(await audit("--min-key-version", "10")), "2 fallback old-key-version");
  const before = snapshot(cwd);
  bao.version = 9;
  assert.match((await ours("migrate", "--min-key-version", "10")).err, /version 9, which is below/);
  assert.deepEqual(snapshot(cwd), before);
  bao.version = 10;
  assert.match((await ok(ours("migrate"))).out, /1 current/);
  assert.match((await ok(ours("migrate", "--min-key-version", "10"))).out, /1 rekeyed/);
  assert.equal(verdict(await audit("--min-key-version", "10")), "0 current");
});

test("an Azure key's versions are ordered by their creation", async () => {
  const first = azure.rotate("aging");
  const block = `vault_uri = "https://${VAULT}"\nvault_key_name = "aging"\nkey_length = 32`;
  const { ours, audit } = await encrypted(module("azure_vault", block), { ...azure.env, ...WITH_SECRET });
  const second = azure.rotate("aging");
  assert.deepEqual((await audit()).key, { type: "azure_vault", id: `https://${VAULT}/keys/aging`, version: first });
  for (const minimum of ["1", first]) assert.equal(verdict(await audit("--min-key-version", minimum)), "0 current");
  for (const minimum of ["2", second])
    assert.equal(verdict(await audit("--min-key-version", minimum)), "2 fallback old-key-version");
  assert.equal(verdict(await audit("--min-key-version", "f".repeat(32))), "2 current key-version-unknown");
  assert.match((await ours("migrate", "--min-key-version", "3")).err, /which is below/);
  await ok(ours("migrate", "--min-key-version", second));
  assert.equal((await audit()).key.version, second);
  azure.deniesListing = true;
  assert.match((await audit("--min-key-version", "2")).error.hint, /keys\/list/);
});

test("of a Google key, only the primary version meets a minimum", async () => {
  const block = `kms_encryption_key = "${keyNamed("states")}"\nkey_length = 32`;
  const { audit } = await encrypted(module("gcp_kms", block), {
    ...google.env,
    GOOGLE_OAUTH_ACCESS_TOKEN: GOOGLE_TOKEN,
  });
  const primary = await audit("--min-key-version", "2");
  assert.deepEqual(
    [verdict(primary), primary.key],
    ["0 current", { type: "gcp_kms", id: keyNamed("states"), version: "primary" }],
  );
  google.onReply = (reply) => Object.assign(reply, { usedPrimary: false });
  const previous = await audit();
  assert.deepEqual([verdict(previous), previous.key.version], ["0 current", "previous"]);
  assert.equal(verdict(await audit("--min-key-version", "2")), "2 fallback old-key-version");
});

test("--max-age goes by the last write, which rotate renews", async () => {
  const { cwd, ours, audit } = await encrypted(keyed(1));
  const then = new Date(Date.now() - 100 * 864e5);
  then.setMilliseconds(0);
  utimesSync(join(cwd, "terraform.tfstate"), then, then);
  assert.equal((await audit()).lastWritten, then.toISOString());
  assert.equal(verdict(await audit("--max-age", "100d12h")), "0 current");
  assert.equal(verdict(await audit("--max-age", "90d")), "2 current too-old");
  await ok(ours("rotate"));
  assert.equal(verdict(await audit("--max-age", "90d")), "0 current");
});

test("a policy that cannot be checked is refused", async () => {
  const { ours } = await encrypted(keyed(1));
  assertRefused(await ours("audit", "--no-keys", "--allow-key", "*"), 1, /known only after decrypting/);
  assertRefused(await ours("audit", "--allow-key", ""), 1, /is empty/);
  assertRefused(await ours("audit", "--max-age", "90"), 1, /90d/);
  assertRefused(await ours("scrub", "--yes", "--min-key-version", "v2"), 1, /minimum key version/);
});

/** A state in a versioned bucket, whose versions are these, oldest first. */
function inBucket(encryption, versions, env) {
  const place = s3.fresh();
  for (const version of versions) place.put("default", version);
  const backend = `terraform {\nbackend "s3" {\nbucket = "${place.name}"\nkey = "${KEY}"\nuse_lockfile = true\n}\n}\n`;
  const cwd = folderWith({ "main.tf": encryption + backend });
  const ours = (...args) => tofucrypt(args, { cwd, env: { ...place.env, ...env } });
  const statuses = async () =>
    jsonLines(await ours("history", "--json"))
      .flatMap(({ status }) => status ?? [])
      .join(" ");
  return { ours, statuses };
}
const under = (byte, serial) => sealWith({ "main.tf": keyed(byte) }, state({ serial }));

test("a rewrite counts the old versions, and a plain audit finds them", async () => {
  const { ours } = inBucket(keyed(1), [state({ serial: 1 }), state({ serial: 2 })]);
  const summary = jsonLines(await ok(ours("migrate", "--from-plaintext", "--json", "--workspace", "default"))).at(-1);
  assert.deepEqual([summary.oldVersions, summary.scrubCommand], [2, "tofucrypt scrub --workspace default"]);
  assert.match((await ok(ours("audit", "--no-history"))).out, /^Scope: .*no old versions/m);
  assert.equal((await ours("audit")).status, 2);
});

test("--discard-unreadable deletes what no key opens, and nothing that is damaged", async () => {
  const { ours, statuses } = inBucket(keyed(1), [state().slice(0, 99), await under(9, 1), state(), await under(1, 4)]);
  assert.match((await ours("scrub", "--dry-run")).err, /--discard-unreadable deletes/);
  assert.match((await ours("scrub", "--dry-run", "--discard-unreadable")).out, /would be discarded/);
  assert.equal(await statuses(), "current plaintext unreadable unreadable");
  assert.match((await ours("scrub", "--yes", "--discard-unreadable")).out, /1 archived, 1 discarded, 1 failed/);
  assert.equal(await statuses(), "current unreadable current");
});

test("--discard-unreadable deletes nothing unless the primary key opens the state", async () => {
  const behind = terraform(literalMethod("main", 1) + literalMethod("old", 2) + bothTargets(["main", "old"]));
  for (const current of [state(), await under(2, 4), await under(9, 4)]) {
    const { ours, statuses } = inBucket(behind, [await under(9, 1), current]);
    const before = await statuses();
    assert.equal((await ours("scrub", "--yes", "--discard-unreadable")).status, 1);
    assert.equal(await statuses(), before);
  }
});

test("--discard-unreadable deletes nothing on an outage or a denial", async () => {
  const old = provider("openbao", 'key_name = "states"');
  const sealed = await sealWith({ "main.tf": module("openbao", 'key_name = "gone"') }, state(), { env: BAO });
  const config = terraform(literalMethod("main") + old + bothTargets(["main", "m"]));
  const { ours, statuses } = inBucket(config, [sealed, await under(1, 4)], { ...BAO, BAO_MAX_RETRIES: "0" });
  for (const fault of ["denied", "disabled", "deleted", "outage"]) {
    Object.assign(bao, { fault, faultCount: Infinity });
    assert.match((await ours("scrub", "--yes", "--discard-unreadable")).out, /1 failed/, fault);
  }
  bao.fault = undefined;
  assert.equal(await statuses(), "current unreadable");
  assert.match((await ok(ours("scrub", "--yes", "--discard-unreadable"))).out, /1 discarded/);
});
