import { parseDuration } from "../core/duration.ts";
import { usageError } from "../core/errors.ts";
import { isTargetName, type TargetName } from "../core/settings.ts";
import type { Flags } from "./command.ts";

// The flags that several commands share.

type Repeated = string | string[];
const last = (value: Repeated): string => (Array.isArray(value) ? (value.at(-1) as string) : value);

/** A flag with one value, read by `parse`. Given twice, the later one counts. */
export function valued<T>(
  describe: string,
  parse: (text: string) => T,
  group?: string,
): { describe: string; type: "string"; nargs: 1; coerce: (value: Repeated) => T; group?: string } {
  return { describe, type: "string", nargs: 1, coerce: (value) => parse(last(value)), ...(group && { group }) };
}

export function text(describe: string, group?: string): ReturnType<typeof valued<string>> {
  return valued(describe, String, group);
}

export function repeated(
  describe: string,
  group?: string,
): { describe: string; type: "string"; array: true; nargs: 1; group?: string } {
  return { describe, type: "string", array: true, nargs: 1, ...(group && { group }) };
}

export function toggle(describe: string, group?: string): { describe: string; type: "boolean"; group?: string } {
  return { describe, type: "boolean", ...(group && { group }) };
}

export function oneOf<const T extends string>(flag: string, choices: readonly T[]): (text: string) => T {
  return (given) => {
    if (choices.includes(given as T)) return given as T;
    throw usageError(`invalid value for ${flag}`, `use one of ${choices.join(", ")}`);
  };
}

function positiveInteger(flag: string): (text: string) => number {
  return (given) => {
    if (/^[1-9]\d{0,14}$/.test(given)) return Number(given);
    throw usageError(`invalid value for ${flag}`, "use a whole number above zero");
  };
}

export function wholeNumber(flag: string): (text: string) => number {
  return (given) => {
    if (/^\d{1,15}$/.test(given)) return Number(given);
    throw usageError(`invalid value for ${flag}`, "use a whole number");
  };
}

/** Milliseconds, kept within what a timer can count. */
export function duration(flag: string): (text: string) => number {
  return (given) => {
    const milliseconds = parseDuration(given);
    if (milliseconds !== undefined) return Math.min(milliseconds, 2 ** 31 - 1);
    throw usageError(`invalid value for ${flag}`, "give a number with a unit, such as 30s or 5m");
  };
}

/** Milliseconds, with days as a further unit. */
export function age(flag: string): (text: string) => number {
  return (given) => {
    const milliseconds = parseDuration(given.replace(/^\d{1,6}d/, (days) => `${24 * Number.parseInt(days, 10)}h`));
    if (milliseconds) return milliseconds;
    throw usageError(`invalid value for ${flag}`, "give a number with a unit, such as 90d or 12h");
  };
}

function targetName(given: string): TargetName {
  if (isTargetName(given)) return given;
  throw usageError("invalid value for --target", "use state, plan or remote:NAME");
}

/** The headings under which shared flags are listed, from the common to the rare. A command's own flags come first. */
export const FLAG_GROUPS = {
  inputs: "Choosing states and their inputs",
  writing: "Writing",
  findings: "Findings",
  oldKeys: "Reading with old keys",
  otherKeys: "Using another key than the folder's",
  batches: "Large runs",
  rare: "Rarely needed",
} as const;
const { inputs, writing, findings, oldKeys, otherKeys, batches, rare } = FLAG_GROUPS;

export const GLOBAL_FLAGS = {
  chdir: { ...text("Work in this folder. Other paths start there"), alias: "C" },
  quiet: { ...toggle("Print no notes and no progress"), alias: "q" },
  verbose: toggle("Print each step, and a stack trace on failure"),
} as const satisfies Flags;

export const KEY_FLAGS = {
  var: repeated("Set a variable, as NAME=VALUE", inputs),
  "var-file": repeated("Read variables from this file", inputs),
  workspace: text("Use this workspace instead of the selected one", inputs),
  deployment: { ...repeated("Use only the deployments whose name matches this glob", inputs), alias: "d" },
  config: text("Take the encryption block from this .tf file, or from a file with the block's contents", otherKeys),
  "passphrase-file": text(
    "Ignore the configuration, and use the passphrase in this file (one final newline is dropped)",
    otherKeys,
  ),
  "passphrase-env": text("Ignore the configuration, and use the passphrase in this environment variable", otherKeys),
  "ask-passphrase": toggle("Ignore the configuration, and ask for the passphrase", otherKeys),
  "key-name": text(
    "With a passphrase flag, write as key_provider.pbkdf2.NAME (default: the name in the file, or `default`)",
    otherKeys,
  ),
  timeout: valued(
    "The time limit for each call to a service, retries included (default: 30s)",
    duration("--timeout"),
    rare,
  ),
  manifest: text("Use this manifest instead of the checkout's tofucrypt.hcl", rare),
  "no-terragrunt": toggle("Do not run Terragrunt. Its units are reported as not covered", rare),
  crypto: valued(
    "Which cryptography library to use: native (default) or noble",
    oneOf("--crypto", ["native", "noble"]),
    rare,
  ),
  "max-iterations": valued(
    "Accept files that ask for up to this many PBKDF2 iterations",
    positiveInteger("--max-iterations"),
    rare,
  ),
} as const satisfies Flags;

