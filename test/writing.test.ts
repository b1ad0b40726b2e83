import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { startS3 } from "./stand-ins/s3.ts";
import { migrateIn, runIn, sealWith } from "./support/engine.ts";
import { pathWith } from "./support/guide.ts";
import { needs } from "./support/platform.mjs";
import { assertRefused, CHECKOUT, folderWith, ok, run, snapshot, tofucrypt, writeFiles } from "./support/run.ts";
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

// The rules about writing that test/interop/whose-key.test.ts does not cross with every command.

const NAME = "terraform.tfstate";
const S = state();
const under = (byte, content = S) => sealWith({ "main.tf": keyed(byte) }, content);
const byVariable = (declaration = "") =>
  `variable "p" {${declaration}}\n${terraform(passphraseMethod("main", "var.p") + bothTargets(["main"]))}`;

describe("-o", { concurrency: 2 }, () => {
  test("no report goes over a state or a plan, and no plan over a state", async () => {
    const files = { [NAME]: await under(1), "sub/pulled.json": S, saved: planArchive(), "cut.tfstate": S.slice(0, 9) };
    const cwd = folderWith({ "main.tf": keyed(1), in: await under(1), plan: await under(1, planArchive()), ...files });
    const before = snapshot(cwd);
    for (const name of [...Object.keys(files), `terraform.tfstate.d/new/${NAME}`])
      assertRefused(await tofucrypt(["audit", "in", "-o", name], { cwd }), 1, /a state or a plan/);
    assertRefused(await tofucrypt(["decrypt", "plan", "-o", NAME], { cwd }), 1, /output is a plan/);
    assert.deepEqual(snapshot(cwd), before);
    for (const _ of [1, 2]) await ok(tofucrypt(["audit", "in", "-o", "report"], { cwd }));
  });

  test("over a state in use it has the guards of push, and keeps that state encrypted", async () => {
    for (const current of [await under(1), S]) {
      const cwd = folderWith({ "main.tf": keyed(1), [NAME]: current, in: await under(1, state({ serial: 1 })) });
      const [before, words] = [snapshot(cwd), ["decrypt", "in", "-o", NAME]];
      assertRefused(await tofucrypt(words, { cwd }), 1, /\[older-state\].*\[tofu-would-fail\]/s);
      assert.deepEqual(snapshot(cwd), before);
      const { err } = await ok(tofucrypt([...words, "--allow-older", "--accept=tofu-would-fail"], { cwd }));
      assert.equal(JSON.parse(readFileSync(join(cwd, NAME))).outputs.password.value, STATE_SECRET);
      assert.equal((await ok(tofucrypt(["decrypt", /encrypted, in (.*)/.exec(err)[1]], { cwd }))).out, S);
    }
  });

  test("a file that a key is made from is never overwritten", async () => {
    const main = terraform(passphraseMethod("main", 'file("state.key")') + bothTargets(["main"]));
    const cwd = folderWith({
      ...CHECKOUT,
      "a/main.tf": main,
      "a/state.key": PASSPHRASE,
      "b/main.tf": keyed(1),
      "b/in": S,
    });
    const before = snapshot(cwd);
    for (const words of [
      ["-C", "a", "audit", "../b/in", "-o", "state.key"],
      ["-C", "a", "encrypt", "../b/in", "-o", "state.key"],
      ["-C", "b", "encrypt", "in", "-o", "../a/state.key"],
    ])
      assertRefused(await tofucrypt(words, { cwd }), 1, /may hold the only copy of a key/);
    assert.deepEqual(snapshot(cwd), before);
  });

  test("a scratch file is no stored state, and what it holds is not lost either", async () => {
    const other = state({ lineage: "other" });
    const cwd = folderWith({
      "main.tf": keyed(1),
      in: await under(1),
      next: await under(1, state({ serial: 4 })),
      "s.json": other,
    });
    const { err } = await ok(tofucrypt(["decrypt", "in", "-o", "s.json"], { cwd }));
    assert.equal((await ok(tofucrypt(["decrypt", /encrypted, in (.*)/.exec(err)[1]], { cwd }))).out, other);
    // An earlier version of the same state needs no copy.
    assert.equal((await ok(tofucrypt(["decrypt", "next", "-o", "s.json"], { cwd }))).err, "");
    assert.equal(String(snapshot(cwd)["s.json"]), state({ serial: 4 }));
  });

  test("another root module's state does not begin under this folder's key", async () => {
    const cwd = folderWith({ "a/main.tf": keyed(1), "a/in": S, "b/main.tf": keyed(2) });
    assertRefused(await tofucrypt(["-C", "a", "encrypt", "in", "-o", `../b/${NAME}`], { cwd }), 1, /state of \.\.\/b/);
    assert.deepEqual(Object.keys(snapshot(join(cwd, "b"))), ["main.tf"]);
  });
});

