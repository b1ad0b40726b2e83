import { memo } from "../core/memo.ts";
import { type Data, isList, isMapping, mapParts, partsOf, Sensitive, type Step } from "./data.ts";
import type { Path } from "./model.ts";
import type { Secrets } from "./secrets.ts";

/** A set of sensitive paths, as a tree. */
export class Marks {
  isWhole = false;
  readonly below: Map<Step, Marks> = new Map();

  constructor(paths: readonly Path[] = []) {
    for (const path of paths) this.add(path);
  }

  get isEmpty(): boolean {
    return !this.isWhole && this.below.size === 0;
  }

  add(path: Path): void {
    path.reduce<Marks>((marks, step) => memo(marks.below, step, () => new Marks()), this).isWhole = true;
  }

  /** A mark that does not fit the value, such as a set's element or a name in a list, covers all of it. */
  covers(value: Data): boolean {
    if (this.isWhole) return true;
    for (const step of this.below.keys())
      if ((isList(value) && typeof step !== "number") || (isMapping(value) && typeof step !== "string")) return true;
    return false;
  }

  /** Adds the marked parts of a value to `found`. */
  collect(value: Data, found: Data[]): void {
    if (this.covers(value)) found.push(value);
    else if (this.below.size > 0) for (const [step, part] of partsOf(value)) this.below.get(step)?.collect(part, found);
  }
}

/** Wraps the marked parts of a value, masked or not, and masks every part that holds one of the secrets. */
export function protect(value: Data, marks: Marks | undefined, secrets: Secrets, masked: boolean): Data {
  const isMarked = marks?.covers(value) ?? false;
  if ((isMarked && masked) || secrets.areIn(value)) return new Sensitive(value, true);
  const inner = mapParts(value, (part, step) =>
    protect(part, isMarked ? undefined : marks?.below.get(step), secrets, masked),
  );
  return isMarked ? new Sensitive(inner, false) : inner;
}
