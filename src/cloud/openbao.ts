import { posix, resolve } from "node:path";
import { configError } from "../core/errors.ts";
import { decodeJson, encodeJson, isRecord } from "../core/json.ts";
import { once } from "../core/memo.ts";
import type { Call, PluginContext } from "../core/plugins.ts";
import { redact } from "../core/redact.ts";
import { agentFor, type NetworkSettings } from "./agent.ts";
import { routeTo } from "./breaker.ts";
import { callService, retrying } from "./calls.ts";
import { readSettingFile, settingPath } from "./credential-file.ts";
import { CredentialsRejected, PassingFault, statusFault } from "./faults.ts";
import { type HttpReply, send } from "./http.ts";
import { certificatesIn, filesIn } from "./trust.ts";

const SERVICE = "OpenBao";
const NOT_SUPPORTED = ["SRV_LOOKUP", "RATE_LIMIT"];
/** An expired token and a missing permission both get a 403. This path needs no policy, so it tells them apart. */
const OPEN_TO_EVERY_TOKEN = "sys/internal/ui/mounts";

export interface OpenBaoReply {
  readonly status: number;
  readonly data: Record<string, unknown>;
  /** The server's own words on failure, fit to show. */
  readonly errors: string;
}

/** Writes to one path of the API. Outages are retried, and a rejected token is thrown. Any other status is the caller's to word. */
export type OpenBaoWrite = (path: string, body: unknown, call: Call) => Promise<OpenBaoReply>;

/** BAO_ wins over VAULT_ even when it is empty. */
export function openBaoSetting({ env }: PluginContext, name: string): string {
  return env[`BAO_${name}`] ?? env[`VAULT_${name}`] ?? "";
}

/** A client for OpenBao or Vault, set up as their Go client is. The block beats the environment, but an agent beats both. */
export function openBaoClient(context: PluginContext, block: { address?: string; token?: string }): OpenBaoWrite {
  const setting = (name: string): string => openBaoSetting(context, name);
  const given = setting("AGENT_ADDR") || block.address || setting("ADDR") || "https://127.0.0.1:8200";
  const socket = /^unix:\/\/(.+)$/.exec(given)?.[1];
  const address = socket ? "http://localhost" : given;
  if (!/^https?:\/\//.test(address) || !URL.canParse(address)) {
    throw configError(
      "the address is not an http://, https:// or unix:// URL",
      "check address, BAO_ADDR, BAO_AGENT_ADDR and their VAULT_ twins",
    );
  }
  const unsupported = NOT_SUPPORTED.find((name) => !/^(|0|false)$/i.test(setting(name)));
  if (unsupported) throw configError(`BAO_${unsupported} and VAULT_${unsupported} are not supported`, "unset them");
  const token = block.token || setting("TOKEN");
  const namespace = setting("NAMESPACE");
  const headers = {
    "content-type": "application/json",
    "x-vault-request": "true",
    ...(token && { "x-vault-token": token }),
    ...(namespace && { "x-vault-namespace": namespace }),
  };
  const max = /^\d+$/.test(setting("MAX_RETRIES")) ? Number(setting("MAX_RETRIES")) : undefined;
  const socketPath = socket && resolve(context.folder, socket);
  const agent = once(async () => agentFor(context, { ...(await networkSettings(context, setting)), socketPath }));

  /** A write, or without a body a read. */
  async function attempt(path: string, body: Uint8Array | undefined, signal: AbortSignal): Promise<HttpReply> {
    const url = new URL(`${address.replace(/\/+$/, "")}/v1/${path}`);
    const request = {
      service: `${SERVICE} at ${socket ?? url.host}`,
      agent: await agent(),
      method: body ? "PUT" : "GET",
      headers,
      body,
      signal,
    };
    const reply = await send({ ...request, url });
    const next = [301, 302, 307].includes(reply.status) && URL.parse(reply.headers.location ?? "", url.href);
    // A standby names the active node. The Go client follows once, token and all, but never from https to http.
    const safe = next && (next.protocol === "https:" || next.protocol === url.protocol);
    return safe && !/^(1|t|true)$/i.test(setting("DISABLE_REDIRECTS")) ? send({ ...request, url: next }) : reply;
  }

  return (path, body, call) =>
    callService(
      {
        ...retrying(context, SERVICE, { max, server: given }),
        route: routeTo(posix.basename(path), given, namespace, token),
      },
      call,
      async (signal) => {
        const { status, headers: replied, body: text } = await attempt(path, encodeJson(body), signal);
        const json = decodeJson(text);
        const { data, errors } = isRecord(json) ? json : ({} as Record<string, unknown>);
        const said = Array.isArray(errors) ? errors.join("; ").replace(/\s+/g, " ").trim() : "";
        if (status === 503 && /sealed/.test(said)) throw new PassingFault(`${SERVICE} is sealed`, "unseal it");
        // 412: this node has not caught up with the token yet.
        const fault = statusFault(SERVICE, status === 412 ? 503 : status, replied["retry-after"]);
        if (fault && !/cipher|authentication failed/.test(said)) throw fault;
        if (!token && (status === 401 || status === 403 || /missing client token/.test(said))) {
          throw new CredentialsRejected(
            `no credentials for ${SERVICE}`,
            "set BAO_TOKEN or VAULT_TOKEN; like OpenTofu, tofucrypt does not read ~/.vault-token",
          );
        }
        if (status === 403 && (await attempt(OPEN_TO_EVERY_TOKEN, undefined, signal)).status === 403) {
          throw new CredentialsRejected(
            `${SERVICE} does not know the token: it is wrong, expired or revoked`,
            "sign in again; check token, BAO_TOKEN or VAULT_TOKEN, and the namespace",
          );
        }
        return { status, data: isRecord(data) ? data : {}, errors: redact(said, context.env, [token]).slice(0, 200) };
      },
    );
}

async function networkSettings(context: PluginContext, setting: (name: string) => string): Promise<NetworkSettings> {
  const file = (name: string, path = setting(name)): Promise<string> | undefined =>
    path ? readSettingFile(context, `BAO_${name} or VAULT_${name}`, path) : undefined;
  const folder = async (path: string): Promise<string> =>
    (await Promise.all(filesIn(settingPath(context, path)).map((entry) => file("CAPATH", entry)))).join("\n");

  const path = setting("CAPATH");
  const authorities = (await file("CACERT")) ?? (setting("CACERT_BYTES") || (path ? await folder(path) : undefined));
  const ca = authorities === undefined ? undefined : certificatesIn(authorities);
  if (ca?.length === 0)
    throw configError("the CA setting holds no PEM certificate", "check BAO_CACERT, BAO_CACERT_BYTES and BAO_CAPATH");
  const [cert, key] = [await file("CLIENT_CERT"), await file("CLIENT_KEY")];
  if (!cert !== !key)
    throw configError("a client certificate needs its key", "set both BAO_CLIENT_CERT and BAO_CLIENT_KEY");
  return {
    ca,
    cert,
    key,
    servername: setting("TLS_SERVER_NAME"),
    insecure: /^(1|t|true)$/i.test(setting("SKIP_VERIFY")),
    onlyProxy: setting("PROXY_ADDR") || setting("HTTP_PROXY"),
  };
}
