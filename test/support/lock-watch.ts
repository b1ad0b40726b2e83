import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { BASE_ENV, folderWith, ROOT } from "./run.ts";

/**
 * tofu locks and then writes its info, and removes its info and then unlocks. `assertPrompt` checks that each run with
 * `env` did the same with nothing in between, and that it saw at least `least` locks. See lock-watch.cjs.
 */
export function watchLocks() {
  const log = join(folderWith({ log: "" }), "log");
  const preload = `--require ${JSON.stringify(join(ROOT, "test/support/lock-watch.cjs"))}`;
  return {
    env: { LOCK_LOG: log, NODE_OPTIONS: `${BASE_ENV.NODE_OPTIONS} ${preload}` },
    assertPrompt(least) {
      const lines = readFileSync(log, "utf8").trimEnd().split("\n");
      assert.deepEqual(new Set(lines), new Set(["take: rmSync writeFileSync renameSync", "release: rmSync"]));
      assert.ok(lines.length >= 2 * least);
    },
  };
}
