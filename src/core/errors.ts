/** What went wrong, for programs. Codes are stable; the text of a message is not. */
export type ErrorCode =
  | "usage"
  | "config"
  | "missing-variable"
  /** Not a state, a plan or an envelope, or a damaged one. */
  | "malformed"
  | "limit"
  | "io"
  /** A key service, a backend or an external program failed, so nothing is known about the key. */
  | "service"
  /** A well-formed envelope that no method opens: a wrong key or altered ciphertext. */
  | "wrong-key"
  /** The request is understood, but would weaken or lose something. */
  | "refused"
  | "locked"
  /** The stored file changed between our read and our write. */
  | "conflict";

export interface ErrorExtras {
  /** What to do next. */
  readonly hint?: string | undefined;
  /** Further lines, such as one for each method that was tried. */
  readonly details?: readonly string[] | undefined;
  readonly outage?: Outage | undefined;
}

/** A fault of a service or a credential, which other states are likely to meet too. */
export interface Outage {
  readonly reason: string;
  /** The batch had given up on that service already, so no request was made. */
  readonly isKnown?: boolean;
}

/**
 * Every expected failure. The message, hint and details never hold a key, passphrase, token or state value.
 * It has no `cause` on purpose: errors of SDKs carry whole requests, credentials included.
 */
export class TofucryptError extends Error {
  override readonly name: string = "TofucryptError";
  readonly code: ErrorCode;
  readonly hint: string | undefined;
  readonly details: readonly string[];
  readonly outage: Outage | undefined;

  constructor(code: ErrorCode, message: string, extras: ErrorExtras = {}) {
    super(message);
    this.code = code;
    this.hint = extras.hint;
    this.details = extras.details ?? [];
    this.outage = extras.outage;
  }
}

/** The credentials are good, but a permission is missing. Some callers can do without it. */
export class AccessDenied extends TofucryptError {
  /** The label of the stored object, where the message names one. */
  readonly resource: string | undefined;

  constructor(message: string, hint: string, resource?: string) {
    super("service", message, { hint });
    this.resource = resource;
  }
}

/** An error whose message begins with the file or block that it is about. `about` makes one. */
export class ErrorAbout extends TofucryptError {
  readonly subject: string;
  /** The message without the subject. */
  readonly problem: string;

  constructor(subject: string, error: TofucryptError) {
    super(error.code, `${subject}: ${error.message}`, error);
    this.subject = subject;
    this.problem = error.message;
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is TofucryptError {
  return error instanceof TofucryptError && codes.includes(error.code);
}

export function outageOf(error: unknown): Outage | undefined {
  return error instanceof TofucryptError ? error.outage : undefined;
}

/** The same error, with the file or block that it is about in front. Other errors pass unchanged. */
export function about(subject: string, error: unknown): unknown {
  // Findings name their own locations.
  if (!(error instanceof TofucryptError) || "findings" in error) return error;
  return error instanceof ErrorAbout && error.subject === subject ? error : new ErrorAbout(subject, error);
}

export function configError(message: string, hint: string): TofucryptError {
  return new TofucryptError("config", message, { hint });
}

export function refusal(message: string, hint: string): TofucryptError {
  return new TofucryptError("refused", message, { hint });
}

export function usageError(message: string, hint: string): TofucryptError {
  return new TofucryptError("usage", message, { hint });
}
