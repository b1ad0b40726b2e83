import assert from "node:assert/strict";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { S3 } from "@aws-sdk/client-s3";
import { tool } from "../../scripts/tools.mjs";
import { cloudBlock, HOST, remoteBlock, startTfe, TOKEN, TOKEN_VARIABLE } from "../stand-ins/tfe.ts";
import { pathWith, scriptOf } from "../support/guide.ts";
import { startMoto } from "../support/moto.ts";
import { folderWith, ok, run, snapshot, tofucrypt } from "../support/run.ts";
import { keyed, PASSPHRASE, STATE_SECRET } from "../support/samples.ts";
import { resources, tofu } from "../support/tofu.ts";

// Real tofu and the command talk to the same mock of the HCP Terraform API.

const tfe = await startTfe();
after(tfe.close);
const env = { ...tfe.env, [TOKEN_VARIABLE]: TOKEN };

async function applied(files, workspaces = [undefined]) {
  const cwd = folderWith({ "resources.tf": resources(STATE_SECRET), ...files });
  for (const TF_WORKSPACE of workspaces)
    for (const args of [["init"], ["apply", "-auto-approve"]])
      await ok(tofu(args, { cwd, env: { ...env, TF_WORKSPACE } }));
  return cwd;
}

for (const [type, block, leaked] of [
  ["remote", remoteBlock, ({ sent }) => atob(sent["json-state-outputs"])],
  ["cloud", cloudBlock, ({ json }) => String(json)],
]) {
  test(`${type}: we read what tofu encrypted, and audit is right that the server has the secret`, async () => {
    const { versions } = tfe.add(type);
    const options = { cwd: await applied({ "main.tf": keyed(1), "backend.tf": block(`name = "${type}"`) }), env };
    assert.equal(JSON.parse(versions[0].content).encryption_version, "v0");
    const [ours, theirs] = [await ok(tofucrypt(["decrypt", "."], options)), await ok(tofu(["state", "pull"], options))];
    assert.deepEqual(JSON.parse(ours.out), JSON.parse(theirs.out));
    assert.ok(leaked(versions[0]).includes(STATE_SECRET));
    const audit = await tofucrypt(["audit"], options);
    assert.equal(audit.status, 2);
    assert.match(audit.out, /in plaintext, beside the encrypted state.*leaving-hcp/s);
  });
}

test("the token comes from wherever tofu takes it, in its order", async () => {
  tfe.add("tokens");
  const cwd = await applied({ "backend.tf": remoteBlock('name = "tokens"') });
  const hcl = (token) => `credentials "${HOST}" {\n  token = "${token}"\n}\n`;
  const json = (token) => JSON.stringify({ credentials: { [HOST]: { token } } });
  const [LOGIN, HELPER] = [".terraform.d/credentials.tfrc.json", ".terraform.d/plugins/terraform-credentials-vault"];
  const helper = (token) => ({
    ".tofurc": 'credentials_helper "vault" {\n  args = ["--team", "ops"]\n}\n',
    [HELPER]: `#!/bin/sh\n[ "$*" = "--team ops get ${HOST}" ] && echo '{"token":"${token}"}'\n`,
  });
  for (const [files, more] of [
    [{ [LOGIN]: json("wrong") }, () => ({ [TOKEN_VARIABLE]: TOKEN })],
    [{ ".terraformrc": hcl(TOKEN) }],
    [{ ".tofurc": hcl(TOKEN), ".terraformrc": hcl("wrong") }],
    [{ ".tofurc": hcl("wrong"), [LOGIN]: json(TOKEN) }],
    [{ own: hcl(TOKEN), [LOGIN]: json("wrong") }, (home) => ({ TF_CLI_CONFIG_FILE: join(home, "own") })],
    [{ "xdg/opentofu/credentials.tfrc.json": json(TOKEN) }, (home) => ({ XDG_CONFIG_HOME: join(home, "xdg") })],
    [helper(TOKEN)],
    [{ ...helper("wrong"), [LOGIN]: json(TOKEN) }],
  ]) {
    const HOME = folderWith(files);
    if (files[HELPER]) chmodSync(join(HOME, HELPER), 0o755);
    const options = { cwd, env: { ...tfe.env, HOME, TF_CLI_CONFIG_FILE: undefined, ...more?.(HOME) } };
    await Promise.all([ok(tofu(["state", "pull"], options)), ok(tofucrypt(["output", "generation"], options))]);
  }
});

test("the guide moves every workspace, and leaves no plaintext in the bucket or on disk", async (t) => {
  const moto = await startMoto();
  t.after(moto.close);
  const [s3, Bucket] = [new S3({ ...moto.config, forcePathStyle: true }), "acme-states"];
  await s3.createBucket({ Bucket });
  const names = ["app-dev", "app-prod"];
  for (const name of names) tfe.add(name, { tags: ["app"] });
  const cwd = await applied({ "backend.tf": cloudBlock('tags = ["app"]') }, names);

  const [PATH, TMPDIR] = [pathWith({ tofu: tool("tofu-1.11.5"), jq: tool("jq") }), folderWith()];
  const script = scriptOf("docs/leaving-terraform.md#leaving-hcp-terraform").replaceAll("app.terraform.io", HOST);
  const check = `TF_WORKSPACE=app-dev tofu plan -detailed-exitcode
    { tofucrypt audit "$hcp/" --no-keys --json || [ $? = 2 ]; } | jq -es 'any(.workspace == "app-prod")'`;
  tfe.requests.length = 0;
  await ok(
    run("bash", ["-c", script + check], {
      cwd,
      env: { ...env, ...moto.env, PATH, TMPDIR, TF_INPUT: "0", TF_VAR_state_passphrase: PASSPHRASE },
    }),
  );

  assert.deepEqual([...new Set(tfe.requests.map(({ method }) => method))], ["GET"]);
  const { "resources.tf": _, ...files } = { ...snapshot(cwd), ...snapshot(TMPDIR) };
  for (const name of names) {
    files[name] = await (await s3.getObject({ Bucket, Key: `env:/${name}/app.tfstate` })).Body.transformToString();
    assert.equal(JSON.parse(files[name]).lineage, JSON.parse(tfe.workspaces.get(name).versions[0].content).lineage);
  }
  for (const [name, content] of Object.entries(files)) assert.ok(!content.includes(STATE_SECRET), name);
});
