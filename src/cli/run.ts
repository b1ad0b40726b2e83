import type { InferredOptionTypes } from "yargs";
import { variableFlags } from "../config/assignments.ts";
import { memo } from "../core/memo.ts";
import { surveyOwners } from "../inventory/owning/survey.ts";
import { openRun, type PassphraseSource, type Run } from "../operations/run.ts";
import { builtinBackends, builtinPlugins } from "../plugins.ts";
import type { WriteCall } from "../transaction/intent.ts";
import { type Invocation, usageError } from "./command.ts";
import type {
  BACKEND_FLAGS,
  BATCH_FLAGS,
  FROM_FLAGS,
  KEY_FLAGS,
  KEY_VERSION_FLAG,
  SAME_KEY_FLAG,
  TARGET_FLAG,
  WRITE_FLAGS,
} from "./flags.ts";
import { askSecret, isInteractive } from "./prompt.ts";

// From flags to the options of a run, and of its writes.

type Optional = typeof KEY_FLAGS &
  typeof FROM_FLAGS &
  typeof BACKEND_FLAGS &
  typeof WRITE_FLAGS &
  typeof BATCH_FLAGS &
  typeof TARGET_FLAG &
  typeof KEY_VERSION_FLAG &
  typeof SAME_KEY_FLAG;
export type RunInvocation = Omit<Invocation, "flags"> & {
  readonly flags: Partial<InferredOptionTypes<Optional>> & { readonly "no-keys"?: boolean | undefined };
};

let ownership: WriteCall["ownership"];

/** Whatever is typed for `writing` is asked for twice, since a typo locks a file. */
export async function runFor(invocation: RunInvocation, purpose: "listing" | "reading" | "writing"): Promise<Run> {
  const { flags, folder, words, signal } = invocation;
  const answers = new Map<string, Promise<string>>();
  const ask = (name: string): Promise<string> => memo(answers, name, () => typed(`var.${name}`, purpose, signal));
  const inputAllowed = purpose !== "listing" && isInteractive() && !/^(0|false)$/i.test(process.env.TF_INPUT ?? "");

  const run = await openRun({
    folder,
    cwd: process.cwd(),
    env: process.env,
    plugins: builtinPlugins,
    backends: builtinBackends,
    primitives: flags.crypto === "noble" ? (await import("../core/primitives/noble.ts")).primitives : undefined,
    maxIterations: flags["max-iterations"],
    minKeyVersion: flags["min-key-version"],
    timeoutMs: flags.timeout,
    variableFlags: variableFlags(words, folder),
    backendConfig: flags["backend-config"],
    workspace: flags.workspace,
    ask: inputAllowed ? ask : undefined,
    configFile: flags.config,
    passphrase: await passphrase(invocation, purpose),
    keyName: flags["key-name"],
    fromConfigFiles: flags["from-config"],
    fromVarFiles: flags["from-var-file"],
    fromPassphrases: [
      ...(flags["from-passphrase-file"] ?? []).map((file) => ({ file })),
      ...(flags["from-passphrase-env"] ?? []).map((variable) => ({ variable })),
    ],
    recoveryKeyFile: flags["recovery-key"],
    manifest: flags.manifest,
    deployments: flags.deployment,
    noTerragrunt: flags["no-terragrunt"],
    noKeys: flags["no-keys"],
    withoutOpening: purpose === "listing",
    signal,
    local: flags.local,
    noLock: flags["no-lock"],
    noLockTable: flags["no-lock-table"],
  });
  invocation.defer(run.close);
  ownership = () => surveyOwners(run, []);
  return run;
}

/** `command` is the command up to its location, for hints that repeat it. */
export function writeCall({ flags, signal }: RunInvocation, command?: readonly string[]): WriteCall {
  const { target, "dry-run": dryRun, "lock-timeout": lockTimeoutMs, "same-key": sameKey } = flags;
  const minimum = flags["min-key-version"] === undefined ? [] : ["--min-key-version", flags["min-key-version"]];
  return { signal, target, dryRun, lockTimeoutMs, sameKey, ownership, command: command && [...command, ...minimum] };
}

/** The files that hold keys, which an output must not replace. */
export function keyFiles({ flags }: RunInvocation): string[] {
  const names = [
    "config",
    "passphrase-file",
    "var-file",
    "from-config",
    "from-var-file",
    "from-passphrase-file",
    "recovery-key",
  ] as const;
  return [...names.flatMap((name) => flags[name] ?? []), process.env.TOFUCRYPT_RECOVERY_KEY_FILE || []].flat();
}

async function passphrase({ flags, signal }: RunInvocation, purpose: string): Promise<PassphraseSource | undefined> {
  const sources = (["passphrase-file", "passphrase-env", "ask-passphrase", "config"] as const).filter(
    (name) => flags[name] !== undefined && flags[name] !== false,
  );
  if (sources.length > 1)
    throw usageError(`--${sources[0]} and --${sources[1]} exclude each other`, "give one of them");
  const { "passphrase-file": file, "passphrase-env": variable } = flags;
  if (file !== undefined) return { file };
  if (variable !== undefined) return { variable };
  if (flags["ask-passphrase"]) return { typed: await typed("Passphrase", purpose, signal) };
  if (flags["key-name"] === undefined) return undefined;
  throw usageError(
    "--key-name needs a passphrase flag",
    "without a passphrase flag, the key provider's name comes from the configuration",
  );
}

async function typed(what: string, purpose: string, signal: AbortSignal): Promise<string> {
  const first = await askSecret(`${what}:`, signal);
  if (purpose !== "writing" || first === (await askSecret(`${what} (again):`, signal))) return first;
  throw usageError("the two entries differ", "nothing was written; run the command again");
}
