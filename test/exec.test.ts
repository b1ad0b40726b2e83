import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { sealWith } from "./support/engine.ts";
import { pathWith } from "./support/guide.ts";
import { KEY_PROGRAM } from "./support/programs.ts";
import {
  assertRefused,
  folderWith,
  ok,
  ROOT,
  run,
  snapshot,
  startTofucrypt,
  tofucrypt,
  until,
  writeFiles,
} from "./support/run.ts";
import { keyed, STATE_SECRET, state, target, terraform } from "./support/samples.ts";

const NAME = "terraform.tfstate";
const root = async (name, byte) => ({
  [`${name}/main.tf`]: keyed(byte),
  [`${name}/${NAME}`]: await sealWith({ "main.tf": keyed(byte) }, state({ lineage: name })),
});
const FILES = { ...(await root("a", 1)), ...(await root("b", 2)) };
const BUMP = 'sed -i.backup "s/serial\\": 3/serial\\": 4/"';

function setting(files = FILES) {
  const [cwd, scratch] = [folderWith(files), folderWith()];
  const options = { cwd, env: { TOFUCRYPT_TMPDIR: scratch, PATH: pathWith() } };
  const serial = async (name) => JSON.parse((await ok(tofucrypt(["decrypt", name], options))).out).serial;
  const assertNoPlaintext = () => {
    assert.deepEqual(readdirSync(scratch), []);
    assert.ok(!Object.values(snapshot(cwd)).some((bytes) => bytes.includes(STATE_SECRET)));
  };
  return { cwd, scratch, options, serial, assertNoPlaintext, exec: (...args) => tofucrypt(["exec", ...args], options) };
}
const sh = (script, ...args) => ["--", "sh", "-c", script, "sh", ...args];
const hinted = ({ err }) => err.match(/^ +tofucrypt push .*$/gm);

