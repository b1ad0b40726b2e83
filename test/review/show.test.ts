import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { describe, test } from "node:test";
import { unzipSync, zipSync } from "fflate";
import { change, plan as planWith } from "../support/plans.ts";
import { assertRefused, folderWith, ok, ROOT, tofucrypt } from "../support/run.ts";
import { planArchive, STATE_SECRET, state } from "../support/samples.ts";

const show = (input, ...flags) => tofucrypt(["show", "-", ...flags], { cwd: folderWith(), input });
const plan = (...changes) => planWith({ changes });

describe("show", { concurrency: 2 }, () => {
  test("an encrypted plan that OpenTofu wrote, with no passphrase in the output", async () => {
    const cwd = join(ROOT, "test-vectors/conformance/plan-basic");
    const { status, out } = await tofucrypt(["show", "input", "--detailed-exitcode"], { cwd });
    assert.equal(status, 2);
    assert.match(
      out,
      /^input: encrypted plan, written by release 1.11.5\n.*\+ create +terraform_data\..*Plan: \d+ to add, 0 to change, 0 to destroy\.\n$/s,
    );
    assert.doesNotMatch(out, /made-up/);
    assert.match((await ok(show(planArchive(), "--detailed-exitcode"))).out, /serial 3.*No changes/s);
  });

  test("decrypting a plan to a file warns when it holds its own passphrase", async () => {
    const decrypt = async (name, ...flags) =>
      (
        await ok(
          tofucrypt(["decrypt", "input", "-o", join(folderWith(), "out"), ...flags], {
            cwd: join(ROOT, "test-vectors/conformance", name),
          }),
        )
      ).err;
    assert.match(await decrypt("plan-basic"), /holds the passphrase.*ephemeral = true.*TF_ENCRYPTION/);
    assert.equal(await decrypt("var-sensitive-ephemeral", "--var", "passphrase=made-up-test-passphrase"), "");
  });

  test("a state, by names alone", async () => {
    const instances = [
      { index_key: 0, attributes: { pw: STATE_SECRET }, sensitive_attributes: [[{ type: "get_attr", value: "pw" }]] },
    ];
    const input = JSON.stringify({
      ...JSON.parse(state({ lineage: "l" })),
      resources: [{ mode: "data", type: "t", name: "n", instances }],
    });
    assert.deepEqual(JSON.parse((await ok(show(input, "--json"))).out), {
      location: "standard input",
      encrypted: false,
      kind: "state",
      release: "1.5.7",
      serial: 3,
      lineage: "l",
      resources: [{ address: "data.t.n[0]", sensitiveAttributes: ["pw"] }],
      outputs: [{ name: "password", sensitive: true }],
    });
    assert.ok(!(await ok(show(input))).out.includes(STATE_SECRET));
  });

  test("an address stays text in Markdown and on a terminal", async () => {
    const input = plan(change('a.b["\n````\n# @all <img> \x1b[2J"]', 1, [{}]));
    const lines = (await ok(show(input, "--format", "markdown"))).out.split("\n");
    assert.deepEqual(lines.slice(4, 7), [
      "`````diff",
      '+ create  a.b["\\u000a````\\u000a# @all <img> \\u001b[2J"]',
      "`````",
    ]);
    assert.ok(!(await ok(show(input))).out.includes("\x1b"));
  });

  test("ephemeral resources and dropped data sources are no changes, and action 9 is otherwise Terraform's", async () => {
    const input = plan(
      change('module.m["data.x.y"].ephemeral.a.b', 9, []),
      change("data.a.b", 5, [{}]),
      change("module.data.a.b", 5, [{}]),
      change("a.c", 9, [{}, {}]),
    );
    assert.deepEqual(JSON.parse((await ok(show(input, "--json"))).out).totals, {
      import: 0,
      add: 1,
      change: 0,
      destroy: 1,
      forget: 1,
    });
  });

  const bomb = Buffer.from(zipSync({ tfplan: randomBytes(2 ** 21) }));
  bomb.writeUInt32LE(2 ** 30 + 1, bomb.lastIndexOf("PK\x01\x02") + 24);
  const scrambled = Buffer.from(zipSync({ ...unzipSync(planArchive()), tfplan: new Uint8Array(999).fill(8) })).fill(
    0xff,
    36,
    44,
  );
  for (const [input, cause] of [
    [zipSync({ tfplan: Uint8Array.of(8, 4) }), /unknown plan format: version 4/],
    [plan(change("a.b", 77, [{}])), /unknown plan format: .*77/],
    [zipSync({ tfplan: Uint8Array.of(8, 3, 26, 100, 1) }), /not valid protobuf/],
    [bomb, /larger than the limit/],
    [scrambled, /damaged plan/],
    [Buffer.from(zipSync({ tfplan: Uint8Array.of(8, 3) }, { level: 0 })).fill(4, 37, 38), /what the archive records/],
  ]) {
    test(`refuses ${cause.source}`, async () => assertRefused(await show(input), 1, cause));
  }
});
