import { asNote, type Concern } from "../../core/findings.ts";
import { memo, once } from "../../core/memo.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { isEnvelope } from "../../format/recognise.ts";
import { statesReadBy } from "../../inventory/owning/readers.ts";
import { forEachInParallel } from "../../inventory/parallel.ts";
import { storedAs } from "../../inventory/read.ts";
import { isArchive, type StateRef } from "../../inventory/reference.ts";
import { open } from "../contents.ts";
import type { RunView } from "../goal.ts";
import { newKeyOf, type Task } from "../worklist.ts";

// A stranger is a state in one of the run's buckets that no module in the checkout names. As a rule it is another
// repository's. It records which states its module reads, and that is all that we can know of those readers.

const GIVE_THE_KEY = "a reader in another repository gets the key with `tofucrypt key add --readers-of`";
const ASK_THE_TEAMS = `ask the teams that share the bucket to run \`tofucrypt list\`, which shows what they read; ${GIVE_THE_KEY}`;

interface Strangers {
  /** By a state's label: the strangers that read it. */
  readonly readersOf: ReadonlyMap<string, readonly string[]>;
  /** The encrypted ones that we did not open. */
  readonly closed: readonly string[];
  /** The buckets and objects that we could not read. */
  readonly unread: readonly string[];
}

/** What the strangers say against giving a remote state a new key. */
export function strangerCheck(run: RunView, drafts: readonly Task[]): (task: Task) => Promise<Concern[]> {
  const survey = once(() => surveyStrangers(run, drafts.map(newKeyOf).find(Boolean)?.deployment));
  return async ({ ref, found }) => {
    const { readersOf, closed, unread } = await survey();
    const concerns = (readersOf.get(ref.label) ?? []).toSorted().map(readByStranger);
    if (!found?.mayHaveOutputs) return concerns;
    // Each reader of an encrypted state was given its key on purpose, so the owner knows them by now.
    if (closed.length > 0) concerns.push(found.meta ? asNote(unknownReaders(closed)) : unknownReaders(closed));
    // A role is often limited to its own states, and nothing shows then that the bucket has any others.
    if (unread.length > 0 && !found.meta) concerns.push(asNote(unreadPlaces(unread)));
    return concerns;
  };
}

/** The keys of `opener` are tried on the encrypted ones. */
async function surveyStrangers({ discovery, call }: RunView, opener: Deployment | undefined): Promise<Strangers> {
  const [readersOf, encrypted] = [new Map<string, string[]>(), [] as StateRef[]];
  async function noteReads(ref: StateRef, plaintext: Uint8Array): Promise<void> {
    for (const label of new Set(await statesReadBy(ref, plaintext))) memo(readersOf, label, () => []).push(ref.label);
  }
  async function look(ref: StateRef): Promise<void> {
    const bytes = await ref.read(call);
    if (bytes && isEnvelope(bytes)) encrypted.push(ref);
    else if (bytes) await noteReads(ref, bytes);
  }
  async function opens(ref: StateRef): Promise<boolean> {
    const claim = { ...ref.claim, deployment: opener ?? ref.claim.deployment };
    const contents = await open(claim, storedAs(await ref.read(call)), { signal: call.signal });
    if (contents?.plaintext) await noteReads(ref, contents.plaintext.bytes);
    return !contents?.found.error;
  }

  const { refs, gaps } = await (await discovery.withEveryUnit()).strangers();
  const unread = gaps.map(({ location }) => location);
  const states = refs.filter((ref) => !isArchive(ref));
  await forEachInParallel(states, call, (ref) => look(ref).catch(() => unread.push(ref.label)));
  // Repositories often share a key. The first state that ours does not open decides, and spares the rest a derivation.
  encrypted.sort((a, b) => (a.label < b.label ? -1 : 1));
  while (encrypted[0] && (await opens(encrypted[0]).catch(() => false))) encrypted.shift();
  return { readersOf, closed: encrypted.map(({ label }) => label), unread: unread.sort() };
}

export function readByStranger(reader: string): Concern {
  return {
    code: "reader-locked-out",
    message: `${reader} reads it, and that state is of no module in this run, so its owner may lack the key`,
    hint: `${GIVE_THE_KEY}. Accept this once it has. A reader on Terraform needs a copy from \`tofucrypt output --format state\`, and then an apply`,
  };
}

function unknownReaders(closed: readonly string[]): Concern {
  const message = `it has outputs, and the modules behind ${firstOf(closed)} may read them: those states are under other keys`;
  return { code: "reader-unknown", message, hint: ASK_THE_TEAMS };
}

function unreadPlaces(unread: readonly string[]): Concern {
  const message = `it has outputs, and its readers in other repositories are not known: ${firstOf(unread)} could not be read`;
  return { code: "reader-unknown", message, hint: ASK_THE_TEAMS };
}

function firstOf([first, ...more]: readonly string[]): string {
  return `${first}${more.length > 0 ? ` and ${more.length} more` : ""}`;
}
