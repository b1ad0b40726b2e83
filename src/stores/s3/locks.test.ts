import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { KEY, leastRole } from "../../../test/stand-ins/s3.ts";
import { assertHas, FOREVER, md5, open, refused, write } from "../../../test/support/s3-place.ts";

describe("locks and the digest", () => {
  test("the order is OpenTofu's, and there is no digest while the state is written", async () => {
    const place = open();
    assert.equal(await write(place.store), "");
    place.requests.length = 0;
    assert.equal(await write(place.store, KEY, "newer"), "");
    assert.deepEqual(
      place.requests.map(({ step }) => step).filter((step) => /^(put|delete)/i.test(step)),
      [
        "PUT lock",
        "PutItem lock",
        "DeleteItem digest",
        "PUT state",
        "PutItem digest",
        "DELETE lock",
        "DeleteItem lock",
      ],
    );
    assert.equal(place.digest(), md5("newer"));
  });

  test("a write that loses the race at the last moment leaves no digest", async () => {
    const place = open();
    place.at("PUT state", () => place.put("default", "theirs"));
    await refused(write(place.store), "conflict");
    assert.deepEqual([place.text(), place.digest(), place.isUnlocked()], ["theirs", undefined, true]);
  });

  test("so does one that creates the state", async () => {
    const place = open();
    place.bucket.objects.clear();
    place.at("PUT state", () => place.put("default", "theirs"));
    await refused(write(place.store), "conflict");
    assert.equal(place.text(), "theirs");
  });

  test("ours does not replace the digest of a later write", async () => {
    const place = open();
    place.at("PutItem digest", () => place.put("default", "theirs") && place.setDigest("theirs"));
    await write(place.store);
    assert.equal(place.digest(), undefined);
  });

  test("a digest that cannot be removed stops the write, and one that cannot be set is noted", async () => {
    const place = open();
    place.fail("denied", FOREVER, /DeleteItem digest/);
    await refused(write(place.store), "service", /dynamodb:DeleteItem/);
    assert.deepEqual([place.text(), place.digest()], ["old", md5("old")]);
    place.fail("denied", FOREVER, /PutItem digest/);
    assert.match(await write(place.store), /digest could not be put/);
    assert.deepEqual([place.text(), place.digest()], ["new", undefined]);
  });

  test("a digest that was stale already is noted and put right", async () => {
    const place = open();
    place.setDigest("older");
    assert.match(await write(place.store), /did not match/);
    assert.equal(place.digest(), md5("new"));
  });

  test("the first lock is given back when the second is held, or its table is missing", async () => {
    const place = open();
    place.table.set(`${place.name}/${KEY}`, { LockID: { S: "-" }, Info: { S: '{"ID":"theirs","Who":"ann@ci"}' } });
    await refused(place.store.lock(KEY, {}), "locked", /ann@ci/, /unlock theirs/);
    assert.equal(place.bucket.current(`${KEY}.tflock`), undefined);
    place.table = undefined;
    await refused(place.store.lock(KEY, {}), "service", /table \S+ does not exist/);
    assert.equal(place.bucket.current(`${KEY}.tflock`), undefined);
  });

  for (const step of ["PUT lock", "PutItem lock"]) {
    test(`an abort during ${step} leaves no lock`, async () => {
      const [place, controller] = [open(), new AbortController()];
      place.at(step, () => controller.abort());
      await assert.rejects(place.store.lock(KEY, controller), { name: "AbortError" });
      assert.ok(place.isUnlocked());
    });

    test(`when every reply to ${step} is lost, the lock is known for ours`, async () => {
      const place = open();
      place.fail("lock-reply-lost", FOREVER, new RegExp(step));
      await write(place.store);
      assert.deepEqual([place.text(), place.isUnlocked()], ["new", true]);
    });
  }

  test("a release leaves the lock of whoever came next", async () => {
    const place = open();
    const locked = await place.store.lock(KEY, {});
    place.at("DELETE lock", () => place.bucket.put(`${KEY}.tflock`, '{"ID":"next"}'));
    await locked.release();
    assert.deepEqual(await place.store.orphans.holders(KEY, {}), [{ id: "next" }]);
  });

  test("a backend without a lock says so, and never calls DynamoDB", async () => {
    const place = open({ use_lockfile: undefined, dynamodb_table: undefined });
    assert.equal(place.store.lacksLock, true);
    await write(place.store);
    assert.ok(!place.requests.some(({ step }) => /lock|digest/.test(step)));
  });

  test("where If-Match must be unquoted, every write and delete still has a condition", async () => {
    const place = open({ dynamodb_table: undefined });
    place.bucket.conditions = "unquoted";
    assert.equal(await write(place.store), "");
    assert.deepEqual([place.text(), place.isUnlocked()], ["new", true]);
    assertHas(place.sent("PUT state"), { "if-match": md5("old") });
    assert.match(place.sent("DELETE lock")["if-match"], /^\w+$/);
    place.onRequest(({ headers }) => headers["if-match"] === md5("new") && place.put("default", "theirs"));
    await refused(write(place.store, KEY, "newer"), "conflict");
    assert.equal(place.text(), "theirs");
  });

  test("a role that cannot list does not take a lock that is gone for one that is stuck", async () => {
    const place = open();
    place.bucket.allows = leastRole;
    const locked = await place.store.lock(KEY, {});
    place.at("DELETE lock", () => place.bucket.put(`${KEY}.tflock`, undefined));
    await locked.release();
    assert.ok(place.isUnlocked());
  });

  test("a bucket is asked once whether it heeds conditions, and another bucket is asked again", async () => {
    const [place, weak] = [open({ dynamodb_table: undefined }), open()];
    await write(place.store);
    place.requests.length = 0;
    assert.equal(await write(place.beside({ key: "net" }), "net"), "");
    assert.deepEqual(
      place.requests.map(({ step }) => step).filter((step) => step.endsWith("lock")),
      ["PUT lock", "GET lock", "DELETE lock"],
    );
    weak.bucket.conditions = "ignored";
    assert.match(await write(place.beside({ bucket: weak.name })), /no conditional writes/);
    assert.match(await write(place.beside({ bucket: weak.name, key: "net" }), "net"), /no conditional writes/);
  });

  test("a held lock is not overwritten when a bucket that heeded a condition refuses the next", async () => {
    const place = open({ dynamodb_table: undefined });
    await write(place.store);
    place.bucket.put("net.tflock", '{"ID":"theirs"}');
    place.bucket.conditions = "refused";
    await refused(place.beside({ key: "net" }).lock("net", {}), "locked", /theirs/);
    assert.equal(String(place.bucket.current("net.tflock").body), '{"ID":"theirs"}');
  });

  for (const [conditions, note] of [
    ["ignored", /no conditional writes/],
    ["refused", /no conditional writes.*\n.*compared just before/],
    ["broken", /compared just before/],
  ]) {
    test(`where conditions are ${conditions}, locks and races are still seen, with a note`, async () => {
      const place = open({ dynamodb_table: undefined });
      place.bucket.conditions = conditions;
      assert.match(await write(place.store), note);
      const locked = await place.store.lock(KEY, {});
      await refused(place.store.lock(KEY, {}), "locked");
      assert.equal(String(await locked.read()), "new");
      place.put("default", "theirs");
      await refused(locked.replace(Buffer.from("newer")), "conflict");
      await locked.release();
      assert.deepEqual([place.text(), place.isUnlocked()], ["theirs", true]);
    });
  }
});
