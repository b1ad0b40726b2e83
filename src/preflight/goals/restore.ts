import { refusal } from "../../core/errors.ts";
import { LARGE_BYTES } from "../../core/in-pieces.ts";
import type { Plaintext } from "../../format/recognise.ts";
import { originConcerns } from "../../inventory/origin.ts";
import { decrypt } from "../../inventory/read.ts";
import type { StateRef } from "../../inventory/reference.ts";
import type { Entry, Goal } from "../goal.ts";
import type { Source } from "../key.ts";
import { type Action, changesStore, type Draft } from "../worklist.ts";
import { store } from "./replace.ts";
import { asSuccessor } from "./succession.ts";

export const OUTCOMES = ["stored", "identical", "skipped", "failed"] as const;
export type Outcome = (typeof OUTCOMES)[number];

type Load = () => Promise<{ state: Plaintext; envelope: Source | undefined; wasPlaintext: boolean }>;

/** Each state gives way to its copy from a backup, as in `push`. `copyOf` gives undefined for one that has no copy. */
export function restoreAll(copyOf: (ref: StateRef) => Load | undefined): Goal<Outcome> {
  return {
    destination: "store",
    repairsDigest: true,
    async draft(entry, run) {
      const load = copyOf(entry.ref);
      if (!load) return withoutCopy(entry);
      const { state, envelope, wasPlaintext } = await load();
      const stored = (await store({ ...state, origin: undefined }, envelope, false).draft(
        entry,
        run,
      )) as Draft<Outcome>;
      // Nobody named this plaintext, so it passes only where tofu would take it too.
      const isRefused =
        wasPlaintext &&
        changesStore(stored) &&
        (await decrypt(entry.ref.claim, state, run.call).then(
          () => false,
          () => true,
        ));
      const stops = originConcerns(isRefused ? { was: "plaintext" } : undefined).map(({ level: _, ...stop }) => stop);
      const draft = { ...stored, concerns: [...(stored.concerns ?? []), ...stops] };
      return state.bytes.length < LARGE_BYTES ? draft : withoutContent(draft, load);
    },
  };
}

/** A worklist holds no large file, so such a copy is opened again when its turn comes. */
function withoutContent(draft: Draft<Outcome>, load: Load): Draft<Outcome> {
  const reload = async (): Promise<Plaintext> =>
    asSuccessor(draft.found, { ...(await load()).state, origin: undefined });
  const actions = draft.actions.map(
    (action): Action<Outcome> => (action.op === "replace" ? { ...action, next: undefined, reload } : action),
  );
  return { ...draft, actions };
}

/** A state that the backup lacks stays as it is. That fails only if the state does not open either. */
async function withoutCopy({ contents }: Entry): Promise<Draft<Outcome>> {
  const { found, plaintext } = (await contents()) ?? {};
  if (found && !plaintext)
    throw refusal("it does not open, and the backup has no copy of it", "look for it in another backup");
  const concerns = found ? [{ code: "left-as-is", message: "the backup has no copy of it" } as const] : [];
  return { found, concerns, actions: [{ op: "none", outcome: "skipped" }] };
}
