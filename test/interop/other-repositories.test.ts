import { test } from "node:test";
import { tool } from "../../scripts/tools.mjs";
import { pathWith } from "../support/guide.ts";
import { CHECKOUT, folderWith, ok, run } from "../support/run.ts";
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
