import type { Options } from "yargs";
import type { Command, CommandsByJob, Flags } from "./command.ts";
import { FLAG_GROUPS, GLOBAL_FLAGS } from "./flags.ts";

type Row = readonly [term: string, meaning: string];
type Section = readonly [heading: string, readonly Row[]];

const EVERY_COMMAND = "Flags of every command";

const EXIT_CODES: readonly Row[] = [
  ["0", "Done"],
  ["1", "Failed"],
  ["2", "There are findings, or a dry run found work to do"],
  ["3", "No key opens the file"],
  ["4", "The state is locked, or changed during the run"],
  ["130, 143", "Interrupted"],
];

export function overview(commands: CommandsByJob, width: number): string {
  const jobs = Object.entries(commands).map(
    ([job, all]) => [job, all.map(({ name, summary }): Row => [name, summary])] as const,
  );
  const rows = sections([...jobs, [EVERY_COMMAND, rowsOf(GLOBAL_FLAGS)], ["Exit codes", EXIT_CODES]], width);
  return `Usage: tofucrypt COMMAND [flags]

Encrypts and decrypts OpenTofu states and plans, using your own encryption block.

${rows}
\`tofucrypt COMMAND --help\` shows a command's flags and examples. \`tofucrypt help flags\` explains
the shared flags. \`tofucrypt completion\` prints a completion script for bash or zsh, and
\`tofucrypt --version\` the version.
`;
}

/** A command's help only names the flags of these groups, so that it fits two screens. */
const NAMED_ONLY: readonly (string | undefined)[] = [
  FLAG_GROUPS.oldKeys,
  FLAG_GROUPS.otherKeys,
  FLAG_GROUPS.batches,
  FLAG_GROUPS.rare,
  EVERY_COMMAND,
];

export function commandHelp({ name, operands, summary, flags, examples }: Command, width: number): string {
  const groups = [...flagsByGroup(flags), [EVERY_COMMAND, GLOBAL_FLAGS] as const];
  const described = groups
    .filter(([group]) => !NAMED_ONLY.includes(group))
    .map(([group = "Flags", some]): Section => [group, rowsOf(some)]);
  const named = groups
    .filter(([group]) => NAMED_ONLY.includes(group))
    .map(([group = "", some]): Row => [group, `--${Object.keys(some).join(" --")}`]);
  return `Usage: ${`tofucrypt ${name} [flags] ${operands}`.trim()}

${summary}.

Examples:
${examples.map(([line, description]) => `  # ${description}\n  tofucrypt ${line}\n`).join("")}
${sections([...described, ["More flags, which `tofucrypt help flags` explains", named]], width)}`;
}

export function sharedFlagsHelp(commands: CommandsByJob, width: number): string {
  const groups = sharedFlags(commands).map(([group, some]): Section => [group, rowsOf(some)]);
  return `Several commands share these flags. \`tofucrypt COMMAND --help\` says which ones a command takes.

${sections(groups, width)}`;
}

/** Every flag that has a group, and those of every command. */
export function sharedFlags(commands: CommandsByJob): (readonly [group: string, Flags])[] {
  const all = Object.values(commands)
    .flat()
    .flatMap(({ flags }) => Object.entries(flags));
  const groups = Object.values(FLAG_GROUPS).map(
    (group) => [group, Object.fromEntries(all.filter(([, flag]) => flag.group === group))] as const,
  );
  return [...groups, [EVERY_COMMAND, GLOBAL_FLAGS]];
}

/** A command's own flags have no group, and come first. */
function flagsByGroup(flags: Flags): (readonly [group: string | undefined, Flags])[] {
  return [undefined, ...Object.values(FLAG_GROUPS)]
    .map(
      (group) => [group, Object.fromEntries(Object.entries(flags).filter(([, flag]) => flag.group === group))] as const,
    )
    .filter(([, some]) => Object.keys(some).length > 0);
}

export function flagRow(name: string, { alias, nargs, array, describe }: Options): Row {
  return [
    `${alias ? `-${alias}, ` : ""}--${name}${nargs ? " VALUE" : ""}`,
    `${describe}${array ? ". May be repeated" : ""}`,
  ];
}

function rowsOf(flags: Flags): Row[] {
  return Object.entries(flags).map(([name, flag]) => flagRow(name, flag));
}

function sections(all: readonly Section[], width: number): string {
  return all
    .map(([heading, rows]) => {
      const indent = Math.max(8, ...rows.map(([term]) => term.length)) + 4;
      const line = new RegExp(`\\S.{0,${Math.max(width - indent, 30) - 1}}(?= |$)`, "g");
      const wrapped = (text: string): string => (text.match(line) ?? []).join(`\n${" ".repeat(indent)}`);
      return `${heading}:\n${rows.map(([term, meaning]) => `${`  ${term}`.padEnd(indent)}${wrapped(meaning)}\n`).join("")}`;
    })
    .join("\n");
}
