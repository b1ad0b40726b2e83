import { primitives as native } from "#primitives";
import type { VariableFlag } from "../config/assignments.ts";
import { backendFlag } from "../config/backend.ts";
import { InputFiles } from "../config/input-files.ts";
import { checkUndamaged } from "../config/source.ts";
import type { AskVariable } from "../config/variables.ts";
import { about, usageError } from "../core/errors.ts";
import { givenPath, type NamedPath } from "../core/given-path.ts";
import { MAX_FIELD_BYTES } from "../core/limits.ts";
import { once } from "../core/memo.ts";
import type { Environment, Plugins } from "../core/plugins.ts";
import type { Primitives } from "../core/primitives/contract.ts";
import { readWhole } from "../core/read-file.ts";
import { Runtime, type RuntimeOptions } from "../core/runtime.ts";
import type { Secret } from "../core/secret.ts";
import type { Backends } from "../core/store.ts";
import { fileFlag } from "../deployments/command.ts";
import { Deployments } from "../deployments/deployments.ts";
import type { Inputs, Passphrase, Site } from "../deployments/inputs.ts";
import { isWorkspaceName } from "../deployments/manifest/manifest.ts";
import { type Inventory, openInventory } from "../inventory/inventory.ts";
import { LocalStore } from "../stores/local/store.ts";

/** Paths start at `folder`. */
export interface RunOptions {
  /** The working folder, absolute and without links. */
  readonly folder: string;
  /** Where the process was started. */
  readonly cwd: string;
  readonly env: Environment;
  readonly plugins: Plugins;
  readonly backends: Backends;
  readonly primitives?: Primitives | undefined;
  readonly maxIterations?: number | undefined;
  readonly minKeyVersion?: string | undefined;
  readonly timeoutMs?: number | undefined;

  readonly variableFlags?: readonly VariableFlag[] | undefined;
  readonly backendConfig?: readonly string[] | undefined;
  readonly workspace?: string | undefined;
  readonly ask?: AskVariable | undefined;
  readonly configFile?: string | undefined;
  readonly passphrase?: PassphraseSource | undefined;
  readonly keyName?: string | undefined;
  readonly fromConfigFiles?: readonly string[] | undefined;
  readonly fromVarFiles?: readonly string[] | undefined;
  readonly fromPassphrases?: readonly PassphraseSource[] | undefined;
  readonly recoveryKeyFile?: string | undefined;

  /** Null for none at all. */
  readonly manifest?: string | null | undefined;
  /** Globs on the names of deployments. */
  readonly deployments?: readonly string[] | undefined;
  readonly fromPlaintext?: boolean | undefined;
  readonly noTerragrunt?: boolean | undefined;
  /** Use no key, and run no program that a configuration names. */
  readonly noKeys?: boolean | undefined;
  /** Derive and fetch no key, though programs may run. */
  readonly withoutOpening?: boolean | undefined;
  readonly signal?: AbortSignal | undefined;
  readonly local?: boolean | undefined;
  readonly noLock?: boolean | undefined;
  readonly noLockTable?: boolean | undefined;
}

/** The passphrase itself, or where it is. */
export type PassphraseSource =
  string | { readonly file: string } | { readonly variable: string } | { readonly typed: string };

export interface Run extends Inventory {
  /** The same run with another workspace or other deployments selected. It reads no input twice. */
  selecting(selection: Pick<RunOptions, "workspace" | "deployments">): Promise<Inventory>;
  /** Closes the connections to services, and forgets derived keys. */
  close(): Promise<void>;
}

