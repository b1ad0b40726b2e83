import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, writeFileSync } from "node:fs";
import Module from "node:module";
import { join } from "node:path";
import { Readable } from "node:stream";
import { after, describe, test } from "node:test";
import { zipSync } from "fflate";
import { ARCHIVE_LIMITS, SERVICE_TIMEOUT_MS } from "../src/core/limits.ts";
import { list, push, rotate } from "../src/index.ts";
import { unpack } from "../src/inventory/unpacking/unpack.ts";
import { nativeLock } from "../src/stores/local/native-lock.ts";
import { versionedBlobs } from "./stand-ins/azure-blobs.ts";
import { ACCESS_KEY, backendBlock, blobOf, startStorageFront } from "./stand-ins/azure-storage.ts";
import { startGcs } from "./stand-ins/gcs.ts";
import { startGitlab } from "./stand-ins/gitlab.ts";
import { startS3 } from "./stand-ins/s3.ts";
import { mockClock } from "./support/clock.ts";
import { runIn, sealWith } from "./support/engine.ts";
import { needs } from "./support/platform.mjs";
import {
  BASE_ENV,
  CHECKOUT,
  CLI,
  folderWith,
  jsonLines,
  ok,
  run,
  startTofucrypt,
  tofucrypt,
  until,
} from "./support/run.ts";
import { keyed, state } from "./support/samples.ts";

const MAIN = { "main.tf": keyed(1) };
const sealed = await sealWith(MAIN, state());
const [s3, gcs, gitlab] = await Promise.all([startS3(), startGcs(), startGitlab()]);
after(() => Promise.all([s3, gcs, gitlab].map(({ close }) => close())));

const NEXT = state({ serial: 4 });
const THEIRS = { ID: "11111111-1111-4111-8111-111111111111", Operation: "OperationTypeApply", Who: "ann@ci" };
const named = (count, prefix = "r") => Array.from({ length: count }, (_, i) => `${prefix}${i}`);

/** Root modules whose states share a bucket. `refuse` may answer a request in the bucket's stead. */
function bucketOf(names, settings = "") {
  const place = s3.fresh();
  const { bucket } = place;
  const files = {};
  for (const name of names) {
    bucket.put(`${name}/s`, sealed);
    files[`${name}/main.tf`] = `${keyed(1)}terraform {\nbackend "s3" {
      bucket = "${place.name}"\nkey = ${JSON.stringify(`${name}/s`)}\nuse_lockfile = true\nmax_retries = 1\n${settings}\n}\n}\n`;
  }
  const { serve } = bucket;
  const self = {
    ...{ place, files, refuse: () => undefined },
    locked: () => names.filter((name) => bucket.current(`${name}/s.tflock`)),
    changed: () => names.filter((name) => !bucket.current(`${name}/s`).body.equals(sealed)),
  };
  bucket.serve = (request) => self.refuse(request) ?? serve(request);
  return self;
}

function checkout(...buckets) {
  const cwd = folderWith(Object.assign({}, ...buckets.map(({ files }) => files)));
  return { cwd, env: buckets[0].place.env };
}

async function collect(job, { cwd, env }, options) {
  const results = [];
  for await (const result of job({ dir: cwd, env: { ...BASE_ENV, ...env }, ...options })) results.push(result);
  return { summary: results.pop(), results };
}

const DENIED = [403, "AccessDenied"];
const noDeleting = ({ step }) => (step === "DELETE lock" ? DENIED : undefined);
const unlockCommands = ({ err }) => [...new Set(err.match(/(?<=^ *)tofucrypt unlock .*/gm))];
const paste = (command, options) =>
  run("sh", ["-c", `tofucrypt() { "$CLI" "$@"; }; ${command} --yes`], { ...options, env: { ...options.env, CLI } });

