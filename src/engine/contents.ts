import { hasCode, TofucryptError } from "../core/errors.ts";
import { beginsLikeCopy, readCopy } from "../format/archive-copy.ts";
import type { Envelope } from "../format/envelope.ts";
import { asOriginal, type Plaintext, type Recognised, recognise } from "../format/recognise.ts";

const RAW_HINT = "`tofucrypt decrypt --raw` gives the decrypted bytes as they are";

/**
 * Which archive copies a caller accepts. "states" is only copies of states. "any" is for a caller that just reports or
 * re-keys them. "kept" is for a file that is named like a copy: it may be of version 1, which has no record of its own.
 */
export type Copies = "states" | "any" | "kept";

export interface Opening {
  readonly copies?: Copies | undefined;
  /** Only a recovery key opened it. Anyone can encrypt to that key, so a copy's record may be forged. */
  readonly isByRecovery?: boolean | undefined;
}

/** Checks that authentic bytes are a state, a plan or a wanted copy, and the one that their envelope claims to hold. */
export function checkContents(envelope: Envelope, bytes: Uint8Array, opening: Opening = {}): Plaintext {
  const inner = originalIn(bytes, opening) ?? recogniseInner(bytes, opening);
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
  checkCopy(inner, opening.copies);
  const { kind, serial, lineage, origin, isOpaque } = inner;
  return { kind, serial, lineage, origin, isOpaque, bytes: origin ? inner.bytes : bytes };
}

function originalIn(bytes: Uint8Array, { isByRecovery }: Opening): Plaintext | undefined {
  const { original, origin } = readCopy(bytes) ?? {};
  if (!original || !origin) return undefined;
  const isDoubtful = isByRecovery && origin.was !== "plaintext";
  return asOriginal(original, isDoubtful ? { ...origin, was: "recovery-key" } : origin);
}

/** Throws for an archive copy that the caller did not ask for. OpenTofu refuses them all. */
export function checkCopy({ origin, isOpaque }: Plaintext, wanted: Copies | undefined): void {
  if (origin && !wanted) {
    throw new TofucryptError("malformed", "it is an archive copy, which OpenTofu does not load as a state or a plan", {
      hint: "if you did not put it there, find out who did, and `tofucrypt restore` the right version. To make a copy the state, use `tofucrypt push`",
    });
  }
  if (isOpaque && wanted === "states")
    throw new TofucryptError("malformed", "it is an archive copy of something that is not a state", { hint: RAW_HINT });
}

/** Authentic bytes as they are, or an archive copy's original. */
export function rawContents(bytes: Uint8Array, wanted: Copies | undefined): Uint8Array {
  return (wanted && readCopy(bytes)?.original) ?? bytes;
}

function recogniseInner(bytes: Uint8Array, { copies }: Opening): Recognised {
  try {
    return recognise(bytes);
  } catch (error) {
    if (!hasCode(error, "malformed")) throw error;
    if (beginsLikeCopy(bytes)) {
      throw new TofucryptError(
        "malformed",
        "it is an archive copy whose record is not valid, or is of a later version",
        {
          hint: `upgrade tofucrypt; ${RAW_HINT}`,
        },
      );
    }
    if (copies === "kept") return { kind: "state", bytes, serial: undefined, lineage: undefined, isOpaque: true };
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
