import { refusal } from "../../core/errors.ts";
import type { Concern } from "../../core/findings.ts";
import type { Plaintext, Recognised } from "../../format/recognise.ts";
import { withSerial } from "../../format/serial.ts";
import type { Found } from "../contents.ts";
import type { Source } from "../key.ts";

// Whether one state may take the place of another.

export function requireState(file: Recognised): Plaintext {
  if (file.kind !== "state")
    throw refusal(`it is ${file.kind === "plan" ? "a plan" : "encrypted"}, not a state`, "only a state can be stored");
  if (file.serial === undefined) throw refusal("the state has no serial", "run `tofu apply -refresh-only` on it first");
  return file;
}

/** The concerns about `next` as the successor of a state with other content. `source` is the envelope that it came in. */
export function successionConcerns(found: Found | undefined, next: Plaintext, source?: Source): Concern[] {
  if (!found) return [];
  // Restoring with the recovery key means that the stored state's own key is gone.
  const isLost = found.mayBeLost === true && source?.isByRecovery === true;
  const [was, is] = [found.serial ?? -1n, next.serial ?? 0n];
  const concerns: Concern[] = [];
  const isOtherLineage = found.lineage !== undefined && found.lineage !== next.lineage;
  // What a lost state claims is all that is left to tell the right backup from another's.
  const isKnown = found.error === undefined || (isLost && found.lineage !== undefined);
  if (!isKnown) {
    const message = "it is damaged or under another key, so its lineage cannot be checked";
    concerns.push({ code: "other-lineage", message, hint: "make sure that your key is the right one" });
  } else if (isOtherLineage) {
    const message = `it has another lineage (${found.lineage}) than the new state (${next.lineage ?? "none"})`;
    concerns.push({ code: "other-lineage", message, hint: "check the location and the workspace" });
  }
  // Serials of two lineages say nothing of each other.
  if (!isOtherLineage && (is < was || (is === was && !isLost))) {
    const message =
      is < was
        ? `the new state is older: serial ${is} against ${was}`
        : `the new state has the same serial, ${is}, and other content`;
    concerns.push({ code: "older-state", message, hint: "compare the two with `tofucrypt diff`" });
  }
  return concerns;
}

/** `next` with a serial above the one that it replaces, so that no stale copy can overwrite a repair. */
export function asSuccessor(found: Found | undefined, next: Plaintext): Plaintext {
  const was = found?.serial ?? -1n;
  return (next.serial ?? 0n) > was ? next : withSerial(next, was + 1n);
}
