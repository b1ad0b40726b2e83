import { availableParallelism } from "node:os";
import { memo } from "../core/memo.ts";
import type { Call } from "../core/plugins.ts";
import type { StateRef } from "./reference.ts";

/** A file needs about four times its size in memory while it is rewritten. */
const BYTES_AT_ONCE = 256 * 2 ** 20;

export interface BatchOptions extends Call {
  /** Files at once. */
  readonly concurrency?: number | undefined;
}

/**
 * Runs `work`, which must not throw, on each item and yields the results as they come. After an abort, or when the
 * consumer stops, no further item starts and those in hand are waited for.
 */
export async function* inParallel<Item extends Pick<StateRef, "group" | "size">, Result>(
  items: readonly Item[],
  { concurrency = Math.max(4, 2 * availableParallelism()), signal }: BatchOptions,
  work: (item: Item) => Promise<Result>,
): AsyncGenerator<Result> {
  const groups = new Map<string, Item[]>();
  for (const item of items) memo(groups, item.group, () => []).push(item);
  const waiting = [...groups.values()].reverse();
  const running = new Map<readonly Item[], Promise<{ group: readonly Item[]; result: Result }>>();
  const sizeOf = (group: readonly Item[]): number => group[0]?.size ?? 0;
  let bytes = 0;

  try {
    for (;;) {
      for (let next = waiting.at(-1); next && !signal?.aborted; next = waiting.at(-1)) {
        const group = next;
        if (running.size >= concurrency || (running.size > 0 && bytes + sizeOf(group) > BYTES_AT_ONCE)) break;
        waiting.pop();
        bytes += sizeOf(group);
        running.set(
          group,
          work(group[0] as Item).then((result) => ({ group, result })),
        );
      }
      if (running.size === 0) return;
      const { group, result } = await Promise.race(running.values());
      running.delete(group);
      bytes -= sizeOf(group);
      if (group.length > 1) waiting.push(group.slice(1));
      yield result;
    }
  } finally {
    await Promise.allSettled(running.values());
  }
}
