import type { Arguments } from "../core/arguments.ts";
import { type ArgumentTraits, joinTraits, type Traits } from "../core/settings.ts";
import { type Attribute, type Block, type Body, errorAt, type Position } from "../hcl/index.ts";
import { plainArgument } from "./decode.ts";
import { atMostOne, ofType } from "./module.ts";
import type { Scope } from "./scope.ts";

export interface BlockArguments extends Traits {
  readonly values: Record<string, unknown>;
  readonly byArgument: ReadonlyMap<string, ArgumentTraits>;
  /** Every attribute after merging, those left to the caller included. */
  readonly attributes: ReadonlyMap<string, Attribute>;
}

export interface BlockToRead {
  readonly at: Position;
  /** A later body's argument or nested block replaces an earlier one's, which is then never evaluated. */
  readonly bodies: readonly Body[];
  /** Attributes that are allowed, and that the caller evaluates. */
  readonly reserved?: readonly string[];
}

/** Evaluates a block's arguments against a plug-in's schema. An unknown or missing one is an error. */
export async function readArguments(block: BlockToRead, schema: Arguments, scope: Scope): Promise<BlockArguments> {
  const names = Object.keys(schema);
  const blockNames = names.filter((name) => schema[name]?.block);
  const attributes = new Map<string, Attribute>();
  const nested = new Map<string, Block | undefined>();
  for (const body of block.bodies) {
    const content = body.content({
      attributes: [...names.filter((name) => !blockNames.includes(name)), ...(block.reserved ?? [])],
      blocks: Object.fromEntries(blockNames.map((name) => [name, 0])),
    });
    for (const [name, attribute] of content.attributes) attributes.set(name, attribute);
    for (const { type } of content.blocks) nested.set(type, atMostOne(ofType(content.blocks, type), `${type} block`));
  }

  const values: Record<string, unknown> = {};
  const byArgument = new Map<string, ArgumentTraits>();
  for (const [name, argument] of Object.entries(schema)) {
    const [attribute, inner] = [attributes.get(name), nested.get(name)];
    if (attribute) {
      const evaluated = await scope.evaluate(attribute.expression);
      values[name] = plainArgument(attribute, evaluated.value, argument);
      byArgument.set(name, { ...joinTraits(evaluated), source: attribute.at.source.name });
    } else if (inner) {
      const read = await readArguments({ at: inner.at, bodies: [inner.body] }, argument.type as Arguments, scope);
      values[name] = read.values;
      byArgument.set(name, joinTraits(read));
    } else if (argument.required) {
      throw errorAt(block.at, `the argument ${name} is required`, "set it in this block");
    }
  }
  return { values, attributes, byArgument, ...joinTraits(...byArgument.values()) };
}
