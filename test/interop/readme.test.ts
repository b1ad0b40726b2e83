import { cpSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathWith, scriptOf } from "../support/guide.ts";
import { folderWith, ok, ROOT, run } from "../support/run.ts";

test("the README's first session prints what it shows", async () => {
  const cwd = folderWith();
  cpSync(join(ROOT, "docs/examples/sample-project"), cwd, { recursive: true });
  await ok(run("bash", ["-c", scriptOf("README.md#A first session")], { cwd, env: { PATH: pathWith() } }));
});
