import type { InferredOptionTypes } from "yargs";
import type { AnyOptions } from "../api/options.ts";
import { HOOKS, type Hooks, runFor, variableFlags, type WithHooks } from "../api/run.ts";
import { usageError } from "../core/errors.ts";
import { memo } from "../core/memo.ts";
import type { PassphraseSource } from "../operations/run.ts";
import type { Invocation } from "./command.ts";
import { printFindings } from "./findings.ts";
import type * as flagSets from "./flags.ts";
import { readInput } from "./input.ts";
import { askSecret, canType } from "./prompt.ts";

// From flags to the library's options.

type Optional = typeof flagSets.KEY_FLAGS &
  typeof flagSets.FROM_FLAGS &
  typeof flagSets.BACKEND_FLAGS &
  typeof flagSets.WRITE_FLAGS &
  typeof flagSets.BATCH_FLAGS &
  typeof flagSets.TARGET_FLAG &
  typeof flagSets.KEY_VERSION_FLAG &
  typeof flagSets.FINDING_FLAGS &
  typeof flagSets.SAME_KEY_FLAG &
  typeof flagSets.GUARD_FLAGS;
export type RunInvocation = Omit<Invocation, "flags"> & {
  readonly flags: Partial<InferredOptionTypes<Optional>> & {
    readonly [Name in "no-keys" | "from-plaintext"]?: boolean | undefined;
  };
};

export type Options = WithHooks<AnyOptions>;

/** Opens the command's one run. Whatever is typed for `writing` is asked for twice, since a typo locks a file. */
export async function optionsFor(
  invocation: RunInvocation,
  purpose: "listing" | "reading" | "writing",
): Promise<Options> {
  const { flags, folder, words, signal, protect, locks } = invocation;
  const options: AnyOptions = {
    ...{ dir: folder, signal, workspace: flags.workspace, deployments: flags.deployment, manifest: flags.manifest },
    ...{ configFile: flags.config, keyName: flags["key-name"], recoveryKeyFile: flags["recovery-key"] },
    ...{ fromConfigFiles: flags["from-config"], fromVarFiles: flags["from-var-file"] },
    ...{ backendConfig: flags["backend-config"], local: flags.local, exclude: flags.exclude, shard: flags.shard },
    ...{ noTerragrunt: flags["no-terragrunt"], noKeys: flags["no-keys"], concurrency: flags.concurrency },
    ...{ maxIterations: flags["max-iterations"], minKeyVersion: flags["min-key-version"], timeoutMs: flags.timeout },
    ...{
      target: flags.target,
      dryRun: flags["dry-run"],
      lockTimeoutMs: flags["lock-timeout"],
      noLock: flags["no-lock"],
    },
    ...{ accept: flags.accept, strict: flags.strict, sameKey: flags["same-key"], noLockTable: flags["no-lock-table"] },
    ...{ allowOlder: flags["allow-older"], allowOtherLineage: flags["allow-other-lineage"] },
  };
  const answers = new Map<string, Promise<string>>();
  const ask = (name: string): Promise<string> => memo(answers, name, () => typed(`var.${name}`, purpose, signal));
  const inputAllowed = purpose !== "listing" && canType() && !/^(0|false)$/i.test(process.env.TF_INPUT ?? "");
  const run = await runFor(options, flags["no-keys"] ? "auditing" : purpose === "listing" ? purpose : "working", {
    cwd: process.cwd(),
    fromPlaintext: flags["from-plaintext"],
    primitives: flags.crypto === "noble" ? (await import("../core/primitives/noble.ts")).primitives : undefined,
    variableFlags: variableFlags(words, folder),
    ask: inputAllowed ? ask : undefined,
    passphrase: await passphrase(invocation, purpose),
    fromPassphrases: [
      ...(flags["from-passphrase-file"] ?? []).map((file) => ({ file })),
      ...(flags["from-passphrase-env"] ?? []).map((variable) => ({ variable })),
    ],
  });
  invocation.defer(run.close);
  const onFindings: Hooks["onFindings"] = (findings) => printFindings(invocation.terminal, findings);
  return { ...options, [HOOKS]: { run, protect, locks, onFindings, standardInput: () => readInput(invocation, "-") } };
}

/** The same options, with further hooks. */
export function withHooks(options: Options, more: Pick<Hooks, "onFound" | "onWorklist">): Options {
  return { ...options, [HOOKS]: { ...(options[HOOKS] as Hooks), ...more } };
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
