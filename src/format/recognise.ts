import { asBuffer } from "../core/buffer.ts";
import { type ForeignEncoding, foreignEncoding, fromUtf8, toPlainUtf8 } from "../core/bytes.ts";
import { hasCode, TofucryptError } from "../core/errors.ts";
import { checkSize, MAX_PLAINTEXT_BYTES, MAX_STORED_BYTES } from "../core/limits.ts";
import type { Origin } from "./archive-copy.ts";
import { type Envelope, readEnvelope, type Spare } from "./envelope.ts";
import { JsonSyntaxError, skipSpace } from "./json-scanner.ts";
import { damaged, type Identity, identityOf, type Members, membersOf, stringMember } from "./members.ts";
import { explainNotJson, explainOtherJson } from "./near-miss.ts";
import { checkPlanArchive, isZip } from "./plan-archive.ts";

// `format` reads and writes states, plans and their envelopes as bytes. It needs no key and no configuration. Every file
// enters through `recognise`, which says what it is. `envelope.ts` has OpenTofu's encrypted form, and `key-group.ts` and
// `archive-copy.ts` have the two formats of our own.

const STATE_MEMBERS = /^(version|terraform_version|serial|outputs|resources|check_results|modules|backend|remote)$/;

/** A state or a plan in the clear. Its bytes pass through untouched; they are never parsed and written again. */
export interface Plaintext extends Identity {
  readonly kind: "state" | "plan";
  readonly bytes: Uint8Array;
  /** Set for the original inside an archive copy. Whenever this is sealed, the result is an archive copy again. */
  readonly origin?: Origin | undefined;
  /** It is an archive copy's original, and no state. Its kind says only whose key it gets. */
  readonly isOpaque?: boolean | undefined;
}

export type Recognised = (Envelope | Plaintext) & {
  /** Set when the file was saved in a form that OpenTofu does not read, and was converted to plain UTF-8. */
  readonly savedAs?: ForeignEncoding | undefined;
};

/** Tells what a file is from its content, with no key. Throws "malformed", naming what else it seems to be. */
export function recognise(file: Uint8Array): Recognised {
  return recogniseInto(file, () => undefined);
}

/**
 * The same in little more than half the memory, since an envelope is decoded over `file`, which is then lost.
 * A second attempt to open it needs `reread` to give the same bytes again.
 */
export function recogniseInPlace(file: Uint8Array, reread: () => Promise<Uint8Array>): Recognised {
  const found = recogniseInto(file, () => file);
  if (found.kind !== "envelope") return found;
  let attempts = 0;
  const again = async (): Promise<Envelope> => recogniseInPlace(await reread(), reread) as Envelope;
  return { ...found, ciphertext: async () => (attempts++ === 0 ? found : await again()).ciphertext() };
}

/** As `recognise`, with the memory that an envelope is decoded into, and so decrypted in. */
export function recogniseInto(file: Uint8Array, spare: Spare): Recognised {
  const savedAs = foreignEncoding(file);
  checkSize("the file", file.length, MAX_STORED_BYTES);
  if (isZip(file)) {
    checkPlanArchive(file);
    return plaintext("plan", file, { serial: undefined, lineage: undefined });
  }
  const text = toPlainUtf8(file);
  if (!text) throw damaged("it is UTF-16 text that is cut off or invalid");
  if (skipSpace(text, 0) === text.length) {
    throw new TofucryptError("malformed", `the file is empty${isEmpty(file) ? "" : " but for white space"}`, {
      hint: "OpenTofu takes an empty state for no state at all; check the command that produced it, or a backup",
    });
  }
  if (isZip(text)) {
    throw new TofucryptError("malformed", "it is a plan that was saved as text, which destroys it", {
      hint: "PowerShell's > does that; write binary files with -o",
    });
  }
  const members = readMembers(text);
  return { ...(readEnvelope(members, spare) ?? readState(text, members)), savedAs };
}

