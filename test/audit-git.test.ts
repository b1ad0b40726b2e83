import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { chmodSync, existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzip, tar, zip } from "./support/archives.ts";
import { auditIn, sealWith } from "./support/engine.ts";
import { pathWith } from "./support/guide.ts";
import { needs } from "./support/platform.mjs";
import { folderWith, jsonLines, ok, run, snapshot, tofucrypt, writeFiles } from "./support/run.ts";
import { bothTargets, keyed, literalMethod, planArchive, state, terraform } from "./support/samples.ts";

const CONFIG = terraform(literalMethod("main", 1) + literalMethod("old", 2) + bothTargets(["main", "old"]));
const under = (byte, serial) => sealWith({ "main.tf": keyed(byte) }, state({ serial }));

/** A repository in which each commit is one day after the one before, from 2020-01-01. */
async function repository(...flags) {
  const cwd = folderWith({ "main.tf": CONFIG, ".gitignore": "main.tf" });
  let day = 0;
  const git = async (...args) => {
    const env = { GIT_COMMITTER_DATE: `${1577836800 + 86400 * day} +0000` };
    return (
      await ok(run("git", ["-c", "user.name=Test", "-c", "user.email=test@example.com", ...args], { cwd, env }))
    ).out.trim();
  };
  async function commit(files, ...removed) {
    writeFiles(cwd, files);
    for (const name of removed) rmSync(join(cwd, name));
    await git("add", "-A");
    await git("commit", "-qm", "Change");
    day++;
    return git("rev-parse", "HEAD");
  }
  await git("init", "-qb", "main", ...flags);
  return { cwd, git, commit };
}

async function searched(cwd, options) {
  const { files, summary } = await auditIn(cwd, { gitHistory: true, mayBeEmpty: true, ...options });
  const blobs = Object.values(files).filter(({ git }) => git);
  return {
    blobs,
    paths: blobs.map(({ git }) => git.path).sort(),
    summary,
    gaps: summary.notCovered.map(({ location, reason }) => `${location}: ${reason}`).join("\n"),
  };
}

for (const format of ["sha1", "sha256"]) {
  test(`a deleted state is found once, with its first commit and the refs that reach it (${format})`, async () => {
    const { cwd, git, commit } = await repository(`--object-format=${format}`);
    await commit({});
    await git("branch", "before");
    const first = await commit({ "old/é.tfstate": state() });
    await git("tag", "-am", "Release", "v1");
    await commit({ "moved.json": state() }, "old/é.tfstate");
    await commit({ "terraform.tfstate": await under(1, 9) }, "moved.json");
    const blob = await git("rev-parse", `${first}:old/é.tfstate`);
    const before = snapshot(cwd);

    assert.match((await ok(tofucrypt(["audit", "--no-git-history"], { cwd }))).out, /^Scope: .*no git history/m);
    const result = await tofucrypt(["audit", "--json"], { cwd });
    const [found, live, summary] = jsonLines(result);
    assert.deepEqual(
      [result.status, found.status, found.location, live.git],
      [2, "plaintext", `old/é.tfstate@${first.slice(0, 12)}`, null],
    );
    const refs = ["refs/heads/main", "refs/tags/v1"];
    assert.deepEqual(found.git, {
      repository: ".",
      blob,
      path: "old/é.tfstate",
      commit: first,
      date: "2020-01-02T00:00:00.000Z",
      moreRefs: 0,
      refs,
    });
    assert.match(summary.repositories[0].command, new RegExp(` ${blob} > .* git filter-repo --strip-blobs-with-ids `));
    assert.equal(summary.commit, await git("rev-parse", "HEAD"));
    assert.deepEqual(snapshot(cwd), before);
  });
}

test("branches, every entry of the stash, merges and replaced commits are searched", async () => {
  const { cwd, git, commit } = await repository();
  const root = await commit({});
  await git("checkout", "-qb", "side");
  const hidden = await commit({ side: state({ serial: 1 }) });
  await commit({}, "side");
  await git("checkout", "-q", "main");
  await commit({ other: "x" });
  await git("merge", "-q", "--no-ff", "--no-commit", "side");
  await commit({ merged: state({ serial: 2 }) });
  await commit({}, "merged");
  for (const serial of [3, 4]) {
    writeFiles(cwd, { [`stashed${serial}`]: state({ serial }) });
    await git("stash", "-u");
  }
  await git("replace", hidden, root);
  await git("checkout", "-q", "--detach");
  await commit({ detached: planArchive() });
  const { blobs } = await searched(cwd);
  const refs = Object.fromEntries(blobs.map(({ git }) => [git.path, git.refs.join(" ")]));
  assert.deepEqual(refs, {
    side: "refs/heads/main refs/heads/side refs/stash refs/stash@{1} HEAD",
    merged: "refs/heads/main refs/stash refs/stash@{1} HEAD",
    stashed3: "refs/stash@{1}",
    stashed4: "refs/stash",
    detached: "HEAD",
  });
});

