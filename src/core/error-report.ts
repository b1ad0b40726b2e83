import { type ErrorCode, TofucryptError } from "./errors.ts";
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
