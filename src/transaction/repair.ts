import { hasCode, TofucryptError } from "../core/errors.ts";
import type { Call } from "../core/plugins.ts";
import type { LockedState } from "../core/store.ts";
import { isEnvelope } from "../format/recognise.ts";
import { storedAs } from "../inventory/read.ts";
import type { Claim } from "../inventory/reference.ts";
import { open } from "../preflight/contents.ts";

/** Reads a locked state. A torn one first gives way to a copy from its journal, but never to one that does not open. */
export async function readRepaired(
  locked: LockedState,
  claim: Claim,
  { signal }: Call,
): Promise<Uint8Array | undefined> {
  const [bytes, { journal }] = [await locked.read(), locked];
  if (!bytes || !journal?.copies.length) return bytes;
  let cause: unknown;
  for (const copy of journal.copies.filter(isEnvelope)) {
    const contents = await open(claim, storedAs(copy), { signal });
    if (contents?.plaintext) {
      await journal.restore(copy);
      return copy;
    }
    cause ??= contents?.found.error;
  }
  throw journalKept("a rewrite of it was interrupted, and no copy in its journal opens", cause);
}

export function journalKept(problem: string, cause: unknown): unknown {
  // An outage or a missing variable says nothing about the file.
  if (cause !== undefined && !hasCode(cause, "malformed", "wrong-key")) return cause;
  return new TofucryptError("malformed", problem, {
    details: cause ? [cause.message, ...cause.details] : [],
    hint: "the file and its journal were both kept. Run this again with the file's key, or see docs/states.md#interrupted-local-rewrites to recover the journal's copy",
  });
}
