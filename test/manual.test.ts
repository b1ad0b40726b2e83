import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { test } from "node:test";
import { FINDING_LEVELS } from "../src/core/findings.ts";
import { REMARKS } from "../src/operations/audit/result.ts";
import { sectionsOf } from "./support/guide.ts";
import { ROOT } from "./support/run.ts";

const read = (path) => readFileSync(resolve(ROOT, path), "utf8");
const filesIn = (folder, pattern) =>
  readdirSync(join(ROOT, folder), { recursive: true })
    .filter((name) => pattern.test(name))
    .map((name) => join(folder, name));

const PAGES = [...readdirSync(ROOT).filter((name) => name.endsWith(".md")), ...filesIn("docs", /\.md$/)];
const SOURCES = ["src", "key-providers", "methods"].flatMap((folder) => filesIn(folder, /(?<!\.test)\.ts$/));

/** Each link of a page that stays in the repository, with its path from the top. */
function linksOf(page) {
  const targets = read(page).match(/(?<=\]\()(?!https:)[^)\s]+(?=\))/g) ?? [];
  return targets.map((target) => (target.startsWith("#") ? page + target : join(dirname(page), target)));
}

function isDead(link) {
  const [path, anchor] = link.split("#");
  return !existsSync(join(ROOT, path)) || (anchor !== undefined && !sectionsOf(read(path)).has(anchor));
}

function assertAlive(files, linksIn) {
  const links = files.flatMap((file) => linksIn(file).map((link) => ({ file, link })));
  assert.ok(links.some(({ link }) => link.includes("#")));
  assert.deepEqual(
    links.filter(({ link }) => isDead(link)),
    [],
  );
}

test("every link in the manual and the changelog leads to a file, and to a heading in it", () => {
  assertAlive(PAGES, linksOf);
});

test("every page and heading that a message, a comment or an example names exists", () => {
  const files = [...SOURCES, ...filesIn("docs/examples", /\.(yml|rego|tofu|tf)$/)];
  assertAlive(files, (file) => read(file).match(/\bdocs\/[\w-]+\.md(#[\w-]+)?/g) ?? []);
});

test("every code has a row with a cause and a fix, and every row is for a code that exists", () => {
  const rows = read("docs/findings.md").match(/(?<=^\| )`.*?`(?= \| [^|]+ \| [^|]+ \|$)/gm);
  const listed = rows.flatMap((row) => row.replaceAll("`", "").split(", "));
  assert.deepEqual(new Set(listed), new Set(Object.keys({ ...FINDING_LEVELS, ...REMARKS })));
});

test("the README links to every page", () => {
  const linked = linksOf("README.md").map((link) => link.split("#")[0]);
  assert.deepEqual(
    PAGES.filter((page) => page !== "README.md" && !linked.includes(page)),
    [],
  );
});
