import type { VariableFlag } from "../config/assignments.ts";
import type { BackendFlag } from "../config/backend.ts";
import type { InputFiles } from "../config/input-files.ts";
import type { AskVariable } from "../config/variables.ts";
import type { NamedPath } from "../core/given-path.ts";
import type { Environment } from "../core/plugins.ts";
import type { Backends } from "../core/store.ts";
import type { LocalOptions, LocalStore } from "../stores/local/store.ts";

/** What `tofu` would be given for one deployment, and what the user put in the place of its keys. */
export interface Inputs {
  readonly env: Environment;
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
  /** States named by an s3:// URL have no DynamoDB table. */
  readonly noLockTable?: boolean | undefined;
}