test("a finding names ten refs, and counts the rest", async () => {
  const { cwd, git, commit } = await repository();
  await commit({ old: state() });
  for (let i = 10; i < 40; i++) await git("tag", `v${i}`);
  const [{ git: place }] = (await searched(cwd)).blobs;
  assert.deepEqual([place.refs.length, place.refs[0], place.moreRefs], [10, "refs/heads/main", 21]);
  assert.match((await tofucrypt(["audit", "--git-history"], { cwd })).out, /refs\/tags\/v11 and 28 more/);
});

test("of envelopes, those under an old key are findings, and those that no key opens are not covered", async () => {
  const { cwd, commit } = await repository();
  for (const [serial, byte] of [9, 9, 2, 1, 1].entries())
    await commit({ "terraform.tfstate": await under(byte, serial) });
  const { blobs, gaps, summary } = await searched(cwd);
  assert.deepEqual(
    blobs.map(({ status, serial, key }) => [status, serial, key.id]),
    [["fallback", 2, "method.aes_gcm.old"]],
  );
  assert.match(gaps, /^terraform.tfstate@\w+: it is an envelope that, like 1 more in git history, no given key opens/);
  assert.equal(summary.repositories[0].command.match(/\b[0-9a-f]{40}\b/g).length, 1);
});

test("archives in commits are searched, and a large or damaged one hides no later blob", async () => {
  const { cwd, commit } = await repository();
  const files = {
    "a.gz": gzip(randomBytes(3e6)),
    "b.tgz": gzip(await tar({ noise: randomBytes(1e6), s: state({ serial: 1 }) })),
    "c.gz": gzip(state()).subarray(0, 50),
    "d.zip": zip({ s: state({ serial: 2 }) }),
    e: randomBytes(1e6),
    f: "",
    g: state({ serial: 3 }),
  };
  await commit(files);
  await commit({}, ...Object.keys(files));
  const { blobs, gaps } = await searched(cwd);
  assert.deepEqual(
    blobs.map(({ location }) => location.replace(/@\w+/, "")),
    ["b.tgz!s", "d.zip!s", "g"],
  );
  assert.match(gaps, /^c.gz@\w+: .*damaged[^\n]*$/);
  assert.deepEqual((await searched(cwd, { exclude: ["*.zip"] })).paths, ["b.tgz", "g"]);
  const shards = [1, 2].map(async (index) => (await searched(cwd, { shard: { index, count: 2 } })).paths);
  assert.deepEqual((await Promise.all(shards)).flat().sort(), ["b.tgz", "d.zip", "g"]);
});

/** A repository whose first commit has a state, and whose second has not. */
async function withPastState() {
  const made = await repository();
  await made.commit({ "infra/s.tfstate": state(), "infra/README": "x" });
  await made.commit({}, "infra/s.tfstate");
  return made;
}

async function cloneOf({ cwd, git }, ...flags) {
  const folder = folderWith();
  await git("config", "uploadpack.allowFilter", "true");
  await git("clone", "-q", ...flags, `file://${cwd}`, folder);
  return folder;
}

test("the repository is found from a subfolder, from above, and bare", async () => {
  const made = await withPastState();
  const above = folderWith();
  await made.git("clone", "-q", ".", join(above, "inner"));
  for (const cwd of [join(made.cwd, "infra"), above, await cloneOf(made, "--mirror")])
    assert.deepEqual((await searched(cwd)).paths, ["infra/s.tfstate"], cwd);
});

