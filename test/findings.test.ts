import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";
import { startS3 } from "./stand-ins/s3.ts";
import { sealWith } from "./support/engine.ts";
import { needs } from "./support/platform.mjs";
import { assertRefused, CHECKOUT, folderWith, jsonLines, ok, run, snapshot, tofucrypt } from "./support/run.ts";
import {
  bothTargets,
  keyed,
  literalMethod,
  PASSPHRASE,
  passphraseMethod,
  STATE_SECRET,
  state,
  terraform,
  UNENCRYPTED,
} from "./support/samples.ts";

// How findings are said, accepted and narrowed. test/interop/whose-key.test.ts has what raises each stop.

const NAME = "terraform.tfstate";
const S = state();
const MIGRATE = ["migrate", "--from-plaintext", "--yes"];
const BY_DEFAULT = `variable "p" { default = "${PASSPHRASE}" }\n${terraform(passphraseMethod("main", "var.p") + bothTargets(["main"]))}`;
const roots = (main, ...names) =>
  Object.fromEntries(
    names.flatMap((name) => [
      [`${name}/main.tf`, main],
      [`${name}/${NAME}`, S],
    ]),
  );
const encryptedIn = (cwd) =>
  Object.entries(snapshot(cwd)).flatMap(([path, bytes]) =>
    path.endsWith(NAME) && !bytes.includes(STATE_SECRET) ? path.slice(0, -NAME.length - 1) : [],
  );
const findingsOf = (result) => jsonLines(result).at(-1).findings;

describe("a stop", { concurrency: 2 }, () => {
  test("is said once for all its states, holds back only those, and is in the summary", async () => {
    const cwd = folderWith({ ...roots(BY_DEFAULT, "a", "b"), ...roots(keyed(1), "c") });
    const result = await tofucrypt([...MIGRATE, "--json", "-q"], { cwd });
    assert.deepEqual([result.status, encryptedIn(cwd), result.err.match(/\[key-in-git\]/g).length], [1, ["c"], 1]);
    const [{ hint, ...finding }, ...more] = findingsOf(result);
    const [message, locations] = ["its passphrase comes from the default of var.p", [`a/${NAME}`, `b/${NAME}`]];
    assert.deepEqual([finding, more], [{ code: "key-in-git", level: "stop", message, locations, accepted: null }, []]);
    assert.ok(result.err.indexOf(hint) < result.err.indexOf("--accept key-in-git"));
  });

  test("goes ahead with --accept of its own code, and fails audit and check without it", async () => {
    const cwd = folderWith(roots(BY_DEFAULT, "a"));
    assert.equal((await tofucrypt([...MIGRATE, "--accept", "no-lock"], { cwd })).status, 1);
    assertRefused(await tofucrypt([...MIGRATE, "--accept", "key-in-gti"], { cwd }), 1, /no finding has the code/);
    assert.deepEqual(encryptedIn(cwd), []);
    const accepting = ["--accept", "no-lock", "--accept", "key-in-git"];
    assert.match(
      (await ok(tofucrypt([...MIGRATE, ...accepting], { cwd }))).err,
      /^accepted \(--accept key-in-git\): a/,
    );
    for (const [words, status] of [
      [["audit"], 2],
      [["check", "."], 1],
    ]) {
      assert.equal((await tofucrypt(words, { cwd })).status, status);
      await ok(tofucrypt([...words, "--strict", ...accepting], { cwd }));
    }
  });

  test("is a note for encrypt to standard output, and --strict fails on that", async () => {
    const options = { cwd: folderWith({ "main.tf": BY_DEFAULT }), input: S };
    assert.match((await ok(tofucrypt(["encrypt"], options))).err, /^note: .*\[key-in-git\]/);
    assertRefused(await tofucrypt(["encrypt", "--strict"], options), 1, /\[key-in-git\]/);
  });

  test("for a key in git spares a file only if its filter really hides it", needs("sh"), async () => {
    for (const [clean, status] of [
      ["cat", 1],
      ["tr a-z b-za", 0],
    ]) {
      const main = BY_DEFAULT.replace(/default = "[^"]*"/, "");
      const files = { "terraform.tfvars": `p = "${PASSPHRASE}"`, ".gitattributes": "*.tfvars filter=crypt" };
      const cwd = folderWith({ "main.tf": main, ...files });
      await ok(run("sh", ["-ec", `git init -q; git config filter.crypt.clean "${clean}"; git add .`], { cwd }));
      assert.equal((await tofucrypt(["check"], { cwd })).status, status);
    }
  });

  test("in check names a key that differs every run", async () => {
    const main = terraform(passphraseMethod("main", "sha256(timestamp())") + bothTargets(["main"]));
    const { status, err } = await tofucrypt(["check"], { cwd: folderWith({ "main.tf": main }) });
    assert.deepEqual([status, /timestamp\(\).*\[tofu-would-fail\]/.test(err)], [1, true]);
  });
});

