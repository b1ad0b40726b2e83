import assert from "node:assert/strict";
import { readFileSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { describe, test } from "node:test";
import { history, loadEncryption, scrub } from "tofucrypt";
import { sealWith } from "./support/engine.ts";
import { gcm } from "./support/groups.ts";
import {
  assertRefused,
  BASE_ENV,
  folderWith,
  jsonLines,
  ok,
  ROOT,
  snapshot,
  tofucrypt,
  writeFiles,
} from "./support/run.ts";
import { bothTargets, keyed, literalMethod, planArchive, state, terraform } from "./support/samples.ts";

const NAME = "terraform.tfstate";
const ARCHIVE = `${NAME}.tofucrypt-archive/`;
const WRITTEN = new Date("2020-02-03T04:05:06Z");
const ENFORCED = "enforced = true";
const under = (byte, content) => sealWith({ "main.tf": keyed(byte) }, content);
const withFallback = (byte, old) =>
  terraform(literalMethod("main", byte) + literalMethod("old", old) + bothTargets(["main", "old"]));
const PLANTED = state({ serial: 8, secret: "forged" });

/** A state under key 1, with `files` beside it that were written long ago. */
async function project(files, main = keyed(1, ENFORCED)) {
  const cwd = folderWith({ "main.tf": main, [NAME]: await under(1, state()), ...files });
  for (const name of Object.keys(files)) utimesSync(join(cwd, name), WRITTEN, WRITTEN);
  const to = (line) => tofucrypt(line.split(" "), { cwd });
  const options = { dir: cwd, env: BASE_ENV };
  return {
    cwd,
    to,
    copies: () => Object.entries(snapshot(cwd)).filter(([name]) => name.startsWith(ARCHIVE)),
    archived: async () => (await Readable.from(history(".", options)).toArray()).filter(({ archived }) => archived),
    async scrubbed() {
      const results = await Readable.from(scrub(options)).toArray();
      assert.equal(results.at(-1).counts.failed, 0);
    },
  };
}

describe("an archive copy", { concurrency: 2 }, () => {
  test("records when its original was written and what protected it, and keeps that through a re-key", async () => {
    const files = { [`${NAME}.backup`]: PLANTED, [`${NAME}.1500000000.backup`]: await under(2, state({ serial: 1 })) };
    const { cwd, to, archived } = await project(files, withFallback(1, 2));
    await ok(to("scrub --yes"));
    const facts = async () =>
      (await archived()).map(({ time, origin, authenticated }) => [time, origin.was, authenticated]);
    const expected = [
      [WRITTEN.toJSON(), "plaintext", false],
      ["2017-07-14T02:40:00.000Z", "old-key", true],
    ];
    assert.deepEqual(await facts(), expected);
    assert.equal((await archived())[1].origin.key.id, "method.aes_gcm.old");
    writeFiles(cwd, { "main.tf": withFallback(3, 1) });
    assert.match((await ok(to("migrate"))).out, /3 rekeyed/);
    writeFiles(cwd, { "main.tf": keyed(3) });
    assert.deepEqual(await facts(), expected);
    assert.deepEqual(
      jsonLines(await ok(to("history --json"))).filter(({ archived }) => archived),
      await archived(),
    );
    assert.match((await ok(to("history"))).out, /2020-02-03T04:05:06Z.*was plaintext, not authenticated/);
  });

  test("gives its original to decrypt, diff, push and restore, which say that nobody authenticated it", async () => {
    const { cwd, to, copies, scrubbed } = await project({ [`${NAME}.backup`]: PLANTED });
    await scrubbed();
    const [[path, bytes]] = copies();
    writeFiles(cwd, { downloaded: bytes });
    for (const location of [path, "downloaded", `.@${NAME}.backup`]) {
      const { out, err } = await ok(to(`decrypt ${location}`));
      assert.deepEqual([out, /\[unauthenticated\]/.test(err)], [PLANTED, true]);
    }
    assertRefused(await to("decrypt downloaded --strict"), 1, /\[unauthenticated\]/);
    assert.match((await ok(to(`diff . ${path}`))).out, /Outputs: 1 changed/);
    for (const line of ["push downloaded", `restore archive/${NAME}.backup`]) {
      writeFiles(cwd, { [NAME]: await under(1, state()) });
      assert.match((await ok(to(line))).err, /\[unauthenticated\]/);
      assert.equal((await ok(to("decrypt ."))).out, PLANTED);
    }
  });

  test("never passes for a state, whichever command made it", async () => {
    const { cwd, to, copies, scrubbed } = await project({ [`${NAME}.backup`]: PLANTED, next: state({ serial: 9 }) });
    await scrubbed();
    writeFiles(cwd, { [NAME]: PLANTED });
    const backups = folderWith();
    await ok(to(`backup -o ${backups}`));
    await ok(to("push next"));
    const kept = Object.entries(snapshot(backups)).filter(([name]) => name.endsWith("default.tfstate"));
    const made = [...copies(), ...kept].map(([, bytes]) => bytes);
    assert.equal(made.length, 3);

    const encryption = await loadEncryption({ dir: cwd });
    for (const bytes of made) {
      writeFiles(cwd, { [NAME]: bytes, elsewhere: bytes });
      const before = snapshot(cwd);
      for (const line of ["decrypt .", `decrypt ${NAME}`, "output", "show .", "exec elsewhere -- node -v"])
        assertRefused(await to(line), 1, /it is an archive copy/);
      for (const line of [`migrate ${NAME} --from-plaintext`, `rotate ${NAME}`])
        assert.equal((await to(line)).status, 1);
      assert.equal(jsonLines(await to(`audit ${NAME} --json`))[0].status, "unreadable");
      assert.deepEqual(snapshot(cwd), before);
      await assert.rejects(encryption.decrypt(bytes), { code: "malformed" });
      assert.equal(String(Buffer.from((await encryption.decrypt(bytes, { archiveCopy: true })).plaintext)), PLANTED);
    }
  });

  test("stays a copy where it is re-keyed or scrubbed under another name", async () => {
    const { cwd, to, copies, archived, scrubbed } = await project({ [`${NAME}.backup`]: PLANTED });
    await scrubbed();
    const [[, bytes]] = copies();
    writeFiles(cwd, { "main.tf": withFallback(2, 1), [`${NAME}.7.backup`]: bytes, "moved.tfstate": bytes });
    await ok(to(`rotate ${NAME} moved.tfstate`));
    await scrubbed();
    assert.deepEqual(
      (await archived()).map(({ origin }) => origin.was),
      ["plaintext", "plaintext"],
    );
    assert.equal(jsonLines(await ok(to("audit moved.tfstate --json")))[0].origin.was, "plaintext");
  });

  test("of a plan or of damaged bytes is audited and re-keyed, and comes back only with --raw", async () => {
    for (const original of [planArchive(), Buffer.from("{ not a state")]) {
      const { cwd, to, copies, scrubbed } = await project({ next: state({ serial: 9 }) });
      if (original[0] === 0x50) {
        writeFiles(cwd, { [`${NAME}.backup`]: original });
        await scrubbed();
      } else {
        writeFiles(cwd, { [NAME]: original });
        await ok(to("push next --allow-other-lineage"));
      }
      const [[path]] = copies();
      writeFiles(cwd, { "main.tf": withFallback(2, 1) });
      await ok(to("migrate --exclude next"));
      writeFiles(cwd, { "main.tf": keyed(2) });
      await ok(to("audit --exclude next"));
      for (const command of ["decrypt", "show", "push"])
        assertRefused(await to(`${command} ${path}`), 1, /not a state/);
      assert.deepEqual((await ok(to(`decrypt --raw ${path}`))).stdout, original);
    }
  });

  test("of version 1 opens, fails the audit, and is upgraded by migrate", async () => {
    const old = readFileSync(join(ROOT, "test-vectors/archive-copies/v1/input"));
    const { to, archived } = await project({ [`${ARCHIVE}old`]: old, "tofucrypt-rescue-1-default.tfstate": old });
    const { out: original } = await ok(to(`decrypt ${ARCHIVE}old`));
    const audited = await to("audit");
    assert.deepEqual([audited.status, audited.out.match(/archive copy of version 1/g).length], [2, 2]);
    assert.match((await ok(to("migrate"))).out, /2 rekeyed, 1 current/);
    const [{ time, origin, authenticated }] = await archived();
    assert.deepEqual([time, origin.was, origin.written, authenticated], [WRITTEN.toJSON(), "unknown", null, null]);
    assert.equal((await ok(to(`decrypt ${ARCHIVE}old`))).out, original);
    assert.match((await ok(to("migrate"))).out, /3 current/);
  });

  test("of version 1 is upgraded whatever it holds, also a state that begins like a copy", async () => {
    const record = `"was":"primary-key","key":null,"written":null,"archived":"${WRITTEN.toJSON()}"`;
    const posing = `{"tofucrypt_archive":2,${record},"content":"${btoa(state())}",${PLANTED.slice(1)}`;
    const originals = [Buffer.from(posing), Buffer.concat([Buffer.from("junk"), planArchive()])];
    const sealed = (bytes) =>
      JSON.stringify({ meta: {}, encrypted_data: gcm(Buffer.alloc(32, 1), bytes), encryption_version: "v0" });
    const { to, archived } = await project(
      Object.fromEntries(originals.map((bytes, i) => [ARCHIVE + i, sealed(bytes)])),
    );
    assert.equal((await to("audit")).out.match(/archive copy of version 1/g).length, 2);
    await ok(to("migrate"));
    assert.deepEqual(
      (await archived()).map(({ origin }) => origin.was),
      ["unknown", "unknown"],
    );
    for (const [i, bytes] of originals.entries())
      assert.deepEqual((await ok(to(`decrypt --raw ${ARCHIVE}${i}`))).stdout, bytes);
    assert.match((await ok(to("restore archive/0"))).err, /\[unauthenticated\]/);
  });

  test("is counted in a report, and listed only where it needs attention", async () => {
    const { cwd, to, scrubbed } = await project({ [`${NAME}.backup`]: PLANTED, [`${NAME}.7.backup`]: PLANTED });
    await scrubbed();
    for (const line of ["audit", "audit --format html"]) {
      // The page's evidence has a digest for every file.
      const [out] = (await ok(to(line))).out.split("SHA-256 of");
      assert.deepEqual([out.includes(ARCHIVE), /2 are old versions or copies/.test(out)], [false, true]);
    }
    assert.equal((await ok(to("migrate"))).out.includes(ARCHIVE), false);
    assert.equal(jsonLines(await ok(to("audit --json"))).at(-1).archiveCopies, 2);
    writeFiles(cwd, { "main.tf": withFallback(2, 1) });
    assert.equal((await to("audit")).out.split(ARCHIVE).length, 3);
  });
});

describe("scrub --keep", { concurrency: 2 }, () => {
  const versions = async () => ({
    ...Object.fromEntries([1, 2, 4].map((serial) => [`${NAME}.150000000${serial}.backup`, state({ serial })])),
    [`${NAME}.1500000003.backup`]: await under(1, state({ serial: 3 })),
  });

  for (const [keep, outcomes] of [
    [0, "deleted kept deleted deleted"],
    [2, "archived kept archived deleted"],
    [9, "archived kept archived archived"],
  ]) {
    test(`${keep} archives that many of the newest exposed versions`, async () => {
      const { to, archived } = await project(await versions());
      const results = jsonLines(await ok(to(`scrub --yes --json --keep ${keep}`))).slice(0, -1);
      assert.equal(results.map(({ outcome }) => outcome).join(" "), outcomes);
      assert.ok(results.every(({ outcome, noCopy }) => noCopy === (outcome === "deleted")));
      assert.deepEqual(
        (await archived()).map(({ serial }) => serial),
        [4, 2, 1].slice(0, keep),
      );
      await ok(to("audit"));
    });
  }

  test("deletes no older version where a newer one could not be archived", async () => {
    const { cwd, to } = await project({
      ...(await versions()),
      [ARCHIVE.slice(0, -1)]: "a file in the folder's place",
    });
    const before = snapshot(cwd);
    assert.match((await to("scrub --yes --keep 1")).err, /not deleted, since a newer version could not be archived/);
    assert.deepEqual(snapshot(cwd), before);
  });

  test("deletes nothing under a key that does not open the state, or with a bad number", async () => {
    const { cwd, to } = await project(await versions(), keyed(2));
    const before = snapshot(cwd);
    assert.match((await to("scrub --yes --keep 0")).err, /does not open the current version.*nothing was deleted/);
    for (const value of ["-1", "1.5", "all"]) assertRefused(await to(`scrub --yes --keep=${value}`), 1, /--keep/);
    await assert.rejects(scrub({ dir: cwd, keep: "1" })[Symbol.asyncIterator]().next(), { code: "usage" });
    assert.deepEqual(snapshot(cwd), before);
  });
});
