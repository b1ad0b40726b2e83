import { resolve } from "node:path";
import { givenAssignments } from "../config/text.ts";
import { TofucryptError } from "../core/errors.ts";
import { givenPath } from "../core/given-path.ts";
import { factsOf, realPath } from "../core/paths.ts";
import type { Store } from "../core/store.ts";
import { type Discovery, discover, type Selection } from "../inventory/finding/discover.ts";
import { type AuditSummary, audit as auditFiles } from "../operations/audit/audit.ts";
import type { AuditResult } from "../operations/audit/result.ts";
import { type ListedDeployment, type ListSummary, list as listAll } from "../operations/list.ts";
import { type RewriteResult, type RewriteSummary, rewrite } from "../operations/rewrite/batch.ts";
import { migrateFile, rotateFile, type Step } from "../operations/rewrite/steps.ts";
import { openRun, type Run, type RunOptions } from "../operations/run.ts";
import { builtinBackends, builtinPlugins } from "../plugins.ts";
import { checkArgument, checkOptionNames, checkTarget } from "./checks.ts";
import { type CallOptions, type ConfigOptions, type Encryption, encryptionOn, withOwnPlugins } from "./encryption.ts";

// The part of the library that works on folders and stores. Options are named after the command's flags.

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
  readonly concurrency?: number | undefined;
  /** An older version of a service's key counts as an old key. A number, or the ID of an Azure key's version. */
  readonly minKeyVersion?: number | string | undefined;
  /** An age identity file, which opens the files of a key group that has it as a recovery member. */
  readonly recoveryKeyFile?: string | undefined;
}

export interface AuditOptions extends BatchOptions {
  readonly noKeys?: boolean | undefined;
  readonly secrets?: boolean | undefined;
  readonly history?: boolean | undefined;
  readonly gitHistory?: boolean | undefined;
  readonly allowKeys?: readonly string[] | undefined;
  readonly maxAgeMs?: number | undefined;
}

export interface RewriteOptions extends BatchOptions {
  readonly fromPlaintext?: boolean | undefined;
  readonly toPlaintext?: boolean | undefined;
  readonly dryRun?: boolean | undefined;
  /** One key is meant for every workspace and environment, whatever their files suggest. */
  readonly sameKey?: boolean | undefined;
  readonly backupDir?: string | undefined;
  readonly lockTimeoutMs?: number | undefined;
  readonly noLock?: boolean | undefined;
  readonly noLockTable?: boolean | undefined;
}

/** Every option of `migrate` and `rotate`. The compiler keeps it complete. */
const REWRITE_OPTIONS: Record<keyof RewriteOptions, 0> = {
  dir: 0,
  deployment: 0,
  deployments: 0,
  manifest: 0,
  noTerragrunt: 0,
  varFiles: 0,
  variables: 0,
  workspace: 0,
  configFile: 0,
  fromConfigFiles: 0,
  fromVarFiles: 0,
  fromPassphrases: 0,
  env: 0,
  keyProviders: 0,
  methods: 0,
  maxIterations: 0,
  timeoutMs: 0,
  target: 0,
  signal: 0,
  locations: 0,
  passphrase: 0,
  keyName: 0,
  local: 0,
  backendConfig: 0,
  exclude: 0,
  shard: 0,
  concurrency: 0,
  minKeyVersion: 0,
  recoveryKeyFile: 0,
  fromPlaintext: 0,
  toPlaintext: 0,
  dryRun: 0,
  sameKey: 0,
  backupDir: 0,
  lockTimeoutMs: 0,
  noLock: 0,
  noLockTable: 0,
};

/**
 * Reads the root module in `dir` as `tofu` would: its files, variables, workspace and TF_ENCRYPTION. Key providers are
 * contacted only when a call needs them. Call `close` on the result when you are done.
 * Throws a TofucryptError: "io" if `dir` or a named file cannot be read, "config" for a configuration that cannot be
 * parsed, and "usage" for a wrong option. A fault in a key provider's arguments, such as "missing-variable", comes
 * from the first call that needs that key.
 */
export async function loadEncryption(options: LoadOptions = {}): Promise<Encryption> {
  const { deployments, close } = await runFor(options);
  try {
    return encryptionOn(await (await deployments.working()).keys(), close);
  } catch (error) {
    await close();
    throw error;
  }
}

/**
 * Decrypts each state and plan in `locations`, and yields its status as soon as that is known. The last item is a
 * summary. It takes no lock and changes nothing.
 * A file or backend that fails is a result with `error`. The run is clean only if the summary has no `needAttention`
 * and nothing in `notCovered` matters to you.
 * The iteration throws a TofucryptError only where the whole run fails: "usage" for a wrong option, "config" for a
 * broken manifest, and "io" if no file is found. After an abort it throws the signal's reason.
 */
export function audit(options: AuditOptions = {}): AsyncIterable<AuditResult | AuditSummary> {
  return batch({ ...options, readOnly: true, deleted: options.history, mayBeEmpty: options.gitHistory }, (run, found) =>
    auditFiles(run, found, options),
  );
}

/**
 * Yields each deployment in `locations`, with its states and where each input of its key comes from. The last item is a
 * summary. It lists backends, and runs Terragrunt and a manifest's commands, but derives and fetches no key.
 * It throws as `audit` does, except that finding nothing is no error.
 */
