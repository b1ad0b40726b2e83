import assert from "node:assert/strict";
import { createHash, generateKeyPairSync } from "node:crypto";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, before, describe, test } from "node:test";
import { inspect } from "node:util";
import { awsKms } from "../../../key-providers/aws-kms.ts";
import { ACCOUNT, ROLE_ACCOUNT, roleArn, SECRET, startAws, TOKEN } from "../../../test/stand-ins/aws.ts";
import { KEY, keysInEnv, kmsModule, SIGN_IN_FILES, signIns } from "../../../test/support/aws-sign-ins.ts";
import { newAuthority } from "../../../test/support/certificates.ts";
import { mockClock } from "../../../test/support/clock.ts";
import { sealWith } from "../../../test/support/engine.ts";
import { assertRefused, BASE_ENV, folderWith, ok, snapshot, tofucrypt, until } from "../../../test/support/run.ts";
import { state } from "../../../test/support/samples.ts";
import { freePort, startProxy } from "../../../test/support/servers.ts";
import { SERVICE_TIMEOUT_MS } from "../../core/limits.ts";
import { Runtime } from "../../core/runtime.ts";
import { proxyFor } from "../proxy.ts";
import { clientConfig, openConnection } from "./connection.ts";
import { awsHome, awsSettings } from "./settings.ts";
import { containerEndpoint, instanceEndpoint } from "./sources.ts";

const aws = await startAws();
const nowhere = `http://127.0.0.1:${await freePort()}`;
const local = { AWS_REGION: "eu-west-1", AWS_ENDPOINT_URL: aws.url };
const deploy = { assume_role: { role_arn: roleArn("deploy") } };
const runtimes = [];
after(aws.close);
afterEach(async () => {
  await Promise.all(runtimes.splice(0).map((runtime) => runtime.close()));
  Object.assign(aws, { requests: [], stsFaults: [], fault: undefined, lifetimeMs: 3_600_000, oldInstance: false });
});

/** One run. It gives a function that has a new provider, in a new folder, create a key. */
function newRun(env, { files } = {}) {
  const runtime = new Runtime({ env: { ...BASE_ENV, ...local, ...keysInEnv, ...env } });
  runtimes.push(runtime);
  return async (values, call = {}) =>
    awsKms
      .create({ kms_key_id: "alias/states", key_spec: "AES_256", ...values }, runtime.context(folderWith(files)))
      .createKey(call);
}
const createKey = (values, env, files) => newRun(env, { files })(values);
const actions = () => aws.requests.map(({ action }) => action);
const last = () => aws.requests.at(-1);

describe("who signs", () => {
  for (const [name, block, env, outcome] of signIns(aws.url)) {
    test(name, async () => {
      const files = { ...SIGN_IN_FILES, ...kmsModule(`${KEY}\n${block}`) };
      const result = await sealWith(files, state(), { env: { ...local, ...env } }).catch((error) => error);
      if (typeof outcome === "string") return assert.equal(result instanceof Error ? result : last().signer, outcome);
      assert.match(result.message, outcome);
      assert.doesNotMatch(inspect(result), /canary/);
    });
  }
});

test("the region and the session token come from the block, else from the environment", async () => {
  await createKey({ region: "us-east-2", access_key: "BLOCK", secret_key: SECRET, token: "block" });
  await createKey({}, { AWS_DEFAULT_REGION: "us-west-2", AWS_SESSION_TOKEN: "env" });
  await createKey({}, { AWS_REGION: "", AWS_DEFAULT_REGION: "us-west-2" });
  assert.deepEqual(
    aws.requests.map(({ region, token }) => `${region} ${token}`),
    ["us-east-2 block", "eu-west-1 env", "us-west-2 undefined"],
  );
  await assert.rejects(createKey({}, { AWS_REGION: "" }), /no region/);
});

