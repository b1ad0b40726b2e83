import type { LockedState } from "../../core/store.ts";
import { changedMeanwhile } from "../lock-info.ts";
import { verifiedWrite } from "../verified-write.ts";
import type { Api } from "./api.ts";
import { Outdated } from "./errors.ts";
import type { HeldLease } from "./lock.ts";
import { copiesIn, MAX_SECRET_BYTES, type Secret, sizeOf, stateIn, withState } from "./secret.ts";

const NEARLY_FULL = 0.9;

/** Each write is conditional on the `resourceVersion` that was last read. `blank` is the Secret to create if need be. */
export function writable(api: Api, blank: Secret, lock: HeldLease): LockedState {
  const notes = [...lock.notes];
  const fetch = async (): Promise<Secret> => (await api.get<Secret>("secrets", blank.metadata.name, {})) ?? blank;
  let seen = blank;

  async function read(): Promise<Uint8Array | undefined> {
    seen = await fetch();
    return stateIn(seen);
  }

  async function replace(bytes: Uint8Array): Promise<void> {
    const next = await withState(seen, bytes);
    await lock.confirm();
    let stored = seen;
    await verifiedWrite(
      bytes,
      () =>
        api.put("secrets", next, {}).catch((error: unknown) => {
          throw error instanceof Outdated ? changedMeanwhile() : error;
        }),
      async () => {
        stored = await fetch();
        return stateIn(stored);
      },
    );
    for (const name of copiesIn(seen.metadata).keys())
      if (!copiesIn(stored.metadata).has(name))
        notes.push(`removed the annotation ${name}, which held a copy of a state`);
    const share = sizeOf(stored) / MAX_SECRET_BYTES;
    if (share > NEARLY_FULL)
      notes.push(`its Secret is ${Math.floor(100 * share)}% full; OpenTofu cannot save a state that passes 1 MiB`);
    seen = stored;
  }

  return { read, replace, release: lock.release, notes };
}
