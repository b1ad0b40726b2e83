import assert from "node:assert/strict";
import { backendHash } from "../../src/config/backend-hash.ts";
import { readArguments } from "../../src/config/block-arguments.ts";
import { readSavedBackend } from "../../src/config/saved-backend.ts";
import { LOCAL_ARGUMENTS } from "../../src/stores/local/layout.ts";
import { file, runIn } from "./engine.ts";
import { folderWith, ok, tofucrypt, until, writeFiles } from "./run.ts";
import { bothTargets, passphraseMethod, STATE_SECRET, terraform } from "./samples.ts";
import { resources, startTofu, tofu } from "./tofu.ts";

/** Real OpenTofu and the command on one backend. `place` is an empty one, as for `storeSuite`. */
export async function besideTofu(place, release) {
  const cwd = folderWith({ "main.tf": resources(STATE_SECRET), "backend.tf": `terraform {\n${place.backend}\n}\n` });
  const options = { cwd, env: place.env, release };
  await ok(tofu(["init"], options));
  await assertOurHash(cwd, place.env);
  await ok(tofu(["apply", "-auto-approve"], options));

  writeFiles(cwd, { "encryption.tf": terraform(passphraseMethod("main") + bothTargets(["main"])) });
  let before = String(await place.get("default"));
  for (const command of [["migrate", "--from-plaintext"], ["rotate"]]) {
    await ok(tofucrypt(command, options));
    const stored = String(await place.get("default"));
    assert.deepEqual([file(stored).kind, stored === before], ["envelope", false]);
    await ok(tofu(["plan", "-detailed-exitcode"], options));
    before = stored;
  }

  const project = runIn(cwd, { env: place.env });
  const { store, name } = await project.slot();
  const locked = await store.lock(name, {});
  const heldOff = await tofu(["plan"], options).finally(locked.release);
  await project.close();
  assert.match(heldOff.err, /Error acquiring the state lock/);

  await whileTofuAsks(options, async () => {
    const { status, err, out } = await tofucrypt(["rotate"], options);
    assert.equal(status, 4, err + out);
  });
  assert.equal(String(await place.get("default")), before);
  await ok(tofucrypt(["rotate"], options));
}

/** Our hash of the backend block must be the one that `init` has just saved. */
async function assertOurHash(cwd, env) {
  const { deployments, site } = await runIn(cwd, { env }).opened;
  const { folder, root } = await deployments.working();
  const [saved, { backend }] = [await readSavedBackend(folder, env), await folder.module()];
  const schema = saved.type === "local" ? LOCAL_ARGUMENTS : (await site.backends.get(saved.type).load()).arguments;
  const { values } = await readArguments({ at: backend.at, bodies: [backend.body] }, schema, root.scope("default"));
  assert.equal(backendHash(saved.type, values, schema, saved.config), saved.hash);
}

/** `apply` holds its lock while it waits for an answer. */
export async function whileTofuAsks(options, work) {
  const env = { ...options.env, TF_INPUT: "1" };
  const { child, done } = startTofu(["apply", "-var=generation=2"], { ...options, env, input: null });
  let out = "";
  child.stdout.on("data", (chunk) => {
    out += chunk;
  });
  try {
    await until(() => out.includes("Enter a value"), "tofu to ask");
    await work();
  } finally {
    child.stdin.end("no\n");
    await done;
  }
}
