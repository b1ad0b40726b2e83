import assert from "node:assert/strict";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { folderWith, ROOT } from "../test/support/run.ts";
import { bothTargets, keyed, literalMethod, terraform } from "../test/support/samples.ts";
import { measure, ours, ratio } from "./measure.ts";
import { row } from "./report.ts";

// Each command on one root module, with a small state, a usual one, and one ten times that. The keys are written out,
// so no derivation hides the rest. Unlike the other sections' states, these are indented, with many small resources.

const SIZES = [1e4, 1e6, 1e7];
const STATE = "terraform.tfstate";
const BACKUP = `${STATE}.backup`;

function stateOf(size, serial) {
  const resource = (_, i) => ({
    module: `module.team["équipe-${i % 40}"]`,
    mode: "managed",
    type: "terraform_data",
    name: `item_${i}`,
    provider: 'provider["terraform.io/builtin/terraform"]',
    instances: [
      {
        schema_version: 0,
        attributes: {
          id: `id-${i}`,
          input: { value: JSON.stringify({ port: i, note: 'a\n"b"', serial: i % 9 ? 0 : serial }), type: "string" },
          output: { value: `made-up-secret-${i}`, type: "string" },
          triggers_replace: null,
        },
        sensitive_attributes: [[{ type: "get_attr", value: "output" }]],
      },
    ],
  });
  const resources = Array.from({ length: Math.round(size / 800) }, resource);
  const outputs = { name: { value: "bench", type: "string" } };
  return JSON.stringify(
    { version: 4, terraform_version: "1.11.5", serial, lineage: "bench", outputs, resources },
    null,
    2,
  );
}

/** A command line, the same job as a call of the library `t` where it has one, and what the command must print. */
const JOBS = [
  ["list", "t.list()", /terraform\.tfstate|2 files/],
  ["check --keys", undefined, /aes_gcm\.new/],
  [`inspect ${STATE}`, `t.inspect(read("${STATE}"))`, /bench/],
  ["decrypt .", "t.readState()", /item_1/],
  ["encrypt ../plain", 't.loadEncryption().then((keys) => keys.encrypt(read("../plain")))', /encrypted_data/],
  ["output", "t.outputs()", /bench/],
  ["show .", 't.show(".")', /item_1/],
  [`diff ${BACKUP} ${STATE}`, `t.diff("${BACKUP}", "${STATE}")`, /item_9/],
  ["history", "t.history()", /backup/],
  ["audit", "t.audit()", /1 fallback/, 2],
  ["audit --secrets", "t.audit({ secrets: true })", /item_1/, 2],
  ["migrate --yes", "t.migrate()", /1 re-?keyed/],
  ["rotate --yes", "t.rotate()", /2 re-?keyed/],
  ["scrub --yes", "t.scrub()", /1 archived/],
  ["push ../plain", 't.push("../plain")', /serial/],
  [`restore ${BACKUP}`, `t.restore("${BACKUP}")`, /serial/],
  ["exec . -- true {}", undefined, /^/],
  ["backup -o ../copies", 't.backup({ output: "../copies" })', /copied/],
  ["backup --verify ../kept", 't.verifyBackup({ backupDir: "../kept" })', /1 verified/],
  ["restore-backup ../kept --yes", 't.restoreBackup({ backupDir: "../kept" })', /1 identical/],
  ["key list", "t.listKeys()", /old/],
  ["init -o -", undefined, /encryption/],
  ["unlock stale --yes -C ../locked", undefined, /was removed/],
];

/** A checkout whose state has the new key, and whose backup has the old one. */
async function checkoutWith(size) {
  const config = terraform(literalMethod("new", 1) + literalMethod("old", 2) + bothTargets(["new", "old"]));
  const top = folderWith({
    "app/main.tf": config,
    "old/main.tf": keyed(2),
    "locked/main.tf": config,
    [`locked/${STATE}`]: stateOf(size, 1),
    [`locked/.${STATE}.lock.info`]: JSON.stringify({ ID: "stale" }),
    plain: stateOf(size, 3),
    now: stateOf(size, 2),
    before: stateOf(size, 1),
  });
  await measure(ours("encrypt", "../now", "-o", STATE), join(top, "app"));
  const { output } = await measure(ours("encrypt", "../before"), join(top, "old"));
  cpSync(output, join(top, "app", BACKUP));
  await measure(ours("backup", "-o", "../kept"), join(top, "app"));
  return top;
}

/** Prints the seconds that the call takes in a process that has loaded the library. */
const scriptFor = (call) => `import { readFileSync as read } from "node:fs";
  import * as t from "${pathToFileURL(join(ROOT, "dist/index.js"))}";
  const started = performance.now();
  const result = await ${call};
  if (result[Symbol.asyncIterator]) for await (const each of result) if (each.outcome === "failed") process.exit(1);
  console.log((performance.now() - started) / 1000);`;

export async function everyCommand() {
  const checkouts = [];
  for (const size of SIZES) checkouts.push(await checkoutWith(size));
  const copyOf = (top) => {
    const copy = folderWith();
    cpSync(top, copy, { recursive: true });
    return join(copy, "app");
  };
  const listed = (times) => `${times.map((seconds) => seconds.toFixed(2)).join(", ")} s`;
  for (const [line, call, printed, status] of JOBS) {
    const [command, library] = [[], []];
    for (const top of checkouts) {
      const result = await measure(ours(...line.split(" ")), copyOf(top), { status });
      assert.match(readFileSync(result.output, "utf8") + readFileSync(result.errors, "utf8"), printed);
      command.push(result);
      if (!call) continue;
      const { output } = await measure([process.execPath, "--input-type=module", "-e", scriptFor(call)], copyOf(top));
      library.push(Number(readFileSync(output, "utf8")));
    }
    const [, usual, large] = command;
    row(
      `\`${line}\` on 10 KB, 1 MB, 10 MB`,
      `${listed(command.map(({ seconds }) => seconds))}, ${Math.round(large.mib)} MiB${call ? `; library ${listed(library)}` : ""}`,
      `${large.cpu.toFixed(2)} s of CPU, ${ratio(large.cpu, usual.cpu)} times that for 1 MB`,
    );
  }
}