test("every argument of a role reaches STS, at its own endpoint and region", async () => {
  const policy = "arn:aws:iam::1:policy/p";
  const session = { duration: "1h30m", policy: "{}", policy_arns: [policy] };
  const role = { session_name: "me", external_id: "x", tags: { team: "a" }, transitive_tag_keys: ["team"] };
  await createKey(
    {
      assume_role_with_web_identity: session,
      assume_role: { ...deploy.assume_role, ...session, ...role },
      sts_region: "us-east-2",
      endpoints: { sts: aws.url, iam: nowhere },
    },
    {
      AWS_ENDPOINT_URL_STS: nowhere,
      AWS_ROLE_ARN: roleArn("ci"),
      AWS_ROLE_SESSION_NAME: "job",
      AWS_WEB_IDENTITY_TOKEN: TOKEN,
    },
  );
  const [web, assumed, kms] = aws.requests;
  const common = { Version: "2011-06-15", DurationSeconds: "5400", Policy: "{}", "PolicyArns.member.1.arn": policy };
  assert.deepEqual(web.input, {
    ...common,
    Action: "AssumeRoleWithWebIdentity",
    RoleArn: roleArn("ci"),
    RoleSessionName: "job",
    WebIdentityToken: TOKEN,
  });
  assert.deepEqual(assumed.input, {
    ...common,
    Action: "AssumeRole",
    RoleArn: roleArn("deploy"),
    RoleSessionName: "me",
    ExternalId: "x",
    "Tags.member.1.Key": "team",
    "Tags.member.1.Value": "a",
    "TransitiveTagKeys.member.1": "team",
  });
  assert.deepEqual([assumed.region, kms.region, kms.token], ["us-east-2", "eu-west-1", TOKEN]);
});

test("the account that counts is the role's, and a wrong one never reaches KMS", async () => {
  await assert.rejects(
    createKey({ ...deploy, allowed_account_ids: [ACCOUNT] }),
    /222 is not among allowed_account_ids/,
  );
  const skips = { skip_credentials_validation: true, skip_requesting_account_id: true };
  await assert.rejects(createKey({ ...skips, forbidden_account_ids: [ACCOUNT] }), /among forbidden_account_ids/);
  assert.ok(!actions().includes("GenerateDataKey"));
  await createKey({ ...deploy, allowed_account_ids: [ROLE_ACCOUNT] });
  await createKey({ ...deploy, forbidden_account_ids: [ACCOUNT] });
});

test("equal settings share a sign-in across keys and folders, until it expires", async () => {
  const create = newRun();
  await Promise.all([create(deploy), create({ ...deploy, kms_key_id: "alias/other" })]);
  await create(deploy);
  assert.deepEqual(actions(), ["AssumeRole", ...Array(3).fill("GenerateDataKey")]);

  aws.lifetimeMs = 1000;
  const brief = { assume_role: { role_arn: roleArn("brief") } };
  await create(brief);
  Object.assign(aws, { requests: [], lifetimeMs: 3_600_000 });
  await create(brief);
  await create(brief);
  assert.deepEqual(actions(), ["AssumeRole", "GenerateDataKey", "GenerateDataKey"]);
  assert.equal(last().signer, "ENV.brief");
});

test("a sign-in that is denied or hangs is not kept, and a throttled one is retried", async (t) => {
  const create = newRun();
  aws.stsFaults = [[403, "AccessDenied"], "hang", [400, "Throttling"]];
  await assert.rejects(create(deploy), { message: /access denied to the role .*deploy/, hint: /sts:AssumeRole/ });
  const pass = mockClock(t);
  const hanging = assert.rejects(create(deploy), /timed out/);
  await until(() => aws.stsFaults.length === 1, "the sign-in");
  pass(SERVICE_TIMEOUT_MS);
  await hanging;
  t.mock.timers.reset();
  await create(deploy);
  assert.equal(last().signer, "ENV.deploy");
});

test("one caller's abort does not spoil the sign-in for another", async () => {
  const [create, controller] = [newRun(), new AbortController()];
  const [aborted, other] = [create(deploy, controller), create(deploy)];
  controller.abort(new Error("stop"));
  await Promise.all([assert.rejects(aborted, /stop/), other]);
});

