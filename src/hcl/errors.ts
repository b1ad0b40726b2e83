/**
 * A failure that OpenTofu has too, so `try`, `can` and an unchosen branch absorb it. The evaluator adds the position.
 * The message never quotes a value, which may be the passphrase.
 */
export class ValueError extends Error {
  readonly hint: string | undefined;

  constructor(message: string, hint?: string) {
    super(message);
    this.hint = hint;
  }
}

/**
 * OpenTofu would give an answer that we cannot reproduce. Nothing absorbs it: taking the next argument of `try` would
 * derive another key than OpenTofu does.
 */
export class Unsupported extends Error {}

/** More work or memory than we allow. */
export class OverLimit extends Unsupported {}
