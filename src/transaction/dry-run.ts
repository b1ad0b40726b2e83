import type { Slot } from "../inventory/reference.ts";

type Store = Slot["store"];

/** The same store, but it takes no lock and drops every write. */
export function droppingWrites(store: Store, onDropped?: (bytes: Uint8Array) => unknown): Store {
  const { history } = store;
  return {
    onDisk: store.onDisk,
    label: (name) => store.label(name),
    read: (name, call) => store.read(name, call),
    lock: async (name, call) => ({
      notes: await store.rehearseLock?.(name),
      read: () => store.read(name, call),
      async replace(bytes) {
        await store.rehearseWrite?.(name, bytes);
        onDropped?.(bytes);
      },
      release: async () => {},
    }),
    history: history && {
      leftovers: history.leftovers,
      versions: (name, call) => history.versions(name, call),
      readVersion: (name, id, call) => history.readVersion(name, id, call),
      archives: (name, call) => history.archives(name, call),
      deleteVersion: async () => undefined,
    },
  };
}
