import { hclLiteral } from "../../config/literal.ts";
import { memo } from "../../core/memo.ts";
import { printable } from "../../core/printable.ts";
import { blockText } from "../../hcl/syntax/editor.ts";
import type { Layouts } from "./layouts.ts";
import type { Guess } from "./trial.ts";

/** A manifest for the user to check. `top` names a root module in the manifest's own folder. */
export function manifestText({ guesses, unplaced, units }: Layouts, top: string): string {
  const alike = new Map<string, Guess[]>();
  for (const guess of guesses)
    memo(alike, JSON.stringify([labelOf(guess, top), inputsOf(guess), !guess.environment]), () => []).push(guess);
  const blocks = Array.from(alike.values(), (group) => {
    const [first] = group as [Guess];
    const each = first.environment && { for_each: `toset(${hclLiteral(group.map(({ environment }) => environment))})` };
    const doubts = new Map<string, (string | undefined)[]>();
    for (const { doubt, environment } of group) if (doubt) memo(doubts, doubt, () => []).push(environment);
    const marks = Array.from(
      doubts,
      ([doubt, names]) => `# ${printable(`UNSETTLED ${names.join(", ")}`.trim())}: ${printable(doubt)}\n`,
    );
    return marks.join("") + blockText(`deployment ${hclLiteral(labelOf(first, top))}`, { ...each, ...inputsOf(first) });
  });
  const comments = [
    "Proposed from the names of the files here. Check it with `tofucrypt list`.",
    "If a key comes from the environment, give each deployment its own:",
    '  env = { TF_VAR_state_passphrase = env("PASSPHRASE_${upper(each.key)}") }',
    ...(units > 0 ? ["Terragrunt units need no entry."] : []),
    ...(unplaced.length > 0 ? ["No deployment below uses these files:", ...unplaced.map((path) => `  ${path}`)] : []),
  ];
  return `${[comments.map((line) => `# ${printable(line)}`).join("\n"), ...blocks].join("\n\n")}\n`;
}

function labelOf({ dir }: Guess, top: string): string {
  return (dir === "." ? top : dir).replace(/[^\p{L}\p{N}_./@+-]/gu, "_").replace(/^[./@+-]/, "_");
}

/** With `each.key` where the environment's name stands, so that environments which are alike share a block. */
function inputsOf({
  dir,
  environment,
  workspace,
  backendFiles,
  variableFiles,
  command,
}: Guess): Record<string, string> {
  const isPlain = environment !== undefined && /^[\w-]+$/.test(environment);
  const general = (path: string): string =>
    isPlain
      ? hclLiteral(path).replace(
          new RegExp(`(?<![A-Za-z0-9$%\\\\])${environment}(?![A-Za-z0-9])`, "g"),
          () => "${each.key}",
        )
      : hclLiteral(path);
  const list = (paths: readonly string[]): string => `[${paths.map(general).join(", ")}]`;
  if (command) {
    // An environment may have the name of a target.
    const words = command.words.map((word) => (word.includes("=") ? general(word) : hclLiteral(word)));
    return { dir: hclLiteral(command.dir), command: `[${words.join(", ")}]` };
  }
  return {
    dir: hclLiteral(dir),
    ...(workspace && { workspace: "each.key" }),
    ...(backendFiles.length > 0 && { backend_config: list(backendFiles) }),
    ...(variableFiles.length > 0 && { var_files: list(variableFiles) }),
  };
}
