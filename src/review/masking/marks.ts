import { memo } from "../../core/memo.ts";
import { type Data, isList, isMapping, partsOf, type Step } from "../data.ts";
import type { Path } from "../model.ts";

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

  /** Adds the outermost parts below a value that pass the test. */
  addWhere(value: Data, test: (part: Data) => boolean): void {
    const path: Step[] = [];
    const search = (whole: Data, marks: Marks | undefined): void => {
      for (const [step, part] of marks?.isWhole ? [] : partsOf(whole)) {
        path.push(step);
        if (test(part)) this.add(path);
        else search(part, marks?.below.get(step));
        path.pop();
      }
    };
    search(value, this);
  }

  /** A mark that does not fit the value, such as a set's element or a name in a list, covers all of it. */
  covers(value: Data): boolean {
    if (this.isWhole) return true;
    for (const step of this.below.keys())
      if ((isList(value) && typeof step !== "number") || (isMapping(value) && typeof step !== "string")) return true;
    return false;
  }

  /** The marked parts of a value, each with the last step of its path. */
  *partsIn(value: Data, name: Step = ""): Generator<readonly [Step, Data]> {
    if (this.covers(value)) yield [name, value];
    else if (this.below.size > 0)
      for (const [step, part] of partsOf(value)) yield* this.below.get(step)?.partsIn(part, step) ?? [];
  }
}
