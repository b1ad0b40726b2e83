import assert from "node:assert/strict";
import { createServer } from "node:http";
import { after, test } from "node:test";
import { runtimeWith } from "../../../test/support/engine.ts";
import { assertFails, folderWith } from "../../../test/support/run.ts";
import { listen } from "../../../test/support/servers.ts";
import { isCredential } from "../../config/backend.ts";
import { consul } from "./backend.ts";

// What needs a real Consul is in test/interop/consul.test.ts.

function contextWith(env = {}) {
  const runtime = runtimeWith(env);
  after(() => runtime.close());
  return runtime.context(folderWith({ empty: "" }));
}
const create = (values, env) => consul.create({ path: "app", ...values }, contextWith(env));

/** A server that has no key, and records its requests. */
async function emptyServer(headers = {}) {
  const requests = [];
  const server = createServer((request, response) => {
    requests.push(request);
    response.writeHead(404, { "x-consul-index": "1", ...headers }).end();
  });
  const { port, close } = await listen(server);
  after(close);
  return { address: `127.0.0.1:${port}`, requests };
}

test("a label tells servers apart, holds no secret, and is a URL for the same state", () => {
  for (const [values, env, server] of [
    [{ access_token: "canary", http_auth: "me:canary" }, {}, "127.0.0.1:8500"],
    [{ address: "https://Consul.test", datacenter: "eu" }, {}, "consul.test:443,dc=eu"],
    [{ address: "consul.test" }, { CONSUL_NAMESPACE: "a", CONSUL_PARTITION: "b" }, "consul.test:80,ns=a,partition=b"],
    [{}, { CONSUL_HTTP_ADDR: "http://[::1]:1/one/" }, "[::1]:1,prefix=%2Fone"],
    [{ address: "unix:///run/c.sock" }, {}, "localhost:80,socket=%2Frun%2Fc.sock"],
  ]) {
    const store = create(values, env);
    const label = store.label(store.stateOf("dev"));
    assert.equal(label, `consul://${server}/app-env:dev`);
    const location = consul.parseUrl(label);
    const opened = location.open({}, contextWith());
    assert.deepEqual([location.label, opened.label(location.name), location.workspace({})], [label, label, "dev"]);
  }
  assert.ok(isCredential("http_auth", "me:canary"));
});

test("bad settings and URLs are refused, and not repeated", async () => {
  const { address } = await emptyServer();
  for (const [values, problem] of [
    ...["", "/app", "a//b", "a/../b"].map((path) => [{ path }, /path is not a key/]),
    [{ address: `https://me:canary@${address}` }, /http_auth/],
    [{ address: `ftp://${address}` }, /address is not/],
    [{ scheme: "canary" }, /neither http nor https/],
    [{ cert_file: "empty" }, /go together/],
    [{ ca_file: "empty" }, /holds no certificate/],
  ]) {
    const read = async () => create({ address, ...values }).read("app", {});
    await assertFails(read(), "config", [problem], ["canary"]);
  }
  for (const url of [
    "consul://host",
    "consul://host/",
    "consul://me:canary@host/app",
    "consul://host,token=canary/app",
  ])
    await assertFails((async () => consul.parseUrl(url))(), "usage", [/names no state/], ["canary"]);
  for (const values of [{ address: "other:1" }, { datacenter: "eu" }])
    assert.throws(() => consul.parseUrl("consul://host/app").open(values, contextWith()), /not that of the URL/);
});

test("a URL gets the variables' credentials only on their own server", async () => {
  const [own, other] = [await emptyServer(), await emptyServer()];
  const env = { CONSUL_HTTP_ADDR: own.address, CONSUL_HTTP_TOKEN: "made-up", CONSUL_HTTP_AUTH: "me" };
  const sent = [];
  for (const { address, requests } of [own, other]) {
    const { name, open } = consul.parseUrl(`consul://${address},dc=eu/a b?`);
    await open({}, contextWith(env)).read(name, {});
    const [{ url, headers }] = requests;
    assert.equal(url, "/v1/kv/a%20b%3F?consistent=&dc=eu");
    sent.push([headers["x-consul-token"], headers.authorization]);
  }
  assert.deepEqual(sent, [
    ["made-up", `Basic ${btoa("me:")}`],
    [undefined, undefined],
  ]);
});

test("keys that the token may not see are reported as a gap", async () => {
  const { address } = await emptyServer({ "x-consul-results-filtered-by-acls": "true" });
  const gaps = [];
  for await (const _ of create({ address }).list({ onGap: ({ reason }) => gaps.push(reason) }));
  assert.match(gaps[0], /app-env: that the token may not read/);
});