describe("text that is given where a path belongs", { concurrency: 2 }, () => {
  const secrets = [PASSPHRASE, `p = "${PASSPHRASE}"`, `c2Vj/${PASSPHRASE}+x==`, `my.${PASSPHRASE}.phrase`, S];
  const flags = [
    "--config",
    "--var-file",
    "--from-config",
    "--from-var-file",
    "--from-passphrase-file",
    "--passphrase-file",
    "--backend-config",
    "-C",
  ];
  const cwd = under(1).then((sealed) =>
    folderWith({ "main.tf": `${keyed(1)}terraform {\nbackend "local" {}\n}`, [NAME]: sealed }),
  );
  for (const [i, words] of [
    ...flags.map((flag) => ["audit", "--format=html", flag]),
    ["audit"],
    ["decrypt"],
    ["inspect"],
    ["push"],
  ].entries()) {
    test(words.join(" "), async () => {
      for (const secret of [secrets[0], secrets[1 + (i % 4)]]) {
        const { out, err, status } = await tofucrypt([...words, secret], { cwd: await cwd });
        assert.doesNotMatch(out + err, /canary/);
        // With an equals sign it is a backend's argument, which a local backend passes over.
        if (!words.includes("--backend-config")) assert.equal(status, 1, err);
      }
    });
  }

  test("a mistyped path is still named", async () => {
    for (const path of ["envs/production.tfvars", "prod", "./no-such-file-of-any-kind"])
      assert.ok(
        (await tofucrypt(["check", "--var-file", path], { cwd: await cwd })).err.includes(`${path}: cannot read`),
      );
  });
});

test("decrypt --raw tries the workspaces", async () => {
  const main = terraform(passphraseMethod("main", `"${PASSPHRASE}\${terraform.workspace}"`) + bothTargets(["main"]));
  const copy = await sealWith({ "main.tf": main }, S, { workspace: "prod" });
  const cwd = folderWith({ "main.tf": main, "terraform.tfstate.d/prod/x": "", copy });
  assert.equal((await ok(tofucrypt(["decrypt", "--raw", "copy"], { cwd }))).out, S);
});

test("--backup-dir takes the longest names outside ASCII, and keeps them apart", async () => {
  const names = ["1", "2"].map((start) => `${start}${"環".repeat(84)}/x.tfstate`);
  const folder = folderWith({ "main.tf": keyed(1), ...Object.fromEntries(names.map((name) => [name, S])) });
  const backupDir = folderWith();
  assert.equal((await migrateIn(folder, { backupDir })).summary.counts.encrypted, 2);
  assert.equal(Object.keys(snapshot(backupDir)).filter((name) => name.endsWith("x.tfstate")).length, 2);
});

test("--to-plaintext fails under an encrypting primary, and skips a plan that stays encrypted", async () => {
  const files = { [NAME]: await under(1), tfplan: await under(1, planArchive()) };
  const outcomes = async (main) =>
    (await migrateIn(folderWith({ "main.tf": main, ...files }), { toPlaintext: true })).outcomes;
  assert.deepEqual(await outcomes(keyed(1)), { [NAME]: "failed", tfplan: "failed" });
  const back =
    literalMethod("main") + UNENCRYPTED + target("state", ["unencrypted.plain", "main"]) + target("plan", ["main"]);
  assert.deepEqual(await outcomes(terraform(back)), { [NAME]: "decrypted", tfplan: "skipped" });
});

