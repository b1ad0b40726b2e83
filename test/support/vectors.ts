import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { file, runIn } from "./engine.ts";
import { assertRefused, ok, ROOT, tofucrypt } from "./run.ts";

const WRONG_KEY = [
  "wrong passphrase",
  "damaged ciphertext",
  "renamed key provider",
  "no member of the key group opens",
];
const digest = (bytes) => createHash("sha256").update(bytes).digest("hex");
const caseIn = (folder) => JSON.parse(readFileSync(join(folder, "case.json"), "utf8"));

/** Runs the built command on each vector whose name matches. */
export function vectorSuite(crypto, names = /./) {
  describe(`vectors on ${crypto}`, { concurrency: 2 }, () => {
    const vectors = ["conformance", "generated", "key-groups", "archive-copies"]
      .flatMap((set) => readdirSync(join(ROOT, "test-vectors", set)).map((name) => [set, name]))
      .filter(([, name]) => names.test(name));
    assert.ok(vectors.length > 0);
    for (const [set, name] of vectors) {
      test(`${set}/${name}`, async () => {
        const cwd = join(ROOT, "test-vectors", set, name);
        const { env, args, expect, sha256, cause } = caseIn(cwd);
        const running = tofucrypt(["decrypt", "input", ...args, "--crypto", crypto], { cwd, env });
        if (expect === "refuse") assertRefused(await running, WRONG_KEY.includes(cause) ? 3 : 1, new RegExp(cause));
        else assert.equal(digest((await ok(running)).stdout), sha256);
      });
    }
  });
}

/** A conformance vector that needs no flags, opened in this process. */
export async function openVector(name) {
  const folder = join(ROOT, "test-vectors/conformance", name);
  const { env, sha256 } = caseIn(folder);
  const [input, engine] = [readFileSync(join(folder, "input")), await runIn(folder, { env }).engine()];
  const plaintext = Buffer.from((await engine.open(file(input))).plaintext.bytes);
  assert.equal(digest(plaintext), sha256);
  return { input, engine, plaintext };
}
