import { fromUtf8 } from "../core/bytes.ts";
import { checkSize, MAX_REVIEWED_BYTES } from "../core/limits.ts";
import { scanJson } from "../format/json-scanner.ts";
import { type Budget, type Data, Doubtful, Numeral, numberOf, Sensitive, Unknown } from "./data.ts";

// `JSON.parse` and `JSON.stringify` would round numbers, and reorder keys such as "2".

/** What can be written as JSON. A property that is undefined is left out. */
export type Document = Data | readonly Document[] | ReadonlyMap<string, Document> | Fields;
export type Fields = { readonly [name: string]: Document | undefined };

/** As `JSON.parse` gives it. */
export type Json = null | boolean | number | string | Json[] | { [name: string]: Json };

const WORDS: Readonly<Record<string, [Data, number]>> = { t: [true, 4], f: [false, 5], n: [null, 4] };

/** Throws a JsonSyntaxError for what is not JSON. */
export function parseData(bytes: Uint8Array, budget: Budget): Data {
  checkSize("a state whose values are read", bytes.length, MAX_REVIEWED_BYTES);
  scanJson(bytes, () => {});
  const text = fromUtf8(bytes);
  const number = /[-+.\deE]+/y;
  let at = 0;

  // The syntax is checked, so commas and colons say no more than white space does.
  const next = (): string => {
    while (" \n,:\t\r".includes(text[at] as string)) at++;
    return text[at] as string;
  };
  const string = (): string => {
    const start = at++;
    let isEscaped = false;
    for (let code = text.charCodeAt(at); code !== 0x22; code = text.charCodeAt(at)) {
      isEscaped ||= code === 0x5c;
      at += code === 0x5c ? 2 : 1;
    }
    at++;
    return isEscaped ? JSON.parse(text.slice(start, at)) : text.slice(start + 1, at - 1);
  };
  const value = (depth: number): Data => {
    budget.spend(1, depth);
    const first = next();
    if (first === '"') return string();
    if (first === "[") {
      const items: Data[] = [];
      for (at++; next() !== "]"; ) items.push(value(depth + 1));
      at++;
      return items;
    }
    if (first === "{") {
      const entries = new Map<string, Data>();
      for (at++; next() !== "}"; ) entries.set(string(), value(depth + 1));
      at++;
      return entries;
    }
    number.lastIndex = at;
    const digits = number.exec(text)?.[0] ?? "";
    const [found, length] = WORDS[first] ?? [numberOf(digits), digits.length];
    at += length;
    return found;
  };
  return value(0);
}

/** A masked value is written as its mask, an unknown one as null, and a doubtful one as a string. */
export function writeJson(document: Document, indent = ""): string {
  const write = (value: Document, margin: string): string => {
    if (value === null || typeof value !== "object") return JSON.stringify(value);
    if (value instanceof Sensitive) return JSON.stringify(value.shown);
    if (value instanceof Numeral) return value.digits;
    if (value instanceof Doubtful) return JSON.stringify(value.text);
    if (value instanceof Unknown) return "null";
    const inner = margin + indent;
    const parts: string[] = [];
    if (Array.isArray(value)) for (const item of value) parts.push(write(item, inner));
    else
      for (const [key, item] of value instanceof Map ? value : Object.entries(value))
        if (item !== undefined) parts.push(`${JSON.stringify(key)}:${indent && " "}${write(item, inner)}`);
    const body = parts.length > 0 ? inner + parts.join(`,${inner}`) + margin : "";
    checkSize("its JSON", body.length, MAX_REVIEWED_BYTES);
    return Array.isArray(value) ? `[${body}]` : `{${body}}`;
  };
  return write(document, indent && "\n");
}

/** As `writeJson` would give it. A number whose digits JavaScript cannot keep becomes a string. */
export function toJson(value: Data): Json {
  if (value === null || typeof value !== "object") return value;
  if (value instanceof Sensitive) return value.shown;
  if (value instanceof Numeral) {
    const isExact = value.digits.replace(/^-?[0.]*|\./g, "").length <= 15 || `${Number(value.digits)}` === value.digits;
    return isExact && Number.isFinite(Number(value.digits)) ? Number(value.digits) : value.digits;
  }
  if (value instanceof Doubtful) return value.text;
  if (value instanceof Unknown) return null;
  if (value instanceof Map) return Object.fromEntries(Array.from(value, ([key, item]) => [key, toJson(item)]));
  return (value as readonly Data[]).map(toJson);
}
