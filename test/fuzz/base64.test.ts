import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { decodeBase64, decodeBase64InPieces, encodeBase64 } from "../../src/core/base64.ts";
import { check } from "../support/fuzz.ts";
import { damaged } from "./damage.ts";

/** Lengths around the blocks that go to Node's own coder, as well as short ones. */
const bytes = fc.oneof(
  { weight: 9, arbitrary: fc.uint8Array().map((short) => Buffer.from(short)) },
  fc
    .tuple(fc.uint8Array({ minLength: 1 }), fc.integer({ min: 1, max: 2 }), fc.integer({ min: -4, max: 4 }))
    .map(([pattern, blocks, more]) => Buffer.alloc(blocks * 3 * 2 ** 14 + more, pattern)),
);

/** Go's rule, stated as a pattern. */
function expected(text) {
  const unbroken = text.toString("latin1").replace(/[\r\n]/g, "");
  const valid = unbroken.length % 4 === 0 && /^[A-Za-z0-9+/]*={0,2}$/.test(unbroken);
  return valid ? Buffer.from(unbroken, "base64").toString("hex") : undefined;
}
const hex = (decoded) => decoded && Buffer.from(decoded).toString("hex");

test("base64 is encoded as Node encodes it", (t) =>
  check(
    t,
    300,
    fc.property(bytes, (input) => encodeBase64(input) === input.toString("base64")),
  ));

test("damaged base64 is decoded or refused by Go's rule, also over itself", (t) => {
  const texts = bytes.map((input) => input.toString("base64"));
  return check(
    t,
    2000,
    fc.property(fc.oneof(damaged(texts), damaged(texts, { inPlace: true })), (text) => {
      const wanted = expected(text);
      return hex(decodeBase64(text)) === wanted && hex(decodeBase64(text, text)) === wanted;
    }),
  );
});

test("in pieces, any range is decoded or refused by the same rule, but line breaks are refused", (t) => {
  const texts = bytes.map((input) => input.toString("base64"));
  const invalid = new Error("invalid");
  function inPieces(text, cut) {
    try {
      const { length, slice, range } = decodeBase64InPieces(text, () => invalid);
      return hex(slice(0, Math.min(cut, length))) + Array.from(range(Math.min(cut, length), length), hex).join("");
    } catch (error) {
      if (error !== invalid) throw error;
    }
  }
  const cases = fc.oneof(texts.map(Buffer.from), damaged(texts), damaged(texts, { inPlace: true }));
  return check(
    t,
    1000,
    fc.property(cases, fc.nat(20), (text, cut) => {
      return inPieces(text, cut) === (/[\r\n]/.test(text.toString("latin1")) ? undefined : expected(text));
    }),
  );
});

test("skips line breaks and refuses what Go refuses, in short texts and in long ones", () => {
  assert.deepEqual(decodeBase64("Q\r\nQ=\n="), Uint8Array.of(65));
  for (const text of ["QQ", "QQ=", "Q===", "====", "QQ==QQ==", "QQ =", "Q-_Q", "QQé", "=QQQ"]) {
    assert.equal(decodeBase64(text), undefined, text);
    assert.equal(decodeBase64(text + "A".repeat(2 ** 17)), undefined, text);
  }
});
