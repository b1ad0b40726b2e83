import { isDeepStrictEqual } from "node:util";
import { addedWords, type VariableFlag, variableFlags, WRITING_COMMANDS } from "../../config/assignments.ts";
import { type BackendFlag, backendFlag } from "../../config/backend.ts";
import { filesIn, selectedWorkspace } from "../../config/folder.ts";
import { refusal, type TofucryptError } from "../../core/errors.ts";
import { memo } from "../../core/memo.ts";
import { realPath } from "../../core/paths.ts";
import type { Environment } from "../../core/plugins.ts";
import type { Program, TofuAnswer, TofuCall } from "../../core/stand-in.ts";
import type { Base } from "../candidate.ts";
import type { OtherCall } from "../inputs.ts";
import type { RootFolder } from "../root-folder.ts";
import { type CommandLine, commandLineOf, valuesOf } from "./command-line.ts";
import { printed } from "./outputs.ts";
import { type Place, Snapshot } from "./snapshot.ts";

/** What `tofu` would have had in one call. It holds secrets. */
export interface Seen {
  readonly program: Program;
  readonly folder: RootFolder;
  /** Without TF_CLI_ARGS, whose flags are among those below. */
  readonly env: Environment;
  /** The one that the wrapper selected, was told of, or named in TF_WORKSPACE. */
  readonly workspace: string | undefined;
  readonly hasAskedWorkspace: boolean;
  readonly isInitialised: boolean;
  readonly variableFlags: readonly VariableFlag[];
  /** Undefined if the wrapper left the backend as an earlier `init` saved it. */
  readonly backendFlags: readonly BackendFlag[] | undefined;
  /** The list grows until the wrapper has ended. */
  readonly otherCalls: readonly OtherCall[];
  readonly snapshot: Snapshot;
}

export interface Listener {
  /** The environment that the wrapper started with. */
  readonly env: Environment;
  readonly version: string;
  /** The one that the user says is selected. */
  readonly workspace: string | undefined;
  placeOf(folder: string, command: string): Promise<Place>;
  /** The wrapper waits for each of these, so its files are still there. */
  onPlan(seen: Seen): Promise<void>;
  /** Gives the JSON of the outputs. */
  onOutput(seen: Seen): Promise<string>;
}

/** What `init` and `workspace` would have left in a data folder. */
interface Prepared {
  backendFlags?: readonly BackendFlag[] | undefined;
  workspace?: string | undefined;
  shown?: string;
  isInitialised?: boolean;
  readonly calls: OtherCall[];
}

const PLANNING = ["plan", "refresh", "console", "apply", "destroy"];
/** They change no state, and a wrapper needs nothing that they print. */
const SILENT = ["validate", "fmt", "get", "providers", "help"];
/** Variables in which calls differ that are otherwise the same. */
const NOISE = /^(TF_CLI_ARGS.*|_|SHLVL|OLDPWD|MAKE\w+|MFLAGS)$/;
const OK: TofuAnswer = { status: 0 };

/** Answers one wrapper's calls as `tofu` might, and changes nothing. */
export class Observer {
  /** Set once the wrapper has planned. */
  hasPlanned = false;
  /** Set once the wrapper did not get something that real `tofu` gives, such as a saved plan. It may then fail. */
  hasLackedOutput = false;
  /** Why what was seen cannot be trusted. */
  problem: unknown;
  readonly #base: Base;
  readonly #listener: Listener;
  readonly #since = BigInt(Date.now()) * 1_000_000n;
  readonly #prepared = new Map<string, Prepared>();
  #planned: unknown;

  constructor(base: Base, listener: Listener) {
    this.#base = base;
    this.#listener = listener;
  }

  async answer(call: TofuCall): Promise<TofuAnswer> {
    const line = commandLineOf(call);
    try {
      const answer = await this.#answer(call, line);
      if (answer) return answer;
      if (!this.hasPlanned) this.problem ??= unanswerable(line.command);
    } catch (error) {
      this.problem ??= error;
    }
    this.hasLackedOutput = true;
    return { status: 1, stderr: "tofucrypt stands in for this program, and changes nothing\n" };
  }

