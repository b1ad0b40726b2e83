import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { list, rotate } from "../src/index.ts";
import { startAzure, VAULT, WITH_SECRET } from "./stand-ins/azure.ts";
import { versionedBlobs } from "./stand-ins/azure-blobs.ts";
import { backendBlock, blobOf, startStorageFront } from "./stand-ins/azure-storage.ts";
import { startGcs } from "./stand-ins/gcs.ts";
import { startGitlab } from "./stand-ins/gitlab.ts";
import { keyNamed, startGoogle } from "./stand-ins/google-kms.ts";
import { USER } from "./stand-ins/google-sign-in.ts";
import { TOKEN as BAO_TOKEN, startOpenBao } from "./stand-ins/openbao.ts";
import { remoteBlock, startTfe, HOST as TFE_HOST, TOKEN as TFE_TOKEN, TOKEN_VARIABLE } from "./stand-ins/tfe.ts";
import { newAuthority } from "./support/certificates.ts";
import { sealWith } from "./support/engine.ts";
import { kubeconfig } from "./support/kubernetes.ts";
import { needs } from "./support/platform.mjs";
import { BASE_ENV, folderWith, writeFiles } from "./support/run.ts";
import { keyed, state, target, terraform } from "./support/samples.ts";
import { listen } from "./support/servers.ts";

// Credentials that a service rejects in a batch. AWS is in failing-cleanly.test.ts, and Consul and pg in interop.

/** More than a run lists at once. */
const MANY = 40;
const FEW = 8;
const SEALED = await sealWith({ "main.tf": keyed(1) }, state());
const blobs = versionedBlobs();
const services = await Promise.all([
  ...[startAzure(), startStorageFront(blobs.serve), startGoogle(), startGcs()],
  ...[startOpenBao(), startGitlab(), startTfe()],
]);
const [vault, storage, kms, gcs, bao, gitlab, tfe] = services;
after(() => Promise.all(services.map(({ close }) => close())));

/** Root modules, each with the files that `filesOf` gives for its name. */
function fleet(env, filesOf) {
  const dir = folderWith();
  for (let i = 0; i < MANY; i++) writeFiles(join(dir, `r${i}`), filesOf(`r${i}`));
  return { dir, env: { ...BASE_ENV, ...env } };
}
const few = (options) => ({ ...options, locations: Array.from({ length: FEW }, (_, i) => `r${i}`) });
const onBackend = (block) => ({ "main.tf": `${keyed(1)}terraform {\n${block}\n}\n` });

async function underKey(type, block, env) {
  const keys = `key_provider "${type}" "k" {\n${block}\n}\nmethod "aes_gcm" "m" { keys = key_provider.${type}.k }\n`;
  const files = { "main.tf": terraform(keys + target("state", ["m"])) };
  const sealed = await sealWith(files, state(), { env });
  return fleet(env, () => ({ ...files, "terraform.tfstate": sealed }));
}

async function summaryOf(job, options) {
  let last;
  for await (last of job({ ...options, concurrency: 1 }));
  return last;
}

async function assertStopped(options, cause) {
  const { halts, counts, notReached } = await summaryOf(rotate, options);
  assert.equal(halts?.length, 1);
  assert.match(halts[0].reason, cause);
  assert.ok(
    notReached > 0 && counts.failed + notReached === MANY,
    `${counts.failed} failed, ${notReached} not reached`,
  );
}

const GOOGLE_USER = { GOOGLE_CREDENTIALS: JSON.stringify(USER) };
const RENEWABLE = {
  "Key Vault": [
    vault,
    /token was not accepted/,
    () =>
      underKey("azure_vault", `vault_uri = "https://${VAULT}/"\nvault_key_name = "states"\nkey_length = 32`, {
        ...vault.env,
        ...WITH_SECRET,
      }),
  ],
  azurerm: [
    storage,
    /did not accept the credentials/,
    () =>
      fleet({ ...storage.env, ...WITH_SECRET, ARM_USE_AZUREAD: "true", ARM_USE_CLI: "false" }, (name) => {
        blobs.put(blobOf("default").replace("app", name), SEALED);
        return onBackend(backendBlock("states").replace("app", name));
      }),
  ],
  "Google Cloud KMS": [
    kms.signIn,
    /refused the credentials/,
    () =>
      underKey("gcp_kms", `kms_encryption_key = "${keyNamed("states")}"\nkey_length = 32`, {
        ...kms.env,
        ...GOOGLE_USER,
      }),
  ],
  gcs: [
    gcs.signIn,
    /did not accept the credentials/,
    () => {
      const { bucket, backend } = gcs.fresh();
      return fleet({ ...gcs.env, ...GOOGLE_USER }, (name) => {
        bucket.put(`team/${name}/default.tfstate`, SEALED);
        return onBackend(backend.replace("app", name));
      });
    },
  ],
};

