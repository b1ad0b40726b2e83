import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { statSync } from "node:fs";
import { join } from "node:path";
import { startS3 } from "../test/stand-ins/s3.ts";
import { folderWith } from "../test/support/run.ts";
import { keyed, state } from "../test/support/samples.ts";
import { cost, measure, ours, ratio, summaryOf } from "./measure.ts";
import { against, row } from "./report.ts";

// Two layouts in which the cost could grow with the square of the input.

/** One root module on S3, with a manifest deployment for each of its workspaces. */
export async function workspaces() {
  const s3 = await startS3();
  async function list(count) {
    const { name, bucket, env, requests } = s3.fresh();
    const names = Array.from({ length: count }, (_, i) => `t${i}`);
    for (const each of names) bucket.put(`env:/${each}/s`, state());
    const cwd = folderWith({
      "app/main.tf": `terraform {\nbackend "s3" {\nbucket = "${name}"\nkey = "s"\n}\n}\n${keyed(1)}`,
      "tofucrypt.hcl": `deployment "app" {\nfor_each = toset(${JSON.stringify(names)})\ndir = "app"\nworkspace = each.key\n}\n`,
    });
    const result = await measure(ours("list", "--json"), cwd, { env });
    assert.deepEqual([summaryOf(result).deployments, summaryOf(result).files], [count, count]);
    return { ...result, requests: requests.length };
  }
  const [few, many] = [await list(100), await list(1000)];
  await s3.close();
  row(
    "list 1,000 manifest deployments with a workspace each",
    `${cost(many)}, ${many.requests} requests; 100 ${cost(few)}`,
    against(many.mib, 200, "MiB"),
  );
}

/** Each commit changes a plaintext state, and each tenth has a tag. */
export async function tags() {
  async function report(commits, format) {
    const cwd = folderWith();
    const commit = (_, i) => {
      const content = state({ serial: i });
      const header = `commit refs/heads/main\ncommitter Test <test@example.com> ${1.7e9 + i} +0000\ndata 7\nChange\n`;
      const tag = i % 10 === 0 ? `reset refs/tags/v1.${i}\nfrom refs/heads/main\n\n` : "";
      return `${header}M 644 inline terraform.tfstate\ndata ${Buffer.byteLength(content)}\n${content}\n${tag}`;
    };
    const input = Array.from({ length: commits }, commit).join("");
    execFileSync("sh", ["-c", "git init -qb main && git fast-import --quiet && git checkout -q main"], { cwd, input });
    const output = join(folderWith(), "report");
    const audit = ours("audit", "--no-keys", "--git-history", "--format", format, "-o", output);
    return { ...(await measure(audit, cwd, { status: 2 })), bytes: statSync(output).size };
  }
  for (const format of ["json", "sarif", "html"]) {
    const [few, many] = [await report(1000, format), await report(10_000, format)];
    row(
      `report on 10,000 commits and 1,000 tags, ${format}`,
      `${ratio(many.bytes, 1e6)} MB, ${cost(many)}; a tenth of both ${ratio(few.bytes, 1e6)} MB`,
      against(many.bytes / few.bytes, 11, "times the size"),
    );
  }
}
