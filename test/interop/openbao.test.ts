import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { bothWays } from "../support/round-trip.ts";
import { assertRefused, folderWith, ok, tofucrypt } from "../support/run.ts";
import { bothTargets, state, terraform } from "../support/samples.ts";
import { RELEASES } from "../support/tofu.ts";
import { startVault } from "../support/vault.ts";

const { env, api, close } = await startVault();
after(close);

const files = (name, more = "") => ({
  "main.tf": terraform(`key_provider "openbao" "k" {\nkey_name = "${name}"\n${more}\n}
    method "aes_gcm" "m" { keys = key_provider.openbao.k }\n${bothTargets(["m"])}`),
});

before(async () => {
  await api("sys/mounts/team/keys", { type: "transit" });
  for (const path of ["transit/keys/a", "transit/keys/b", "transit/keys/aging", "team/keys/keys/c"]) await api(path);
});

for (const release of RELEASES) test(`both ways with ${release}`, () => bothWays({ release, env, files: files("a") }));

test("both ways on another mount, with a 16-byte key", () =>
  bothWays({ env, files: files("c", 'transit_engine_path = "team/keys"\nkey_length = 16') }));

test("Vault's own refusals are named", async () => {
  const ours = (command, input, name, more, extra) =>
    tofucrypt([command], { cwd: folderWith(files(name, more)), env: { ...env, ...extra }, input });
  const { stdout: sealed } = await ok(ours("encrypt", state(), "aging"));
  assertRefused(await ours("decrypt", sealed, "b"), 3, /wrong key/);
  assertRefused(await ours("decrypt", sealed, "absent"), 1, /absent was not found/);
  assertRefused(await ours("decrypt", sealed, "a", 'transit_engine_path = "none"'), 1, /no transit engine/);
  assertRefused(await ours("decrypt", sealed, "aging", "", { VAULT_TOKEN: "" }), 1, /no credentials/);

  await api("sys/policies/acl/reader", { policy: 'path "transit/decrypt/aging" { capabilities = ["update"] }' });
  const reader = { VAULT_TOKEN: (await api("auth/token/create", { policies: ["reader"] })).auth.client_token };
  assert.equal((await ok(ours("decrypt", sealed, "aging", "", reader))).out, state());
  assertRefused(
    await ours("encrypt", state(), "aging", "", reader),
    1,
    /"update" on transit\/datakey\/plaintext\/aging/,
  );

  const bare = (await api("auth/token/create", { policies: ["reader"], no_default_policy: true })).auth.client_token;
  assertRefused(await ours("encrypt", state(), "aging", "", { VAULT_TOKEN: bare }), 1, /access denied to the key/);
  await api("auth/token/revoke", { token: bare });
  assertRefused(await ours("decrypt", sealed, "aging", "", { VAULT_TOKEN: bare }), 1, /does not know the token/);

  await api("transit/keys/aging/rotate");
  await api("transit/keys/aging/config", { min_decryption_version: 2 });
  assertRefused(await ours("decrypt", sealed, "aging"), 1, /is disabled/);
});

test("Vault ignores associated data on a data key, and that is caught before writing", async () => {
  const cwd = folderWith(files("a", 'associated_data = base64encode("prod")'));
  assertRefused(await tofucrypt(["encrypt"], { cwd, env, input: state() }), 1, /nothing was written/);
});
