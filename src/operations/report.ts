import { type ErrorCode, TofucryptError } from "../core/errors.ts";
import { outOfMemory } from "../core/system-error.ts";
import { claimedKind, type Recognised } from "../format/recognise.ts";
import type { Discovery } from "../inventory/finding/discover.ts";
import type { Failure, NotCovered, StateRef } from "../inventory/reference.ts";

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

export interface ErrorReport {
  /** "internal" is a bug of ours. */
  readonly code: ErrorCode | "internal";
  readonly message: string;
  readonly details: readonly string[];
  readonly hint: string | null;
}

/** `workspace` is one that opening or writing the file showed. */
export function reportOn(ref: StateRef | Failure, file?: Recognised, workspace?: string): FileReport {
  const claim = "claim" in ref ? ref.claim : undefined;
  const deployment = "claim" in ref ? ref.claim.deployment : ref.deployment;
  return {
    location: ref.label,
    root: deployment?.folder.name ?? null,
    deployment: deployment?.name ?? null,
    workspace: workspace ?? claim?.workspace ?? null,
    kind: file ? claimedKind(file) : null,
    error: null,
  };
}

/** The text of an error that we did not word may quote anything, so only its class is kept. */
export function errorReport(error: unknown, label?: string): ErrorReport {
  const shortage = outOfMemory(error);
  if (shortage) return errorReport(shortage);
  if (error instanceof TofucryptError) {
    const { code, message, details, hint = null } = error;
    return {
      code,
      message: label && message.startsWith(`${label}: `) ? message.slice(`${label}: `.length) : message,
      details,
      hint,
    };
  }
  return {
    code: "internal",
    message: `unexpected ${error instanceof Error ? error.name : "failure"}`,
    details: [],
    hint: "this is a bug in tofucrypt; please report it, with the output of --verbose",
  };
}

export interface Coverage {
  /** All that the run saw and did not examine, the failures of discovery included. */
  readonly notCovered: readonly { readonly location: string; readonly reason: string }[];
}

/** What discovery did not cover, with `more` that turned up since. Each guess is a warning too. */
export function coverageReport(
  { failures, notCovered, warnings }: Pick<Discovery, "failures" | "notCovered" | "warnings">,
  more: readonly NotCovered[] = [],
): Coverage & { readonly warnings: string[] } {
  const distinct = [...new Map(more.map((gap) => [`${gap.location} ${gap.reason}`, gap]))];
  return {
    notCovered: [
      ...failures.map(({ label, error }) => ({ location: label, reason: errorReport(error, label).message })),
      ...[...notCovered, ...distinct.map(([, gap]) => gap)].map(({ location, reason }) => ({
        location,
        reason: `it ${reason}`,
      })),
    ],
    warnings: [...warnings, ...distinct.map(([sentence]) => sentence)],
  };
}

export function countBy<Key extends string>(keys: readonly Key[]): Record<Key, number> {
  return Object.fromEntries(keys.map((key) => [key, 0])) as Record<Key, number>;
}

/** A remark that holds for `count` files, of which `first` is named. */
export function aboutFiles(first: string, count: number, remark: string): string {
  return `${first}${count > 1 ? ` and ${count - 1} more` : ""}: ${remark}`;
}
