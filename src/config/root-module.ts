import { hasCode } from "../core/errors.ts";
import type { NamedPath } from "../core/given-path.ts";
import { memo, once } from "../core/memo.ts";
import type { Environment } from "../core/plugins.ts";
import type { Settings } from "../core/settings.ts";
import type { Block, Body, Files } from "../hcl/index.ts";
import { collectAssignments, type VariableFlag, variableSources } from "./assignments.ts";
import { plainArgument } from "./decode.ts";
import { mergeEncryption, standsAlone } from "./encryption-block.ts";
import { nodeFiles } from "./files.ts";
import type { Folder } from "./folder.ts";
import type { InputFiles } from "./input-files.ts";
import { buildModule, type Module } from "./module.ts";
import { Scope } from "./scope.ts";
import { BlockSettings } from "./settings.ts";
import { checkUndamaged, isModuleFile, parseSource } from "./source.ts";
import { type AskVariable, type Origin, Variables } from "./variables.ts";

// `config` reads what OpenTofu reads before it opens a state: a folder's files, its variables and TF_ENCRYPTION. From those
// it evaluates the `encryption` and `backend` blocks. A value is evaluated only when a key or a backend needs it, so an
// unset variable fails nothing else.

export interface RootOptions {
  readonly module: () => Promise<Module>;
  readonly files: InputFiles;
  readonly env: Environment;
  /** `path.cwd`. */
  readonly cwd: string;
  readonly variableFlags: readonly VariableFlag[];
  readonly ask?: AskVariable | undefined;
  /** Who set an environment variable, where that was not the shell. */
  readonly envOrigins?: Readonly<Record<string, string>> | undefined;
  /** What `file()` and its kin see, where that is not the folder alone. */
  readonly functionFiles?: Files | undefined;
  /** A file to use instead of the folder's `encryption` block. */
  readonly config?: NamedPath | undefined;
}

interface Encryption {
  readonly bodies: readonly Body[];
  /** Those of a `--config` file. */
  readonly declarations?: Module;
}

/** A folder's configuration with one set of variables, evaluated per workspace. */
export class RootModule {
  readonly module: () => Promise<Module>;
  /** The variable files that are loaded, and the `--var` flags, from the weakest to the strongest. */
  readonly variableSources: () => Promise<readonly VariableFlag[]>;
  readonly #folder: Folder;
  readonly #options: RootOptions;
  readonly #variables: () => Promise<Variables>;
  readonly #encryption: () => Promise<Encryption> = once(() => this.#readEncryption());
  readonly #settings = new Map<string, Promise<Settings>>();

  constructor(folder: Folder, options: RootOptions) {
    const { module, env, variableFlags, files, ask, envOrigins } = options;
    this.#folder = folder;
    this.#options = options;
    this.module = module;
    this.variableSources = once(() => variableSources(folder, env, variableFlags));
    this.#variables = once(
      async () => new Variables(await collectAssignments(env, await this.variableSources(), files, envOrigins), ask),
    );
  }

  settings(workspace: string): Promise<Settings> {
    return memo(this.#settings, workspace, async () => {
      const { bodies, declarations } = await this.#encryption();
      return new BlockSettings(mergeEncryption(bodies), this.scope(workspace, declarations));
    });
  }

  /** Drops the evaluated settings. The variables keep their values, so the same settings come back when asked for. */
  close(): void {
    this.#settings.clear();
  }

  /** The parts of its `encryption` block as they are written, TF_ENCRYPTION included. */
  async encryptionBodies(): Promise<readonly Body[]> {
    return (await this.#encryption()).bodies;
  }

  /** `own` declarations come before the folder's, which is read only when a name is not among them. */
  scope(workspace: string, own?: Module): Scope {
    const { cwd, env, files, functionFiles } = this.#options;
    return new Scope({
      variable: async (name) => {
        const blocks = await this.#declaration(name, own);
        return blocks && (await this.#variables()).value(name, blocks);
      },
      local: async (name) => own?.locals.get(name) ?? (await this.module()).locals.get(name),
      workspace,
      cwd: nodeFiles(cwd, env).folder,
      files: functionFiles ?? files.readingOnce(nodeFiles(this.#folder.path, env)),
    });
  }

  /** Where the value of a variable that has been evaluated came from. */
  async originOf(name: string): Promise<Origin> {
    return (await this.#variables()).originOf(name);
  }

  /** A variable's value, if it is a string. */
  async textOf(name: string): Promise<string | undefined> {
    const blocks = await this.#declaration(name, (await this.#encryption()).declarations);
    const value = blocks && (await (await this.#variables()).value(name, blocks));
    return value?.kind === "string" ? value.value : undefined;
  }

  async isEphemeral(name: string): Promise<boolean> {
    const blocks = (await this.#declaration(name, (await this.#encryption()).declarations)) ?? [];
    return blocks.some(({ body }) => body.content({ attributes: ["ephemeral"], partial: true }).attributes.size > 0);
  }

  /** Whether a `validation` of the variable is false. One that cannot be evaluated before a plan says nothing. */
  async breaksValidation(name: string, workspace: string): Promise<boolean> {
    const { declarations } = await this.#encryption();
    const scope = this.scope(workspace, declarations);
    const [block] = (await this.#declaration(name, declarations)) ?? [];
    for (const { body } of block?.body.content({ blocks: { validation: 0 }, partial: true }).blocks ?? []) {
      const condition = body.content({ attributes: ["condition"], partial: true }).attributes.get("condition");
      try {
        const value = condition && (await scope.evaluate(condition.expression)).value;
        if (condition && value && plainArgument(condition, value, { type: "boolean" }) === false) return true;
      } catch (error) {
        if (!hasCode(error, "config", "missing-variable", "limit")) throw error;
      }
    }
    return false;
  }

  async #declaration(name: string, own: Module | undefined): Promise<readonly [Block, ...Block[]] | undefined> {
    return own?.variables.get(name) ?? (await this.module()).variables.get(name);
  }

  async #readEncryption(): Promise<Encryption> {
    const { config, env, files } = this.#options;
    const text = env.TF_ENCRYPTION ?? "";
    const fromEnvironment = (): Body[] =>
      text.trim() ? [parseSource({ name: "TF_ENCRYPTION", text: checkUndamaged("TF_ENCRYPTION", text) })] : [];
    if (!config) {
      const { encryption } = await this.module();
      // A variable file that cannot be read stops OpenTofu, needed or not.
      await this.#variables();
      return { bodies: [...encryption, ...fromEnvironment()] };
    }
    const body = await files.body(config);
    if (isModuleFile(body)) {
      const declarations = buildModule([{ body, override: false }]);
      return { bodies: [...declarations.encryption, ...fromEnvironment()], declarations };
    }
    // The inside of a block is what TF_ENCRYPTION holds too, so it takes that variable's place. One that cannot stand
    // alone is merged over the folder's block, as that variable would be.
    return { bodies: [...(standsAlone(mergeEncryption([body])) ? [] : (await this.module()).encryption), body] };
  }
}
