import { about, refusal } from "../core/errors.ts";
import type { Plaintext } from "../format/recognise.ts";
import { isEmpty } from "../format/recognise.ts";
import { storedBytes } from "../inventory/read.ts";
import type { StateRef } from "../inventory/reference.ts";
import { maskStates } from "../review/masking.ts";
import type { State } from "../review/model.ts";
import { NO_STATE, readState } from "../review/read-state.ts";
import { compareStates, type StateDifference } from "../review/state-diff.ts";
import { type ReviewCall, reviewing } from "./show.ts";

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

export async function diff(old: StateRef, next: StateRef, call: ReviewCall): Promise<Diff> {
  const [a, b] = [await open(old, call), await open(next, call)];
  const masking = { showSensitive: call.showSensitive === true, passphrases: [...a.passphrases, ...b.passphrases] };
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
  return reviewing({ ...ref, read: async () => stored }, call, ({ plaintext, masking }) => {
    checkIsState(plaintext);
    return { state: readState(plaintext.bytes), passphrases: masking.passphrases };
  });
}
