import { setTimeout as sleep } from "node:timers/promises";
import { hasCode, TofucryptError } from "../core/errors.ts";
import type { Call } from "../core/plugins.ts";
import type { LockCall, LockedState } from "../core/store.ts";
import { isUrl } from "../core/url.ts";
import { commandWords } from "../deployments/command.ts";
import { locationWords, type Slot, type StateRef } from "../inventory/reference.ts";
import type { WriteCall } from "./call.ts";

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 2000;

/** Takes a slot's lock, waiting for another holder for as long as the user allows. */
export async function acquire({ store, name }: Slot, call: WriteCall & LockCall): Promise<LockedState> {
  const { signal, create, place, lockTimeoutMs = 0 } = call;
  const deadline = Date.now() + lockTimeoutMs;
  for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
    signal?.throwIfAborted();
    try {
      return await store.lock(name, { signal, create, place });
    } catch (error) {
      if (!hasCode(error, "locked") || Date.now() >= deadline) throw error;
    }
    await sleep(Math.min(pause, deadline - Date.now()), undefined, { signal });
  }
}

/** Lifts the lock with this ID, and no other. */
export async function lift({ store, name }: Slot, id: string, call: Call): Promise<void> {
  await store.orphans?.lift(name, id, call);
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
  const words = isLocation && ref.claim.deployment.folder.path === site.folder ? [ref.label] : locationWords(ref);
  return commandWords(site, { env, declared, variableFlags, backendFlags }, words).slice(1);
}

/** Runs `work`, and then `release` on every way out. A lock that stays behind is never passed over. */
export async function releasing<T>(release: () => Promise<void>, work: () => Promise<T>): Promise<T> {
  let result: T;
  try {
    result = await work();
  } catch (error) {
    await release().catch((stuck: unknown) => {
      if (!(stuck instanceof TofucryptError && error instanceof TofucryptError)) throw stuck;
      throw new TofucryptError(error.code, error.message, {
        details: [...error.details, stuck.message],
        hint: stuck.hint,
      });
    });
    throw error;
  }
  await release();
  return result;
}
