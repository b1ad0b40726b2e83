import type { TofucryptError } from "../../core/errors.ts";
import { isRecord } from "../../core/json.ts";
import { jsonOf, type Outputs, valuesIn } from "../observing/outputs.ts";
import { textOf } from "../root-folder.ts";
import type { Json, Rendered } from "./render.ts";

// Where a dependency lacks an output, Terragrunt takes a mock or fails. Most units have such outputs only as inputs of
// their resources. So we make the values up, twice over: a key or a backend that differs between the two rests on them.

/** The outputs that one run of Terragrunt gets. */
export class Answers {
  /** Why a dependency's outputs could not be read, for the first that could not. */
  problem: TofucryptError | undefined;
  /** Whether some dependency gave no outputs at all. */
  areMadeUp = false;
  readonly #rendered: Rendered | undefined;
  readonly #mocks: "left to Terragrunt" | "as written" | "changed";
  readonly #real: Json[] = [];

  constructor(rendered: Rendered | undefined, mocks: "left to Terragrunt" | "as written" | "changed") {
    this.#rendered = rendered;
    this.#mocks = mocks;
  }

  /** The JSON for Terragrunt. A call does not tell whose outputs it wants, so each gets the names of all. */
  for({ json, problem }: Outputs): string {
    const values = valuesIn(json);
    const variant = (made: unknown): unknown => (this.#mocks === "changed" ? changed(made) : made);
    if (problem || Object.keys(values).length === 0) {
      this.areMadeUp = true;
      this.problem ??= problem;
      const mocks = (this.#rendered?.dependencies ?? []).map(({ mock_outputs }) => mock_outputs);
      // Terragrunt takes an empty answer for a reason to use its mocks.
      return jsonOf(variant([...this.#named(), { made_up: MADE_UP }, ...mocks, values].reduce(merged)) as Json);
    }
    this.#real.push(values);
    if (this.#mocks === "left to Terragrunt" || this.#mergedMocks.length === 0) return json;
    return jsonOf([...this.#mergedMocks.map(variant), values].reduce(merged) as Json);
  }

  /** The mocks that Terragrunt lays under real outputs. */
  get #mergedMocks(): unknown[] {
    return (this.#rendered?.dependencies ?? []).flatMap((block) =>
      block.mock_outputs_merge_with_state || (block.mock_outputs_merge_strategy_with_state ?? "no_merge") !== "no_merge"
        ? (block.mock_outputs ?? [])
        : [],
    );
  }

  /** Whether every value that Terragrunt had is a real output. */
  get areReal(): boolean {
    return !this.areMadeUp && this.#mergedMocks.every((mock) => this.#real.some((real) => covers(real, mock)));
  }

  /** A value for each `outputs.name` in the unit's files. */
  #named(): unknown[] {
    const texts = (this.#rendered?.files ?? []).map((path) => textOf(path) ?? "");
    const uses = texts.flatMap((text) => [
      ...text.matchAll(/\.outputs((?:\.[\w-]+|\["[\w-]+"\])(?:\.[\w-]+|\["?[\w-]+"?\])*)/g),
    ]);
    return uses.map(([, path = ""]) =>
      (path.match(/[\w-]+/g) ?? []).reduceRight<unknown>(
        (inner, step) => (/^\d{1,2}$/.test(step) ? Array(100).fill(inner) : { [step]: inner }),
        MADE_UP,
      ),
    );
  }
}

const MADE_UP = "a-value-that-tofucrypt-made-up";

/** Merges objects at any depth. `strong` wins, unless it is only our made-up text. */
function merged(weak: unknown, strong: unknown): unknown {
  if (strong === undefined || strong === null || (strong === MADE_UP && weak !== undefined)) return weak ?? strong;
  if (!isRecord(weak) || !isRecord(strong)) return strong;
  return Object.fromEntries(
    Object.keys({ ...weak, ...strong }).map((name) => [name, merged(weak[name], strong[name])]),
  );
}

function covers(real: unknown, mock: unknown): boolean {
  if (!isRecord(real) || !isRecord(mock)) return real !== undefined;
  return Object.entries(mock).every(([name, item]) => covers(real[name], item));
}

/** Another value of the same form. An address range stays valid, since only the last digit of a text changes. */
function changed(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(changed);
  if (isRecord(value)) return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, changed(item)]));
  if (typeof value !== "string") return typeof value === "number" ? value + 1 : value === null ? null : !value;
  const other = (sign: string): string => String.fromCharCode(sign.charCodeAt(0) + (/[fz9]/i.test(sign) ? -1 : 1));
  const text = value.replace(/[a-z]|\d(?=\D*$)/gi, other);
  return text === value ? `${value}x` : text;
}
