import { dirname, join } from "node:path";
import { hasCode, refusal, TofucryptError } from "../../core/errors.ts";
import type { Concern } from "../../core/findings.ts";
import { once } from "../../core/memo.ts";
import type { Version } from "../../core/store.ts";
import { leftToTerraform } from "../../deployments/acceptance.ts";
import { isCurrent } from "../../engine/engine.ts";
import { checkCopySize } from "../../format/archive-copy.ts";
import { isEmpty, isEnvelope } from "../../format/recognise.ts";
import { wrapFragment } from "../../inventory/fragments.ts";
import { originOf } from "../../inventory/origin.ts";
import { isContestedAndVacant } from "../../inventory/owning/rivals.ts";
import { storedAs, storedBytes, versionDoubt } from "../../inventory/read.ts";
import { isArchive, pathOf } from "../../inventory/reference.ts";
import { isSuperseded, versionRef, versionsOf } from "../../inventory/versions.ts";
import { type Contents, type Found, hasPrimaryKey, open } from "../contents.ts";
import type { Entry, Goal, RunView } from "../goal.ts";
import { chooseKey } from "../key.ts";
import type { Action } from "../worklist.ts";

export const OUTCOMES = ["archived", "deleted", "discarded", "kept", "failed"] as const;
export type Outcome = (typeof OUTCOMES)[number];

/** The work on one state. */
interface Job {
  readonly entry: Entry;
  readonly run: RunView;
  readonly discardUnreadable: boolean | undefined;
  readonly concerns: Concern[];
  /** The stored file which proves that the configured key is this state's. */
  proof(): Promise<Found | undefined>;
}

export interface Losses {
  /** A version of which every key says that it is not its own goes with no copy. */
  readonly discardUnreadable?: boolean | undefined;
  /** Only this many of each state's exposed versions get a copy, the newest. */
  readonly keep?: number | undefined;
}

/** Each old version that is plaintext or needs an old key gives way to an archive copy under today's key. */
export function scrub({ discardUnreadable, keep = Number.POSITIVE_INFINITY }: Losses): Goal<Outcome> {
  return {
    destination: "store",
    opensInPlace: true,
    async draft(entry, run) {
      const { ref } = entry;
      if (!ref.slot?.store.history) return { found: undefined, actions: [], concerns: [NO_HISTORY] };
      const path = pathOf(ref);
      const all = await versionsOf(ref, run.call);
      const old = all.filter(
        ({ id, current }) => !current && (!path || run.discovery.isWanted(join(dirname(path), id))),
      );
      const { bytes } = entry.stored;
      const isVacant = bytes !== undefined && (await isContestedAndVacant(ref, bytes, run.owners));
      // A state with no old version is opened only to say whether it has been migrated.
      const current = await entry.contents().catch((error) => (old.length > 0 ? Promise.reject(error) : undefined));
      const found = current?.found;
      // What the manifest leaves to Terraform has no key for an archive copy.
      if (leftToTerraform(ref.claim.deployment) && !found?.meta)
        return { found, actions: old.map((version) => ({ op: "none", outcome: "kept", version })) };
      const concerns = current?.plaintext && !hasPrimaryKey(found) && !isVacant ? [NOT_MIGRATED] : [];
      const proof = once(async () => (found ? provenByState(found) : provenByVersion(entry, all, run)));
      const job = { entry, run, discardUnreadable, concerns, proof };

      const actions: Action<Outcome>[] = [];
      for (const version of old) {
        const failure = (error: unknown): Action<Outcome> => {
          if (run.call.signal?.aborted || error instanceof Unproven) throw error;
          return { op: "none", outcome: "failed", version, error };
        };
        actions.push(
          await (isArchive(ref) ? dropSuperseded(job, current, version) : replace(job, version)).catch(failure),
        );
      }
      return { found, actions: keepingNewest(actions, keep), concerns };
    },
  };
}

/** Turns the archiving of all but the newest versions into deletion, after the same checks. `actions` are newest first. */
function keepingNewest(actions: readonly Action<Outcome>[], count: number): Action<Outcome>[] {
  let exposed = 0;
  return actions.map((action) =>
    action.op === "archive-version" && ++exposed > count
      ? { op: "delete-version", outcome: "deleted", version: action.version, found: action.found }
      : action,
  );
}

const NO_HISTORY: Concern = {
  code: "not-covered",
  level: "note",
  message: "this backend keeps no history that tofucrypt can read; check the server's own versions and backups",
};

const NOT_MIGRATED: Concern = {
  code: "left-as-is",
  message: "the state itself is not under the primary method; run migrate, then scrub again",
};

