import { type ErrorReport, errorReport } from "../core/error-report.ts";
import { asNote, type Concern, type Finding, type Findings, fails, Stopped, warningsOf } from "../core/findings.ts";
import { type Accepting, findingsFor } from "../deployments/acceptance.ts";
import { claimedKind, type Recognised } from "../format/recognise.ts";
import type { Discovery } from "../inventory/finding/discover.ts";
import type { Inventory } from "../inventory/inventory.ts";
import { type Failure, type NotCovered, type StateRef, subjectOf } from "../inventory/reference.ts";

/** What every result says of its file. It is plain data, and holds no secret. */
export interface FileReport {
  /** A path from the working folder, or a URL. */
  readonly location: string;
  /** The folder of the root module whose key it has. */
  readonly root: string | null;
  /** The name of its deployment. For a plain folder, that is the folder. */
  readonly deployment: string | null;
  readonly workspace: string | null;
  readonly kind: "state" | "plan" | null;
  readonly error: ErrorReport | null;
}

/** `workspace` is one that opening or writing the file showed. */
export function reportOn(ref: StateRef | Failure, file?: Recognised, workspace?: string): FileReport {
  const claim = "claim" in ref ? ref.claim : undefined;
  const deployment = "claim" in ref ? (claim?.basis === "unclaimed" ? undefined : claim?.deployment) : ref.deployment;
  return {
    location: ref.label,
    root: deployment?.folder.name ?? null,
    deployment: deployment?.name ?? null,
    workspace: workspace ?? claim?.workspace ?? null,
    kind: file ? claimedKind(file) : null,
    error: null,
  };
}

/** What every summary says of the run as a whole. */
export interface Coverage {
  /** All that the run saw and did not examine, the failures of discovery included. */
  readonly notCovered: readonly { readonly location: string; readonly reason: string }[];
  /** Every stop and note, with those that were accepted. */
  readonly findings: readonly Finding[];
  /** The notes among them that were not accepted, a line each. */
  readonly warnings: readonly string[];
}

/** Tells whether a gap fails the run. Any other gap is a note. */
export type Gravity = (gap: NotCovered) => boolean;

/** A command that writes fails only if it missed a deployment. */
export const MISSED_DEPLOYMENTS: Gravity = ({ isDeployed = false }) => isDeployed;

/** Notes what discovery passed over, and the deployments that have no state. */
export function noteCoverage(
  findings: Findings,
  { notCovered, unmatched, stateless }: Pick<Discovery, "notCovered" | "unmatched" | "stateless">,
  isStop?: Gravity,
): void {
  noteGaps(
    findings,
    notCovered.filter(({ isChosen }) => !isChosen),
    isStop,
  );
  for (const { name, inputs } of stateless) {
    // A pattern stands for workspaces that come and go.
    const isPromised = isStop && inputs.declared?.source === "manifest" && !inputs.declared.workspaces;
    const hint = "if it has been applied, its backend's settings or its workspace are not the ones that tofu gets";
    const concern = { code: "no-state", message: "it has no state", hint } as const;
    findings.add(isPromised ? concern : asNote(concern), { location: name, deployment: name });
  }
  for (const glob of unmatched) {
    const message = `the exclude pattern ${glob} matches nothing`;
    findings.add({
      code: "unmatched-pattern",
      message,
      hint: "it is matched against paths and URLs, as `tofucrypt list` prints them",
    });
  }
}

export function noteGaps(findings: Findings, gaps: readonly NotCovered[], isStop: Gravity = () => false): void {
  for (const gap of gaps) {
    const concern = { code: "not-covered", message: `it ${gap.reason}`, hint: gap.hint } as const;
    findings.add(!gap.isNote && isStop(gap) ? concern : asNote(concern), { location: gap.location });
  }
}

export function coverageReport(
  { failures, notCovered }: Pick<Discovery, "failures" | "notCovered">,
  found: Findings,
): Coverage {
  const findings = found.list();
  return {
    notCovered: [
      ...failures.map(({ label, error }) => ({ location: label, reason: errorReport(error, label).message })),
      ...notCovered.flatMap(({ location, reason, isChosen }) => (isChosen ? { location, reason: `it ${reason}` } : [])),
      ...findings.flatMap(({ code, level, locations, message }) =>
        code === "not-covered" || (code === "no-state" && level === "stop")
          ? locations.map((location) => ({ location, reason: message }))
          : [],
      ),
    ],
    findings,
    warnings: warningsOf(findings),
  };
}

/** The findings of a command that only reads `ref`. Throws if one of them fails the run. */
export function judgeReading(
  inventory: Inventory,
  ref: StateRef,
  concerns: readonly Concern[],
  call: Accepting & { readonly strict?: boolean | undefined },
): Finding[] {
  const findings = findingsFor(inventory, call);
  const all = concerns.map((concern) => findings.add(concern, subjectOf(ref)));
  const [first, ...more] = all.filter((finding) => fails(finding, call.strict));
  if (first) throw new Stopped([first, ...more]);
  return all;
}

export function countBy<Key extends string>(keys: readonly Key[]): Record<Key, number> {
  return Object.fromEntries(keys.map((key) => [key, 0])) as Record<Key, number>;
}
