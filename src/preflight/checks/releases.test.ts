import assert from "node:assert/strict";
import { test } from "node:test";
import { migrateIn } from "../../../test/support/engine.ts";
import { folderWith } from "../../../test/support/run.ts";
import { bothTargets, keyed, PASSPHRASE, passphraseMethod, state, terraform } from "../../../test/support/samples.ts";
import { meets } from "../../config/version-limit.ts";

test("version limits are read as OpenTofu reads them", () => {
  const met = [
    "1.9.1",
    "= 1.9.1",
    ">= 1.6, < 2",
    "~> 1.6",
    "~> 1.9.0",
    "!= 1.9.0",
    "> 1.9",
    "<= 1.9.1",
    "v1.9.1",
    "soon",
  ];
  const unmet = ["1.9", "~> 1.8.0", "~> 1.10", "!= 1.9.1", ">= 1.10", "< 1.9.1", ">= 1.6, < 1.7", "~> 0.15"];
  assert.deepEqual(
    [...met, ...unmet].filter((limit) => meets([1, 9, 1], limit)),
    met,
  );
});

test("a write stops only where no release has both the version and what the block uses", async () => {
  const block = terraform(passphraseMethod("main", "var.p") + bothTargets(["main"]));
  const [byVariable, ephemeral] = ["", "ephemeral = true"].map((more) => `variable "p" { ${more} }\n${block}`);
  const keys = { env: { TF_VAR_p: PASSPHRASE, PATH: folderWith() } };
  for (const [main, limit, stops] of [
    [keyed(1), "~> 1.7.0", false],
    [keyed(1), "< 1.7", true],
    [keyed(1), ">= 1.14", true],
    [keyed(1), "1.9.8", true],
    [byVariable, "~> 1.7.0", true],
    [byVariable, "~> 1.9.0", false],
    [ephemeral, "~> 1.9.0", true],
    [ephemeral, ">= 1.5", false],
  ]) {
    const files = { "main.tf": `${main}terraform { required_version = "${limit}" }`, "terraform.tfstate": state() };
    const { each } = await migrateIn(folderWith(files), { keys, dryRun: true });
    assert.deepEqual(Object.values(each((file) => file.stops)), [stops ? ["tofu-would-fail"] : []], limit);
  }
});
