import assert from "node:assert/strict";
import { after, before, beforeEach, test } from "node:test";
import { inspect } from "node:util";
import {
  DELEGATE,
  DISTANT,
  EXTERNAL_ACCOUNT,
  impersonationUrl,
  ROBOT,
  SERVICE_ACCOUNT,
  SIGN_IN_HOSTS,
  SUBJECT_TOKEN,
  startSignIn,
  TARGET,
  TOKEN,
  TOKEN_PROGRAM,
  USER,
} from "../../../test/stand-ins/google-sign-in.ts";
import { newAuthority } from "../../../test/support/certificates.ts";
import { BASE_ENV, folderWith } from "../../../test/support/run.ts";
import { freePort, startProxy } from "../../../test/support/servers.ts";
import { memo } from "../../core/memo.ts";
import { PassingFault } from "../faults.ts";
import { googleSignIn } from "./sign-in.ts";

const SCOPE = "https://www.googleapis.com/auth/some-service";
const json = JSON.stringify;
const given = (credentials) => ({ credentials: json(credentials) });
const folder = folderWith({
  "key.json": json(SERVICE_ACCOUNT),
  "oidc-token": `${SUBJECT_TOKEN}\r\n`,
  "notes.txt": "hello",
  "token.cjs": TOKEN_PROGRAM,
  "token.json": json({ version: 1, success: true, id_token: SUBJECT_TOKEN }),
  "old.json": json({ version: 1, success: true, id_token: "old", expiration_time: 1 }),
});
const gcloudHome = folderWith({ ".config/gcloud/application_default_credentials.json": json(USER) });
const closers = [];
let google;
let network;

before(async () => {
  const authority = await newAuthority();
  google = await startSignIn(await authority.issue(SIGN_IN_HOSTS));
  const proxy = await startProxy(Object.fromEntries(SIGN_IN_HOSTS.map((host) => [host, google.port])));
  network = { HTTPS_PROXY: proxy.url, SSL_CERT_FILE: authority.file };
  closers.push(google.close, proxy.close);
});
beforeEach(() => Object.assign(google, { requests: [], failures: 0, lifetime: 3600 }));
after(() => Promise.all(closers.map((close) => close())));

function contextWith(env) {
  const values = new Map();
  function shared(name, make, close) {
    if (!values.has(name)) closers.push(() => close?.(values.get(name)));
    return memo(values, name, make);
  }
  return { folder, env: { ...BASE_ENV, ...network, ...env }, timeoutMs: 30_000, shared };
}
const signIn = async (block, env) => googleSignIn(contextWith(env), block, [SCOPE])();
const bearer = async (block, env) => google.bearer((await signIn(block, env)).authorization);

const fromUrl = { url: "https://www.googleapis.com/oidc", format: { type: "json", subject_token_field_name: "value" } };
const withSource = (credential_source) => given({ ...EXTERNAL_ACCOUNT, credential_source });
const fromProgram = (reply = "", more = {}) =>
  withSource({ executable: { command: `node token.cjs ${reply}`, ...more } });
const ALLOWED = { GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES: "1" };
const viaDelegate = { impersonate_service_account: DISTANT, impersonate_service_account_delegates: [DELEGATE] };

for (const [title, who, block, env] of [
  ["access_token beats all else", "token holder", { access_token: TOKEN }, { GOOGLE_OAUTH_ACCESS_TOKEN: "x" }],
  ["the token's variable beats credentials", "token holder", given(USER), { GOOGLE_OAUTH_ACCESS_TOKEN: TOKEN }],
  ["credentials as a relative path", ROBOT, { credentials: "key.json" }, { GOOGLE_CREDENTIALS: json(USER) }],
  ["credentials under ~", ROBOT, { credentials: "~/key.json" }, { HOME: folder }],
  ["credentials as contents", ROBOT, given(SERVICE_ACCOUNT)],
  ["GOOGLE_CREDENTIALS", "user", {}, { GOOGLE_CREDENTIALS: json(USER), GOOGLE_APPLICATION_CREDENTIALS: "key.json" }],
  ["GOOGLE_APPLICATION_CREDENTIALS", ROBOT, {}, { GOOGLE_APPLICATION_CREDENTIALS: "key.json", HOME: gcloudHome }],
  ["gcloud's application defaults", "user", {}, { HOME: gcloudHome }],
  ["an external account from a file", "workload", given(EXTERNAL_ACCOUNT)],
  [
    "from a JSON file",
    "workload",
    withSource({ file: "token.json", format: { type: "json", subject_token_field_name: "id_token" } }),
  ],
  ["from a program", "workload", fromProgram(), ALLOWED],
  ["from a program's cache", "workload", fromProgram("broken", { output_file: "token.json" }), ALLOWED],
  ["from a program whose cache has expired", "workload", fromProgram("", { output_file: "old.json" }), ALLOWED],
  ["an external account from a URL", "workload", given({ ...EXTERNAL_ACCOUNT, credential_source: fromUrl })],
  [
    "an external account that impersonates",
    TARGET,
    given({ ...EXTERNAL_ACCOUNT, service_account_impersonation_url: impersonationUrl(TARGET) }),
  ],
  ["a workforce user", "user", given({ ...USER, type: "external_account_authorized_user" })],
  [
    "gcloud's impersonated defaults",
    DISTANT,
    given({
      type: "impersonated_service_account",
      source_credentials: USER,
      service_account_impersonation_url: impersonationUrl(DISTANT),
      delegates: [`projects/-/serviceAccounts/${DELEGATE}`],
    }),
  ],
  [
    "impersonation through a delegate",
    DISTANT,
    { credentials: "key.json", ...viaDelegate },
    { GOOGLE_BACKEND_IMPERSONATE_SERVICE_ACCOUNT: TARGET },
  ],
  ["the impersonation variable", TARGET, { access_token: TOKEN }, { GOOGLE_IMPERSONATE_SERVICE_ACCOUNT: TARGET }],
  [
    "the backend's impersonation variable comes first",
    TARGET,
    given(USER),
    { GOOGLE_BACKEND_IMPERSONATE_SERVICE_ACCOUNT: TARGET, GOOGLE_IMPERSONATE_SERVICE_ACCOUNT: DISTANT },
  ],
]) {
  test(title, async () => {
    const scope = ["token holder", "user"].includes(who) ? "cloud-platform" : SCOPE;
    assert.deepEqual(await bearer(block, env), { who, scope });
  });
}

