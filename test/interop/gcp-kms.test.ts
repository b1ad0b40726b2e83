import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { keyNamed, startGoogle } from "../stand-ins/google-kms.ts";
import {
  DELEGATE,
  DISTANT,
  EXTERNAL_ACCOUNT,
  ROBOT,
  SERVICE_ACCOUNT,
  SUBJECT_TOKEN,
  TOKEN,
  TOKEN_PROGRAM,
  USER,
} from "../stand-ins/google-sign-in.ts";
import { bothWays } from "../support/round-trip.ts";
import { bothTargets, terraform } from "../support/samples.ts";
import { RELEASES } from "../support/tofu.ts";

let google;
before(async () => {
  google = await startGoogle();
});
after(() => google.close());

/** Both ways, with both programs reaching the service as `who`. */
async function bothWaysAs(who, settings, { release, env } = {}) {
  const files = {
    "key.json": JSON.stringify(SERVICE_ACCOUNT),
    "oidc-token": `${SUBJECT_TOKEN}\n`,
    "token.cjs": TOKEN_PROGRAM,
    "main.tf": terraform(`key_provider "gcp_kms" "k" {\nkms_encryption_key = "${keyNamed("states")}"\n${settings}\n}
      method "aes_gcm" "m" { keys = key_provider.gcp_kms.k }\n${bothTargets(["m"])}`),
  };
  google.requests = [];
  // With GCE_METADATA_HOST set, tofu never looks for a real metadata server.
  await bothWays({ release, files, env: { ...google.env, GCE_METADATA_HOST: google.signIn.metadataHost, ...env } });
  assert.deepEqual([...new Set(google.requests.map((request) => request.who))], [who]);
}

for (const release of RELEASES) {
  test(`both ways with ${release}`, () =>
    bothWaysAs("token holder", `key_length = 32\naccess_token = "${TOKEN}"`, { release }));
}

test("with a service account's key file, and a 16-byte key", () =>
  bothWaysAs(ROBOT, 'key_length = 16\ncredentials = "key.json"'));

test("with an external account", () =>
  bothWaysAs("workload", "key_length = 32", { env: { GOOGLE_CREDENTIALS: JSON.stringify(EXTERNAL_ACCOUNT) } }));

test("with an external account whose program writes to standard error", () => {
  const account = { ...EXTERNAL_ACCOUNT, credential_source: { executable: { command: "node token.cjs" } } };
  const env = { GOOGLE_CREDENTIALS: JSON.stringify(account), GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES: "1" };
  return bothWaysAs("workload", "key_length = 32", { env });
});

test("with the metadata server's account", () => bothWaysAs("machine", "key_length = 32"));

test("with a user who impersonates through a delegate", () =>
  bothWaysAs(
    DISTANT,
    `key_length = 32\nimpersonate_service_account = "${DISTANT}"\nimpersonate_service_account_delegates = ["${DELEGATE}"]`,
    { env: { GOOGLE_CREDENTIALS: JSON.stringify(USER) } },
  ));
