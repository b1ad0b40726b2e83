import assert from "node:assert/strict";
import { chmodSync, existsSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { LocalStore } from "../src/stores/local/store.ts";
import { sealWith } from "./support/engine.ts";
import { needs } from "./support/platform.mjs";
import {
  assertRefused,
  BASE_ENV,
  CLI,
  faultAt,
  folderWith,
  jsonLines,
  NPM_CLI,
  ok,
  ROOT,
  run,
  snapshot,
  startTofucrypt,
  tofucrypt,
  until,
} from "./support/run.ts";
import {
  bothTargets,
  keyed,
  literalMethod,
  PASSPHRASE,
  passphraseMethod,
  planArchive,
  STATE_SECRET,
  state,
  target,
  terraform,
  UNENCRYPTED,
} from "./support/samples.ts";

const NAME = "terraform.tfstate";
const S = state();
const under = (byte, content = S) => sealWith({ "main.tf": keyed(byte) }, content);
const preload = (name) => ({
  NODE_OPTIONS: `${BASE_ENV.NODE_OPTIONS} --require ${JSON.stringify(join(ROOT, "test/support", name))}`,
});

describe("audit", { concurrency: 2 }, () => {
  test("each status, and the exit code that it causes", async () => {
    const config = terraform(literalMethod("main", 1) + literalMethod("old", 2) + bothTargets(["main", "old"]));
    const cases = {
      current: [await under(1), 0],
      empty: ["", 0],
      plaintext: [S, 2],
      fallback: [await under(2), 2],
      unreadable: [await under(3), 2],
    };
    for (const [status, [content, code]] of Object.entries(cases)) {
      const result = await tofucrypt(["audit", "--json"], { cwd: folderWith({ "main.tf": config, [NAME]: content }) });
      const [entry, summary] = jsonLines(result);
      assert.deepEqual([result.status, entry.status, summary.counts[status]], [code, status, 1]);
    }
  });

  test("findings on exposed files name no value", needs("sh", "modes"), async () => {
    const attributes = [
      [
        { type: "get_attr", value: "tags" },
        { type: "index", value: { value: STATE_SECRET, type: "string" } },
      ],
    ];
    const instances = [{ index_key: "a", attributes: { password: STATE_SECRET }, sensitive_attributes: attributes }];
    const content = JSON.stringify({
      ...JSON.parse(S),
      resources: [{ module: "module.m", mode: "managed", type: "db", name: "x", instances }],
    });
    const cwd = folderWith({ "main.tf": keyed(1), [NAME]: content, "sub/tfplan": planArchive() });
    chmodSync(join(cwd, NAME), 0o644);
    chmodSync(join(cwd, "sub/tfplan"), 0o600);
    await ok(run("sh", ["-c", "git init -q && git add sub"], { cwd }));
    const result = await tofucrypt(["audit", "--json", "--secrets"], { cwd });
    assert.deepEqual(
      jsonLines(result)
        .slice(0, 2)
        .map(({ findings, secrets }) => [...findings.map(({ code }) => code), ...secrets]),
      [
        ["tracked-by-git", "output.password"],
        ["readable-by-others", 'module.m.db.x["a"].tags[*]', "output.password"],
      ],
    );
    assert.ok(!(result.out + result.err).includes(STATE_SECRET));
  });

  test("a derivation below the configured one is exit 2 until it is rotated", async () => {
    const config = (more) => ({
      "main.tf": terraform(passphraseMethod("main", undefined, more) + bothTargets(["main"])),
    });
    const cwd = folderWith({ ...config(), [NAME]: await sealWith(config("salt_length = 8"), S) });
    const { status, out } = await tofucrypt(["audit"], { cwd });
    assert.equal(status, 2);
    assert.match(out, /current .* 8-byte salt instead of 32/);
    await ok(tofucrypt(["rotate"], { cwd }));
    await ok(tofucrypt(["audit"], { cwd }));
  });

  test("advice exits 0 unless --strict, and unused fallbacks need a whole run", async () => {
    const cwd = folderWith({
      "main.tf": terraform(
        literalMethod("main") +
          literalMethod("old", 2) +
          UNENCRYPTED +
          target("state", ["main", "old", "unencrypted.plain"]) +
          target("plan", ["main"]),
      ),
      ".terraform/terraform.tfstate": `{"version":3,"backend":{"type":"s3","config":{"key":"k","secret_key":"${STATE_SECRET}"}}}`,
      [NAME]: await under(1),
    });
    const { out } = await tofucrypt(["audit"], { cwd });
    for (const advice of [
      /^stop: .*no longer configured/m,
      /^note: .*in plaintext \(secret_key\)/m,
      /^note: .*unencrypted fallback/m,
    ])
      assert.match(out, advice);
    assert.ok(!out.includes(STATE_SECRET));
    // The states of the backend that was configured before may still need the fallback.
    assert.doesNotMatch(out, /is not used/);
    rmSync(join(cwd, ".terraform"), { recursive: true });
    assert.match(
      (await ok(tofucrypt(["audit"], { cwd }))).out,
      /method.aes_gcm.old is not used by the 1 file.*\n.*may still need/,
    );
    assert.equal((await tofucrypt(["audit", "--strict"], { cwd })).status, 2);
    assert.equal(
      jsonLines(await ok(tofucrypt(["audit", "--json", "--exclude", "x"], { cwd })))[1].unusedFallbacks,
      null,
    );
  });

  test("--no-keys runs no configured program; without it a failing one is exit 1", async () => {
    const provider =
      'key_provider "external" "k" { command = ["touch", "ran"] }\nmethod "aes_gcm" "m" { keys = key_provider.external.k }\n';
    const cwd = folderWith({ "main.tf": terraform(provider + bothTargets(["m"])), [NAME]: await under(1) });
    assert.equal(jsonLines(await ok(tofucrypt(["audit", "--no-keys", "--json"], { cwd })))[0].status, "encrypted");
    assert.equal(existsSync(join(cwd, "ran")), false);
    assert.equal((await tofucrypt(["audit"], { cwd })).status, 1);
  });

  test("a file's name stays text in every format", needs("posixPaths"), async () => {
    const name = '<img src=x onerror=a()>"&\x1b[2J\n.tfstate';
    const cwd = folderWith({ [name]: S });
    const output = async (format) => (await tofucrypt(["audit", "--format", format], { cwd })).out;
    assert.ok((await output("table")).includes('"&\\u001b[2J\\u000a.tfstate'));
    assert.equal(jsonLines({ out: await output("json") })[0].location, name);
    const page = await output("html");
    assert.ok(page.includes("&#60;img src=x onerror=a()&#62;&#34;&#38;\\u001b"));
    assert.doesNotMatch(page, /<img|<script|https?:/);
  });
});

describe("rewriting", { concurrency: 2 }, () => {
  test("a dry run exits 2 while there is work", async () => {
    const cwd = folderWith({ "main.tf": keyed(1), [NAME]: S });
    const migrate = (...flags) => tofucrypt(["migrate", "--from-plaintext", ...flags], { cwd });
    assert.deepEqual(
      [(await migrate("--dry-run")).status, (await migrate()).status, (await migrate("--dry-run")).status],
      [2, 0, 0],
    );
  });

  test("files that fail alike are each named, and share one hint", async () => {
    const { err } = await tofucrypt(["migrate"], { cwd: folderWith({ a: S, b: S }) });
    assert.match(err, /^tofucrypt: [ab]: no encryption block.*\nhint: .*tofucrypt init.*\ntofucrypt: [ab]: .*\n$/);
  });

  test("--in-place uses the owner's key; reading uses the working folder's", async () => {
    const cwd = folderWith({ "main.tf": keyed(1), "sub/main.tf": keyed(2), [`sub/${NAME}`]: S });
    await ok(tofucrypt(["encrypt", "--in-place", `sub/${NAME}`], { cwd }));
    assertRefused(await tofucrypt(["encrypt", "--in-place", `sub/${NAME}`], { cwd }), 1, /already encrypted/);
    assertRefused(await tofucrypt(["decrypt", `sub/${NAME}`], { cwd }), 3, /no method opens/);
    assert.equal((await ok(tofucrypt(["decrypt", "sub"], { cwd }))).out, S);
    await ok(tofucrypt(["decrypt", "--in-place", `sub/${NAME}`, "--accept=tofu-would-fail"], { cwd }));
    assert.equal(readFileSync(join(cwd, "sub", NAME), "utf8"), S);
  });

  test("enforced refuses decrypt --in-place", async () => {
    const cwd = folderWith({ "main.tf": keyed(1, "enforced = true"), [NAME]: await under(1) });
    assertRefused(await tofucrypt(["decrypt", "--in-place", NAME], { cwd }), 1, /enforced/);
  });

  test(
    "a second process of ours is held off with exit 4, and an unlocked writer's change is kept",
    needs("advisoryLocks"),
    async () => {
      const cwd = folderWith({ "main.tf": keyed(1), [NAME]: await under(1) });
      const first = startTofucrypt(["rotate"], { cwd, env: faultAt("pause", 2) });
      await until(() => existsSync(join(cwd, `.${NAME}.tofucrypt-journal.tofucrypt-tmp`)), "the journal");
      const second = await tofucrypt(["rotate"], { cwd });
      writeFileSync(join(cwd, NAME), state({ serial: 4 }));
      writeFileSync(join(cwd, "resume"), "");
      const { status, err } = await first.done;
      assert.deepEqual([second.status, status], [4, 4]);
      assert.match(err, /changed while we worked/);
      assert.equal(readFileSync(join(cwd, NAME), "utf8"), state({ serial: 4 }));
      assert.deepEqual(Object.keys(snapshot(cwd)), ["main.tf", "resume", NAME]);
    },
  );

  test("without the native lock, writing needs --no-lock and reading does not", async () => {
    const options = { cwd: folderWith({ "main.tf": keyed(1), [NAME]: await under(1) }), env: preload("no-addons.cjs") };
    const { status, err } = await tofucrypt(["rotate"], options);
    assert.equal(status, 1);
    // An executable holds the build for its platform, so there the fault can be mended, and the lock should stay.
    assert.match(err, CLI === NPM_CLI ? /no native build/ : /its addon cannot be unpacked/);
    assert.equal(/^hint: .*--no-lock/m.test(err), CLI === NPM_CLI);
    for (const args of [["audit"], ["rotate", "--no-lock"], ["decrypt", NAME]]) await ok(tofucrypt(args, options));
  });

  test("a read-only file and an unreadable folder fail alone", needs("modes", "linux"), async () => {
    const cwd = folderWith({
      "main.tf": keyed(1),
      "a.tfstate": S,
      "read-only.tfstate": S,
      "done.tfstate": await under(1),
      "shut/x": "",
    });
    const modes = { "read-only.tfstate": 0o444, "done.tfstate": 0o444, shut: 0 };
    for (const [name, mode] of Object.entries(modes)) chmodSync(join(cwd, name), mode);
    // Permissions do not bind root until it gives up these capabilities.
    const bound = process.getuid() === 0 ? ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] : ["env"];
    const result = await run(bound[0], [...bound.slice(1), CLI, "migrate", "--from-plaintext", "--json"], {
      cwd,
    });
    chmodSync(join(cwd, "shut"), 0o700);
    const outcomes = Object.fromEntries(
      jsonLines(result)
        .slice(0, -1)
        .map(({ location, outcome }) => [location, outcome]),
    );
    assert.deepEqual(outcomes, {
      "a.tfstate": "encrypted",
      "done.tfstate": "current",
      "read-only.tfstate": "failed",
      shut: "failed",
    });
    assert.equal(result.status, 1);
    assert.equal(readFileSync(join(cwd, "read-only.tfstate"), "utf8"), S);
  });
});

