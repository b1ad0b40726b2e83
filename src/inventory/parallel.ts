import { setMaxListeners } from "node:events";
import { memo } from "../core/memo.ts";
import type { Call } from "../core/plugins.ts";
import type { Deployment } from "../deployments/deployment.ts";
import { Allowance, FOR_CORES } from "./allowance.ts";
import type { StateRef } from "./reference.ts";

/** A file needs three to four times its size in memory while it is rewritten. */
const BYTES_AT_ONCE = 256 * 2 ** 20;

export interface BatchOptions extends Call {
  /** Files at once. Without it, their number follows the network. */
  readonly concurrency?: number | undefined;
}

/** Every request under way listens to the signal, and past ten listeners Node would print a warning of a leak. */
export function expectManyListeners(signal: AbortSignal | undefined): void {
  if (signal) setMaxListeners(0, signal);
}

/** Call the result when a file is done. It closes a deployment after its last file, so that memory stays flat. */
export function closerFor(refs: readonly StateRef[]): (done: StateRef) => void {
  const left = new Map<Deployment, number>();
  for (const { claim } of refs) left.set(claim.deployment, (left.get(claim.deployment) ?? 0) + 1);
  return ({ claim: { deployment } }) => {
    left.set(deployment, (left.get(deployment) ?? 0) - 1);
    if (left.get(deployment) === 0) deployment.close();
  };
}

/** For items that come from a stream: runs `work` on a few at once, and yields each with its result, in order. */
export async function* inBatches<Item, Result>(
  items: AsyncIterable<Item>,
  sizeOf: (item: Item) => number,
  { concurrency = FOR_CORES, signal }: BatchOptions,
  work: (item: Item) => Promise<Result>,
): AsyncGenerator<readonly [Item, Result]> {
  expectManyListeners(signal);
  const batch: Item[] = [];
  const finish = (): Promise<(readonly [Item, Result])[]> =>
    Promise.all(batch.splice(0).map(async (item) => [item, await work(item)] as const));
  try {
    for await (const item of items) {
      const bytes = [...batch, item].reduce((sum, each) => sum + sizeOf(each), 0);
      if (batch.push(item) >= concurrency || bytes > BYTES_AT_ONCE / 4) yield* await finish();
    }
  } catch (error) {
    // What came before the failure still counts.
    if (!signal?.aborted) yield* await finish();
    throw error;
  }
  yield* await finish();
}

/**
 * Runs `work`, which must not throw, on each item and yields the results as they come. After an abort, or when the
 * consumer stops, no further item starts and those in hand are waited for.
 */
export async function* inParallel<Item extends Pick<StateRef, "group" | "size">, Result>(
  items: readonly Item[],
  { concurrency, signal }: BatchOptions,
  work: (item: Item) => Promise<Result>,
): AsyncGenerator<Result> {
  expectManyListeners(signal);
  const groups = new Map<string, Item[]>();
  for (const item of items) memo(groups, item.group, () => []).push(item);
  const waiting = [...groups.values()].reverse();
  const running = new Map<readonly Item[], Promise<{ group: readonly Item[]; result: Result }>>();
  const allowance = new Allowance();

  function hasRoomFor(group: readonly Item[]): boolean {
    const sizes = [...running.keys(), group].map(([first]) => first?.size);
    const bytes = sizes.reduce<number>((sum, size = 0) => sum + size, 0);
    if (running.size > 0 && bytes > BYTES_AT_ONCE) return false;
    return concurrency === undefined ? allowance.admits(sizes) : sizes.length <= concurrency;
  }

  try {
    for (;;) {
      for (let next = waiting.at(-1); next && !signal?.aborted; next = waiting.at(-1)) {
        const group = next;
        if (!hasRoomFor(group)) break;
        waiting.pop();
        running.set(
          group,
          work(group[0] as Item).then((result) => ({ group, result })),
        );
      }
      if (running.size === 0) return;
      const { group, result } = await Promise.race(running.values());
      running.delete(group);
      allowance.adjust();
      if (group.length > 1) waiting.push(group.slice(1));
      yield result;
    }
  } finally {
    await Promise.allSettled(running.values());
  }
}

/** The same for work that has no result. */
export async function forEachInParallel<Item extends Pick<StateRef, "group" | "size">>(
  items: readonly Item[],
  options: BatchOptions,
  work: (item: Item) => Promise<unknown>,
): Promise<void> {
  for await (const _ of inParallel(items, options, work));
}
