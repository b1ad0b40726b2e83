import { memo } from "../core/memo.ts";
import { type Data, mapParts, partAt, Sensitive, type Step, textOf, visible } from "./data.ts";
import type { Declaration } from "./declarations.ts";
import { type Version, versionsInPlan, versionsInState } from "./doubts.ts";
import { Marks, protect } from "./marks.ts";
import type { Marked, Output, Path, Plan, ResourceChange, ResourceObject, State } from "./model.ts";
import { Secrets } from "./secrets.ts";

// The one place that decides which values may be seen. Everything that prints a value gets it from here.

export interface Masking {
  /** Sensitive values may be seen. What feeds the key stays masked. */
  readonly showSensitive: boolean;
  /** The passphrases that opened the files. */
  readonly passphrases: readonly string[];
}

const WHOLE = new Marks([[]]);
const SHORTEST_PASSPHRASE = 16;

/** States are masked together, so what is sensitive in one is masked in all. */
export function maskStates<const S extends readonly State[]>(states: S, masking: Masking): { [I in keyof S]: State } {
  const versions = states.flatMap(versionsInState);
  const masker = new Masker(
    versions,
    states.flatMap(({ outputs }) => outputs),
    [],
    [],
    masking,
  );
  return states.map((state) => masker.state(state)) as { [I in keyof S]: State };
}

/** Without `declarations`, no variable is known to be harmless. */
export function maskPlan(
  bare: Plan,
  declarations: ReadonlyMap<string, Declaration> | undefined,
  masking: Masking,
): Plan {
  const variables = new Map(bare.variables);
  for (const [name, { fallback }] of declarations ?? [])
    if (!variables.has(name) && fallback !== undefined) variables.set(name, fallback);
  const [sensitive, keys]: [Data[], Data[]] = [[], []];
  for (const [name, value] of variables) {
    const declared = declarations?.get(name);
    if (declared?.sensitive) sensitive.push(value);
    // A short, plain part of a passphrase, such as an environment's name, stands in many places and is no secret.
    if (declared?.keyRole === "secret" && (declared.sensitive || !isShort(value))) keys.push(value);
  }
  const outputs = [
    ...bare.prior.outputs,
    ...bare.outputs.flatMap((output) => [output, { ...output, value: output.before }]),
  ];
  const masker = new Masker(versionsInPlan(bare), outputs, sensitive, keys, masking);

  const variable = (name: string, value: Data): Data => {
    const declared = declarations?.get(name);
    return !declared || declared.keyRole ? new Sensitive(value, true) : masker.value(value, declared.sensitive);
  };
  return {
    ...bare,
    variables: new Map(Array.from(variables, ([name, value]) => [name, variable(name, value)])),
    changes: bare.changes.map((change) => masker.change(change)),
    drift: bare.drift.map((change) => masker.change(change)),
    outputs: bare.outputs.map((output) => ({
      ...masker.output(output),
      before: masker.output({ ...output, value: output.before }).value,
    })),
    checks: bare.checks.map((check) => ({
      ...check,
      instances: check.instances.map((one) => ({ ...one, messages: one.messages.map((text) => masker.value(text)) })),
    })),
    prior: masker.state(bare.prior),
  };
}

function isShort(value: Data): boolean {
  return (textOf(value)?.length ?? Infinity) < SHORTEST_PASSPHRASE;
}

class Masker {
  readonly #masked: boolean;
  readonly #secrets: Secrets;
  /** By address, the marks of all its versions: a value that becomes sensitive, or ceases to be, is masked in each. */
  readonly #marks = new Map<string, Marks>();
  readonly #doubts = new Map<string, string>();
  readonly #sensitiveOutputs: ReadonlySet<string>;

  constructor(
    versions: readonly Version[],
    outputs: readonly Output[],
    sensitive: Data[],
    keys: Data[],
    masking: Masking,
  ) {
    this.#masked = !masking.showSensitive;
    this.#sensitiveOutputs = new Set(outputs.filter((output) => output.sensitive).map(({ name }) => name));
    const found = [...sensitive, ...outputs.filter((output) => output.sensitive).map(({ value }) => value)];
    const masked = this.#masked ? versions : [];
    for (const { object, marks } of masked) for (const path of marks) this.#marksOf(object).add(path);
    for (const { object, value } of masked) this.#marksOf(object).collect(value, found);
    // What is masked only out of doubt is no known secret, so its copies stay.
    for (const { object, doubt } of masked) {
      for (const path of doubt?.paths ?? []) this.#marksOf(object).add(path);
      if (doubt && !this.#doubts.has(object.address.text)) this.#doubts.set(object.address.text, doubt.reason);
    }
    this.#secrets = new Secrets(this.#masked ? found : [], [...keys, ...masking.passphrases]);
  }

  value(value: Data, isSensitive = false): Data {
    return protect(value, isSensitive ? WHOLE : undefined, this.#secrets, this.#masked);
  }

  output<O extends Output>(output: O): O {
    const isSensitive = output.sensitive || (this.#masked && this.#sensitiveOutputs.has(output.name));
    return { ...output, value: this.value(output.value, isSensitive) };
  }

  state(state: State): State {
    return {
      ...state,
      objects: state.objects.map((object) => ({
        ...object,
        ...this.#marked(object, object),
        maskedBecause: this.#doubts.get(object.address.text),
      })),
      outputs: state.outputs.map((output) => this.output(output)),
    };
  }

  change(change: ResourceChange): ResourceChange {
    const [before, after] = [this.#marked(change, change.before), this.#marked(change, change.after)];
    const maskedBecause = this.#doubts.get(change.address.text);
    const optional = (value: Data | undefined, isSensitive: boolean): Data | undefined =>
      value && this.value(value, isSensitive);
    const { importing, generatedConfig } = change;
    const marks = this.#marksOf(change);
    return {
      ...change,
      before,
      after,
      maskedBecause,
      replacePaths: change.replacePaths.map((path) => upToMask(upToMask(path, before.value), after.value)),
      importing: importing && {
        id: optional(importing.id, marks.isWhole),
        identity: optional(importing.identity, marks.isWhole),
      },
      generatedConfig: optional(generatedConfig, !marks.isEmpty),
    };
  }

  #marksOf({ address }: ResourceObject): Marks {
    return memo(this.#marks, address.text, () => new Marks());
  }

  /** The attributes' names come from the provider, so they always stay. */
  #marked(object: ResourceObject, { value, marks, identity }: Marked): Marked {
    const own = this.#masked ? this.#marksOf(object) : new Marks(marks);
    const isCovered = own.covers(value);
    const marksAt = (step: Step): Marks | undefined => (isCovered ? WHOLE : own.below.get(step));
    return {
      value: mapParts(value, (part, step) => protect(part, marksAt(step), this.#secrets, this.#masked)),
      marks: [],
      identity: identity && this.value(identity, own.isWhole),
    };
  }
}

/** A path stops at a masked value, since a map's keys may be secret too. */
function upToMask(path: Path, value: Data): Path {
  let part: Data | undefined = value;
  for (const [i, step] of path.entries()) {
    const seen: Data | undefined = part && visible(part);
    if (seen instanceof Sensitive) return path.slice(0, i);
    part = partAt(seen, step);
  }
  return path;
}