describe("init", () => {
  test("writes a configuration that checks, once", async () => {
    const cwd = folderWith();
    assert.match((await ok(tofucrypt(["init"], { cwd }))).err, /TF_VAR_state_passphrase/);
    assert.match(readFileSync(join(cwd, "encryption.tofu"), "utf8"), /ephemeral += true.*enforced = true/s);
    await ok(tofucrypt(["check"], { cwd, env: { TF_VAR_state_passphrase: "a-made-up-passphrase" } }));
    assertRefused(await tofucrypt(["init", "-o", "second.tofu"], { cwd }), 1, /exists already, at encryption.tofu/);
  });

  test("warns in a folder that is no module, and mentions -reconfigure where there is a backend", async () => {
    const cwd = folderWith({
      "local/main.tf": "",
      "remote/main.tf": 'terraform {\nbackend "s3" {}\n}\n',
      "unit/terragrunt.hcl": 'terraform { source = "../local" }',
    });
    const said = {};
    for (const folder of [".", "local", "remote", "unit"])
      said[folder] = (await ok(tofucrypt(["-C", folder, "init"], { cwd }))).err;
    const saying = (text) => Object.keys(said).filter((folder) => said[folder].includes(text));
    assert.deepEqual([saying("has no .tf files"), saying("-reconfigure")], [["."], ["remote"]]);
  });

  test("is checked from a folder above that has no configuration", async () => {
    const options = {
      cwd: folderWith({ "a/main.tf": "", "b/main.tf": "" }),
      env: { TF_VAR_state_passphrase: "short" },
    };
    assertRefused(await tofucrypt(["check"], options), 1, /no root module was found/);
    for (const folder of ["a", "b"]) await ok(tofucrypt(["-C", folder, "init"], options));
    assert.match((await tofucrypt(["check"], options)).out, /^2 deployments: 2 failed$/m);
    options.env.TF_VAR_state_passphrase = "a-made-up-passphrase";
    assert.match((await ok(tofucrypt(["check"], options))).out, /^2 deployments: 2 valid$/m);
  });

  test("never hides or replaces a file", async () => {
    for (const [name, cause] of [
      ["encryption.tf", /would hide encryption.tf/],
      ["encryption.tofu", /exists already/],
    ]) {
      const cwd = folderWith({ [name]: "# mine" });
      assertRefused(await tofucrypt(["init"], { cwd }), 1, cause);
      assert.deepEqual(snapshot(cwd), { [name]: Buffer.from("# mine") });
    }
  });
});

