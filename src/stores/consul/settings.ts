import type { NetworkSettings } from "../../cloud/agent.ts";
import { readSettingFile, settingPath } from "../../cloud/credential-file.ts";
import { certificatesIn, filesIn } from "../../cloud/trust.ts";
import type { Values } from "../../core/arguments.ts";
import { configError } from "../../core/errors.ts";
import type { Environment, PluginContext } from "../../core/plugins.ts";
import { parseAddress, type Server } from "./server.ts";

export const ARGUMENTS = {
  path: { type: "string", required: true },
  address: { type: "string" },
  scheme: { type: "string" },
  datacenter: { type: "string" },
  access_token: { type: "string" },
  http_auth: { type: "string" },
  ca_file: { type: "string" },
  cert_file: { type: "string" },
  key_file: { type: "string" },
  gzip: { type: "boolean" },
  lock: { type: "boolean" },
} as const;

export type Given = Partial<Values<typeof ARGUMENTS>>;
type Place = Pick<PluginContext, "folder" | "env">;

// Go's spellings.
const TRUE = /^(1|t|T|true|True|TRUE)$/;
const FALSE = /^(0|f|F|false|False|FALSE)$/;

export interface Access {
  readonly headers: Readonly<Record<string, string>>;
  readonly network: NetworkSettings;
}

export function readServer(values: Given, env: Environment): Server {
  const scheme = values.scheme || (TRUE.test(env.CONSUL_HTTP_SSL ?? "") ? "https" : "http");
  return {
    ...parseAddress(values.address || env.CONSUL_HTTP_ADDR || "127.0.0.1:8500", scheme),
    scope: { dc: values.datacenter, ns: env.CONSUL_NAMESPACE, partition: env.CONSUL_PARTITION },
  };
}

/** The credentials and the TLS settings, with the files that they name. */
export async function readAccess(values: Given, place: Place): Promise<Access> {
  const token = await readToken(values, place);
  const auth = values.http_auth || place.env.CONSUL_HTTP_AUTH;
  const pair = auth && Buffer.from(auth.includes(":") ? auth : `${auth}:`);
  return {
    headers: {
      ...(token && { "x-consul-token": token }),
      ...(pair && { authorization: `Basic ${pair.toString("base64")}` }),
    },
    network: await readTls(values, place),
  };
}

async function readToken({ access_token }: Given, place: Place): Promise<string | undefined> {
  const { CONSUL_HTTP_TOKEN: token, CONSUL_HTTP_TOKEN_FILE: file } = place.env;
  if (access_token) return access_token;
  return (file && (await readSettingFile(place, "CONSUL_HTTP_TOKEN_FILE", file)).trim()) || token;
}

async function readTls(values: Given, place: Place): Promise<NetworkSettings> {
  const { env } = place;
  const [cert, key] = [values.cert_file || env.CONSUL_CLIENT_CERT, values.key_file || env.CONSUL_CLIENT_KEY];
  if (!cert !== !key)
    throw configError(
      "cert_file and key_file go together",
      "set both, or neither; check CONSUL_CLIENT_CERT and CONSUL_CLIENT_KEY too",
    );
  return {
    ca: await readAuthorities(values, place),
    cert: cert ? await readSettingFile(place, "cert_file", cert) : undefined,
    key: key ? await readSettingFile(place, "key_file", key) : undefined,
    servername: env.CONSUL_TLS_SERVER_NAME?.replace(/:\d+$/, ""),
    insecure: FALSE.test(env.CONSUL_HTTP_SSL_VERIFY ?? ""),
  };
}

async function readAuthorities(values: Given, place: Place): Promise<string[] | undefined> {
  const [file, folder] = [values.ca_file || place.env.CONSUL_CACERT, place.env.CONSUL_CAPATH];
  const [setting, files] = file
    ? ["ca_file", [file]]
    : ["CONSUL_CAPATH", folder && filesIn(settingPath(place, folder))];
  if (!files) return undefined;
  const texts = await Promise.all(files.map((path) => readSettingFile(place, setting, path)));
  const certificates = texts.flatMap(certificatesIn);
  if (certificates.length > 0) return certificates;
  throw configError(`${setting} holds no certificate`, "name the PEM file of the authority that signed Consul's");
}
