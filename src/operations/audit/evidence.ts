import { checkoutOf } from "../../core/paths.ts";
import { VERSION } from "../../core/version.ts";
import type { Discovery } from "../../inventory/finding/discover.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { headOf } from "../../inventory/unpacking/git/repository.ts";
import { hasRemoteHistory, mayHaveLeftovers } from "../../inventory/versions.ts";
import type { AuditOptions } from "./examine.ts";

/** What someone who signs a report must know of the run that made it. */
export interface Evidence {
  /** When it began, in RFC 3339. */
  readonly time: string;
  /** tofucrypt's. */
  readonly version: string;
  /** What the working folder had checked out. Changes that were not committed do not show here. */
  readonly commit: string | null;
  readonly scope: AuditScope;
  /** What is known to exist, and no flag asked for. */
  readonly notRequested: readonly string[];
}

/** What the run was asked to do. */
export interface AuditScope {
  readonly locations: readonly string[];
  readonly deployments: readonly string[];
  readonly workspace: string | null;
  readonly exclude: readonly string[];
  readonly shard: string | null;
  readonly local: boolean;
  readonly noKeys: boolean;
  readonly history: boolean;
  readonly gitHistory: boolean;
  readonly allowKeys: readonly string[];
  readonly minKeyVersion: string | null;
  readonly maxAgeMs: number | null;
}

export async function evidenceOf(
  { site, deployments }: Inventory,
  discovery: Discovery,
  options: AuditOptions,
): Promise<Evidence> {
  const time = new Date().toISOString();
  const {
    locations,
    refs,
    checkouts,
    selection: { exclude = [], shard },
  } = discovery;
  const { history = false, gitHistory = false, allowKeys = [], maxAgeMs = null, signal } = options;
  const isInGit = (folder: string): boolean => checkoutOf(folder) !== undefined;
  // Leftovers are always examined, so they give no reason to suggest --history.
  const hasOldVersions = refs.some((ref) => hasRemoteHistory(ref) && !mayHaveLeftovers(ref));
  const { env, workspace = null } = deployments.inputs;
  return {
    time,
    version: VERSION,
    commit: (isInGit(site.folder) && (await headOf({ folder: site.folder, env, signal }))) || null,
    scope: {
      ...{ locations, deployments: deployments.patterns, workspace },
      exclude: [...exclude, ...(deployments.manifest?.exclude ?? [])],
      shard: shard ? `${shard.index}/${shard.count}` : null,
      ...{ local: site.localOnly === true, noKeys: site.noKeys === true, history, gitHistory },
      ...{ allowKeys, minKeyVersion: site.minKeyVersion ?? null, maxAgeMs },
    },
    notRequested: [
      !history && hasOldVersions && "Old versions in the backends were not examined; add --history.",
      !gitHistory && checkouts.some(isInGit) && "Git history was not examined; add --git-history.",
    ].filter((line) => line !== false),
  };
}