export const TARGET_FLAG = {
  target: valued(
    "Use the methods of state, plan or remote:NAME (default: decided by the file's content)",
    targetName,
    rare,
  ),
} as const satisfies Flags;

export const VALUE_FLAGS = {
  values: toggle("Also show values, with the sensitive ones masked"),
  "show-sensitive": toggle("Also show sensitive values. Those that the key is made from stay masked"),
} as const satisfies Flags;

export const KEY_VERSION_FLAG = {
  "min-key-version": text("Treat a key version older than this one as an old key", oldKeys),
} as const satisfies Flags;

export const ONLY_KEY_FLAG = {
  "only-key": repeated("Use only the states whose key's ID matches this glob", inputs),
} as const satisfies Flags;

export const RECOVERY_FLAG = {
  "recovery-key": text("Open a key group's files with this age identity file. No configuration is needed", oldKeys),
} as const satisfies Flags;

export const FROM_FLAGS = {
  "from-passphrase-env": repeated("Also try the passphrase in this environment variable", oldKeys),
  "from-passphrase-file": repeated("Also try the passphrase in this file", oldKeys),
  "from-var-file": repeated("Also try the configuration with the variables in this file", oldKeys),
  "from-config": repeated("Also try this earlier configuration, given as for --config", oldKeys),
  ...RECOVERY_FLAG,
} as const satisfies Flags;

export const JSON_FLAG = { json: toggle("Print JSON") } as const satisfies Flags;

export const OUTPUT_FLAG = {
  output: { ...text("Write to this file (mode 0600) instead of standard output"), alias: "o" },
} as const satisfies Flags;

export const BACKEND_FLAGS = {
  "backend-config": repeated("Set backend arguments as for tofu init: NAME=VALUE, or a file", inputs),
} as const satisfies Flags;

export const WRITE_FLAGS = {
  "dry-run": toggle("Change nothing. Exit 2 if there is work to do", writing),
  "lock-timeout": valued("Wait this long for a lock, such as 30s", duration("--lock-timeout"), writing),
  "no-lock-table": toggle("Accept no-lock: the states in S3 have no DynamoDB lock table", findings),
  "no-lock": toggle("Write local files without OpenTofu's lock. Safe only while no tofu runs", rare),
} as const satisfies Flags;

export const BATCH_FLAGS = {
  local: toggle("Skip the states in remote backends", inputs),
  exclude: repeated("Skip the files and root modules that match this glob", inputs),
  shard: valued("Do only part I of N, written as 2/5", shard, batches),
  concurrency: valued(
    "How many files to work on at once (default: twice the cores, and up to 32 on a slow network)",
    positiveInteger("--concurrency"),
    batches,
  ),
} as const satisfies Flags;

export const FINDING_FLAGS = {
  accept: repeated("Let the findings with this code through", findings),
  strict: toggle("Fail on a note as on a stop", findings),
} as const satisfies Flags;

export const SAME_KEY_FLAG = {
  "same-key": toggle("Accept key-ambiguous: all workspaces and environments are meant to share this key", findings),
} as const satisfies Flags;

export const YES_FLAG = { yes: { ...toggle("Do not ask for confirmation"), alias: "y" } } as const satisfies Flags;

export const IN_PLACE_FLAG = {
  "in-place": toggle("Rewrite the file where it is, under its lock"),
} as const satisfies Flags;

export const GUARD_FLAGS = {
  "allow-older": toggle("Accept older-state: a lower serial, or the same serial with different content", findings),
  "allow-other-lineage": toggle(
    "Accept other-lineage: a different lineage, or a state that cannot be decrypted",
    findings,
  ),
} as const satisfies Flags;

function shard(given: string): { index: number; count: number } {
  const [index = 0, count = 0] = /^\d{1,9}\/\d{1,9}$/.test(given) ? given.split("/").map(Number) : [];
  if (index >= 1 && index <= count) return { index, count };
  throw usageError("invalid value for --shard", "give I/N, with I from 1 to N");
}
