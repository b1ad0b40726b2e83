import { type Store, type Surroundings, surroundingsIn, withOrphans } from "../../core/store.ts";
import { archiveOf } from "../archive.ts";
import type { Client } from "./client.ts";
import { leftovers } from "./leftovers.ts";
import { list } from "./listing.ts";
import { type Lock, orphans, takeLock } from "./lock.ts";
import { isReachable, parseChunkKey, pathOf, workspaceOf } from "./names.ts";
import { readState } from "./reading.ts";
import type { Given } from "./settings.ts";
import { writable } from "./writing.ts";

const UNLOCKED = "the backend has lock = false, so only Consul's check-and-set guards it, and scrub deletes nothing";

export function consulStore(client: Client, path: string, { gzip = false, lock: isLocking = true }: Given): Store {
  const locks = new Map<string, Lock>();
  const notesOn = (name: string): string[] => (isLocking || archiveOf(name) ? [] : [UNLOCKED]);
  return {
    list: (call) => list(client, path, call),
    label: (name) => client.label(name),
    read: async (name, call) => (await readState(client, name, call))?.bytes,
    async lock(name, call) {
      const lock =
        isLocking && !archiveOf(name)
          ? await takeLock(client, name, call)
          : { notes: notesOn(name), release: async () => {} };
      locks.set(name, lock);
      return writable({ client, name, lock, compress: gzip });
    },
    rehearseLock: async (name) => notesOn(name),
    // A lock that has been released fails its check.
    history: leftovers(client, (name) => locks.get(name)),
    ...withOrphans(orphans(client)),
    route: client.route,
  };
}

/** The keys in the same top folder as `path`. The rest of a cluster's keys are mostly the settings of other programs. */
export function surroundingsOf(client: Client, path: string, given: Given): Surroundings {
  const folder = /^[^/]*\/(?=.)/.exec(path)?.[0] ?? "";
  const own = consulStore(client, path, given);
  const store: Store = {
    ...own,
    readHead: async (name, length, call) => (await own.read(name, call))?.subarray(0, length),
    async *list(call) {
      const { keys, isFiltered } = await client.keys(folder, call);
      if (isFiltered) call.onGap?.({ location: client.label(folder), reason: "has keys that the token may not read" });
      for (const name of keys.filter(mayBeState))
        if (folder || !name.includes("/")) yield { name, workspace: workspaceOf(pathOf(name), name) };
    },
  };
  return surroundingsIn(client.label(folder), store);
}

function mayBeState(key: string): boolean {
  return isReachable(key) && !parseChunkKey(key) && !/\/\.lock(info)?$/.test(key);
}
