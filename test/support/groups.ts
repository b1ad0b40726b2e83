import { createCipheriv, createDecipheriv, createHmac, hkdfSync, pbkdf2Sync, randomBytes } from "node:crypto";
import { generateIdentity, identityToRecipient } from "age-encryption";
import { bothTargets, PASSPHRASE, terraform } from "./samples.ts";

/** A root module whose states and plans are under the key group `members`. */
export const grouped = (members, targets = bothTargets(["main"])) => ({
  "main.tf": terraform(`key_provider "external" "main" { command = ["tofucrypt", "key-group", "keys.hcl"] }
    method "aes_gcm" "main" { keys = key_provider.external.main }\n${targets}`),
  "keys.hcl": members,
});

/** A new age key pair. `file` is as `age-keygen` writes it. */
export async function recoveryKey() {
  const identity = await generateIdentity();
  const recipient = await identityToRecipient(identity);
  return { identity, recipient, file: `# public key: ${recipient}\n${identity}\n` };
}

export const passphraseOf = (name) => `${PASSPHRASE}-${name}`;

/** A member with the cheapest derivation that OpenTofu allows. */
export const phrase = (name, value = `"${passphraseOf(name)}"`) =>
  `key_provider "pbkdf2" "${name}" {\npassphrase = ${value}\niterations = 200000\nhash_function = "sha256"\n}\n`;

// What follows is written from docs/formats.md, with none of the product's code. It is what an attacker would write.

/** An envelope after `change` has had its group's data and its outer fields. */
export function edited(file, change) {
  const envelope = JSON.parse(file);
  const [[name, stored]] = Object.entries(envelope.meta);
  const group = JSON.parse(atob(stored)).external_data;
  change(group, envelope);
  return JSON.stringify({ ...envelope, meta: { [name]: btoa(JSON.stringify({ external_data: group })) } });
}

export function gcm(key, plaintext, aad = "") {
  const nonce = randomBytes(12);
  const cipher = createCipheriv("aes-256-gcm", key, nonce).setAAD(Buffer.from(aad));
  return Buffer.concat([nonce, cipher.update(plaintext), cipher.final(), cipher.getAuthTag()]).toString("base64");
}

function wrapping({ tofucrypt_key_group: version, members }, member, passphrase) {
  const { salt, iterations } = JSON.parse(atob(Object.values(member.meta)[0]));
  const lines = members.map(({ name, type, recipient }) => [name, type, recipient].filter(Boolean).join(" "));
  return {
    key: pbkdf2Sync(passphrase, Buffer.from(salt, "base64"), iterations, 32, "sha256"),
    aad: [`tofucrypt key group ${version}`, member.name, ...lines].join("\n"),
  };
}

export function dataKeyOf(group, member, passphrase = passphraseOf(member.name)) {
  const [{ key, aad }, data] = [wrapping(group, member, passphrase), Buffer.from(member.wrapped_key, "base64")];
  const cipher = createDecipheriv("aes-256-gcm", key, data.subarray(0, 12)).setAAD(Buffer.from(aad));
  return Buffer.concat([cipher.setAuthTag(data.subarray(-16)).update(data.subarray(12, -16)), cipher.final()]);
}

export function rewrap(group, member, dataKey, passphrase = passphraseOf(member.name)) {
  const { key, aad } = wrapping(group, member, passphrase);
  member.wrapped_key = gcm(key, dataKey, aad);
}

export function macOf({ members }, dataKey) {
  const sorted = (_, value) =>
    value.constructor === Object
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value;
  const key = Buffer.from(hkdfSync("sha256", dataKey, "", "tofucrypt key group 2 mac", 32));
  return createHmac("sha256", key).update(JSON.stringify(members, sorted)).digest("base64");
}
