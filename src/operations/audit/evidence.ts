import { relative, resolve, sep } from "node:path";
import { checkoutOf, factsOf, isInside } from "../../core/paths.ts";
import { VERSION } from "../../core/version.ts";
import { unitFile } from "../../deployments/terragrunt/layout.ts";
import type { Discovery } from "../../inventory/finding/discover.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { headOf } from "../../inventory/unpacking/git/repository.ts";
import { hasRemoteHistory, mayHaveLeftovers } from "../../inventory/versions.ts";
import { examines } from "./depth.ts";
import type { AuditOptions } from "./examine.ts";

/** What someone who signs a report must know of the run that made it. */
export interface Evidence {
  /** When it began, in RFC 3339. */
  readonly time: string;
  /** tofucrypt's. */
  readonly version: string;
  /** What the working folder had checked out. Changes that were not committed do not show here. */
  readonly commit: string | null;
  /** The working folder, from the top of its checkout. */
  readonly folder: string;
  /** By a deployment's name: the file that configures its backend. */
  readonly backendFiles: Readonly<Record<string, string>>;
  readonly scope: AuditScope;
  /** What is known to exist, and was left out on purpose. */
  readonly notRequested: readonly string[];
}

/** What the run examined. */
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
  /** The buckets and other places that were searched for unclaimed states. */
  readonly places: readonly string[];
  readonly allowKeys: readonly string[];
  readonly minKeyVersion: string | null;
  readonly maxAgeMs: number | null;
}

export async function evidenceOf(
  { site, deployments, top }: Inventory,
  discovery: Discovery,
  places: readonly string[],
  options: AuditOptions,
): Promise<Evidence> {
  const time = new Date().toISOString();
  const {
    locations,
    refs,
    checkouts,
    selection: { exclude = [], shard },
  } = discovery;
  const { allowKeys = [], maxAgeMs = null, noKeys, signal } = options;
  const history = examines(options, "history");
  const gitHistory = options.gitHistory ?? (!noKeys && inGit(discovery).length > 0);
  const backendFiles: Record<string, string> = {};
  for (const deployment of new Set([...discovery.deployments, ...refs.map(({ claim }) => claim.deployment)])) {
    const { folder, name } = deployment;
    const block = folder.mentions()?.backend ? (await folder.module().catch(() => undefined))?.backend : undefined;
    const files = [
      block && resolve(site.folder, block.at.source.name),
      unitFile(folder.path),
      deployments.manifest?.path,
    ];
    const file = files.find((path) => path && factsOf(path));
    if (file) backendFiles[name] = site.files.label(file);
  }
  // Leftovers are always examined, so they do not count.
  const hasOldVersions = refs.some((ref) => hasRemoteHistory(ref) && !mayHaveLeftovers(ref));
  const { env, workspace = null } = deployments.inputs;
  return {
    time,
    version: VERSION,
    commit: (isInGit(site.folder) && (await headOf({ folder: site.folder, env, signal }))) || null,
    folder: relative(top, site.folder).replaceAll(sep, "/") || ".",
    backendFiles,
    scope: {
      ...{ locations, deployments: deployments.patterns, workspace },
      exclude: [...exclude, ...(deployments.manifest?.exclude ?? [])],
      shard: shard ? `${shard.index}/${shard.count}` : null,
      ...{ local: site.localOnly === true, noKeys: site.noKeys === true, history, gitHistory, places },
      ...{ allowKeys, minKeyVersion: site.minKeyVersion ?? null, maxAgeMs },
    },
    notRequested: [
      !history && hasOldVersions && "Old versions in the backends were not examined.",
      !gitHistory && checkouts.some(isInGit) && "Git history was not examined.",
    ].filter((line) => line !== false),
  };
}

function isInGit(folder: string): boolean {
  return checkoutOf(folder) !== undefined;
}

/** The checkouts that the folders among the locations are in, or hold. */
export function inGit({ checkouts, folders }: Discovery): string[] {
  return checkouts.filter((path) => isInGit(path) && folders.some((folder) => isInside(folder, path)));
}
