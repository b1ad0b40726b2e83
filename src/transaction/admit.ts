import { sameBytes } from "../core/bytes.ts";
import { refusal, TofucryptError } from "../core/errors.ts";
import type { Plaintext, Recognised } from "../format/recognise.ts";
import { withSerial } from "../format/serial.ts";
import type { Contents } from "./contents.ts";

export interface Guards {
  /** Accept an older serial, and the same serial with other content. */
  readonly allowOlder?: boolean | undefined;
  readonly allowOtherLineage?: boolean | undefined;
}

export function requireState(file: Recognised): Plaintext {
  if (file.kind !== "state")
    throw refusal(`it is ${file.kind === "plan" ? "a plan" : "encrypted"}, not a state`, "only a state can be stored");
  if (file.serial === undefined) throw refusal("the state has no serial", "run `tofu apply -refresh-only` on it first");
  return file;
}

/**
 * The state to store, or undefined when it is there already. One that passes only by a flag gets a serial above the
 * one that it replaces, so that no stale copy can overwrite the repair.
 */
export function admit(current: Contents | undefined, next: Plaintext, guards: Guards): Plaintext | undefined {
  if (!current) return next;
  if (current.plaintext?.kind === "plan") throw refusal("it is a plan, not a state", "name the state to replace");
  if (current.plaintext && sameBytes(current.plaintext.bytes, next.bytes)) return undefined;
  const [was, is] = [current.serial ?? -1n, next.serial ?? 0n];
  const problems: (readonly [string, string])[] = [];
  const otherLineage = current.lineage !== undefined && current.lineage !== next.lineage;
  // What a lost state claims is all that is left to tell the right backup from another's.
  const isKnown = current.plaintext !== undefined || (current.isLost && current.lineage !== undefined);
  if ((otherLineage || !isKnown) && !guards.allowOtherLineage) {
    const reason = isKnown
      ? `it has another lineage (${current.lineage}) than the new state (${next.lineage ?? "none"})`
      : "it is damaged or under another key, so its lineage cannot be checked; make sure that your key is the right one";
    problems.push([reason, "--allow-other-lineage"]);
  }
  // Serials of two lineages say nothing of each other.
  if (!otherLineage && (is < was || (is === was && !current.isLost)) && !guards.allowOlder) {
    problems.push([
      is < was
        ? `the new state is older: serial ${is} against ${was}`
        : `the new state has the same serial, ${is}, and other content`,
      "--allow-older",
    ]);
  }
  const [first, ...more] = problems;
  if (!first) return is > was ? next : withSerial(next, was + 1n);
  throw new TofucryptError("refused", first[0], {
    details: more.map(([reason]) => reason),
    hint: `if you mean to replace it, pass ${problems.map(([, flag]) => flag).join(" and ")}`,
  });
}
