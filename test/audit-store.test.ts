import assert from "node:assert/strict";
import { chmodSync, mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { gzipSync } from "node:zlib";
import { discover } from "../src/inventory/finding/discover.ts";
import { withVersions } from "../src/operations/audit/versions.ts";
import { startAws } from "./stand-ins/aws.ts";
import { leastRole, startS3 } from "./stand-ins/s3.ts";
import { auditIn, countingPrimitives, runIn, sealWith } from "./support/engine.ts";
import { CHECKOUT, folderWith, jsonLines, ok, tofucrypt, writeFiles } from "./support/run.ts";
import {
  bothTargets,
  keyed,
  literalMethod,
  PASSPHRASE,
  passphraseMethod,
  state,
  target,
  terraform,
  UNENCRYPTED,
} from "./support/samples.ts";

// An audit starts from the store. fuzz/audit.test.ts hides copies at random.

const service = await startS3();
after(service.close);
const under = (byte, content = state()) => sealWith({ "main.tf": keyed(byte) }, content);
const codesOf = ({ findings }) =>
  findings.map(
    ({ level, code, locations }) => `${level} ${code} ${locations.map((each) => each.replace(/states-\d+/, "b"))}`,
  );

/** The root modules `app` and `net`, with their states in one bucket. */
async function fleet(files = {}, config = keyed(1)) {
  const place = service.fresh();
  const backend = (key) => `terraform {\nbackend "s3" {\nbucket = "${place.name}"\n${key}\nuse_lockfile = true\n}\n}\n`;
  const cwd = folderWith({ ...CHECKOUT, ...(files.call ? files(place.name, backend) : files) });
  for (const root of ["app", "net"]) {
    writeFiles(cwd, { [`${root}/backend.tf`]: backend(`key = "${root}.tfstate"`), [`${root}/key.tf`]: config });
    place.bucket.put(`${root}.tfstate`, await sealWith({ "main.tf": config }, state({ lineage: root })));
  }
  const to = (line, env) => tofucrypt(line.split(" "), { cwd, env: { ...place.env, ...env } });
  const summary = async (line, env) => jsonLines(await to(`${line} --json`, env)).at(-1);
  return { ...place, cwd, to, summary, backend };
}

describe("other states in the bucket", { concurrency: 2 }, () => {
  test("one under the old key of any deployment fails", async () => {
    const { cwd, bucket, name, to } = await fleet();
    const both = literalMethod("main", 1) + literalMethod("old", 2) + bothTargets(["main", "old"]);
    writeFiles(cwd, { "net/key.tf": terraform(both) });
    await ok(to("audit"));
    bucket.put("gone.tfstate", await under(2));
    for (const line of ["audit", `audit . s3://${name}/`]) {
      const { status, out } = await to(line);
      assert.deepEqual([status, /^fallback .*gone\.tfstate/m.test(out)], [2, true], out);
    }
  });

  test("one is not covered while its old key's service is down", async (t) => {
    const { cwd, bucket, summary } = await fleet();
    const kms = await startAws();
    t.after(kms.close);
    const old = `key_provider "aws_kms" "old" {\nkms_key_id = "alias/states"\nkey_spec = "AES_256"\nmax_retries = 1\n}
      method "aes_gcm" "old" { keys = key_provider.aws_kms.old }\n`;
    const env = { ...service.fresh().env, AWS_ENDPOINT_URL_KMS: kms.url };
    const gone = await sealWith({ "main.tf": terraform(old + bothTargets(["old"])) }, state(), { env });
    bucket.put("gone.tfstate", gone);
    writeFiles(cwd, {
      "net/key.tf": terraform(literalMethod("main", 1) + old + bothTargets(["main", "old"])),
      "gone.gz": gzipSync(gone),
    });
    assert.deepEqual(codesOf(await summary("audit", env)), [
      "stop fallback gone.gz",
      "stop unclaimed s3://b/gone.tfstate",
    ]);
    await kms.close();
    assert.deepEqual(codesOf(await summary("audit", env)), [
      "stop not-covered gone.gz",
      "stop not-covered s3://b/gone.tfstate",
    ]);
  });

  test("scrub names a deleted one's exposed version, and the command in its hint removes it", async () => {
    const { bucket, name, to } = await fleet();
    for (const body of [state(), undefined]) bucket.put("gone.tfstate", body);
    const { status, err } = await to("scrub --yes");
    assert.deepEqual([status, /gone\.tfstate@.*\[version-survives\]/.test(err)], [2, true], err);
    const [, command] = /`tofucrypt (scrub URL .*?)`/.exec((await to("audit")).out);
    await ok(to(`${command.replace("URL", `s3://${name}/gone.tfstate`).replace("FILE", "app/key.tf")} --yes`));
    await ok(to("audit"));
    await ok(to("scrub --yes"));
  });

  test("they are looked for from a folder that holds every deployment", async () => {
    const { cwd, bucket, summary, backend } = await fleet();
    mkdirSync(join(cwd, "live"));
    for (const root of ["app", "net"]) renameSync(join(cwd, root), join(cwd, "live", root));
    bucket.put("gone.tfstate", state());
    for (const line of ["-C live audit", "audit live"])
      assert.deepEqual(codesOf(await summary(line)), ["stop unclaimed s3://b/gone.tfstate"]);
    writeFiles(cwd, { "other/main.tf": backend('key = "other.tfstate"') });
    assert.deepEqual(codesOf(await summary("-C live audit")), []);
  });

  test("the manifest's pattern for a folder does not hide a state in use", async () => {
    const { bucket, to } = await fleet((_, backend) => ({
      "tofucrypt.hcl": 'exclude = ["test"]',
      "staging/main.tf": backend('key = "test/a.tfstate"') + keyed(1),
    }));
    bucket.put("test/a.tfstate", state());
    const { status, out } = await to("audit");
    assert.deepEqual([status, /^plaintext .*test\/a\.tfstate/m.test(out)], [2, true], out);
  });

  for (const [name, ...versions] of [
    ["backups/state.gz", gzipSync(state())],
    ["emptied", state(), ""],
    ["overwritten", state(), "{}"],
  ]) {
    test(`plaintext in the object ${name} fails`, async () => {
      const place = await fleet();
      for (const body of versions) place.bucket.put(name, body);
      for (const line of ["audit", `audit . s3://${place.name}/`]) {
        const { status, out } = await place.to(line);
        assert.deepEqual([status, out.match(/^plaintext .*/gm)?.map((row) => row.includes(name))], [2, [true]], out);
      }
    });
  }

  test("the settings of other tools, and examples, stop nothing", async () => {
    const { cwd, to } = await fleet({
      "packer/prod.pkrvars.hcl": 'prefix = "web"',
      "docs/examples/backend.hcl": 'bucket = "yours"\nkey = "yours"',
    });
    await ok(to("rotate"));
    writeFiles(cwd, { "app/prod.hcl": 'key = "prod.tfstate"' });
    assert.match((await to("rotate")).err, /app\/prod\.hcl: it holds backend settings/);
  });

  test("another team's pass after one accept or one exclude, and the report shows it", async () => {
    const { cwd, bucket, to, summary } = await fleet();
    for (const body of [state(), state()]) bucket.put("theirs/a.tfstate", body);
    bucket.put("theirs/b.tfstate", await under(9));
    bucket.put("logs/1.txt", "no state");
    const { findings } = await summary("audit");
    assert.deepEqual(
      findings.map(({ level, code, locations }) => [level, code, locations.length]),
      [
        ["stop", "unclaimed", 2],
        ["note", "unclaimed", 1],
      ],
    );
    await ok(to("audit --no-unclaimed"));
    await ok(to("audit app"));
    writeFiles(cwd, {
      "tofucrypt.hcl": 'accept "unclaimed" {\nlocations = ["*/theirs/*"]\nreason = "The data team has these"\n}',
    });
    assert.match((await ok(to("audit --strict"))).out, /Accepted: The data team has these.*\nPassed: .*accepted/s);
    writeFiles(cwd, { "tofucrypt.hcl": 'exclude = ["theirs/*"]' });
    assert.match((await ok(to("audit --strict"))).out, /^Scope: .*except theirs\/\*\.\n$/m);
  });

  test("one that an old key opens is a stop, and an excluded module's is not unclaimed", async () => {
    const { cwd, bucket, summary } = await fleet();
    bucket.put("gone.tfstate", await under(2));
    writeFiles(cwd, { "../old.tf": keyed(2) });
    assert.deepEqual(codesOf(await summary("audit --exclude net --from-config ../old.tf")), [
      "stop unclaimed s3://b/gone.tfstate",
    ]);
  });

  test("naming the bucket too means the same, and naming it alone finds each owner", async () => {
    const { name, bucket, to } = await fleet();
    bucket.put("gone.tfstate", state());
    const rows = async (line) =>
      jsonLines(await to(`audit ${line} --json`))
        .slice(0, -1)
        .map(({ status, deployment, unclaimed }) => [status, deployment, unclaimed].join());
    const expected = ["current,app,false", "plaintext,,true", "current,net,false"];
    for (const line of [".", `. s3://${name}/`]) assert.deepEqual(await rows(line), expected);
    assert.deepEqual(await rows(`s3://${name}/`), expected.with(1, "plaintext,.,false"));
  });

  test("they are looked for from one module too, where a flag gave its address", async () => {
    const { bucket, summary } = await fleet((_, backend) => ({ "site/main.tf": backend("") + keyed(1) }));
    bucket.put("site/dev", await under(1));
    bucket.put("site/prod", state());
    assert.deepEqual(codesOf(await summary("audit site --backend-config key=site/dev")), [
      "stop unclaimed s3://b/site/prod",
    ]);
  });

  test("a role that may not list is told the permissions, and the rest is examined", async () => {
    const { bucket, to } = await fleet();
    bucket.allows = leastRole;
    const { status, out } = await to("audit");
    assert.match(out, /s3:ListBucket on.*2 files: 2 current\nFailed: .*\[not-covered\]/s);
    assert.match(out, /old versions that could not be listed.*\n.*s3:ListBucketVersions/);
    assert.equal(status, 2);
  });
});

describe("old versions", { concurrency: 2 }, () => {
  test("are decrypted only where an old key, a policy or the flag asks for it", async () => {
    const config = terraform(passphraseMethod("main") + bothTargets(["main"]));
    const { cwd, env, bucket } = await fleet({}, config);
    for (const serial of [4, 5]) bucket.put("app.tfstate", await sealWith({ "main.tf": config }, state({ serial })));
    async function cost(options, keys) {
      const { derivations, primitives } = countingPrimitives();
      const { summary } = await auditIn(cwd, { ...options, keys: { env, primitives, ...keys } });
      return [derivations.length, summary.counts.encrypted];
    }
    assert.deepEqual(await cost({}), [2, 2]);
    assert.deepEqual(await cost({ history: false }), [2, 0]);
    for (const [options, keys] of [
      [{ history: true }],
      [{ allowKeys: ["*"] }],
      [{}, { fromPassphrases: [`old ${PASSPHRASE}`] }],
    ])
      assert.deepEqual(await cost(options, keys), [4, 0]);
  });

  // It stops short of reading them, since ten thousand requests would take most of this file's time.
  test("past ten thousand the rest is not covered", async (t) => {
    const { cwd, env, bucket } = await fleet();
    const [version] = bucket.objects.get("app.tfstate");
    bucket.objects.set(
      "app.tfstate",
      Array.from({ length: 10_002 }, (_, i) => ({ ...version, id: `v${i}` })),
    );
    const run = runIn(cwd, { env });
    t.after(run.close);
    const { refs, notCovered } = await withVersions(await discover(await run.opened, ["app"], {}), {});
    assert.equal(refs.filter((ref) => ref.version).length, 10_000);
    assert.deepEqual(
      notCovered.map(({ reason, isNote }) => [/beyond the 10000/.test(reason), isNote]),
      [[true, undefined]],
    );
  });

  test("in a replica they fail the audit, and scrub exits 2", async () => {
    const { bucket, to, summary } = await fleet();
    const { body } = bucket.current("app.tfstate");
    for (const each of [state({ lineage: "app" }), body])
      bucket.put("app.tfstate", each, { "x-amz-replication-status": "COMPLETED" });
    const { status, err } = await to("scrub --yes");
    assert.deepEqual([status, /replica in another bucket.*\[version-survives\]/.test(err)], [2, true]);
    assert.deepEqual(codesOf(await summary("audit")), ["stop not-covered s3://b/app.tfstate@replica"]);
  });

  test("a bucket that lists only whole folders works", async () => {
    const { bucket, to } = await fleet();
    bucket.put("app.tfstate", state());
    const { serve } = bucket;
    bucket.serve = (asked) => (/[^/]$/.test(asked.query.prefix ?? "") ? [400, "InvalidRequest"] : serve(asked));
    assert.match((await ok(to("migrate --from-plaintext --yes"))).out, /2 files: 1 encrypted, 1 current/);
    assert.match((await to("audit")).out, /^plaintext +s3:\S+app.tfstate@/m);
  });

  test("an expired session is named, although the reply to HEAD has no body", async () => {
    const { bucket, to } = await fleet();
    const { serve } = bucket;
    bucket.serve = (asked) =>
      asked.step === "GET versions"
        ? serve({ ...asked, query: { ...asked.query, prefix: "none" } })
        : asked.key
          ? [400, "ExpiredToken"]
          : serve(asked);
    const { err } = await to("history app");
    assert.deepEqual([/expired/i.test(err), /SSE-C/.test(err)], [true, false], err);
  });
});

test("a deployment with no state is a stop if the manifest declares it, and else a note", async () => {
  const { cwd, to, summary } = await fleet((_, backend) => ({ "new/main.tf": backend('key = "typo"') + keyed(1) }));
  for (const command of ["audit", "migrate", "scrub --yes"])
    assert.deepEqual(codesOf(await summary(command)), ["note no-state new"]);
  writeFiles(cwd, { "tofucrypt.hcl": 'deployment "new" { dir = "new" }' });
  const statuses = [];
  for (const command of ["audit", "migrate", "rotate --yes", "scrub --yes", "backup -o ../copies"])
    statuses.push((await to(command)).status);
  assert.deepEqual(statuses, [2, 1, 1, 1, 1]);
  assert.match((await ok(to("list --local"))).out, /^new .*\n.*\n.*\n {2}its backend was not examined$/m);
});

describe("readers", { concurrency: 2 }, () => {
  const reading = (bucket, key, module) => {
    const attributes = { backend: "s3", config: { value: { bucket, key }, type: "dynamic" }, workspace: null };
    const resources = [
      { module, mode: "data", type: "terraform_remote_state", name: "it", instances: [{ attributes }] },
    ];
    return JSON.stringify({ ...JSON.parse(state()), resources });
  };
  const source = (bucket, key) =>
    `data "terraform_remote_state" "it" {\nbackend = "s3"\nconfig = { bucket = "${bucket}", key = ${key} }\n}\n`;

  test("a state shows one in a downloaded module, but not one whose code is gone", async () => {
    const { cwd, name, bucket, to } = await fleet();
    bucket.put("app.tfstate", await under(1, reading(name, "net.tfstate", "module.far")));
    await ok(to("audit"));
    writeFiles(cwd, { "app/main.tf": 'module "far" { source = "git::https://example.com/m.git" }' });
    assert.match(
      (await to("audit")).out,
      /net.tfstate: app: module.far.data.terraform_remote_state.it cannot open it.*\[reader-locked-out\]/,
    );
    bucket.put("net.tfstate", state());
    assert.match(
      (await to("migrate --from-plaintext --yes")).err,
      /would not be able to open it.*\[reader-locked-out\]/,
    );
  });

  test("a state settles one that the code cannot", async () => {
    const reads = `remote_state_data_sources {\n${target("default", ["main"])}}`;
    const config = terraform(literalMethod("main", 1) + bothTargets(["main"]) + reads);
    const { name, bucket, summary } = await fleet(
      (own) => ({ "app/main.tf": source(own, "terraform_data.a.output") }),
      config,
    );
    assert.deepEqual(codesOf(await summary("audit")), ["stop not-covered app: data.terraform_remote_state.it"]);
    bucket.put("app.tfstate", await under(1, reading(name, "net.tfstate")));
    assert.deepEqual(codesOf(await summary("audit")), []);
  });

  test("another repository's plaintext state stops the first encryption of one that it reads", async () => {
    const { name, bucket, to } = await fleet();
    bucket.put("net.tfstate", state());
    bucket.put("theirs.tfstate", reading(name, "net.tfstate"));
    assert.match((await to("migrate --from-plaintext --yes")).err, /theirs.tfstate reads it.*\[reader-locked-out\]/);
    await ok(to("migrate --from-plaintext --yes --accept reader-locked-out"));
    assert.match((await to("audit")).out, /^note: .*theirs.tfstate reads it/m);
  });

  test("a reader tries another repository's state, is listed, and is told when its fallback can go", async () => {
    const reads = `${UNENCRYPTED}remote_state_data_sources {\n${target("default", ["main", "unencrypted.plain"])}}`;
    const config = terraform(literalMethod("main", 1) + bothTargets(["main"]) + reads);
    const other = service.fresh();
    const { to, summary } = await fleet({ "app/main.tf": source(other.name, '"far"') }, config);
    assert.match((await ok(to("list"))).out, /reads {2}s3:\S+\/far \(data.terraform_remote_state.it\)/);
    for (const [body, expected] of [
      [state(), []],
      [await under(2), ["stop reader-locked-out s3://b/far"]],
      [await under(1), ["note weak-configuration app"]],
    ]) {
      other.bucket.put("far", body);
      assert.deepEqual(codesOf(await summary("audit")).slice(0, 1), expected);
    }
  });
});

describe("the report", { concurrency: 2 }, () => {
  test("says a remark about many modules in a few lines, and folds the healthy files", async () => {
    const modules = Array.from({ length: 30 }, (_, i) => `m${i}`);
    const config = terraform(literalMethod("main") + UNENCRYPTED + bothTargets(["main", "unencrypted.plain"]));
    const sealed = await under(1);
    const cwd = folderWith(
      Object.fromEntries(
        modules.flatMap((name) => [
          [`${name}/main.tf`, config],
          [`${name}/terraform.tfstate`, sealed],
        ]),
      ),
    );
    writeFiles(cwd, { "m7/terraform.tfstate": state() });
    chmodSync(join(cwd, "m7/terraform.tfstate"), 0o600);
    const { out, err } = await tofucrypt(["audit"], { cwd });
    assert.match(out, /^STATUS.*\nplaintext +m7.*\n\n29 files need no attention.*\n +method.aes_gcm.main +29 files\n/);
    assert.ok((out + err).split("\n").length < 20, out + err);
    assert.equal((await tofucrypt(["audit", "--verbose"], { cwd })).out.match(/^current /gm).length, 29);
  });

  test("paints no failing file green", async () => {
    const { to } = await fleet();
    const greens = async (flags) =>
      (await to(`audit --format html${flags}`)).out.split("</style>")[1].match(/class="[^"]*current/g)?.length ?? 0;
    assert.deepEqual([await greens(""), await greens(" --allow-key arn:*")], [4, 0]);
  });

  test("in SARIF names only files, from the top of the repository", async () => {
    const { bucket, to } = await fleet({ "app/old.tfstate": state(), "app/a.xz": Buffer.from("fd377a585a00", "hex") });
    bucket.put("app.tfstate", state());
    const [{ results }] = JSON.parse((await to("-C app audit --format sarif")).out).runs;
    const uris = results.map(
      ({ ruleId, locations }) => `${ruleId} ${locations[0].physicalLocation.artifactLocation.uri}`,
    );
    assert.deepEqual(
      uris.filter((uri) => !uri.startsWith("readable")),
      ["plaintext app/old.tfstate", "plaintext app/backend.tf", "not-covered app/a.xz"],
    );
  });

  test("a hook passes a checkout with no state, and one whose backend needs a variable", async () => {
    const { cwd, to } = await fleet();
    await ok(to("audit --no-keys"));
    writeFiles(cwd, {
      "own/main.tf": 'variable "e" {}\nterraform {\nbackend "local" { path = "${var.e}.tfstate" }\n}\n',
    });
    assert.match((await ok(to("audit --no-keys"))).out, /^note: own: .*var\.e has no value \[not-covered\]/m);
  });

  test("a block that leaves plans in plaintext fails", async () => {
    const { summary } = await fleet({}, terraform(literalMethod("main") + target("state", ["main"])));
    assert.deepEqual(codesOf(await summary("audit")), ["stop writes-plaintext app,net"]);
  });
});
