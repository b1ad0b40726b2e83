import assert from "node:assert/strict";
import { cpSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { migrateIn, runIn, sealWith } from "../../../test/support/engine.ts";
import { folderWith, ROOT, snapshot, tofucrypt, writeFiles } from "../../../test/support/run.ts";
import { keyed, planArchive, STATE_SECRET, state } from "../../../test/support/samples.ts";
import { isEnvelope } from "../../format/recognise.ts";
import { readRepaired } from "../../transaction/repair.ts";
import { encodeJournal, makeJournal } from "./journal.ts";
import { LocalStore } from "./store.ts";

const JOURNAL = ".terraform.tfstate.tofucrypt-journal";
const CONFIG = { "main.tf": keyed(1) };
const plain = Buffer.from(state({ secret: STATE_SECRET.repeat(60) }));
const [first, second] = [await sealWith(CONFIG, plain), await sealWith(CONFIG, plain)];

function interrupted(before, after, content) {
  const side = (bytes) => ({ bytes, encrypted: isEnvelope(bytes) });
  const journal = Buffer.concat(encodeJournal(makeJournal(side(before), side(after))));
  return folderWith({ ...CONFIG, [JOURNAL]: journal, "terraform.tfstate": content });
}

/** Takes the lock as a write does, and gives the file as it is then. */
async function repaired(folder) {
  const locked = await new LocalStore({ folder }).lock(join(folder, "terraform.tfstate"));
  const claim = { deployment: await (await runIn(folder).opened).deployments.working(), workspace: "default" };
  await readRepaired(locked, claim, {}).finally(() => locked.release());
  return readFileSync(join(folder, "terraform.tfstate"));
}

const REWRITES = {
  encrypt: [plain, first],
  "re-key": [first, second],
  decrypt: [first, plain],
  "decrypt a plan": [await sealWith(CONFIG, planArchive()), planArchive()],
};
for (const [name, [before, after]] of Object.entries(REWRITES)) {
  const padded = Buffer.concat([after, Buffer.alloc(Math.max(before.length - after.length, 0), " ")]);

  test(`${name}: a tear anywhere is repaired`, async () => {
    const cuts = Array.from({ length: padded.length + 1 }, (_, cut) => cut);
    for (const cut of cuts.filter((at) => at < 24 || at % 41 === 0 || at % 512 === 0 || at >= padded.length - 2)) {
      const folder = interrupted(before, after, Buffer.concat([padded.subarray(0, cut), before.subarray(cut)]));
      const bytes = await repaired(folder);
      assert.ok(bytes.equals(before) || bytes.equals(after), `cut at ${cut}`);
      assert.equal(existsSync(join(folder, JOURNAL)), false);
    }
  });

  test(`${name}: blocks that reached the disk out of order are repaired`, async () => {
    const mixed = Buffer.from(padded);
    before.copy(mixed, 0, 0, 512);
    const bytes = await repaired(interrupted(before, after, mixed));
    assert.ok(bytes.equals(before) || bytes.equals(after));
  });
}

const tornBetween = (before, after) => Buffer.concat([after.subarray(0, 512), before.subarray(512)]);

/** Changes one character of the journal's copy of `side`, `at` bytes into it. */
function damage(folder, side, at) {
  const journal = readFileSync(join(folder, JOURNAL));
  const place = journal.indexOf(side) + at;
  journal[place] = journal[place] === 65 ? 66 : 65;
  writeFiles(folder, { [JOURNAL]: journal });
}

test("where one copy is damaged, wherever that is, the other is restored", async () => {
  for (const [bad, good] of [
    [second, first],
    [first, second],
  ]) {
    for (const at of [300, 700, bad.length - 100]) {
      const folder = interrupted(first, second, tornBetween(first, second));
      damage(folder, bad, at);
      assert.deepEqual(await repaired(folder), Buffer.from(good));
    }
  }
});

test("a whole new file is not given up for the old copy because the new copy is damaged", async () => {
  const folder = interrupted(first, second, second);
  damage(folder, second, 700);
  assert.deepEqual(await repaired(folder), Buffer.from(second));
});

test("a torn file and its journal stay as they are until a copy opens", async () => {
  const hopeless = interrupted(plain, first, tornBetween(plain, first));
  damage(hopeless, first, 700);
  const otherKey = interrupted(first, second, tornBetween(first, second));
  writeFiles(otherKey, { "main.tf": keyed(2) });
  for (const folder of [hopeless, otherKey]) {
    const files = snapshot(folder);
    assert.match((await migrateIn(folder)).files["terraform.tfstate"].error.hint, /both kept/);
    assert.deepEqual(snapshot(folder), files);
  }
});

test("every command that reads a torn file points to the repair", async () => {
  const lines = ["decrypt .", "decrypt . --raw", "inspect .", "inspect terraform.tfstate", "show .", "output"];
  lines.push(
    "encrypt terraform.tfstate",
    "diff . .",
    "exec . -- node -v",
    "scrub --dry-run",
    `backup -o ${folderWith()}`,
  );
  for (const before of [first, plain]) {
    const cwd = interrupted(before, second, tornBetween(before, second));
    for (const line of lines) {
      const { status, err } = await tofucrypt(line.split(" "), { cwd });
      assert.deepEqual([status, /was interrupted.*from its journal/s.test(err)], [1, true], `${line}: ${err}`);
    }
  }
});

test("a journal never overwrites a newer state, however alike", async () => {
  const newer = Buffer.from(plain.toString().replace('"serial": 3', '"serial": 4'));
  for (const [before, after] of Object.values(REWRITES)) {
    for (const content of [newer, await sealWith(CONFIG, newer)]) {
      const folder = interrupted(before, after, content);
      assert.deepEqual(await repaired(folder), content);
      assert.equal((await migrateIn(folder)).summary.counts.failed, 0);
      assert.equal(existsSync(join(folder, JOURNAL)), false);
    }
  }
});

test("a state under an unknown key, an empty file and garbage are kept, and so is the journal", async () => {
  const foreign = await sealWith({ "main.tf": keyed(2) }, plain);
  for (const [before, after] of Object.values(REWRITES)) {
    for (const content of [foreign, "", "x".repeat(before.length)]) {
      const folder = interrupted(before, after, content);
      const files = snapshot(folder);
      assert.match((await migrateIn(folder)).files["terraform.tfstate"].error.message, /does not match the journal/);
      assert.deepEqual(snapshot(folder), files);
    }
  }
});

test("a state that --target skips is not opened, so its journal is kept", async () => {
  const folder = interrupted(first, second, await sealWith({ "main.tf": keyed(2) }, plain));
  assert.deepEqual((await migrateIn(folder, { target: "plan" })).outcomes, { "terraform.tfstate": "skipped" });
  assert.ok(existsSync(join(folder, JOURNAL)));
});

test("a journal of a later format changes nothing", async () => {
  const folder = folderWith({
    ...CONFIG,
    "terraform.tfstate": plain,
    [JOURNAL]: '{"format":"tofucrypt-journal","version":3}\n',
  });
  await assert.rejects(repaired(folder), /newer tofucrypt/);
  assert.deepEqual(Object.keys(snapshot(folder)), [JOURNAL, "main.tf", "terraform.tfstate"]);
});

for (const name of readdirSync(join(ROOT, "test-vectors/journals"))) {
  test(`the stored sample ${name} is repaired, or left as it is`, async () => {
    const folder = folderWith();
    cpSync(join(ROOT, "test-vectors/journals", name), folder, { recursive: true });
    const files = snapshot(folder);
    if (files.expected) return assert.deepEqual(await repaired(folder), files.expected);
    assert.equal((await migrateIn(folder)).outcomes["terraform.tfstate"], "failed");
    assert.deepEqual(snapshot(folder), files);
  });
}