/**
 * An earlier version of an archive copy goes once the copy itself has opened. A fragment needs no such proof: nothing
 * was deleted on the strength of a copy that was never whole.
 */
async function dropSuperseded(
  { entry, run }: Job,
  copy: Contents | undefined,
  version: Version,
): Promise<Action<Outcome>> {
  if (!version.fragment && !copy) return { op: "none", outcome: "kept", version };
  if (!version.fragment && !copy?.plaintext) throw copy?.found.error;
  if (copy?.plaintext && !(await isSuperseded(entry.ref, version, copy.plaintext, run.call))) {
    throw refusal(
      "it holds another state than the archive copy that has taken its place, so it was not deleted",
      "find out who replaced that copy, and put this version back",
    );
  }
  return { op: "delete-version", outcome: "deleted", version };
}

async function replace(job: Job, version: Version): Promise<Action<Outcome>> {
  const { entry, run, concerns } = job;
  const { ref } = entry;
  const kept = { op: "none", outcome: "kept", version } as const;
  const old = versionRef(ref, version);
  const { read, readFragment } = old;
  const bytes = await storedBytes({ read: readFragment ?? read }, run.call);
  if (!readFragment && (isEmpty(bytes) || (await isContestedAndVacant(ref, bytes, run.owners)))) return kept;
  const content = readFragment ? wrapFragment(bytes).bytes : bytes;
  const { found, plaintext } = (await open(old.claim, storedAs(content), run.call)) as Contents;

  if (!plaintext) {
    if (!hasCode(found.error, "wrong-key")) throw found.error;
    if (!job.discardUnreadable) throw offeringDiscard(found.error);
    // A mistyped key opens no version either.
    if (hasPrimaryKey(await job.proof())) return { op: "delete-version", outcome: "discarded", version, found };
    throw refusal(
      "it was not discarded, since nothing shows that the configured key is this state's",
      "run `tofucrypt migrate` first, so that the current state is under the configured key",
    );
  }
  if (found.opened && isCurrent(found.opened)) {
    for (const message of versionDoubt(ref.claim, found.opened))
      concerns.push({ code: "key-version-unknown", message });
    return kept;
  }
  const key = await chooseKey(ref.claim, { content: { kind: "state" }, found: await job.proof() }, run.call);
  checkCopySize(plaintext.bytes);
  const origin = found.origin ?? (await originOf(old, found.opened, run.call));
  return { op: "archive-version", outcome: "archived", version, key, found, origin };
}

/** Nothing shows that the configured key is the state's own, so none of its versions is touched. */
class Unproven extends TofucryptError {}

/** An archive copy is all that is left of a version, so the primary key must open the state in use. */
function provenByState(found: Found): Found {
  if (hasPrimaryKey(found)) return found;
  if (found.error) throw doesNotOpen(found.error, "the current version");
  const problem = found.opened ? "only an old key opens the state in use" : "the state in use is plaintext";
  throw new Unproven("refused", `${problem}, so nothing proves the configured key, and nothing was deleted`, {
    hint: "run `tofucrypt migrate` first, check that tofu reads the state, and then scrub again",
  });
}

/** For a deleted state, some key must open its newest envelope. The checks on a new key do the rest. */
async function provenByVersion({ ref }: Entry, all: readonly Version[], { call }: RunView): Promise<Found | undefined> {
  for (const version of all.filter(({ fragment }) => !fragment)) {
    const { read, claim } = versionRef(ref, version);
    const bytes = await read(call);
    if (!bytes || !isEnvelope(bytes)) continue;
    const { found } = (await open(claim, storedAs(bytes), call)) as Contents;
    if (found.error) throw doesNotOpen(found.error, "the newest encrypted version");
    return found;
  }
  return undefined;
}

function doesNotOpen(error: unknown, which: string): unknown {
  if (!(error instanceof TofucryptError)) return error;
  if (hasCode(error, "config", "missing-variable")) return new Unproven(error.code, error.message, error);
  const { code, message, details } = error as TofucryptError;
  return new Unproven(code, `the configured key does not open ${which} of this state, so nothing was deleted`, {
    details: [message, ...details],
    hint: "check the passphrase or key, the workspace and the variables. A damaged state must be restored first",
  });
}

function offeringDiscard({ code, message, details, hint }: TofucryptError): TofucryptError {
  const last = "If that key is gone for good, --discard-unreadable deletes such versions with no copy";
  return new TofucryptError(code, message, { details, hint: `${hint}.\n${last}` });
}
