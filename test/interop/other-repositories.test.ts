import assert from "node:assert/strict";
import { test } from "node:test";
import { tool } from "../../scripts/tools.mjs";
import { backend, fleet, MAIN, S3_SETTINGS } from "../support/fleet.ts";
import { pathWith } from "../support/guide.ts";
import { assertRefused, CHECKOUT, folderWith, ok, run } from "../support/run.ts";
import { PASSPHRASE } from "../support/samples.ts";

const FAST = "--key-provider pbkdf2 --set iterations=200000 --set hash_function=sha256";

test("a reader in another checkout plans no change at each step of its state's owner", async () => {
  const net = folderWith({ ...CHECKOUT, "main.tf": 'output "id" { value = "net" }\n' });
  const app = folderWith({
    ...CHECKOUT,
    "main.tf": `data "terraform_remote_state" "net" {
      backend = "local"
      config  = { path = "${net}/terraform.tfstate" }
    }
    output "id" { value = data.terraform_remote_state.net.outputs.id }\n`,
  });
  const env = { PATH: pathWith({ tofu: tool("tofu-1.11.5") }), TF_INPUT: "0" };
  const inNet = (script) =>
    ok(run("bash", ["-ec", script], { cwd: net, env: { ...env, TF_VAR_state_passphrase: `${PASSPHRASE}-net` } }));
  const ofApp = { ...env, TF_VAR_state_passphrase: `${PASSPHRASE}-app`, TF_VAR_of_net: `${PASSPHRASE}-net` };
  const inApp = (script) =>
    ok(run("bash", ["-ec", `${script}; tofu plan -detailed-exitcode`], { cwd: app, env: ofApp }));
  const encrypt = "tofucrypt key use main; tofucrypt migrate --yes; tofucrypt key remove plaintext";

  await inNet(`tofu apply -auto-approve; tofucrypt key add main ${FAST}`);
  await inApp(`tofu apply -auto-approve; tofucrypt key add main ${FAST}; ${encrypt}`);
  await inApp(`tofucrypt key add main ${FAST} --set passphrase=var.of_net --readers-of '*/terraform.tfstate'`);
  await inNet(encrypt);
  await inApp("true");
  await inApp("tofucrypt key remove plaintext; test $(grep -c unencrypted encryption.tofu) = 0");
});

test("in a shared bucket, the owner stops for a reader that it cannot see, and on the way back for its own last commit", async () => {
  const at = (Bucket, name) => `bucket = "${Bucket}"\nkey = "${name}.tfstate"`;
  const { cwd, env, Bucket, shell, ours } = await fleet((name) => ({ "main.tf": backend(at(name, "net")) + MAIN }));
  const reader = `data "terraform_remote_state" "net" {\nbackend = "s3"\nconfig = {\n${S3_SETTINGS}\n${at(Bucket, "net")}\n}\n}
    output "id" { value = data.terraform_remote_state.net.outputs.id }\n`;
  const app = folderWith({ ...CHECKOUT, "main.tf": backend(at(Bucket, "app")) + reader });
  env.TF_VAR_state_passphrase = env.TF_VAR_of_net = `${PASSPHRASE}-net`;
  const inApp = (script) => shell(`cd ${app}; ${script}`, { TF_VAR_state_passphrase: `${PASSPHRASE}-app` });
  await ok(shell(`tofu init; tofu apply -auto-approve; tofucrypt key add main ${FAST}`));
  await ok(inApp(`tofu init; tofu apply -auto-approve; tofucrypt key add main ${FAST}`));
  await ok(inApp("tofucrypt key use main; tofucrypt migrate --yes"));

  assertRefused(await ours("key use main"), 1, /app\.tfstate may read them.*\[reader-unknown\]/);
  const [, next] = /Then run: (.*)/.exec((await ok(ours("key use main --accept reader-unknown"))).err);
  await ok(shell(next));
  assert.equal((await inApp("tofu plan")).status, 1);
  await ok(inApp(`tofucrypt key add main ${FAST} --set passphrase=var.of_net --readers-of '*/net.tfstate'`));
  await ok(inApp("tofu plan -detailed-exitcode"));

  await ok(ours("key remove plaintext"));
  const [refusing, allowing] = [folderWith(), folderWith()];
  await ok(shell(`cp -a ${cwd}/. ${refusing}`));
  assertRefused(await ours("key use plaintext"), 1, /refuses plaintext today.*\[tofu-would-fail\]/);
  await ok(shell(`tofucrypt key add plaintext; cp -a . ${allowing}`));
  await ok(shell("tofucrypt key use plaintext; tofucrypt migrate --to-plaintext --yes"));
  assert.equal((await shell(`cd ${refusing}; tofu plan`)).status, 1);
  await ok(shell(`cd ${allowing}; tofu plan -detailed-exitcode`));
});
