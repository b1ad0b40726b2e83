import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { recipeOf } from "../src/deployments/key-recipe.ts";
import { discover } from "../src/inventory/finding/discover.ts";
import { makeWorklist } from "../src/operations/batch.ts";
import { toPrimary } from "../src/preflight/goals/rewrite.ts";
import { startS3 } from "./stand-ins/s3.ts";
import { runIn, sealWith } from "./support/engine.ts";
import { CHECKOUT, folderWith, jsonLines, tofucrypt, writeFiles } from "./support/run.ts";
import { bothTargets, keyed, literalMethod, PASSPHRASE, state, terraform } from "./support/samples.ts";

// What a large fleet costs, in requests and in what a run keeps. The benchmark has the times.

const service = await startS3();
after(service.close);
const names = (count) => Array.from({ length: count }, (_, i) => `t${i}`);

function bucketWith(files) {
  const place = service.fresh();
  const backend = (key, more = "") =>
    `terraform {\nbackend "s3" {\nbucket = "${place.name}"\nkey = "${key}"\nuse_lockfile = true\n${more}\n}\n}\n`;
  const cwd = folderWith({ ...CHECKOUT, ...files(backend) });
  async function to(line) {
    place.requests.length = 0;
    const result = await tofucrypt([...line.split(" "), "--json"], { cwd, env: place.env });
    const lines = jsonLines(result);
    const listings = place.requests.filter(({ step }) => step === "GET list").length;
    return { status: result.status, listings, files: lines.slice(0, -1), summary: lines.at(-1) };
  }
  return { ...place, cwd, backend, to };
}

test("deployments with one workspace each list their backend once, and a workspace that none has is reported", async () => {
  const { bucket, to } = bucketWith((backend) => ({
    "app/main.tf": backend("s") + keyed(1),
    "tofucrypt.hcl": `deployment "app" {
      for_each  = toset(${JSON.stringify(names(40))})
      dir       = "app"
      workspace = each.key
      env       = { TF_VAR_name = each.key }
    }`,
  }));
  for (const name of [...names(40), "stray"]) bucket.put(`env:/${name}/s`, state());
  const { listings, files, summary } = await to("list");
  assert.equal(listings, 2);
  for (const { deployment, states } of files)
    assert.deepEqual(
      states.map(({ workspace }) => `app/${workspace}`),
      [deployment],
    );
  assert.equal(files.length, 40);
  assert.deepEqual(
    summary.errors.map(({ message }) => /has its workspace, (.*)/.exec(message)?.[1]),
    ["stray"],
  );
});

describe("the shards of a large fleet", { concurrency: 2 }, () => {
  const COUNT = 30;
  const shards = ["1/3", "2/3", "3/3"].map((part) => `--shard ${part}`);

  /** Each root module has a state in two workspaces, under a prefix of its own. */
  async function fleet() {
    const config = terraform(literalMethod("main", 1) + literalMethod("old", 2) + bothTargets(["main", "old"]));
    const made = bucketWith((backend) =>
      Object.fromEntries(
        names(COUNT).map((name) => [
          `${name}/main.tf`,
          backend(`${name}/s`, `workspace_key_prefix = "of-${name}"`) + config,
        ]),
      ),
    );
    const envelope = await sealWith({ "main.tf": keyed(2) }, state());
    for (const name of names(COUNT))
      for (const key of [`${name}/s`, `of-${name}/dev/${name}/s`]) made.bucket.put(key, envelope);
    return made;
  }

  test("list only their own backends, do each state once, and take no other shard's state for unclaimed", async () => {
    const { to, bucket } = await fleet();
    const runs = [];
    for (const shard of shards) runs.push(await to(`migrate --yes ${shard}`));
    const done = runs.flatMap(({ files }) => files.filter(({ outcome }) => outcome === "rekeyed"));
    assert.deepEqual([done.length, new Set(done.map(({ location }) => location)).size], [2 * COUNT, 2 * COUNT]);
    // The further listing is that of the whole bucket, for readers in other repositories.
    for (const { listings, files, status, summary } of runs)
      assert.deepEqual([status, listings, summary.findings], [0, files.length + 1, []]);

    bucket.put("stray.tfstate", state());
    const unclaimed = [];
    for (const shard of shards)
      unclaimed.push(...(await to(`audit --no-history ${shard}`)).files.filter((file) => file.unclaimed));
    assert.deepEqual(
      unclaimed.map(({ location }) => location.split("/").at(-1)),
      ["stray.tfstate"],
    );
  });

  test("leave a state alone that another shard's module claims with another key", async () => {
    const { to, cwd, backend, bucket } = await fleet();
    const contested = names(6).map((name) => `of-${name}/dev/${name}/s`);
    for (const [i, key] of contested.entries()) writeFiles(cwd, { [`rival${i}/main.tf`]: backend(key) + keyed(2) });
    const failed = new Set();
    for (const shard of shards)
      for (const { location, error } of (await to(`rotate --yes ${shard}`)).files)
        if (/two root modules claim it/.test(error?.message)) failed.add(location);
    assert.equal(failed.size, contested.length);
    for (const key of contested) assert.equal(bucket.objects.get(key).length, 1);
  });

  test("know whether a workspace or a pattern is mistyped", async () => {
    const { to, bucket } = await fleet();
    bucket.put("of-t0/rare/t0/s", await sealWith({ "main.tf": keyed(1) }, state()));
    for (const shard of shards) {
      assert.equal((await to(`list --workspace rare ${shard}`)).status, 0);
      assert.deepEqual((await to(`list --exclude */rare/* ${shard}`)).summary.findings, []);
    }
  });
});

test("a worklist keeps no deployment open, and one that is opened again has the inputs that were checked", async (t) => {
  const provider = 'key_provider "pbkdf2" "main" {\npassphrase = var.p\niterations = 200000\n}\n';
  const method = 'method "aes_gcm" "main" { keys = key_provider.pbkdf2.main }\n';
  const cwd = folderWith({
    "main.tf": `variable "p" {}\n${terraform(provider + method + bothTargets(["main"]))}`,
    "a.auto.tfvars": `p = "${PASSPHRASE}"`,
    "terraform.tfstate": state(),
  });
  const run = runIn(cwd);
  t.after(run.close);
  const inventory = await run.opened;
  const discovery = await discover(inventory, ["."], {});
  const [deployment] = discovery.deployments;
  const before = await deployment.keys();
  const { tasks } = await makeWorklist(inventory, discovery, toPrimary({ fromPlaintext: true }, false), {});
  for (const name of ["main.tf", "a.auto.tfvars"]) rmSync(join(cwd, name));
  const again = await deployment.keys();
  assert.notEqual(again, before);
  assert.equal((await deployment.root.originOf("p")).origin, "a.auto.tfvars");
  assert.ok((await recipeOf(again, "state")).equals(tasks[0].actions[0].key.recipe));
});
