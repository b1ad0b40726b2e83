import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { errorReport } from "../src/core/error-report.ts";
import { sealWith } from "./support/engine.ts";
import { assertRefused, BASE_ENV, folderWith, jsonLines, ROOT, tofucrypt } from "./support/run.ts";
import { keyed, state } from "./support/samples.ts";

const main = { "main.tf": keyed(1) };
const cwd = folderWith({ ...main, "terraform.tfstate": await sealWith(main, state({ secret: "x".repeat(2 ** 21) })) });
const preload = `--require ${JSON.stringify(join(ROOT, "test/support/little-memory.cjs"))}`;
const env = { NODE_OPTIONS: `${BASE_ENV.NODE_OPTIONS} ${preload}` };

test("running out of memory is named, and is not called a bug", async () => {
  assertRefused(await tofucrypt(["decrypt", "."], { cwd, env }), 1, /not enough memory\nhint: .*--concurrency/);
});

test("audit could not judge such a file", async () => {
  const result = await tofucrypt(["audit", "--json"], { cwd, env });
  assert.deepEqual([result.status, jsonLines(result)[0].error.code], [1, "io"]);
});

test("each way of saying it is known, and no other RangeError is taken for it", () => {
  for (const code of ["ENOMEM", "ERR_MEMORY_ALLOCATION_FAILED", "ERR_OSSL_EVP_MALLOC_FAILURE", "Z_MEM_ERROR"])
    assert.equal(errorReport(Object.assign(new Error("text"), { code })).code, "io");
  assert.equal(errorReport(new RangeError("Invalid array length")).code, "internal");
});
