import { toPlainUtf8 } from "../core/bytes.ts";
import { hasCode, TofucryptError } from "../core/errors.ts";
import { JsonSyntaxError, scanJson } from "./json-scanner.ts";
import { membersOf } from "./members.ts";
import { isZip, planEntries } from "./plan-archive.ts";
import { planEntry } from "./plan-entry.ts";
import { claimedKind, type Plaintext, type Recognised, recognise } from "./recognise.ts";

// States and plans in the forms that OpenTofu would not read, and that expose them all the same.

export interface Copy {
  /** "file": all of the bytes. "embedded": amid other text. "dump": the output of `show -json`. */
  readonly form: "file" | "embedded" | "dump";
  readonly kind: Plaintext["kind"];
  readonly bytes: Uint8Array;
  /** Undefined for a dump. */
  readonly file: Recognised | undefined;
}

/** What a state, an envelope or a dump begins with, as it is written or with its keys sorted. */
const OPENING =
  /^\{\s*"(version|serial|lineage|meta|encrypted_data|check_results|format_version|applyable|checks|configuration)"/;
const PLAN_PARTS = ["planned_values", "resource_changes", "output_changes", "prior_state"];
const UUID_LINEAGE = /^"lineage"\s*:\s*"[0-9a-f]{8}-[0-9a-f-]{27}"/;
/** JSON may lie within JSON, so some bytes are scanned again. This keeps the time in step with the size. */
const MAX_PASSES = 8;

/** The file itself if it is a state or a plan, or else those in its text. Throws "malformed" for the remains of one. */
export function* copiesIn(bytes: Uint8Array): Generator<Copy> {
  const whole = asCopy(bytes, "file");
  if (whole) return yield whole;
  const plain = isZip(bytes) ? undefined : toPlainUtf8(bytes);
  if (!plain) return;
  const text = Buffer.from(plain.buffer, plain.byteOffset, plain.length);
  let allowance = MAX_PASSES * text.length;
  let passed = 0;
  let hasRemains = false;
  for (let at = text.indexOf("{"); at >= 0; at = text.indexOf("{", Math.max(at + 1, passed))) {
    if (!OPENING.test(text.toString("latin1", at, at + 64))) continue;
    const value = text.subarray(at, at + lengthOfJson(text.subarray(at)));
    allowance -= value.length;
    if (allowance < 0) throw remains();
    const copy = asCopy(value, "embedded");
    if (!copy) continue;
    hasRemains ||= namesLineage(text.subarray(passed, at));
    passed = at + value.length;
    yield copy;
  }
  if (hasRemains || namesLineage(text.subarray(passed))) throw remains();
}

/** A CI artifact that holds a file named tfplan looks like a plan, until that entry turns out to be a plan itself. */
export function isArtifact(file: Recognised): boolean {
  if (file.kind !== "plan" || planEntries(file.bytes).includes("tfstate")) return false;
  try {
    const entry = planEntry(file.bytes, "tfplan") ?? new Uint8Array();
    return isZip(entry) || entry[0] === 0x7b;
  } catch {
    return false;
  }
}

function asCopy(bytes: Uint8Array, form: "file" | "embedded"): Copy | undefined {
  try {
    const file = recognise(bytes);
    // Manuals and programs quote the outline of a state, and seldom give it a lineage.
    const isOutline = form === "embedded" && file.kind === "state" && !file.lineage;
    return isOutline || isArtifact(file) ? undefined : { form, kind: claimedKind(file), bytes, file };
  } catch (error) {
    if (!hasCode(error, "malformed")) throw error;
    return form === "embedded" ? asDump(bytes) : undefined;
  }
}

/** Other commands print a format_version too, and no values. */
function asDump(bytes: Uint8Array): Copy | undefined {
  try {
    const members = membersOf(bytes);
    const kind = PLAN_PARTS.some((name) => members.has(name)) ? "plan" : members.has("values") && "state";
    return kind && members.has("format_version") ? { form: "dump", kind, bytes, file: undefined } : undefined;
  } catch (error) {
    if (error instanceof JsonSyntaxError) return undefined;
    throw error;
  }
}

/** How many of the first bytes are JSON, or the start of it. */
function lengthOfJson(text: Uint8Array): number {
  try {
    scanJson(text, () => {});
    return text.length;
  } catch (error) {
    if (error instanceof JsonSyntaxError) return error.offset;
    throw error;
  }
}

function namesLineage(text: Buffer): boolean {
  const at = text.indexOf('"lineage"');
  return at >= 0 && UUID_LINEAGE.test(text.toString("latin1", at, at + 64)) && text.includes('"resources"');
}

function remains(): TofucryptError {
  return new TofucryptError("malformed", "it seems to hold a state that is cut off, or mixed with other text", {
    hint: "look at it yourself, and delete it if it does",
  });
}
