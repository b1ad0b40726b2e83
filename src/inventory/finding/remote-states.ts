import { createHash } from "node:crypto";
import { AccessDenied, hasCode } from "../../core/errors.ts";
import type { ListCall, Listed, Store } from "../../core/store.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { NotObserved } from "../../deployments/observing/observe.ts";
import { GLANCE_BYTES } from "../../format/glance.ts";
import { UNLISTED_COPIES } from "../../stores/archive.ts";
import { isStateName } from "../../stores/local/names.ts";
import type { Inventory } from "../inventory.ts";
import { unreadableIn } from "../owning/neighbours.ts";
import { type Ownership, uncoveredWorkspace } from "../owning/ownership.ts";
import { inParallel } from "../parallel.ts";
import { archiveRef, backendRef, type Failure, gapFor, isArchive, type Slot, type StateRef } from "../reference.ts";
import { type Container, roleOf } from "../unpacking/containers.ts";
import { openUrl } from "./urls.ts";

/** The listing of a run's backends. */
export interface Round extends ListCall {
  /** What has been listed for the deployments that have one workspace each, by the backend that they share. */
  readonly listings: Map<string, Promise<Listed[] | undefined>>;
}

/** What a deployment adds to the files that were found: the states in its remote backend, or why it has none. */
export async function backendRefs(
  inventory: Inventory,
  ownership: Ownership,
  deployment: Deployment,
  call: Round,
): Promise<(StateRef | Failure)[]> {
  const { site } = inventory;
  const { name, backend, inputs } = deployment;
  const failure = inputs.declared?.failure;
  // The user chose to leave its wrapper out, and without keys the inputs for them do not matter.
  if (failure instanceof NotObserved) return [];
  try {
    if (!site.noKeys) deployment.checkKnown();
    if (ownership.unknown.has(deployment) && !(failure && site.noKeys)) throw ownership.unknown.get(deployment);
    if (failure) return [];
    if ((await backend.type()) === "local") {
      const unreadable = unreadableIn(await backend.layout(), inputs.declared?.workspace);
      return unreadable.map(({ path, error }) => ({ label: site.files.label(path), error, deployment }));
    }
    if (site.localOnly) return [];
    const store = await backend.store();
    return await remoteRefs(inventory, store, deployment, call);
  } catch (error) {
    call.signal?.throwIfAborted();
    if (!site.noKeys || !hasCode(error, "missing-variable")) return [{ label: name, error, deployment }];
    // A hook has no variables, and the walk finds the files all the same.
    call.onGap?.(gapFor(name, "may keep its states elsewhere", error));
    return [];
  }
}

/**
 * Of the deployments that share a backend and have one workspace each, only the first lists it, and reports the
 * workspaces that it lacks. Where that listing fails, each has its own try and its own error.
 */
async function remoteRefs(
  inventory: Inventory,
  store: Store,
  deployment: Deployment,
  call: Round,
): Promise<(StateRef | Failure)[]> {
  const { workspace = "default" } = deployment.inputs.declared ?? {};
  const shared = workspace === "default" ? undefined : await backendId(deployment);
  const known = shared && call.listings.get(shared);
  const listed = known && (await known);
  if (listed)
    return listed.filter((each) => each.workspace === workspace).map((each) => backendRef(store, each, deployment));
  const listing = withoutDenied(call, (asked) => collect(store.list(asked)));
  if (shared && !known)
    call.listings.set(
      shared,
      listing.catch(() => undefined),
    );
  return claimed(inventory, store, deployment, await listing);
}

/** Equal for deployments that reach one backend in one way. Variables and keys do not choose a server or an account. */
async function backendId({ folder, backend, inputs: { env } }: Deployment): Promise<string> {
  const surroundings = Object.entries(env).filter(([name]) => !/^TF_(VAR_.*|ENCRYPTION)$/.test(name));
  const { values } = await backend.arguments();
  return createHash("sha256")
    .update(JSON.stringify([folder.path, await backend.type(), values, surroundings]))
    .digest("hex");
}

