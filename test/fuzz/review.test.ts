import assert from "node:assert/strict";
import { test } from "node:test";
import { encode } from "@msgpack/msgpack";
import fc from "fast-check";
import { unzipSync, zipSync } from "fflate";
import { recognise } from "../../src/format/recognise.ts";
import { keySuffix, parseAddress } from "../../src/review/address.ts";
import { align } from "../../src/review/align.ts";
import { Budget } from "../../src/review/data.ts";
import { parseData, writeJson } from "../../src/review/json.ts";
import { maskedPlan, maskStates } from "../../src/review/masking/masking.ts";
import { Secrets } from "../../src/review/masking/secrets.ts";
import { stateJsonOf } from "../../src/review/plan-json.ts";
import { summarisePlan } from "../../src/review/plan-summary.ts";
import { readPlan } from "../../src/review/read-plan.ts";
import { readState } from "../../src/review/read-state.ts";
import { loadSchemas } from "../../src/review/schemas/schemas.ts";
import { listValues } from "../../src/review/state-diff.ts";
import { planDocument } from "../../src/review/tofu-json.ts";
import { check } from "../support/fuzz.ts";
import { change, plan, stateWith, typed, UNKNOWN } from "../support/plans.ts";
import { openVector } from "../support/vectors.ts";
import { damaged, orRefused } from "./damage.ts";

const MASKING = { showSensitive: false, passphrases: [] };
const schemas = await loadSchemas();
function review(archive, masking = MASKING) {
  const { plan: masked } = maskedPlan({ plan: readPlan(archive, schemas), declarations: new Map() }, masking);
  return { ...summarisePlan(masked, true), json: JSON.parse(writeJson(planDocument(masked, undefined, false))) };
}
const real = (await openVector("plan-basic")).plaintext;
const entries = unzipSync(real);
const value = fc.jsonValue({ stringUnit: "grapheme", maxDepth: 3 });
const normal = (json) => JSON.parse(JSON.stringify(json));

test("a plan with a damaged archive is refused, or has the same changes", (t) => {
  const { changes } = review(real);
  assert.ok(changes.length > 0);
  const property = fc.property(damaged(fc.constant(real), { inPlace: true }), (file) => {
    assert.deepEqual(orRefused(() => review(recognise(file).bytes))?.changes ?? changes, changes);
  });
  return check(t, 2000, property);
});

test("a plan with damaged protobuf is reviewed or refused", (t) => {
  const property = fc.property(damaged(fc.constant(entries.tfplan), { inPlace: true }), (tfplan) => {
    const summary = orRefused(() => review(zipSync({ tfplan }, { level: 0 })));
    assert.ok(!summary || summary.changes.every(({ address, actions }) => address && actions.length > 0));
  });
  return check(t, 2000, property);
});

test("a plan with two tfplan entries is refused", () => {
  const twice = Buffer.from(zipSync({ tfplan: entries.tfplan, tfplaN: entries.tfplan })).toString("latin1");
  assert.throws(() => readPlan(Buffer.from(twice.replaceAll("tfplaN", "tfplan"), "latin1"), schemas), /damaged plan/);
});

test("a damaged value is refused or still a change, and is never quoted", (t) => {
  const sample = {
    id: UNKNOWN,
    list: [1, 0.5, "0.1", null],
    own: typed(["map", "number"], { a: "0.1" }),
    text: "canary",
  };
  const property = fc.property(damaged(fc.constant(encode(sample))), (bytes) => {
    const summary = orRefused(() => review(plan({ changes: [change("a.b", "update", [sample, bytes])] })), "canary");
    assert.ok(!summary || (summary.hasChanges && summary.json.resource_changes.length === 1));
  });
  return check(t, 2000, property);
});

test("any two values come back as they were, and differ in some path if they differ", (t) => {
  const property = fc.property(value.map(normal), value.map(normal), (a, b) => {
    const { changes, json } = review(plan({ changes: [change("a.b", "update", [{ v: [a] }, { v: [b] }])] }), {
      ...MASKING,
      showSensitive: true,
    });
    const { before, after } = json.resource_changes[0].change;
    assert.deepEqual([before.v, after.v], [[a], [b]]);
    if (typeof a !== "object" && a !== b) assert.ok(changes[0].attributes.length > 0 && changes[0].values.length > 0);
  });
  return check(t, 500, property);
});