export function list(options: BatchOptions = {}): AsyncIterable<ListedDeployment | ListSummary> {
  return batch({ ...options, mayBeEmpty: true, withoutOpening: true }, listAll);
}

/**
 * Encrypts each state and plan in `locations` that is not under its deployment's primary method yet, in place and under
 * OpenTofu's lock. Plaintext needs `fromPlaintext` or an unencrypted fallback. It never asks for confirmation.
 * Yields a result for each file as it ends, and then a summary. Nothing happens until you iterate.
 * A file that fails has the outcome "failed", stays whole, and stops no other. Read the summary's `warnings`: they name
 * each file whose new key `tofu` may not have.
 * Leaving the loop or aborting finishes the files in hand and releases their locks. It throws as `audit` does, and
 * "usage" for an unknown option, since a mistyped `dryRun` would be a real run.
 */
export function migrate(options: RewriteOptions = {}): AsyncIterable<RewriteResult | RewriteSummary> {
  return rewriteAll("migrate", migrateFile, options);
}

/**
 * As `migrate`, but also re-encrypts the files that are under the primary method, each with a fresh key. With an
 * unchanged passphrase that is only a new salt, which revokes nothing.
 */
export function rotate(options: RewriteOptions = {}): AsyncIterable<RewriteResult | RewriteSummary> {
  return rewriteAll("rotate", rotateFile, options);
}

async function* rewriteAll(
  name: string,
  step: Step,
  options: RewriteOptions,
): AsyncGenerator<RewriteResult | RewriteSummary> {
  checkOptionNames(options, Object.keys(REWRITE_OPTIONS));
  const { signal, target, concurrency, fromPlaintext, toPlaintext, dryRun, sameKey, lockTimeoutMs } = options;
  const backupDir = options.backupDir === undefined ? undefined : resolve(options.dir ?? ".", options.backupDir);
  const command = [name, ...(fromPlaintext ? ["--from-plaintext"] : [])];
  const call = {
    signal,
    target,
    concurrency,
    fromPlaintext,
    toPlaintext,
    dryRun,
    sameKey,
    lockTimeoutMs,
    backupDir,
    command,
  };
  yield* batch({ ...options, noKeys: false }, (run, found) => rewrite(run, found, step, call));
}

/** Leaving the loop early, or aborting, waits for the files in hand and releases their locks. */
async function* batch<Result>(
  options: BatchOptions & Selection & Pick<RunOptions, "noKeys" | "withoutOpening">,
  operation: (run: Run, found: Discovery) => AsyncIterable<Result>,
): AsyncGenerator<Result> {
  const { concurrency = 1, shard: { index, count } = { index: 1, count: 1 } } = options;
  if (![concurrency, index, count].every((number) => Number.isInteger(number) && number >= 1) || index > count) {
    throw new TofucryptError("usage", "concurrency or shard is out of range", { hint: "both count from 1" });
  }
  const { locations = ["."] } = options;
  checkArgument(Array.isArray(locations) && locations.every(Boolean), "locations must be a list, with no empty entry");
  checkTarget(options.target);
  const run = await runFor(options);
  try {
    yield* operation(run, await discover(run, locations, options));
    options.signal?.throwIfAborted();
  } finally {
    await run.close();
  }
}

export async function runFor(
  options: Omit<RewriteOptions, "locations"> & Pick<RunOptions, "noKeys" | "withoutOpening">,
): Promise<Run> {
  const { dir = ".", varFiles = [], variables = {}, configFile, passphrase, fromPassphrases } = options;
  if (passphrase !== undefined && configFile !== undefined) {
    throw new TofucryptError("usage", "passphrase and configFile exclude each other", { hint: "give one of them" });
  }
  const passphrases = [...(passphrase === undefined ? [] : [passphrase]), ...(fromPassphrases ?? [])];
  checkArgument(
    passphrases.every((text) => typeof text === "string"),
    "a passphrase must be a string",
  );
  const given = givenPath(".", dir, "dir");
  const folder = realPath(given.path);
  if (factsOf(folder)?.kind !== "folder") {
    throw new TofucryptError("io", `${given.label}: no such folder`, { hint: "dir takes a root module's folder" });
  }
  const { workspace, keyName, maxIterations, timeoutMs, fromConfigFiles, fromVarFiles } = options;
  const { backendConfig, local, noLock, noLockTable } = options;
  const { manifest, noTerragrunt, noKeys, withoutOpening, signal, deployment = [], deployments = [] } = options;
  return openRun({
    ...{ configFile, passphrase, keyName, workspace, fromConfigFiles, fromVarFiles, fromPassphrases },
    ...{ backendConfig, local, noLock, noLockTable, maxIterations, timeoutMs },
    ...{ manifest, noTerragrunt, noKeys, withoutOpening, signal },
    recoveryKeyFile: options.recoveryKeyFile,
    minKeyVersion: options.minKeyVersion?.toString(),
    deployments: [deployment, deployments].flat(),
    folder,
    cwd: folder,
    env: options.env ?? process.env,
    plugins: withOwnPlugins(builtinPlugins, options),
    backends: builtinBackends,
    variableFlags: [
      ...varFiles.map((path) => givenPath(folder, path, "varFiles")),
      ...Array.from(givenAssignments(variables), ([name, assignment]) => ({ name, assignment })),
    ],
  });
}
