import type { Agent } from "node:http";
import { agentFor } from "../../cloud/agent.ts";
import { readSettingFile } from "../../cloud/credential-file.ts";
import { type SharedSignIn, sharedSignIn } from "../../cloud/shared-sign-in.ts";
import { certificatesIn } from "../../cloud/trust.ts";
import { configError } from "../../core/errors.ts";
import type { Call, PluginContext } from "../../core/plugins.ts";
import type { Connection, Material } from "./cluster.ts";
import { askPlugin, type Credential } from "./exec.ts";

export interface Session {
  readonly agent: Agent;
  readonly headers: Readonly<Record<string, string>>;
  readonly isAnonymous: boolean;
  /** In milliseconds since 1970. */
  readonly expires: number;
}

/** Gives the current session. States with the same folder and connection share it, so a plug-in runs once for all. */
export function sessions(connection: Connection, context: PluginContext): SharedSignIn<Session> {
  return context.shared(
    `kubernetes ${JSON.stringify([context.folder, connection])}`,
    () => {
      const ending = new AbortController();
      const current = sharedSignIn(
        context.timeoutMs,
        () => signIn(connection, context, { signal: ending.signal }),
        ({ expires }) => expires <= Date.now(),
      );
      return { current, ending };
    },
    ({ ending }) => ending.abort(),
  ).current;
}

async function signIn({ cluster, user }: Connection, context: PluginContext, call: Call): Promise<Session> {
  const read = async (setting: string, { text, file }: Material = {}): Promise<string | undefined> =>
    text || (file && readSettingFile(context, setting, file));

  const authority = await read("the cluster's certificate authority", cluster.ca);
  const ca = authority ? certificatesIn(authority) : undefined;
  if (ca?.length === 0) {
    throw configError(
      "the cluster's certificate authority is not PEM",
      "cluster_ca_certificate takes PEM text, and a kubeconfig's certificate-authority-data takes it in base64",
    );
  }
  const tokenFile = user.token?.file;
  const own: Credential = {
    // A token's file is rotated, so it wins over the text.
    token: tokenFile ? (await readSettingFile(context, "the token", tokenFile)).trim() : user.token?.text,
    cert: await read("the client certificate", user.cert),
    key: await read("the client key", user.key),
  };
  // As in OpenTofu, any other credential wins over a plug-in.
  const plugin = own.token || own.cert || user.username ? undefined : user.plugin;
  const { token, cert, key, expires } = plugin
    ? await askPlugin(plugin, { ...cluster, ca: { text: authority } }, context, call)
    : own;

  const basic = user.username && `Basic ${Buffer.from(`${user.username}:${user.password ?? ""}`).toString("base64")}`;
  const authorization = token ? `Bearer ${token}` : basic;
  const { insecure, serverName: servername, proxy: onlyProxy } = cluster;
  return {
    agent: agentFor(context, { ca, cert, key, insecure, servername, onlyProxy }),
    headers: {
      ...(authorization && { authorization }),
      ...(user.impersonate && { "impersonate-user": user.impersonate }),
    },
    isAnonymous: !authorization && !cert,
    expires: expires || Number.POSITIVE_INFINITY,
  };
}
