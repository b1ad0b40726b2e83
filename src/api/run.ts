import { givenAssignments } from "../config/text.ts";
import { TofucryptError, usageError } from "../core/errors.ts";
import type { Finding } from "../core/findings.ts";
import { givenPath } from "../core/given-path.ts";
import { factsOf, realPath } from "../core/paths.ts";
import { RunLocks } from "../core/run-locks.ts";
import { checkCodes } from "../deployments/acceptance.ts";
import { locate, looseRef } from "../inventory/finding/locate.ts";
import type { Inventory } from "../inventory/inventory.ts";
import type { StateRef } from "../inventory/reference.ts";
import type { BatchCall, Preview } from "../operations/batch.ts";
import { openRun, type Run, type RunOptions } from "../operations/run.ts";
import { builtinBackends, builtinPlugins } from "../plugins.ts";
import { checkArgument, checkedBytes, checkOptions } from "./checks.ts";
import { withOwnPlugins } from "./encryption.ts";
import type { AnyOptions } from "./options.ts";

export { variableFlags } from "../config/assignments.ts";

// `src/api` has one function for each job. Programs get those that src/index.ts exports, and the command calls the same
// ones. This file turns their options into a run.

/**
 * A file's bytes, or a location as the command takes it: a path, a URL, or a folder for its backend's state, each with
 * an optional `@VERSION`. Paths start at `dir`, and bytes and files get the keys of `dir`.
 */
export type Source = string | Uint8Array;

/** "listing" derives and fetches no key. Only "auditing" heeds `noKeys`. */
export type Purpose = "listing" | "auditing" | "working";

/** The key under which the command adds its `Hooks` to a function's options. */
export const HOOKS: unique symbol = Symbol("hooks");

/** What only a command at a terminal has. */
export interface Hooks {
  /** One run serves all the command's calls, since a pipe can be read and a person asked only once. */
  readonly run: Run;
  /** The command names those that are left as it exits. */
  readonly locks: RunLocks;
  /** What the location `-` stands for. */
  standardInput(): Promise<Uint8Array>;
  /** Runs work that an interrupt must wait for. */
  protect<T>(work: () => Promise<T>): Promise<T>;
  onFound?(files: number): void;
  /** For a job whose result has no place for findings. */
  onFindings?(findings: readonly Finding[]): void;
  onWorklist?(preview: Preview<unknown>): Promise<void>;
}

export type WithHooks<Options> = Options & { readonly [HOOKS]?: Hooks };

export function hooksOf(options: WithHooks<object>): Hooks | undefined {
  return options[HOOKS];
}

/** `commandLine` has the inputs that no option can express, such as the order of `--var` and `--var-file`. */
export async function runFor(
  options: AnyOptions,
  purpose: Purpose,
  commandLine: Partial<RunOptions> = {},
): Promise<Run> {
  checkOptions(options);
  checkCodes(options);
  const { dir = ".", varFiles = [], variables = {}, configFile, passphrase, fromPassphrases } = options;
  if (passphrase !== undefined && configFile !== undefined)
    throw usageError("passphrase and configFile exclude each other", "give one of them");
  const passphrases = [...(passphrase === undefined ? [] : [passphrase]), ...(fromPassphrases ?? [])];
  checkArgument(
    passphrases.every((text) => typeof text === "string"),
    "a passphrase must be a string",
  );
  const given = givenPath(".", dir, "dir");
  const folder = realPath(given.path);
  if (factsOf(folder)?.kind !== "folder")
    throw new TofucryptError("io", `${given.label}: no such folder`, { hint: "dir takes a root module's folder" });
  const { workspace, keyName, maxIterations, timeoutMs, fromConfigFiles, fromVarFiles, recoveryKeyFile } = options;
  const { backendConfig, local, noLock, noLockTable, manifest, noTerragrunt, signal } = options;
  return openRun({
    ...{ configFile, passphrase, keyName, workspace, fromConfigFiles, fromVarFiles, fromPassphrases, recoveryKeyFile },
    ...{ backendConfig, local, noLock, noLockTable, maxIterations, timeoutMs, manifest, noTerragrunt, signal },
    noKeys: purpose === "auditing" && options.noKeys,
    fromPlaintext: options.fromPlaintext,
    withoutOpening: purpose === "listing",
    minKeyVersion: options.minKeyVersion?.toString(),
    deployments: [options.deployment ?? [], options.deployments ?? []].flat(),
    folder,
    cwd: folder,
    env: options.env ?? process.env,
    plugins: withOwnPlugins(builtinPlugins, options),
    backends: builtinBackends,
    variableFlags: [
      ...varFiles.map((path) => givenPath(folder, path, "varFiles")),
      ...Array.from(givenAssignments(variables), ([name, assignment]) => ({ name, assignment })),
    ],
    ...commandLine,
  });
}

/** The command's run, or else a new one, which `release` closes. */
export async function useRun(options: AnyOptions, purpose: Purpose): Promise<{ run: Run; release(): Promise<void> }> {
  const shared = options && hooksOf(options)?.run;
  const run = shared ?? (await runFor(options, purpose));
  return { run, release: async () => (shared ? undefined : run.close()) };
}

export async function withRun<T>(options: AnyOptions, purpose: Purpose, work: (run: Run) => Promise<T>): Promise<T> {
  const { run, release } = await useRun(options, purpose);
  return work(run).finally(release);
}

/** The one file that a source stands for, to be read. */
export async function sourceRef(inventory: Inventory, source: Source, options: AnyOptions): Promise<StateRef> {
  const hooks = hooksOf(options);
  if (hooks && source === "-") return looseRef(inventory, "standard input", await hooks.standardInput());
  if (typeof source !== "string") return looseRef(inventory, "the given bytes", checkedBytes(source));
  checkArgument(source !== "", "a location must not be empty");
  return locate(inventory, source, "reading", options);
}

export function jobCall<Result>(options: AnyOptions): BatchCall<Result> {
  const { signal, target, concurrency, dryRun, strict, lockTimeoutMs } = options;
  const { accept, sameKey, noLockTable, allowOlder, allowOtherLineage } = options;
  return {
    ...{ signal, target, concurrency, dryRun, strict, lockTimeoutMs },
    ...{ accept, sameKey, noLockTable, allowOlder, allowOtherLineage },
    locks: hooksOf(options)?.locks ?? new RunLocks(),
    onWorklist: hooksOf(options)?.onWorklist,
  };
}

/** Makes the command's interrupt wait for `work`. Use it for work that holds a lock or writes. */
export function protect<T>(options: AnyOptions, work: () => Promise<T>): Promise<T> {
  return hooksOf(options)?.protect(work) ?? work();
}
