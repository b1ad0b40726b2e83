import { readFileSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import type * as Client from "@kubernetes/client-node/dist/config_types.js";
import { parse } from "yaml";
import { settingPath } from "../../cloud/credential-file.ts";
import { about, configError, TofucryptError } from "../../core/errors.ts";
import type { PluginContext } from "../../core/plugins.ts";
import { ioError, isMissing } from "../../core/system-error.ts";
import type { Cluster, Plugin, User } from "./cluster.ts";
import type { Settings } from "./settings.ts";

/** The part of the official client that reads a kubeconfig's entries. */
export type KubeconfigReader = typeof Client;

type Fields = Readonly<Record<string, unknown>>;
type Entries<Kind extends string> = readonly ({ readonly name?: unknown } & { readonly [K in Kind]?: Fields })[];

interface Kubeconfig {
  readonly folder: string;
  readonly content: {
    readonly "current-context"?: string;
    readonly contexts?: Entries<"context">;
    readonly clusters?: Entries<"cluster">;
    readonly users?: Entries<"user">;
  };
}

const NOT_SUPPORTED = ["as-groups", "as-uid", "as-user-extra"];
const EXEC_EXTENSION = "client.authentication.k8s.io/exec";

/** The cluster and user that the settings choose. Of several files, the first that has an entry or a value wins. */
export function readKubeconfig(
  settings: Settings,
  context: PluginContext,
  reader: KubeconfigReader,
): { cluster?: Cluster | undefined; user?: User | undefined } {
  try {
    const files = kubeconfigPaths(settings).flatMap((path) => load(settingPath(context, path), context) ?? []);
    if (files.length === 0) return {};
    const current = settings.config_context || files.map(({ content }) => content["current-context"]).find(Boolean);
    const chosen = find(files, "context", current)?.fields;
    const cluster = find(files, "cluster", settings.config_context_cluster || chosen?.cluster);
    const user = find(files, "user", settings.config_context_auth_info || chosen?.user);
    return { cluster: cluster && clusterOf(cluster, reader), user: user && userOf(user, reader) };
  } catch (error) {
    if (error instanceof TofucryptError) throw error;
    // The parsers' errors quote the file, which holds credentials.
    throw configError("the kubeconfig is not valid", "check it with: kubectl config view --kubeconfig FILE");
  }
}

export function kubeconfigPaths({ config_path, config_paths = [] }: Settings): string[] {
  return config_path ? [config_path] : config_paths.filter(Boolean);
}

/** As in OpenTofu, a file that is not there is passed over. */
function load(path: string, { shared }: PluginContext): Kubeconfig | undefined {
  return shared(`kubeconfig ${path}`, () => {
    try {
      const content = parse(readFileSync(path, "utf8"), { logLevel: "error", merge: true, uniqueKeys: false });
      return { folder: dirname(path), content: content ?? {} };
    } catch (error) {
      if (isMissing(error)) return undefined;
      throw about("the kubeconfig", ioError("read it", error));
    }
  });
}

interface Entry {
  readonly fields: Fields;
  /** Makes a path in the entry absolute. */
  locate(path: unknown): string | undefined;
}

function find(files: readonly Kubeconfig[], kind: "context" | "cluster" | "user", name: unknown): Entry | undefined {
  if (!name) return undefined;
  for (const { folder, content } of files) {
    const entries: Entries<typeof kind> = content[`${kind}s`] ?? [];
    const entry = entries.find((candidate) => String(candidate.name) === String(name));
    if (entry) return { fields: entry[kind] ?? {}, locate: (path) => (path ? resolve(folder, `${path}`) : undefined) };
  }
  throw configError(
    `the kubeconfig has no ${kind} "${String(name).slice(0, 200)}"`,
    "check config_context, config_context_cluster, config_context_auth_info and the file's current-context",
  );
}

function clusterOf({ fields, locate }: Entry, reader: KubeconfigReader): Cluster {
  const [cluster] = reader.newClusters([{ name: "chosen", cluster: fields }]) as [Client.Cluster];
  const extensions = (fields.extensions ?? []) as Entries<"extension">;
  return {
    server: cluster.server,
    ca: { text: decoded(cluster.caData), file: locate(cluster.caFile) },
    insecure: cluster.skipTLSVerify,
    serverName: cluster.tlsServerName,
    proxy: cluster.proxyUrl,
    pluginConfig: extensions.find(({ name }) => name === EXEC_EXTENSION)?.extension,
  };
}

function userOf({ fields, locate }: Entry, reader: KubeconfigReader): User {
  // The client would read `token-file`, which OpenTofu does not know, and passes over `tokenFile`.
  const [user] = reader.newUsers([{ name: "chosen", user: { ...fields, "token-file": null } }]) as [Client.User];
  const provider = user.authProvider;
  const unsupported =
    provider && provider.name !== "oidc" ? "auth-provider" : NOT_SUPPORTED.find((name) => fields[name]);
  if (unsupported) {
    throw configError(
      `the kubeconfig's user has ${unsupported}, which is not supported`,
      "use a token, a client certificate or an exec plug-in",
    );
  }
  return {
    token: { text: user.token || provider?.config?.["id-token"], file: locate(fields.tokenFile) },
    cert: { text: decoded(user.certData), file: locate(user.certFile) },
    key: { text: decoded(user.keyData), file: locate(user.keyFile) },
    username: user.username,
    password: user.password,
    impersonate: user.impersonateUser,
    plugin: user.exec ? pluginOf({ fields: user.exec, locate }) : undefined,
  };
}

function pluginOf({ fields, locate }: Entry): Plugin {
  const command = String(fields.command ?? "");
  const args = (fields.args ?? []) as unknown[];
  const env = (fields.env ?? []) as Fields[];
  return {
    apiVersion: String(fields.apiVersion),
    command: [basename(command) === command ? command : (locate(command) as string), ...args.map(String)],
    env: Object.fromEntries(env.map(({ name, value }) => [name, String(value ?? "")])),
    wantsCluster: fields.provideClusterInfo === true,
    needsTerminal: fields.interactiveMode === "Always",
  };
}

function decoded(base64: string | undefined): string | undefined {
  return base64 ? Buffer.from(base64, "base64").toString() : undefined;
}
