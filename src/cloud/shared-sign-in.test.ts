import assert from "node:assert/strict";
import { createServer } from "node:http";
import { test } from "node:test";
import { mockClock } from "../../test/support/clock.ts";
import { BASE_ENV, folderWith } from "../../test/support/run.ts";
import { listen } from "../../test/support/servers.ts";
import { SERVICE_TIMEOUT_MS } from "../core/limits.ts";
import { Runtime } from "../core/runtime.ts";
import { awsClient } from "./aws/client.ts";
import { awsSettings } from "./aws/settings.ts";
import { signInSettings } from "./azure/arguments.ts";
import { azureCredential } from "./azure/sign-in.ts";
import { TimedOut } from "./faults.ts";
import { googleSignIn } from "./google/sign-in.ts";

const TOKEN = JSON.stringify({ access_token: "made-up", expires_in: 3600, expires_on: 4102444800 });
const ROLE = `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>MADE.UP</AccessKeyId>
  <SecretAccessKey>made-up</SecretAccessKey></Credentials></AssumeRoleResult></AssumeRoleResponse>`;

/** Each gives a function that signs in at `url`. */
const CLOUDS = {
  Azure(url, contextWith) {
    const context = contextWith({ AZURE_POD_IDENTITY_AUTHORITY_HOST: url });
    const credential = azureCredential(context, signInSettings({ use_msi: true, use_cli: false }, context.env));
    return () => credential.getToken("https://vault.azure.net/.default");
  },
  AWS(url, contextWith) {
    const keys = { AWS_ACCESS_KEY_ID: "MADEUP", AWS_SECRET_ACCESS_KEY: "made-up" };
    const context = contextWith({ ...keys, AWS_ENDPOINT_URL: url, AWS_REGION: "eu-west-1" });
    const settings = awsSettings({ assume_role: { role_arn: "arn:aws:iam::111122223333:role/deploy" } }, context);
    const request = awsClient(context, settings, { name: "a service", id: "KMS", connect: async (config) => config });
    return () => request({ permission: "none", resource: "nothing" }, {}, ({ credentials }) => credentials());
  },
  Google: (url, contextWith) => googleSignIn(contextWith({ GCE_METADATA_HOST: new URL(url).host }), {}, ["scope"]),
};

for (const [cloud, signInAt] of Object.entries(CLOUDS)) {
  test(`${cloud}: a call that joins a sign-in that is about to time out gets one of its own`, async (t) => {
    let [requests, arrived] = [0, undefined];
    const hanging = new Promise((resolve) => {
      arrived = resolve;
    });
    const { port, close } = await listen(
      createServer(({ method, url }, response) => {
        const isProbe = method === "GET" && url === "/";
        if (!isProbe && ++requests === 1) return arrived();
        response.writeHead(200, { "metadata-flavor": "Google" }).end(method === "POST" ? ROLE : TOKEN);
      }),
    );
    t.after(close);
    const signIn = signInAt(`http://127.0.0.1:${port}`, (env) => {
      const runtime = new Runtime({ env: { ...BASE_ENV, ...env } });
      t.after(() => runtime.close());
      return runtime.context(folderWith());
    });
    const pass = mockClock(t);
    const first = assert.rejects(signIn(), TimedOut);
    await hanging;
    pass(SERVICE_TIMEOUT_MS / 2);
    const late = [signIn(), signIn()];
    // They reach the sign-in without waiting for anything outside this process.
    await new Promise(setImmediate);
    pass(SERVICE_TIMEOUT_MS / 2);
    await Promise.all([first, ...late]);
    assert.equal(requests, 2);
  });
}
