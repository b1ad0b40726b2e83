import { test } from "node:test";
import { watchLocks } from "./support/lock-watch.ts";
import { needs } from "./support/platform.mjs";
import { folderWith, ok, tofucrypt } from "./support/run.ts";
import { keyed, state } from "./support/samples.ts";

// A waiting tofu gives up if it finds the lock without its info.
test("a local lock lacks its info only while that is being written or removed", needs("linux"), async () => {
  const cwd = folderWith({ "main.tf": keyed(1), "terraform.tfstate": state(), "terraform.tfstate.backup": state() });
  const { env, assertPrompt } = watchLocks();
  await ok(tofucrypt(["migrate", "--from-plaintext"], { cwd, env }));
  await ok(tofucrypt(["rotate"], { cwd, env }));
  assertPrompt(6);
});
