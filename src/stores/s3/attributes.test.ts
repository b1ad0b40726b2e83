import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { KEY } from "../../../test/stand-ins/s3.ts";
import { assertHas, CUSTOMER_KEY, FOREVER, open, refused, write } from "../../../test/support/s3-place.ts";
import { archiveName } from "../archive.ts";

const SSE = "x-amz-server-side-encryption";
const KMS = { [SSE]: "aws:kms", [`${SSE}-aws-kms-key-id`]: "arn:key", [`${SSE}-bucket-key-enabled`]: "true" };
const SSE_C = { [`${SSE}-customer-algorithm`]: "AES256", [`${SSE}-customer-key`]: CUSTOMER_KEY };

describe("what is attached to a state", () => {
  const ATTACHED = {
    "content-type": "text/plain",
    "cache-control": "no-store",
    "x-amz-meta-team": "data",
    "x-amz-storage-class": "STANDARD_IA",
    "x-amz-tagging": "cost%20centre=a%2Bb&tier=1",
    "x-amz-grant-full-control": 'id="owner", id="auditor"',
    "x-amz-grant-read": 'uri="http://acs.amazonaws.com/groups/s3/LogDelivery"',
  };

  for (const [name, encryption, values] of [
    ["SSE", { [SSE]: "AES256" }],
    ["SSE-KMS", KMS],
    ["SSE-C", SSE_C, { sse_customer_key: CUSTOMER_KEY }],
  ]) {
    test(`survives a rewrite by URL, and its lock and archive copies get its ${name}`, async () => {
      const place = open({}, { headers: { ...ATTACHED, ...encryption } });
      const store = place.byUrl(KEY, values);
      assert.equal(await write(store), "");
      assertHas(place.sent("PUT state"), { ...ATTACHED, ...encryption });
      assertHas(place.sent("PUT lock"), encryption);
      place.put("default", undefined);
      await write(store, archiveName(KEY, "v1"));
      assertHas(place.bucket.current(archiveName(KEY, "v1")).headers, encryption);
    });
  }

  test("a state that was brought back from an archival class does not return to it", async () => {
    for (const storageClass of ["GLACIER", "DEEP_ARCHIVE"]) {
      const place = open({}, { headers: { "x-amz-storage-class": storageClass } });
      assert.match(await write(place.store), new RegExp(storageClass));
      assertHas(place.sent("PUT state"), { "x-amz-storage-class": undefined });
    }
  });

  test("what the block names comes first", async () => {
    const tags = { state_tags: { tier: "2" }, lock_tags: { kind: "lock" } };
    const place = open(
      { encrypt: true, kms_key_id: "new", acl: "private", ...tags },
      { headers: { ...ATTACHED, ...KMS } },
    );
    await write(place.store);
    const both = { [`${SSE}-aws-kms-key-id`]: "new", "x-amz-acl": "private", "x-amz-grant-read": undefined };
    assertHas(place.sent("PUT state"), { ...KMS, ...both, "x-amz-tagging": "cost%20centre=a%2Bb&tier=2" });
    assertHas(place.sent("PUT lock"), { ...both, "x-amz-tagging": "kind=lock" });
  });

  test("nothing is added to a bare object, and a bare `encrypt` keeps a KMS key", async () => {
    const bare = open({ kms_key_id: "unused without encrypt", skip_s3_checksum: true });
    await write(bare.store);
    const names = Object.keys(bare.sent("PUT state"));
    assert.deepEqual(
      names.filter((name) => /grant|acl|tagging|encryption|checksum|md5/.test(name)),
      ["content-md5"],
    );
    const kms = open({ encrypt: true }, { headers: KMS });
    await write(kms.store);
    assertHas(kms.sent("PUT state"), KMS);
  });

  test("AES256 is repeated only by URL, and there only if the bucket allows it", async () => {
    const place = open({}, { headers: { [SSE]: "AES256" } });
    place.bucket.allows = ({ headers }) => headers[SSE] !== "AES256";
    assert.equal(await write(place.store), "");
    assert.ok(place.requests.every(({ headers }) => !headers[SSE]));
    place.put("default", "old", { [SSE]: "AES256" });
    assert.match(await write(place.byUrl(KEY)), /default encryption applies/);
    assert.deepEqual([place.text(), place.isUnlocked()], ["new", true]);
  });

  test("what the block or a KMS key asks for is not given up when S3 refuses it", async () => {
    for (const place of [open({ encrypt: true }), open({ state_tags: { a: "b" } }), open({}, { headers: KMS })]) {
      place.bucket.allows = ({ step, headers }) => step !== "PUT state" || !(headers[SSE] || headers["x-amz-tagging"]);
      await refused(write(place.store), "service", /s3:PutObject/);
      assert.equal(place.text(), "old");
    }
  });

  test("a role that can read tags and ACLs but not set them writes all the same, with a note", async () => {
    const place = open({}, { headers: ATTACHED });
    place.bucket.allows = ({ headers }) => !headers["x-amz-tagging"] && !headers["x-amz-grant-read"];
    assert.match(await write(place.store), /tags and ACL were not carried over/);
    assertHas(place.bucket.current(KEY).headers, { "x-amz-tagging": undefined, "x-amz-meta-team": "data" });
  });

  test("a service that has no tags, ACLs or versions is written to without a note", async () => {
    const { bucket, store, put } = open();
    const { serve } = bucket;
    bucket.serve = (asked) => (/tagging|acl|versions/.test(asked.step) ? [501, "NotImplemented"] : serve(asked));
    bucket.versioned = false;
    put("default", "old");
    assert.equal(await write(store), "");
    const versions = await store.history.versions(KEY, {});
    assert.deepEqual(
      versions.map(({ id, current }) => [id, current]),
      [["null", true]],
    );
  });

  test("a role that cannot read tags or ACLs writes all the same, with a note", async () => {
    const place = open({ state_tags: { tier: "2" } }, { headers: ATTACHED });
    place.fail("denied", FOREVER, /tagging|acl|versions/);
    const notes = await write(place.store);
    for (const permission of [/s3:GetObjectTagging/, /s3:GetObjectAcl/]) assert.match(notes, permission);
    assertHas(place.sent("PUT state"), { "x-amz-tagging": "tier=2", "x-amz-meta-team": "data" });
  });

  test("versions from before a customer key are read, and a missing key is named", async () => {
    const place = open({ encrypt: true }, { env: { AWS_SSE_CUSTOMER_KEY: CUSTOMER_KEY } });
    await write(place.store);
    assertHas(place.sent("PUT state"), SSE_C);
    const [, { id }] = await place.store.history.versions(KEY, {});
    assert.equal(String(await place.store.history.readVersion(KEY, id, {})), "old");
    await refused(open({}, { headers: SSE_C }).store.read(KEY, {}), "service", /sse_customer_key/);
  });
});