for (const [name, [service, cause, prepare]] of Object.entries(RENEWABLE)) {
  test(`${name}: a revoked token is renewed once, and the batch stops when no new token helps`, async () => {
    const options = await prepare();
    const uses = [];
    service.isRevoked = (token) => uses.push(token) > 4 && token === uses[0];
    assert.equal((await summaryOf(rotate, few(options))).counts.rekeyed, FEW);
    assert.equal(new Set(uses).size, 2);
    service.isRevoked = () => true;
    await assertStopped(options, cause);
  });
}

test("HCP Terraform: the token that a new `tofu login` has saved is taken up", async (t) => {
  const home = folderWith();
  const logIn = (token) => writeFiles(home, { rc: `credentials "${TFE_HOST}" {\ntoken = "${token}"\n}\n` });
  logIn("made-up-expired");
  tfe.intercept = ({ headers }) => void (headers.authorization && logIn(TFE_TOKEN));
  t.after(() => (tfe.intercept = undefined));
  const { failed, files } = await summaryOf(list, few(onTfe({ TF_CLI_CONFIG_FILE: join(home, "rc") })));
  assert.deepEqual([failed, files], [0, FEW]);
});

function onTfe(env) {
  return fleet({ ...tfe.env, ...env }, (name) => {
    tfe.add(name, { states: [SEALED] });
    return { "main.tf": keyed(1) + remoteBlock(`name = "${name}"`) };
  });
}

describe("a batch stops once, with the cause, for", () => {
  test("OpenBao's token, but not for a key that is denied", async () => {
    const options = await underKey("openbao", 'key_name = "states"', { BAO_ADDR: bao.url, BAO_TOKEN });
    const expired = { ...options, env: { ...options.env, BAO_TOKEN: "made-up-expired" } };
    await assertStopped(expired, /OpenBao does not know the token/);
    Object.assign(bao, { fault: "denied", faultCount: Number.POSITIVE_INFINITY });
    assert.equal((await summaryOf(rotate, few(options))).counts.failed, FEW);
  });

  test("the password of an http backend", () => {
    const options = fleet({ TF_HTTP_USERNAME: "ann", TF_HTTP_PASSWORD: "made-up-expired" }, () =>
      onBackend(gitlab.fresh().backend),
    );
    return assertStopped(options, /denied access \(HTTP 401\)/);
  });

  test("HCP Terraform's token", () =>
    assertStopped(onTfe({ [TOKEN_VARIABLE]: "made-up-expired" }), /did not accept the token/));

  async function onCluster(t, user) {
    const authority = await newAuthority();
    const { port, close } = await listen(
      createServer(await authority.issue(), (_, reply) => reply.writeHead(401).end()),
    );
    t.after(close);
    const cluster = { server: `https://127.0.0.1:${port}`, "certificate-authority": authority.file };
    const config = join(folderWith({ config: kubeconfig(cluster, user) }), "config");
    return fleet({ KUBE_CONFIG_PATH: config }, (name) =>
      onBackend(`backend "kubernetes" { secret_suffix = "${name}" }`),
    );
  }

  test("a Kubernetes token", async (t) =>
    assertStopped(await onCluster(t, { token: "made-up-expired" }), /rejected the credentials/));

  const failingProgram = (runs) => `echo >> '${runs}'; exit 1`;

  test("a Kubernetes plug-in that fails", needs("linux"), async (t) => {
    const runs = join(folderWith(), "runs");
    const exec = { apiVersion: "client.authentication.k8s.io/v1", command: "sh", args: ["-c", failingProgram(runs)] };
    await assertStopped(await onCluster(t, { exec }), /plug-in sh failed/);
    assert.ok(readFileSync(runs).length < MANY);
  });

  test("an AWS credential_process that fails", needs("linux"), async () => {
    const runs = join(folderWith(), "runs");
    const config = join(folderWith({ config: `[default]\ncredential_process = ${failingProgram(runs)}` }), "config");
    const env = { AWS_CONFIG_FILE: config, AWS_REGION: "eu-west-1", AWS_ENDPOINT_URL: "http://127.0.0.1:1" };
    const options = fleet(env, (name) => onBackend(`backend "s3" {\nbucket = "states"\nkey = "${name}"\n}`));
    await assertStopped(options, /credential_process .* failed/);
    assert.ok(readFileSync(runs).length < MANY);
  });
});
