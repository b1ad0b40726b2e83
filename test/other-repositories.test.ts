import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { startS3 } from "./stand-ins/s3.ts";
import { sealWith } from "./support/engine.ts";
import { assertRefused, CHECKOUT, folderWith, ok, snapshot, tofucrypt } from "./support/run.ts";
import { keyed, PASSPHRASE, passphraseMethod, state, target, terraform } from "./support/samples.ts";

// Two repositories share a bucket, and `app` in one reads the state of `net` in the other.
// interop/other-repositories.test.ts has real tofu judge the same steps.

const service = await startS3();
after(service.close);

const DENIED = [403, "AccessDenied"];
const FAST = "--set iterations=200000 --set hash_function=sha256";

function repositories(ofApp = "") {
  const place = service.fresh();
  const backend = (key) =>
    `terraform {\nbackend "s3" {\nbucket = "${place.name}"\nkey = "${key}"\nuse_lockfile = true\n}\n}\n`;
  const config = { bucket: place.name, key: "net/prod.tfstate", region: "us-east-1" };
  const reader = `data "terraform_remote_state" "net" {\nbackend = "s3"\nconfig = ${JSON.stringify(config)}\n}\n`;
  const instances = [{ attributes: { backend: "s3", config: { value: config } } }];
  const resources = [{ mode: "data", type: "terraform_remote_state", name: "net", instances }];
  const reading = JSON.stringify({ ...JSON.parse(state({ lineage: "app" })), resources });
  place.bucket.put("net/prod.tfstate", state());
  place.bucket.put("app/prod.tfstate", reading);
  const repository = (files) => {
    const cwd = folderWith({ ...CHECKOUT, ...files });
    return Object.assign((line, env) => tofucrypt(line.split(" "), { cwd, env: { ...place.env, ...env } }), { cwd });
  };
  return {
    ...{ ...place, reading },
    net: repository({
      "old.hcl": keyed(3),
      "net/main.tf": backend("net/prod.tfstate") + keyed(1),
      "more/main.tf": backend("more"),
    }),
    app: repository({ "main.tf": backend("app/prod.tfstate") + reader + ofApp }),
  };
}

describe("the owner of a state", { concurrency: 2 }, () => {
  test("stops for another repository's reader, whatever the run selects or excludes", async () => {
    const { net, name } = repositories();
    for (const more of ["", ` --exclude s3://${name}/app/*`, " -d net", " net", " -C net"])
      assertRefused(
        { ...(await net(`migrate --from-plaintext --yes${more}`)), out: "" },
        1,
        /app\/prod\.tfstate reads it.*\[reader-locked-out\]\n.*--readers-of/,
      );
  });

  test("stops before a first encryption if it cannot open a state that may be a reader's", async () => {
    const { net, bucket, reading } = repositories();
    bucket.put("app/prod.tfstate", await sealWith({ "main.tf": keyed(2) }, reading));
    const unknown = /net\/prod\.tfstate: it has outputs, .*app\/prod\.tfstate may read them.*\[reader-unknown\]/;
    assertRefused({ ...(await net("migrate --from-plaintext --yes")), out: "" }, 1, unknown);
    assert.equal(String(bucket.current("net/prod.tfstate").body), state());
    await ok(net("migrate --from-plaintext --yes --accept reader-unknown"));
    assert.doesNotMatch((await ok(net("rotate --yes"))).err, /reader-unknown/);

    bucket.put("net/prod.tfstate", await sealWith({ "main.tf": keyed(3) }, state()));
    const { err } = await ok(net("migrate --yes --from-config old.hcl"));
    assert.match(err, new RegExp(`^note: \\S+${unknown.source}`, "m"));
  });

  test("does not stop for a state with no outputs, or beside states that its key opens and that read nothing", async () => {
    for (const [own, key] of [
      [JSON.stringify({ ...JSON.parse(state()), outputs: {} }, null, 2), 2],
      [state(), 1],
    ]) {
      const { net, bucket } = repositories();
      bucket.put("net/prod.tfstate", own);
      bucket.put("app/prod.tfstate", await sealWith({ "main.tf": keyed(key) }, state({ lineage: "app" })));
      assert.doesNotMatch((await ok(net("migrate --from-plaintext --yes"))).err, /reader-/);
    }
  });

  test("takes no state for one of its own workspaces that lies in a deeper folder", async () => {
    const { net, bucket, reading } = repositories();
    bucket.put("app/prod.tfstate", undefined);
    bucket.put("env:/team/app/more", reading);
    const result = await net("migrate --from-plaintext --yes");
    assertRefused({ ...result, out: "" }, 1, /env:\/team\/app\/more reads it.*\[reader-locked-out\]/);
  });

  test("is told before a first encryption what its role could not read", async () => {
    for (const [isDenied, place] of [
      [({ step, query }) => step === "GET list" && !query.prefix, /s3:\/\/[^/]+\/ could not be read/],
      [({ key }) => key === "app/prod.tfstate", /app\/prod\.tfstate could not be read/],
    ]) {
      const { net, bucket } = repositories();
      const { serve } = bucket;
      bucket.serve = (request) => (isDenied(request) ? DENIED : serve(request));
      const { err } = await ok(net("migrate --from-plaintext --yes"));
      assert.match(err, new RegExp(`^note: .*${place.source} \\[reader-unknown\\]`, "m"));
    }
  });

  test("sees the reader in a state that its key opens, and stops at a change of keys too", async () => {
    const { net, bucket, reading } = repositories();
    const lockedOut = /app\/prod\.tfstate reads it.*\[reader-locked-out\]/;
    bucket.put("app/prod.tfstate", await sealWith({ "main.tf": keyed(1) }, reading));
    assertRefused({ ...(await net("migrate --from-plaintext --yes")), out: "" }, 1, lockedOut);
    bucket.put("app/prod.tfstate", reading);
    bucket.put("net/prod.tfstate", await sealWith({ "main.tf": keyed(3) }, state()));
    assertRefused({ ...(await net("migrate --yes --from-config old.hcl")), out: "" }, 1, lockedOut);
  });
});

