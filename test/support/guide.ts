import assert from "node:assert/strict";
import { chmodSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { CLI, folderWith, ROOT, writeFiles } from "./run.ts";

const FENCED = /^```(\w*)\n(.*?)^```$/gms;

/** The anchor that GitHub gives a heading. */
const anchorOf = (heading) =>
  heading
    .toLowerCase()
    .replace(/[^\w -]/g, "")
    .replaceAll(" ", "-");

/** The text under each heading of a page, its subsections included, by anchor. Of two equal headings, the first counts. */
export function sectionsOf(text) {
  const prose = text.replace(FENCED, (block) => " ".repeat(block.length));
  const headings = Array.from(prose.matchAll(/^(#+) (.*)/gm));
  const sections = headings.map(({ 1: level, 2: heading, index }) => {
    const next = headings.find((other) => other.index > index && other[1].length <= level.length);
    return [anchorOf(heading), text.slice(index, next?.index)];
  });
  return new Map(sections.reverse());
}

/** The fenced blocks of a page, or of the section whose heading or anchor follows `#`, as `[language, text]`. */
export function codeBlocks(page) {
  const [path, heading] = page.split("#");
  const whole = readFileSync(join(ROOT, path), "utf8");
  const text = heading ? sectionsOf(whole).get(anchorOf(heading)) : whole;
  assert.ok(text, `${path} has no heading "${heading}"`);
  return Array.from(text.matchAll(FENCED), ([, language, code]) => [language, code]);
}

/**
 * A page as one shell script: `sh` blocks run, and an `hcl` block is written to the file that its first line names.
 * An `output` block must be what the `sh` block before it printed, on both streams. See shown-output.cjs.
 */
export function scriptOf(page) {
  const steps = codeBlocks(page).map(([language, code], i, all) => {
    const file = language === "hcl" && /^# (\S+)\n/.exec(code)?.[1];
    if (file) return `cat > ${file} <<'END_OF_FILE'\n${code}END_OF_FILE\n`;
    if (language === "output") assert.equal(all[i - 1]?.[0], "sh", `${page}: an output block follows no command`);
    if (language !== "sh") return "";
    return all[i + 1]?.[0] === "output" ? checking(code, all[i + 1][1]) : code;
  });
  return `set -euo pipefail\n${steps.join("")}`;
}

function checking(code, shown) {
  const folder = folderWith({ shown });
  const [expected, actual] = ["shown", "actual"].map((name) => `"${join(folder, name)}"`);
  return `exec 8>&2; trap 'cat ${actual} >&8' EXIT
{\n${code}} > ${actual} 2>&1
trap - EXIT; cat ${actual}
"${process.execPath}" "${join(ROOT, "test/support/shown-output.cjs")}" ${expected} ${actual}\n`;
}

/** A PATH on which `tofucrypt` is the built command, and each of `programs` is the given path. */
export function pathWith(programs = {}) {
  const all = Object.entries({ tofucrypt: CLI, ...programs });
  const folder = folderWith(Object.fromEntries(all.map(([name, path]) => [name, `#!/bin/sh\nexec "${path}" "$@"\n`])));
  for (const [name] of all) chmodSync(join(folder, name), 0o755);
  if (process.platform === "win32") writeFiles(folder, { "tofucrypt.cmd": `@node "${CLI}" %*\r\n` });
  return folder + delimiter + process.env.PATH;
}
