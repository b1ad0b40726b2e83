import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { after, describe, test } from "node:test";
import { audit } from "../src/index.ts";
import { startAws } from "./stand-ins/aws.ts";
import { startS3 } from "./stand-ins/s3.ts";
import { auditIn, countingPrimitives, sealWith } from "./support/engine.ts";
import { pathWith } from "./support/guide.ts";
import { needs } from "./support/platform.mjs";
import { BASE_ENV, folderWith, jsonLines, ok, run, tofucrypt, writeFiles } from "./support/run.ts";
import { bothTargets, keyed, literalMethod, passphraseMethod, state, terraform } from "./support/samples.ts";

// After a leak: what does the key open? interop/leak.test.ts has the whole drill, with real tofu.

const [s3, kms] = await Promise.all([startS3(), startAws()]);
after(() => Promise.all([s3.close(), kms.close()]));
const [LEAKED, FRESH] = ["canary-leaked-passphrase", "canary-fresh-passphrase"];
const ENV = { ...s3.fresh().env, AWS_ENDPOINT_URL_KMS: kms.url, LEAKED, FRESH, PATH: pathWith() };
const NAME = "terraform.tfstate";

const phrase = (name, text) => passphraseMethod(name, JSON.stringify(text));
const byKms = (name, id) => `key_provider "aws_kms" "${name}" {\nkms_key_id = "${id}"\nkey_spec = "AES_256"\n}
  method "aes_gcm" "${name}" { keys = key_provider.aws_kms.${name} }\n`;
const config = (...methods) =>
  terraform(methods.join("") + bothTargets(methods.map((text) => /"aes_gcm" "(\w+)"/.exec(text)[1])));
const GROUP = `key_provider "external" "group" { command = ["tofucrypt", "key-group", "keys.hcl"] }
  method "aes_gcm" "group" { keys = key_provider.external.group }\n`;
const providersOf = (...methods) => methods.map((text) => text.replace(/method "aes_gcm".*/, "")).join("");

/** Root modules by their names, each with a local state under its primary method. */
async function fleet(modules, more = {}) {
  const cwd = folderWith(more);
  for (const [name, files] of Object.entries(modules)) {
    const all = typeof files === "string" ? { "main.tf": files } : files;
    all[NAME] = await sealWith(all, state({ lineage: name }), { env: ENV });
    writeFiles(join(cwd, name), all);
  }
  return { cwd, ...commandsIn(cwd) };
}

function commandsIn(cwd, env) {
  async function to(line) {
    const result = await tofucrypt(line.split(" "), { cwd, env: { ...ENV, ...env } });
    assert.doesNotMatch(result.out + result.err, /canary/);
    return result;
  }
  const summary = async (line) => jsonLines(await to(`${line} --json`)).at(-1);
  /** An audit with no flags, in this process. */
  const audited = async () =>
    (await Readable.from(audit({ dir: cwd, env: { ...BASE_ENV, ...ENV, ...env } })).toArray()).at(-1);
  const stops = async (line) => stopsIn(await (line ? summary(line) : audited()));
  return { to, summary, audited, stops };
}

const stopsIn = ({ findings }) =>
  findings.flatMap(({ level, code, locations }) => (level === "stop" ? `${code} ${locations}` : []));

