import { memo } from "../core/memo.ts";
import { compareStrings } from "../hcl/index.ts";
import { type Address, moduleOf } from "./address.ts";
import { type Data, hasMask, isKnown, isList, isMapping, mapParts, Sensitive, type Step, Unknown } from "./data.ts";
import type { Document, Fields } from "./json.ts";
import { Marks } from "./masking/marks.ts";
import type {
  Check,
  Marked,
  Output,
  OutputChange,
  Path,
  Plan,
  ResourceChange,
  ResourceObject,
  State,
} from "./model.ts";
import { isAtLeast } from "./model.ts";
import { reportedDrift } from "./plan-summary.ts";
import { compareObjects } from "./read-state.ts";

// The JSON of `tofu show -json`, from a masked plan or state. As there, an empty section is left out.

export function planDocument(plan: Plan, configuration: Fields | undefined, isTerraform: boolean): Fields {
  const changes = [...plan.changes, ...plan.opened].sort(compareObjects);
  const planned = changes
    .filter(({ deposed, operations }) => !deposed && operations.join() !== "delete")
    .sort(byAddress);
  const outputs = plan.outputs.filter(({ operations }) => operations[0] !== "delete");
  const { prior } = plan;
  return {
    format_version: "1.2",
    terraform_version: plan.release,
    variables: byName(plan.variables, ([name, value]) => [name, { value }]),
    planned_values: {
      outputs: byName(outputs, outputValue),
      root_module: moduleTree(planned, (change) => ({
        schema_version: change.schema?.version,
        values: change.after.value === null ? undefined : withoutUnknowns(change.after.value),
        // Here OpenTofu gives only the marks that the plan stores.
        sensitive_values: sensitiveTree(change.after.value, change.after.marks),
        identity_schema_version: change.after.identity && change.schema?.identityVersion,
        identity: change.after.identity,
      })),
    },
    resource_drift: unlessEmpty(reportedDrift(plan).map(resourceChange)),
    resource_changes: unlessEmpty(changes.map(resourceChange)),
    output_changes: byName(plan.outputs, outputChange),
    prior_state: prior.objects.length + prior.outputs.length > 0 ? stateDocument(prior) : undefined,
    configuration,
    relevant_attributes: unlessEmpty(plan.relevant.toSorted((a, b) => compareStrings(a.resource, b.resource))),
    checks: checkResults(plan.checks),
    timestamp: plan.timestamp,
    ...(isTerraform && isAtLeast(plan.release, "1.8") && { applyable: plan.applyable, complete: plan.complete }),
    errored: plan.errored || isAtLeast(plan.release, "1.6") ? plan.errored : undefined,
  };
}

export function stateDocument({ release, objects, outputs, checks }: State): Fields {
  if (objects.length + outputs.length === 0) return { format_version: "1.0" };
  const root = moduleTree(objects, (object) => ({
    schema_version: object.schemaVersion,
    values: object.value,
    sensitive_values: sensitiveValues(object),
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
    checks: checkResults(checks),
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
      before_sensitive: sensitiveValues(before),
      after_sensitive: sensitiveValues(after),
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
      after: value instanceof Unknown ? undefined : withoutUnknowns(value),
      after_unknown: !isKnown(value) && unknownTree(value),
      before_sensitive: sensitive,
      after_sensitive: sensitive,
    },
  ];
}

/** An object's type names its keys, so the type of a value with a masked part is left out. */
export function outputValue({ name, value, type, sensitive, deprecated }: Output): [string, Fields] {
  const revealsKeys = isList(type) && hasMask(value);
  return [name, { sensitive, deprecated, ...(isKnown(value) && { type: revealsKeys ? undefined : type, value }) }];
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

function checkResults(checks: readonly Check[]): Document | undefined {
  return unlessEmpty(checks.toSorted(byAddress).map(checkResult));
}

function checkResult({ kind, address, status, instances }: Check): Fields {
  const names = (of: Address): Fields => ({ module: moduleOf(of), to_display: of.text });
  const resource = kind === "resource" && { mode: address.mode, type: address.type };
  return {
    address: { kind, name: address.name, ...resource, ...names(address) },
    status,
    instances: unlessEmpty(
      instances.toSorted(byAddress).map((instance) => ({
        address: { instance_key: instance.address.key, ...names(instance.address) },
        status: instance.status,
        problems: unlessEmpty(instance.messages.map((message) => ({ message }))),
      })),
    ),
  };
}

function byAddress(a: { address: Address }, b: { address: Address }): number {
  return compareStrings(a.address.text, b.address.text);
}

/** An unknown item of a list stays, and is written as null. */
function withoutUnknowns(value: Data): Data {
  if (isList(value)) return value.map(withoutUnknowns);
  if (!isMapping(value)) return value;
  const known = new Map<string, Data>();
  for (const [key, part] of value) if (!(part instanceof Unknown)) known.set(key, withoutUnknowns(part));
  return known;
}

/** A list or a map of the flags of a value's parts. A map leaves out those that are false. */
function flagsOf(value: Data, flag: (part: Data, step: Step) => Data): Data {
  const flags = mapParts(value, flag);
  return isMapping(flags) ? new Map([...flags].filter(([, each]) => each)) : isList(flags) && flags;
}

function unknownTree(value: Data): Data {
  return value instanceof Unknown || flagsOf(value, unknownTree);
}

function sensitiveValues({ value, marks, schemaMarks }: Marked): Data {
  return sensitiveTree(value, [...marks, ...schemaMarks]);
}

/** True for what is marked, and for what is masked besides. */
function sensitiveTree(whole: Data, paths: readonly Path[]): Data {
  const tree = (value: Data, marks: Marks | undefined): Data => {
    if (marks?.isWhole || value instanceof Sensitive) return true;
    if (value instanceof Unknown) return value.shape === "list" ? [] : value.shape === "mapping" && new Map();
    return flagsOf(value, (part, step) => tree(part, marks?.below.get(step)));
  };
  return tree(whole, new Marks(paths));
}

function unlessEmpty<T>(items: readonly T[]): readonly T[] | undefined {
  return items.length > 0 ? items : undefined;
}

function byName<T>(items: Iterable<T>, entry: (item: T) => [string, Document]): Document | undefined {
  const entries = Array.from(items, entry).sort(([a], [b]) => compareStrings(a, b));
  return entries.length > 0 ? new Map(entries) : undefined;
}
