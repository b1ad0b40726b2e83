import assert from "node:assert/strict";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { test } from "node:test";
import { awsKms } from "../../key-providers/aws-kms.ts";
import { newAuthority } from "../../test/support/certificates.ts";
import { assertFails, folderWith } from "../../test/support/run.ts";
import { listen } from "../../test/support/servers.ts";
import { Runtime } from "../core/runtime.ts";
import { gcs } from "../stores/gcs/backend.ts";
import { http } from "../stores/http/backend.ts";
import { agentFor } from "./agent.ts";
import { callService, retrying } from "./calls.ts";
import { send } from "./http.ts";

/** A context whose proxy opens no tunnel, and gives this answer instead. */
async function behindProxy(t, status, body = "", more = {}) {
  const answer = `HTTP/1.1 ${status} No tunnel\r\nContent-Length: ${body.length}\r\n\r\n${body}`;
  const { port, close } = await listen(createServer().on("connect", (_, socket) => socket.end(answer)));
  const folder = folderWith();
  const runtime = new Runtime({ env: { HOME: folder, HTTPS_PROXY: `http://user:canary@127.0.0.1:${port}`, ...more } });
  t.after(() => Promise.all([close(), runtime.close()]));
  return runtime.context(folder);
}

const refused = (running, status) =>
  assertFails(running, "service", [/the proxy refused/, `HTTP ${status}`], ["canary"]);

for (const status of [204, 404, 407, 502]) {
  test(`a proxy's ${status} is never taken for no state`, async (t) => {
    const store = http.create({ address: "https://states.test/a", retry_max: 0 }, await behindProxy(t, status));
    await refused(store.read("default", {}), status);
  });
}

test("a proxy's answer is never taken for a data key", async (t) => {
  const reply = JSON.stringify({ Plaintext: Buffer.alloc(32).toString("base64"), CiphertextBlob: "AAAA" });
  const context = await behindProxy(t, 203, reply, { AWS_ENDPOINT_URL: "https://kms.test" });
  const block = { kms_key_id: "k", key_spec: "AES_256", region: "eu-west-1", access_key: "a", secret_key: "canary" };
  await refused(awsKms.create(block, context).createKey({}), 203);
});

test("nor for a token", async (t) => {
  const context = await behindProxy(t, 203, '{"access_token":"t","expires_in":3600}');
  const user = { type: "authorized_user", client_id: "c", client_secret: "canary", refresh_token: "canary" };
  const block = {
    bucket: "states",
    credentials: JSON.stringify(user),
    storage_custom_endpoint: "https://gcs.test/storage/v1/",
  };
  await refused(gcs.create(block, context).read("default.tfstate", {}), 203);
});

test("a proxy with an unknown certificate gets no password, whatever NODE_TLS_REJECT_UNAUTHORIZED says", async (t) => {
  let requests = 0;
  const server = createTlsServer(await (await newAuthority()).issue()).on("connect", (_, socket) => {
    requests++;
    socket.end("HTTP/1.1 502 No tunnel\r\n\r\n");
  });
  const { port, close } = await listen(server);
  process.env.NODE_TLS_REJECT_UNAUTHORIZED = "0";
  t.after(() => [delete process.env.NODE_TLS_REJECT_UNAUTHORIZED, close()]);
  const context = await behindProxy(t, 502, "", { HTTPS_PROXY: `https://user:canary@127.0.0.1:${port}` });
  const store = http.create({ address: "https://states.test/a", retry_max: 0 }, context);
  await assertFails(store.read("default", {}), "service", [/certificate/], ["canary"]);
  assert.equal(requests, 0);
});

test("a connection that the server has just closed as idle fails no call, even with retries turned off", async (t) => {
  const server = createServer((_, response) => response.end());
  const [{ port, close }, runtime] = [await listen(server), new Runtime({ env: {} })];
  t.after(() => Promise.all([close(), runtime.close()]));
  const context = runtime.context(".");
  const request = { agent: agentFor(context), method: "PUT", url: new URL(`http://127.0.0.1:${port}`), headers: {} };
  const onUnanswered = t.mock.fn();
  const call = () =>
    callService(retrying(context, "it", { max: 0 }), { onUnanswered }, () => send({ ...request, service: "it" }));
  await call();
  await new Promise(setImmediate);
  server.closeIdleConnections();
  assert.equal((await call()).status, 200);
  assert.equal(onUnanswered.mock.callCount(), 1);

  server.removeAllListeners("request").on("request", ({ socket }) => socket.destroy());
  await assert.rejects(call(), /the connection was cut/);
  assert.equal(onUnanswered.mock.callCount(), 3);
});
