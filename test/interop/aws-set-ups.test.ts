import assert from "node:assert/strict";
import { after, test } from "node:test";
import { backendHash } from "../../src/config/backend-hash.ts";
import { ARGUMENTS } from "../../src/stores/s3/arguments.ts";
import { startAws } from "../stand-ins/aws.ts";
import { KEY, leastRole, startS3 } from "../stand-ins/s3.ts";
import { KEY as KMS_KEY, kmsModule, SIGN_IN_FILES } from "../support/aws-sign-ins.ts";
import { file } from "../support/engine.ts";
import { folderWith, ok, snapshot, tofucrypt, writeFiles } from "../support/run.ts";
import { bothTargets, passphraseMethod, STATE_SECRET, state, terraform } from "../support/samples.ts";
import { startProxy } from "../support/servers.ts";
import { resources, tofu } from "../support/tofu.ts";

// Policies, services and profiles under which tofu works, and so must we.

const [s3, aws, proxy] = await Promise.all([startS3(), startAws(), startProxy({})]);
after(() => Promise.all([s3.close(), aws.close(), proxy.close()]));
// Should tofu ever pass over an endpoint, the proxy refuses it.
const fence = { HTTP_PROXY: proxy.url, HTTPS_PROXY: proxy.url };
const ENCRYPTION = { "encryption.tf": terraform(passphraseMethod("main") + bothTargets(["main"])) };
const SSE = "x-amz-server-side-encryption";

/** A bucket with a plaintext state that has these `headers`, and a root module in which tofu has changed that state. */
async function deploy(bucket, headers) {
  const place = s3.fresh();
  Object.assign(place.bucket, bucket);
  place.put("default", "");
  const backend = `terraform {
    backend "s3" {
      bucket = "${place.name}"
      key = "${KEY}"
      use_lockfile = true
      use_path_style = true
      skip_credentials_validation = true
      skip_requesting_account_id = true
    }
  }`;
  const cwd = folderWith({ "main.tf": resources(STATE_SECRET), "backend.tf": backend });
  const options = { cwd, env: { ...place.env, ...fence } };
  const [theirs, ours] = [(...args) => ok(tofu(args, options)), (...args) => ok(tofucrypt(args, options))];
  await theirs("init");
  await theirs("apply", "-auto-approve");
  place.put("default", place.get("default"), headers);
  return { place, cwd, theirs, ours };
}

test("the least role that suits tofu can migrate, rotate, audit and push two workspaces", async () => {
  const { place, cwd, theirs, ours } = await deploy({ allows: leastRole });
  place.put("dev", place.get("default"));
  writeFiles(cwd, ENCRYPTION);
  const { out, err } = await ours("migrate", "--from-plaintext");
  assert.match(out + err, /archive copies of it were left out/);
  await ours("rotate");
  await assert.rejects(ours("audit"), /s3:ListBucket on it.*s3:ListBucketVersions.*may have archive copies/s);
  await ours("audit", "--accept", "not-covered");
  assert.deepEqual([file(place.get("default")).kind, file(place.get("dev")).kind], ["envelope", "envelope"]);
  const pulled = JSON.parse((await theirs("state", "pull")).out);
  writeFiles(cwd, { "new.json": JSON.stringify({ ...pulled, serial: pulled.serial + 1 }) });
  await ours("push", "new.json");
  for (const workspace of ["default", "dev"]) {
    await theirs("workspace", "select", workspace);
    await theirs("plan", "-detailed-exitcode");
  }
});

for (const [name, bucket, args = () => [], headers] of [
  [
    "a role that may list nothing, by URL",
    { allows: (asked) => asked.key && leastRole(asked) },
    (place) => [place.url("default")],
  ],
  [
    "a policy that refuses AES256",
    { allows: ({ headers }) => headers[SSE] !== "AES256" },
    undefined,
    { [SSE]: "AES256" },
  ],
  ["a service that wants If-Match unquoted", { conditions: "unquoted" }],
]) {
  test(`a state is migrated under ${name}`, async () => {
    const { place, cwd, theirs, ours } = await deploy(bucket, headers);
    writeFiles(cwd, ENCRYPTION);
    await ours("migrate", "--from-plaintext", ...args(place));
    assert.equal(file(place.get("default")).kind, "envelope");
    assert.ok(place.bucket.current(KEY).headers["if-match"]);
    await theirs("plan", "-detailed-exitcode");
  });
}

test("use_legacy_workflow is accepted in saved settings and in a block", async () => {
  const { cwd, ours } = await deploy({});
  // Only 1.6 and 1.7 have it, so it is added to what a later release saved.
  const files = snapshot(cwd);
  const saved = JSON.parse(files[".terraform/terraform.tfstate"]);
  const { config } = saved.backend;
  const block = { ...config };
  config.use_legacy_workflow = true;
  writeFiles(cwd, ENCRYPTION);
  for (const [line, values, ...args] of [
    ["", block, "migrate", "--from-plaintext"],
    ["use_legacy_workflow = true", config, "rotate"],
  ]) {
    saved.backend.hash = backendHash("s3", values, ARGUMENTS, config);
    const backend = String(files["backend.tf"]).replace("use_lockfile", `${line}\nuse_lockfile`);
    writeFiles(cwd, { "backend.tf": backend, ".terraform/terraform.tfstate": JSON.stringify(saved) });
    await ours(...args);
  }
});

test("credential_process prompts on standard error and reads the answer, and never reads a piped state", async () => {
  const files = {
    ...SIGN_IN_FILES,
    ...kmsModule(KMS_KEY),
    "plain.json": state(),
    asks: '[default]\ncredential_process = printf "Code? " >&2 && read code && test "$code" = 123 && cat process.json',
    greedy: "[default]\ncredential_process = cat >/dev/null && cat process.json",
  };
  const env = { ...fence, AWS_ENDPOINT_URL: aws.url, AWS_REGION: "eu-west-1", AWS_CONFIG_FILE: "asks" };
  const cwd = folderWith(files);
  for (const [run, args] of [
    [tofu, ["plan"]],
    [tofucrypt, ["encrypt", "plain.json"]],
  ]) {
    aws.requests = [];
    const { err } = await ok(run(args, { cwd, env, input: "123\n".repeat(4) }));
    assert.deepEqual([err.includes("Code? "), aws.requests.at(-1).signer], [true, "PROCESS"]);
  }
  const piped = (command, input) =>
    ok(tofucrypt([command], { cwd, env: { ...env, AWS_CONFIG_FILE: "greedy" }, input }));
  assert.equal((await piped("decrypt", (await piped("encrypt", state())).out)).out, state());
});
