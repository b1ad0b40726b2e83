import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { S3 } from "@aws-sdk/client-s3";
import { tool } from "../../scripts/tools.mjs";
import { notingFailures } from "../support/failures.ts";
import { pathWith, scriptOf } from "../support/guide.ts";
import { startMoto } from "../support/moto.ts";
import { mirror, requiring } from "../support/providers.ts";
import { folderWith, jsonLines, ok, run, writeFiles } from "../support/run.ts";
import { bothTargets, passphraseMethod, terraform } from "../support/samples.ts";
import { startVault } from "../support/vault.ts";

// The drills of a security team, with real tofu, real providers and versioned buckets.

const [moto, vault] = await Promise.all([startMoto(), startVault()]);
after(() => Promise.all([moto.close(), vault.close()]));
const s3 = new S3({ ...moto.config, forcePathStyle: true });
const ENV = { ...moto.env, ...vault.env, PATH: pathWith({ tofu: tool("tofu-1.11.5") }), TF_INPUT: "0" };

async function bucket(Bucket) {
  await s3.createBucket({ Bucket });
  await s3.putBucketVersioning({ Bucket, VersioningConfiguration: { Status: "Enabled" } });
  const settings = (name) => `{
    bucket = "${Bucket}"
    key = "${name}.tfstate"
    use_lockfile = true
    use_path_style = true
    skip_credentials_validation = true
    skip_requesting_account_id = true
  }\n`;
  /** As an audit names them, straight from the bucket. */
  async function everything() {
    const { Versions } = await s3.listObjectVersions({ Bucket });
    const states = Versions.filter(({ Key }) => !Key.endsWith(".tflock"));
    return states
      .map(({ Key, VersionId, IsLatest }) => `s3://${Bucket}/${Key}${IsLatest ? "" : `@${VersionId}`}`)
      .sort();
  }
  const read = async (Key) => (await s3.getObject({ Bucket, Key })).Body.transformToString();
  return { settings, everything, read, backend: (name) => `terraform {\nbackend "s3" ${settings(name)}}\n` };
}

