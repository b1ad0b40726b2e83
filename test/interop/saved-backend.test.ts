import assert from "node:assert/strict";
import { after, test } from "node:test";
import { tool } from "../../scripts/tools.mjs";
import { startS3 } from "../stand-ins/s3.ts";
import { assertRefused, folderWith, jsonLines, ok, run, tofucrypt, writeFiles } from "../support/run.ts";
import { state } from "../support/samples.ts";

// `init -backend-config` over a literal leaves a block that differs from the saved settings. Only the hash shows that
// the block has not been edited since, so each of these passes only if our hash is the real program's.

const s3 = await startS3();
after(s3.close);

const backend = (type, body) => ({ "backend.tf": `terraform {\nbackend "${type}" {\n${body}\n}\n}\n` });
const AWKWARD = String.raw`é \"q\" \\ \t \u0007 \u007f \u00a0 \u200b \U0001F600 \U000E0001`;

for (const program of ["tofu-1.11.5", "tofu-1.9.1", "terraform"]) {
  const init = (cwd, env, ...flags) =>
    ok(run(tool(program), ["init", "-input=false", ...flags.map((flag) => `-backend-config=${flag}`)], { cwd, env }));

  test(`${program}: a local block with every kind of character`, async () => {
    const cwd = folderWith({ ...backend("local", `path = "${AWKWARD}"`), "real.tfstate": state() });
    await init(cwd, {}, "path=real.tfstate");
    assert.equal(jsonLines(await tofucrypt(["audit", "--json"], { cwd }))[0].workspace, "default");
    writeFiles(cwd, backend("local", `path = "${AWKWARD}!"`));
    assertRefused(await tofucrypt(["show", "."], { cwd }), 1, /path differs/);
  });

  test(`${program}: an s3 block with numbers, sets, an object and a map`, async () => {
    const place = s3.fresh();
    const block = (retries) =>
      backend(
        "s3",
        `bucket = "placeholder"
        key = "placeholder"
        max_retries = ${retries}
        use_path_style = true
        skip_credentials_validation = true
        skip_requesting_account_id = true
        encrypt = false
        endpoints = { s3 = "${s3.url}" }
        shared_config_files = ["b", "a", "b"]
        shared_credentials_files = ["z", "y"]
        ${program === "tofu-1.11.5" ? 'state_tags = { team = "x", "é" = "y", A = "z" }' : ""}`,
      );
    const cwd = folderWith({ ...block(3), a: "", b: "", x: "", y: "", z: "" });
    const options = { cwd, env: place.env };
    await init(cwd, place.env, `bucket=${place.name}`, "key=real");
    place.bucket.put("real", state());
    await ok(tofucrypt(["show", "."], options));

    writeFiles(cwd, block(4));
    assertRefused(await tofucrypt(["show", "."], options), 1, /bucket, key, max_retries differ/);
    await ok(tofucrypt(["show", ".", "--backend-config", "max_retries=4"], options));
  });
}

test("flags settle an edited block, unless a setting that init saved would be dropped", async () => {
  const place = s3.fresh();
  const block = (key) =>
    backend(
      "s3",
      `key = "${key}"\nuse_path_style = true\nskip_credentials_validation = true\nskip_requesting_account_id = true`,
    );
  const options = { cwd: folderWith(block("dev")), env: place.env };
  const flags = [`bucket=${place.name}`, `dynamodb_table=${place.name}`];
  await ok(run(tool("tofu-1.11.5"), ["init", ...flags.map((flag) => `-backend-config=${flag}`)], options));
  place.bucket.put("prod", state());
  const show = (...given) => tofucrypt(["show", ".", ...given.flatMap((flag) => ["--backend-config", flag])], options);

  writeFiles(options.cwd, block("prod"));
  assertRefused(await show(flags[0]), 1, /--backend-config dynamodb_table=/);
  await ok(show(...flags));
  writeFiles(options.cwd, backend("local", ""));
  assertRefused(await show(), 1, /its type was s3/);
});
