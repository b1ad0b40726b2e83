import { maskSecrets } from "../../config/secret-text.ts";
import type { TextEdit } from "./draft.ts";

const CONTEXT = 3;

/** A unified diff. Unless a line has a value that may be secret, `git apply` and `patch -p1` take it. */
export function unifiedDiff({ label, before, after }: TextEdit): string {
  const linesOf = (text = ""): string[] => text.match(/[^\n]*\n|[^\n]+/g) ?? [];
  const [oldShown, newShown] = [linesOf(maskSecrets(before ?? "")), linesOf(maskSecrets(after ?? ""))];
  let [i, j] = [0, 0];
  const rows = Array.from(signs(linesOf(before), linesOf(after)), (sign) => {
    const row = { sign, i, j, line: (sign === "+" ? newShown[j] : oldShown[i]) ?? "" };
    [i, j] = [i + Number(sign !== "+"), j + Number(sign !== "-")];
    return row;
  });
  const hunks: (typeof rows)[] = [];
  let last = -2;
  for (const [at, row] of rows.entries()) {
    if (rows.slice(Math.max(at - CONTEXT, 0), at + CONTEXT + 1).every(({ sign }) => sign === " ")) continue;
    if (at > last + 1) hunks.push([]);
    hunks.at(-1)?.push(row);
    last = at;
  }
  const range = (start: number, count: number): string => `${count > 0 ? start + 1 : start},${count}`;
  const texts = hunks.map((hunk) => {
    const count = (other: string): number => hunk.filter(({ sign }) => sign !== other).length;
    const lines = hunk.map(
      ({ sign, line }) => sign + (line.endsWith("\n") ? line : `${line}\n\\ No newline at end of file\n`),
    );
    return `@@ -${range(hunk[0]?.i ?? 0, count("+"))} +${range(hunk[0]?.j ?? 0, count("-"))} @@\n${lines.join("")}`;
  });
  const name = (side: string, text: string | undefined): string =>
    text === undefined ? "/dev/null" : `${side}/${label}`;
  return `--- ${name("a", before)}\n+++ ${name("b", after)}\n${texts.join("")}`;
}

/** The shortest way from `a` to `b`, by Myers's algorithm: a "-", a "+" or a blank for each line. */
function signs(a: readonly string[], b: readonly string[]): string {
  const slide = (i: number, j: number, path: string): { i: number; path: string } => {
    let same = 0;
    while (i + same < a.length && a[i + same] === b[j + same]) same++;
    return { i: i + same, path: path + " ".repeat(same) };
  };
  // On each diagonal, where i - j is the same, the furthest point that so many changes reach.
  let front = new Map([[0, slide(0, 0, "")]]);
  for (let changes = 1; ; changes++) {
    const end = front.get(a.length - b.length);
    if (end?.i === a.length) return end.path;
    const next: typeof front = new Map();
    for (let diagonal = -changes; diagonal <= changes; diagonal += 2) {
      const [removing, adding] = [front.get(diagonal - 1), front.get(diagonal + 1)];
      const mayRemove = removing && removing.i < a.length;
      if (adding && adding.i - diagonal <= b.length && (!mayRemove || removing.i < adding.i))
        next.set(diagonal, slide(adding.i, adding.i - diagonal, `${adding.path}+`));
      else if (mayRemove) next.set(diagonal, slide(removing.i + 1, removing.i + 1 - diagonal, `${removing.path}-`));
    }
    front = next;
  }
}
