import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after } from "node:test";
import { S3 } from "@aws-sdk/client-s3";
import { tool } from "../../scripts/tools.mjs";
import { pathWith } from "./guide.ts";
import { startMoto } from "./moto.ts";
import { CHECKOUT, folderWith, jsonLines, ok, run } from "./run.ts";
import { bothTargets, passphraseMethod, STATE_SECRET, terraform } from "./samples.ts";

// A checkout whose states are in a bucket of its own, with the real programs on the path.

export const moto = await startMoto();
after(() => moto.close());
const s3 = new S3({ ...moto.config, requestChecksumCalculation: "WHEN_REQUIRED" });
export const PATH = pathWith({
  tofu: tool("tofu-1.11.5"),
  terraform: tool("terraform"),
  terragrunt: tool("terragrunt"),
});

export const S3_SETTINGS = `region = "us-east-1"
  endpoints = { s3 = "${moto.url}" }
  use_path_style = true
  use_lockfile = true
  skip_credentials_validation = true
  skip_requesting_account_id = true`;
export const backend = (more = "") => `terraform {\nbackend "s3" {\n${S3_SETTINGS}\n${more}\n}\n}\n`;
export const MAIN = `resource "terraform_data" "a" { input = "${STATE_SECRET}" }\noutput "id" { value = terraform_data.a.id }\n`;
export const encryption = (more = "") =>
  `variable "passphrase" {}\n${terraform(passphraseMethod("main", "var.passphrase") + bothTargets(["main"]) + more)}`;
export const passphrase = (age, name) => `canary-${age}-passphrase-of-${name}`;

export async function fleet(filesFor) {
  const Bucket = `fleet-${randomUUID()}`;
  await s3.createBucket({ Bucket });
  const cwd = folderWith({ ...CHECKOUT, ...filesFor(Bucket) });
  const env = { ...moto.env, PATH, TF_INPUT: "0", TG_NON_INTERACTIVE: "true", TG_TF_PATH: "tofu" };
  const shell = (script, more) => run("bash", ["-ec", script], { cwd, env: { ...env, ...more } });
  async function ours(line, more) {
    const result = await shell(`tofucrypt ${line}`, more);
    assert.doesNotMatch(result.out + result.err, /canary/);
    return result;
  }
  /** One command, with no warning, gives each of `count` states this outcome, and leaves no plaintext. */
  async function rewrites(line, outcome, count, more) {
    const result = await ok(ours(`${line} --json`, more));
    const { counts, warnings } = jsonLines(result).at(-1);
    assert.deepEqual([counts[outcome], warnings], [count, []]);
    const { Contents } = await s3.listObjectsV2({ Bucket });
    assert.equal(Contents.length, count);
    for (const { Key } of Contents)
      assert.match(await (await s3.getObject({ Bucket, Key })).Body.transformToString(), /"encrypted_data"/);
  }
  return { cwd, env, Bucket, shell, ours, rewrites };
}
