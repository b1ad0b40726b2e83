import { sameBytes } from "../../core/bytes.ts";
import { hasCode, refusal } from "../../core/errors.ts";
import type { Concern } from "../../core/findings.ts";
import { checkCopy } from "../../engine/contents.ts";
import type { Plaintext } from "../../format/recognise.ts";
import { originConcerns, originOf } from "../../inventory/origin.ts";
import { decrypt, hasWrongDigest } from "../../inventory/read.ts";
import { isStateName } from "../../stores/local/names.ts";
import { plaintextConcerns } from "../checks/plaintext.ts";
import { type Contents, type Found, hasPrimaryKey } from "../contents.ts";
import type { Entry, Goal, RunView } from "../goal.ts";
import { chooseKey, type Key, type Source } from "../key.ts";
import type { Action, Draft } from "../worklist.ts";
import { asSuccessor, successionConcerns } from "./succession.ts";

// The goals that store other content in a state's place. Each keeps an encrypted copy of what it replaces.

export type Outcome =
  | "stored"
  | "identical"
  /** For `-o`: the file is an earlier output of the same state, and nobody's state, so it is overwritten as any file. */
  | "disposable";

/** `push`, and `restore`, for which an older state is what was asked for. */
export function store({ origin, ...next }: Plaintext, source: Source | undefined, isRestore: boolean): Goal<Outcome> {
  return {
    destination: "store",
    repairsDigest: true,
    async draft(entry, run) {
      const { ref, stored } = entry;
      const current = await stateIn(entry);
      const { found } = current ?? {};
      const key = await chooseKey(ref.claim, { content: next, found, source }, run.call);
      const isSame = holds(current, next);
      if (isSame && hasPrimaryKey(found) && !(await hasWrongDigest(ref, stored.bytes as Uint8Array, run.call)))
        return stays(found, "identical");
      const concerns = isSame ? [] : found ? successionConcerns(found, next, source) : [FIRST_STATE];
      return {
        found,
        concerns: [...concerns.filter(({ code }) => !isRestore || code !== "older-state"), ...originConcerns(origin)],
        actions: [await replacement(entry, found, key, isSame ? next : asSuccessor(found, next), run)],
      };
    },
  };
}

/** `-o` onto a file that is or holds a state. */
export function overwrite(next: Plaintext, encrypted: boolean): Goal<Outcome> {
  return {
    destination: "store",
    repairsDigest: true,
    async draft(entry, run) {
      const { ref } = entry;
      const { claim } = ref;
      const current = await (encrypted ? stateIn(entry) : entry.contents());
      const { found } = current ?? {};
      const isSame = holds(current, next);
      if (isSame && (encrypted ? hasPrimaryKey(found) : !found?.meta) && !entry.stored.file().savedAs)
        return stays(found, "identical");
      const doubts = isSame ? [] : successionConcerns(found, next);
      // A scratch file is no stored state, so what it holds needs only a copy, and an earlier output not even that.
      const isScratch = !claim.live && !isStateName(ref.label);
      if (isScratch && doubts.length === 0) return stays(found, "disposable");
      const concerns = isScratch ? [] : doubts;
      if (claim.live && !encrypted) concerns.push(...(await plaintextConcerns(ref, "state", found, run.call)));
      const key = encrypted ? await chooseKey(claim, { content: next, found }, run.call) : undefined;
      const content = claim.live && !isSame ? asSuccessor(found, next) : next;
      return { found, concerns, actions: [await replacement(entry, found, key, content, run)] };
    },
  };
}

/** `exec --write`. The keys are made before the command runs, since credentials may expire meanwhile. */
export const edit: Goal<Outcome> = {
  destination: "store",
  async draft(entry, run) {
    const { claim } = entry.ref;
    const { found, plaintext } = (await entry.contents()) ?? {};
    if (found && !plaintext) throw found.error;
    if (plaintext) checkCopy(plaintext, plaintext.origin ? undefined : "states");
    // Plaintext passes only where the configuration allows it.
    if (plaintext && !found?.opened) await decrypt(claim, plaintext, run.call);
    if (plaintext?.kind === "plan") return stays(found, "identical");
    const key = await chooseKey(claim, { content: { kind: "state" }, found }, run.call);
    // An empty file is a state that `tofu` has made.
    const isNew = entry.stored.bytes === undefined;
    return {
      found,
      concerns: isNew ? [NEW_STATE] : [],
      actions: [await replacement(entry, found, key, undefined, run)],
    };
  },
};

const FIRST_STATE: Concern = {
  code: "new-state",
  level: "note",
  message: "there was no state here before; if you expected one, check the workspace and location",
};

const NEW_STATE: Concern = {
  code: "new-state",
  message: "there is no such state, so what the command puts there would go to a state that nobody deploys yet",
  hint: "check the location and the workspace. To give each location its own, repeat --workspace in their order",
};

/** The stored state. Throws if its keys could not be evaluated, since it would wrongly seem to be under another key. */
async function stateIn(entry: Entry): Promise<Contents | undefined> {
  const current = await entry.contents();
  if (hasCode(current?.found.error, "config", "missing-variable")) throw current.found.error;
  if (current?.plaintext?.kind === "plan") throw refusal("it is a plan, not a state", "name the state to replace");
  return current;
}

function holds(current: Contents | undefined, next: Plaintext): boolean {
  return (
    current?.plaintext !== undefined && !current.plaintext.origin && sameBytes(current.plaintext.bytes, next.bytes)
  );
}

async function replacement(
  entry: Entry,
  found: Found | undefined,
  key: Key | undefined,
  next: Plaintext | undefined,
  run: RunView,
): Promise<Action<Outcome>> {
  const action = { op: "replace", outcome: "stored", key, ...(next && { next }) } as const;
  // An envelope that did not open may be the real state, so it must not come to depend on today's key as well.
  const isKeptAsItIs = !found || (found.meta && (!found.opened || !(key || hasPrimaryKey(found))));
  if (isKeptAsItIs) return { ...action, copy: undefined };
  const origin = found.origin ?? (await originOf(entry.ref, found.opened, run.call));
  return { ...action, copy: { key: key?.kind === "state" ? key : await keyForCopy(entry, found, run), origin } };
}

async function keyForCopy({ ref }: Entry, found: Found, { call }: RunView): Promise<Key> {
  try {
    return await chooseKey(ref.claim, { content: { kind: "state" }, found }, call);
  } catch (error) {
    if (!hasCode(error, "config", "missing-variable", "refused")) throw error;
    throw refusal(
      `it holds a state, and there is no key to keep a copy of that state under (${error.message})`,
      "move it away first, or name another file",
    );
  }
}

function stays(found: Found | undefined, outcome: Outcome): Draft<Outcome> {
  return { found, actions: [{ op: "none", outcome }], needsConfirming: outcome === "identical" };
}
