import assert from "node:assert/strict";
import { tool } from "../../scripts/tools.mjs";
import { freePort, startProgram } from "./servers.ts";

/** Real Vault, with a transit engine. `api` writes to one path. */
export async function startVault() {
  const address = `127.0.0.1:${await freePort()}`;
  const env = { VAULT_TOKEN: "made-up-root-token", VAULT_ADDR: `http://${address}` };
  async function api(path, body = {}) {
    const headers = { "x-vault-token": env.VAULT_TOKEN };
    const reply = await fetch(`${env.VAULT_ADDR}/v1/${path}`, { method: "POST", headers, body: JSON.stringify(body) });
    assert.ok(reply.ok, path);
    return reply.status === 200 ? reply.json() : undefined;
  }
  const args = [
    "-dev",
    `-dev-root-token-id=${env.VAULT_TOKEN}`,
    "-dev-no-store-token",
    `-dev-listen-address=${address}`,
  ];
  const ready = () => api("sys/mounts/transit", { type: "transit" }).then(() => true);
  const { close } = await startProgram(tool("vault"), ["server", ...args], { ready });
  return { env, api, close };
}
