import { commandText } from "../../deployments/command.ts";
import type { Inputs } from "../../deployments/inputs.ts";
import { locationWords, type StateRef } from "../../inventory/reference.ts";
import type { WriteCall } from "../intent.ts";

export const SAME_KEY = "If one key is meant for all of them, pass --same-key";

/** The running command again, for this file alone and with these changes to its inputs. */
export function rerun(ref: StateRef, { command = ["..."] }: WriteCall, changes: Partial<Inputs> = {}): string {
  const { site, inputs } = ref.claim.deployment;
  return commandText(site, { ...inputs, ...changes }, [...command, ...locationWords(ref)]);
}
