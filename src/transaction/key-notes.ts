import { sameBytes } from "../core/bytes.ts";
import type { Secret } from "../core/secret.ts";
import { ownPassphraseWarning, stalePlanWarning } from "../engine/plan-secrets.ts";
import type { Sealer } from "../engine/sealer.ts";
import type { StateRef } from "../inventory/reference.ts";
import type { Contents } from "./contents.ts";

/** What a rewrite achieved, where that is less than a user may think. Without a sealer, the file was decrypted. */
export function keyNotes({ claim }: StateRef, { file, decrypted }: Contents, sealer: Sealer | undefined): string[] {
  const notes = file?.savedAs ? [`it was saved as ${file.savedAs}, and is stored as plain UTF-8`] : [];
  notes.push(
    ...(sealer?.shortfalls ?? []).map(
      (shortfall) => `${shortfall}, which was skipped; run \`tofucrypt migrate\` when it is available again`,
    ),
  );
  if (!decrypted) return notes;
  notes.push(
    ...(decrypted.group?.differences ?? []).map(
      (difference) => `the old file differed from its key group: ${difference}`,
    ),
  );
  if (!sealer) return ownPassphraseWarning(decrypted);
  if (same(decrypted.key, sealer.key)) {
    notes.push("the key did not change: it is fixed, so only the nonce is new");
  } else if (!decrypted.usedFallback && !sealer.key) {
    notes.push("the external method holds the key, so it may not have changed");
  } else if (same(decrypted.passphrase, sealer.passphrase)) {
    notes.push("a new salt does not revoke a passphrase: whoever has it still opens the file");
  } else {
    notes.push(...stalePlanWarning(decrypted));
  }
  const { passphrase, keyName = "default" } = claim.deployment.inputs;
  if (passphrase && decrypted.method !== sealer.method && sealer.method === `method.aes_gcm.${keyName}`)
    notes.push(
      `it is now under key_provider.pbkdf2.${keyName}; OpenTofu needs that name for the key provider. To choose another, pass --key-name`,
    );
  return notes;
}

function same(a: Secret | undefined, b: Secret | undefined): boolean {
  return Boolean(a && b && sameBytes(a.reveal(), b.reveal()));
}
