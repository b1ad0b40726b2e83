import { resolve } from "node:path";
import { Breaker, type Setback } from "../cloud/breaker.ts";
import { errorReport } from "../core/error-report.ts";
import { about, hasCode, outageOf, refusal, TofucryptError } from "../core/errors.ts";
import { factsOf } from "../core/paths.ts";
import type { LockHolder } from "../core/store.ts";
import { isUrl } from "../core/url.ts";
import type { Deployment } from "../deployments/deployment.ts";
import { discover, type Selection } from "../inventory/finding/discover.ts";
import { locate } from "../inventory/finding/locate.ts";
import { openUrl } from "../inventory/finding/urls.ts";
import type { Inventory } from "../inventory/inventory.ts";
import { inParallel } from "../inventory/parallel.ts";
import { backendRef, type Failure, isArchive, type StateRef } from "../inventory/reference.ts";
import { describeHolder } from "../stores/lock-info.ts";
import type { WriteCall } from "../transaction/call.ts";
import { holdersOf, leftBehind, lift } from "../transaction/lock.ts";
import { batchPlaceOf } from "./selection.ts";

// `unlock` finds the lock with an ID among the selected states. If tofucrypt took it, that run's other locks go too.

const MAX_NAMED = 20;

export interface FoundLock {
  readonly ref: StateRef;
  readonly holder: LockHolder;
}

export interface Search {
  /** The lock with the ID and, if it is ours, the other locks of its run. Never empty. */
  readonly locks: readonly FoundLock[];
  /** The states that could not be examined, and may hold further locks of that run. */
  readonly failures: readonly Failure[];
}

export type UnlockCall = WriteCall & Pick<Selection, "exclude">;

/** Looks for the lock or the run with this ID in every state that the locations stand for. Throws if there is none. */
export async function findLocks(
  inventory: Inventory,
  id: string,
  locations: readonly string[],
  call: UnlockCall,
): Promise<Search> {
  const { refs, failures, batchPlace } = await statesAt(inventory, locations, call);
  const liftable = refs.filter(isLiftable);
  // Plans and backups may lie beside a root module's one state.
  const states = refs.filter(({ slot, claim }) => refs.length === 1 || claim.live || !slot?.store.onDisk);
  const [only] = states.length === 1 ? states : [];
  if (states[0] && failures.length === 0 && !states.some(isLiftable)) throw notLiftable(states[0]);

  const held: FoundLock[] = [];
  const named = (): FoundLock[] => held.filter(({ holder }) => holder.id === id || holder.alias === id);
  async function ask({ ref }: { ref: StateRef }): Promise<void> {
    // A server that names no holder may not check the ID either. That risk is taken only where there is one state.
    const holders = (await holdersOf(ref, id, { ...call, batchPlace })) ?? (ref === only && [{ id }]);
    if (!holders) throw refusal("it is locked, and the server does not say by whom", "name this state alone");
    held.push(...holders.map((holder) => ({ ref, holder })));
  }
  // An http backend names a holder only when we try to lock it. So it is asked last, and not at all once the ID has
  // turned out to be one of tofu's locks.
  for (const answersReads of [true, false]) {
    if (named().some(({ holder }) => !holder.run)) break;
    const asked = liftable.flatMap((ref) => (Boolean(ref.slot?.store.heldBy) === answersReads ? { ref } : []));
    failures.push(...(await forEach(asked, call, ask)));
  }
  call.signal?.throwIfAborted();
  held.sort((a, b) => (a.ref.label < b.ref.label ? -1 : 1));

  if (new Set(named().map(({ ref, holder }) => holder.run ?? ref.label)).size > 1) {
    throw new TofucryptError("refused", "several states have a lock with this ID", {
      details: named().map(describe),
      hint: "name the one whose lock is to go",
    });
  }
  // If no lock has this ID, it may be the ID of a run.
  const run = named()[0] ? named()[0]?.holder.run : id;
  const locks = run ? held.filter(({ holder }) => holder.run === run) : named();
  if (locks.length === 0) throw notFound(only, held, failures);
  return { locks, failures: run ? failures : [] };
}

/** Lifts each lock if it is still the one that was found, and gives those that failed. */
export async function liftLocks(locks: readonly FoundLock[], call: WriteCall): Promise<Failure[]> {
  // The user has agreed to all of them, so an interrupt waits.
  const patient = { ...call, signal: undefined };
  return forEach(locks, patient, ({ ref, holder }) => lift(ref, holder.id as string, patient));
}

export function describe({ ref, holder }: FoundLock): string {
  return `${ref.label} is locked by ${describeHolder(holder)}`;
}

