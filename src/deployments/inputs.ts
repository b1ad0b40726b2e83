import type { VariableFlag } from "../config/assignments.ts";
import type { BackendFlag } from "../config/backend.ts";
import type { InputFiles } from "../config/input-files.ts";
import type { AskVariable } from "../config/variables.ts";
import type { TofucryptError } from "../core/errors.ts";
import type { Concern } from "../core/findings.ts";
import type { NamedPath } from "../core/given-path.ts";
import { globMatcher } from "../core/glob.ts";
import { memo } from "../core/memo.ts";
import type { Environment } from "../core/plugins.ts";
import type { Program } from "../core/stand-in.ts";
import type { Backends } from "../core/store.ts";
import type { Engine } from "../engine/engine.ts";
import type { LocalOptions, LocalStore } from "../stores/local/store.ts";

/** What `tofu` would be given for one deployment, and what the user put in the place of its keys. */
export interface Inputs {
  readonly env: Environment;
  /** What the manifest or a wrapper gives it. The flags below go on top. */
  readonly declared?: Declared | undefined;
  readonly variableFlags: readonly VariableFlag[];
  readonly backendFlags: readonly BackendFlag[];
  /** `--workspace`. */
  readonly workspace?: string | undefined;
  readonly ask?: AskVariable | undefined;
  /** Either of these replaces the root module's own `encryption` block. */
  readonly config?: NamedPath | undefined;
  readonly passphrase?: Passphrase | undefined;
  readonly keyName?: string | undefined;
  /** Further ways to read. */
  readonly fromConfigs?: readonly NamedPath[] | undefined;
  readonly fromVarFiles?: readonly NamedPath[] | undefined;
  readonly fromPassphrases?: readonly Passphrase[] | undefined;
}

export interface Declared {
  readonly source: "manifest" | "terragrunt";
  /** The program that is asked for its inputs. Until that has answered, nothing is known of its backend. */
  readonly wrapper?: "terragrunt" | "command" | undefined;
  /** The flags that select it on a command line. */
  readonly selector: readonly string[];
  /** The one workspace that it has, if it does not have them all. */
  readonly workspace?: string | undefined;
  /** Or a glob on those that it has. */
  readonly workspaces?: string | undefined;
  readonly variableFlags: readonly VariableFlag[];
  readonly backendFlags: readonly BackendFlag[];
  /** Its wrapper gives `init` no settings, so those that an earlier `init` saved count. */
  readonly usesSavedBackend?: boolean | undefined;
  /** Its wrapper's calls of `tofu` that need the key too, and do not plan. */
  readonly otherCalls?: readonly OtherCall[] | undefined;
  /** For each environment variable that it sets, where that is written. */
  readonly envOrigins: Readonly<Record<string, string>>;
  /** What says that Terraform runs it, such as a setting and its file. */
  readonly runsTerraform?: string | undefined;
  /** Why its wrapper may give `tofu` another key than the one that was seen. */
  readonly doubt?: Concern | undefined;
  /** The manifest's `tool`. */
  readonly tool?: Program | undefined;
  /** Why it has no `encryption` block, although its files seem to give one. */
  readonly ignoredBlock?: TofucryptError | undefined;
  /** For a Terragrunt unit: the folders of the units whose outputs it reads. */
  readonly dependencies?: readonly string[] | undefined;
  /** For a Terragrunt unit: Terragrunt reads its outputs in a folder that lacks its `encryption` block. */
  readonly hidesBlock?: boolean | undefined;
  /** For a Terragrunt unit: where its configuration is written. */
  readonly unit?: UnitFiles | undefined;
  /** Earlier inputs, laid over these, for reading only. */
  readonly previous?: readonly Previous[] | undefined;
  /** Why its inputs are not all known. It then has no keys, and its backend is only a guess. */
  readonly failure?: TofucryptError | undefined;
}

export interface OtherCall extends Pick<Inputs, "env" | "variableFlags"> {
  /** Such as "init". */
  readonly command: string;
  /** It opens the deployment's state or plan. Any other call only has to make some key. */
  readonly decrypts: boolean;
}

export interface UnitFiles {
  /** Its own file and those that it includes, as far as they set anything. */
  readonly files: readonly string[];
  /** The one that has its `remote_state`. */
  readonly remoteStateFile: string | undefined;
  /** The name of the file in which `remote_state.encryption` ends up. */
  readonly encryptsIn: string | undefined;
  readonly generates: readonly Generate[];
}

/** A `generate` block that is not disabled. Its `contents` may hold secrets. */
export interface Generate {
  readonly name: string;
  readonly path: string;
  readonly contents: string;
  /** The file that has the block. */
  readonly file: string;
}

const matchers = new Map<string, (name: string) => boolean>();

export function hasWorkspace(declared: Pick<Declared, "workspace" | "workspaces"> | undefined, name: string): boolean {
  const { workspace = name, workspaces } = declared ?? {};
  return workspace === name && (!workspaces || memo(matchers, workspaces, () => globMatcher(workspaces))(name));
}

export interface Previous {
  readonly env: Environment;
  readonly variableFlags: readonly VariableFlag[];
  /** For an `env` that only the wrapper understands: the keys that it gives `tofu` then. */
  readonly observed?: { keys(workspace?: string): Promise<Engine> } | undefined;
  readonly failure?: TofucryptError | undefined;
}

export interface Passphrase {
  readonly text: string;
  /** The flag that gave it, with that flag's value. None where a program gave it. */
  readonly flag: readonly string[];
}

/** What the deployments of one run share: where it works, and its ways to reach files and backends. */
export interface Site extends LocalOptions {
  /** Where the process was started, and so where a printed command will be run. */
  readonly cwd: string;
  readonly files: LocalStore;
  readonly inputFiles: InputFiles;
  readonly backends: Backends;
  /** Leave remote backends out. */
  readonly localOnly?: boolean | undefined;
  /** Use no key, and run no program that a configuration names. */
  readonly noKeys?: boolean | undefined;
  /** Derive and fetch no key, though programs may run. */
  readonly withoutOpening?: boolean | undefined;
  /** The oldest key version that counts as current. */
  readonly minKeyVersion?: string | undefined;
  /** The user expects plaintext states, so a wrapper may take outputs from them. */
  readonly fromPlaintext?: boolean | undefined;
  readonly noTerragrunt?: boolean | undefined;
  /** The value of `--manifest`, or null where none is to be read. */
  readonly manifestFile?: string | null | undefined;
  /** Stops the programs that give a deployment its inputs. */
  readonly signal?: AbortSignal | undefined;
  /** States named by an s3:// URL have no DynamoDB table. */
  readonly noLockTable?: boolean | undefined;
}
