import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { startAws } from "../test/stand-ins/aws.ts";
import { startS3 } from "../test/stand-ins/s3.ts";
import { file, runIn } from "../test/support/engine.ts";
import { folderWith } from "../test/support/run.ts";
import { target, terraform } from "../test/support/samples.ts";
import { stateOfSize } from "./files.ts";
import { cost, LATENCY_MS, measure, ours, ratio, summaryOf } from "./measure.ts";
import { against, row } from "./report.ts";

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

/** Moves `count` root modules, each with a state of its own in one bucket, from one KMS key to another. Gives each shard's run. */
async function rotateRoots(count, shards = 1) {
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
  kms.before = () => sleep(LATENCY_MS);
  const runs = [];
  for (let i = 1; i <= shards; i++) {
    for (const { requests } of [place, kms]) requests.length = 0;
    const result = await measure(ours("rotate", "--json", ...(shards > 1 ? ["--shard", `${i}/${shards}`] : [])), cwd, {
      env,
    });
    const requests = place.requests.length + kms.requests.length;
    runs.push({ ...result, requests, states: summaryOf(result).counts.rekeyed, locks: locks.most });
  }

  kms.before = undefined;
  assert.equal(sum(runs, "states"), count);
  await withKeyAlone("new", async (engine, root) => {
    const { plaintext } = await engine.open(file(place.bucket.current(keyOf(root)).body));
    assert.equal(String(Buffer.from(plaintext.bytes)), stateOf(root));
    assert.equal(place.bucket.current(`${keyOf(root)}.tflock`), undefined);
  });
  await Promise.all([s3.close(), kms.close()]);
  return runs;
}

const sum = (runs, figure) => runs.reduce((total, run) => total + run[figure], 0);
const titleFor = (count) => `rotate ${count} root modules, S3 and KMS at ${LATENCY_MS} ms`;
const described = (run) =>
  `${cost(run)}, ${run.cpu.toFixed(1)} s of CPU; ${(run.requests / run.states).toFixed(1)} requests per state, at most ${run.locks} locks at once`;

export async function roots() {
  const [few] = await rotateRoots(300);
  row(titleFor(300), described(few), against((1000 * few.seconds) / 300 / LATENCY_MS, 1.2, "round trips per state"));
  const [many] = await rotateRoots(3000);
  row(titleFor(3000), described(many), against(many.mib / few.mib, 1.5, "times the memory"));
}

export async function shards() {
  const [whole] = await rotateRoots(10_000);
  row(titleFor(10_000), described(whole), "");
  const runs = await rotateRoots(10_000, 20);
  const largest = runs.toSorted((a, b) => a.states - b.states).at(-1);
  row(
    "the same in 20 shards, one after another",
    `the largest has ${largest.states} states: ${described(largest)}`,
    `together ${ratio(sum(runs, "requests"), whole.requests)} times the requests and ${ratio(sum(runs, "cpu"), whole.cpu)} times the CPU`,
  );
}

/** The default audit of 300 modules with 20 encrypted old versions each, against the same requests and nothing else. */
export async function auditRoots() {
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
  const { counts } = summaryOf(audited);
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
