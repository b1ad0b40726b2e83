import type { VariableFlag } from "../../config/assignments.ts";
import { type BackendFlag, backendFlag } from "../../config/backend.ts";
import { plainArgument } from "../../config/decode.ts";
import { refusal, TofucryptError } from "../../core/errors.ts";
import { givenPath, type NamedPath } from "../../core/given-path.ts";
import { MAX_CONFIG_BYTES } from "../../core/limits.ts";
import { once } from "../../core/memo.ts";
import { factsOf } from "../../core/paths.ts";
import type { Environment } from "../../core/plugins.ts";
import { flagWords } from "../../core/printable.ts";
import { runProgram } from "../../core/subprocess.ts";
import { atMost } from "../../core/turns.ts";
import { type Attribute, errorAt, type Value } from "../../hcl/index.ts";
import { type Base, type Candidate, deploymentOf, orFailed, type Wanted } from "../candidate.ts";
import type { Deployment } from "../deployment.ts";
import type { Declared, Previous } from "../inputs.ts";
import { NotObserved } from "../observing/observe.ts";
import { isUnit } from "../terragrunt/layout.ts";
import { observeUnit } from "../terragrunt/unit.ts";
import { observeCommand } from "./command.ts";

/** The arguments that a `previous` block takes too, from the weakest to the strongest. */
export const INPUTS = ["env", "var_files", "var_command", "vars"];

const inTurn = atMost(8);

type Attributes = ReadonlyMap<string, Attribute>;

export interface Declaration extends Pick<Declared, "workspace" | "workspaces" | "tool"> {
  readonly name: string;
  readonly path: string;
  readonly attributes: Attributes;
  readonly previous: readonly Attributes[];
  evaluate(attribute: Attribute): Promise<Value>;
  /** Whether another deployment has the same `dir`. */
  sharesFolder(): boolean;
  /** The manifest, as messages name it. */
  readonly manifest: string;
}

export function manifestCandidate(base: Base, declaration: Declaration): Candidate {
  const { name, path, workspace, workspaces, attributes } = declaration;
  const wrapper = attributes.has("command") ? "command" : isUnit(path) ? "terragrunt" : undefined;
  const { noKeys, noTerragrunt } = base.site;
  const open = once(() =>
    evaluated(base, declaration, wrapper, !noKeys && !(noTerragrunt && wrapper === "terragrunt")),
  );
  const outline =
    wrapper || attributes.has("var_command") ? once(() => evaluated(base, declaration, wrapper, false)) : open;
  const runsIn = wrapper === "command" ? path : undefined;
  return { name, folder: base.folderAt(path), workspace, workspaces, runsIn, open, outline };
}

async function evaluated(
  base: Base,
  declaration: Declaration,
  wrapper: Declared["wrapper"],
  runsPrograms: boolean,
): Promise<Deployment> {
  const { name, path, workspace, workspaces, tool, attributes, manifest } = declaration;
  const own = new InputReader(base, declaration, attributes);
  if (factsOf(path)?.kind !== "folder")
    own.failure = errorAt(
      (attributes.get("dir") as Attribute).at,
      "dir names no folder",
      "the path is relative to the manifest's folder",
    );
  if (wrapper && !runsPrograms) own.failure ??= new NotObserved(wrapper);
  const given = await own.env();
  const env = Object.keys(given).length > 0 ? { ...base.inputs.env, ...given } : base.inputs.env;
  const [backendFlags, variableFlags] = [await own.backendFlags(), await own.variableFlags(env, runsPrograms)];
  const command = await own.command("command", '["make", "plan"]');
  if (wrapper === "command" && !command)
    own.failure ??= errorAt(
      (attributes.get("command") as Attribute).at,
      "command is null",
      "give one, or leave it out",
    );

  const previous: Previous[] = [];
  const declared: Declared = {
    ...{ source: "manifest", selector: flagWords("--deployment", name), wrapper, workspace, workspaces, tool },
    ...{ backendFlags, variableFlags, previous, failure: own.failure },
    runsTerraform: tool === "terraform" ? `tool = "terraform" in ${manifest}` : undefined,
    envOrigins: Object.fromEntries(Object.keys(given).map((variable) => [variable, `the env of ${manifest}`])),
  };
  const wanted = { name, folder: base.folderAt(path), env, declared };
  const observe = (some: Wanted): Promise<Deployment> =>
    command ? observeCommand(base, some, command, declaration.sharesFolder()) : observeUnit(base, some);

  for (const block of declaration.previous) {
    const reader = new InputReader(base, declaration, block);
    const old = await reader.env();
    // An earlier TF_VAR_ must also beat today's variable files.
    const fromEnv = Object.entries(old).flatMap(([origin, text]) =>
      origin.startsWith("TF_VAR_") && text !== undefined
        ? [{ name: origin.slice(7), assignment: { text, origin } }]
        : [],
    );
    const flags = [...fromEnv, ...(await reader.variableFlags({ ...env, ...old }, runsPrograms))];
    const earlier = once(async () => {
      const { inputs } = base;
      const changes = { variableFlags: [...inputs.variableFlags, ...flags], config: undefined, passphrase: undefined };
      return (await observe({ ...wanted, env: { ...env, ...old }, declared: { ...declared, previous: [] } })).with(
        changes,
      );
    });
    const needsWrapper = wrapper && Object.keys(old).length > 0;
    const observed = needsWrapper ? { keys: async (name?: string) => (await earlier()).keys(name) } : undefined;
    previous.push({ env: old, variableFlags: flags, observed, failure: reader.failure });
  }
  if (!wrapper || declared.failure) return deploymentOf(base, wanted);
  return orFailed(base, wanted, observe(wanted));
}

