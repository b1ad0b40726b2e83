import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { posix, sep } from "node:path";
import { test } from "node:test";
import { ROOT } from "./support/run.ts";

const { dirname, join } = posix;

const BELOW_ENGINE = ["core", "format", "hcl", "cloud"];
const BELOW_DEPLOYMENTS = [...BELOW_ENGINE, "engine", "config", "stores", "groups"];
const BELOW_OPERATIONS = [...BELOW_DEPLOYMENTS, "deployments", "inventory", "preflight", "transaction", "review"];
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
  preflight: [...BELOW_DEPLOYMENTS, "deployments", "inventory"],
  transaction: [...BELOW_DEPLOYMENTS, "deployments", "inventory", "preflight"],
  operations: BELOW_OPERATIONS,
  cli: [...BELOW_OPERATIONS, "operations", "api"],
};

const layerOf = (path) => path.replace(/^src\//, "").split("/")[0];
const sources = ["src", "key-providers", "methods"]
  .flatMap((folder) =>
    readdirSync(join(ROOT, folder), { recursive: true }).map((name) => join(folder, name.replaceAll(sep, "/"))),
  )
  .filter((path) => path.endsWith(".ts") && !path.endsWith(".test.ts"))
  .map((path) => ({ path, text: readFileSync(join(ROOT, path), "utf8") }));

const edges = sources.flatMap(({ path, text }) =>
  Array.from(text.matchAll(/(?:^(?:import|export) (type )?[^;]*?from |import\()"(\.[^"]+)"/gm), ([, isType, to]) => ({
    from: path,
    to: join(dirname(path), to),
    isType,
  })),
);
const shown = (some) => some.map(({ from, to }) => `${from} -> ${to}`);

test("imports run one way", () => {
  assert.ok(edges.length > sources.length);
  const wrong = edges.filter(({ from, to }) => ![layerOf(from), ...MAY_IMPORT[layerOf(from)]].includes(layerOf(to)));
  assert.deepEqual(shown(wrong), []);
});

test("no import comes back to its file, not even for a type", () => {
  const [done, cycles] = [new Set(), []];
  const visit = (path, trail) => {
    if (trail.includes(path)) cycles.push([...trail.slice(trail.indexOf(path)), path].join(" -> "));
    else if (!done.has(path)) for (const { from, to } of edges) if (from === path) visit(to, [...trail, path]);
    if (!trail.includes(path)) done.add(path);
  };
  for (const { path } of sources) visit(path, []);
  assert.deepEqual(cycles, []);
});

test("in the inventory, finding builds on owning and unpacking, and they know nothing of it", () => {
  const jobOf = (path) => /^src\/inventory\/(\w+)\//.exec(path)?.[1];
  const inside = edges.filter(
    ({ from, to }) => layerOf(from) === "inventory" && jobOf(to) && jobOf(to) !== jobOf(from),
  );
  assert.ok(inside.length > 0);
  assert.deepEqual(shown(inside.filter(({ from }) => jobOf(from) !== "finding")), []);
});

test("the command calls only the library, and formats what it gives", () => {
  const calls = edges.filter(({ from, isType }) => layerOf(from) === "cli" && !isType);
  assert.deepEqual(shown(calls.filter(({ to }) => !["cli", "api", "core", "review"].includes(layerOf(to)))), []);
});

const FS_READS = new Set(
  `access close closeSync constants createReadStream existsSync fstatSync lstat lstatSync open openSync readFile
  readFileSync readSync readdir readdirSync readlinkSync realpath realpathSync stat statSync statfs`.split(/\s+/),
);
/** Whether it imports more of the file system than what reads, or opens a file to write. */
function changesDisk({ text }) {
  const lists = Array.from(text.matchAll(/import (?!type )([^;]*?) from "node:fs[^"]*"/g), ([, list]) => list);
  const names = lists.flatMap((list) => list.split(/[{},]/).map((name) => name.trim()));
  return (
    names.some((name) => name && !name.startsWith("type ") && !FS_READS.has(name)) ||
    /import\("node:fs|\bO_(WRONLY|RDWR|CREAT|TRUNC)\b|\bopen(Sync)?\([^)]*, "([wa]|r\+)/.test(text)
  );
}

test("only the transaction changes the disk or a store", () => {
  const imports = (name) => (file) => edges.some(({ from, to }) => from === file.path && to === `src/core/${name}`);
  const matches =
    (pattern) =>
    ({ text }) =>
      pattern.test(text);
  // A store carries out what the transaction asks of it. Each other exception writes nothing of the user's.
  const observing = ["deployments/observing/scratch.ts", "deployments/observing/stand-ins.ts"];
  const rules = [
    [
      changesDisk,
      [
        "stores",
        "core/write-file.ts",
        "core/private-folder.ts",
        "core/temporary-file.ts",
        "cli/prompt.ts",
        ...observing,
      ],
    ],
    [imports("write-file.ts"), ["stores"]],
    [imports("private-folder.ts"), observing],
    [matches(/\.lock\(|\.deleteVersion\(|\borphans\b[^\n]*\.lift\(|\blocked\b[^\n]*\.replace\(/i), ["stores"]],
  ];
  for (const [i, [isUser, exceptions]] of rules.entries()) {
    const users = sources.filter(isUser).map(({ path }) => path.replace(/^src\//, ""));
    assert.ok(users.map(layerOf).includes("transaction"), `rule ${i} matches nothing`);
    const isAllowed = (path) => ["transaction", ...exceptions].some((place) => [path, layerOf(path)].includes(place));
    assert.deepEqual(
      users.filter((path) => !isAllowed(path)),
      [],
      `rule ${i}`,
    );
  }
  // The AWS SDK takes a sign-in cache only as a file.
  assert.deepEqual(
    sources.filter(imports("temporary-file.ts")).map(({ path }) => path),
    ["src/cloud/aws/cli-sessions.ts"],
  );
});

test("only the preflight chooses a key for a store", () => {
  const choosers = sources.filter(({ text }) => /\bengine\.(sealer|encrypt)\(|\bmakeSealer\(/.test(text));
  // The library's `encrypt` gives its envelope to the caller.
  assert.deepEqual(
    choosers.map(({ path }) => path).filter((path) => layerOf(path) !== "engine"),
    ["src/api/encryption.ts", "src/preflight/key.ts"],
  );
});

test("no code decides by the text of an error's message", () => {
  const branching = /\.test\(\w+\.message\)|\bmessage\.(includes|match|startsWith|endsWith|replaceAll)\(/;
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
