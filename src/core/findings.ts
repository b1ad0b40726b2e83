import { TofucryptError } from "./errors.ts";
import { memo } from "./memo.ts";

// Every command has one kind of doubt: a finding. A stop holds back the states that it names, and fails the run. A note
// is said once, and the run goes on. docs/findings.md explains each code. Scripts rely on the codes, so none changes.

export const FINDING_LEVELS = {
  // Whose key a state would get.
  "key-overridden": "stop",
  "key-ambiguous": "stop",
  "key-unproven": "stop",
  "key-unchanged": "stop",
  "key-in-git": "stop",
  // Who could no longer use it.
  "tofu-would-fail": "stop",
  "runs-terraform": "stop",
  "reader-locked-out": "stop",
  // What a write could lose.
  "no-lock": "stop",
  "digest-mismatch": "stop",
  "new-state": "stop",
  "older-state": "stop",
  "other-lineage": "stop",
  "member-skipped": "stop",
  // What would let someone with no key forge or weaken a file.
  "unsafe-chain": "stop",
  "old-format": "stop",
  unauthenticated: "stop",
  // What an audit finds in one file.
  plaintext: "stop",
  fallback: "stop",
  unreadable: "stop",
  "mid-rewrite": "stop",
  "plaintext-beside": "stop",
  "weak-pbkdf2": "stop",
  "key-not-allowed": "stop",
  "old-key-version": "stop",
  "too-old": "stop",
  "other-members": "stop",
  "old-key-opens": "stop",
  // What an audit finds in a fleet.
  unclaimed: "stop",
  "no-state": "stop",
  "secret-live": "stop",
  "writes-plaintext": "stop",
  // What would be lost with a key that is removed.
  "key-in-use": "stop",
  // What would mislead a policy that reads a plan's JSON.
  "uncertain-json": "stop",
  "masked-json": "stop",
  // What a run did not do, or could not check.
  "not-covered": "stop",
  "reader-unknown": "stop",
  "unmatched-pattern": "note",
  "unused-variable": "note",
  "left-as-is": "note",
  locked: "note",
  "key-not-revoked": "note",
  "member-unchecked": "note",
  "key-version-unknown": "note",
  "version-survives": "stop",
  // What is worth changing.
  "weak-configuration": "note",
  "saved-credentials": "note",
  "secrets-incomplete": "note",
  "passphrase-in-plan": "note",
  "not-utf8": "note",
  "backend-caveat": "note",
} as const;

export type FindingCode = keyof typeof FINDING_LEVELS;

export function isFindingCode(code: string): code is FindingCode {
  return Object.hasOwn(FINDING_LEVELS, code);
}

/** What one check has to say. It holds no secret, and names no state, so that it reads the same for many. */
export interface Concern {
  readonly code: FindingCode;
  /** The evidence. It follows a location and a colon. */
  readonly message: string;
  /** The fix. */
  readonly hint?: string | undefined;
  /** Set where no harm follows in this run, although the code is a stop's. */
  readonly level?: "note" | undefined;
  /** `--same-key` accepts it, although its code is not key-ambiguous. */
  readonly isAboutSharing?: boolean | undefined;
}

export function asNote(concern: Concern): Concern {
  return { ...concern, level: "note" };
}

/** One concern, with every place that it applies to. */
export interface Finding {
  readonly code: FindingCode;
  readonly level: "stop" | "note";
  readonly message: string;
  readonly hint: string | null;
  /** Empty where it is about the run as a whole. */
  readonly locations: readonly string[];
  /** The flag that accepted it, or the manifest's reason. */
  readonly accepted: string | null;
}

export interface Subject {
  readonly location: string;
  readonly deployment?: string | null | undefined;
}

/** Gives the reason for which the user lets a concern through, if they do. */
export type Acceptance = (concern: Concern, subject: Subject | undefined) => string | undefined;

/** Whether it fails a run. With `strict`, a note does too. */
export function fails({ level, accepted }: Finding, strict: boolean | undefined): boolean {
  return accepted === null && (level === "stop" || strict === true);
}

/** A run's findings, each once. */
export class Findings {
  readonly #accept: Acceptance;
  readonly #all = new Map<string, { readonly finding: Finding; readonly locations: Set<string> }>();

  constructor(accept: Acceptance) {
    this.#accept = accept;
  }

  /** The finding that a concern would be for this subject alone. It records nothing. */
  judge(concern: Concern, subject?: Subject): Finding {
    const { code, message, hint = null, level = FINDING_LEVELS[code] } = concern;
    const accepted = this.#accept(concern, subject) ?? null;
    return { code, level, message, hint, locations: subject ? [subject.location] : [], accepted };
  }

  add(concern: Concern, subject?: Subject): Finding {
    const finding = this.judge(concern, subject);
    const key = JSON.stringify({ ...finding, locations: undefined });
    const { locations } = memo(this.#all, key, () => ({ finding, locations: new Set<string>() }));
    if (subject) locations.add(subject.location);
    return finding;
  }

  /** The stops first. The order does not depend on which file was examined first. */
  list(): Finding[] {
    const order = ({ level, locations, code, message }: Finding): string =>
      [level === "stop" ? 0 : 1, locations[0], code, message].join("\0");
    return Array.from(this.#all.values(), ({ finding, locations }) => ({
      ...finding,
      locations: [...locations].sort(),
    })).sort((a, b) => (order(a) < order(b) ? -1 : 1));
  }
}

/** These can be about the working folder itself, which they call "it". The others need no "." in front. */
const NEED_A_SUBJECT: readonly FindingCode[] = ["not-covered", "no-state", "key-in-use"];

/** As in "a.tfstate and 2 more: it is locked". */
export function sentenceOf({ code, locations: [first, ...more], message }: Finding): string {
  if (first === undefined) return message;
  if (first === "." && more.length === 0) return NEED_A_SUBJECT.includes(code) ? `this folder: ${message}` : message;
  return `${first}${more.length > 0 ? ` and ${more.length} more` : ""}: ${message}`;
}

/** The notes that were not accepted, a line each, as a summary's `warnings` has them. */
export function warningsOf(findings: readonly Finding[]): string[] {
  return findings.filter(({ level, accepted }) => level === "note" && accepted === null).map(sentenceOf);
}

/** Findings held a write back, and nothing was written. */
export class Stopped extends TofucryptError {
  readonly findings: readonly Finding[];

  constructor(findings: readonly [Finding, ...Finding[]]) {
    const [first, ...more] = findings;
    super("refused", sentenceOf(first), {
      details: more.map(({ message }) => message),
      hint: first.hint ?? `accept ${first.code} to go ahead`,
    });
    this.findings = findings;
  }
}
