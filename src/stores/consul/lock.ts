import { setTimeout as sleep } from "node:timers/promises";
import { serviceError } from "../../cloud/faults.ts";
import { hasCode } from "../../core/errors.ts";
import type { Call } from "../../core/plugins.ts";
import type { LockCall, LockHolder, Orphans } from "../../core/store.ts";
import { changedMeanwhile, Locked, lateLock, newLockInfo, noSuchLock, readLockInfo, stuckLock } from "../lock-info.ts";
import type { Client, Operation } from "./client.ts";
import { lockKeys } from "./names.ts";

// The lock is a key that a session holds, and its ID is the session's. No request that arrives late can take a lock
// for a session that has ended, so ending ours settles every doubt.

/** Consul's Go client refuses a lock's key without this mark. */
const LOCK_FLAGS = "3304740253564472344";
/** Its keys go with it. Each write checks the session, so the next holder need not wait for stragglers. */
const SESSION = { Name: "tofucrypt", TTL: "15s", Behavior: "delete", LockDelay: "0s" };
const RENEW_MS = 5000;
const JUST_ENDED = { who: "a run that has just ended" };

export interface Lock {
  /** Fails a transaction once the lock is lost. Absent where no lock is taken. */
  readonly check?: Operation;
  readonly notes: readonly string[];
  release(): Promise<void>;
}

export async function takeLock(client: Client, state: string, call: LockCall): Promise<Lock> {
  const { run, onRequest, place = [client.label(state)] } = call;
  const { lock, info } = lockKeys(state);
  const id = await client.createSession(SESSION, call);
  const held = new AbortController();
  keepAlive(client, id, held.signal);
  function end(): Promise<void> {
    held.abort();
    return client.destroySession(id, {});
  }

  const steps: Operation[] = [
    { Verb: "lock", Key: lock, Session: id, Flags: LOCK_FLAGS },
    { Verb: "lock", Key: info, Session: id, Value: newLockInfo(state, id, run).bytes },
  ];
  onRequest?.(id);
  try {
    if (await client.transact(steps, call))
      throw new Locked((await holderOf(client, state, call)) ?? JUST_ENDED, place);
  } catch (error) {
    // A session that cannot be ended keeps what it was granted until it expires.
    await end().catch(() => (hasCode(error, "locked") ? undefined : Promise.reject(lateLock(id, place, error))));
    throw error;
  }
  return {
    check: { Verb: "check-session", Key: lock, Session: id },
    notes: [],
    release: () => end().catch((error: unknown) => Promise.reject(stuckLock(id, place, error))),
  };
}

/** Runs the operations as one transaction, if the lock is still held and all their conditions hold. */
export async function commit(client: Client, lock: Lock | undefined, operations: readonly Operation[]): Promise<void> {
  const failed = await client.transact(lock?.check ? [lock.check, ...operations] : operations, {});
  if (!failed) return;
  if (failed !== lock?.check) throw changedMeanwhile();
  throw serviceError(
    "our lock was lost, so nothing was changed",
    "its Consul session expired or was ended, as by force-unlock; run the command again",
  );
}

export function orphans(client: Client): Orphans {
  return {
    async holders(state, call) {
      const holder = await holderOf(client, state, call);
      return holder ? [holder] : [];
    },
    async lift(state, id, call) {
      if ((await holderOf(client, state, call))?.id !== id) throw noSuchLock();
      await client.destroySession(id, call);
    },
  };
}

/** A renewal that fails is tried again. If the session ends all the same, `commit` notices. */
async function keepAlive(client: Client, id: string, signal: AbortSignal): Promise<void> {
  while (await sleep(RENEW_MS, true, { signal, ref: false }).catch(() => false))
    await client.renewSession(id, { signal }).catch(() => {});
}

/** OpenTofu writes its info after it has the lock, so the info may be an earlier holder's. */
async function holderOf(client: Client, state: string, call: Call): Promise<LockHolder | undefined> {
  const { lock, info } = lockKeys(state);
  const id = (await client.get(lock, call))?.session;
  if (!id) return undefined;
  const holder = readLockInfo((await client.get(info, call))?.value, "info");
  return holder.id === id ? holder : { id };
}