describe("an old key", { concurrency: 2 }, () => {
  test("that is still a module's primary fails, and costs no further derivation", async () => {
    const { cwd, stops, summary } = await fleet({ app: config(phrase("a", LEAKED)), net: config(phrase("n", FRESH)) });
    assert.deepEqual(await stops(), []);
    const withOld = await summary("audit --from-passphrase-env LEAKED");
    assert.deepEqual(stopsIn(withOld), [`old-key-opens app/${NAME}`]);
    assert.deepEqual(withOld.oldKeys, [
      { name: "--from-passphrase-env LEAKED", source: "flag", deployments: ["app", "net"], files: 1 },
    ]);
    const { derivations, primitives } = countingPrimitives();
    await auditIn(cwd, { keys: { primitives, fromPassphrases: [LEAKED, `${LEAKED}-2`] } });
    assert.equal(derivations.length, 2);
  });

  for (const [kind, old, fresh] of [
    ["passphrase", (name) => phrase(name, LEAKED), phrase("new", FRESH)],
    ["KMS key", (name) => byKms(name, "alias/other"), byKms("new", "alias/states")],
    ["written-out key", (name) => literalMethod(name, 1), literalMethod("new", 2)],
  ])
    test(`that is one module's fallback ${kind} is tried on the others, and is not called unused`, async () => {
      const { cwd, audited } = await fleet({ app: config(old("app")), net: config(fresh, old("old")) });
      const before = await audited();
      assert.deepEqual([stopsIn(before), before.unusedFallbacks], [[`old-key-opens app/${NAME}`], []]);
      writeFiles(cwd, { "app/main.tf": config(fresh), [`app/${NAME}`]: readFileSync(join(cwd, "net", NAME)) });
      const { passed, unusedFallbacks } = await audited();
      assert.deepEqual([passed, unusedFallbacks.map(({ method }) => method)], [true, ["method.aes_gcm.old"]]);
    });

  test("is found as a member of a key group, under any name", async () => {
    const keys = providersOf(phrase("alice", LEAKED), byKms("cloud", "alias/states"));
    const { stops, to } = await fleet(
      { app: { "main.tf": config(GROUP), "keys.hcl": keys } },
      { "old/same.tf": config(byKms("x", "alias/states")), "old/other.tf": config(byKms("x", "alias/other")) },
    );
    for (const flags of ["--from-passphrase-env LEAKED", "--from-config old/same.tf"])
      assert.deepEqual(await stops(`audit app ${flags}`), [`old-key-opens app/${NAME}`], flags);
    await ok(to("audit app --from-passphrase-env FRESH --from-config old/other.tf"));
    assert.match((await ok(to(`audit app/${NAME} --passphrase-env LEAKED`))).out, /^current /m);
    assert.equal((await to(`rotate app/${NAME} --passphrase-env LEAKED`)).status, 1);
    assert.equal((await to(`audit app/${NAME} --passphrase-env FRESH`)).status, 2);
  });

  test("is not what old inputs leave unchanged", async () => {
    const own = (text) => ({
      "main.tf": `variable "p" {}\n${config(passphraseMethod("main", "var.p"))}`,
      "terraform.tfvars": `p = "${text}"`,
    });
    const { stops } = await fleet(
      { app: own(FRESH), net: config(byKms("main", "alias/states")), web: own(LEAKED) },
      { "../old.tfvars": `p = "${LEAKED}"` },
    );
    assert.deepEqual(await stops("audit --from-var-file ../old.tfvars"), [`old-key-opens web/${NAME}`]);
  });

  test("that cannot be tried is not covered", async () => {
    const { stops, cwd } = await fleet({ app: config(byKms("new", "alias/states")) });
    writeFiles(cwd, { "app/main.tf": config(byKms("new", "alias/states"), byKms("old", "alias/missing")) });
    assert.deepEqual(await stops(), [`not-covered app/${NAME}`]);
  });
});

describe("git history", { concurrency: 2 }, () => {
  const commit = "git add -A; git -c user.name=Test -c user.email=test@example.com commit -qm Change";

  test("gives away a passphrase that was once committed", needs("sh"), async () => {
    const main = `variable "p" {}\n${config(passphraseMethod("main", '"${var.p}-prod"'))}`;
    const { cwd, stops, to } = await fleet({ app: { "main.tf": main, "terraform.tfvars": `p = "${LEAKED}"` } });
    const shell = (script) => ok(run("sh", ["-ec", script], { cwd }));
    await shell(`git init -q; ${commit}`);
    assert.deepEqual(await stops(), [`key-in-git app/${NAME}`]);
    await shell(`git rm -q --cached app/terraform.tfvars; echo '*.tfvars' > .gitignore; ${commit}`);
    assert.match(
      (await to("audit")).out,
      /its passphrase stands in git history, in app\/terraform\.tfvars@\w{12} \[key-in-git\]/,
    );
    await ok(to("audit --no-git-history"));
    writeFiles(cwd, { "app/terraform.tfvars": `p = "${FRESH}"`, "../was.tfvars": `p = "${LEAKED}"` });
    await ok(to("migrate --from-var-file ../was.tfvars"));
    await ok(to("audit"));
  });

  test("holds a deleted module's state that another's fallback opens", needs("sh"), async () => {
    const both = config(literalMethod("new", 2), literalMethod("old", 1));
    const { cwd, stops } = await fleet({ gone: keyed(1), app: both });
    await ok(run("sh", ["-ec", `echo main.tf > .gitignore; git init -q; ${commit}; rm -r gone; ${commit}`], { cwd }));
    assert.match((await stops()).join(), /^fallback gone\/terraform\.tfstate@\w+$/);
  });

  test("is named in the evidence, with who ran the audit, its flags and each file's digest", needs("sh"), async () => {
    const { cwd } = await fleet({ ".": keyed(1) });
    const remote = "git remote add origin https://bot:canary-token@git.example.com/infra.git";
    await ok(run("sh", ["-ec", `git init -q; ${remote}`], { cwd }));
    const { to } = commandsIn(cwd, { GITHUB_ACTOR: "release-bot" });
    const flags = "--var p=canary-secret --from-passphrase-env LEAKED --accept no-state --no-history";
    const [file, summary] = jsonLines(await ok(to(`audit ${flags} --json`)));
    const digest = createHash("sha256")
      .update(readFileSync(join(cwd, NAME)))
      .digest("hex");
    const expected = [
      "https://git.example.com/infra.git",
      "release-bot",
      flags.replace("canary-secret", "..."),
      digest,
    ];
    assert.deepEqual([summary.repository, summary.user, summary.flags.join(" "), file.sha256], expected);
    const page = (await ok(to(`audit ${flags} --format html`))).out;
    for (const text of [...expected.with(2, "--no-history"), "--from-passphrase-env LEAKED opens no file"])
      assert.ok(page.includes(text), text);
  });
});

