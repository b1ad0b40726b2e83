import { usageError } from "../core/errors.ts";
import { isTargetName } from "../core/settings.ts";
import type { AnyOptions } from "./options.ts";

// Checks at run time what the types promise, since a caller may be plain JavaScript.

export function checkArgument(holds: boolean, rule: string): void {
  if (!holds) throw usageError(rule, "see docs/library.md");
}

/** Looks at the array's tag, since `instanceof` fails for an array from another realm. */
export function checkedBytes(bytes: Uint8Array): Uint8Array {
  checkArgument(bytes?.[Symbol.toStringTag] === "Uint8Array", "a file must be given as a Uint8Array");
  return bytes;
}

/** The type that each option must have, where a wrong one could pass for another meaning. The compiler keeps it complete. */
const OPTIONS: Readonly<Record<keyof AnyOptions, "boolean" | "list" | "any">> = {
  ...each("boolean", "allowOlder", "allowOtherLineage", "discardUnreadable", "dryRun", "fromPlaintext", "gitHistory"),
  ...each("boolean", "history", "local", "noKeys", "noLock", "noLockTable", "noTerragrunt", "sameKey", "secrets"),
  ...each("boolean", "showSensitive", "strict", "toPlaintext", "values", "archiveCopy", "unclaimed"),
  ...each("list", "accept", "allowKeys", "backendConfig", "deployments", "exclude", "fromConfigFiles"),
  ...each(
    "list",
    "fromPassphrases",
    "fromVarFiles",
    "locations",
    "mask",
    "onlyKeys",
    "exposed",
    "recipients",
    "varFiles",
  ),
  ...each(
    "any",
    "backupDir",
    "concurrency",
    "configFile",
    "deployment",
    "dir",
    "env",
    "keep",
    "keyName",
    "keyProviders",
  ),
  ...each("any", "lockTimeoutMs", "manifest", "maxAgeMs", "maxIterations", "methods", "minKeyVersion", "output"),
  ...each(
    "any",
    "passphrase",
    "recoveryKeyFile",
    "schemas",
    "shard",
    "signal",
    "target",
    "timeoutMs",
    "variables",
    "workspace",
  ),
};

function each<Type extends string, Name extends keyof AnyOptions>(type: Type, ...names: Name[]): Record<Name, Type> {
  return Object.fromEntries(names.map((name) => [name, type])) as Record<Name, Type>;
}

/**
 * Refuses a name that no function takes, since a mistyped `dryRun` would be a real run and a mistyped `allowKeys` no
 * policy. Another function's option is ignored, so that a program may pass one object to several.
 */
export function checkOptions(options: AnyOptions): void {
  checkArgument(typeof options === "object" && options !== null, "the options must be an object");
  for (const [name, value] of Object.entries(options)) {
    checkArgument(Object.hasOwn(OPTIONS, name), `there is no option ${name}`);
    const type = value === undefined ? "any" : OPTIONS[name as keyof AnyOptions];
    checkArgument(type !== "boolean" || typeof value === "boolean", `${name} must be true or false`);
    checkArgument(type !== "list" || Array.isArray(value), `${name} must be a list`);
  }
  const { target } = options;
  checkArgument(target === undefined || isTargetName(target), "target must be state, plan or remote:NAME");
}
