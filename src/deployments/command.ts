import { resolve } from "node:path";
import { isCredential } from "../config/backend.ts";
import type { NamedPath } from "../core/given-path.ts";
import { factsOf } from "../core/paths.ts";
import { commandLine, flagWords } from "../core/printable.ts";
import type { Inputs, Site } from "./inputs.ts";

// Commands for hints. Each works from where it is printed, and holds no secret.

/** Stands where the user must fill in a value that is secret, or that came through a pipe. */
const FILL_IN = "...";

/** The words of a command that works in the run's working folder, with these inputs. */
export function commandWords(site: Site, inputs: Inputs | undefined, words: readonly string[]): string[] {
  return [
    "tofucrypt",
    ...words,
    ...(inputs ? flagsFor(inputs) : []),
    ...(site.manifestFile ? flagWords("--manifest", site.manifestFile) : []),
    ...(site.noLockTable ? ["--no-lock-table"] : []),
    ...(site.folder === site.cwd ? [] : ["-C", site.folder]),
  ];
}

export function commandText(site: Site, inputs: Inputs | undefined, words: readonly string[]): string {
  return commandLine(...commandWords(site, inputs, words));
}

/** As `commandText`, for a command that must work in another `folder`, where the inputs' paths would not lead anywhere. */
export function commandTextIn(folder: string, site: Site, inputs: Inputs, words: readonly string[]): string {
  if (folder === site.folder) return commandText(site, inputs, words);
  const absolute = (word: string, i: number, all: readonly string[]): string =>
    /^--.*(-file|config|manifest)$/.test(all[i - 1] ?? "") && word !== FILL_IN && !word.includes("=")
      ? resolve(site.folder, word)
      : word;
  return commandLine(...commandWords({ ...site, folder }, inputs, words).map(absolute));
}

export function fileFlag(flag: string, { path, label }: NamedPath): string[] {
  return flagWords(flag, factsOf(path)?.kind === "file" ? label : FILL_IN);
}

function flagsFor(inputs: Inputs): string[] {
  const { variableFlags, backendFlags, config, passphrase, keyName } = inputs;
  const { fromConfigs = [], fromVarFiles = [], fromPassphrases = [] } = inputs;
  // Objects, addresses and connection strings can hold a credential under any name.
  const shown = (name: string, text: string): string =>
    isCredential(name, text) || /[{?@]/.test(text) || name === "conn_str" ? FILL_IN : text;
  return [
    inputs.declared?.selector ?? [],
    ...variableFlags.map((flag) =>
      "path" in flag ? fileFlag("--var-file", flag) : ["--var", `${flag.name}=${FILL_IN}`],
    ),
    ...backendFlags.map((flag) =>
      "path" in flag
        ? fileFlag("--backend-config", flag)
        : ["--backend-config", `${flag.name}=${shown(flag.name, flag.text)}`],
    ),
    config ? fileFlag("--config", config) : [],
    passphrase?.flag ?? [],
    keyName ? ["--key-name", keyName] : [],
    ...fromConfigs.map((file) => fileFlag("--from-config", file)),
    ...fromVarFiles.map((file) => fileFlag("--from-var-file", file)),
    ...fromPassphrases.map(({ flag }) => flag),
  ].flat();
}