async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

/** An audit goes on without deleted states where the role may not list versions, and says so of each state's history. */
function withoutDenied<T>(call: ListCall, list: (call: ListCall) => Promise<T>): Promise<T> {
  return list(call).catch((error: unknown) =>
    call.deleted && call.leftovers && error instanceof AccessDenied
      ? list({ ...call, deleted: false })
      : Promise.reject(error),
  );
}

export async function storeRefs(
  inventory: Inventory,
  store: Store,
  deployment: Deployment,
  call: ListCall,
): Promise<(StateRef | Failure)[]> {
  return claimed(inventory, store, deployment, await collect(store.list(call)));
}

async function claimed(
  inventory: Inventory,
  store: Store,
  deployment: Deployment,
  listing: readonly Listed[],
): Promise<(StateRef | Failure)[]> {
  const entries: (StateRef | Failure)[] = [];
  const { folder, inputs } = deployment;
  for (const listed of listing) {
    const { workspace = "default" } = listed;
    if (await inventory.deployments.has(deployment, workspace)) entries.push(backendRef(store, listed, deployment));
    else if (!inputs.workspace && inventory.deployments.patterns.length === 0)
      // Discovery drops this if another deployment has the state.
      entries.push({ label: store.label(listed.name), error: uncoveredWorkspace(workspace, folder.name) });
  }
  return entries;
}

/** A state with its archive copies, or the states and plans under a prefix. */
export async function urlRefs(
  inventory: Inventory,
  url: string,
  call: ListCall,
  containers: Container[],
): Promise<(StateRef | Failure)[]> {
  const opened = await openUrl(inventory, url);
  try {
    if (!opened.isPrefix) {
      const ref = await opened.one(call);
      const archives = isArchive(ref) ? [] : await archivesOf(ref, call);
      return [ref, ...archives.map((name) => archiveRef(ref, name))];
    }
    const objects = await withoutDenied(call, (listing) => collect(opened.all(listing)));
    const judge = (ref: StateRef): Promise<(StateRef | Failure)[]> =>
      roleOfObject(ref, call).then(
        (role) => {
          if (role === "container") containers.push(ref);
          return role === "state" ? [ref] : [];
        },
        (error: unknown) => [{ label: ref.label, error }],
      );
    const results: (StateRef | Failure)[] = [];
    for await (const judged of inParallel(objects, { ...call, concurrency: 16 }, judge)) results.push(...judged);
    return results;
  } catch (error) {
    call.signal?.throwIfAborted();
    return [{ label: opened.label, error }];
  }
}

/** A role that may read one object but not list the bucket can still work on that object. */
async function archivesOf({ slot, label }: StateRef, call: ListCall): Promise<string[]> {
  const { store, name } = slot as Slot;
  try {
    return (await store.history?.archives(name, call)) ?? [];
  } catch (error) {
    if (!(error instanceof AccessDenied)) throw error;
    call.onGap?.({ location: label, reason: UNLISTED_COPIES });
    return [];
  }
}

/** An object this small holds no state, but may have been written over one. */
const STUB_BYTES = 16;

/** By its name, or else by its content. One that was deleted or emptied is judged by its last version that has any. */
export async function roleOfObject(ref: StateRef, call: ListCall): Promise<"state" | "container" | undefined> {
  const { store, name } = ref.slot as Slot;
  if (isStateName(name) || isArchive(ref) || !store.readHead) return "state";
  const head = (ref.size ?? GLANCE_BYTES) <= STUB_BYTES ? undefined : await store.readHead(name, GLANCE_BYTES, call);
  if (head && head.length > STUB_BYTES) return roleOf(head, async () => (await ref.read(call)) ?? head);
  for (const { id, current } of call.deleted ? ((await store.history?.versions(name, call)) ?? []) : []) {
    const old = current ? undefined : await store.history?.readVersion(name, id, call);
    if (old && old.length > STUB_BYTES) return (await roleOf(old, async () => old)) === "state" ? "state" : undefined;
  }
  return undefined;
}
