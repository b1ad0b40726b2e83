import { configError, hasCode } from "../../core/errors.ts";
import type { LockCall, LockHolder, Orphans } from "../../core/store.ts";
import { Locked, lateLock, lockId, newLockInfo, noSuchLock, readLockInfo, stuckLock } from "../lock-info.ts";
import { type HeldLock, LockRequests, watchLock } from "../lock-requests.ts";
import { type Server, unexpected } from "./server.ts";
import type { Endpoint } from "./settings.ts";

// The protocol can only take a lock and drop it. Some servers drop it whatever the ID, so a lock is never dropped on a
// guess. Requests for a lock are not aborted, or we would never learn whether they had made one.

type LockInfo = ReturnType<typeof newLockInfo>;

export interface ServerLock extends HeldLock {
  readonly id: string;
}

export async function takeLock(
  server: Server,
  label: string,
  { signal, run, onRequest, place = [label] }: LockCall,
): Promise<ServerLock> {
  signal?.throwIfAborted();
  const info = newLockInfo("", lockId(run));

  async function isGone(): Promise<boolean> {
    const now = await holders(server, label, { run, place }).catch(() => undefined);
    return now !== undefined && !now.some(({ id }) => id === info.id);
  }
  async function release(): Promise<void> {
    await drop(server, info, isGone).catch(async (error: unknown) => {
      // A try whose reply was lost may have released it.
      if (!(await isGone())) throw stuckLock(info.id, place, error);
    });
  }

  const held = await watchLock(info.id, { place, onRequest }, async (requests) => {
    const holder = await ask(server, info, requests);
    if (holder) throw new Locked(holder, place);
    if (signal?.aborted) await release();
    signal?.throwIfAborted();
    return release;
  });
  return { id: info.id, ...held };
}

export function orphans(server: Server, label: string): Orphans {
  return {
    holders: async (_name, call) => (server.settings.lock ? holders(server, label, call) : []),
    async lift(_name, id, call) {
      const now = await holders(server, label, call);
      if (now && now[0]?.id !== id) throw noSuchLock();
      await drop(server, newLockInfo("", id));
    },
  };
}

/** The only way to ask is to try for the lock. Undefined when the server names no holder. */
async function holders(
  server: Server,
  label: string,
  { run, onRequest, place = [label] }: LockCall,
): Promise<LockHolder[] | undefined> {
  const info = newLockInfo("", lockId(run));
  const requests = new LockRequests();
  onRequest?.(info.id);
  const holder = await ask(server, info, requests).catch((error: unknown) => {
    throw requests.inDoubt ? lateLock(info.id, place, error) : error;
  });
  if (!holder) await drop(server, info).catch((error: unknown) => Promise.reject(stuckLock(info.id, place, error)));
  if (requests.inDoubt) throw lateLock(info.id, place);
  if (!holder) return [];
  return holder.id ? [holder] : undefined;
}

/** The holder who is in the way, or undefined when the lock is now ours. */
async function ask(server: Server, info: LockInfo, requests: LockRequests): Promise<LockHolder | undefined> {
  const { lock } = endpoints(server);
  async function attempt(signal: AbortSignal): Promise<LockHolder | undefined> {
    const reply = await server.request(lock, info.bytes, signal);
    if (reply.status === 200) return undefined;
    if (reply.status !== 409 && reply.status !== 423)
      throw unexpected("the lock", reply, "lock_address and lock_method");
    const holder = readLockInfo(reply.body);
    if (holder.id !== info.id) return holder;
    // After a lost reply, the lock in the way is our own.
    requests.landed();
    return undefined;
  }
  // The last try may be the one whose reply was lost, so one more finds out.
  return server
    .call(requests, attempt)
    .catch((error) =>
      hasCode(error, "service") && requests.inDoubt ? server.call(requests, attempt, true) : Promise.reject(error),
    );
}

/** `isGone` is asked before each retry, since an earlier try may have landed and another run have the lock by now. */
async function drop(server: Server, { bytes }: LockInfo, isGone?: () => Promise<boolean>): Promise<void> {
  let tries = 0;
  await server.call({}, async (signal) => {
    if (tries++ > 0 && (await isGone?.())) return;
    const reply = await server.request(endpoints(server).unlock, bytes, signal);
    if (reply.status !== 200) throw unexpected("the unlock", reply, "unlock_address and unlock_method");
  });
}

export function endpoints({ settings: { lock, unlock } }: Server): { lock: Endpoint; unlock: Endpoint } {
  if (lock && unlock) return { lock, unlock };
  throw configError(
    lock ? "it has a lock_address but no unlock_address, so a lock would stay for ever" : "it has no lock_address",
    "set both lock_address and unlock_address",
  );
}