  async #answer(call: TofuCall, line: CommandLine): Promise<TofuAnswer | undefined> {
    const { command, flags, operands } = line;
    const prepared = memo(
      this.#prepared,
      `${line.folder}\0${call.env.TF_DATA_DIR ?? ""}`,
      (): Prepared => ({ calls: [] }),
    );
    if (command === "version") return this.#version(call.program, flags.includes("json"));
    if (command === "init") return this.#init(call, line, prepared);
    if (command === "workspace") {
      if (operands[0] !== "show") prepared.calls.push(await this.#otherCall(call, line, false));
      return this.#workspace(call, line, prepared);
    }
    if (SILENT.includes(command)) return OK;
    // A wrapper that loops over environments must get to its next plan, so that we notice the loop.
    if (command === "show" && this.hasPlanned) return { status: 0, stdout: flags.includes("json") ? "{}\n" : "" };
    if (flags.some((flag) => /^state(-out)?(=|$)/.test(flag)))
      throw refusal("its wrapper gives tofu a -state flag", 'name that path with a backend "local" block instead');
    if (command === "output" && !this.hasPlanned)
      return printed(await this.#listener.onOutput(await this.#see(call, line, prepared)), flags, operands[0]);
    if (!PLANNING.includes(command)) return undefined;
    // A saved plan brings its own variables, except those that it takes to decrypt it.
    if (command === "apply" && operands.length > 0) prepared.calls.push(await this.#otherCall(call, line, true));
    else await this.#plan(await this.#see(call, line, prepared), line);
    if (flags.some((flag) => /^out(=|$)/.test(flag))) this.hasLackedOutput = true;
    // After a failed apply, a wrapper does not go on to announce or to use what it has deployed.
    return command === "apply" || command === "destroy" ? undefined : OK;
  }

  #version(program: Program, asJson: boolean): TofuAnswer {
    const { version } = this.#listener;
    const line = `${program === "tofu" ? "OpenTofu" : "Terraform"} v${version}`;
    return { status: 0, stdout: `${asJson ? JSON.stringify({ terraform_version: version }) : line}\n` };
  }

  async #init(call: TofuCall, line: CommandLine, prepared: Prepared): Promise<TofuAnswer> {
    const words = [...addedWords(call.env, ["init"]), ...line.words];
    const snapshot = await this.#snapshot(call, line);
    const given = valuesOf("backend-config", words).map((text) => backendFlag(snapshot.usual, text));
    const startsAnew = given.length > 0 || words.some((word) => /^--?(reconfigure|migrate-state)$/.test(word));
    if (line.flags.includes("backend=false")) return OK;
    prepared.isInitialised = true;
    prepared.calls.push(await this.#otherCall(call, line, true));
    if (startsAnew)
      prepared.backendFlags = await Promise.all(given.map((flag) => ("path" in flag ? snapshot.file(flag) : flag)));
    return OK;
  }

  /** Every workspace can be selected and made. */
  async #workspace(
    { env }: TofuCall,
    { folder, operands: [job, name] }: CommandLine,
    prepared: Prepared,
  ): Promise<TofuAnswer | undefined> {
    if (job === "select" || job === "new") {
      prepared.workspace = name;
      // An earlier `init` worked in another workspace.
      for (const [i, each] of prepared.calls.entries()) prepared.calls[i] = { ...each, decrypts: false };
    }
    if (job !== "show" && job !== "list") return name && name === prepared.workspace ? OK : undefined;
    const told = env.TF_WORKSPACE || prepared.workspace || this.#listener.workspace;
    const current = told ?? (await selectedWorkspace({ path: folder, name: folder }, env));
    if (job === "list") return { status: 0, stdout: `${current === "default" ? "" : "  default\n"}* ${current}\n` };
    // Whatever the wrapper does next may rest on this name, so it holds for no other workspace.
    prepared.shown = current;
    return { status: 0, stdout: `${current}\n` };
  }

