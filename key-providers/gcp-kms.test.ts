import assert from "node:assert/strict";
import { createServer } from "node:http";
import { after, afterEach, before, beforeEach, describe, test } from "node:test";
import { grpcRoute } from "../src/cloud/google/grpc-route.ts";
import { KMS_HOST, keyNamed, startGoogle } from "../test/stand-ins/google-kms.ts";
import { TOKEN, USER } from "../test/stand-ins/google-sign-in.ts";
import { file, runIn } from "../test/support/engine.ts";
import { keyProviderSuite } from "../test/support/key-provider-suite.ts";
import { assertRefused, folderWith, ok, ROOT, run, tofucrypt, writeFiles } from "../test/support/run.ts";
import { state, target, terraform } from "../test/support/samples.ts";
import { freePort, listen } from "../test/support/servers.ts";

const block = (more = "", key = keyNamed("states")) => `kms_encryption_key = "${key}"\nkey_length = 32\n${more}`;
const aad = (text) => `additional_authenticated_data = base64encode("${text}")`;

keyProviderSuite(
  "gcp_kms",
  async () => {
    const service = await startGoogle();
    const env = { ...service.env, GOOGLE_OAUTH_ACCESS_TOKEN: TOKEN };
    return {
      service,
      close: service.close,
      block: block(),
      otherKey: block("", keyNamed("other")),
      env,
      noCredentials: { env: service.env },
      unreachable: { env: { ...env, HTTPS_PROXY: `http://127.0.0.1:${await freePort()}` } },
      keyName: keyNamed("states"),
      permissions: { create: "cryptoKeyVersions.useToEncrypt", recover: "cryptoKeyVersions.useToDecrypt" },
      secrets: [TOKEN],
      invalid: [
        ["key_length = 32", /kms_encryption_key/],
        [block("", ""), /kms_encryption_key/],
        ['kms_encryption_key = "k"', /key_length/],
        ['kms_encryption_key = "k"\nkey_length = 0', /key_length must be/],
        ['kms_encryption_key = "k"\nkey_length = 1025', /key_length must be/],
        [block('additional_authenticated_data = "plain text"'), /additional_authenticated_data/],
        [block(aad("x".repeat(65_537))), /64 KiB/],
        [block(`access_token = "${TOKEN}\\n"`), /line break/],
      ],
    };
  },
  { service: true },
);

