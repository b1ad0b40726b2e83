import { AccessDenied, hasCode } from "../core/errors.ts";
import type { ListCall, Store } from "../core/store.ts";
import type { Deployment } from "../deployments/deployment.ts";
import { recognise } from "../format/recognise.ts";
import { SNIFF_BYTES, sniff } from "../format/sniff.ts";
import { isStateName } from "../stores/local/names.ts";
import type { Inventory } from "./inventory.ts";
import { inParallel } from "./parallel.ts";
import { archiveRef, backendRef, type Failure, isArchive, type Slot, type StateRef } from "./reference.ts";
import { openUrl } from "./urls.ts";

/** The states of every workspace in a deployment's remote backend, if it has one. */
export async function backendRefs(
  { ownership, site }: Inventory,
  deployment: Deployment,
  call: ListCall,
): Promise<(StateRef | Failure)[]> {
  const { name: label, backend } = deployment;
  if (ownership.unknown.has(deployment)) return [{ label, error: ownership.unknown.get(deployment) }];
  try {
    if (site.localOnly || (await backend.type()) === "local") return [];
    return await storeRefs(await backend.store(), deployment, call);
  } catch (error) {
    call.signal?.throwIfAborted();
    return [{ label, error }];
  }
}

export async function storeRefs(store: Store, deployment: Deployment, call: ListCall): Promise<StateRef[]> {
  const refs: StateRef[] = [];
  for await (const listed of store.list(call)) refs.push(backendRef(store, listed, deployment));
  return refs;
}

/** A state with its archive copies, or the states and plans under a prefix. */
export async function urlRefs(
  inventory: Inventory,
  url: string,
  call: ListCall,
  warnings: string[],
): Promise<(StateRef | Failure)[]> {
  const opened = await openUrl(inventory, url);
  try {
    if (!opened.isPrefix) {
      const ref = await opened.one(call);
      const archives = isArchive(ref) ? [] : await archivesOf(ref, call, warnings);
      return [ref, ...archives.map((name) => archiveRef(ref, name))];
    }
    const objects: StateRef[] = [];
    for await (const ref of opened.all(call)) objects.push(ref);
    const judge = (ref: StateRef): Promise<(StateRef | Failure)[]> =>
      isState(ref, call).then(
        (wanted) => (wanted ? [ref] : []),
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
async function archivesOf({ slot, label }: StateRef, call: ListCall, warnings: string[]): Promise<string[]> {
  const { store, name } = slot as Slot;
  try {
    return (await store.history?.archives(name, call)) ?? [];
  } catch (error) {
    if (!(error instanceof AccessDenied)) throw error;
    warnings.push(`${label}: listing is denied, so any archive copies of it were left out`);
    return [];
  }
}

/** By its name, or else by its content. One that is deleted is judged by its last version. */
async function isState(ref: StateRef, call: ListCall): Promise<boolean> {
  const { store, name } = ref.slot as Slot;
  if (isStateName(name) || isArchive(ref) || !store.readHead) return true;
  const head = ref.size === 0 ? undefined : await store.readHead(name, SNIFF_BYTES, call);
  const [last] = !head && call.deleted ? ((await store.history?.versions(name, call)) ?? []) : [];
  const deleted = last && (await store.history?.readVersion(name, last.id, call));
  const odds = sniff(head ?? deleted?.subarray(0, SNIFF_BYTES) ?? new Uint8Array());
  if (odds !== "possible") return odds === "likely";
  try {
    return Boolean(recognise(deleted ?? (await store.read(name, call)) ?? new Uint8Array()));
  } catch (error) {
    if (hasCode(error, "malformed", "limit")) return false;
    throw error;
  }
}
