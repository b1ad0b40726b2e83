import {
  type ListCall,
  type Listed,
  type LockCall,
  type LockedState,
  type Store,
  withOrphans,
} from "../../core/store.ts";
import { archiveOf } from "../archive.ts";
import { routeOf } from "./access.ts";
import type { Blobs } from "./blobs.ts";
import { history } from "./history.ts";
import { orphans, takeLease } from "./lock.ts";
import { hasDotSegment, isFolder } from "./names.ts";
import { WRITTEN, writable } from "./writing.ts";

/** Which blobs a store lists: those under the prefix that have a workspace. */
export interface Reach {
  readonly prefix: string;
  workspaceOf(name: string): string | undefined;
}

export function blobStore(blobs: Blobs, reach: Reach): Store {
  return {
    list: (call) => list(blobs, reach, call),
    label: (name) => blobs.url(name),
    read: async (name, call) => (await blobs.read({ name }, call))?.bytes,
    modified: async (name, call) => (await blobs.facts({ name }, call))?.lastModified,
    async written(name, call) {
      const facts = await blobs.facts({ name }, call);
      const times = [Number(facts?.createdOn), Date.parse(facts?.metadata?.[WRITTEN] ?? "")].filter(Boolean);
      return times.length > 0 ? new Date(Math.max(...times)) : undefined;
    },
    readHead: async (name, length, call) => (await blobs.read({ name }, call, length))?.bytes,
    lock: (name, call) => lock(blobs, name, call),
    history: history(blobs),
    ...withOrphans(orphans(blobs)),
    route: routeOf(blobs.settings),
  };
}

async function lock(blobs: Blobs, name: string, call: LockCall): Promise<LockedState> {
  if (archiveOf(name)) return writable(blobs, name, undefined);
  const days = await blobs.softDeleteDays(call);
  const notes = days
    ? [`soft delete keeps whatever is overwritten or deleted for ${days} days, out of scrub's reach`]
    : [];
  const lease = await takeLease(blobs, name, call);
  return { ...writable(blobs, name, lease), notes: [...notes, ...(lease?.notes ?? [])] };
}

async function* list(blobs: Blobs, { prefix, workspaceOf }: Reach, call: ListCall): AsyncIterable<Listed> {
  // The versions of one name come together, oldest first, and may span pages.
  let last: Listed | undefined;
  const query = { prefix, includeVersions: call.deleted, includeDeleted: call.deleted };
  for await (const { name, properties } of blobs.list(query, call)) {
    const workspace = workspaceOf(name);
    if (workspace === undefined || isFolder(name)) continue;
    if (last && last.name !== name) yield last;
    last = { name, workspace, size: properties.contentLength };
  }
  if (last) yield last;
  // A service that resolves `./` in a name may not do so in a prefix. OpenTofu asks for the default state by its name.
  const workspace = workspaceOf(prefix);
  if (last || workspace === undefined || !hasDotSegment(prefix) || isFolder(prefix)) return;
  const facts = await blobs.facts({ name: prefix }, call);
  if (facts) yield { name: prefix, workspace, size: facts.contentLength };
}
