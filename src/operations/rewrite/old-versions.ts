import { commandText } from "../../deployments/command.ts";
import type { Discovery } from "../../inventory/finding/discover.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { type BatchOptions, inParallel } from "../../inventory/parallel.ts";
import type { StateRef } from "../../inventory/reference.ts";
import { hasRemoteHistory, versionsOf } from "../../inventory/versions.ts";
import { selectionWords } from "../selection.ts";

// A rewrite leaves a backend's earlier versions as they were, so a rotation is not over until they are scrubbed.

/** Null if a backend would not list them. */
export async function countOldVersions(refs: readonly StateRef[], call: BatchOptions): Promise<number | null> {
  const count = async (ref: StateRef): Promise<number | null> =>
    versionsOf(ref, call).then(
      (versions) => versions.filter(({ current }) => !current).length,
      () => null,
    );
  let total: number | null = 0;
  for await (const some of inParallel(refs.filter(hasRemoteHistory), call, count))
    total = total === null || some === null ? null : total + some;
  return call.signal?.aborted && refs.some(hasRemoteHistory) ? null : total;
}

/** The `scrub` for the same states, with the same keys. */
export function scrubCommand(inventory: Inventory, discovery: Discovery): string {
  const { site, deployments } = inventory;
  return commandText(site, deployments.inputs, [
    "scrub",
    ...selectionWords(inventory, discovery),
    ...(site.minKeyVersion ? ["--min-key-version", site.minKeyVersion] : []),
  ]);
}
