import assert from "node:assert/strict";
import { test } from "node:test";
import { isSameFile } from "./paths.ts";

const opened = { dev: 0x1234abcdn, ino: 2n ** 60n };

test("a file is itself, however libuv reports its path's volume", () => {
  for (const dev of [opened.dev, 0x99999999_1234abcdn, 0n]) assert.ok(isSameFile(opened, { ...opened, dev }));
});

test("another volume, a missing file, or an ID that a number would round to the same, is another file", () => {
  for (const other of [{ ...opened, dev: 1n }, undefined, { ...opened, ino: opened.ino + 1n }])
    assert.ok(!isSameFile(opened, other));
});
