import { memo } from "../core/memo.ts";
import { compareStrings } from "../hcl/index.ts";
import { type Address, moduleOf } from "./address.ts";
import { type Data, hasMask, isKnown, isList, isMapping, Sensitive, UNKNOWN, visible } from "./data.ts";
import type { Document, Fields } from "./json.ts";
import type { Check, Output, OutputChange, Plan, ResourceChange, ResourceObject, State } from "./model.ts";
import { reportedDrift } from "./plan-summary.ts";

// The JSON of `tofu show -json`, from a masked plan or state. As there, an empty section is left out.

export function planDocument(plan: Plan): Fields {
  const planned = plan.changes
    .filter(({ deposed, operations }) => !deposed && operations.join() !== "delete")
    .sort((a, b) => compareStrings(a.address.text, b.address.text));
  const outputs = plan.outputs.filter(({ operations }) => operations[0] !== "delete");
  const { prior } = plan;
  return {
    format_version: "1.2",
    terraform_version: plan.release,
    variables: byName(plan.variables, ([name, value]) => [name, { value }]),
    planned_values: {
      outputs: byName(outputs, outputValue),
      root_module: moduleTree(planned, (change) => ({
        schema_version: change.schemaVersion,
        values: change.after.value === null ? undefined : withoutUnknowns(change.after.value),
        sensitive_values: sensitiveTree(change.after.value),
        identity: change.after.identity,
      })),
    },
    resource_drift: unlessEmpty(reportedDrift(plan).map(resourceChange)),
    resource_changes: unlessEmpty(plan.changes.map(resourceChange)),
    output_changes: byName(plan.outputs, outputChange),
    prior_state: prior.objects.length + prior.outputs.length > 0 ? stateDocument(prior) : undefined,
    checks: unlessEmpty(plan.checks.toSorted(byKindAndAddress).map(checkResult)),
    timestamp: plan.timestamp,
    ...((plan.applyable || plan.complete) && { applyable: plan.applyable, complete: plan.complete }),
    errored: plan.errored,
  };
}

export function stateDocument({ release, objects, outputs }: State): Fields {
  if (objects.length + outputs.length === 0) return { format_version: "1.0" };
  const root = moduleTree(objects, (object) => ({
    schema_version: object.schemaVersion,
    values: object.value,
    sensitive_values: sensitiveTree(object.value),
    depends_on: unlessEmpty(object.dependsOn),
    tainted: object.tainted || undefined,
    deposed_key: object.deposed,
    identity_schema_version: object.identity && object.identityVersion,
    identity: object.identity,
  }));
  return {
    format_version: "1.0",
    terraform_version: release,
    values: { outputs: byName(outputs, outputValue), root_module: root },
  };
}

function resourceNames({ address, provider }: ResourceObject): Fields {
  const { text, mode, type, name, key } = address;
  return { address: text, mode, type, name, index: key, provider_name: provider };
}

function resourceChange(change: ResourceChange): Fields {
  const { before, after, importing } = change;
  return {
    ...resourceNames(change),
    previous_address: change.previousAddress,
    module_address: moduleOf(change.address),
    deposed: change.deposed,
    change: {
      actions: change.operations,
      before: before.value,
      after: withoutUnknowns(after.value),
      after_unknown: isKnown(after.value) ? {} : unknownTree(after.value),
      before_sensitive: sensitiveTree(before.value),
      after_sensitive: sensitiveTree(after.value),
      replace_paths: unlessEmpty(change.replacePaths),
      importing,
      generated_config: change.generatedConfig,
      before_identity: before.identity,
      after_identity: after.identity,
    },
    action_reason: change.reason,
  };
}

function outputChange({ name, operations, before, value, sensitive }: OutputChange): [string, Fields] {
  return [
    name,
    {
      actions: operations,
      before,
      after: visible(value) === UNKNOWN ? undefined : withoutUnknowns(value),
      after_unknown: !isKnown(value) && unknownTree(value),
      before_sensitive: sensitive,
      after_sensitive: sensitive,
    },
  ];
}

/** An object's type names its keys, so the type of a value with a masked part is left out. */
export function outputValue({ name, value, type, sensitive }: Output): [string, Fields] {
  const isTelling = isList(type) && hasMask(value);
  return [name, { sensitive, ...(isKnown(value) && { type: isTelling ? undefined : type, value }) }];
}

function moduleTree<T extends ResourceObject>(objects: readonly T[], more: (object: T) => Fields): Fields {
  interface Module {
    readonly objects: T[];
    readonly children: Map<string, Module>;
  }
  const newModule = (): Module => ({ objects: [], children: new Map() });
  const root = newModule();
  for (const object of objects)
    object.address.modules
      .reduce((outer, { text }) => memo(outer.children, text, newModule), root)
      .objects.push(object);
  const write = ([address, module]: readonly [string | undefined, Module]): Fields => ({
    resources: unlessEmpty(module.objects.map((object) => ({ ...resourceNames(object), ...more(object) }))),
    address,
    child_modules: unlessEmpty([...module.children].sort(([a], [b]) => compareStrings(a, b)).map(write)),
  });
  return write([undefined, root]);
}

function checkResult({ kind, address, status, instances }: Check): Fields {
  const names = (of: Address): Fields => ({ module: moduleOf(of), to_display: of.text });
  const resource = kind === "resource" && { mode: address.mode, type: address.type };
  return {
    address: { kind, name: address.name, ...resource, ...names(address) },
    status,
    instances: unlessEmpty(
      instances
        .toSorted((a, b) => compareStrings(a.address.text, b.address.text))
        .map((instance) => ({
          address: { instance_key: instance.address.key, ...names(instance.address) },
          status: instance.status,
          problems: unlessEmpty(instance.messages.map((message) => ({ message }))),
        })),
    ),
  };
}

function byKindAndAddress(a: Check, b: Check): number {
  return compareStrings(a.kind, b.kind) || compareStrings(a.address.text, b.address.text);
}

/** An unknown item of a list stays, and is written as null. */
function withoutUnknowns(whole: Data): Data {
  const value = visible(whole);
  if (isList(value)) return value.map(withoutUnknowns);
  if (!isMapping(value)) return value;
  const known = new Map<string, Data>();
  for (const [key, part] of value) if (visible(part) !== UNKNOWN) known.set(key, withoutUnknowns(part));
  return known;
}

/** The value's lists and maps, with true where the test holds. A map leaves out what would be false. */
function flagTree(whole: Data, test: (part: Data) => boolean): Data {
  if (test(whole)) return true;
  const value = visible(whole);
  if (isList(value)) return value.map((part) => flagTree(part, test));
  if (!isMapping(value)) return false;
  const flags = new Map<string, Data>();
  for (const [key, part] of value) {
    const flag = flagTree(part, test);
    if (flag) flags.set(key, flag);
  }
  return flags;
}

function unknownTree(value: Data): Data {
  return flagTree(value, (part) => visible(part) === UNKNOWN);
}

function sensitiveTree(value: Data): Data {
  return flagTree(value, (part) => part instanceof Sensitive);
}

function unlessEmpty<T>(items: readonly T[]): readonly T[] | undefined {
  return items.length > 0 ? items : undefined;
}

function byName<T>(items: Iterable<T>, entry: (item: T) => [string, Document]): Document | undefined {
  const entries = Array.from(items, entry).sort(([a], [b]) => compareStrings(a, b));
  return entries.length > 0 ? new Map(entries) : undefined;
}
