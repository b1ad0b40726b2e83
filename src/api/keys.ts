import { usageError } from "../core/errors.ts";
import { givenPath } from "../core/given-path.ts";
import { isRecord } from "../core/json.ts";
import { factsOf } from "../core/paths.ts";
import { isUrl } from "../core/url.ts";
import { commandText } from "../deployments/command.ts";
import { discover } from "../inventory/finding/discover.ts";
import { changeKeys, type KeyChange, type Step } from "../operations/keys/change.ts";
import { type DeploymentKeys, type KeysSummary, listKeys as listAll } from "../operations/keys/list.ts";
import type { Find } from "../operations/keys/needs.ts";
import type { KeyRequest } from "../operations/keys/new-key.ts";
import { selectionWords } from "../operations/selection.ts";
import { checkArgument } from "./checks.ts";
import type { AnyOptions, BatchOptions, WriteOptions } from "./options.ts";
import { jobCall, protect, useRun, withRun } from "./run.ts";

export { GROUP_FILE, GROUP_PASSPHRASE } from "../operations/keys/new-key.ts";

// The steps of a change of keys. Each edits configuration files, and no state.

/** `locations` are folders. */
export type KeyOptions = Omit<BatchOptions, (typeof NOT_FOR_KEYS)[number]> &
  Pick<WriteOptions, "accept" | "strict" | "dryRun" | "sameKey">;

/** A step must see all that a block protects, and through that block alone. */
const NOT_FOR_KEYS = [
  ...(["configFile", "passphrase", "keyName", "fromConfigFiles", "fromVarFiles", "fromPassphrases"] as const),
  ...(["recoveryKeyFile", "workspace", "target", "local", "shard", "minKeyVersion", "onlyKeys"] as const),
] as const;

/**
 * Adds a key as a fallback to every root module in `locations`, and to every reader of their states. Writes still use
 * the old key. It evaluates the edited configuration first, and then saves all files or none. It never asks.
 * Throws a TofucryptError: "usage" for a wrong name or argument, "refused" for a name that is taken or an override
 * file, "io" for a read-only file, and "refused" with `findings` for a stop. A block that it cannot edit is in `byHand`.
 */
export function addKey(key: KeyRequest, options: KeyOptions = {}): Promise<KeyChange> {
  return changeKey({ ...key, step: "add" }, options);
}

/**
 * Makes a key the primary one, once each deployment has made and recovered a key with it, and each reader has opened a
 * sample. "plaintext" is the way back. It saves and throws as `addKey` does.
 */
export function useKey(name: string, options: KeyOptions = {}): Promise<KeyChange> {
  return changeKey({ step: "use", name }, options);
}

/**
 * Removes a fallback, with the variables that only it used. Removing "plaintext" sets `enforced`. It audits first, and
 * stops with `key-in-use` while anything needs the key or is not covered. It saves and throws as `addKey` does.
 */
export function removeKey(name: string, options: KeyOptions = {}): Promise<KeyChange> {
  return changeKey({ step: "remove", name }, options);
}

/** Yields each deployment's keys, what needs each, and its next command. The last item is a summary. It changes nothing. */
export async function* listKeys(options: KeyOptions = {}): AsyncIterable<DeploymentKeys | KeysSummary> {
  const { run, release } = await useRun(options, "working");
  try {
    yield* listAll(run, { ...callOf(options), find: finder(options) });
  } finally {
    await release();
  }
}

/** `confirm` sees the change before it is saved, and ends the run by throwing. */
export function changeKey(
  step: Step,
  options: KeyOptions,
  confirm?: (change: KeyChange) => Promise<void>,
): Promise<KeyChange> {
  return withRun(options, "working", (run) => {
    const {
      step: _,
      name,
      keyProvider,
      set = {},
      compat,
      recipients = [],
      readersOf = "",
      ...unknown
    } = step as Step & KeyRequest;
    checkArgument(
      Object.keys(unknown).length === 0,
      "a key has only name, keyProvider, set, compat, recipients and readersOf",
    );
    checkArgument(typeof readersOf === "string", "readersOf must be a string");
    checkArgument(isRecord(set) && Array.isArray(recipients), "set must be an object, and recipients a list");
    return changeKeys(run, step, {
      ...callOf(options),
      find: finder(options),
      fresh: () => run.selecting({}),
      async saving(change, save) {
        await confirm?.(change);
        options.signal?.throwIfAborted();
        await protect(options, save);
      },
    });
  });
}

/** The command line of a further step, for the same deployments and with the same inputs. It holds no secret. */
export function nextCommand(words: readonly string[], options: KeyOptions): Promise<string> {
  return withRun(options, "working", async (run) => {
    const locations = (options.locations ?? ["."]) as readonly string[];
    const selection = selectionWords(run, { locations, selection: options });
    return commandText(run.site, run.deployments.inputs, [...words, ...selection]);
  });
}

function callOf(options: AnyOptions): ReturnType<typeof jobCall> {
  const given = NOT_FOR_KEYS.find((name) => options[name] !== undefined);
  checkArgument(!given, `the option ${given} does not apply to keys`);
  return jobCall(options);
}

function finder({ locations = ["."], exclude, signal }: KeyOptions): Find {
  return (inventory, selection) => {
    for (const each of locations) {
      const isPath = typeof each === "string" && each !== "" && !isUrl(each);
      if (!isPath || factsOf(givenPath(inventory.site.folder, each, "a location").path)?.kind === "file")
        throw usageError(
          "keys belong to root modules, so a location must be a folder",
          "name a root module's folder, or one above it",
        );
    }
    return discover(inventory, locations, { ...selection, exclude, signal });
  };
}
