import assert from "node:assert/strict";
import { createDecipheriv } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { engineFor, file, rotateIn, sealWith } from "../../test/support/engine.ts";
import { folderWith, snapshot } from "../../test/support/run.ts";
import { bothTargets, keyed, literalMethod, state, terraform } from "../../test/support/samples.ts";
import { LARGE_BYTES } from "../core/in-pieces.ts";
import { primitives as native } from "../core/primitives/node.ts";

const NAME = "terraform.tfstate";
const MAIN = { "main.tf": keyed(1) };
const ROTATING = {
  "main.tf": terraform(literalMethod("main") + literalMethod("old", 2) + bothTargets(["main", "old"])),
};
const large = (more = 0) => state({ secret: "0123456789".repeat(LARGE_BYTES / 8) + "x".repeat(more) });

/** Opens an envelope with none of our code. */
function opened(envelope, byte = 1) {
  const data = Buffer.from(JSON.parse(Buffer.from(envelope)).encrypted_data, "base64");
  const decipher = createDecipheriv("aes-256-gcm", Buffer.alloc(32, byte), data.subarray(0, 12));
  decipher.setAuthTag(data.subarray(-16));
  return Buffer.concat([decipher.update(data.subarray(12, -16)), decipher.final()]).toString();
}

test("a large plaintext is left as it is, unless its room is given up", async () => {
  const sealer = await (await engineFor(MAIN)).sealer("state");
  for (const text of [large(0), large(1), large(2)]) {
    const plaintext = file(text);
    const envelope = await sealer.seal(plaintext);
    assert.ok(opened(envelope) === text && Buffer.from(plaintext.bytes).toString() === text);
    assert.equal(envelope.buffer.byteLength, envelope.length);
  }
});

test("a plaintext is sealed wherever it lies in its room, and cannot be sealed again", async () => {
  const sealer = await (await engineFor(MAIN)).sealer("state");
  const text = large();
  const { length } = await sealer.seal(file(text));
  const inRoom = (size, at) => {
    const room = new Uint8Array(size);
    room.set(Buffer.from(text), at);
    return [{ ...file(text), bytes: room.subarray(at, at + text.length) }, room];
  };
  for (const at of [0, 12, length - text.length - 20, length - text.length]) {
    const [plaintext, room] = inRoom(length, at);
    assert.ok(opened(await sealer.seal(plaintext, room)) === text, `at ${at}`);
    await assert.rejects(sealer.seal(plaintext), /given up/);
  }
  assert.ok(opened(await sealer.seal(...inRoom(length - 1, 12))) === text);
});

test("a large state is re-keyed by its first or a later method, and its copy is the old file", async () => {
  for (const byte of [1, 2]) {
    const old = await sealWith({ "main.tf": keyed(byte) }, large());
    const [folder, backupDir] = [folderWith({ ...ROTATING, [NAME]: old }), folderWith()];
    assert.equal((await rotateIn(folder, { backupDir })).outcomes[NAME], "rekeyed");
    const stored = readFileSync(join(folder, NAME));
    assert.ok(!stored.equals(old) && opened(stored) === large());
    assert.ok(Object.values(snapshot(backupDir)).some((copy) => copy.equals(old)));
  }
});

const flip = (bytes, at) => bytes.set([bytes.at(at) ^ 1], (at + bytes.length) % bytes.length);
for (const [fault, before, after, detail] of [
  ["other bytes are encrypted", (plaintext) => flip(plaintext, -9), () => {}, /does not give back the bytes/],
  ["the ciphertext is damaged", () => {}, (sealed) => flip(sealed, sealed.length >> 1), /authentication failed/],
  ["the tag is damaged", () => {}, (sealed) => flip(sealed, -1), /authentication failed/],
]) {
  test(`nothing is written if ${fault}`, async () => {
    async function sealGcm(parameters, plaintext, sealed) {
      before(plaintext);
      await native.sealGcm(parameters, plaintext, sealed);
      after(sealed);
    }
    const under = (text) => sealWith({ "main.tf": keyed(2) }, text);
    const states = { "small.tfstate": state(), "large.tfstate": large(), [NAME]: await sealWith(MAIN, large()) };
    const folder = folderWith({ ...ROTATING, ...states, "old.tfstate": await under(large()) });
    const files = snapshot(folder);
    const result = await rotateIn(folder, { fromPlaintext: true, keys: { primitives: { ...native, sealGcm } } });
    assert.equal(result.summary.counts.failed, 4);
    for (const { error } of Object.values(result.files)) {
      assert.match(error.message, /cannot open what it would write/);
      assert.match(error.details.join(), detail);
    }
    assert.ok(Object.entries(snapshot(folder)).every(([name, bytes]) => bytes.equals(files[name])));
  });
}