test("max_retries counts every try, and retry_mode reaches the client", async () => {
  Object.assign(aws, { fault: "outage", faultCount: 9 });
  await assert.rejects(createKey({ max_retries: 2, retry_mode: "adaptive" }), /unavailable/);
  assert.equal(aws.requests.length, 2);
  const context = new Runtime({ env: { ...BASE_ENV, ...local, AWS_RETRY_MODE: "adaptive" } }).context(folderWith());
  for (const [retry_mode, expected] of [
    ["standard", "standard"],
    [undefined, "adaptive"],
  ]) {
    const connection = await openConnection(context, awsSettings({ retry_mode }, context));
    assert.equal(clientConfig(connection, "KMS").retryMode, expected);
  }
});

test("endpoints: the service's variable, the general one, the profile's services, the profile", async () => {
  const config = (general, own) => ({
    config: `[default]\nendpoint_url = ${general}\n${own ? `services = s\n[services s]\nkms =\n  endpoint_url = ${own}` : ""}`,
  });
  const attempt = (env, files) => createKey({ max_retries: 1 }, { AWS_CONFIG_FILE: "config", ...env }, files);
  await attempt({ AWS_ENDPOINT_URL_KMS: aws.url, AWS_ENDPOINT_URL: nowhere }, config(nowhere, nowhere));
  await attempt({}, config(nowhere, nowhere));
  await attempt({ AWS_ENDPOINT_URL: "" }, config(nowhere, aws.url));
  await attempt({ AWS_ENDPOINT_URL: "" }, config(aws.url));
  await assert.rejects(createKey({ use_fips_endpoint: true }), /use_fips_endpoint cannot/);
  await assert.rejects(createKey({ use_dualstack_endpoint: true }), /use_dualstack_endpoint cannot/);
});

test("instance metadata: the argument, the switches and the older protocol", async () => {
  const instance = { ec2_metadata_service_endpoint: aws.url };
  const [off, on] = ["true", ""].map((value) => ({ AWS_ACCESS_KEY_ID: "", AWS_EC2_METADATA_DISABLED: value }));
  await assert.rejects(createKey(instance, off), /no credentials.*is off/);
  await assert.rejects(createKey({ ...instance, skip_metadata_api_check: true }, on), /no credentials.*is off/);
  await assert.rejects(createKey({ ec2_metadata_service_endpoint: nowhere }, on), /no credentials.*gave none/);
  assert.deepEqual(actions(), []);
  await createKey({ ...instance, skip_metadata_api_check: false }, off);
  aws.oldInstance = true;
  await createKey(instance, on);
  assert.equal(last().signer, "INSTANCE");
  await assert.rejects(createKey(instance, { ...on, AWS_EC2_METADATA_V1_DISABLED: "true" }), /gave none/);
});

test("the endpoint mode picks the metadata address, which is only computed here", () => {
  const address = (values, profile = {}) => instanceEndpoint(awsSettings(values, { folder: "/", env: local }), profile);
  assert.equal(address({}), "http://169.254.169.254");
  assert.equal(address({ ec2_metadata_service_endpoint_mode: "IPv6" }), "http://[fd00:ec2::254]");
  assert.equal(address({}, { ec2_metadata_service_endpoint: aws.url }), aws.url);
});

test("a container's token goes without TLS only to this machine or to AWS's agents, which are only computed here", () => {
  const full = (AWS_CONTAINER_CREDENTIALS_FULL_URI) => containerEndpoint({ AWS_CONTAINER_CREDENTIALS_FULL_URI }).href;
  const relative = (AWS_CONTAINER_CREDENTIALS_RELATIVE_URI) =>
    containerEndpoint({ AWS_CONTAINER_CREDENTIALS_RELATIVE_URI }).href;
  for (const url of ["http://169.254.170.23/v1", "http://[fd00:ec2::23]/", "http://[::1]/", "https://example.com/"]) {
    assert.equal(full(url), url);
  }
  for (const url of ["http://example.com/", "http://127.0.0.1.example.com/", "file:///x", "x"]) {
    assert.throws(() => full(url), /unsuitable AWS_CONTAINER_CREDENTIALS_FULL_URI/);
  }
  assert.equal(relative("/v2/id"), "http://169.254.170.2/v2/id");
  assert.throws(() => relative("@example.com/"), /RELATIVE_URI/);
});

