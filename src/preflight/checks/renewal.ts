import { sameBytes } from "../../core/bytes.ts";
import type { Concern } from "../../core/findings.ts";
import type { Secret } from "../../core/secret.ts";
import type { Sealer } from "../../engine/sealer.ts";
import type { Found } from "../contents.ts";

/** What a new key achieves, where that is less than a user may think. `old` is how the same content was opened. */
export function renewalNotes(old: Found["opened"], sealer: Sealer): Concern[] {
  const message = old && whyNotRevoked(old, sealer);
  return message ? [{ code: "key-not-revoked", message }] : [];
}

function whyNotRevoked(old: NonNullable<Found["opened"]>, sealer: Sealer): string | undefined {
  if (isSameSecret(old.key, sealer.key)) return "the key did not change: it is fixed, so only the nonce is new";
  if (!old.usedFallback && !sealer.key) return "the external method holds the key, so it may not have changed";
  if (isSameSecret(old.passphrase, sealer.passphrase))
    return "a new salt does not revoke a passphrase: whoever has it still opens the file";
  return undefined;
}

export function isSameSecret(a: Secret | undefined, b: Secret | undefined): boolean {
  return Boolean(a && b && sameBytes(a.reveal(), b.reveal()));
}
