import { crc32 } from "node:zlib";
import type { Argument, Arguments } from "../core/arguments.ts";
import { quoted } from "../core/go-quote.ts";
import { isRecord } from "../core/json.ts";
import { compareStrings } from "../hcl/index.ts";

export type Settings = Readonly<Record<string, unknown>>;

/**
 * The hash that `tofu init` saves of a backend block: the CRC-32 of go-cty's text for its type and its arguments.
 * That text has a place for every argument that the release knows, and `saved` lists those.
 */
export function backendHash(type: string, block: Settings, schema: Arguments, saved: Settings): number {
  return crc32(`<${quoted(type)};${textOf(block, schema, saved)};>`);
}

/** Whether two values of an argument mean the same. A null is "not set", and a list counts as a set. */
export function sameSetting(a: unknown, b: unknown): boolean {
  if (Array.isArray(a) && Array.isArray(b)) return a.every((x) => b.includes(x)) && b.every((x) => a.includes(x));
  if (isRecord(a) && isRecord(b)) return Object.keys({ ...a, ...b }).every((name) => sameSetting(a[name], b[name]));
  return (a ?? undefined) === (b ?? undefined);
}

function textOf(value: unknown, type: Argument["type"] | undefined, saved: unknown): string {
  // Some backends declare a nested block as a list of at most one.
  if (typeof type === "object" && Array.isArray(saved)) return value ? `[${textOf(value, type, saved[0])};]` : "[]";
  if (value === undefined || value === null) return "~";
  if (typeof value === "string") return quoted(value);
  if (typeof value === "boolean") return value ? "T" : "F";
  if (Array.isArray(value)) {
    // A list keeps its order and a set is sorted. Only the saved value shows which of the two this release has.
    const items = sameSetting(value, saved) ? (saved as string[]) : [...new Set(value)].sort(compareStrings);
    return `[${items.map((item) => `${quoted(item)};`).join("")}]`;
  }
  if (!isRecord(value)) return String(value);
  if (typeof type !== "object") {
    const names = Object.keys(value).sort(compareStrings);
    return `{${names.map((name) => `${quoted(name)}:${quoted(value[name] as string)};`).join("")}}`;
  }
  const known: Settings = isRecord(saved) ? saved : type;
  const set = Object.keys(value).filter((name) => value[name] !== undefined);
  const names = [...new Set([...Object.keys(known), ...set])].sort(compareStrings);
  return `<${names.map((name) => `${textOf(value[name], type[name]?.type, known[name])};`).join("")}>`;
}
