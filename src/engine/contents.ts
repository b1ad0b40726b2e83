import { hasCode, TofucryptError } from "../core/errors.ts";
import type { Envelope } from "../format/envelope.ts";
import { type Plaintext, type Recognised, recognise } from "../format/recognise.ts";

const RAW_HINT = "`tofucrypt decrypt --raw` gives the decrypted bytes as they are";

/** Checks that authentic bytes are a state or a plan, and the one that their envelope claims to hold. */
export function checkContents(envelope: Envelope, bytes: Uint8Array): Plaintext {
  const inner = recogniseInner(bytes);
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
  return { kind: inner.kind, serial: inner.serial, lineage: inner.lineage, bytes };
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