/** The one way from options to deployments, for the command and the library alike. */
export async function openRun(options: RunOptions): Promise<Run> {
  const { folder, cwd, backends, noLock, noLockTable, noKeys, noTerragrunt, signal } = options;
  if (options.minKeyVersion !== undefined && !/^([1-9]\d{0,8}|[0-9a-f]{32})$/i.test(options.minKeyVersion))
    throw usageError(
      "invalid minimum key version",
      "give a whole number above zero, or the ID of an Azure key's version",
    );
  const site: Site = {
    ...{ folder, cwd, backends, noLock, noLockTable, noKeys, noTerragrunt, signal },
    // Signing in to a backend can run programs, and sends credentials wherever the configuration says.
    localOnly: options.local || noKeys,
    withoutOpening: options.withoutOpening || noKeys,
    fromPlaintext: options.fromPlaintext,
    manifestFile: options.manifest,
    minKeyVersion: options.minKeyVersion,
    files: new LocalStore({ folder, noLock }),
    inputFiles: new InputFiles(),
  };
  const inputs = await inputsOf(options, site.inputFiles);
  const recoveryKeys = site.withoutOpening ? {} : await recoveryKeysOf(options);
  const runtime = new Runtime({ ...options, ...recoveryKeys, primitives: options.primitives ?? native });
  const selecting: Run["selecting"] = async ({ workspace, deployments: patterns = [] }) => {
    if (patterns.includes(""))
      throw usageError("the deployment's name is empty", "check the shell variable that should fill it");
    // The name becomes part of a path, and perhaps of a key.
    if (workspace !== undefined && !isWorkspaceName(workspace))
      throw usageError(
        `the workspace's name is ${workspace ? "not valid" : "empty"}`,
        "give a name that `tofu workspace list` shows",
      );
    return openInventory(site, await Deployments.open(site, { ...inputs, workspace }, runtime, patterns));
  };
  return { ...(await selecting(options)), selecting, close: () => runtime.close() };
}

/** The file in TOFUCRYPT_RECOVERY_KEY_FILE is read only when its key is needed. */
export async function recoveryKeysOf({
  folder,
  env,
  recoveryKeyFile,
}: Pick<RunOptions, "folder" | "env" | "recoveryKeyFile">): Promise<
  Pick<RuntimeOptions, "recoveryKey" | "standbyRecoveryKey">
> {
  return {
    recoveryKey: await recoveryKeyIn(folder, recoveryKeyFile),
    standbyRecoveryKey: once(() => recoveryKeyIn(folder, env.TOFUCRYPT_RECOVERY_KEY_FILE || undefined)),
  };
}

async function recoveryKeyIn(folder: string, given: string | undefined): Promise<Secret | undefined> {
  if (given === undefined) return undefined;
  if (given === "" || /AGE-SECRET-KEY-/i.test(given))
    throw usageError("the recovery key must be given as a file's name", "name the file that `age-keygen` wrote");
  const { path, label } = givenPath(folder, given, "the recovery key");
  const { readRecoveryKey } = await import("../groups/age.ts");
  return readRecoveryKey(await readWhole(path, label, MAX_FIELD_BYTES)).catch((error) =>
    Promise.reject(about(label, error)),
  );
}

async function inputsOf(options: RunOptions, files: InputFiles): Promise<Inputs> {
  const { folder, env, ask, keyName, configFile, passphrase, variableFlags = [] } = options;
  const named = (flag: string, paths: readonly string[] = []): NamedPath[] =>
    paths.map((path) => givenPath(folder, path, flag));

  async function read(source: PassphraseSource, prefix: "--" | "--from-"): Promise<Passphrase> {
    if (typeof source === "string") return { text: source, flag: [] };
    if ("typed" in source) return { text: source.typed, flag: ["--ask-passphrase"] };
    if ("variable" in source) {
      const flag = `${prefix}passphrase-env`;
      return { text: variableValue(env, source.variable, flag), flag: [flag, source.variable] };
    }
    const file = givenPath(folder, source.file, `${prefix}passphrase-file`);
    return { text: await files.passphrase(file), flag: fileFlag(`${prefix}passphrase-file`, file) };
  }

  return {
    env,
    ask,
    keyName,
    variableFlags,
    backendFlags: (options.backendConfig ?? []).map((given) => backendFlag(folder, given)),
    config: configFile === undefined ? undefined : givenPath(folder, configFile, "--config"),
    passphrase: passphrase === undefined ? undefined : await read(passphrase, "--"),
    fromConfigs: named("--from-config", options.fromConfigFiles),
    fromVarFiles: named("--from-var-file", options.fromVarFiles),
    fromPassphrases: await Promise.all((options.fromPassphrases ?? []).map((source) => read(source, "--from-"))),
  };
}

/** The name is not quoted unless it looks like one: it may be the passphrase itself, given by mistake. */
function variableValue(env: Environment, name: string, flag: string): string {
  const value = Object.hasOwn(env, name) ? env[name] : undefined;
  if (value) return checkUndamaged("the passphrase", value);
  const shown = /^([A-Z][A-Z0-9_]*|TF_VAR_\w+)$/.test(name) ? name : `that ${flag} names`;
  throw usageError(`the environment variable ${shown} is unset or empty`, "give the variable's name, not its value");
}
