import assert from "node:assert/strict";
import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { LocalStore } from "../src/stores/local/store.ts";
import { sealWith } from "./support/engine.ts";
import { faultAt, folderWith, snapshot, tofucrypt } from "./support/run.ts";
import { keyed, state } from "./support/samples.ts";

const ARCHIVE = "terraform.tfstate.tofucrypt-archive";
const main = { "main.tf": keyed(1) };
const sealed = await sealWith(main, state());
const project = () =>
  folderWith({ ...main, "terraform.tfstate": sealed, "terraform.tfstate.backup": state({ serial: 2 }) });
const emptyFiles = (cwd) => Object.entries(snapshot(cwd)).flatMap(([name, bytes]) => (bytes.length > 0 ? [] : [name]));

test("a disk that fills at any step of a scrub leaves no empty archive copy", async () => {
  let failures = 0;
  for (let step = 1; ; step++) {
    const cwd = project();
    const result = await tofucrypt(["scrub", "--yes"], { cwd, env: faultAt("full", step) });
    if (!result.err.includes("fault at")) break;
    if (result.status !== 0) failures++;
    assert.deepEqual(emptyFiles(cwd), [], `step ${step}`);
    assert.ok(!existsSync(join(cwd, ARCHIVE)) || readdirSync(join(cwd, ARCHIVE)).length > 0, `step ${step}`);
    assert.ok(existsSync(join(cwd, "terraform.tfstate.backup")) || existsSync(join(cwd, ARCHIVE)), `step ${step}`);
  }
  assert.ok(failures > 3);
});

test("nor does a lock whose info cannot be written", async () => {
  // A folder in the info's place fails its write, as a full disk does.
  const folder = folderWith({ [`${ARCHIVE}/.v1.lock.info/file`]: "x" });
  const locking = new LocalStore({ folder }).lock(join(folder, ARCHIVE, "v1"), { create: true });
  await assert.rejects(locking, { code: "io", message: /lock's info/ });
  assert.deepEqual(emptyFiles(folder), []);
});

test("a copy that another run has just created is left to that run", async () => {
  const folder = folderWith();
  const lock = () => new LocalStore({ folder }).lock(join(folder, ARCHIVE, "v1"), { create: true });
  const locked = await lock();
  await assert.rejects(lock(), { code: "locked" });
  await locked.replace(sealed);
  await locked.release();
  assert.deepEqual(snapshot(folder), { [`${ARCHIVE}/v1`]: sealed });
});

test("a live state that a lock created stays, since a waiting tofu may have it open", async () => {
  const folder = folderWith();
  const path = join(folder, "terraform.tfstate");
  await (await new LocalStore({ folder }).lock(path, { create: true })).release();
  assert.equal(statSync(path).size, 0);
});
