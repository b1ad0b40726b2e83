import type { Diff, Side } from "../../operations/diff.ts";
import type { Summary } from "../../operations/show.ts";
import type {
  Action,
  ChangedOutput,
  FailedCheck,
  ObjectChange,
  PlannedChange,
  PlanSummary,
} from "../../review/plan-summary.ts";
import type { StateDifference } from "../../review/state-diff.ts";
import { plural } from "../batch-output.ts";
import { type Line, type Sign, valueLines } from "./value-lines.ts";

// What `show` and `diff` say, apart from how a terminal or Markdown lays it out.

export interface Page {
  /** Our own words and numbers, so safe anywhere. All else but the titles holds users' text. */
  readonly headline: string;
  /** A terminal shows the end of a page, so that is where the headline usually goes. */
  readonly headlineFirst?: boolean;
  readonly facts: readonly string[];
  readonly sections: readonly Section[];
}

export interface Section {
  readonly title: string;
  /** The module that it is about. */
  readonly name?: string;
  /** It gets room in a comment before all else. */
  readonly isUrgent?: boolean;
  readonly entries: readonly Entry[];
}

export interface Entry {
  /** Absent in the list of what a state holds. */
  readonly actions?: readonly string[];
  readonly name: string;
  readonly details: readonly Line[];
}

const SIGNS: Readonly<Record<string, Sign>> = {
  create: "+",
  delete: "-",
  replace: "!",
  update: "!",
  fail: "-",
  error: "-",
};

const REASONS: Readonly<Record<string, string>> = {
  replace_because_tainted: "it is tainted",
  replace_by_request: "-replace asks for it",
  replace_by_triggers: "replace_triggered_by asks for it",
  delete_because_no_resource_config: "it is not in the configuration",
  delete_because_wrong_repetition: "its key does not fit its count or for_each",
  delete_because_count_index: "its index is beyond count",
  delete_because_each_key: "its key is not in for_each",
  delete_because_no_module: "its module is not in the configuration",
  delete_because_no_move_target: "it is moved to an address that is not in the configuration",
  delete_because_enabled_false: "enabled is false",
  read_because_config_unknown: "its configuration is known only after apply",
  read_because_dependency_pending: "it depends on something that changes",
  read_because_check_nested: "a check block uses it",
};

export function signOf({ actions = [] }: Entry): Sign {
  return actions.map((action) => SIGNS[action]).find(Boolean) ?? " ";
}

export function summaryPage(summary: Summary): Page {
  const { location, encrypted, kind, release, serial, lineage } = summary;
  const facts = [
    `${location}: ${encrypted ? "encrypted" : "plaintext"} ${kind}, written by release ${release ?? "unknown"}`,
    `${kind === "plan" ? "prior state: " : ""}serial ${serial ?? "none"}, lineage ${lineage ?? "none"}`,
  ];
  if (summary.kind === "plan") {
    return page(totals(summary), [...facts, ...planFacts(summary)], planEntries(summary));
  }
  const { resources, outputs, values } = summary;
  const named = (name: string): Entry => ({ name, details: [] });
  const held = ({ name, details }: Entry): Entry => ({
    name,
    details: details.map(({ text }) => ({ sign: " ", text })),
  });
  return page(`State: ${plural(resources.length, "resource")}, ${plural(outputs.length, "output")}.`, facts, {
    Resources:
      values?.changes.map((change) => held(objectEntry(change))) ??
      resources.map(({ address, sensitiveAttributes: names }) =>
        named(names.length > 0 ? `${address} (sensitive: ${names.join(", ")})` : address),
      ),
    Outputs:
      values?.outputs.map((output) => held(outputEntry(output))) ??
      outputs.map(({ name, sensitive }) => named(sensitive ? `${name} (sensitive)` : name)),
  });
}

