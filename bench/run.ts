// npm run bench [-- SECTION...]: whole processes, ours and OpenTofu's in turn on the same files, each result checked.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, readFileSync, rmSync, statSync } from "node:fs";
import { availableParallelism, cpus, totalmem } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { tool } from "../scripts/tools.mjs";
import { startAws } from "../test/stand-ins/aws.ts";
import { KEY, keysInEnv, kmsModule } from "../test/support/aws-sign-ins.ts";
import { grouped, recoveryKey } from "../test/support/groups.ts";
import { pathWith } from "../test/support/guide.ts";
import { startMoto } from "../test/support/moto.ts";
import { AWS, requiring, securityGroup, withProviders } from "../test/support/providers.ts";
import { folderWith, writeFiles } from "../test/support/run.ts";
import { keyed } from "../test/support/samples.ts";
import { resources } from "../test/support/tofu.ts";
import { everyCommand } from "./commands.ts";
import { configuration, historyOf, manyResources, stateOfResources, stateOfSize, unrelatedHcl } from "./files.ts";
import { keySteps } from "./keys.ts";
import { cost, fromNpm, LATENCY_MS, measure, medians, ours, ratio, summaryOf, theirs } from "./measure.ts";
import { against, row } from "./report.ts";
import { auditRoots, roots, shards } from "./roots.ts";
import { tags, workspaces } from "./scale.ts";

const STATE = "terraform.tfstate";
const SMALL = stateOfSize(10_000);
const numbered = (count, content) =>
  Object.fromEntries(Array.from({ length: count }, (_, i) => [`${i % 100}/${i}.tfstate`, content]));

/** An environment in which Node ends its standard error with this file. */
function printingAtExit(file) {
  const code = `const fs = require("node:fs"); process.on("exit", () => fs.writeSync(2, fs.readFileSync("${file}")));`;
  return { NODE_OPTIONS: `--require ${join(folderWith({ "exit.cjs": code }), "exit.cjs")}` };
}
const figureIn = ({ errors }, name) =>
  Number(new RegExp(`^${name}:\\s+(\\d+)`, "m").exec(readFileSync(errors, "utf8"))[1]);

/** A root module whose state is `state` under the provider `old`, and the four jobs on it. */
async function jobsOn(state, config = configuration("old"), env = {}, reader = ours) {
  const reading = folderWith({ "main.tf": config, plain: state.bytes });
  await measure(ours("encrypt", "plain", "-o", STATE), reading, { env });
  rmSync(join(reading, "plain"));
  const rekeying = folderWith({ "main.tf": configuration("new", "old") });
  const checking = folderWith({ "main.tf": configuration("new") });
  const exact = (result) => assert.ok(readFileSync(result.output).equals(state.bytes)) ?? result;
  const complete = (result) =>
    assert.equal(readFileSync(result.output, "latin1").split('"index_key"').length - 1, state.count) ?? result;
  const rekey = (command, check) => async () => {
    copyFileSync(join(reading, STATE), join(rekeying, STATE));
    const result = await measure(command, rekeying);
    check(await measure(ours("decrypt", join(rekeying, STATE)), checking));
    rmSync(join(rekeying, `${STATE}.backup`), { force: true });
    return result;
  };
  return {
    reading,
    decrypt: [
      async () => exact(await measure(reader("decrypt", STATE), reading, { env })),
      async () => complete(await measure(theirs("state", "pull"), reading, { env })),
    ],
    "re-key": [rekey(ours("rotate"), exact), rekey(theirs("refresh", "-target=terraform_data.none"), complete)],
  };
}

/** KMS as a mock server that answers after `latencyMs`. */
async function kmsAt(latencyMs) {
  const aws = Object.assign(await startAws(), { before: latencyMs ? () => sleep(latencyMs) : undefined });
  return { aws, env: { ...keysInEnv, AWS_REGION: "eu-west-1", AWS_ENDPOINT_URL: aws.url } };
}

async function beside(title, runs, jobs, limit) {
  const [we, they] = await medians(runs, ...jobs);
  const time = limit
    ? against(we.seconds / they.seconds, limit, "of the time")
    : `${ratio(we.seconds, they.seconds)} of the time`;
  row(title, `${cost(we)}; tofu ${cost(they)}`, `${time}, ${ratio(we.mib, they.mib)} of the memory`);
}

