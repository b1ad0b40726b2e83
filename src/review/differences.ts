import { checkSize, MAX_SUMMARY_BYTES } from "../core/limits.ts";
import { compareStrings } from "../hcl/index.ts";
import { align } from "./align.ts";
import {
  type Data,
  extendPath,
  isList,
  isMapping,
  isSame,
  MASK,
  type Mapping,
  partsOf,
  Sensitive,
  Unknown,
} from "./data.ts";
import { type Json, toJson, writeJson } from "./json.ts";

/** One value that changes, or with "keep", one that tells which element of a list the changes beside it are in. */
export interface ValueChange {
  /** Such as `ingress[0].from_port`. It stops at a masked value, and is empty for a whole output. */
  readonly path: string;
  readonly action: "create" | "update" | "delete" | "keep";
  /**
   * A masked value is the text "(sensitive value)", which also stands for a password inside a longer text. A number
   * whose digits JavaScript cannot keep is a string.
   */
  readonly before: Json;
  readonly after: Json;
  /** `before` and `after` are masked, unless they are null. */
  readonly sensitive: boolean;
  /** `after` is null, since it is known only after apply. */
  readonly unknown: boolean;
}

interface Difference {
  readonly path: string;
  readonly before: Data;
  readonly after: Data;
  readonly isKept?: boolean;
}

/** A list of up to this many plain values is shown on one line, unless it has a script or a document. */
const SHORT_LIST = 8;

/** Compares masked values. One instance serves one file, so that the size of all its paths has one limit. */
export class Comparer {
  readonly #withValues: boolean;
  #size = 0;

  constructor(withValues: boolean) {
    this.#withValues = withValues;
  }

  /** `attributes` is empty where a whole value is created or deleted. `values` is there if it was asked for. */
  compare(before: Data, after: Data): { attributes: string[]; values?: ValueChange[] } {
    const isWhole = before === null || after === null;
    const found = isWhole && !this.#withValues ? [] : [...differences(before, after, "", false)];
    const attributes = found.flatMap(({ path, isKept }) => (isKept || path === "" ? [] : this.#withinLimit(path)));
    if (!this.#withValues) return { attributes };
    const values = found.flatMap((difference) => [...spread(difference)]);
    return {
      attributes,
      values: values.map((difference) => ({ ...valueChange(difference), path: this.#withinLimit(difference.path) })),
    };
  }

  #withinLimit(path: string): string {
    this.#size += path.length;
    checkSize("its summary", this.#size, MAX_SUMMARY_BYTES);
    return path;
  }
}

function* differences(before: Data, after: Data, path: string, isElement: boolean): Generator<Difference> {
  if (isMapping(before) && isMapping(after)) {
    if (isElement && isSame(before, after)) return;
    for (const key of keysOf(before, after)) {
      const [a, b] = [before.get(key) ?? null, after.get(key) ?? null];
      if (!isSame(a, b)) yield* differences(a, b, extendPath(path, key), false);
      else if (isElement && identifiesElement(a))
        yield { path: extendPath(path, key), before: a, after: b, isKept: true };
    }
  } else if (isList(before) && isList(after)) {
    for (const [i, j] of align(before.map(fingerprint), after.map(fingerprint))) {
      const at = extendPath(path, j ?? (i as number));
      const [a = null, b = null] = [i === undefined ? null : before[i], j === undefined ? null : after[j]];
      if (i === undefined || j === undefined) yield { path: at, before: a, after: b };
      else if (!isSame(a, b)) yield* differences(a, b, at, before.length + after.length > 2);
    }
  } else if (!isSame(before, after)) yield { path, before, after };
}

/** Masked items look alike here, so their order tells nothing about them. They are compared once they are paired. */
function fingerprint(item: Data): string {
  return writeJson(item);
}

function keysOf(a: Mapping, b: Mapping): string[] {
  return [...new Set([...a.keys(), ...b.keys()])].sort(compareStrings);
}

function isPlain(value: Data): boolean {
  return !isList(value) && !isMapping(value) && !(value instanceof Sensitive) && !(value instanceof Unknown);
}

function isShortList(value: Data): boolean {
  const fitsLine = (item: Data): boolean => isPlain(item) && !(typeof item === "string" && /^\s*[[{]|\n/.test(item));
  return isList(value) && value.length <= SHORT_LIST && value.every(fitsLine);
}

function identifiesElement(value: Data): boolean {
  return isList(value)
    ? value.length > 0 && isShortList(value)
    : isPlain(value) && value !== null && value !== "" && value !== false;
}

/** A list or map that comes or goes as a whole, as one difference for each of its values that is set. */
function* spread(difference: Difference): Generator<Difference> {
  const { before, after } = difference;
  if (isList(before) || isMapping(before) || isList(after) || isMapping(after)) {
    // What replaces a value of another kind may hold unknown values, which only a line of their own can show.
    if (
      !difference.isKept &&
      before !== null &&
      (isList(after) || isMapping(after)) &&
      !(before instanceof Sensitive)
    ) {
      yield* spread({ ...difference, after: null });
      return yield* spread({ ...difference, before: null });
    }
    const whole = before === null ? after : after === null ? before : null;
    const parts = isShortList(whole) ? [] : [...partsOf(whole)].filter(([, part]) => isList(whole) || part !== null);
    for (const [step, part] of parts) {
      const path = extendPath(difference.path, step);
      yield* spread(before === null ? { path, before, after: part } : { path, before: part, after });
    }
    if (parts.length > 0) return;
  }
  yield difference;
}

function valueChange({ before, after, isKept }: Difference): Omit<ValueChange, "path"> {
  // What a secret was before, or becomes, is likely one too.
  const sensitive = [before, after].some((value) => value instanceof Sensitive && value.shown === MASK);
  const shown = (value: Data): Json =>
    sensitive && value !== null && !(value instanceof Unknown) ? MASK : toJson(value);
  const action = isKept ? "keep" : before === null ? "create" : after === null ? "delete" : "update";
  return { action, before: shown(before), after: shown(after), sensitive, unknown: after instanceof Unknown };
}
