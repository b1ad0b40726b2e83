import { AccessDenied, ErrorAbout, type ErrorCode, TofucryptError } from "./errors.ts";
import { Stopped } from "./findings.ts";
import { outOfMemory } from "./system-error.ts";

/** An error as plain data, which holds no secret. */
export interface ErrorReport {
  /** "internal" is a bug of ours. */
  readonly code: ErrorCode | "internal";
  readonly message: string;
  readonly details: readonly string[];
  readonly hint: string | null;
  /** The fault is that of a service or a credential, and not of this file. */
  readonly isOutage?: true;
}

/**
 * `labels` are the names of the file that the caller reports on. The message does not repeat them, so one cause reads the
 * same for many files. The text of an error that we did not word may quote anything, so only its class is kept.
 */
export function errorReport(error: unknown, ...labels: readonly (string | undefined)[]): ErrorReport {
  const shortage = outOfMemory(error);
  if (shortage) return errorReport(shortage);
  if (error instanceof TofucryptError) {
    const { code, details, hint = null } = error;
    return {
      code,
      message: messageWithout(labels, error),
      details,
      hint,
      ...(error.outage && { isOutage: true }),
    };
  }
  return {
    code: "internal",
    message: `unexpected ${error instanceof Error ? error.name : "failure"}`,
    details: [],
    hint: "this is a bug in tofucrypt; please report it, with the output of --verbose",
  };
}

function messageWithout(labels: readonly (string | undefined)[], error: TofucryptError): string {
  if (error instanceof ErrorAbout && labels.includes(error.subject)) return error.problem;
  const [finding] = error instanceof Stopped ? error.findings : [];
  if (finding?.locations.length === 1 && labels.includes(finding.locations[0])) return finding.message;
  if (error instanceof AccessDenied && error.resource && labels.includes(error.resource)) return "access denied to it";
  return error.message;
}