describe("a fault that repeats", { concurrency: 2 }, () => {
  test("a role that cannot delete locks only the work in hand, and one command lifts those locks", async () => {
    const fleet = bucketOf(named(12));
    const options = checkout(fleet);
    fleet.refuse = noDeleting;
    const result = await tofucrypt(["rotate", "--json", "--concurrency=2"], options);
    const [summary, ...results] = jsonLines(result).reverse();
    assert.deepEqual([result.status, fleet.locked().length, fleet.changed()], [1, 3, fleet.locked()]);
    assert.deepEqual([summary.counts.rekeyed, summary.counts.failed, summary.notReached], [3, 1, 8]);
    assert.equal(summary.halts[0].locations.length, 8);
    assert.deepEqual(
      summary.locksLeft.map(({ location }) => location),
      results.flatMap(({ outcome, location, to }) => (outcome === "rekeyed" && to ? location : [])).sort(),
    );

    fleet.refuse = () => undefined;
    assert.deepEqual(unlockCommands(result), summary.unlockCommands);
    await ok(paste(summary.unlockCommands.join(" "), options));
    assert.deepEqual(fleet.locked(), []);
  });

  test("a session that expires is said once, and only the locks that exist are named", async () => {
    const fleet = bucketOf(named(12));
    fleet.refuse = () => (fleet.changed().length >= 2 ? [400, "ExpiredToken"] : undefined);
    const { status, out, err } = await tofucrypt(["rotate", "--concurrency=1"], checkout(fleet));
    assert.equal(status, 1);
    assert.match(out, /12 files: 1 rekeyed, 3 failed, 8 not reached/);
    assert.match(err, /it was written, but could not be read back/);
    assert.deepEqual(err.match(/r\d+(?=\/s \(lock ID)/g), fleet.locked());
    assert.doesNotMatch(err, /scrub/);
  });

  for (const [phase, step] of [
    ["the listing", "GET list"],
    ["the preflight", "GET state"],
    ["the writes", "PUT state"],
  ]) {
    test(`a service that goes down for ${phase} is given up, and the other bucket is done`, async () => {
      const [down, up] = [bucketOf(named(40, "a")), bucketOf(named(2, "b"))];
      down.refuse = (request) => (request.step === step ? [503, "ServiceUnavailable"] : undefined);
      const { summary } = await collect(rotate, checkout(down, up), { concurrency: 2 });
      assert.deepEqual([up.changed().length, down.changed(), down.locked(), summary.locksLeft], [2, [], [], []]);
      assert.ok(summary.counts.failed > 0 && summary.notReached >= 6, JSON.stringify(summary));
      assert.equal(summary.counts.failed + summary.notReached, 40);
      assert.match(summary.halts[0].reason, /S3 is unavailable/);
    });
  }

  test("the fault of one state, or of one credential, stops no other", async () => {
    const fleet = bucketOf(named(6));
    const other = bucketOf([]);
    for (const name of named(6, "a")) {
      fleet.place.bucket.put(`${name}/s`, sealed);
      other.files[`${name}/main.tf`] = fleet.files["r0/main.tf"].replace(
        '"r0/s"',
        `"${name}/s"\naccess_key = "WEAK"\nsecret_key = "x"`,
      );
    }
    fleet.refuse = (request) => {
      if (request.key === "r2/s" && request.step === "PUT state") return [500, "InternalError"];
      return request.key === "r0/s.tflock" || request.headers.authorization.includes("WEAK")
        ? noDeleting(request)
        : undefined;
    };
    const { summary } = await collect(rotate, checkout(fleet, other), { concurrency: 1 });
    assert.deepEqual([fleet.changed(), fleet.locked()], [["r0", "r1", "r3", "r4", "r5"], ["r0"]]);
    assert.deepEqual([summary.locksLeft.length, summary.notReached], [3, 3]);
  });

  test("keys that another program has renewed in the shared file are taken up", async () => {
    const fleet = bucketOf(named(4));
    const { cwd, env } = checkout(fleet);
    const file = join(folderWith(), "credentials");
    const signIn = (id) => writeFileSync(file, `[default]\naws_access_key_id = ${id}\naws_secret_access_key = x\n`);
    signIn("FIRST");
    fleet.refuse = ({ headers }) => {
      if (fleet.changed().length < 2 || !headers.authorization.includes("FIRST")) return undefined;
      signIn("SECOND");
      return [400, "ExpiredToken"];
    };
    const own = { ...env, AWS_ACCESS_KEY_ID: "", AWS_SECRET_ACCESS_KEY: "", AWS_SHARED_CREDENTIALS_FILE: file };
    const { summary } = await collect(rotate, { cwd, env: own });
    assert.deepEqual([summary.counts.rekeyed, fleet.locked()], [4, []]);
  });

  test("a backup that gave up lists every state as failed, and has no index.json", async () => {
    const fleet = bucketOf(named(8));
    const options = checkout(fleet);
    fleet.refuse = ({ step }) => (step === "GET state" ? [400, "ExpiredToken"] : undefined);
    const result = await tofucrypt(["backup", "-o", "out", "--json"], options);
    const { counts, complete, folder } = jsonLines(result).at(-1);
    assert.deepEqual([result.status, counts.failed, complete], [1, 8, false]);
    assert.ok(!readdirSync(folder).includes("index.json"));
  });
});

describe("a lock that stays", { concurrency: 2 }, () => {
  for (const [words, said] of [
    [["push", "next", "r0"], /stored with serial 4/],
    [["exec", "--write", "r0", "--", "cp", "next", "{}"], /r0\/s: stored/],
    [["scrub", "--yes", "r0"], /^archived/m],
  ]) {
    test(`${words[0]} says what it stored, names the lock, and fails`, needs("linux"), async () => {
      const fleet = bucketOf(["r0"]);
      for (const version of [state({ serial: 2 }), sealed]) fleet.place.bucket.put("r0/s", version);
      fleet.files.next = NEXT;
      fleet.refuse = noDeleting;
      const result = await tofucrypt(words, checkout(fleet));
      assert.match(result.out + result.err, said);
      assert.deepEqual([result.status, unlockCommands(result).length], [1, 1]);
    });
  }

  test("a program learns of it from the result, or from an error if it leaves the loop", async () => {
    const fleet = bucketOf(named(2));
    const { cwd, env } = checkout(fleet);
    const options = { dir: cwd, env: { ...BASE_ENV, ...env } };
    fleet.refuse = noDeleting;
    const { outcome, locksLeft } = await push(Buffer.from(NEXT), "r0", options);
    assert.deepEqual([outcome, locksLeft.length], ["stored", 1]);
    await assert.rejects(
      async () => {
        for await (const _ of rotate({ ...options, locations: ["r1"] })) break;
      },
      { code: "service", hint: /tofucrypt unlock/ },
    );
  });
});

/** Starts a rotation, and resolves once `count` requests of a kind are waiting for `proceed`. */
async function stalled(places, isStalled, count, options, ...flags) {
  let [waiting, proceed] = [0, undefined];
  const gate = new Promise((resolve) => (proceed = resolve));
  for (const place of places) place.onRequest((request) => isStalled(request) && ++waiting && gate);
  const running = startTofucrypt(["rotate", `--concurrency=${count}`, ...flags], options);
  await until(() => waiting >= count, "the writes");
  for (const place of places) place.onRequest(() => {});
  return { ...running, proceed };
}
const isWrite = ({ step }) => step === "PUT state";

describe("an interrupt", { concurrency: 2, ...needs("linux") }, () => {
  for (const [refuse, status, left] of [
    [() => undefined, 143, 0],
    [noDeleting, 1, 2],
  ]) {
    test(`with ${left} locks left exits ${status}`, async () => {
      const fleet = Object.assign(bucketOf(named(4)), { refuse });
      const { child, done, proceed } = await stalled([fleet.place], isWrite, 2, checkout(fleet));
      child.kill("SIGTERM");
      await once(child.stderr, "data");
      proceed();
      const result = await done;
      assert.deepEqual([result.status, fleet.locked().length], [status, left]);
      assert.match(result.out, /2 rekeyed, 2 not reached/);
    });
  }

  test("a second one ends the run at once, and names its locks", async () => {
    const fleet = bucketOf(named(4));
    const options = checkout(fleet);
    const { child, done } = await stalled([fleet.place], isWrite, 2, options);
    child.kill("SIGINT");
    await once(child.stderr, "data");
    child.kill("SIGINT");
    const result = await done;
    assert.deepEqual([result.status, result.err.match(/r\d(?=\/s \(lock ID)/g)], [1, fleet.locked()]);
    await ok(paste(unlockCommands(result).join(" "), options));
    assert.deepEqual(fleet.locked(), []);
  });

  test("a second one ends exec as it stores, and names its lock and its plaintext", async () => {
    const [fleet, memory] = [bucketOf(named(1)), folderWith()];
    const { cwd, env } = checkout(fleet);
    let isStoring = false;
    fleet.place.onRequest((request) => {
      isStoring ||= isWrite(request);
      return isWrite(request) && new Promise(() => {});
    });
    const words = ["exec", "r0", "--write", "--", "sh", "-c", 'printf %s "$NEXT" > "$0"', "{}"];
    const { child, done } = startTofucrypt(words, { cwd, env: { ...env, NEXT, TOFUCRYPT_TMPDIR: memory } });
    await until(() => isStoring, "the write");
    child.kill("SIGTERM");
    await once(child.stderr, "data");
    child.kill("SIGTERM");
    const { status, err } = await done;
    assert.deepEqual([status, fleet.locked()], [1, ["r0"]]);
    assert.match(err, /r0\/s \(lock ID /);
    assert.ok(err.includes(`the plaintext stays in ${join(memory, readdirSync(memory)[0])}`), err);
  });

  test("by a closed pipe leaves the summary on standard error", async () => {
    const fleet = bucketOf(named(4));
    const { child, done, proceed } = await stalled([fleet.place], isWrite, 2, checkout(fleet), "--json", "--quiet");
    await once(child.stdout.destroy(), "close");
    proceed();
    const { status, err } = await done;
    assert.match(err, /closed the pipe/);
    assert.match(err, new RegExp(`4 files: ${fleet.changed().length} rekeyed, \\d not reached`));
    assert.deepEqual([status, fleet.locked()], [1, []]);
  });
});

test("after an interrupt, a silent S3 is waited for one time limit, and the lock is named", async (context) => {
  const [fleet, interrupt, pass] = [bucketOf(named(2)), new AbortController(), mockClock(context)];
  const silent = [];
  fleet.place.onRequest((request) => {
    if (silent.length === 0 && !isWrite(request)) return undefined;
    interrupt.abort();
    pass(silent.push(request.step) === 1 ? SERVICE_TIMEOUT_MS : 3000);
    return new Promise(() => {});
  });
  const { cwd, env } = checkout(fleet);
  let summary;
  await assert.rejects(
    async () => {
      for await (summary of rotate({
        dir: cwd,
        env: { ...BASE_ENV, ...env },
        concurrency: 1,
        signal: interrupt.signal,
      }));
    },
    { name: "AbortError" },
  );
  assert.deepEqual(silent, ["PUT state", "GET state", "GET lock"]);
  assert.deepEqual([summary.locksLeft.length, fleet.locked(), fleet.changed()], [1, ["r0"], []]);
});

describe("the locks of a killed run", { concurrency: 2, ...needs("linux") }, () => {
  const moduleOn = ({ backend }) => `${keyed(1)}terraform {\n${backend}\n}\n`;
  async function azure(context) {
    const blobs = versionedBlobs();
    const front = await startStorageFront(blobs.serve);
    context.after(front.close);
    const env = { ...front.env, ARM_USE_CLI: "false", ARM_ACCESS_KEY: ACCESS_KEY };
    const put = (workspace, bytes) => blobs.put(blobOf(workspace), bytes);
    return { backend: backendBlock("states"), env, put, onRequest: front.onRequest, leases: blobs.leases };
  }

  test("go with one command in every kind of store, and no other lock does", async (context) => {
    const places = { s3: s3.fresh(), gcs: gcs.fresh(), http: gitlab.fresh(), azure: await azure(context) };
    const others = { "other-run": gitlab.fresh(), tofu: gitlab.fresh() };
    const all = Object.entries({ ...places, ...others });
    for (const [, place] of all) place.put("default", sealed);
    const options = {
      cwd: folderWith(Object.fromEntries(all.map(([name, place]) => [`${name}/main.tf`, moduleOn(place)]))),
      env: Object.assign({}, ...all.map(([, { env }]) => env)),
    };
    const held = () => [
      places.s3.table.size > 0 && Boolean(places.s3.bucket.current("app/terraform.tfstate.tflock")),
      Boolean(places.gcs.bucket.find("team/app/default.tflock")),
      Boolean(places.http.lock),
      places.azure.leases.size > 0,
    ];
    // GitLab repeats the asker's own info for every lock. Azure's lease is taken, and its info not yet written.
    others.tofu.lock = { ID: THEIRS.ID, Who: "ann" };
    const elsewhere = runIn(join(options.cwd, "other-run"), options);
    context.after(elsewhere.close);
    const { store, name } = await elsewhere.slot();
    await store.lock(name, {});
    const never = new Promise(() => {});
    for (const [i, place] of Object.values(places).entries()) place.onRequest(() => held()[i] && never);
    const { child, done } = startTofucrypt(["rotate", "--concurrency=6"], options);
    await until(() => held().every(Boolean), "the locks");
    child.kill("SIGKILL");
    await done;
    for (const place of Object.values(places)) place.onRequest(() => {});

    const { ID } = places.http.lock;
    const before = others.tofu.requests.filter(({ kind }) => kind !== "read").length;
    const { summary } = await collect(list, options);
    assert.equal(summary.findings.flatMap(({ code, locations }) => (code === "locked" ? locations : [])).length, 3);
    assert.equal(others.tofu.requests.filter(({ kind }) => kind !== "read").length, before);

    const mistyped = ID.replace(/.$/, (digit) => (digit === "1" ? "2" : "1"));
    assert.equal((await tofucrypt(["unlock", mistyped, "--yes"], options)).status, 1);
    assert.match((await ok(tofucrypt(["unlock", ID, "--yes"], options))).err, /4 of 4 locks were removed/);
    assert.deepEqual([held(), others.tofu.lock.ID], [[false, false, false, false], THEIRS.ID]);
    await ok(tofucrypt(["unlock", THEIRS.ID, "--yes"], options));
    assert.deepEqual([others.tofu.lock, Boolean(others["other-run"].lock)], [undefined, true]);
  });

  test("are shown by a dry run and by the next run, each with one command", async () => {
    const fleet = bucketOf(named(3));
    const options = checkout(fleet);
    const { child, done } = await stalled([fleet.place], isWrite, 2, options);
    child.kill("SIGKILL");
    await done;
    const [dry, next] = [await tofucrypt(["rotate", "--dry-run"], options), await tofucrypt(["rotate"], options)];
    assert.match(dry.err, /r0\/s and 1 more: it is locked by .*\[locked\]/);
    assert.deepEqual([dry.status, next.status, unlockCommands(dry).length, unlockCommands(next).length], [2, 4, 1, 1]);

    fleet.refuse = ({ key }) => (key === "r1/s.tflock" ? DENIED : undefined);
    const partial = await paste(unlockCommands(dry)[0], options);
    assert.match(partial.err, /r1\/s: it may be locked too/);
    assert.deepEqual([partial.status, fleet.locked()], [1, ["r1"]]);
  });
});

test(
  "a printed command works for any folder name, and an ID that two locks have lifts neither",
  needs("linux"),
  async () => {
    const names = ["-old", "--yes", "help", "it's $HOME", "a\tb%"];
    const fleet = bucketOf(names);
    const options = checkout(fleet);
    const lock = (name, ID) => fleet.place.bucket.put(`${name}/s.tflock`, JSON.stringify({ ...THEIRS, ID }));
    for (const name of names) lock(name, THEIRS.ID);
    assert.match(
      (await tofucrypt(["unlock", THEIRS.ID, "--yes"], options)).err,
      /several states have a lock with this ID/,
    );
    const commands = unlockCommands(await tofucrypt(["rotate"], options));
    assert.deepEqual([commands.length, fleet.locked()], [names.length, names]);
    await Promise.all(commands.map((command) => ok(paste(command, options))));
    assert.deepEqual(fleet.locked(), []);
  },
);

test("a local lock is shown while it is held, and the info of a dead holder is not", async (context) => {
  const cwd = folderWith({
    ...MAIN,
    "terraform.tfstate": sealed,
    ".terraform.tfstate.lock.info": JSON.stringify(THEIRS),
  });
  const codes = async () => (await collect(list, { cwd })).summary.findings.map(({ code }) => code);
  assert.deepEqual(await codes(), []);
  const { store, name } = await runIn(cwd).slot();
  context.after((await store.lock(name, {})).release);
  assert.deepEqual(await codes(), ["locked"]);
});

test("a backup that missed a deployment has no index.json", async () => {
  const cwd = folderWith({
    ...{ "app/main.tf": keyed(1), "app/terraform.tfstate": sealed, "db/main.tf": keyed(1) },
    "tofucrypt.hcl": 'deployment "app" { dir = "app" }\ndeployment "db" { dir = "db" }\n',
  });
  for (const [flags, status] of [
    [[], 1],
    [["--accept=no-state"], 0],
  ]) {
    const result = await tofucrypt(["backup", "-o", folderWith(), "--json", ...flags], { cwd });
    assert.deepEqual(
      [result.status, readdirSync(jsonLines(result).at(-1).folder).includes("index.json")],
      [status, !status],
    );
  }
});

test("a lineage past its limit is refused by that name, and not called damaged", async () => {
  const cwd = folderWith({ s: state({ lineage: "x".repeat(2 ** 20) }) });
  assert.match((await tofucrypt(["show", "s"], { cwd })).err, /its lineage is larger than the limit of 1 MiB/);
});

test("a zip archive with too many members is refused before the first is read", async () => {
  const zip = Buffer.from(zipSync(Object.fromEntries(named(3).map((name) => [name, Buffer.from(state())]))));
  const found = [];
  const { members } = ARCHIVE_LIMITS;
  ARCHIVE_LIMITS.members = 2;
  try {
    for await (const each of unpack({ stream: Readable.from([zip]), size: zip.length }, {})) found.push(each.gap);
  } finally {
    ARCHIVE_LIMITS.members = members;
  }
  assert.deepEqual(found, ["was not examined in full: it has more members than the limit of 2"]);
});

test("an addon that cannot be unpacked or loaded is named with its cause, and --no-lock is not advised", (context) => {
  const fault = (code, more) => Object.assign(new Error("failed to map segment"), { code, ...more });
  const attempts = ["ENOSPC", "EROFS", "ERR_DLOPEN_FAILED"].map((code) => ({ folder: "/t", error: fault(code) }));
  for (const [error, said] of [
    [fault(undefined, { attempts }), /cannot be unpacked.*disk is full.*read-only.*noexec/],
    [fault("ERR_DLOPEN_FAILED"), /would not load the addon/],
  ]) {
    context.mock.method(Module, "_load", () => assert.fail(error));
    assert.throws(nativeLock, ({ message, details, hint }) => said.test(message + details) && !/no-lock/.test(hint));
    context.mock.restoreAll();
  }
});

test("scrub only notes the old versions of another team's state in use", async () => {
  const fleet = bucketOf(["r0"]);
  Object.assign(fleet.files, CHECKOUT);
  for (const serial of [1, 2]) fleet.place.bucket.put("theirs.tfstate", state({ serial }));
  const { err } = await ok(tofucrypt(["scrub", "--yes"], checkout(fleet)));
  assert.match(err, /^note: \S+theirs\.tfstate@.*\[version-survives\]/m);
});
