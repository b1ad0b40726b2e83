import assert from "node:assert/strict";
import { cpSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { parse } from "yaml";
import { tool } from "../../scripts/tools.mjs";
import { startS3 } from "../stand-ins/s3.ts";
import { pathWith, scriptOf } from "../support/guide.ts";
import { folderWith, jsonLines, ok, ROOT, run, tofucrypt, writeFiles } from "../support/run.ts";
import { PASSPHRASE } from "../support/samples.ts";

function sampleProject() {
  const cwd = join(folderWith(), "project");
  cpSync(join(ROOT, "docs/examples/sample-project"), cwd, { recursive: true });
  return { cwd, env: { PATH: pathWith({ tofu: tool("tofu-1.11.5"), terraform: tool("terraform") }), TF_INPUT: "0" } };
}

const COMMIT = "git init -q; git add .; git -c user.name=test -c user.email=test@example.com commit -qm start";
const follow = (page, options) => ok(run("bash", ["-c", scriptOf(page)], options));

test("the migration guide, there and back", async () => {
  const options = sampleProject();
  rmSync(join(options.cwd, "encryption.tofu"));
  options.env.TF_VAR_state_passphrase = PASSPHRASE;
  const before = readFileSync(join(options.cwd, "terraform.tfstate"));
  await follow("docs/leaving-terraform.md#One root module", options);
  await follow("docs/leaving-terraform.md#Going back", options);
  assert.deepEqual(readFileSync(join(options.cwd, "terraform.tfstate")), before);
});

test("a change of passphrase on local files, under a new name and then under the same one", async () => {
  const options = sampleProject();
  Object.assign(options.env, { TF_VAR_state_passphrase: PASSPHRASE, TF_VAR_next_passphrase: `${PASSPHRASE} 2` });
  await ok(tofucrypt(["migrate", "--from-plaintext"], options));
  await ok(run("bash", ["-ec", COMMIT.replace("add .", "add *.tofu")], options));
  assert.match((await follow("docs/rotation.md#Change a key", options)).out, /No changes/);

  Object.assign(options.env, { OLD: `${PASSPHRASE} 2`, TF_VAR_next_passphrase: `${PASSPHRASE} 3` });
  const sameName = "tofucrypt rotate --yes --from-passphrase-env OLD; tofucrypt audit";
  assert.match((await ok(run("bash", ["-ec", sameName], options))).out, /3 rekeyed.*3 current/s);
});

test("the fleet guide, with the output that it shows", async () => {
  const main = 'variable "name" {}\nterraform {\nbackend "local" {}\n}\n';
  const cwd = folderWith({
    "stacks/net/main.tf": `${main}output "name" { value = var.name }`,
    "stacks/app/main.tf": `${main}data "terraform_remote_state" "net" {
      backend = "local"
      config = { path = "../../states/net-\${var.name}.tfstate" }
    }`,
  });
  const options = { cwd, env: { PATH: pathWith({ tofu: tool("tofu-1.11.5") }), TF_INPUT: "0" } };
  const everywhere = (command) => `for name in dev prod; do for root in net app; do (
    cd stacks/$root; mkdir -p envs; pass=PASS_\${name^^}; export TF_VAR_state_passphrase=\${!pass:-}
    echo "name = \\"$name\\"" > envs/$name.tfvars; echo "path = \\"../../states/$root-$name.tfstate\\"" > envs/$name.hcl
    tofu init -reconfigure -backend-config=envs/$name.hcl; tofu ${command} -var-file=envs/$name.tfvars
  ) > /dev/null; done; done\n`;
  const script = `set -e\n${everywhere("apply -auto-approve")}
    tofucrypt init --fleet 2>&1
    export PASS_DEV="${PASSPHRASE} dev" PASS_PROD="${PASSPHRASE} prod"
    ${scriptOf("docs/fleets.md#The manifest")}
    tofucrypt migrate --yes; tofucrypt key remove plaintext --yes; tofucrypt audit
    export OLD_PROD="$PASS_PROD" PASS_PROD="${PASSPHRASE} next"
    tofucrypt rotate -d '*/prod'; tofucrypt output -d net/prod\n`;
  const { out, err } = await ok(run("bash", ["-c", script + everywhere("plan -detailed-exitcode")], options));
  assert.doesNotMatch(err, /will not be able|cannot open/);
  assert.match(out, /with 4 deployments.*4 files: 4 encrypted.*4 files: 4 current.*2 files: 2 rekeyed.*name = "prod"/s);
});

/** A checkout with an encrypted state, and what the recipes expect around it. Installing is not their subject. */
async function pipeline() {
  const { cwd, env } = sampleProject();
  const real = { tofu: tool("tofu-1.11.5"), terraform: tool("terraform"), jq: tool("jq"), conftest: tool("conftest") };
  const programs = { ...real, go: "true", gh: "echo", curl: "echo" };
  cpSync(join(ROOT, "docs/examples/policy"), join(cwd, "policy"), { recursive: true });
  Object.assign(env, {
    PATH: pathWith(programs),
    TF_VAR_state_passphrase: PASSPHRASE,
    PLAN_PASSPHRASE: PASSPHRASE,
  });
  writeFiles(cwd, {
    "encryption.tofu": readFileSync(join(cwd, "encryption.tofu"), "utf8").replace(
      "= var.state_passphrase",
      '$&\niterations = 200000\nhash_function = "sha256"',
    ),
    "legacy/main.tf": 'resource "terraform_data" "x" {}',
  });
  await ok(tofucrypt(["migrate", "--from-plaintext"], { cwd, env }));
  const shell = (script, more) =>
    ok(run("bash", ["-euo", "pipefail", "-c", script], { cwd, env: { ...env, ...more } }));
  return { cwd, env, shell };
}
const example = (name) => join(ROOT, "docs/examples", name);
const recipe = (name) => parse(readFileSync(example(name), "utf8"));
const WORKFLOWS = ["github-plan.yml", "github-audit.yml", "github-rotate.yml"];

test("actionlint passes on the workflows", () => ok(run(tool("actionlint"), WORKFLOWS.map(example))));

test("the workflows' commands, each with the passphrase only if its step names it", async () => {
  const { cwd, shell } = await pipeline();
  let printed = "";
  for (const job of WORKFLOWS.flatMap((name) => Object.values(recipe(name).jobs))) {
    for (const SHARD of job.strategy?.matrix.shard ?? [0]) {
      for (const step of job.steps) {
        const script = step.uses?.includes("download-artifact") ? "mkdir -p artifact; cp tfplan artifact" : step.run;
        const TF_VAR_state_passphrase = step.env?.TF_VAR_state_passphrase && PASSPHRASE;
        const env = {
          SHARD,
          NUMBER: 7,
          GITHUB_STEP_SUMMARY: "summary.md",
          GITHUB_PATH: "path",
          TF_VAR_state_passphrase,
        };
        if (script) printed += `${(await shell(script, env)).out}\n`;
      }
    }
  }
  for (const name of ["summary.md", "comment.md"]) assert.match(readFileSync(join(cwd, name), "utf8"), /^### /);
  assert.match(printed, /^pr comment 7 --body-file comment\.md.*3 tests, 3 passed/ms);
  assert.match(readFileSync(join(cwd, "audit.html"), "utf8"), /Passed: nothing is exposed/);
  assert.equal(printed.match(/^rekeyed /gm).length, 5);
});

test("the commands for GitLab and Kubernetes", async () => {
  const { shell } = await pipeline();
  const gitlab = recipe("gitlab-ci.yml");
  const request = { COMMENT_TOKEN: "t", CI_API_V4_URL: "api", CI_PROJECT_ID: 1, CI_MERGE_REQUEST_IID: 2 };
  for (const { script, environment } of gitlab.stages.map((stage) => gitlab[stage]))
    await shell(script.join("\n"), { ...request, TF_VAR_state_passphrase: environment && PASSPHRASE });

  const { completions, template } = recipe("kubernetes-rotate.yml").spec;
  let rekeyed = 0;
  for (let index = 0; index < completions; index++) {
    rekeyed += jsonLines(await shell(template.spec.containers[0].command[2], { JOB_COMPLETION_INDEX: index })).at(-1)
      .counts.rekeyed;
  }
  assert.equal(rekeyed, 4);
});

test("the CI guide, with each job in a checkout of its own", async () => {
  const { cwd, env, shell } = await pipeline();
  const backend = `terraform {\nbackend "local" { path = "${join(cwd, "terraform.tfstate")}" }\n}\n`;
  const [plan, review, apply] = [1, 2, 3].map(() => folderWith({ "backend.tf": backend }));
  for (const folder of [plan, review, apply])
    for (const name of ["main.tf", "encryption.tofu", "policy"])
      cpSync(join(cwd, name), join(folder, name), { recursive: true });
  const reviewing = { cwd: review, env: { ...env, PATH: pathWith({ tofu: "false", conftest: tool("conftest") }) } };

  await follow("docs/ci.md#Make a plan", { cwd: plan, env });
  for (const folder of [review, apply]) cpSync(join(plan, "tfplan"), join(folder, "tfplan"));
  await follow("docs/ci.md#Review a plan", reviewing);
  await follow("docs/ci.md#Check a policy", reviewing);
  await follow("docs/ci.md#Apply the plan", { cwd: apply, env });

  // Even without pipefail, the example policy fails when it is given no plan.
  for (const words of ["no-such-plan --format plan-json", "tfplan --json", ". --format plan-json --show-sensitive"]) {
    const { status, out } = await run("bash", ["-c", `tofucrypt show ${words} | conftest test -`], reviewing);
    assert.equal(status, 1, words);
    assert.match(out, /the input is not a plan/);
  }
  await shell("tofu plan -out=same; tofucrypt show same --format plan-json --show-sensitive | conftest test -");

  await shell(COMMIT);
  assert.match((await follow("docs/ci.md#Encrypt a Terraform plan", { cwd, env })).out, /Apply complete.*1 added/);

  await follow("docs/ci.md#Binding a plan to its commit", { cwd, env });
  writeFiles(cwd, { "commit.tofu": 'variable "commit" { type = string }' });
  await shell('export TF_VAR_commit="$(git rev-parse HEAD)"; tofu plan -out=tfplan; tofucrypt show tfplan');
  assert.equal((await tofucrypt(["show", "tfplan"], { cwd, env: { ...env, TF_VAR_commit: "0123abcd" } })).status, 3);
});

test("the guide to reading and comparing states", async () => {
  const { cwd, env, shell } = await pipeline();
  writeFiles(cwd, {
    "outputs.tf": 'output "user" { value = "app" }\noutput "password" {\nvalue = "made-up"\nsensitive = true\n}\n',
  });
  await shell(`tofu apply -auto-approve; ${COMMIT}`);
  await follow("docs/states.md#Read and compare", { cwd, env });
  await follow("docs/states.md#Run another tool on a state", { cwd, env });
  assert.match((await shell("tofucrypt show .")).out, /terraform_data\.database \(sensitive: input\.password\)/);
  assert.match((await shell("git diff terraform.tfstate")).out, /! update +terraform_data\.database/);
  assert.match((await shell("git log -p --ext-diff terraform.tfstate")).out, /\+ create +terraform_data\.database/);
});

test("the history guide, after an apply that could neither save its state nor release its lock", async (t) => {
  const s3 = await startS3();
  t.after(s3.close);
  const place = s3.fresh();
  const { cwd: project, env } = await pipeline();
  const read = (folder, name) => readFileSync(join(folder, name), "utf8");
  const settings = "use_path_style = true\nskip_credentials_validation = true\nskip_requesting_account_id = true";
  const cwd = folderWith({
    "main.tf": `${read(project, "main.tf")}resource "terraform_data" "cache" {}\n`,
    "encryption.tofu": read(project, "encryption.tofu"),
    "backend.tf": `terraform {\n${place.backend.replace(/dynamodb_table.*/, settings)}\n}\n`,
  });
  const options = { cwd, env: { ...env, ...place.env } };
  const plaintext = place.put("default", read(example("sample-project"), "terraform.tfstate"));
  await ok(run("bash", ["-ec", "tofucrypt migrate --from-plaintext --yes; tofu init"], options));

  place.bucket.allows = ({ step }) => step !== "PUT state" && step !== "DELETE lock";
  const { err } = await run("tofu", ["apply", "-auto-approve", "-no-color"], options);
  assert.match(err, /Failed to persist state to backend.*tofu state push.*Error releasing the state lock/s);
  place.bucket.allows = () => true;

  Object.assign(options.env, { LOCK_ID: /^ +ID: +(\S+)/m.exec(err)[1], VERSION: plaintext.id });
  await follow("docs/states.md#Recover from a failed apply", options);
  await ok(run("tofu", ["plan", "-detailed-exitcode"], options));
  await follow("docs/states.md#Old versions", options);
});
