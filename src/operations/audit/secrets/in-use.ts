import { memo } from "../../../core/memo.ts";
import { type Data, partsOf, textOf } from "../../../review/data.ts";
import { encodedForms, Secrets, SHORTEST } from "../../../review/masking/secrets.ts";
import type { Contents } from "./contents.ts";

/** Finds exposed texts in a state, under any name, and also inside a longer text such as a connection string. */
export class Finder {
  readonly #all: ReadonlySet<string>;
  /** By its first characters, each form of a text, and that text. */
  readonly #byStart = new Map<string, (readonly [form: string, text: string])[]>();
  /** It rules nearly every value out at once. */
  readonly #filter: Secrets;

  constructor(texts: ReadonlySet<string>) {
    this.#all = texts;
    const forms = [...texts].flatMap((text) => formsOf(text).map((form) => [form, text] as const));
    for (const pair of forms) memo(this.#byStart, pair[0].slice(0, SHORTEST), () => []).push(pair);
    this.#filter = new Secrets([], [...texts]);
  }

  /** For each text that the state has, the names under which it has it. */
  search({ secrets, values }: Contents): Map<string, Set<string>> {
    const found = new Map<string, Set<string>>();
    for (const { name, texts } of secrets)
      for (const text of texts) if (this.#all.has(text)) memo(found, text, () => new Set()).add(name);
    const visit = (name: string, value: Data): void => {
      const whole = textOf(value) ?? "";
      for (const text of this.#filter.areIn(whole) ? this.#textsIn(whole) : [])
        memo(found, text, () => new Set([name]));
      for (const [, part] of partsOf(value)) visit(name, part);
    };
    for (const [name, value] of values) visit(name, value);
    return found;
  }

  *#textsIn(whole: string): Generator<string> {
    for (let i = 0; i + SHORTEST <= whole.length; i++)
      for (const [form, text] of this.#byStart.get(whole.slice(i, i + SHORTEST)) ?? [])
        if (whole.startsWith(form, i)) yield text;
  }
}

/** A short text has no forms: it turns up by chance, so it counts only as the whole of a sensitive value. */
function formsOf(text: string): string[] {
  if (text.trim().length < SHORTEST) return [];
  const inUrl = encodeURIComponent(Buffer.from(text).toString());
  const strict = inUrl.replace(/[!'()*]/g, (sign) => `%${sign.charCodeAt(0).toString(16).toUpperCase()}`);
  return [...new Set([text.trim(), ...encodedForms(text), inUrl, strict, strict.replaceAll("%20", "+")])];
}
