import assert from "node:assert/strict";
import { after, test } from "node:test";
import { tool } from "../../scripts/tools.mjs";
import { startS3 } from "../stand-ins/s3.ts";
import { sealWith } from "../support/engine.ts";
import { pathWith } from "../support/guide.ts";
import { CHECKOUT, folderWith, jsonLines, tofucrypt } from "../support/run.ts";
import { keyed, state } from "../support/samples.ts";

const service = await startS3();
after(service.close);

test("the state of a root module that has become a unit's source is unclaimed, also from the units' folder", async () => {
  const { name, bucket, env } = service.fresh();
  const settings = (key) => `bucket = "${name}"\nkey = "${key}"\nregion = "us-east-1"\nuse_lockfile = true\n`;
  const cwd = folderWith({
    ...CHECKOUT,
    "modules/app/main.tf": `terraform {\nbackend "s3" {\n${settings("legacy.tfstate")}}\n}\n${keyed(1)}`,
    "live/dev/terragrunt.hcl": `terraform { source = "../../modules//app" }
      remote_state {\nbackend = "s3"\nconfig = {\n${settings("dev.tfstate")}}\n}\n`,
  });
  bucket.put("legacy.tfstate", state());
  bucket.put("dev.tfstate", await sealWith({ "main.tf": keyed(1) }, state({ lineage: "dev" })));
  const PATH = pathWith({ tofu: tool("tofu-1.11.5"), terragrunt: tool("terragrunt") });
  for (const line of ["audit", "-C live audit"]) {
    const result = await tofucrypt([...line.split(" "), "--json"], { cwd, env: { ...env, PATH, TG_TF_PATH: "tofu" } });
    const files = jsonLines(result)
      .slice(0, -1)
      .map(({ status, unclaimed }) => `${status} ${unclaimed}`);
    assert.deepEqual([result.status, files], [2, ["current false", "plaintext true"]], result.err);
  }
});