export function diffPage(diff: Diff): Page {
  const fact = (name: string, { location, serial, lineage }: Side): string =>
    `${name}: ${location}, serial ${serial ?? "none"}, lineage ${lineage ?? "none"}`;
  const count = (action: Action): number => diff.changes.filter(({ actions }) => actions.includes(action)).length;
  const headline = diff.hasChanges
    ? `Resources: ${count("create")} added, ${count("update")} changed, ${count("delete")} removed. Outputs: ${diff.outputs.length} changed.`
    : "No differences.";
  const entry = (change: StateDifference["changes"][number]): Entry =>
    objectEntry(
      change,
      [change.tainted && "tainted"],
      change.metadata.length > 0 ? [`also differs in: ${change.metadata.join(", ")}`] : [],
    );
  return page(headline, [fact("old", diff.old), fact("new", diff.new)], {
    Resources: diff.changes.map(entry),
    Outputs: diff.outputs.map(outputEntry),
  });
}

function page(headline: string, facts: readonly string[], sections: Readonly<Record<string, readonly Entry[]>>): Page {
  const filled = Object.entries(sections).flatMap(([title, entries]) =>
    entries.length > 0 ? [{ title, entries }] : [],
  );
  return { headline, facts, sections: filled };
}

export function planEntries(
  plan: PlanSummary,
): Record<"Resources" | "Outputs" | "Failed checks" | "Changed outside OpenTofu", Entry[]> {
  return {
    Resources: plan.changes.map(plannedEntry),
    Outputs: plan.outputs.map(outputEntry),
    "Failed checks": plan.failedChecks.map(checkEntry),
    "Changed outside OpenTofu": plan.drift.map(plannedEntry),
  };
}

function planFacts({ workspace, targeted }: PlanSummary): string[] {
  return [
    ...(workspace === null ? [] : [`workspace: ${workspace}`]),
    ...(targeted ? ["targeted: it was made with -target or -exclude, so other changes may be pending"] : []),
  ];
}

function plannedEntry(change: PlannedChange): Entry {
  const { previousAddress, createBeforeDestroy, replacePaths, reason } = change;
  const forced = replacePaths.length > 0 ? [`replacement forced by: ${replacePaths.join(", ")}`] : [];
  const because = reason && reason !== "replace_because_cannot_update" ? [`reason: ${REASONS[reason] ?? reason}`] : [];
  const remarks = [previousAddress && `from ${previousAddress}`, createBeforeDestroy && "create before destroy"];
  return objectEntry(change, remarks, [...forced, ...because]);
}

function objectEntry(
  { address, actions, deposed, attributes, values, maskedBecause }: ObjectChange,
  remarks: readonly (string | false | null)[] = [],
  notes: readonly string[] = [],
): Entry {
  const brackets = [...remarks, deposed && `deposed object ${deposed}`].flatMap((remark) =>
    remark ? ` (${remark})` : [],
  );
  const changed = !values && attributes.length > 0 ? [`changes: ${attributes.join(", ")}`] : [];
  const masked = values?.length && maskedBecause ? [`some unmarked values are masked too, since ${maskedBecause}`] : [];
  const said = [...notes, ...changed, ...masked].map(
    (text): Line => ({ sign: " ", text: values ? `# ${text}` : text }),
  );
  return { actions, name: address + brackets.join(""), details: [...said, ...(values ?? []).flatMap(valueLines)] };
}

function outputEntry({ name, action, values = [] }: ChangedOutput): Entry {
  const inOutput = (path: string): string => (path === "" || path.startsWith("[") ? name + path : `${name}.${path}`);
  return {
    actions: [action],
    name,
    details: values.flatMap((value) => valueLines({ ...value, path: inOutput(value.path) })),
  };
}

function checkEntry({ address, status, messages = [] }: FailedCheck): Entry {
  const lines = messages.flatMap((message) => String(message).split("\n"));
  return { actions: [status], name: address, details: lines.map((text) => ({ sign: " ", text })) };
}

/** In OpenTofu's words. */
export function totals({
  totals,
  errored,
  hasChanges,
}: Pick<PlanSummary, "totals" | "errored" | "hasChanges">): string {
  const counts = Object.entries(totals).filter(
    ([name, count]) => count > 0 || (name !== "import" && name !== "forget"),
  );
  const line = hasChanges ? `Plan: ${counts.map(([name, count]) => `${count} to ${name}`).join(", ")}.` : "No changes.";
  return errored
    ? `Planning failed, so this plan is incomplete and cannot be applied.${hasChanges ? ` ${line}` : ""}`
    : line;
}
