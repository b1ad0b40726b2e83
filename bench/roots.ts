import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { startAws } from "../test/stand-ins/aws.ts";
import { startS3 } from "../test/stand-ins/s3.ts";
import { file, runIn } from "../test/support/engine.ts";
import { folderWith, jsonLines } from "../test/support/run.ts";
import { target, terraform } from "../test/support/samples.ts";
import { stateOfSize } from "./files.ts";
import { cost, measure, ours, ratio } from "./measure.ts";

const LATENCY_MS = 25;
const KMS_KEYS = { old: "alias/other", new: "alias/states" };
const STATE = String(stateOfSize(10_000).bytes);

const keyOf = (root) => `${root}/terraform.tfstate`;
const stateOf = (root) => STATE.replace(/"lineage":"[^"]*"/, `"lineage":"${root}"`);

/** A KMS key under each name, the first as the primary method and the second as its fallback. */
function encryption(...names) {
  const blocks = names.map(
    (name) => `key_provider "aws_kms" "${name}" {\nkms_key_id = "${KMS_KEYS[name]}"\nkey_spec = "AES_256"\n}
      method "aes_gcm" "${name}" { keys = key_provider.aws_kms.${name} }\n`,
  );
  return terraform(blocks.join("") + target("state", names));
}

const backend = (bucket, root) => `terraform {
  backend "s3" {
    bucket       = "${bucket}"
    key          = "${keyOf(root)}"
    encrypt      = true
    use_lockfile = true
  }
}`;

/** Moves `count` root modules, each with a state of its own in one bucket, from one KMS key to another. */
export async function rotateRoots(count, command = ours) {
  const [s3, kms] = await Promise.all([startS3(), startAws()]);
  const place = s3.fresh();
  const env = { ...place.env, AWS_ENDPOINT_URL_KMS: kms.url };
  const roots = Array.from({ length: count }, (_, i) => `team${i % 30}/app${i}`);
  async function withKeyAlone(name, work) {
    const run = runIn(folderWith({ "main.tf": encryption(name) }), { env });
    const engine = await run.engine();
    for (const root of roots) await work(engine, root);
    await run.close();
  }

  await withKeyAlone("old", async (engine, root) =>
    place.bucket.put(keyOf(root), await engine.encrypt(file(stateOf(root)))),
  );
  const files = roots.flatMap((root) => [
    [`${root}/backend.tf`, backend(place.name, root)],
    [`${root}/encryption.tf`, encryption("new", "old")],
  ]);
  const cwd = folderWith(Object.fromEntries(files));
  const locks = { held: 0, most: 0 };
  place.onRequest(({ step, key }) => {
    if (step === "PUT lock" && !place.bucket.current(key)) locks.most = Math.max(locks.most, ++locks.held);
    if (step === "DELETE lock") locks.held--;
    return sleep(LATENCY_MS);
  });
  Object.assign(kms, { requests: [], before: () => sleep(LATENCY_MS) });
  const result = await measure(command("rotate", "--json"), cwd, { env });
  const steps = [...place.requests.map(({ step }) => step), ...kms.requests.map(({ action }) => action)];

  kms.before = undefined;
  assert.equal(jsonLines({ out: readFileSync(result.output, "utf8") }).at(-1).counts.rekeyed, count);
  await withKeyAlone("new", async (engine, root) => {
    const { plaintext } = await engine.open(file(place.bucket.current(keyOf(root)).body));
    assert.equal(String(Buffer.from(plaintext.bytes)), stateOf(root));
    assert.equal(place.bucket.current(`${keyOf(root)}.tflock`), undefined);
  });
  await Promise.all([s3.close(), kms.close()]);
  return { ...result, steps, locks: locks.most };
}

export async function roots(row) {
  for (const count of [300, 3000]) {
    const { steps, locks, ...result } = await rotateRoots(count);
    const each = (total) => (total / count).toFixed(1);
    row(
      `rotate ${count} root modules, S3 and KMS at ${LATENCY_MS} ms`,
      cost(result),
      `${each(1000 * result.seconds)} ms and ${each(steps.length)} requests per state; at most ${locks} locks at once`,
    );
  }
}

/** The default audit of 300 modules with 20 encrypted old versions each, against the same requests and nothing else. */
export async function auditRoots(row) {
  const [s3, kms] = await Promise.all([startS3(), startAws()]);
  const place = s3.fresh();
  const env = { ...place.env, AWS_ENDPOINT_URL_KMS: kms.url };
  const roots = Array.from({ length: 300 }, (_, i) => `team${i % 30}/app${i}`);
  const config = encryption("new").replace("state {", "plan { method = method.aes_gcm.new }\nstate {");
  const run = runIn(folderWith({ "main.tf": config }), { env });
  for (const root of roots) {
    const envelope = await (await run.engine()).encrypt(file(stateOf(root)));
    for (let i = 0; i <= 20; i++) place.bucket.put(keyOf(root), envelope);
  }
  await run.close();
  const cwd = folderWith(
    Object.fromEntries(roots.map((root) => [`${root}/main.tf`, `${backend(place.name, root)}\n${config}`])),
  );
  const waiting = { now: 0, most: 0 };
  place.onRequest(async () => {
    waiting.most = Math.max(waiting.most, ++waiting.now);
    await sleep(LATENCY_MS);
    waiting.now--;
  });
  Object.assign(kms, { requests: [], before: () => sleep(LATENCY_MS) });
  const audited = await measure(ours("audit", "--json"), cwd, { env });
  const { counts } = jsonLines({ out: readFileSync(audited.output, "utf8") }).at(-1);
  assert.deepEqual([counts.current, counts.encrypted, kms.requests.length], [300, 6000, 300]);

  const asked = place.requests.map(({ method, key, query, headers: { range } }) => {
    return { method, url: `${s3.url}/${place.name}/${key}?${new URLSearchParams(query)}`, headers: range && { range } };
  });
  const replay = `const asked = require("./asked.json").values();
    const one = ({ url, ...options }) => new Promise((done) => http.request(url, options, (reply) => reply.resume().on("end", done)).end());
    for (let i = 0; i < ${waiting.most}; i++) (async () => { for (const each of asked) await one(each); })();`;
  const bare = await measure([process.execPath, "-e", replay], folderWith({ "asked.json": JSON.stringify(asked) }));
  await Promise.all([s3.close(), kms.close()]);
  row(
    "audit 300 root modules with 20 old versions each",
    `${cost(audited)}; its ${asked.length} requests alone, ${waiting.most} at once, ${bare.seconds.toFixed(1)} s`,
    `${ratio(audited.seconds, bare.seconds)} of that time, and no key for an old version`,
  );
}