test("the shared files are under USERPROFILE on Windows, and under HOME elsewhere", () => {
  const env = { HOME: "/home/ann", USERPROFILE: "C:\\Users\\ann" };
  assert.deepEqual([awsHome({ env }, "win32"), awsHome({ env }, "linux")], [env.USERPROFILE, env.HOME]);
});

test("credential_process may take longer than a call, and an abort does not wait for it", async (t) => {
  const [started, go] = ["started", "go"].map((name) => join(folderWith(), name));
  const command = `touch '${started}'; until [ -e '${go}' ]; do sleep 0.05; done; cat process.json`;
  const files = { ...SIGN_IN_FILES, config: `[default]\ncredential_process = ${command}` };
  const env = { AWS_CONFIG_FILE: "config", AWS_ACCESS_KEY_ID: "" };
  const [create, controller, pass] = [newRun(env, { files }), new AbortController(), mockClock(t)];
  const values = { shared_config_files: [join(folderWith(files), "config")] };
  const [aborted, patient] = [create(values, controller), create(values)];
  await until(() => existsSync(started), "the program");
  pass(1.5 * SERVICE_TIMEOUT_MS);
  controller.abort(new Error("stop"));
  await assert.rejects(aborted, /stop/);
  assert.deepEqual(actions(), []);
  writeFileSync(go, "");
  await patient;
  assert.equal(last().signer, "PROCESS");
});

test("an `aws login` session is used, renewed, and named when it has ended", async () => {
  const session = `arn:aws:iam::${ACCOUNT}:user/ann`;
  const cache = `.aws/login/cache/${createHash("sha256").update(session).digest("hex")}.json`;
  const dpopKey = generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({ type: "sec1", format: "pem" });
  async function encrypt(minutes, refreshToken) {
    const expiresAt = new Date(Date.now() + minutes * 60_000);
    const accessToken = {
      accessKeyId: "LOGIN",
      secretAccessKey: SECRET,
      sessionToken: TOKEN,
      accountId: ACCOUNT,
      expiresAt,
    };
    const HOME = folderWith({
      ".aws/config": `[profile my work]\nLOGIN_SESSION: "${session}"`,
      [cache]: JSON.stringify({ accessToken, clientId: "cli", refreshToken, dpopKey }),
    });
    const cwd = folderWith(kmsModule(`${KEY}\nprofile = "my work"`));
    return { HOME, ...(await tofucrypt(["encrypt"], { cwd, env: { ...local, HOME }, input: state() })) };
  }
  aws.refreshToken = "fresh";
  await ok(encrypt(10, "fresh"));
  assert.deepEqual([actions(), last().signer], [["GenerateDataKey", "Decrypt"], "LOGIN"]);
  const { HOME } = await ok(encrypt(-1, "fresh"));
  assert.deepEqual([last().signer, JSON.parse(snapshot(HOME)[cache]).refreshToken], ["RENEWED", "fresh+"]);
  const ended = await encrypt(-1, "fresh");
  assertRefused(ended, 1, /aws login --profile 'my work'/);
  assert.doesNotMatch(ended.err, /canary/);
});