const SECTIONS = {
  async small() {
    const jobs = await jobsOn(SMALL);
    await beside("decrypt, 10 KB", 9, jobs.decrypt, 0.45);
    await beside("re-key, 10 KB", 7, jobs["re-key"], 0.25);
  },

  async large() {
    const jobs = await jobsOn(stateOfSize(1e8));
    await beside("decrypt, 100 MB", 3, jobs.decrypt, 0.14);
    await beside("re-key, 100 MB", 3, jobs["re-key"], 0.09);
  },

  async huge() {
    const states = [stateOfSize(1e8), stateOfSize(0.97 * 2 ** 30)];
    const [large, huge] = [await jobsOn(states[0]), await jobsOn(states[1])];
    const growth = states[1].bytes.length / states[0].bytes.length;
    for (const job of ["decrypt", "re-key"]) {
      const [a, b] = await medians(3, large[job][0], huge[job][0]);
      const size = `${Math.round(states[1].bytes.length / 2 ** 20)} MiB`;
      row(
        `${job}, ${size}`,
        `${cost(b)}; 100 MB ${cost(a)}`,
        `${growth.toFixed(1)} times the size, ${ratio(b.seconds, a.seconds)} the time, ${ratio(b.mib, a.mib)} the memory`,
      );
    }
  },

  async many() {
    const cwd = folderWith({ "main.tf": configuration("old"), ...numbered(200, SMALL.bytes) });
    await measure(ours("migrate", "--from-plaintext"), cwd);
    const derive =
      'for (let i = 0; i < 400; i++) crypto.pbkdf2("passphrase", `salt ${i}`, 600000, 32, "sha512", () => {})';
    const floor = await measure([process.execPath, "-e", derive], cwd, {
      env: { UV_THREADPOOL_SIZE: availableParallelism() },
    });
    const rotated = await measure(ours("rotate", "--json"), cwd);
    assert.equal(summaryOf(rotated).counts.rekeyed, 200);
    row(
      "rotate 200 states, PBKDF2",
      `${cost(rotated)}; 400 bare derivations ${floor.seconds.toFixed(1)} s`,
      `${ratio(rotated.seconds, floor.seconds)} of the floor`,
    );
  },

  async service() {
    const { aws, env } = await kmsAt(0);
    for (const count of [1000, 10_000]) {
      const cwd = folderWith({ ...kmsModule(KEY), ...numbered(count, SMALL.bytes) });
      await measure(ours("migrate", "--from-plaintext"), cwd, { env });
      Object.assign(aws, { calls: { create: 0, recover: 0 }, requests: [], connections: 0 });
      const rotated = await measure(ours("rotate", "--json"), cwd, { env });
      assert.equal(summaryOf(rotated).counts.rekeyed, count);
      const calls = `${aws.calls.create / count} GenerateDataKey and ${aws.calls.recover / count} Decrypt per state, ${aws.connections} connections`;
      row(
        `rotate ${count} states, aws_kms`,
        cost(rotated),
        `${((1000 * rotated.seconds) / count).toFixed(1)} ms per state; ${calls}`,
      );
    }
    await aws.close();
  },

  roots,
  shards,
  workspaces,
  tags,
  commands: everyCommand,
  audit: auditRoots,

  async start() {
    const { reading } = await jobsOn(SMALL);
    const printing =
      (pattern, ...args) =>
      async () => {
        const result = await measure(ours(...args), reading);
        return assert.match(readFileSync(result.output, "utf8"), pattern) ?? result;
      };
    const [bare, ...others] = await medians(
      31,
      () => measure([process.execPath, "-e", "0"], reading),
      printing(/^\d+\./, "--version"),
      printing(/pbkdf2/, "inspect", STATE),
    );
    const ms = (seconds) => `${Math.round(1000 * seconds)} ms`;
    for (const [i, name] of ["--version", "inspect"].entries()) {
      row(
        `\`${name}\``,
        `${ms(others[i].seconds)}; \`node -e 0\` ${ms(bare.seconds)}`,
        `${ms(others[i].seconds - bare.seconds)} more`,
      );
    }
  },

  async review() {
    const moto = await startMoto();
    const json = async (cwd, count, command) => {
      const result = await measure(command, cwd, { env: moto.env });
      assert.equal(JSON.parse(readFileSync(result.output, "utf8")).resource_changes.length, count);
      return result;
    };
    const ourJson = ours("show", "tfplan", "--format", "plan-json", "--show-sensitive");
    for (const [title, key] of [
      ["a written-out key", keyed(1)],
      ["a passphrase", configuration("old").replace("state {", "plan { method = method.aes_gcm.old }\nstate {")],
    ]) {
      const main = requiring("aws") + AWS + securityGroup("0.0.0.0/0");
      const made = await withProviders("tofu-1.11.5", moto, { "main.tf": main, "key.tf": key });
      await made.theirs("plan", "-out=tfplan");
      const jobs = [ourJson, theirs("show", "-json", "tfplan")].map((command) => () => json(made.cwd, 1, command));
      await beside(`an aws plan's JSON, ${title}`, 5, jobs);
    }
    const jobs = [];
    for (const count of [1000, 10_000]) {
      const made = await withProviders("tofu-1.11.5", moto, {
        "main.tf": manyResources(count),
        plain: stateOfResources(count),
      });
      await measure(ours("push", "plain"), made.cwd);
      await made.theirs("plan", "-refresh=false", "-out=tfplan");
      jobs.push(() => json(made.cwd, count, ourJson));
    }
    const [few, many] = await medians(5, ...jobs);
    row(
      "a plan's JSON, 10,000 resources",
      `${cost(many)}; 1,000 ${cost(few)}`,
      `${ratio(many.seconds, few.seconds)} times the time`,
    );

    const made = await withProviders("tofu-1.11.5", moto, { "main.tf": manyResources(100) });
    await made.theirs("plan", "-out=tfplan");
    const plan = readFileSync(join(made.cwd, "tfplan"));
    const reviewing = (count) => {
      const modules = Array.from({ length: count }, (_, i) => [
        [`live/${i}/main.tf`, keyed(1)],
        [`plans/${i}/tfplan`, plan],
      ]);
      const cwd = folderWith(Object.fromEntries(modules.flat()));
      return async () => {
        const result = await measure(ours("show", "plans", "--values", "--json"), cwd);
        return assert.equal(summaryOf(result).totals.add, 100 * count) ?? result;
      };
    };
    const [ten, hundred, thousand] = await medians(3, ...[10, 100, 1000].map(reviewing));
    row(
      "a review of 100 plans",
      `${cost(hundred)}; 10 ${cost(ten)}; 1,000 ${cost(thousand)}`,
      `${ratio(thousand.seconds, hundred.seconds)} times the time for 1,000`,
    );
    await moto.close();
  },

  async hcl() {
    // A written-out key, since the time of a derivation varies by more than what is measured here.
    const [plain, padded] = [await jobsOn(SMALL, keyed(1)), await jobsOn(SMALL, keyed(1))];
    writeFiles(padded.reading, { "unrelated.tf": unrelatedHcl(2e6) });
    const [without, within] = await medians(15, plain.decrypt[0], padded.decrypt[0]);
    row(
      "decrypt beside 2 MB of HCL",
      `${cost(within)}; without ${cost(without)}`,
      `${Math.round(1000 * (within.seconds - without.seconds))} ms more`,
    );
  },

  async tree() {
    const { reading } = await jobsOn(SMALL, keyed(1));
    const text = '{"name":"unrelated"}\n'.repeat(400);
    writeFiles(reading, Object.fromEntries(Array.from({ length: 100_000 }, (_, i) => [`${i % 1000}/${i}.json`, text])));
    const env = printingAtExit("/proc/self/io");
    let read = 0;
    const [audited] = await medians(3, async () => {
      const result = await measure(ours("audit", "--json"), reading, { env });
      read = figureIn(result, "rchar");
      return assert.equal(summaryOf(result).counts.current, 1) ?? result;
    });
    row(
      "audit beside 100,000 files",
      cost(audited),
      `${Math.round(read / 100_000)} bytes read per file of ${statSync(join(reading, "0/0.json")).size}`,
    );
  },

  async history() {
    for (const commits of [50_000, 200_000]) {
      const cwd = folderWith({ "main.tf": keyed(1) });
      await measure(["git", "init", "-qb", "main"], cwd);
      const importer = spawn("git", ["fast-import", "--quiet"], { cwd, stdio: ["pipe", "inherit", "inherit"] });
      await Promise.all([pipeline(historyOf(commits, String(SMALL.bytes)), importer.stdin), once(importer, "exit")]);
      await measure(["git", "repack", "-adfq"], cwd);
      // GNU time would give the peak of git, which maps its packs into memory.
      const env = printingAtExit("/proc/self/status");
      const searching = async () => {
        const result = await measure(ours("audit", "--git-history", "--json"), cwd, { status: 2, env });
        assert.equal(summaryOf(result).counts.plaintext, commits / 500);
        return { ...result, mib: figureIn(result, "VmHWM") / 1024 };
      };
      const reading = ["sh", "-c", "git cat-file --batch-all-objects --batch > /dev/null"];
      const [audited, read] = await medians(5, searching, () => measure(reading, cwd));
      row(
        `audit a history of ${commits} commits`,
        `${cost(audited)} without git's own; git cat-file ${read.seconds.toFixed(2)} s`,
        `${ratio(audited.seconds, read.seconds)} of that time`,
      );
    }
  },

  async fleet() {
    const names = Array.from({ length: 500 }, (_, i) => `e${i}`);
    const each = (some, entry) => Object.fromEntries(some.flatMap(entry));
    const main = `variable "p" {}\n${configuration("old").replace(/passphrase = ".*"/, "passphrase = var.p")}`;
    const listing = (cwd, count, env) => async () => {
      const result = await measure(ours("list", "--json"), cwd, { env });
      return assert.deepEqual([summaryOf(result).deployments, summaryOf(result).files], [count, count]) ?? result;
    };
    const manifest = folderWith({
      "tofucrypt.hcl": `deployment "app" {
        for_each = toset(${JSON.stringify(names)})
        dir = "app"
        backend_config = ["envs/\${each.key}.hcl"]
        var_files = ["envs/\${each.key}.tfvars"]
      }`,
      "app/main.tf": `${main}terraform {\nbackend "local" {}\n}\n`,
      ...each(names, (name) => [
        [`app/envs/${name}.hcl`, `path = "../states/${name}.tfstate"`],
        [`app/envs/${name}.tfvars`, `p = "a made-up passphrase: ${name}"`],
        [`states/${name}.tfstate`, SMALL.bytes],
      ]),
    });
    row("list 500 manifest deployments", cost((await medians(5, listing(manifest, 500)))[0]), "");

    const units = folderWith({
      "module/main.tf": main,
      ...each(names.slice(0, 60), (name) => [
        [`${name}/terragrunt.hcl`, `terraform { source = "../module" }\ninputs = { p = "a made-up passphrase" }`],
        [`${name}/${STATE}`, SMALL.bytes],
      ]),
    });
    const env = { PATH: pathWith({ terragrunt: tool("terragrunt"), tofu: tool("tofu-1.11.5") }), TG_TF_PATH: "tofu" };
    // `validate` is the least that has Terragrunt prepare a unit and call tofu. Each round starts without a cache.
    const script =
      "for unit in e*; do terragrunt run --no-auto-init --working-dir $unit -- validate; rm -r $unit/.terragrunt-cache; done";
    const [listed, ran] = await medians(3, listing(units, 60, env), () =>
      measure(["sh", "-ec", script], units, { env }),
    );
    row(
      "list 60 Terragrunt units",
      `${cost(listed)}; Terragrunt runs them one by one in ${ran.seconds.toFixed(1)} s`,
      `${ratio(listed.seconds, ran.seconds)} of that time`,
    );
  },

  async group() {
    const { aws, env: forKms } = await kmsAt(LATENCY_MS);
    const env = { ...forKms, PATH: pathWith({ tofucrypt: ours()[0] }) };
    const recovery = `recovery "officer" { age = "${(await recoveryKey()).recipient}" }`;
    const jobs = [];
    for (const files of [kmsModule(KEY), grouped(`key_provider "aws_kms" "k" {\n${KEY}\n}\n${recovery}`)]) {
      const cwd = folderWith({ ...files, "resources.tf": resources("made-up") });
      await measure(theirs("apply", "-auto-approve"), cwd, { env });
      jobs.push(() => measure(theirs("plan", "-detailed-exitcode"), cwd, { env }));
    }
    const [native, group] = await medians(7, ...jobs);
    row(
      `\`tofu plan\` under a group of \`aws_kms\` at ${LATENCY_MS} ms and a recovery key`,
      `${group.seconds.toFixed(2)} s; with \`aws_kms\` alone ${native.seconds.toFixed(2)} s`,
      against(group.seconds / native.seconds, 1.5, "times the time"),
    );
    await aws.close();
  },

  keys: keySteps,

  async kms() {
    for (const latencyMs of [LATENCY_MS, 0]) {
      const { aws, env } = await kmsAt(latencyMs);
      const title = `decrypt, 10 KB, aws_kms ${latencyMs ? `at ${latencyMs} ms` : "on loopback"}`;
      const jobsOf = async (command) => (await jobsOn(SMALL, kmsModule(KEY)["main.tf"], env, command)).decrypt;
      await beside(title, 21, await jobsOf(ours), latencyMs && 0.5);
      await beside(`${title}, npm package`, 11, await jobsOf(fromNpm));
      await aws.close();
    }
  },
};

/** The sections that have a limit. */
const LIMITS = ["kms", "small", "large", "group", "workspaces", "tags", "roots"];

const named = process.argv.slice(2).flatMap((name) => (name === "limits" ? LIMITS : name));
const chosen = named.length > 0 ? named : Object.keys(SECTIONS);
assert.ok(
  chosen.every((name) => name in SECTIONS),
  `the sections are limits, ${Object.keys(SECTIONS).join(", ")}`,
);
console.log(
  `${cpus()[0].model}, ${availableParallelism()} cores, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.versions.node}\n`,
);
console.log("| Job | Measured | So |\n|---|---|---|");
for (const name of chosen) await SECTIONS[name]();
