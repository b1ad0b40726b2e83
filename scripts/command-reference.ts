// Writes docs/commands.md from the definitions that --help is made from: npm run docs
import { writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import type { Command, Flags } from "../src/cli/command.ts";
import { COMMANDS_BY_JOB } from "../src/cli/commands/index.ts";
import { JSON_FLAG, YES_FLAG } from "../src/cli/flags.ts";
import { flagRow, sharedFlags } from "../src/cli/help.ts";

const INTRODUCTION = `# Commands

This page lists each command with its own flags, and then the [shared flags](#shared-flags). \`tofucrypt COMMAND --help\`
adds examples, and says which shared flags the command takes. \`npm run docs\` writes this page.

A LOCATION is a file, a folder, a [URL](backends.md#urls), or \`-\` for standard input. The default is the working folder,
except that \`encrypt\` and \`decrypt\` read standard input.

Data goes to standard output, and everything else to standard error. With \`--json\`, a command for many files prints one
object per line and then a summary. New files get mode 0600.
OpenTofu's spellings \`-var\`, \`-var-file\`, \`-backend-config\` and \`-chdir\` work too. \`NO_COLOR\` turns colours off.

| Exit | Meaning |
|---|---|
| 0 | done, or nothing to report |
| 1 | failure: usage, configuration, malformed input, a limit, I/O or a service; also when a [stop](findings.md) held a state back, one file of many failed, or no file was found |
| 2 | \`audit\` has findings, a dry run has work pending, \`scrub\` or \`backup\` fell short, or a flag asked for this code on changes |
| 3 | the file is a valid envelope, but no key opens it |
| 4 | the state is locked, or changed during the run; with many files, only if nothing else failed |
| 130, 143 | interrupted, with all locks released. If one is left, the exit code is 1 |

\`exec\` exits with its command's status. For completion in bash or zsh, run \`source <(tofucrypt completion)\`.
`;

/** Most commands have these, so the page describes them once. */
const COMMON: Flags = { ...JSON_FLAG, ...YES_FLAG };
const isCommon = (flag: Flags[string]): boolean => Object.values(COMMON).includes(flag);

function list(flags: Flags): string {
  const rows = Object.entries(flags).map(([name, flag]) => flagRow(name, flag));
  return rows.map(([term, meaning]) => `- \`${term}\`: ${meaning}.\n`).join("");
}

function section({ name, operands, summary, flags }: Command): string {
  const own = Object.fromEntries(Object.entries(flags).filter(([, flag]) => !flag.group && !isCommon(flag)));
  return `${`### \`${`${name} ${operands}`.trim()}\`\n\n${summary}.\n\n${list(own)}`.trimEnd()}\n`;
}

export function commandReference(): string {
  const jobs = Object.entries(COMMANDS_BY_JOB).map(
    ([job, commands]) => `## ${job}\n\n${commands.map(section).join("\n")}`,
  );
  const groups = sharedFlags(COMMANDS_BY_JOB).map(([group, some]) => `### ${group}\n\n${list(some)}`);
  return [INTRODUCTION, ...jobs, `## Shared flags\n\nMany commands take these two:\n\n${list(COMMON)}`, ...groups].join(
    "\n",
  );
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  writeFileSync(new URL("../docs/commands.md", import.meta.url), commandReference());
}
