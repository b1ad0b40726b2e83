import { fromUtf8 } from "../../core/bytes.ts";
import { TofucryptError } from "../../core/errors.ts";
import type { Call } from "../../core/plugins.ts";
import type { LockCall, LockHolder } from "../../core/store.ts";
import { Locked, lockId, newLockInfo, noSuchLock, type Place, readLockInfo, stuckLock } from "../lock-info.ts";
import { type HeldLock, type LockRequests, watchLock } from "../lock-requests.ts";
import type { Api, ApiObject } from "./api.ts";
import { Outdated } from "./errors.ts";
import type { Names } from "./names.ts";

const INFO = "app.terraform.io/lock-info";
/** How often to start again when something else changes the Lease between our read and our write. */
const ROUNDS = 4;

interface Lease extends ApiObject {
  readonly spec?: { readonly holderIdentity?: string | undefined };
}

export interface HeldLease extends HeldLock {
  /** Throws if the lock has been lifted. */
  confirm(): Promise<void>;
}

/** A workspace's lock: a Lease that is held while it has a `holderIdentity`. It never expires, and stays when free. */
export class Lock {
  readonly #api: Api;
  readonly #blank: Lease;

  constructor(api: Api, names: Names, workspace: string) {
    this.#api = api;
    this.#blank = { metadata: { name: names.lease(workspace), labels: names.labels(workspace) } };
  }

  async take(place: Place, { signal, run, onRequest }: LockCall): Promise<HeldLease> {
    const { id, bytes } = newLockInfo("", lockId(run));
    const release = (): Promise<void> =>
      this.#free(id, {}).catch((error: unknown) => {
        throw stuckLock(id, place, error);
      });
    const lease = await this.#read({ signal });
    const held = await watchLock(id, { place, onRequest }, async (requests) => {
      // No request is aborted from here on, or we would never learn whether it had taken the lock.
      await this.#claim(lease, { id, info: fromUtf8(bytes), place }, requests);
      if (signal?.aborted) await release();
      signal?.throwIfAborted();
      return release;
    });
    return { ...held, confirm: () => this.#confirm(id) };
  }

  async holders(call: Call): Promise<LockHolder[]> {
    const holder = holderOf(await this.#read(call));
    return holder ? [holder] : [];
  }

  async lift(id: string, call: Call): Promise<void> {
    if (holderOf(await this.#read(call))?.id !== id) throw noSuchLock();
    await this.#free(id, call);
  }

  async #claim(first: Lease, ours: { id: string; info: string; place: Place }, requests: LockRequests): Promise<void> {
    let lease = first;
    for (let round = 0; ; round++) {
      const holder = holderOf(lease);
      if (holder?.id === ours.id) return;
      if (holder || round === ROUNDS) throw new Locked(holder ?? {}, ours.place);
      const failure = await this.#api.put("leases", heldBy(lease, ours.id, ours.info), requests).then(
        () => undefined,
        (error: unknown) => ({ error }),
      );
      if (!failure) return settle(requests);
      const { error } = failure;
      if (!requests.inDoubt && !(error instanceof Outdated)) throw error;
      // After a lost reply, the lock in the way is our own.
      const now = await this.#read({});
      if (now.metadata.resourceVersion === lease.metadata.resourceVersion) throw error;
      settle(requests);
      lease = now;
    }
  }

  /** Leaves any other holder's lock alone. */
  async #free(id: string, call: Call): Promise<void> {
    for (let round = 1; ; round++) {
      const lease = await this.#read(call);
      if (holderOf(lease)?.id !== id) return;
      try {
        return void (await this.#api.put("leases", heldBy(lease), call));
      } catch (error) {
        if (!(error instanceof Outdated) || round === ROUNDS) throw error;
      }
    }
  }

  async #confirm(id: string): Promise<void> {
    if (holderOf(await this.#read({}))?.id === id) return;
    throw new TofucryptError("conflict", "our lock was lifted while we worked, so nothing was written", {
      hint: "check that no other run is at work, and run the command again",
    });
  }

  async #read(call: Call): Promise<Lease> {
    return (await this.#api.get<Lease>("leases", this.#blank.metadata.name, call)) ?? this.#blank;
  }
}

/** Each request names the version of the Lease that it replaces, so none can be granted once the Lease has changed. */
function settle(requests: LockRequests): void {
  while (requests.inDoubt) requests.landed();
}

/** As in OpenTofu, even an empty identity holds the lock. */
function holderOf({ metadata, spec }: Lease): LockHolder | undefined {
  const id = spec?.holderIdentity;
  if (id === undefined) return undefined;
  const info = readLockInfo(metadata.annotations?.[INFO]);
  // Info under another ID is an earlier holder's.
  return info.id === id ? info : { id };
}

/** The same Lease with this holder, or with none. */
function heldBy(lease: Lease, id?: string, info?: string): Lease {
  const { [INFO]: _, ...others } = lease.metadata.annotations ?? {};
  const annotations = info ? { ...others, [INFO]: info } : others;
  return { ...lease, metadata: { ...lease.metadata, annotations }, spec: { ...lease.spec, holderIdentity: id } };
}
