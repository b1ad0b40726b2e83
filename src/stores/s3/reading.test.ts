import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { KEY, keyOf, leastRole } from "../../../test/stand-ins/s3.ts";
import { FOREVER, listed, open, refused, write } from "../../../test/support/s3-place.ts";
import { archiveName } from "../archive.ts";

describe("reading", () => {
  test("a large object, an empty one, and the first bytes of each", async () => {
    const { store, put } = open();
    for (const content of [Buffer.alloc(3 * 2 ** 20, "x"), Buffer.alloc(0)]) {
      put("default", content);
      assert.ok(content.equals(await store.read(KEY, {})));
      assert.ok(content.subarray(0, 4).equals(await store.readHead(KEY, 4, {})));
    }
  });

  test("a large object is asked for once", async () => {
    const { store, put, requests } = open();
    put("default", Buffer.alloc(2 ** 21));
    await store.read(KEY, {});
    assert.equal(requests.length, 1);
  });

  test("a download that is cut is begun again, and one that fails its checksum is refused", async () => {
    const place = open();
    await write(place.store, KEY, "x".repeat(100));
    place.fail("download-cut", 1);
    assert.equal((await place.store.read(KEY, {})).length, 100);
    place.bucket.current(KEY).body.fill("y");
    await refused(place.store.read(KEY, {}), "service", /damaged/);
  });

  test("a missing bucket is never taken for no state", async () => {
    const { store } = open({ bucket: "absent" });
    const { history, orphans } = store;
    const calls = [listed(store), store.readHead(KEY, 1, {}), store.lock(KEY, {}), orphans.holders(KEY, {})];
    calls.push(history.versions(KEY, {}), history.readVersion(KEY, "1", {}), history.deleteVersion(KEY, "1", {}));
    await Promise.all(calls.map((call) => refused(call, "service", /bucket absent does not exist/)));
  });
});