  async #plan(seen: Seen, { folder }: CommandLine): Promise<void> {
    const { workspace, env, backendFlags = [] } = seen;
    const contents = async (flag: BackendFlag | VariableFlag): Promise<unknown> =>
      "path" in flag ? flag.read?.().catch(() => undefined) : flag;
    const inputs = [
      ...[folder, workspace, Object.entries(env).filter(([name]) => /^TF_(VAR_|ENCRYPTION)/.test(name))],
      await Promise.all(
        [...(await filesIn(seen.folder)).values(), ...backendFlags, ...seen.variableFlags].map(contents),
      ),
    ];
    if (this.hasPlanned && isDeepStrictEqual(inputs, this.#planned)) return;
    if (this.hasPlanned)
      throw refusal(
        "its command plans more than once, in other folders or with other inputs",
        "give each of them a deployment of its own, with a command that plans only that one",
      );
    [this.hasPlanned, this.#planned] = [true, inputs];
    await this.#listener.onPlan(seen);
  }

  async #see(call: TofuCall, line: CommandLine, prepared: Prepared): Promise<Seen> {
    const { backendFlags, workspace, shown: asked, isInitialised = false, calls: otherCalls } = prepared;
    const snapshot = await this.#snapshot(call, line);
    const named = call.env.TF_WORKSPACE;
    // The shell's own TF_WORKSPACE only selects one of the deployment's workspaces.
    const isShells = named === this.#listener.env.TF_WORKSPACE && !asked;
    return {
      program: call.program,
      folder: await snapshot.folder(),
      ...(await inputsOf(call, line, line.command === "output" ? [line.command] : WRITING_COMMANDS, snapshot)),
      workspace: named ? (isShells ? undefined : named) : (workspace ?? asked),
      hasAskedWorkspace: asked !== undefined,
      ...{ isInitialised, backendFlags, otherCalls, snapshot },
    };
  }

  async #otherCall(call: TofuCall, line: CommandLine, decrypts: boolean): Promise<OtherCall> {
    const { command } = line;
    return { command, decrypts, ...(await inputsOf(call, line, [command], await this.#snapshot(call, line))) };
  }

  async #snapshot(call: TofuCall, { folder, command }: CommandLine): Promise<Snapshot> {
    return new Snapshot(this.#base, await this.#listener.placeOf(folder, command), call, this.#since);
  }
}

/** A call's environment and variables, with what TF_CLI_ARGS adds for `commands`. */
async function inputsOf(
  { env }: TofuCall,
  { words }: CommandLine,
  commands: readonly string[],
  snapshot: Snapshot,
): Promise<Pick<Seen, "env" | "variableFlags">> {
  const declared = async (flag: VariableFlag): Promise<VariableFlag> =>
    "path" in flag
      ? { ...(await snapshot.file(flag)), declared: true }
      : { ...flag, assignment: { ...flag.assignment, declared: true } };
  const isKept = ([name, value]: [string, string | undefined]): boolean =>
    name === "PWD" ? value !== realPath(value ?? "") : !NOISE.test(name);
  const flags = variableFlags([...addedWords(env, commands), ...words], snapshot.usual);
  return {
    env: Object.fromEntries(Object.entries(env).filter(isKept)),
    variableFlags: await Promise.all(flags.map(declared)),
  };
}

function unanswerable(command: string): TofucryptError {
  return refusal(
    `its wrapper or a hook runs ${/^[a-z-]{1,15}$/.test(command) ? `\`tofu ${command}\`` : "tofu for another job"} before it plans, so its inputs may rest on that`,
    "before planning, only init, workspace and output can be answered. Skip that step while TOFUCRYPT_OBSERVING is set",
  );
}
