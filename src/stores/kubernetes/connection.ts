import { existsSync } from "node:fs";
import { isIPv6 } from "node:net";
import { join } from "node:path";
import { configError, type TofucryptError } from "../../core/errors.ts";
import type { Environment, PluginContext } from "../../core/plugins.ts";
import type { Cluster, Connection, Material, User } from "./cluster.ts";
import { type KubeconfigReader, kubeconfigPaths, readKubeconfig } from "./kubeconfig.ts";
import type { Settings } from "./settings.ts";

export interface Sources {
  readonly reader: KubeconfigReader;
  /** The folder where a pod has its token and its cluster's authority. */
  readonly serviceAccount: string;
}

/** Where to connect and as whom: the pod's account or the kubeconfig, under the backend's own arguments. */
export function findConnection(settings: Settings, context: PluginContext, sources: Sources): Connection {
  const { cluster, user = {} } = baseConnection(settings, context, sources);
  const given = (text: string | undefined): Material | undefined => (text ? { text } : undefined);
  const { exec, host, insecure, cluster_ca_certificate: ca, client_certificate: cert } = settings;
  const address = host || cluster?.server;
  if (!address) throw noCluster(settings);
  const hasTls = [ca, cert, insecure, cluster?.insecure, cluster?.ca?.text, cluster?.ca?.file].some(Boolean);
  return {
    cluster: {
      ...cluster,
      server: serverUrl(address, hasTls),
      ca: given(ca) ?? cluster?.ca,
      insecure: insecure || cluster?.insecure,
    },
    user: {
      token: given(settings.token) ?? user.token,
      cert: given(cert) ?? user.cert,
      key: given(settings.client_key) ?? user.key,
      username: settings.username || user.username,
      password: settings.password || user.password,
      impersonate: user.impersonate,
      plugin: exec
        ? { apiVersion: exec.api_version, command: [exec.command, ...(exec.args ?? [])], env: exec.env ?? {} }
        : user.plugin,
    },
  };
}

function baseConnection(
  settings: Settings,
  context: PluginContext,
  { reader, serviceAccount }: Sources,
): { cluster?: Cluster | undefined; user?: User | undefined } {
  if (settings.in_cluster_config) {
    const pod = podConnection(context.env, serviceAccount);
    if (pod) return pod;
    throw configError(
      "in_cluster_config is set, but this is not a pod with a service account's token",
      "run it in the cluster, or pass --backend-config in_cluster_config=false and set KUBE_CONFIG_PATH",
    );
  }
  if (kubeconfigPaths(settings).length === 0)
    return (!settings.host && podConnection(context.env, serviceAccount)) || {};
  const { cluster, user } = readKubeconfig(settings, context, reader);
  // As in OpenTofu, a kubeconfig's credentials never travel without TLS.
  return /^https:/i.test(cluster?.server ?? "") && !/^http:/i.test(settings.host ?? "")
    ? { cluster, user }
    : { cluster };
}

function podConnection(env: Environment, folder: string): Connection | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  if (!host || !port || !existsSync(join(folder, "token"))) return undefined;
  return {
    cluster: { server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`, ca: { file: join(folder, "ca.crt") } },
    user: { token: { file: join(folder, "token") } },
  };
}

/** As in OpenTofu, an address without a scheme means https only if something about TLS is set. */
function serverUrl(address: string, hasTls: boolean): string {
  const url = URL.parse(address.includes("://") ? address : `${hasTls ? "https" : "http"}://${address}`);
  if (url && /^https?:$/.test(url.protocol)) return url.origin + url.pathname.replace(/\/+$/, "");
  throw configError(
    "the cluster's address is not an https:// or http:// URL",
    "check host, KUBE_HOST and the kubeconfig's server",
  );
}

function noCluster(settings: Settings): TofucryptError {
  return kubeconfigPaths(settings).length > 0
    ? configError(
        "the kubeconfig does not exist, or chooses no cluster",
        "check config_path or KUBE_CONFIG_PATH, and config_context or the file's current-context",
      )
    : configError(
        "no cluster is configured",
        "set config_path or KUBE_CONFIG_PATH; like OpenTofu, tofucrypt reads neither KUBECONFIG nor ~/.kube/config unasked",
      );
}
