import { join, relative, sep } from "node:path";
import { ancestors, isInside } from "../../core/paths.ts";
import { textOf } from "../../deployments/root-folder.ts";
import type { Guess } from "./trial.ts";

// A Makefile that picks a variable file by one of its variables, as `make plan ENV=prod` picks envs/prod.tfvars.
// It is only read: what a Makefile does is not known before the user has looked at the proposal.

const NAMES = ["GNUmakefile", "makefile", "Makefile"];
const VARIABLE = /\$[({](\w+)[)}]/;

/** The environments of the one root module below such a Makefile. `top` is the working folder. */
export function guessMake(top: string, root: string, roots: readonly string[], files: readonly string[]): Guess[] {
  for (const folder of ancestors(root).filter((each) => isInside(top, each))) {
    if (roots.some((other) => other !== root && isInside(folder, other))) break;
    const text = NAMES.map((name) => textOf(join(folder, name))).find(Boolean) ?? "";
    const targets = ["init", "plan"].filter((target) => new RegExp(`^${target}[ \\t]*:(?!=)`, "m").test(text));
    const choice = targets.includes("plan") ? chosenFile(text) : undefined;
    if (!choice) continue;
    const from = (start: string, path: string): string => relative(start, path).replaceAll(sep, "/") || ".";
    const guesses = new Map<string, Guess>();
    for (const path of files.filter((each) => isInside(folder, each))) {
      const environment = choice.pattern.exec(from(folder, path))?.[1];
      if (!environment) continue;
      guesses.set(environment, {
        ...{ dir: from(top, root), environment, backendFiles: [], variableFiles: [from(root, path)] },
        command: { dir: from(top, folder), words: ["make", ...targets, `${choice.variable}=${environment}`] },
        doubt: "this command has not been run. Every later run of tofucrypt runs it, so check that it only plans",
      });
    }
    if (guesses.size > 0) return [...guesses.values()];
  }
  return [];
}

/** The first variable file whose path has just one variable that the Makefile leaves to its caller. */
function chosenFile(text: string): { variable: string; pattern: RegExp } | undefined {
  const isOpen = (name: string): boolean =>
    !/^(CURDIR|PWD)$/.test(name) && !new RegExp(`^(export )?${name}[ \\t]*:*=.*\\$`, "m").test(text);
  for (const word of text.split(/[\s="']+/).filter((each) => /\.tfvars(\.json)?$/.test(each))) {
    const parts = word.split(VARIABLE);
    const [at, other] = parts.flatMap((part, i) => (i % 2 && isOpen(part) ? i : []));
    if (at !== parts.length - 2 || other) continue;
    const escaped = (part = ""): string => part.replace(/^(\.*\/)+(?=.)|^\/$/, "").replace(/\W/g, "\\$&");
    const after = parts[at + 1]?.replace(/\W/g, "\\$&");
    return { variable: parts[at] as string, pattern: new RegExp(`(?:^|/)${escaped(parts[at - 1])}([\\w-]+)${after}$`) };
  }
  return undefined;
}
