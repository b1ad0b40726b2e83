/** The value stored under `key`, made on first use. */
export function memo<K, V>(
  cache: Pick<Map<K, V>, "has" | "get"> & { set(key: K, value: V): unknown },
  key: K,
  make: () => V,
): V {
  if (!cache.has(key)) cache.set(key, make());
  return cache.get(key) as V;
}

/** A function that runs `make` on its first call only, and then lets go of all that `make` refers to. */
export function once<T>(make: () => T): () => T {
  let pending: (() => T) | undefined = make;
  let value: T;
  return () => {
    if (pending) [value, pending] = [pending(), undefined];
    return value;
  };
}