/** A state can be locked before it exists, and no listing shows it then. So the states that the locations name are added. */
async function statesAt(
  inventory: Inventory,
  locations: readonly string[],
  { signal, exclude }: UnlockCall,
): Promise<{ refs: StateRef[]; failures: Failure[]; batchPlace?: string[] }> {
  const refs = new Map<string, StateRef>();
  const add = (ref: StateRef | undefined): void => void (ref && !isArchive(ref) && refs.set(ref.label, ref));
  const searched: string[] = [];
  for (const location of locations) {
    const isSearched = isUrl(location)
      ? (await openUrl(inventory, location)).isPrefix
      : factsOf(resolve(inventory.site.folder, location))?.kind === "folder";
    const named = locate(inventory, location, "reading", { signal });
    if (isSearched) searched.push(location);
    add(isSearched ? await named.then(unlessLocal, () => undefined) : await named);
  }
  const discovery =
    searched.length > 0 &&
    (await discover(inventory, searched, { signal, exclude, mayBeEmpty: true }).catch((error: unknown) =>
      // The workspace that was named has no state yet.
      hasCode(error, "io") && refs.size === locations.length ? undefined : Promise.reject(error),
    ));
  if (!discovery) return { refs: [...refs.values()], failures: [] };

  for (const deployment of discovery.deployments) add(await selectedState(deployment).catch(() => undefined));
  for (const ref of discovery.refs) add(ref);
  const missed = discovery.notCovered.filter(({ isDeployed, isChosen, isNote }) => isDeployed && !isChosen && !isNote);
  const failures = [
    ...discovery.failures,
    ...missed.map(({ location, reason, hint }) => ({
      label: location,
      error: new TofucryptError("refused", `it ${reason}`, { hint }),
    })),
  ];
  return { refs: [...refs.values()], failures, batchPlace: batchPlaceOf(inventory, discovery) };
}

async function selectedState(deployment: Deployment): Promise<StateRef | undefined> {
  deployment.checkKnown();
  const [workspace, store] = [await deployment.workspace(), await deployment.backend.store()];
  if (!deployment.covers(workspace)) return undefined;
  return unlessLocal(backendRef(store, { name: store.stateOf(workspace), workspace }, deployment));
}

/** A local state is locked through its own file, so discovery finds it. */
function unlessLocal(ref: StateRef): StateRef | undefined {
  return ref.slot?.store.onDisk ? undefined : ref;
}

function isLiftable({ slot }: StateRef): boolean {
  return slot?.store.orphans !== undefined;
}

function notLiftable({ label, slot }: StateRef): unknown {
  const hint = "end that process, or its session on the server";
  return about(
    label,
    slot?.store.readOnly ?? refusal("this backend's lock ends with the connection that holds it", hint),
  );
}

/** Runs `work` on each item, and gives the failures. It gives up on a route that keeps failing. */
async function forEach<Item extends { readonly ref: StateRef }>(
  items: readonly Item[],
  call: WriteCall,
  work: (item: Item) => Promise<void>,
): Promise<Failure[]> {
  const breaker = new Breaker();
  async function attempt({ item }: { item: Item }): Promise<Failure | undefined> {
    const { label, slot } = item.ref;
    const judge = (end: PromiseSettledResult<void>): Setback | "success" | undefined =>
      leftBehind(call, label) ?? (end.status === "rejected" ? outageOf(end.reason) : "success");
    const route = slot?.store.route;
    return (route ? breaker.run(route, () => work(item), judge) : work(item)).then(
      () => undefined,
      (error: unknown) => ({ label, error }),
    );
  }
  const failures: Failure[] = [];
  const all = items.map((item) => ({ item, group: item.ref.group, size: 0 }));
  for await (const failure of inParallel(all, call, attempt)) if (failure) failures.push(failure);
  return failures;
}

function notFound(only: StateRef | undefined, held: readonly FoundLock[], failures: readonly Failure[]): unknown {
  const [[failure], [other]] = [failures, held];
  const onlyIfEnded = "remove a lock only if the process that holds it has ended";
  if (failure && only && !other) return about(failure.label, failure.error);
  if (only && other)
    return refusal(
      `${only.label}: its lock has another ID: it is held by ${describeHolder(other.holder)}`,
      onlyIfEnded,
    );
  if (only) return refusal(`${only.label}: it is not locked`, "check the location and the workspace");
  const unread = failures.map(({ label, error }) => `${label} was not examined: ${errorReport(error, label).message}`);
  return new TofucryptError(
    "refused",
    `no lock with this ID was found${other ? "; each of these has another ID" : ""}`,
    {
      details: [...held.map(describe).slice(0, MAX_NAMED), ...unread.slice(0, MAX_NAMED)],
      hint: other ? onlyIfEnded : "check the ID, the locations and the workspace",
    },
  );
}