/** Evaluates one block's inputs. It goes on after a failure, since the rest may still tell where the states are. */
class InputReader {
  failure: TofucryptError | undefined;
  readonly #base: Base;
  readonly #declaration: Declaration;
  readonly #attributes: Attributes;

  constructor(base: Base, declaration: Declaration, attributes: Attributes) {
    this.#base = base;
    this.#declaration = declaration;
    this.#attributes = attributes;
  }

  /** A null takes a variable away. */
  async env(): Promise<Environment> {
    const read = (attribute: Attribute, value: Value): Environment =>
      Object.fromEntries(
        entriesOf(attribute, value).map(([name, item]) => {
          const text = plainArgument(attribute, item, { type: "string", nullable: true }) as string | undefined;
          if (/^$|[=\0]/.test(name) || text?.includes("\0"))
            throw errorAt(
              attribute.at,
              "env has a name or a value that is not valid in an environment variable",
              "use plain names and text",
            );
          return [name, text];
        }),
      );
    return (await this.#read("env", read)) ?? {};
  }

  async backendFlags(): Promise<BackendFlag[]> {
    const given = (await this.#read("backend_config", strings)) ?? [];
    return given
      .map((text) => backendFlag(this.#declaration.path, text))
      .map((flag) => ("path" in flag ? this.#named(flag) : flag));
  }

  async variableFlags(env: Environment, runsCommands: boolean): Promise<VariableFlag[]> {
    const { path, manifest } = this.#declaration;
    const files = (await this.#read("var_files", strings)) ?? [];
    const command = await this.command("var_command", '["sops", "-d", "x.tfvars"]');
    if (command && !runsCommands)
      this.failure ??= refusal(
        "its var_command was not run, so its keys are not known",
        "include it in a run without --no-keys",
      );
    const vars = (await this.#read("vars", entriesOf)) ?? [];
    return [
      ...files.map((file) => ({ ...this.#named(givenPath(path, file, "var_files")), declared: true })),
      ...(command && runsCommands ? [{ ...this.#outputOf(command, env), declared: true }] : []),
      ...vars.map(([name, value]) => ({
        name,
        assignment: { value, origin: `the vars of ${manifest}`, declared: true },
      })),
    ];
  }

  command(name: string, example: string): Promise<string[] | undefined> {
    return this.#read(name, (attribute, value) => {
      const words = strings(attribute, value);
      if (words[0] && !words.some((word) => word.includes("\0"))) return words;
      throw errorAt(attribute.at, `${name} names no program`, `write it as a list, such as ${example}`);
    });
  }

  /** A variable file that a program prints. It runs once, when a variable is first needed. */
  #outputOf(command: readonly string[], env: Environment): NamedPath {
    const { path: folder, name } = this.#declaration;
    const { runtime, site } = this.#base;
    const { timeoutMs } = runtime.context(folder);
    const program = {
      name: `the var_command of ${name}`,
      command,
      folder,
      env,
      timeoutMs,
      maxOutputBytes: MAX_CONFIG_BYTES,
    };
    const read = once(async () => (await inTurn(() => runProgram(program, new Uint8Array(), site))).stdout);
    return { path: "", label: `the output of var_command`, read };
  }

  /** Named from the working folder, like every other file in a message. */
  #named(file: NamedPath): NamedPath {
    const isShown = givenPath(this.#declaration.path, file.label, "").path === file.path;
    return isShown ? { ...file, label: this.#base.site.files.label(file.path) } : file;
  }

  async #read<T>(name: string, decode: (attribute: Attribute, value: Value) => T): Promise<T | undefined> {
    const attribute = this.#attributes.get(name);
    try {
      const value = attribute && (await this.#declaration.evaluate(attribute));
      return attribute && value && value.kind !== "null" ? decode(attribute, value) : undefined;
    } catch (error) {
      if (!(error instanceof TofucryptError)) throw error;
      this.failure ??= error;
      return undefined;
    }
  }
}

function strings(attribute: Attribute, value: Value): string[] {
  return plainArgument(attribute, value, { type: "strings" }) as string[];
}

function entriesOf({ name, at }: Attribute, value: Value): [string, Value][] {
  if (value.kind === "object" || value.kind === "map") return [...value.entries];
  throw errorAt(at, `unsuitable value for ${name}: an object is required`, `write it as ${name} = { NAME = VALUE }`);
}
