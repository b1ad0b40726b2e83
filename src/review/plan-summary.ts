import { compareStrings } from "../hcl/index.ts";
import { pathText } from "./data.ts";
import { Comparer, type ValueChange } from "./differences.ts";
import { type Json, toJson } from "./json.ts";
import type { Check, Operation, Plan, ResourceChange } from "./model.ts";

export type Action = "create" | "update" | "replace" | "delete" | "read" | "import" | "move" | "forget";

/** What happens to one object of a resource. */
export interface ObjectChange {
  readonly address: string;
  /** One resource can be imported or moved, and changed as well. */
  readonly actions: readonly Action[];
  /** The key of an old object that a replacement left behind. */
  readonly deposed: string | null;
  /** The paths that change, where the object is there both before and after. A path stops at a masked value. */
  readonly attributes: readonly string[];
  /** Why values that have no mark are masked too, if they are. */
  readonly maskedBecause: string | null;
  /** Only where values were asked for. */
  readonly values?: readonly ValueChange[];
}

export interface PlannedChange extends ObjectChange {
  readonly previousAddress: string | null;
  /** The paths whose change forces a replacement. */
  readonly replacePaths: readonly string[];
  /** As `action_reason` in OpenTofu's JSON, such as "replace_because_tainted". */
  readonly reason: string | null;
  readonly createBeforeDestroy: boolean;
}

export interface ChangedOutput {
  readonly name: string;
  readonly action: Action;
  /** Only where values were asked for. */
  readonly values?: readonly ValueChange[];
}

export interface FailedCheck {
  readonly address: string;
  /** "error" means that its condition could not be evaluated. */
  readonly status: "fail" | "error";
  /** Only where values were asked for, since a message may quote one. */
  readonly messages?: readonly Json[];
}

export interface PlanSummary {
  readonly release: string | null;
  /** Of the state that it was planned against. */
  readonly serial: number | null;
  readonly lineage: string | null;
  readonly workspace: string | null;
  readonly mode: "normal" | "destroy" | "refresh-only";
  /** It was made with `-target` or `-exclude`, so the configuration may ask for more changes than it has. */
  readonly targeted: boolean;
  /** Planning failed midway, so it cannot be applied and its changes may be incomplete. */
  readonly errored: boolean;
  readonly hasChanges: boolean;
  readonly changes: readonly PlannedChange[];
  readonly totals: Readonly<Record<"import" | "add" | "change" | "destroy" | "forget", number>>;
  readonly outputs: readonly ChangedOutput[];
  /** What was changed outside OpenTofu since the last apply. */
  readonly drift: readonly PlannedChange[];
  readonly failedChecks: readonly FailedCheck[];
}

/** `plan` is masked. */
export function summarisePlan(plan: Plan, withValues: boolean): PlanSummary {
  const comparer = new Comparer(withValues);
  const summarise = (changes: readonly ResourceChange[]): PlannedChange[] =>
    changes.flatMap((change) => plannedChange(change, comparer)).sort(byAddress);
  const changes = summarise(plan.changes);
  const outputs = plan.outputs.flatMap(({ name, operations, before, value }) =>
    actionsOf(operations).map((action) => ({
      name,
      action,
      ...(withValues && { values: comparer.compare(before, value).values }),
    })),
  );
  const count = (...wanted: Action[]): number =>
    changes.filter(({ actions }) => actions.some((action) => wanted.includes(action))).length;
  const { mode, targeted, errored, prior } = plan;
  return {
    release: plan.release ?? null,
    serial: prior.serial ?? null,
    lineage: prior.lineage ?? null,
    workspace: plan.workspace ?? null,
    mode,
    targeted,
    errored,
    hasChanges: hasChanges(plan),
    changes,
    totals: {
      import: count("import"),
      add: count("create", "replace"),
      change: count("update"),
      destroy: count("delete", "replace"),
      forget: count("forget"),
    },
    outputs,
    drift: summarise(reportedDrift(plan)),
    failedChecks: plan.checks.flatMap((check) => failuresOf(check, withValues)).sort(byAddress),
  };
}

export function hasChanges({ mode, drift, changes, outputs, unread }: Plan): boolean {
  return (
    (mode === "refresh-only" && drift.length > 0) ||
    unread.invocations > 0 ||
    changes.some(({ importing, previousAddress }) => importing || previousAddress) ||
    [...changes, ...outputs].some(({ operations }) => operations[0] !== "no-op")
  );
}

/** A mere move is drift only to a refresh-only plan. Any other plan has it among its changes. */
export function reportedDrift({ drift, mode }: Plan): readonly ResourceChange[] {
  return drift.filter(({ operations }) => mode === "refresh-only" || operations[0] !== "no-op");
}

export function byAddress(a: { address: string }, b: { address: string }): number {
  return compareStrings(a.address, b.address);
}

function plannedChange(change: ResourceChange, comparer: Comparer): PlannedChange[] {
  const { operations, importing, previousAddress, before, after } = change;
  const own = actionsOf(operations);
  const actions: Action[] = [
    ...(importing ? (["import"] as const) : []),
    ...(previousAddress ? (["move"] as const) : []),
    ...own,
  ];
  if (actions.length === 0) return [];
  return [
    {
      address: change.address.text,
      actions,
      previousAddress: previousAddress ?? null,
      deposed: change.deposed ?? null,
      replacePaths: [...new Set(change.replacePaths.map((path) => pathText(path)))].sort(compareStrings),
      reason: change.reason ?? null,
      createBeforeDestroy: operations.join() === "create,delete",
      maskedBecause: change.maskedBecause ?? null,
      ...comparer.compare(before.value, after.value),
    },
  ];
}

function actionsOf(operations: readonly Operation[]): Action[] {
  return operations.includes("create") && operations.includes("delete")
    ? ["replace"]
    : operations.filter((operation) => operation !== "no-op" && operation !== "open");
}

function failuresOf({ instances, ...whole }: Check, withValues: boolean): FailedCheck[] {
  return (instances.length > 0 ? instances : [{ ...whole, messages: [] }]).flatMap(({ address, status, messages }) =>
    status === "fail" || status === "error"
      ? [{ address: address.text, status, ...(withValues && { messages: messages.map(toJson) }) }]
      : [],
  );
}
