import type { Arguments } from "./arguments.ts";
import type { Environment } from "./plugins.ts";
import type { Secret } from "./secret.ts";

/** What the engine needs of a configuration. Everything is evaluated when asked for, and not before. */
export interface Settings {
  readonly providers: readonly ProviderBlock[];
  readonly methods: readonly PluginBlock[];
  readonly targetNames: readonly TargetName[];
  /** There is no `encryption` block at all, not even an empty one. */
  readonly absent?: boolean;
  /** The environment of its key providers, where that is not the engine's own. */
  readonly env?: Environment | undefined;
  /** Undefined when there is no block for it. */
  target(name: TargetName): Promise<Target | undefined>;
  /** Whether anything evaluated so far has looked at the workspace, successfully or not. */
  sawWorkspace?(): boolean;
  /** Further methods that only a file's metadata can suggest, for a passphrase given without a configuration. */
  methodsFor?(meta: Metadata): readonly { method: PluginBlock; primary: boolean }[];
}

export type TargetName = "state" | "plan" | `remote:${string}`;

export function isTargetName(name: string): name is TargetName {
  return /^(state|plan|remote:.*)$/.test(name);
}

/** An envelope's `meta`: each key provider's stored JSON, under its address or alias. */
export type Metadata = ReadonlyMap<string, Uint8Array>;

export interface Target extends Traits {
  readonly enforced: boolean;
  /** The primary method, then its fallbacks. */
  readonly methods: readonly [PluginBlock, ...PluginBlock[]];
}

export interface PluginBlock {
  /** Such as `method.aes_gcm.main`. */
  readonly address: string;
  readonly type: string;
  /** File, line and column, where it comes from a file. */
  readonly where?: string;
  /** `keysArgument` names the one argument that may refer to key providers. */
  decode(schema: Arguments, keysArgument?: string): Promise<Decoded>;
}

export interface ProviderBlock extends PluginBlock {
  /** Its name in an envelope's `meta`: the alias, or else the address. */
  readonly metaKey: string;
}

export interface Decoded extends Traits {
  readonly values: Readonly<Record<string, unknown>>;
  readonly keys?: Keys<ProviderBlock> | undefined;
  /** The traits of each argument that is set. */
  readonly byArgument?: ReadonlyMap<string, ArgumentTraits>;
}

/** Where the key for each direction comes from: a provider, or bytes written out in the configuration. */
export interface Keys<Provider> {
  readonly encryption: Provider | Secret;
  readonly decryption: Provider | Secret | undefined;
}

/** What a value depends on, beyond the configuration's text. */
export interface Traits {
  /** The name of a function whose result differs from run to run. */
  readonly impure?: string | undefined;
  readonly usesWorkspace?: boolean | undefined;
  readonly variables?: readonly string[] | undefined;
  /** The names of the texts in which its expression and its locals are written: files, or TF_ENCRYPTION. */
  readonly writtenIn?: readonly string[] | undefined;
  /** The absolute paths that `file()` and its kin read for it. */
  readonly files?: readonly string[] | undefined;
}

export interface ArgumentTraits extends Traits {
  /** The file that sets it, or TF_ENCRYPTION. */
  readonly source?: string | undefined;
}

export function joinTraits(...all: readonly Traits[]): Traits {
  const union = (name: "variables" | "writtenIn" | "files"): string[] => [
    ...new Set(all.flatMap((traits) => traits[name] ?? [])),
  ];
  return {
    impure: all.find((traits) => traits.impure)?.impure,
    usesWorkspace: all.some((traits) => traits.usesWorkspace),
    variables: union("variables"),
    writtenIn: union("writtenIn"),
    files: union("files"),
  };
}

/** The one method type that the engine knows by name, since it writes no envelope. */
export function isUnencrypted(method: PluginBlock): boolean {
  return method.type === "unencrypted";
}