describe("gcp_kms", () => {
  let google;
  const opened = [];
  before(async () => {
    google = await startGoogle();
  });
  beforeEach(() => Object.assign(google, { requests: [], onRequest: undefined, onReply: undefined, fault: undefined }));
  afterEach(() => Promise.all(opened.splice(0).map((keys) => keys.close())));
  after(() => google.close());

  const project = (settings = block()) =>
    folderWith({
      "main.tf": terraform(`key_provider "gcp_kms" "k" {\n${settings}\n}
        method "aes_gcm" "m" { keys = key_provider.gcp_kms.k }\n${target("state", ["m"])}`),
    });
  function engine(settings, env) {
    opened.push(runIn(project(settings), { env: { ...google.env, GOOGLE_OAUTH_ACCESS_TOKEN: TOKEN, ...env } }));
    return opened.at(-1).engine();
  }
  const encrypt = async (...settings) => (await engine(...settings)).encrypt(file(state()));
  const decrypt = async (sealed, ...settings) => (await engine(...settings)).open(file(sealed));
  const refused = (running, code, pattern) =>
    assert.rejects(running, (error) => {
      assert.match([error.message, ...error.details, error.hint].join("\n"), pattern);
      return error.code === code;
    });

  test("additional data is sent with its CRC32C, is not stored, and must match", async () => {
    const sealed = await encrypt(block(aad("123456789")));
    const sent = google.requests.map(({ request }) => Number(request.additionalAuthenticatedDataCrc32c.value));
    assert.deepEqual(sent, [0xe3069283, 0xe3069283]);
    const meta = JSON.parse(Buffer.from(file(sealed).meta.get("key_provider.gcp_kms.k")));
    assert.deepEqual(Object.keys(meta), ["ciphertext"]);
    await refused(decrypt(sealed, block(aad("other"))), "wrong-key", /additional data/);
    await refused(decrypt(sealed), "wrong-key", /additional data/);
  });

  const flip = (bytes) => Buffer.from(bytes).map((byte) => byte ^ 1);
  for (const [hook, field, damage] of [
    ["onRequest", "plaintext", flip],
    ["onRequest", "ciphertext", flip],
    ["onRequest", "additionalAuthenticatedData", flip],
    ["onRequest", "plaintextCrc32c", () => null],
    ["onRequest", "additionalAuthenticatedDataCrc32c", () => null],
    ["onReply", "ciphertext", flip],
    ["onReply", "plaintext", flip],
    ["onReply", "plaintextCrc32c", () => null],
  ]) {
    test(`damage to ${field} (${hook}) is noticed, and the call made again`, async () => {
      google[hook] = (message) => {
        if (!message[field]) return;
        message[field] = damage(message[field]);
        google[hook] = undefined;
      };
      await encrypt(block(aad("prod")));
      assert.equal(google.requests.length, 3);
    });
  }

  test("lasting damage is named, and never called a wrong key", async () => {
    const sealed = await encrypt();
    google.onReply = (reply) => Object.assign(reply, { plaintext: flip(reply.plaintext) });
    await refused(decrypt(sealed), "service", /CRC32C/);
  });

  test("other refusals are named", async () => {
    const sealed = await encrypt();
    await refused(decrypt(sealed, block("", keyNamed("absent"))), "service", /absent was not found/);
    await refused(decrypt(sealed, block("", "states")), "service", /INVALID_ARGUMENT.*\n.*projects\/P/s);
    await refused(decrypt(sealed, block('access_token = "expired"')), "service", /refused the credentials/);
    await refused(decrypt(sealed, block(), { SSL_CERT_FILE: "" }), "service", /TLS failed.*SSL_CERT_FILE/s);
    Object.assign(google, { fault: "api-off", faultCount: 1 });
    await refused(decrypt(sealed), "service", /API has not been used/);
  });

  test("one connection serves a run, and ends with it", async () => {
    const closings = [];
    const watch = (session) => closings.push(new Promise((resolve) => session.on("close", resolve)));
    google.server.on("session", watch);
    const made = await engine();
    await Promise.all([1, 2, 3].map(() => made.encrypt(file(state()))));
    google.server.off("session", watch);
    assert.equal(closings.length, 1);
    assert.equal(google.requests[0].headers[":authority"], KMS_HOST);
    await opened.pop().close();
    await closings[0];
  });

  test("NO_PROXY is obeyed, and an https:// proxy is refused", () => {
    const route = (env) => grpcRoute(KMS_HOST, { HTTPS_PROXY: "proxy:3128", ...env });
    assert.equal(route({}).servicePath, "proxy");
    assert.equal(route({ NO_PROXY: ".googleapis.com" }).servicePath, KMS_HOST);
    assert.throws(() => route({ HTTPS_PROXY: "https://proxy" }), /https:\/\/ proxy/);
  });

  test("a proxy gets its password, and its refusal prints only our own words", async (t) => {
    const offered = new Set();
    const server = createServer().on("connect", (request, socket) => {
      offered.add(request.headers["proxy-authorization"]);
      socket.end("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
    });
    const { port, close } = await listen(server);
    t.after(close);
    const env = { HTTPS_PROXY: `http://me:p%40ss@127.0.0.1:${port}`, GOOGLE_OAUTH_ACCESS_TOKEN: TOKEN };
    const result = await tofucrypt(["encrypt"], { cwd: project(), env, input: state() });
    assertRefused(result, 1, /^tofucrypt: .*unreachable/);
    assert.deepEqual([...offered], [`Basic ${btoa("me:p@ss")}`]);
  });

  test("the SDK's debug logging prints no key or token", async () => {
    const env = { ...google.env, GOOGLE_CREDENTIALS: JSON.stringify(USER), GOOGLE_SDK_NODE_LOGGING: "all" };
    assert.equal((await ok(tofucrypt(["encrypt"], { cwd: project(), env, input: state() }))).err, "");
    // The library does not silence its host's packages.
    const script = `import { migrate } from "tofucrypt";
      for await (const _ of migrate({ dir: process.argv[1], fromPlaintext: true }));`;
    const dir = project();
    writeFiles(dir, { "terraform.tfstate": state() });
    const { err } = await ok(run(process.execPath, ["--input-type=module", "-e", script, dir], { cwd: ROOT, env }));
    assert.match(err, /^[^\n]*ending gRPC channel\n$/);
  });
});