test("a state in use gets no other target's key", async () => {
  const remote = `remote_state_data_sources {\n${target("default", ["theirs"])}}\n`;
  const main = terraform(literalMethod("main") + literalMethod("theirs", 2) + bothTargets(["main"]) + remote);
  const { outcomes } = await migrateIn(folderWith({ "main.tf": main, [NAME]: S, copy: S }), { target: "remote:net" });
  assert.deepEqual(outcomes, { [NAME]: "failed", copy: "encrypted" });
});

test("--config does not lift the owner's enforced", async () => {
  const cwd = folderWith({ "main.tf": keyed(1, "enforced = true"), "other/x.tf": keyed(1), [NAME]: await under(1) });
  assertRefused(await tofucrypt(["decrypt", "--in-place", NAME, "--config", "other/x.tf"], { cwd }), 1, /enforced/);
});

test("a refused push leaves no empty state behind", async () => {
  const cwd = folderWith({ "main.tf": byVariable(), "prod.tfvars": `p = "${PASSPHRASE}"`, in: S });
  const env = { TF_VAR_p: "another-made-up-passphrase" };
  assertRefused(
    await tofucrypt(["push", "in", "--workspace", "prod"], { cwd, env }),
    1,
    /prod.tfvars gives another key/,
  );
  assert.deepEqual(Object.keys(snapshot(cwd)), ["in", "main.tf", "prod.tfvars"]);
});

describe("a variable file that no deployment loads", { concurrency: 2 }, () => {
  const [own, other] = [`p = "${PASSPHRASE}"`, 'p = "another-made-up-passphrase"'];
  const [DEV, PROD] = ["dev", "prod"].map((name) => `app/terraform.tfstate.d/${name}/${NAME}`);
  const json = JSON.stringify({ p: PASSPHRASE });
  const sops = '{"p":"ENC[AES256_GCM,data:x]","sops":{}}';
  for (const [what, [loaded, unloaded, text = own], stops] of [
    ["beside the loaded one", ["app/a.tfvars", "app/b.tfvars"], true],
    ["outside the root module", ["vars/a.tfvars", "vars/b.tfvars"], true],
    ["in folders outside it", ["vars/a/app.tfvars", "vars/b/app.tfvars"], true],
    ["below a top folder that has a versions.tf", ["app/terraform.tfvars", "vars/b.tfvars"], true],
    ["beside the loaded one in another module", ["lib/a.tfvars", "lib/b.tfvars"], true],
    ["with a placeholder", ["app/terraform.tfvars", "app/b.tfvars", 'p = "CHANGEME"'], false],
    ["as JSON", ["app/a.tfvars", "app/b.tfvars.json", json], true],
    ["beside one that tofu loads itself", ["app/terraform.tfvars", "app/b.tfvars"], true],
    ["with the same key", ["app/a.tfvars", "app/b.tfvars", other], false],
    ["in a folder of examples", ["app/terraform.tfvars", "app/examples/prod.tfvars"], false],
    ["an example", ["app/terraform.tfvars", "app/prod.example.tfvars"], false],
    ["one that sops encrypted", ["app/terraform.tfvars", "app/prod.tfvars.json", sops], false],
    ["in another module", ["app/terraform.tfvars", "lib/b.tfvars"], false],
  ]) {
    test(`${what} ${stops ? "stops the run" : "is no doubt"}`, async () => {
      const files = {
        "app/main.tf": byVariable(),
        "lib/main.tf": "",
        "versions.tf": "",
        [loaded]: other,
        [unloaded]: text,
      };
      const folder = folderWith({ ...files, [DEV]: S, [PROD]: state({ lineage: "prod" }) });
      const isNamed = !loaded.endsWith("terraform.tfvars");
      const keys = { variableFlags: isNamed ? [{ path: join(folder, loaded), label: loaded }] : [] };
      const stopsFor = async (options) =>
        Object.values((await migrateIn(folder, { keys, dryRun: true, ...options })).files).map((file) => file.stops);
      const expected = stops ? ["key-ambiguous"] : [];
      assert.deepEqual(await stopsFor({}), [expected, expected]);
      // One state may have its key from the file that the user names.
      assert.deepEqual(await stopsFor({ locations: [PROD] }), [isNamed ? [] : expected]);
    });
  }
});