test("the metadata server comes last, and its account may impersonate", async () => {
  const env = { GCE_METADATA_HOST: google.metadataHost };
  assert.deepEqual(await bearer({}, env), { who: "machine", scope: SCOPE });
  assert.equal((await bearer(viaDelegate, env)).who, DISTANT);
  assert.equal((await bearer({}, { ...env, HOME: gcloudHome })).who, "user");
  await assert.rejects(signIn({}, { GCE_METADATA_HOST: `127.0.0.1:${await freePort()}` }), /no credentials/);
});

test("the quota project comes from the variable, then from the credentials", async () => {
  const project = async (env) => (await signIn(given({ ...USER, quota_project_id: "a" }), env))["x-goog-user-project"];
  assert.deepEqual([await project(), await project({ GOOGLE_CLOUD_QUOTA_PROJECT: "b" })], ["a", "b"]);
});

test("equal settings share one exchange, and a failed one is forgotten", async () => {
  const context = contextWith();
  const again = () => googleSignIn(context, { access_token: TOKEN, ...viaDelegate }, [SCOPE])();
  google.failures = 1;
  await assert.rejects(again(), PassingFault);
  await Promise.all([again(), again()]);
  await again();
  assert.equal(google.requests.length, 2);
});

test("a token near its end is renewed", async () => {
  google.lifetime = 10;
  for (const [block, env] of [[given(USER)], [{}, { GCE_METADATA_HOST: google.metadataHost }]]) {
    const again = googleSignIn(contextWith(env), block, [SCOPE]);
    assert.notEqual((await again()).authorization, (await again()).authorization);
  }
});

for (const [pattern, code, block, env] of [
  [/neither a JSON object nor the path/, "config", { credentials: json(USER).slice(0, -1) }],
  [/is not a JSON object/, "config", { credentials: "notes.txt" }],
  [/GOOGLE_APPLICATION_CREDENTIALS.*no such file/, "io", {}, { GOOGLE_APPLICATION_CREDENTIALS: "absent" }],
  [/type is not supported/, "config", given({ type: "gdch_service_account" })],
  [/incomplete/, "config", given({ ...SERVICE_ACCOUNT, private_key: "made-up-key" })],
  [/credential_source.file.*no such file/, "io", withSource({ file: "absent" })],
  [/holds no token/, "config", withSource({ file: "notes.txt", format: { type: "json" } })],
  [/reports the code 401/, "service", fromProgram('{"success":false,"code":"401"}'), ALLOWED],
  [/token has expired/, "service", fromProgram('{"expiration_time":1}'), ALLOWED],
  [/exit status 1/, "service", fromProgram("broken"), ALLOWED],
  [/credential_source.certificate/, "config", withSource({ certificate: {} })],
  [/ALLOW_EXECUTABLES/, "config", withSource({ executable: { command: "/bin/false" } })],
  [/universe_domain/, "config", given({ ...USER, universe_domain: "example.com" })],
  [/oauth2.googleapis.com refused.*invalid_grant/, "service", given({ ...USER, refresh_token: "made-up-revoked" })],
  [/sts.googleapis.com refused.*invalid_grant/, "service", withSource({ file: "notes.txt" })],
  [/impersonate distant@.*getAccessToken/s, "service", { access_token: TOKEN, impersonate_service_account: DISTANT }],
  [/HTTP 401/, "service", { access_token: "made-up-expired", ...viaDelegate }],
  [/TLS failed/, "service", given(USER), { SSL_CERT_FILE: "" }],
  [/SOCKS/, "config", given(USER), { HTTPS_PROXY: "socks5://127.0.0.1" }],
  [/GOOGLE_CLOUD_UNIVERSE_DOMAIN/, "config", {}, { GOOGLE_CLOUD_UNIVERSE_DOMAIN: "example.com" }],
  [/GOOGLE_API_USE_CLIENT_CERTIFICATE/, "config", {}, { GOOGLE_API_USE_CLIENT_CERTIFICATE: "true" }],
  [/GOOGLE_API_USE_MTLS_ENDPOINT/, "config", {}, { GOOGLE_API_USE_MTLS_ENDPOINT: "always" }],
  [/GOOGLE_API_USE_MTLS is/, "config", {}, { GOOGLE_API_USE_MTLS: "always" }],
]) {
  test(`refused, with no secret shown: ${pattern.source}`, () =>
    assert.rejects(signIn(block, env), (error) => {
      assert.match(`${error.message}\n${error.hint}`, pattern);
      assert.doesNotMatch(inspect(error, { depth: null }), /made-up/);
      return error.code === code;
    }));
}
