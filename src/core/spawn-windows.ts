import type { ChildProcess } from "node:child_process";
import crossSpawn from "cross-spawn";
import { findProgram } from "./find-program.ts";
import type { Environment } from "./plugins.ts";

/** A `.cmd` or `.bat` file runs only through cmd.exe, for which cross-spawn quotes each argument. */
export function spawnOnWindows(
  file: string,
  args: readonly string[],
  options: { readonly cwd?: string; readonly env: Environment },
): ChildProcess {
  // cross-spawn's own search begins in the working folder, and leaves what it cannot find to cmd.exe.
  const found = findProgram(file, options.cwd ?? ".", options.env);
  if (!found) throw notStarted("ENOENT");
  if (!/\.(exe|com)$/i.test(found) && args.some((word) => /[\r\n]/.test(word)))
    throw notStarted("a batch file cannot take a line break in an argument");
  return crossSpawn(found, args, options);
}

function notStarted(code: string): Error {
  return Object.assign(new Error("the program was not started"), { code });
}
