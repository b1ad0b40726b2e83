import { encodeBase64 } from "../core/base64.ts";
import { fromUtf8 } from "../core/bytes.ts";
import { TofucryptError } from "../core/errors.ts";
import { encodeJson } from "../core/json.ts";
import { MAX_FIELD_BYTES } from "../core/limits.ts";
import { type Plaintext, recognise } from "../format/recognise.ts";

// A fragment is a version of which only a part is left. Nothing can open it, but it may show secrets.

const ENVELOPE_START = /^\{("serial":\d+,)?("lineage":"[^"]*",)?"meta":(\{[^{}]*\}|null),"encrypted_data":"/;

export function onlyAPart(): TofucryptError {
  return new TofucryptError(
    "malformed",
    "it is only a part of a state, left by a write or a deletion that was cut off",
    {
      hint: "`tofucrypt scrub` replaces it with an encrypted archive copy",
    },
  );
}

/** Only an envelope's start proves that a fragment is encrypted: base64 from further on may be a value in the clear. */
export function isEncryptedFragment(bytes: Uint8Array): boolean {
  return ENVELOPE_START.test(fromUtf8(bytes.subarray(0, MAX_FIELD_BYTES)));
}

/**
 * A state whose one output holds the fragment, so that its archive copy is audited and re-keyed like any other.
 * It has no serial, so it cannot be restored over a real state.
 */
export function wrapFragment(bytes: Uint8Array): Plaintext {
  const outputs = { fragment: { value: encodeBase64(bytes), type: "string", sensitive: true } };
  return recognise(encodeJson({ version: 4, lineage: "tofucrypt-fragment", outputs, resources: [] })) as Plaintext;
}
