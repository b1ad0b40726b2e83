import { chmodSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { CLI, folderWith, ROOT, writeFiles } from "./run.ts";

/** The fenced blocks of a page, or of the one section that follows `#`, as `[language, text]`. */
export function codeBlocks(page) {
  const [path, heading] = page.split("#");
  const whole = readFileSync(join(ROOT, path), "utf8");
  const text = heading ? whole.split(/^## /m).find((section) => section.startsWith(`${heading}\n`)) : whole;
  return Array.from(text.matchAll(/^```(\w+)\n(.*?)^```$/gms), ([, language, code]) => [language, code]);
}

/** A page as one shell script: `sh` blocks run, and an `hcl` block is written to the file that its first line names. */
export function scriptOf(page) {
  const steps = codeBlocks(page).map(([language, code]) => {
    const file = language === "hcl" && /^# (\S+)\n/.exec(code)?.[1];
    return file ? `cat > ${file} <<'END_OF_FILE'\n${code}END_OF_FILE\n` : language === "sh" ? code : "";
  });
  return `set -euo pipefail\n${steps.join("")}`;
}

/** A PATH on which `tofucrypt` is the built command, and each of `programs` is the given path. */
export function pathWith(programs = {}) {
  const all = Object.entries({ tofucrypt: CLI, ...programs });
  const folder = folderWith(Object.fromEntries(all.map(([name, path]) => [name, `#!/bin/sh\nexec "${path}" "$@"\n`])));
  for (const [name] of all) chmodSync(join(folder, name), 0o755);
  if (process.platform === "win32") writeFiles(folder, { "tofucrypt.cmd": `@node "${CLI}" %*\r\n` });
  return folder + delimiter + process.env.PATH;
}
