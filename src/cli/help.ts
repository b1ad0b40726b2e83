import type { Options } from "yargs";
import type { Command, CommandsByJob, Flags } from "./command.ts";
import { FLAG_GROUPS, GLOBAL_FLAGS } from "./flags.ts";

type Row = readonly [term: string, meaning: string];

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
  const rows = sections([...jobs, ["Flags of every command", rowsOf(GLOBAL_FLAGS)], ["Exit codes", EXIT_CODES]], width);
  return `Usage: tofucrypt COMMAND [flags]

Encrypts and decrypts OpenTofu states and plans, using your own encryption block.

${rows}
\`tofucrypt COMMAND --help\` shows a command's flags and examples. \`tofucrypt --version\` prints the version,
and \`tofucrypt completion\` prints a completion script for bash or zsh.
`;
}

export function commandHelp({ name, operands, summary, flags, examples }: Command, width: number): string {
  const groups = flagsByGroup(flags).map(([group = "Flags", some]) => [group, rowsOf(some)] as const);
  return `Usage: ${`tofucrypt ${name} [flags] ${operands}`.trim()}

${summary}.

Examples:
${examples.map(([line, description]) => `  # ${description}\n  tofucrypt ${line}\n`).join("")}
${sections([...groups, ["Flags of every command", rowsOf(GLOBAL_FLAGS)]], width)}`;
}

/** A command's own flags have no group, and come first. */
export function flagsByGroup(flags: Flags): (readonly [group: string | undefined, Flags])[] {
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

function sections(all: readonly (readonly [heading: string, readonly Row[]])[], width: number): string {
  return all
    .map(([heading, rows]) => {
      const indent = Math.max(8, ...rows.map(([term]) => term.length)) + 4;
      const line = new RegExp(`\\S.{0,${Math.max(width - indent, 30) - 1}}(?= |$)`, "g");
      const wrapped = (text: string): string => (text.match(line) ?? []).join(`\n${" ".repeat(indent)}`);
      return `${heading}:\n${rows.map(([term, meaning]) => `${`  ${term}`.padEnd(indent)}${wrapped(meaning)}\n`).join("")}`;
    })
    .join("\n");
}
