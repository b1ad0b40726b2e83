import { type Data, hasMask, KeyValue, partAt, Sensitive, textOf } from "../data.ts";
import type { Declaration } from "../declarations.ts";
import type { Check, Marked, Output, Path, Plan, ResourceChange, ResourceObject, State } from "../model.ts";
import { type Version, versionsInPlan, versionsInState } from "./doubts.ts";
import { Masker, type Masking, OUTPUTS, VARIABLES } from "./masker.ts";
import { type Secret, Secrets } from "./secrets.ts";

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
  const masker = Masker.for(versions, new Secrets(Masker.secretsIn(versions, masking), masking.passphrases), masking);
  return states.map((state) => maskState(state, masker)) as { [I in keyof S]: State };
}

/** What one plan has that is masked wherever it turns up. */
export interface PlanSecrets {
  readonly found: readonly Secret[];
  /** What feeds the encryption key. */
  readonly keys: readonly Data[];
}

export function secretsOfPlan(bare: BarePlan, masking: Masking): PlanSecrets {
  const keys = Array.from(variablesOf(bare)).flatMap(([name, value]) => {
    const { sensitive = false, keyRole } = bare.declarations?.get(name) ?? {};
    // A short, plain part of a passphrase, such as an environment's name, stands in many places and is no secret.
    return keyRole === "secret" && (sensitive || !isShort(value)) ? [value] : [];
  });
  return { found: Masker.secretsIn(versionsOf(bare), masking), keys: [...keys, ...masking.passphrases] };
}

/** A secret of one plan is masked in all, since one module's outputs are often another's variables. */
export function joinSecrets(all: readonly PlanSecrets[]): Secrets {
  return new Secrets(
    all.flatMap(({ found }) => found),
    [...new Set(all.flatMap(({ keys }) => keys))],
  );
}

/** `secrets` must include the plan's own. */
export function maskedPlan(
  bare: BarePlan,
  masking: Masking,
  secrets: Secrets = joinSecrets([secretsOfPlan(bare, masking)]),
): MaskedPlan {
  const masker = Masker.for(versionsOf(bare), secrets, masking);
  return { ...bare, masker, plan: maskPlan(bare, masker) };
}

function versionsOf(bare: BarePlan): Version[] {
  const { plan, declarations } = bare;
  const variables = Array.from(variablesOf(bare), ([name, value]) =>
    namedVersion(VARIABLES, { name, value, sensitive: declarations?.get(name)?.sensitive ?? false }),
  );
  const earlier = plan.outputs.map((output) => ({ ...output, value: output.before }));
  const outputs = [...plan.prior.outputs, ...earlier, ...plan.outputs].map(outputVersion);
  return [...versionsInPlan(plan), ...outputs, ...variables];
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
