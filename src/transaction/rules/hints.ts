import { commandLine } from "../../core/printable.ts";
import { commandWords } from "../../deployments/command.ts";
import type { Inputs } from "../../deployments/inputs.ts";
import { locationWords, type StateRef } from "../../inventory/reference.ts";
import type { WriteCall } from "../intent.ts";

export const SAME_KEY = "If they are all meant to share one key, pass --same-key";

/** The running command again, for this file alone and with these changes to its inputs. */
export function rerun(ref: StateRef, { command = ["..."], dryRun }: WriteCall, changes: Partial<Inputs> = {}): string {
  const { site, inputs } = ref.claim.deployment;
  const end = command.includes("--") ? command.indexOf("--") : command.length;
  const words = [...command.slice(0, end), ...locationWords(ref), ...(dryRun ? ["--dry-run"] : [])];
  return commandLine(...commandWords(site, { ...inputs, ...changes }, words), ...command.slice(end));
}
