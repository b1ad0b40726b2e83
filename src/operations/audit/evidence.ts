import { userInfo } from "node:os";
import { relative, resolve, sep } from "node:path";
import { checkoutOf, factsOf, isInside } from "../../core/paths.ts";
import type { Environment } from "../../core/plugins.ts";
import { isUrl } from "../../core/url.ts";
import { VERSION } from "../../core/version.ts";
import { commandWords } from "../../deployments/command.ts";
import { unitFile } from "../../deployments/terragrunt/layout.ts";
import type { Discovery } from "../../inventory/finding/discover.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { headOf, originOf } from "../../inventory/unpacking/git/repository.ts";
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
  /** The address of the checkout's remote `origin`, with no user or password. */
  readonly repository: string | null;
  /** Who ran it, as the environment claims: the CI job's actor, or else the account on this machine. */
  readonly user: string | null;
  /** The flags that decide its result, as a command would have them. Each value that may be secret is `...`. */
  readonly flags: readonly string[];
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
  /** The locations of the copies that the user counts as exposed. They give secrets, and fail nothing themselves. */
  readonly exposed: readonly string[];
  readonly onlyKeys: readonly string[];
  readonly allowKeys: readonly string[];
  readonly minKeyVersion: string | null;
  readonly maxAgeMs: number | null;
}

export async function evidenceOf(
  inventory: Inventory,
  discovery: Discovery,
  places: readonly string[],
  options: AuditOptions,
): Promise<Evidence> {
  const { site, deployments, top } = inventory;
  const time = new Date().toISOString();
  const {
    locations,
    refs,
    checkouts,
    selection: { exclude = [], shard, onlyKeys = [] },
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
    repository: (isInGit(site.folder) && withoutSecrets(await originOf({ folder: site.folder, env, signal }))) || null,
    user: userOf(env),
    flags: flagsOf(inventory, discovery, options),
    folder: relative(top, site.folder).replaceAll(sep, "/") || ".",
    backendFiles,
    scope: {
      ...{ locations, deployments: deployments.patterns, workspace },
      exclude: [...exclude, ...(deployments.manifest?.exclude ?? [])],
      shard: shard ? `${shard.index}/${shard.count}` : null,
      ...{ local: site.localOnly === true, noKeys: site.noKeys === true, history, gitHistory, places },
      exposed: options.exposed?.map(withoutSecrets) ?? [],
      ...{ onlyKeys, allowKeys, minKeyVersion: site.minKeyVersion ?? null, maxAgeMs },
    },
    notRequested: [
      !history && hasOldVersions && "Old versions in the backends were not examined.",
      !gitHistory && checkouts.some(isInGit) && "Git history was not examined.",
    ].filter((line) => line !== false),
  };
}

function userOf(env: Environment): string | null {
  const actor = env.GITHUB_TRIGGERING_ACTOR || env.GITHUB_ACTOR || env.GITLAB_USER_LOGIN;
  try {
    return actor || userInfo().username;
  } catch {
    // A container may run under a number that has no account.
    return null;
  }
}

function flagsOf({ site, deployments }: Inventory, { selection }: Discovery, options: AuditOptions): string[] {
  const { inputs, patterns } = deployments;
  const { shard } = selection;
  const values = {
    "--deployment": patterns,
    "--workspace": inputs.workspace,
    "--exclude": selection.exclude,
    "--only-key": selection.onlyKeys,
    "--shard": shard && `${shard.index}/${shard.count}`,
    "--target": options.target,
    "--allow-key": options.allowKeys,
    "--min-key-version": site.minKeyVersion,
    "--max-age": options.maxAgeMs && `${options.maxAgeMs / 1000}s`,
    "--exposed": options.exposed?.map(withoutSecrets),
    "--schemas": options.schemas,
    "--recovery-key": options.recoveryKeyFile,
    "--accept": options.accept,
  };
  const toggles = {
    "--local": site.localOnly && !site.noKeys,
    "--no-keys": site.noKeys,
    "--no-terragrunt": site.noTerragrunt,
    "--history": options.history,
    "--no-history": options.history === false,
    "--git-history": options.gitHistory,
    "--no-git-history": options.gitHistory === false,
    "--no-unclaimed": options.unclaimed === false,
    "--secrets": options.secrets,
    "--strict": options.strict,
  };
  return [
    ...commandWords({ ...site, cwd: site.folder }, inputs, []).slice(1),
    ...Object.entries(values).flatMap(([flag, value]) => [value || []].flat().flatMap((each) => [flag, each])),
    ...Object.entries(toggles).flatMap(([flag, isOn]) => (isOn ? flag : [])),
  ];
}

/** A URL may have a password before its host, and a token in its query. */
export function withoutSecrets(address: string): string {
  return isUrl(address) ? address.replace(/(?<=:\/\/)[^/]*@/, "").replace(/[?#].*/s, "") : address;
}

function isInGit(folder: string): boolean {
  return checkoutOf(folder) !== undefined;
}

/** The checkouts that the folders among the locations are in, or hold. */
export function inGit({ checkouts, folders }: Discovery): string[] {
  return checkouts.filter((path) => isInGit(path) && folders.some((folder) => isInside(folder, path)));
}