describe("a drill", { concurrency: 2 }, () => {
  test("from a leaked passphrase to evidence that each secret has changed", async () => {
    const { backend, settings, everything } = await bucket("states");
    const reader = "remote_state_data_sources {\ndefault { method = method.aes_gcm.main }\n}\n";
    const block = passphraseMethod("main", "var.state_passphrase") + bothTargets(["main"]) + reader;
    const encryption = `variable "state_passphrase" {}\n${terraform(block)}`;
    const app = (key) => `${backend("app") + requiring("tls", "local")}
      data "terraform_remote_state" "net" {\nbackend = "s3"\nconfig = ${settings("net")}}
      data "local_sensitive_file" "token" { filename = "../../token" }
      resource "tls_private_key" "${key}" { algorithm = "ED25519" }`;
    const [LEAKED, fresh] = ["canary-leaked-passphrase", "canary-fresh-passphrase"];
    const top = folderWith({
      token: "canary-vendor-token-1",
      "repo/.gitignore": ".terraform\n",
      "repo/net/encryption.tofu": encryption,
      "repo/net/main.tf": `${backend("net") + requiring("random")}resource "random_password" "db" { length = 24 }
        output "db_password" {\nvalue = random_password.db.result\nsensitive = true\n}
        variable "vpc" { default = "vpc-0123456789" }
        output "vpc" { value = var.vpc }`,
      "repo/app/encryption.tofu": encryption,
      "repo/app/main.tf": app("jwt"),
    });
    const [cwd, failures] = [join(top, "repo"), join(top, "failures")];
    const env = { ...ENV, LEAKED, TF_VAR_state_passphrase: LEAKED };
    const shell = (script) => run("bash", ["-ec", script], { cwd, env });
    await ok(
      shell(`for root in net app; do tofu -chdir=$root init -plugin-dir=${mirror()}; done
        tofu -chdir=net apply -auto-approve -var vpc=first; for root in net app; do tofu -chdir=$root apply -auto-approve; done
        git init -qb main; git add -A; git -c user.name=Test -c user.email=test@example.com commit -qm Start`),
    );
    const password = (await ok(shell("tofu -chdir=net output -raw db_password"))).out;
    const assertSilent = (text) => assert.ok(!/canary|PRIVATE KEY/.test(text) && !text.includes(password));
    async function follow(heading) {
      const { out, err } = await ok(shell(notingFailures(failures) + scriptOf(`docs/rotation.md#${heading}`)));
      assertSilent(heading.startsWith("3") ? "" : out + err);
    }
    async function audited() {
      const result = await shell("tofucrypt audit --secrets --from-passphrase-env LEAKED --json");
      assertSilent(result.out + result.err);
      const files = jsonLines(result);
      const { secrets } = files.pop();
      const live = secrets.filter(({ state }) => state === "live");
      return { files, secrets, live, names: live.map(({ deployment, name }) => `${deployment} ${name}`) };
    }
    const [TOKEN, KEY] = [
      ["content", "content_base64"].map((name) => `app data.local_sensitive_file.token.${name}`),
      ["openssh", "pem", "pem_pkcs8"].map((name) => `app tls_private_key.jwt.private_key_${name}`),
    ];
    const COPY = "app data.terraform_remote_state.net.outputs.db_password";
    const ALL = [
      ...TOKEN,
      COPY,
      ...KEY,
      "net output.db_password",
      "net random_password.db.bcrypt_hash",
      "net random_password.db.result",
    ];

    await follow("1. Find what it opens");
    const first = await audited();
    const opened = first.files.filter(({ oldKeys }) => oldKeys.length > 0).map(({ location }) => location);
    assert.ok(opened.length >= 3);
    assert.deepEqual([opened.sort(), first.names], [await everything(), ALL]);

    env.TF_VAR_state_passphrase = fresh;
    await follow("2. Change the key");
    writeFiles(cwd, {
      "app/main.tf": `${app("signing")}\nmoved {\nfrom = tls_private_key.jwt\nto = tls_private_key.signing\n}`,
    });
    await ok(shell("tofu -chdir=app apply -auto-approve"));
    const second = await audited();
    assert.deepEqual(second.names, ALL);
    assert.match(
      second.live.find(({ name }) => name.endsWith("_openssh")).foundIn[0].name,
      /^tls_private_key\.signing\./,
    );
    // The dates have outlasted the versions that they came from.
    const seconds = ({ secrets }) => secrets.map(({ exposedSince }) => exposedSince.slice(0, 19));
    assert.deepEqual(seconds(second), seconds(first));

    await follow("3. Change the secrets");
    assert.deepEqual((await audited()).names, TOKEN);
    writeFiles(top, { token: "canary-vendor-token-2" });
    await ok(shell("tofu -chdir=app apply -auto-approve"));
    await follow("4. Make the evidence");
    assert.deepEqual(readFileSync(failures, "utf8").match(/^\d+ \w+/gm), ["2 audit", "2 audit"]);
    const page = readFileSync(join(top, "evidence.html"), "utf8");
    assertSilent(page);
    assert.match(page, /Passed: nothing is exposed\. All 9 exposed secrets have been changed\..*LEAKED opens no file/s);
  });

  test("from one key version to the next with no checkout, while the owners carry on", async () => {
    const { backend, read, everything } = await bucket("teams");
    const { KeyMetadata } = await moto.kms("CreateKey");
    await vault.api("transit/keys/states");
    const settings = {
      openbao: 'key_name = "states"',
      aws_kms: `kms_key_id = "${KeyMetadata.Arn}"\nkey_spec = "AES_256"`,
    };
    const block = (type, name, more = "") => `key_provider "${type}" "${name}" {\n${settings[type]}\n${more}\n}
      method "aes_gcm" "m" { keys = key_provider.${type}.${name} }\n${bothTargets(["m"])}`;
    const owners = {
      net: block("openbao", "main"),
      payments: block("openbao", "k", 'encrypted_metadata_alias = "payments"'),
      web: block("aws_kms", "web"),
    };
    const modules = Object.entries(owners).map(([name, text]) => [
      `${name}/main.tf`,
      `${backend(name) + terraform(text)}resource "terraform_data" "a" { input = var.n }\nvariable "n" {}`,
    ]);
    const [checkout, desk] = [
      folderWith(Object.fromEntries(modules)),
      folderWith({ "vault.hcl": block("openbao", "security"), "kms.hcl": block("aws_kms", "security") }),
    ];
    const each = (command) =>
      ok(run("bash", ["-ec", `for root in *; do tofu -chdir=$root ${command}; done`], { cwd: checkout, env: ENV }));
    const ours = (line) => run("bash", ["-ec", `tofucrypt ${line} s3://teams/`], { cwd: desk, env: ENV });
    const metas = () =>
      Promise.all(Object.keys(owners).map(async (name) => JSON.parse(await read(`${name}.tfstate`)).meta));
    await each("init");
    await each("apply -auto-approve -var n=1");
    const before = await metas();

    await vault.api("transit/keys/states/rotate");
    const VAULT = "--config vault.hcl --min-key-version 2 --only-key transit/keys/states";
    const audited = await ours(`audit ${VAULT} --json`);
    const statuses = jsonLines(audited).flatMap(({ status, version }) => (version === null ? status : []));
    assert.deepEqual([audited.status, statuses], [2, ["fallback", "fallback"]]);
    await ok(ours(`migrate ${VAULT} --no-lock-table`));
    await ok(ours(`scrub ${VAULT} --no-lock-table --yes`));
    await vault.api("transit/keys/states/config", { min_decryption_version: 2 });
    await ok(ours(`audit ${VAULT} --history`));

    // AWS does not number its versions: a new data key is wrapped under the newest.
    await moto.kms("RotateKeyOnDemand", { KeyId: KeyMetadata.KeyId });
    await ok(ours(`rotate --config kms.hcl --only-key ${KeyMetadata.Arn} --no-lock-table`));
    const rewritten = await metas();
    assert.deepEqual(rewritten.map(Object.keys), before.map(Object.keys));
    for (const [i, meta] of rewritten.entries()) assert.notDeepEqual(meta, before[i]);

    await each("plan -detailed-exitcode -var n=1");
    await each("apply -auto-approve -var n=2");
    const mixed = await ok(
      run("bash", ["-ec", "tofucrypt audit --min-key-version 2 --json"], { cwd: checkout, env: ENV }),
    );
    assert.equal(jsonLines(mixed).at(-1).counts.current, (await everything()).length);
  });
});

test("a backend's credentials are listed from a plain plan, and from what init saved", async () => {
  const cwd = folderWith({ "main.tf": (await bucket("credentials")).backend("app") });
  const script = `tofu init -backend-config=access_key=made-up -backend-config=secret_key=canary-secret-key >&2
    tofu plan -out=tfplan >&2; tofucrypt audit --secrets --json`;
  const result = await run("bash", ["-ec", script], { cwd, env: ENV });
  assert.doesNotMatch(result.out + result.err, /canary/);
  const { state, locations } = jsonLines(result)
    .at(-1)
    .secrets.find(({ name }) => name === "backend.secret_key");
  assert.deepEqual([state, locations], ["unknown", [".terraform/terraform.tfstate", "tfplan"]]);
});
