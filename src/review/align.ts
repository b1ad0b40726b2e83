/** The table of a longest common subsequence. Past it, items are paired by position. */
const MAX_CELLS = 250_000;

/** Indexes of an item before and after. One of them is missing for an item that is added or removed. */
export type Pair = readonly [before: number | undefined, after: number | undefined];

/** Pairs the equal items of two lists in order, and between those, the others by position. */
export function align(before: readonly string[], after: readonly string[]): Pair[] {
  const pairs: Pair[] = [];
  let [i, j] = [0, 0];
  for (const [nextI, nextJ] of [...equalItems(before, after), [before.length, after.length] as const]) {
    while (i < nextI || j < nextJ) pairs.push([i < nextI ? i++ : undefined, j < nextJ ? j++ : undefined]);
    if (nextI < before.length) pairs.push([i++, j++]);
  }
  return pairs;
}

function* equalItems(before: readonly string[], after: readonly string[]): Generator<readonly [number, number]> {
  const shorter = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  for (; head < shorter && before[head] === after[head]; head++) yield [head, head];
  while (head + tail < shorter && before.at(-1 - tail) === after.at(-1 - tail)) tail++;

  const [rows, columns] = [before.length - head - tail, after.length - head - tail];
  if (rows * columns <= MAX_CELLS) {
    // As numbers, long items cost nothing to compare.
    const ids = new Map(before.slice(head, head + rows).map((item, id) => [item, id]));
    const [a, b] = [before.slice(head, head + rows), after.slice(head, head + columns)].map((items) =>
      items.map((item) => ids.get(item)),
    ) as [number[], number[]];
    const lengths = new Uint16Array((rows + 1) * (columns + 1));
    const at = (i: number, j: number): number => lengths[i * (columns + 1) + j] as number;
    for (let i = rows - 1; i >= 0; i--)
      for (let j = columns - 1; j >= 0; j--)
        lengths[i * (columns + 1) + j] = a[i] === b[j] ? at(i + 1, j + 1) + 1 : Math.max(at(i + 1, j), at(i, j + 1));
    for (let i = 0, j = 0; i < rows && j < columns; ) {
      if (a[i] === b[j]) yield [head + i++, head + j++];
      else if (at(i + 1, j) >= at(i, j + 1)) i++;
      else j++;
    }
  }
  for (; tail > 0; tail--) yield [before.length - tail, after.length - tail];
}