test("a variable file that selects a key which is not on this machine is a doubt too", async () => {
  const main = terraform(passphraseMethod("main", 'file("${var.env}.key")') + bothTargets(["main"]));
  const files = { "main.tf": `variable "env" { default = "dev" }\n${main}`, "dev.key": PASSPHRASE, [NAME]: S };
  const run = await migrateIn(folderWith({ ...files, "prod.tfvars": 'env = "prod"' }));
  assert.deepEqual(run.files[NAME].stops, ["key-ambiguous"]);
});

describe("a rightful run goes ahead", { concurrency: 2 }, () => {
  const MIGRATE = ["migrate", "--from-plaintext", "--yes"];
  const [own, other] = [`p = "${PASSPHRASE}"`, 'p = "another-made-up-passphrase"'];

  test("for one workspace with its variable file, where the others' files are not at hand", async () => {
    const dev = await sealWith({ "main.tf": byVariable(), "terraform.tfvars": other }, S);
    const states = { [`terraform.tfstate.d/dev/${NAME}`]: dev, [`terraform.tfstate.d/prod/${NAME}`]: S };
    const cwd = folderWith({ "main.tf": byVariable(), "x.tfvars": own, ...states });
    await ok(tofucrypt([...MIGRATE, "--strict", "--workspace=prod", "--var-file=x.tfvars"], { cwd }));
  });

  test("for the workspace default of several root modules, as for any other", async () => {
    const roots = ["a", "b"].flatMap((name) => [
      [`${name}/main.tf`, byVariable()],
      [`${name}/${NAME}`, S],
    ]);
    const cwd = folderWith({ ...Object.fromEntries(roots), "x.tfvars": own, "y.tfvars": other });
    await ok(tofucrypt([...MIGRATE, "--strict", "--workspace=default", "--var-file=x.tfvars"], { cwd }));
  });

  test("for a fleet on TF_ENCRYPTION in which one block says only enforced", async () => {
    const roots = { "a/main.tf": terraform("state { enforced = true }"), "b/main.tf": "" };
    const cwd = folderWith({ ...roots, [`a/${NAME}`]: S, [`b/${NAME}`]: S });
    const env = { TF_ENCRYPTION: literalMethod("main") + target("state", ["main"]) };
    assert.match((await ok(tofucrypt([...MIGRATE, "--strict"], { cwd, env }))).out, /2 encrypted/);
  });

  test("for a backup under a passphrase of its own", async () => {
    const cwd = folderWith({ "main.tf": byVariable(), "x.tfvars": own, "y.tfvars": other, [NAME]: S });
    const env = { P: "a-made-up-passphrase-for-backups" };
    assert.match(
      (await ok(tofucrypt(["backup", "-o", folderWith(), "--passphrase-env=P"], { cwd, env }))).out,
      /1 copied/,
    );
  });

  test("with --config for a module that has no block, which says that tofu needs one, and back", async () => {
    const cwd = folderWith({ "main.tf": "", [NAME]: S });
    const config = ["--config", join(folderWith({ "k.tf": keyed(1) }), "k.tf")];
    const { err } = await ok(tofucrypt([...MIGRATE, ...config], { cwd }));
    assert.match(err, /^note: .*has no encryption block, so tofu cannot read it yet/);
    await ok(tofucrypt(["decrypt", "--in-place", NAME, "--strict", ...config], { cwd }));
  });
});

