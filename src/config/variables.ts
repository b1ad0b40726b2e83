import { TofucryptError } from "../core/errors.ts";
import { memo } from "../core/memo.ts";
import {
  type Attribute,
  applyConstraint,
  type Block,
  type Expression,
  errorAt,
  evaluate,
  parseExpression,
  parseTypeConstraint,
  positioned,
  stringOf,
  type TypeConstraint,
  type Value,
  type Work,
  where,
} from "../hcl/index.ts";
import { constantBoolean } from "./decode.ts";
import { checkUndamaged } from "./source.ts";

/** A variable's value as it was given: an expression in a file, or text from the environment or a flag. */
export type Assignment = Origin &
  ({ readonly expression: Expression } | { readonly text: string } | { readonly value: Value });

export interface Origin {
  /** As messages name it, such as "TF_VAR_name" or a file's name. */
  readonly origin: string;
  readonly file?: { readonly path: string; readonly label: string; readonly automatic?: boolean };
  /** The deployment itself has it, as opposed to the command line or the shell. */
  readonly declared?: boolean | undefined;
}

export const DEFAULT_VALUE: Origin = { origin: "its default" };

/** Undefined when there is no answer to be had. */
export type AskVariable = (name: string) => Promise<string | undefined>;

/** The weakest source of all, asked only for a variable that is needed and has no other value. */
export type LateVariable = (name: string) => Promise<Assignment | undefined>;

interface Declaration {
  readonly block: Block;
  readonly constraint: TypeConstraint | undefined;
  readonly fallback: Value | undefined;
  readonly nullable: boolean;
}

/** A root module's variables. Each is evaluated, or asked for, when first needed. */
export class Variables {
  readonly #assignments: ReadonlyMap<string, Assignment>;
  readonly #ask: AskVariable | undefined;
  readonly #late: LateVariable | undefined;
  readonly #values = new Map<string, Promise<Value>>();
  readonly #origins = new Map<string, Origin>();
  readonly #work: Work = { steps: 0 };

  constructor(assignments: ReadonlyMap<string, Assignment>, ask?: AskVariable, late?: LateVariable) {
    this.#late = late;
    this.#assignments = assignments;
    this.#ask = ask;
  }

  value(name: string, blocks: readonly [Block, ...Block[]]): Promise<Value> {
    return memo(this.#values, name, () => this.#resolve(name, declare(name, blocks, this.#work)));
  }

  originOf(name: string): Origin {
    return this.#origins.get(name) ?? DEFAULT_VALUE;
  }

  /** The value as it was given, for a configuration that has no place for declarations. */
  undeclared(name: string): Value | undefined {
    const assignment = this.#assignments.get(name);
    if (assignment) this.#origins.set(name, { origin: assignment.origin, declared: assignment.declared });
    return assignment && assigned(assignment, undefined, this.#work);
  }

  async #resolve(name: string, { block, constraint, fallback, nullable }: Declaration): Promise<Value> {
    let assignment = this.#assignments.get(name) ?? (await this.#late?.(name));
    if (!assignment && fallback) return fallback;
    const text = assignment ? undefined : await this.#ask?.(name);
    if (text !== undefined) assignment = { text, origin: `the answer for var.${name}` };
    if (!assignment) {
      throw new TofucryptError("missing-variable", `${where(block.at)}: missing variable: var.${name} has no value`, {
        hint: `set TF_VAR_${name}, or give it in a file named with --var-file`,
      });
    }
    const value = fit(name, block, assigned(assignment, constraint, this.#work), constraint);
    if (value.kind !== "null" || nullable) {
      this.#origins.set(name, { origin: assignment.origin, file: assignment.file, declared: assignment.declared });
      return value;
    }
    if (fallback) return fallback;
    throw errorAt(block.at, `var.${name} is null, but is declared with nullable = false`, "give it a value");
  }
}

/** A default is converted as each override applies, so it passes through every type declared on the way. */
function declare(name: string, blocks: readonly [Block, ...Block[]], work: Work): Declaration {
  let constraint: TypeConstraint | undefined;
  let fallback: Value | undefined;
  let nullable: Attribute | undefined;
  for (const block of blocks) {
    const { attributes } = block.body.content({ attributes: ["type", "default", "nullable"], partial: true });
    const [type, given] = [attributes.get("type"), attributes.get("default")];
    if (type) constraint = parseTypeConstraint(type.expression);
    if (given) fallback = evaluate(given.expression, undefined, work);
    fallback &&= fit(name, block, fallback, constraint);
    nullable = attributes.get("nullable") ?? nullable;
  }
  return { block: blocks[0], constraint, fallback, nullable: nullable ? constantBoolean(nullable) : true };
}

/** Text is literal for a variable with no type or a primitive one, and an expression for any other. */
function assigned(assignment: Assignment, constraint: TypeConstraint | undefined, work: Work): Value {
  if ("value" in assignment) return assignment.value;
  if ("expression" in assignment) return evaluate(assignment.expression, undefined, work);
  checkUndamaged(assignment.origin, assignment.text);
  const literal = !constraint || ["string", "number", "bool"].includes(constraint.type.kind);
  if (literal) return stringOf(assignment.text);
  return evaluate(parseExpression({ name: assignment.origin, text: assignment.text }), undefined, work);
}

function fit(name: string, block: Block, value: Value, constraint: TypeConstraint | undefined): Value {
  if (!constraint) return value;
  return positioned(block.at, `the value of var.${name} does not fit its type`, () =>
    applyConstraint(value, constraint),
  );
}
