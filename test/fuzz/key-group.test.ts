import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { TofucryptError } from "../../src/core/errors.ts";
import { decrypt } from "../../src/inventory/read.ts";
import { file, runIn } from "../support/engine.ts";
import { check } from "../support/fuzz.ts";
import { edited, grouped, phrase, recoveryKey } from "../support/groups.ts";
import { folderWith } from "../support/run.ts";
import { state } from "../support/samples.ts";

const officer = await recoveryKey();
const config = folderWith(grouped(`${phrase("a") + phrase("b")}recovery "officer" { age = "${officer.recipient}" }`));
const sealed = Buffer.from(await (await runIn(config).engine()).encrypt(file(state())));

/** Every way to open it: each member alone, and the recovery key with no configuration. */
const readers = await Promise.all(
  [
    runIn(config, { env: { TOFUCRYPT_SKIP_KEYS: "a" } }),
    runIn(config, { env: { TOFUCRYPT_SKIP_KEYS: "b" } }),
    runIn(folderWith({ key: officer.file }), { recoveryKeyFile: "key" }),
  ].map(async ({ opened }) => {
    const claim = { deployment: await (await opened).deployments.working(), workspace: "default" };
    return (text) => decrypt(claim, file(text), {});
  }),
);

/** The path to every field, member and list in a value. */
const pathsIn = (value) =>
  typeof value === "object"
    ? Object.keys(value).flatMap((name) => [[name], ...pathsIn(value[name]).map((rest) => [name, ...rest])])
    : [];
let paths;
edited(sealed, (group) => {
  paths = pathsIn(group);
});

const CHANGES = {
  remove: (parent, name) => (Array.isArray(parent) ? parent.splice(name, 1) : delete parent[name]),
  replace: (parent, name, { value }) => Object.assign(parent, { [name]: value }),
  repeat: (parent, name) =>
    Array.isArray(parent) ? parent.push(parent[name]) : Object.assign(parent, { [name.toUpperCase()]: parent[name] }),
  move: (parent, name) =>
    Array.isArray(parent)
      ? parent.push(...parent.splice(name, 1))
      : delete Object.assign(parent, { [`${name}x`]: parent[name] })[name],
  character(parent, name, { at, character }) {
    const text = parent[name];
    parent[name] = typeof text === "string" ? [...text].with(at % text.length, character).join("") : 1;
  },
};

test("a key group's file is refused by every member once any one field of its metadata is changed", async (t) => {
  for (const read of readers) assert.equal(String(Buffer.from((await read(sealed)).plaintext.bytes)), state());
  const material = fc.record({
    value: fc.oneof(fc.jsonValue({ maxDepth: 1 }), fc.base64String({ minLength: 4 })),
    at: fc.oneof(fc.nat(400), fc.constantFrom(-1, -2, -3)),
    character: fc.constantFrom(..."AQgw09+/=\n"),
  });
  const unchanged = edited(sealed, () => {});
  const cases = [fc.constantFrom(...paths), fc.constantFrom(...Object.values(CHANGES)), material];
  await check(
    t,
    300,
    fc.asyncProperty(...cases, async (path, change, given) => {
      const text = edited(sealed, (group) => {
        change(
          path.slice(0, -1).reduce((value, name) => value[name], group),
          path.at(-1),
          given,
        );
      });
      fc.pre(text !== unchanged);
      for (const read of readers) await assert.rejects(read(text), TofucryptError);
    }),
  );
});
