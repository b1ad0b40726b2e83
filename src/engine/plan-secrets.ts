import { hasCode } from "../core/errors.ts";
import type { Secret } from "../core/secret.ts";
import { planEntries } from "../format/plan-archive.ts";
import { planEntry } from "../format/plan-entry.ts";
import { encodedVariables, openPlan } from "../format/plan-file.ts";
import type { Opened } from "./engine.ts";

// A saved plan holds its configuration and every variable that is not ephemeral, so often its own passphrase.

export function ownPassphraseWarning({ plaintext, passphrase }: Pick<Opened, "plaintext" | "passphrase">): string[] {
  if (plaintext.kind !== "plan" || !passphrase) return [];
  const { bytes } = plaintext;
  const inConfiguration = (name: string): boolean =>
    name.startsWith("tfconfig/") && holds(planEntry(bytes, name), passphrase);
  const found = ifReadable(
    () => isVariable(bytes, passphrase) || planEntries(bytes).slice(0, 1000).some(inConfiguration),
  );
  const remedy = "give it in a variable with ephemeral = true, or in TF_ENCRYPTION";
  return found ? [`this plan holds the passphrase that protects it; to keep it out of plans, ${remedy}`] : [];
}

export function stalePlanWarning({ plaintext, passphrase }: Pick<Opened, "plaintext" | "passphrase">): string[] {
  const found = plaintext.kind === "plan" && passphrase && ifReadable(() => isVariable(plaintext.bytes, passphrase));
  return found ? ["this plan holds the old passphrase as a variable's value, so it must be planned again"] : [];
}

function isVariable(plan: Uint8Array, passphrase: Secret): boolean {
  return encodedVariables(openPlan(plan)).some(([, value]) => holds(value, passphrase));
}

function holds(bytes: Uint8Array | undefined, passphrase: Secret): boolean {
  return (
    bytes !== undefined &&
    Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).includes(Buffer.from(passphrase.reveal()))
  );
}

/** A plan that we cannot look into is still decrypted and re-keyed. */
function ifReadable(look: () => boolean): boolean {
  try {
    return look();
  } catch (error) {
    if (hasCode(error, "malformed", "limit")) return false;
    throw error;
  }
}
