import { resolve } from "node:path";
import { realPath } from "../../core/paths.ts";
import type { TofuCall } from "../../core/stand-in.ts";

/** A call's words, as `tofu` takes them apart. */
export interface CommandLine {
  /** Such as "plan". */
  readonly command: string;
  /** After `-chdir`. */
  readonly folder: string;
  /** Those after the command. */
  readonly words: readonly string[];
  /** Without their dashes, as in "json" and "backend=false". */
  readonly flags: readonly string[];
  readonly operands: readonly string[];
}

/** The flags whose value may be the next word. */
const WITH_VALUE =
  /^--?(var|var-file|backend-config|out|target|exclude|replace|state|state-out|backup|lock-timeout|parallelism|plugin-dir|from-module|generate-config-out|lockfile)$/;

export function commandLineOf({ words: all, cwd }: TofuCall): CommandLine {
  const at = all.findIndex((word) => !word.startsWith("-"));
  const [before, words] = at < 0 ? [all, []] : [all.slice(0, at), all.slice(at + 1)];
  const isVersion = before.some((word) => /^--?(v|version)$/.test(word));
  const chdir = before.find((word) => word.startsWith("-chdir="))?.slice("-chdir=".length);
  const own = words.filter((_, i) => !WITH_VALUE.test(words[i - 1] ?? ""));
  return {
    command: isVersion ? "version" : (all[at] ?? "help"),
    folder: realPath(resolve(cwd, chdir ?? ".")),
    words,
    flags: [...before, ...own].flatMap((word) => /^--?(.*)$/s.exec(word)?.[1] ?? []),
    operands: own.filter((word) => !word.startsWith("-")),
  };
}

/** The values of one flag, in either of its forms. */
export function valuesOf(flag: string, words: readonly string[]): string[] {
  return words.flatMap((word, i) => {
    const [, name, value = words[i + 1]] = /^--?([^=]+)(?:=(.*))?$/s.exec(word) ?? [];
    return name === flag && value !== undefined ? [value] : [];
  });
}
