import { join } from "node:path";
import type { Arguments } from "../core/arguments.ts";
import { decodeText } from "../core/bytes.ts";
import { configError, TofucryptError } from "../core/errors.ts";
import { decodeJson, isRecord } from "../core/json.ts";
import { MAX_CONFIG_BYTES } from "../core/limits.ts";
import type { Environment } from "../core/plugins.ts";
import { commandLine } from "../core/printable.ts";
import { readIfPresent } from "../core/read-file.ts";
import { backendHash, type Settings, sameSetting } from "./backend-hash.ts";
import { checkRegular, dataFolder, type Folder } from "./folder.ts";

/** What `tofu init` saved: the block's arguments with those of its `-backend-config` flags on top. */
export interface SavedBackend {
  readonly path: string;
  readonly type: string;
  readonly config: Settings;
  /** Of the block alone. */
  readonly hash: unknown;
}

export async function readSavedBackend(folder: Folder, env: Environment): Promise<SavedBackend | undefined> {
  const path = join(dataFolder(folder, env), "terraform.tfstate");
  await checkRegular(path, path);
  const bytes = await readIfPresent(path, join(folder.name, ".terraform", "terraform.tfstate"), MAX_CONFIG_BYTES);
  const json = bytes && decodeJson(decodeText(bytes));
  const { type, config, hash }: Settings = isRecord(json) && isRecord(json.backend) ? json.backend : {};
  return typeof type === "string" && type !== "" && isRecord(config) ? { path, type, config, hash } : undefined;
}

/** A backend as it is configured now. */
export interface Configured {
  readonly type: string;
  /** Where its block is, and its root module's folder as a shell would name it. */
  readonly where: string;
  readonly folder: string;
  readonly schema: Arguments;
  readonly block: Settings;
  readonly flags: Settings;
}

/** The block has changed since `init`, so the saved settings may name another environment's states. */
export class StaleBackend extends TofucryptError {
  /** The settings that it may have been meant to have. */
  readonly candidates: readonly Settings[];

  constructor({ where, folder }: Configured, change: string, names: readonly string[], candidates: Settings[]) {
    const flags = names.map((name) => `--backend-config ${name}=...`).join(" ") || "--backend-config";
    super("config", `${where}: the backend has changed since \`tofu init\`: ${change}`, {
      hint:
        `run ${commandLine("tofu", ...(folder === "." ? [] : [`-chdir=${folder}`]), "init", "-reconfigure")} with the variables and backend ` +
        `settings of this run (-migrate-state instead, if the states are to move), or pass ${flags}`,
    });
    this.candidates = candidates;
  }
}

/** The saved settings if OpenTofu would use them, none if the flags take their place, and otherwise StaleBackend. */
export function acceptedSettings(saved: SavedBackend, configured: Configured): Settings {
  const { type, schema, block, flags } = configured;
  const given = { ...block, ...flags };
  const hasFlags = Object.keys(flags).length > 0;
  if (saved.type !== type) {
    if (hasFlags) return {};
    throw new StaleBackend(configured, `its type was ${saved.type}`, [], [given]);
  }
  const stored = withoutNulls(withSingleBlocks(saved.config, schema)) as Settings;
  // A change to an argument that a flag replaces has no effect on this run.
  const replaced = Object.keys(flags).filter((name) => block[name] !== undefined);
  const asAtInit = { ...block, ...Object.fromEntries(replaced.map((name) => [name, stored[name]])) };
  if ([block, asAtInit].some((values) => backendHash(type, values, schema, saved.config) === saved.hash)) {
    const unknown = Object.keys(stored).find((name) => !Object.hasOwn(schema, name));
    if (unknown) throw configError(`${saved.path}: unsupported backend argument ${unknown}`, "upgrade tofucrypt");
    return stored;
  }
  const differing = Object.keys({ ...stored, ...given }).filter((name) => !sameSetting(given[name], stored[name]));
  // Flags settle it as `init -reconfigure` would, unless that drops a saved setting, which may be the lock table.
  const unsettled = hasFlags
    ? differing.filter((name) => !Object.hasOwn(flags, name) && given[name] === undefined)
    : differing;
  if (unsettled.length === 0) return {};
  const change = `${differing.sort().join(", ")} ${differing.length > 1 ? "differ" : "differs"} from what it saved`;
  throw new StaleBackend(configured, change, unsettled.sort(), [given, stored]);
}

/** Some backends save a nested block as a list of at most one. */
function withSingleBlocks(config: Settings, schema: Arguments): Settings {
  const single = (name: string, value: unknown): unknown =>
    schema[name]?.block && Array.isArray(value) ? (value[0] ?? null) : value;
  return Object.fromEntries(Object.entries(config).map(([name, value]) => [name, single(name, value)]));
}

function withoutNulls(value: unknown): unknown {
  if (!isRecord(value)) return value;
  const entries = Object.entries(value).filter(([, item]) => item !== null);
  return Object.fromEntries(entries.map(([name, item]) => [name, withoutNulls(item)]));
}
