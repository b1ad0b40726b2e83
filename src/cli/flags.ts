import { parseDuration } from "../core/duration.ts";
import { isTargetName, type TargetName } from "../core/settings.ts";
import { type Flags, usageError } from "./command.ts";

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

export const GLOBAL_FLAGS = {
  chdir: { ...text("Work in this folder; other paths start there"), alias: "C" },
  quiet: { ...toggle("Print no notes, warnings or progress"), alias: "q" },
  verbose: toggle("Print each step, and a stack trace on failure"),
} as const satisfies Flags;

const KEYS = "Keys:";

export const KEY_FLAGS = {
  deployment: { ...repeated("Only the deployments whose name matches this glob", KEYS), alias: "d" },
  manifest: text("Use this manifest instead of the checkout's tofucrypt.hcl", KEYS),
  "no-terragrunt": toggle("Run no Terragrunt; its units are reported as not covered", KEYS),
  var: repeated("Set a variable: NAME=VALUE", KEYS),
  "var-file": repeated("Read variables from this file", KEYS),
  workspace: text("Use this workspace instead of the selected one", KEYS),
  config: text("Use this .tf file, or the inside of an encryption block, instead of the folder's", KEYS),
  "passphrase-file": text("No configuration: use the passphrase in this file, less one final newline", KEYS),
  "passphrase-env": text("No configuration: use the passphrase in this environment variable", KEYS),
  "ask-passphrase": toggle("No configuration: ask for the passphrase", KEYS),
  "key-name": text(
    "With a passphrase flag: write as key_provider.pbkdf2.NAME (default: the file's own name, else default)",
    KEYS,
  ),
  crypto: valued("The primitives: native (default) or noble", oneOf("--crypto", ["native", "noble"]), KEYS),
  timeout: valued("The time limit for each call to a service (default: 30s)", duration("--timeout"), KEYS),
  "max-iterations": valued("The most PBKDF2 iterations a file may ask for", positiveInteger("--max-iterations"), KEYS),
} as const satisfies Flags;

export const TARGET_FLAG = {
  target: valued("state, plan or remote:NAME (default: the file's content decides)", targetName, KEYS),
} as const satisfies Flags;

export const VALUE_FLAGS = {
  values: toggle("Show values too, with sensitive ones masked"),
  "show-sensitive": toggle("Show values, and mask only what feeds the key"),
} as const satisfies Flags;

export const KEY_VERSION_FLAG = {
  "min-key-version": text("An older version of a service's key counts as an old key", KEYS),
} as const satisfies Flags;

const OLD_KEYS = "Further ways to read, tried after the configured ones:";

export const RECOVERY_FLAG = {
  "recovery-key": text("An age identity file, which opens a key group's files and needs no configuration", KEYS),
} as const satisfies Flags;

export const FROM_FLAGS = {
  ...RECOVERY_FLAG,
  "from-config": repeated("An earlier configuration, in either form of --config", OLD_KEYS),
  "from-var-file": repeated("Earlier values of the configuration's variables", OLD_KEYS),
  "from-passphrase-file": repeated("A file with an earlier passphrase", OLD_KEYS),
  "from-passphrase-env": repeated("An environment variable with an earlier passphrase", OLD_KEYS),
} as const satisfies Flags;

export const JSON_FLAG = { json: toggle("Print JSON") } as const satisfies Flags;

export const OUTPUT_FLAG = {
  output: { ...text("Write to this file (mode 0600) instead of standard output"), alias: "o" },
} as const satisfies Flags;

const STORES = "Stored files:";

export const BACKEND_FLAGS = {
  "backend-config": repeated("As for tofu init: NAME=VALUE, or a file of backend arguments", STORES),
} as const satisfies Flags;

export const WRITE_FLAGS = {
  "dry-run": toggle("Change nothing; exit 2 if there is work to do", STORES),
  "lock-timeout": valued("Wait this long for a lock, such as 30s", duration("--lock-timeout"), STORES),
  "no-lock-table": toggle("The states at an s3:// URL have no DynamoDB lock table", STORES),
  "no-lock": toggle("Write local files without OpenTofu's lock; only where no tofu runs meanwhile", STORES),
} as const satisfies Flags;

export const BATCH_FLAGS = {
  local: toggle("Leave the states in remote backends out", STORES),
  exclude: repeated("Leave out what matches this glob", STORES),
  shard: valued("Do part I of N, as in 2/5", shard, STORES),
  concurrency: valued(
    "Files at once (default: twice the cores, and up to 32 on a slow network)",
    positiveInteger("--concurrency"),
    STORES,
  ),
} as const satisfies Flags;

export const SAME_KEY_FLAG = {
  "same-key": toggle("One key is meant for every workspace and environment, whatever their files suggest", KEYS),
} as const satisfies Flags;

export const YES_FLAG = { yes: { ...toggle("Do not ask first"), alias: "y" } } as const satisfies Flags;

export const IN_PLACE_FLAG = {
  "in-place": toggle("Rewrite the file where it is, under its lock"),
} as const satisfies Flags;

export const OLDER_FLAG = {
  "allow-older": toggle("Accept an older serial, or the same serial with other content"),
} as const satisfies Flags;

export const LINEAGE_FLAG = {
  "allow-other-lineage": toggle("Accept another lineage, or replace a state that does not open"),
} as const satisfies Flags;

function shard(given: string): { index: number; count: number } {
  const [index = 0, count = 0] = /^\d{1,9}\/\d{1,9}$/.test(given) ? given.split("/").map(Number) : [];
  if (index >= 1 && index <= count) return { index, count };
  throw usageError("invalid value for --shard", "give I/N, with I from 1 to N");
}
