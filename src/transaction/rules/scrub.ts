import { hasCode, refusal, TofucryptError } from "../../core/errors.ts";
import { isEnvelope, recognise } from "../../format/recognise.ts";
import { decrypt, storedBytes } from "../../inventory/read.ts";
import type { StateRef } from "../../inventory/reference.ts";
import { versionRef, versionsOf } from "../../inventory/versions.ts";
import { type Contents, hasPrimaryKey } from "../contents.ts";
import type { WriteCall } from "../intent.ts";
import { rerun } from "./hints.ts";

/**
 * An archive copy is all that is left of a version, so the configured keys must open the state itself, unless that is
 * plaintext. Gives the file that was tried: for a deleted state, its newest envelope.
 */
export async function checkScrub(
  ref: StateRef,
  current: Contents | undefined,
  call: WriteCall,
): Promise<Contents | undefined> {
  const proof = current ?? (await newestEnvelope(ref, call));
  const { plaintext, decrypted, error } = proof ?? {};
  // With only a --from key to go by, a state that still exists can be migrated first.
  if (!proof || (plaintext && !(current && decrypted?.usedOther))) return proof;
  if (hasCode(error, "config", "missing-variable")) throw error;
  const which = current ? "the current version" : "the newest encrypted version";
  const migrate = rerun(ref, { command: ["migrate"] });
  throw new TofucryptError(
    hasCode(error, "malformed", "wrong-key") ? error.code : "refused",
    `the configured key does not open ${which} of this state, so nothing was deleted`,
    {
      details: error instanceof TofucryptError ? [error.message, ...error.details] : [],
      hint: plaintext
        ? `if the configured key is the right one, first move the state to it with\n${migrate}`
        : "check the passphrase or key, the workspace and the variables. A damaged state must be restored first",
    },
  );
}

/**
 * A mistyped key opens no version either, so the primary key must have opened `proof`, the result of `checkScrub`.
 * Then every key must answer that the version is not its own. An outage or a denial is no such answer.
 */
export async function checkDiscard(
  ref: StateRef,
  id: string,
  proof: Contents | undefined,
  call: WriteCall,
): Promise<void> {
  if (!hasPrimaryKey(proof)) {
    throw refusal(
      "it was not discarded, since nothing shows that the configured key is this state's",
      "run `tofucrypt migrate` first, so that the current state is under the configured key",
    );
  }
  const file = recognise(await storedBytes(versionRef(ref, { id, time: undefined, current: false }), call));
  try {
    if (file.kind === "envelope") await decrypt(ref.claim, file, call);
  } catch (error) {
    if (hasCode(error, "wrong-key")) return;
    throw error;
  }
  throw refusal("one of the keys opens it, so it was not discarded", "run scrub again");
}

async function newestEnvelope(ref: StateRef, call: WriteCall): Promise<Contents | undefined> {
  for (const version of await versionsOf(ref, call)) {
    const stored = version.fragment ? undefined : await versionRef(ref, version).read(call);
    if (!stored || !isEnvelope(stored)) continue;
    const unopened = {
      stored,
      file: undefined,
      decrypted: undefined,
      plaintext: undefined,
      serial: undefined,
      lineage: undefined,
    };
    try {
      const file = recognise(stored);
      const decrypted = await decrypt(ref.claim, file, call);
      return { ...unopened, file, decrypted, plaintext: decrypted.plaintext };
    } catch (error) {
      if (!hasCode(error, "wrong-key", "malformed")) throw error;
      return { ...unopened, error };
    }
  }
  return undefined;
}
