import type { Store } from "../../core/store.ts";
import { archiveOf } from "../archive.ts";
import type { Client } from "./client.ts";
import { leftovers } from "./leftovers.ts";
import { list } from "./listing.ts";
import { type Lock, orphans, takeLock } from "./lock.ts";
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
    orphans: orphans(client),
  };
}