/** Any bytes, as the original in an archive copy. A plan is opaque there, so that no copy can stand in for one. */
export function asOriginal(content: Uint8Array | Plaintext, origin: Origin): Plaintext {
  const bytes = "kind" in content ? content.bytes : content;
  try {
    const found = "kind" in content && !content.isOpaque ? content : recognise(bytes);
    if (found.kind === "state")
      return { kind: "state", bytes: found.bytes, serial: found.serial, lineage: found.lineage, origin };
  } catch (error) {
    if (!hasCode(error, "malformed", "limit")) throw error;
  }
  return { kind: "state", bytes, serial: undefined, lineage: undefined, origin, isOpaque: true };
}

/** An envelope counts as a state when it has a serial or a lineage. Only opening it tells for sure. */
export function claimedKind(file: Recognised): Plaintext["kind"] {
  if (file.kind !== "envelope") return file.kind;
  return file.serial === undefined && file.lineage === undefined ? "plan" : "state";
}

/** Whether this is what `init` saves of a backend, in a file that is named like a state. */
export function isSavedBackend(file: Uint8Array): boolean {
  try {
    return isBackendSettings(membersOf(file));
  } catch {
    return false;
  }
}

/** OpenTofu takes zero bytes for no state. White space alone it refuses. */
export function isEmpty(file: Uint8Array): boolean {
  return file.length === 0;
}

/** Whether a file that `recognise` accepts is encrypted, without decoding its ciphertext. */
export function isEnvelope(file: Uint8Array): boolean {
  const text = isZip(file) || isEmpty(file) ? undefined : toPlainUtf8(file);
  try {
    return text !== undefined && Boolean(stringMember(membersOf(withoutCiphertext(text)), "encryption_version"));
  } catch {
    return false;
  }
}

/** An envelope is nearly all one string, and a native search for its end is many times faster than scanning it. */
function withoutCiphertext(text: Uint8Array): Uint8Array {
  const opening = '"encrypted_data":"';
  const searched = asBuffer(text) ?? "";
  const start = searched.indexOf(opening) + opening.length;
  const end = searched.indexOf('"', start);
  if (start < opening.length || end - start < text.length / 2 || text[end - 1] === 0x5c) return text;
  return Buffer.concat([text.subarray(0, start), text.subarray(end)]);
}

function readMembers(text: Uint8Array): Members {
  try {
    return membersOf(text);
  } catch (error) {
    throw error instanceof JsonSyntaxError ? explainNotJson(text, error.offset) : error;
  }
}

function readState(text: Uint8Array, members: Members): Plaintext {
  if (!isState(members) || isBackendSettings(members)) throw explainOtherJson(members);
  return plaintext("state", text, identityOf(members));
}

/** OpenTofu asks only for a version, which much other JSON has too. So without a release, nothing else may be there. */
function isState(members: Members): boolean {
  const version = members.get("version");
  if (!version || members.has("sops")) return false;
  if (stringMember(members, "terraform_version")) return true;
  const hasOnlyItsOwn = members.has("lineage") || [...members.keys()].every((name) => STATE_MEMBERS.test(name));
  return /^[1-4]$/.test(fromUtf8(version.subarray(0, 2))) && members.size > 1 && hasOnlyItsOwn;
}

/** `.terraform/terraform.tfstate` has the form of a version 3 state that holds no resource. */
function isBackendSettings(members: Members): boolean {
  if (!members.has("backend") || members.has("resources")) return false;
  const modules = members.get("modules") ?? new Uint8Array();
  return modules.length < 4096 && !/"(resources|outputs)"\s*:\s*\{\s*"/.test(fromUtf8(modules));
}

function plaintext(kind: Plaintext["kind"], bytes: Uint8Array, identity: Identity): Plaintext {
  checkSize("the plaintext", bytes.length, MAX_PLAINTEXT_BYTES);
  return { kind, bytes, ...identity };
}
