import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { cpSync, existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import manifest from "../../package.json" with { type: "json" };
import { startAws } from "../stand-ins/aws.ts";
import { keyNamed, startGoogle } from "../stand-ins/google-kms.ts";
import { TOKEN } from "../stand-ins/google-sign-in.ts";
import { KEY, keysInEnv } from "../support/aws-sign-ins.ts";
import { KEY_PROGRAM } from "../support/programs.ts";
import { assertRefused, folderWith, ok, ROOT, run, writeFiles } from "../support/run.ts";
import { bothTargets, keyed, passphraseMethod, state, terraform } from "../support/samples.ts";
import { freePort, listen } from "../support/servers.ts";

/** Installing is the one thing here that leaves loopback: npm uses the developer's own registry and cache. */
const system = (program, args, cwd) => execFileSync(program, args, { cwd, encoding: "utf8", stdio: "pipe" });

/** A repository with the files of this checkout as they are now, so that packing rebuilds nothing of ours. */
const checkout = folderWith();
for (const name of system("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], ROOT).split("\0")) {
  if (name && existsSync(join(ROOT, name))) cpSync(join(ROOT, name), join(checkout, name));
}
system(
  "sh",
  ["-c", "git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm test"],
  checkout,
);

const nowhere = `127.0.0.1:${await freePort()}`;

const CONSUMER = `import { audit, type AuditResult, type Encryption, type KeyProviderType, inspect, loadEncryption, Secret, TofucryptError } from "tofucrypt";
const fixed: KeyProviderType<{ readonly byte: { readonly type: "integer"; readonly required: true } }> = {
  arguments: { byte: { type: "integer", required: true } },
  create: ({ byte }) => {
    const key = new Secret(new Uint8Array(32).fill(byte));
    return { createKey: async () => ({ key }), recoverKey: async () => key };
  },
};
const encryption: Encryption = await loadEncryption({ keyProviders: { fixed } });
const envelope: Uint8Array = await encryption.encrypt(new TextEncoder().encode(${JSON.stringify(state())}));
const results: AuditResult[] = [];
for await (const result of audit()) if (result.type === "file") results.push(result);
// @ts-expect-error The types are real.
const refused = await encryption.decrypt("text").catch((error: unknown) => error instanceof TofucryptError && error.code);
console.log(inspect(envelope).serial, (await encryption.decrypt(envelope)).usedFallback, results[0]?.status, refused);
`;

async function installAndUse(source, ...flags) {
  const cwd = folderWith({
    "package.json": '{"type":"module"}',
    "tsconfig.json": JSON.stringify({
      compilerOptions: { strict: true, module: "nodenext", target: "es2023", types: [] },
      files: ["consumer.ts"],
    }),
    "consumer.ts": CONSUMER,
    "main.tf": terraform(passphraseMethod("main") + bothTargets(["main"])),
    "terraform.tfstate": state(),
  });
  await promisify(execFile)("npm", ["install", "--prefer-offline", "--no-audit", "--no-fund", ...flags, source], {
    cwd,
  });
  const command = (...args) =>
    run(join(cwd, "node_modules/.bin/tofucrypt"), args, { cwd, env: { HTTPS_PROXY: `http://${nowhere}` } });
  assert.equal((await ok(command("--version"))).out, `${manifest.version}\n`);
  await ok(command("migrate", "--from-plaintext"));
  assert.equal((await ok(command("decrypt", "terraform.tfstate"))).out, state());
  await ok(run(process.execPath, [join(ROOT, "node_modules/typescript/bin/tsc")], { cwd }));
  assert.equal((await ok(run(process.execPath, ["consumer.js"], { cwd }))).out, "3 false current usage\n");
  return { cwd, command };
}

test("installed from a git URL", () => installAndUse(`git+${pathToFileURL(checkout)}`));

/** npm obeys a shrinkwrap only if a registry announces it. This mock serves one scope, and the rest is npm's own. */
async function publish(t, { filename, integrity, files }) {
  const _hasShrinkwrap = files.some(({ path }) => path === "npm-shrinkwrap.json");
  // npm caches by URL, and a port may come again.
  const name = `@packed/tofucrypt-${Date.now()}`;
  const { port, close } = await listen(
    createServer(({ url, headers }, response) => {
      if (url.endsWith(".tgz")) return void response.end(readFileSync(join(checkout, filename)));
      const dist = { integrity, tarball: `http://${headers.host}/${filename}` };
      const versions = { [manifest.version]: { ...manifest, name, dist, _hasShrinkwrap } };
      response.end(JSON.stringify({ name, versions, "dist-tags": { latest: manifest.version } }));
    }),
  );
  t.after(close);
  return [`tofucrypt@npm:${name}`, `--@packed:registry=http://127.0.0.1:${port}`];
}

/** The installed tree is that of package-lock.json, less the development and optional packages. */
function assertTestedTree(installed) {
  const shrinkwrap = readFileSync(join(installed, "npm-shrinkwrap.json"), "utf8");
  assert.doesNotMatch(shrinkwrap, /"resolved"|"dev(Optional|Dependencies)?":/);
  const pinned = JSON.parse(shrinkwrap).packages;
  for (const [path, entry] of Object.entries(JSON.parse(readFileSync(join(ROOT, "package-lock.json"))).packages)) {
    const file = join(installed, path, "package.json");
    const needed = !(entry.dev || entry.optional || entry.devOptional);
    assert.equal(existsSync(file) && JSON.parse(readFileSync(file)).version, needed && entry.version, path);
    assert.equal(pinned[path]?.integrity, entry.dev ? undefined : entry.integrity, path);
  }
}

/** The hints of the errors that the library gives for the working folder. */
const HINTS = `import { audit, loadEncryption } from "tofucrypt";
try {
  await (await loadEncryption()).encrypt(new TextEncoder().encode(${JSON.stringify(state())}));
  for await (const { error } of audit()) if (error) throw error;
} catch (error) {
  console.log(error.hint);
}
`;

test("installed from a registry, with the tested versions and without the optional packages", async (t) => {
  cpSync(join(ROOT, "dist"), join(checkout, "dist"), { recursive: true });
  const packing = JSON.parse(readFileSync(join(checkout, "package.json")));
  delete packing.scripts.prepare;
  writeFiles(checkout, { "package.json": JSON.stringify(packing) });
  const [packed] = Object.values(JSON.parse(system("npm", ["pack", "--json"], checkout)));
  assert.ok(!existsSync(join(checkout, "npm-shrinkwrap.json")));
  assert.deepEqual(
    packed.files
      .map(({ path }) => path)
      .filter(
        (path) =>
          !/^(dist\/|docs\/[\w-]+\.md$|README.md$|CHANGELOG.md$|LICENSE$|package.json$|npm-shrinkwrap.json$)/.test(
            path,
          ) || /test|vector/.test(path.replace("testing.md", "")),
      ),
    [],
  );
  const { cwd, command } = await installAndUse(...(await publish(t, packed)), "--omit=optional");
  assertTestedTree(join(cwd, "node_modules/tofucrypt"));

  const [aws, google] = [await startAws(), await startGoogle()];
  t.after(() => Promise.all([aws.close(), google.close()]));
  const under = (type, body) => ({
    "main.tf": terraform(
      `key_provider "${type}" "k" {\n${body}\n}\nmethod "aes_gcm" "m" { keys = key_provider.${type}.k }\n${bothTargets(["m"])}`,
    ),
    "terraform.tfstate": state(),
  });
  for (const [type, block, env] of [
    ["external", 'command = ["node", "key.mjs"]', {}],
    ["aws_kms", KEY, { ...keysInEnv, AWS_REGION: "eu-west-1", AWS_ENDPOINT_URL: aws.url }],
    [
      "gcp_kms",
      `kms_encryption_key = "${keyNamed("states")}"\nkey_length = 32`,
      { ...google.env, GOOGLE_OAUTH_ACCESS_TOKEN: TOKEN },
    ],
  ]) {
    writeFiles(cwd, { ...under(type, block), "key.mjs": KEY_PROGRAM });
    const withKeys = (...args) => ok(run(join(cwd, "node_modules/.bin/tofucrypt"), args, { cwd, env }));
    await withKeys("encrypt", "--in-place", "terraform.tfstate");
    assert.equal((await withKeys("decrypt", ".")).out, state());
  }

  const libraryHint = async () => (await ok(run(process.execPath, ["--input-type=module"], { cwd, input: HINTS }))).out;
  writeFiles(
    cwd,
    under("azure_vault", 'vault_uri = "https://made-up.vault.azure.net"\nvault_key_name = "k"\nkey_length = 32'),
  );
  assert.match(await libraryHint(), /npm install @azure\//);
  for (const [type, block, name] of [
    [
      "s3",
      `bucket = "b"\nkey = "k"\nregion = "us-east-1"\naccess_key = "a"\nsecret_key = "s"\nendpoints = { s3 = "http://${nowhere}" }`,
      "@aws-sdk/client-s3",
    ],
    ["azurerm", 'storage_account_name = "acct"\ncontainer_name = "con"\nkey = "k"\naccess_key = "a2V5"', "@azure/"],
    ["pg", `conn_str = "postgres://${nowhere}/db"`, "pg"],
    ["kubernetes", `secret_suffix = "s"\nhost = "https://${nowhere}"`, "@kubernetes/client-node"],
  ]) {
    writeFiles(cwd, { "main.tf": `${keyed(1)}terraform {\nbackend "${type}" {\n${block}\n}\n}\n` });
    assert.match(await libraryHint(), new RegExp(`npm install ${name}`));
  }

  // The command has its own copy of each optional package, so it gets as far as connecting.
  writeFiles(cwd, { "main.tf": `${keyed(1)}terraform {\nbackend "pg" { conn_str = "postgres://${nowhere}/db" }\n}\n` });
  assertRefused(await command("decrypt", "."), 1, /ECONNREFUSED|refused/);
});
