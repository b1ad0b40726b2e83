import assert from "node:assert/strict";
import { test } from "node:test";
import { startGitlab } from "./stand-ins/gitlab.ts";
import { CHECKOUT, folderWith, ok, run, tofucrypt } from "./support/run.ts";
import { bothTargets, PASSPHRASE, passphraseMethod, state, terraform } from "./support/samples.ts";

const DEBUGGING = {
  NODE_DEBUG: "*",
  DEBUG: "*",
  GRPC_TRACE: "all",
  GRPC_VERBOSITY: "DEBUG",
  AZURE_LOG_LEVEL: "verbose",
};

test("no debugging variable of Node or a package makes the command print a secret", async (t) => {
  const gitlab = await startGitlab();
  t.after(gitlab.close);
  const place = gitlab.fresh();
  place.put("default", state());
  const block = terraform(passphraseMethod("main", "var.key") + bothTargets(["main"]));
  const cwd = folderWith({ ...CHECKOUT, "main.tf": `variable "key" {}\n${block}terraform {\n${place.backend}\n}` });
  const env = { ...place.env, ...DEBUGGING, TF_VAR_key: PASSPHRASE };
  const control = await run(process.execPath, ["-e", 'child_process.spawnSync("git", ["--version"])'], { env });
  assert.ok(control.err.includes(PASSPHRASE));

  for (const words of [
    ["migrate", "--from-plaintext", "--yes"],
    ["exec", ".", "--", "git", "--version"],
  ]) {
    const { out, err } = await ok(tofucrypt(words, { cwd, env }));
    for (const secret of [PASSPHRASE, ...gitlab.secrets]) assert.ok(!(out + err).includes(secret), words[0]);
  }
});
