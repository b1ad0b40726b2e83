import assert from "node:assert/strict";
import { after, test } from "node:test";
import fc from "fast-check";
import { startS3 } from "../stand-ins/s3.ts";
import { gzip } from "../support/archives.ts";
import { sealWith } from "../support/engine.ts";
import { check } from "../support/fuzz.ts";
import { folderWith, ok, run, tofucrypt, writeFiles } from "../support/run.ts";
import { bothTargets, literalMethod, state, terraform } from "../support/samples.ts";

// Wherever one exposed copy lies, a plain audit finds it. With none, it passes and says little.

const service = await startS3();
after(service.close);
const keyed = (byte) => terraform(literalMethod("main", byte) + bothTargets(["main"]));
const sealed = (byte, lineage, serial) => sealWith({ "main.tf": keyed(byte) }, state({ lineage, serial }));
const PLAIN = state();
const COMMIT = "git add -A; git -c user.name=Test -c user.email=test@example.com commit -q --allow-empty -m Change";

/** Each gets one root module of the fleet, and hides plaintext near it. */
const inGit =
  (script) =>
  async ({ cwd, root, shell }) => {
    writeFiles(cwd, { [`${root}/pulled.json`]: PLAIN });
    await shell(script.replaceAll("ROOT", `"${root}"`));
  };
const HIDING = {
  "the state in use": ({ bucket, key }) => bucket.put(key, PLAIN),
  "an old version": ({ bucket, key }) => [PLAIN, bucket.current(key).body].map((body) => bucket.put(key, body)),
  "another workspace": ({ bucket, key }) => bucket.put(`env:/other/${key}`, PLAIN),
  "another environment": ({ bucket, key }) => bucket.put(`staging/${key}`, PLAIN),
  "an object with another name": ({ bucket, root }) => bucket.put(`${root}/copy`, PLAIN),
  "an old version of an unclaimed state": async ({ bucket }) =>
    [PLAIN, await sealed(99, "theirs", 1)].map((body) => bucket.put("theirs.tfstate", body)),
  "a deleted state": ({ bucket }) => [bucket.put("gone.tfstate", PLAIN), bucket.serve(deleting("gone.tfstate"))],
  "a pulled copy": ({ cwd, root }) => writeFiles(cwd, { [`${root}/pulled.json`]: PLAIN }),
  "an archive": ({ cwd }) => writeFiles(cwd, { "old.gz": gzip(PLAIN) }),
  "a backup folder": ({ cwd }) => writeFiles(cwd, { "copies/1/.tofucrypt-backups": "", "copies/1/a/b.tfstate": PLAIN }),
  "a file that was being written": ({ cwd }) => writeFiles(cwd, { ".a.0.tofucrypt-tmp": PLAIN.slice(0, -20) }),
  "a commit": inGit(`${COMMIT}; rm ROOT/pulled.json; ${COMMIT}`),
  "a branch": inGit(`git checkout -qb side; ${COMMIT}; git checkout -q -`),
  "the stash": inGit("git add -A; git -c user.name=Test -c user.email=test@example.com stash -q"),
  "the reflog": inGit(`${COMMIT}; rm ROOT/pulled.json; ${COMMIT} --amend`),
};
const deleting = (key) => ({ method: "DELETE", step: "DELETE state", key, query: {}, headers: {} });

const ROOT = fc.record({
  parent: fc.constantFrom("", "live/", "teams/é b/"),
  workspaces: fc.subarray(["blue", "pr-7"]),
  versions: fc.integer({ min: 1, max: 4 }),
});

async function fleetOf(roots, hasManifest) {
  const { name, bucket, env } = service.fresh();
  const cwd = folderWith();
  const shell = (script) => ok(run("sh", ["-ec", script], { cwd }));
  const places = [];
  for (const [i, { parent, workspaces, versions }] of roots.entries()) {
    const [root, key] = [`${parent}m${i}`, `${parent}m${i}/terraform.tfstate`];
    const backend = `terraform {\nbackend "s3" {\nbucket = "${name}"\nkey = "${key}"\n}\n}\n`;
    // The key stays out of git, as a module's own file would be generated.
    writeFiles(cwd, { [`${root}/main.tf`]: backend, [`${root}/key.tf`]: `# Generated\n${keyed(i + 1)}` });
    for (const object of [key, ...workspaces.map((workspace) => `env:/${workspace}/${key}`)])
      for (let serial = 1; serial <= versions; serial++) bucket.put(object, await sealed(i + 1, object, serial));
    places.push({ cwd, shell, bucket, root, key });
  }
  const blocks = places.map(({ root }, i) => `deployment "d${i}" { dir = "${root}" }\n`);
  writeFiles(cwd, { ".gitignore": "key.tf\n", ...(hasManifest && { "tofucrypt.hcl": blocks.join("") }) });
  await shell(`git init -q; ${COMMIT}`);
  return { places, audit: () => tofucrypt(["audit"], { cwd, env }) };
}

for (const [where, hide] of Object.entries(HIDING)) {
  test(`plaintext in ${where} fails a fleet that passes without it`, (t) => {
    const fleets = [fc.array(ROOT, { minLength: 1, maxLength: 5 }), fc.boolean(), fc.nat()];
    const property = fc.asyncProperty(...fleets, async (roots, hasManifest, at) => {
      const { places, audit } = await fleetOf(roots, hasManifest);
      const { out, err } = await ok(audit());
      const beside = (out + err).split("\n").filter((line) => line && !/^(STATUS|current) /.test(line));
      assert.ok(beside.length <= 12, beside.join("\n"));
      assert.match(beside.slice(-2).join("\n"), /^Passed: .*\nScope: .*old versions.*git history.*all states in s3:/);
      await hide(places[at % places.length]);
      const failed = await audit();
      assert.deepEqual([failed.status, /^STATUS.*\nplaintext /.test(failed.out)], [2, true], failed.out + failed.err);
    });
    return check(t, 2, property, where.length);
  });
}
