import { basename } from "node:path";
import { serviceError } from "../../cloud/faults.ts";
import { configError } from "../../core/errors.ts";
import { decodeJson, readFields } from "../../core/json.ts";
import type { Call, PluginContext } from "../../core/plugins.ts";
import { runProgram } from "../../core/subprocess.ts";
import type { Cluster, Plugin } from "./cluster.ts";

// The official client runs a plug-in in this process's folder and environment, with no time limit, and puts its output
// into errors. So the exchange is made here.

const API_VERSIONS = ["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"];
const STATUS = {
  token: "string",
  clientcertificatedata: "string",
  clientkeydata: "string",
  expirationtimestamp: "string",
} as const;

export interface Credential {
  readonly token?: string | undefined;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
  /** In milliseconds since 1970. */
  readonly expires?: number | undefined;
}

/** Runs a credential plug-in. Nothing that it prints is ever shown, since any of it may be a credential. */
export async function askPlugin(
  plugin: Plugin,
  cluster: Cluster,
  { folder, env, timeoutMs }: PluginContext,
  call: Call,
): Promise<Credential> {
  const { apiVersion, command } = plugin;
  const name = `the exec plug-in ${basename(command[0] ?? "").split(/\s/)[0]}`;
  if (!API_VERSIONS.includes(apiVersion))
    throw configError(`${name} has an unknown API version`, `use ${API_VERSIONS.join(" or ")}`);
  if (plugin.needsTerminal) {
    throw configError(
      `${name} needs a terminal, and tofucrypt gives it none`,
      "sign in with kubectl first, and set the plug-in's interactiveMode to IfAvailable",
    );
  }
  const spec = { interactive: false, cluster: plugin.wantsCluster ? describe(cluster) : undefined };
  const info = { KUBERNETES_EXEC_INFO: JSON.stringify({ kind: "ExecCredential", apiVersion, spec }) };
  const program = { name, command, folder, env: { ...env, ...plugin.env, ...info }, timeoutMs };
  const { stdout } = await runProgram({ ...program, maxOutputBytes: 2 ** 20, hide: () => "" }, new Uint8Array(), call);

  const reply = readFields(decodeJson(stdout), { apiversion: "string", status: "object" });
  const status = reply?.apiversion === apiVersion ? readFields(reply.status, STATUS) : undefined;
  const { token, clientcertificatedata: cert, clientkeydata: key, expirationtimestamp: expires } = status ?? {};
  if (token || (cert && key)) return { token, cert, key, expires: expires ? Date.parse(expires) : undefined };
  throw serviceError(
    `${name} gave no credential`,
    `it must print an ExecCredential of ${apiVersion} as JSON, with a token or a certificate and its key`,
  );
}

function describe({ server, ca, insecure, serverName, proxy, pluginConfig }: Cluster): object {
  return {
    server,
    "certificate-authority-data": ca?.text && Buffer.from(ca.text).toString("base64"),
    "insecure-skip-tls-verify": insecure,
    "tls-server-name": serverName,
    "proxy-url": proxy,
    config: pluginConfig,
  };
}
