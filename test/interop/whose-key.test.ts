import assert from "node:assert/strict";
import { cpSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { describe, test } from "node:test";
import { sealWith } from "../support/engine.ts";
import { pathWith } from "../support/guide.ts";
import { folderWith, ok, run, snapshot, writeFiles } from "../support/run.ts";
import { passphraseMethod, STATE_SECRET, target, terraform, UNENCRYPTED } from "../support/samples.ts";
import { tofu } from "../support/tofu.ts";

// Every command that writes meets every rule about whose key a state gets. Real tofu is the judge.

const MAIN = `resource "terraform_data" "a" { input = "${STATE_SECRET}" }\n`;
const legacy = folderWith({ "main.tf": MAIN });
for (const flags of [[], ["-replace=terraform_data.a"]])
  await ok(tofu(["apply", "-auto-approve", ...flags], { cwd: legacy }));
const [STATE, BACKUP] = ["", ".backup"].map((end) => readFileSync(join(legacy, `terraform.tfstate${end}`), "utf8"));
const NEXT = join(folderWith({ next: STATE.replace(/"serial":\d+/, '"serial":50') }), "next");
const PATH = pathWith();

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
const each = (names, verdict) => Object.fromEntries(names.map((name) => [name, verdict]));

const [OWN, OTHER] = ["the-passphrase-of-this-state", "the-passphrase-of-another-one"];
/** The fallback lets `exec` take the plaintext too. */
const inner = (passphrase, name = "main") =>
  passphraseMethod(name, passphrase) + UNENCRYPTED + target("state", [name, "unencrypted.plain"]);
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
 * differ. `init` runs before `edits` are made. The verdict is "writes" (with no warning), "warns" or "refuses";
 * "notes" is a write with a warning that is not about whose key it has.
 */
const CASES = {
  "1: a block that was edited after init": {
    files: { ...root(), ...local('path = "dev.tfstate"') },
    init: [],
    edits: local('path = "prod.tfstate"'),
    state: "dev.tfstate",
    env: { TF_VAR_p: OTHER },
    verdict: "refuses",
    says: /changed since `tofu init`: path differs.*\nhint: .*--backend-config path=/,
  },
  "1: a variable of the block that has another value than at init": {
    files: { ...root(), ...local('path = "${var.env}.tfstate"'), "env.tf": 'variable "env" { default = "dev" }' },
    init: [],
    state: "dev.tfstate",
    env: { TF_VAR_p: OTHER, TF_VAR_env: "prod" },
    verdict: "refuses",
    says: /path differs/,
  },
  "1: init -backend-config over a literal": {
    files: { ...root(), ...local('path = "placeholder.tfstate"') },
    init: ["-backend-config=path=prod.tfstate"],
    state: "prod.tfstate",
    env: own,
    verdict: "writes",
  },
  "1: an edited block that --backend-config settles": {
    files: { ...root(), ...local('path = "dev.tfstate"') },
    init: [],
    edits: local('path = "prod.tfstate"'),
    state: "prod.tfstate",
    env: own,
    flags: "--backend-config path=prod.tfstate",
    theirs: { init: ["-reconfigure"] },
    verdict: "writes",
  },
  "2: variables from a pipe": {
    files: {
      ...root(`default = "${OTHER}"`),
      ...within("b", { ...root(`default = "${OTHER}"`), "terraform.tfstate": STATE }),
    },
    more: "b/terraform.tfstate",
    flags: `--var-file <(echo '${tfvars(OWN)}')`,
    theirs: { env: own },
    verdict: "writes",
  },
  "2: a pipe that the configuration reads": {
    files: {
      ...root("", 'trimspace(file("/dev/fd/7"))'),
      ...within("b", { ...root("", 'trimspace(file("/dev/fd/7"))'), "terraform.tfstate": STATE }),
    },
    more: "b/terraform.tfstate",
    flags: `7< <(echo ${OWN})`,
    theirs: { files: root(), env: own },
    verdict: "writes",
  },
  "3: another workspace's variable file": {
    files: { ...root(), ...DEV, "dev.tfvars": tfvars(OTHER), "prod.tfvars": tfvars(OWN) },
    state: PROD,
    flags: "--var-file dev.tfvars",
    theirs: { env: { TF_WORKSPACE: "prod" }, flags: ["-var-file=prod.tfvars"] },
    verdict: "refuses",
    says: /prod.tfvars is named after it.*\nhint: .*--same-key.*--workspace/,
    fix: true,
  },
  "3: a folder of variable files for each workspace, and a passphrase flag": {
    files: { ...root(), ...DEV, "envs/dev/x.tfvars": tfvars(OTHER), "envs/prod/x.tfvars": tfvars(OWN) },
    state: PROD,
    env: { P: OTHER },
    flags: "--passphrase-env P --key-name main",
    theirs: { env: { TF_WORKSPACE: "prod" }, flags: ["-var-file=envs/prod/x.tfvars"] },
    verdict: "refuses",
    says: /envs\/prod\/x.tfvars is named after it/,
    // A passphrase flag has no fallback for plaintext.
    but: { "exec --write": "refuses" },
    fix: true,
  },
  "3: one passphrase in every workspace's variable file": {
    files: { ...root(), ...DEV, "dev.tfvars": tfvars(OWN), "prod.tfvars": tfvars(OWN) },
    state: PROD,
    flags: "--var-file dev.tfvars",
    theirs: { env: { TF_WORKSPACE: "prod" }, flags: ["-var-file=prod.tfvars"] },
    verdict: "writes",
  },
  "3: one passphrase for all workspaces, beside variable files without it": {
    files: { ...root(), ...DEV, "dev.tfvars": "size = 1", "prod.tfvars": "size = 2" },
    state: PROD,
    env: own,
    theirs: { env: { ...own, TF_WORKSPACE: "prod" } },
    verdict: "writes",
  },
  "3: a state beside the one that init chose": {
    files: { ...root(), ...local("") },
    init: ["-backend-config=path=dev.tfstate"],
    state: "prod.tfstate",
    env: own,
    theirs: { init: ["-reconfigure", "-backend-config=path=prod.tfstate"] },
    verdict: "refuses",
    says: /names dev.tfstate, so this state may belong to another environment/,
    fix: true,
  },
  "3: a state in the folder beside the one that a variable chose": {
    files: {
      ...root(),
      ...local('path = "states/${var.env}/main.json"'),
      "env.tf": 'variable "env" { default = "dev" }',
    },
    state: "states/prod/main.json",
    env: { TF_VAR_p: OTHER },
    verdict: "refuses",
    says: /comes from var.env/,
  },
  "3: such a state with --same-key": {
    files: { ...root(), ...local("") },
    init: ["-backend-config=path=dev.tfstate"],
    state: "prod.tfstate",
    env: own,
    flags: "--same-key",
    theirs: { init: ["-reconfigure", "-backend-config=path=prod.tfstate"] },
    verdict: "writes",
  },
  "3: another project's TF_ENCRYPTION": {
    files: root(),
    env: { ...own, TF_ENCRYPTION: inner(`"${OTHER}"`, "theirs").replace(UNENCRYPTED, "") },
    theirs: { env: own },
    verdict: "warns",
    says: /TF_ENCRYPTION replaces the key in the encryption block of this root module/,
  },
  "3: a TF_ENCRYPTION that replaces only the passphrase": {
    files: root(),
    env: { ...own, TF_ENCRYPTION: `key_provider "pbkdf2" "main" { passphrase = "${OTHER}" }` },
    theirs: { env: own },
    verdict: "warns",
    says: /TF_ENCRYPTION replaces/,
  },
  "3: a TF_ENCRYPTION that completes the block": {
    files: { "main.tf": MAIN, "encryption.tf": terraform(inner('""').replace('passphrase = ""', "")) },
    env: { TF_ENCRYPTION: `key_provider "pbkdf2" "main" { passphrase = "${OWN}" }` },
    verdict: "writes",
  },
  "3: --config with another key": {
    files: { ...root(), "other.hcl": inner(`"${OTHER}"`) },
    env: own,
    flags: "--config other.hcl",
    verdict: "warns",
    says: /--config replaces/,
  },
  "3: TF_ENCRYPTION and a root module with no block": {
    files: { "main.tf": MAIN, ...within("b", { "main.tf": MAIN, "terraform.tfstate": STATE }) },
    more: "b/terraform.tfstate",
    env: { TF_ENCRYPTION: inner(`"${OWN}"`) },
    verdict: "warns",
    says: /this root module has no key of its own/,
    but: each(SINGLE, "writes"),
    undone: { env: {} },
  },
  "3: a variable's default": {
    files: root(`default = "${OWN}"`),
    verdict: "warns",
    says: /depends on the default of var.p.*tofucrypt migrate/,
    undone: false,
  },
  "3: a value that breaks its validation": {
    files: root('validation {\ncondition = startswith(var.p, "prod-")\nerror_message = "No."\n}'),
    env: own,
    verdict: "warns",
    says: /from TF_VAR_p breaks its validation.*tofucrypt migrate/,
    undone: false,
  },
  "4: a passphrase flag on an envelope": {
    files: root(),
    content: await sealed(OWN),
    env: { P: OWN },
    flags: "--passphrase-env P",
    theirs: { env: own },
    verdict: "writes",
    // The derivation is weaker than the flag's, a new salt revokes nothing, and an envelope is not encrypted again.
    but: { migrate: "notes", rotate: "notes", "--in-place": "refuses" },
  },
  "4: a passphrase flag on plaintext": {
    files: root(),
    env: { P: OWN },
    flags: "--passphrase-env P",
    verdict: "refuses",
    says: /would write it as key_provider.pbkdf2.default.*\nhint: .*--key-name/,
    but: { "exec --write": "refuses" },
  },
  "5: a mistyped passphrase": {
    files: root(),
    content: await sealed(OWN),
    env: { TF_VAR_p: `${OWN}!` },
    verdict: "refuses",
    but: { "-o": "warns" },
    undone: false,
  },
  "6: a state that its key opens": {
    files: root(),
    content: await sealed(OWN),
    env: own,
    verdict: "writes",
    but: { rotate: "notes", "--in-place": "refuses" },
  },
  "7: a state that only the plan's key opens": {
    files: {
      "main.tf": MAIN,
      "encryption.tf": terraform(
        inner(`"${OWN}"`) + passphraseMethod("plans", `"${OTHER}"`) + target("plan", ["plans"]),
      ),
    },
    content: JSON.stringify(forged),
    verdict: "refuses",
    but: { "-o": "warns" },
    undone: false,
  },
  "8: TF_WORKSPACE for a file that shows no workspace": {
    files: { ...root("", '"${terraform.workspace}-${var.p}"'), ...DEV, [PROD]: STATE },
    state: "pulled.tfstate",
    env: { ...own, TF_WORKSPACE: "prod" },
    theirs: { path: PROD },
    verdict: "writes",
  },
  "8: the only workspace": {
    files: root("", '"${terraform.workspace}-${var.p}"'),
    state: "pulled.tfstate",
    env: own,
    theirs: { path: "terraform.tfstate" },
    verdict: "writes",
  },
  "8: several workspaces, and nothing that tells": {
    files: { ...root("", '"${terraform.workspace}-${var.p}"'), ...DEV },
    state: "pulled.tfstate",
    env: own,
    verdict: "refuses",
    says: /depends on the workspace.*\nhint: .*--workspace/,
  },
};

/** What `scrub` says of any plaintext state, whoever's key it has. */
const PLAINTEXT_STATE = /^warning: .*is not under the primary method.*\n/gm;
const shell = (line, cwd, env) => run("bash", ["-c", line], { cwd, env: { ...env, PATH } });
const remarks = ({ err }) =>
  err
    .split("\n")
    .filter((line) => /^(warning|tofucrypt|hint): /.test(line))
    .sort();

for (const [rule, given] of Object.entries(CASES)) {
  const { state = "terraform.tfstate", content = STATE, env = {}, flags = "", more = "", theirs = {} } = given;

  /** tofu must open `file` as this state. The fallback would let plaintext pass, so that is asked for by name. */
  async function assertOpens(cwd, file, { plaintext = false, env: theirEnv = theirs.env ?? env } = {}) {
    const bytes = readFileSync(join(cwd, file));
    assert.equal(bytes.includes(STATE_SECRET), plaintext);
    writeFiles(cwd, { ...theirs.files, [theirs.path ?? state]: bytes });
    if (theirs.init) await ok(tofu(["init", ...theirs.init], { cwd, env: theirEnv }));
    const { out } = await ok(tofu(["state", "list", ...(theirs.flags ?? [])], { cwd, env: theirEnv }));
    assert.equal(out, "terraform_data.a\n");
  }

  describe(`rule ${rule}`, { concurrency: 2 }, async () => {
    const template = folderWith(given.files);
    if (given.init) await ok(tofu(["init", ...given.init], { cwd: template, env: own }));
    writeFiles(template, { ...given.edits, [state]: content, [`${state}.backup`]: BACKUP });

    for (const [name, words] of Object.entries(COMMANDS)) {
      const verdict = given.but?.[name] ?? given.verdict;
      test(`${name} ${verdict}`, async () => {
        const cwd = folderWith();
        cpSync(template, cwd, { recursive: true });
        const line = `tofucrypt ${words(state, more)}`;
        const command = (extra) =>
          (line.includes("FLAGS") ? line : `${line} FLAGS`).replace("FLAGS", `${flags} ${extra}`);
        const before = snapshot(cwd);
        // -o has no dry run.
        const rehearsal = name === "-o" ? undefined : await shell(command("--dry-run"), cwd, env);
        assert.deepEqual(snapshot(cwd), before);
        const result = await shell(command(""), cwd, env);
        if (rehearsal) assert.deepEqual(remarks(rehearsal), remarks(result));
        assert.doesNotMatch(result.err + result.out, new RegExp([OWN, OTHER, STATE_SECRET].join("|")));
        if (!given.but?.[name] && given.says) assert.match(result.err, given.says);

        const archive = join(cwd, `${state}.tofucrypt-archive`);
        const written = () => (name === "scrub" ? `${state}.tofucrypt-archive/${readdirSync(archive)[0]}` : state);
        if (verdict === "refuses") {
          assert.ok([1, 3].includes(result.status), result.err);
          assert.match(result.err, new RegExp(`^tofucrypt: ${state}.*^hint: `, "ms"));
          assert.deepEqual(snapshot(cwd), before);
          // The command of exec is the user's, and is never repeated in a hint.
          if (!given.fix || name === "exec --write") return;
          const [fix] = result.err.match(/(?<=^ +)tofucrypt .*/m);
          await ok(shell(`${fix}${name === "scrub" ? " --yes" : ""}`, cwd, env));
          return assertOpens(cwd, written());
        }

        assert.equal(result.status, 0, result.err);
        assert.equal(/^warning: /m.test(result.err.replace(PLAINTEXT_STATE, "")), verdict !== "writes", result.err);
        const keepsOld = ["push", "restore", "exec --write"].includes(name) || (name === "-o" && !theirs.path);
        if (keepsOld) assert.ok(!readFileSync(join(archive, readdirSync(archive)[0])).includes(STATE_SECRET));
        if (verdict !== "warns") {
          if (keepsOld)
            await assertOpens(cwd, state).then(() =>
              assertOpens(cwd, `${state}.tofucrypt-archive/${readdirSync(archive)[0]}`),
            );
          else await assertOpens(cwd, written());
          if (more && !SINGLE.includes(name) && !["scrub", "exec --write"].includes(name)) await assertOpens(cwd, more);
        } else if (given.undone !== false) {
          rmSync(join(cwd, "b"), { recursive: true, force: true });
          await ok(shell(/this root module.* (?:run|with): (.*)/.exec(result.err)[1], cwd, env));
          await assertOpens(cwd, written(), { plaintext: Boolean(given.undone), ...given.undone });
        }
      });
    }
  });
}
