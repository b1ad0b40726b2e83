import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import { S3 } from "@aws-sdk/client-s3";
import { sealWith } from "../support/engine.ts";
import { fleet, MAIN, moto, S3_SETTINGS } from "../support/fleet.ts";
import { folderWith, jsonLines, ok, writeFiles } from "../support/run.ts";
import { bothTargets, keyed, literalMethod, state, terraform } from "../support/samples.ts";

const UNITS = Array.from({ length: 20 }, (_, i) => `u${i}`);

test("a shard runs Terragrunt for its own units alone, until a state is to get a new key", async () => {
  const source = folderWith({ "main.tf": MAIN, "keys.tf": keyed(1) });
  const { Bucket, shell, ours } = await fleet((name) => ({
    "root.hcl": `locals { ran = run_cmd("touch", "\${get_env("RAN")}/\${path_relative_to_include()}") }
      terraform { source = "${source}" }
      remote_state {\nbackend = "s3"\ngenerate = { path = "backend.tf", if_exists = "overwrite" }
      config = {\n${S3_SETTINGS}\nbucket = "${name}"\nkey = "\${path_relative_to_include()}"\n}\n}\n`,
    ...Object.fromEntries(
      UNITS.map((unit) => [`${unit}/terragrunt.hcl`, 'include "root" { path = find_in_parent_folders("root.hcl") }']),
    ),
  }));
  const s3 = new S3({ ...moto.config, requestChecksumCalculation: "WHEN_REQUIRED" });
  const Body = await sealWith({ "main.tf": keyed(1) }, state());
  for (const Key of UNITS) await s3.putObject({ Bucket, Key, Body });
  async function rotate(shard) {
    const RAN = folderWith();
    const lines = jsonLines(await ok(ours(`rotate --yes --json --shard ${shard}`, { RAN })));
    assert.deepEqual(
      lines.at(-1).findings.filter(({ code }) => code !== "key-not-revoked"),
      [],
    );
    const rekeyed = lines.flatMap(({ outcome, deployment }) => (outcome === "rekeyed" ? deployment : []));
    return { rekeyed: rekeyed.sort(), ran: readdirSync(RAN).sort() };
  }

  const [first, second] = [await rotate("1/2"), await rotate("2/2")];
  assert.deepEqual([first.ran, second.ran], [first.rekeyed, second.rekeyed]);
  assert.deepEqual([...first.rekeyed, ...second.rekeyed].sort(), UNITS.toSorted());

  // Any other unit may read or claim the state.
  const methods = literalMethod("next", 2) + literalMethod("main", 1);
  writeFiles(source, { "keys.tf": terraform(methods + bothTargets(["next", "main"])) });
  assert.deepEqual(await rotate("1/2"), { rekeyed: first.rekeyed, ran: UNITS.toSorted() });
  await ok(shell(`cd ${first.rekeyed[0]}; terragrunt run -- state pull`, { RAN: folderWith() }));
});
