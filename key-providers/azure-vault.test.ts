import assert from "node:assert/strict";
import { after, beforeEach, describe, test } from "node:test";
import { inspect } from "node:util";
import { HSM, OUTSIDER, startAzure, VAULT, WITH_SECRET } from "../test/stand-ins/azure.ts";
import {
  CLIENT,
  FEDERATED,
  fakeAz,
  newClientCertificate,
  PASSWORD,
  REQUEST_TOKEN,
  SECRET,
  TENANT,
  TOKEN,
} from "../test/stand-ins/azure-entra.ts";
import { engineFor, file } from "../test/support/engine.ts";
import { keyProviderSuite } from "../test/support/key-provider-suite.ts";
import { folderWith } from "../test/support/run.ts";
import { state, target, terraform } from "../test/support/samples.ts";
import { freePort } from "../test/support/servers.ts";

const azure = await startAzure();
after(azure.close);
const { archive, registered } = newClientCertificate();
azure.certificate = registered;

const secrets = [SECRET, TOKEN, FEDERATED, REQUEST_TOKEN, PASSWORD];
const block = (name = "states", host = VAULT) =>
  `vault_uri = "https://${host}/"\nvault_key_name = "${name}"\nkey_length = 32\n`;
const aes = (bits) => `${block(`aes${bits}`, HSM)}symmetric = true\nsymmetric_key_size = ${bits}`;
// No test may find a real az, or fall back on the real address of managed identities.
const surroundings = { ...azure.env, PATH: folderWith(), AZURE_POD_IDENTITY_AUTHORITY_HOST: azure.local };

keyProviderSuite(
  "azure_vault",
  async () => ({
    service: azure,
    block: block(),
    otherKey: block("other"),
    env: { ...surroundings, ...WITH_SECRET },
    noCredentials: { env: surroundings },
    unreachable: { env: { ...surroundings, ...WITH_SECRET, HTTPS_PROXY: `http://127.0.0.1:${await freePort()}` } },
    keyName: "states",
    permissions: { create: "keys/encrypt", recover: "keys/decrypt" },
    secrets,
    invalid: [
      [block("a/b"), /vault_key_name/],
      [block("k", "k--v.vault.azure.net"), /vault_uri/],
      [block("k", `${VAULT}/keys`), /vault_uri/],
      [block().replace("https", "http"), /vault_uri/],
      [block().replace("32", "0"), /key_length/],
      [`${block()}symmetric = true`, /symmetric_key_size/],
      [`${block()}environment = "german"`, /environment/],
      [`${block()}metadata_host = "https://management.example.com"`, /metadata_host/],
    ],
  }),
  { service: true },
);

const files = { "client.pfx": archive, id: CLIENT, secret: SECRET, token: `${FEDERATED}.file` };
const engine = (settings = block(), env = WITH_SECRET, options = {}) => {
  const blocks = `key_provider "azure_vault" "k" {\n${settings}\n}\nmethod "aes_gcm" "m" { keys = key_provider.azure_vault.k }\n`;
  const main = terraform(blocks + target("state", ["m"]));
  return engineFor({ ...files, "main.tf": main }, { env: { ...surroundings, ...env }, ...options });
};
const encrypt = async (...settings) => (await engine(...settings)).encrypt(file(state()));
const reset = () =>
  Object.assign(azure, { fault: undefined, requests: [], signIns: 0, challenges: 0, tokenSeconds: 3600, way: "" });

function withMeta(sealed, changes) {
  const envelope = JSON.parse(Buffer.from(sealed));
  const name = "key_provider.azure_vault.k";
  envelope.meta[name] = btoa(JSON.stringify({ ...JSON.parse(atob(envelope.meta[name])), ...changes }));
  return file(JSON.stringify(envelope));
}

const refused = (running, pattern) =>
  assert.rejects(running, (error) => {
    assert.match([error.message, ...error.details].join("\n"), pattern);
    for (const secret of secrets) assert.ok(!inspect(error).includes(secret));
    return Boolean(error.hint);
  });

