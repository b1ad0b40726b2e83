import assert from "node:assert/strict";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { notingFailures } from "./support/failures.ts";
import { pathWith, scriptOf } from "./support/guide.ts";
import { needs } from "./support/platform.mjs";
import { folderWith, ok, ROOT, run } from "./support/run.ts";
import { PASSPHRASE } from "./support/samples.ts";

test("the audit guide, with the output that it shows", needs("sh"), async () => {
  const top = folderWith();
  const [cwd, failures] = [join(top, "project"), join(top, "failures")];
  cpSync(join(ROOT, "docs/examples/sample-project"), cwd, { recursive: true });
  const setUp = `set -e; umask 022; git init -qb main; git add -f terraform.tfstate
    git -c user.name=Test -c user.email=test@example.com commit -qm Start
    tar czf old.tar.gz terraform.tfstate; tofucrypt migrate --from-plaintext\n`;
  const env = { PATH: pathWith(), TF_VAR_state_passphrase: PASSPHRASE };
  await ok(run("bash", ["-c", notingFailures(failures) + setUp + scriptOf("docs/audit.md")], { cwd, env }));
  assert.deepEqual(readFileSync(failures, "utf8").match(/^\d+ audit/gm), Array(4).fill("2 audit"));
  assert.match(readFileSync(join(cwd, "report.html"), "utf8"), /Failed: 1 file needs attention/);
});
