import { TofucryptError } from "../../core/errors.ts";
import type { Call } from "../../core/plugins.ts";
import { commandText } from "../../deployments/command.ts";
import type { Discovery } from "../../inventory/finding/discover.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import type { StateRef } from "../../inventory/reference.ts";
import { hasRemoteHistory, versionsOf } from "../../inventory/versions.ts";

// A rewrite leaves a backend's earlier versions as they were, so a rotation is not over until they are scrubbed.

/** NaN where the backend would not list them. */
export async function countOldVersions(ref: StateRef, call: Call): Promise<number> {
  if (!hasRemoteHistory(ref)) return 0;
  try {
    return (await versionsOf(ref, call)).filter(({ current }) => !current).length;
  } catch (error) {
    if (error instanceof TofucryptError || call.signal?.aborted) return Number.NaN;
    throw error;
  }
}

/** The `scrub` for the same states, with the same keys. */
export function scrubCommand(
  { site, deployments }: Inventory,
  { locations, selection: { exclude = [] } }: Discovery,
): string {
  const { inputs, patterns } = deployments;
  return commandText(site, inputs, [
    "scrub",
    ...(locations.join() === "." ? [] : locations),
    ...patterns.flatMap((pattern) => ["-d", pattern]),
    ...exclude.flatMap((glob) => ["--exclude", glob]),
    ...(inputs.workspace ? ["--workspace", inputs.workspace] : []),
    ...(site.noTerragrunt ? ["--no-terragrunt"] : []),
    ...(site.minKeyVersion ? ["--min-key-version", site.minKeyVersion] : []),
  ]);
}