describe("the manifest", { concurrency: 2 }, () => {
  const accept = (code, body) => `accept "${code}" {\n${body}\nreason = "A sandbox"\n}\n`;

  test("accepts by location or deployment, from any folder, and reports list the reason", async () => {
    for (const where of [`locations = ["a/*"]`, `deployments = ["a"]`]) {
      const files = { ...CHECKOUT, "tofucrypt.hcl": accept("key-in-git", where), ...roots(BY_DEFAULT, "a", "b") };
      const cwd = folderWith(files);
      assert.equal((await tofucrypt(MIGRATE, { cwd })).status, 1);
      assert.deepEqual(encryptedIn(cwd), ["a"]);
      for (const format of ["table", "json", "html", "sarif"]) {
        const { out, err } = await ok(tofucrypt(["-C", "a", "audit", "--format", format], { cwd }));
        assert.match(out + err, /A sandbox/, format);
      }
    }
  });

  test("accepts an audit status", async () => {
    const manifest = accept("plaintext", 'locations = ["a/*.tfstate"]');
    const cwd = folderWith({ "tofucrypt.hcl": manifest, ...roots(keyed(1), "a", "b") });
    assert.equal(jsonLines(await tofucrypt(["audit", "--json"], { cwd })).at(-1).needAttention, 1);
    await ok(tofucrypt(["audit", "a"], { cwd }));
  });

  test("leaves a deployment to Terraform, which then fails no run over the fleet", async () => {
    const manifest = 'deployment "old" {\ndir = "old"\ntool = "terraform"\n}\n';
    const legacy = { ...roots("", "old"), [`old/${NAME}.backup`]: S };
    const cwd = folderWith({ "tofucrypt.hcl": manifest, ...legacy, ...roots(keyed(1), "a") });
    const before = snapshot(join(cwd, "old"));
    for (const words of [MIGRATE, ["scrub", "--yes"], ["audit", "--history"], ["check"]])
      assert.doesNotMatch((await ok(tofucrypt([...words, "--strict"], { cwd }))).err, /old versions? remain/);
    assert.deepEqual([encryptedIn(cwd), snapshot(join(cwd, "old"))], [["a"], before]);
  });

  test("needs a known code and a reason", async () => {
    for (const [manifest, cause] of [
      [accept("key-in-gti", ""), /no finding has this code/],
      ['accept "key-in-git" {}', /needs a reason/],
    ])
      assertRefused(
        await tofucrypt(MIGRATE, { cwd: folderWith({ "tofucrypt.hcl": manifest, ...roots(keyed(1), "a") }) }),
        1,
        cause,
      );
  });
});

describe("patterns", { concurrency: 2 }, () => {
  const ALL = ["catalog", "legacy/a", "legacy/deep/b", "net/prod", "services/api/prod"];
  const migrated = async (flags, more) => {
    const cwd = folderWith({ ...roots(keyed(1), ...ALL), ...more });
    const result = await ok(tofucrypt([...MIGRATE, "--json", ...flags], { cwd }));
    return [encryptedIn(cwd).sort(), findingsOf(result).map(({ code }) => code)];
  };

  test("a star crosses folders in -d, --exclude and the manifest's exclude", async () => {
    assert.deepEqual(await migrated(["-d", "*/prod"]), [ALL.slice(3), []]);
    assert.deepEqual(await migrated(["--exclude", "legacy/*"]), [[ALL[0], ...ALL.slice(3)], []]);
    assert.deepEqual(await migrated([], { "tofucrypt.hcl": 'exclude = ["catalog", "legacy/*"]' }), [ALL.slice(3), []]);
  });

  test("one that matches nothing is a note", async () => {
    assert.deepEqual(await migrated(["--exclude", "legasy/*"]), [ALL, ["unmatched-pattern"]]);
  });
});

describe("what is no harm is no stop", { concurrency: 2 }, () => {
  test("an empty state that several root modules name", async (t) => {
    const s3 = await startS3();
    t.after(s3.close);
    const place = s3.fresh();
    const empty = { ...JSON.parse(S), outputs: {} };
    const root = (byte) => `${keyed(byte)}terraform {\n${place.backend}\n}\n`;
    const options = { cwd: folderWith({ "a/main.tf": root(1), "b/main.tf": root(2) }), env: place.env };
    place.put("default", JSON.stringify(empty));
    for (const words of [MIGRATE, ["scrub", "--yes"], ["audit"]]) await ok(tofucrypt(words, options));
    assert.deepEqual(JSON.parse(place.get("default")), empty);
    place.put("default", S);
    assert.match((await tofucrypt(MIGRATE, options)).err, /two root modules claim it/);
  });

  test("a top-level block that tofucrypt does not know", async () => {
    const cwd = folderWith(roots(`${keyed(1)}symbols "lib" {\nsource = "./lib"\n}\n`, "a"));
    await ok(tofucrypt(MIGRATE, { cwd }));
    assert.deepEqual(encryptedIn(cwd), ["a"]);
  });

  test("--to-plaintext leaves the archive copies encrypted", async () => {
    const sealed = await sealWith({ "main.tf": keyed(1) }, S);
    const copy = `${NAME}.tofucrypt-archive/${NAME}.backup`;
    const main = terraform(literalMethod("main") + UNENCRYPTED + bothTargets(["unencrypted.plain", "main"]));
    const cwd = folderWith({ "main.tf": main, [NAME]: sealed, [copy]: sealed });
    assert.doesNotMatch((await ok(tofucrypt(["migrate", "--to-plaintext"], { cwd }))).err, /scrub/);
    assert.deepEqual([String(snapshot(cwd)[NAME]), snapshot(cwd)[copy]], [S, sealed]);
  });
});
