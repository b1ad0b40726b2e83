import type { ChildProcess } from "node:child_process";
import { constants } from "node:os";
import { isatty } from "node:tty";
import { exec as lend, sweepExecFolders } from "../../api/states.ts";
import { TofucryptError, usageError } from "../../core/errors.ts";
import { factsOf } from "../../core/paths.ts";
import { commandLine } from "../../core/printable.ts";
import { loadSpawn } from "../../core/spawn.ts";
import { systemCode } from "../../core/system-error.ts";
import type { Saved } from "../../operations/exec/save-edits.ts";
import type { Scratch } from "../../transaction/scratch.ts";
import { batchExit, printFailure } from "../batch-output.ts";
import { defineCommand, EXIT, type Invocation } from "../command.ts";
import { printFindings } from "../findings.ts";
import {
  BACKEND_FLAGS,
  FINDING_FLAGS,
  FROM_FLAGS,
  GUARD_FLAGS,
  KEY_FLAGS,
  repeated,
  SAME_KEY_FLAG,
  TARGET_FLAG,
  toggle,
  WRITE_FLAGS,
} from "../flags.ts";
import { optionsFor } from "../run.ts";

const FLAGS = {
  write: toggle("Lock the states, and store the changed ones if the command succeeds"),
  ...KEY_FLAGS,
  workspace: repeated("Use this workspace. Give it once for all the locations, or once for each, in their order"),
  deployment: {
    ...repeated("Use this deployment. Give it once for all the locations, or once for each, in their order"),
    alias: "d",
  },
  ...FINDING_FLAGS,
  ...SAME_KEY_FLAG,
  ...GUARD_FLAGS,
  ...TARGET_FLAG,
  ...FROM_FLAGS,
  ...BACKEND_FLAGS,
  ...WRITE_FLAGS,
} as const;
type Exec = Invocation<typeof FLAGS>;

const PLACEHOLDER = /\{(\d*)\}/g;

export const exec = defineCommand({
  name: "exec",
  operands: "LOCATION... -- COMMAND",
  summary: "Run a command on temporary decrypted copies, named by {} or by {1} and {2}",
  flags: FLAGS,
  examples: [
    ["exec . -- jq .serial {}", "Any tool that needs a plaintext file"],
    ["exec --write old new -- terraform state mv -state={1} -state-out={2} aws_vpc.a aws_vpc.a", "Between two keys"],
  ],

  async run(invocation) {
    const { flags, operands, words, terminal } = invocation;
    const command = words.includes("--") ? words.slice(words.indexOf("--") + 1) : [];
    if (!command[0]) throw usageError("exec needs a command", "usage: tofucrypt exec LOCATION... -- COMMAND");
    // A wrong placeholder is found before anything is decrypted.
    substitute(command, operands);
    await reportLeftovers(invocation);
    if (flags.write && operands.includes("-"))
      throw usageError("--write cannot store standard input", "name a file, a folder or a URL");
    const { workspace: workspaces = [], deployment: deployments = [] } = flags;
    const options = await optionsFor(
      { ...invocation, flags: { ...flags, workspace: workspaces.at(-1) } },
      flags.write ? "writing" : "reading",
    );
    const { status, locations, saved, findings } = await lend(
      {
        ...{ locations: operands, workspaces, deployments, write: flags.write },
        run: (paths, scratch) => runCommand(invocation, substitute(command, paths), scratch),
        report: (change) => reportChange(invocation, change),
      },
      options,
    );
    const ofFindings = printFindings(terminal, findings, flags.strict);
    if (flags["dry-run"]) {
      terminal.note(`Dry run: ${command[0]} would run on ${locations.join(" and ")}.`);
      return EXIT.findings;
    }
    return (
      status ||
      ofFindings ||
      batchExit(
        saved.flatMap(({ error }) => error?.code ?? []),
        false,
      )
    );
  },
});

/** `{}` alone stands for every path, and inside an argument for the only one. */
function substitute(command: readonly string[], paths: readonly string[]): string[] {
  return command.flatMap((word) => {
    if (word === "{}") return paths;
    return word.replace(PLACEHOLDER, (placeholder, number) => {
      const path = number === "" ? paths.length === 1 && paths[0] : paths[Number(number) - 1];
      if (path) return path;
      throw usageError(`${placeholder} does not match exactly one location`, `use {1} to {${paths.length}}`);
    });
  });
}

async function runCommand(
  { folder, terminal, onSignal, onAbruptEnd }: Exec,
  [file = "", ...args]: readonly string[],
  scratch: Scratch,
): Promise<number> {
  terminal.detail(`the plaintext is in ${scratch.folder}, ${scratch.inMemory ? "in memory" : "on disk"}`);
  const spawn = await loadSpawn();
  let child: ChildProcess;
  try {
    child = spawn(file, args, { cwd: folder, env: process.env, stdio: "inherit" });
  } catch (error) {
    throw notStarted(file, error);
  }
  return new Promise((resolve, reject) => {
    // A terminal sends these to the command itself, and a second interrupt makes OpenTofu quit without saving.
    const fromTerminal = [0, 1, 2].some(isatty) ? ["SIGINT", "SIGQUIT"] : [];
    onSignal((name) => {
      if (child.exitCode !== null || child.signalCode !== null) return false;
      // On Windows only the console raises a signal, for all of its programs, and passing one on would kill at once.
      if (process.platform !== "win32" && !fromTerminal.includes(name)) child.kill(name);
      return true;
    });
    onAbruptEnd(() => {
      const hint = "the next `tofucrypt exec` removes it, or says how to store a change that is still in it";
      if (factsOf(scratch.folder))
        terminal.error(new TofucryptError("io", `the plaintext stays in ${scratch.folder}`, { hint }));
    });
    child.on("error", (error) => {
      if (!child.pid) reject(notStarted(file, error));
    });
    child.on("exit", (status, killedBy) =>
      resolve(killedBy ? 128 + constants.signals[killedBy] : (status ?? EXIT.failure)),
    );
    try {
      if (child.pid) scratch.adopt(child.pid);
    } catch {
      // The command is running, so its folder must stay whatever happens here.
    }
  });
}

function notStarted(file: string, error: unknown): TofucryptError {
  const cause = systemCode(error) === "ENOENT" ? "command not found" : `cannot run it (${systemCode(error)})`;
  return new TofucryptError("io", `${file}: ${cause}`, { hint: "check the word after --; no shell is involved" });
}

function reportChange({ terminal }: Exec, { location, stored, rescue, error }: Saved): void {
  if (stored) terminal.note(`${location}: stored`);
  if (error) printFailure(terminal, location, error);
  if (!rescue) return;
  const message = `${location}: the change was not stored; it is kept, encrypted, in ${rescue.location}`;
  const hint = `to ${rescue.isState ? "store" : "look at"} it, run\n${rescue.command}`;
  terminal.error(new TofucryptError("io", message, { hint }));
}

async function reportLeftovers({ terminal }: Exec): Promise<void> {
  for (const { folder, unsaved } of await sweepExecFolders(process.env)) {
    if (unsaved.length === 0)
      terminal.warn(`removed ${folder}, which a killed run left with plaintext and no unsaved change`);
    // An earlier release did not record where its run was, and from here its location may name another state.
    for (const { path, location, push = [location, "-C", "FOLDER_OF_THAT_RUN"] } of unsaved) {
      terminal.warn(
        `a killed run left an unsaved change to ${location}, in plaintext. Remove ${folder} once you have stored it, ` +
          `with that run's environment, by: ${commandLine("tofucrypt", "push", path, ...push)}`,
      );
    }
  }
}