describe("under AWS's names, through a proxy that maps them to the stand-in", () => {
  const hosts = ["kms", "kms-fips", "sts", "sts-fips", "portal.sso"].flatMap((name) =>
    ["amazonaws.com", "api.aws"].map((domain) => `${name}.us-east-2.${domain}`),
  );
  let authority;
  let secure;
  let proxy;
  let env;
  before(async () => {
    authority = await newAuthority();
    secure = await startAws(await authority.issue(hosts));
    proxy = await startProxy(Object.fromEntries(hosts.map((host) => [host, secure.port])));
    env = { AWS_REGION: "us-east-2", AWS_ENDPOINT_URL: "", HTTPS_PROXY: proxy.url, AWS_CA_BUNDLE: authority.file };
  });
  after(() => Promise.all([secure.close(), proxy.close()]));

  test("FIPS, dual-stack, and ignoring configured endpoints", async () => {
    const reached = async (values, more) => {
      await createKey({ ...deploy, ...values }, { ...env, ...more });
      return secure.requests.slice(-2).map(({ host }) => host.replace("us-east-2.", ""));
    };
    const ignoring = { AWS_ENDPOINT_URL: nowhere, AWS_IGNORE_CONFIGURED_ENDPOINT_URLS: "true" };
    assert.deepEqual(await reached({}, ignoring), ["sts.amazonaws.com", "kms.amazonaws.com"]);
    assert.deepEqual(await reached({ use_fips_endpoint: true }), ["sts-fips.amazonaws.com", "kms-fips.amazonaws.com"]);
    assert.deepEqual(await reached({ use_dualstack_endpoint: true }), ["sts.api.aws", "kms.api.aws"]);
    assert.deepEqual(
      await reached(
        { endpoints: { sts: hosts[4] } },
        { AWS_USE_FIPS_ENDPOINT: "true", AWS_USE_DUALSTACK_ENDPOINT: "true" },
      ),
      ["sts.amazonaws.com", "kms-fips.api.aws"],
    );
  });

  test("the block's proxies", async () => {
    await createKey({ https_proxy: proxy.url }, { ...env, HTTPS_PROXY: nowhere });
    await createKey({ http_proxy: proxy.url }, { ...env, HTTPS_PROXY: "" });
    await createKey({ http_proxy: nowhere }, env);
    // The block's list replaces the environment's. Only the route is computed, so that nothing can go direct.
    const { network } = awsSettings({ no_proxy: "amazonaws.com" }, { folder: "/", env });
    assert.equal(proxyFor(new URL(`https://${hosts[0]}`), env, network), undefined);
  });

  test("trust", async () => {
    const untrusting = { ...env, AWS_CA_BUNDLE: "" };
    await assert.rejects(createKey({}, untrusting), /TLS failed/);
    await createKey({ insecure: true }, untrusting);
    await createKey({ custom_ca_bundle: "ca.pem" }, { ...env, AWS_CA_BUNDLE: "absent" }, { "ca.pem": authority.pem });
    await createKey({ shared_config_files: ["c"] }, untrusting, { c: `[default]\nca_bundle = ${authority.file}` });
    await assert.rejects(createKey({ custom_ca_bundle: "ca.pem" }, env, { "ca.pem": "" }), /no PEM certificate/);
  });

  const portal = "SSO_REGION: us-east-2\nsso_start_url = 'https://example.com/start'";
  for (const [name, settings, id] of [
    ["a session", `sso_session = my work\n[sso-session my work]\n${portal}`, "my work"],
    ["the older settings", portal, "https://example.com/start"],
  ]) {
    test(`an SSO profile with ${name}, signed in and not`, async () => {
      const config = `[default]\nsso_account_id = "${ACCOUNT}"\nsso_role_name = r\n${settings}`;
      const cache = `.aws/sso/cache/${createHash("sha1").update(id).digest("hex")}.json`;
      const token = JSON.stringify({ accessToken: TOKEN, expiresAt: new Date(Date.now() + 3_600_000) });
      const TMPDIR = folderWith();
      const encrypt = (files) => {
        const cwd = folderWith({ ...kmsModule(`${KEY}\nshared_config_files = ["sso"]`), sso: config });
        return tofucrypt(["encrypt"], { cwd, env: { ...env, TMPDIR, HOME: folderWith(files) }, input: state() });
      };
      const [signedIn, signedOut] = await Promise.all([ok(encrypt({ [cache]: token })), encrypt({})]);
      assert.deepEqual([signedIn.err, secure.requests.at(-1).signer], ["", "SSO"]);
      assertRefused(signedOut, 1, /aws sso login/);
      assert.deepEqual(
        Object.keys(snapshot(TMPDIR)).filter((path) => path.startsWith("tofucrypt-file")),
        [],
      );
    });
  }
});
