import { fromUtf8 } from "../core/bytes.ts";
import { checkSize, MAX_SUMMARY_BYTES } from "../core/limits.ts";
import { planEntry } from "../format/plan-entry.ts";
import { encodedVariables, openPlan, PLAN, unknownFormat, workspaceOf } from "../format/plan-file.ts";
import { damagedPlan, type Message } from "../format/protobuf.ts";
import { isEmpty, recognise } from "../format/recognise.ts";
import { compareStrings } from "../hcl/index.ts";
import { type Address, parseAddress, providerName } from "./address.ts";
import { Budget, type Data, type Step } from "./data.ts";
import type { Check, Marked, Operation, OutputChange, Path, Plan, ResourceChange } from "./model.ts";
import { isAtLeast } from "./model.ts";
import { ValueReader } from "./msgpack.ts";
import { compareObjects, NO_STATE, readState } from "./read-state.ts";
import { type SchemaSource, sensitivePaths } from "./schemas/schema.ts";
import type { Schemas } from "./schemas/schemas.ts";
import type { Type } from "./types.ts";

const RESOURCE = { deposed: 7, provider: 8, change: 9, replacePaths: 11, reason: 12, address: 13, previous: 14 };
const CHANGE = { action: 1, values: 2, marks: [3, 4], importing: 5, generatedConfig: 6, identities: [7, 8] } as const;
const MODES = ["normal", "destroy", "refresh-only"] as const;
const CHECK_KINDS = [undefined, "resource", "output_value", "check", "var"] as const;
const CHECK_STATUSES = ["unknown", "pass", "fail", "error"] as const;

/** 9 is Terraform's. OpenTofu 1.11 uses that number too, but only for ephemeral resources. */
const OPERATIONS: Readonly<Record<number, readonly Operation[]>> = {
  0: ["no-op"],
  1: ["create"],
  2: ["read"],
  3: ["update"],
  5: ["delete"],
  6: ["delete", "create"],
  7: ["create", "delete"],
  8: ["forget"],
  9: ["create", "forget"],
  10: ["forget", "create"],
};

const REASONS = [
  undefined,
  "replace_because_tainted",
  "replace_by_request",
  "replace_because_cannot_update",
  "delete_because_no_resource_config",
  "delete_because_wrong_repetition",
  "delete_because_count_index",
  "delete_because_each_key",
  "delete_because_no_module",
  "replace_by_triggers",
  "read_because_config_unknown",
  "read_because_dependency_pending",
  "delete_because_no_move_target",
  "read_because_check_nested",
  "delete_because_enabled_false",
  "forgot_because_lifecycle_destroy_in_state",
  "forgot_because_lifecycle_destroy_in_config",
];

interface Reading {
  readonly values: ValueReader;
  readonly schemas: SchemaSource;
  readonly release: string | undefined;
  readonly addressOf: (text: string) => Address;
}

/** All of a plan but its configuration and backend. Nothing in the result is masked. */
export function readPlan(archive: Uint8Array, available: Schemas): Plan {
  const plan = openPlan(archive);
  const budget = new Budget();
  const schemas = available.forPlan(archive, budget);
  const state = planEntry(archive, "tfstate");
  const prior = state && !isEmpty(state) ? readState(priorState(state), schemas, budget) : NO_STATE;

  let size = 0;
  const addressOf = (text: string): Address => {
    const address = parseAddress(text);
    if (!address) throw unknownFormat("a change or check has no valid address, as in Terraform before 0.15");
    size += text.length * (1 + address.modules.length);
    checkSize("its summary", size, MAX_SUMMARY_BYTES);
    return address;
  };
  const values = new ValueReader(budget);
  const release = plan.text(PLAN.release) || undefined;
  const reading = { values, schemas, release, addressOf };
  const changesIn = (field: number): ResourceChange[] =>
    Array.from(plan.messages(field), (resource) => readChange(resource, reading))
      // As in OpenTofu's own output, a data source that is dropped is no change.
      .filter(({ address, operations }) => address.mode !== "data" || operations[0] !== "delete")
      .sort(compareObjects);
  const changes = changesIn(PLAN.changes);
  const outputs = Array.from(plan.messages(PLAN.outputs), (output) => readOutput(output, values));
  return {
    release,
    workspace: workspaceOf(plan),
    timestamp: plan.text(PLAN.timestamp) || undefined,
    mode: known(MODES, plan.number(PLAN.mode), "a planning mode"),
    errored: plan.number(PLAN.errored) !== 0,
    applyable: plan.number(PLAN.applyable) !== 0,
    complete: plan.number(PLAN.complete) !== 0,
    targeted: plan.has(PLAN.targets) || plan.has(PLAN.excludes),
    schemas,
    variables: readVariables(plan, values),
    changes: changes.filter(({ address }) => address.mode !== "ephemeral"),
    opened: changes.filter(({ address }) => address.mode === "ephemeral"),
    drift: changesIn(PLAN.drift),
    relevant: Array.from(plan.messages(PLAN.relevant), (one) => ({
      resource: one.text(1),
      attribute: readPath(one.message(2), values),
    })),
    outputs: outputs.sort((a, b) => compareStrings(a.name, b.name)),
    checks: Array.from(plan.messages(PLAN.checks), (check) => readCheck(check, reading)),
    prior,
    unread: { deferred: plan.all(PLAN.deferred).length, invocations: plan.all(PLAN.invocations).length },
  };
}

