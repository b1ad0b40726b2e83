import { about, refusal } from "../core/errors.ts";
import type { Plaintext } from "../format/recognise.ts";
import { isEmpty } from "../format/recognise.ts";
import { storedBytes } from "../inventory/read.ts";
import type { StateRef } from "../inventory/reference.ts";
import { previousVersion } from "../inventory/versions.ts";
import { maskStates } from "../review/masking/masking.ts";
import type { State } from "../review/model.ts";
import { NO_STATE } from "../review/read-state.ts";
import { compareStates, type StateDifference } from "../review/state-diff.ts";
import { bareState, type ReviewCall, reviewing } from "./show.ts";

export interface Side {
  readonly location: string;
  /** Null for an empty file, which counts as a state with nothing in it. */
  readonly serial: number | null;
  readonly lineage: string | null;
}

export interface Diff extends StateDifference {
  readonly old: Side;
  readonly new: Side;
}

/** From `first` to `second`, or without `second`, from the version before `first` to `first`. */
export async function diff(first: StateRef, second: StateRef | undefined, call: ReviewCall): Promise<Diff> {
  // Opened first, so that a plan is refused as a plan, and not for having no earlier version.
  const named = await open(first, call);
  const [old, next] = second ? [first, second] : [await previousVersion(first, call), first];
  const [a, b] = second ? [named, await open(next, call)] : [await open(old, call), named];
  const masking = {
    showSensitive: call.showSensitive === true,
    matches: call.matches,
    passphrases: [...a.passphrases, ...b.passphrases],
  };
  const [before, after] = maskStates([a.state, b.state], masking);
  const side = ({ label }: StateRef, { serial, lineage }: State): Side => ({
    location: label,
    serial: serial ?? null,
    lineage: lineage ?? null,
  });
  return {
    old: side(old, before),
    new: side(next, after),
    ...compareStates(before, after, Boolean(call.values || call.showSensitive)),
  };
}

export function checkIsState({ kind }: Plaintext): void {
  if (kind === "plan")
    throw refusal("it is a plan, not a state", "`tofucrypt show --values` tells what a plan will change");
}

async function open(ref: StateRef, call: ReviewCall): Promise<{ state: State; passphrases: readonly string[] }> {
  const stored = await storedBytes(ref, call).catch((error) => Promise.reject(about(ref.label, error)));
  // Git gives an empty file for the side on which a state does not exist.
  if (isEmpty(stored)) return { state: NO_STATE, passphrases: [] };
  return reviewing({ ...ref, read: async () => stored }, call, async (file) => {
    checkIsState(file.plaintext);
    return { state: await bareState(file, call), passphrases: file.masking.passphrases };
  });
}