describe("with no checkout", { concurrency: 2 }, () => {
  async function bucketWith(states, files) {
    const { name, bucket, env } = s3.fresh();
    for (const [key, method] of Object.entries(states))
      bucket.put(key, await sealWith({ "main.tf": config(method) }, state({ lineage: key }), { env: ENV }));
    const cwd = folderWith(files);
    const names = () => Object.keys(states).map((key) => Object.keys(JSON.parse(bucket.current(key).body).meta).join());
    return { url: `s3://${name}/`, cwd, env, bucket, names, ...commandsIn(cwd, env) };
  }
  const TEAMS = { a: byKms("main", "alias/states"), b: byKms("payments", "alias/states") };
  const NAMES = ["key_provider.aws_kms.main", "key_provider.aws_kms.payments"];
  const WRITE = "--config key.hcl --no-lock-table";
  const bare = (text) => text.replace(/^terraform {\n {2}encryption {|}\n}\n$/g, "");

  test("one key file audits and rotates every state, and each keeps its provider's name", async () => {
    const { url, cwd, env, to, names, bucket } = await bucketWith(TEAMS, {
      "key.hcl": bare(config(byKms("k", "alias/states"))),
    });
    await ok(to(`audit ${url} --config key.hcl --strict`));
    const before = bucket.current("b").body;
    await ok(to(`rotate ${url} ${WRITE} --strict`));
    assert.notDeepEqual(bucket.current("b").body, before);
    assert.deepEqual(names(), NAMES);
    const statuses = [];
    for await (const { status } of audit({
      dir: cwd,
      locations: [url],
      configFile: "key.hcl",
      history: false,
      env: { ...BASE_ENV, ...ENV, ...env },
    }))
      statuses.push(status);
    assert.deepEqual(statuses, ["current", "current", undefined]);
  });

  test("a move to another key keeps the names too, and says what each owner needs", async () => {
    const keys = bare(config(byKms("next", "alias/other"), byKms("last", "alias/states")));
    const { url, to, names } = await bucketWith(TEAMS, { "key.hcl": keys });
    assert.match(
      (await ok(to(`migrate ${url} ${WRITE}`))).err,
      /b: .* needs that key as key_provider\.aws_kms\.payments/,
    );
    assert.deepEqual(names(), NAMES);
    await ok(to(`scrub ${url} ${WRITE} --yes`));
    await ok(to(`audit ${url} --config key.hcl`));
  });

  test("a module's own configuration still renames its provider", async () => {
    const keys = bare(config(byKms("next", "alias/states"), byKms("main", "alias/states")));
    const { url, to, names } = await bucketWith({ a: TEAMS.a }, { "key.hcl": keys });
    await ok(to(`migrate ${url} ${WRITE}`));
    assert.deepEqual(names(), ["key_provider.aws_kms.next"]);
  });

  test("a module's own state is never opened by type", async () => {
    const { cwd, to } = await fleet({ ".": config(TEAMS.b) });
    writeFiles(cwd, { "main.tf": config(TEAMS.a) });
    assert.match((await to("audit")).out, /^unreadable /m);
  });

  test("--only-key leaves the states under other keys alone, and list tells what each file claims", async () => {
    const states = { ...TEAMS, c: byKms("main", "alias/other"), d: phrase("main", FRESH) };
    const { url, to, bucket } = await bucketWith(states, { "key.hcl": bare(config(byKms("k", "alias/states"))) });
    assert.equal((await to(`audit ${url} --config key.hcl`)).status, 2);
    const only = "--only-key arn:aws:kms:*";
    assert.match(
      (await ok(to(`audit ${url} --config key.hcl ${only}`))).out,
      /c and 1 more: it was left out.*only states under arn/s,
    );
    const before = Object.keys(states).map((key) => bucket.current(key).body);
    await ok(to(`rotate ${url} ${WRITE} ${only}`));
    assert.deepEqual(
      Object.keys(states).map((key, i) => bucket.current(key).body === before[i]),
      [false, false, true, true],
    );
    const { status, err } = await to(`rotate ${url} ${WRITE} --only-key typo`);
    assert.deepEqual([status, /the keys here are arn:/.test(err)], [1, true], err);

    const listed = jsonLines(await ok(to(`list ${url} --json`))).slice(0, -1);
    assert.deepEqual(
      listed.map(({ backend, keyProviders }) => `${backend} ${keyProviders}`),
      [...NAMES, NAMES[0], "key_provider.pbkdf2.main"].map((name) => `s3 ${name}`),
    );
  });
});