describe("-o onto a file that matters", { concurrency: 2 }, () => {
  test("a stored state is written under its lock, and never as plaintext under enforced", async () => {
    const cwd = folderWith({
      "main.tf": keyed(1, "enforced = true"),
      [NAME]: await under(1),
      in: state({ serial: 4 }),
      sealed: await under(1),
    });
    const { ino } = statSync(join(cwd, NAME));
    const held = await new LocalStore({ folder: cwd }).lock(join(cwd, NAME));
    assertRefused(await tofucrypt(["encrypt", "in", "-o", NAME], { cwd }), 4, /locked/);
    await held.release();
    assertRefused(await tofucrypt(["decrypt", "sealed", "-o", NAME], { cwd }), 1, /enforced/);
    assertRefused(
      await tofucrypt(["encrypt", "in", "-o", NAME, "--workspace", "dev"], { cwd }),
      1,
      /workspace default/,
    );
    assertRefused(
      await tofucrypt(["decrypt", "sealed", "-o", "main.tf"], { cwd }),
      1,
      /configuration or variable file/,
    );
    await ok(tofucrypt(["encrypt", "in", "-o", NAME], { cwd }));
    assert.deepEqual([statSync(join(cwd, NAME)).ino, JSON.parse(readFileSync(join(cwd, NAME))).serial], [ino, 4]);
  });

  test("another root module's state gets neither this folder's key nor plaintext against its rule", async () => {
    const theirs = { "sub/main.tf": keyed(2, "enforced = true"), [`sub/${NAME}`]: await under(2) };
    const cwd = folderWith({ "main.tf": keyed(1), in: S, ...theirs });
    const before = snapshot(cwd);
    assertRefused(await tofucrypt(["encrypt", "in", "-o", `sub/${NAME}`], { cwd }), 1, /state of sub.*\nhint: .*push/);
    writeFileSync(join(cwd, "in"), await under(1));
    assertRefused(await tofucrypt(["decrypt", "in", "-o", `sub/${NAME}`], { cwd }), 1, /enforced/);
    assert.deepEqual(readFileSync(join(cwd, "sub", NAME)), before[`sub/${NAME}`]);
  });

  test("a passphrase flag does not lift the owner's enforced", async () => {
    const config = { "main.tf": terraform(passphraseMethod("main") + bothTargets(["main"], "enforced = true")) };
    const options = { cwd: folderWith({ ...config, [NAME]: await sealWith(config, S) }), env: { P: PASSPHRASE } };
    assertRefused(await tofucrypt(["decrypt", "--in-place", NAME, "--passphrase-env", "P"], options), 1, /enforced/);
  });
});
