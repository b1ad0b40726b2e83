import { hasCode, TofucryptError } from "../core/errors.ts";
import { isCopy, readCopy } from "../format/archive-copy.ts";
import type { Envelope } from "../format/envelope.ts";
import { asOriginal, type Plaintext, type Recognised, recognise } from "../format/recognise.ts";

const RAW_HINT = "`tofucrypt decrypt --raw` gives the decrypted bytes as they are";

/** Checks that authentic bytes are a state or a plan, and the one that their envelope claims to hold. */
export function checkContents(envelope: Envelope, bytes: Uint8Array): Plaintext {
  const copy = isCopy(bytes) ? readCopy(bytes) : undefined;
  const inner = copy ? asOriginal(copy.original, copy.origin) : recogniseInner(bytes);
  if (inner.kind === "envelope") {
    throw new TofucryptError("malformed", "it was encrypted twice: another envelope is inside", {
      hint: "`tofucrypt decrypt --raw` removes the outer layer",
    });
  }
  if (envelope.serial !== undefined && inner.serial !== undefined && envelope.serial !== inner.serial) {
    throw mismatch(`serial mismatch: the envelope says ${envelope.serial}, the encrypted state ${inner.serial}`);
  }
  if (inner.kind === "state" && envelope.lineage !== undefined && envelope.lineage !== inner.lineage) {
    throw mismatch("lineage mismatch: the envelope names another lineage than the encrypted state");
  }
  return copy ? inner : { kind: inner.kind, serial: inner.serial, lineage: inner.lineage, bytes };
}

/** Which archive copies a caller can use: those of states, or any, if it only judges or re-keys them. */
export type Copies = "states" | "any";

/** Throws for an archive copy that the caller did not ask for. OpenTofu refuses them all. */
export function checkCopy({ origin, isOpaque }: Plaintext, wanted: Copies | undefined): void {
  if (origin && !wanted) {
    throw new TofucryptError("malformed", "it is an archive copy, which OpenTofu does not load as a state or a plan", {
      hint: "if you did not put it there, find out who did, and `tofucrypt restore` the right version. To make a copy the state, use `tofucrypt push`",
    });
  }
  if (isOpaque && wanted !== "any")
    throw new TofucryptError("malformed", "it is an archive copy of something that is not a state", { hint: RAW_HINT });
}

/** Authentic bytes as they are, or an archive copy's original. */
export function rawContents(bytes: Uint8Array, wanted: Copies | undefined): Uint8Array {
  return wanted && isCopy(bytes) ? readCopy(bytes).original : bytes;
}

function recogniseInner(bytes: Uint8Array): Recognised {
  try {
    return recognise(bytes);
  } catch (error) {
    if (!hasCode(error, "malformed")) throw error;
    throw new TofucryptError("malformed", "it decrypts to something that is neither a state nor a plan", {
      details: [error.message],
      hint: RAW_HINT,
    });
  }
}

function mismatch(message: string): TofucryptError {
  return new TofucryptError("malformed", message, {
    hint: `the envelope was edited or merged, and OpenTofu refuses it too; ${RAW_HINT}`,
  });
}
