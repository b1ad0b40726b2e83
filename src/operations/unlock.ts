import { refusal } from "../core/errors.ts";
import type { Call } from "../core/plugins.ts";
import type { LockHolder } from "../core/store.ts";
import type { Slot, StateRef } from "../inventory/reference.ts";
import { describeHolder } from "../stores/lock-info.ts";
import { lift } from "../transaction/lock.ts";

/** The holder of the lock with this ID, and the call that lifts that lock and no other. */
export async function findLock(
  { slot }: StateRef,
  id: string,
  call: Call,
): Promise<{ holder: LockHolder; lift(): Promise<void> }> {
  const { store, name } = slot as Slot;
  const { orphans, readOnly } = store;
  if (readOnly) throw readOnly;
  if (!orphans)
    throw refusal(
      "this backend's lock ends with the connection that holds it",
      "end that process, or its session on the server",
    );
  const holders = await orphans.holders(name, call);
  const holder = holders ? holders.find((candidate) => candidate.id === id) : { id };
  if (holder) return { holder, lift: () => lift(slot as Slot, id, call) };
  if (!holders?.[0]) throw refusal("it is not locked", "check the location and the workspace");
  throw refusal(
    `its lock has another ID: it is held by ${describeHolder(holders[0])}`,
    "remove a lock only if the process that holds it has ended",
  );
}
