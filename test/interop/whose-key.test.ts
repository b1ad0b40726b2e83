import assert from "node:assert/strict";
import { cpSync, readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { describe, test } from "node:test";
import { tool } from "../../scripts/tools.mjs";
import { FINDING_LEVELS } from "../../src/core/findings.ts";
import { sealWith } from "../support/engine.ts";
import { grouped, phrase } from "../support/groups.ts";
import { pathWith } from "../support/guide.ts";
import { CHECKOUT, folderWith, ok, run, snapshot, writeFiles } from "../support/run.ts";
import { passphraseMethod, STATE_SECRET, target, terraform, UNENCRYPTED } from "../support/samples.ts";
import { DECRYPTED_COPY, tofu } from "../support/tofu.ts";

// Every command that writes meets every stop. Real tofu is the judge of each run that exits 0. The two stops that need
// a bucket meet the same commands in s3.test.ts.

const MAIN = `resource "terraform_data" "a" { input = "${STATE_SECRET}" }\noutput "o" { value = "the output" }\n`;
const legacy = folderWith({ "main.tf": MAIN });
for (const flags of [[], ["-replace=terraform_data.a"]])
  await ok(tofu(["apply", "-auto-approve", ...flags], { cwd: legacy }));
const [STATE, BACKUP] = ["", ".backup"].map((end) => readFileSync(join(legacy, `terraform.tfstate${end}`), "utf8"));
const NEXT = join(folderWith({ next: STATE.replace(/"serial":\d+/, '"serial":50') }), "next");
const PATH = pathWith({ tofu: tool("tofu-1.11.5") });

/** Each gets the state's path, and any further state of the same run. */
const COMMANDS = {
  migrate: (state, more) => `migrate --from-plaintext ${state} ${more}`,
  rotate: (state, more) => `rotate --from-plaintext ${state} ${more}`,
  push: (state) => `push ${NEXT} ${state}`,
  restore: (state) => `restore ${basename(state)}.backup ${state}`,
  scrub: (state, more) => `scrub --yes ${state} ${more}`,
  "exec --write": (state, more) => `exec --write ${state} ${more} FLAGS -- cp ${NEXT} {1}`,
  "--in-place": (state) => `encrypt --in-place ${state}`,
  "-o": (state) => `encrypt ${NEXT} -o ${state}`,
};
const SINGLE = ["push", "restore", "--in-place", "-o"];
const REPLACING = ["push", "restore", "exec --write", "-o"];
const each = (names, verdict) => Object.fromEntries(names.map((name) => [name, verdict]));

const [OWN, OTHER] = ["the-passphrase-of-this-state", "the-passphrase-of-another-one"];
/** The fallback lets `exec` take the plaintext too. */
const inner = (passphrase, name = "main") =>
  passphraseMethod(name, passphrase) + UNENCRYPTED + target("state", [name, "unencrypted.plain"]);
/** A root module that reads the state's output, with these methods. */
const reader = (methods, name = "encryption.tf") => ({
  "app/main.tf": `data "terraform_remote_state" "it" {
    backend = "local"
    config = { path = "../terraform.tfstate" }
  }
  output "read" { value = data.terraform_remote_state.it.outputs.o }\n`,
  [`app/${name}`]: `variable "p" {}\n${terraform(
    `${passphraseMethod("main", "var.p") + UNENCRYPTED}remote_state_data_sources {\n${target("default", methods)}}`,
  )}`,
});
const root = (variable = "", passphrase = "var.p") => ({
  "main.tf": MAIN,
  "encryption.tf": `variable "p" {\n${variable}\n}\n${terraform(inner(passphrase))}`,
});
const within = (folder, files) =>
  Object.fromEntries(Object.entries(files).map(([name, text]) => [`${folder}/${name}`, text]));
const local = (body) => ({ "backend.tf": `terraform {\nbackend "local" {\n${body}\n}\n}\n` });
const tfvars = (passphrase) => `p = "${passphrase}"\n`;
const sealed = (passphrase, name) => sealWith({ "main.tf": terraform(inner(`"${passphrase}"`, name)) }, STATE);

const PROD = "terraform.tfstate.d/prod/terraform.tfstate";
const DEV = { "terraform.tfstate.d/dev/terraform.tfstate": STATE };
const own = { TF_VAR_p: OWN };
const { serial: _, ...forged } = JSON.parse(await sealed(OTHER, "plans"));

/**
 * `env` and `flags` are the run's. `theirs` has the environment and the flags of the state's own tofu, where they
 * differ. `init` runs before `edits` are made, and with `git` the files are tracked. The verdict is the code of a stop,
 * "refuses" for what cannot be accepted, "writes" for a write with nothing to say, "notes", or "leaves" for exit 0 with
 * no change. `fix` has what a rightful run changes, after which every command must write.
 */
const CASES = {
  "a block that was edited after init": {
    files: { ...root(), ...local('path = "dev.tfstate"') },
    init: [],
    edits: local('path = "prod.tfstate"'),
    state: "dev.tfstate",
    env: { TF_VAR_p: OTHER },
    verdict: "refuses",
    says: /changed since `tofu init`: path differs.*\nhint: .*--backend-config path=/,
  },
  "a variable of the block that has another value than at init": {
    files: { ...root(), ...local('path = "${var.env}.tfstate"'), "env.tf": 'variable "env" { default = "dev" }' },
    init: [],
    state: "dev.tfstate",
    env: { TF_VAR_p: OTHER, TF_VAR_env: "prod" },
    verdict: "refuses",
    says: /path differs/,
  },
  "init -backend-config over a literal": {
    files: { ...root(), ...local('path = "placeholder.tfstate"') },
    init: ["-backend-config=path=prod.tfstate"],
    state: "prod.tfstate",
    env: own,
    verdict: "writes",
  },
  "an edited block that --backend-config settles": {
    files: { ...root(), ...local('path = "dev.tfstate"') },
    init: [],
    edits: local('path = "prod.tfstate"'),
    state: "prod.tfstate",
    env: own,
    flags: "--backend-config path=prod.tfstate",
    theirs: { init: ["-reconfigure"] },
    verdict: "writes",
  },
  "variables from a pipe": {
    files: {
      ...root(`default = "${OTHER}"`),
      ...within("b", { ...root(`default = "${OTHER}"`), "terraform.tfstate": STATE }),
    },
    more: "b/terraform.tfstate",
    flags: `--var-file <(echo '${tfvars(OWN)}')`,
    theirs: { env: own },
    verdict: "writes",
  },
  "a pipe that the configuration reads": {
    files: {
      ...root("", 'trimspace(file("/dev/fd/7"))'),
      ...within("b", { ...root("", 'trimspace(file("/dev/fd/7"))'), "terraform.tfstate": STATE }),
    },
    more: "b/terraform.tfstate",
    flags: `7< <(echo ${OWN})`,
    theirs: { files: root(), env: own },
    verdict: "writes",
  },
  "a variable file that nobody loads, whatever it is called": {
    files: { ...root(), ...DEV, "terraform.tfvars": tfvars(OTHER), "live.tfvars": tfvars(OWN) },
    state: PROD,
    theirs: { env: { TF_WORKSPACE: "prod" }, flags: ["-var-file=live.tfvars"] },
    verdict: "key-ambiguous",
    says: /live.tfvars gives another key/,
    fix: { flags: "--var-file live.tfvars" },
  },
  "one workspace's variable file for two": {
    files: { ...root(), ...DEV, "a.tfvars": tfvars(OTHER), "b.tfvars": tfvars(OWN) },
    state: PROD,
    more: Object.keys(DEV)[0],
    only: ["migrate", "rotate", "scrub", "exec --write"],
    flags: "--var-file a.tfvars",
    verdict: "key-ambiguous",
  },
  "a folder of variable files for each workspace, and a passphrase flag": {
    files: { ...root(), ...DEV, "envs/dev/x.tfvars": tfvars(OTHER), "envs/prod/x.tfvars": tfvars(OWN) },
    state: PROD,
    env: { P: OTHER },
    flags: "--passphrase-env P --key-name main",
    verdict: "key-ambiguous",
    says: /envs\/prod\/x.tfvars gives another key/,
    // A passphrase flag has no fallback for plaintext.
    but: { "exec --write": "refuses" },
  },
  "one passphrase in every workspace's variable file": {
    files: { ...root(), ...DEV, "dev.tfvars": tfvars(OWN), "prod.tfvars": tfvars(OWN) },
    state: PROD,
    flags: "--var-file dev.tfvars",
    theirs: { env: { TF_WORKSPACE: "prod" }, flags: ["-var-file=prod.tfvars"] },
    verdict: "writes",
  },
  "one passphrase for all workspaces, beside variable files without it": {
    files: { ...root(), ...DEV, "dev.tfvars": "size = 1", "prod.tfvars": "size = 2" },
    state: PROD,
    env: own,
    theirs: { env: { ...own, TF_WORKSPACE: "prod" } },
    verdict: "writes",
  },
  "a state beside the one that init chose": {
    files: { ...root(), ...local("") },
    init: ["-backend-config=path=dev.tfstate"],
    state: "prod.tfstate",
    env: own,
    theirs: { init: ["-reconfigure", "-backend-config=path=prod.tfstate"] },
    verdict: "key-ambiguous",
    says: /names dev.tfstate, so this state may belong to another environment/,
    fix: { flags: "--same-key" },
  },
  "a state in the folder beside the one that a variable chose": {
    files: {
      ...root(),
      ...local('path = "states/${var.env}/main.json"'),
      "env.tf": 'variable "env" { default = "dev" }',
    },
    state: "states/prod/main.json",
    env: { TF_VAR_p: OTHER },
    verdict: "key-ambiguous",
    says: /comes from var.env/,
  },
  "another project's TF_ENCRYPTION": {
    files: root(),
    env: { ...own, TF_ENCRYPTION: inner(`"${OTHER}"`, "theirs").replace(UNENCRYPTED, "") },
    theirs: { env: own },
    verdict: "key-overridden",
    says: /TF_ENCRYPTION gives another key than the encryption block of this root module/,
    fix: { env: own },
  },
  "a TF_ENCRYPTION that replaces only the passphrase": {
    files: root(),
    env: { ...own, TF_ENCRYPTION: `key_provider "pbkdf2" "main" { passphrase = "${OTHER}" }` },
    verdict: "key-overridden",
  },
  "a TF_ENCRYPTION that completes the block": {
    files: { "main.tf": MAIN, "encryption.tf": terraform(inner('""').replace('passphrase = ""', "")) },
    env: { TF_ENCRYPTION: `key_provider "pbkdf2" "main" { passphrase = "${OWN}" }` },
    verdict: "writes",
  },
  "--config with another key": {
    files: { ...root(), "other.hcl": inner(`"${OTHER}"`) },
    env: own,
    flags: "--config other.hcl",
    verdict: "key-overridden",
    says: /--config gives another key/,
  },
  "a fleet whose only block is TF_ENCRYPTION": {
    files: { "main.tf": MAIN, ...within("b", { "main.tf": MAIN, "terraform.tfstate": STATE }) },
    more: "b/terraform.tfstate",
    env: { TF_ENCRYPTION: inner(`"${OWN}"`) },
    verdict: "writes",
  },
  "TF_ENCRYPTION for a module with no block, beside one that has its own": {
    files: { "main.tf": MAIN, ...within("b", { ...root(), "terraform.tfstate": await sealed(OWN) }) },
    more: "b/terraform.tfstate",
    only: ["migrate", "scrub"],
    env: { ...own, TF_ENCRYPTION: `${passphraseMethod("main", `"${OWN}"`)}${target("state", ["main"])}` },
    verdict: "key-ambiguous",
    says: /has no encryption block/,
  },
  "a passphrase that opens none of the deployment's states": {
    files: { ...root(), "terraform.tfstate": await sealed(OWN) },
    state: PROD,
    env: { TF_VAR_p: `${OWN}!` },
    theirs: { env: { ...own, TF_WORKSPACE: "prod" } },
    verdict: "key-unproven",
    fix: { env: own },
  },
  "an old passphrase that is the new one": {
    files: root(),
    env: { ...own, OLD: OWN },
    flags: "--from-passphrase-env OLD",
    // The others take no old key.
    only: ["migrate", "rotate", "push", "restore", "scrub", "exec --write"],
    verdict: "key-unchanged",
    fix: { env: { ...own, OLD: OTHER } },
  },
  "a variable's default": {
    files: root(`default = "${OTHER}"`),
    theirs: { env: own },
    verdict: "key-in-git",
    says: /the default of var.p/,
    fix: { env: own },
  },
  "a passphrase in a tracked file": {
    files: { ...root(), "deploy.sh": `export TF_VAR_p=${OWN}\n` },
    git: true,
    env: own,
    verdict: "key-in-git",
    says: /stands in deploy.sh/,
  },
  "a passphrase in a file that git ignores": {
    files: { ...root(), "terraform.tfvars": tfvars(OWN), ".gitignore": "*.tfvars\n" },
    git: true,
    verdict: "writes",
  },
  "a value that breaks its validation": {
    files: root('validation {\ncondition = startswith(var.p, "prod-")\nerror_message = "No."\n}'),
    env: own,
    verdict: "tofu-would-fail",
    says: /from TF_VAR_p breaks its validation/,
  },
  "a version limit that no OpenTofu meets": {
    files: { ...root(), "versions.tf": 'terraform { required_version = "~> 1.5.0" }' },
    env: own,
    verdict: "tofu-would-fail",
    says: /"~> 1.5.0" at versions.tf/,
  },
  "a block in a file that git ignores": {
    files: { ...root(), ".gitignore": "encryption.tf\n" },
    git: true,
    env: own,
    verdict: "tofu-would-fail",
    says: /git ignores encryption.tf/,
  },
  "a deployment that runs Terraform": {
    files: { ...root(), "tofucrypt.hcl": 'deployment "old" {\ndir = "."\ntool = "terraform"\n}\n' },
    env: own,
    verdict: "runs-terraform",
    but: { scrub: "leaves" },
  },
  "a reader that lacks the key": {
    files: { ...root(), ...reader(["unencrypted.plain"]) },
    git: true,
    env: own,
    readers: ["app"],
    verdict: "reader-locked-out",
    // Nobody reads an archive copy.
    but: { scrub: "writes" },
    fix: { files: reader(["main", "unencrypted.plain"]) },
  },
  "a passphrase flag on an envelope": {
    files: root(),
    content: await sealed(OWN),
    env: { P: OWN },
    flags: "--passphrase-env P",
    theirs: { env: own },
    verdict: "writes",
    // A new salt revokes nothing, and an envelope is not encrypted again.
    but: { rotate: "notes", "--in-place": "refuses" },
  },
  "a passphrase flag on plaintext": {
    files: root(),
    env: { P: OWN },
    flags: "--passphrase-env P",
    theirs: { env: own },
    verdict: "tofu-would-fail",
    says: /would write it as key_provider.pbkdf2.default.*\nhint: .*--key-name/,
    but: { "exec --write": "refuses" },
  },
  "a mistyped passphrase": {
    files: root(),
    content: await sealed(OWN),
    env: { TF_VAR_p: `${OWN}!` },
    verdict: "refuses",
    but: each(["push", "-o"], "other-lineage"),
  },
  "a state that its key opens": {
    files: root(),
    content: await sealed(OWN),
    env: own,
    verdict: "writes",
    but: { rotate: "notes", "--in-place": "refuses" },
  },
  "a state that is newer than its replacement": {
    files: root(),
    content: STATE.replace(/"serial":\d+/, '"serial":99'),
    only: ["push", "-o"],
    env: own,
    verdict: "older-state",
    fix: { flags: "--allow-older" },
  },
  "a state of another lineage": {
    files: root(),
    content: STATE.replace(/"lineage":"./, '"lineage":"x'),
    only: ["push", "restore", "-o"],
    env: own,
    verdict: "other-lineage",
    fix: { flags: "--allow-other-lineage" },
  },
  "a state that is not there yet": {
    files: root(),
    content: null,
    state: ".",
    only: ["exec --write"],
    env: own,
    verdict: "new-state",
  },
  "a state that only the plan's key opens": {
    files: {
      "main.tf": MAIN,
      "encryption.tf": terraform(
        inner(`"${OWN}"`) + passphraseMethod("plans", `"${OTHER}"`) + target("plan", ["plans"]),
      ),
    },
    content: JSON.stringify(forged),
    verdict: "refuses",
    but: each(["push", "-o"], "other-lineage"),
  },
  "TF_WORKSPACE for a file that shows no workspace": {
    files: { ...root("", '"${terraform.workspace}-${var.p}"'), ...DEV, [PROD]: STATE },
    state: "pulled.tfstate",
    env: { ...own, TF_WORKSPACE: "prod" },
    theirs: { path: PROD },
    verdict: "writes",
  },
  "the only workspace": {
    files: root("", '"${terraform.workspace}-${var.p}"'),
    state: "pulled.tfstate",
    env: own,
    theirs: { path: "terraform.tfstate" },
    verdict: "writes",
  },
  "a member of a key group that is skipped": {
    files: {
      ...grouped(phrase("a") + phrase("b"), UNENCRYPTED + target("state", ["main", "unencrypted.plain"])),
      "resources.tf": MAIN,
    },
    env: { TOFUCRYPT_SKIP_KEYS: "b" },
    verdict: "member-skipped",
    fix: { env: {} },
  },
  "several workspaces, and nothing that tells": {
    files: { ...root("", '"${terraform.workspace}-${var.p}"'), ...DEV },
    state: "pulled.tfstate",
    env: own,
    verdict: "refuses",
    says: /depends on the workspace.*\nhint: .*--workspace/,
  },
};

const shell = (line, cwd, env) => run("bash", ["-c", line], { cwd, env: { ...env, PATH } });
const remarks = ({ err }) =>
  err
    .split("\n")
    .filter((line) => /^(note|tofucrypt|hint): /.test(line))
    .sort();

test("the table has every stop of a write but the two that need a bucket", () => {
  const codes = Object.keys(FINDING_LEVELS);
  const ofWrites = codes.slice(0, codes.indexOf("unsafe-chain"));
  const met = Object.values(CASES).map(({ verdict }) => verdict);
  assert.deepEqual(
    ofWrites.filter((code) => !met.includes(code)),
    ["no-lock", "digest-mismatch"],
  );
});

for (const [what, given] of Object.entries(CASES)) {
  const { state = "terraform.tfstate", content = STATE, more = "", theirs = {} } = given;

  describe(what, { concurrency: 2 }, async () => {
    const template = folderWith(given.files);
    if (given.init) await ok(tofu(["init", ...given.init], { cwd: template, env: own }));
    if (given.git) await ok(shell("git init -q && git add .", template));
    writeFiles(template, { ...given.edits, ...(content && { [state]: content, [`${state}.backup`]: BACKUP }) });

    for (const name of given.only ?? Object.keys(COMMANDS)) {
      const verdict = given.but?.[name] ?? given.verdict;
      test(`${name}: ${verdict}`, async () => {
        const cwd = folderWith();
        cpSync(template, cwd, { recursive: true });
        // Beside a plaintext state scrub refuses before any check, so it meets the checks where the state was deleted.
        const isDeleted = name === "scrub" && content === STATE;
        if (isDeleted) writeFiles(cwd, { [state]: "", ...(more && !given.only && { [more]: "" }) });
        const accepting = isDeleted && verdict !== "key-unproven" ? "--accept key-unproven" : "";
        const line = `tofucrypt ${COMMANDS[name](state, more)} ${accepting}`;
        const attempt = ({ flags = given.flags ?? "", env = given.env }, extra = "") =>
          shell((line.includes("FLAGS") ? line : `${line} FLAGS`).replace("FLAGS", `${flags} ${extra}`), cwd, env);

        /** Has tofu read `file` as this state. The fallback would let plaintext pass, so that is ruled out first. */
        async function listed(file, env) {
          const bytes = readFileSync(join(cwd, file));
          assert.ok(!bytes.includes(STATE_SECRET));
          writeFiles(cwd, { ...theirs.files, [theirs.path ?? state]: bytes });
          const options = { cwd, env: { ...env, PATH } };
          const initialised = theirs.init && (await tofu(["init", ...theirs.init], options));
          return initialised?.status ? initialised : tofu(["state", "list", ...(theirs.flags ?? [])], options);
        }
        const assertOpens = async (file, env) => assert.equal((await ok(listed(file, env))).out, "terraform_data.a\n");
        const assertDecrypts = async (copy, env) =>
          assert.match((await listed(copy, env)).err.replace(/[\s│]+/g, " "), DECRYPTED_COPY);

        async function assertWritten({ status, err }, env) {
          assert.equal(status, 0, err);
          const archive = `${state}.tofucrypt-archive`;
          const archived = () => `${archive}/${readdirSync(join(cwd, archive))[0]}`;
          if (name === "scrub") return assertDecrypts(archived(), env);
          await assertOpens(state, env);
          for (const folder of given.readers ?? [])
            assert.match((await ok(tofu(["plan"], { cwd: join(cwd, folder), env }))).out, /read = "the output"/);
          if (REPLACING.includes(name)) await assertDecrypts(archived(), env);
          if (more && !SINGLE.includes(name) && name !== "exec --write") await assertOpens(more, env);
        }

        const before = snapshot(cwd);
        // -o has no dry run.
        const rehearsal = name === "-o" ? undefined : await attempt({}, "--dry-run");
        assert.deepEqual(snapshot(cwd), before);
        const result = await attempt({});
        if (rehearsal) assert.deepEqual(remarks(rehearsal), remarks(result));
        assert.doesNotMatch(result.err + result.out, new RegExp([OWN, OTHER, STATE_SECRET].join("|")));
        if (!given.but?.[name] && given.says) assert.match(result.err, given.says);

        if (["writes", "notes"].includes(verdict)) {
          assert.equal(/^note: /m.test(result.err), verdict === "notes", result.err);
          return assertWritten(result, theirs.env ?? given.env);
        }
        assert.deepEqual(snapshot(cwd), before);
        if (verdict === "leaves") return assert.match(result.status + result.out, /^0.*1 kept/s);
        if (verdict === "refuses") {
          assert.ok([1, 3].includes(result.status), result.err);
          return assert.match(result.err, new RegExp(`^tofucrypt: ${state}.*^hint: `, "ms"));
        }
        assert.equal(result.status, 1, result.err);
        assert.match(result.err, new RegExp(`^tofucrypt: .*\\[${verdict}\\]$.*^hint: .*--accept ${verdict}$`, "ms"));
        if (!given.fix) return;
        writeFiles(cwd, given.fix.files ?? {});
        await assertWritten(await attempt(given.fix), theirs.env ?? given.fix.env ?? given.env);
      });
    }
  });
}

describe("plaintext that a command would leave", { concurrency: 2 }, async () => {
  const envelope = await sealed(OWN);
  const rootWith = (methods) => ({
    "main.tf": MAIN,
    "encryption.tf": `variable "p" {}\n${terraform(passphraseMethod("main", "var.p") + UNENCRYPTED + target("state", methods))}`,
  });
  const back = rootWith(["unencrypted.plain", "main"]);
  const DECRYPTING = [
    "decrypt --in-place terraform.tfstate",
    "decrypt -o terraform.tfstate < <(cat terraform.tfstate)",
  ];
  const ALL = [...DECRYPTING, "migrate --to-plaintext terraform.tfstate"];
  for (const [what, files, commands, stop] of [
    ["that the block refuses", rootWith(["main"]), DECRYPTING, "tofu-would-fail"],
    ["that a reader refuses", { ...back, ...reader(["main"]) }, ALL, "reader-locked-out"],
    ["that both take", { ...back, ...reader(["main", "unencrypted.plain"]) }, ALL],
  ]) {
    for (const command of commands) {
      test(`${what}: ${command}`, async () => {
        const cwd = folderWith({ ...files, ...CHECKOUT, "terraform.tfstate": envelope });
        const { status, err } = await shell(`tofucrypt ${command}`, cwd, own);
        assert.deepEqual([status, /\[([\w-]+)\]$/m.exec(err)?.[1]], [stop ? 1 : 0, stop], err);
        assert.equal(readFileSync(join(cwd, "terraform.tfstate")).includes(STATE_SECRET), !stop);
        assert.equal((await ok(tofu(["state", "list"], { cwd, env: own }))).out, "terraform_data.a\n");
        if (files["app/main.tf"])
          assert.match((await ok(tofu(["plan"], { cwd: join(cwd, "app"), env: own }))).out, /read = "the output"/);
      });
    }
  }
});
