/** The value stored under `key`, made on first use. */
export function memo<K, V>(
  cache: Pick<Map<K, V>, "has" | "get"> & { set(key: K, value: V): unknown },
  key: K,
  make: () => V,
): V {
  if (!cache.has(key)) cache.set(key, make());
  return cache.get(key) as V;
}

/** A function that runs `make` on its first call only. */
export function once<T>(make: () => T): () => T {
  const cache = new Map<undefined, T>();
  return () => memo(cache, undefined, make);
}
