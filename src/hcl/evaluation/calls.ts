import { hasCode } from "../../core/errors.ts";
import { ValueError } from "../errors.ts";
import type { Builtin, CallContext, Parameter } from "../functions/contract.ts";
import { references } from "../references.ts";
import { parseTemplateAt } from "../syntax/expressions.ts";
import { errorAt, limitAt, type Position, where } from "../syntax/source.ts";
import type { Expression, ExpressionOf } from "../syntax/tree.ts";
import { ANY, BOOL, boolOf, type Value } from "../value.ts";
import {
  attempt,
  type Context,
  type Failure,
  fail,
  guarded,
  levelsUsed,
  type Outcome,
  SUPPORT_HINT,
  spend,
  spendReading,
} from "./context.ts";
import { convertPartial, isNull, isUnknown, isWhollyKnown, unknown } from "./unknown.ts";

type Call = ExpressionOf<"call">;

/** Not evaluated yet, unless it comes from an expansion. */
type Argument = Expression | { readonly kind: "expanded"; readonly value: Value; readonly at: Position };

/**
 * OpenTofu's limit is 1024, which a JavaScript stack does not hold. It renders each level twice, so it finishes no
 * recursion that comes near ours.
 */
const MAX_TEMPLATES = 128;
const STEPS_PER_TEMPLATE_CHARACTER = 4;
const ENVIRONMENT_HINT = 'to read the environment, declare variable "NAME" {}, use var.NAME, and set TF_VAR_NAME';

export function call(node: Call, context: Context): Value {
  const { scope } = context;
  if (!scope) return fail(context, node.at, "functions cannot be called here");
  const name = node.name.replace(/^core::/, "");
  if (name === "try" || name === "can") {
    const args = expand(node, context);
    if (!args) return unknown();
    return name === "try" ? firstSuccess(args, node.at, context) : succeeds(args, node.at, context);
  }
  // Thrown, so that `try` does not move on to a value that OpenTofu would not take.
  if (node.name.startsWith("provider::")) {
    throw errorAt(node.at, `the provider function ${node.name} cannot be called before a plan`, SUPPORT_HINT);
  }
  if (!scope.functions) throw errorAt(node.at, `the function ${node.name} is not available here`);

  const builtin = scope.functions.get(name);
  if (!builtin) {
    const hint = /^(get_?)?env$/.test(name) ? ENVIRONMENT_HINT : SUPPORT_HINT;
    return fail(context, node.at, `there is no function named ${node.name}`, ANY, hint);
  }
  const args = expand(node, context);
  const values = args && argumentValues(name, builtin, args, node.at, context);
  if (!values) return unknown();
  const services: CallContext = {
    files: scope.files,
    renderTemplate: (text, file, variables) => render(text, file, variables, node.at, context),
    spend: (steps) => spend(context, steps, node.at),
    impure: () => (context.unchosen ? undefined : scope.onImpure?.(name)),
  };
  return guarded(context, node.at, name, () => builtin.call(values, services)) ?? unknown();
}

function expand({ args, expand }: Call, context: Context): readonly Argument[] | undefined {
  const last = args.at(-1);
  if (!expand || !last) return args;
  const { at } = last;
  const before = context.failures.length;
  const list = context.evaluate(last, context);
  if (context.failures.length > before || isUnknown(list)) return undefined;
  if ("items" in list) {
    spend(context, list.items.length, at);
    return [...args.slice(0, -1), ...list.items.map((value) => ({ kind: "expanded", value, at }) as const)];
  }
  fail(context, at, 'the argument before "..." must be a list, a tuple or a set');
  return undefined;
}

/** Undefined when the call cannot be made. */
function argumentValues(
  name: string,
  { parameters, rest }: Builtin,
  args: readonly Argument[],
  at: Position,
  context: Context,
): Value[] | undefined {
  const count = parameters.length;
  if (args.length < count || (args.length > count && !rest)) {
    fail(context, at, `${name} takes ${rest ? "at least " : ""}${count} argument${count === 1 ? "" : "s"}`);
    return undefined;
  }
  const before = context.failures.length;
  const values: Value[] = [];
  for (const [i, arg] of args.entries()) {
    const { type, nullable } = (parameters[i] ?? rest) as Parameter;
    const subject = `argument ${i + 1} of ${name}`;
    const given = arg.kind === "expanded" ? arg.value : context.evaluate(arg, context);
    spendReading(context, given, arg.at);
    if (isNull(given) && !nullable) fail(context, arg.at, `${subject} must not be null`);
    values.push(guarded(context, arg.at, subject, () => convertPartial(given, type)) ?? unknown());
  }
  return context.failures.length === before && values.every(isWhollyKnown) ? values : undefined;
}

function attemptArgument(arg: Argument, context: Context): Outcome {
  return arg.kind === "expanded" ? { value: arg.value, failure: undefined } : attempt(arg, context);
}

function firstSuccess(args: readonly Argument[], at: Position, context: Context): Value {
  let last: Failure | undefined;
  for (const arg of args) {
    const { value, failure } = attemptArgument(arg, context);
    if (!failure) return isWhollyKnown(value) ? value : unknown();
    last = failure;
  }
  if (!last) return fail(context, at, "try takes at least 1 argument");
  const message = `every argument of try failed; the last: ${last.message}`;
  context.failures.push(last.isFromTry ? last : { ...last, message, isFromTry: true });
  return unknown();
}

function succeeds([arg, extra]: readonly Argument[], at: Position, context: Context): Value {
  if (!arg || extra) return fail(context, at, "can takes 1 argument");
  const { value, failure } = attemptArgument(arg, context);
  if (failure) return boolOf(false);
  return isWhollyKnown(value) ? boolOf(true) : unknown(BOOL);
}

function render(
  text: string,
  name: string,
  variables: ReadonlyMap<string, Value>,
  at: Position,
  outer: Context,
): Value {
  if (outer.templates >= MAX_TEMPLATES) {
    throw limitAt(at, `templates call each other deeper than the limit of ${MAX_TEMPLATES} levels`);
  }
  spend(outer, STEPS_PER_TEMPLATE_CHARACTER * text.length, at);
  const template = parseTemplate(text, name, levelsUsed(outer));
  const missing = references(template).find(({ root }) => !variables.has(root));
  if (missing) throw new ValueError(`${where(missing.at)}: this variable is not among those given to the template`);

  const scope = { ...outer.scope, variables };
  const { value, failure } = attempt(template, {
    ...outer,
    scope,
    bindings: undefined,
    templates: outer.templates + 1,
  });
  if (failure) throw new ValueError(`${where(failure.at)}: ${failure.message}`);
  return value;
}

/** To the caller, a template's syntax error is one more way for a function to fail. */
function parseTemplate(text: string, name: string, depth: number): Expression {
  try {
    return parseTemplateAt(text, { source: { name, text }, offset: 0 }, depth);
  } catch (error) {
    throw hasCode(error, "config") ? new ValueError(error.message) : error;
  }
}
