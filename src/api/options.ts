import type { VariableValues } from "../config/text.ts";
import type { Environment, KeyProviderType, MethodType } from "../core/plugins.ts";
import type { TargetName } from "../core/settings.ts";
import type { Store } from "../core/store.ts";

// The options of every function. Each is named after the command's flag.

export interface CallOptions {
  /** By default the file's content decides. */
  readonly target?: TargetName | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface DecryptOptions extends CallOptions {
  /** Give the original inside an archive copy. Without this a copy is refused, as OpenTofu refuses it. */
  readonly archiveCopy?: boolean | undefined;
}

export interface PluginOptions {
  /** Your own types, by the name that blocks give them. One with a built-in's name replaces it. */
  readonly keyProviders?: Readonly<Record<string, KeyProviderType>> | undefined;
  readonly methods?: Readonly<Record<string, MethodType>> | undefined;
  /** The most PBKDF2 iterations that a file may demand; 10,000,000 by default. */
  readonly maxIterations?: number | undefined;
  /** For each call to a service; 30,000 by default. */
  readonly timeoutMs?: number | undefined;
  /** On Node, `process.env` by default. */
  readonly env?: Environment | undefined;
}

export interface ConfigOptions extends PluginOptions {
  /** A string is read as `-var` reads it, and any other value as JSON. */
  readonly variables?: VariableValues | undefined;
  readonly workspace?: string | undefined;
}

export interface PassphraseOptions extends Pick<PluginOptions, "maxIterations"> {
  /** Files are written as `key_provider.pbkdf2.<keyName>`; "default" by default. */
  readonly keyName?: string | undefined;
}

export interface LoadOptions extends ConfigOptions {
  /** The root module, where other paths start. The current folder by default. */
  readonly dir?: string | undefined;
  /** The name of one deployment, where `dir` has several. */
  readonly deployment?: string | undefined;
  /** Instead of the checkout's `tofucrypt.hcl`. */
  readonly manifest?: string | undefined;
  readonly noTerragrunt?: boolean | undefined;
  /** In this order, and below `variables`. */
  readonly varFiles?: readonly string[] | undefined;
  readonly configFile?: string | undefined;
  /** Old keys, tried after the configured ones. */
  readonly fromConfigFiles?: readonly string[] | undefined;
  readonly fromVarFiles?: readonly string[] | undefined;
  readonly fromPassphrases?: readonly string[] | undefined;
}

export interface BatchOptions extends LoadOptions, CallOptions {
  /** Paths, URLs or stores of your own, whose states get the keys of `dir`. `["."]` by default. */
  readonly locations?: readonly (string | Store)[] | undefined;
  /** Globs on the names of deployments. */
  readonly deployments?: readonly string[] | undefined;
  /** Instead of any configuration. */
  readonly passphrase?: string | undefined;
  readonly keyName?: string | undefined;
  readonly local?: boolean | undefined;
  /** Each is NAME=VALUE, or a file. */
  readonly backendConfig?: readonly string[] | undefined;
  readonly exclude?: readonly string[] | undefined;
  /** `index` counts from 1. */
  readonly shard?: { readonly index: number; readonly count: number } | undefined;
  /** Globs. Only the states whose key's ID matches one are selected. Not for `list`, which opens none. */
  readonly onlyKeys?: readonly string[] | undefined;
  readonly concurrency?: number | undefined;
  /** An older version of a service's key counts as an old key. A number, or the ID of an Azure key's version. */
  readonly minKeyVersion?: number | string | undefined;
  /** An age identity file, which opens the files of a key group that has it as a recovery member. */
  readonly recoveryKeyFile?: string | undefined;
}

export interface AcceptOptions {
  /** The codes of the findings to let through. An unknown code is an error. */
  readonly accept?: readonly string[] | undefined;
  /** A note holds a write back, as a stop does. */
  readonly strict?: boolean | undefined;
}

export interface AuditOptions extends BatchOptions, Pick<AcceptOptions, "accept"> {
  readonly noKeys?: boolean | undefined;
  /** List the secrets in every exposed copy, and fail on those that a state in use still has. */
  readonly secrets?: boolean | undefined;
  /** Paths, URLs or versions whose secrets count as exposed too. It implies `secrets`. */
  readonly exposed?: readonly string[] | undefined;
  /** A file with the output of `tofu providers schema -json`, for providers that have no built-in schema. */
  readonly schemas?: string | undefined;
  /** These three are on unless they are false, or `noKeys` is set. True also decrypts every old envelope. */
  readonly history?: boolean | undefined;
  readonly gitHistory?: boolean | undefined;
  readonly unclaimed?: boolean | undefined;
  readonly allowKeys?: readonly string[] | undefined;
  readonly maxAgeMs?: number | undefined;
}

export interface WriteOptions extends AcceptOptions {
  /** Yield what would happen, and change nothing. */
  readonly dryRun?: boolean | undefined;
  /** One key is meant for every workspace and environment. It accepts key-ambiguous. */
  readonly sameKey?: boolean | undefined;
  readonly lockTimeoutMs?: number | undefined;
  readonly noLock?: boolean | undefined;
  /** It accepts no-lock. */
  readonly noLockTable?: boolean | undefined;
}

export interface RewriteOptions extends BatchOptions, WriteOptions {
  readonly fromPlaintext?: boolean | undefined;
  readonly toPlaintext?: boolean | undefined;
  readonly backupDir?: string | undefined;
}

export interface ScrubOptions extends BatchOptions, WriteOptions {
  /** Delete, with no copy, the versions of which every key says that they are not its own. */
  readonly discardUnreadable?: boolean | undefined;
  /** Archive only this many of each state's exposed versions, the newest, and delete the older ones with no copy. */
  readonly keep?: number | undefined;
}

export interface BackupOptions extends BatchOptions, AcceptOptions, Pick<WriteOptions, "sameKey"> {
  /** Each run makes a new folder in this one. */
  readonly output: string;
  /** age public keys. With any, the copies are for those keys alone. */
  readonly recipients?: readonly string[] | undefined;
}

export interface VerifyBackupOptions extends BatchOptions, AcceptOptions {
  /** One backup's folder, or the `output` of `backup`, which stands for the newest backup in it. */
  readonly backupDir: string;
}

export interface RestoreBackupOptions
  extends Omit<VerifyBackupOptions, "locations" | "exclude" | "shard">,
    WriteOptions,
    Pick<PushOptions, "allowOlder" | "allowOtherLineage"> {}

export interface ReadOptions
  extends LoadOptions,
    CallOptions,
    Pick<BatchOptions, "passphrase" | "backendConfig" | "recoveryKeyFile"> {}

export interface ReviewOptions extends ReadOptions, Pick<AcceptOptions, "accept" | "strict"> {
  /** A file with the output of `tofu providers schema -json`. It comes before the built-in schemas. */
  readonly schemas?: string | undefined;
  /** Regular expressions. A value is masked too if it, or its attribute's name, matches one. */
  readonly mask?: readonly string[] | undefined;
  /** Give values too, with sensitive ones masked. */
  readonly values?: boolean | undefined;
  /** Give values, and mask only what feeds the key. */
  readonly showSensitive?: boolean | undefined;
}

export interface PushOptions extends ReadOptions, WriteOptions, Pick<BatchOptions, "keyName"> {
  /** It accepts older-state. */
  readonly allowOlder?: boolean | undefined;
  /** It accepts other-lineage. */
  readonly allowOtherLineage?: boolean | undefined;
}

export type AnyOptions = Partial<
  AuditOptions & RewriteOptions & ScrubOptions & BackupOptions & ReviewOptions & PushOptions & DecryptOptions
>;