test("a history that cannot be read in full is not covered", async () => {
  const made = await withPastState();
  assert.match((await searched(await cloneOf(made, "--depth=1"))).gaps, /^\.: it is a shallow clone/);
  assert.match(
    (await searched(await cloneOf(made, "--filter=blob:none"))).gaps,
    /lacks 1 of the blobs|could be read in full/,
  );
  assert.match((await searched(folderWith())).gaps, /not a git repository/);
  assert.match((await searched(made.cwd, { keys: { env: { PATH: folderWith() } } })).gaps, /git could not be run/);
  assert.equal((await searched((await repository()).cwd)).gaps, "");

  for (const object of ["HEAD~:infra/s.tfstate", "HEAD~:infra", "HEAD~", "HEAD"]) {
    const { cwd, git } = await withPastState();
    const id = await git("rev-parse", object);
    rmSync(join(cwd, ".git/objects", id.slice(0, 2), id.slice(2)));
    const { status, out } = await tofucrypt(["audit", "--git-history"], { cwd });
    assert.equal(status, 2, object);
    assert.match(out, /^stop: this folder: it (lacks|has no git history)/m, object);
  }

  await made.commit({ "big.tfstate": "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n" });
  assert.match((await searched(made.cwd)).gaps, /^big.tfstate@\w+: it is kept in Git LFS/);
});

test("nothing that the repository configures is run", needs("sh"), async () => {
  const made = await withPastState();
  await made.commit({ ".gitattributes": "* filter=x diff=x\n", "terraform.tfstate": state({ serial: 7 }) });
  const cwd = await cloneOf(made, "--filter=blob:none");
  const [program, mark] = ["program", "ran"].map((name) => join(cwd, ".git", name));
  const hooks = ["post-index-change", "reference-transaction", "pre-auto-gc"].map((name) => `hooks/${name}`);
  for (const name of ["program", ...hooks]) {
    writeFiles(join(cwd, ".git"), { [name]: `#!/bin/sh\necho "$0 $*" >> ${mark}\n` });
    chmodSync(join(cwd, ".git", name), 0o755);
  }
  const settings = [
    "core.fsmonitor",
    "core.pager",
    "filter.x.smudge",
    "filter.x.clean",
    "diff.x.textconv",
    "diff.x.command",
    "diff.external",
    "gpg.program",
    "remote.origin.uploadpack",
  ];
  for (const name of settings) await made.git("-C", cwd, "config", name, program);
  assert.equal((await tofucrypt(["audit", "--git-history"], { cwd })).status, 2);
  assert.equal(existsSync(mark), false);
  await run("git", ["log", "-p"], { cwd });
  assert.ok(existsSync(mark));
});

test("each blob is asked for once", needs("sh"), async () => {
  const { cwd, commit } = await repository();
  for (const name of ["a", "b", "c"]) await commit({ [name]: state(), [`${name}.txt`]: "same" });
  const real = (await run("sh", ["-c", "command -v git"])).out.trim();
  const spy = folderWith({
    git: `#!/bin/sh\ncase "$*" in *cat-file*) tee -a "$0.log" | ${real} "$@";; *) exec ${real} "$@";; esac\n`,
  });
  chmodSync(join(spy, "git"), 0o755);
  await searched(cwd, { keys: { env: { PATH: pathWith({ git: join(spy, "git") }) } } });
  assert.equal(readFileSync(join(spy, "git.log"), "utf8").trim().split("\n").length, 3);
});

test("what a clone lacks is not covered, and the hint fetches it", async () => {
  const made = await withPastState();
  const cwd = await cloneOf(made, "--single-branch");
  const audit = () => tofucrypt(["audit", "--no-keys", "--git-history"], { cwd });
  const [, command] = /only some branches.*\n +hint: run `(.*?)`/.exec((await audit()).out);
  await ok(run("sh", ["-ec", command], { cwd }));
  assert.doesNotMatch((await audit()).out, /not-covered/);

  await made.commit({ ".gitmodules": "" });
  await made.git("update-index", "--add", "--cacheinfo", `160000,${await made.git("rev-parse", "HEAD")},vendor`);
  assert.match((await searched(made.cwd)).gaps, /^vendor: it is a submodule that is not checked out/);
});

test("the command that strips blobs leaves a file with other text alone", async () => {
  const { cwd, commit } = await repository();
  await commit({ "pipeline.yml": `run: echo '${state()}' > stub.json\n` });
  const { status, out } = await tofucrypt(["audit", "--no-keys", "--git-history"], { cwd });
  assert.deepEqual([status, /strip-blobs/.test(out), /--replace-text/.test(out)], [2, false, true]);
});
