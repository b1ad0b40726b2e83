import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import fs, { chmodSync, cpSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { createServer } from "node:https";
import { basename, dirname, join } from "node:path";
import { after, describe, test } from "node:test";
import { parse, stringify } from "yaml";
import manifest from "../../package.json" with { type: "json" };
import { RELEASE_NODE } from "../../scripts/executable-name.mjs";
import { tool } from "../../scripts/tools.mjs";
import { startAws } from "../stand-ins/aws.ts";
import { KEY, keysInEnv } from "../support/aws-sign-ins.ts";
import { newAuthority } from "../support/certificates.ts";
import { codeBlocks, pathWith } from "../support/guide.ts";
import {
  assertRefused,
  BASE_ENV,
  CHECKOUT,
  CLI,
  folderWith,
  ok,
  ROOT,
  run,
  snapshot,
  tofucrypt,
  writeFiles,
} from "../support/run.ts";
import { bothTargets, keyed, planArchive, STATE_SECRET, state, terraform } from "../support/samples.ts";
import { listen } from "../support/servers.ts";

const read = (path) => readFileSync(join(ROOT, path), "utf8");
const shell = (script, options) => run("sh", ["-ec", script], options);
const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

const WORKFLOW = ".github/workflows/release.yml";
const [workflow, action] = [WORKFLOW, "action.yml"].map((path) => parse(read(path)));
const stepNamed = (job, start) => workflow.jobs[job].steps.find(({ name }) => name?.startsWith(start)).run;
const [NAME, TAG, STATE] = [basename(CLI), `v${manifest.version}`, "terraform.tfstate"];
const ARCH = process.arch.toUpperCase();

/** The files of each release by its tag. As on GitHub, a download is redirected. */
const releases = new Map();
const authority = await newAuthority();
const server = await listen(
  createServer(await authority.issue(), ({ url }, response) => {
    const [, wanted] = url.split(/^\/(?:OWNER\/tofucrypt\/releases\/download|mirror)\//);
    if (wanted) return void response.writeHead(302, { location: `/storage/${wanted}` }).end();
    const [, tag, name] = /^\/storage\/(.*)\/(.*)/.exec(url) ?? [];
    const file = releases.get(tag)?.[name];
    response.writeHead(file === undefined ? 404 : 200).end(file);
  }),
);
after(server.close);
const ORIGIN = `https://127.0.0.1:${server.port}`;

/** Runs the action's step as a runner would. `left` is what it left in the temporary and working folders. */
async function install(inputs, { repository = "OWNER/tofucrypt", ...runner } = {}) {
  const [step] = action.runs.steps;
  const [cwd, files] = [folderWith(), folderWith({ path: "", output: "" })];
  const values = { "github.action_repository": repository };
  for (const name of Object.keys(action.inputs)) values[`inputs.${name}`] = inputs[name] ?? "";
  const env = {
    ...Object.fromEntries(Object.entries(step.env).map(([name, text]) => [name, values[text.slice(4, -3)]])),
    CURL_CA_BUNDLE: authority.file,
    GITHUB_ACTION_PATH: ROOT,
    GITHUB_OUTPUT: join(files, "output"),
    GITHUB_PATH: join(files, "path"),
    GITHUB_SERVER_URL: ORIGIN,
    RUNNER_ARCH: ARCH,
    RUNNER_OS: "Linux",
    RUNNER_TEMP: cwd,
    ...runner,
  };
  const result = await shell(step.run, { cwd, env });
  const { path, output } = snapshot(files);
  return { ...result, path: String(path), output: String(output), left: readdirSync(cwd) };
}

async function assertNotInstalled(installing, cause) {
  const result = await installing;
  assertRefused(result, 1, cause);
  assert.deepEqual([result.path, result.output, result.left], ["", "", []]);
  assert.equal(result.err.match(/^::/gm).length, 1);
}

/** A small script in place of an executable, and a release that holds it. */
const program = (version, more = "") => `#!/bin/sh\n${more}\necho ${version}\n`;
function release(version, { name = NAME, file = program(version), sums = `${sha256(file)}  ${name}\n` } = {}) {
  releases.set(`v${version}`, { [name]: file, ...(sums !== null && { SHA256SUMS: sums }) });
  return { version };
}

describe("the release workflow", () => {
  test("actionlint passes on it, and on a workflow that uses the action", async () => {
    const steps = [
      { id: "it", uses: "./", with: { version: "1.0.0", sha256: "0", mirror: ORIGIN } },
      { run: "true", env: { VERSION: "${{ steps.it.outputs.version }}", FILE: "${{ steps.it.outputs.path }}" } },
    ];
    const cwd = folderWith({
      ...CHECKOUT,
      ".github/workflows/use.yml": stringify({ on: "push", jobs: { use: { "runs-on": "ubuntu-latest", steps } } }),
      [WORKFLOW]: read(WORKFLOW),
      "action.yml": read("action.yml"),
    });
    await ok(run(tool("actionlint"), [], { cwd }));
  });

  test("only publishing may write, it waits for the smoke tests, and no script holds an expression", () => {
    const { publish, ...others } = workflow.jobs;
    assert.deepEqual(workflow.permissions, {});
    assert.deepEqual(publish.permissions, { contents: "write", "id-token": "write", attestations: "write" });
    assert.deepEqual(publish.steps.at(-2), { uses: "actions/attest@v4", with: { "subject-path": "tofucrypt-*" } });
    assert.deepEqual(publish.needs, Object.keys(others));
    for (const job of Object.values(others)) assert.deepEqual(job.permissions, { contents: "read" });
    assert.equal(others.build.steps.at(-2).run, "node scripts/smoke-test.mjs");
    for (const step of [action.runs, ...Object.values(workflow.jobs)].flatMap(({ steps }) => steps))
      assert.doesNotMatch(step.run ?? "", /\$\{\{/);
  });

  test("every build has the same Node, and the guide lists every executable", () => {
    const images = (read(WORKFLOW) + read("Dockerfile")).match(/(?<=\bnode:)[\d.]+/g);
    assert.deepEqual(images, [workflow.env.NODE_VERSION, workflow.env.NODE_VERSION]);
    assert.equal(Number.parseInt(workflow.env.NODE_VERSION, 10), RELEASE_NODE);
    for (const { target } of workflow.jobs.build.strategy.matrix.include)
      assert.ok(read("docs/install.md").includes(`\`tofucrypt-${target}`), target);
  });

  test("a tag must be the package's version", async () => {
    const check = (GITHUB_REF_NAME) => shell(stepNamed("test", "Check"), { cwd: ROOT, env: { GITHUB_REF_NAME } });
    await ok(check(TAG));
    assert.equal((await check("v99.0.0")).status, 1);
  });

  test("the action and the guide's commands install what it publishes", async () => {
    const cwd = folderWith();
    const built = [NAME, `${NAME}.licenses.txt`, `${NAME}.packages.txt`];
    for (const name of built) symlinkSync(join(dirname(CLI), name), join(cwd, name));
    const env = { PATH: pathWith({ gh: "echo" }), GITHUB_REF_NAME: TAG };
    const { out } = await ok(shell(stepNamed("publish", "Publish"), { cwd, env }));
    const [command, files] = out.trim().split(" --prerelease=false ");
    assert.ok(command.startsWith(`release create ${TAG} `));
    assert.deepEqual(files.split(" "), ["SHA256SUMS", ...built]);
    releases.set(TAG, Object.fromEntries(files.split(" ").map((name) => [name, readFileSync(join(cwd, name))])));

    const { path, output } = await ok(install({}));
    assert.equal(output, `version=${manifest.version}\npath=${path.trim()}/tofucrypt\n`);
    assert.deepEqual(readdirSync(path.trim()), ["tofucrypt"]);
    assert.equal((await ok(run("tofucrypt", ["--version"], { env: { PATH: path.trim() } }))).out, `${TAG.slice(1)}\n`);

    const [[, guide]] = codeBlocks("docs/install.md#The executable");
    const script = guide.replace("https://github.com", ORIGIN).replace("tofucrypt-linux-x64", NAME);
    const byHand = async () => {
      const HOME = folderWith();
      await run("sh", ["-c", script], { cwd: folderWith(), env: { HOME, CURL_CA_BUNDLE: authority.file } });
      return fs.existsSync(join(HOME, ".local/bin/tofucrypt"));
    };
    assert.equal(await byHand(), true);
    releases.get(TAG)[NAME] = "replaced";
    assert.equal(await byHand(), false);
  });
});

describe("the action", () => {
  test("takes a version with or without v, a mirror, and a checksum of the user's own", async () => {
    release("1.0.0-rc.1");
    assert.match((await ok(install({ version: "v1.0.0-rc.1" }))).output, /^version=1\.0\.0-rc\.1$/m);
    const pinned = { ...release("1.0.1", { sums: null }), sha256: sha256(program("1.0.1")).toUpperCase() };
    await ok(install({ ...pinned, mirror: `${ORIGIN}/mirror/` }, { repository: "" }));
  });

  test("chooses the file for the runner", async () => {
    const ldd = join(folderWith({ ldd: program("/lib/ld-musl-x86_64.so.1") }), "ldd");
    chmodSync(ldd, 0o755);
    for (const [name, runner, installed] of [
      ["tofucrypt-windows-x64.exe", { RUNNER_OS: "Windows", RUNNER_ARCH: "X64" }, "tofucrypt.exe"],
      ["tofucrypt-darwin-arm64", { RUNNER_OS: "macOS", RUNNER_ARCH: "ARM64" }, "tofucrypt"],
      ["tofucrypt-alpine-x64", { PATH: pathWith({ ldd }), RUNNER_ARCH: "X64" }, "tofucrypt"],
    ]) {
      const { path } = await ok(install(release("1.1.0", { name }), runner));
      assert.deepEqual(readdirSync(path.trim()), [installed]);
    }
  });

  test("never runs a file whose checksum is wrong or missing", async () => {
    const marks = folderWith();
    const file = program("1.2.0", `touch ${marks}/ran`);
    for (const [sums, cause, inputs] of [
      [`${sha256("other")}  ${NAME}\n`, /wrong checksum/],
      [`${sha256(file)}  ${NAME}\n`, /wrong checksum/, { sha256: sha256("other") }],
      [`${sha256(file)}  ${NAME}\n${sha256("other")}  ${NAME}\n`, /wrong checksum/],
      [`${sha256(file)}  ${NAME}.licenses.txt\n`, /no checksum for tofucrypt-/],
      ["", /no checksum/],
      [null, /cannot download SHA256SUMS/],
    ])
      await assertNotInstalled(install({ ...release("1.2.0", { file, sums }), ...inputs }), cause);
    assert.deepEqual(readdirSync(marks), []);
  });

  test("explains a missing release, and a file that is not the release", async () => {
    await assertNotInstalled(install({ version: "9.9.9" }), /cannot download SHA256SUMS of release v9\.9\.9/);
    await assertNotInstalled(install({ version: "9.9.9", sha256: sha256("") }), /cannot download tofucrypt-/);
    await assertNotInstalled(install(release("1.3.0", { file: program("1.2.0") })), /reports another version/);
    await assertNotInstalled(install(release("1.3.1", { file: program("", "exit 127") })), /does not start/);
    await assertNotInstalled(install(release("1.3.2"), { CURL_CA_BUNDLE: undefined }), /certificate/);
    await assertNotInstalled(install({}, { repository: "" }), /belongs to no repository/);
  });

  test("keeps its inputs as text", async () => {
    const { version } = release("1.4.0");
    for (const text of ["$(touch ran)", '1"; touch ran; "', "1\n::warning::text", "1/../v1.4.0", "--help", "latest"])
      for (const name of Object.keys(action.inputs))
        await assertNotInstalled(install({ version, [name]: text }), new RegExp(`the input ${name} `));
    await assertNotInstalled(install({ version, sha256: "g".repeat(64) }), /the input sha256 /);
    await assertNotInstalled(install({ version, mirror: ORIGIN.replace("https", "http") }), /not an https URL/);
    await assertNotInstalled(install({ version, mirror: `${ORIGIN}/$(id>ran){a,b}` }), /cannot download/);
  });
});

test("real pre-commit refuses plaintext states and plans, and passes encrypted ones with no key", async () => {
  const identity = { NAME: "test", EMAIL: "test@example.com" };
  const env = { PATH: pathWith({ "pre-commit": tool("pre-commit") }), PRE_COMMIT_HOME: folderWith() };
  for (const role of ["AUTHOR", "COMMITTER"]) for (const key in identity) env[`GIT_${role}_${key}`] = identity[key];
  const hooks = folderWith({ ".pre-commit-hooks.yaml": read(".pre-commit-hooks.yaml") });
  await ok(shell(`git init -q; git add .; git commit -qm hooks; git tag ${TAG}`, { cwd: hooks, env }));

  const plain = {
    [STATE]: state(),
    "-old copy.tfstate.1700000000.backup": state(),
    "prod/tfplan": planArchive(),
    "next.tfplan": planArchive(),
  };
  const cwd = folderWith({
    ...plain,
    ".gitignore": "/main.tf\n",
    "main.tf": keyed(1),
    ".pre-commit-config.yaml": read("docs/examples/pre-commit-config.yml").replace(/https:\S+/, hooks),
  });
  await ok(shell("git init -q; git add .; pre-commit install", { cwd, env }));
  // Only what is staged counts, so encrypting is not enough without another `git add`.
  await ok(tofucrypt(["migrate", "--from-plaintext"], { cwd }));
  fs.rmSync(join(cwd, "main.tf"));
  const refused = await shell("git commit -m plaintext", { cwd, env });
  assert.equal(refused.status, 1);
  assert.match(refused.err, /4 files: 4 plaintext/);
  assert.ok(!refused.err.includes(STATE_SECRET));

  writeFiles(cwd, { "untracked.tfstate": state() });
  const { err } = await ok(shell("git add --update; git commit -m encrypted", { cwd, env }));
  assert.match(err, /States and plans are encrypted\.+Passed/);
});

describe("the executable", () => {
  /** Makes a named pipe of each name, and gives those that something opened for reading during `action`. */
  async function openedDuring(cwd, names, action) {
    await ok(shell(names.map((name) => `mkdir -p ${dirname(name)}; mkfifo ${name}`).join("\n"), { cwd }));
    const opened = new Set();
    const timer = setInterval(() => {
      for (const name of names) {
        try {
          fs.closeSync(fs.openSync(join(cwd, name), fs.constants.O_WRONLY | fs.constants.O_NONBLOCK));
          opened.add(name);
        } catch (error) {
          assert.equal(error.code, "ENXIO");
        }
      }
    }, 20);
    await action().finally(() => clearInterval(timer));
    return [...opened];
  }

  test("needs no Node or node_modules, and reads no runtime file from the working folder or beside it", async (t) => {
    const aws = await startAws();
    t.after(() => aws.close());
    const kms = `key_provider "aws_kms" "k" {\n${KEY}\n}\nmethod "aes_gcm" "m" { keys = key_provider.aws_kms.k }\n`;
    const cwd = folderWith({ "main.tf": terraform(kms + bothTargets(["m"])), [STATE]: state() });
    cpSync(CLI, join(cwd, "tofucrypt"));
    const packages = ["fs-native-extensions", "@aws-sdk/client-kms", "yargs", "supports-color"];
    const pipes = [
      ...[".env", ".env.local", "bunfig.toml", "package.json", "node.config.json", "tsconfig.json", "openssl.cnf"],
      ...["command/cli.cjs", "launcher.cjs", "locales/en.json"],
      ...packages.flatMap((name) => [`node_modules/${name}/package.json`, `node_modules/${name}/index.js`]),
    ];
    const env = { ...keysInEnv, AWS_REGION: "eu-west-1", AWS_ENDPOINT_URL: aws.url, PATH: folderWith() };
    // To resolve a preload, Node itself would read package.json.
    env.NODE_OPTIONS = undefined;
    const command = (...args) => ok(run(join(cwd, "tofucrypt"), args, { cwd, env }));
    const opened = await openedDuring(cwd, pipes, async () => {
      await command("--help");
      await command("migrate", "--from-plaintext");
      assert.match((await command("inspect", STATE)).out, /aws_kms/);
      assert.equal((await command("decrypt", ".")).out, state());
    });
    assert.deepEqual(opened, []);

    const control = folderWith();
    const readEnv = () => run(process.execPath, ["-e", 'fs.readFileSync(".env")'], { cwd: control, env });
    assert.deepEqual(await openedDuring(control, pipes, readEnv), [".env"]);
  });

  const WATCH_ADDON = `const { dlopen } = process, fs = require("node:fs");
    process.dlopen = (module, path) => {
      const { nlink, mode } = fs.statSync(path);
      const folder = require("node:path").dirname(fs.readlinkSync(path));
      fs.writeSync(2, JSON.stringify({ path, folder, nlink, mode }) + "\\n");
      return dlopen(module, path);
    };`;

  async function migrateWith(env) {
    const cwd = folderWith({ "main.tf": keyed(1), [STATE]: state() });
    const NODE_OPTIONS = `${BASE_ENV.NODE_OPTIONS} --require ${folderWith({ "watch.cjs": WATCH_ADDON })}/watch.cjs`;
    const result = await tofucrypt(["migrate", "--from-plaintext"], { cwd, env: { ...env, NODE_OPTIONS } });
    return { ...result, stored: readFileSync(join(cwd, STATE), "utf8") };
  }

  test("loads the lock from a private file with no name, and leaves nothing behind", async () => {
    const [shared, HOME] = [folderWith(), folderWith()];
    chmodSync(shared, 0o777);
    for (const [TMPDIR, used] of [
      [shared, shared],
      [join(shared, "missing"), HOME],
    ]) {
      const { path, ...file } = JSON.parse((await ok(migrateWith({ TMPDIR, HOME }))).err.match(/^\{.*/m)[0]);
      assert.match(path, /^\/proc\/self\/fd\/\d+$/);
      assert.deepEqual(file, { folder: used, nlink: 0, mode: fs.constants.S_IFREG | 0o600 });
      assert.deepEqual([readdirSync(shared), readdirSync(HOME)], [[], []]);
    }
  });

  test("with nowhere to put the lock, refuses to write", async () => {
    const missing = join(folderWith(), "missing");
    const { status, err, stored } = await migrateWith({ TMPDIR: missing, HOME: missing });
    assert.notEqual(status, 0);
    assert.match(err, /file lock is not available/);
    assert.equal(stored, state());
  });
});

test("the Dockerfile's build stage works on the files that .dockerignore lets in", async () => {
  const [ignored, ...allowed] = read(".dockerignore").match(/^[^#\n].*/gm);
  assert.equal(ignored, "*");
  const cwd = folderWith();
  for (const path of allowed.map((line) => line.slice(1)))
    cpSync(join(ROOT, path), join(cwd, path), { recursive: true });
  const [, build, image] = read("Dockerfile")
    .replaceAll("\\\n", "")
    .split(/^FROM /m);
  // This checkout's packages take the place of the first step, which needs a registry.
  const [installing, ...steps] = build.match(/(?<=^RUN ).*/gm);
  assert.match(installing, /^npm ci /);
  symlinkSync(join(ROOT, "node_modules"), join(cwd, "node_modules"));
  await ok(shell(steps.join(" && "), { cwd, env: { npm_config_update_notifier: "false" } }));

  const copied = join(cwd, /^COPY --from=build \/build\/(\S+) \/usr\/local\/$/m.exec(image)[1]);
  const [entrypoint, command] = image.match(/(?<=^(ENTRYPOINT|CMD) ).*/gm).map((list) => JSON.parse(list));
  assert.match((await ok(run(entrypoint[0], command, { env: { PATH: join(copied, "bin") } }))).out, /rotate/);
  assert.deepEqual(readdirSync(join(copied, "share/doc/tofucrypt")), [`${NAME}.licenses.txt`, `${NAME}.packages.txt`]);
  assert.match(image, /^USER [1-9]\d*$/m);
});
