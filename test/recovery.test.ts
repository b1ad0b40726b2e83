import assert from "node:assert/strict";
import { existsSync, readFileSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { LocalStore } from "../src/stores/local/store.ts";
import { startS3 } from "./stand-ins/s3.ts";
import { auditIn, rotateIn, sealWith } from "./support/engine.ts";
import { pathWith, scriptOf } from "./support/guide.ts";
import { needs } from "./support/platform.mjs";
import { assertRefused, folderWith, jsonLines, ok, ROOT, run, snapshot, tofucrypt, writeFiles } from "./support/run.ts";
import { bothTargets, keyed, literalMethod, planArchive, STATE_SECRET, state, terraform } from "./support/samples.ts";

const NAME = "terraform.tfstate";
const under = (byte, content) => sealWith({ "main.tf": keyed(byte) }, content);
const CURRENT = state({ serial: 9 });
const project = async (files) =>
  folderWith({ "main.tf": keyed(1, "enforced = true"), [NAME]: await under(1, CURRENT), ...files });
const stored = async (cwd, name = NAME) => (await ok(tofucrypt(["decrypt", name], { cwd }))).out;
const pushing = (cwd, input, ...flags) => tofucrypt(["push", "-", "--json", ...flags], { cwd, input });

describe("push", { concurrency: 2 }, () => {
  test("stores a newer state, plain or encrypted, and keeps the replaced one", async () => {
    const cwd = await project({ "errored.tfstate": await under(1, state({ serial: 11 })) });
    const { replacedCopy } = JSON.parse((await ok(pushing(cwd, state({ serial: 10 })))).out);
    await ok(tofucrypt(["push", "errored.tfstate"], { cwd }));
    assert.deepEqual([await stored(cwd), await stored(cwd, replacedCopy)], [state({ serial: 11 }), CURRENT]);
    assert.deepEqual((await auditIn(cwd)).summary.counts.current, 4);
  });

  function assertStopped(result, cause) {
    assertRefused({ ...result, out: "" }, 1, cause);
    const { location, outcome, error, stops, findings } = JSON.parse(result.out);
    assert.deepEqual([location, outcome, stops], [NAME, "failed", findings.map(({ code }) => code)]);
    assert.match(error.message, cause);
  }

  const guards = [
    ["an older serial", { serial: 2 }, /older/, "--allow-older", "--allow-other-lineage", 10],
    [
      "the same serial with other content",
      { serial: 9, secret: "x" },
      /same serial/,
      "--allow-older",
      "--allow-other-lineage",
      10,
    ],
    [
      "another lineage",
      { serial: 1, lineage: "other" },
      /another lineage/,
      "--allow-other-lineage",
      "--allow-older",
      10,
    ],
    [
      "another lineage that is ahead",
      { serial: 50, lineage: "other" },
      /another lineage/,
      "--allow-other-lineage",
      "--allow-older",
      50,
    ],
  ];
  for (const [what, fields, cause, flag, otherFlag, serial] of guards) {
    test(`${what} needs ${flag}, and only the serial's digits change`, async () => {
      const cwd = await project();
      const before = snapshot(cwd);
      assertStopped(await pushing(cwd, state(fields), otherFlag), cause);
      assert.equal((await pushing(cwd, state(fields), flag, "--dry-run")).status, 2);
      assert.deepEqual(snapshot(cwd), before);
      await ok(pushing(cwd, state(fields), flag));
      assert.equal(await stored(cwd), state({ ...fields, serial }));
    });
  }

  test("identical content does nothing, and a plan or an empty input is refused", async () => {
    const cwd = await project();
    const before = snapshot(cwd);
    assert.equal(JSON.parse((await ok(pushing(cwd, CURRENT))).out).outcome, "identical");
    assertRefused(await pushing(cwd, planArchive()), 1, /not a state/);
    assertRefused(await pushing(cwd, ""), 1, /empty/);
    assert.deepEqual(snapshot(cwd), before);
  });

  test("creates a workspace's state; a damaged one is replaced only on request, and kept encrypted", async () => {
    const cwd = await project({ [NAME]: CURRENT.slice(0, -9) });
    assert.match((await ok(pushing(cwd, CURRENT, "--workspace", "new"))).err, /no state here before/);
    assert.equal(await stored(cwd, `terraform.tfstate.d/new/${NAME}`), CURRENT);
    assertStopped(await pushing(cwd, CURRENT), /damaged or under another key/);
    const { replacedCopy } = JSON.parse((await ok(pushing(cwd, CURRENT, "--allow-other-lineage"))).out);
    assert.equal((await ok(tofucrypt(["decrypt", "--raw", replacedCopy], { cwd }))).out, CURRENT.slice(0, -9));
    assert.ok(!Object.values(snapshot(cwd)).some((bytes) => bytes.includes(STATE_SECRET)));
  });
});

test("history, scrub and restore on local backups", async () => {
  const unreadable = await under(3, state({ serial: 2 }));
  const cwd = await project({
    "main.tf": terraform(
      literalMethod("main", 1) + literalMethod("old", 2) + bothTargets(["main", "old"], "enforced = true"),
    ),
    [`${NAME}.backup`]: await under(1, state({ serial: 8 })),
    [`${NAME}.1700000003.backup`]: await under(2, state({ serial: 7 })),
    [`${NAME}.1700000002.backup`]: state({ serial: 6, lineage: "other" }),
    [`${NAME}.1700000001.backup`]: unreadable,
  });
  const history = async () =>
    jsonLines(await ok(tofucrypt(["history", "--json"], { cwd })))
      .slice(0, -1)
      .map(
        ({ version, serial, status, foreign }) =>
          `${version.replace(NAME, "")} ${serial} ${status}${foreign ? " foreign" : ""}`,
      );
  assert.deepEqual(await history(), [
    " 9 current",
    ".backup 8 current",
    ".1700000003.backup 7 fallback",
    ".1700000002.backup 6 plaintext foreign",
    ".1700000001.backup 2 unreadable",
  ]);

  assertRefused(await tofucrypt(["scrub"], { cwd }), 1, /--yes/);
  const spared = await ok(tofucrypt(["scrub", "--yes", "--json", "--exclude", "*.17*.backup"], { cwd }));
  assert.deepEqual(jsonLines(spared).at(-1).counts, { archived: 0, deleted: 0, discarded: 0, kept: 1, failed: 0 });
  const scrubbed = await tofucrypt(["scrub", "--yes", "--json"], { cwd });
  assert.deepEqual(
    [scrubbed.status, jsonLines(scrubbed).at(-1).counts],
    [1, { archived: 2, deleted: 0, discarded: 0, kept: 1, failed: 1 }],
  );
  assert.deepEqual(readFileSync(join(cwd, `${NAME}.1700000001.backup`)), unreadable);
  assert.deepEqual((await history()).slice(3), [
    "archive/.1700000003.backup 7 current",
    "archive/.1700000002.backup 6 current foreign",
  ]);
  assert.equal((await rotateIn(cwd)).summary.counts.rekeyed, 4);

  assertRefused(await tofucrypt(["restore", `${NAME}.1700000002.backup`], { cwd }), 1, /another lineage/);
  assertRefused(await tofucrypt(["restore", "../main.tf"], { cwd }), 1, /no version/);
  await ok(tofucrypt(["restore", `archive/${NAME}.1700000003.backup`], { cwd }));
  assert.equal(await stored(cwd), state({ serial: 10 }));
});

test("a version's ID that comes again never replaces an archive copy", async () => {
  const cwd = await project();
  for (const serial of [1, 2, 1]) {
    writeFiles(cwd, { [`${NAME}.backup`]: state({ serial }) });
    // A copy records the date too, so only a version with the same date is the same version.
    utimesSync(join(cwd, `${NAME}.backup`), serial, serial);
    await ok(tofucrypt(["scrub", "--yes"], { cwd }));
  }
  assert.deepEqual(Object.values((await auditIn(cwd)).each(({ serial }) => serial)).sort(), [1, 2, 9]);
});

test("scrub does not put a backup under a key that may be another state's", async () => {
  const backend =
    'variable "env" { default = "dev" }\nterraform {\nbackend "local" { path = "${var.env}.tfstate" }\n}\n';
  const files = { "prod.tfstate": "", "prod.tfstate.backup": state() };
  const cwd = folderWith({ "main.tf": keyed(1), "backend.tf": backend, ...files });
  const before = snapshot(cwd);
  const { status, err } = await tofucrypt(["scrub", "--yes"], { cwd });
  assert.deepEqual([status, snapshot(cwd)], [1, before]);
  assert.match(err, /comes from var.env and names dev.tfstate/);
});

test("scrub fails when a backup is named without its state", async () => {
  const cwd = await project({ [`${NAME}.backup`]: state() });
  const { status, err } = await tofucrypt(["scrub", "--yes", `${NAME}.backup`], { cwd });
  assert.equal(status, 1);
  assert.match(err, /backup: it was left out.*name terraform\.tfstate \[not-covered\]$/m);
});

test("what a store notes while it writes reaches the user, also for an archive copy", needs("sh"), async (t) => {
  const s3 = await startS3();
  t.after(s3.close);
  const ofCopy = /its archive copy: .*refused a conditional write/;
  const ofState = /tfstate: this S3 service refused a conditional write/;
  for (const [args, ...notes] of [
    [["scrub", "--yes"], ofCopy],
    [["push", "-"], ofCopy, ofState],
    [["exec", "--write", ".", "--", "sh", "-c", 'cat > "$0"', "{}"], ofCopy, ofState],
  ]) {
    const place = s3.fresh();
    place.bucket.conditions = "refused";
    for (const content of [state(), await under(1, CURRENT)]) place.put("default", content);
    const cwd = folderWith({ "main.tf": keyed(1), "backend.tf": `terraform {\n${place.backend}\n}\n` });
    const { err } = await ok(tofucrypt(args, { cwd, env: place.env, input: state({ serial: 10 }) }));
    for (const note of notes) assert.match(err, note);
  }
});

test("unlock shows the holder, and removes only stale info with that ID", async () => {
  const info = `.${NAME}.lock.info`;
  const cwd = await project();
  const held = await new LocalStore({ folder: cwd }).lock(join(cwd, NAME));
  const text = readFileSync(join(cwd, info));
  const { ID } = JSON.parse(text);
  assertRefused(await tofucrypt(["unlock", ID, "--yes"], { cwd }), 4, /still running/);
  await held.release();
  writeFiles(cwd, { [info]: text });
  assertRefused(await tofucrypt(["unlock", "other", "--yes"], { cwd }), 1, /another ID/);
  assertRefused(await tofucrypt(["unlock", ID], { cwd }), 1, /locked by .* for \d+ seconds.*--yes/s);
  await ok(tofucrypt(["unlock", ID, "--yes"], { cwd }));
  assert.equal(existsSync(join(cwd, info)), false);
});

test("the documented way takes a state out of a journal that matches nothing", needs("sh"), async () => {
  for (const sample of ["v1-encrypt", "v1-rekey", "v1-decrypt"]) {
    const files = snapshot(join(ROOT, "test-vectors/journals", sample));
    const cwd = folderWith({ ...files, [NAME]: "garbage" });
    assertRefused(await pushing(cwd, CURRENT, "--allow-other-lineage"), 1, /does not match the journal/);
    await ok(
      run("bash", ["-c", scriptOf("docs/states.md#Interrupted local rewrites")], { cwd, env: { PATH: pathWith() } }),
    );
    assert.equal(await stored(cwd), await stored(cwd, "expected"));
  }
});