describe("the vault", () => {
  beforeEach(reset);

  test("is only asked to encrypt and decrypt, with the stored version and algorithm", async () => {
    const sealed = await encrypt(aes(128));
    azure.rotate("aes128");
    await (await engine(block("aes128", HSM))).open(file(sealed));
    const [made, proved, read, ...rest] = azure.requests;
    assert.match(made, /^POST \/keys\/aes128\/+encrypt$/);
    assert.match(proved, /^POST \/keys\/aes128\/[0-9a-f]{32}\/decrypt$/);
    assert.deepEqual([read, rest], [proved, []]);
  });

  test("metadata steers neither the URL nor the choice of a weak algorithm", async () => {
    const [sealed, reader] = [await encrypt(), await engine()];
    reset();
    const versions = ["..", "../other", "a?b", "a#b", "%2e%2e", "a\n"].map((key_version) => ({ key_version }));
    for (const changes of [...versions, { algo: "RSA1_5" }]) {
      await assert.rejects(reader.open(withMeta(sealed, changes)), { code: "malformed" });
    }
    assert.deepEqual([azure.requests, azure.challenges], [[], 0]);
    await reader.open(withMeta(sealed, { key_version: "", algo: "" }));
  });

  test("an altered ciphertext, version, nonce, tag or associated data is a wrong key", async () => {
    const [sealed, reader] = [await encrypt(aes(256)), await engine(aes(256))];
    for (const field of ["ciphertext", "key_version", "iv", "authentication_tag", "additional_authenticated_data"]) {
      await assert.rejects(reader.open(withMeta(sealed, { [field]: "A".repeat(16) })), { code: "wrong-key" });
    }
  });

  test("its other refusals are named", async () => {
    await refused(encrypt(block("aes256")), /refused to encrypt with the key aes256.*HTTP 400/);
    await refused(encrypt(block(), { ...WITH_SECRET, SSL_CERT_FILE: "" }), /TLS failed/);
    for (const fault of ["firewall", "expired"]) {
      Object.assign(azure, { fault, faultCount: 1 });
      await refused(encrypt(), new RegExp(fault));
    }
  });

  test("a host outside the domain of the token gets none", async () => {
    await refused(encrypt(block("states", OUTSIDER)), /does not answer as a key vault/);
    assert.equal(azure.signIns, 0);
  });

  test("files in parallel share one sign-in, and one challenge for each version", async () => {
    const writer = await engine();
    await Promise.all([1, 2, 3, 4].map(() => writer.encrypt(file(state()))));
    assert.deepEqual([azure.signIns, azure.challenges], [1, 2]);
  });
});

