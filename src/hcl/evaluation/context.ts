import { OverLimit, Unsupported, ValueError } from "../errors.ts";
import type { Files, Functions } from "../functions/contract.ts";
import { MAX_NESTING, MAX_STEPS, TOO_SLOW } from "../limits.ts";
import { sizeOf } from "../size.ts";
import { errorAt, limitAt, type Position, tooDeep } from "../syntax/source.ts";
import type { Expression } from "../syntax/tree.ts";
import { ANY, type Type, type Value } from "../value.ts";
import { convertPartial, isNull, unknown } from "./unknown.ts";

export interface Scope {
  readonly variables: ReadonlyMap<string, Value>;
  /** Needed for every call but `try` and `can`. */
  readonly functions?: Functions | undefined;
  readonly files?: Files | undefined;
  /** Told of each call whose result differs from run to run, unless it is in a branch that is not chosen. */
  onImpure?(functionName: string): void;
}

export interface Work {
  steps: number;
}

/** An error that OpenTofu has too, and that something further out may absorb. Any other error is thrown at once. */
export interface Failure {
  readonly at: Position;
  readonly message: string;
  readonly hint?: string | undefined;
  /** The message says already that a `try` has failed, so an outer one does not repeat that. */
  readonly isFromTry?: boolean;
}

/** The names that `for` has bound, innermost first. */
export type Bindings = { readonly name: string; readonly value: Value; readonly outer: Bindings } | undefined;

export interface Context {
  /** Absent in a constant. */
  readonly scope: Scope | undefined;
  readonly bindings: Bindings;
  /** How many templates are being rendered around this point. */
  readonly templates: number;
  /** Inside a branch that is evaluated for its type alone. */
  readonly unchosen: boolean;
  /** Shared by the whole evaluation, as are `work` and `stack`. */
  readonly failures: Failure[];
  readonly work: Work;
  readonly stack: { depth: number };
  evaluate(expression: Expression, context: Context): Value;
}

export interface Outcome {
  readonly value: Value;
  readonly failure: Failure | undefined;
}

/** Looking through a collection costs less than building it, and loops often search one at every turn. */
const PARTS_READ_PER_STEP = 8;

/** Each is kept until something absorbs it, and many began as an exception. */
const STEPS_PER_FAILURE = 16;

/** One pair of brackets can hold several levels of nodes. */
const NODES_PER_LEVEL = 3;
const MAX_DEPTH = NODES_PER_LEVEL * MAX_NESTING;

/** A template that is parsed in the midst of an evaluation shares its stack. */
export function levelsUsed({ stack }: Context): number {
  return Math.floor(stack.depth / NODES_PER_LEVEL);
}

/** Brackets each piece of work, with `leave`. A thrown error ends the evaluation, so it need not leave. */
export function enter(context: Context, at: Position): void {
  spend(context, 1, at);
  if (++context.stack.depth > MAX_DEPTH) throw tooDeep(at);
}

export function leave({ stack }: Context): void {
  stack.depth--;
}

export function spend({ work }: Context, steps: number, at: Position): void {
  work.steps += steps;
  if (work.steps > MAX_STEPS) throw limitAt(at, TOO_SLOW);
}

/** Pays for going through a value, before doing so. */
export function spendReading(context: Context, value: Value, at: Position): void {
  spend(context, sizeAt(value, at) / ("value" in value ? 1 : PARTS_READ_PER_STEP), at);
}

export function sizeAt(value: Value, at: Position): number {
  try {
    return sizeOf(value);
  } catch (error) {
    throw error instanceof OverLimit ? limitAt(at, error.message) : error;
  }
}

/** Records a failure and returns the stand-in to go on with. */
export function fail(context: Context, at: Position, message: string, type: Type = ANY, hint?: string): Value {
  spend(context, STEPS_PER_FAILURE, at);
  context.failures.push({ at, message, hint });
  return unknown(type);
}

/** Evaluates without recording failures. The caller adopts the outcome or drops it. */
export function attempt(expression: Expression, context: Context): Outcome {
  const before = context.failures.length;
  return outcomeSince(before, context.evaluate(expression, context), context);
}

export function outcomeSince(before: number, value: Value, { failures }: Context): Outcome {
  return { value, failure: failures.length > before ? failures.splice(before)[0] : undefined };
}

export function adopt({ value, failure }: Outcome, context: Context): Value {
  if (failure) context.failures.push(failure);
  return value;
}

/** Runs code that knows no positions. Undefined when it failed. */
export function guarded(context: Context, at: Position, subject: string, compute: () => Value): Value | undefined {
  try {
    return compute();
  } catch (error) {
    if (error instanceof OverLimit) throw limitAt(at, `${subject}: ${error.message}`);
    if (error instanceof Unsupported) throw errorAt(at, `${subject}: ${error.message}`, SUPPORT_HINT);
    if (!(error instanceof ValueError)) throw error;
    fail(context, at, `${subject}: ${error.message}`, ANY, error.hint);
    return undefined;
  }
}

export const SUPPORT_HINT = "docs/configuration.md lists what tofucrypt can evaluate";

/** Converts to a primitive type. Undefined when that failed; a null passes. */
export function coerce(value: Value, type: Type, context: Context, at: Position, subject: string): Value | undefined {
  if (value.kind === type.kind) return value;
  spendReading(context, value, at);
  return guarded(context, at, subject, () => convertPartial(value, type));
}

/** Like `coerce`, but a null fails. */
export function demand(value: Value, type: Type, context: Context, at: Position, subject: string): Value | undefined {
  if (!isNull(value)) return coerce(value, type, context, at, subject);
  fail(context, at, `${subject}: it must not be null`);
  return undefined;
}
