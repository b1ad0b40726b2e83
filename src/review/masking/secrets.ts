import { unescape as percentDecoded } from "node:querystring";
import { fromUtf8 } from "../../core/bytes.ts";
import { encodeJson } from "../../core/json.ts";
import { type Data, isMapping, type Mapping, partsOf, textOf } from "../data.ts";
import { writeJson } from "../json.ts";
import { isSecretName, secretsIn } from "./guesses.ts";
import { isPublic } from "./harmless.ts";

export interface Secret {
  readonly value: Data;
  /**
   * Which texts under eight characters count, where they stand as a word. Providers mark much that is as plain as "prod",
   * and masking each copy of that would hide a great deal, and give the value away.
   */
  readonly short: "all" | "not-words" | "none";
}

/** A text of this length is found inside any other. */
export const SHORTEST = 8;
/** A shorter text turns up by chance, even as a word. */
const SHORTEST_WORD = 4;
const WORD_START = /(?<![\w-])./gs;
/** A text that holds this much of a secret counts as holding it. */
const LONGEST = 256;
const NEVER = { all: /^(true|false|null)$/, "not-words": /^[a-z]+$/i };
const FILTER_BITS = 20;

/** Sensitive values, for finding the copies of them that have no mark. */
export class Secrets {
  readonly #exact = new Set<string>();
  readonly #words = new Set<string>();
  readonly #mappings = new Set<string>();
  readonly #keyLists = new Set<string>();
  /** In order, and none begins with another, so one comparison decides whether one begins at a place in a text. */
  readonly #texts: string[] = [];
  /** By a hash of its first characters, whether a secret may begin so. */
  readonly #filter = new Uint8Array(2 ** FILTER_BITS);

  /** A text in `keys` is also found where it is a whole value, however short it is. */
  constructor(secrets: readonly Secret[], keys: readonly Data[]) {
    const texts = new Set<string>();
    const collect = (value: Data, short: Secret["short"], isKey: boolean): void => {
      const text = textOf(value);
      if (text && isKey) this.#exact.add(text);
      else if (text && short !== "all" && isPublic(text)) return;
      // A sensitive document may be taken apart, or written in another format.
      for (const each of text ? [text, text.trim(), ...secretsIn(text)] : []) {
        const isWord = each.length >= SHORTEST_WORD && short !== "none" && !NEVER[short].test(each);
        if (each.length < SHORTEST && isWord) this.#words.add(each);
        if (each.length >= SHORTEST || isWord) texts.add(each.slice(0, LONGEST));
      }
      if (isMapping(value) && value.size > 0) {
        this.#keyLists.add(keyList(value));
        this.#mappings.add(writeJson(value));
      }
      // A sensitive map holds settings too.
      for (const [name, part] of partsOf(value))
        collect(part, short !== "none" && isSecretName(name) ? "all" : "none", isKey);
    };
    for (const { value, short } of secrets) collect(value, short, false);
    for (const key of keys) collect(key, "none", true);

    const forms = [...new Set([...texts].flatMap(encodedForms))];
    for (const text of forms.filter(({ length }) => length >= SHORTEST).sort()) {
      const last = this.#texts.at(-1);
      if (last !== undefined && text.startsWith(last)) continue;
      this.#texts.push(text);
      let hash = 0;
      for (let i = 0; i < SHORTEST; i++) hash = roll(hash, text.charCodeAt(i));
      this.#filter[slot(hash)] = 1;
    }
  }

  /** Whether the value itself gives a secret away. Its parts are not looked at, but a map's keys are. */
  areIn(value: Data): boolean {
    if (!isMapping(value)) return this.#areInText(textOf(value) ?? "");
    for (const key of value.keys()) if (this.#occurIn(key)) return true;
    return this.#keyLists.size > 0 && this.#keyLists.has(keyList(value)) && this.#mappings.has(writeJson(value));
  }

  #areInText(text: string): boolean {
    if (this.#exact.has(text)) return true;
    const decoded = /[%+]/.test(text) ? [text, text.replaceAll("+", " ")].map(percentDecoded) : [];
    return [...new Set([text, ...decoded])].some((form) => this.#occurIn(form) || this.#standIn(form));
  }

  #standIn(text: string): boolean {
    for (const { index } of this.#words.size > 0 ? text.matchAll(WORD_START) : []) {
      for (let end = index + SHORTEST_WORD; end < index + SHORTEST && end <= text.length; end++)
        if (!/[\w-]/.test(text[end] ?? "") && this.#words.has(text.slice(index, end))) return true;
    }
    return false;
  }

  #occurIn(text: string): boolean {
    if (this.#texts.length === 0) return false;
    for (let i = 0, hash = 0; i < text.length; i++) {
      hash = roll(hash, text.charCodeAt(i));
      const start = i + 1 - SHORTEST;
      if (start >= 0 && this.#filter[slot(hash)] && this.#oneBegins(text.slice(start, start + 6 * LONGEST)))
        return true;
    }
    return false;
  }

  #oneBegins(text: string): boolean {
    let [low, high] = [0, this.#texts.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.#texts[middle] as string) <= text) low = middle + 1;
      else high = middle;
    }
    return low > 0 && text.startsWith(this.#texts[low - 1] as string);
  }
}

/** Each character moves the earlier ones up by four bits, so the hash depends on the last eight alone. */
function roll(hash: number, code: number): number {
  return ((hash << 4) + Math.imul(code, 0x9e3779b1)) | 0;
}

function slot(hash: number): number {
  return Math.imul(hash, 0x85ebca6b) >>> (32 - FILTER_BITS);
}

function keyList(mapping: Mapping): string {
  return [...mapping.keys()].join();
}

/** A text as it is, and as it would stand in a JSON document and in base64. */
export function encodedForms(text: string): string[] {
  return [text, ...insideJson(text), ...insideBase64(text)];
}

/** As `jsonencode` and other writers escape it in a document, such as a policy or a container's definition. */
function insideJson(text: string): string[] {
  return [JSON.stringify(text), fromUtf8(encodeJson(text))].map((quoted) => quoted.slice(1, -1));
}

/** By itself, and at each of the three offsets in a longer text, less the characters that depend on its neighbours. */
function insideBase64(text: string): string[] {
  const inner = [0, 1, 2].map((offset) => {
    const bytes = Buffer.from(" ".repeat(offset) + text);
    return bytes.toString("base64").slice(Math.ceil((offset * 4) / 3), Math.floor((bytes.length * 4) / 3));
  });
  const forUrls = inner.map((form) => form.replaceAll("+", "-").replaceAll("/", "_"));
  return [Buffer.from(text).toString("base64"), ...inner, ...forUrls];
}
