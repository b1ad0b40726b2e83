import { type Data, hasMask, KeyValue, partAt, Sensitive, textOf } from "../data.ts";
import type { Declaration } from "../declarations.ts";
import type { Check, Marked, Output, Path, Plan, ResourceChange, ResourceObject, State } from "../model.ts";
import { type Version, versionsInPlan, versionsInState } from "./doubts.ts";
import { Masker, type Masking, OUTPUTS, VARIABLES } from "./masker.ts";

// States and plans, with each value that may not be seen wrapped in a mask.

/** A plan as it was read. Without `declarations`, no variable is known to be harmless. */
export interface BarePlan {
  readonly plan: Plan;
  readonly declarations: ReadonlyMap<string, Declaration> | undefined;
}

export interface MaskedPlan extends BarePlan {
  /** For what else is shown of it. */
  readonly masker: Masker;
}

const SHORTEST_PASSPHRASE = 16;

/** The states count as versions of one, so what is sensitive in one is masked in all. */
export function maskStates<const S extends readonly State[]>(states: S, masking: Masking): { [I in keyof S]: State } {
  const versions = states.flatMap((state) => [...versionsInState(state), ...state.outputs.map(outputVersion)]);
  const [masker] = Masker.for([versions], [], masking) as [Masker];
  return states.map((state) => maskState(state, masker)) as { [I in keyof S]: State };
}

/** A secret of one plan is masked in all, since one module's outputs are often another's variables. */
export function maskPlans(all: readonly BarePlan[], masking: Masking): MaskedPlan[] {
  const keys: Data[] = [];
  const files = all.map((bare) => {
    const { plan, declarations } = bare;
    const variables = Array.from(variablesOf(bare), ([name, value]) => {
      const { sensitive = false, keyRole } = declarations?.get(name) ?? {};
      // A short, plain part of a passphrase, such as an environment's name, stands in many places and is no secret.
      if (keyRole === "secret" && (sensitive || !isShort(value))) keys.push(value);
      return namedVersion(VARIABLES, { name, value, sensitive });
    });
    const earlier = plan.outputs.map((output) => ({ ...output, value: output.before }));
    const outputs = [...plan.prior.outputs, ...earlier, ...plan.outputs].map(outputVersion);
    return [...versionsInPlan(plan), ...outputs, ...variables];
  });
  return Masker.for(files, keys, masking).map((masker, i) => {
    const bare = all[i] as BarePlan;
    return { ...bare, masker, plan: maskPlan(bare, masker) };
  });
}

/** A plan does not store the defaults that it used. */
function variablesOf({ plan, declarations }: BarePlan): Map<string, Data> {
  const variables = new Map(plan.variables);
  for (const [name, { fallback }] of declarations ?? [])
    if (!variables.has(name) && fallback !== undefined) variables.set(name, fallback);
  return variables;
}

function isShort(value: Data): boolean {
  return (textOf(value)?.length ?? Infinity) < SHORTEST_PASSPHRASE;
}

function namedVersion(id: string, { name, value, sensitive }: Omit<Output, "type">): Version {
  return { id, value: new Map([[name, value]]), marks: sensitive ? [[name]] : [] };
}

function outputVersion(output: Output): Version {
  return namedVersion(OUTPUTS, output);
}

function maskPlan(bare: BarePlan, masker: Masker): Plan {
  const { plan, declarations } = bare;
  const variable = (name: string, value: Data): Data => {
    const declared = declarations?.get(name);
    if (declared && !declared.keyRole) return masker.named(VARIABLES, name, value);
    return value === null ? null : declared ? new KeyValue(value) : new Sensitive(value);
  };
  const [changes, drift] = [plan.changes, plan.drift].map((all) => all.map((change) => maskChange(change, masker)));
  return {
    ...plan,
    variables: new Map(Array.from(variablesOf(bare), ([name, value]) => [name, variable(name, value)])),
    changes: changes as ResourceChange[],
    drift: drift as ResourceChange[],
    outputs: plan.outputs.map((output) => ({
      ...maskOutput(output, masker),
      before: masker.named(OUTPUTS, output.name, output.before),
    })),
    checks: maskChecks(plan.checks, masker),
    prior: maskState(plan.prior, masker),
  };
}

function maskState(state: State, masker: Masker): State {
  return {
    ...state,
    objects: state.objects.map((object) => ({
      ...object,
      ...maskValue(object, object, masker),
      maskedBecause: masker.doubtAbout(object.address.text),
    })),
    outputs: state.outputs.map((output) => maskOutput(output, masker)),
    checks: maskChecks(state.checks, masker),
  };
}

function maskOutput<O extends Output>(output: O, masker: Masker): O {
  return { ...output, value: masker.named(OUTPUTS, output.name, output.value) };
}

function maskChecks(checks: readonly Check[], masker: Masker): Check[] {
  return checks.map((check) => ({
    ...check,
    instances: check.instances.map((one) => ({ ...one, messages: one.messages.map((text) => masker.loose(text)) })),
  }));
}

function maskChange(change: ResourceChange, masker: Masker): ResourceChange {
  const { address, importing, generatedConfig } = change;
  const [before, after] = [maskValue(change, change.before, masker), maskValue(change, change.after, masker)];
  const marks = masker.marksOf(address.text);
  const optional = (value: Data | undefined, isSensitive: boolean): Data | undefined =>
    value && masker.loose(value, isSensitive);
  return {
    ...change,
    before,
    after,
    maskedBecause: masker.doubtAbout(address.text),
    replacePaths: change.replacePaths.map((path) => upToMask(upToMask(path, before.value), after.value)),
    importing: importing && {
      id: optional(importing.id, marks.isWhole),
      identity: optional(importing.identity, marks.isWhole),
    },
    generatedConfig: optional(generatedConfig, hasMask(after.value) || hasMask(before.value)),
  };
}

function maskValue({ address: { text }, schema }: ResourceObject, marked: Marked, masker: Masker): Marked {
  const { value, marks, schemaMarks, identity } = marked;
  return {
    ...{ marks, schemaMarks },
    value: masker.version(text, value, schema?.type),
    identity: identity && masker.loose(identity, masker.marksOf(text).isWhole),
  };
}

/** A path stops at a masked value, since a map's keys may be secret too. */
function upToMask(path: Path, value: Data): Path {
  let part: Data | undefined = value;
  for (const [i, step] of path.entries()) {
    if (part instanceof Sensitive) return path.slice(0, i);
    part = partAt(part, step);
  }
  return path;
}
