import { memo } from "../../../core/memo.ts";
import { type Data, partsOf, textOf } from "../../../review/data.ts";
import { encodedForms, Secrets, SHORTEST } from "../../../review/masking/secrets.ts";
import type { Contents } from "./contents.ts";

/** Finds exposed texts in a state, under any name, and also inside a longer text such as a connection string. */
export class Finder {
  readonly #all: ReadonlySet<string>;
  /** By each form of a text, the texts that have it. */
  readonly #byForm = new Map<string, string[]>();
  /** By their first characters, the lengths of the forms. Thousands may begin alike, as private keys and tokens do. */
  readonly #lengths = new Map<string, Set<number>>();
  /** It rules nearly every value out at once. */
  readonly #filter: Secrets;

  constructor(texts: ReadonlySet<string>) {
    this.#all = texts;
    const forms = [...texts].flatMap((text) => formsOf(text).map((form) => [form, text] as const));
    for (const [form, text] of forms) {
      memo(this.#byForm, form, () => []).push(text);
      memo(this.#lengths, form.slice(0, SHORTEST), () => new Set()).add(form.length);
    }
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
      for (const length of this.#lengths.get(whole.slice(i, i + SHORTEST)) ?? [])
        if (i + length <= whole.length) yield* this.#byForm.get(whole.slice(i, i + length)) ?? [];
  }
}

/** A short text has no forms: it turns up by chance, so it counts only as the whole of a sensitive value. */
function formsOf(text: string): string[] {
  if (text.trim().length < SHORTEST) return [];
  const inUrl = encodeURIComponent(Buffer.from(text).toString());
  const strict = inUrl.replace(/[!'()*]/g, (sign) => `%${sign.charCodeAt(0).toString(16).toUpperCase()}`);
  return [...new Set([text.trim(), ...encodedForms(text), inUrl, strict, strict.replaceAll("%20", "+")])];
}
