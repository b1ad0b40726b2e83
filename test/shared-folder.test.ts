import assert from "node:assert/strict";
import { test } from "node:test";
import { encode } from "@msgpack/msgpack";
import { plan } from "./support/plans.ts";
import { folderWith, jsonLines, tofucrypt } from "./support/run.ts";
import { bothTargets, PASSPHRASE, passphraseMethod, state, terraform } from "./support/samples.ts";

function planFor(name) {
  const config = encode({ path: `../states/${name}.tfstate`, workspace_dir: null });
  return plan({ more: { 13: { 1: "local", 2: { 1: config }, 3: "default" } } });
}

test("a plaintext plan or copy in a shared folder belongs to the one deployment that has its backend or its lineage", async () => {
  const lineages = { dev: "own", stage: "copied", prod: "copied" };
  const cwd = folderWith({
    "tofucrypt.hcl": `deployment "app" {
      for_each       = toset(["dev", "stage", "prod"])
      dir            = "app"
      backend_config = ["path=../states/\${each.key}.tfstate"]
      vars           = { p = "${PASSPHRASE}-\${each.key}" }
    }`,
    "app/main.tf": `variable "p" {}\nterraform {\nbackend "local" {}\n}\n${terraform(passphraseMethod("main", "var.p") + bothTargets(["main"]))}`,
    ...Object.fromEntries(
      Object.entries(lineages).map(([name, lineage]) => [`states/${name}.tfstate`, state({ lineage })]),
    ),
    "app/a.tfplan": planFor("prod"),
    "app/b.json": state({ lineage: "own" }),
    "app/c.json": state({ lineage: "copied" }),
    "app/d.tfplan": planFor("undeclared"),
  });
  const results = jsonLines(await tofucrypt(["migrate", "--from-plaintext", "--json"], { cwd }));
  const fates = results
    .filter(({ location }) => location?.startsWith("app/"))
    .map(({ location, outcome, deployment, stops }) => `${location} ${outcome === "encrypted" ? deployment : stops}`);
  assert.deepEqual(fates.sort(), [
    "app/a.tfplan app/prod",
    "app/b.json app/dev",
    "app/c.json key-ambiguous",
    "app/d.tfplan key-ambiguous",
  ]);
});
