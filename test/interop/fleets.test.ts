import assert from "node:assert/strict";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { backend, encryption, fleet, MAIN, passphrase, S3_SETTINGS } from "../support/fleet.ts";
import { folderWith, jsonLines, ok, snapshot, writeFiles } from "../support/run.ts";
import { target } from "../support/samples.ts";

// Each fleet is made by Terraform, migrated by one command and re-keyed by another. Then real tofu plans no change.

describe("fleets", { concurrency: 2 }, () => {
  test("two roots in three environments, through -backend-config", async () => {
    const all = ["net", "app"].flatMap((root) => ["dev", "stage", "prod"].map((name) => [root, name]));
    const each = (entry) => Object.fromEntries(all.map(([root, name]) => entry(root, name)));
    const { cwd, shell, ours, rewrites } = await fleet((bucket) => ({
      ...each((root) => [`${root}/main.tf`, MAIN + backend()]),
      ...each((root, name) => [`${root}/envs/${name}.s3.tfbackend`, `bucket = "${bucket}"\nkey = "${root}/${name}"\n`]),
    }));
    const everywhere = async (program, command, flags = "") => {
      for (const [root, name] of all) {
        const init = `${program} init -reconfigure -backend-config=envs/${name}.s3.tfbackend`;
        await ok(shell(`cd ${root}; ${init} ${flags}; ${program} ${command} ${flags}`, { NAME: name }));
      }
    };
    const setKeys = (age) =>
      writeFiles(
        cwd,
        each((root, name) => [`${root}/envs/${name}.tfvars`, `passphrase = "${passphrase(age, root + name)}"`]),
      );
    await everywhere("terraform", "apply -auto-approve");
    writeFiles(
      cwd,
      each((root) => [`${root}/encryption.tofu`, encryption()]),
    );
    setKeys("old");

    // Without a manifest, only the environment of the last init is claimed.
    const before = jsonLines(await ours("audit --json --var-file app/envs/prod.tfvars"));
    const unclaimed = before.filter((line) => line.type === "file" && line.unclaimed);
    assert.deepEqual([before.at(-1).files, unclaimed.length, before.at(-1).notCovered.length], [6, 4, 4]);
    await ok(ours("init --fleet"));
    await rewrites("migrate --from-plaintext", "encrypted", 6);

    setKeys("new");
    const manifest = readFileSync(join(cwd, "tofucrypt.hcl"), "utf8").replace(
      /^ +dir += "(\w+)"$/gm,
      `$&\nprevious { vars = { passphrase = "${passphrase("old", "$1$${each.key}")}" } }`,
    );
    writeFiles(cwd, { "tofucrypt.hcl": manifest });
    await rewrites("rotate", "rekeyed", 6);
    await ok(ours("audit --strict"));
    await everywhere("tofu", "plan -detailed-exitcode", "-var-file=envs/$NAME.tfvars");
  });

  test("a variable file for each workspace", async () => {
    const names = ["dev", "stage", "prod"];
    const { cwd, shell, ours, rewrites } = await fleet((bucket) => ({
      "main.tf": MAIN + backend(`bucket = "${bucket}"\nkey = "app.tfstate"`),
    }));
    const keys = (age, folder) =>
      Object.fromEntries(names.map((name) => [`${folder}/${name}.tfvars`, `passphrase = "${passphrase(age, name)}"`]));
    await ok(shell("terraform init"));
    for (const name of names) await ok(shell(`terraform workspace new ${name}; terraform apply -auto-approve`));
    writeFiles(cwd, { "encryption.tofu": encryption(), ...keys("old", "vars") });
    await ok(ours("init --fleet"));
    await rewrites("migrate --from-plaintext", "encrypted", 3);

    const manifest = readFileSync(join(cwd, "tofucrypt.hcl"), "utf8");
    writeFiles(cwd, {
      ...keys("new", "vars"),
      ...keys("old", "retired"),
      "tofucrypt.hcl": manifest.replace(/\}\n$/, () => 'previous { var_files = ["retired/${each.key}.tfvars"] }\n}\n'),
    });
    await rewrites("rotate", "rekeyed", 3);
    await ok(ours("audit --strict"));
    await ok(shell("tofu init -reconfigure -var-file=vars/prod.tfvars"));
    for (const name of names)
      await ok(shell(`tofu plan -detailed-exitcode -var-file=vars/${name}.tfvars`, { TF_WORKSPACE: name }));
  });

  test("six Terragrunt units with dependencies, from a fresh checkout and with stale caches", async () => {
    const units = ["dev", "prod"].flatMap((name) => ["net", "db", "app"].map((unit) => `live/${name}/${unit}`));
    const root = (bucket, more = "") => `remote_state {
      backend = "s3"
      generate = { path = "backend.tf", if_exists = "overwrite_terragrunt" }
      config = {
        bucket = "${bucket}"
        key = "\${path_relative_to_include()}/tofu.tfstate"
        skip_bucket_versioning = true
        ${S3_SETTINGS}
      }
      ${more}
    }`;
    const dependency = `dependency "net" {\nconfig_path = "../net"\n}\ninputs = { net = dependency.net.outputs.id }\n`;
    const { cwd, Bucket, shell, ours, rewrites } = await fleet((bucket) => ({
      "module/main.tf": `${MAIN}variable "net" { default = "" }\nresource "terraform_data" "b" { input = var.net }`,
      "live/root.hcl": root(bucket),
      ...Object.fromEntries(
        units.map((unit) => [
          `${unit}/terragrunt.hcl`,
          `include "root" { path = find_in_parent_folders("root.hcl") }
          terraform { source = "../../../module" }\n${unit.endsWith("net") ? "" : dependency}`,
        ]),
      ),
    }));
    const plansNoChange = (env) => ok(shell("cd live; terragrunt run --all -- plan -detailed-exitcode", env));
    await ok(shell("cd live; terragrunt run --all -- apply -auto-approve", { TG_TF_PATH: "terraform" }));
    for (const unit of units) rmSync(join(cwd, unit, ".terragrunt-cache"), { recursive: true });
    const key = '"${get_env("PASS")}-${path_relative_to_include()}"';
    writeFiles(cwd, {
      "live/root.hcl": root(
        Bucket,
        `encryption = { key_provider = "pbkdf2", passphrase = ${key}, iterations = 200000, hash_function = "sha256" }`,
      ),
    });
    const [old, fresh] = ["old", "new"].map((age) => ({ PASS: passphrase(age, "all") }));
    const checkout = snapshot(cwd);
    await rewrites("migrate --from-plaintext", "encrypted", 6, old);
    assert.deepEqual(snapshot(cwd), checkout);
    await plansNoChange(old);

    // Each cache now has the old passphrase written out.
    const earlier = folderWith(Object.fromEntries(units.map((unit, i) => [i, `${old.PASS}-${unit.slice(5)}`])));
    const flags = readdirSync(earlier).map((name) => `--from-passphrase-file ${join(earlier, name)}`);
    await rewrites(`rotate ${flags.join(" ")}`, "rekeyed", 6, fresh);
    await ok(ours("audit --strict", fresh));
    assert.equal(jsonLines(await ours("audit --json", old)).at(-1).counts.unreadable, 6);
    await plansNoChange(fresh);
  });

  test("a producer with two readers", async () => {
    const roots = ["net", "app", "db"];
    const source = (bucket) => `data "terraform_remote_state" "net" {
      backend = "s3"
      config = {\nbucket = "${bucket}"\nkey = "net"\n${S3_SETTINGS}\n}
    }
    resource "terraform_data" "b" { input = data.terraform_remote_state.net.outputs.id }`;
    const { cwd, shell, ours, rewrites } = await fleet((bucket) => ({
      ...Object.fromEntries(
        roots.map((root) => [`${root}/backend.tf`, backend(`bucket = "${bucket}"\nkey = "${root}"`)]),
      ),
      "net/main.tf": MAIN,
      "app/main.tf": source(bucket),
      "db/main.tf": 'module "lookup" { source = "../modules/lookup" }',
      "modules/lookup/main.tf": source(bucket),
    }));
    for (const root of roots) await ok(shell(`cd ${root}; terraform init; terraform apply -auto-approve`));
    const [old, fresh] = ["old", "new"].map((age) => ({ TF_VAR_passphrase: passphrase(age, "all") }));
    writeFiles(cwd, Object.fromEntries(roots.map((root) => [`${root}/encryption.tofu`, encryption()])));
    const { err } = await ours("migrate --from-plaintext --dry-run", old);
    assert.deepEqual(
      err.match(/(?<=^tofucrypt: s3:.*\/net: ).*(?= would not be able to open it.*\[reader-locked-out\])/gm),
      ["app: data.terraform_remote_state.net", "db: module.lookup.data.terraform_remote_state.net"],
    );

    const reads = (block) => encryption(`remote_state_data_sources {\n${target(block, ["main"])}}`);
    writeFiles(cwd, {
      "app/encryption.tofu": reads("default"),
      "db/encryption.tofu": reads('remote_state_data_source "lookup.net"'),
    });
    await rewrites("migrate --from-plaintext", "encrypted", 3, old);
    await rewrites("rotate --from-passphrase-env OLD", "rekeyed", 3, { ...fresh, OLD: old.TF_VAR_passphrase });
    await ok(ours("audit --strict", fresh));
    for (const root of roots)
      await ok(shell(`cd ${root}; tofu init -reconfigure; tofu plan -detailed-exitcode`, fresh));
  });
});
