import { TofucryptError } from "../../core/errors.ts";
import { decodeJson, readFields } from "../../core/json.ts";
import type { PluginContext } from "../../core/plugins.ts";
import { agentFor } from "../agent.ts";
import { statusFault, TimedOut } from "../faults.ts";
import { type HttpReply, send } from "../http.ts";

const SERVICE = "Google's metadata server";
const ADDRESS = "169.254.169.254";
const PROBE_MS = 3000;

export type TokenSource = () => Promise<{ access_token: string; expiry_date: number }>;

/**
 * Tokens of the account attached to this machine or pod, or undefined outside Google Cloud.
 * Not the library's own client, which takes its address and proxy from process.env.
 */
export async function attachedAccount(
  context: PluginContext,
  scopes: readonly string[],
): Promise<TokenSource | undefined> {
  const { GCE_METADATA_HOST: host, METADATA_SERVER_DETECTION: detection } = context.env;
  if (!host && detection === "none") return undefined;
  const agent = agentFor(context, { httpProxy: "" });

  async function get(path: string, timeoutMs: number): Promise<HttpReply> {
    const url = new URL(`http://${host || ADDRESS}${path}`);
    const signal = AbortSignal.timeout(timeoutMs);
    const headers = { "metadata-flavor": "Google" };
    return send({ service: SERVICE, agent, method: "GET", url, headers, signal }).catch((error: unknown) => {
      throw signal.aborted ? new TimedOut(SERVICE, timeoutMs) : error;
    });
  }

  // Other clouds answer at the same address, but not with this header.
  const probe = await get("/", PROBE_MS).catch(() => undefined);
  if (probe?.headers["metadata-flavor"] !== "Google") return undefined;

  return async () => {
    const query = new URLSearchParams({ scopes: scopes.join(",") });
    const path = `/computeMetadata/v1/instance/service-accounts/default/token?${query}`;
    const { status, headers, body } = await get(path, context.timeoutMs);
    const { access_token, expires_in = 0 } =
      readFields(decodeJson(body), { access_token: "string", expires_in: "integer" }) ?? {};
    if (status === 200 && access_token) return { access_token, expiry_date: Date.now() + expires_in * 1000 };
    throw (
      statusFault(SERVICE, status, headers["retry-after"]) ??
      new TofucryptError("service", `no credentials: ${SERVICE} gave no token (HTTP ${status})`, {
        hint: "attach a service account to this machine or pod",
      })
    );
  };
}
