// Writes docs/commands.md from the definitions that --help is made from: npm run docs
import { writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import type { Command, Flags } from "../src/cli/command.ts";
import { COMMANDS_BY_JOB } from "../src/cli/commands/index.ts";
import { GLOBAL_FLAGS } from "../src/cli/flags.ts";
import { flagRow, flagsByGroup } from "../src/cli/help.ts";

const INTRODUCTION = `# Commands

\`npm run docs\` writes this page from the definitions behind \`--help\`.

A LOCATION is a file, a folder, a [URL](backends.md#urls), or \`-\` for standard input. The default is the working folder,
except that \`encrypt\` and \`decrypt\` read standard input.

Data goes to standard output, and everything else to standard error. With \`--json\`, a command for many files prints one
object per line and then a summary. Later releases may add JSON fields, and never remove one. New files get mode 0600.
OpenTofu's spellings \`-var\`, \`-var-file\`, \`-backend-config\` and \`-chdir\` work too. \`NO_COLOR\` turns colours off.

| Exit | Meaning |
|---|---|
| 0 | done, or nothing to report |
| 1 | failure: usage, configuration, malformed input, a limit, I/O or a service; also when a [stop](findings.md) held a state back, one file of many failed, or no file was found |
| 2 | \`audit\` has findings, a dry run has work pending, or \`show --detailed-exitcode\` found changes |
| 3 | the file is a valid envelope, but no key opens it |
| 4 | the state is locked, or changed during the run; with many files, only if nothing else failed |
| 130, 143 | interrupted, with all locks released |

\`exec\` exits with its command's status. For completion in bash or zsh, run \`source <(tofucrypt completion)\`.
`;

function table(flags: Flags): string {
  const rows = Object.entries(flags).map(([name, flag]) => flagRow(name, flag));
  return `\n| Flag | Meaning |\n|---|---|\n${rows.map(([term, meaning]) => `| \`${term}\` | ${meaning} |\n`).join("")}`;
}

const anchor = (heading: string): string =>
  heading
    .toLowerCase()
    .replace(/[^\w ]/g, "")
    .replaceAll(" ", "-");

function section({ name, operands, summary, flags, examples }: Command): string {
  const parts = flagsByGroup(flags).map(([group, some]) => {
    const names = Object.keys(some).map((flag) => `\`--${flag}\``);
    return group ? `- [${group}](#${anchor(group)}): ${names.join(", ")}\n` : `${table(some).slice(1)}\n`;
  });
  const lines = examples.map(([line, description]) => `# ${description}\ntofucrypt ${line}\n`).join("");
  const usage = `tofucrypt ${name} ${operands}`.trim();
  return `### ${name}\n\n\`${usage}\`: ${summary}.\n\n\`\`\`text\n${lines}\`\`\`\n\n${parts.join("").trimEnd()}\n`;
}

export function commandReference(): string {
  const jobs = Object.entries(COMMANDS_BY_JOB).map(
    ([job, commands]) => `## ${job}\n\n${commands.map(section).join("\n")}`,
  );
  const shared: Flags = Object.assign(
    {},
    ...Object.values(COMMANDS_BY_JOB).flatMap((all) => all.map(({ flags }) => flags)),
  );
  const groups = flagsByGroup(shared).flatMap(([group, some]) => (group ? `### ${group}\n${table(some)}` : []));
  return [INTRODUCTION + table(GLOBAL_FLAGS), ...jobs, "## Shared flags\n", ...groups].join("\n");
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  writeFileSync(new URL("../docs/commands.md", import.meta.url), commandReference());
}
