import { toUtf8 } from "../../core/bytes.ts";
import { align } from "../../review/align.ts";
import { Budget, MASK } from "../../review/data.ts";
import type { ValueChange } from "../../review/differences.ts";
import { type Json, parseData, writeJson } from "../../review/json.ts";

/** The signs that a `diff` block colours. */
export type Sign = "+" | "-" | "!" | " ";

export interface Line {
  readonly sign: Sign;
  readonly text: string;
}

const SIGNS = { create: "+", delete: "-", update: "!", keep: " " } as const;
/** Unchanged lines that are shown on each side of a change in a text. */
const CONTEXT = 3;

export function valueLines({ path, action, before, after, sensitive, unknown }: ValueChange): Line[] {
  const sign = SIGNS[action];
  const shown = (value: Json): string => (sensitive ? MASK : JSON.stringify(value));
  const next = unknown ? "(known after apply)" : shown(after);
  const text = sensitive || unknown || action === "keep" ? undefined : textLines(before, after);
  if (text) return [{ sign, text: `${path} =` }, ...text.map((line) => ({ ...line, text: `    ${line.text}` }))];
  return [
    {
      sign,
      text: `${path} = ${action === "update" ? `${shown(before)} -> ${next}` : action === "delete" ? shown(before) : next}`,
    },
  ];
}

/** A script or a policy document, line by line. Undefined for any other value. */
function textLines(before: Json, after: Json): Line[] | undefined {
  const [old, next] = [linesOf(before), linesOf(after)];
  // Where only a document's spacing changes, its indented lines would show nothing.
  if (!old || !next || Math.max(old.length, next.length) < 2 || old.join("\n") === next.join("\n")) return undefined;
  const lines: Line[] = [];
  let added: Line[] = [];
  for (const [i, j] of [...align(old, next), []]) {
    const [a, b] = [old[i ?? -1], next[j ?? -1]];
    if (a !== b && a !== undefined) lines.push({ sign: "-", text: a });
    if (a !== b && b !== undefined) added.push({ sign: "+", text: b });
    if (a !== b) continue;
    for (const line of added) lines.push(line);
    added = [];
    if (a !== undefined) lines.push({ sign: " ", text: a });
  }
  const isNear = (i: number): boolean =>
    lines.slice(Math.max(0, i - CONTEXT), i + CONTEXT + 1).some(({ sign }) => sign !== " ");
  return lines.flatMap((line, i) => (isNear(i) ? line : i === 0 || isNear(i - 1) ? { sign: " ", text: "..." } : []));
}

function linesOf(value: Json): string[] | undefined {
  if (typeof value !== "string") return value === null ? [] : undefined;
  try {
    return (/^\s*[[{]/.test(value) ? writeJson(parseData(toUtf8(value), new Budget()), "  ") : value).split("\n");
  } catch {
    return value.split("\n");
  }
}
