import { sameBytes } from "../../core/bytes.ts";
import { type ErrorReport, errorReport } from "../../core/error-report.ts";
import { refusal, TofucryptError } from "../../core/errors.ts";
import { type Finding, type Findings, fails } from "../../core/findings.ts";
import { pathOperand } from "../../core/printable.ts";
import { commandText, commandTextIn } from "../../deployments/command.ts";
import type { TargetCall } from "../../engine/engine.ts";
import { asOriginal, isEmpty, type Plaintext, recognise } from "../../format/recognise.ts";
import { originOf } from "../../inventory/origin.ts";
import type { Decrypted } from "../../inventory/read.ts";
import { locationWords, type StateRef, subjectOf } from "../../inventory/reference.ts";
import { asSuccessor, requireState, successionConcerns } from "../../preflight/goals/succession.ts";
import { chooseKey } from "../../preflight/key.ts";
import { keyOf } from "../../preflight/worklist.ts";
import { keepRescue } from "../../transaction/copies.ts";
import type { Hold } from "../../transaction/hold.ts";
import { discardRescue } from "../../transaction/plain-files.ts";
import { replace } from "../../transaction/writes.ts";

// After a command has changed states: first rescue every change, then check all, then store.

export interface Lent {
  readonly ref: StateRef;
  /** Undefined for a state that does not exist yet. */
  readonly plaintext: Plaintext | undefined;
  /** Set with `--write`. */
  readonly hold?: Hold<unknown> | undefined;
  readonly opened?: Omit<Decrypted, "plaintext"> | undefined;
}

export interface Edit extends Lent {
  readonly bytes: Uint8Array;
}

export interface Saved {
  readonly location: string;
  stored: boolean;
  /** An encrypted copy of the change, kept because the change was not stored, and the command that stores or shows it. */
  rescue: { readonly location: string; readonly isState: boolean; readonly command: string } | undefined;
  /** The findings that held it back. */
  stops: readonly Finding[];
  /** Undefined when it was only held back: by its findings, the command's failure or another state's. */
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
  readonly edit: Edit;
  readonly saved: Saved;
  readonly state: Plaintext | undefined;
  readonly path: string | undefined;
}

export async function saveEdits(
  edits: readonly Edit[],
  findings: Findings,
  options: Pick<TargetCall, "target"> & { readonly store: boolean; readonly folder: string },
): Promise<Saved[]> {
  const all: Rescued[] = [];
  // What grows goes first, so that a resource on the move is never in neither state.
  const growth = ({ bytes, plaintext }: Edit): number => bytes.length - (plaintext?.bytes.length ?? 0);
  for (const edit of edits.filter(changesContent).toSorted((a, b) => growth(b) - growth(a)))
    all.push(await rescue(edit, options).catch((error) => Promise.reject(new NoRescue(options.folder, error))));

  for (const { edit, saved, state } of all) {
    const concerns = edit.hold && state ? successionConcerns(edit.hold.task.found, state) : [];
    saved.stops = concerns
      .map((concern) => findings.add(concern, subjectOf(edit.ref)))
      .filter((each) => fails(each, false));
  }

  for (const { edit, saved, state, path } of all) {
    const { hold } = edit;
    const action = hold?.task.actions[0];
    const isHeldBack = all.some((other) => other.saved.error || other.saved.stops.length > 0);
    if (!options.store || isHeldBack || !hold || !state || action?.op !== "replace") break;
    try {
      await replace(hold, action, asSuccessor(hold.task.found, state));
      await discardRescue(path as string);
      Object.assign(saved, { stored: true, rescue: undefined });
    } catch (error) {
      saved.error = errorReport(error, saved.location);
    }
  }
  return all.map(({ saved }) => saved);
}

/** False if only the copy's text encoding changed. */
function changesContent({ bytes, plaintext }: Edit): boolean {
  try {
    return !plaintext || !sameBytes(requireState(recognise(bytes)).bytes, plaintext.bytes);
  } catch {
    return true;
  }
}

async function rescue(edit: Edit, { target }: Pick<TargetCall, "target">): Promise<Rescued> {
  const { ref, hold, bytes, opened } = edit;
  let state: Plaintext | undefined;
  let error = hold
    ? undefined
    : refusal("the command changed its copy, and only --write stores a changed state", "pass --write next time");
  try {
    state = requireState(recognise(bytes));
  } catch (cause) {
    const problem = isEmpty(bytes)
      ? "the command left its copy empty, or removed it"
      : `the command left an invalid state: ${errorReport(cause).message}`;
    error = refusal(problem, "the stored state is unchanged; check the command");
  }
  let path: string | undefined;
  if (!isEmpty(bytes)) {
    // Without --write no key was made beforehand, since a role that only reads has none to make.
    const claim = { ...ref.claim, workspace: opened?.workspace ?? ref.claim.workspace, live: false, isLoose: true };
    const made = hold?.task.actions.map(keyOf).find(Boolean);
    const key = made ?? (await chooseKey(claim, { content: { kind: "state" }, found: undefined }, { target }));
    // The change is as trustworthy as the state that it was made from. A new state is the command's own.
    const lent = edit.plaintext?.origin ?? (await originOf(ref, opened, {}));
    const origin = { ...lent, ...(!edit.plaintext && ({ was: "primary-key" } as const)), written: new Date().toJSON() };
    path = await keepRescue(ref, { envelope: await (await key.sealer()).seal(asOriginal(bytes, origin)) });
  }
  const kept = path === undefined ? undefined : describeRescue(ref.versionOf ?? ref, path, state !== undefined);
  const saved = { location: ref.label, stored: false, rescue: kept, stops: [], error: error && errorReport(error) };
  return { edit, state, path, saved };
}

function describeRescue(ref: StateRef, path: string, isState: boolean): Saved["rescue"] {
  const { site, inputs, folder } = ref.claim.deployment;
  const location = site.files.label(path);
  // A file that is only read has the keys of the folder that the command works in.
  const command = isState
    ? commandText(site, inputs, ["push", pathOperand(location), ...(ref.slot ? locationWords(ref) : [])])
    : commandTextIn(folder.path, site, inputs, ["decrypt", "--raw", path]);
  return { location, isState, command };
}
