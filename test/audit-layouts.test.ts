import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { backendHash } from "../src/config/backend-hash.ts";
import { builtinBackends } from "../src/plugins.ts";
import { startS3 } from "./stand-ins/s3.ts";
import { sealWith } from "./support/engine.ts";
import { needs } from "./support/platform.mjs";
import { CHECKOUT, folderWith, ok, tofucrypt, writeFiles } from "./support/run.ts";
import { keyed, state } from "./support/samples.ts";

// What else lies in a checkout stops an audit only where it may hide a state, and then with a way out.

const service = await startS3();
after(service.close);
const SEALED = await sealWith({ "main.tf": keyed(1) }, state());
const XZ = Buffer.from("fd377a585a000000", "hex");

function project(files, env) {
  const cwd = folderWith({ "main.tf": keyed(1), "terraform.tfstate": SEALED, ...files });
  return { cwd, to: (line) => tofucrypt(line.split(" "), { cwd, env }) };
}

describe("an audit", { concurrency: 2 }, () => {
  test("skips a Python environment's packages, and says how to pass an archive that it cannot read", async () => {
    const { cwd, to } = project({ ".venv/pyvenv.cfg": "", ".venv/lib/data.xz": XZ });
    await ok(to("audit"));
    writeFiles(cwd, { "rootfs.tar.xz": XZ });
    assert.match((await to("audit")).out, /^stop: rootfs\.tar\.xz: .*\n {2}hint: .*--exclude/m);
    await ok(to("audit --exclude rootfs.tar.xz"));
    writeFiles(cwd, { ".venv/terraform.tfstate": state() });
    assert.equal((await to("audit --exclude rootfs.tar.xz")).status, 2);
  });

  test("stops at a link to an outside folder only if that may hold a state", needs("sh"), async () => {
    const [{ cwd, to }, outside] = [project(), folderWith({ "bin/app": "a program" })];
    symlinkSync(outside, join(cwd, "result"));
    await ok(to("audit --strict"));
    writeFiles(outside, { "old/copy.json": state() });
    assert.match((await to("audit")).out, /^stop: result: it links .*\n {2}hint: name that folder/m);
  });

  test("gives no advice about keys for a backend that it cannot reach", async () => {
    const { status, out } = await project({ "backend.tf": 'terraform {\nbackend "s3" {}\n}\n' }).to("audit");
    assert.deepEqual([status, /Fix the error/.test(out), /Find the key/.test(out)], [1, true, false], out);
  });

  test("takes a file for a gcs backend's settings only if init could be given it", async () => {
    const { cwd, to } = project(
      {
        "app/main.tf": 'terraform {\nbackend "gcs" {\nbucket = "b"\nprefix = "app"\n}\n}\n',
        "app/image.pkrvars.hcl": 'prefix = "web"',
        "app/names.hcl": 'prefix = "web"\nreplicas = 2',
        "live/common.hcl": 'prefix = "acme"',
      },
      { GOOGLE_OAUTH_ACCESS_TOKEN: "made-up", GOOGLE_STORAGE_CUSTOM_ENDPOINT: "http://127.0.0.1:1/storage/v1/" },
    );
    const settings = async () => (await to("list --timeout 100ms")).out.match(/\S+(?=: it holds backend settings)/g);
    assert.equal(await settings(), null);
    writeFiles(cwd, { "app/prod.hcl": 'prefix = "prod"' });
    assert.deepEqual(await settings(), ["app/prod.hcl"]);
  });

  test("takes one variable file for each workspace for no sign of other states, with the key from init", async () => {
    const { name, bucket, env } = service.fresh();
    const config = { bucket: name, key: "app.tfstate", use_lockfile: true };
    const cwd = folderWith({
      ...CHECKOUT,
      "main.tf": `terraform {\nbackend "s3" {\nbucket = "${name}"\nuse_lockfile = true\n}\n}\n${keyed(1)}`,
      ".terraform/terraform.tfstate": JSON.stringify({ version: 3, backend: await savedBackend(config) }),
      "env/dev.tfvars": 'size = "small"',
      "env/prod.tfvars": 'size = "large"',
    });
    bucket.put("app.tfstate", SEALED);
    assert.match((await tofucrypt(["audit"], { cwd, env })).out, /env\/prod\.tfvars suggest other states/);
    for (const workspace of ["dev", "prod"]) bucket.put(`env:/${workspace}/app.tfstate`, SEALED);
    await ok(tofucrypt(["audit"], { cwd, env }));
  });

  test("takes variable files beside a module for a sign of other states, if it declares all that they set", async () => {
    const { name, bucket, env } = service.fresh();
    const config = { bucket: name, key: "app.tfstate", use_lockfile: true };
    const cwd = folderWith({
      ...CHECKOUT,
      "app/main.tf": `terraform {\nbackend "s3" {\nbucket = "${name}"\nuse_lockfile = true\n}\n}\n${keyed(1)}`,
      "app/.terraform/terraform.tfstate": JSON.stringify({ version: 3, backend: await savedBackend(config) }),
      "env/dev.tfvars": 'size = "small"',
      "env/prod.tfvars": 'size = "large"',
    });
    bucket.put("app.tfstate", SEALED);
    await ok(tofucrypt(["audit"], { cwd, env }));
    writeFiles(cwd, { "app/variables.tf": 'variable "size" {}' });
    assert.match((await tofucrypt(["audit"], { cwd, env })).out, /env\/prod\.tfvars suggest other states/);
  });
});

/** As `init -backend-config=key=...` saves it. */
async function savedBackend(config) {
  const { key: _, ...block } = config;
  const { arguments: schema } = await builtinBackends.get("s3").load();
  return { type: "s3", config, hash: backendHash("s3", block, schema, config) };
}
