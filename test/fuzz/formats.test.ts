import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { writeEnvelope } from "../../src/format/envelope.ts";
import { inspect } from "../../src/format/inspect.ts";
import { JsonSyntaxError, scanJson } from "../../src/format/json-scanner.ts";
import { recognise, recogniseInPlace } from "../../src/format/recognise.ts";
import { summariseState } from "../../src/format/state-summary.ts";
import { check } from "../support/fuzz.ts";
import { STATE_SECRET, state } from "../support/samples.ts";
import { damaged, orRefused } from "./damage.ts";

const name = fc.oneof(fc.string({ unit: "grapheme" }), fc.constantFrom("__proto__", "constructor", "toString", "<&>"));
const json = fc
  .tuple(fc.jsonValue({ stringUnit: "binary", maxDepth: 4 }), fc.constantFrom("", " ", "\r\n\t"))
  .map(([value, indent]) => JSON.stringify(value, null, indent));

function attempt(parse, Refusal) {
  try {
    return { value: parse() };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return undefined;
  }
}

test("the JSON scanner accepts what JSON.parse accepts, and finds the same members", (t) =>
  check(
    t,
    5000,
    fc.property(damaged(json), (text) => {
      const members = [];
      const scanned = attempt(() => scanJson(text, (key, value) => members.push([key, value])), JsonSyntaxError);
      const parsed = attempt(() => JSON.parse(text), SyntaxError);
      assert.equal(Boolean(scanned), Boolean(parsed));
      if (typeof parsed?.value !== "object" || parsed.value === null) return;
      const values = members.map(([key, value]) => [key, JSON.parse(value)]);
      const rebuilt = Array.isArray(parsed.value) ? values.map(([, value]) => value) : Object.fromEntries(values);
      assert.deepEqual(rebuilt, parsed.value);
    }),
  ));

const parts = fc.record({
  serial: fc.bigInt(0n, 2n ** 63n - 1n),
  lineage: name.filter(Boolean),
  meta: fc
    .array(
      fc.tuple(
        name,
        fc.oneof(
          fc.uint8Array(),
          json.map((text) => new TextEncoder().encode(text)),
        ),
      ),
    )
    .map((entries) => new Map(entries)),
  ciphertext: fc.uint8Array({ minLength: 1 }),
});
const envelopeOf = ({ meta, ciphertext, ...identity }) => writeEnvelope(identity, meta, ciphertext);
const partsOf = async ({ serial, lineage, meta, ciphertext }) => ({
  serial,
  lineage,
  meta,
  ciphertext: Uint8Array.from(await ciphertext()),
});

test("an envelope reads back as it was written, whatever its names", (t) =>
  check(
    t,
    500,
    fc.asyncProperty(parts, async (written) => {
      const file = envelopeOf(written);
      const inPlace = recogniseInPlace(file.slice(), async () => file.slice());
      for (const envelope of [recognise(file), inPlace, inPlace])
        assert.deepEqual(await partsOf(envelope), { ...written });
      assert.deepEqual(
        inspect(file)
          .keyProviders.map(({ name }) => name)
          .sort(),
        [...written.meta.keys()].sort(),
      );
    }),
  ));

test("a damaged envelope is read or refused", (t) =>
  check(
    t,
    2000,
    fc.property(damaged(parts.map(envelopeOf)), (file) => {
      const found = orRefused(() => inspect(file));
      assert.ok(!found || (found.encrypted && JSON.parse(file)));
    }),
  ));

/** A state in which any part may be of the wrong type. */
const { odd } = fc.letrec((tie) => ({
  odd: fc.oneof(
    { maxDepth: 5 },
    fc.oneof(name, fc.nat(), fc.constantFrom(null, true, "get_attr", "number")),
    fc.array(tie("odd"), { maxLength: 2 }),
    fc.dictionary(
      fc.constantFrom(
        ..."instances index_key sensitive_attributes type value module path resources outputs sensitive __proto__".split(
          " ",
        ),
      ),
      tie("odd"),
      { maxKeys: 4 },
    ),
  ),
}));
const states = fc.oneof(
  damaged(fc.constant(state())),
  fc
    .record({ resources: odd, outputs: odd, modules: odd }, { requiredKeys: [] })
    .map((more) => Buffer.from(JSON.stringify({ ...JSON.parse(state()), ...more }))),
);

test("a damaged state is summarised or refused, and neither shows a value", (t) =>
  check(
    t,
    2000,
    fc.property(states, (file) => {
      const summary = orRefused(() => summariseState(recognise(file).bytes), STATE_SECRET);
      assert.ok(!JSON.stringify(summary?.resources ?? []).includes(STATE_SECRET));
    }),
  ));
