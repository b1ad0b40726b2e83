import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import { migrateIn } from "../support/engine.ts";
import { check } from "../support/fuzz.ts";
import { folderWith } from "../support/run.ts";
import { bothTargets, literalMethod, state, terraform } from "../support/samples.ts";

const MAIN = `variable "k" { type = number }
${terraform(literalMethod("main").replaceAll(/\[[\d,]+\]/g, "[for i in range(32) : var.k]") + bothTargets(["main"]))}`;
/** They match each other in whole, in part and not at all. None marks a sample, and none is a name that tofu knows. */
const NAMES = ["dev", "prod", "development", "production", "prod-eu", "prod-secrets", "live", "x1", "app", "Prod"];
const names = fc.uniqueArray(fc.constantFrom(...NAMES), {
  minLength: 3,
  maxLength: 3,
  selector: (name) => name.toLowerCase(),
});
const naming = fc.record({ workspaces: names, files: names });
const index = fc.nat(2);

const layout = fc.record({
  workspaces: fc.integer({ min: 1, max: 3 }),
  files: fc.array(
    fc.record({ key: fc.integer({ min: 1, max: 2 }), place: fc.constantFrom("app/#", "vars/#", "app/envs/#/x") }),
    { maxLength: 3 },
  ),
  source: fc.oneof(fc.constantFrom("environment", "terraform.tfvars"), index),
  only: fc.option(index, { nil: undefined }),
});

/** Each state's outcome and stops, in the order of the workspaces. */
async function verdicts({ workspaces, files, source, only }, named) {
  const states = named.workspaces
    .slice(0, workspaces)
    .map((name) => `app/terraform.tfstate.d/${name}/terraform.tfstate`);
  const paths = files.map(({ place }, i) => `${place.replace("#", named.files[i])}.tfvars`);
  const folder = folderWith({
    "app/main.tf": MAIN,
    ...(source === "terraform.tfvars" && { "app/terraform.tfvars": "k = 1" }),
    ...Object.fromEntries(states.map((path, i) => [path, state({ lineage: String(i) })])),
    ...Object.fromEntries(paths.map((path, i) => [path, `k = ${files[i].key}`])),
  });
  const keys = {
    env: { TF_VAR_k: "1" },
    variableFlags: paths[source] ? [{ path: join(folder, paths[source]), label: paths[source] }] : [],
    workspace: only === undefined ? undefined : named.workspaces[only % workspaces],
  };
  const results = (await migrateIn(folder, { keys, dryRun: true })).files;
  return states.map((path) => [results[path]?.outcome, ...(results[path]?.stops ?? [])].join());
}

test("renaming variable files and workspaces changes no verdict", async (t) => {
  const seen = new Set();
  const property = fc.asyncProperty(layout, naming, naming, async (given, one, other) => {
    const first = await verdicts(given, one);
    assert.deepEqual(await verdicts(given, other), first);
    for (const verdict of first) seen.add(verdict);
  });
  await check(t, 120, property);
  assert.deepEqual([...seen].sort(), ["", "encrypted", "failed,key-ambiguous"]);
});