describe("exec", { concurrency: 2 }, () => {
  test("lends private copies without a shell, passes the status on, and leaves nothing", async () => {
    const { exec, assertNoPlaintext } = setting();
    const script = 'ls -ld "${1%/*/*}" "$1" | cut -c1-10; cat "${2#x=}"; echo "$3"; cp "$1" "$1.backup"; exit 7';
    const { status, out } = await exec("a", "b", ...sh(script, "{1}", "x={2}", "$(id); *"));
    assert.deepEqual([status, out], [7, `drwx------\n-rw-------\n${state({ lineage: "b" })}$(id); *\n`]);
    assertNoPlaintext();
  });

  test("a missing command, a wrong placeholder and a twice-named state are refused", async () => {
    const { exec, assertNoPlaintext } = setting();
    assertRefused(await exec("--write", "a", "--", "no-such-command", "{}"), 1, /command not found/);
    assertRefused(await exec("a", "--", "cat", "{2}"), 1, /\{2\} does not match exactly one location/);
    assertRefused(await exec("--write", "a", `a/${NAME}`, "--", "true"), 1, /named twice/);
    assertRefused(await exec("--write", "typo", "--", "true"), 1, /no such file/);
    assertNoPlaintext();
  });

  test("--write holds the locks, and stores each change under its own key", async () => {
    const { exec, serial, cwd, assertNoPlaintext } = setting();
    await ok(exec("--write", "a", `b/${NAME}`, ...sh(`tofucrypt rotate b; [ $? = 4 ] && ${BUMP} "$@"`, "{}")));
    assert.deepEqual([await serial("a"), await serial("b")], [4, 4]);
    assert.ok(!Object.keys(snapshot(cwd)).some((name) => name.includes("rescue")));
    assertNoPlaintext();
  });

  test("after a failed command the change is rescued, and the printed push stores it", async () => {
    const { exec, serial, options, assertNoPlaintext } = setting();
    const result = await exec("--write", "a", ...sh(`${BUMP} "$1"; exit 9`, "{}"));
    assert.deepEqual([result.status, await serial("a")], [9, 3]);
    assertNoPlaintext();
    await ok(run("sh", ["-c", hinted(result)[0]], options));
    assert.equal(await serial("a"), 4);
  });

  for (const [what, spoil, cause, rescues] of [
    ["an empty state", ': > "$2"', /left its copy empty/, 1],
    ["an invalid state", 'echo "{" >> "$2"', /invalid state/, 2],
    ["a change under the same serial", 'echo >> "$2"', /same serial/, 2],
  ]) {
    test(`${what} stores nothing at all`, async () => {
      const { exec, cwd, assertNoPlaintext } = setting();
      assertRefused(await exec("--write", "a", "b", ...sh(`${BUMP} "$1"; ${spoil}`, "{}")), 1, cause);
      const files = snapshot(cwd);
      for (const name of ["a", "b"]) assert.deepEqual(files[`${name}/${NAME}`], FILES[`${name}/${NAME}`]);
      assert.equal(Object.keys(files).filter((name) => name.includes("rescue")).length, rescues);
      assertNoPlaintext();
    });
  }

  test("without --write a change is rescued too, and the run fails", async () => {
    const { exec, serial, options, assertNoPlaintext } = setting();
    const result = await exec("a", ...sh(`${BUMP} "$1"`, "{}"));
    assert.deepEqual([result.status, await serial("a")], [1, 3]);
    assertNoPlaintext();
    await ok(run("sh", ["-c", hinted(result)[0]], options));
    assert.equal(await serial("a"), 4);
  });

  test("each location may have its own workspace or deployment, and no workspace is made by mistake", async () => {
    const inWorkspace = async (name, byte) => ({
      [`${name}/main.tf`]: keyed(byte),
      [`${name}/terraform.tfstate.d/${name}-prod/${NAME}`]: await sealWith(
        { "main.tf": keyed(byte) },
        state({ lineage: name }),
      ),
    });
    const manifest = ["a", "b"].map(
      (name) => `deployment "${name}/prod" {\ndir = "${name}"\nworkspace = "${name}-prod"\n}\n`,
    );
    const files = { ...(await inWorkspace("a", 1)), ...(await inWorkspace("b", 2)) };
    for (const [more, flags] of [
      [{}, ["--workspace=a-prod", "--workspace=b-prod"]],
      [{ "tofucrypt.hcl": manifest.join("") }, ["-d", "a/prod", "-d", "b/prod"]],
    ]) {
      const { exec, options } = setting({ ...files, ...more });
      await ok(exec("--write", "a", "b", ...flags, ...sh(`${BUMP} "$@"`, "{}")));
      for (const name of ["a", "b"]) {
        const { out } = await ok(tofucrypt(["decrypt", name, `--workspace=${name}-prod`], options));
        assert.equal(out, state({ lineage: name, serial: 4 }));
      }
    }
    const { exec, cwd } = setting(files);
    const before = snapshot(cwd);
    assertRefused(await exec("--write", "a", "b", "--workspace=a-prod", "--", "true"), 1, /^tofucrypt: b.*new-state/);
    assert.deepEqual(snapshot(cwd), before);
  });

  test("a copy that only gained a byte order mark does not hold another change back", async () => {
    const { exec, serial, cwd } = setting();
    const mark = `(printf '\\357\\273\\277'; cat "$2") > "$2.new"; mv "$2.new" "$2"`;
    const { err } = await ok(exec("--write", "a", "b", ...sh(`${BUMP} "$1"; ${mark}`, "{}")));
    assert.deepEqual([await serial("a"), err], [4, `a/${NAME}: stored\n`]);
    assert.deepEqual(snapshot(cwd)[`b/${NAME}`], FILES[`b/${NAME}`]);
    assert.ok(!Object.keys(snapshot(cwd)).some((name) => name.includes("rescue")));
  });

  test("the new keys are made before the command runs", async () => {
    const blocks =
      'key_provider "external" "k" { command = ["node", "key.mjs"] }\nmethod "aes_gcm" "m" { keys = key_provider.external.k }\n';
    const config = { "main.tf": terraform(blocks + target("state", ["m"])), "key.mjs": KEY_PROGRAM };
    const { exec, serial, cwd } = setting({ ...config, [NAME]: await sealWith(config, state()) });
    await ok(exec("--write", ".", ...sh(`rm key.mjs; ${BUMP} "$1"`, "{}")));
    writeFiles(cwd, config);
    assert.equal(await serial("."), 4);
  });

  test("a signal goes to the command, whose clean exit is stored", async () => {
    const { cwd, options, serial, assertNoPlaintext } = setting();
    const script = `trap '${BUMP} "$1"; exit 0' TERM; touch started; while :; do sleep 0.02; done`;
    const { child, done } = startTofucrypt(["exec", "--write", "a", ...sh(script, "{}")], options);
    await until(() => existsSync(join(cwd, "started")), "the command");
    child.kill("SIGTERM");
    await ok(done);
    assert.equal(await serial("a"), 4);
    assertNoPlaintext();
  });

  test("after SIGKILL the next run removes the folder, unless it holds an unsaved change", async () => {
    const { exec, scratch, cwd, options, serial } = setting();
    assert.equal((await exec("--write", "a", ...sh("kill -9 $PPID"))).signal, "SIGKILL");
    assert.match(
      (await exec("-C", "b", "--write", ".", ...sh(`${BUMP} "$1"; kill -9 $PPID`, "{}"))).err,
      /removed .*no unsaved change/,
    );
    // The hint is printed in another root module, which has a state at the same relative path.
    const elsewhere = { ...options, cwd: join(cwd, "a") };
    const { err } = await ok(tofucrypt(["exec", ".", "--", "true"], elsewhere));
    await ok(run("sh", ["-c", /unsaved change.*(tofucrypt push .*)$/m.exec(err)[1]], elsewhere));
    assert.deepEqual([await serial("a"), await serial("b")], [3, 4]);
    assert.equal(readdirSync(scratch).length, 1);
  });

  for (const [version, destination] of [
    ["v1", /-C FOLDER_OF_THAT_RUN$/],
    ["v2", / \/infra\/b\/terraform.tfstate -C \/infra$/],
  ]) {
    test(`the stored sample of a left folder is understood: ${version}`, async () => {
      const { exec, scratch } = setting();
      const manifest = (await ok(exec("a", ...sh('cat "${1%/*/*}/manifest.json"', "{}")))).out;
      const files = snapshot(join(ROOT, "test-vectors/exec-folders", version));
      const here = { ...JSON.parse(files["manifest.json"]), machine: JSON.parse(manifest).machine };
      writeFiles(join(scratch, "tofucrypt-exec-sample"), { ...files, "manifest.json": JSON.stringify(here) });
      const hints = (await ok(exec("a", "--", "true"))).err.match(/push \S+\/\d\/.*/g);
      assert.deepEqual(
        hints.map((hint) => /\/(\d)\//.exec(hint)[1]),
        ["2"],
      );
      assert.match(hints[0], destination);
    });
  }
});
