import { about } from "../core/errors.ts";
import { readDecrypted } from "../inventory/read.ts";
import type { StateRef } from "../inventory/reference.ts";
import { maskStates } from "../review/masking/masking.ts";
import type { Output } from "../review/model.ts";
import { readOutputs } from "../review/read-state.ts";
import { checkIsState } from "./diff.ts";
import { maskingFor, type ReviewCall } from "./show.ts";

/** A state's outputs by name. As for `tofu`, plaintext passes only where the configuration allows it. */
export async function outputsOf(ref: StateRef, call: ReviewCall): Promise<readonly Output[]> {
  const opened = await readDecrypted(ref, call);
  try {
    checkIsState(opened.plaintext);
    const masking = { ...(await maskingFor(ref.claim, opened, call)), isForScripts: true };
    return maskStates([readOutputs(opened.plaintext.bytes)], masking)[0].outputs;
  } catch (error) {
    throw about(ref.label, error);
  }
}
