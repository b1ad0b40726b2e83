import { cpSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { tool } from "../../scripts/tools.mjs";
import { pathWith, scriptOf } from "../support/guide.ts";
import { folderWith, ok, ROOT, run } from "../support/run.ts";
import { tofu } from "../support/tofu.ts";
import { startVault } from "../support/vault.ts";

test("the README's first session prints what it shows, and tofu opens the states with the stored passphrase", async (t) => {
  const vault = await startVault();
  t.after(vault.close);
  const cwd = folderWith();
  cpSync(join(ROOT, "docs/examples/sample-project"), cwd, { recursive: true });
  rmSync(join(cwd, "encryption.tofu"));
  const options = { cwd, env: { ...vault.env, PATH: pathWith({ vault: tool("vault") }) } };
  await ok(run("bash", ["-c", scriptOf("README.md#A first session")], options));

  const stored = await ok(run(tool("vault"), ["kv", "get", "-format=json", "secret/states"], options));
  const env = { TF_VAR_state_passphrase: JSON.parse(stored.out).data.data.passphrase };
  await ok(tofu(["plan", "-detailed-exitcode"], { cwd, env }));
});
