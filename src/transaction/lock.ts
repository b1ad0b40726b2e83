import { setTimeout as sleep } from "node:timers/promises";
import type { Setback } from "../cloud/breaker.ts";
import { hasCode } from "../core/errors.ts";
import { pathOperand } from "../core/printable.ts";
import type { LockSite } from "../core/run-locks.ts";
import type { LockCall, LockedState, LockHolder, Orphans } from "../core/store.ts";
import { isUrl } from "../core/url.ts";
import { commandWords } from "../deployments/command.ts";
import { locationWords, type Slot, type StateRef } from "../inventory/reference.ts";
import { Locked, LockLeft } from "../stores/lock-info.ts";
import type { WriteCall } from "./call.ts";

// Every lock is taken here, so that the run's record of them is whole. A lock that stays behind goes into that record,
// and is no error: what happened to the state is reported apart from it.

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 2000;

/** Takes a state's lock, waiting for another holder for as long as the user allows. */
export async function acquire(ref: StateRef, call: WriteCall, create: boolean): Promise<LockedState> {
  const { store, name } = ref.slot as Slot;
  const { signal, lockTimeoutMs = 0 } = call;
  const site = siteOf(ref, call);
  const deadline = Date.now() + lockTimeoutMs;
  for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
    signal?.throwIfAborted();
    try {
      const locked = await store.lock(name, { ...lockCall(site, call), create });
      const release = locked.release.bind(locked);
      return Object.assign(locked, { release: () => recordingRelease(release, site, call) });
    } catch (error) {
      if (record(error, site, call)) throw error.failure ?? error;
      if (!hasCode(error, "locked")) throw error;
      if (Date.now() >= deadline) throw forWholeRun(error, site, call);
    }
    await sleep(Math.min(pause, deadline - Date.now()), undefined, { signal });
  }
}

/** Runs `work`, and releases the lock on every way out. */
export async function releasing<T>(locked: LockedState, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } finally {
    await locked.release();
  }
}

export function holdersOf(ref: StateRef, sought: string, call: WriteCall): Promise<LockHolder[] | undefined> {
  return askOrphans(ref, call, (orphans, name, asking) => orphans.holders(name, asking, sought));
}

/** Lifts the lock with this ID, and no other. */
export function lift(ref: StateRef, id: string, call: WriteCall): Promise<void> {
  return askOrphans(ref, call, (orphans, name, asking) => orphans.lift(name, id, asking));
}

/** An HTTP backend names a holder only to a request for the lock, so even asking can leave one behind. */
async function askOrphans<T>(
  ref: StateRef,
  call: WriteCall,
  ask: (orphans: Orphans, name: string, call: LockCall) => Promise<T>,
): Promise<T> {
  const { store, name } = ref.slot as Slot;
  const site = siteOf(ref, call);
  try {
    const answer = await ask(store.orphans as Orphans, name, lockCall(site, call));
    call.locks.ended(site);
    return answer;
  } catch (error) {
    throw record(error, site, call) ? (error.failure ?? error) : error;
  }
}

/** Tells the breaker that our lock on this state could not be released. Undefined if it was released. */
export function leftBehind({ locks }: WriteCall, location: string): Setback | undefined {
  return locks.at(location) ? { reason: "one lock after another could not be released", isCostly: true } : undefined;
}

function lockCall(site: LockSite, { signal, locks }: WriteCall): LockCall {
  return { signal, place: site.place, run: locks.id, onRequest: (id) => locks.requested(site, id) };
}

async function recordingRelease(release: () => Promise<void>, site: LockSite, call: WriteCall): Promise<void> {
  try {
    await release();
    call.locks.ended(site);
  } catch (error) {
    if (!record(error, site, call)) throw error;
  }
}

/** Records what an error means for our lock. True if the lock may stay. */
function record(error: unknown, site: LockSite, { locks }: WriteCall): error is LockLeft {
  if (!(error instanceof LockLeft)) {
    locks.ended(site);
    return false;
  }
  locks.leftBehind(site, error.id, [error.message, ...error.details].join(": "));
  return true;
}

/** A run of ours that has died has left other locks too, so the hint is one command for them all. */
function forWholeRun(error: unknown, { batchPlace }: LockSite, { locks }: WriteCall): unknown {
  if (!(error instanceof Locked && error.isLiftable && error.holder.run && batchPlace)) return error;
  return new Locked(error.holder, batchPlace, locks.firstSeenOf(error.holder));
}

function siteOf(ref: StateRef, { batchPlace }: WriteCall): LockSite {
  return { location: ref.label, place: unlockPlace(ref), batchPlace };
}

/** The words that lead `tofucrypt unlock` to this state's lock. That command needs no key. */
export function unlockPlace(ref: StateRef): string[] {
  const {
    site,
    inputs: { env, declared, variableFlags, backendFlags },
  } = ref.claim.deployment;
  // In its own root module, a URL leads to a state with that backend's settings. Not every backend takes URLs.
  const isLocation =
    !isUrl(ref.label) ||
    [...site.backends.values()].some(({ schemes }) => schemes.includes(ref.label.split(":")[0] ?? ""));
  const isHere = isLocation && ref.claim.deployment.folder.path === site.folder;
  const words = isHere ? [pathOperand(ref.label)] : locationWords(ref);
  return commandWords(site, { env, declared, variableFlags, backendFlags }, words).slice(1);
}
