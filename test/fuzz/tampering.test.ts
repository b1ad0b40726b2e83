import assert from "node:assert/strict";
import { test } from "node:test";
import { TofucryptError } from "../../src/core/errors.ts";
import { file } from "../support/engine.ts";
import { openVector } from "../support/vectors.ts";

/** `npm test` tries these masks on each byte, and `npm run fuzz` all 255: most changes to a salt cost a derivation. */
const VECTORS = { "aes-literal-keys": [1, 2, 4, 8, 16, 32, 64, 128], "pbkdf2-sha256-key16": [2], "plan-basic": [2] };
const EVERY_MASK = Array.from({ length: 255 }, (_, i) => i + 1);

for (const [name, few] of Object.entries(VECTORS)) {
  test(`${name}: every change to a byte, and every truncation, is refused or gives the same plaintext`, async (t) => {
    const { input, engine, plaintext } = await openVector(name);
    const counts = { refused: 0, same: 0 };
    async function judge(bytes, what) {
      const opened = await (async () => engine.open(file(bytes)))().catch((error) => {
        if (!(error instanceof TofucryptError)) throw error;
        counts.refused++;
        return error;
      });
      if (opened instanceof Error) return opened.code;
      assert.ok(plaintext.equals(opened.plaintext.bytes), what);
      counts.same++;
      return "same";
    }

    // Changes that mean nothing must open, or refusing everything would pass.
    const harmless = [input, Buffer.concat([Buffer.from(" "), input, Buffer.from("\n")])];
    for (const bytes of harmless) assert.equal(await judge(bytes, "white space"), "same");
    // The last group of base64 has bits that do not count.
    const field = '"encrypted_data":"';
    const first = input.indexOf(field) + field.length;
    const last = input.indexOf('"', first) - 4;
    let caughtByTag = 0;
    for (const [at, byte] of input.entries()) {
      const cut = await judge(input.subarray(0, at), `cut at ${at}`);
      if (at <= input.lastIndexOf("}")) assert.notEqual(cut, "same", `cut at ${at}`);
      const masks = process.env.FUZZ_FACTOR ? EVERY_MASK : few;
      await Promise.all(
        masks.map(async (mask) => {
          const what = `byte ${at} ^ ${mask}`;
          const outcome = await judge(input.with(at, byte ^ mask), what);
          if (at < first || at >= last) return;
          if (!/[A-Za-z0-9+/]/.test(String.fromCharCode(byte ^ mask))) return assert.notEqual(outcome, "same", what);
          assert.equal(outcome, "wrong-key", what);
          caughtByTag++;
        }),
      );
    }
    assert.ok(caughtByTag > (last - first) / 2 && caughtByTag > 0);
    assert.equal(await judge(input, "after all that"), "same");
    t.diagnostic(
      `${counts.refused} refused, ${caughtByTag} of them by the tag; ${counts.same} gave the same plaintext`,
    );
  });
}
