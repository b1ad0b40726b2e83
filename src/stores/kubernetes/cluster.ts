// Where a cluster is, and who signs in to it.

export interface Plugin {
  readonly apiVersion: string;
  readonly command: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  readonly wantsCluster?: boolean;
  readonly needsTerminal?: boolean;
}

/** Given as text, or as a file that is read when signing in. */
export interface Material {
  readonly text?: string | undefined;
  readonly file?: string | undefined;
}

export interface Cluster {
  readonly server: string;
  readonly ca?: Material | undefined;
  readonly insecure?: boolean | undefined;
  readonly serverName?: string | undefined;
  readonly proxy?: string | undefined;
  /** For an exec plug-in that asks about the cluster. */
  readonly pluginConfig?: unknown;
}

export interface User {
  readonly token?: Material | undefined;
  readonly cert?: Material | undefined;
  readonly key?: Material | undefined;
  readonly username?: string | undefined;
  readonly password?: string | undefined;
  readonly impersonate?: string | undefined;
  readonly plugin?: Plugin | undefined;
}

export interface Connection {
  /** Its server is a URL with no credential and no slash at the end. */
  readonly cluster: Cluster;
  readonly user: User;
}
