import yargs, { type Argv } from "yargs";
import { usageError } from "../core/errors.ts";
import { VERSION } from "../core/version.ts";
import type { Command, CommandsByJob, Flags } from "./command.ts";
import { GLOBAL_FLAGS } from "./flags.ts";
import { commandHelp, overview, sharedFlagsHelp } from "./help.ts";

export interface CommandLine {
  readonly command: Command;
  readonly flags: Record<string, unknown>;
  readonly operands: readonly string[];
}

const HELP_WIDTH = 100;

/** OpenTofu's spellings, with one dash. */
const SINGLE_DASH =
  /^-(var|var-file|chdir|backend-config|lock-timeout|detailed-exitcode|json|raw|state|show-sensitive|help|version)(=|$)/;

/** The command to run, or the text to print for --help, --version and completion. */
export async function parse(words: readonly string[], byJob: CommandsByJob): Promise<CommandLine | string> {
  if (words.join() === "--version") return `${VERSION}\n`;
  const width = Math.min(process.stdout.columns || HELP_WIDTH, HELP_WIDTH);
  if (words.join(" ") === "help flags") return sharedFlagsHelp(byJob, width);
  if (words[0] === "help") return parse([...words.slice(1), "--help"], byJob);
  const commands = Object.values(byJob).flat();
  const end = words.includes("--") ? words.indexOf("--") : words.length;
  const normalised = words.map((word, i) => (i < end && SINGLE_DASH.test(word) ? `-${word}` : word));
  let chosen: Command | undefined;
  // yargs passes on only the message of what a flag's parser throws, which would lose the hint.
  let refused: unknown;
  const keepingRefusals = (flags: Flags): Flags =>
    Object.fromEntries(
      Object.entries(flags).map(([name, flag]) => {
        const coerce = (value: unknown): unknown => {
          try {
            return flag.coerce?.(value);
          } catch (error) {
            refused = error;
            throw error;
          }
        };
        return [name, flag.coerce ? { ...flag, coerce } : flag];
      }),
    );

  const parser = yargs()
    .scriptName("tofucrypt")
    .locale("en")
    .parserConfiguration({
      "boolean-negation": false,
      "camel-case-expansion": false,
      "dot-notation": false,
      "greedy-arrays": false,
      "parse-numbers": false,
      "parse-positional-numbers": false,
      "short-option-groups": false,
      "populate--": true,
    })
    .options(GLOBAL_FLAGS)
    .strictOptions()
    .version(VERSION)
    .alias("help", "h")
    .fail((message) => {
      if (refused) throw refused;
      throw usageError(
        message.replace(/^./, (first) => first.toLowerCase()),
        helpHint(chosen),
      );
    });

  // yargs lays out its own help each time that it runs a command, which is slow. Usually the first word names ours.
  chosen = commands.find(({ name }) => name.split(" ").every((word, i) => word === words[i]));
  if (chosen) parser.options(keepingRefusals(chosen.flags));
  // Operands are not declared to yargs, which would turn "-" into an empty string.
  const declare = (parent: Argv, word: string, command: Command): unknown =>
    parent.command(word, command.summary, (sub) => {
      chosen = command;
      sub.options(keepingRefusals(command.flags)).strictOptions();
    });
  const ofKey = commands.filter(({ name }) => name.startsWith("key "));
  if (!chosen) {
    for (const command of commands) if (!ofKey.includes(command)) declare(parser, command.name, command);
    parser.command("key", "Add, use, remove or list keys", (sub) => {
      for (const command of ofKey) declare(sub, command.name.slice("key ".length), command);
      sub.strictOptions(false);
    });
  }
  // Otherwise yargs would take an operand called "completion" for that command.
  if (!chosen || normalised.includes("--get-yargs-completions"))
    parser.completion("completion", "Print a completion script for bash or zsh");

  let text = "";
  const parsed = await parser.parseAsync(normalised, {}, (_error: unknown, _parsed: unknown, output: string) => {
    text = output;
  });
  if (text && (parsed.help || words.includes("help")))
    return chosen ? commandHelp(chosen, width) : overview(byJob, width);
  if (text || normalised.includes("--get-yargs-completions")) return `${text}\n`;
  if (!chosen) {
    const [name] = parsed._;
    if (name === "key") throw usageError("key needs add, use, remove or list", helpHint(undefined));
    throw usageError(
      name === undefined
        ? "no command given"
        : `unknown command${/^[a-z-]{1,15}$/.test(String(name)) ? ` ${name}` : ""}`,
      helpHint(undefined),
    );
  }
  const rest = chosen.operands.includes(" -- ") ? [] : ((parsed["--"] as string[] | undefined) ?? []);
  const operands = [...parsed._.slice(chosen.name.split(" ").length), ...rest].map(String);
  checkCount(chosen, operands.length);
  checkToggles(normalised.slice(0, end), parsed);
  // As a path, it would stand for the whole working folder.
  if (operands.includes("")) throw usageError("an argument is empty", "check the shell variable that should fill it");
  return { command: chosen, flags: parsed, operands };
}

function checkCount(command: Command, count: number): void {
  const declared = (command.operands.split(" -- ")[0] as string).split(" ").filter(Boolean);
  const required = declared.filter((operand) => !operand.startsWith("["));
  const usage = `tofucrypt ${command.name} [flags] ${command.operands}`.trim();
  if (count < required.length) throw usageError(`${command.name} needs ${required[count]}`, `usage: ${usage}`);
  if (count > declared.length && !declared.at(-1)?.includes("...")) {
    throw usageError(`too many arguments for ${command.name}`, `usage: ${usage}`);
  }
}

/** yargs takes any value but "true" for false, so that --dry-run=1 would be a real run. */
function checkToggles(words: readonly string[], parsed: Record<string, unknown>): void {
  for (const word of words) {
    const [, flag, name = ""] = /^(--?([\w-]+))=(?!(true|false)$)/.exec(word) ?? [];
    if (typeof parsed[name] === "boolean")
      throw usageError(`${flag} takes no value`, `write ${flag} alone, or leave it out`);
  }
}

function helpHint(command: Command | undefined): string {
  return `see \`tofucrypt ${command ? `${command.name} ` : ""}--help\``;
}