describe("a state that may be another's", { concurrency: 2 }, () => {
  const local = (body) => `${keyed(1)}terraform {\nbackend "local" { ${body} }\n}\n`;
  const MIGRATE = ["migrate", "--from-plaintext"];

  test("lies where the chosen path would be with another name in each part", async () => {
    const cwd = folderWith({ "main.tf": local(""), "dev/dev.tfstate": S, "prod/prod.tfstate": S });
    const { err } = await tofucrypt([...MIGRATE, "--backend-config", "path=dev/dev.tfstate"], { cwd });
    assert.match(err, /^tofucrypt: prod\/prod.tfstate: .*may belong to another environment/);
  });

  test("has another lineage than any that the local backend names", async () => {
    const files = { "main.tf": local('path = "dev.tfstate"'), "dev.tfstate": S, "copy.tfstate": S };
    const run = await migrateIn(folderWith({ ...files, "prod.tfstate": state({ lineage: "other" }) }));
    assert.deepEqual(run.outcomes, {
      "copy.tfstate": "encrypted",
      "dev.tfstate": "encrypted",
      "prod.tfstate": "failed",
    });
    assert.match(run.files["prod.tfstate"].error.message, /not a copy of one of its states/);
  });

  test("is in a bucket, and another root module in the checkout names it too", async (t) => {
    const s3 = await startS3();
    t.after(s3.close);
    const place = s3.fresh();
    place.put("default", S);
    const root = (byte) => `${keyed(byte)}terraform {\n${place.backend}\n}\n`;
    const cwd = folderWith({ ...CHECKOUT, "a/main.tf": root(1), "b/main.tf": root(2) });
    const { err } = await tofucrypt(["-C", "a", ...MIGRATE], { cwd, env: place.env });
    assert.match(err, /two root modules claim it/);
    assert.equal(String(place.get("default")), S);

    const url = /s3:\S+(?=:)/.exec(err)[0];
    const flags = ["--passphrase-env", "P", "--no-lock-table", "--dry-run"];
    const byUrl = await tofucrypt([...MIGRATE, url, ...flags], {
      cwd: folderWith(),
      env: { ...place.env, P: PASSPHRASE },
    });
    assert.match(byUrl.err, /write it as key_provider.pbkdf2.default.*tofu-would-fail.*--key-name/s);
  });
});

test("a dry run refuses a --backup-dir that the real run could not use", async () => {
  const cwd = folderWith({ "main.tf": keyed(1), [NAME]: S, file: "" });
  for (const flags of [["--dry-run"], []])
    assert.equal(
      (await tofucrypt(["migrate", "--from-plaintext", "--backup-dir", "file/x", ...flags], { cwd })).status,
      1,
    );
});