function readVariables(plan: Message, values: ValueReader): Map<string, Data> {
  return new Map(encodedVariables(plan).map(([name, bytes]) => [name, values.read(bytes, "dynamic").value]));
}

function priorState(entry: Uint8Array): Uint8Array {
  const file = recognise(entry);
  if (file.kind !== "state") throw damagedPlan("its tfstate entry is not a state");
  return file.bytes;
}

function readChange(resource: Message, { values, schemas, release, addressOf }: Reading): ResourceChange {
  const address = addressOf(resource.text(RESOURCE.address));
  const provider = providerName(resource.text(RESOURCE.provider));
  const schema = schemas(provider, address.mode, address.type);
  const change = resource.message(RESOURCE.change);
  const optional = (message: Message, field: number): Data | undefined =>
    message.has(field) ? (values.read(message.message(field).bytes(1), undefined).value ?? undefined) : undefined;
  const { operations, sides } = address.mode === "ephemeral" ? OPENED : readSides(change, values, schema?.type);
  const marked = (side: 0 | 1): Marked => {
    const { value } = sides[side];
    const marks = Array.from(change.messages(CHANGE.marks[side]), (path) => readPath(path, values));
    return {
      value,
      marks,
      schemaMarks: sensitivePaths(schema, value, !isAtLeast(release, "1.8")),
      identity: optional(change, CHANGE.identities[side]),
    };
  };
  const previous = resource.text(RESOURCE.previous);
  const importing = change.has(CHANGE.importing) ? change.message(CHANGE.importing) : undefined;
  return {
    ...{ address, provider, schema },
    deposed: resource.text(RESOURCE.deposed) || undefined,
    operations,
    before: marked(0),
    after: marked(1),
    previousAddress: previous !== "" && previous !== address.text ? previous : undefined,
    replacePaths: Array.from(resource.messages(RESOURCE.replacePaths), (path) => readPath(path, values)),
    // A reason only explains, so one from a later release does not stop the review.
    reason:
      resource.number(RESOURCE.reason) === 0 ? undefined : (REASONS[resource.number(RESOURCE.reason)] ?? "unknown"),
    importing: importing && { id: importing.text(1) || undefined, identity: optional(importing, 2) },
    generatedConfig: fromUtf8(change.bytes(CHANGE.generatedConfig)) || undefined,
  };
}

type Side = { readonly value: Data; readonly type: Type };

const NONE: Side = { value: null, type: undefined };
const OPENED = { operations: ["open"], sides: [NONE, NONE] } as const;

/** A change stores its value once where one side is null, or both are the same. */
function readSides(
  change: Message,
  values: ValueReader,
  type: Type,
): { operations: readonly Operation[]; sides: readonly [Side, Side] } {
  const operations = known(OPERATIONS, change.number(CHANGE.action), "an action");
  const stored = Array.from(change.messages(CHANGE.values), (value) => values.read(value.bytes(1), type));
  const [first, second, third] = stored;
  const alone = operations.length === 1 && first && !second ? operations[0] : undefined;
  if (first && second && !third) return { operations, sides: [first, second] };
  if (first && alone === "no-op") return { operations, sides: [first, first] };
  if (first && alone === "create") return { operations, sides: [NONE, first] };
  if (first && (alone === "delete" || alone === "forget")) return { operations, sides: [first, NONE] };
  throw damagedPlan(`a change has ${stored.length} values, which does not fit its action`);
}

function readOutput(output: Message, values: ValueReader): OutputChange {
  const { operations, sides } = readSides(output.message(2), values, "dynamic");
  return { name: output.text(1), operations, before: sides[0].value, ...sides[1], sensitive: output.number(3) !== 0 };
}

/** A path is cut at a step that is no name or index, such as a set's element. It then covers the whole collection. */
function readPath(path: Message, values: ValueReader): Path {
  const steps: Step[] = [];
  for (const step of path.messages(1)) {
    const key = step.has(2) ? values.read(step.message(2).bytes(1), "dynamic").value : step.text(1);
    if (typeof key !== "string" && typeof key !== "number") break;
    steps.push(key);
  }
  return steps;
}

function readCheck(check: Message, { addressOf }: Reading): Check {
  return {
    kind: known(CHECK_KINDS, check.number(1), "a kind of check"),
    address: addressOf(check.text(2)),
    status: known(CHECK_STATUSES, check.number(3), "a check result"),
    instances: Array.from(check.messages(4), (instance) => ({
      address: addressOf(instance.text(1)),
      status: known(CHECK_STATUSES, instance.number(2), "a check result"),
      messages: instance.all(3).map(fromUtf8),
    })),
  };
}

function known<T>(table: Readonly<Record<number, T | undefined>>, code: number, what: string): T {
  const found = table[code];
  if (found === undefined) throw unknownFormat(`it has ${what} numbered ${code}`);
  return found;
}
