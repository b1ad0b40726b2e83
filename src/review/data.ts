import { checkCount, MAX_VALUE_DEPTH, MAX_VALUES } from "../core/limits.ts";

/** A value in a state or plan. Lists, sets and tuples are arrays, and objects are maps. A `number` is a safe integer. */
export type Data = null | boolean | string | number | Numeral | Doubtful | Unknown | Sensitive | List | Mapping;
export type List = readonly Data[];
export type Mapping = ReadonlyMap<string, Data>;

/** A position in a value: an attribute's name, a map's key or a list's index. */
export type Step = string | number;

/** Any other number, by its exact digits. */
export class Numeral {
  readonly digits: string;

  constructor(digits: string) {
    this.digits = digits;
  }
}

/** A plan stores 0.1 and "0.1" alike, and nothing in this plan tells which of them this is. */
export class Doubtful {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

/** A value that is known only after apply. */
export class Unknown {
  /** Its type's kind, where that is a collection or an object. */
  readonly shape: "list" | "mapping" | undefined;

  constructor(shape?: "list" | "mapping") {
    this.shape = shape;
  }
}

export const MASK = "(sensitive value)";

/** A masked value. It sits in a private field, so that only `reveal` can bring it into an output. */
export class Sensitive {
  readonly #value: Data;
  /** What is printed in its place. Of a text with a password inside, that is the text around the password. */
  readonly shown: string;

  constructor(value: Data, shown: string = MASK) {
    this.#value = value;
    this.shown = shown;
  }

  reveal(): Data {
    return this.#value;
  }
}

/** What the encryption key is made from. No option shows it. */
export class KeyValue extends Sensitive {}

export const isList = (value: unknown): value is List => Array.isArray(value);
export const isMapping = (value: unknown): value is Mapping => value instanceof Map;

export function numberOf(digits: string): number | Numeral {
  return /^(0|-?[1-9]\d*)$/.test(digits) && Number.isSafeInteger(Number(digits)) ? Number(digits) : new Numeral(digits);
}

/** The text of a string or number. */
export function textOf(value: Data): string | undefined {
  if (typeof value === "string" || typeof value === "number") return String(value);
  return value instanceof Doubtful ? value.text : value instanceof Numeral ? value.digits : undefined;
}

export function partsOf(value: Data): Iterable<readonly [Step, Data]> {
  return isList(value) || isMapping(value) ? value.entries() : [];
}

export function partAt(value: Data | undefined, step: Step): Data | undefined {
  return typeof step === "number"
    ? isList(value)
      ? value[step]
      : undefined
    : isMapping(value)
      ? value.get(step)
      : undefined;
}

/** A list or map with each part changed. Any other value stays. */
export function mapParts(value: Data, change: (part: Data, step: Step) => Data): Data {
  if (isList(value)) return value.map(change);
  if (!isMapping(value)) return value;
  const changed = new Map<string, Data>();
  for (const [key, part] of value) changed.set(key, change(part, key));
  return changed;
}

/** The inside of a masked value is not looked at. */
function holds(value: Data, test: (part: Data) => boolean): boolean {
  if (test(value)) return true;
  for (const [, part] of partsOf(value)) if (holds(part, test)) return true;
  return false;
}

export function hasMask(value: Data): boolean {
  return holds(value, (part) => part instanceof Sensitive);
}

export function isKnown(value: Data): boolean {
  return !holds(value, (part) => part instanceof Unknown);
}

/** Masked values are compared too. An unknown value equals nothing. */
export function isSame(a: Data, b: Data): boolean {
  if (a instanceof Sensitive) return isSame(a.reveal(), b);
  if (b instanceof Sensitive) return isSame(a, b.reveal());
  if (isList(a)) return isList(b) && a.length === b.length && a.every((item, i) => isSame(item, b[i] as Data));
  if (isMapping(a)) {
    if (!isMapping(b) || a.size !== b.size) return false;
    for (const [key, item] of a) if (!b.has(key) || !isSame(item, b.get(key) as Data)) return false;
    return true;
  }
  if (a instanceof Doubtful || b instanceof Doubtful) return textOf(a) === textOf(b);
  return a instanceof Numeral ? b instanceof Numeral && a.digits === b.digits : a === b && !(a instanceof Unknown);
}

/** As an expression would reach it, such as `ingress[0].tags["a b"]`. */
export function extendPath(path: string, step: Step): string {
  if (typeof step === "number" || !/^[A-Za-z_][\w-]*$/.test(step)) return `${path}[${JSON.stringify(step)}]`;
  return path === "" ? step : `${path}.${step}`;
}

export function pathText(path: readonly Step[]): string {
  return path.reduce<string>(extendPath, "");
}

/** Counts the values that one file makes us hold. */
export class Budget {
  #count = 0;

  spend(count: number, depth: number): void {
    this.#count += count;
    checkCount("values", this.#count, MAX_VALUES);
    checkCount("levels in one value", depth, MAX_VALUE_DEPTH);
  }
}
