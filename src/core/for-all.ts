import { atMost } from "./turns.ts";

const AT_ONCE = 16;

/** Works on several items at once. It waits for all, and throws the failure of the first item that has one. */
export async function forAll<Item, Result>(
  items: readonly Item[],
  work: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const inTurn = atMost(AT_ONCE);
  const settled = await Promise.allSettled(items.map((item) => inTurn(() => work(item))));
  return settled.map((result) => {
    if (result.status === "rejected") throw result.reason;
    return result.value;
  });
}
