import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { needs } from "../../test/support/platform.mjs";
import { hasCode } from "../core/errors.ts";
import { ValueError } from "../hcl/errors.ts";
import { nodeFiles } from "./files.ts";

const root = realpathSync(mkdtempSync(join(tmpdir(), "tofucrypt-files-")));
const [project, link] = [join(root, "deep/project"), join(root, "link")];
mkdirSync(project, { recursive: true });
symlinkSync(project, link);
after(() => rmSync(root, { recursive: true }));

test("reads a file of exactly 64 MiB and refuses one byte more", () => {
  const files = nodeFiles(project, {});
  writeFileSync(join(project, "large"), "");
  truncateSync(join(project, "large"), 2 ** 26);
  assert.equal(files.read("large").length, 2 ** 26);
  truncateSync(join(project, "large"), 2 ** 26 + 1);
  assert.throws(
    () => files.read("large"),
    (error) => hasCode(error, "limit"),
  );
});

test("a missing file is a failure that try absorbs, and its path is not quoted", () => {
  assert.throws(
    () => nodeFiles(project, {}).read("hunter2"),
    (error) => error instanceof ValueError && !error.message.includes("hunter2"),
  );
});

test("the parent of a linked folder is its real parent", needs("posixPaths"), () => {
  writeFileSync(join(root, "deep/key"), "real");
  writeFileSync(join(root, "key"), "beside the link");
  assert.equal(new TextDecoder().decode(nodeFiles(link, {}).read("../key")), "real");
});

test("the working folder is spelled as in PWD only when PWD names it", needs("posixPaths"), () => {
  assert.equal(nodeFiles(project, { PWD: link }).folder, link);
  assert.equal(nodeFiles(link, { PWD: root }).folder, project);
});