test("a damaged state's values are read or refused", (t) => {
  const outputs = { o: { value: [1.5], type: ["list", "number"], sensitive: false } };
  const sample = stateWith(
    { "a.b": [{ x: { value: "canary", type: "string" }, y: [{ z: 1 }] }, ["y.0.z"], { index_key: "k" }] },
    { outputs },
  );
  const property = fc.property(damaged(fc.constant(sample)), (bytes) => {
    orRefused(() => {
      const bare = readState(recognise(bytes).bytes, schemas.forState);
      const [state] = maskStates([bare], MASKING);
      assert.ok(JSON.parse(stateJsonOf(bare, state).result.json).format_version);
      assert.ok(listValues(state).changes.length <= state.objects.length);
    }, "canary");
  });
  return check(t, 2000, property);
});

test("our JSON reader and writer agree with JSON.parse", (t) => {
  const property = fc.property(value, fc.constantFrom("", "\t"), (json, indent) => {
    const text = JSON.stringify(json, null, indent);
    assert.equal(writeJson(parseData(Buffer.from(text), new Budget()), indent), text);
  });
  return check(t, 1000, property);
});

test("a secret is found exactly where a plain search finds it", (t) => {
  const text = (minLength, maxLength) => fc.string({ unit: fc.constantFrom("a", "a", "a", "b"), minLength, maxLength });
  const property = fc.property(fc.array(text(6, 11)), text(0, 40), (secrets, copy) => {
    assert.equal(
      new Secrets(
        secrets.map((secret) => ({ value: secret, short: "none" })),
        [],
      ).areIn(copy),
      secrets.some((secret) => secret.length >= 8 && copy.includes(secret)),
    );
  });
  return check(t, 300, property);
});

test("a secret is found in any text that is then encoded", (t) => {
  const text = (minLength) => fc.string({ unit: "grapheme", minLength, maxLength: 20 });
  const encodings = [
    (plain) => Buffer.from(plain).toString("base64"),
    (plain) => Buffer.from(plain).toString("base64url"),
    encodeURIComponent,
    (plain) => new URLSearchParams({ plain }).toString(),
    JSON.stringify,
  ];
  const property = fc.property(
    text(0),
    text(8),
    text(0),
    fc.constantFrom(...encodings),
    (before, secret, after, encoded) => {
      assert.ok(new Secrets([{ value: secret, short: "none" }], []).areIn(`see ${encoded(before + secret + after)}`));
    },
  );
  return check(t, 500, property);
});

test("with no schema, a value is shown only where the plan has planned that attribute without a mark", (t) => {
  const names = fc.uniqueArray(fc.constantFrom("a", "b", "c", "d"));
  const property = fc.property(
    names,
    names,
    fc.constantFrom("delete", "replace", "update"),
    (marked, unknown, action) => {
      const object = (of) => Object.fromEntries([..."abcd"].map((name) => [name, of(name)]));
      const isSecret = (name) => marked.includes(name) || unknown.includes(name);
      const old = object((name) => (isSecret(name) ? `canary-${name}` : `plain-${name}`));
      const planned = object((name) => (unknown.includes(name) ? UNKNOWN : null));
      const after = marked.filter((name) => !unknown.includes(name));
      const changes = [
        change("t.old", action, action === "delete" ? [old] : [old, planned], action === "update" ? { after } : {}),
        change("t.new", "create", [planned], { after }),
      ];
      const printed = JSON.stringify(review(plan({ changes })));
      assert.doesNotMatch(printed, /canary/);
      for (const name of "abcd") assert.equal(printed.includes(`plain-${name}`), !isSecret(name));
    },
  );
  return check(t, 200, property);
});

test("any key survives its address", (t) => {
  const key = fc.oneof(fc.nat(), fc.string({ unit: "binary" }), fc.string({ unit: fc.constantFrom(...'$%{"\\].n') }));
  const property = fc.property(key, (given) => {
    const { modules, key: own } = parseAddress(`module.m${keySuffix(given)}.a.b${keySuffix(given)}`);
    assert.deepEqual([modules[0].key, own], [given, given]);
  });
  return check(t, 1000, property);
});

test("aligning two lists keeps every item of each, in order", (t) => {
  const list = fc.array(fc.constantFrom(..."abc"));
  const property = fc.property(list, list, (a, b) => {
    const pairs = align(a, b);
    assert.deepEqual(
      [pairs.flatMap(([i]) => i ?? []), pairs.flatMap(([, j]) => j ?? [])],
      [[...a.keys()], [...b.keys()]],
    );
  });
  return check(t, 1000, property);
});
