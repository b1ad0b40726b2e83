import assert from "node:assert/strict";
import { addKey } from "tofucrypt";
import { plural } from "../src/cli/batch-output.ts";
import { startAws } from "../test/stand-ins/aws.ts";
import { startS3 } from "../test/stand-ins/s3.ts";
import { CHECKOUT, folderWith } from "../test/support/run.ts";
import { resources } from "../test/support/tofu.ts";
import { stateOfSize } from "./files.ts";
import { cost, measure, ours, summaryOf } from "./measure.ts";
import { row } from "./report.ts";

const STATE = String(stateOfSize(10_000).bytes);
const READER = `data "terraform_remote_state" "first" {
  backend = "local"
  config  = { path = "../../team0/app0/terraform.tfstate" }
}`;

/** Root modules with a local state each. Every fifth reads the first one's state. */
function fleet(count) {
  const files = Array.from({ length: count }, (_, i) => [
    [`team${i % 30}/app${i}/main.tf`, resources("made-up") + (i % 5 === 4 ? READER : "")],
    [`team${i % 30}/app${i}/terraform.tfstate`, STATE.replace(/"lineage":"[^"]*"/, `"lineage":"${i}"`)],
  ]);
  return folderWith({ ...CHECKOUT, ...Object.fromEntries(files.flat()) });
}

/** Each step from plaintext to a KMS key, whose service answers at once. So little of the time is key checks. */
export async function keySteps() {
  const [s3, kms] = await Promise.all([startS3(), startAws()]);
  const env = { ...s3.fresh().env, AWS_ENDPOINT_URL_KMS: kms.url };
  const key = { name: "main", keyProvider: "aws_kms", set: { kms_key_id: "alias/states" } };
  for (const count of [1, 500]) {
    const cwd = fleet(count);
    const add = "key add main --key-provider aws_kms --set kms_key_id=alias/states";
    for (const line of [add, "key use main", "migrate", "key list", "key remove plaintext"]) {
      kms.requests = [];
      const result = await measure(ours(...line.split(" "), "--json"), cwd, { env });
      const { files } = summaryOf(result);
      if (Array.isArray(files)) assert.equal(files.length, count);
      const job = line.split(" ").slice(0, 2).join(" ");
      if (line !== "migrate")
        row(
          `\`${job}\`, ${plural(count, "root module")}`,
          cost(result),
          `${plural(kms.requests.length, "call")} to KMS`,
        );
    }
  }
  const dir = fleet(500);
  const started = performance.now();
  assert.equal((await addKey(key, { dir, env })).files.length, 500);
  row("`addKey`, 500 root modules", `${((performance.now() - started) / 1000).toFixed(2)} s`, "in a running process");
  await Promise.all([s3.close(), kms.close()]);
}
