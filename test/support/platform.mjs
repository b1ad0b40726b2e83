// Which tests run where. Linux has everything, so nothing is left out there.

const { platform } = process;

/** What a test may need, and whether this platform has it. */
const HAS = {
  /** `sh` and its usual tools, and `#!` scripts. */
  sh: platform !== "win32",
  /** Paths with `/`, any character in a file's name, and names such as /dev/null. */
  posixPaths: platform !== "win32",
  /** Symbolic links, which Windows lets only some users make. */
  symlinks: platform !== "win32",
  /** A locked file can still be written by a program that ignores the lock. */
  advisoryLocks: platform !== "win32",
  /** Permission bits and owners. */
  modes: platform !== "win32",
  /** Signals that a process can catch, or be seen to die of. */
  signals: platform !== "win32",
  /** `mkfifo`. */
  fifos: platform !== "win32",
  /** /proc, util-linux's `script` and `setpriv`, and a wait on a named pipe that we can end with an exit code. */
  linux: platform === "linux",
};

/** The files whose set-up, or most of whose tests, need something. */
const FILES = {
  "key-providers/azure-vault.test.ts": ["sh"],
  "src/cloud/aws/client.test.ts": ["sh"],
  "src/core/program.test.ts": ["sh"],
  "src/stores/azurerm/backend.test.ts": ["sh"],
  "test/audit-report.test.ts": ["sh", "posixPaths"],
  "test/exec.test.ts": ["sh", "modes", "signals"],
  "test/file-limits.test.ts": ["sh"],
  "test/fuzz/audit.test.ts": ["sh"],
  "test/leaks.test.ts": ["sh", "posixPaths"],
  "test/program-errors.test.ts": ["sh"],
  "test/signals.test.ts": ["sh", "fifos", "signals"],
  "test/wrappers.test.ts": ["sh", "signals"],
};

function has(feature) {
  if (!(feature in HAS)) throw new Error(`no platform has ${feature}`);
  return HAS[feature];
}

/** The options of a test that needs these, as in `test("…", needs("sh"), …)`. */
export function needs(...features) {
  const lacking = features.filter((feature) => !has(feature));
  return { skip: lacking.length > 0 && `needs ${lacking.join(" and ")}` };
}

/** Why a whole file is left out here, or false. */
export const whyLeftOut = (path) => needs(...(FILES[path] ?? [])).skip;
