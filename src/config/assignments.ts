import { configError, usageError } from "../core/errors.ts";
import { givenPath, type NamedPath } from "../core/given-path.ts";
import type { Environment } from "../core/plugins.ts";
import { checkRegular, type Folder, filesIn } from "./folder.ts";
import type { InputFiles } from "./input-files.ts";
import type { Assignment } from "./variables.ts";

/** A `-var` or a `-var-file`. Their order matters, so they travel in one list. */
export type VariableFlag = { readonly name: string; readonly assignment: Assignment } | VariableFile;

export interface VariableFile extends NamedPath {
  /** OpenTofu loads it without being told to. */
  readonly automatic?: boolean;
  /** The manifest or a wrapper names it. */
  readonly declared?: boolean;
}

export function isVariableFile(name: string): boolean {
  return /\.tfvars(\.json)?$/.test(name);
}

/** Every source of variables but TF_VAR_*, from the weakest to the strongest. */
export async function variableSources(
  folder: Folder,
  env: Environment,
  flags: readonly VariableFlag[],
): Promise<VariableFlag[]> {
  const files = [...(await filesIn(folder))];
  const automatic = [
    ...files.filter(([name]) => /^terraform\.tfvars(\.json)?$/.test(name)),
    ...files.filter(([name]) => /\.auto\.tfvars(\.json)?$/.test(name)),
  ].map(([, file]) => ({ ...file, automatic: true }));
  for (const { path, label, read } of automatic) if (!read) await checkRegular(path, label);
  return [...automatic, ...variableFlags(addedWords(env, WRITING_COMMANDS), folder.path), ...flags];
}

/** The strongest assignment of each variable. Nothing is evaluated yet. */
export async function collectAssignments(
  env: Environment,
  sources: readonly VariableFlag[],
  files: InputFiles,
  envOrigins: Readonly<Record<string, string>> = {},
): Promise<Map<string, Assignment>> {
  const assignments = new Map<string, Assignment>();
  for (const [name, text] of Object.entries(env)) {
    if (name.startsWith("TF_VAR_") && text !== undefined)
      assignments.set(name.slice(7), { text, origin: envOrigins[name] ?? name, declared: name in envOrigins });
  }
  for (const source of sources) {
    if ("assignment" in source) assignments.set(source.name, source.assignment);
    else {
      for (const [name, { expression }] of (await files.body(source)).attributes())
        assignments.set(name, {
          expression,
          origin: source.label,
          file: source,
          declared: source.automatic || source.declared,
        });
    }
  }
  return assignments;
}

/** Picks `-var` and `-var-file`, with one dash or two, out of a command line. Paths start at `base`. */
export function variableFlags(words: readonly string[], base: string): VariableFlag[] {
  const flags: VariableFlag[] = [];
  for (let i = 0; i < words.length && words[i] !== "--"; i++) {
    const match = /^--?(var|var-file)(?:=(.*))?$/s.exec(words[i] as string);
    if (!match) continue;
    const value = match[2] ?? words[++i] ?? "";
    const equals = value.indexOf("=");
    const name = value.slice(0, equals);
    if (match[1] === "var-file") flags.push(givenPath(base, value, "--var-file"));
    else if (equals > 0) flags.push({ name, assignment: { text: value.slice(equals + 1), origin: `--var ${name}` } });
    else throw usageError("--var needs NAME=VALUE", "for example, --var region=eu-west-1");
  }
  return flags;
}

/** OpenTofu writes its files in these commands, so the variables given to them are the ones that make the key. */
export const WRITING_COMMANDS = ["plan", "apply"];

/** The words that TF_CLI_ARGS and its kin add to these commands. */
export function addedWords(env: Environment, commands: readonly string[]): string[] {
  const names = ["TF_CLI_ARGS", ...commands.map((command) => `TF_CLI_ARGS_${command}`)];
  return names.flatMap((name) => shellWords(env[name] ?? ""));
}

/** Splits as OpenTofu splits TF_CLI_ARGS: quotes and backslashes count, and nothing is expanded. */
function shellWords(line: string): string[] {
  const part = /'([^']*)'|"((?:[^"\\]|\\.)*)"|((?:[^\s'"\\;&|<>`()]|\\.)+)/gs;
  if (line.replace(part, "").trim() !== "") {
    throw configError("TF_CLI_ARGS has an open quote or an unquoted shell character", "quote each value in it");
  }
  const words = line.match(new RegExp(`(?:${part.source})+`, "gs")) ?? [];
  return words.map((word) =>
    word.replace(part, (_, single, double, bare) => single ?? (double ?? bare).replace(/\\(.)/gs, "$1")),
  );
}
