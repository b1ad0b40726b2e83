// Takes the place of two things in yargs that each cost milliseconds at every start.

/** yargs parses a signature for each call that we make to it, to check what the type checker has checked. */
export function argsert(): void {}

// Node's `assert` is slow to load, and yargs needs only these.

export function strictEqual(actual: unknown, expected: unknown, message?: string): void {
  if (!Object.is(actual, expected)) throw new Error(message);
}

export function notStrictEqual(actual: unknown, expected: unknown, message?: string): void {
  if (Object.is(actual, expected)) throw new Error(message);
}
