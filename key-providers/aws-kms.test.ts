import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { SECRET, startAws, TOKEN } from "../test/stand-ins/aws.ts";
import { KEY, keysInEnv, kmsModule } from "../test/support/aws-sign-ins.ts";
import { engineFor, file, sealWith } from "../test/support/engine.ts";
import { keyProviderSuite } from "../test/support/key-provider-suite.ts";
import { BASE_ENV, folderWith, ok, tofucrypt } from "../test/support/run.ts";
import { state } from "../test/support/samples.ts";
import { freePort } from "../test/support/servers.ts";

const NAME = "key_provider.aws_kms.k";
const envFor = ({ url }) => ({ ...keysInEnv, AWS_REGION: "eu-west-1", AWS_ENDPOINT_URL: url });

keyProviderSuite(
  "aws_kms",
  async () => {
    const service = await startAws();
    const env = { ...envFor(service), AWS_SESSION_TOKEN: TOKEN };
    const web = (inside) => `assume_role_with_web_identity = { ${inside} }`;
    return {
      service,
      close: service.close,
      block: `${KEY}\nmax_retries = 3`,
      otherKey: KEY.replace("states", "other"),
      env,
      noCredentials: { env: { ...env, AWS_ACCESS_KEY_ID: "" } },
      unreachable: { env: { ...env, AWS_ENDPOINT_URL_KMS: `http://127.0.0.1:${await freePort()}` } },
      keyName: "alias/states",
      permissions: { create: "kms:GenerateDataKey", recover: "kms:Decrypt" },
      secrets: [SECRET, TOKEN],
      invalid: [
        ['key_spec = "AES_256"', /kms_key_id/],
        ['kms_key_id = ""\nkey_spec = "AES_256"', /kms_key_id/],
        ['kms_key_id = "k"\nkey_spec = "AES_192"', /key_spec/],
        ...[
          ['region = "example.com/"', /region/],
          ['sts_region = "eu west"', /sts_region/],
          [`secret_key = "${SECRET}"`, /access_key/],
          [`token = "${TOKEN}"`, /access_key/],
          ["max_retries = -1", /max_retries/],
          ['retry_mode = "eager"', /retry_mode/],
          ['ec2_metadata_service_endpoint_mode = "IPv5"', /ec2_metadata_service_endpoint_mode/],
          ['ec2_metadata_service_endpoint = "ftp://127.0.0.1"', /ec2_metadata_service_endpoint/],
          ['endpoints { sts = "ftp://127.0.0.1" }', /endpoints.sts/],
          ['endpoints { kms = "http://127.0.0.1" }', /kms/],
          ['allowed_account_ids = ["1"]\nforbidden_account_ids = ["2"]', /forbidden_account_ids/],
          ['assume_role = { role_arn = "" }', /role_arn/],
          ['assume_role = { role_arn = "r", duration = "14m" }', /duration/],
          ['assume_role = { role_arn = "r", duration = "12h1s" }', /duration/],
          ['assume_role = { role_arn = "r", policy_arns = ["arn:aws:iam::1:role/r"] }', /policy_arns/],
          [web(`web_identity_token = "${TOKEN}"`), /role_arn/],
          [web('role_arn = "r"'), /web_identity_token_file/],
          [web(`role_arn = "r", web_identity_token = "${TOKEN}", web_identity_token_file = "f"`), /needs one of/],
        ].map(([more, pattern]) => [`${KEY}\n${more}`, pattern]),
      ],
    };
  },
  { service: true },
);

async function started(t) {
  const aws = await startAws();
  t.after(aws.close);
  return { aws, env: envFor(aws) };
}

test("the context is stored as Go would store it, and the stored one counts", async (t) => {
  const { env } = await started(t);
  const block = `${KEY.replace("256", "128")}\nencryption_context = { team = "a&b", env = "prod" }`;
  const sealed = await sealWith(kmsModule(block), state(), { env });
  const envelope = JSON.parse(sealed);
  const meta = atob(envelope.meta[NAME]);
  assert.match(meta, /^{"ciphertext_blob":"[^"]+","encryption_context":{"env":"prod","team":"a\\u0026b"}}$/);

  const reader = await engineFor(kmsModule(`${KEY}\nencryption_context = { env = "next" }`), { env });
  assert.equal((await reader.open(file(sealed))).key.length, 16);
  const altered = (from, to) =>
    reader.open(file(JSON.stringify({ ...envelope, meta: { [NAME]: btoa(meta.replace(from, to)) } })));
  await assert.rejects(altered('"prod"', '"test"'), { code: "wrong-key" });
  await assert.rejects(altered('"prod"', "1"), { code: "malformed" });
  await assert.rejects(altered('blob":"', `blob":"${"A".repeat(8192)}`), { code: "malformed" });
});

test("other refusals are named, and a reply without a key is not used", async (t) => {
  const { aws, env } = await started(t);
  for (const [reply, pattern] of [
    [[400, { __type: "NotFoundException" }], /alias\/states was not found/],
    [[400, { __type: "InvalidKeyUsageException" }], /cannot wrap/],
    [[400, { __type: "ExpiredTokenException" }], /have expired/],
    [[400, { __type: "UnrecognizedClientException" }], /does not accept the credentials/],
    [[400, { __type: "NovelException" }], /failed \(NovelException, HTTP 400\)/],
    [[400, { __type: SECRET }], /failed \(Unknown, HTTP 400\)/],
    [[502, "<html>"], /unavailable \(HTTP 502\)/],
    [[200, "<html>"], /failed \(SyntaxError/],
    [[200, { Plaintext: btoa("short"), CiphertextBlob: btoa("blob") }], /no usable key/],
  ]) {
    // Credentials that are rejected get one more try, after a new sign-in.
    const faultCount = /expired|credentials/.test(pattern.source) ? 2 : 1;
    Object.assign(aws, { fault: "odd", faultCount, replies: { odd: reply } });
    await assert.rejects(sealWith(kmsModule(`${KEY}\nmax_retries = 1`), state(), { env }), pattern);
  }
});

test("check loads no SDK, static keys load no more than KMS, and nothing is printed", async (t) => {
  const { env } = await started(t);
  // The code that was loaded: from files by the npm package, and as scripts by the executable.
  const probe = `const [fs, vm, code] = [require("fs"), require("vm"), []];
    vm.Script = class extends vm.Script { constructor(text, options) { super(text, options); code.push(text); } };
    process.on("exit", () => fs.writeFileSync("loaded", [...code, ...Object.keys(require.cache).map((path) => fs.readFileSync(path))].join()));`;
  const cwd = folderWith({ ...kmsModule(KEY), "probe.cjs": probe });
  const options = { cwd, env: { ...env, NODE_OPTIONS: `${BASE_ENV.NODE_OPTIONS} --require ./probe.cjs` } };
  const loaded = () => readFileSync(join(cwd, "loaded"), "utf8");
  await ok(tofucrypt(["check"], options));
  assert.ok(!/TrentService|AWS4-HMAC-SHA256/.test(loaded()));
  assert.equal((await ok(tofucrypt(["encrypt"], { ...options, input: state() }))).err, "");
  assert.ok(/TrentService/.test(loaded()));
  assert.ok(!/AWSSecurityTokenService|SWBPortalService/.test(loaded()));
});
