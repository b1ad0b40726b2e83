import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { after } from "node:test";
import { s3 } from "../../src/stores/s3/backend.ts";
import { SECRET } from "../stand-ins/aws.ts";
import { KEY, startS3 } from "../stand-ins/s3.ts";
import { runtimeWith } from "./engine.ts";
import { assertFails, folderWith } from "./run.ts";

// What the tests of the s3 store share. Importing it starts the stand-in.

export const service = await startS3();
const runtimes = [];
after(() => Promise.all([service, ...runtimes].map((open) => open.close())));

export const CUSTOMER_KEY = Buffer.alloc(32, 7).toString("base64");
export const FOREVER = Number.POSITIVE_INFINITY;
export const md5 = (text) => createHash("md5").update(text).digest("hex");
export const refused = (running, code, ...patterns) => assertFails(running, code, patterns, [SECRET, CUSTOMER_KEY]);

/** A state that holds "old", in a backend with both locks. */
export function open(values = {}, { headers, env, files } = {}) {
  const place = service.fresh();
  const folder = folderWith(files);
  const runtime = runtimeWith({ ...place.env, ...env });
  runtimes.push(runtime);
  const context = runtime.context(folder);
  const block = { bucket: place.name, key: KEY, use_lockfile: true, dynamodb_table: place.name, max_retries: 2 };
  const digestId = `${place.name}/${KEY}-md5`;
  const setDigest = (text) => place.table.set(digestId, { LockID: { S: digestId }, Digest: { S: md5(text) } });
  place.put("default", "old", headers);
  setDigest("old");
  return Object.assign(place, {
    store: s3.create({ ...block, ...values }, context),
    /** The store of another root module in the same run and bucket. */
    beside: (more) => s3.create({ ...block, ...values, ...more }, context),
    byUrl: (path, more = {}) => s3.parseUrl(`s3://${place.name}/${path}`).open(more, context),
    setDigest,
    digest: () => place.table.get(digestId)?.Digest.S,
    text: () => String(place.get("default")),
    sent: (step) => place.requests.findLast((request) => request.step === step).headers,
    isUnlocked: () => !place.bucket.current(`${KEY}.tflock`) && !place.table.has(`${place.name}/${KEY}`),
    /** Runs `act` once, just before a request of this step is served. */
    at: (step, act) => place.onRequest((request) => request.step === step && (place.onRequest(() => {}) ?? act())),
  });
}

export async function write(store, name = KEY, content = "new") {
  const locked = await store.lock(name, {});
  try {
    await locked.read();
    await locked.replace(Buffer.from(content));
    return locked.notes.join("\n");
  } finally {
    await locked.release();
  }
}

export async function listed(store, call = {}) {
  const entries = [];
  for await (const { name, workspace } of store.list(call)) entries.push([name, workspace]);
  return entries;
}

export function assertHas(headers, expected) {
  assert.deepEqual(Object.fromEntries(Object.keys(expected).map((name) => [name, headers[name]])), expected);
}
