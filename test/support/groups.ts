import { generateIdentity, identityToRecipient } from "age-encryption";
import { bothTargets, terraform } from "./samples.ts";

/** A root module whose states and plans are under the key group `members`. */
export const grouped = (members) => ({
  "main.tf": terraform(`key_provider "external" "main" { command = ["tofucrypt", "key-group", "keys.hcl"] }
    method "aes_gcm" "main" { keys = key_provider.external.main }\n${bothTargets(["main"])}`),
  "keys.hcl": members,
});

/** A new age key pair. `file` is as `age-keygen` writes it. */
export async function recoveryKey() {
  const identity = await generateIdentity();
  const recipient = await identityToRecipient(identity);
  return { identity, recipient, file: `# public key: ${recipient}\n${identity}\n` };
}
