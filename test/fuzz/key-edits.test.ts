import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import { applyChange, ENCRYPTION, noChange } from "../../src/config/block-change.ts";
import { ringOf } from "../../src/config/key-ring.ts";
import { buildModule } from "../../src/config/module.ts";
import { parseNative } from "../../src/hcl/index.ts";
import { Editor } from "../../src/hcl/syntax/editor.ts";
import { unifiedDiff } from "../../src/operations/keys/diff.ts";
import { check } from "../support/fuzz.ts";
import { ROOT } from "../support/run.ts";

const ringIn = (text) =>
  ringOf(buildModule([{ body: parseNative({ name: "x.tf", text }), override: false }]).encryption);
const blockOf = (text) => new Editor({ name: "x.tf", text }).find(ENCRYPTION);

/** Each file of the conformance vectors whose block the key commands would edit. */
const FILES = readdirSync(join(ROOT, "test-vectors/conformance"), { recursive: true })
  .filter((name) => /\.(tf|tofu)$/.test(name) && !name.includes("override"))
  .flatMap((name) => {
    try {
      const text = readFileSync(join(ROOT, "test-vectors/conformance", name), "utf8");
      const { chains, computed } = ringIn(text);
      return chains.has("state") && !computed && text.length < 20_000 ? [text] : [];
    } catch {
      return [];
    }
  });

/** The ways in which people save one file. Heredocs and strings may change, since no key is made here. */
const MANNERS = [
  (text) => text.replace(/\r?\n/g, "\r\n"),
  (text) => text.replace(/^( {2})+/gm, (blanks) => "\t".repeat(blanks.length / 2)),
  (text) => text.replace(/\}\s*$/, "}"),
  (text) => (text.startsWith("\ufeff") ? text : `\ufeff${text}`),
  (text) => text.replace(/^(\s*(?:state|plan|encryption) \{)(?=\r?\n)/gm, "$1 # } a comment {"),
  (text) => text.replace(/^(\s*method +=[ \w.]+)(?=\r?\n)/gm, "$1 /* one\n two */ // three"),
  (text) => text.replace(/\b(state|plan|fallback) \{\s*(method +=[ \w.]+?)\s*\}/g, "$1 { $2 }"),
];
const file = fc
  .tuple(fc.constantFrom(...FILES), fc.subarray(MANNERS))
  .map(([text, manners]) => manners.reduce((saved, manner) => manner(saved), text));

const NEW = "method.aes_gcm.fuzzed";
function adding() {
  const change = noChange();
  change.added
    .set("key_provider.pbkdf2.fuzzed", { passphrase: "var.fuzzed" })
    .set(NEW, { keys: "key_provider.pbkdf2.fuzzed" });
  return change;
}

test("an edit gives the chains that were asked for, and changes no byte outside the block", (t) => {
  assert.ok(FILES.length >= 40, `${FILES.length} files`);
  const targets = fc.subarray(["state", "plan", "remote:", 'remote:a["${b}"]'], { minLength: 1 });
  const property = fc.property(
    file,
    targets,
    fc.infiniteStream(fc.nat()),
    fc.option(fc.boolean()),
    (text, names, picks, enforced) => {
      const before = ringIn(text);
      const change = { ...adding(), ...(enforced !== null && { enforced }) };
      for (const name of names) {
        const shuffled = [...before.keys.keys(), NEW]
          .map((method) => [picks.next().value, method])
          .sort(([a], [b]) => a - b);
        change.chains.set(
          name,
          shuffled.slice(0, 1 + (picks.next().value % 4)).map(([, method]) => method),
        );
      }
      const edited = applyChange({ name: "x.tf", text }, change);
      const after = ringIn(edited);
      assert.deepEqual(after.chains, new Map([...before.chains, ...change.chains]));
      if (enforced !== null) assert.equal(after.enforced.includes("state"), enforced);
      const [old, now] = [blockOf(text).span, blockOf(edited).span];
      assert.equal(edited.slice(0, now.start), text.slice(0, old.start));
      assert.equal(edited.slice(now.end), text.slice(old.end));
      for (const [address, { bodies }] of before.plugins) {
        const values = (body) =>
          body.everyAttribute().map(({ at, span }) => at.source.text.slice(span.start, span.end));
        assert.deepEqual(values(after.plugins.get(address).bodies[0]), values(bodies[0]));
      }
      if (!/(^|[^\r])\n/.test(text)) assert.doesNotMatch(edited, /[^\r]\n/);
    },
  );
  return check(t, 400, property);
});

test("adding a key and removing it gives the file back, byte for byte", (t) => {
  const property = fc.property(file, (given) => {
    // A block on one line is spread over lines, and comments may be put in a column, once.
    const roundTrip = (text) => {
      const own = [...ringIn(text).chains];
      const add = { ...adding(), chains: new Map(own.map(([name, chain]) => [name, [...chain, NEW]])) };
      add.variables.set("fuzzed", { name: "fuzzed", description: "", type: "string" });
      const remove = { ...noChange(), chains: new Map(own), removed: new Set([...add.added.keys(), "var.fuzzed"]) };
      return applyChange({ name: "x.tf", text: applyChange({ name: "x.tf", text }, add) }, remove);
    };
    const once = roundTrip(given);
    assert.equal(once.replace(/\s/g, ""), given.replace(/\s/g, ""));
    assert.equal(roundTrip(once), once);
    if (!/\b(state|plan|fallback|default|" *) *\{.*method +=.*\}/.test(given) && given.endsWith("\n"))
      assert.equal(once.replace(/ +#/g, " #"), given.replace(/ +#/g, " #"));
  });
  return check(t, 300, property);
});

test("a diff turns the old text into the new one", (t) => {
  const text = fc
    .array(fc.constantFrom("a\n", "b\n", "c\n", "\n"), { maxLength: 30, size: "max" })
    .map((lines) => lines.join(""));
  const property = fc.property(text, text, (before, after) => {
    const lines = before.match(/.*\n/g) ?? [];
    const hunks = unifiedDiff({ label: "x", before, after }).split(/^@@ /m).slice(1);
    for (const hunk of hunks.reverse()) {
      const [head, ...rows] = hunk.match(/.*\n/g);
      const [start, count] = head.match(/\d+/g).map(Number);
      const side = (other) => rows.filter((row) => row[0] !== other).map((row) => row.slice(1));
      assert.deepEqual(lines.splice(count ? start - 1 : start, count, ...side("-")), side("+"));
    }
    assert.equal(lines.join(""), after);
  });
  return check(t, 500, property);
});