describe("key add --readers-of", { concurrency: 2 }, () => {
  const THEIRS = `${PASSPHRASE}-of-net`;
  const block = (passphrase, more = "") =>
    terraform(passphraseMethod("main", passphrase) + target("state", ["main"]) + more);
  const DEFAULT = "remote_state_data_sources {\ndefault { method = method.aes_gcm.main }\n}\n";
  const env = { TF_VAR_p: PASSPHRASE, TF_VAR_net_main_passphrase: THEIRS };
  const add = ({ app, name }, more) =>
    app(`key add main --key-provider pbkdf2 ${FAST} --readers-of s3://${name}/net/*`, { ...env, ...more });

  for (const [which, own] of Object.entries({
    "no block": "",
    "another key of the same name": `variable "p" {}\n${block("var.p", DEFAULT)}`,
  }))
    test(`gives the owner's key to a reader with ${which}, and only the right one`, async () => {
      const both = repositories(own);
      const { app, bucket } = both;
      bucket.put("net/prod.tfstate", await sealWith({ "main.tf": block(`"${THEIRS}"`) }, state()));
      const lockedOut =
        /net cannot open it.*\[reader-locked-out\]\nhint: its key is key_provider.pbkdf2.main.*--readers-of/;
      if (own) assertRefused(await app("key add main", env), 1, lockedOut);
      const before = snapshot(app.cwd);
      assertRefused(await add(both, { TF_VAR_net_main_passphrase: PASSPHRASE }), 1, lockedOut);
      assert.deepEqual(snapshot(app.cwd), before);

      assert.match((await ok(add(both))).err, /set TF_VAR_net_main_passphrase/);
      assert.match((await ok(add(both))).err, /Nothing to change/);
      const read = `decrypt s3://${both.name}/net/prod.tfstate --target remote:net`;
      assert.equal((await ok(app(read, env))).out, state());
    });

  test("a copy outlasts the reader's own key of that name, until it is named itself", async () => {
    const keys = passphraseMethod("main", "var.p") + passphraseMethod("next", "var.q");
    const both = repositories(
      `variable "p" {}\nvariable "q" {}\n${terraform(keys + target("state", ["next", "main"]))}`,
    );
    const { app, bucket } = both;
    bucket.put("app/prod.tfstate", undefined);
    const more = { ...env, TF_VAR_q: `${PASSPHRASE}-q` };
    const hasCopy = () => readFileSync(join(app.cwd, "main.tf"), "utf8").includes("net_main");
    await ok(add(both, more));
    await ok(app("key remove main", more));
    assert.ok(hasCopy());
    await ok(app("key remove net_main", more));
    assert.ok(!hasCopy());
  });

  test("names the states that are read, if its glob matches none", async () => {
    const { app } = repositories();
    assertRefused(await app("key add main --key-provider pbkdf2 --readers-of dns/*"), 1, /there are s3:\S+net\/prod/);
    assertRefused(await app("key add main --readers-of *"), 1, /needs --key-provider/);
  });
});
