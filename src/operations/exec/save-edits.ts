import { rm } from "node:fs/promises";
import { refusal, TofucryptError } from "../../core/errors.ts";
import { isEmpty, type Plaintext, recognise } from "../../format/recognise.ts";
import type { StateRef } from "../../inventory/reference.ts";
import { requireState } from "../../transaction/admit.ts";
import { opaque } from "../../transaction/copies.ts";
import type { Prepared } from "../../transaction/writes.ts";
import { type ErrorReport, errorReport } from "../report.ts";

// After a command has changed states: first rescue every change, then check all, then store.

export interface Edit {
  readonly ref: StateRef;
  readonly write: Prepared;
  readonly before: Plaintext | undefined;
  readonly bytes: Uint8Array;
}

export interface Saved {
  readonly ref: StateRef;
  stored: boolean;
  /** The path of an encrypted copy of the change, kept because the change was not stored. */
  rescue: string | undefined;
  /** False when the command left something that is no state. */
  readonly isState: boolean;
  /** Undefined when it was only held back, by the command's failure or another state's. */
  error: ErrorReport | undefined;
}

/** No encrypted copy of a change could be written, so the plaintext folder is the only one and must stay. */
export class NoRescue extends TofucryptError {
  constructor(folder: string, cause: unknown) {
    super("io", `a changed state could not be rescued, so the plaintext stays in ${folder}`, {
      details: [errorReport(cause).message],
      hint: "store it with `tofucrypt push`, then remove that folder; it may not survive a restart",
    });
  }
}

interface Rescued {
  readonly write: Prepared;
  readonly saved: Saved;
  readonly state: Plaintext | undefined;
}

export async function saveEdits(
  edits: readonly Edit[],
  options: { readonly store: boolean; readonly folder: string },
): Promise<Saved[]> {
  const all: Rescued[] = [];
  // What grows goes first, so that a resource on the move is never in neither state.
  const growth = ({ bytes, before }: Edit): number => bytes.length - (before?.bytes.length ?? 0);
  for (const edit of edits.toSorted((a, b) => growth(b) - growth(a)))
    all.push(await rescue(edit).catch((error) => Promise.reject(new NoRescue(options.folder, error))));

  for (const { write, saved, state } of all) {
    try {
      if (state) write.check(state);
    } catch (error) {
      saved.error = errorReport(error);
    }
  }

  for (const { write, saved, state } of all) {
    if (!options.store || !state || all.some((other) => other.saved.error)) break;
    try {
      // Nothing is stored if only the copy's text encoding changed.
      saved.stored = (await write.commit(state)).stored !== undefined;
      await rm(saved.rescue as string).catch(() => {});
      saved.rescue = undefined;
    } catch (error) {
      saved.error = errorReport(error, saved.ref.label);
    }
  }
  return all.map(({ saved }) => saved);
}

async function rescue({ ref, write, bytes }: Edit): Promise<Rescued> {
  let state: Plaintext | undefined;
  let error: ErrorReport | undefined;
  try {
    state = requireState(recognise(bytes));
  } catch (cause) {
    const problem = isEmpty(bytes)
      ? "the command left its copy empty, or removed it"
      : `the command left an invalid state: ${errorReport(cause).message}`;
    error = errorReport(refusal(problem, "the stored state is unchanged; check the command"));
  }
  const path = isEmpty(bytes) ? undefined : await write.rescue(state ?? opaque(bytes));
  return { write, state, saved: { ref, stored: false, rescue: path, isState: state !== undefined, error } };
}
