import type { Concern } from "../core/findings.ts";
import type { Call } from "../core/plugins.ts";
import type { Metadata } from "../core/settings.ts";
import { isByRecovery, isCurrent } from "../engine/engine.ts";
import { isAuthenticated, type Origin } from "../format/archive-copy.ts";
import { hasOldGroup, isForRecoveryOnly } from "../format/key-group.ts";
import type { Decrypted } from "./read.ts";
import { isOurCopy, lastWritten, type StateRef } from "./reference.ts";

// What an archive copy records of the file that it is made from, and what that means to whoever reads it.

type Opening = Omit<Decrypted, "plaintext">;

/** `opened` is undefined for a file that no key opened, such as plaintext. */
export async function originOf(ref: StateRef, opened: Opening | undefined, call: Call): Promise<Origin> {
  const key = opened?.keyName;
  const written = (await lastWritten(ref, call).catch(() => undefined))?.toJSON() ?? null;
  const archived = new Date().toJSON();
  if (!opened || !key) return { was: "plaintext", key: null, written, archived };
  const was = isByRecovery(opened) ? "recovery-key" : isCurrent(opened) ? "primary-key" : "old-key";
  return { was, key, written, archived };
}

/** A copy of version 1 is an ordinary envelope, which shows neither what its original was nor when that was written. */
export async function upgradedOrigin(copy: StateRef, opened: Opening | undefined, call: Call): Promise<Origin> {
  const origin = await originOf(copy, opened, call);
  if (!isAuthenticated(origin)) return origin;
  return { was: "unknown", key: null, written: null, archived: origin.written ?? origin.archived };
}

/** Why an envelope that opened should be rewritten although its key is right, if it should. */
export function oldFormat(
  ref: StateRef,
  { meta, origin }: { readonly meta: Metadata | undefined; readonly origin?: Origin | undefined },
): string | undefined {
  if (isOurCopy(ref) && !origin) return "it is an archive copy of version 1, which tofu would accept as the state";
  // A state's earlier version is never rewritten, and no key of ours could write a backup for recipients again.
  const canRewrite = ref.slot !== undefined && meta !== undefined && !isForRecoveryOnly(meta);
  return canRewrite && hasOldGroup(meta)
    ? "its key group has version 1, in which nothing protects the list of members"
    : undefined;
}

const DOUBTS: Partial<Record<Origin["was"], string>> = {
  plaintext: "it is a copy of plaintext, which anyone who could write to the store may have made",
  "recovery-key": "it is a copy of a file that only the recovery key opened, which anyone can encrypt to",
  unknown: "it is a copy from an earlier release, and may be of plaintext that anyone made",
};

/** For a command that gives out the original of a copy that the user named, or stores it. */
export function originConcerns(origin: Pick<Origin, "was"> | undefined): Concern[] {
  const message = origin && DOUBTS[origin.was];
  const hint = "check it with `tofucrypt diff` before you rely on it";
  return message ? [{ code: "unauthenticated", level: "note", message, hint }] : [];
}
