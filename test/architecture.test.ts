import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { posix, sep } from "node:path";
import { test } from "node:test";
import { ROOT } from "./support/run.ts";

const { dirname, join } = posix;

const BELOW_ENGINE = ["core", "format", "hcl", "cloud"];
const BELOW_DEPLOYMENTS = [...BELOW_ENGINE, "engine", "config", "stores", "groups"];
const BELOW_OPERATIONS = [...BELOW_DEPLOYMENTS, "deployments", "inventory", "transaction", "review"];
const MAY_IMPORT = {
  core: ["package.json"],
  format: ["core"],
  hcl: ["core"],
  cloud: ["core"],
  "key-providers": ["core", "cloud"],
  methods: ["core", "cloud"],
  engine: BELOW_ENGINE,
  config: BELOW_ENGINE,
  stores: BELOW_ENGINE,
  groups: [...BELOW_ENGINE, "engine", "config", "methods"],
  review: ["core", "format", "hcl", "config"],
  "portable-plugins.ts": ["core", "key-providers", "methods"],
  api: [...BELOW_OPERATIONS, "operations", "plugins.ts"],
  "index.ts": ["core", "operations", "review", "api", "plugins.ts"],
  "browser.ts": ["api", "portable-plugins.ts"],
  "plugins.ts": ["core", "portable-plugins.ts", "key-providers", "methods", "stores", "groups"],
  deployments: BELOW_DEPLOYMENTS,
  inventory: [...BELOW_DEPLOYMENTS, "deployments"],
  transaction: [...BELOW_DEPLOYMENTS, "deployments", "inventory"],
  operations: BELOW_OPERATIONS,
  cli: [...BELOW_OPERATIONS, "operations", "plugins.ts"],
};

const layerOf = (path) => path.replace(/^src\//, "").split("/")[0];
const sources = ["src", "key-providers", "methods"]
  .flatMap((folder) =>
    readdirSync(join(ROOT, folder), { recursive: true }).map((name) => join(folder, name.replaceAll(sep, "/"))),
  )
  .filter((path) => path.endsWith(".ts") && !path.endsWith(".test.ts"))
  .map((path) => ({ path, text: readFileSync(join(ROOT, path), "utf8") }));

test("imports run one way", () => {
  const edges = sources.flatMap(({ path, text }) =>
    Array.from(text.matchAll(/(?:from |import\()"(\.[^"]+)"/g), ([, to]) => [path, join(dirname(path), to)]),
  );
  assert.ok(edges.length > sources.length);
  const wrong = edges.filter(([from, to]) => ![layerOf(from), ...MAY_IMPORT[layerOf(from)]].includes(layerOf(to)));
  assert.deepEqual(wrong, []);
});

test("only the transaction seals for a store, or changes what is stored", () => {
  const rules = [
    [/\.sealer\(|\.seal\(|\bmakeSealer\(/, ["engine"]],
    // The library's `encrypt` gives its envelope to the caller.
    [/\bengine\.encrypt\(/, ["api/encryption.ts"]],
    [/\.lock\(|\.deleteVersion\(|\blocked\b[^\n]*\.replace\(/i, ["stores"]],
    // A new configuration file, a pipe and the folder of `exec` are no stored states.
    [
      /\bwriteDurably\(|\bwriteFile(Sync)?\(/,
      ["core", "stores", "cli/commands/init.ts", "cli/streams.ts", "operations/exec/scratch.ts"],
    ],
  ];
  for (const [pattern, exceptions] of rules) {
    const users = sources.filter(({ text }) => pattern.test(text)).map(({ path }) => path.replace(/^src\//, ""));
    assert.ok(
      users.some((path) => layerOf(path) === "transaction"),
      `nothing matches ${pattern}`,
    );
    const isAllowed = (path) => ["transaction", ...exceptions].some((place) => [path, layerOf(path)].includes(place));
    assert.deepEqual(
      users.filter((path) => !isAllowed(path)),
      [],
      String(pattern),
    );
  }
});

test("no code decides by the text of an error's message", () => {
  const branching = /\.test\(\w+\.message\)|\berror\.message\.(includes|match)\(/;
  // V8 tells a lack of memory, and S3 an object lock, only in their texts.
  assert.deepEqual(
    sources.filter(({ text }) => branching.test(text)).map(({ path }) => path),
    ["src/core/system-error.ts", "src/stores/s3/history.ts"],
  );
});

test("only the command prints, exits or changes the process", () => {
  const forbidden = /\bconsole\.|process\.(stdout|stderr|stdin|exit|chdir)|process\.env[\w.[\]"]* =[^=]/;
  const offenders = sources.filter(({ path, text }) => layerOf(path) !== "cli" && forbidden.test(text));
  assert.deepEqual(
    offenders.map(({ path }) => path),
    [],
  );
});
