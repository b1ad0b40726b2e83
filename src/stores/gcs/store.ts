import { type ListCall, type Listed, type Store, withOrphans } from "../../core/store.ts";
import { archiveOf } from "../archive.ts";
import { history } from "./history.ts";
import { orphans, takeLock } from "./lock.ts";
import { isLock, workspaceOf } from "./names.ts";
import type { Objects } from "./objects.ts";
import { writable } from "./writing.ts";

/** Which objects a store lists. */
export interface Reach {
  readonly prefix: string;
  /** Picks the states that lie directly at the prefix. Without it, every object at any depth may be one. */
  readonly isState?: (name: string) => boolean;
}

export function gcsStore(objects: Objects, reach: Reach): Store {
  return {
    list: (call) => list(objects, reach, call),
    label: (name) => objects.url(name),
    read: async (name, call) => (await objects.read(name, call))?.bytes,
    readHead: async (name, length, call) => (await objects.read(name, call, { length }))?.bytes,
    async modified(name, call) {
      const { timeCreated } = (await objects.facts(name, call)) ?? {};
      return timeCreated ? new Date(timeCreated) : undefined;
    },
    lock: async (name, call) =>
      writable(objects, name, archiveOf(name) ? undefined : await takeLock(objects, name, call)),
    history: history(objects),
    ...withOrphans(orphans(objects)),
    route: objects.route,
  };
}

async function* list(objects: Objects, { prefix, isState }: Reach, call: ListCall): AsyncIterable<Listed> {
  const query = { prefix, delimiter: isState && "/", versions: call.deleted || undefined };
  // The generations of one name come together, oldest first, and may span pages.
  let last: Listed | undefined;
  const seen = new Set<string>();
  const archiveFolders = new Set<string>();
  for await (const { items = [], prefixes = [] } of objects.pages(query, call)) {
    for (const { name, size } of items) {
      if (isLock(name) || name.endsWith("/") || isState?.(name) === false) continue;
      if (last && last.name !== name) yield last;
      last = { name, workspace: workspaceOf(name), size: Number(size) };
      seen.add(name);
    }
    for (const folder of prefixes) {
      const state = archiveOf(`${folder}copy`);
      if (state && isState?.(state)) archiveFolders.add(folder);
    }
  }
  if (last) yield last;
  const softDeleted = call.deleted ? await objects.softDeletedBelow({ prefix, delimiter: query.delimiter }, call) : [];
  for (const { name } of softDeleted) {
    if (seen.has(name) || isLock(name) || !(isState?.(name) ?? workspaceOf(name))) continue;
    seen.add(name);
    yield { name, workspace: workspaceOf(name), size: 0 };
  }
  for (const folder of archiveFolders) yield* list(objects, { prefix: folder, isState: () => true }, call);
}