describe("signing in", () => {
  beforeEach(reset);
  const app = { ARM_TENANT_ID: TENANT, ARM_CLIENT_ID: CLIENT };
  const pfx = { ARM_CLIENT_CERTIFICATE_PATH: "client.pfx", ARM_CLIENT_CERTIFICATE_PASSWORD: PASSWORD };
  const github = {
    ACTIONS_ID_TOKEN_REQUEST_URL: "https://login.example.com/github?run=1",
    ACTIONS_ID_TOKEN_REQUEST_TOKEN: REQUEST_TOKEN,
  };
  const devOps = {
    ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID: "connection",
    SYSTEM_OIDCREQUESTURI: "https://login.example.com/devops",
    SYSTEM_ACCESSTOKEN: REQUEST_TOKEN,
  };
  const aks = { AZURE_TENANT_ID: TENANT, AZURE_CLIENT_ID: CLIENT, AZURE_FEDERATED_TOKEN_FILE: "token" };
  const appService = { IDENTITY_ENDPOINT: `${azure.local}/app-service`, IDENTITY_HEADER: REQUEST_TOKEN };
  const az = { PATH: fakeAz() };
  const [OIDC, MSI, AKS] = ["use_oidc", "use_msi", "use_aks_workload_identity"].map((name) => `${name} = true\n`);
  const way = (more, env) => encrypt(block() + more, env).then(() => azure.way);

  test("follows OpenTofu's order", async () => {
    const ways = [
      ["certificate", "", pfx],
      ["secret", "", WITH_SECRET],
      ["oidc.connection", "", devOps],
      ["oidc.api://AzureADTokenExchange", OIDC, github],
      [`machine ${CLIENT}`, MSI, {}],
      ["oidc.file", AKS, aks],
      [`cli --tenant ${TENANT}`, "", az],
    ];
    for (; ways.length > 0; ways.shift()) {
      const env = Object.assign({}, app, ...ways.map((entry) => entry[2]));
      assert.equal(await way(ways.map((entry) => entry[1]).join(""), env), ways[0][0]);
    }
  });

  test("takes each setting from the block, a variable or a file", async () => {
    const inline = `client_certificate = "${archive.toString("base64")}"\nclient_certificate_password = "${PASSWORD}"`;
    const fromFiles = `tenant_id = "${TENANT}"\nclient_id_file_path = "id"\nclient_secret_file_path = "secret"`;
    const learning = { MSI_ENDPOINT: `${azure.local}/machine-learning`, MSI_SECRET: REQUEST_TOKEN };
    const shell = `${MSI}msi_endpoint = "${azure.local}/cloud-shell"`;
    for (const [expected, more, env] of [
      ["certificate", inline, app],
      ["secret", fromFiles, { ARM_TENANT_ID: "another" }],
      ["secret", "", { ...WITH_SECRET, ...pfx, ARM_CLIENT_CERTIFICATE_PASSWORD: "wrong" }],
      ["oidc", `${OIDC}oidc_token = "${FEDERATED}"`, { ...app, ...github }],
      ["oidc.file", OIDC, { ...app, ARM_OIDC_TOKEN_FILE_PATH: "token" }],
      ["oidc.own", OIDC, { ...app, ...github, ARM_OIDC_REQUEST_URL: `${azure.local}/github?audience=own` }],
      ["machine system", MSI, {}],
      [`app service ${CLIENT}`, MSI, { ...app, ...appService }],
      ["cloud shell system", shell, {}],
      ["machine learning default", shell, { ...learning, DEFAULT_IDENTITY_CLIENT_ID: "default" }],
      [`cli --tenant ${TENANT}`, "use_cli = null", { ...az, ARM_USE_MSI: "true", ARM_USE_CLI: "false" }],
      ["cli --subscription My plan", 'subscription_id = "My plan"', { ...az, ...app }],
    ]) {
      assert.equal(await way(more, env), expected);
    }
  });

  test("goes to the cloud that environment or metadata_host names", async () => {
    const logins = () => new Set(azure.seen.splice(0).filter((host) => host.startsWith("login.microsoft")));
    logins();
    const government = await way(`${OIDC}environment = "usgovernment"`, { ...app, ...github });
    assert.equal(government, "oidc.api://AzureADTokenExchangeUSGov");
    assert.deepEqual(logins(), new Set(["login.microsoftonline.us"]));
    await way("", { ...WITH_SECRET, ARM_METADATA_HOST: "management.example.com", ARM_ENVIRONMENT: "stack" });
    assert.deepEqual(logins(), new Set());
  });

  test("each failure is named, without a secret", async () => {
    const stranger = newClientCertificate().archive.toString("base64");
    for (const [pattern, more, env] of [
      [/secret is wrong \(AADSTS7000215\)/, "", { ...WITH_SECRET, ...az, ARM_CLIENT_SECRET: `${SECRET}\n` }],
      [/no such application/, 'client_id = "another"', WITH_SECRET],
      [/no such tenant/, 'tenant_id = "another"', WITH_SECRET],
      [/tenant .* malformed/, 'tenant_id = "a/b"', WITH_SECRET],
      [/not accepted/, `client_certificate = "${stranger}"\nclient_certificate_password = "${PASSWORD}"`, app],
      [/password is wrong/, 'client_certificate_path = "client.pfx"', app],
      [/not base64/, `client_certificate = "${SECRET}"`, app],
      [/client_secret and its file differ/, 'client_secret_file_path = "id"', WITH_SECRET],
      [/file of client_secret: .*no such file/, `client_secret_file_path = "${SECRET}"`, app],
      [/tenant_id is not set/, "", { ARM_CLIENT_SECRET: SECRET }],
      [/OIDC: it needs oidc_token/, OIDC, app],
      [/oidc_request_url gave no token \(HTTP 401/, `${OIDC}oidc_request_token = "old"`, { ...app, ...github }],
      [/DevOps gave no token/, OIDC, { ...app, ...devOps, SYSTEM_ACCESSTOKEN: "old" }],
      [/identity service gave no token/, MSI, { ...appService, IDENTITY_HEADER: "old" }],
      [/Service Fabric/, MSI, { ...appService, IDENTITY_SERVER_THUMBPRINT: "00" }],
      [/Azure Arc/, MSI, { IDENTITY_ENDPOINT: azure.local, IMDS_ENDPOINT: azure.local }],
      [/Cloud Shell/, MSI, { ...app, MSI_ENDPOINT: azure.local }],
      [/needs AZURE_TENANT_ID/, AKS, { ...app, ...az }],
      [/az is not on the PATH/, "", {}],
      [/az is not signed in/, "", { ...az, AZ_SIGNED_OUT: "1" }],
      [/cannot be passed to az/, 'subscription_id = "a&b"', az],
      [/no credentials for Azure$/, "use_cli = false", az],
    ]) {
      await refused(way(more, env), pattern);
    }
  });

  test("an outage is retried, and a token that is about to expire is renewed", async () => {
    Object.assign(azure, { entraOutages: 2, tokenSeconds: 60 });
    await encrypt();
    assert.equal(azure.signIns, 4);
  });

  test("the instance metadata service is waited for while it starts", async () => {
    azure.starting = [404, 410];
    assert.match(await way(MSI, {}), /^machine/);
    assert.deepEqual(azure.starting, []);
  });

  test("a sign-in that failed or hung is tried again for the next file", async ({ mock }) => {
    const writer = await engine(block(), WITH_SECRET, { timeoutMs: 30_000 });
    mock.timers.enable({ apis: ["setTimeout"] });
    azure.entraHangs = () => mock.timers.tick(30_000);
    await refused(writer.encrypt(file(state())), /timed out/);
    mock.timers.reset();
    azure.entraHangs = undefined;
    await writer.encrypt(file(state()));
    assert.equal(azure.signIns, 1);
  });
});
