import assert from "node:assert/strict";
import { truncateSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { constants, deflateRawSync } from "node:zlib";
import { zipSync } from "fflate";
import { assertRefused, CLI, folderWith, start } from "./support/run.ts";
import { PASSPHRASE, state } from "./support/samples.ts";

const envelope = (meta) =>
  JSON.stringify({ serial: 1, meta, encrypted_data: "A".repeat(64), encryption_version: "v0" });
const pbkdf2 = (more) =>
  btoa(JSON.stringify({ salt: "AAAA", iterations: 200000, hash_function: "sha256", key_length: 32, ...more }));
const asking = (more) => envelope({ "key_provider.pbkdf2.a": pbkdf2(more) });
const repeated = (text, count) => `${`${text},`.repeat(count - 1)}${text}`;
const withResource = (name, instances) => state().replace("[]", `[{"name":"${name}","instances":[${instances}]}]`);

/** A plan whose entry inflates to 16 GiB, and says that it has `size` bytes. */
function bomb(size) {
  const block = deflateRawSync(Buffer.alloc(2 ** 24), { finishFlush: constants.Z_FULL_FLUSH });
  const zip = Buffer.from(zipSync({ tfplan: Buffer.alloc(1024 * block.length, block) }, { level: 0 }));
  const record = zip.lastIndexOf("PK\x01\x02");
  zip.writeUInt16LE(8, record + 10);
  zip.writeUInt32LE(size, record + 24);
  return zip;
}

const CASES = {
  "a file past 1400 MiB": [(path) => truncateSync(path, 2 ** 31), /limit of 1400 MiB/],
  "deep JSON": ["[".repeat(2 ** 24), /limit of 10000 levels/],
  "endless fields": [`{${repeated('"a":1', 2 ** 20)}}`, /more fields in one object than the limit of 100000/],
  "a long name": [`{"${"a".repeat(2 ** 21)}":1}`, /name in it is larger than the limit of 1 MiB/],
  "much metadata": [envelope({ a: "A".repeat(2 ** 21) }), /meta is larger than the limit of 1 MiB/],
  "many iterations": [asking({ iterations: 2 ** 31 - 1 }), /the limit is 10000000/],
  "a long key": [asking({ key_length: 2 ** 30 }), /limit of a 1024-byte key/],
  "many PBKDF2 entries": [
    envelope(Object.fromEntries(Array.from({ length: 1000 }, (_, i) => [i, pbkdf2({ iterations: 1e7 - i })]))),
    /more PBKDF2 entries than the limit of 16/,
  ],
  "a zip bomb": [bomb(2 ** 31), /inflated, is larger than the limit of 1024 MiB/],
  "a zip bomb that claims to be small": [bomb(1000), /does not inflate to what the archive records/],
  "endless protobuf": [
    zipSync({ tfplan: Buffer.alloc(2 ** 22, "\x08\x03") }),
    /more entries than the limit of 1000000/,
  ],
  "a long name on many instances": [withResource("a".repeat(2 ** 19), repeated("{}", 1e5)), /summary is larger than/],
};

describe("a hostile file is refused, in 256 MiB and 10 seconds of processor time", { concurrency: 2 }, () => {
  for (const [name, [content, cause]] of Object.entries(CASES)) {
    test(name, async () => {
      const cwd = folderWith({
        input: typeof content === "function" ? "" : content,
        "peak.cjs": 'process.on("exit", () => require("fs").writeSync(2, "peak " + process.resourceUsage().maxRSS))',
      });
      if (typeof content === "function") content(join(cwd, "input"));
      const command = [CLI, "show", "input", "--passphrase-env", "KEY"];
      const limited = ["-c", 'ulimit -t 10 && "$@"', "sh", ...command];
      const result = await start("sh", limited, { cwd, env: { KEY: PASSPHRASE, NODE_OPTIONS: "--require ./peak.cjs" } })
        .done;
      assertRefused(result, 1, cause);
      assert.ok(Number(/^peak (\d+)/m.exec(result.err)[1]) < 256 * 1024, result.err);
    });
  }
});
