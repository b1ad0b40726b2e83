import { hasCode, refusal, TofucryptError } from "../../core/errors.ts";
import { asNote, type Concern } from "../../core/findings.ts";
import { isCurrent } from "../../engine/engine.ts";
import { claimedKind, isEmpty, type Plaintext } from "../../format/recognise.ts";
import { originOf } from "../../inventory/origin.ts";
import { isMidRewrite, likeliestCause } from "../../inventory/read.ts";
import { type Contents, expectBytes, type Found } from "../contents.ts";
import type { Entry, Goal } from "../goal.ts";
import { chooseKey } from "../key.ts";
import type { Draft, Operation } from "../worklist.ts";

// The goals that make an encrypted copy, and change no store.

export const OUTCOMES = ["copied", "unverified", "empty", "failed"] as const;
export type Outcome = (typeof OUTCOMES)[number];

/** Each state gets a copy, for `recipients` if there are any, and else under its own key. A plan gets none. */
export function backUp(recipients: readonly string[]): Goal<Outcome> {
  return {
    destination: "backup",
    async draft(entry, { call }) {
      const { ref, stored } = entry;
      if (stored.bytes && isEmpty(stored.bytes))
        return { found: undefined, actions: [{ op: "none", outcome: "empty" }] };
      if (claimedKind(stored.file()) === "plan") return { found: undefined, actions: [] };
      const { found, plaintext } = await contentsOrFailure(entry);
      const copied = (how: Omit<Operation & { op: "copy" }, "op">, note?: string): Draft<Outcome> => ({
        found,
        actions: [{ op: "copy", outcome: plaintext ? "copied" : "unverified", ...how }],
        concerns: note ? [{ code: "left-as-is", message: note } satisfies Concern] : [],
      });
      const { opened, error } = found;
      if (!plaintext) {
        if (recipients.length > 0 || !(error instanceof TofucryptError) || (await isMidRewrite(ref)))
          throw await likeliestCause(ref, error);
        return copied(
          {},
          `it was copied as it is, but not opened: ${[error.message, ...error.details.slice(0, 1)].join(": ")}`,
        );
      }
      const note = opened ? undefined : "the state itself is plaintext";
      if (recipients.length > 0) return copied({ recipients }, note);
      // A copy under a fallback would be lost when that key is retired. A key group's file keeps its members.
      if (opened && (isCurrent(opened) || opened.group || !opened.engine)) {
        const concerns = (opened.group?.differences ?? []).map((difference) =>
          asNote({
            code: "other-members",
            message: `its copy differs from its key group, as the state does: ${difference}`,
          }),
        );
        return { ...copied({}), concerns };
      }
      try {
        const key = await chooseKey(ref.claim, { content: plaintext, found }, call);
        await key.sealer();
        // Nothing shows that this key's holder wrote it, so the copy is one that tofu cannot load.
        const origin = found.origin ?? (await originOf(ref, opened, call));
        const instead = opened && copied({}, "its copy is under an old key, since a finding stops the new one");
        return { ...copied({ key, origin }, note), instead };
      } catch (cause) {
        if (opened && cause instanceof TofucryptError)
          return copied({}, `its copy is under an old key: ${cause.message}`);
        if (!hasCode(cause, "config", "missing-variable", "refused")) throw cause;
        throw refusal(
          `there is no key to encrypt its backup with, and a backup is never plaintext: ${cause.message}`,
          "give an age public key with --recipient, or set the configuration's key",
        );
      }
    },
  };
}

/** Never throws for an envelope that does not open, even in an outage, since it can still be copied as it is. */
async function contentsOrFailure({ stored, contents }: Entry): Promise<Contents> {
  try {
    return (await contents()) as Contents;
  } catch (error) {
    const { serial, lineage } = stored.file();
    const expect = expectBytes(stored.bytes as Uint8Array);
    const found: Found = { kind: "state", meta: undefined, opened: undefined, serial, lineage, error, expect };
    return { found, plaintext: undefined };
  }
}

/** `encrypt`, to standard output or to a file that is nobody's state. */
export function encryptLoose(content: Plaintext): Goal<"encrypted"> {
  return {
    destination: "output",
    async draft({ ref }, { call }) {
      const key = await chooseKey(ref.claim, { content, found: undefined }, call);
      // Nothing holds this key back, so it is made while the checks run. A failure comes up when it is asked for.
      key.sealer().catch(() => {});
      return { found: undefined, actions: [{ op: "copy", outcome: "encrypted", key }] };
    },
  };
}
