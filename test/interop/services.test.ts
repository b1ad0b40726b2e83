import assert from "node:assert/strict";
import { Agent, request } from "node:http";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { after, test } from "node:test";
import { createServer as createTlsServer } from "node:tls";
import { agentFor } from "../../src/cloud/agent.ts";
import { Runtime } from "../../src/core/runtime.ts";
import { startGitlab } from "../stand-ins/gitlab.ts";
import { newAuthority } from "../support/certificates.ts";
import { bothWays } from "../support/round-trip.ts";
import { assertRefused, folderWith, ok, start, tofucrypt, writeFiles } from "../support/run.ts";
import { bothTargets, keyed, state, terraform } from "../support/samples.ts";
import { freePort, listen, startProxy } from "../support/servers.ts";
import { resources, tofu } from "../support/tofu.ts";
import { startVault } from "../support/vault.ts";

// Networks as companies have them. Each set-up must work for real tofu and for us.

const vault = await startVault();
after(vault.close);
await vault.api("transit/keys/a");
const { port: vaultPort } = new URL(vault.env.VAULT_ADDR);

const files = (more = "") => ({
  "main.tf": terraform(`key_provider "openbao" "k" {\nkey_name = "a"\n${more}\n}
    method "aes_gcm" "m" { keys = key_provider.openbao.k }\n${bothTargets(["m"])}`),
});
const toVault = (socket) => pipeline(socket, connect(vaultPort, "127.0.0.1"), socket, () => {});

async function serve(t, server, path) {
  const { port, close } = await listen(server, path);
  t.after(close);
  return port;
}

test("an intermediate authority, or the server's own certificate, serves as the CA", async (t) => {
  const intermediate = await newAuthority(await newAuthority());
  const { cert, key } = await intermediate.issue();
  const port = await serve(t, createTlsServer({ cert: cert + intermediate.pem, key }, toVault));
  const env = { ...vault.env, VAULT_ADDR: `https://127.0.0.1:${port}`, VAULT_CACERT: "ca.pem" };
  for (const pem of [intermediate.pem, cert]) await bothWays({ env, files: { ...files(), "ca.pem": pem } });

  const cwd = folderWith({ ...files(), "ca.pem": (await intermediate.issue()).cert });
  assertRefused(await tofucrypt(["encrypt"], { cwd, env, input: state() }), 1, /TLS failed/);
});

test("a Vault agent on a Unix socket beats the block's address", async (t) => {
  const path = join(folderWith(), "agent.sock");
  await serve(t, createServer(toVault), path);
  const env = { VAULT_TOKEN: vault.env.VAULT_TOKEN, VAULT_AGENT_ADDR: `unix://${path}` };
  await bothWays({ env, files: files(`address = "http://127.0.0.1:${await freePort()}"`) });
});

test("VAULT_PROXY_ADDR ignores NO_PROXY, and takes loopback too", async (t) => {
  const authority = await newAuthority();
  const proxy = await startProxy({ "127.0.0.1": await serve(t, createTlsServer(await authority.issue(), toVault)) });
  t.after(proxy.close);
  const address = { VAULT_ADDR: `https://127.0.0.1:${await freePort()}`, VAULT_CACERT: authority.file };
  await bothWays({ env: { ...vault.env, ...address, VAULT_PROXY_ADDR: proxy.url, NO_PROXY: "*" }, files: files() });
});

for (const [title, headers] of [
  ["with Retry-After", { "retry-after": "1" }],
  ["without it", {}],
]) {
  test(`three seconds of throttling ${title} fail neither tofu nor a migration`, async (t) => {
    const gitlab = await startGitlab();
    t.after(gitlab.close);
    const place = gitlab.fresh();
    const backend = `terraform {\n${place.backend.replace("retry_wait_min = 0", "")}\n}\n`;
    const options = { cwd: folderWith({ "r.tf": resources("x"), "backend.tf": backend }), env: place.env };
    await ok(tofu(["init"], options));
    await ok(tofu(["apply", "-auto-approve"], options));
    writeFiles(options.cwd, { "main.tf": keyed(1) });

    for (const [seconds, run] of [
      [3, () => tofucrypt(["migrate", "--from-plaintext"], options)],
      // tofu's default of two retries ends there.
      [1.5, () => tofu(["plan", "-detailed-exitcode"], options)],
    ]) {
      let end;
      place.intercept = (_, response) => {
        end ??= Date.now() + 1000 * seconds;
        return Date.now() < end && response.writeHead(429, headers).end();
      };
      await ok(run());
    }
  });
}

test("a slow link to the first of a host's addresses is waited for", async (t) => {
  // A server that does not accept yet, with a full queue: the kernel drops our SYN, and takes the one a second later.
  const slow = `require("http").createServer((_, response) => response.end()).listen({ host: "127.0.0.1", backlog: 1, port: 0 },
    function () { console.log(this.address().port); require("fs").readSync(0, Buffer.alloc(1)); })`;
  const { child } = start(process.execPath, ["-e", slow], { input: null });
  t.after(() => child.kill());
  const port = Number(await new Promise((resolve) => child.stdout.once("data", resolve)));
  for (const _ of [1, 2]) {
    const queued = connect(port, "127.0.0.1").on("error", () => {});
    t.after(() => queued.destroy());
    await new Promise((resolve) => queued.once("connect", resolve));
  }
  const addresses = [
    { address: "127.0.0.1", family: 4 },
    { address: "::1", family: 6 },
  ];
  const get = (agent) =>
    new Promise((resolve) => {
      request({ host: "localhost", port, agent, lookup: (_name, _options, done) => done(null, addresses) })
        .on("response", (reply) => resolve(reply.resume().statusCode))
        .on("error", ({ code }) => resolve(code))
        .end();
    });
  const runtime = new Runtime({ env: {} });
  t.after(() => runtime.close());
  const [ours, nodes] = [get(agentFor(runtime.context(""))), get(new Agent({ autoSelectFamilyAttemptTimeout: 250 }))];
  assert.equal(await nodes, "ETIMEDOUT");
  child.stdin.write("\n");
  assert.equal(await ours, 200);
});