describe("listings and history", () => {
  for (const [prefix, folder] of [
    [undefined, "env:/"],
    ["a/b", "a/b/"],
    ["", ""],
  ]) {
    test(`workspaces under "${folder}", over several pages`, async () => {
      const { store, bucket } = open({ workspace_key_prefix: prefix });
      bucket.pageSize = 2;
      const [dev, gone] = [`${folder}dev/${KEY}`, `${folder}gone/${KEY}`];
      const strangers = [`${dev}.tflock`, `${KEY}.bak`, `${folder}default/${KEY}`, `${folder}x/y/${KEY}`];
      for (const key of [dev, gone, archiveName(dev, "1"), ...strangers]) bucket.put(key, "{}");
      bucket.put(gone, undefined);
      const present = [
        [KEY, "default"],
        [dev, "dev"],
        [archiveName(dev, "1"), "dev"],
      ];
      assert.equal(store.stateOf("dev"), dev);
      assert.deepEqual(await listed(store), present);
      assert.deepEqual(await listed(store, { deleted: true }), [...present, [gone, "gone"]]);
    });
  }

  test("one round lists a bucket's workspaces once for each caller, and the next round lists them again", async () => {
    const { store, beside, bucket, requests } = open();
    const asked = () => requests.filter(({ query }) => query.prefix === "env:/").length;
    for (const key of [keyOf("dev"), "env:/dev/net", "env:/prod/net"]) bucket.put(key, "{}");
    const [net, call] = [beside({ key: "net" }), { round: {} }];
    const names = async (...given) => (await listed(...given)).map(([name]) => name);
    assert.deepEqual(await Promise.all([names(store, call), names(net, call)]), [
      [KEY, keyOf("dev")],
      ["env:/dev/net", "env:/prod/net"],
    ]);
    assert.equal(asked(), 1);
    await listed(beside({ access_key: "OTHER", secret_key: "made-up" }), call);
    assert.equal(asked(), 2);
    assert.deepEqual(await names(beside({ key: "net", workspace_key_prefix: "other" }), call), []);
    bucket.put("env:/test/net", "{}");
    for (const later of [{ round: {} }, {}]) assert.equal((await names(net, later)).at(-1), "env:/test/net");
  });

  test("workspaces that may not be listed are not passed over", async () => {
    const place = open();
    place.fail("denied", FOREVER, /list/);
    await refused(listed(place.store), "service", /s3:ListBucket/, /by its URL/);
  });

  test("a role that may list only the workspaces finds the default one too, and is told what it misses", async () => {
    const { store, bucket, put } = open();
    bucket.allows = leastRole;
    put("dev", "{}");
    const both = [
      [KEY, "default"],
      [keyOf("dev"), "dev"],
    ];
    assert.deepEqual(await listed(store), both);
    assert.match(await write(store), /archive copies of it were left out/);
    assert.doesNotMatch(await write(store, keyOf("dev")), /archive/);
    await refused(listed(store, { deleted: true }), "service", /s3:ListBucket/);
    // A state that is missing cannot be told from one that is forbidden.
    put("default", undefined);
    assert.deepEqual(await listed(store), both);
    await refused(store.read(KEY, {}), "service", /access denied/);
  });

  test("a 200 that is no whole listing is not taken for an empty one", async () => {
    const { store, bucket } = open();
    const begun = "<ListBucketResult><IsTruncated>false</IsTruncated><Contents><Key>a</Key></Contents><Conte";
    for (const body of ["", "<html><body>Sign in</body></html>", begun]) {
      bucket.serve = ({ key }) => (key ? [404, "NoSuchKey"] : [200, Buffer.from(body)]);
      await refused(listed(store), "service", /listing/);
      await refused(store.history.versions(KEY, {}), "service", /listing/);
    }
  });

  test("a key reaches S3, and comes back in a listing, as it is written", async () => {
    const { bucket, byUrl } = open();
    bucket.objects.clear();
    const keys = [" a ", "./a", "007", "a%2F+?#&<é", "a/../b", "a//b", "a\nb"].sort();
    for (const key of keys) bucket.put(key, key);
    const store = byUrl("");
    assert.deepEqual(
      (await listed(store)).map(([name]) => name),
      keys,
    );
    for (const key of keys) assert.equal(String(await store.read(key, {})), key);
  });

  test("a prefix lists neither locks nor folders", async () => {
    const { bucket, byUrl } = open();
    for (const key of ["env:/", "env:/dev/s", "env:/dev/s.tflock"]) bucket.put(key, "");
    assert.deepEqual(await listed(byUrl("")), [
      [KEY, "default"],
      ["env:/dev/s", "dev"],
    ]);
    assert.deepEqual(await listed(byUrl("app/")), [[KEY, "default"]]);
  });

  test("a null version is one like any other, and behind a delete marker none is current", async () => {
    const {
      store: { history },
      bucket,
      put,
    } = open();
    bucket.objects.clear();
    Object.assign(bucket, { versioned: false, pageSize: 1 });
    put("default", "before versioning");
    await refused(history.deleteVersion(KEY, "null", {}), "refused", /current/);
    bucket.versioned = true;
    const [second, marker] = [put("default", "second").id, put("default", undefined).id];
    const shown = async () => (await history.versions(KEY, {})).map(({ id, current }) => [id, current]);
    assert.deepEqual(await shown(), [
      [second, false],
      ["null", false],
    ]);
    assert.equal(String(await history.readVersion(KEY, "null", {})), "before versioning");
    for (const id of [marker, "unknown"]) assert.equal(await history.readVersion(KEY, id, {}), undefined);
    for (const id of ["null", second]) await history.deleteVersion(KEY, id, {});
    assert.deepEqual(await shown(), []);
  });

  test("a listing that leaves out an object's versions is no proof that it has none", async () => {
    const { store, bucket } = open();
    const { serve } = bucket;
    bucket.serve = (asked) => serve(asked.key ? asked : { ...asked, query: { ...asked.query, prefix: "other" } });
    await refused(store.history.versions(KEY, {}), "service", /left its versions out/);
  });

  test("object lock is reported, also to a role that may not see it", async () => {
    const retained = {
      "x-amz-object-lock-mode": "COMPLIANCE",
      "x-amz-object-lock-retain-until-date": "2999-01-01T00:00:00Z",
    };
    const { store, bucket, put } = open();
    const ids = [retained, { "x-amz-object-lock-legal-hold": "ON" }, {}].map((lock) => put("default", "x", lock).id);
    assert.match(await store.history.deleteVersion(KEY, ids[0], {}), /compliance mode, until 2999/);
    assert.match(await store.history.deleteVersion(KEY, ids[1], {}), /legal hold/);
    bucket.hidesRetention = true;
    assert.equal(await store.history.deleteVersion(KEY, ids[0], {}), "object lock");
  });
});