test("a variable for the whole run that beats one root module's own file holds back all who would get it", async () => {
  const root = (name) => ({ [`${name}/main.tf`]: byVariable(), [`${name}/${NAME}`]: S });
  const cwd = folderWith({
    ...root("a"),
    ...root("b"),
    "b/terraform.tfvars": `p = "${PASSPHRASE}"`,
    "x.tfvars": 'p = "another-made-up-passphrase"',
  });
  const before = snapshot(cwd);
  const { status, err } = await tofucrypt(["migrate", "--from-plaintext", "--var-file", "x.tfvars"], { cwd });
  assert.match(
    err,
    /^tofucrypt: a\/.* and 1 more: x.tfvars .* the key that b has in b\/terraform.tfvars \[key-overridden/,
  );
  assert.deepEqual([status, snapshot(cwd)], [1, before]);
});

describe("scrub", { concurrency: 2 }, () => {
  test("a --from key alone does not vouch for the configured one", async () => {
    const sealed = await sealWith({ "main.tf": byVariable() }, S, { env: { TF_VAR_p: PASSPHRASE } });
    const cwd = folderWith({ "main.tf": byVariable(), [NAME]: sealed, [`${NAME}.backup`]: S });
    const env = { TF_VAR_p: `${PASSPHRASE}!`, OLD: PASSPHRASE };
    const { status, err } = await tofucrypt(["scrub", "--yes", "--from-passphrase-env", "OLD"], { cwd, env });
    assert.match(err, /only an old key opens .*nothing was deleted\nhint: run `tofucrypt migrate` first/);
    assert.deepEqual([status, snapshot(cwd)[`${NAME}.backup`].toString()], [1, S]);
  });

  test("of an emptied state, the passphrase must have opened something", async () => {
    const cwd = folderWith({ "main.tf": byVariable(), [NAME]: "", [`${NAME}.backup`]: S });
    const [before, env] = [snapshot(cwd), { TF_VAR_p: PASSPHRASE }];
    for (const flag of ["--dry-run", "--yes"])
      assert.match((await tofucrypt(["scrub", flag], { cwd, env })).err, /has opened nothing \[key-unproven\]/);
    assert.deepEqual(snapshot(cwd), before);
    const other = await sealWith({ "main.tf": byVariable() }, S, { env });
    writeFiles(cwd, { [`terraform.tfstate.d/dev/${NAME}`]: other });
    assert.match((await ok(tofucrypt(["scrub", "--yes", NAME], { cwd, env }))).out, /1 archived/);
  });

  test("of an emptied state, the newest envelope must open", async () => {
    const files = { [NAME]: "", [`${NAME}.1700000002.backup`]: await under(1), [`${NAME}.1700000001.backup`]: S };
    for (const [byte, status] of [
      [2, 1],
      [1, 0],
    ]) {
      const cwd = folderWith({ "main.tf": keyed(byte), ...files });
      assert.equal((await tofucrypt(["scrub", "--yes"], { cwd })).status, status);
      assert.equal(
        Object.values(snapshot(cwd)).some((bytes) => bytes.includes(STATE_SECRET)),
        status === 1,
      );
    }
  });
});

test(
  "the command that lifts a lock works from where a batch was started, and a dry run stops at a missing lock",
  needs("sh"),
  async (t) => {
    const s3 = await startS3();
    t.after(s3.close);
    const place = s3.fresh();
    const backend = place.backend.replace("use_lockfile = true", "");
    const cwd = folderWith({ "infra/app/main.tf": `${keyed(1)}terraform {\n${backend}\n}\n` });
    const options = { cwd, env: { ...place.env, PATH: pathWith() } };
    place.put("prod", await under(1));
    const holder = runIn(join(cwd, "infra/app"), { env: place.env, workspace: "prod" });
    t.after(holder.close);
    const { store, name } = await holder.slot();
    await store.lock(name, {});
    const { status, err } = await tofucrypt(["-C", "infra", "rotate"], options);
    assert.equal(status, 4);
    await ok(run("sh", ["-c", `${/tofucrypt unlock .*/.exec(err)[0]} --yes`], options));
    await ok(tofucrypt(["rotate"], options));

    const unlocked = folderWith({
      "main.tf": `${keyed(1)}terraform {\n${backend.replace(/dynamodb_table.*/, "")}\n}\n`,
    });
    for (const flags of [["--dry-run"], []])
      assert.match((await tofucrypt(["rotate", ...flags], { ...options, cwd: unlocked })).err, /has no lock/);
  },
);

describe("the question", { concurrency: 2, ...needs("linux") }, () => {
  const onTerminal = (command, cwd, answer) => {
    const env = { PATH: pathWith(), TF_VAR_p: PASSPHRASE };
    return run("script", ["-qec", command, "/dev/null"], { cwd, env, input: `${answer}\n` });
  };
  const files = { "a/main.tf": byVariable(), [`a/${NAME}`]: S };
  const MIGRATE = "tofucrypt migrate --from-plaintext";

  test("shows the changes, the failures and the stops before anything is written", async () => {
    const stopped = {
      "b/main.tf": byVariable(),
      "b/prod.tfvars": 'p = "another-made-up-passphrase"',
      [`b/${NAME}`]: S,
    };
    const cwd = folderWith({ ...files, ...stopped, "c/main.tf": keyed(1), [`c/${NAME}`]: await under(2) });
    const before = snapshot(cwd);
    const { out } = await onTerminal(MIGRATE, cwd, "n");
    assert.match(
      out,
      /would be encrypted +a\/.*will fail: c\/.*b\/.*\[key-ambiguous\].*Migrate 1 file in place\? \[y\/N\]/s,
    );
    assert.deepEqual(snapshot(cwd), before);
  });

  test("is asked under tee, and says that a passphrase is untried only until it has opened something", async () => {
    const cwd = folderWith(files);
    const ask = async (command, answer) => (await onTerminal(`${command} 2>&1 | tee /dev/null`, cwd, answer)).out;
    assert.match(await ask(MIGRATE, "n"), /Nothing has proved this passphrase.*the states are lost.*\[y\/N\]/s);
    assert.equal(String(snapshot(cwd)[`a/${NAME}`]), S);
    assert.match(await ask(MIGRATE, "y"), /1 encrypted/);
    const again = await ask("tofucrypt rotate", "n");
    assert.match(again, /\[y\/N\]/);
    assert.doesNotMatch(again, /Nothing has proved/);
  });
});
