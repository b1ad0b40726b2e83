import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { linkSync, lstatSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { auditIn, file, migrateIn, rewriteIn, rotateIn, sealWith } from "../../../test/support/engine.ts";
import { needs } from "../../../test/support/platform.mjs";
import { CHECKOUT, folderWith, ok, snapshot, tofucrypt, writeFiles } from "../../../test/support/run.ts";
import { bothTargets, keyed, literalMethod, planArchive, state, terraform } from "../../../test/support/samples.ts";
import { encryptInPlace } from "../../preflight/goals/rewrite.ts";

const S = state();
const local = (settings) => `terraform {\n  backend "local" {\n${settings}\n  }\n}\n`;
const SETTINGS =
  '{"version":3,"serial":1,"lineage":"x","terraform_version":"1.9.1","backend":{"type":"local","config":{}}}';
/** What `tofu init` saves as the hash of `backend "local" {}`. */
const EMPTY_BLOCK = 666019178;
const LEGACY =
  '{"version":3,"terraform_version":"0.11.14","serial":1,"lineage":"x","modules":[{"path":["root"],"resources":{"a.b":{}}}]}';
const place = ({ root, workspace }) => `${root} ${workspace}`;

test("every copy is found by its content, and nothing else", async () => {
  const wanted = {
    "terraform.tfstate": S,
    "terraform.tfstate.backup": S,
    "terraform.tfstate.1700000000.backup": S,
    "terraform.tfstate.d/dev/terraform.tfstate": S,
    "errored.tfstate": S,
    "ignored/pulled copy é.json": S,
    ".hidden/old": LEGACY,
    "sorted.txt": JSON.stringify(Object.fromEntries(Object.entries(JSON.parse(S)).sort())),
    "powershell.txt": Buffer.from(`\ufeff${S}`, "utf16le"),
    "out/release": planArchive(),
    ".terraform/saved-plan": planArchive(),
  };
  const folder = folderWith({
    ...wanted,
    "main.tf": keyed(1),
    ".gitignore": "ignored/\n*.tfstate*\n",
    ".git/state": S,
    "node_modules/x/terraform.tfstate": S,
    ".terraform/modules/m/terraform.tfstate": S,
    ".terraform/terraform.tfstate": SETTINGS,
    "fixture.json": `{"expected": ${S}}`,
    "notes.md": `A state looks like ${S}`,
    "show.json": '{"format_version":"1.0","terraform_version":"1.9.1","values":{}}',
    "empty.txt": "",
  });
  const before = snapshot(folder);
  const { outcomes, summary } = await migrateIn(folder);
  assert.deepEqual(outcomes, Object.fromEntries(Object.keys(wanted).map((name) => [name, "encrypted"])));
  assert.match(summary.warnings.join(), /show.json: it is the output of `show -json`/);
  const changed = Object.entries(snapshot(folder)).filter(([name, bytes]) => !before[name]?.equals(bytes));
  assert.deepEqual(
    changed.map(([name]) => name),
    Object.keys(wanted).sort(),
  );
  assert.equal((await auditIn(folder)).summary.counts.current, changed.length);
  assert.match(
    Object.values((await migrateIn(folder, { locations: [".terraform/terraform.tfstate"] })).files)[0].error.message,
    /backend settings/,
  );
});

test("what makes a root module, and who owns a file", async () => {
  const folder = folderWith({
    "loose.tfstate": S,
    "by-encryption/main.tf": keyed(1),
    "by-encryption/deep/er/copy": S,
    "by-encryption/modules/child/main.tf": "# no encryption or backend of its own\n",
    "by-encryption/modules/child/tfplan": planArchive(),
    "by-encryption/by-state/main.tf": "",
    "by-encryption/by-state/pulled.json": S,
    "by-encryption/by-data/main.tf": "",
    "by-encryption/by-data/.terraform/environment": "default",
    "by-encryption/by-data/tfplan": planArchive(),
    "by-encryption/no-config/terraform.tfstate": S,
    "by-backend/main.tf": `${local('path = "../by-encryption/${local.name}"\nworkspace_dir = "../spaces"')}locals { name = "theirs" }`,
    "by-encryption/theirs": S,
    "by-encryption/theirs.backup": S,
    "spaces/dev/terraform.tfstate": S,
  });
  assert.deepEqual((await auditIn(folder)).each(place), {
    "loose.tfstate": ". null",
    "by-encryption/deep/er/copy": "by-encryption null",
    "by-encryption/modules/child/tfplan": "by-encryption null",
    "by-encryption/by-state/pulled.json": "by-encryption/by-state null",
    "by-encryption/by-data/tfplan": "by-encryption/by-data null",
    "by-encryption/no-config/terraform.tfstate": "by-encryption null",
    "by-encryption/theirs": "by-backend default",
    "by-encryption/theirs.backup": "by-backend default",
    "spaces/dev/terraform.tfstate": "by-backend dev",
  });
  assert.deepEqual(Object.keys((await auditIn(folder, { locations: ["by-backend"] })).files).sort(), [
    "by-encryption/theirs",
    "by-encryption/theirs.backup",
    "spaces/dev/terraform.tfstate",
  ]);
  assert.deepEqual((await auditIn(folder, { locations: ["by-encryption/theirs"] })).each(place), {
    "by-encryption/theirs": "by-backend default",
  });
});

test("a path that init saved counts, and a sibling root in the checkout is seen", async () => {
  const folder = folderWith({
    ...CHECKOUT,
    "a/main.tf": keyed(1),
    "a/b.state": S,
    "b/main.tf": local("") + keyed(2),
    "b/.terraform/terraform.tfstate": SETTINGS.replace(
      "{}",
      `{"path":"../a/b.state","workspace_dir":null},"hash":${EMPTY_BLOCK}`,
    ),
  });
  assert.deepEqual((await migrateIn(join(folder, "a"))).each(place), { "b.state": "../b default" });
  assert.deepEqual((await auditIn(join(folder, "b"))).outcomes, { "../a/b.state": "current" });
});

test("a file that two roots claim is refused, and the others are done", needs("symlinks"), async () => {
  const folder = folderWith({
    "a/main.tf": local('path = "../shared.tfstate"') + keyed(1),
    "b/main.tf": keyed(2),
    "b/other.tfstate": S,
    "shared.tfstate": S,
  });
  symlinkSync("../shared.tfstate", join(folder, "b/terraform.tfstate"));
  const { files } = await migrateIn(folder);
  assert.match(files["shared.tfstate"].error.message, /two root modules claim it/);
  assert.equal(files["b/other.tfstate"].outcome, "encrypted");
  assert.equal(readFileSync(join(folder, "shared.tfstate"), "utf8"), S);
});

test("a broken configuration fails its own files, and no stray state is encrypted on a guess", async () => {
  const folder = folderWith({
    "main.tf": keyed(1),
    "terraform.tfstate": S,
    "stray.tfstate": S,
    "broken/main.tf": "terraform { encryption {",
    "broken/tfplan": planArchive(),
    "unset/main.tf": `${local("path = var.path")}variable "path" {}`,
  });
  assert.deepEqual((await migrateIn(folder)).outcomes, {
    "terraform.tfstate": "encrypted",
    "stray.tfstate": "failed",
    "broken/tfplan": "failed",
    unset: "failed",
  });
});

test("a file is visited once whatever leads to it, and its links survive", needs("symlinks"), async () => {
  const outside = folderWith({ "real.json": S, "other/terraform.tfstate": S });
  const folder = folderWith({ "main.tf": keyed(1), "a.tfstate": S });
  symlinkSync(join(outside, "real.json"), join(folder, "terraform.tfstate"));
  symlinkSync("a.tfstate", join(folder, "0-soft.tfstate"));
  linkSync(join(folder, "a.tfstate"), join(folder, "hard.tfstate"));
  symlinkSync(".", join(folder, "loop"));
  symlinkSync(join(outside, "other"), join(folder, "away"));
  const { outcomes, summary } = await migrateIn(folder, { locations: [".", "a.tfstate", "loop"] });
  assert.deepEqual(outcomes, { "a.tfstate": "encrypted", "terraform.tfstate": "encrypted" });
  assert.match(summary.warnings.join(), /away: it links to a folder outside/);
  assert.ok(lstatSync(join(folder, "terraform.tfstate")).isSymbolicLink());
  for (const path of [join(folder, "hard.tfstate"), join(outside, "real.json")])
    assert.equal(file(readFileSync(path)).kind, "envelope");
});

const perWorkspace = (name, table) => `method "aes_gcm" "${name}" {
  keys = { for side in ["encryption_key", "decryption_key"] : side => [for i in range(32) : ${table}[terraform.workspace]] }
}\n`;
const BY_WORKSPACE = {
  "main.tf": terraform(
    perWorkspace("main", "{ dev = 1, prod = 2 }") + literalMethod("shared", 9) + bothTargets(["main", "shared"]),
  ),
};
const workspaces = () =>
  folderWith({
    ...BY_WORKSPACE,
    "terraform.tfstate.d/dev/terraform.tfstate": S,
    "terraform.tfstate.d/prod/terraform.tfstate": S,
  });

test("a state's workspace comes from its path, whichever is selected, and --workspace selects", async () => {
  const folder = workspaces();
  assert.deepEqual((await migrateIn(folder, { keys: { workspace: "prod" } })).outcomes, {
    "terraform.tfstate.d/prod/terraform.tfstate": "encrypted",
  });
  await migrateIn(folder, { keys: { env: { TF_WORKSPACE: "prod" } } });
  const written = snapshot(folder);
  const opens = async (byte, name) =>
    (await auditIn(folderWith({ "main.tf": keyed(byte), x: written[name] }))).outcomes.x;
  assert.equal(await opens(1, "terraform.tfstate.d/dev/terraform.tfstate"), "current");
  assert.equal(await opens(2, "terraform.tfstate.d/prod/terraform.tfstate"), "current");
});

test("a file that shows no workspace keeps the one that opens it; plaintext and a shared old key need --workspace", async () => {
  const folder = workspaces();
  await migrateIn(folder);
  writeFiles(folder, {
    tfplan: await sealWith({ "main.tf": keyed(2) }, planArchive()),
    copy: S,
    old: await sealWith({ "main.tf": keyed(9) }, S),
  });
  const { files } = await rotateIn(folder, { fromPlaintext: true });
  assert.deepEqual([files.tfplan.outcome, files.tfplan.workspace], ["rekeyed", "prod"]);
  for (const name of ["copy", "old"]) assert.match(files[name].error.message, /depends on the workspace/);

  const told = await rotateIn(folder, { fromPlaintext: true, keys: { workspace: "dev" } });
  assert.deepEqual([told.outcomes.copy, told.outcomes.old, told.outcomes.tfplan], ["encrypted", "rekeyed", "skipped"]);
  const { copy, old, tfplan } = (await auditIn(folder)).each((result) => `${result.status} ${result.workspace}`);
  assert.deepEqual([copy, old, tfplan], ["current dev", "current dev", "current prod"]);
});

test("shards split the files, keeping a state with its backups; globs leave files and folders out", async () => {
  const names = [..."abcdefgh"].flatMap((name) => [`${name}/terraform.tfstate`, `${name}/terraform.tfstate.backup`]);
  const folder = folderWith(Object.fromEntries(names.map((name) => [name, S])));
  const shards = [];
  for (const index of [1, 2, 3])
    shards.push(Object.keys((await auditIn(folder, { shard: { index, count: 3 } })).files));
  assert.deepEqual(shards.flat().sort(), names);
  for (const shard of shards)
    assert.ok(shard.length < names.length && shard.every((name) => shard.includes(name.replace(".backup", ""))));
  const { files } = await auditIn(folder, { exclude: ["*.backup", "a", "./b/", "[c-g]/**"] });
  assert.deepEqual(Object.keys(files), ["h/terraform.tfstate"]);
});

test("finding no file is a failure, and so is a backend that we cannot read", async () => {
  await assert.rejects(auditIn(folderWith({ "main.tf": keyed(1) })), /no state or plan was found/);
  const folder = folderWith({ "main.tf": 'terraform {\nbackend "oss" {}\n}', tfplan: planArchive() });
  assert.match((await auditIn(folder)).files["."].error.hint, /tofu state pull \|/);
  assert.deepEqual((await auditIn(folder, { keys: { local: true } })).outcomes, { tfplan: "plaintext" });
});

test("--target and --workspace select, and give no file another's key", async () => {
  const folder = workspaces();
  writeFiles(folder, { "prod.plan": planArchive("prod"), "dev.plan": planArchive("dev") });
  assert.deepEqual((await migrateIn(folder, { target: "plan", keys: { workspace: "dev" } })).outcomes, {
    "dev.plan": "encrypted",
    "prod.plan": "skipped",
    "terraform.tfstate.d/dev/terraform.tfstate": "skipped",
  });
});

test("a file named directly has the same owner, and another environment's state is not taken", async () => {
  const folder = folderWith({
    "main.tf": `${keyed(1)}${local('path = "${var.env}.tfstate"')}variable "env" { default = "dev" }`,
    "dev.tfstate": S,
    "prod.tfstate": S,
    "sub/main.tf": "",
    "sub/state.json": S,
  });
  assert.deepEqual((await auditIn(folder, { locations: ["sub/state.json"] })).each(place), {
    "sub/state.json": "sub null",
  });
  assert.deepEqual((await migrateIn(folder, { exclude: ["sub"] })).outcomes, {
    "dev.tfstate": "encrypted",
    "prod.tfstate": "failed",
  });
});

test("odd corners of a tree are reported or passed over, and never hang", needs("symlinks", "fifos"), async () => {
  const folder = folderWith({
    "keep/x.tfstate": S,
    ".out.0123456789ab.tofucrypt-tmp": S,
    "blank.tfstate": "\n",
    ".tf-prod/terraform.tfstate": SETTINGS,
    ".tf-prod/modules/m/terraform.tfstate": S,
    "piped/main.tf": keyed(1),
    "piped/x.tfstate": await sealWith({ "main.tf": keyed(1) }, S),
  });
  symlinkSync("keep/x.tfstate", join(folder, "latest.tfstate"));
  symlinkSync("unmounted/x", join(folder, "dangling.tfstate"));
  execFileSync("mkfifo", [join(folder, "piped/terraform.tfvars")]);
  assert.deepEqual((await auditIn(folder, { exclude: [join(folder, "keep")] })).outcomes, {
    ".out.0123456789ab.tofucrypt-tmp": "plaintext",
    "blank.tfstate": "unreadable",
    "dangling.tfstate": "unreadable",
    "piped/x.tfstate": "unreadable",
  });
});

test("a mistyped --workspace neither passes an audit nor becomes a key", async () => {
  const main = terraform(
    perWorkspace("main", "{ prod = 2, prd = 3 }") + literalMethod("old", 9) + bothTargets(["main", "old"]),
  );
  const old = await sealWith({ "main.tf": keyed(9) }, S);
  const folder = folderWith({ "main.tf": main, "terraform.tfstate.d/prod/terraform.tfstate": S, copy: S, old });
  const keys = { workspace: "prd" };
  await assert.rejects(auditIn(folder, { keys }), { message: /no state .* workspace prd/, hint: /default, prod/ });
  for (const workspace of ["", "..", "a/b"])
    await assert.rejects(auditIn(folder, { keys: { workspace } }), { code: "usage" });

  const locations = ["copy", "old"];
  const { files } = await migrateIn(folder, { keys, locations });
  for (const name of locations) assert.match(files[name].error.message, /no workspace prd/);
  const meant = await migrateIn(folder, { keys: { ...keys, env: { TF_WORKSPACE: "prd" } }, locations });
  assert.deepEqual(meant.outcomes, { copy: "encrypted", old: "rekeyed" });
});

test("encrypting one plan in place fails, instead of leaving another workspace's in plaintext", async () => {
  const folder = folderWith({ ...BY_WORKSPACE, tfplan: planArchive("prod") });
  const encrypt = async (workspace) => (await rewriteIn(folder, encryptInPlace, { keys: { workspace } })).files.tfplan;
  assert.match((await encrypt("dev")).error.message, /planned in the workspace prod/);
  assert.equal((await encrypt("prod")).outcome, "encrypted");
});

test("encrypt takes the workspace from its input's path before TF_WORKSPACE", async () => {
  const args = ["encrypt", "terraform.tfstate.d/prod/terraform.tfstate"];
  const { out } = await ok(tofucrypt(args, { cwd: workspaces(), env: { TF_WORKSPACE: "dev" } }));
  assert.equal((await auditIn(folderWith({ "main.tf": keyed(2), x: out }))).outcomes.x, "current");
});
